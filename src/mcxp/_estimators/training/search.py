"""Find a survey's aims, and spread particles over them."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..._fusion import Host
from ..running import Call
from .aims import Aims
from .chains import Chains
from .margins import with_margins
from .particles import (
    Particles,
    climbed,
    log_density,
    narrowed,
    reweighted,
)
from .pilot import Pilot, derived_seed, middle, spread_out
from .regions import Regions
from .survey import MOST_CLIMBS, PARTICLES, Survey, particle_count
from .widening import SCALES, Hits, reach_at, tried

_FEW_HITS = 16  # of widened draws, below which a margin is climbed
_NARROW = (0.3, 0.1, 0.02)  # scales that look at the centre


def found(call: Call, survey: Survey) -> tuple[Particles | None, float]:
    """Particles for the aims that can be found, and the scale that hit them."""
    pilot, aims, count = survey.pilot, survey.aims, particle_count(survey.pilot.budget)
    hits = Hits(pilot, aims)
    hits.add(survey.z, survey.plain, 1.0)
    scales = hits.scan(count)
    masses, groups = np.full(len(scales), np.inf), []
    scarce = np.flatnonzero(hits.counts() < _FEW_HITS * count / PARTICLES)
    if call.prepared.graphs:
        for aim in scarce[spread_out(len(scarce), MOST_CLIMBS)]:
            if (group := _by_margin(call, survey, aim)) is not None:
                groups.append(group)
                masses[aim] = group.masses[aim]
    if (np.isinf(masses) & (hits.counts() == 0)).any():
        hits.lean(count // 2)
        hits.draw(1.0, 16 * count)
        scales = np.where(hits.counts() > 0, scales, 1.0)
    chosen, scale = np.isinf(masses) & (hits.counts() > 0), float(SCALES[3])
    if chosen.any():
        scale = float(scales[chosen].max())
        for _ in range(8):
            if hits.counts()[chosen].min() < count // 2 and pilot.budget.left > 32 * count:
                hits.draw(scale, 2 * count)
        group = _narrowed(hits, chosen, scale, count)
        masses[chosen] = group.masses
        every = np.full((len(masses), count), -np.inf)
        every[chosen] = group.logs
        groups.append(group._replace(logs=every))
    if (inner := _near_the_centre(survey, masses)) is not None:
        outer = np.where(np.isfinite(masses), masses, -np.inf)
        total = np.logaddexp(outer, np.where(np.isfinite(inner.masses), inner.masses, -np.inf))
        masses = np.where(np.isfinite(total), total, np.inf)
        share = np.exp(log_density(inner.logs, masses) - log_density(inner.logs, inner.masses))
        groups.append(inner._replace(weights=np.maximum(share, 1e-6)))
    if not groups:
        return None, scale
    z, logs = (np.concatenate([group[k] for group in groups], axis=1) for k in (0, 1))
    weights = np.concatenate([np.broadcast_to(group.weights, count) for group in groups])
    return Particles(z, logs, masses, weights), scale


def _near_the_centre(survey: Survey, masses: Host) -> Particles | None:
    """Particles for a small part of an event around the inputs' medians, which widening misses."""
    pilot, count = survey.pilot, particle_count(survey.pilot.budget)
    if not (unseen := survey.aims.evenness(survey.plain) < 1e-3).any():
        return None
    hits = Hits(pilot, survey.aims)
    for scale in _NARROW:
        hits.draw(scale, count // 8)
    if not hits.sources or not hits.counts()[unseen].any():
        return None
    for scale in _NARROW:
        hits.draw(scale, count)
    particles, power = hits.particles(np.ones(len(masses), bool), 1.0, count)
    return particles if power == 1 else None


def _narrowed(hits: Hits, chosen: Host, scale: float, count: int) -> Particles:
    """From the hits of the `chosen` aims to their true density."""
    pilot, aims, reach = hits.pilot, hits.aims.only(chosen), reach_at(scale)
    start, power = hits.particles(chosen, scale, count)
    if hits.counts()[chosen].min() < count // 8:  # their copies must first drift apart
        density = partial(log_density, masses=start.masses, power=power)
        Chains(pilot, partial(aims_at, pilot, aims, reach)).moved(
            start.z, start.logs, density, scale, 10
        )
    regions = Regions.of(start)
    chains = Chains(pilot, lambda z: regions.parts(z, aims_at(pilot, aims, reach, z)))
    return regions.joined(narrowed(chains, regions.split(start, power), scale, power))


def aims_at(pilot: Pilot, aims: Aims, reach: float, z: Host) -> Host:
    return aims.logs(tried(pilot, z, reach))


def _by_margin(call: Call, survey: Survey, aim: int) -> Particles | None:
    """Particles in one aim's event, if its margin leads there."""
    pilot, aims, count = survey.pilot, survey.aims, particle_count(survey.pilot.budget)
    points, arrays, elements = (x[aims.rows[aim]] for x in pilot.cells())
    if arrays >= len(call.prepared.outputs) or pilot.budget.left < 16 * count:
        return None
    margins = Pilot(with_margins(call.prepared), derived_seed(pilot.seed, str(aim)), pilot.budget)
    first = margins(survey.z[:, :count])
    own = margins.cells()
    if not (rows := np.flatnonzero((own[0] == points) & (own[2] == elements))[:1]).size:
        return None
    sign = -1 if middle(first[rows], 1)[0] > 0 else 1  # the event may be that an output fails
    summit = climbed(Chains(margins, lambda z: sign * margins(z)[rows]), count, level=0.0)
    logs = aims.logs(pilot(summit.z)) if pilot.budget.left >= count else None
    if logs is None or not np.isfinite(logs[aim]).any():
        return None
    weights = np.full_like(logs, -np.inf)
    weights[aim] = logs[aim] + summit.chance - math.log(count)
    z, logs, masses, _ = reweighted(summit.z, logs, weights, count)
    chains = Chains(pilot, partial(aims_at, pilot, aims, np.inf))
    return Particles(*chains.moved(z, logs, partial(log_density, masses=masses), 1.0, 2), masses)


def runs_off(pilot: Pilot, aims: Aims, particles: Particles) -> bool:
    """Whether part of a mean lies past where uniforms end, as it does if the mean is infinite.

    Weights would hide that cut, whereas plain draws show heavy tails.
    """
    from scipy.special import ndtr

    uniform = np.repeat([not b.normal for b in pilot.blocks], [b.size for b in pilot.blocks])
    some = spread_out(particles.z.shape[1], min(64, pilot.budget.left // 2))
    if not uniform.any() or not some.size:
        return False
    z, logs = particles.z[:, some], particles.logs[:, some]
    far = (abs(z) * uniform[:, None]).argmax(axis=0), np.arange(len(some))
    own, values = z[far], []
    for end in (7.9, 8.2):
        z[far] = np.copysign(end, own)
        values.append(np.exp(aims_at(pilot, aims, np.inf, z) - logs))
    lost = np.where(np.isfinite(logs), (values[1] - values[0]) * ndtr(-8.2) / ndtr(-abs(own)), 0)
    return bool(((lost > 1e-4).sum(axis=1) > np.isfinite(logs).sum(axis=1) / 2).any())
