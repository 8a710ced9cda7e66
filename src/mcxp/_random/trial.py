"""A small fixed batch of draws, far tails included, on which a model is tried before a run."""

from __future__ import annotations

import hashlib
import math
from functools import lru_cache

import numpy as np

from .._fusion import U64, Array, DType, Host, Node, Traced, evaluator, freeze
from .base import Distribution
from .stream import Stream


class _NeedsMore(Exception):
    """A distribution asked for a second stream."""


class _GivenWords(Stream):
    def named(self, name: str) -> Stream:
        raise _NeedsMore

    def words(self, blocks: int = 1) -> list[Array]:
        size = math.prod(self.shape)
        return [
            Traced(Node("input", U64, attr=k % 4, size=size), self.shape) for k in range(4 * blocks)
        ]


@lru_cache(maxsize=256)
def trial_draws(name: str, distribution: Distribution, dtype: DType, rows: int) -> Host | None:
    """Read-only draws. The first half are ordinary, and the rest reach out to one in 10**9.

    A distribution that takes more than its words from the stream has none.
    """
    try:
        draw = distribution.draw(_GivenWords(0, name, distribution.shape, dtype))
    except _NeedsMore:
        return None
    if not isinstance(draw, Traced):
        return None
    code, values = freeze([draw.node])
    if any(step.op in ("job", "row") for step in code.steps):
        return None
    size = max(step.size for step in code.steps if step.op == "input")
    # These decide where sums are centred, and so their last bits: a hash never changes.
    noise = hashlib.shake_128(name.encode()).digest(20 * rows * size)
    *words, shape = np.frombuffer(noise, "<u4").astype(U64).reshape(5, rows, size)
    tail = (words[0] | 2**31) >> (shape % 30)
    words[0][rows // 2 :] = np.where(shape >> 31 == 0, tail, tail ^ 0xFFFF_FFFF)[rows // 2 :]
    (draws,) = evaluator(code, values)(dict(enumerate(words)))
    draws = np.ascontiguousarray(draws).reshape(rows, *distribution.shape)
    draws.flags.writeable = False
    return draws
