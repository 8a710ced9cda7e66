"""Importance sampling that finds its own way to a rare event or payoff.

Every input is a function of standard normals z. The mean of y is c + E[(y - c) · φ(z) / q(z)] for z
drawn from any density q, and has the least variance when q follows |y - c| · φ. Pilots make that q:

1. Plain draws show which outputs need it, and give each one's usual value c.
2. The normals are widened until they hit the event. Failing that, its margin is climbed.
3. The hits are narrowed back in stages, until they are spread as |y - c| · φ.
4. A mixture of normals is fitted to them, and tried on fresh draws.
5. Part of the weight goes to φ and to a wide normal, so that what was missed can still show.

Only later draws enter the estimate, so a poor q costs time and leaves no bias.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._fusion import Host, freeze
from .._model.model import Model
from .._random.samplers import Independent, Sampler
from .._random.samplers.base import NotFound
from .._random.samplers.blocks import Block, Symbols
from .._random.samplers.mixture import SLOTS, Mixture, Steered
from .._random.samplers.sobol import COPIES
from .._sizes import power_of_two
from .._statistic.formula import inputs_of
from .._statistic.streamed import Graph
from .question import Question
from .running import Call
from .training.aims import Aims, surprises
from .training.chains import Chains
from .training.fitting import centred, cost, fitted, log_ratio
from .training.margins import with_margins
from .training.particles import (
    Particles,
    climbed,
    log_density,
    log_total,
    narrowed,
    resampled,
    reweighted,
)
from .training.pilot import Budget, Pilot, derived_seed, middle, ordinary, spread_out
from .training.regions import Regions
from .training.widening import NEAR, SCALES, Hits, limits, reach_at, tried

_PARTICLES, _FEW_HITS, _MOST_CLIMBS, _ROUNDS = 2048, 16, 4, 3
_SURVEY_SCALE, _NARROW = 3.5, (0.3, 0.1, 0.02)
_FEW_COORDINATES = 6  # up to which Sobol's points pay at an event's sharp edge
#: Shares of the wide normal, and of φ without and with outputs that are not rare.
_WIDE, _PLAIN, _SHARED = 0.1, 0.05, 0.35
_GOOD = 25.0  # a weighted sample's second moment, relative to its mean, that needs no more work


class Survey(NamedTuple):
    """The `aims` that need steering, whether `others` do not, and the plain draws that told."""

    pilot: Pilot
    aims: Aims
    others: bool
    centre: Host
    z: Host
    plain: Host


def importance(call: Call, question: Question, budget: Budget) -> Sampler:
    with np.errstate(all="ignore"):
        return steered(call, surveyed(call, question, budget))


def _count(budget: Budget) -> int:
    return power_of_two(budget.most / 64, 16, _PARTICLES)


def surveyed(call: Call, question: Question, budget: Budget) -> Survey | None:
    """Step 1. None means that there is nothing to steer, or no budget for it."""
    prepared, count, tails = call.prepared, _count(budget), question.tails

    summands = _summands(question)
    further = [*summands, *(values for values, _ in tails)]
    derive = (lambda outputs: [*outputs, *(f(outputs) for f in further)]) if further else None
    pilot = Pilot(prepared, derived_seed(call.options.seed, "importance"), budget, derive=derive)
    if not pilot.size or budget.left < 32 * count:
        return None
    z = pilot.noise.normal(pilot.size, 2 * count)
    plain = pilot(z)
    points, arrays, elements = pilot.cells()
    own, usual = arrays < len(prepared.outputs), middle(plain, 1)
    centre = middle(ordinary(prepared), 0)
    centre[points[own], elements[own]] = usual[own]
    varies = np.array([not o.constant for o in prepared.outputs] + [True] * len(summands))
    rows = np.flatnonzero(np.append(varies, np.zeros(len(tails), bool))[arrays])
    means = Aims.outside(rows, usual[rows], usual[rows])
    common = means.common(plain)
    aims = means.only(~common)
    binary = np.array([o.boolean or o.binary for o in prepared.outputs] + [False] * len(summands))
    numbers = ~binary[arrays[rows]] & (means.evenness(plain) > 0)
    if numbers.any():
        wide = tried(pilot, _SURVEY_SCALE * pilot.noise.normal(pilot.size, 2 * count), NEAR)
        aims = aims.joined(surprises(means.only(numbers), plain, wide, _SURVEY_SCALE))
    quantiles = np.flatnonzero(arrays >= len(varies))
    for row in quantiles[spread_out(len(quantiles), 2 * _MOST_CLIMBS)]:
        aims = aims.joined(_tail(pilot, row, tails[arrays[row] - len(varies)][1], count))
    return Survey(pilot, aims, bool(common.any() or tails), centre, z, plain)


def _summands(question: Question) -> list[Callable[[list[Host]], Host]]:
    """What a statistic adds up, such as ``y > 5``, as functions of the outputs."""
    if (statistic := question.statistic) is None:
        return []

    def summand(graph: Graph, outputs: list[Host]) -> Host:
        return graph.on_host({("column", k): outputs[c] for k, c in enumerate(statistic.columns)})[
            0
        ]

    return [
        partial(summand, leaf.summand)
        for leaf in statistic.streamed.leaves
        if leaf.q is None and not (leaf.constant or leaf.thresholds)
        if not inputs_of(leaf.summand.code, "centre")
    ]


def _tail(pilot: Pilot, row: int, level: float, count: int) -> Aims:
    """The event beyond about a quantile, and the excess over it. A central one needs neither."""
    sign, chance = (1, 1 - level) if level > 0.5 else (-1, level)
    if not 0 < chance < 0.03:
        return Aims.outside(np.zeros(0, int), 0.0, 0.0)
    chains = Chains(pilot, lambda z: sign * tried(pilot, z, NEAR)[[row]])
    start = np.nextafter(climbed(chains, count // 2, chance=2 * chance).level, -np.inf)
    ends = (-np.inf, start) if sign > 0 else (-start, np.inf)
    return Aims.outside(np.array([row, row]), *ends)._replace(counted=np.array([True, False]))


def steered(call: Call, survey: Survey | None) -> Sampler:
    """Steps 2 to 5."""
    seed = call.options.seed
    if survey is None or not len(survey.aims.rows):
        return Independent(seed, method="importance")
    pilot, aims = survey.pilot, survey.aims
    particles, scale = _found(call, survey)
    if particles is None:
        return Independent(seed, method="importance", not_found=_not_found(call, survey))
    plain = _SHARED if survey.others else _PLAIN
    guard = centred(pilot.size, 1.0, max(scale, 1.5))
    guard = guard._replace(shares=np.array([plain, _WIDE]), cuts=pilot.cuts())
    mixture, particles = _refined(pilot, aims, particles, guard, reach_at(scale))
    if _runs_off(pilot, aims, particles):
        return Independent(seed, method="importance")
    # Beyond the reach lies less than a millionth of the rarest aim's probability.
    rarest = min(particles.masses.min(), np.min(particles.masses - particles.logs.max(axis=1)), 0)
    reach = math.ceil(math.sqrt(2 * (14 + math.log(pilot.size) - rarest)))
    reach = min(max(reach, math.ceil(abs(particles.z).max()) + 1), 37)
    ends = limits(pilot, reach, finite=not call.options.omit)
    heaviest = float(1 / mixture.shares[-2])
    copies = COPIES if pilot.size <= _FEW_COORDINATES else 1
    return Steered(
        seed,
        pilot.blocks,
        mixture,
        ends,
        pilot.orders,
        copies=copies,
        centre=survey.centre,
        heaviest=heaviest,
    )


def _found(call: Call, survey: Survey) -> tuple[Particles | None, float]:
    """Steps 2 and 3: particles for the aims that can be found, and the scale that hit them."""
    pilot, aims, count = survey.pilot, survey.aims, _count(survey.pilot.budget)
    hits = Hits(pilot, aims)
    hits.add(survey.z, survey.plain, 1.0)
    scales = hits.scan(count)
    masses, groups = np.full(len(scales), np.inf), []
    scarce = np.flatnonzero(hits.counts() < _FEW_HITS * count / _PARTICLES)
    if call.prepared.graphs:
        for aim in scarce[spread_out(len(scarce), _MOST_CLIMBS)]:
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
    pilot, count = survey.pilot, _count(survey.pilot.budget)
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
    """Step 3."""
    pilot, aims, reach = hits.pilot, hits.aims.only(chosen), reach_at(scale)
    start, power = hits.particles(chosen, scale, count)
    if hits.counts()[chosen].min() < count // 8:  # their copies must first drift apart
        density = partial(log_density, masses=start.masses, power=power)
        Chains(pilot, partial(_logs, pilot, aims, reach)).moved(
            start.z, start.logs, density, scale, 10
        )
    regions = Regions.of(start)
    chains = Chains(pilot, lambda z: regions.parts(z, _logs(pilot, aims, reach, z)))
    return regions.joined(narrowed(chains, regions.split(start, power), scale, power))


def _logs(pilot: Pilot, aims: Aims, reach: float, z: Host) -> Host:
    return aims.logs(tried(pilot, z, reach))


def _by_margin(call: Call, survey: Survey, aim: int) -> Particles | None:
    """Particles in one aim's event, if its margin leads there."""
    pilot, aims, count = survey.pilot, survey.aims, _count(survey.pilot.budget)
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
    chains = Chains(pilot, partial(_logs, pilot, aims, np.inf))
    return Particles(*chains.moved(z, logs, partial(log_density, masses=masses), 1.0, 2), masses)


def _refined(
    pilot: Pilot, aims: Aims, particles: Particles, guard: Mixture, reach: float
) -> tuple[Mixture, Particles]:
    """Steps 4 and 5. A mixture that does badly is fitted again, with its own weighted hits."""
    share, count = guard.shares.sum(), _count(pilot.budget)
    whole, tries = guard._replace(shares=guard.shares / share), []
    for _ in range(_ROUNDS):
        mixture = fitted(particles, guard).blended(whole, share).rounded()
        if pilot.budget.left < 4 * count:
            tries.append((math.inf, mixture, particles))
            break
        z = drawn(pilot, mixture, 4 * count)
        logs, ratio = _logs(pilot, aims, reach, z), log_ratio(mixture, z)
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
        chains = Chains(pilot, partial(_logs, pilot, aims, reach))
        chains.moved(z, logs, partial(log_density, masses=masses), 1.0, 2)
        particles = Particles(z, logs, masses, np.concatenate([x / x.mean() for x in own]))
    return min(tries, key=lambda found: found[0])[1:]


def drawn(pilot: Pilot, mixture: Mixture, count: int) -> Host:
    picks = mixture.picks()[(pilot.noise.uniform(count) * SLOTS).astype(int)]
    z = pilot.noise.normal(pilot.size, count)
    z *= mixture.scales.T.take(picks, 1)
    z += mixture.means.T.take(picks, 1)
    return z


def _runs_off(pilot: Pilot, aims: Aims, particles: Particles) -> bool:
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
        values.append(np.exp(_logs(pilot, aims, np.inf, z) - logs))
    lost = np.where(np.isfinite(logs), (values[1] - values[0]) * ndtr(-8.2) / ndtr(-abs(own)), 0)
    return bool(((lost > 1e-4).sum(axis=1) > np.isfinite(logs).sum(axis=1) / 2).any())


def unsteered(model: Model, sampler: Steered) -> list[str]:
    """The inputs that the model takes and that have draws which are not steered."""
    values = model.inputs.draw(Symbols(0, "", (), model.dtype), model.point(0)).values
    names = {
        key if isinstance(key, str) else key[0]
        for key, x in values.items()
        for step in freeze([x.node])[0].steps
        if step.op == "row" or (isinstance(step.attr, Block) and step.attr not in sampler.blocks)
    }
    return sorted(names.intersection(model.takes))


def _not_found(call: Call, survey: Survey) -> NotFound | None:
    """Plain draws then give the bound: enough for `atol`, or else about a second's worth."""
    if survey.others:
        return None
    tolerance, prepared = call.options.tolerance, call.prepared
    samples = 2**26 if prepared.graphs else 2**22 if prepared.model.vectorized else 2**18
    samples = max(samples // (survey.pilot.size * prepared.model.points), 2**16)
    warning = (
        f"The search found no event in {survey.pilot.budget.spent:,} samples far into the inputs' "
        "tails, nor did the plain samples that followed. It is impossible, lies in a small region "
        "that nothing points to, or rests on the steps of a Process, which are not steered. A "
        "probability's interval is the bound that the plain samples give."
    )
    return NotFound(
        warning, samples=call.options.limit if tolerance and tolerance.atol else samples
    )
