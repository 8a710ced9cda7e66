"""When a run may stop, and how many samples that will take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .. import _checks as check
from .._fusion import Host
from .._messages import arg, say
from .intervals import FIRST_CHECK, MAX_TAIL_WEIGHT, WIDENING, Summary
from .quantiles import critical


class Rule(Protocol):
    @property
    def confidence_level(self) -> float: ...

    def settled(self, summary: Summary) -> Host:
        """Where more samples are not needed, or would not help."""

    def needed(self, summaries: Sequence[Summary], n: int) -> float:
        """The samples at which every value would be settled, by the estimates from `n`."""


def unvaried(summary: Summary) -> Host:
    return np.isinf(summary.high) & (summary.sd == 0)


def unbounded(summary: Summary) -> Host:
    """Where an output has varied, but too few samples bear on a value to bound it."""
    with np.errstate(invalid="ignore"):
        return ~np.isfinite(summary.half_width) & ~unvaried(summary)


def patience(summary: Summary) -> float:
    """The samples after which a number that has not varied is given up on.

    The points of a sweep share them, so that one constant point does not hold up the rest.
    """
    return max(10**8 // summary.n.shape[-2], 10**6)


def given_up(summary: Summary) -> Host:
    return (unvaried(summary) | np.isinf(summary.sd)) & (summary.n >= patience(summary))


def heavy(summary: Summary) -> Host:
    """Where a few samples carry much of the variance.

    In a small sample h is large for any distribution, so there the kurtosis n · h must be too.
    """
    kurtosis = summary.n * summary.tail_weight
    return (summary.tail_weight > MAX_TAIL_WEIGHT) & (kurtosis > np.minimum(8 + summary.n / 4, 80))


@dataclass(frozen=True)
class Tolerance:
    """A bound of ``max(atol, rtol * |value|)`` on an interval's half-width."""

    atol: float
    rtol: float
    confidence_level: float

    @classmethod
    def of(cls, atol: Any, rtol: Any, confidence_level: float) -> Tolerance | None:
        given = {name: x for name, x in (("atol", atol), ("rtol", rtol)) if x is not None}
        if not given:
            return None
        bounds = {name: check.positive(name, x, or_zero=True) for name, x in given.items()}
        if not any(bounds.values()):
            raise ValueError(say(arg(*given.popitem()), " can never be met; make it above 0"))
        return cls(bounds.get("atol", 0.0), bounds.get("rtol", 0.0), confidence_level)

    def bound(self, value: Host | float) -> Host:
        return np.maximum(self.atol, self.rtol * np.abs(value))

    def met(self, summary: Summary) -> Host:
        return (summary.half_width <= self.bound(summary.value)) & ~heavy(summary)

    def past_rounding(self, summary: Summary) -> Host:
        """Where rounding has become most of the error, and alone exceeds the bound."""
        if summary.floor is None:
            return np.zeros(summary.n.shape, bool)
        return (summary.floor > self.bound(summary.value)) & (
            summary.half_width < 2 * summary.floor
        )

    def settled(self, summary: Summary) -> Host:
        return self.met(summary) | given_up(summary) | self.past_rounding(summary)

    def needed(self, summaries: Sequence[Summary], n: int) -> float:
        with np.errstate(all="ignore"):
            each = [
                np.nan_to_num(self.needed_for(s) * n / s.n, nan=math.inf, posinf=math.inf)
                for s in summaries
            ]
        # Where errors are counted over copies, `n` may be that of one copy.
        least = FIRST_CHECK if summaries[0].rate is None else n
        return max(least, *(float(x.max()) for x in each))

    def needed_for(self, summary: Summary) -> Host:
        """For each value, the count of samples like `summary.n` at which it would be met."""
        z, bound = critical(self.confidence_level), self.bound(summary.value)
        if summary.rate is not None:
            n = summary.n * (summary.half_width / bound) ** (1 / summary.rate)
            n = np.maximum(n, summary.tail_weight * summary.n / MAX_TAIL_WEIGHT)
            return np.where(unvaried(summary), patience(summary), n)
        plain = np.where(summary.sd > 0, (z * summary.sd / bound) ** 2, 0.0)
        # The exact interval is wider than the normal one by a term in 1 / n.
        excess = summary.n * summary.half_width - z * summary.sd * np.sqrt(summary.n)
        extra = np.where(excess > 0, excess / bound, 0.0)
        exact = (np.sqrt(plain) / 2 + np.sqrt(plain / 4 + extra)) ** 2
        if summary.exact.all():
            return exact
        kurtosis, n = summary.tail_weight * summary.n, plain
        for _ in range(8):
            n = np.sqrt(n * plain) * (1 + WIDENING * np.fmin(kurtosis / n, MAX_TAIL_WEIGHT))
        n = np.where(
            unvaried(summary), patience(summary), np.maximum(n, kurtosis / MAX_TAIL_WEIGHT)
        )
        return np.where(summary.exact, exact, n)
