"""From the name of a method to its sampler."""

from __future__ import annotations

from collections.abc import Callable

from .._random.samplers import Sampler
from .question import Question
from .running import Call
from .sobol import sobol

#: A method may run pilots, whose evaluations must leave room within ``call.options.limit``.
SAMPLERS: dict[str, Callable[[Call, Question], Sampler]] = {
    "mc": lambda call, question: call.independent,
    "sobol": sobol,
}


def sampler_for(call: Call, question: Question) -> Sampler:
    return SAMPLERS[call.options.method](call, question)
