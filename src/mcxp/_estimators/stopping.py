"""When a run may stop, how many samples that will take, and why it did not get there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .._stats.moments import FIRST_CHECK, MAX_TAIL_WEIGHT, WIDENING, Summary
from .._stats.quantiles import critical

PATIENCE = 10**8  # samples after which a number that has not varied is given up on


def unvaried(summary: Summary) -> Array:
    return np.isinf(summary.high)


def heavy(summary: Summary) -> Array:
    return summary.tail_weight > MAX_TAIL_WEIGHT


@dataclass(frozen=True)
class Tolerance:
    """A bound of ``max(atol, rtol * |value|)`` on an interval's half-width."""

    atol: float
    rtol: float
    confidence_level: float

    @classmethod
    def of(cls, atol: Any, rtol: Any, confidence_level: float) -> Tolerance | None:
        if atol is None and rtol is None:
            return None
        bounds = [
            0.0 if x is None else check.positive(name, x, or_zero=True)
            for name, x in (("atol", atol), ("rtol", rtol))
        ]
        if not any(bounds):
            raise ValueError(
                f"atol={atol} and rtol={rtol} can never be met; make one of them above 0"
            )
        return cls(bounds[0], bounds[1], confidence_level)

    def bound(self, value: Array) -> Array:
        return np.maximum(self.atol, self.rtol * abs(value))

    def met(self, summary: Summary) -> Array:
        return (summary.half_width <= self.bound(summary.value)) & ~heavy(summary)

    def settled(self, summary: Summary) -> Array:
        """Where more samples are not needed, or would not help."""
        return self.met(summary) | (unvaried(summary) & (summary.n >= PATIENCE))

    def needed(self, summaries: Sequence[Summary], n: int) -> float:
        """The samples at which every value would be settled, by the estimates from `n`."""
        with np.errstate(all="ignore"):
            each = [
                np.nan_to_num(self._needed(s) * n / s.n, nan=math.inf, posinf=math.inf)
                for s in summaries
            ]
        return max(FIRST_CHECK, *(float(x.max()) for x in each))

    def _needed(self, summary: Summary) -> Array:
        z, bound = critical(self.confidence_level), self.bound(summary.value)
        plain = np.where(summary.sd > 0, (z * summary.sd / bound) ** 2, 0.0)
        if summary.boolean:
            # The exact interval is wider than the normal one by a term in 1 / n.
            excess = summary.n * summary.half_width - z * summary.sd * np.sqrt(summary.n)
            extra = np.where(excess > 0, excess / bound, 0.0)
            return (np.sqrt(plain) / 2 + np.sqrt(plain / 4 + extra)) ** 2
        kurtosis, n = summary.tail_weight * summary.n, plain
        for _ in range(8):
            n = np.sqrt(n * plain) * (1 + WIDENING * np.fmin(kurtosis / n, MAX_TAIL_WEIGHT))
        return np.where(unvaried(summary), PATIENCE, np.maximum(n, kurtosis / MAX_TAIL_WEIGHT))

    def advice(self, summaries: Sequence[Summary], n: int) -> str:
        """What it would take to meet the tolerance."""
        unmet = [(s, ~self.met(s)) for s in summaries]
        if not self.atol and any(s.boolean and (s.value[where] == 0).any() for s, where in unmet):
            return (
                f"The event was never seen, so rtol cannot be met before n is far above {n:,}; "
                "raise max_n, or give atol to accept an upper bound."
            )
        needed = self.needed(summaries, n)
        cost = (
            f"It would need about n = {needed:.2g}"
            if needed < math.inf
            else "No n is known to suffice"
        )
        if not self.atol and any(((s.low <= 0) & (s.high >= 0))[where].any() for s, where in unmet):
            return f"{cost}. The mean may be zero, which rtol alone can never meet; give atol."
        return f"{cost}; raise the limit or loosen the tolerance."


def verdict(
    summaries: Sequence[Summary], n: int, ended: str, tolerance: Tolerance | None
) -> tuple[str, str | None]:
    """The reason for stopping and, unless the run converged, a warning.

    `ended` is what ended the sampling: "limit", "settled", "max_time" or "interrupted". Summaries
    have the axes (replicate, point, element); a doubt counts if most replicates share it.
    """

    def mostly(doubt: Any) -> bool:
        return any((doubt(s).mean(axis=0) > 0.5).any() for s in summaries)

    cut_short = ended in ("max_time", "interrupted")
    if tolerance and not cut_short and all(tolerance.met(s).all() for s in summaries):
        return "tolerance", None
    advice = tolerance.advice(summaries, n) if tolerance else ""
    if cut_short:
        return ended, f"The run stopped at {ended} after {n:,} samples. {advice}"
    if mostly(unvaried):
        return "no_variation", (
            f"An output showed no variation in {n:,} samples, so its error is unknown: it is "
            "constant, or depends on an event too rare to have been seen, which would need n far "
            f"above {n:,}."
        )
    if (tolerance or n >= FIRST_CHECK) and mostly(heavy):
        weight = max(float(s.tail_weight.max()) for s in summaries)
        return "heavy_tails", (
            f"An output has heavy tails: a few of its {n:,} samples carry much of its variance, "
            "so the interval may be too narrow. If the variance is finite, n = "
            f"{n * weight / MAX_TAIL_WEIGHT:.2g} or more is needed to trust it; if not, use "
            f"quantile(). {advice}"
        )
    if tolerance is None:
        return "n", None
    return "max_n", f"The run reached max_n={n:,} before its tolerance. {advice}"
