"""Turn a graph into loops over scalars, for a `Writer` to spell in LLVM or CUDA.

Vectors of one size share a loop, so a path is drawn, accumulated and averaged without being
stored. A value goes to a buffer only when another loop reads it. What no sample changes is
computed before the loop over rows, and what no point changes before the loop over points.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from .expand import body, expand, spelling
from .graph import (
    BOOL,
    I64,
    JOB,
    OUTPUTS,
    OUTSIDE,
    PACK,
    POINT,
    ROW,
    Code,
    DType,
    Step,
    const_value,
    loop_parts,
)
from .ops import OPS

# These wait for their operands' loops.
_WHOLE_VECTOR = ("gather", "matmul", "concat", "reduce", "repeat", "apart")
_BY_REPEAT = ("loop", "carry", "put", "final")  # these are written with their ``repeat``


class TooLarge(Exception):
    """The graph would compile too slowly, or needs more memory than a thread has."""


class Value(NamedTuple):
    text: str
    dtype: DType
    varies: bool  # between rows


class Buffer(NamedTuple):
    name: str
    dtype: DType
    varies: bool
    copies: int


@dataclass(frozen=True)
class Passes:
    """How a loop ends: after `count` passes or, with None, once its first `tests` values fail."""

    count: int | None
    tests: int


Body = Callable[[Value, list[Value]], list[Value]]


class Writer(ABC):
    """Spells statements. It handles `unroll` rows at a time.

    A value that varies within a row is a list in which sample ``p`` of row ``u`` is at
    ``p * unroll + u``.
    """

    target: str
    unroll: int
    crowded = False  # whether parameters are too many to be held from the start of a job
    hoisting = False  # whether statements go before the loop over rows

    def widen(self, value: Value) -> Value:
        """`value` in the form of one that varies between rows."""
        return value

    @abstractmethod
    def const(self, value: Any, dtype: DType) -> Value: ...
    @abstractmethod
    def param(self, place: int, dtype: DType) -> Value: ...
    @abstractmethod
    def job(self, word: int, dtype: DType) -> Value: ...
    @abstractmethod
    def rows(self, dtype: DType) -> list[Value]: ...
    @abstractmethod
    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value: ...
    @abstractmethod
    def lookup(self, table: int, dtype: DType, index: Value, offset: int) -> Value: ...
    @abstractmethod
    def live(self, values: list[Value]) -> list[Value]: ...
    @abstractmethod
    def loop(self, count: int) -> AbstractContextManager[Value]: ...
    @abstractmethod
    def repeat(self, start: list[Value], passes: Passes, body: Body) -> list[Value]:
        """A loop in which `body` takes the pass's number and the state, and gives the next."""

    @abstractmethod
    def count(self, first: Value, size: int, indices: list[Value], weights: list[Value]) -> None:
        """Add each weight, or 1 if there are none, to bin ``first + index`` if it is in range."""

    @abstractmethod
    def buffer(self, dtype: DType, varies: bool, copies: int, size: int) -> Buffer: ...
    @abstractmethod
    def load(self, buffer: Buffer, index: Value) -> list[Value]: ...
    @abstractmethod
    def save(self, buffer: Buffer, index: Value, values: list[Value]) -> None: ...
    @abstractmethod
    def sum(self, slot: Value, dtype: DType, terms: list[list[Value]]) -> None: ...
    @abstractmethod
    def sum_rows(self, table: int, width: int, indices: list[Value]) -> None: ...
    @abstractmethod
    def store(self, output: int, element: Value, values: list[Value]) -> None: ...


def inline(writer: Writer, op: str, args: Sequence[Value]) -> Value:
    """Write one operation on scalars, expanded if the writer has no form for it."""
    if spelling(op, args, writer.target):
        return writer.op(op, args[-1].dtype, args)
    code = expand(body(OPS[op].expand, tuple(arg.dtype for arg in args)), writer.target)
    values: list[Value] = []
    for step in code.steps:
        if step.op in ("input", "const"):
            given = step.op == "input"
            values.append(args[step.attr] if given else writer.const(const_value(step), step.dtype))
        else:
            values.append(writer.op(step.op, step.dtype, [values[i] for i in step.args], step.attr))
    return values[code.outputs[0]]


def slots(code: Code, bins: bool = False) -> list[int]:
    """Where each output starts among one point's sums, or bins, and last how many there are."""
    sizes = (step.size * ((step.op == "count") == bins) for step in code.results)
    return list(accumulate(sizes, initial=0))


class Lowering:
    """Writes the statements for one pass of the loop over rows."""

    def __init__(self, code: Code, writer: Writer, pack: int, points: int) -> None:
        self.code, self.writer, self.pack, self.points = code, writer, pack, points
        self.steps, self.scopes = code.steps, code.scopes
        self.varies = [varies & ~JOB for varies in code.varies]
        self.slots, self.bins = slots(code), slots(code, bins=True)
        self.outputs: dict[int, list[int]] = defaultdict(list)  # a step may be several of them
        for j, k in enumerate(code.outputs):
            self.outputs[k].append(j)
            self.varies[k] |= POINT * (points > 1)
        self.members: dict[int, list[int]] = defaultdict(list)
        self.finals: dict[int, list[int]] = defaultdict(list)
        self.phase: list[int] = []
        self.floating: list[bool] = []  # no row changes it, so it is written wherever it is used
        self.values: dict[int, list[Value]] = {}
        self.in_loop: dict[int, list[Value]] = {}
        self.buffers: dict[int, Buffer] = {}
        self.carries: dict[int, Buffer] = {}
        self.ahead: set[int] = set()  # steps that are written a pass before their use
        self.element = self.point = self._int(0)
        for k, step in enumerate(self.steps):
            self._classify(k, step)
        for k in range(len(self.steps)):
            self._allocate(k)

    def _classify(self, k: int, step: Step) -> None:
        self.members[self.scopes[k]].append(k)
        if step.op == "final":
            self.finals[step.args[0]].append(k)
        waits = step.op in _WHOLE_VECTOR
        self.phase.append(max((self.phase[i] + waits for i in step.args), default=0))
        simple = not waits and step.op not in ("scan", *OUTPUTS, *_BY_REPEAT)
        self.floating.append(
            simple and not self.varies[k] & ROW and all(self.floating[i] for i in step.args)
        )

    def _stage(self, k: int) -> tuple[int, bool, int, int]:
        """Which loop writes step `k`. Stages run in this order."""
        step, scope = self.steps[k], self.scopes[k]
        swept = scope == OUTSIDE and bool(self.varies[k] & POINT)
        size = self.steps[step.args[0]].size if step.op in ("reduce", "count") else step.size
        phase = self.phase[k] - (step.op == "reduce")
        return scope, swept, phase, 1 if step.op == "sum_rows" else size

    def _copies(self, k: int) -> int:
        varies = self.varies[k]
        return (self.writer.unroll if varies & ROW else 1) * (self.pack if varies & PACK else 1)

    def _new_buffer(self, k: int, size: int) -> Buffer:
        varies = bool(self.varies[k] & ROW)
        return self.writer.buffer(self.steps[k].dtype, varies, self._copies(k), size)

    def _allocate(self, k: int) -> None:
        step = self.steps[k]
        if step.op in ("scan", "reduce"):
            self.carries[k] = self._new_buffer(k, 1)
        if step.op == "reduce":
            self.buffers[k] = self.carries[k] if step.size == 1 else self._new_buffer(k, step.size)
        if step.op == "concat" or (step.op == "carry" and step.size > 1):
            self.buffers[k] = self._new_buffer(k, step.size)
        if step.op in ("put", "final") and step.size > 1:  # these are their carry's memory
            carry = step.args[0] if step.op == "put" else self._carry_of(step)
            self.buffers[k] = self.buffers[carry]
        for position, i in enumerate(step.args):
            indexed = step.op in ("gather", "matmul", "concat") and self.steps[i].op != "argument"
            indexed = indexed and (position == 0 or step.op == "concat")
            apart = step.op in _BY_REPEAT or self._stage(i) != self._stage(k)
            elsewhere = apart and not self.floating[i]
            if (indexed or elsewhere) and self.steps[i].size > 1 and i not in self.buffers:
                self.buffers[i] = self._new_buffer(i, self.steps[i].size)
                self.floating[i] = False

    def _carry_of(self, final: Step) -> int:
        return self.steps[final.args[0]].args[1 + final.attr]

    def write(self, scope: int = OUTSIDE) -> None:
        stages = defaultdict(list)
        for k in self.members[scope]:
            if (step := self.steps[k]).op in _BY_REPEAT:
                continue
            if not self.floating[k]:
                _, swept, phase, size = self._stage(k)
                stages[swept, phase, 1 if step.op == "concat" else size].append(k)
            elif step.op == "argument" and self.writer.crowded:
                continue
            elif step.size == 1 and not self.varies[k] and step.op != "iota":
                self.writer.hoisting = True
                self.values[k] = self._compute(k)
                self.writer.hoisting = False
        for key in sorted(key for key in stages if not key[0]):
            self._write_stage(key[2], stages[key])
        if swept_stages := sorted(key for key in stages if key[0]):
            with self.writer.loop(self.points) as self.point:
                for key in swept_stages:
                    self._write_stage(key[2], stages[key])

    def _write_stage(self, size: int, members: list[int]) -> None:
        self.in_loop, self.element = {}, self._int(0)
        if self.ahead.intersection(members):
            self._write_overlapped(members)
            return
        if size == 1:
            for k in members:
                value = self._compute(k)  # which may rebind `values`
                self.values[k] = value
            return
        for k in members:
            if k in self.carries:  # never used, but it must not be a slow subnormal or poison
                zero = self.writer.const(0, self.steps[k].dtype)
                self.writer.save(self.carries[k], self._int(0), [zero] * self._copies(k))
        with self.writer.loop(size) as self.element:
            for k in members:
                self.in_loop[k] = self._compute(k)
                if k in self.buffers and self.steps[k].op != "reduce":
                    self.writer.save(self.buffers[k], self.element, self.in_loop[k])

    def overlap(self) -> bool:
        """Let a kernel of sums use the words of the pass before, if that pays. Returns whether.

        A CPU can then work on integers while floats wait for each other. The writer must add a
        first pass in which no sample is live.
        """
        steps, ahead = self.steps, set()
        for k, step in enumerate(steps):
            whole = step.dtype.kind == "u" and self.varies[k] == ROW and step.op != "lookup"
            if whole and all(i in ahead or not self.varies[i] for i in step.args):
                ahead.add(k)
        rest = [step for k, step in enumerate(steps) if self.varies[k] and k not in ahead]
        scalar = all(step.size == 1 or step.op == "count" for step in steps)
        simple = self.points == 1 and scalar and not any(self.phase)
        waits = any(step.op == "sqrt" for step in rest)
        if simple and waits and all(step.op not in ("row", "store") for step in rest):
            self.ahead = ahead
        return bool(self.ahead)

    def _write_overlapped(self, members: list[int]) -> None:
        writer, zero = self.writer, self._int(0)
        ahead, rest = sorted(self.ahead), [k for k in members if k not in self.ahead]
        now, later, held = dict(self.values), self.values, {}
        for i in sorted({i for k in rest for i in self.steps[k].args} & self.ahead):
            held[i], writer.hoisting = self._new_buffer(i, 1), True
            writer.save(held[i], zero, [writer.const(0, held[i].dtype)] * self._copies(i))
            writer.hoisting = False
            now[i] = writer.load(held[i], zero)
        # The words are made early in the pass, while its first division and root are under way.
        places = {k: j / len(rest) for j, k in enumerate(rest)}
        places |= {k: 0.15 + 0.15 * j / len(ahead) for j, k in enumerate(ahead)}
        for k in sorted(members, key=places.__getitem__):
            self.values = later if k in self.ahead else now
            self.values[k] = self._compute(k)
            if k in held:
                writer.save(held[k], zero, later[k])

    def _get(self, k: int) -> list[Value]:
        """Step `k`'s value at the current element."""
        step = self.steps[k]
        if step.size == 1 and k in self.values:
            return self.values[k]
        if k not in self.in_loop:
            if self.floating[k]:
                self._float_in(k)
            else:
                index = self.element if step.size > 1 else self._int(0)
                self.in_loop[k] = self.writer.load(self.buffers[k], index)
        return self.in_loop[k]

    def _float_in(self, k: int) -> None:
        """Write a floating step here, after those it needs. Chains are too long to recurse."""
        needed, stack = set(), [k]
        while stack:
            i = stack.pop()
            if self.floating[i] and not (i in needed or i in self.values or i in self.in_loop):
                needed.add(i)
                stack += self.steps[i].args
        for i in sorted(needed):
            self.in_loop[i] = self._compute(i)

    def _int(self, value: int) -> Value:
        return self.writer.const(value, I64)

    def _index(self, index: Value, stride: int, offset: Value) -> Value:
        scaled = self.writer.op("multiply", I64, [index, self._int(stride)])
        return self.writer.op("add", I64, [scaled, offset])

    def _table(self, k: int) -> int:
        return self.steps[k].attr[1]

    def _spread(self, values: list[Value], copies: int) -> list[Value]:
        return values * (copies // len(values))

    def _compute(self, k: int) -> list[Value]:
        step, writer = self.steps[k], self.writer
        if (special := getattr(self, f"_on_{step.op}", None)) is not None:
            return special(k, step)
        args = [self._spread(self._get(i), self._copies(k)) for i in step.args]
        return [writer.op(step.op, step.dtype, row, step.attr) for row in zip(*args, strict=True)]

    def _on_const(self, k: int, step: Step) -> list[Value]:
        return [self.writer.const(const_value(step), step.dtype)]

    def _on_argument(self, k: int, step: Step) -> list[Value]:
        kind, place = step.attr
        return [self.writer.param(place, step.dtype)] if kind == "param" else []

    def _on_job(self, k: int, step: Step) -> list[Value]:
        return [self.writer.job(step.attr, step.dtype)]

    def _on_row(self, k: int, step: Step) -> list[Value]:
        return self.writer.rows(step.dtype)

    def _on_iota(self, k: int, step: Step) -> list[Value]:
        return [self.element]

    def _on_point(self, k: int, step: Step) -> list[Value]:
        return [self.point]

    def _on_pack(self, k: int, step: Step) -> list[Value]:
        return [x for i in step.args for x in self._spread(self._get(i), self.writer.unroll)]

    def _samples(self, k: int) -> list[Value]:
        return self._spread(self._get(k), self.writer.unroll * self.pack)

    def _on_live(self, k: int, step: Step) -> list[Value]:
        return self.writer.live(self._samples(step.args[0]))

    def _on_apart(self, k: int, step: Step) -> list[Value]:
        return self._get(step.args[0])

    def _on_lookup(self, k: int, step: Step) -> list[Value]:
        table, offset = self._table(step.args[0]), step.attr or 0
        return [self.writer.lookup(table, step.dtype, i, offset) for i in self._get(step.args[1])]

    def _on_gather(self, k: int, step: Step) -> list[Value]:
        source, index = step.args
        if self.steps[source].size == 1:
            return self._get(source)
        return self.writer.load(self.buffers[source], self._get(index)[0])

    def _on_concat(self, k: int, step: Step) -> list[Value]:
        start = 0
        for i in step.args:
            if (size := self.steps[i].size) == 1:
                part = self._spread(self._get(i), self._copies(k))
                self.writer.save(self.buffers[k], self._int(start), part)
            else:
                with self.writer.loop(size) as j:
                    part = self._spread(self.writer.load(self.buffers[i], j), self._copies(k))
                    self.writer.save(self.buffers[k], self._index(j, 1, self._int(start)), part)
            start += size
        return []

    def _on_scan(self, k: int, step: Step) -> list[Value]:
        writer, (combine, length), zero = self.writer, step.attr, self._int(0)
        segment = writer.op("truncated_divide", I64, [self.element, self._int(length)])
        first = writer.op("equal", BOOL, [self._index(segment, length, zero), self.element])
        if self.steps[step.args[0]].size == length:
            first = writer.op("equal", BOOL, [self.element, zero])
        pairs = zip(writer.load(self.carries[k], zero), self._get(step.args[0]), strict=True)
        running = [
            writer.op("where", step.dtype, [first, new, inline(writer, combine, [old, new])])
            for old, new in pairs
        ]
        writer.save(self.carries[k], zero, running)
        if step.op == "reduce" and step.size > 1:
            writer.save(self.buffers[k], segment, running)
        return running

    _on_reduce = _on_scan

    def _on_matmul(self, k: int, step: Step) -> list[Value]:
        writer, (source, table, *shift), zero = self.writer, step.args, self._int(0)
        column = self._index(self._get(shift[0])[0], 1, self.element) if shift else self.element
        total = self._new_buffer(k, 1)
        writer.save(total, zero, [writer.const(0, step.dtype)] * self._copies(k))
        with writer.loop(self.steps[source].size) as j:
            place = self._index(j, step.size, column)
            entry = writer.lookup(self._table(table), step.dtype, place, 0)
            pairs = zip(writer.load(self.buffers[source], j), writer.load(total, zero), strict=True)
            writer.save(total, zero, [inline(writer, "muladd", [x, entry, t]) for x, t in pairs])
        return writer.load(total, zero)

    def _on_repeat(self, k: int, step: Step) -> list[Value]:
        head, carries, following = loop_parts(step)
        pairs = list(zip(carries, following, strict=True))
        held = [(c, i) for c, i in pairs if self.steps[c].size == 1]  # in registers
        stored = [(c, i) for c, i in pairs if self.steps[c].size > 1]
        before = dict(self.values)
        for i in sorted({i for j in self.members[k] for i in self.steps[j].args}):
            if (self.scopes[i] == OUTSIDE or self.scopes[i] > k) and self.steps[i].size == 1:
                self.values[i] = self._get(i)  # once, and not in each pass
        self._copy([(c, self.steps[c].args[1]) for c, _ in stored])

        def flat(sources: list[tuple[int, int]]) -> list[Value]:
            return [x for c, i in sources for x in self._spread(self._get(i), self._copies(c))]

        def by_carry(state: list[Value]) -> dict[int, list[Value]]:
            rest = iter(state)
            return {c: [next(rest) for _ in range(self._copies(c))] for c, _ in held}

        def one_pass(index: Value, state: list[Value]) -> list[Value]:
            self.values |= {head: [index], **by_carry(state)}
            self.write(k)
            self.in_loop, self.element = {}, self._int(0)
            result = flat(held)
            for c, i in stored:
                if self.steps[i].op == "put":
                    self._put(c, *self.steps[i].args[1:])
            self._copy([(c, i) for c, i in stored if self.steps[i].op != "put" and i != c])
            return result

        start = flat([(c, self.steps[c].args[1]) for c, _ in held])
        varying = [bool(self.varies[c] & ROW) for c, _ in held for _ in range(self._copies(c))]
        start = [self.writer.widen(x) if v else x for x, v in zip(start, varying, strict=True)]
        count = step.attr.passes if step.attr.exact else None
        passes = Passes(count, 0 if count else self._copies(carries[0]))
        last = by_carry(self.writer.repeat(start, passes, one_pass))
        self.values, self.in_loop, self.element = before, {}, self._int(0)
        for j in self.finals[k]:
            if self.steps[j].size == 1:
                self.values[j] = last[self._carry_of(self.steps[j])]
        return []

    def _copy(self, pairs: list[tuple[int, int]]) -> None:
        """Give carried vectors their new values, all at once since one may be another's."""
        for size in sorted({self.steps[c].size for c, _ in pairs}):
            self.in_loop = {}
            with self.writer.loop(size) as self.element:
                new = [(c, self._get(i)) for c, i in pairs if self.steps[c].size == size]
                for c, value in new:
                    spread = self._spread(value, self._copies(c))
                    self.writer.save(self.buffers[c], self.element, spread)
        self.in_loop, self.element = {}, self._int(0)

    def _put(self, carry: int, slot: int, source: int) -> None:
        size, (at,) = self.steps[source].size, self._get(slot)
        with self.writer.loop(size) if size > 1 else nullcontext(self.element) as self.element:
            value = self._spread(self._get(source), self._copies(carry))
            self.writer.save(self.buffers[carry], self._index(at, size, self.element), value)
        self.in_loop, self.element = {}, self._int(0)

    def _on_count(self, k: int, step: Step) -> list[Value]:
        indices, *weights = (self._samples(i) for i in step.args)
        for j in self.outputs[k]:
            first = self._index(self.point, self.bins[-1], self._int(self.bins[j]))
            self.writer.count(first, step.size, indices, weights[0] if weights else [])
        return []

    def _on_sum(self, k: int, step: Step) -> list[Value]:
        starts, terms = self.slots, [self._samples(i) for i in step.args]
        for start in (starts[j] for j in self.outputs[k]):
            slot = self._int(start)
            if step.size > 1:
                slot = self._index(self.element, 1, slot)
            if self.points > 1:
                slot = self._index(self.point, starts[-1], slot)
            self.writer.sum(slot, step.dtype, terms)
        return []

    def _on_sum_rows(self, k: int, step: Step) -> list[Value]:
        self.writer.sum_rows(self._table(step.args[0]), step.size, self._samples(step.args[1]))
        return []

    def _on_store(self, k: int, step: Step) -> list[Value]:
        element = self._index(self.point, step.size, self.element)
        for output in self.outputs[k]:
            self.writer.store(output, element, self._samples(step.args[0]))
        return []
