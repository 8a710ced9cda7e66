"""Populations of points that spread over an event as its probability does.

They start where the event is common, and are led to the true density in stages. Each stage
reweights them, resamples them, and moves each by a Markov chain that keeps its density (sequential
Monte Carlo: Del Moral, Doucet and Jasra, 2006).
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from .chains import Chains

_MOST_STAGES, _MOST_RESTS = 80, 12
_KEPT = 0.1  # of the points, at each level of a climb


class Particles(NamedTuple):
    """Points `z` (coordinate, particle), and `logs` (aim, particle) of the aims' values g there.

    ``masses`` are the logarithms of the aims' means. The points' density is φ(z) · Σ g / mean,
    once each is counted ``weights`` times.
    """

    z: Host
    logs: Host
    masses: Host
    weights: Host | float = 1.0


def log_total(logs: Host, axis: int) -> Host:
    """log Σ exp, which is -inf for an empty sum."""
    if logs.shape[axis] == 1:
        return logs.take(0, axis)
    top = np.nan_to_num(logs.max(axis=axis, keepdims=True), neginf=0.0)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def squares(z: Host) -> Host:
    return np.einsum("ij,ij->j", z, z)


def resampled(weights: Host, count: int) -> Host:
    """Positions at even steps of the running total, so that copies stay side by side."""
    running = np.cumsum(weights)
    return running.searchsorted((np.arange(count) + 0.5) * (running[-1] / count))


def reweighted(z: Host, logs: Host, weights: Host, count: int) -> Particles:
    """`count` points in which each aim has the same share, from log `weights` (aim, point).

    An aim's weights add up to its mean.
    """
    masses = log_total(weights, 1)
    masses = np.where(np.isfinite(masses), masses, np.inf)  # an aim that was lost counts no more
    chosen = resampled(np.exp(weights - masses[:, None]).sum(axis=0), count)
    return Particles(z.take(chosen, 1), logs.take(chosen, 1), masses)


def log_density(logs: Host, masses: Host, power: float = 1.0) -> Host:
    """The logarithm of the particles' density over the normals' own."""
    return log_total(power * logs - masses[:, None], 0) - math.log(np.isfinite(masses).sum())


def gentle_power(logs: Host) -> float:
    """A power of the aims' values under which their hits weigh much the same."""
    spreads = [np.std(row[np.isfinite(row)]) for row in logs if np.isfinite(row).any()]
    return 1 / float(max([1.0, *spreads]))


def narrowed(chains: Chains, start: Particles, scale: float, power: float) -> Particles:
    """From particles for normals widened by `scale` and values to the `power`, to the true ones."""
    (z, logs, masses, _), precision, (size, count) = start, scale**-2, start.z.shape
    for stage in range(_MOST_STAGES):
        if precision == power == 1:
            break
        half = squares(z) / 2
        shares = np.exp(power * logs - masses[:, None] - log_density(logs, masses, power))
        typical = (np.where(shares > 0, logs, 0) * shares).sum(axis=0) / shares.sum(axis=0)
        spread = np.std((1 - power) * typical - (1 - precision) * half)
        stride = min(1.25 / spread, 1.0) if stage + 1 < _MOST_STAGES else 1.0
        if stride > 0.8:
            later, sharper = 1.0, 1.0
        else:
            later, sharper = precision + stride * (1 - precision), power + stride * (1 - power)
        change = size / 2 * math.log(later / precision) - (later - precision) * half
        weights = sharper * logs + change - log_density(logs, masses, power) - math.log(count)
        z, logs, masses, _ = reweighted(z, logs, weights, count)
        precision, power = later, sharper
        density = partial(log_density, masses=masses, power=power)
        z, logs = chains.moved(z, logs, density, precision**-0.5, 1)
    density = partial(log_density, masses=masses)
    for _ in range(_MOST_RESTS):  # they lag behind the stages, and settle until they stop shrinking
        before = squares(z)
        z, logs = chains.moved(z, logs, density, 1.0, 2)
        if (before - squares(z)).mean() < 3 * before.std() / math.sqrt(count):
            break
    return Particles(z, logs, masses)


class Summit(NamedTuple):
    """Points at which a score is at least `level`, and the logarithm of that event's chance."""

    z: Host
    level: float
    chance: float


def climbed(chains: Chains, count: int, level: float = np.inf, chance: float = 1e-30) -> Summit:
    """Raise a score until it reaches `level`, or its `chance` is left, or it rises no more.

    This is subset simulation (Au and Beck, 2001). The chains' values are the score, in one row.
    """
    pilot, reached, left = chains.pilot, -np.inf, 0.0
    z = pilot.noise.normal(pilot.size, count)
    scores = chains.evaluate(z)
    while reached < level and left > math.log(chance) + 0.01 and pilot.budget.left >= 2 * count:
        ordered = np.sort(np.nan_to_num(scores[0], nan=-np.inf))
        share = max(_KEPT, math.exp(math.log(chance) - left))
        place = max(int((1 - share) * count), int(ordered.searchsorted(ordered[0], "right")))
        if place == count:
            break
        reached = min(float(ordered[place]), level)
        kept = scores[0] >= reached
        left += math.log(kept.mean())
        chosen = resampled(kept, count)
        z, scores = chains.moved(z[:, chosen], scores[:, chosen], partial(_above, reached), 1, 2)
    return Summit(z, reached, left)


def _above(level: float, scores: Host) -> Host:
    return np.where(scores[0] >= level, 0.0, -np.inf)
