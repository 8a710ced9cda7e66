"""Intervals whose errors are counted over independent copies of a set of dependent points.

Student's interval over the copies' means fails where the error sits in one cell of the points: at a
jump that nearly all copies pass on the same side, or in the far tail. An event that n points all
missed has a probability of up to -ln(1 - level) / n, and moves the mean by that times its size.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from .._fusion import Host
from . import quantiles
from .intervals import Summary

_WIDENING = 1.1  # of Student's interval, since stopping favours a spread that came out low


def by_copy(x: Host, copies: int, axis: int = -3) -> Host:
    """With `axis` split into replicates and their copies, and the copies moved to the front."""
    axis %= x.ndim
    split = x.reshape(*x.shape[:axis], -1, copies, *x.shape[axis + 1 :])
    return np.moveaxis(split, axis + 1, 0)


def over_copies(
    pooled: Summary,
    means: Host,
    confidence_level: float,
    largest: Host | float = 0.0,
    continuous: Host | bool = False,
    rounding: float = 0.0,
) -> Summary:
    """The summary of all copies' samples, with the error that their `means` (copy, ...) show.

    `pooled` treats the samples as independent. `largest` is about the farthest that a sample lay
    from the mean, if known. `continuous` marks outputs that are known to have no jumps.
    `rounding` is a relative error that all copies may share.
    """
    copies, n, spread = len(means), pooled.n, pooled.sd
    error = means.std(axis=0, ddof=1) / math.sqrt(copies)
    # For an output with two values this is their distance.
    jump = np.maximum(spread * np.sqrt(n * pooled.tail_weight + 3), largest)
    jump = np.where(pooled.exact, 1.0, jump)
    if np.any(continuous):
        jump = np.where(continuous, _within_a_cell(pooled, error, jump, copies), jump)
    t = _student(confidence_level, copies - 1)
    floor = rounding * (abs(pooled.value) + spread)
    half = _WIDENING * (t * error - math.log1p(-confidence_level) * jump / n) + floor
    # Copies that agree do not make the error zero: one sample on the other side would be this much.
    error = np.where(spread > 0, np.hypot(error, jump / n + floor / 2), 0.0)
    low, high = pooled.value - half, pooled.value + half
    low, high = (np.where(pooled.exact, np.clip(x, 0, 1), x) for x in (low, high))
    low, high = np.where(spread > 0, low, pooled.low), np.where(spread > 0, high, pooled.high)
    gain = np.log(2 * spread / np.sqrt(n) / half) / np.log(np.maximum(n / copies, 2))
    rate = np.clip(0.5 + 1.25 * np.nan_to_num(gain), 0.5, 1.5)
    return pooled._replace(
        sd=error * np.sqrt(n), low=low, high=high, spread=spread, rate=rate, floor=floor
    )


def _within_a_cell(pooled: Summary, error: Host, jump: Host, copies: int) -> Host:
    """How far a continuous output moves within one cell, as the copies' totals show.

    The allowance grows with the tail, whose last cell is skewed; it was fitted to the coverage on
    lognormal and Pareto outputs.
    """
    of_total = error * pooled.n / math.sqrt(copies)
    tail = np.log2(jump / pooled.sd)
    allowance = np.maximum(tail - 2, 0) * tail**2 / 28
    return np.minimum(jump, allowance * of_total)


@lru_cache(maxsize=64)
def _student(confidence_level: float, degrees: int) -> float:
    return float(quantiles.student(confidence_level, np.array(degrees)))
