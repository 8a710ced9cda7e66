"""Quantiles from order statistics."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._fusion import Host


def linear_quantile(at: Callable[[Host], Host], p: Host | float, n: Host | int) -> Host:
    """NumPy's linear quantile of n values, of which ``at(rank)`` gives the sorted ones, from 0.

    An infinite neighbour is returned as it is.
    """
    place = np.multiply(p, n - 1)
    low, high = at(np.floor(place).astype(np.int64)), at(np.ceil(place).astype(np.int64))
    with np.errstate(invalid="ignore"):
        between = low + (high - low) * (place % 1)
    return np.where(np.isinf(low), low, np.where(np.isinf(high), high, between))
