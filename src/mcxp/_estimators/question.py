"""What a call asks about a model's outputs, and the runs that answer it."""

from __future__ import annotations

from dataclasses import dataclass

from .._accumulate.moments import Moments
from .._random.samplers import Sampler
from .._run.follow import Goal, State
from .running import Call


@dataclass(frozen=True)
class Question:
    """The outputs' means."""


MEANS = Question()


def answer(call: Call, points: Sampler, question: Question, goal: Goal) -> State:
    """The state of the last run."""
    prepared = call.prepared
    outputs = prepared.outputs
    if points.stream(prepared.model.dtype).weight() is not None:
        outputs = tuple(o._replace(boolean=False, binary=False, constant=False) for o in outputs)
    sums = Moments.around(outputs, prepared.typical, call.options.omit, call.factor)
    return call.follow(call.run(points, sums), goal)
