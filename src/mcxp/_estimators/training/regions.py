"""Keep a failure mode alive while particles are narrowed, however small its share becomes.

In many dimensions a few particles do not last through the stages. So the wide hits are clustered
by direction, and each aim's part in each cluster's cone gets an equal share of the particles.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from .particles import Particles, log_density, log_total, resampled, reweighted

_MOST_REGIONS, _MOST_PARTS = 6, 64
_FEWEST_COORDINATES, _STEPS = 8, 8


class Regions(NamedTuple):
    """A point lies in the region whose unit vector, a row of `directions`, is nearest."""

    directions: Host

    @classmethod
    def of(cls, wide: Particles) -> Regions:
        """By k-means on the sphere, from points that are far apart."""
        z, count = wide.z, min(_MOST_REGIONS, _MOST_PARTS // len(wide.masses))
        if len(z) < _FEWEST_COORDINATES or count < 2:
            return cls(np.zeros((1, len(z))))
        directions = z[:, :1].T
        while len(directions) < count:
            farthest = (directions @ z).max(axis=0).round(6).argmin()
            directions = np.vstack([directions, z[:, farthest]])
        for _ in range(_STEPS):
            members = cls(directions).members(z)
            directions = members[members.any(axis=1)] @ z.T
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return cls(directions)

    def members(self, z: Host) -> Host:
        return (self.directions @ z).argmax(axis=0) == np.arange(len(self.directions))[:, None]

    def parts(self, z: Host, logs: Host) -> Host:
        """(region and aim, point) from the aims' `logs`."""
        if len(self.directions) == 1:
            return logs
        return np.where(self.members(z)[:, None], logs, -np.inf).reshape(-1, logs.shape[1])

    def split(self, whole: Particles, power: float) -> Particles:
        if len(self.directions) == 1:
            return whole
        parts, count = self.parts(whole.z, whole.logs), whole.z.shape[1]
        weights = power * parts - log_density(whole.logs, whole.masses, power) - math.log(count)
        return reweighted(whole.z, parts, weights, count)

    def joined(self, split: Particles) -> Particles:
        """Particles for the whole aims. A small region keeps more than its due, of less weight."""
        if (regions := len(self.directions)) == 1:
            return split
        count = split.z.shape[1]
        logs = split.logs.reshape(regions, -1, count).max(axis=0)
        masses = log_total(np.nan_to_num(split.masses, posinf=-np.inf).reshape(regions, -1), 0)
        masses = np.where(np.isfinite(masses), masses, np.inf)
        due = np.exp(log_density(logs, masses) - log_density(split.logs, split.masses))
        chosen = resampled(due**0.3, count)
        weights = due[chosen] ** 0.7
        return Particles(split.z[:, chosen], logs[:, chosen], masses, weights / weights.mean())
