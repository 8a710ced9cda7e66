"""Estimates with their intervals, for a probability and for a mean."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import Host
from . import quantiles

#: The first sample count at which a tolerance is checked.
FIRST_CHECK = 2**16
#: The most that h = Σ(y - ȳ)⁴ / (Σ(y - ȳ)²)² may be for a run to converge, and the widening per h.
MAX_TAIL_WEIGHT, WIDENING = 0.008, 50.0


class Summary(NamedTuple):
    """Arrays of one shape. ``tail_weight`` is h. ``exact`` marks a probability, whose h is 0.

    The standard error is ``sd / √n``. Unless the points are independent and unweighted, that makes
    ``sd`` differ from the output's own, which is then ``spread``. Where errors are counted over
    copies, the interval narrows about as n to the power of minus ``rate``, down to the ``floor``
    that rounding sets.
    """

    n: Host
    value: Host
    sd: Host
    low: Host
    high: Host
    tail_weight: Host
    exact: Host
    spread: Host | None = None
    rate: Host | None = None
    floor: Host | None = None

    def times(self, factor: float) -> Summary:
        if factor == 1:
            return self
        low, high = (self.low, self.high) if factor > 0 else (self.high, self.low)
        return self._replace(
            value=factor * self.value,
            sd=abs(factor) * self.sd,
            low=factor * low,
            high=factor * high,
            spread=None if self.spread is None else abs(factor) * self.spread,
            floor=None if self.floor is None else abs(factor) * self.floor,
        )

    def where(self, chosen: Host, other: Summary) -> Summary:
        """This summary where `chosen` holds, and `other` elsewhere."""
        pairs = zip(self._fields, self, other, strict=True)
        return self._replace(
            **{k: np.where(chosen, a, b) for k, a, b in pairs if a is not None and b is not None}
        )

    @property
    def half_width(self) -> Host:
        return np.maximum(self.high - self.value, self.value - self.low)


def probability(n: Host, hits: Host, confidence_level: float) -> Summary:
    sd = np.sqrt(hits * (n - hits) / (n * np.maximum(n - 1, 1)))
    low, high = quantiles.clopper_pearson(hits, n, confidence_level)
    return Summary(n, hits / n, sd, low, high, np.zeros_like(n), np.ones(n.shape, bool))


def mean(n: Host, powers: Host, shift: Host, scale: Host, confidence_level: float) -> Summary:
    """From the sums of the powers 1 to 4 of (y - shift) · scale."""
    first, second, third, fourth = powers / n
    variance = second - first**2
    variance = np.where(variance > 1e-13 * second, variance, 0.0)  # the rest is rounding
    central = fourth - first * (4 * third - first * (6 * second - 3 * first**2))
    weight = np.where(variance > 0, np.clip(central / variance / variance / n, 0, 1), 0.0)
    sd = np.sqrt(variance * n / np.maximum(n - 1, 1)) / scale
    # Stopping favours samples that missed the tail, and the widening repairs that. It was fitted
    # for small h, from the first check on, so it is capped and fades in.
    widening = WIDENING * np.minimum(weight, MAX_TAIL_WEIGHT) * np.minimum(n / FIRST_CHECK, 1)
    half = quantiles.student(confidence_level, n - 1) * sd / np.sqrt(n) * (1 + widening)
    # Outputs that never varied say nothing of what a rarer event would add.
    half = np.where(variance > 0, half, np.inf)
    value = shift + first / scale
    return Summary(n, value, sd, value - half, value + half, weight, np.zeros(n.shape, bool))
