"""Counts: Bernoulli, Poisson and binomial."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..._fusion import I64, U64, Array, Macro, Traced, kernel, polynomial
from ..base import Distribution, Shape
from ..scope import traced
from ..stream import Stream
from .inverse_cdf import InverseCDF, atoms
from .rejection import until_accepted, where_needed

MAX_COUNT = 10**15  # so that a count is a whole float with room to spare
TOSSES = 64  # in a word
_SEARCHED, _LONGEST_SEARCH = 64.0, 200  # the mean below which masses are added up from zero
_NEARLY_NORMAL = 1e6  # a binomial's variance from which an expansion gives its quantile

# Where the Poisson's CDF, continued between integers, has the normal score z, and w = z / √mean,
# x = mean + z √mean + z² A(w) + B(w) + C(w) / mean (Temme's form, as in Giles, ACM TOMS 42, 2016).
# These are least-squares fits for means from 64, good to 10**-8 of a tail or to 10**-14.
# fmt: off
_A = (0.1666666633, -0.013888878809, 0.0037037369718, -0.0013310390667, 0.00055720343268,
      -0.0002569036773, 0.00013510830102, -7.2028619532e-05, 1.3821542876e-05, -3.7949047423e-06,
      5.3729129704e-05, -3.5470911304e-05, -2.4830227302e-05, 1.6185106493e-05)
_B = (0.33333337564, -0.027777916349, 0.0086426469054, -0.0035263751534, 0.0016684509838,
      -0.00085928518889, 0.00046653592595, -0.00027343388291, -4.4749218432e-05, 5.8779603948e-05)
_C = (-0.0197643961, 0.017293047464, -0.012782873378, 0.0092061122176, -0.0074978604541,
      0.0053615533311)
# fmt: on


def _searched(u: Array, used: Array, first: Array, ratio: Callable[[Array], Array]) -> Array:
    """Where `used`, the count at which masses add up to `u`. Mass k + 1 is `ratio`(k) of mass k."""

    def subtract_next(k: Array, left: Array, mass: Array) -> list[Array]:
        mass = mass * ratio(k.astype(float))
        return [left - mass, mass]

    # Rounding must not leave the masses' total short of u.
    left = np.where(used, u * (1 - 5e-14) - first, 0.0)
    state, found = [left, np.broadcast_to(first, left.shape)], lambda left, mass: ~(left > 0)
    return kernel.repeat(state, subtract_next, _LONGEST_SEARCH, found, typical=30)[1].astype(float)


@Macro
def _large_poisson(u: Array, mean: Array) -> Array:
    z, root = u.op("ndtri_inside"), np.sqrt(mean)
    inverse = 1 / root
    w = z * inverse
    small = z * z * polynomial(w, _A) + polynomial(w, _B) + polynomial(w, _C) * inverse * inverse
    whole = np.floor(mean)
    return whole + np.floor(z * root + small + (mean - whole))


def poisson(stream: Stream, mean: Any) -> Array:
    """A Poisson count, as a float: the inverse CDF of one uniform, for any traced mean."""
    u, mean = stream.precise_uniform(), traced(mean)
    small = _searched(u, mean < _SEARCHED, np.exp(-mean), lambda k: mean * (1 / (k + 1)))
    return where_needed(mean >= _SEARCHED, lambda u: _large_poisson(u, mean), u, small)


@Macro
def _large_binomial(u: Array, n: Array, p: Array) -> Array:
    """The Cornish–Fisher expansion, corrected for continuity."""
    z, pq = u.op("ndtri_inside"), p * (1 - p)
    sd, whole = np.sqrt(n * pq), np.floor(n * p)
    skew = (2 + 2 * p + (1 - 2 * p) * z * z) / 6
    third = z * (14 * pq - 2 - (1 + 2 * pq) * z * z) / (72 * sd)
    return whole + np.floor(sd * z + skew + third + (n * p - whole))


def _stirling_rest(k: Array) -> Array:
    """log k! less Stirling's formula for Γ(k + 1)."""
    inverse = 1 / (k + 1)
    return inverse * polynomial(inverse * inverse, (1 / 12, -1 / 360, 1 / 1260))


@Macro
def _binomial_try(u: Array, v: Array, n: Array, p: Array) -> tuple[Array, Array]:
    """Transformed rejection, for p ≤ ½ (Hörmann, J. Stat. Comput. Simul. 46, 1993)."""
    sd, mode = np.sqrt(n * p * (1 - p)), np.floor((n + 1) * p)
    b = 1.15 + 2.53 * sd
    a = 0.0248 * b + 0.01 * p - 0.0873
    steep = 1 / (0.5 - abs(u - 0.5))
    k = np.floor((2 * a * steep + b) * (u - 0.5) + n * p + 0.5)
    height = v * (2.83 + 5.1 / b) * sd / (a * steep * steep + b)
    away, rest = k - mode, n - mode
    log_mass = (  # over the mode's
        away * (p * (n - k + 1) / ((1 - p) * (k + 1))).op("log_positive")
        - (mode + 0.5) * np.log1p(away / (mode + 1))
        - (rest + 0.5) * np.log1p(-away / (rest + 1))
        + (_stirling_rest(mode) + _stirling_rest(rest) - _stirling_rest(k) - _stirling_rest(n - k))
    )
    return k, (k >= 0) & (k <= n) & (height.op("log_positive") <= log_mass)


def binomial(stream: Stream, n: Any, p: Any) -> Array:
    """A binomial count, as a float, for any traced `n` and `p`."""
    n, p, u = traced(n).astype(float), traced(p).astype(float), stream.precise_uniform()
    mirrored = p > 0.5
    p, u = np.where(mirrored, 1 - p, p), np.where(mirrored, 1 - u, u)
    small, large, odds = n * p < _SEARCHED, n * p * (1 - p) > _NEARLY_NORMAL, p / (1 - p)
    between = (n * p >= _SEARCHED) & ~large
    x = _searched(u, small, np.exp(n * np.log1p(-p)), lambda k: (n - k) * odds * (1 / (k + 1)))
    x = where_needed(large, lambda u: _large_binomial(u, n, p), u, x)

    def by_rejection(first: Array) -> Array:
        def attempt(source: Stream) -> tuple[Array, Array]:
            u = first if source is stream else source.precise_uniform()
            k, accepted = _binomial_try(u, source.part("test").precise_uniform(), n, p)
            return k, accepted | ~between

        return until_accepted(stream, attempt)

    x = np.minimum(where_needed(between, by_rejection, u, x), n)
    return np.where(mirrored, n - x, x)


def tosses(stream: Stream, p: Any) -> Array:
    """A word whose 64 bits are each 1 with the probability `p`, from a pseudo-random stream.

    Each bit compares a uniform with `p`, one binary digit at a time. A random word settles half of
    the open bits, so about ten serve for all 64, and one does for a fair coin.
    """
    none = kernel.literal(0, U64)

    def next_digit(k: Array, ones: Array, open_: Array, rest: Array) -> list[Array]:
        word, digit = stream.in_pass(k, TOSSES).bits(), rest >= 0.5
        ones = np.where(digit, ones | (open_ & ~word), ones)
        return [ones, open_ & np.where(digit, word, ~word), 2 * rest - np.where(digit, 1.0, 0.0)]

    start = [np.broadcast_to(x, stream.shape) for x in (none, ~none, traced(p))]
    settled = lambda ones, open_, rest: (open_ == none) | ~(rest > 0)
    return kernel.repeat(start, next_digit, TOSSES, settled, typical=8)[0][0]


def _table(mean: float, most: float, ratio: Callable[[Array], Array]) -> InverseCDF:
    """From the ratios of each mass to the one before, outwards from the mean."""
    reach, middle = 10 * math.sqrt(min(mean, most - mean)) + 30, math.floor(mean)
    k = np.arange(max(0, math.ceil(mean - reach)), min(most, mean + reach) + 0.5, dtype=float)
    k = k[k <= most]
    above, below = k[k >= middle][:-1], k[k < middle][::-1]
    masses = np.concatenate([np.cumprod(1 / ratio(below))[::-1], [1], np.cumprod(ratio(above))])
    return InverseCDF([atoms(k, masses)])


@lru_cache(maxsize=256)
def _poisson_table(mean: float) -> InverseCDF:
    return _table(mean, math.inf, lambda k: mean / (k + 1))


@lru_cache(maxsize=256)
def _binomial_table(n: float, p: float) -> InverseCDF:
    with np.errstate(divide="ignore"):
        return _table(n * p, n, lambda k: (n - k) * p / ((k + 1) * (1 - p)))


class Bernoulli(Distribution):
    """The integer 1 with probability `p`, else 0.

    Examples
    --------
    >>> Bernoulli(0.01, shape=5)
    Bernoulli(p=0.01, shape=(5,))
    """

    p: Array
    direction, binary = -1, True

    def __init__(self, p: Any, *, shape: Shape = None) -> None:
        self._define(shape, p=p)

    def _prepare(self) -> None:
        self._require((self.p >= 0) & (self.p <= 1), "p must be from 0 to 1; for 5% give 0.05")

    def draw(self, stream: Stream) -> Array:
        return (stream.precise_uniform() < self.p).astype(float).op("whole", dtype=I64)


class Poisson(Distribution):
    """The number of independent events, of which there are `mean` on average.

    Examples
    --------
    >>> Poisson("rate")
    Poisson(mean='rate')
    """

    mean: Array

    def __init__(self, mean: Any, *, shape: Shape = None) -> None:
        self._define(shape, mean=mean)

    def _prepare(self) -> None:
        self._require(self.mean >= 0, "mean must not be negative")
        self._require(self.mean <= MAX_COUNT, f"mean is past the limit of {MAX_COUNT:.0e}")

    def draw(self, stream: Stream) -> Array:
        if self._scope is not None or self.mean.ndim:  # one formula serves a whole sweep
            x = poisson(stream, self.mean)
        elif self.mean < _SEARCHED:
            x = _poisson_table(float(self.mean))(stream.precise_uniform())
        else:
            x = _large_poisson(stream.precise_uniform(), traced(self.mean))
        return x.op("whole", dtype=I64)


class Binomial(Distribution):
    """The number of successes in `n` independent trials, each with the probability `p`.

    Examples
    --------
    >>> Binomial(20, 0.3)
    Binomial(n=20.0, p=0.3)
    """

    n: Array
    p: Array

    def __init__(self, n: Any, p: Any, *, shape: Shape = None) -> None:
        self._define(shape, n=n, p=p)

    def _prepare(self) -> None:
        self._require(
            (self.n >= 0) & (np.floor(self.n) == self.n), "n must be whole, and 0 or more"
        )
        self._require(self.n <= MAX_COUNT, f"n is past the limit of {MAX_COUNT:.0e}")
        self._require((self.p >= 0) & (self.p <= 1), "p must be from 0 to 1; for 5% give 0.05")
        varies = any(isinstance(x, Traced) or x.ndim for x in (self.n, self.p))
        self._set(direction=int(not varies))

    def draw(self, stream: Stream) -> Array:
        if not self.direction:
            x = binomial(stream, self.n, self.p)
        elif self.n * self.p * (1 - self.p) > _NEARLY_NORMAL:
            x = _large_binomial(stream.precise_uniform(), traced(self.n), traced(self.p))
        else:
            x = _binomial_table(float(self.n), float(self.p))(stream.precise_uniform())
        return x.op("whole", dtype=I64)
