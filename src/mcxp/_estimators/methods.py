"""From the name of a method to its sampler."""

from __future__ import annotations

from .._random.samplers import Sampler
from .question import Question
from .running import Call


def sampler_for(call: Call, question: Question) -> Sampler:
    return call.independent
