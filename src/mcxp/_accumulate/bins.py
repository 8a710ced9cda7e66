"""Counts of every output in bins, which a few outputs are enough to place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._fusion import F64, Host, Node, Traced, kernel, tnp
from .._stats.histogram import Histogram
from .._stats.outputs import Output
from .._stats.result import frozen
from .base import at_point
from .grid import SPREAD_BINS, spread_edges, spread_index


class Bins(NamedTuple):
    """Bins about ``centre`` in steps of ``unit``, which have the axes (point, element).

    ``pilot`` (sample, point, element) shows which values recur. ``whole`` marks the outputs that
    are integers.
    """

    outputs: tuple[Output, ...]
    centre: Host
    unit: Host
    pilot: Host
    whole: tuple[bool, ...]

    @classmethod
    def around(cls, outputs: tuple[Output, ...], pilot: Host, whole: tuple[bool, ...]) -> Bins:
        grids = [_grid(x[np.isfinite(x)]) for x in pilot.reshape(len(pilot), -1).T]
        centre, unit = (np.reshape(x, pilot.shape[1:]) for x in zip(*grids, strict=True))
        return cls(outputs, centre, unit, pilot, whole)

    @property
    def width(self) -> int:
        return self.centre.shape[1] * SPREAD_BINS

    def _elements(self, k: int) -> slice:
        start = sum(output.size for output in self.outputs[:k])
        return slice(start, start + self.outputs[k].size)

    def terms(self, values: Sequence[Traced], point: Traced | int, omit: bool) -> list[Node]:
        nodes = []
        for k, output in enumerate(self.outputs):
            y, own = values[k].astype(F64), self._elements(k)
            scale = 1 / self.unit[:, own]
            t = y.op(
                "muladd", at_point(scale, point), at_point(-self.centre[:, own] * scale, point)
            )
            index = spread_index(t)
            if output.size > 1:
                index = index + kernel.elements((output.size,)) * SPREAD_BINS
            index = tnp.where(tnp.isfinite(y), index, -1) if omit else index
            nodes.append(kernel.count(index, output.size * SPREAD_BINS))
        return nodes

    def histogram(self, k: int, counts: Host, leading: tuple[int, ...]) -> Histogram:
        """Output k's, from `counts` (replicate, point, bin), without the empty bins at its ends."""
        own = self._elements(k)
        counts = counts.reshape(*counts.shape[:2], -1, SPREAD_BINS)[:, :, own]
        used = np.flatnonzero(counts.any(axis=(0, 1, 2)))
        first, last = used[0], used[-1] + 1
        edges = (
            self.centre[:, own, None] + self.unit[:, own, None] * spread_edges()[first : last + 1]
        )
        atoms, shares = np.empty((2, *edges.shape[:2], last - first))
        for at in np.ndindex(edges.shape[:2]):
            atoms[at], shares[at] = _atoms(self.pilot[:, :, own][:, *at], edges[at], self.whole[k])
        arrays = (edges, counts[..., first:last].astype(np.int64), atoms, shares)
        spread = (np.broadcast_to(x, (*counts.shape[:3], x.shape[-1])) for x in arrays)
        return Histogram(*(frozen(x.reshape(*leading, *self.outputs[k].shape, -1)) for x in spread))


def _grid(values: Host) -> tuple[float, float]:
    """The centre and unit that share `values` out most evenly. Both are round in binary."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        middle = float(distinct[0]) if len(distinct) else 0.0
        return middle, 2.0 ** (np.frexp(middle)[1] - 10)
    q = np.quantile(distinct, [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99], method="nearest")
    bulk = max(q[4] - q[2], (distinct[-1] - distinct[0]) * 2.0**-50, np.diff(distinct).min())
    # A skewed output is better served by fine bins near zero.
    options = [(q[3], bulk), *((0.0, abs(x)) for x in q[[0, 1, 5, 6]] if x)]

    def crowding(option: tuple[float, float]) -> float:
        bins = np.searchsorted(spread_edges(), (distinct - option[0]) / option[1])
        return float((np.bincount(bins) ** 2).sum())

    best = min(options, key=lambda option: crowding(option) * (1 if option is options[0] else 1.5))
    unit = 2.0 ** (np.frexp(best[1])[1] - 1)
    return float(np.rint(best[0] / unit) * unit), unit


def _atoms(pilot: Host, edges: Host, whole: bool) -> tuple[Host, Host]:
    """For each bin, the value that recurs most in it and its share, which is 0 if none does."""
    atoms, shares = edges[:-1].copy(), np.zeros(len(edges) - 1)
    values, times = np.unique(pilot[(pilot >= edges[0]) & (pilot < edges[-1])], return_counts=True)
    bins = np.searchsorted(edges, values, "right") - 1
    totals = np.bincount(bins, times, len(atoms))
    order = np.argsort(times, kind="stable")  # the commonest is written last
    order = order[times[order] > (1 if times.sum() < 2 * len(times) else 0)]
    atoms[bins[order]], shares[bins[order]] = values[order], times[order] / totals[bins[order]]
    if whole:
        lone = np.ceil(edges[1:]) - np.ceil(edges[:-1]) == 1
        atoms, shares = np.where(lone, np.ceil(edges[:-1]), atoms), np.where(lone, 1.0, shares)
    return atoms, shares
