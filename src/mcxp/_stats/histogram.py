"""Counts of all a run's outputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as check
from .._fusion import Host
from .result import ConfidenceInterval, frozen

_ROUNDING = 1e-14  # of a running share


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """Counts of all n outputs, in bins that widen away from the bulk of them.

    Leading axes are those of the output's estimate. Answers are interpolated within a bin, so they
    may be off by up to that bin, which `resolution` gives. Sampling error comes on top.

    Attributes
    ----------
    edges : ndarray
        Along the last axis. A bin holds its lower edge.
    counts : ndarray
        One fewer than the edges, along the last axis.
    """

    edges: Host
    counts: Host
    #: For each bin, a value that recurs in it, and that value's share of the bin.
    _atoms: Host
    _shares: Host

    def __repr__(self) -> str:
        low, high = self.edges.min(), self.edges.max()
        quartiles = np.max(self.resolution(self.quantile([0.25, 0.5, 0.75]), _each=True))
        return (
            f"Histogram of {int(self.counts.sum(axis=-1).max()):,} outputs in "
            f"{self.counts.shape[-1]:,} bins from {low:.6g} to {high:.6g}, with a resolution of "
            f"{quartiles:.2g} at the quartiles"
        )

    def _knots(self, index: tuple[int, ...]) -> tuple[Host, Host]:
        """The corners of one distribution function: each bin's start, its atom twice, its end."""
        edges, counts = self.edges[index], self.counts[index] / self.counts[index].sum()
        atoms, jump = self._atoms[index], counts * self._shares[index]
        below = (np.cumsum(self.counts[index]) - self.counts[index]) / self.counts[index].sum()
        before = below + (counts - jump) * (atoms - edges[:-1]) / np.maximum(np.diff(edges), 5e-324)
        x = np.column_stack([edges[:-1], atoms, atoms, edges[1:]])[counts > 0]
        p = np.column_stack([below, before, before + jump, below + counts])[counts > 0]
        return x.ravel(), np.maximum.accumulate(p.ravel()) / p[-1, -1]

    def _each(self, function: Any) -> Any:
        shape = self.counts.shape[:-1]
        found = np.array([function(*self._knots(index)) for index in np.ndindex(shape)])
        return found.reshape(shape + found.shape[1:])

    def cdf(self, x: Any) -> Any:
        """The share of outputs that are at most `x`, whose axes come last.

        Examples
        --------
        >>> import mcxp
        >>> run = mcxp.simulate(lambda z: z, {"z": mcxp.Normal()}, histogram=True, rng=1)
        >>> round(run.histogram.cdf(1.0), 2)
        0.84
        """
        at = _numbers("x", x)
        return frozen(self._each(lambda knots, p: _along(knots, p, at, "right")))

    def quantile(self, p: Any) -> Any:
        """The least value whose `cdf` is `p`. The axes of `p` come last."""
        levels = _numbers("p", p)
        for end in (levels.min(), levels.max()):
            check.fraction("p", end)
        return frozen(
            self._each(lambda knots, below: _along(below, knots, levels - _ROUNDING, "left"))
        )

    def shortest_interval(self, coverage: float = 0.95) -> ConfidenceInterval:
        """The shortest range that holds this share of the outputs, as in JCGM 101:2008, 7.7."""
        share = check.fraction("coverage", coverage)

        def shortest(knots: Host, below: Host) -> Host:
            starts = np.unique(np.clip(np.concatenate([below, below - share]), 0, 1 - share))
            low = _along(below, knots, starts + _ROUNDING, "left")
            high = _along(below, knots, starts + share - _ROUNDING, "left")
            best = (high - low).argmin()
            return np.array([low[best], high[best]])

        return ConfidenceInterval(*map(frozen, np.moveaxis(self._each(shortest), -1, 0)))

    def resolution(self, x: Any, *, _each: bool = False) -> Any:
        """The width of the bin that holds `x`: the most that binning moves a value near `x`.

        It moves ``cdf(x)`` by at most that bin's share of the counts. The axes of `x` come last.
        """
        at, shape = _numbers("x", x), self.counts.shape[:-1]
        widths = []
        for index in np.ndindex(shape):
            edges = self.edges[index]
            bins = np.searchsorted(edges, at[index] if _each else at, "right") - 1
            widths.append(np.diff(edges)[np.clip(bins, 0, len(edges) - 2)])
        return frozen(np.reshape(widths, shape + np.shape(widths[0])))


def _numbers(name: str, value: Any) -> Host:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise TypeError(f"{name}={check.show(value)} must be a number or an array of numbers")
    return array.astype(float)


def _along(x: Host, y: Host, at: Host, side: Any) -> Host:
    """Linear interpolation on a line that may rise straight up, where `side` picks the end."""
    k = np.clip(np.searchsorted(x, at, side), 1, len(x) - 1)
    with np.errstate(all="ignore"):
        part = np.where(
            x[k] > x[k - 1], np.clip((at - x[k - 1]) / (x[k] - x[k - 1]), 0, 1), at >= x[k]
        )
    return y[k - 1] + part * (y[k] - y[k - 1])
