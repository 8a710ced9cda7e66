"""The gamma distribution, and those that are made of gammas.

With fixed shape parameters a draw is an inverse CDF. With random ones it is found by rejection.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._fusion import Array, Macro
from ..base import Distribution, Shape
from ..scope import traced
from ..stream import Stream
from . import smooth
from .continuous import one_form
from .inverse_cdf import InverseCDF
from .rejection import until_accepted


def log_unit_gamma(stream: Stream, k: Array) -> Array:
    """The logarithm of a gamma with mean 1 (Marsaglia and Tsang, ACM TOMS 26, 2000)."""
    k = traced(k)
    small = k < 1  # drawn as a gamma of shape k + 1, times a uniform's k-th root
    d = np.where(small, k + 1, k) - 1 / 3
    c = 1 / np.sqrt(9 * d)

    def attempt(stream: Stream) -> tuple[Array, Array]:
        z, u = stream.part("normal").normal().astype(float), stream.part("test").precise_uniform()
        t = c * z
        log_cube = 3 * np.log1p(t)
        # The series keeps the precision that a large d would magnify away.
        series = -0.75 * (t * t) ** 2 * (1 - t * (0.8 - t * (2 / 3)))
        bound = d * np.where(abs(t) < 1e-3, series, log_cube - t * (3 - t * (1.5 - t)))
        return log_cube, (u.op("log_positive") < bound) | ~(k > 0) | (k == np.inf)

    root = stream.part("root").precise_uniform().op("log_positive") / k
    return until_accepted(stream, attempt) + np.log(d / k) + np.where(small, root, 0.0)


@Macro
def _from_logit(logit: Array) -> Array:
    odds = np.exp(-abs(logit))
    nearer = odds / (1 + odds)
    return np.where(logit < 0, nearer, 1 - nearer)


class _OfGammas(Distribution):
    _table: InverseCDF | None

    def _tabulate(self, quantile: Callable[..., Array], *shapes: Array) -> None:
        table = smooth.table(quantile, *shapes) if smooth.can_tabulate(*shapes) else None
        self._set(_table=table, direction=int(table is not None))


class Gamma(_OfGammas):
    """Gamma, by its `mean` and `sd`, or by its shape parameter `k` and its `scale`.

    Examples
    --------
    >>> float(Gamma(mean=20, sd=4).k)
    25.0
    """

    mean: Array
    sd: Array
    k: Array
    scale: Array

    def __init__(
        self,
        *,
        mean: Any = None,
        sd: Any = None,
        k: Any = None,
        scale: Any = None,
        shape: Shape = None,
    ) -> None:
        scale = 1.0 if scale is None and k is not None else scale
        given = {"mean": mean, "sd": sd, "k": k, "scale": scale}
        hint = "mean and sd, or k and scale"
        self._define(shape, **one_form("Gamma", given, ["mean", "sd"], ["k", "scale"], hint=hint))

    def _prepare(self) -> None:
        for name, value in self.parameters.items():
            self._require(value > 0, f"{name} must be above 0")
        if "mean" in self.parameters:
            self._set(k=(self.mean / self.sd) ** 2, scale=self.sd * (self.sd / self.mean))
        self._tabulate(smooth.log_gamma, self.k)

    def draw(self, stream: Stream) -> Array:
        table = self._table
        log_x = table(stream.precise_uniform()) if table else log_unit_gamma(stream, self.k)
        return (np.exp(log_x) * (self.k * self.scale)).astype(stream.dtype)


class Beta(_OfGammas):
    """Beta on 0 to 1, with the mean a / (a + b).

    Examples
    --------
    >>> Beta(2, 5)
    Beta(a=2.0, b=5.0)
    """

    a: Array
    b: Array

    def __init__(self, a: Any, b: Any, *, shape: Shape = None) -> None:
        self._define(shape, a=a, b=b)

    def _prepare(self) -> None:
        self._require((self.a > 0) & (self.b > 0), "a and b must be above 0")
        self._tabulate(smooth.logit_beta, self.a, self.b)

    def _fraction(self, stream: Stream) -> Array:
        if self._table is not None:
            logit = self._table(stream.precise_uniform())
        else:
            logit = log_unit_gamma(stream.part("a"), self.a) + np.log(self.a / self.b)
            logit = logit - log_unit_gamma(stream.part("b"), self.b)
        return _from_logit(logit)

    def draw(self, stream: Stream) -> Array:
        return self._fraction(stream).astype(stream.dtype)


class PERT(Beta):
    """A beta from `low` to `high`, most likely at `mode`, with the mean (low + 4 mode + high) / 6.

    Examples
    --------
    >>> PERT(2, 5, 14)
    PERT(low=2.0, mode=5.0, high=14.0)
    """

    low: Array
    mode: Array
    high: Array

    def __init__(self, low: Any, mode: Any, high: Any, *, shape: Shape = None) -> None:
        self._define(shape, low=low, mode=mode, high=high)

    def _prepare(self) -> None:
        self._require((self.low <= self.mode) & (self.mode <= self.high), "give low ≤ mode ≤ high")
        width = self.high - self.low
        peak = (self.mode - self.low) / np.where(width > 0, width, 1.0)
        self._set(a=1 + 4 * peak, b=5 - 4 * peak)
        self._tabulate(smooth.logit_beta, self.a, self.b)

    def draw(self, stream: Stream) -> Array:
        x = self._fraction(stream).op("muladd", self.high - self.low, self.low)
        return np.minimum(x, self.high).astype(stream.dtype)


class StudentT(_OfGammas):
    """Student's t with `df` degrees of freedom, times `scale`, plus `loc`.

    Examples
    --------
    >>> StudentT(4)
    StudentT(df=4.0, loc=0.0, scale=1.0)
    """

    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, *, shape: Shape = None) -> None:
        self._define(shape, df=df, loc=loc, scale=scale)

    def _prepare(self) -> None:
        self._require(self.df > 0, "df must be above 0")
        self._require(self.scale >= 0, "scale must not be negative")
        self._tabulate(smooth.asinh_t, self.df)

    def draw(self, stream: Stream) -> Array:
        if self._table is not None:
            t = np.sinh(self._table(stream.precise_uniform()))
        else:
            t = np.exp(-0.5 * log_unit_gamma(stream.part("size"), self.df / 2)) * stream.normal()
        return t.op("muladd", self.scale, self.loc).astype(stream.dtype)
