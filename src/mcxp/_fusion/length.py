"""The number of samples, as a symbol, so that a trace can tell what depends on it."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .batch import Batch


class SymbolicBatch(Batch):
    """A batch of any length from 1 up.

    A graph holds for every length if the function never ``measured`` it, and if the lengths in
    ``turning_points``, at which its comparisons come out otherwise, give the same graph.
    """

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.turning_points: set[int] = set()

    def measure(self) -> Length:
        return Length(self)


def _revealing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda length, *others: function(int(length), *others)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda length, other: function(other, int(length))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(length: Length, other: Any) -> Any:
        batch, factor = length.batch, length.factor
        if isinstance(other, Length) and other.batch is batch:
            return compare(factor, other.factor)
        if not isinstance(other, numbers.Real):
            return compare(int(length), other) if hasattr(other, "dtype") else NotImplemented
        result = compare(batch.length * factor, other)
        if math.isfinite(other):
            middle = int(float(other) // factor)
            near = {max(1, middle + step) for step in (-1, 0, 1)}
            batch.turning_points |= {n for n in near if compare(n * factor, other) != result}
        return result

    return method


class Length:
    """A batch's length times ``factor``. It stands in shapes, and becomes an int where it must."""

    __slots__ = ("batch", "factor")

    def __init__(self, batch: SymbolicBatch, factor: int = 1) -> None:
        self.batch, self.factor = batch, factor

    def __index__(self) -> int:
        return self.batch.reveal() * self.factor

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, form: str) -> str:
        return format(self.batch.length * self.factor, form)

    def __mul__(self, other: Any) -> Any:
        if type(other) is int and other > 0:
            return Length(self.batch, self.factor * other)
        return int(self) * other

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, Length) and other.batch is self.batch:
            return self.factor // other.factor
        return int(self) // other

    __rmul__ = __mul__
    __hash__ = _revealing(hash)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __add__, __radd__ = _revealing(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _revealing(operator.sub), _reflected(operator.sub)
    __mod__, __rmod__ = _revealing(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _revealing(operator.pow), _reflected(operator.pow)
    __truediv__, __rtruediv__ = _revealing(operator.truediv), _reflected(operator.truediv)
    __rfloordiv__ = _reflected(operator.floordiv)
    __neg__, __and__ = _revealing(operator.neg), _revealing(operator.and_)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)


def samples_axis(shape: Any) -> tuple[SymbolicBatch, int, tuple[int, ...]] | None:
    """For a shape that holds one `Length`: its batch, its axis, and the shape with 1 there."""
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    places = [k for k, size in enumerate(sizes) if isinstance(size, Length)]
    if len(places) != 1 or sizes[places[0]].factor != 1:
        return None
    batch, sizes[places[0]] = sizes[places[0]].batch, 1
    return batch, places[0], tuple(map(operator.index, sizes))
