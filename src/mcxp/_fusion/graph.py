"""Expression graphs: linked nodes while they are built, flat code once they are frozen.

A node is one value per sample, or a flat vector of ``size`` values per sample. Besides the
element-wise operations of `ops`, a graph holds:

=============  ==========================================================================
``const``      a number that is part of the code
``param``      a number passed at launch; equal ones with the same ``attr`` are merged
``table``      an array passed at launch; ``lookup(table, index)`` reads it
``input``      a value supplied by whoever evaluates or inlines the graph
``job``        word ``attr`` of the job's record; word 0 is its number of samples
``row``        the row within the job; a row is ``pack`` consecutive samples
``pack``       one argument for each sample of the row
``iota``       the element's index in its vector
``point``      the index of the point, where every sample is evaluated at several
``live``       its argument, or zero for samples past the end of the job
``gather``     elements of a vector, at indices that all samples share
``concat``     vectors end to end
``scan``       a running ``attr[0]`` over segments of ``attr[1]`` elements
``reduce``     the last value of each such segment
``matmul``     a vector times a constant matrix, which starts at a third argument if there is one
``apart``      its argument; on a CPU, a long chain on a vector runs faster in two loops cut here
``macro``      output ``attr[1]`` of the function ``attr[0]``, inlined on compilation
``loop``       the number of passes that a loop has made; all samples share it
``carry``      (loop, start): part ``attr`` of the loop's state as a pass begins
``put``        (carry, slot, value): a carried vector with one slot of it overwritten
``repeat``     (loop, each carry, each carry's next value): runs the loop that ``attr`` describes
``final``      (repeat): part ``attr`` of the state after the last pass
=============  ==========================================================================

A loop's body is whatever depends on its ``loop`` node, so a graph with loops is still flat.

Its outputs are ``sum`` (of one argument or the product of two, over the job's samples),
``count`` (of a weight, in the one of ``size`` bins that an index names),
``sum_rows`` (of a table's rows) or ``store`` (every sample's value).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._lazy import cached_property

Array: TypeAlias = Any  # traced, on a device or on the host
Host: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]

BOOL, I64, U64, F32, F64 = map(np.dtype, ("bool", "int64", "uint64", "float32", "float64"))

_serials = itertools.count()
_LONG = 500  # steps


class Node:
    """One operation. ``value`` is the number of a ``param`` or the array of a ``table``."""

    __slots__ = ("args", "attr", "dtype", "op", "serial", "size", "value")

    def __init__(
        self,
        op: str,
        dtype: DType,
        args: Sequence[Node] = (),
        attr: Any = None,
        size: int | None = None,
        value: Any = None,
    ) -> None:
        self.op, self.dtype, self.args, self.attr, self.value = op, dtype, args, attr, value
        if not size:
            size = 1
            for arg in args:
                if arg.size > size:
                    size = arg.size
        self.size: int = size
        self.serial = next(_serials)


class Step(NamedTuple):
    """A frozen node. ``args`` are positions of earlier steps."""

    op: str
    dtype: DType
    size: int
    args: tuple[int, ...]
    attr: Any


class Loop(NamedTuple):
    """A loop of `passes` passes if it is `exact`, and otherwise of about that many.

    One that is not exact goes on while its first carry, a Boolean, holds for any sample. Further
    passes must leave a finished sample's state alone.
    """

    passes: int
    exact: bool


def loop_parts(step: Step) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """The positions of a ``repeat`` step's loop, its carries and their next values."""
    head, *state = step.args
    return head, tuple(state[: len(state) // 2]), tuple(state[len(state) // 2 :])


#: What a value varies with. `PACK` is the sample within a row.
ROW, PACK, POINT, JOB = 1, 2, 4, 8
_VARIES = {"job": JOB, "row": JOB | ROW, "point": POINT}
_VARIES |= dict.fromkeys(["pack", "live"], JOB | ROW | PACK)
OUTPUTS = ("sum", "sum_rows", "count", "store")
OUTSIDE = -1  # the scope of a step that is in no loop


@dataclass(frozen=True)
class Code:
    """A graph's structure without its numbers: the key under which kernels are cached.

    The ``attr`` of a ``param`` or ``table`` step is its position among the values. ``order``
    lists the steps as their nodes were made, in which a Python loop shows as a repeat.
    """

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    order: tuple[int, ...] = field(compare=False, repr=False)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.steps, self.outputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.steps, self.outputs, self.order)  # hashes differ between processes

    @property
    def results(self) -> list[Step]:
        return [self.steps[i] for i in self.outputs]

    @cached_property
    def loops(self) -> list[int]:
        """The positions of the ``repeat`` steps."""
        return [k for k, step in enumerate(self.steps) if step.op == "repeat"]

    @property
    def open_ended(self) -> bool:
        """Whether a launch may take any time, so that it must watch for a request to stop."""
        return any(not self.steps[k].attr.exact for k in self.loops)

    @cached_property
    def _inside(self) -> list[int]:
        """For each step, a bit for each loop that it is in. An inner loop's is the lower."""
        if not self.loops:
            return [0] * len(self.steps)
        bits = {self.steps[k].args[0]: 1 << j for j, k in enumerate(self.loops)}
        inside: list[int] = []
        unended = 1 << len(bits)
        for k, step in enumerate(self.steps):
            mask = bits.get(k, unended) if step.op == "loop" else 0
            for i in step.args:
                mask |= inside[i]
            inside.append(mask & ~bits[step.args[0]] if step.op == "repeat" else mask)
        return inside

    @property
    def well_nested(self) -> bool:
        return not any(self._inside[i] for i in self.outputs)

    @cached_property
    def scopes(self) -> list[int]:
        """For each step, the ``repeat`` of the innermost loop that it is in, or `OUTSIDE`."""
        if not self.well_nested:
            raise ValueError("a value from a loop's body is used after the loop")
        return [self.loops[(m & -m).bit_length() - 1] if m else OUTSIDE for m in self._inside]

    @cached_property
    def passes(self) -> dict[int, float]:
        """About how often each scope runs for one sample."""
        passes = {OUTSIDE: 1.0}
        for k in reversed(self.loops):
            passes[k] = passes[self.scopes[k]] * self.steps[k].attr.passes
        return passes

    @cached_property
    def varies(self) -> list[int]:
        """For each step, which of `ROW`, `PACK`, `POINT` and `JOB` its value changes with."""
        steps, settled = self.steps, False
        varies = [_VARIES.get(step.op, 0) for step in steps]
        while not settled:  # a carry also varies as its next value does
            settled = True
            for k, step in enumerate(steps):
                if step.op == "final":
                    (repeat,) = step.args
                    varies[k] = varies[steps[repeat].args[1 + step.attr]] | varies[repeat] & POINT
                    continue
                for i in step.args:
                    varies[k] |= varies[i]
                if step.op == "repeat":
                    for carry, following in zip(*loop_parts(step)[1:], strict=True):
                        settled = settled and not varies[following] & ~varies[carry]
                        varies[carry] |= varies[following]
        return varies

    @cached_property
    def work(self) -> tuple[float, float]:
        """Rough counts of a row's operations: those that points share, and each point's own."""
        steps, scopes, varies = self.steps, self.scopes, self.varies
        passes, swept = self.passes, {OUTSIDE: 0}
        for k in reversed(self.loops):
            swept[k] = swept[scopes[k]] | varies[k]
        work = [0.0, 0.0]
        for step, scope, own in zip(steps, scopes, varies, strict=True):
            if step.args:
                each = steps[step.args[0]].size if step.op == "matmul" else 4
                size = steps[step.args[-1]].size if step.op in ("count", "put") else step.size
                work[bool((own | swept[scope]) & POINT)] += each * size * passes[scope]
        return work[0], work[1]

    @cached_property
    def stop_word(self) -> int:
        """The spare place among the integer parameters, through which a launch is stopped."""
        return sum(step.op in ("param", "table") for step in self.steps)


def const(value: Any, dtype: DType) -> Node:
    # Held as bytes so that 0.0 and -0.0 differ and NaN equals itself.
    return Node("const", dtype, attr=np.asarray(value, dtype).tobytes())


def const_value(step: Step) -> Any:
    return np.frombuffer(step.attr, step.dtype)[0]


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else Node("cast", dtype, (node,))


def freeze(
    outputs: Sequence[Node], inputs: Mapping[Node, Any] | None = None
) -> tuple[Code, list[Any]]:
    """Flatten what `outputs` depend on, merging repeats. `inputs` names nodes to stop at."""
    inputs = inputs or {}
    # Plain tuples, which are quick to make and which the garbage collector soon leaves alone.
    steps: dict[tuple[Any, ...], int] = {}
    place: dict[Node, int] = {}
    values: list[Any] = []
    shared: dict[Any, int] = {}
    stack = list(reversed(outputs))
    while stack:
        node = stack[-1]
        if node in place:
            stack.pop()
            continue
        op, attr, size = node.op, node.attr, node.size
        args: tuple[int | None, ...] = ()
        if node in inputs:
            op, attr = "input", inputs[node]
        elif node.args:
            if None in (args := tuple(map(place.get, node.args))):
                stack += [arg for arg in reversed(node.args) if arg not in place]
                continue
        elif op in ("param", "table"):
            key = None if attr is None else (attr, node.dtype, node.value)
            attr = shared.setdefault(key, len(values)) if key else len(values)
            if attr == len(values):
                values.append(node.value)
        elif op == "loop":  # never merged with another
            attr = len(steps)
        place[stack.pop()] = steps.setdefault((op, node.dtype, size, args, attr), len(steps))
    return _code(tuple(steps), tuple(place[node] for node in outputs), place), values


def _code(steps: tuple[Any, ...], outputs: tuple[int, ...], place: dict[Node, int]) -> Code:
    """A graph is traced again at each call. It then gets the same object, with its caches."""
    known = (_recent_long if len(steps) > _LONG else _recent)(steps, outputs)
    if not known:
        order = dict.fromkeys(map(place.__getitem__, sorted(place, key=attrgetter("serial"))))
        known.append(Code(tuple(map(Step._make, steps)), outputs, tuple(order)))
    return known[0]


def _holder(steps: tuple[Any, ...], outputs: tuple[int, ...]) -> list[Code]:
    return []


_recent, _recent_long = lru_cache(maxsize=64)(_holder), lru_cache(maxsize=16)(_holder)


def thaw(code: Code, replace: Callable[[Step, list[Node]], Node | None]) -> list[Node]:
    """Rebuild the outputs' nodes, taking `replace`'s node for a step wherever it gives one."""
    nodes: list[Any] = [None] * len(code.steps)
    for k in code.order:
        step = code.steps[k]
        args = [nodes[i] for i in step.args]
        nodes[k] = replace(step, args) or Node(step.op, step.dtype, args, step.attr, step.size)
    return [nodes[i] for i in code.outputs]


@dataclass(frozen=True)
class Program:
    """Code with its values, ready for a backend.

    A table whose value is None is fed at each launch. ``span`` is the most samples that one job
    may hold; backends size their tiles by it, so it must not vary between launches of one run.
    """

    code: Code
    values: list[Any] = field(repr=False)
    span: int
    pack: int = 1
    points: int = 1
    brief: bool = False  # whether its loops end soon, so that a launch need not be watched

    @classmethod
    def of(cls, outputs: Sequence[Node], span: int, pack: int = 1, points: int = 1) -> Program:
        return cls(*freeze(outputs), span, pack, points)

    @cached_property
    def stores(self) -> bool:
        return self.code.results[0].op == "store"

    @cached_property
    def width(self) -> int:
        """Values that one job or sample yields, over all outputs and points."""
        return self.points * sum(step.size for step in self.code.results)

    @cached_property
    def counted(self) -> Host:
        """Which of a job's sums are bins."""
        results = self.code.results
        one_point = np.repeat([x.op == "count" for x in results], [x.size for x in results])
        return np.tile(one_point, self.points)

    @cached_property
    def cost(self) -> float:
        """Rough count of simple operations for one sample."""
        once, at_each_point = self.code.work
        return (once + at_each_point * self.points) / self.pack

    def arguments(self) -> tuple[Array, Array, list[Array]]:
        """The float parameters, the integer parameters (both by position) and the tables."""
        reals = np.zeros(len(self.values) + 1)
        integers = np.zeros(len(self.values) + 1, np.int64)
        tables = []
        for step in self.code.steps:
            if step.op == "table":
                tables.append(self.values[step.attr])
            elif step.op == "param" and step.dtype.kind == "f":
                reals[step.attr] = self.values[step.attr]
            elif step.op == "param":
                integers[step.attr] = (int(self.values[step.attr]) + 2**63) % 2**64 - 2**63
        return reals, integers, tables
