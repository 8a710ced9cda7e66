"""Run a graph on any array namespace. This is the reference that kernels are tested against.

Every array has the axes (point, element, job, row), of length 1 where it does not vary. A value is
a list with an array for each sample of the row, or with one that they share. Were they stacked,
XLA would run the generator once for each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, reduce
from operator import add, attrgetter, mul, or_
from typing import Any, NamedTuple

import numpy as np

from .expand import expand
from .graph import F64, OUTSIDE, Array, Code, DType, Program, Step, const_value, loop_parts
from .halting import is_halted
from .ops import OPS

_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min",
    "bitwise_or": "any", "bitwise_and": "all",
}  # fmt: skip
_WHOLE_ROW = ("pack", "live", "sum", "sum_rows", "count", "store")
_ALONG = [tuple(-1 if k == axis else 1 for k in range(4)) for axis in range(4)]
_name = cache(attrgetter("name"))  # a dtype works out its name anew each time


def _samples(args: Sequence[list[Array]], least: int = 1) -> list[list[Array]]:
    """The operands for each sample of a row."""
    if least == 1 and len(alone := [x for arg in args for x in arg]) == len(args):
        return [alone]
    count = max([least, *map(len, args)])
    return [[arg[p % len(arg)] for arg in args] for p in range(count)]


def host_special(name: str) -> Callable[..., Array]:
    import scipy.special

    return getattr(scipy.special, name)


class _Plan(NamedTuple):
    code: Code  # in replayable operations
    members: dict[int, list[int]]  # the steps of each scope
    spent: list[list[int]]  # the values that each step is the last to use


#: A loop's state: the number of passes made, and a value for each carry.
State = tuple[Array, list[list[Array]]]


@lru_cache(maxsize=64)
def _plan(code: Code) -> _Plan:
    code = expand(code, "replay")
    scopes, last = code.scopes, dict[int, int]()
    members: dict[int, list[int]] = {k: [] for k in (OUTSIDE, *code.loops)}
    for k, step in enumerate(code.steps):
        if step.op not in ("loop", "carry"):
            members[scopes[k]].append(k)
        for i in step.args:
            user = k  # a loop needs the values from outside it until it ends
            while scopes[i] not in (scopes[user], user):
                user = scopes[user]
            last[i] = max(user, last.get(i, 0))
    spent: list[list[int]] = [[] for _ in code.steps]
    for value in last.keys() - code.outputs:
        spent[last[value]].append(value)
    return _Plan(code, members, spent)


def peak_elements(code: Code) -> int:
    """The most elements for one sample and point that a replay holds at once."""
    code, _, spent = _plan(code)
    held = peak = 0
    for step, freed in zip(code.steps, spent, strict=True):
        held += step.size if step.op != "count" else 1
        peak = max(peak, held)
        held -= sum(code.steps[i].size for i in freed)
    return peak


@dataclass
class Replay:
    """One evaluation. ``jobs`` has a record for each job and, last, the job's first row."""

    xp: Any
    reals: Array
    integers: Array
    tables: Sequence[Array]
    jobs: Array = None
    rows: int = 1
    pack: int = 1
    points: int = 1
    inputs: Mapping[Any, Array] = field(default_factory=dict)
    special: Callable[[str], Callable[..., Array]] = host_special

    def run(self, code: Code) -> list[Array]:
        plan = _plan(code)
        values: list[Any] = [None] * len(plan.code.steps)
        self._run_scope(plan, OUTSIDE, values)
        return [values[i][0] for i in plan.code.outputs]

    def _run_scope(self, plan: _Plan, scope: int, values: list[Any]) -> None:
        steps, functions = plan.code.steps, dict[str, Callable[..., Array]]()
        for k in plan.members[scope]:
            step = steps[k]
            args = [values[i] for i in step.args]
            if step.op in OPS:
                if (do := functions.get(step.op)) is None:
                    do = functions[step.op] = self._function(step.op)
                values[k] = [do(*each) for each in _samples(args)]
            elif step.op == "repeat":
                values[k] = self._repeat(plan, k, values)
            elif step.op == "final":
                values[k] = args[0][step.attr]
            elif step.op in _WHOLE_ROW:
                values[k] = getattr(self, f"_{step.op}")(step, *args)
            else:
                do = getattr(self, f"_{step.op}")
                values[k] = [do(step, *each) for each in _samples(args)]
            for i in plan.spent[k]:
                values[i] = None

    def _repeat(self, plan: _Plan, k: int, values: list[Any]) -> list[list[Array]]:
        code, xp = plan.code, self.xp
        loop, (head, carries, following) = code.steps[k].attr, loop_parts(code.steps[k])

        def state_from(sources: Sequence[int]) -> list[list[Array]]:
            pairs = zip(carries, sources, strict=True)
            return [self._carried(values[i], code.steps[c].size, code.varies[c]) for c, i in pairs]

        def going(state: State) -> Array:
            index, carried = state
            if loop.exact:
                return index < loop.passes
            return reduce(or_, map(xp.any, carried[0])) & ~self._halted(index)

        def one_pass(state: State) -> State:
            index, carried = state
            values[head] = [self._along(0, index)]
            for c, value in zip(carries, carried, strict=True):
                values[c] = value
            self._run_scope(plan, k, values)
            return index + 1, state_from(following)

        start = state_from([code.steps[c].args[1] for c in carries])
        return self._while(going, one_pass, (xp.zeros((), dtype=xp.int64), start))[1]

    # What a compiler of array code overrides

    def _while(
        self, going: Callable[[State], Array], one_pass: Callable[[State], State], state: State
    ) -> State:
        while going(state):
            state = one_pass(state)
        return state

    def _carried(self, value: list[Array], size: int, varies: int) -> list[Array]:
        """`value` as a loop carries it. `varies` has what it may come to change with."""
        return [self.xp.broadcast_to(x, (x.shape[0], size, *x.shape[2:])) for x in value]

    def _halted(self, passes: Array) -> Array:
        return self.xp.asarray(is_halted(int(self.integers[-1])))

    def _put(self, step: Step, x: Array, slot: Array, value: Array) -> Array:
        size, places = value.shape[1], self._range(1, step.size)
        return self.xp.where(places // size == slot, self._gather(step, value, places % size), x)

    def _tally(self, places: Array, weights: Array, length: int) -> Array:
        """The sum of the weights at each place below `length`. The standard has no scatter."""
        xp = self.xp
        order = xp.argsort(places, stable=False)
        running = xp.cumulative_sum(xp.take(weights, order), include_initial=True)
        edges = xp.searchsorted(xp.take(places, order), xp.arange(length + 1, dtype=xp.int64))
        before = xp.take(running, edges)
        return before[1:] - before[:-1]

    # Operations

    def _function(self, op: str) -> Callable[..., Array]:
        how: Any = OPS[op].replay
        if not isinstance(how, str):
            return lambda *args: how(self.xp, *args)
        return self.special(how[8:]) if how.startswith("special.") else getattr(self.xp, how)

    def _dtype(self, dtype: DType) -> Any:
        return getattr(self.xp, _name(dtype))

    def _along(self, axis: int, values: Array) -> Array:
        return self.xp.reshape(values, _ALONG[axis])

    def _range(self, axis: int, length: int) -> Array:
        return self._along(axis, self.xp.arange(length, dtype=self.xp.int64))

    def _const(self, step: Step) -> Array:
        return self.xp.full((1,) * 4, const_value(step).item(), dtype=self._dtype(step.dtype))

    def _argument(self, step: Step) -> Array:
        kind, place = step.attr
        if kind == "table":
            return self.tables[place]
        source = self.reals if step.dtype.kind == "f" else self.integers
        value = source[place : place + 1, None, None, None]
        return value if step.dtype == F64 else self._cast(step, value)

    def _input(self, step: Step) -> Array:
        return self.inputs[step.attr]

    def _cast(self, step: Step, x: Array) -> Array:
        return self.xp.astype(x, self._dtype(step.dtype))

    def _job(self, step: Step) -> Array:
        return self._cast(step, self._along(2, self.jobs[:, step.attr]))

    def _row(self, step: Step) -> Array:
        return self._cast(step, self._rows())

    def _rows(self) -> Array:
        return self._along(2, self.jobs[:, -1]) + self._range(3, self.rows)

    def _iota(self, step: Step) -> Array:
        return self._range(1, step.size)

    def _point(self, step: Step) -> Array:
        return self._range(0, self.points)

    def _pack(self, step: Step, *args: list[Array]) -> list[Array]:
        return [x for (x,) in args]

    def _left(self) -> Array:
        """The job's samples from each row on."""
        return self._along(2, self.jobs[:, 0]) - self._rows() * self.pack

    def _live(self, step: Step, value: list[Array]) -> list[Array]:
        left, zero = self._left(), self.xp.zeros((), dtype=value[0].dtype)
        each = enumerate(_samples([value], self.pack))
        return [self.xp.where(left > p, x, zero) for p, (x,) in each]

    def _lookup(self, step: Step, table: Array, index: Array) -> Array:
        flat = self.xp.astype(self.xp.reshape(index, (-1,)), self.xp.int64)
        return self.xp.reshape(self.xp.take(table, flat + (step.attr or 0)), index.shape)

    def _gather(self, step: Step, x: Array, index: Array) -> Array:
        return self.xp.take(x, self.xp.reshape(index, (-1,)), axis=1)

    def _concat(self, step: Step, *args: Array) -> Array:
        points, _, *rest = np.broadcast_shapes(*((x.shape[0], 1, *x.shape[2:]) for x in args))
        parts = [self.xp.broadcast_to(x, (points, x.shape[1], *rest)) for x in args]
        return self.xp.concat(parts, axis=1)

    def _segments(self, step: Step, x: Array) -> Array:
        return self.xp.reshape(x, (x.shape[0], -1, step.attr[1], *x.shape[2:]))

    def _reduce(self, step: Step, x: Array) -> Array:
        return getattr(self.xp, _REDUCTIONS[step.attr[0]])(self._segments(step, x), axis=2)

    def _scan(self, step: Step, x: Array) -> Array:
        combine, length = step.attr
        running = self._segments(step, x)
        if combine in ("add", "multiply"):
            running = getattr(self.xp, f"cumulative_{_REDUCTIONS[combine]}")(running, axis=2)
        else:  # the standard has no running maximum, so double the reach at each pass
            for gap in (2**k for k in range((length - 1).bit_length())):
                later = self._function(combine)(running[:, :, gap:, ...], running[:, :, :-gap, ...])
                running = self.xp.concat([running[:, :, :gap, ...], later], axis=2)
        return self.xp.reshape(running, x.shape)

    def _matmul(self, step: Step, x: Array, table: Array, start: Array = None) -> Array:
        if start is not None:  # the table holds several matrices
            table = self._lookup(step, table, start + self._range(1, x.shape[1] * step.size))
        matrix = self.xp.reshape(table, (x.shape[1], step.size)).T
        product = matrix @ self.xp.reshape(x, (*x.shape[:2], -1))
        return self.xp.reshape(product, (x.shape[0], step.size, *x.shape[2:]))

    def _everywhere(self, x: Array) -> Array:
        return self.xp.broadcast_to(x, (self.points, x.shape[1], self.jobs.shape[0], self.rows))

    def _over_rows(self, x: Array) -> Array:
        return self.xp.sum(x, axis=3)

    def _sum(self, step: Step, *factors: list[Array]) -> list[Array]:
        """(job, point, element)"""
        terms = (self._cast(step, reduce(mul, each)) for each in _samples(factors, self.pack))
        total = self._over_rows(self._everywhere(reduce(add, terms)))
        return [self.xp.permute_dims(self.xp.astype(total, self.xp.float64), (2, 0, 1))]

    def _sum_rows(self, step: Step, table: list[Array], indices: list[Array]) -> list[Array]:
        column = self.xp.astype(self._range(1, step.size), indices[0].dtype)
        entries = [self._lookup(step, table[0], i * step.size + column) for i in indices]
        return self._sum(step, entries)

    def _count(self, step: Step, *operands: list[Array]) -> list[Array]:
        """(job, point, bin)"""
        xp, jobs = self.xp, self.jobs.shape[0]
        length = jobs * self.points * step.size
        first = (self._range(2, jobs) * self.points + self._range(0, self.points)) * step.size
        totals = []
        for index, *weight in _samples(operands, self.pack):
            places = xp.where((index >= 0) & (index < step.size), first + index, length)
            pair = (places, weight[0] if weight else xp.ones_like(index))
            places, weights = (xp.reshape(self._everywhere(x), (-1,)) for x in pair)
            totals.append(self._tally(places, weights, length))
        return [xp.reshape(xp.astype(reduce(add, totals), xp.float64), (jobs, self.points, -1))]

    def _store(self, step: Step, value: list[Array]) -> list[Array]:
        """(point and element, job, sample)"""
        parts = [self._everywhere(x) for (x,) in _samples([value], self.pack)]
        shape = (-1, self.jobs.shape[0], self.rows * self.pack)
        return [self.xp.reshape(self.xp.stack(parts, axis=-1), shape)]


def evaluator(code: Code, values: list[Any]) -> Callable[[Mapping[Any, Array]], list[Array]]:
    """A graph as a function of NumPy arrays. Inputs and outputs have one row for each sample.

    An array of one row stands for every sample. Outputs have the shape (rows, elements).
    """
    arguments = Program(code, values, 0).arguments()

    def evaluate(inputs: Mapping[Any, Array]) -> list[Array]:
        laid_out = {
            name: x.reshape(len(x), math.prod(x.shape[1:])).T[None, :, None]
            for name, x in inputs.items()
        }
        with np.errstate(all="ignore"):
            outputs = Replay(np, *arguments, inputs=laid_out).run(code)
        return [x[0, :, 0].T for x in outputs]

    return evaluate
