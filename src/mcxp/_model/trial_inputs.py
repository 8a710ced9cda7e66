"""The small fixed batch on which a model is tried."""

from __future__ import annotations

import math
from dataclasses import replace

from .._backends import HOST
from .._fusion import Host
from .._random.samplers import Independent
from .._random.trial import trial_draws
from .drawing import Drawn
from .inputs import Key
from .jobs import Task
from .model import Model

_LONGEST = 2**20  # steps of a process, since no deadline stops a trial
_HUGE = 2**18  # elements in one sample


def trial_inputs(model: Model, point: int = 0, times: int = 1) -> dict[Key, Host]:
    """Ordinary draws and then, where inputs allow it, as many from the tails.

    Their number is no axis's length.
    """
    elements = sum(math.prod(d.shape) for d in model.random.values())
    half = 4 if not model.vectorized else 23 * times if elements < 2000 else 3
    if not model.inputs.dependent and elements < _HUGE:
        found = {k: trial_draws(k, d, model.dtype, 2 * half) for k, d in model.random.items()}
        if all(x is not None for x in found.values()):
            return found  # type: ignore[return-value]
    rows = 2 * half if elements < _HUGE else 2
    model = replace(model, inputs=replace(model.inputs, longest=_LONGEST))
    return Drawn(HOST, model.draws(Independent(0), point), model.dtype)(Task(0, rows, range(1)))[0]
