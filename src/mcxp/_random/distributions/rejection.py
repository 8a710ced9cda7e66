"""The loops of samplers that try again, or that only some samples need."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._fusion import I64, Array, kernel
from ..stream import Stream

_MAX_TRIES = 100  # each succeeds with a probability above 0.7, so all fail less than once in 10**52


def until_accepted(stream: Stream, attempt: Callable[[Stream], tuple[Array, Array]]) -> Array:
    """The first accepted value. `attempt` gives a value and its verdict.

    The first try takes the sampler's own coordinates, and later ones are pseudo-random.
    """

    def again(k: Array, value: Array, accepted: Array) -> list[Array]:
        return list(attempt(stream.plain().part("again").in_pass(k, _MAX_TRIES)))

    first, until = list(attempt(stream)), lambda value, accepted: accepted
    return kernel.repeat(first, again, _MAX_TRIES, until, typical=1)[0][0]


def where_needed(needed: Array, compute: Callable[[Array], Array], u: Array, other: Array) -> Array:
    """``np.where(needed, compute(u), other)``, but `compute` is skipped if no sample needs it."""
    start, once = np.where(needed, u, other), needed.astype(I64)
    return kernel.repeat([start], lambda _, u: [compute(u)], once, typical=1)[0][0]
