"""Indexing. NumPy itself works out which elements move where, on an array of positions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..batch import Batch, refuse_samples_axis
from ..graph import BOOL, I64, Node
from ..length import Length
from ..storage import same_expression
from ..traced import Traced, as_operand, tnp
from ..tracing import Untraceable, current
from .common import common_dtype, handles, overrides, own_axis, require
from .elementwise import lookup

_ALL = slice(None)
_MAX_COMPARED = 2**14  # for each sample, since every index is compared with every position


def _is_basic(key: Any) -> bool:
    return key is None or key is ... or type(key) in (slice, int) or isinstance(key, np.integer)


def _is_whole(key: Any) -> bool:
    return isinstance(key, slice) and all(
        part is None or (type(part) is kind and getattr(part, "factor", part) == value)
        for part, kind, value in [(key.start, int, 0), (key.stop, Length, 1), (key.step, int, 1)]
    )


def _axes_used(key: Any) -> int:
    if _is_basic(key):
        return int(key is not None and key is not ...)
    key = key if isinstance(key, Traced) else np.asarray(key)
    return key.ndim if key.dtype == BOOL else 1


def _spelled_out(key: Any, ndim: int) -> list[Any]:
    """A key for every axis, with no ellipsis."""
    keys = list(key) if isinstance(key, tuple) else [key]
    place = next((k for k, part in enumerate(keys) if part is ...), len(keys))
    keys[place : place + 1] = [_ALL] * (ndim - sum(map(_axes_used, keys)))
    return keys


def _samples_key(x: Traced, keys: list[Any]) -> int:
    """Which of the keys meets the axis of samples."""
    axis = 0
    for place, key in enumerate(keys):
        if (axis := axis + _axes_used(key)) > x.axis:
            return place
    raise IndexError(x.axis)


def _select(x: Traced, key: Any) -> tuple[Traced, bool]:
    """``x[key]`` as a view, and whether NumPy would have made a copy."""
    keys = list(key) if isinstance(key, tuple) else [key]
    basic = all(map(_is_basic, keys))
    if x.batch is None:
        index = np.asarray(x.index[key])
        return x.at(index, 0), not (basic and index.ndim)
    spelled = _spelled_out(key, x.ndim)
    if not _is_whole(spelled[place := _samples_key(x, spelled)]):
        refuse_samples_axis()
    if basic:
        spelled[place] = _ALL
        axis = sum(k is None or type(k) is slice for k in spelled[:place])
        return x.at(x.index[tuple(spelled)], axis), False
    # The samples' axis is the one that grows with the number of samples.
    index, doubled = x.index[key], np.repeat(x.index, 2, x.axis)[key]
    return x.at(index, int(np.argmax(np.subtract(doubled.shape, index.shape)))), True


def _is_column(x: Any, key: Any) -> bool:
    """Whether this is ``x[:, i, j]``, which a long loop asks for at every step."""
    if type(key) is not tuple or not key or type(x) is not Traced or x.axis or x.batch is None:
        return False
    first = key[0]
    whole = type(first) is slice and first.start is first.stop is first.step is None
    return whole and all(type(k) is int for k in key[1:])


def _selects_samples(x: Any, key: Any) -> bool:
    batch = getattr(x, "batch", None)
    return isinstance(key, Traced) and key.dtype == BOOL and key.batch is batch is not None


class _Elements(Batch):
    """The one axis of ``x[mask]``, for a mask of x's own shape.

    An array along it holds a node for all of x's elements, so it allows only element-wise work.
    """

    flat = True

    def __init__(self, mask: Traced) -> None:
        super().__init__(-1)
        self.mask = mask.copy()

    def matches(self, mask: Traced) -> bool:
        ours = self.mask
        same_shape = (ours.batch, ours.dims, ours.axis) == (mask.batch, mask.dims, mask.axis)
        return same_shape and same_expression(ours.node, mask.node)


def _elements(x: Traced, mask: Traced) -> Traced:
    if (tracing := current.get()) is None or x.mask or (x.dims, x.axis) != (mask.dims, mask.axis):
        raise Untraceable("it selects with a mask of another shape", "use np.where")
    if tracing.selection is None or not tracing.selection.matches(mask):
        tracing.selection = _Elements(mask)
    return Traced(x.node, (1,), tracing.selection, 0, tracing.selection.mask.node)


def _sliced_samples(x: Traced, key: Any) -> Traced | None:
    """The mask for a slice that takes some of the samples, in their order."""
    if x.batch is None or x.axis or x.mask or not isinstance(key, slice) or _is_whole(key):
        return None
    return x.batch.part(key) if (key.step or 1) > 0 else None


def _varies(x: Any, key: Any) -> bool:
    """Whether `key` picks other elements for each sample."""
    batch = getattr(x, "batch", None)
    return any(
        isinstance(k, Traced) or (batch is not None and not _is_basic(k) and batch.is_positions(k))
        for k in (key if isinstance(key, tuple) else [key])
    )


def _in_range(index: Any, size: int) -> Any:
    """An index from the front. It is safe to read with, even where NumPy would have raised."""
    index = as_operand(index)
    if np.result_type(index).kind not in "iu":
        raise Untraceable("it indexes with Booleans that differ between samples", "use np.where")
    if not isinstance(index, Traced):
        return np.arange(size)[index]
    index = index.astype(I64)
    require(index, -size, size - 1, "index")
    return np.clip(np.where(index < 0, index + size, index), 0, size - 1)


def _is_rows(x: Traced, key: Any) -> bool:
    return x.batch is not None and not _is_basic(key) and x.batch.is_positions(key)


def _flat_index(x: Any, keys: list[Any]) -> tuple[Any, Traced, int]:
    """`x` sliced and with the indexed axes first, one index into those, and how many they are.

    The axis of samples, which must be indexed by ``np.arange(len(x))``, comes before them.
    """
    if any(k is None for k in keys) or len(keys) != x.ndim:
        raise Untraceable("it mixes np.newaxis or a mask with indices that differ between samples")
    axes = [axis for axis, k in enumerate(keys) if type(k) is not slice]
    x = x[tuple(k if type(k) is slice else _ALL for k in keys)]
    dims, rows = getattr(x, "dims", None) or x.shape, []
    flat: Any = 0
    if isinstance(x, Traced) and x.batch is not None:
        if not _is_rows(x, keys[x.axis]):
            raise Untraceable(
                "it indexes one sample by the values of others", "write c[np.arange(len(k)), k]"
            )
        rows, axes = [x.axis], [axis for axis in axes if axis != x.axis]
        flat = x.like(Node("param", I64, value=I64.type(0)), (1,) * keys[x.axis].ndim, 0)
    for axis in axes:
        flat = flat * dims[axis] + _in_range(keys[axis], dims[axis])
    if rows and flat.axis:
        refuse_samples_axis()
    return np.moveaxis(x, rows + axes, range(len(rows + axes))), flat, len(axes)


def _pick(values: Traced, index: Traced) -> Traced:
    """``values[..., index]``, element by element, for an index that differs between samples."""
    if index.node.size * values.dims[-1] > max(_MAX_COMPARED, 8 * values.dims[-1]):
        raise Untraceable("it takes many of a sample's values at indices that vary", "take fewer")
    chosen = index[..., None] == np.arange(values.dims[-1])
    if values.dtype == BOOL:
        return (chosen & values).any(axis=-1)
    return tnp.where(chosen, values, 0).sum(axis=-1, dtype=values.dtype)


def _gathered(x: Any, key: Any) -> Traced:
    """``x[key]`` for a key with traced integers."""
    keys = _spelled_out(key, x.ndim)
    x, flat, count = _flat_index(x, keys)
    if isinstance(x, Traced):
        rows = int(x.batch is not None)
        rest = x.dims[rows + count :]
        positions = x.index.reshape(*(1,) * flat.ndim, -1, *rest)
        values = x.at(np.moveaxis(positions, flat.ndim, -1), 0)
        result = _pick(values, flat[(..., *[None] * len(rest))])
    elif rest := x.shape[count:]:
        within = np.arange(math.prod(rest)).reshape(rest)
        result = lookup(x, flat[(..., *[None] * len(rest))] * within.size + within)
    else:
        result = lookup(x, flat)
    # NumPy leaves the index's axes in place if no slice, or ellipsis, comes between them.
    given = key if isinstance(key, tuple) else (key,)
    places = [k for k, part in enumerate(given) if type(part) is not slice and part is not ...]
    first = next(axis for axis, k in enumerate(keys) if type(k) is not slice)
    if not first or places[-1] - places[0] >= len(places):
        return result
    return tnp.moveaxis(result, range(flat.ndim), range(first, first + flat.ndim))


def _scatter(x: Traced, key: Any, value: Any) -> None:
    """``x[np.arange(len(k)), k] = value``"""
    x, flat, count = _flat_index(x, _spelled_out(key, x.ndim))
    if x.batch is None or flat.ndim != 1 or x.ndim != 1 + count:
        raise Untraceable(
            "it assigns to several places that differ between samples", "use np.where"
        )
    x, value = x.at(x.index.reshape(1, -1), 0), _cast(value, x)
    chosen = flat[:, None] == np.arange(x.dims[1])
    x.assign(np.where(chosen, value[:, None] if value.ndim else value, x))


def _cast(value: Any, target: Traced) -> Any:
    value = as_operand(value)
    return (
        value.astype(target.dtype) if isinstance(value, Traced) else np.array(value, target.dtype)
    )


@handles("getitem")
def getitem(x: Any, key: Any) -> Traced:
    if _is_column(x, key):
        return x.at(x.index[key], 0)
    if _selects_samples(x, key) and key.ndim == 1 and not x.axis:
        if not same_expression(key.mask, x.mask):
            raise Untraceable("it combines arrays whose samples do not line up")
        mask = key.node if x.mask is None else Node("bitwise_and", BOOL, (x.mask, key.node))
        return Traced(x.node, x.dims, x.batch, 0, mask)
    if _selects_samples(x, key):
        return _elements(x, key)
    first, *rest = key if isinstance(key, tuple) and key else [key]
    if _selects_samples(x, first) and first.ndim == 1 and all(map(_is_basic, rest)):
        return x[(_ALL, *rest)][first] if not x.axis else refuse_samples_axis()
    if _varies(x, key):
        return _gathered(x, key)
    if x.batch is not None and not x.axis and isinstance(first, int | np.integer):
        sample = x.batch.pick(x, int(first)).may_share(x)
        return sample[tuple(rest)] if rest else sample
    if (mask := _sliced_samples(x, first)) is not None and not rest:
        view = x.at(x.index, 0)
        view.mask = mask.node
        return view
    result, copied = _select(x, key)
    return result.like(result.node) if copied else result


@handles("setitem")
def setitem(x: Traced, key: Any, value: Any) -> None:
    if _is_column(x, key):
        x.at(x.index[key], 0).assign(value)
        return
    first, *rest = key if isinstance(key, tuple) and key else [key]
    first = slice(first, first + 1) if type(first) is int else first
    if (mask := _sliced_samples(x, first)) is not None:
        key = (mask, *rest)
    if isinstance(key, tuple) and key and _selects_samples(x, key[0]) and key[0].ndim == 1:
        if x.axis or not all(map(_is_basic, key[1:])):
            refuse_samples_axis()
        x, key = x[(_ALL, *key[1:])], key[0]
    if not _selects_samples(x, key):
        if _varies(x, key):
            _scatter(x, key, value)
        else:
            _select(x, key)[0].assign(value)
        return
    value = _cast(value, x)
    if isinstance(chosen := getattr(value, "batch", None), _Elements):
        all_of_them = value.mask is chosen.mask.node and value.node.size == x.index.size
        if not (all_of_them and chosen.matches(key)):
            raise Untraceable("it assigns one selection of elements to another", "use np.where")
        value = x.like(value.node)
    elif isinstance(value, Traced) and value.mask and same_expression(value.mask, key.node):
        value = Traced(value.node, value.dims, value.batch, value.axis)
    elif value.ndim > x.ndim - key.ndim or getattr(value, "batch", None):
        raise Untraceable("it assigns an array to a selection of samples", "use np.where")
    x.assign(np.where(key[(..., *[None] * (x.ndim - key.ndim))], value, x))


def _by_mode(index: Any, size: int, mode: str) -> Any:
    if mode == "raise":
        return index
    return np.clip(index, 0, size - 1) if mode == "clip" else np.remainder(index, size)


@handles(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Traced:
    a, indices = as_operand(a), as_operand(indices)
    if isinstance(a, Traced):
        if isinstance(indices, Traced) and a.batch is not None and axis in (None, a.axis):
            refuse_samples_axis()
        axis = own_axis(a, axis, "selection")
        size = a.dims[axis]
    else:
        a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
        size = a.shape[axis]
    indices = indices if isinstance(indices, Traced) else np.asarray(indices)
    indices = _by_mode(indices.astype(I64) if indices.dtype == BOOL else indices, size, mode)
    indices = indices if isinstance(indices, Traced) else np.asarray(indices)
    return getitem(a, (*[_ALL] * axis, indices))


@overrides("numpy.take")
def _take_from_table(a: Any, indices: Any, *args: Any, **options: Any) -> Any:
    return take(a, indices, *args, **options) if isinstance(indices, Traced) else NotImplemented


@handles(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Traced:
    axis = normalize_axis_index(axis, arr.ndim)
    if not isinstance(arr, Traced):
        others = list(np.indices(arr.shape, sparse=True))
        return getitem(np.asarray(arr), (*others[:axis], indices, *others[axis + 1 :]))
    if not isinstance(indices, Traced) or (arr.batch is not None and axis == arr.axis):
        refuse_samples_axis()
    values = tnp.expand_dims(tnp.moveaxis(arr, axis, -1), axis)
    return _pick(values, _in_range(indices, arr.dims[axis]))


@handles(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Traced:
    options = list(choices)
    index = _by_mode(a.astype(I64), len(options), mode)
    require(index, 0, len(options) - 1, "index")
    result = tnp.zeros_like(index, common_dtype(options))
    for k, option in enumerate(options):
        result = tnp.where(index == k, option, result)
    return result


@handles(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if not isinstance(dst, Traced):
        raise Untraceable("it writes samples into a NumPy array from outside", "use np.where")
    dst.assign(src if where is True else np.where(where, _cast(src, dst), dst))
