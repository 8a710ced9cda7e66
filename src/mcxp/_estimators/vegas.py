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
_FEW_HITS = 32
_WORTH = 1.5  # the least gain in variance for which a map is used


def vegas(call: Call, question: Question, budget: Budget) -> Sampler:
    options, seed = call.options, call.options.seed
    pilot = Pilot(call.prepared, derived_seed(seed, "vegas"), budget, normals=False)
    with np.errstate(all="ignore"):
        centre = _centre(call)
        edges = _trained(pilot, centre) if pilot.size and budget.left >= 2**10 else None
    if edges is None:
        return replace(budget.charged(sobol(call, question)), method="vegas")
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
    count, gain = base, 0.0
    for _ in range(_MOST_PASSES):
        if pilot.budget.left < count:
            break
        x, bins, weights = grid.placed(edges, pilot.noise.uniform(pilot.size, count))
        values = pilot(x)
        points, _, elements = pilot.cells()
        rows = np.flatnonzero(centre[points, elements] == 0)
        logs = Aims.outside(rows, 0.0, 0.0).logs(values)
        hits = np.isfinite(logs).sum(axis=1)
        if not len(rows) or (hits.max() < _FEW_HITS and count < 16 * base):
            if not len(rows):
                return None
            count *= 4
            continue
        if not (logs := logs[hits > 0]).size:
            return None
        if power == 1:
            gain = _gain(logs, weights)
        power = _raised(power, logs, weights)
        shares = power * logs + weights
        shares = np.exp(shares - log_total(shares, 1)[:, None])
        edges = grid.refined(edges, bins, np.sqrt((shares * shares).sum(axis=0)))
        if power == 1 and not polish:
            break
        count = base * (polish.pop(0) if power == 1 else 1)
    return edges if gain > _WORTH or gain == 0 < power else None


def _raised(power: float, logs: Host, weights: Host) -> float:
    """The next power of |y|: as high as leaves enough of the points a say."""
    if power == 1:
        return power
    shares = power * np.where(np.isfinite(logs), logs, 0) + weights
    shares = np.exp(shares - shares.max(axis=1, keepdims=True)) * np.isfinite(logs)
    shares /= shares.sum(axis=1, keepdims=True)
    finite = np.where(shares > 0, logs, 0)
    deviations = finite - (shares * finite).sum(axis=1, keepdims=True)
    spread = math.sqrt((shares * deviations**2).sum(axis=1).max())
    return min(power + 2 / max(spread, 1e-9), 1.0)


def _gain(logs: Host, weights: Host) -> float:
    """The worst output's relative variance without the map, over the worst one's with it."""
    count = math.log(logs.shape[1])
    mean = log_total(logs + weights, 1) - count
    plain, mapped = (log_total(2 * logs + k * weights, 1) - count - 2 * mean for k in (1, 2))
    return float(np.expm1(plain.max()) / max(np.expm1(mapped.max()), 1e-12)) or 1e-12
