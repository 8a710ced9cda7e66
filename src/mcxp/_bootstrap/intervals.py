"""Confidence intervals from replicates. Equations are Efron and Tibshirani's (1993)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .._stats.quantiles import normal
from .._stats.ranks import linear_quantile

ALTERNATIVES = ("two-sided", "less", "greater")
_TIE = 1e-9  # standard errors within which a replicate equals the observed value
_ROUNDING = 8 * np.finfo(float).eps


class Studentized(NamedTuple):
    """The standard error of the observed values, and that of each replicate."""

    observed: Array
    replicates: Array


@dataclass(frozen=True)
class Replicates:
    """``observed`` has an entry, and ``values`` a row, for each of the statistic's values."""

    observed: Array
    values: Array
    standard_error: Array
    acceleration: Array | None = None
    studentized: Studentized | None = None

    @classmethod
    def of(cls, observed: Array, values: Array) -> Replicates:
        deviations = values - values[:, :1]
        reach = abs(deviations).max(axis=1)
        varies = reach > _ROUNDING * abs(values[:, 0])
        unit = np.where(varies, reach, 1.0)  # squares of any size stay in range
        return cls(
            observed,
            values,
            np.where(varies, (deviations / unit[:, None]).std(axis=1, ddof=1) * unit, 0.0),
        )

    def select(self, rows: slice) -> Replicates:
        acceleration = None if self.acceleration is None else self.acceleration[rows]
        studentized = self.studentized and Studentized(*(x[rows] for x in self.studentized))
        return Replicates(
            self.observed[rows],
            self.values[rows],
            self.standard_error[rows],
            acceleration,
            studentized,
        )

    @property
    def tie(self) -> Array:
        return (_TIE * self.standard_error + _ROUNDING * abs(self.observed))[:, None]

    @cached_property
    def share_below(self) -> Array:
        """The share of replicates below the observed value. Ties count half."""
        difference, tie = self.values - self.observed[:, None], self.tie
        counts = (difference < -tie).sum(axis=1) + (difference <= tie).sum(axis=1)
        return counts / (2 * difference.shape[1])


def _quantiles(values: Array, levels: Array) -> Array:
    """Linear quantiles of each row of `values`, at levels (row or 1, end)."""
    ordered, rows = np.sort(values), np.arange(len(values))[:, None]
    return linear_quantile(lambda rank: ordered[rows, rank], levels, values.shape[1])


def _percentile(r: Replicates, alpha: float) -> Array:
    return _quantiles(r.values, np.array([alpha, 1 - alpha]))


def _basic(r: Replicates, alpha: float) -> Array:
    return 2 * r.observed[:, None] - _percentile(r, alpha)[:, ::-1]


def _normal(r: Replicates, alpha: float) -> Array:
    return r.observed[:, None] + r.standard_error[:, None] * [normal(alpha), -normal(alpha)]


def _adjusted(r: Replicates, alpha: float, acceleration: Array) -> Array:
    """(14.10) and (14.14). A value whose replicates all lie to one side gets no adjustment."""
    share = r.share_below
    sound = (share > 0) & (share < 1)
    bias = np.array([normal(p) for p in np.where(sound, share, 0.5).tolist()])[:, None]
    z = bias + [normal(alpha), -normal(alpha)]  # noqa: RUF005
    shrink = 1 - np.where(sound & np.isfinite(acceleration), acceleration, 0)[:, None] * z
    adjusted = bias + z / np.maximum(shrink, 1e-9)
    levels = [math.erfc(-x / math.sqrt(2)) / 2 for x in adjusted.ravel().tolist()]
    return _quantiles(r.values, np.reshape(levels, (-1, 2)))


def _studentized(r: Replicates, alpha: float) -> Array:
    """(12.22). A resample with no spread of its own has an infinite t."""
    assert r.studentized is not None
    difference, errors = r.values - r.observed[:, None], r.studentized.replicates
    with np.errstate(all="ignore"):
        t = np.where(
            abs(difference) <= r.tie, 0.0, difference / np.where(errors > r.tie, errors, 0.0)
        )
        reach = _quantiles(t, np.array([1 - alpha, alpha]))
        return r.observed[:, None] - np.where(
            np.isinf(reach), reach, r.studentized.observed[:, None] * reach
        )


#: Each method gives the ends (value, end) that leave `alpha` in either tail.
METHODS: dict[str, Callable[[Replicates, float], Array]] = {
    "percentile": _percentile,
    "basic": _basic,
    "normal": _normal,
    "bc": lambda r, alpha: _adjusted(r, alpha, np.zeros(1)),
    "bca": lambda r, alpha: _adjusted(r, alpha, r.acceleration),
    "studentized": _studentized,
}


def sound_method(r: Replicates, method: str) -> tuple[str, str | None]:
    """`method` or, if it is undefined for all that varies, the nearest that is not, and why."""
    varies = r.standard_error > 0
    if method in ("bc", "bca"):
        share = r.share_below
        if not (varies := varies & (share > 0) & (share < 1)).any():
            return "percentile", "the replicates do not lie on both sides of the observed value"
    if method == "bca" and (
        r.acceleration is None or not np.isfinite(r.acceleration[varies]).any()
    ):
        return "bc", "the jackknife values do not vary or are not finite"
    return method, None


def interval(
    r: Replicates, method: str, confidence_level: float, alternative: str
) -> tuple[Array, Array]:
    alpha = (1 - confidence_level) / (2 if alternative == "two-sided" else 1)
    constant = (r.standard_error == 0) & (
        abs(r.values[:, 0] - r.observed) <= 1e-12 * abs(r.observed)
    )
    low, high = np.where(constant[:, None], r.observed[:, None], METHODS[method](r, alpha)).T
    return (
        np.full_like(low, -np.inf) if alternative == "less" else low,
        np.full_like(high, np.inf) if alternative == "greater" else high,
    )
