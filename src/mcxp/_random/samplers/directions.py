"""Sobol's direction numbers, from the table of Joe and Kuo (2008) that SciPy ships."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np

from ..._fusion import Host

BITS, MAX_DIMENSIONS = 32, 21201


def directions(dimensions: int) -> Host:
    """uint32 (dimension, bit), for at least `dimensions` if the table has them.

    A point's coordinate is the XOR of the numbers for the bits that are set in its index. Each is
    a binary fraction written backwards: its lowest bit is worth a half.
    """
    return _directions(64 if dimensions <= 64 else 1024 if dimensions <= 1024 else MAX_DIMENSIONS)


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
    backwards, places = np.zeros_like(m), np.arange(BITS)
    for bit in range(BITS):  # the number for bit k is m / 2**(k + 1)
        backwards |= ((m >> bit) & 1) << np.maximum(places - bit, 0)
    result = backwards.astype(np.uint32)
    result.flags.writeable = False
    return result
