"""Functions that rearrange or join arrays without changing their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import as_strided

from ..batch import Untraceable
from ..graph import Array
from ..storage import concat, gather, vector
from ..traced import Traced, align
from .common import common_dtype, handles, own_axis
from .elementwise import full_like


def _moves_axes(function: Callable[..., Array]) -> None:
    @handles(function)
    def handler(x: Traced, *args: Any, **kwargs: Any) -> Traced:
        if x.batch is None:
            return x.view(function(x.index, *args, **kwargs), 0)
        # The samples' axis is marked by a length that no other has. Nothing is allocated.
        marker = x.index.size + 1
        shape = (*x.dims[: x.axis], marker, *x.dims[x.axis + 1 :])
        moved = function(np.broadcast_to(x.index, shape), *args, **kwargs)
        axis = moved.shape.index(marker)
        return x.view(np.take(moved, [0], axis), axis)


for _function in (
    np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze,
    np.atleast_1d, np.atleast_2d,
):  # fmt: skip
    _moves_axes(_function)


@handles(np.reshape)
def reshape(x: Traced, shape: Any) -> Traced:
    if x.batch is None:
        return x.view(x.index.reshape(shape), 0)
    if math.prod(x.dims[: x.axis]) == 1 and x.index.size == 1 and shape in (-1, (-1,)):
        return x.view(x.index.reshape(1), 0)
    full = as_strided(x.index, (x.size,), (0,)).reshape(shape).shape
    if x.axis or full[0] != x.batch.length:
        raise Untraceable("it reshapes the axis of samples")
    return x.view(x.index.reshape(1, *full[1:]), 0)


@handles(np.broadcast_to)
def broadcast_to(x: Traced, shape: Sequence[int]) -> Traced:
    dims, axis = list(shape), x.axis + len(shape) - x.ndim
    if x.batch is not None:
        if dims[axis] != x.batch.length:
            raise Untraceable("it broadcasts the axis of samples")
        dims[axis] = 1
    return x.view(np.broadcast_to(x.index, dims), axis if x.batch else 0)


@handles(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Traced, ...]:
    nodes, like = align(arrays, [common_dtype([x]) for x in arrays])
    size = math.prod(like(nodes[0]).dims)
    return tuple(like(gather(node, np.arange(size) % node.size)) for node in nodes)


@handles(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int = 0) -> Traced:
    traced = [x for x in arrays if isinstance(x, Traced)]
    first = next((x for x in traced if x.batch), traced[0])
    axis = normalize_axis_index(axis, first.ndim)
    if first.batch is not None and axis == first.axis:
        raise Untraceable("it joins arrays along the axis of samples")
    dtype, edge = common_dtype(arrays), first[(*[slice(None)] * axis, slice(1))]
    nodes, positions, start = [], [], 0
    for x in arrays:
        if first.batch is not None:
            x = broadcast_arrays(x, edge)[0]  # checks that the samples line up
        part = x.astype(dtype) if isinstance(x, Traced) else np.asarray(x, dtype)
        dims = part.dims if isinstance(part, Traced) else part.shape
        nodes.append(part.node if isinstance(part, Traced) else vector(part))
        positions.append(start + np.arange(nodes[-1].size).reshape(dims))
        start += nodes[-1].size
    index = np.concatenate(positions, axis)
    return first.like(gather(concat(nodes), index.ravel()), index.shape)


@handles(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Traced:
    return concatenate([np.expand_dims(x, axis) for x in arrays], axis)


@handles(np.column_stack)
def column_stack(arrays: Sequence[Any]) -> Traced:
    return concatenate([x[:, None] if np.ndim(x) == 1 else x for x in arrays], 1)


@handles(np.flip)
def flip(x: Traced, axis: int | None = None) -> Traced:
    return x.view(np.flip(x.index, own_axis(x, axis, "reversal")), x.axis)


@handles(np.roll)
def roll(x: Traced, shift: int, axis: int | None = None) -> Traced:
    return x.view(np.roll(x.index, shift, own_axis(x, axis, "roll")), x.axis).copy()


@handles(np.repeat)
def repeat(x: Traced, repeats: Any, axis: int) -> Traced:
    if x.batch is not None and axis % x.ndim == x.axis:
        raise Untraceable("it repeats samples")
    return x.view(np.repeat(x.index, repeats, axis), x.axis).copy()


def unstack(x: Array, axis: int = 0) -> tuple[Traced, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@handles(np.diff)
def diff(x: Array, n: int = 1, axis: int = -1, prepend: Any = None) -> Array:
    before = [slice(None)] * own_axis(x, axis, "difference")
    if prepend is not None:
        if not np.ndim(prepend):
            prepend = full_like(x[(*before, slice(1))], prepend, common_dtype([x, prepend]))
        x = concatenate([prepend, x], axis)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


@handles(np.trapezoid)
def trapezoid(y: Array, x: Any = None, dx: float = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(y, own_axis(y, axis, "sum"), -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(axis=-1)


handles(np.unstack)(unstack)
handles(np.ravel)(lambda x: reshape(x, -1))
handles(np.hstack)(lambda arrays: concatenate(arrays, min(np.ndim(arrays[0]) - 1, 1)))
handles(np.vstack)(lambda arrays: concatenate([np.atleast_2d(x) for x in arrays]))
