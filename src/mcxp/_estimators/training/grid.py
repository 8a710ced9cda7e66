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
_FEW_AXES = 16
_DOUBT = 60.0  # the points with a say at which a pass is half believed
_LEAST_RATIO = 0.05  # by which one pass thins out a group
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
    part, slope = bent(bins, y - bins, width, BINS)
    return Placing(left + part * width, bins, np.log(width * slope * BINS).sum(axis=0))


def located(edges: Host, x: Host) -> Placing:
    """Where given points lie in a map."""
    bins = np.array([own[1:-1].searchsorted(row) for own, row in zip(edges, x, strict=True)])
    return Placing(x, bins, np.log(np.take_along_axis(np.diff(edges), bins, 1) * BINS).sum(axis=0))


def refined(edges: Host, bins: Host, terms: Host, steady: bool) -> Host:
    """The map under which each bin would hold the same part of the weighted values, `terms`.

    Their squares would give the least variance, but are noisy unless the terms are `steady`, and
    overshoot where all axes correct the same peak. So they get only a say of one over the axes.
    """
    size, count = len(edges), len(_GROUPS) - 1
    groups = (_GROUP_OF.take(bins) + np.arange(size)[:, None] * count).ravel()
    points = np.bincount(groups, minlength=size * count).reshape(size, count)

    def relative(x: Host) -> Host:
        totals = np.bincount(groups, np.tile(x / x.mean(), size), size * count)
        return (totals.reshape(size, count) + 0.01) / (points + 0.01)

    ratios = means = relative(terms)
    if steady:
        ratios = means ** (1 - 1 / size) * relative(terms * terms) ** (0.5 / size)
    effective = terms.sum() ** 2 / (terms @ terms)
    ratios = np.maximum(1 + (ratios - 1) * effective / (effective + _DOUBT), _LEAST_RATIO)
    trust = np.ones(size)
    if size > _FEW_AXES:  # an axis moves only as far as Pearson's statistic is beyond chance
        chance = count * terms.var() / terms.mean() ** 2 + 1e-300
        signal = (points * (means - 1) ** 2).sum(axis=1) / chance
        alone = signal > 1 + np.sqrt(6 * np.log(2 * size) / count)
        together = signal[~alone].mean() if not alone.all() else 1
        signal = np.where(alone, signal, together if together > 1.15 else 1)
        trust = np.sqrt(1 - 1 / signal)
    moved = edges.copy()
    for axis in np.flatnonzero(trust):
        moved[axis] = _edges(edges[axis], ratios[axis] ** trust[axis], min(8 / size, 1.0))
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
