"""The first step of importance sampling: which parts of the outputs need steering."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from ..._sizes import power_of_two
from ..._statistic.formula import inputs_of
from ..._statistic.streamed import Graph
from ..question import Question
from ..running import Call
from .aims import Aims, surprises
from .chains import Chains
from .particles import (
    climbed,
)
from .pilot import Budget, Pilot, derived_seed, middle, ordinary, spread_out
from .widening import NEAR, tried

PARTICLES, MOST_CLIMBS = 2048, 4
_SURVEY_SCALE = 3.5


class Survey(NamedTuple):
    """The `aims` that need steering, whether `others` do not, and the plain draws that told."""

    pilot: Pilot
    aims: Aims
    others: bool
    centre: Host
    z: Host
    plain: Host


def particle_count(budget: Budget) -> int:
    return power_of_two(budget.most / 64, 16, PARTICLES)


def surveyed(call: Call, question: Question, budget: Budget) -> Survey | None:
    """None means that there is nothing to steer, or no budget for it."""
    prepared, count, tails = call.prepared, particle_count(budget), question.tails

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
    for row in quantiles[spread_out(len(quantiles), 2 * MOST_CLIMBS)]:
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
