"""From the name of a method to its sampler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

from .. import _checks as check
from .._random.samplers import Sampler
from .._random.samplers.mixture import Steered
from .._run.progress import Interrupted
from .auto import auto
from .importance import importance, unsteered
from .question import Question
from .running import Call
from .sobol import sobol
from .training.pilot import Budget, OutOfTime
from .vegas import vegas

SAMPLERS: dict[str, Callable[[Call, Question, Budget], Sampler]] = {
    "mc": lambda call, question, budget: call.independent,
    "sobol": sobol,
    "importance": importance,
    "vegas": vegas,
    "auto": auto,
}
_MOST = 2**22  # evaluations in one method's pilots


class Recipe(TypedDict):
    """What makes a sampler again, whatever the limit and tolerance of the call that resumes."""

    method: str
    budget: int
    spent: int


def sampler_for(call: Call, question: Question) -> Sampler:
    """Pilots take at most half of the call's samples, and stop at its deadline.

    With a checkpoint they ignore the deadline, since the same sampler must be made again.
    """
    options = call.options
    method, parts = options.method, 6 if options.method == "auto" else 2
    budget = Budget(min(options.limit // parts, _MOST), None)
    if method == "mc":
        return call.independent
    if stored := _stored(call):
        method, budget.most = stored["method"], stored["budget"]
    budget.deadline = None if options.checkpoint else options.deadline
    try:
        sampler = SAMPLERS[method](call, question, budget)
    except OutOfTime:
        sampler = call.independent
    except KeyboardInterrupt:
        raise Interrupted from None
    if isinstance(sampler, Steered) and (names := unsteered(call.prepared.model, sampler)):
        warning = (
            f"Importance sampling cannot steer all the draws of {check.show(names)}. A part of an "
            "event that those alone bring about, and that plain samples would not meet, is missing "
            "from the estimate and its interval. To steer them, make them an input with a shape."
        )
        check.warn(warning, check.McxpWarning)
    spent = stored["spent"] if stored else budget.total
    recipe = Recipe(method=sampler.method, budget=budget.most, spent=spent)
    return replace(sampler, spent=spent, recipe=recipe)


def _stored(call: Call) -> Recipe | None:
    options = call.options
    match options.saved and options.saved.identity.get("training"):
        case {"method": str(method), "budget": int(budget), "spent": int(spent)}:
            fits = 0 <= budget <= _MOST and 0 <= spent < options.limit
            if fits and method in SAMPLERS and options.method in (method, "auto"):
                return Recipe(method=method, budget=budget, spent=spent)
    return None
