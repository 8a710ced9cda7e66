"""Tables for the gamma, beta and t families, which take about a millisecond to build.

A quantile is tabulated on a scale with no ends: a gamma's logarithm, a beta's logit, a t's inverse
sinh. On that scale it is a smooth function of the normal score, so a few dozen of SciPy's quantiles
fix it everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..._fusion import Array
from .inverse_cdf import InverseCDF, Pieces, cell_nodes, cubics, one_to_a_cell

MAX_TABLES = 256  # for the elements of one input
_DEGREE, _REACH = 72, 8.21  # of the Chebyshev series in the normal score
_NEARLY_NORMAL = 1e5  # a shape from which an expansion is more accurate than SciPy
_POWER_LAW = -40.0  # below this logarithm, the density is a power of x to full precision


def _special() -> Any:
    import scipy.special

    return scipy.special


def _score(w: Array) -> Array:
    return np.sign(w) * _special().ndtri(abs(w))


def _tails(w: Array) -> tuple[Array, Array]:
    """The probabilities below and above."""
    return np.where(w > 0, w, 1 + w), np.where(w > 0, 1 - w, -w)


def _cornish_fisher(w: Array, cumulant: Callable[[int], float]) -> Array:
    """Less the mean. Abramowitz and Stegun, 26.2.49 to 26.2.51."""
    z, sd = _score(w), math.sqrt(cumulant(2))
    g1, g2, g3 = (cumulant(n) / cumulant(2) / sd ** (n - 2) for n in (3, 4, 5))
    second = g2 * (z**3 - 3 * z) / 24 - g1**2 * (2 * z**3 - 5 * z) / 36
    third = g3 * (z**4 - 6 * z**2 + 3) / 120 - g1 * g2 * (z**4 - 5 * z**2 + 2) / 24
    third += g1**3 * (12 * z**4 - 53 * z**2 + 17) / 324
    return sd * (z + g1 * (z**2 - 1) / 6 + second + third)


def log_gamma(w: Array, k: float) -> Array:
    """The logarithm of a gamma's quantile over its mean."""
    special, (below, above) = _special(), _tails(w)
    if k > _NEARLY_NORMAL:
        mean = -1 / (2 * k) - 1 / (12 * k * k)
        return mean + _cornish_fisher(w, lambda n: special.polygamma(n - 1, k))
    x = np.empty(w.shape)
    x[w > 0], x[w < 0] = special.gammaincinv(k, w[w > 0]), special.gammainccinv(k, above[w < 0])
    power = (np.where(w > 0, np.log(below), np.log1p(-above)) + special.gammaln(k + 1)) / k
    return np.where(power < _POWER_LAW, power, np.log(x)) - math.log(k)


def _log_beta(w: Array, a: float, b: float) -> Array:
    special, (below, above) = _special(), _tails(w)
    log_below = np.where(w > 0, np.log(below), np.log1p(-above))
    log_x = (log_below + math.log(a) + special.betaln(a, b)) / a
    usual = log_x + math.log1p(b) >= _POWER_LAW
    for side, inverse in ((w > 0, special.betaincinv), (w < 0, special.betainccinv)):
        log_x[usual & side] = np.log(inverse(a, b, abs(w[usual & side])))
    return log_x


def logit_beta(w: Array, a: float, b: float) -> Array:
    """The logit of a beta's quantile."""
    special = _special()
    if min(a, b) > _NEARLY_NORMAL:
        psi = special.polygamma
        spread = _cornish_fisher(w, lambda n: psi(n - 1, a) + (-1) ** n * psi(n - 1, b))
        return special.digamma(a) - special.digamma(b) + spread
    if max(a, b) > 1e9 * max(min(a, b), 10):  # the larger gamma of the two is as good as fixed
        return math.log(a / b) + (log_gamma(w, a) if a < b else -log_gamma(-w, b))
    log_x = _log_beta(w, a, b)
    logit, high = log_x - np.log1p(-np.exp(log_x)), ~(log_x < -0.5)
    log_rest = _log_beta(-w[high], b, a)  # near 1, only the distance from it is precise
    logit[high] = np.log1p(-np.exp(log_rest)) - log_rest
    return logit


def asinh_t(w: Array, df: float) -> Array:
    """The inverse sinh of a t's quantile. Its square over `df` is the odds of a beta."""
    beyond = np.minimum(2 * abs(w), 1 - 2.0**-53)
    log_t = (
        math.log(df) + logit_beta(np.where(beyond < 0.5, -beyond, 1 - beyond), 0.5, df / 2)
    ) / 2
    return -np.sign(w) * np.where(log_t > 20, log_t + math.log(2), np.arcsinh(np.exp(log_t)))


@cache
def _series() -> tuple[Array, Array, Array]:
    """Nodes in w, and the matrices from values there to a series, and from that to every cell."""
    chebyshev = np.polynomial.chebyshev
    z = _REACH * chebyshev.chebpts1(_DEGREE)
    w = -np.sign(z) * _special().ndtr(-abs(z))
    to_series = chebyshev.chebvander(z / _REACH, _DEGREE - 1).T * (2 / _DEGREE)
    to_series[0] /= 2
    return w, to_series, chebyshev.chebvander(_score(cell_nodes()).ravel() / _REACH, _DEGREE - 1)


@lru_cache(maxsize=512)
def _pieces(quantile: Callable[..., Array], *parameters: float) -> Pieces:
    w, to_series, to_cells = _series()
    with np.errstate(all="ignore"):
        y = quantile(w, *parameters)
        middle = y[_DEGREE // 2]
        series, least_slope = to_series @ (y - middle), np.min(np.diff(y) / np.diff(_score(w)))
        if abs(series[-6:]).max() < 1e-9 * least_slope + 1e-15 * abs(middle):
            return one_to_a_cell((to_cells @ series + middle).reshape(-1, 4))
        return cubics(lambda w: quantile(w, *parameters), -np.inf, np.inf)


def can_tabulate(*parameters: Array) -> bool:
    fixed = all(isinstance(x, np.ndarray | np.generic | float) for x in parameters)
    return fixed and np.broadcast(*parameters).size <= MAX_TABLES


def table(quantile: Callable[..., Array], *parameters: Array) -> InverseCDF:
    """One of this module's quantile functions, for each element of the parameters."""
    each = np.broadcast(*parameters)
    return InverseCDF([_pieces(quantile, *map(float, x)) for x in each], each.shape, MAX_TABLES)
