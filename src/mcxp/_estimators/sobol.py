"""Randomised quasi-Monte Carlo: a model on scrambled Sobol points."""

from __future__ import annotations

from .._random.samplers import Sobol, blocks_of
from .question import Question
from .running import Call


def sobol(call: Call, question: Question) -> Sobol:
    model, options = call.prepared.model, call.options
    blocks = blocks_of(lambda stream: model.inputs.draw(stream, model.point(0)), model.dtype)
    return Sobol.over(options.seed, blocks, options.limit)
