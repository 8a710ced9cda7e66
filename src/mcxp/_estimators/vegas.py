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
from .training.passes import FEW_POINTS, Pass, Witnesses, effective
from .training.pilot import Budget, Pilot, derived_seed, middle, ordinary

_POINTS, _MOST_PASSES = 2**12, 24
_POLISH = (1, 2)  # the sizes of the last passes, once the power is 1 and the map has settled
#: A pass grows, up to `_LARGEST` times, to have these hits and these points with a say.
_FEW_HITS, _ENOUGH, _LARGEST = 32, 800.0, 32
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
    edges = tried = grid.even(pilot.size)
    budget, witnesses, polish = pilot.budget, Witnesses(), list(_POLISH)
    base = power_of_two(budget.most / 16, 64, _POINTS * min(max(pilot.size // 8, 1), 4))
    # On few axes a long first pass is cheap, and can meet a small peak that lies apart.
    count = power_of_two(min(2**17 / pilot.size**2, budget.most / 8), 2 * base, 2**17)
    power, evenness, gain, aims = 0.0, 0.0, math.inf, None
    for _ in range(_MOST_PASSES):
        if budget.left < count:
            break
        points = grid.placed(edges, pilot.noise.uniform(pilot.size, count))
        values = pilot(points.x)
        aims = aims or _aims(pilot, centre, values)
        found = Pass(points, aims.logs(values))
        hits = np.isfinite(found.logs).sum(axis=1).max(initial=0)
        if len(aims.rows) and hits < _FEW_HITS and 4 * count <= _LARGEST * base:
            count *= 4
            continue
        if not hits:
            break
        gain = found.gain() if power == 1 else gain
        fit, power = effective(found.shares(power)) / count, found.raised(power)
        terms = found.terms(power)
        before, evenness = evenness, effective(terms) / count

        bins, starved = witnesses.starved(edges, found, power, terms)
        witnesses.keep(found, terms)
        if whole := starved.sum() < 0.2 * terms.sum():
            tried = edges
        bins, terms = np.hstack([points.bins, bins]), np.append(terms, starved)
        edges = grid.refined(edges, bins, terms, effective(terms**2) > FEW_POINTS)

        improving = evenness <= 0.3 and evenness >= 1.5 * before
        settled = power == 1 and whole and not improving and evenness * count > _ENOUGH / 2
        if settled and not polish:
            return edges if gain > _WORTH else None
        # Several peaks leave few points on any, and their shares would then drift apart.
        needed = _ENOUGH / (evenness if power == 1 else fit)
        needed = max(needed, base * polish.pop(0)) if settled else needed
        count = power_of_two(needed, base, max(min(_LARGEST * base, budget.left // 4), base))
    return tried if power and gain > _WORTH else None  # the last map that lost nothing


def _aims(pilot: Pilot, centre: Host, plain: Host) -> Aims:
    """Every output, but for one that stays near a centre other than 0."""
    points, _, elements = pilot.cells()
    own = centre[points, elements]
    aims = Aims.outside(np.arange(len(own)), own, own)
    return aims.only((own == 0) | ~aims.common(plain))
