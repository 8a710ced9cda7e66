"""Reductions and running totals, along an array's own axes or, through its batch, over samples."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..batch import Untraceable
from ..graph import BOOL, F64, I64, Array, Node
from ..ops import ON_BOOLEANS
from ..storage import gather
from ..traced import Traced
from .common import handles, own_axis
from .shapes import concatenate, stack, unstack

_COMBINE = {
    "sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum",
    "any": "bitwise_or", "all": "bitwise_and",
}  # fmt: skip
_MAX_SORTED = 64


def _axes(x: Traced, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _prepare(name: str, x: Traced, dtype: Any) -> tuple[Node, str]:
    """The operand in the dtype that NumPy accumulates in, and the combining operation."""
    if name in ("any", "all"):
        dtype = BOOL
    elif dtype is None and name in ("sum", "prod"):
        dtype = np.zeros(0, x.dtype).sum().dtype
    node, combine = x.astype(dtype or x.dtype).node, _COMBINE[name]
    return node, ON_BOOLEANS.get(combine, combine) if node.dtype == BOOL else combine


def _moved_last(dims: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    positions = np.arange(math.prod(dims)).reshape(dims)
    return np.moveaxis(positions, axes, range(-len(axes), 0)).ravel()


def _drop(x: Array, axes: tuple[int, ...], keepdims: bool) -> Traced:
    dims = tuple(size for k, size in enumerate(x.dims) if keepdims or k not in axes)
    return x.like(x.node, dims, x.axis if keepdims else x.axis - sum(k < x.axis for k in axes))


def reduce(
    name: str, x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Array:
    axes = _axes(x, axis)
    node, combine = _prepare(name, x, dtype)
    length = math.prod(x.dims[k] for k in axes)
    if length > 1:
        node = gather(node, _moved_last(x.dims, axes))
        node = Node("reduce", node.dtype, (node,), (combine, length), node.size // length)
    result = x.like(node, tuple(1 if k in axes else size for k, size in enumerate(x.dims)))
    if x.batch is not None and x.axis in axes:
        result = x.batch.reduce(name, result)
    return _drop(result, axes, keepdims)


def scan(name: str, x: Traced, axis: int | None = None, dtype: Any = None) -> Array:
    axis = own_axis(x, axis, f"running {name}")
    node, combine = _prepare(name, x, dtype)
    if x.dims[axis] > 1:
        order = _moved_last(x.dims, (axis,))
        node = Node("scan", node.dtype, (gather(node, order),), (combine, x.dims[axis]))
        node = gather(node, np.argsort(order))
    return x.like(node)


def _cumulative(
    name: str, x: Traced, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    result = scan(name, x, axis, dtype)
    if not include_initial:
        return result
    initial = np.full_like(np.take(result, [0], axis), int(name == "prod"))
    return concatenate([initial, result], axis or 0)


def _count(x: Traced, axis: Any) -> Array:
    """How many values a reduction covers. Over samples, that is itself a sum."""
    axes = _axes(x, axis)
    count = math.prod(x.dims[k] for k in axes)
    if x.batch is None or x.axis not in axes:
        return count
    return count * x.batch.reduce("count", x).astype(x.dtype)


def _floats(x: Traced, dtype: Any = None) -> Traced:
    return x.astype(dtype or (x.dtype if x.dtype.kind == "f" else F64))


@handles(np.mean)
def mean(x: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    x = _floats(x, dtype)
    return reduce("sum", x, axis, keepdims=keepdims) / _count(x, axis)


@handles(np.var)
def var(
    x: Array, axis: Any = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False
) -> Array:
    x = _floats(x)
    centred = x - mean(x, axis, keepdims=True)
    squares = np.maximum(reduce("sum", centred * centred, axis, keepdims=keepdims), 0.0)
    return squares / np.maximum(_count(x, axis) - (ddof or correction), 0.0).astype(x.dtype)


@handles(np.nansum)
def nansum(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return reduce("sum", np.where(x == x, x, x.dtype.type(0)), axis, keepdims=keepdims)


@handles(np.nanmean)
def nanmean(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    x = _floats(x)
    count = reduce("sum", x == x, axis, x.dtype, keepdims=keepdims)
    return nansum(x, axis, keepdims=keepdims) / count


@handles(np.average)
def average(x: Array, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    if np.ndim(weights) != np.ndim(x):
        weights = np.expand_dims(weights, [k for k in range(x.ndim) if k != axis % x.ndim])
    weighted, weights = np.broadcast_arrays(_floats(x * weights), weights)
    return weighted.sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


@handles(np.sort)
def sort(x: Traced, axis: int = -1) -> Array:
    """Batcher's odd-even merge sort, which needs no branches. NaN goes last."""
    axis = own_axis(x, axis, "sort")
    if (n := x.dims[axis]) > _MAX_SORTED:
        raise Untraceable(f"it sorts more than {_MAX_SORTED} values for each sample")
    values = list(unstack(x, axis))
    for p in (2**k for k in range((n - 1).bit_length())):
        for gap in (p >> k for k in range(p.bit_length())):
            for i in (j + k for j in range(gap % p, n - gap, 2 * gap) for k in range(gap)):
                if i + gap < n and i // (2 * p) == (i + gap) // (2 * p):
                    a, b = values[i], values[i + gap]
                    values[i], values[i + gap] = np.fmin(a, b), np.maximum(a, b)
    return stack(values, axis)


@handles(np.quantile)
def quantile(
    x: Array, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    axes = _axes(x, axis)
    if np.ndim(q):
        return stack([quantile(x, p, axis, method=method, keepdims=keepdims) for p in q])
    if method != "linear" or len(axes) != 1 or not 0 <= q <= 1:
        raise Untraceable("it takes a quantile by another method than 'linear' along one axis")
    if x.batch is not None and x.axis in axes:
        return _drop(x.batch.reduce("quantile", _floats(x), q=float(q)), axes, keepdims)
    ordered, place = sort(_floats(x), axes[0]), q * (x.dims[axes[0]] - 1)
    low, high, last = (np.take(ordered, [k], axes[0]) for k in (int(place), math.ceil(place), -1))
    value = low + (high - low) * float(place % 1) if place % 1 else low
    return _drop(np.where(last == last, value, last), axes, keepdims)


def _position(name: str, x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    axis = own_axis(x, axis, f"arg{name}")
    places = np.expand_dims(np.arange(x.dims[axis]), [k for k in range(x.ndim) if k != axis])
    best = (x == reduce(name, x, axis, keepdims=True)) | (x != x)
    return reduce("min", np.where(best, places, x.dims[axis]), axis, keepdims=keepdims)


@handles("ufunc method")
def _ufunc_method(ufunc: Any, method: str, x: Traced, axis: Any = 0, **options: Any) -> Array:
    names = {combine: name for name, combine in _COMBINE.items() if name not in ("any", "all")}
    name = (names | {"logical_or": "any", "logical_and": "all"}).get(ufunc.__name__)
    if name is None or method not in ("reduce", "accumulate"):
        raise Untraceable(f"it calls {ufunc.__name__}.{method}")
    return (reduce if method == "reduce" else scan)(name, x, axis, **options)


for _name in _COMBINE:
    handles(getattr(np, _name))(partial(reduce, _name))
for _name in ("sum", "prod"):
    handles(getattr(np, f"cum{_name}"))(partial(scan, _name))
    handles(getattr(np, f"cumulative_{_name}"))(partial(_cumulative, _name))
for _name in ("max", "min"):
    handles(getattr(np, f"a{_name}"))(partial(reduce, _name))
    handles(getattr(np, f"arg{_name}"))(partial(_position, _name))
handles(np.std)(lambda *args, **options: np.sqrt(var(*args, **options)))
handles(np.ptp)(lambda x, *args, **options: x.max(*args, **options) - x.min(*args, **options))
handles(np.median)(lambda x, *args, **options: quantile(x, 0.5, *args, **options))
handles(np.percentile)(lambda x, q, *args, **kw: quantile(x, np.divide(q, 100), *args, **kw))
handles(np.count_nonzero)(lambda x, axis=None, **kw: reduce("sum", x.astype(BOOL), axis, I64, **kw))
