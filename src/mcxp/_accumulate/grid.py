"""Bins that a kernel finds by arithmetic alone."""

from __future__ import annotations

from functools import cache

import numpy as np

from .._fusion import F64, I64, U64, Host, Macro, Traced, tnp

_ONE = int(np.float64(1).view(np.int64))
_BITS, _DOUBLINGS = 8, 6
_HALF = _DOUBLINGS << _BITS
#: The bins of `spread_index`.
SPREAD_BINS = 2 * _HALF


@Macro
def spread_index(t: Traced) -> Traced:
    """The bin of any number t, where bins hold their lower edges.

    They are 1/256 wide up to |t| = 1. Then an octave of 1 + |t| has 128 of them up to 8, 64 up to
    2⁷, 32 up to 2¹⁵, and so on to 2⁶³. A float's bits are nearly its logarithm, and are read twice.
    """
    size = tnp.fmin(abs(t) + 1.0, 2.0**63 * (1 - 2.0**-53))
    below = t < 0
    octaves = (size.op("float_bits", dtype=I64) - _ONE) >> 6
    octaves = tnp.maximum(tnp.where(below, octaves - 1, octaves), 0)
    again = octaves.astype(U64).op("unit", dtype=F64).op("muladd", 64.0, 1.0)
    distance = (again.op("float_bits", dtype=I64) - _ONE) >> (52 - _BITS)
    return tnp.where(below, (_HALF - 1) - distance, _HALF + distance)


@cache
def spread_edges() -> Host:
    """The edges in t. The outermost bins also hold all that lies beyond."""
    octaves = (_ONE + (np.arange(_HALF + 1) << (52 - _BITS))).view(np.float64) - 1
    whole = np.floor(octaves)
    outwards = np.ldexp(1 + (octaves - whole), whole.astype(int)) - 1
    edges = np.concatenate([-outwards[:0:-1], outwards])
    edges.flags.writeable = False
    return edges
