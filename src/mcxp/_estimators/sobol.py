"""Randomised quasi-Monte Carlo: a model on scrambled Sobol points."""

from __future__ import annotations

from dataclasses import replace

from .._random.samplers import Sobol, blocks_of
from .question import Question
from .rotating import best_rotations
from .running import Call


def sobol(call: Call, question: Question) -> Sobol:
    model, options = call.prepared.model, call.options
    blocks = blocks_of(lambda stream: model.inputs.draw(stream, model.point(0)), model.dtype)
    points = Sobol.over(options.seed, blocks, options.limit)
    vectors = [b for b in blocks if b.normal and b.size > 1 and (b.name, b.shape) in points.first]
    rotations, spent = best_rotations(call, points, vectors)
    return replace(points, rotations=rotations, spent=spent)
