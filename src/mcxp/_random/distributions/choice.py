"""Draws from a list of values, or from the rows of a frame."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import _checks as check
from ..._fusion import I64, Array, DType, Traced, kernel
from ..base import (
    Distribution,
    Shape,
    checked_shape,
    host_array,
    numbers,
    parameter,
    refuse_other_orders,
)
from ..scope import is_reference, spelled
from ..stream import Stream
from .inverse_cdf import InverseCDF, atoms

_MAX_COMPARED = 16  # values of a Choice; more are found through a table
_MAX_UNROLLED, _MAX_DISTINCT = 8, 10**4  # draws without replacement


class Choice(Distribution):
    """One of `values`, with probabilities `p` or equally likely.

    `values` are numbers, rows of numbers, or a frame, whose row arrives as a dict of its numeric
    columns. With ``replace=False``, no position is chosen twice among one sample's `shape` draws.

    Examples
    --------
    >>> Choice([0, 5, 30], p=[0.7, 0.2, 0.1])
    Choice(values=[0, 5, 30], p=[0.7, 0.2, 0.1])
    >>> Choice(range(52), shape=5, replace=False).shape
    (5,)
    """

    values: Array
    p: Array
    replace: bool
    _columns: dict[str, Array] | None
    _draws: tuple[int, ...]
    _table: InverseCDF | None
    _even: bool

    def __init__(
        self, values: Any, p: Any = None, *, shape: Shape = None, replace: bool = True
    ) -> None:
        refuse_other_orders({"values": values, "p": p})
        columns = _columns_of(values)
        self._set(replace=check.flag("replace", replace) is not False, _columns=columns)
        if columns is not None:
            values = range(len(next(iter(columns.values()))))
        self._define(shape, values=values, p=p)

    def _define(self, shape: Shape, **parameters: Any) -> None:
        values, p, draws = parameters["values"], parameters.get("p"), checked_shape(shape, ())
        values = values if is_reference(values) else _checked_values("values", values)
        parameters = {"values": values} | ({} if p is None else {"p": parameter("p", p)})
        self._set(shape=draws, parameters=parameters, _draws=draws, _asked=shape, _even=p is None)
        if not self.waits:
            parameters.setdefault("p", np.full(len(values), 1 / len(values)))
            self._set(shape=checked_shape(draws + values.shape[1:], ()), **parameters)
            self._prepare()

    def _prepare(self) -> None:
        count, total = len(self.values), self.p.sum()
        self._require(self.p.shape == (count,), "p must have one entry for each value")
        self._require(self.p >= 0, "p must not be negative")
        known = not isinstance(total, Traced)
        rule = f"p sums to {total:g}, not 1" if known else "p must sum to 1"
        self._require(abs(total - 1) < 1e-6, f"{rule}; divide it by its sum")
        if not self.replace:
            wanted = math.prod(self._draws)
            self._require(
                (self.p > 0).sum() >= wanted,
                f"it has too few values for {wanted:,} draws without replacement",
            )
            self._require(
                wanted <= _MAX_DISTINCT,
                f"{wanted:,} draws without replacement are past the limit of {_MAX_DISTINCT:,}",
            )
        searched = known and self.replace and not self._even and count > _MAX_COMPARED
        self._set(_table=InverseCDF([atoms(np.arange(count), self.p)]) if searched else None)
        if self._columns is not None or self.shape != self._draws or not self.replace:
            self._set(direction=0)

    def description(self) -> list[Any]:
        columns = [x for pair in (self._columns or {}).items() for x in pair]
        return [*super().description(), *columns, *([] if self.replace else ["no replacement"])]

    def in_order(self) -> Distribution:
        if not self.direction:
            return self
        order = np.argsort(self.values, kind="stable")
        ordered = object.__new__(Choice)
        ordered._set(replace=True, _columns=None, _scope=self._scope)
        p = None if self._even else self.p[order]
        ordered._define(self._asked, values=self.values[order], p=p)
        return ordered

    def _index(self, u: Array) -> Array:
        """The chosen position, as a float."""
        if self._table is not None:
            return self._table(u)
        if isinstance(self.p, Traced):
            ends: Array = np.cumsum(self.p)
            return np.where(u[..., None] * abs(ends[-1]) > abs(ends), 1.0, 0.0).sum(axis=-1)
        if len(self.p) > _MAX_COMPARED:
            return np.floor(u * len(self.p))
        ends = np.cumsum(self.p)
        return sum((np.where(u > end, 1.0, 0.0) for end in ends[:-1] / ends[-1]), 0 * u)

    def draw(self, stream: Stream) -> Any:
        count, wanted = len(self.values), math.prod(self._draws)
        if self.replace:
            position = self._index(stream.with_shape(self._draws).precise_uniform())
        elif self._even:
            position = _distinct(stream.with_shape((wanted,)).precise_uniform(), count)
        else:
            position = _earliest(stream.with_shape((count,)).precise_uniform(), self.p, wanted)
        index = Traced(position.node, self._draws).op("whole", dtype=I64)
        if self._columns is None:
            return _picked(self.values, index, stream.dtype)
        return {name: _picked(x, index, stream.dtype) for name, x in self._columns.items()}


class Permutation(Choice):
    """All of `values`, in a random order. A whole number n stands for ``range(n)``.

    Examples
    --------
    >>> Permutation(range(52)).shape
    (52,)
    """

    def __init__(self, values: Any) -> None:
        if isinstance(values, int | np.integer):
            values = range(check.count("values", values, most=_MAX_DISTINCT))
        super().__init__(values, replace=False)

    def _define(self, shape: Shape, **parameters: Any) -> None:
        values = parameters["values"]
        size = None if is_reference(values) else len(_checked_values("values", values))
        super()._define(size, values=values)

    def __repr__(self) -> str:
        return f"Permutation({spelled(self.parameters['values'])})"


def _distinct(u: Array, count: int) -> Array:
    """Different positions below `count`, one for each uniform.

    Draw i is first a rank among the positions that earlier draws left. Going back from the last,
    each draw moves up the later ones that are not below it (Lehmer's code).
    """
    (wanted,) = u.dims
    place = np.arange(wanted, dtype=float)
    ranks = np.floor(u * (count - place))
    if wanted <= _MAX_UNROLLED:
        each = list(ranks)
        for i in reversed(range(wanted - 1)):
            each[i + 1 :] = [np.where(x >= each[i], x + 1, x) for x in each[i + 1 :]]
        return np.stack(each)

    def move_up(k: Array, moved: Array) -> list[Array]:
        i = (wanted - 2 - k).astype(float)
        own = np.where(i == place, ranks, 0.0).sum()
        return [np.where((i < place) & (moved >= own), moved + 1, moved)]

    return kernel.repeat([ranks], move_up, wanted - 1)[0][0]


def _earliest(u: Array, p: Array, wanted: int) -> Array:
    """The positions of the first `wanted` to arrive, of exponential times with the rates `p`."""
    with np.errstate(divide="ignore"):
        times = np.log(-u.op("log_positive")) - np.log(p)

    def take_next(k: Array, times: Array, chosen: Array) -> list[Array]:
        first = np.argmin(times)
        return [
            np.where(kernel.elements(u.dims) == first, np.inf, times),
            np.where(kernel.elements((wanted,)) == k, first.astype(float), chosen),
        ]

    return kernel.repeat([times, 0.0 * kernel.elements((wanted,))], take_next, wanted)[0][1]


def _picked(values: Array, index: Array, dtype: DType) -> Array:
    if row := values.shape[1:]:
        index = index[(..., *[None] * len(row))] * math.prod(row) + kernel.elements(row)
    if values.dtype == I64 and abs(values).max() < 2**51:
        return kernel.lookup(kernel.table(values.astype(float)), index).op("whole", dtype=I64)
    return kernel.lookup(
        kernel.table(values.astype(dtype) if values.dtype.kind == "f" else values), index
    )


def _checked_values(name: str, values: Any) -> Array:
    if isinstance(values, Traced):
        raise TypeError(f"{name} cannot be random; choose a position, and index in the model")
    if isinstance(values, int | np.integer) and not isinstance(values, bool):
        raise TypeError(
            f"{name}={values} is one number; give the values to choose from, such as "
            f"range({values}) or range(1, {values + 1})"
        )
    array = np.arange(values.start, values.stop, values.step) if type(values) is range else values
    array = host_array(name, array)
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise TypeError(
            f"{name}={check.show(values)} must be a sequence of numbers; "
            "for labels, choose among codes such as range(3)"
        )
    numbers(name, array)
    return array.astype({"f": float, "b": bool}.get(array.dtype.kind, np.int64))


def _columns_of(values: Any) -> dict[str, Array] | None:
    """The numeric columns of a frame or a dict, or None for anything else."""
    if not isinstance(values, Mapping):
        if not hasattr(values, "columns"):
            return None
        import narwhals

        frame = narwhals.from_native(values)
        frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
        kinds = {k: t for k, t in frame.schema.items() if t.is_numeric() or t == narwhals.Boolean}
        if gaps := [name for name in kinds if frame.get_column(name).null_count()]:
            raise ValueError(
                f"the column {gaps[0]!r} has missing values; drop those rows, or that column"
            )
        values = {
            name: frame.get_column(name).to_numpy().astype(float)
            if t == narwhals.Decimal
            else frame.get_column(name).to_numpy()
            for name, t in kinds.items()
        }
    columns = {name: _checked_values(f"values[{name!r}]", x) for name, x in values.items()}
    if len({len(x) for x in columns.values()}) != 1:
        lengths = {name: len(x) for name, x in columns.items()}
        raise ValueError(f"values must have numeric columns of one length, not {lengths or 'none'}")
    return columns
