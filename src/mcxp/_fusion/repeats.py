"""Find stretches of a graph that do the same thing over and over.

In the order in which they were made, the steps of a Python loop or of many like inputs form a
periodic sequence. A period is a loop's body if each operand keeps one role in every pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .expand import Macro, body
from .graph import OUTPUTS, Code, DType, Host, Step
from .ops import LIBRARY_FUNCTIONS

_FUNCTION_WEIGHT = 30  # instructions in a function such as exp
_LEAST_PASSES, _LEAST_SAVING = 3, 100
_MAX_LAG = 32  # passes through which a value is handed on
_MAX_MULTIPLE = 6  # of the operations' period, that the operands' may be
_PERIODS_TRIED = 8  # of each order of magnitude, in powers of two
_UNCUT = 2.0**40  # the price of cutting through an inner loop


class Repeat(NamedTuple):
    """``steps`` has a row for each pass, and ``operands`` those steps' arguments end to end.

    For each operand, ``lags`` has how many passes earlier it was made, and ``sources`` where in
    that pass. The source is -1 for an operand from before the loop.
    """

    steps: Host
    operands: Host
    lags: Host
    sources: Host


def in_sequence(step: Step) -> bool:
    """Whether a loop may hold `step`. Numbers and tables are operands, which may differ."""
    return step.op == "loop" or (bool(step.args) and step.op not in OUTPUTS)


def weights(code: Code) -> Host:
    """About how many instructions each step compiles to."""
    return np.array([_weight(code, step) if step.args else 0 for step in code.steps], float)


def _weight(code: Code, step: Step) -> float:
    if step.op == "macro":
        return _macro_weight(step.attr[0], tuple([code.steps[i].dtype for i in step.args]))
    if step.op == "concat":
        return len(step.args)
    return _FUNCTION_WEIGHT if step.op in LIBRARY_FUNCTIONS else 1


@cache
def _macro_weight(macro: Macro, dtypes: tuple[DType, ...]) -> float:
    code = body(macro.function, dtypes)
    return weights(code).sum() / len(code.outputs)


def find_repeats(code: Code) -> list[Repeat]:
    """Repeats that do not overlap and that pay as loops, in order. The widest are preferred."""
    search = _Search(code)
    runs = [run for period in search.periods() for run in search.runs(period)]
    free, found = np.ones(len(search.sequence), bool), []
    before = np.append(0, np.cumsum(search.weights[search.sequence]))
    runs.sort(key=lambda run: before[run.start + run.period] - before[run.stop])
    for run in runs:
        for low, high in _stretches(free[run.start : run.stop], _LEAST_PASSES * run.period):
            for repeat in search.repeats(_Run(run.start + low, run.start + high, run.period)):
                free[search.place[repeat.steps]] = False
                found.append(repeat)
    return search.paying(sorted(found, key=lambda repeat: search.place[repeat.steps[0, 0]]))


class _Run(NamedTuple):
    """A part of the sequence whose operations have a period."""

    start: int
    stop: int
    period: int


def _stretches(holds: Host, least: int) -> list[list[int]]:
    """The start and stop of each stretch of at least `least` places where `holds`."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
    return edges[edges[:, 1] - edges[:, 0] >= least].tolist()


class _Search:
    def __init__(self, code: Code) -> None:
        steps = self.steps = code.steps
        sequence = [k for k in code.order if in_sequence(steps[k])]
        self.sequence, self.weights = np.array(sequence, int), weights(code)
        self.place = np.full(len(steps), -1)
        self.place[self.sequence] = np.arange(len(sequence))
        self.args = np.array([i for k in sequence for i in steps[k].args], int)
        self.arity = np.array([len(steps[k].args) for k in sequence], int)
        self.first_arg = np.append(0, np.cumsum(self.arity))
        self.sizes = np.array([step.size for step in steps], float)
        self.of_loop = np.array([step.op in ("loop", "repeat") for step in steps])
        self.last_user = np.full(len(steps), -1)
        np.maximum.at(self.last_user, self.args, np.repeat(np.arange(len(sequence)), self.arity))
        self.last_user[[i for step in code.results for i in step.args]] = len(sequence)
        kinds: dict[Any, int] = {}
        types = [kinds.setdefault((step.dtype, step.size), len(kinds)) for step in steps]

        def token(k: int) -> int:
            op, _, _, args, attr = steps[k]
            key = (op, types[k], None if op == "loop" else attr, *[types[i] for i in args])
            return kinds.setdefault(key, len(kinds))

        self.tokens = np.array([token(k) for k in sequence], np.uint64)

    def periods(self) -> set[int]:
        """Likely periods. A stretch longer than a period next occurs exactly one period on."""
        hashes, length, found = self.tokens + np.uint64(1), 1, set[int]()
        while _LEAST_PASSES * length <= 2 * len(self.tokens):
            order = np.argsort(hashes, kind="stable")
            gaps = np.diff(order)[hashes[order[1:]] == hashes[order[:-1]]]
            common = Counter(gaps[(length < 2 * gaps) & (gaps <= length)].tolist())
            found |= {gap for gap, _ in common.most_common(_PERIODS_TRIED)}
            mixed = (hashes ^ hashes >> np.uint64(29)) * np.uint64(0x9E37_79B9_7F4A_7C15)
            hashes, length = mixed[:-length] + hashes[length:], 2 * length
        return found

    def runs(self, period: int) -> Iterator[_Run]:
        same = self.tokens[period:] == self.tokens[:-period]
        for low, high in _stretches(same, (_LEAST_PASSES - 1) * period):
            if self.weights[self.sequence[low:high]].sum() >= _LEAST_SAVING:
                yield _Run(low, high + period, period)

    def repeats(self, run: _Run) -> Iterator[Repeat]:
        start, failures = run.start, 0
        while run.stop - start >= _LEAST_PASSES * run.period:
            periods = range(run.period, (_MAX_MULTIPLE + 1) * run.period, run.period)
            tried = (self._longest(_Run(start, run.stop, period)) for period in periods)
            if (repeat := next((x for x in tried if x is not None), None)) is None:
                start += run.period << failures // 3  # an irregular stretch is left ever faster
                failures += 1
            else:
                yield repeat
                start, failures = int(self.place[repeat.steps[-1, -1]]) + 1, 0

    def _operands(self, start: int, stop: int) -> Host:
        return self.args[self.first_arg[start] : self.first_arg[stop]]

    def _best_start(self, run: _Run) -> int:
        """The place in the first period at which a pass would hand on the least to the next."""
        start, period = run.start + run.period, run.period
        operands = self._operands(start, start + period)
        users = np.repeat(np.arange(period), self.arity[start : start + period])
        made = self.place[operands] - start
        moving = (operands != self._operands(start + period, start + 2 * period)) & (
            users - made < period
        )
        prices = np.where(self.of_loop[operands], _UNCUT, self.sizes[operands]) * moving
        changes = np.zeros(2 * period + 1)
        np.add.at(changes, np.maximum(made + period + 1, 0), prices)
        np.add.at(changes, users + period + 1, -prices)
        return run.start + int(np.argmin(np.cumsum(changes)[:-1].reshape(2, -1).sum(0)))

    def _longest(self, run: _Run) -> Repeat | None:
        """The passes from the start of `run` for which every operand keeps its role."""
        if run.stop - run.start < _LEAST_PASSES * run.period:
            return None
        start, period = self._best_start(run), run.period
        count = (run.stop - start) // period
        operands = self._operands(start, start + count * period).reshape(count, -1)
        made, row = self.place[operands] - start, np.arange(count)[:, None]
        inside = made >= 0
        lags, columns = inside.argmax(0), np.arange(operands.shape[1])
        sources = np.where(inside.any(0), made[lags, columns], -1)
        regular = (made - (row - lags) * period == sources) & (sources < period)
        kept = np.where(row < lags, True, np.where(sources < 0, ~inside, regular))
        kept &= (row < lags) | (lags <= _MAX_LAG)
        # An inner loop lies wholly within a pass, and an outer one wholly around this loop.
        own, same = inside & (lags == 0), ~inside & (operands == operands[0])
        kept &= own | same | ~self.of_loop[operands]
        count = int(np.argmin(np.append(kept.all(1), False)))
        steps = self.sequence[start : start + count * period].reshape(count, period)
        if count < _LEAST_PASSES or self.weights[steps[1:]].sum() < _LEAST_SAVING:
            return None
        if (self.last_user[steps[self.of_loop[steps]]] >= start + count * period).any():
            return None
        return Repeat(steps, operands[:count], lags, np.where(lags < count, sources, -1))

    def paying(self, repeats: list[Repeat]) -> list[Repeat]:
        """Those that save more than it takes to pass values in and out through memory."""
        looped, kept = np.zeros(len(self.steps), bool), []
        for repeat in repeats:
            given = repeat.operands[:, repeat.sources < 0]
            stored = (given != given[0]) & (self.place[given] >= 0) & ~looped[given]
            loaded = self.last_user[repeat.steps] > self.place[repeat.steps[-1, -1]]
            if self.weights[repeat.steps[1:]].sum() - stored.sum() - loaded.sum() >= _LEAST_SAVING:
                looped[repeat.steps] = True
                kept.append(repeat)
        return kept
