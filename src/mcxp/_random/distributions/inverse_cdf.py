"""Draws from any univariate distribution, by a piecewise polynomial of its inverse CDF.

Pieces are laid out in w, which is the uniform u below ½ and u - 1 above it, so both tails keep
their full precision. The leading bits of |w| name a cell; cells shrink towards the tails. A guide
gives each cell's first piece, and a binary search of fixed length finds the right one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..._fusion import I64, Array, Macro, kernel, polynomial

_OCTAVES = 52  # |w| runs from 2**-53 to ½
_SMOOTH_BITS = 5  # 32 cubics to an octave
_NODES, _CHECKS = np.array([0, 0.25, 0.75, 1]), np.array([0.1, 0.5, 0.9])
#: A piece is split until it gives tail probabilities this close, relatively or absolutely.
RELATIVE_ERROR, ABSOLUTE_ERROR = 1e-7, 1e-13
_MAX_SPLITS, _MAX_PIECES = 24, 2**16


class Pieces(NamedTuple):
    starts: Array  # in w, rising
    coefficients: Array  # (piece, power) of w - start
    low: float = -np.inf
    high: float = np.inf

    def at(self, w: Array) -> Array:
        """The draws for real values of w."""
        piece = np.searchsorted(self.starts, w, "right") - 1
        x = np.polynomial.polynomial.polyval(
            w - self.starts[piece], self.coefficients[piece].T, tensor=False
        )
        return np.clip(x, self.low, self.high)


@cache
def _cell_edges(bits: int) -> tuple[Array, Array]:
    """Each cell's two ends in w, in the order of the cells' numbers."""
    octave, part = np.divmod(np.arange((_OCTAVES << bits) + 1), 1 << bits)
    size = np.ldexp(1 + part / (1 << bits), octave - _OCTAVES - 1)
    return np.concatenate([size[:-1], -size[1:]]), np.concatenate([size[1:], -size[:-1]])


def atoms(values: Array, masses: Array, widths: Array = None) -> Pieces:
    """A discrete distribution. With `widths`, each mass is spread over that many integers."""
    kept = masses > 0
    values, masses = values[kept].astype(float), masses[kept] / masses.sum()
    below = np.concatenate([[0], np.cumsum(masses[:-1])])
    above = np.cumsum(masses[::-1])[::-1]
    coefficients = values[:, None]
    if widths is not None and widths.max() > 1:
        coefficients = np.column_stack(
            [values, np.where(widths[kept] > 1, widths[kept] / masses, 0)]
        )
    lower = (below < 0.5) & (below + masses >= 2.0**-54)
    upper = (above - masses < 0.5) & (above >= 2.0**-54)  # the median's atom is in both
    starts = np.concatenate([-above[upper], below[lower]])
    starts[0] = min(starts[0], -0.5)
    starts[upper.sum()] = 0.0
    high = values.max() if widths is None else (values + widths[kept] - 1).max()
    return Pieces(
        starts, np.concatenate([coefficients[upper], coefficients[lower]]), values.min(), high
    )


def cubics(quantile: Callable[[Array], Array], low: float, high: float) -> Pieces:
    """A continuous distribution, from its inverse CDF as a function of w."""
    left, right = _cell_edges(_SMOOTH_BITS)
    fit = np.linalg.inv(np.vander(_NODES, increasing=True)).T
    powers = np.vander(_CHECKS, 4, increasing=True).T
    starts: list[Array] = []
    coefficients = []
    for split in range(_MAX_SPLITS + 1):
        width = (right - left)[:, None]
        x = quantile(left[:, None] + width * np.concatenate([_NODES, _CHECKS]))
        first, rise = x[:, :1], x[:, 3:4] - x[:, :1]
        cubic = (x[:, :4] - first) @ fit
        slope = (cubic[:, 1:] * [1, 2, 3]) @ powers[:3]
        error = abs(cubic @ powers - (x[:, 4:] - first))
        allowed = np.maximum(RELATIVE_ERROR * abs(left[:, None]), ABSOLUTE_ERROR)
        rounding = 1e-14 * abs(first) + 1e-300
        good = (error <= np.maximum(allowed / width * slope, 0) + rounding).all(axis=1)
        good &= abs(cubic[:, 2:]).sum(axis=1) <= abs(rise[:, 0]) + 100 * rounding[:, 0]
        done = good | (width <= allowed)[:, 0] | (split == _MAX_SPLITS)
        if sum(map(len, starts)) + 2 * len(left) > _MAX_PIECES:
            done[:] = True
        cubic = np.where(good[:, None], cubic, rise * [0, 1, 0, 0])  # a line cannot overshoot
        cubic[:, 0] = first[:, 0]
        starts.append(left[done])
        coefficients.append((cubic / width ** np.arange(4))[done])
        middle = (left + right)[~done] / 2
        left, right = np.append(left[~done], middle), np.append(middle, right[~done])
        if not len(left):
            break
    order = np.argsort(np.concatenate(starts))
    return Pieces(np.concatenate(starts)[order], np.concatenate(coefficients)[order], low, high)


def cell_nodes() -> Array:
    """The four values of w in each cell through which `one_to_a_cell` lays a cubic."""
    left, right = _cell_edges(_SMOOTH_BITS)
    return left[:, None] + (right - left)[:, None] * _NODES


@cache
def _cell_fit() -> tuple[Array, Array, Array]:
    left, right = _cell_edges(_SMOOTH_BITS)
    fit = np.linalg.inv(np.vander(_NODES, increasing=True)).T
    return fit, (right - left)[:, None] ** -np.arange(4.0), np.argsort(left)


def one_to_a_cell(x: Array) -> Pieces:
    """A smooth function, from its values at `cell_nodes`."""
    fit, scale, order = _cell_fit()
    cubic = (x - x[:, :1]) @ fit * scale
    cubic[:, 0] = x[:, 0]
    return Pieces(_cell_edges(_SMOOTH_BITS)[0][order], cubic.take(order, axis=0))


@Macro
def _cell(u: Array, shift: Array, first: Array, upper_first: Array) -> tuple[Array, Array]:
    upper = u > 0.5
    w = np.where(upper, u - 1.0, u)
    leading = abs(w).op("float_bits", dtype=I64).astype(np.uint64).op("shr", shift).astype(I64)
    return w, leading + np.where(upper, upper_first, first)


class InverseCDF:
    """The tables for one distribution, or for one in each element of an input."""

    def __init__(
        self, elements: Sequence[Pieces], shape: tuple[int, ...] = (), most_unguided: int = 1
    ) -> None:
        self.shape = shape
        self.low, self.high = (np.reshape([p[k] for p in elements], shape) for k in (2, 3))
        self.terms = max(p.coefficients.shape[1] for p in elements)
        self.bits, self.steps, self.guide = _SMOOTH_BITS, 0, None
        edges = _cell_edges(_SMOOTH_BITS)[0]
        order = _cell_fit()[2]
        if len(elements) <= most_unguided and all(
            np.array_equal(p.starts, edges[order]) for p in elements
        ):
            # One piece to a cell needs no guide, nor the piece's start: expand it about w = 0.
            self.coefficients = np.empty((len(elements), len(edges), self.terms))
            self.coefficients[:, order] = [p.coefficients for p in elements]
            for stop in range(3):
                for power in range(2, stop - 1, -1):
                    self.coefficients[..., power] -= edges * self.coefficients[..., power + 1]
            return
        options = [(*self._guides(elements, bits), bits) for bits in (2, 5, 8)]
        self.steps, guides, self.bits = min(options, key=lambda option: option[0])
        spare = 1 << self.steps  # so that the search stays inside its element's pieces
        firsts = np.cumsum([0, *(len(p.starts) + spare for p in elements)])
        self.guide = np.concatenate([g + first for g, first in zip(guides, firsts, strict=False)])
        self.starts = np.concatenate([np.append(p.starts, np.ones(spare)) for p in elements])
        self.coefficients = np.concatenate([
            np.pad(p.coefficients, [(0, spare), (0, self.terms - p.coefficients.shape[1])])
            for p in elements
        ])  # fmt: skip

    @staticmethod
    def _guides(elements: Sequence[Pieces], bits: int) -> tuple[int, list[Array]]:
        left, right = _cell_edges(bits)
        right = np.where(right > 0, np.nextafter(right, 0), right)
        guides, most = [], 0
        for pieces in elements:
            first, last = (np.searchsorted(pieces.starts, w, "right") - 1 for w in (left, right))
            guides.append(first)
            most = max(most, int((last - first).max()))
        return most.bit_length(), guides

    def __call__(self, u: Array) -> Array:
        """The traced draw for a float64 uniform."""
        half, first = _OCTAVES << self.bits, -((1023 - _OCTAVES - 1) << self.bits)
        constants = (kernel.literal(k, I64) for k in (52 - self.bits, first, first + half))
        w, piece = _cell(u, *constants)
        if self.shape:
            piece = piece + kernel.elements(self.shape) * (2 * half)
        if self.guide is not None:
            piece, starts = (
                kernel.lookup(kernel.table(self.guide), piece),
                kernel.table(self.starts),
            )
            for step in (1 << k for k in reversed(range(self.steps))):
                piece = np.where(kernel.lookup(starts, piece, step) <= w, piece + step, piece)
            w = w - kernel.lookup(starts, piece)
        table, row = kernel.table(self.coefficients), piece << (self.terms.bit_length() - 1)
        x = polynomial(w, [kernel.lookup(table, row, k) for k in range(self.terms)])
        bounded = self.terms > 1 and np.isfinite([self.low, self.high]).any()
        return np.clip(x, self.low, self.high) if bounded else x
