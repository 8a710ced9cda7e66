"""Indexing. NumPy itself works out which elements move where, on an array of positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..batch import Untraceable
from ..graph import BOOL, Array, Node
from ..traced import Traced
from .common import handles, own_axis
from .elementwise import where

_ACROSS = "it indexes or loops over the axis of samples"


def _select(x: Traced, key: Any) -> tuple[Traced, bool]:
    """``x[key]`` as a view, and whether NumPy would have made a copy."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(k, Traced) for k in keys):
        raise Untraceable("it indexes with values that differ between samples")
    basic = [k is None or k is ... or isinstance(k, slice | int | np.integer) for k in keys]
    if x.batch is None:
        index = x.index[key]
        return x.view(np.asarray(index), 0), not (all(basic) and np.ndim(index))
    used = [
        0 if k is None or k is ... else 1 if b else _axes_used(k)
        for k, b in zip(keys, basic, strict=True)
    ]
    axis = 0
    for k, count in zip(keys, used, strict=True):
        count = x.ndim - sum(used) if k is ... else count
        whole = k is ... or (isinstance(k, slice) and k == slice(None))
        if axis <= x.axis < axis + count and not whole:
            raise Untraceable(_ACROSS)
        axis += count
    # The samples' axis is the one that grows with the number of samples.
    index, doubled = x.index[key], np.repeat(x.index, 2, x.axis)[key]
    return x.view(index, int(np.argmax(np.subtract(doubled.shape, index.shape)))), not all(basic)


def _axes_used(key: Any) -> int:
    key = np.asarray(key)
    return key.ndim if key.dtype == BOOL else 1


def _selects_samples(x: Traced, key: Any) -> bool:
    return isinstance(key, Traced) and key.dtype == BOOL and key.batch is x.batch is not None


@handles("getitem")
def getitem(x: Traced, key: Any) -> Traced:
    if _selects_samples(x, key) and (key.ndim, x.axis, key.mask) == (1, 0, x.mask):
        mask = key.node if x.mask is None else Node("bitwise_and", BOOL, (x.mask, key.node))
        return Traced(x.node, x.dims, x.batch, 0, mask)
    result, copied = _select(x, key)
    return result.like(result.node) if copied else result


@handles("setitem")
def setitem(x: Traced, key: Any, value: Any) -> None:
    if not _selects_samples(x, key):
        _select(x, key)[0].assign(value)
        return
    if isinstance(value, Traced) and value.mask is not None and _same(value.mask, key.node):
        value = Traced(value.node, value.dims, value.batch, value.axis)
    elif np.ndim(value) or x.axis:
        raise Untraceable("it assigns an array to a selection of samples")
    x.assign(where(key[(..., *[None] * (x.ndim - key.ndim))], value, x))


def _same(a: Node, b: Node) -> bool:
    """Whether two conditions, such as ``~low`` written twice, are the same expression."""
    if a is b or a.op != b.op or a.op in ("table", "input", "pack", "macro"):
        return a is b
    return (a.attr, a.value, a.dtype) == (b.attr, b.value, b.dtype) and all(
        map(_same, a.args, b.args)
    )


@handles(np.take)
def take(a: Traced, indices: Any, axis: int | None = None) -> Array:
    return a[(*[slice(None)] * own_axis(a, axis, "selection"), np.asarray(indices))]
