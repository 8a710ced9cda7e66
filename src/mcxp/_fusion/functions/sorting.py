"""Sorting along an array's own axes, by Batcher's odd-even merge, which needs no branches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..graph import Host
from ..traced import Traced, tnp
from ..tracing import Untraceable
from .common import handles, own_axis
from .shapes import stack, unstack

_MAX_UNROLLED = 64  # values that are sorted one comparison at a time
_MAX_RANKED = 128
_MAX_SORTED = 1024  # NumPy's own sort is faster from about here


def _stages(n: int) -> Iterator[tuple[Host, Host]]:
    """The pairs of positions that each stage puts in order."""
    if n > _MAX_SORTED:
        raise Untraceable(f"it sorts more than {_MAX_SORTED} values for each sample")
    for p in (2**k for k in range((n - 1).bit_length())):
        for gap in (p >> k for k in range(p.bit_length())):
            low = np.arange(gap % p, n - gap)
            starts_pair = (low - gap % p) % (2 * gap) < gap
            low = low[starts_pair & (low // (2 * p) == (low + gap) // (2 * p))]
            yield low, low + gap


def _partners(n: int) -> Iterator[tuple[Host, Host]]:
    """For each stage, every position's partner (maybe itself), and whether that comes later."""
    for low, high in _stages(n):
        partner = np.arange(n)
        partner[low], partner[high] = high, low
        yield partner, partner > np.arange(n)


@handles(np.sort)
def sort(x: Traced, axis: int = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    """NaN goes last."""
    axis = own_axis(x, axis, "sort")
    if (n := x.dims[axis]) > _MAX_UNROLLED:
        x = tnp.moveaxis(x, axis, -1)
        for partner, is_low in _partners(n):
            other = x[..., partner]
            x = tnp.where(is_low, np.fmin(x, other), np.maximum(x, other))
        return tnp.moveaxis(x, -1, axis)
    values = list(unstack(x, axis))
    for lows, highs in _stages(n):
        for i, j in zip(lows, highs, strict=True):
            values[i], values[j] = tnp.fmin(values[i], values[j]), tnp.maximum(values[i], values[j])
    return stack(values, axis)


@handles(np.argsort)
def argsort(x: Traced, axis: int = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    """Ties keep their order. It compares all pairs, as XLA is very slow to compile a network."""
    if x.batch is not None and (axis is None or axis % x.ndim == x.axis):
        # A model may put the samples back in order afterwards, so this is not yet mixing.
        raise Untraceable("it takes an argsort along the axis of samples", "pass axis=1")
    x = tnp.moveaxis(x, own_axis(x, axis, "sort"), -1)
    if x.dims[-1] > _MAX_RANKED:
        raise Untraceable(f"it takes an argsort of more than {_MAX_RANKED} values", "use np.sort")
    places = np.arange(x.dims[-1])
    own, other, earlier = x[..., None], x[..., None, :], places < places[:, None]
    precedes = tnp.where(
        own == own, (other < own) | ((other == own) & earlier), (other == other) | earlier
    )
    ranks = precedes.sum(axis=-1)
    order = tnp.where(ranks[..., None, :] == places[:, None], places, 0).sum(axis=-1)
    return tnp.moveaxis(order, -1, axis)
