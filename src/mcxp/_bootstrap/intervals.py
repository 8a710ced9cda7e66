"""Confidence intervals from replicates. Equations are Efron and Tibshirani's (1993)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .._lazy import cached_property
from .._stats.quantiles import normal, student
from .._stats.ranks import linear_quantile
from .jackknife import Jackknife

ALTERNATIVES = ("two-sided", "less", "greater")
_TIE = 1e-9  # standard errors within which a replicate equals the observed value
_ROUNDING = 8 * np.finfo(float).eps


class Studentized(NamedTuple):
    """The observed values' standard error, and replicates (value, resample) with their own.

    ``limits`` (value, end) keep the interval within the statistic's range.
    """

    error: Array
    values: Array
    errors: Array
    limits: Array


@dataclass(frozen=True)
class Replicates:
    """``observed`` has an entry, and ``values`` a row, for each of the statistic's values."""

    observed: Array
    values: Array
    standard_error: Array
    studentized: Studentized | None = None
    jackknifed: Jackknife | Callable[[], Jackknife] | None = None  # of all outputs; ours are `own`
    own: slice | None = None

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

    def select(self, own: slice) -> Replicates:
        before = self.own.start if self.own else 0
        return replace(
            self,
            observed=self.observed[own],
            values=self.values[own],
            standard_error=self.standard_error[own],
            studentized=self.studentized and Studentized(*(x[own] for x in self.studentized)),
            own=slice(before + own.start, before + own.stop),
        )

    def jackknife(self) -> Jackknife:
        if self.jackknifed is None:
            return Jackknife.undefined(len(self.observed))
        found = self.jackknifed() if callable(self.jackknifed) else self.jackknifed
        return Jackknife(*(x[self.own or slice(None)] for x in found))

    @property
    def acceleration(self) -> Array:
        return self.jackknife().acceleration

    @cached_property
    def t(self) -> Array:
        """A resample with no spread of its own has an infinite t."""
        assert self.studentized is not None
        difference, errors = (
            self.studentized.values - self.observed[:, None],
            self.studentized.errors,
        )
        with np.errstate(all="ignore"):
            t = difference / np.where(errors > self.tie, errors, 0.0)
        return np.where(abs(difference) <= self.tie, 0.0, t)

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


def _adjusted(r: Replicates, critical: Array, acceleration: Array) -> Array:
    """(14.10) and (14.14). A value whose replicates all lie to one side gets no adjustment."""
    share = r.share_below
    sound = (share > 0) & (share < 1)
    bias = np.array([normal(p) for p in np.where(sound, share, 0.5).tolist()])[:, None]
    z = bias + np.multiply.outer(critical, [-1, 1])
    shrink = 1 - np.where(sound & np.isfinite(acceleration), acceleration, 0)[:, None] * z
    adjusted = bias + z / np.maximum(shrink, 1e-9)
    levels = [math.erfc(-x / math.sqrt(2)) / 2 for x in adjusted.ravel().tolist()]
    return _quantiles(r.values, np.reshape(levels, (-1, 2)))


def _expanded(r: Replicates, alpha: float) -> Array:
    """BCa with t's quantile for z, widened by as much as resampling narrows a small sample."""
    _, acceleration, degrees, narrowness = r.jackknife()
    t = np.sign(0.5 - alpha) * student(
        abs(1 - 2 * alpha), np.where(degrees > 0, np.minimum(degrees, 1e9), 1e9)
    )
    return _adjusted(r, t / np.where(narrowness > 0, narrowness, 1), acceleration)


def _studentized(r: Replicates, alpha: float) -> Array:
    """(12.22)."""
    assert r.studentized is not None
    with np.errstate(all="ignore"):
        reach = _quantiles(r.t, np.array([1 - alpha, alpha]))
        reach = np.where(np.isinf(reach), reach, r.studentized.error[:, None] * reach)
    return np.clip(r.observed[:, None] - reach, *r.studentized.limits.T[..., None])


#: Each method gives the ends (value, end) that leave `alpha` in either tail.
METHODS: dict[str, Callable[[Replicates, float], Array]] = {
    "percentile": _percentile,
    "basic": _basic,
    "normal": _normal,
    "bc": lambda r, alpha: _adjusted(r, -normal(alpha), np.zeros(1)),
    "bca": lambda r, alpha: _adjusted(r, -normal(alpha), r.acceleration),
    "expanded": _expanded,
    "studentized": _studentized,
}


def sound_method(r: Replicates, method: str) -> tuple[str, str | None]:
    """`method` or, if it is undefined for all that varies, the nearest that is not, and why."""
    varies = r.standard_error > 0
    if method in ("bc", "bca", "expanded"):
        share = r.share_below
        if not (varies := varies & (share > 0) & (share < 1)).any():
            return "percentile", "the replicates do not lie on both sides of the observed value"
    if method in ("bca", "expanded") and not np.isfinite(r.acceleration[varies]).any():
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


def pvalue(r: Replicates, method: str, null: float, alternative: str, least: float) -> float:
    """One less the highest level at which a lone value's interval leaves out `null`."""

    def excludes(p: float) -> bool:
        low, high = interval(r, method, 1 - p, alternative)
        return bool(null < low[0] or null > high[0])

    inside, outside = least, 1 - 1e-9
    if excludes(inside):
        return least
    if not excludes(outside):
        return 1.0
    while outside > inside * (1 + 1e-9):
        middle = math.sqrt(inside * outside)
        inside, outside = (inside, middle) if excludes(middle) else (middle, outside)
    return outside
