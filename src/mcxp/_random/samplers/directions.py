"""Sobol's direction numbers, from the table of Joe and Kuo (2008) that SciPy ships."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np

from ..._fusion import U64, Host
from ..philox import philox
from ..stream import stream_of

BITS, MAX_DIMENSIONS = 32, 21201


def directions(dimensions: int) -> Host:
    """Binary fractions as uint32 (dimension, bit).

    A point's coordinate is the XOR of the numbers for the bits that are set in its index.
    """
    tier = 64 if dimensions <= 64 else 1024 if dimensions <= 1024 else MAX_DIMENSIONS
    return _directions(tier)[:dimensions]


def scrambled(seed: int, dimensions: int) -> Host:
    """The same, where each digit also flips a random choice of those after it.

    That is Matoušek's linear scrambling, which keeps the points as even as they were.
    """
    counter, name, key = (np.array([x], U64) for x in (0, stream_of("\0matrices"), seed))
    words = philox(np.arange(dimensions * BITS // 4, dtype=U64), counter, name, key)
    random = np.stack(words, axis=1).astype(np.uint32).reshape(dimensions, BITS)
    numbers, result = directions(dimensions), np.zeros_like(random)
    for place in range(BITS):
        flipped = (random[:, place, None] | 2**31) >> (BITS - 1 - place)
        result ^= ((numbers >> place) & 1) * flipped
    result.flags.writeable = False
    return result


@cache
def _directions(dimensions: int) -> Host:
    source = files("scipy") / "stats" / "_sobol_direction_numbers.npz"
    with source.open("rb") as file, np.load(file) as table:
        polynomial, initial = table["poly"][:dimensions], table["vinit"][:dimensions]
    degree, rows = np.frexp(polynomial)[1] - 1, np.arange(dimensions)
    m = np.ones((dimensions, BITS), np.int64)
    m[1:, : initial.shape[1]] = initial[1:]
    for k in range(1, BITS):  # Bratley and Fox's recurrence
        new = m[rows, np.maximum(k - degree, 0)]
        for j in range(1, min(k, degree.max()) + 1):
            coefficient = (j <= degree) & (polynomial >> np.maximum(degree - j, 0))
            new ^= coefficient * (m[:, k - j] << j)
        m[:, k] = np.where((degree > 0) & (k >= degree), new, m[:, k])
    result = (m << np.arange(BITS)[::-1]).astype(np.uint32)  # bit k has m / 2**(k + 1)
    result.flags.writeable = False
    return result
