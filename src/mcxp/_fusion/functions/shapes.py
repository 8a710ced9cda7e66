"""Functions that rearrange or join arrays without changing their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..batch import refuse_samples_axis
from ..graph import Host
from ..length import Length
from ..storage import concat, gather, vector
from ..traced import Traced, align, as_operand, tnp
from ..tracing import Untraceable
from .common import common_dtype, handles, own_axis
from .elementwise import full_like


def _moves_axes(function: Callable[..., Any]) -> None:
    @handles(function)
    def handler(x: Traced, *args: Any, **kwargs: Any) -> Traced:
        if x.batch is None:
            return x.at(function(x.index, *args, **kwargs), 0)
        # The samples' axis is marked by a length that no other has. Nothing is allocated.
        marker = x.index.size + 1
        shape = (*x.dims[: x.axis], marker, *x.dims[x.axis + 1 :])
        moved = function(np.broadcast_to(x.index, shape), *args, **kwargs)
        axis = moved.shape.index(marker)
        return x.at(moved[(*[slice(None)] * axis, slice(1))], axis)


for _function in (
    np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze,
    np.atleast_1d, np.atleast_2d,
):  # fmt: skip
    _moves_axes(_function)


def _only_splits(old: Sequence[int], new: Sequence[int]) -> bool:
    """Whether a reshape merges no axes, and so is a view however the array lies in memory."""
    return set(np.cumprod([1, *old]).tolist()) <= set(np.cumprod([1, *new]).tolist())


def _is_samples(x: Traced, size: Any) -> bool:
    if isinstance(size, Length):
        return size.batch is x.batch and size.factor == 1
    return x.batch is not None and x.batch.measured and size == x.batch.length


@handles(np.reshape)
def reshape(x: Traced, shape: Any) -> Traced:
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    axis = 0
    if x.batch is not None:
        axes = [k for k, size in enumerate(sizes) if _is_samples(x, size)]
        if not axes and abs(math.prod(sizes)) == x.index.size:
            axes = [k for k, size in enumerate(sizes) if size == -1]
        if not axes:
            raise Untraceable("it reshapes the axis of samples", "keep len(x) or -1 as that axis")
        axis, sizes[axes[0]] = axes[0], 1
    index: Host = x.index.reshape(sizes)
    if x.batch is not None and math.prod(index.shape[:axis]) != math.prod(x.dims[: x.axis]):
        raise Untraceable("it reshapes the axis of samples", "keep len(x) or -1 as that axis")
    result = x.at(index, axis)
    return result if _only_splits(x.dims, index.shape) else result.copy().may_share(x)


@handles(np.ravel)
def ravel(x: Traced) -> Traced:
    return reshape(x, -1).copy().may_share(x)


@handles(np.broadcast_to)
def broadcast_to(x: Traced, shape: Any) -> Traced:
    dims = list(shape) if isinstance(shape, tuple | list) else [shape]
    axis = x.axis + len(dims) - x.ndim
    if x.batch is not None:
        if not _is_samples(x, dims[axis]):
            raise Untraceable("it broadcasts the axis of samples")
        dims[axis] = 1
    return x.at(np.broadcast_to(x.index, dims), axis if x.batch else 0)


@handles(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Traced, ...]:
    nodes, like = align(arrays, [common_dtype([x]) for x in arrays])
    dims, axis = like(nodes[0]).dims, like(nodes[0]).axis
    return tuple(
        x.at(np.broadcast_to(x.index, dims), axis)
        if isinstance(x, Traced) and x.batch is like(node).batch
        else like(gather(node, np.arange(math.prod(dims)) % node.size))
        for x, node in zip(arrays, nodes, strict=True)
    )


@handles(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int = 0) -> Traced:
    arrays = [as_operand(x) for x in arrays]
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
    return concatenate([np.expand_dims(as_operand(x), axis) for x in arrays], axis)


@handles(np.column_stack)
def column_stack(arrays: Sequence[Any]) -> Traced:
    return concatenate([x[:, None] if np.ndim(x) == 1 else x for x in arrays], 1)


@handles(np.flip)
def flip(x: Traced, axis: int | None = None) -> Traced:
    return x.at(np.flip(x.index, own_axis(x, axis, "reversal")), x.axis)


@handles(np.roll)
def roll(x: Traced, shift: int, axis: int | None = None) -> Traced:
    return x.at(np.roll(x.index, shift, own_axis(x, axis, "roll")), x.axis).copy()


@handles(np.repeat)
def repeat(x: Traced, repeats: Any, axis: int) -> Traced:
    if x.batch is not None and axis % x.ndim == x.axis:
        raise Untraceable("it repeats samples")
    return x.at(np.repeat(x.index, repeats, axis), x.axis).copy()


@handles(np.tile)
def tile(x: Traced, reps: Any) -> Traced:
    index = np.tile(x.index, reps)
    axis = x.axis + index.ndim - x.ndim
    if x.batch is not None and index.shape[axis] != 1:
        raise Untraceable("it repeats samples")
    return x.at(index, axis if x.batch else 0).copy()


@handles(np.diagonal)
def diagonal(x: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    axes = [own_axis(x, axis, "diagonal") for axis in (axis1, axis2)]
    return x.at(np.diagonal(x.index, offset, *axes), x.axis - sum(k < x.axis for k in axes))


@handles(np.split)
def split(x: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    if x.batch is not None and axis % x.ndim == x.axis:
        refuse_samples_axis()
    return [x.at(part, x.axis) for part in np.split(x.index, indices_or_sections, axis)]


def unstack(x: Traced, axis: int = 0) -> tuple[Traced, ...]:
    return tuple(tnp.moveaxis(x, axis, 0))


@handles(np.diff)
def diff(x: Traced, n: int = 1, axis: int = -1, prepend: Any = None) -> Traced:
    before = [slice(None)] * own_axis(x, axis, "difference")
    if prepend is not None:
        if not np.ndim(prepend):
            prepend = full_like(x[(*before, slice(1))], prepend, common_dtype([x, prepend]))
        x = concatenate([prepend, x], axis)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@handles(np.trapezoid)
def trapezoid(y: Traced, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Traced:
    y = tnp.moveaxis(y, own_axis(y, axis, "sum"), -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(axis=-1)


handles(np.unstack)(unstack)
handles(np.fliplr)(lambda x: flip(x, 1))
handles(np.append)(lambda x, values, axis: concatenate([x, values], axis))
handles(np.hstack)(lambda arrays: concatenate(arrays, min(np.ndim(arrays[0]) - 1, 1)))
handles(np.vstack)(lambda arrays: concatenate([np.atleast_2d(x) for x in arrays]))
