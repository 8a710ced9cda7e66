"""A sample's sums over resamples, from a table with one row of summands for each unit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..._backends import Backend
from ..._fusion import Array, kernel
from ..._lazy import cached_property
from ..._statistic import Leaf
from ..data import Design, Urns
from ..jackknife import Deletions
from .base import Draws
from .gathering import Gathering

_CHUNK = 2**16  # values


class Sums:
    """The leaves of a sample that are all sums.

    Each column is stored less a shift, which comes back multiplied by the number of rows. A
    constant column is then not stored at all. Where units differ in size, that number is a column.
    """

    @staticmethod
    def refuses(leaves: Sequence[Leaf], design: Design) -> str | None:
        if not all(leaf.is_sum for leaf in leaves):
            return "it sorts its rows"
        return "its blocks differ in length" if design.stationary else None

    def __init__(
        self, leaves: Sequence[Leaf], summands: Sequence[Array], design: Design, entropy: list[int]
    ) -> None:
        self.design, self.counted = design, design.clustered or bool(design.block)
        low, high = (np.concatenate([f(x, axis=0) for x in summands]) for f in (np.min, np.max))
        # A value of the data, or zero, so that counts stay exact.
        self.shift = np.clip(0, low, high)
        self.varying = low < high
        self.table = self._tabulate(summands)
        self.urns = design.urns._replace(first=design.urns.first + 1)
        if design.block:
            n = design.rows
            self.urns = Urns(
                np.array([1, n + 1]), np.array([n, n]), np.array([design.blocks - 1, 1])
            )
        self.totals = self._disjoint().sum(axis=0)
        self.observed = self.leaves(self.totals[None])[0]
        self._prepare(summands, entropy)

    def _prepare(self, summands: Sequence[Array], entropy: list[int]) -> None:
        self.gathering = Gathering(self.table, self.urns, entropy, self.design.bootknife)
        self.group, self.cost = self.gathering.group, self.gathering.cost

    def _tabulate(self, summands: Sequence[Array]) -> Array:
        """Row 0 is zeros, which kernels add in place of the draws that only pad a job."""
        design, start, column = self.design, 0, 0
        units = 2 * design.rows if design.block else design.units
        table = kernel.zero_rows(1 + units, max(int(self.varying.sum()) + self.counted, 1))
        for x in summands:
            own, start = slice(start, start + x.shape[1]), start + x.shape[1]
            if kept := int((varying := self.varying[own]).sum()):
                x, shift = (
                    (x, self.shift[own])
                    if varying.all()
                    else (x[:, varying], self.shift[own][varying])
                )
                table[1:, column : column + kept] = design.totals(x - shift if shift.any() else x)
                column += kept
        if self.counted:
            table[1:, column] = design.lengths()
        return table

    def _disjoint(self) -> Array:
        """The table's rows for units that cover the data once."""
        n, length = self.design.rows, self.design.block
        if not length:
            return self.table[1:]
        starts = np.arange(1, n + 1, length)
        starts[-1] += n
        return self.table[starts]

    def leaves(self, totals: Array, left_out: int = 0) -> Array:
        """The leaves (case, leaf) from sums of the table's rows."""
        kept = int(self.varying.sum())
        rows = totals[:, kept : kept + 1] if self.counted else self.design.rows - left_out
        leaves = np.zeros((len(totals), len(self.shift)), order="F")
        leaves[:, self.varying] = totals[:, :kept]
        leaves += rows * self.shift
        return leaves

    @cached_property
    def spiky(self) -> bool:
        """Whether subtracting some unit from a total might leave little but rounding."""
        sizes = (abs(x[x != 0]) for x in self.table.T)
        return any(len(x) and x.max() > 1e6 * np.median(x[:: 1 + len(x) // 4096]) for x in sizes)

    def with_deletions(self, units: Array) -> tuple[Array, Array]:
        """The leaves of drawn units (resample, draw), and of each without each of its draws."""
        rows = np.take(self.table, units, axis=0)
        totals = np.einsum("ijk->ik", rows)
        others = without_each(rows) if self.spiky else totals[:, None] - rows
        return self.leaves(totals), self.leaves(others.reshape(-1, rows.shape[2]), 1)

    def bind(self, backend: Backend) -> Draws:
        totals = self.gathering.bind(backend)
        return Draws(lambda resamples: self.leaves(totals(resamples)), totals.why_not_fused)

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        units, ends = self._disjoint(), np.cumsum(self.design.disjoint().strata)
        extremes = np.array([units.min(axis=0), units.max(axis=0)])
        dominated = (abs(self.totals - extremes) < 1e-3 * abs(extremes)).any()
        # Many sums make a long formula, whose steps need more cases to be worth their calls.
        step = max(_CHUNK // units.shape[1], min(8 * _CHUNK // units.shape[1], 4096), 1)
        starts = range(0, len(units), step)
        outside = without_each(np.add.reduceat(units, starts)) if dominated else None
        for k, start in enumerate(starts):
            part = units[start : start + step]
            others = self.totals - part if outside is None else outside[k] + without_each(part)
            first, last = np.searchsorted(ends, [start, start + len(part) - 1], "right")
            counts = np.diff(ends[first:last], prepend=start, append=start + len(part))
            stratum = np.repeat(np.arange(first, last + 1), counts)
            yield Deletions(self.leaves(others, 1), stratum)


def without_each(rows: Array) -> Array:
    """The sums (…, row, column) of all the other rows. Subtracting an outlier would leave noise."""
    sums = np.zeros(rows.shape)
    np.cumsum(rows[..., :-1, :], axis=-2, out=sums[..., 1:, :])
    sums[..., :-1, :] += np.cumsum(rows[..., :0:-1, :], axis=-2)[..., ::-1, :]
    return sums
