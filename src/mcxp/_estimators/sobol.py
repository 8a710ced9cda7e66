"""Randomised quasi-Monte Carlo: a model on scrambled Sobol points."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from .._random.samplers import Sobol, blocks_of
from .question import Question
from .rotating import best_rotations
from .running import Call
from .training.pilot import Budget, OutOfTime


def sobol(call: Call, question: Question, budget: Budget | None = None) -> Sobol:
    """By default, pilots have a budget of half the run."""
    model, options = call.prepared.model, call.options
    budget = budget or Budget(options.limit // 2, None)
    blocks = blocks_of(lambda stream: model.inputs.draw(stream, model.point(0)), model.dtype)
    points = Sobol.over(options.seed, blocks, options.limit)
    vectors = [b for b in blocks if b.normal and b.size > 1 and (b.name, b.shape) in points.first]
    before = budget.spent
    with suppress(OutOfTime):
        points = replace(points, rotations=best_rotations(call, points, vectors, budget))
    return replace(points, spent=budget.spent - before)
