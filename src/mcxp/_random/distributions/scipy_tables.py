"""Tabulate one scalar `scipy.stats` distribution, and check the table against its own CDF.

Each kind has several ways to a table. They are tried in turn, quickest first, until one passes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..._fusion import Array
from .inverse_cdf import Pieces, atoms, cubics

_EXACT_ATOMS, _BINS_PER_OCTAVE, _FARTHEST = 2**16, 2**12, 2**49
_MAX_BINS, _MAX_SPLITS = 2**22, 40
_BODY = np.linspace(0.0117, 0.4983, 8)
_TAILS = np.concatenate([10.0 ** -np.arange(2.2, 12, 0.7), np.linspace(0.0117, 0.4983, 100)])

Function = Callable[[Array], Array]


class Functions(NamedTuple):
    """What is needed of one scalar distribution. ``density`` is its pdf or pmf."""

    ppf: Function
    isf: Function
    cdf: Function
    sf: Function
    density: Function
    mean: Callable[[], Array]
    low: float
    high: float
    discrete: bool
    #: Whether it has formulas for these, or SciPy searches, integrates and adds up.
    has_ppf: bool = True
    has_cdf: bool = True
    #: How far its CDF can be trusted. Many of SciPy's own are numerical integrals inside.
    accuracy: float = 1e-6
    #: What is to be added to the values that these functions speak of.
    offset: float = 0.0


class _NoTable(Exception):
    """One way to a table failed. The message says how."""


def tabulate(functions: Functions) -> Pieces:
    ways = [_from_quantiles, _from_density, _from_cdf]
    if functions.discrete:
        ways = [_from_median, _from_bins]
    elif not functions.has_ppf:
        ways = [_from_density, _from_cdf if functions.has_cdf else _from_integrals]
    for way in ways:
        try:
            pieces = way(functions)
            # With only a density, SciPy's CDF is a rougher integral, and may itself miss a mode.
            return pieces if way is _from_integrals else _checked(pieces, functions)
        except _NoTable as error:
            reason = str(error)
    remedy = "_cdf" if not functions.discrete else "_cdf, or list its values with values=(xk, pk)"
    raise ValueError(f"{reason}; check that its mass adds up to 1, and define its {remedy}")


def _checked(pieces: Pieces, f: Functions) -> Pieces:
    if f.discrete and not f.has_cdf:
        return pieces  # its CDF adds up the same masses, whose total has been checked
    tails = _TAILS if f.has_cdf else _BODY  # an integral is slow, and unsure far out
    slack = 1e-5 * tails + max(f.accuracy, 0.0 if f.has_cdf else 1e-6)
    for sign, function in ((1, f.cdf), (-1, f.sf)):
        x = pieces.at(sign * tails)
        if f.discrete and pieces.coefficients.shape[1] > 1:
            x = pieces.low + np.floor(x - pieces.low)
        near = 1e-12 * abs(x) + 1e-300
        ends = function(x - 1 if f.discrete else x - near), function(x if f.discrete else x + near)
        wrong = (tails < np.minimum(*ends) - slack) | (tails > np.maximum(*ends) + slack)
        for k in np.flatnonzero(wrong)[-1:]:
            raise _NoTable(
                f"its {'cdf' if sign > 0 else 'sf'} is {ends[1][k]:.7g} at {x[k]:.7g}, where the "
                f"rest of it gives {tails[k]:.7g}"
            )
    return pieces


# Continuous


def _from_quantiles(f: Functions) -> Pieces:
    def quantile(w: Array) -> Array:
        # Far in a tail some of SciPy's functions fail. There, stop at the last value that works.
        x = np.full(w.shape, np.nan)
        for floor in (0.0, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10):
            for side, function in ((w > 0, f.ppf), (w < 0, f.isf)):
                missing = side & ~np.isfinite(x)
                tails, where = np.unique(np.maximum(abs(w[missing]), floor), return_inverse=True)
                with suppress(OverflowError):
                    x[missing] = function(tails)[where] if len(tails) else []
        if not np.isfinite(x).all():
            tail = abs(w[~np.isfinite(x)]).max()
            raise _NoTable(f"it has no finite quantile at a tail probability of {tail:.3g}")
        return x

    return cubics(quantile, f.low, f.high)


def _from_lower_quantiles(f: Functions, ppf: Function) -> Pieces:
    return _from_quantiles(f._replace(ppf=ppf, isf=lambda q: ppf(np.minimum(1 - q, 1 - 2.0**-53))))


def _from_density(f: Functions) -> Pieces:
    """By UNU.RAN, which integrates outwards from the median until the density is negligible."""
    from scipy.stats import sampling

    density = SimpleNamespace(pdf=lambda x: np.asarray(f.density(x)).item())
    try:
        centre = float(f.ppf(0.5))
        inverse = sampling.NumericalInversePolynomial(
            density,
            center=centre if math.isfinite(centre) else float(f.isf(0.5)),
            domain=(f.low, f.high),
            u_resolution=1e-11,
        )
    except (sampling.UNURANError, ValueError, RuntimeError) as error:
        raise _NoTable(f"its density cannot be integrated ({error})") from None
    return _from_lower_quantiles(f, inverse.ppf)


def _ordered(bits: Array) -> Array:
    """Between a float's bits and an integer that rises with the float."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _from_cdf(f: Functions) -> Pieces:
    """By bisection over the floats themselves, which gaps and jumps do not disturb."""

    def inverse(reached: Callable[[Array, Array], Array], tails: Array) -> Array:
        ends = np.clip([f.low, f.high], -1e150, 1e150)
        low, high = (np.full(len(tails), k) for k in _ordered(ends.view(np.int64)))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            past = reached(_ordered(middle).view(float), tails)
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        x, before = _ordered(high).view(float), _ordered(low).view(float)
        x = np.where(before == f.low, before, np.where(abs(x) < 1e-300, 0.0, x))
        return np.where(abs(x) < 0.99e150, x, np.nan)

    return _from_quantiles(
        f._replace(
            ppf=lambda p: inverse(lambda x, p: f.cdf(x) >= p, p),
            isf=lambda q: inverse(lambda x, q: f.sf(x) <= q, q),
        )
    )


def _from_integrals(f: Functions) -> Pieces:
    """From a density with several modes or gaps, integrated on a fine grid over every scale."""
    from scipy.interpolate import CubicHermiteSpline

    reach = np.geomspace(1e-12, 1e12, 100_000)
    anchors = {0.0, *(end for end in (f.low, f.high) if math.isfinite(end))}
    edges = np.concatenate([a + np.concatenate([-reach, [0], reach]) for a in anchors])
    edges = np.unique(np.clip(edges, f.low, f.high))
    density = np.vectorize(f.density, otypes=[float]) if _scalar_only(f) else f.density
    height: Function = lambda x: np.nan_to_num(density(x), posinf=0.0)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    left, right, cells = edges[:-1], edges[1:], []
    for split in range(_MAX_SPLITS + 1):  # until Gauss's and Simpson's rules agree, as at a step
        middle, half = (left + right) / 2, (right - left) / 2
        inside = height(middle[:, None] + half[:, None] * nodes)
        mass, simpson = inside @ weights * half, height(left) + 4 * inside[:, 1] + height(right)
        rough = (abs(mass - simpson * half / 3) > 1e-12) & (left < middle) & (middle < right)
        rough &= split < _MAX_SPLITS and rough.sum() < len(edges)
        cells.append(np.stack([left[~rough], mass[~rough]]))
        if not rough.any():
            break
        left, right = np.append(left[rough], middle[rough]), np.append(middle[rough], right[rough])
    starts, masses = np.concatenate(cells, axis=1)
    order = np.argsort(starts)
    edges, below = np.append(starts[order], edges[-1]), np.append(0, np.cumsum(masses[order]))
    if not abs(below[-1] - 1) < 1e-6:
        raise _NoTable(f"its density integrates to {below[-1]:.7g}")
    slopes = height(edges)
    spline = CubicHermiteSpline(edges, below / below[-1], slopes / below[-1])
    cdf: Function = lambda x: spline(np.clip(x, edges[0], edges[-1]))
    return _from_cdf(f._replace(cdf=cdf, sf=lambda x: 1 - cdf(x)))


def _scalar_only(f: Functions) -> bool:
    try:
        f.density(np.clip([0.25, 0.5], np.nextafter(f.low, f.high), np.nextafter(f.high, f.low)))
    except (TypeError, ValueError):
        return True
    return False


# Discrete


def _median(f: Functions) -> float:
    with suppress(RuntimeError):
        if math.isfinite(median := float(f.ppf(0.5))):
            return median
    return float(np.rint(f.mean()))  # SciPy's search fails for some very large parameters


def _masses(f: Functions, first: Array, widths: Array) -> Array:
    """Of bins of integers, each from the mass at its middle."""
    masses = f.density(first + np.floor((widths - 1) / 2))
    if (wide := widths > 1).any():
        masses[wide] = (masses[wide] + f.density((first + np.ceil((widths - 1) / 2))[wide])) / 2
    return widths * np.nan_to_num(masses)


def _whole(f: Functions, first: Array, masses: Array, widths: Array) -> Pieces:
    total = masses.sum()
    if not abs(total - 1) < f.accuracy + 1e-5 * masses[widths > 1].sum():
        raise _NoTable(
            f"only masses that add up to {total:.9g} were found within 2**50 of its median"
        )
    order = np.argsort(first)
    return atoms(first[order], masses[order], widths[order])


def _from_median(f: Functions) -> Pieces:
    """Masses outwards from the median: singly at first, then in bins that widen with distance."""
    median = _median(f)
    parts = [(np.array([median]), f.density(np.array([median])), np.ones(1))]
    ends, total, reach = {1: f.high - median, -1: median - f.low}, parts[0][1].sum(), 1
    while reach <= min(max(ends.values()), _FARTHEST):
        width, found = 1 if reach < _EXACT_ATOMS else reach // _BINS_PER_OCTAVE, 0.0
        for side, end in ends.items():
            near = np.arange(reach, min(2 * reach, end + 1), width, dtype=float)
            widths = np.minimum(width, end + 1 - near)
            first = median + (near if side > 0 else 1 - near - widths)
            parts.append((first, _masses(f, first, widths), widths))
            found += parts[-1][1].sum()
        total, reach = total + found, 2 * reach
        if found < 1e-18 and total > 1 - f.accuracy:
            break
    return _whole(f, *(np.concatenate(column) for column in zip(*parts, strict=True)))


def _from_bins(f: Functions) -> Pieces:
    """Bins that are also fine at the support's ends, and are split where mass lies unevenly."""
    median, octaves = _median(f), np.arange(16 * _BINS_PER_OCTAVE, 49 * _BINS_PER_OCTAVE)
    singly = np.arange(_EXACT_ATOMS if f.has_cdf else _MAX_BINS // 4)
    reach = np.concatenate([singly, np.rint(2 ** (octaves / _BINS_PER_OCTAVE))])
    anchors = [x for x in (median, f.low, f.high + 1) if math.isfinite(x)]
    edges = np.concatenate([x + side * reach for x in anchors for side in (-1, 1)])
    edges = np.unique(np.clip(edges, f.low, f.high + 1))
    first, widths = edges[:-1], np.diff(edges)
    if not f.has_cdf:
        return _whole(f, first, _masses(f, first, widths), widths)

    def between(first: Array, widths: Array) -> Array:
        low, high, upper = first - 1, first + widths - 1, first > median
        masses = np.empty(len(first))
        masses[upper] = f.sf(low[upper]) - f.sf(high[upper])
        masses[~upper] = f.cdf(high[~upper]) - f.cdf(low[~upper])
        return np.nan_to_num(masses).clip(0)

    masses = between(first, widths)
    parts: list[tuple[Array, Array, Array]] = []
    while len(first):
        half, uneven = np.ceil(widths / 2), (widths > 1) & (masses > 1e-13)
        left = np.zeros(len(first))
        left[uneven] = between(first[uneven], half[uneven])
        uneven &= abs(left - masses * half / widths) > 1e-3 * masses
        count = sum(len(part[0]) for part in parts) + len(first)
        uneven &= count < _MAX_BINS
        parts.append((first[~uneven], masses[~uneven], widths[~uneven]))
        first, widths, masses = (
            np.append(a[uneven], b[uneven])
            for a, b in ((first, first + half), (half, widths - half), (left, masses - left))
        )
    return _whole(f, *(np.concatenate(column) for column in zip(*parts, strict=True)))
