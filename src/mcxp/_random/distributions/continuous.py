"""The built-in distributions. Each turns a stream's words into one traced draw."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import _checks as check
from ..._fusion import F32, I64, Array, DType, kernel
from ..base import Distribution, Shape, checked_shape, numbers
from ..normal import standard_normal
from ..stream import Stream
from .inverse_cdf import InverseCDF, atoms

_MAX_COMPARED = 16  # values of a Choice; more are found through a table


def _as(dtype: DType, *values: Array) -> list[Array]:
    return [np.asarray(x, dtype) for x in values]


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
        self._require(self.low < self.high, "low must be below high")
        self._require(
            self.high / 2 - self.low / 2 < 2.0**1023, "its width is beyond a float's range"
        )

    def draw(self, stream: Stream) -> Array:
        low, high, width = _as(stream.dtype, self.low, self.high, self.high - self.low)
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
        self._require(self.sd >= 0, "sd must not be negative")

    def draw(self, stream: Stream) -> Array:
        return standard_normal(stream).op("muladd", self.sd, self.mean)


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
        given = {name: value for name, value in given.items() if value is not None}
        if list(given) not in (["mean", "sd"], ["mu", "sigma"]):
            raise TypeError(
                f"LogNormal got {' and '.join(given) or 'no parameters'}; give mean and sd "
                "(of the values), or mu and sigma (of their logarithm)"
            )
        self._define(shape, **given)
        if "mean" in given:
            self._require(self.mean > 0, "mean must be above 0")
            self._require(self.sd >= 0, "sd must not be negative")
            variance = np.log1p((self.sd / self.mean) ** 2)
            self._set(mu=np.log(self.mean) - variance / 2, sigma=np.sqrt(variance))
        self._require(self.sigma >= 0, "sigma must not be negative")

    def draw(self, stream: Stream) -> Array:
        return np.exp(standard_normal(stream).op("muladd", self.sigma, self.mu))


class Exponential(Distribution):
    """Exponential with the given `mean`, which is 1 / rate.

    Examples
    --------
    >>> Exponential(mean=5)
    Exponential(mean=5.0)
    """

    mean: Array

    def __init__(self, *, mean: Any = 1.0, shape: Shape = None) -> None:
        self._define(shape, mean=mean)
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
        ordered = (self.low <= self.mode) & (self.mode <= self.high) & (self.low < self.high)
        self._require(ordered, "give low ≤ mode ≤ high, with low below high")

    def draw(self, stream: Stream) -> Array:
        width = self.high - self.low
        low, high, width, peak = _as(
            stream.dtype, self.low, self.high, width, (self.mode - self.low) / width
        )
        u = stream.uniform()
        rising = u < peak
        reach = width * np.sqrt(np.where(rising, u * peak, (1 - u) * (1 - peak)))
        return np.where(rising, low + reach, high - reach)


class Bernoulli(Distribution):
    """The integer 1 with probability `p`, else 0.

    Examples
    --------
    >>> Bernoulli(0.01, shape=5)
    Bernoulli(p=0.01, shape=(5,))
    """

    p: Array

    def __init__(self, p: Any, *, shape: Shape = None) -> None:
        self._define(shape, p=p)
        self._require((self.p >= 0) & (self.p <= 1), "p must be from 0 to 1; for 5% give 0.05")

    def draw(self, stream: Stream) -> Array:
        return (stream.precise_uniform() < self.p).astype(float).op("whole", dtype=I64)


class Choice(Distribution):
    """One of `values` (numbers, or rows of numbers), with probabilities `p` or equally likely.

    Examples
    --------
    >>> Choice([0, 5, 30], p=[0.7, 0.2, 0.1])
    Choice(values=[0, 5, 30], p=[0.7, 0.2, 0.1])
    """

    values: Array
    p: Array
    _draws: tuple[int, ...]
    _table: InverseCDF | None

    def __init__(self, values: Any, p: Any = None, *, shape: Shape = None) -> None:
        array = np.array(values)
        if array.dtype.kind not in "biuf" or array.ndim == 0:
            raise TypeError(
                f"values={check.show(values)} must be a sequence of numbers; "
                "for labels, choose among codes such as range(3)"
            )
        numbers("values", array)
        array = array.astype({"f": float, "b": bool}.get(array.dtype.kind, np.int64))
        weights = np.full(len(array), 1 / len(array)) if p is None else numbers("p", p)
        draws, parameters = checked_shape(shape, ()), {"values": array, "p": weights}
        self._set(shape=draws + array.shape[1:], parameters=parameters, _draws=draws, **parameters)
        self._require(weights.shape == array.shape[:1], "p must have one entry for each value")
        self._require(weights >= 0, "p must not be negative")
        total = weights.sum()
        self._require(abs(total - 1) < 1e-6, f"p sums to {total:g}, not 1; divide it by its sum")
        searched = p is not None and len(array) > _MAX_COMPARED
        self._set(_table=InverseCDF([atoms(np.arange(len(array)), weights)]) if searched else None)

    def _index(self, u: Array) -> Array:
        """The chosen position, as a float."""
        if self._table is not None:
            return self._table(u)
        if len(self.p) > _MAX_COMPARED:
            return np.floor(u * len(self.p))
        ends = np.cumsum(self.p)
        return sum((np.where(u > end, 1.0, 0.0) for end in ends[:-1] / ends[-1]), 0 * u)

    def draw(self, stream: Stream) -> Array:
        index = self._index(stream.with_shape(self._draws).precise_uniform()).op("whole", dtype=I64)
        if row := self.values.shape[1:]:
            index = index[(..., *[None] * len(row))] * math.prod(row) + kernel.elements(row)
        if self.values.dtype == I64 and abs(self.values).max() < 2**51:
            as_floats = kernel.table(self.values.astype(float))
            return kernel.lookup(as_floats, index).op("whole", dtype=I64)
        values = self.values.astype(stream.dtype) if self.values.dtype.kind == "f" else self.values
        return kernel.lookup(kernel.table(values), index)


class MultivariateNormal(Distribution):
    """Jointly normal values with a vector `mean` and a covariance matrix `cov`.

    Examples
    --------
    >>> MultivariateNormal([0, 0], [[1, 0.5], [0.5, 2]]).shape
    (2,)
    """

    mean: Array
    cov: Array
    _root: Array

    def __init__(self, mean: Any, cov: Any, *, shape: Shape = None) -> None:
        mean, cov = numbers("mean", mean), numbers("cov", cov)
        parameters = {"mean": mean, "cov": cov}
        self._set(shape=checked_shape(shape, ()) + mean.shape, parameters=parameters, **parameters)
        matching = mean.ndim == 1 and cov.shape == 2 * mean.shape
        self._require(matching, "mean must have d values and cov the shape (d, d)")
        # Work on correlations, so that variables of any size get the same tolerance.
        sd = np.sqrt(abs(np.diag(cov)))
        unit = np.where(sd > 0, sd, 1.0)
        correlation = cov / np.outer(unit, unit)
        self._require(abs(correlation - correlation.T) < 1e-6, "cov must be symmetric")
        spectrum, vectors = np.linalg.eigh(correlation)
        self._require(
            spectrum[0] >= -1e-8 * max(spectrum[-1], 1),
            f"cov is not positive semidefinite (its correlations have the eigenvalue "
            f"{spectrum[0]:.3g}); check that they are consistent with each other",
        )
        # The symmetric root is unique, so it is the same with any linear algebra library.
        kept = np.where(spectrum > 1e-14 * spectrum[-1], spectrum, 0.0)
        self._set(_root=(vectors * np.sqrt(kept)) @ vectors.T * sd)

    def draw(self, stream: Stream) -> Array:
        root, mean = _as(stream.dtype, self._root, self.mean)
        return standard_normal(stream) @ root + mean
