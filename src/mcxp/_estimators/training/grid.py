"""The map of VEGAS: along each axis, bins that are equally likely (Lepage, 1978)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from ..._random.samplers.mapped import bent

BINS = 2**9
#: A pass counts in groups of bins, which are small at the ends, where densities change fastest.
_ENDS = np.array([0, 2, 6, 14, 30, 56, 90, 128, 170, 213])
_GROUPS = np.concatenate([_ENDS, [BINS // 2], BINS - _ENDS[::-1]])
_GROUP_OF = np.repeat(np.arange(len(_GROUPS) - 1), np.diff(_GROUPS))
_STEPS = 4  # in each bin, when a new density is integrated
_LEAST_RATIO = 0.03  # by which one pass thins out a group
#: Shares of a flattened copy of the density and of the uniform one, which keep its tails safe.
_FLATTER, _UNIFORM = 0.03, 0.004
#: Narrower bins could follow a singularity to the end of a float, and hide an infinite variance.
_NARROWEST, _NARROWEST_END = 2.0**-36, 2.0**-20


class Placing(NamedTuple):
    """Points `x` and their `bins` (coordinate, point), and the logarithm of their weights."""

    x: Host
    bins: Host
    weights: Host


def even(size: int) -> Host:
    """The edges (coordinate, edge) of the map that moves nothing."""
    return np.tile(np.linspace(0, 1, BINS + 1), (size, 1))


def placed(edges: Host, u: Host) -> Placing:
    y = u * BINS
    bins = y.astype(np.intp)
    index = bins + np.arange(len(edges))[:, None] * (BINS + 1)
    left = edges.take(index)
    width = edges.take(index + 1) - left
    part, slope = bent(bins, y - bins, BINS)
    return Placing(left + part * width, bins, np.log(width * slope * BINS).sum(axis=0))


def refined(edges: Host, bins: Host, values: Host) -> Host:
    """The map under which each bin would hold the same part of the weighted `values` squared.

    An axis along which they differ by no more than chance stays as it is.
    """
    size, count = len(edges), len(_GROUPS) - 1
    groups = (_GROUP_OF.take(bins) + np.arange(size)[:, None] * count).ravel()
    squared = values * values / (values * values).mean()
    totals = np.bincount(groups, np.tile(squared, size), size * count).reshape(size, count)
    points = np.bincount(groups, minlength=size * count).reshape(size, count)
    means = (totals + 1) / (points + 1)
    # Pearson's statistic, over what chance alone would give
    signal = (points * (means - 1) ** 2).sum(axis=1) / (count * squared.var() + 1e-300)
    beyond = 1 + np.sqrt(4 * np.log(2 * size) / count)
    ratios = np.sqrt(np.maximum(means - 0.9 / (points + 1), _LEAST_RATIO**2))
    moved, safety = edges.copy(), min(8 / size, 1.0)
    for axis in np.flatnonzero(signal > (beyond if size > 16 else 0.5)):
        trust = 1.0 if size <= 16 else 1 - 1 / signal[axis]
        moved[axis] = _edges(edges[axis], ratios[axis] ** trust, safety)
    return moved


def _edges(edges: Host, ratios: Host, safety: float) -> Host:
    """Equally likely bins, after each group's probability is multiplied by its ratio.

    The density's logarithm is joined up between the groups' medians, which smooths it.
    """
    fine = np.interp(np.arange(BINS * _STEPS + 1) / _STEPS, np.arange(BINS + 1), edges)
    widths, middles = np.diff(fine), (fine[1:] + fine[:-1]) / 2
    ends = edges[_GROUPS]
    heights = np.log(ratios * np.diff(_GROUPS) / np.diff(ends))
    density = np.exp(np.interp(middles, (ends[1:] + ends[:-1]) / 2, heights))
    own, flatter = density * widths, np.sqrt(np.sqrt(density)) * widths
    masses = own / own.sum() + safety * (_FLATTER * flatter / flatter.sum() + _UNIFORM * widths)
    masses = np.minimum(masses, widths / (BINS * _NARROWEST))
    running = np.concatenate([[0], np.cumsum(masses)])
    return np.interp(np.linspace(0, running[-1], BINS + 1), running, fine)


def rounded(edges: Host) -> Host:
    """With widths of few bits, so that no machine's rounding in the passes shows."""
    widths = np.maximum(np.diff(edges), _NARROWEST)
    widths[:, [0, -1]] = np.maximum(widths[:, [0, -1]], _NARROWEST_END)
    fraction, exponent = np.frexp(widths)
    running = np.cumsum(np.ldexp(np.rint(fraction * 2**10), exponent - 10), axis=1)
    return np.concatenate([np.zeros((len(edges), 1)), running / running[:, -1:]], axis=1)
