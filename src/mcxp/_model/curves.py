"""A SciPy distribution's density, CDF and quantiles as piecewise polynomials, to about 12 digits.

The tables that inputs are drawn from need only be right in probability. These stand in for a call
in the user's model, so they must give SciPy's values. The support is stretched over the real line
and probabilities become log odds, which makes these functions smooth, and straight in the tails.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Host, Traced
from .._fusion.functions.elementwise import lookup

METHODS = ("pdf", "logpdf", "cdf", "sf", "ppf", "isf")

_PIECES, _DEGREE = 1024, 8
_REACH = 700.0  # of the stretched support, and of log odds
_FIT, _CHECK = 1e-11, 1e-9  # the relative error allowed in a piece, and in the end
_NODES = -np.cos(np.pi * (np.arange(2 * _DEGREE + 1) + 0.5) / (2 * _DEGREE + 1)) / 2


class Support(NamedTuple):
    low: float
    high: float

    def stretch(self, x: Any) -> Any:
        if math.isinf(self.low):
            return np.arcsinh(x) if math.isinf(self.high) else -np.log(self.high - x)
        return np.log(x - self.low) - (0 if math.isinf(self.high) else np.log(self.high - x))

    def shrink(self, y: Any) -> Any:
        if math.isinf(self.low):
            return np.sinh(y) if math.isinf(self.high) else self.high - np.exp(-y)
        if math.isinf(self.high):
            return self.low + np.exp(y)
        gap = (self.high - self.low) * _probability(-abs(y))
        return np.where(y < 0, self.low + gap, self.high - gap)


def _probability(log_odds: Any) -> Any:
    return 1 / (1 + np.exp(-log_odds))


class _Curve(NamedTuple):
    """Pieces of equal length in asinh((v - centre) / width), and a straight line past each end."""

    centre: float
    width: float
    start: float
    step: float
    coefficients: Host  # (piece, power)
    ends: tuple[float, float] = (-math.inf, math.inf)
    slopes: tuple[float, float] = (0.0, 0.0)

    def place(self, v: Any) -> Any:
        return (np.arcsinh((v - self.centre) / self.width) - self.start) / self.step

    def argument(self, place: Host) -> Host:
        return self.centre + self.width * np.sinh(self.start + self.step * place)

    def __call__(self, v: Any) -> Any:
        inside = np.clip(v, *self.ends)
        place = self.place(inside)
        piece = np.clip(place.astype(np.int64), 0, len(self.coefficients) - 1)
        read: Any = lookup if isinstance(v, Traced) else np.take
        offset, total = place - piece - 0.5, 0.0
        for power in range(_DEGREE, -1, -1):
            total = total * offset + read(self.coefficients, piece * (_DEGREE + 1) + power)
        return total + (v - inside) * np.where(v < inside, *self.slopes)


def _fitted(
    sample: Callable[[Host], tuple[Host, Host, Any]], centre: float, width: float
) -> _Curve | None:
    """`sample(v)` gives the nearest arguments it can take, the values there, and their rounding."""
    start, stop = np.arcsinh((np.array([-_REACH, _REACH]) - centre) / width)
    curve = _Curve(centre, width, start, (stop - start) / _PIECES, np.empty(0))
    middles = np.arange(_PIECES)[:, None] + 0.5
    v, w, rounding = sample(curve.argument(middles + _NODES))
    offsets = curve.place(v) - middles
    usable = (np.isfinite(w) & (abs(offsets - _NODES) < 0.02)).all(axis=1, keepdims=True)
    powers = np.where(usable, offsets, _NODES)[..., None] ** np.arange(_DEGREE + 1)
    # Every other node makes the fit, and all of them test it.
    coefficients = np.linalg.solve(powers[:, ::2], np.where(usable, w, 0)[:, ::2, None])
    error = abs((powers @ coefficients)[..., 0] - w)
    good = (usable & (error <= _FIT * (1 + abs(w)) + 16 * rounding)).all(axis=1)
    middle, bad = int(curve.place(centre)), np.flatnonzero(~good)
    first, last = bad[bad <= middle].max(initial=-1) + 1, bad[bad >= middle].min(initial=_PIECES)
    if last - first < 2:
        return None
    edges = curve.argument(np.array([first, first + 1, last - 1, last]))
    curve = curve._replace(
        start=start + first * curve.step,
        coefficients=coefficients[first:last, :, 0],
        ends=(edges[0], edges[3]),
    )
    slopes = np.diff(curve(edges)) / np.diff(edges)
    return curve._replace(slopes=(slopes[0], slopes[2]))


@lru_cache(maxsize=128)
def tabulated(family: Any, shapes: tuple[float, ...], method: str) -> Callable[[Any], Any] | None:
    """One of `METHODS` of the standard form, inside its domain, for real or traced arrays.

    None if it cannot be made to agree with SciPy.
    """
    real, sign = family(*shapes), 1 if method in ("cdf", "ppf") else -1
    support = Support(*map(float, real.support()))

    def log_odds(y: Host) -> tuple[Host, Host, Any]:
        x = support.shrink(y)
        return support.stretch(x), np.log(real.cdf(x)) - np.log(real.sf(x)), 0.0

    def log_density(y: Host) -> tuple[Host, Host, Any]:
        x = support.shrink(y)
        return support.stretch(x), real.logpdf(x), 0.0

    def density(x: Any) -> Any:
        value = curve(support.stretch(x))
        value = np.exp(value) if method == "pdf" else value
        at_ends = getattr(real, method)(support)
        return np.select([x == support.low, x == support.high], list(at_ends), value)

    def quantiles(odds: Host) -> tuple[Host, Host, Any]:
        x, low = np.empty_like(odds), odds < 0
        x[low], x[~low] = real.ppf(_probability(odds[low])), real.isf(_probability(-odds[~low]))
        y = support.stretch(x)
        return odds, y, abs(support.stretch(x + np.spacing(x)) - y)

    def forward(x: Any) -> Any:
        return _probability(sign * curve(support.stretch(x)))

    def backward(p: Any) -> Any:
        return support.shrink(curve(sign * (np.log(p) - np.log1p(-p))))

    function: Callable[[Any], Any]
    probes = _probability(np.sinh(np.linspace(-4.5, 4.5, 601)))
    if method not in ("ppf", "isf"):
        low, centre, high = support.stretch(real.ppf([0.25, 0.5, 0.75]))
        sample, function = (log_density, density) if "pdf" in method else (log_odds, forward)
        # Where most mass crowds at one end, the bends are not near the median but near 0.
        found = _fitted(sample, *((centre, high - low) if high - low < 5 else (0.0, 1.0)))
        probes = np.concatenate([real.ppf(probes[:300]), real.isf(probes[:301])])
        probes, least = probes[(support.low < probes) & (probes < support.high)], 1e-20
        least = 1e-12 if method == "logpdf" else least
    else:
        found, function = _fitted(quantiles, 0.0, 1.0), backward
        probes, least = probes[probes < 1], 1e-11 * math.isinf(support.low) + 1e-300
    if found is None:
        return None
    curve = found
    agrees = np.allclose(function(probes), getattr(real, method)(probes), _CHECK, least)
    return function if agrees else None
