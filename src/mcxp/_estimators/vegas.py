"""VEGAS: learn where along each axis the integrand lies, freeze that map, and then estimate.

Every input is a function of uniforms. A pass places points by the map, and moves its bins towards
the large values of |y|. The first passes look at a small power of |y|, under which a narrow peak is
wide enough to be hit. The estimate uses later Sobol points only: an average that included the
passes would be biased, since each one's weight depends on its own luck.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._fusion import Host
from .._random.samplers import Sampler
from .._random.samplers.mapped import Mapped
from .._random.samplers.sobol import COPIES
from .._sizes import power_of_two
from .question import Question
from .running import Call
from .sobol import sobol
from .training import grid
from .training.aims import Aims
from .training.particles import log_total
from .training.pilot import Budget, Pilot, derived_seed, middle, ordinary

_POINTS, _MOST_PASSES = 2**12, 24
_POLISH = (1, 2)  # the sizes of the passes after the power has reached 1
_FEW_HITS, _FEW_POINTS = 32, 40.0  # that a pass needs: hits, and points that have a say
_WITNESSES, _STARVED = 16, 50.0  # one in 16 points is kept, and counts again if 50 times too heavy
_WORTH = 1.5  # the least gain in variance for which a map is used


def vegas(call: Call, question: Question, budget: Budget) -> Sampler:
    options, seed = call.options, call.options.seed
    pilot = Pilot(call.prepared, derived_seed(seed, "vegas"), budget, normals=False)
    with np.errstate(all="ignore"):
        centre = _centre(call)
        edges = _trained(pilot, centre) if pilot.size and budget.left >= 2**10 else None
    if edges is None:
        return replace(sobol(call, question, budget), method="vegas")
    copies = min(COPIES, options.limit - budget.spent)
    return Mapped(seed, pilot.blocks, grid.rounded(edges), copies=copies, centre=centre)


def _centre(call: Call) -> Host:
    """The usual value of an output that keeps well away from 0, and else 0.

    Only the rest is weighted, or the weights' own spread would swamp the output's.
    """
    values = ordinary(call.prepared)
    usual = middle(values, 0)
    return np.where(abs(usual) > 3 * np.nanstd(values, axis=0), usual, 0.0)


def _trained(pilot: Pilot, centre: Host) -> Host | None:
    """The map's edges, or None if none is better than leaving the points alone."""
    edges, power, polish = grid.even(pilot.size), 0.0, list(_POLISH)
    base = power_of_two(pilot.budget.most / 16, 64, _POINTS * min(max(pilot.size // 8, 1), 4))
    count, gain, aims, evenness = 2 * base, math.inf, None, 0.0
    witnesses: list[tuple[Host, Host]] = []
    for _ in range(_MOST_PASSES):
        if pilot.budget.left < count:
            break
        x, bins, weights = grid.placed(edges, pilot.noise.uniform(pilot.size, count))
        values = pilot(x)
        aims = aims or _aims(pilot, centre, values)
        if not len(aims.rows):
            break
        logs = aims.logs(values)
        hits = np.isfinite(logs).sum(axis=1)
        if hits.max() < _FEW_HITS and count < 16 * base:
            count *= 4
            continue
        if not hits.any():
            break
        if power == 1:
            gain = _gain(logs[hits > 0], weights)
        power = _raised(power, logs[hits > 0], weights)
        means = np.where(hits > 0, log_total(power * logs + weights, 1) - math.log(count), np.inf)
        terms = _terms(power * logs + weights, means)
        best = np.flatnonzero(
            terms > np.quantile(terms, 1 - 1 / _WITNESSES, method="lower") * 1.001
        )
        if witnesses:
            bins, terms = _with_witnesses(edges, witnesses, power, means, bins, terms)
        witnesses.append((x[:, best], logs[:, best]))
        edges = grid.refined(edges, bins, terms, _effective(terms**2) > _FEW_POINTS)
        evenness, before = _effective(terms) / count, evenness
        if power == 1 and not polish:
            break
        settled = power == 1 and (evenness > 0.3 or evenness < 1.5 * before)
        count = base * (polish.pop(0) if settled and evenness * count > _FEW_POINTS else 1)
    return edges if power and gain > _WORTH else None


def _aims(pilot: Pilot, centre: Host, plain: Host) -> Aims:
    """Every output, but for one that stays near a centre other than 0."""
    points, _, elements = pilot.cells()
    own = centre[points, elements]
    aims = Aims.outside(np.arange(len(own)), own, own)
    return aims.only((own == 0) | ~aims.common(plain))


def _terms(logs: Host, means: Host) -> Host:
    """Each point's weighted values over their means, as one length."""
    return np.sqrt(np.exp(2 * np.minimum(logs - means[:, None], 100)).sum(axis=0))


def _effective(weights: Host) -> Host:
    """The number of equal weights that are worth as much."""
    return weights.sum(axis=-1) ** 2 / (weights * weights).sum(axis=-1)


def _with_witnesses(
    edges: Host,
    witnesses: list[tuple[Host, Host]],
    power: float,
    means: Host,
    bins: Host,
    terms: Host,
) -> tuple[Host, Host]:
    """Add the best points of earlier passes, where the map now starves them.

    A small peak that one pass misses would otherwise be lost for good.
    """
    x, logs = (np.hstack(parts) for parts in zip(*witnesses, strict=True))
    _, own, weights = grid.located(edges, x)
    old = _terms(power * logs + weights, means)
    starved = old > _STARVED * terms.mean()
    old = np.minimum(old[starved], terms.sum() / 8 / max(starved.sum(), 1))
    return np.hstack([bins, own[:, starved]]), np.append(terms, old)


def _raised(power: float, logs: Host, weights: Host) -> float:
    """The next power of |y|: as high as leaves enough of the points a say."""
    if power == 1:
        return power
    finite = np.where(np.isfinite(logs), logs, 0)
    shares = np.where(np.isfinite(logs), power * finite + weights, -np.inf)
    shares = np.exp(shares - log_total(shares, 1)[:, None])
    deviations = finite - (shares * finite).sum(axis=1, keepdims=True)
    spread = math.sqrt((shares * deviations**2).sum(axis=1).max())
    room = math.log(max(_effective(shares).max() / _FEW_POINTS, 1.02))
    return min(power + math.sqrt(min(room, 4)) / max(spread, 1e-9), 1.0)


def _gain(logs: Host, weights: Host) -> float:
    """The worst output's relative variance without the map, over the worst one's with it."""
    count = math.log(logs.shape[1])
    mean = log_total(logs + weights, 1) - count
    plain, mapped = (log_total(2 * logs + k * weights, 1) - count - 2 * mean for k in (1, 2))
    return float(np.expm1(plain.max()) / max(np.expm1(mapped.max()), 1e-12))
