"""Functions that make arrays. NumPy does not hand these over, so only `private` code gets them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import F64
from ..length import Length, samples_axis
from ..storage import vector
from ..traced import Traced, as_operand, checked, holds_traced
from ..tracing import Untraceable
from .common import overrides


@overrides("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **_: Any) -> Any:
    if (found := samples_axis(shape)) is None:
        return NotImplemented
    batch, axis, dims = found
    value = as_operand(fill_value)
    dtype = checked(np.result_type(value) if dtype is None else np.dtype(dtype))
    if not isinstance(value, Traced) and not np.ndim(value):
        return Traced.filled(vector(np.full(1, value, dtype)), dims, batch, axis)
    return Traced.filled(vector(np.zeros(1, dtype)), dims, batch, axis).assign(value)


@overrides("numpy.zeros", "numpy.empty")
def zeros(shape: Any, dtype: Any = None, order: Any = "C", **_: Any) -> Any:
    return full(shape, 0, F64 if dtype is None else dtype)


@overrides("numpy.ones")
def ones(shape: Any, dtype: Any = None, order: Any = "C", **_: Any) -> Any:
    return full(shape, 1, F64 if dtype is None else dtype)


@overrides("numpy.broadcast_to")
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    # A real array could change under its view, but a copy is what every traced operation takes.
    return NotImplemented if isinstance(array, Traced) else full(shape, np.asarray(array))


@overrides("numpy.tile")
def tile(A: Any, reps: Any) -> Any:
    if isinstance(A, Traced) or (found := samples_axis(reps)) is None:
        return NotImplemented
    batch, axis, dims = found
    one = np.tile(A, dims)
    axis += one.ndim - len(dims)
    if one.shape[axis] != 1:
        return NotImplemented
    return full((*one.shape[:axis], batch.measure(), *one.shape[axis + 1 :]), one)


@overrides("numpy.repeat")
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    if isinstance(a, Traced) or not isinstance(repeats, Length):
        return NotImplemented
    a = np.ravel(a) if axis is None else np.asarray(a)
    reps: list[Any] = [1] * a.ndim
    reps[axis or 0] = repeats
    return tile(a, reps)


@overrides("numpy.arange")
def arange(*args: Any, dtype: Any = None, **_: Any) -> Any:
    stop = args[-1] if len(args) == 1 or (len(args) == 2 and args[0] == 0) else None
    if not isinstance(stop, Length) or stop.factor != 1 or _:
        return NotImplemented
    positions = stop.batch.positions()
    return positions if dtype is None else positions.astype(dtype)


@overrides("numpy.array")
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, **options: Any
) -> Any:
    if not isinstance(object, Traced):
        return NotImplemented
    x = object.astype(object.dtype if dtype is None else dtype, copy=bool(copy))
    if x is object and options.get("order") not in (None, "K"):
        x = x.copy().may_share(object)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@overrides("numpy.asarray")
def asarray(a: Any, dtype: Any = None, order: Any = None, copy: Any = None, **_: Any) -> Any:
    if isinstance(a, Traced) and dtype is None:  # the documented way to be called, and not traced
        raise Untraceable(
            "it asks for an array's real values with np.asarray",
            "drop that call, or give it a dtype",
        )
    return asanyarray(as_operand(a) if holds_traced(a) else a, dtype, order, copy)


@overrides("numpy.asanyarray")
def asanyarray(a: Any, dtype: Any = None, order: Any = None, copy: Any = None, **_: Any) -> Any:
    return array(a, dtype, copy=copy, order=order)


@overrides("numpy.ascontiguousarray", "numpy.asfortranarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)
