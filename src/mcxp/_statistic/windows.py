"""Quantiles, and sums that end at them, from the counts of the few rows that lie near.

All other rows are on the same side in every resample, so only their sums matter.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._fusion import Host
from .._stats.ranks import linear_quantile
from .counted import Needs, Resamples, dot, running
from .formula import NoShortcut

_RARITY = 28.0  # a resample's quantile leaves its window with a chance below exp(-_RARITY)
_SLACK = 3  # rows, for rounding a rank and for its neighbour


def _reach(order: Host, q: float, unit: Host | None) -> tuple[int, int]:
    """The part of `order` that holds a resample's quantile, by Bernstein's inequality."""
    n = len(order)
    units = None if unit is None else unit[order]
    sizes = None if units is None else np.bincount(units)

    def bound(edge: int) -> float:
        """How far the draws before `edge`, less a share q of all draws, stray from their mean."""
        if units is None or sizes is None:
            variance, largest = edge * (1 - q) ** 2 + (n - edge) * q**2, 1.0
        else:
            shares = np.bincount(units[:edge], minlength=len(sizes)) - q * sizes
            variance, largest = float(dot(shares, shares)), float(np.ptp(np.append(shares, 0)))
        return math.sqrt(2 * _RARITY * variance) + 2 / 3 * _RARITY * largest + _SLACK

    def edge(sign: int) -> int:
        distance = 0.0
        while True:
            place = min(max(round(q * n + sign * distance), 0), n)
            if place == (n if sign > 0 else 0) or (needed := bound(place)) <= distance:
                return place
            distance = 1.1 * needed

    return edge(-1), edge(1)


class _Window:
    """The sorted rows from `start` to `stop`."""

    def __init__(self, needs: Needs, key: Host, order: Host, start: int, stop: int) -> None:
        self.keys, self.place = key[order[start:stop]], needs.counts(order[start:stop])
        before = np.zeros(len(key), bool)
        before[order[:start]] = True
        self.before = needs.total(before)

    def ranks(self, resamples: Resamples) -> Host:
        """The rank (case, row) of each row's first copy, and then of the first beyond them."""
        ranks = running(resamples.counts(self.place))
        ranks += resamples.totals[:, self.before, None]
        return ranks

    def at(self, ranks: Host, rank: Host, exists: Host) -> Host:
        """The value of each case at its `rank`, or NaN where no such rank `exists`."""
        place = (ranks <= rank[:, None]).argmin(axis=1) - 1
        if (exists & (place < 0)).any():
            raise NoShortcut("a quantile lies far from the data's own on some")
        return np.where(exists, self.keys[place] if len(self.keys) else np.nan, np.nan)


class Quantile:
    """NumPy's linear quantile of the selected rows."""

    def __init__(self, needs: Needs, operands: list[Host], q: float) -> None:
        key, selected = operands
        order = needs.order(key, selected)
        self.q, self.size = q, needs.total(selected)
        self.window = _Window(needs, key, order, *_reach(order, q, needs.unit))

    def __call__(self, resamples: Resamples) -> Host:
        ranks, n = self.window.ranks(resamples), resamples.totals[:, self.size]
        return linear_quantile(lambda rank: self.window.at(ranks, rank, n > 0), self.q, n)


class Trimmed:
    """The mean once int(share · n) values are cut from each end, or moved to the nearest left."""

    def __init__(
        self, needs: Needs, operands: list[Host], low: float, high: float, winsorise: bool
    ) -> None:
        key, selected = operands
        order = needs.order(key, selected)
        self.shares, self.winsorise, self.size = (low, high), winsorise, needs.total(selected)
        (a, b), (c, d) = (_reach(order, q, needs.unit) for q in (low, 1 - high))
        spans = [(a, b), (c, d)] if b < c else [(min(a, c), max(b, d))]
        self.windows = [_Window(needs, key, order, *span) for span in spans]
        between = np.zeros(len(key))
        between[order[b:c]] = key[order[b:c]]
        self.between = needs.total(between)

    def __call__(self, resamples: Resamples) -> Host:
        n, total = (resamples.totals[:, k] for k in (self.size, self.between))
        first, stop = np.floor(self.shares[0] * n), n - np.floor(self.shares[1] * n)
        ranks = [window.ranks(resamples) for window in self.windows]
        least = self.windows[0].at(ranks[0], first, first < stop)
        most = self.windows[-1].at(ranks[-1], stop - 1, first < stop)
        for window, own in zip(self.windows, ranks, strict=True):
            kept = np.diff(np.clip(own, first[:, None], stop[:, None], out=own), axis=1)
            total = total + dot(kept, window.keys)
        if self.winsorise:
            return (total + first * least + (n - stop) * most) / n
        return total / (stop - first)


class Cut(NamedTuple):
    """The comparison ``value < quantile``, or with ``inclusive`` ``value <= quantile``."""

    q: float
    inclusive: bool


class Sides:
    """Sums, each over the rows on which some cuts come out a given way.

    The operands are the summands, and then each cut's value and its quantile's two. Bit k of a
    summand's ``case`` is whether cut k must hold.
    """

    def __init__(
        self, needs: Needs, operands: list[Host], cuts: tuple[Cut, ...], cases: tuple[int, ...]
    ) -> None:
        summands, rest = operands[: len(cases)], operands[len(cases) :]
        self.cuts, self.cases, values = cuts, cases, rest[::3]
        self.quantiles = [
            Quantile(needs, rest[3 * k + 1 : 3 * k + 3], cut.q) for k, cut in enumerate(cuts)
        ]
        near, usual = np.zeros(len(rest[0]), bool), np.zeros(len(rest[0]), np.uint8)
        for k, (value, quantile) in enumerate(zip(values, self.quantiles, strict=True)):
            keys = quantile.window.keys
            below = value < keys.min(initial=np.inf)
            near |= ~below & (value <= keys.max(initial=-np.inf))
            usual |= below.view(np.uint8) << k
        self.far = [
            needs.total(np.where(~near & (usual == case), x, 0))
            for x, case in zip(summands, cases, strict=True)
        ]
        self.place = needs.counts(rows := np.flatnonzero(near))
        self.values, self.summands = ([x[rows] for x in xs] for xs in (values, summands))

    def __call__(self, resamples: Resamples) -> Host:
        counts = resamples.counts(self.place)
        found = np.zeros(counts.shape, np.uint8)
        for k, (cut, value) in enumerate(zip(self.cuts, self.values, strict=True)):
            compare = np.less_equal if cut.inclusive else np.less
            found |= compare(value, self.quantiles[k](resamples)[:, None]).view(np.uint8) << k
        own = {case: counts * (found == case) for case in set(self.cases)}
        near = [dot(own[case], x) for x, case in zip(self.summands, self.cases, strict=True)]
        return resamples.totals[:, self.far] + np.column_stack(near)
