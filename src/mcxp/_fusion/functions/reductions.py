"""Reductions and running totals, along an array's own axes or, through its batch, over samples."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..graph import BOOL, F64, I64, Host, Node
from ..ops import ON_BOOLEANS
from ..storage import gather
from ..traced import Traced, as_operand, tnp
from ..tracing import Untraceable
from .common import handles, own_axis
from .shapes import concatenate, stack
from .sorting import sort

_COMBINE = {
    "sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum",
    "any": "bitwise_or", "all": "bitwise_and",
}  # fmt: skip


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


def _moved_last(dims: tuple[int, ...], axes: tuple[int, ...]) -> Host:
    positions = np.arange(math.prod(dims)).reshape(dims)
    return np.moveaxis(positions, axes, range(-len(axes), 0)).ravel()


def _drop(x: Traced, axes: tuple[int, ...], keepdims: bool) -> Traced:
    dims = tuple(size for k, size in enumerate(x.dims) if keepdims or k not in axes)
    return x.like(x.node, dims, x.axis if keepdims else x.axis - sum(k < x.axis for k in axes))


def _neutral(name: str, x: Traced) -> Any:
    """The value that leaves a reduction as it is."""
    if name not in ("max", "min") or x.dtype == BOOL:
        return x.dtype.type(name in ("prod", "all", "min"))
    if x.dtype.kind == "f":
        return -np.inf if name == "max" else np.inf
    return np.iinfo(x.dtype).min if name == "max" else np.iinfo(x.dtype).max


def reduce(
    name: str,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
) -> Traced:
    if out is not None or (where is not True and initial is None and name in ("max", "min")):
        raise Untraceable(f"it passes {name} an output, or where= without initial=")
    if where is not True:
        x = np.where(where, x, _neutral(name, x))
    if initial is not None:
        result = reduce(name, x, axis, dtype, keepdims=keepdims)
        return getattr(np, _COMBINE[name])(result, result.dtype.type(initial))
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


def scan(name: str, x: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
    axis = own_axis(x, axis, f"running {name}")
    node, combine = _prepare(name, x, dtype)
    if x.dims[axis] > 1:
        order = _moved_last(x.dims, (axis,))
        node = Node("scan", node.dtype, (gather(node, order),), (combine, x.dims[axis]))
        node = gather(node, np.argsort(order))
    return x.like(node)


def _cumulative(
    name: str, x: Traced, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Traced:
    result = scan(name, x, axis, dtype)
    if not include_initial:
        return result
    initial = tnp.full_like(np.take(result, [0], axis), int(name == "prod"))
    return concatenate([initial, result], axis or 0)


def _count(x: Traced, axis: Any, keepdims: bool = False, where: Any = True) -> Any:
    """How many values a reduction covers. Over samples, that is itself a sum."""
    if where is not True:
        return reduce("sum", tnp.ones_like(x), axis, keepdims=keepdims, where=where)
    axes = _axes(x, axis)
    count = math.prod(x.dims[k] for k in axes)
    if x.batch is None or x.axis not in axes:
        return count
    return count * x.batch.reduce("count", x).astype(x.dtype)


def _floats(x: Traced, dtype: Any = None) -> Traced:
    return x.astype(dtype or (x.dtype if x.dtype.kind == "f" else F64))


@handles(np.mean)
def mean(
    x: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Traced:
    x = _floats(x, dtype)
    if x.dtype.kind != "f":
        raise Untraceable("it takes a mean in integers")
    return reduce("sum", x, axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)


@handles(np.var)
def var(
    x: Traced,
    axis: Any = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Traced:
    x = _floats(x)
    centred = x - mean(x, axis, keepdims=True, where=where)
    squares = reduce("sum", centred * centred, axis, keepdims=keepdims, where=where)
    degrees = _count(x, axis, keepdims, where) - (ddof or correction)
    return tnp.maximum(squares, 0.0) / np.maximum(degrees, 0.0).astype(x.dtype)


def _extreme_of_numbers(
    name: str, x: Traced, axis: Any = None, *, keepdims: bool = False
) -> Traced:
    """``nanmax`` or ``nanmin``"""
    if x.dtype.kind != "f":
        return reduce(name, x, axis, keepdims=keepdims)
    found = reduce(name, tnp.where(x == x, x, _neutral(name, x)), axis, keepdims=keepdims)
    return tnp.where(reduce("any", x == x, axis, keepdims=keepdims), found, np.nan)


@handles(np.nansum)
def nansum(x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return reduce("sum", np.where(x == x, x, x.dtype.type(0)), axis, keepdims=keepdims)


@handles(np.nanmean)
def nanmean(x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    x = _floats(x)
    count = reduce("sum", x == x, axis, x.dtype, keepdims=keepdims)
    return nansum(x, axis, keepdims=keepdims) / count


@handles(np.average)
def average(x: Traced, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Traced:
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    if np.ndim(weights) != np.ndim(x):
        weights = np.expand_dims(weights, [k for k in range(x.ndim) if k != axis % x.ndim])
    weighted, weights = tnp.broadcast_arrays(_floats(x * weights), weights)
    return weighted.sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


@handles(np.quantile)
def quantile(
    x: Traced, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Traced:
    axes = _axes(x, axis)
    if np.ndim(q):
        return stack([quantile(x, p, axis, method=method, keepdims=keepdims) for p in q])
    if method != "linear" or len(axes) != 1 or not 0 <= q <= 1:
        raise Untraceable("it takes a quantile by another method than 'linear' along one axis")
    if x.batch is not None and x.axis in axes:
        return _drop(x.batch.reduce("quantile", _floats(x), q=float(q)), axes, keepdims)
    ordered, place = sort(_floats(x), axes[0]), q * (x.dims[axes[0]] - 1)
    low, high, last = (tnp.take(ordered, [k], axes[0]) for k in (int(place), math.ceil(place), -1))
    value = low + (high - low) * float(place % 1) if place % 1 else low
    return _drop(tnp.where(last == last, value, last), axes, keepdims)


def _position(name: str, x: Traced, axis: int | None = None, *, keepdims: bool = False) -> Traced:
    axis = own_axis(x, axis, f"arg{name}")
    places = np.expand_dims(np.arange(x.dims[axis]), [k for k in range(x.ndim) if k != axis])
    best = (x == reduce(name, x, axis, keepdims=True)) | (x != x)
    return reduce("min", np.where(best, places, x.dims[axis] - 1), axis, keepdims=keepdims)


@handles("ufunc method")
def _ufunc_method(ufunc: Any, method: str, x: Traced, axis: Any = 0, **options: Any) -> Traced:
    if method == "outer":
        other = as_operand(axis)
        return ufunc(as_operand(x)[(..., *[None] * np.ndim(other))], other, **options)
    names = {combine: name for name, combine in _COMBINE.items() if name not in ("any", "all")}
    name = (names | {"logical_or": "any", "logical_and": "all"}).get(ufunc.__name__)
    if name is None or method not in ("reduce", "accumulate"):
        raise Untraceable(f"it calls {ufunc.__name__}.{method}")
    return (reduce if method == "reduce" else scan)(name, x, axis, **options)


def _untyped(name: str, x: Traced, axis: Any = None, *args: Any, **options: Any) -> Traced:
    """A reduction that has no dtype among its arguments."""
    return reduce(name, x, axis, None, *args, **options)


for _name in _COMBINE:
    handles(getattr(np, _name))(partial(reduce if _name in ("sum", "prod") else _untyped, _name))
for _name in ("sum", "prod"):
    handles(getattr(np, f"cum{_name}"))(partial(scan, _name))
    handles(getattr(np, f"cumulative_{_name}"))(partial(_cumulative, _name))
for _name in ("max", "min"):
    handles(getattr(np, f"a{_name}"))(partial(_untyped, _name))
    handles(getattr(np, f"nan{_name}"))(partial(_extreme_of_numbers, _name))
    handles(getattr(np, f"arg{_name}"))(partial(_position, _name))
handles(np.std)(lambda *args, **options: np.sqrt(var(*args, **options)))
handles(np.ptp)(lambda x, *args, **options: x.max(*args, **options) - x.min(*args, **options))
handles(np.median)(lambda x, *args, **options: quantile(x, 0.5, *args, **options))
handles(np.percentile)(lambda x, q, *args, **kw: quantile(x, np.divide(q, 100), *args, **kw))
handles(np.count_nonzero)(lambda x, axis=None, **kw: reduce("sum", x.astype(BOOL), axis, I64, **kw))
