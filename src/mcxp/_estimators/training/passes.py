"""What one pass of VEGAS says about its map."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from . import grid
from .particles import log_total

#: The points that must still have a say after the power is raised.
FEW_POINTS = 160.0
_KEPT, _STARVED = 1 / 16, 30.0  # the share of witnesses, and how much too heavy a starved one is


def effective(weights: Host) -> float:
    """The number of equal weights that are worth as much, in the row where that is most."""
    return float(np.max(weights.sum(axis=-1) ** 2 / (weights * weights).sum(axis=-1)))


class Pass(NamedTuple):
    """Points as a map placed them, and the `logs` (aim, point) of the aims' values there."""

    points: grid.Placing
    logs: Host

    def shares(self, power: float) -> Host:
        """Each point's part in the mean of each aim that was hit, to the `power`."""
        logs = self._seen()
        shares = np.where(np.isfinite(logs), power * logs + self.points.weights, -np.inf)
        return np.exp(shares - log_total(shares, 1)[:, None])

    def _seen(self) -> Host:
        return self.logs[np.isfinite(self.logs).any(axis=1)]

    def raised(self, power: float) -> float:
        """The next power of the values: as high as leaves enough of the points a say."""
        if power == 1:
            return power
        logs, shares = np.nan_to_num(self._seen(), neginf=0.0), self.shares(power)
        deviations = logs - (shares * logs).sum(axis=1, keepdims=True)
        spread = math.sqrt((shares * deviations**2).sum(axis=1).max())
        room = math.log(max(effective(shares) / FEW_POINTS, 1.02))
        return min(power + math.sqrt(min(room, 4)) / max(spread, 1e-9), 1.0)

    def terms(self, power: float, other: Pass | None = None) -> Host:
        """The weighted values of these points or the `other`s, over their means, as one length."""
        count, (points, logs) = self.logs.shape[1], other or self
        means = log_total(power * self.logs + self.points.weights, 1) - math.log(count)
        means = np.where(np.isfinite(means), means, np.inf)
        relative = power * logs + points.weights - means[:, None]
        return np.sqrt(np.exp(2 * np.minimum(relative, 100)).sum(axis=0))

    def gain(self) -> float:
        """The worst aim's relative variance without the map, over the worst one's with it."""
        logs, weights, count = self._seen(), self.points.weights, math.log(self.logs.shape[1])
        mean = log_total(logs + weights, 1) - count
        plain, mapped = (log_total(2 * logs + k * weights, 1) - count - 2 * mean for k in (1, 2))
        return float(np.expm1(plain.max()) / max(np.expm1(mapped.max()), 1e-12))


class Witnesses:
    """The best points of earlier passes. Without them, a peak that one pass misses is lost."""

    def __init__(self) -> None:
        self.x: list[Host] = []
        self.logs: list[Host] = []

    def keep(self, found: Pass, terms: Host) -> None:
        best = np.flatnonzero(terms > np.quantile(terms, 1 - _KEPT, method="lower") * 1.001)
        self.x.append(found.points.x[:, best])
        self.logs.append(found.logs[:, best])

    def starved(self, edges: Host, found: Pass, power: float, terms: Host) -> tuple[Host, Host]:
        """The bins and terms of those that the map now neglects. They can match a pass's own."""
        if not self.x:
            return found.points.bins[:, :0], terms[:0]
        old = Pass(grid.located(edges, np.hstack(self.x)), np.hstack(self.logs))
        own, total = found.terms(power, old), terms.sum()
        starved = own > _STARVED * min(terms @ terms / total, total / 200)
        return old.points.bins[:, starved], np.minimum(own[starved], total / max(starved.sum(), 1))
