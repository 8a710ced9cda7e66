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

import numpy as np

from .._fusion import freeze
from .._model.model import Model
from .._random.samplers import Independent, Sampler
from .._random.samplers.base import NotFound
from .._random.samplers.blocks import Block, Symbols
from .._random.samplers.mixture import Steered
from .._random.samplers.sobol import COPIES
from .question import Question
from .running import Call
from .training.fitting import centred
from .training.pilot import Budget
from .training.refining import refined
from .training.search import found, runs_off
from .training.survey import Survey, surveyed
from .training.widening import limits, reach_at

_FEW_COORDINATES = 6  # up to which Sobol's points pay at an event's sharp edge
#: Shares of the wide normal, and of φ without and with outputs that are not rare.
_WIDE, _PLAIN, _SHARED = 0.1, 0.05, 0.35


def importance(call: Call, question: Question, budget: Budget) -> Sampler:
    with np.errstate(all="ignore"):
        return steered(call, surveyed(call, question, budget))


def steered(call: Call, survey: Survey | None) -> Sampler:
    """Steps 2 to 5."""
    seed = call.options.seed
    if survey is None or not len(survey.aims.rows):
        return Independent(seed, method="importance")
    pilot, aims = survey.pilot, survey.aims
    particles, scale = found(call, survey)
    if particles is None:
        return Independent(seed, method="importance", not_found=_not_found(call, survey))
    plain = _SHARED if survey.others else _PLAIN
    guard = centred(pilot.size, 1.0, max(scale, 1.5))
    guard = guard._replace(shares=np.array([plain, _WIDE]), cuts=pilot.cuts())
    mixture, particles = refined(pilot, aims, particles, guard, reach_at(scale))
    if runs_off(pilot, aims, particles):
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
