"""Run a graph on any array namespace. This is the reference that kernels are tested against.

Every array has the axes (point, element, job, row), of length 1 where it does not vary. A value is
a list with an array for each sample of the row, or with one that they share. Were they stacked,
XLA would run the generator once for each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial, reduce
from operator import add, attrgetter, mul
from typing import Any

import numpy as np

from .expand import expand
from .graph import Array, Code, DType, Program, Step, const_value
from .ops import OPS

_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min",
    "bitwise_or": "any", "bitwise_and": "all",
}  # fmt: skip
_WHOLE_ROW = ("pack", "live", "sum", "sum_rows", "store")
_name = cache(attrgetter("name"))  # a dtype works out its name anew each time


def _samples(args: Sequence[list[Array]], least: int = 1) -> list[list[Array]]:
    """The operands for each sample of a row."""
    if (count := max([least, *map(len, args)])) == 1:
        return [[x for (x,) in args]]
    return [[arg[p % len(arg)] for arg in args] for p in range(count)]


def host_special(name: str) -> Callable[..., Array]:
    import scipy.special

    return getattr(scipy.special, name)


@lru_cache(maxsize=64)
def _plan(code: Code) -> tuple[Code, list[list[int]]]:
    """The code in replayable operations, and the values that each step is the last to use."""
    code = expand(code, "replay")
    last = {arg: k for k, step in enumerate(code.steps) for arg in step.args}
    spent: list[list[int]] = [[] for _ in code.steps]
    for value, k in last.items():
        if value not in code.outputs:
            spent[k].append(value)
    return code, spent


def peak_elements(code: Code) -> int:
    """The most elements for one sample and point that a replay holds at once."""
    code, spent = _plan(code)
    held = peak = 0
    for step, freed in zip(code.steps, spent, strict=True):
        held += step.size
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
        code, spent = _plan(code)
        values: list[Any] = []
        for step, freed in zip(code.steps, spent, strict=True):
            args = [values[i] for i in step.args]
            if step.op in _WHOLE_ROW:
                values.append(getattr(self, f"_{step.op}")(step, *args))
            else:
                do = self._function(step.op) if step.op in OPS else None
                do = do or partial(getattr(self, f"_{step.op}"), step)
                values.append([do(*each) for each in _samples(args)])
            for i in freed:
                values[i] = None
        return [values[i][0] for i in code.outputs]

    def _function(self, op: str) -> Callable[..., Array]:
        how: Any = OPS[op].replay
        if not isinstance(how, str):
            return lambda *args: how(self.xp, *args)
        return self.special(how[8:]) if how.startswith("special.") else getattr(self.xp, how)

    def _dtype(self, dtype: DType) -> Any:
        return getattr(self.xp, _name(dtype))

    def _along(self, axis: int, values: Array) -> Array:
        return self.xp.reshape(values, tuple(-1 if k == axis else 1 for k in range(4)))

    def _range(self, axis: int, length: int) -> Array:
        return self._along(axis, self.xp.arange(length, dtype=self.xp.int64))

    def _const(self, step: Step) -> Array:
        return self.xp.full((1,) * 4, const_value(step).item(), dtype=self._dtype(step.dtype))

    def _argument(self, step: Step) -> Array:
        kind, place = step.attr
        if kind == "table":
            return self.tables[place]
        source = self.reals if step.dtype.kind == "f" else self.integers
        return self._cast(step, self._along(0, source[place : place + 1]))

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

    def _matmul(self, step: Step, x: Array, table: Array) -> Array:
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
