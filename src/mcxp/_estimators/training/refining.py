"""Fit a mixture, and try it on fresh draws."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..._fusion import Host
from ..._random.samplers.mixture import SLOTS, Mixture
from .aims import Aims
from .chains import Chains
from .fitting import cost, fitted, log_ratio
from .particles import (
    Particles,
    log_density,
    log_total,
    resampled,
)
from .pilot import Pilot, spread_out
from .search import aims_at
from .survey import particle_count

_ROUNDS = 3
_GOOD = 25.0  # a weighted sample's second moment, relative to its mean, that needs no more work


def refined(
    pilot: Pilot, aims: Aims, particles: Particles, guard: Mixture, reach: float
) -> tuple[Mixture, Particles]:
    """A mixture that does badly is fitted again, with its own weighted hits."""
    share, count = guard.shares.sum(), particle_count(pilot.budget)
    whole, tries = guard._replace(shares=guard.shares / share), []
    for _ in range(_ROUNDS):
        mixture = fitted(particles, guard).blended(whole, share).rounded()
        if pilot.budget.left < 4 * count:
            tries.append((math.inf, mixture, particles))
            break
        z = drawn(pilot, mixture, 4 * count)
        logs, ratio = aims_at(pilot, aims, reach, z), log_ratio(mixture, z)
        masses = log_total(logs - ratio, 1) - math.log(len(ratio))
        # Fresh draws fall short of a mean where they cover it badly, and particles where they lag.
        masses = np.where(
            np.isinf(particles.masses), np.inf, np.maximum(masses, particles.masses - 1)
        )
        particles = particles._replace(masses=masses)
        fresh = np.exp(log_density(logs, masses) - ratio)
        known = np.exp(log_density(particles.logs, masses) - log_ratio(mixture, particles.z))
        moment = max((fresh * fresh).mean(), (known * particles.weights).mean())
        tries.append((moment * cost(mixture), mixture, particles))
        if moment < _GOOD or not fresh.any():
            break
        chosen, kept = resampled(np.sqrt(fresh), count), spread_out(len(known), count)
        own = np.sqrt(fresh[chosen]), np.broadcast_to(particles.weights, len(known))[kept]
        z, logs = (
            np.hstack([x[:, chosen], y[:, kept]])
            for x, y in zip((z, logs), particles[:2], strict=True)
        )
        chains = Chains(pilot, partial(aims_at, pilot, aims, reach))
        chains.moved(z, logs, partial(log_density, masses=masses), 1.0, 2)
        particles = Particles(z, logs, masses, np.concatenate([x / x.mean() for x in own]))
    return min(tries, key=lambda found: found[0])[1:]


def drawn(pilot: Pilot, mixture: Mixture, count: int) -> Host:
    picks = mixture.picks()[(pilot.noise.uniform(count) * SLOTS).astype(int)]
    z = pilot.noise.normal(pilot.size, count)
    z *= mixture.scales.T.take(picks, 1)
    z += mixture.means.T.take(picks, 1)
    return z
