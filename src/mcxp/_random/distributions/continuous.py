"""Continuous distributions whose draws are a formula of one uniform or normal."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._fusion import F32, Array, DType, Traced
from ..base import Distribution, Shape
from ..stream import Stream


def in_dtype(dtype: DType, *values: Array) -> list[Array]:
    return [x.astype(dtype) if isinstance(x, Traced) else np.asarray(x, dtype) for x in values]


def one_form(family: str, given: dict[str, Any], *forms: list[str], hint: str) -> dict[str, Any]:
    """The parameters that were given, which must make up one of `forms`."""
    given = {name: value for name, value in given.items() if value is not None}
    if list(given) not in forms:
        raise TypeError(f"{family} got {' and '.join(given) or 'no parameters'}; give {hint}")
    return given


class Uniform(Distribution):
    """Uniform between `low` and `high`.

    Examples
    --------
    >>> Uniform(0, 2, shape=3)
    Uniform(low=0.0, high=2.0, shape=(3,))
    """

    low: Array
    high: Array

    def __init__(self, low: Any = 0.0, high: Any = 1.0, *, shape: Shape = None) -> None:
        self._define(shape, low=low, high=high)

    def _prepare(self) -> None:
        # A range that depends on other inputs may close up, as from 0 to a count.
        wide = self.low < self.high if self._scope is None else self.low <= self.high
        self._require(wide, "low must be below high")
        self._require(
            self.high / 2 - self.low / 2 < 2.0**1023, "its width is beyond a float's range"
        )

    def draw(self, stream: Stream) -> Array:
        low, high, width = in_dtype(stream.dtype, self.low, self.high, self.high - self.low)
        x = stream.uniform() * width + low
        if stream.dtype == F32:  # rounding would reach the ends once in ten million draws
            return np.clip(x, np.nextafter(low, high), np.nextafter(high, low))
        return x


class Normal(Distribution):
    """Normal with `mean` and standard deviation `sd`.

    Examples
    --------
    >>> Normal([10, 20], 2).shape
    (2,)
    """

    mean: Array
    sd: Array

    def __init__(self, mean: Any = 0.0, sd: Any = 1.0, *, shape: Shape = None) -> None:
        self._define(shape, mean=mean, sd=sd)

    def _prepare(self) -> None:
        self._require(self.sd >= 0, "sd must not be negative")

    def draw(self, stream: Stream) -> Array:
        return stream.normal().op("muladd", self.sd, self.mean)


class LogNormal(Distribution):
    """Lognormal, by its own `mean` and `sd`, or by those of its logarithm, `mu` and `sigma`.

    Examples
    --------
    >>> round(float(LogNormal(mean=50, sd=20).sigma), 4)
    0.3853
    """

    mean: Array
    sd: Array
    mu: Array
    sigma: Array

    def __init__(
        self,
        *,
        mean: Any = None,
        sd: Any = None,
        mu: Any = None,
        sigma: Any = None,
        shape: Shape = None,
    ) -> None:
        given = {"mean": mean, "sd": sd, "mu": mu, "sigma": sigma}
        hint = "mean and sd (of the values), or mu and sigma (of their logarithm)"
        given = one_form("LogNormal", given, ["mean", "sd"], ["mu", "sigma"], hint=hint)
        self._define(shape, **given)

    def _prepare(self) -> None:
        if "mean" in self.parameters:
            self._require(self.mean > 0, "mean must be above 0")
            self._require(self.sd >= 0, "sd must not be negative")
            variance = np.log1p((self.sd / self.mean) ** 2)
            self._set(mu=np.log(self.mean) - variance / 2, sigma=np.sqrt(variance))
        self._require(self.sigma >= 0, "sigma must not be negative")

    def draw(self, stream: Stream) -> Array:
        return np.exp(stream.normal().op("muladd", self.sigma, self.mu))


class Exponential(Distribution):
    """Exponential with the given `mean`, which is 1 / rate.

    Examples
    --------
    >>> Exponential(mean=5)
    Exponential(mean=5.0)
    """

    mean: Array
    direction = -1

    def __init__(self, *, mean: Any = 1.0, shape: Shape = None) -> None:
        self._define(shape, mean=mean)

    def _prepare(self) -> None:
        self._require(self.mean > 0, "mean must be above 0")

    def draw(self, stream: Stream) -> Array:
        return stream.uniform().op("log_positive").op("multiply", -self.mean)


class Triangular(Distribution):
    """Triangular from `low` to `high`, most likely at `mode`.

    Examples
    --------
    >>> Triangular(1, 2, 6)
    Triangular(low=1.0, mode=2.0, high=6.0)
    """

    low: Array
    mode: Array
    high: Array

    def __init__(self, low: Any, mode: Any, high: Any, *, shape: Shape = None) -> None:
        self._define(shape, low=low, mode=mode, high=high)

    def _prepare(self) -> None:
        ordered = (self.low <= self.mode) & (self.mode <= self.high) & (self.low < self.high)
        self._require(ordered, "give low ≤ mode ≤ high, with low below high")

    def draw(self, stream: Stream) -> Array:
        width = self.high - self.low
        low, high, width, peak = in_dtype(
            stream.dtype, self.low, self.high, width, (self.mode - self.low) / width
        )
        u = stream.uniform()
        rising = u < peak
        reach = width * np.sqrt(np.where(rising, u * peak, (1 - u) * (1 - peak)))
        return np.where(rising, low + reach, high - reach)


class Weibull(Distribution):
    """Weibull with the shape parameter `k` and a `scale`.

    Examples
    --------
    >>> Weibull(1.5, 1000)
    Weibull(k=1.5, scale=1000.0)
    """

    k: Array
    scale: Array

    def __init__(self, k: Any, scale: Any = 1.0, *, shape: Shape = None) -> None:
        self._define(shape, k=k, scale=scale)

    def _prepare(self) -> None:
        self._require(self.k > 0, "k must be above 0")
        self._require(self.scale > 0, "scale must be above 0")

    def draw(self, stream: Stream) -> Array:
        exponential = -np.log1p(-stream.precise_uniform())
        x = np.exp(exponential.op("log_positive") * (1 / self.k)) * self.scale
        return x.astype(stream.dtype)
