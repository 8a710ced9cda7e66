"""Any leaves of a sample, from its rows sorted once and each resample's counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..._backends import Backend
from ..._fusion import Host, kernel
from ..._sizes import power_of_two
from ..._statistic import Leaf
from ..._statistic.counted import Columns, Needs, Rank, Reader, Resamples, dot
from ..._statistic.windows import Quantile
from ..data import Design
from ..jackknife import Deletions, jackknife_groups
from .base import Draws
from .counting import Counting
from .gathering import Gathering
from .sums import without_each

_BATCH = 2**17  # counts
_PER_COUNT = 40.0  # operations


class _Sum:
    def __init__(self, needs: Needs, summands: list[Host]) -> None:
        self.places = [needs.total(x) for x in summands]

    def __call__(self, resamples: Resamples) -> Host:
        return resamples.totals[:, self.places]


def _reader(leaf: Leaf, needs: Needs, rows: Host) -> Reader:
    if leaf.q is not None:
        return Quantile(needs, [rows[:, 0], np.ones(len(rows), bool)], leaf.q)
    return (leaf.rank or Rank(_Sum)).reader(needs, rows)


class Ranks:
    """``table`` has each unit's summands, but for those that are ``constant`` over the units."""

    @staticmethod
    def refuses(leaves: Sequence[Leaf], design: Design) -> str | None:
        return "it sorts rows that are drawn in blocks" if design.block else None

    def __init__(
        self, leaves: Sequence[Leaf], rows: Sequence[Host], design: Design, entropy: list[int]
    ) -> None:
        self.design, self.entropy = design, entropy
        needs = Needs(design.unit if design.clustered else None)
        self.readers = [
            _reader(leaf, needs, np.broadcast_to(x, (design.rows, x.shape[1])))
            for leaf, x in zip(leaves, rows, strict=True)
        ]
        wanted = [x if design.unit is None else design.unit[x] for x in needs.rows]
        self.counting = counting = Counting(design, np.concatenate(wanted), entropy)
        self.requests = [Columns(counting.column[units]) for units in wanted]
        self.counted = np.flatnonzero(counting.column >= 0)

        sums = [design.totals(x[:, None])[:, 0] for x in needs.summands]
        self.varying = np.array([x.min() < x.max() for x in sums], bool)
        self.constant = np.array([x[0] for x in sums], float) * ~self.varying
        self.table = np.array(
            [x for x, kept in zip(sums, self.varying, strict=True) if kept], float
        )
        self.table = self.table.reshape(-1, design.units)
        self.by_column = np.zeros((len(self.table), counting.width))
        self.by_column[:, counting.column[self.counted]] = self.table[:, self.counted]
        self.gathering = self._gathering()

        read = max(counting.width, sum(map(len, wanted)), 1)
        self.batch = power_of_two(_BATCH / read, 1, 1024)
        self.group = max(self.batch, 32, self.gathering.group if self.gathering else 1)
        self.cost = _PER_COUNT * read + (self.gathering.cost if self.gathering else 0)
        everything = np.ones((1, counting.width))
        self.observed = self._leaves(everything, self.table.sum(axis=1)[None], design.units)[0]

    def _gathering(self) -> Gathering | None:
        others, urns = self.counting.others, self.counting.other_urns
        if not (len(others) and len(self.table)):
            return None
        table = kernel.zero_rows(1 + len(others), len(self.table))
        table[1:, : len(self.table)] = self.table[:, others].T
        return Gathering(table, urns._replace(first=urns.first + 1), self.entropy, False)

    def _leaves(self, counts: Host, sums: Host, units: Host | int) -> Host:
        """The leaves (case, leaf), from the counts and the table's sums over so many units."""
        totals = np.zeros((len(counts), len(self.constant)))
        totals[:, self.varying] = sums
        totals += np.reshape(units, (-1, 1)) * self.constant
        resamples = Resamples(totals, [take(counts) for take in self.requests])
        with np.errstate(all="ignore"):
            return np.column_stack([read(resamples) for read in self.readers])

    def of_counts(self, counts: Host, others: Host | float, units: int) -> Host:
        """The same, given the table's sums over the units that are not counted."""
        return self._leaves(counts, dot(counts[:, None], self.by_column) + others, units)

    def bind(self, backend: Backend) -> Draws:
        count, why_not_fused = self.counting.bind(backend)
        gather = self.gathering.load(backend)[0] if self.gathering else None

        def one_group(resamples: range) -> Iterator[Host]:
            shares, left = self.counting.shares(resamples)
            others = np.zeros((len(resamples), len(self.table)))
            if gather:
                others = gather(resamples, left)[:, : len(self.table)]
            for k, counts in enumerate(count(resamples, shares, self.batch)):
                own = others[k * self.batch : (k + 1) * self.batch]
                yield self.of_counts(counts, own, self.design.units)

        def leaves(resamples: range) -> Host:
            groups = (resamples[k : k + self.group] for k in range(0, len(resamples), self.group))
            return np.concatenate([part for group in groups for part in one_group(group)])

        return Draws(leaves, why_not_fused)

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        """The same units, or groups of them, that whole resamples would leave out."""
        design = self.design
        of_row, stratum = jackknife_groups(design, np.random.default_rng(self.entropy))
        group = np.empty(design.units, np.intp)
        group[slice(None) if design.unit is None else design.unit] = of_row
        own = np.array([np.bincount(group, x) for x in self.table]).reshape(-1, len(stratum))
        sums, units = without_each(own.T), design.units - np.bincount(group)
        of_column = np.full(self.counting.width, -1)
        of_column[self.counting.column[self.counted]] = group[self.counted]
        parts = []
        for start in range(0, len(stratum), self.batch):
            out = np.arange(start, min(start + self.batch, len(stratum)))
            counts = (of_column != out[:, None]).astype(float)
            parts.append(self._leaves(counts, sums[out], units[out]))
        yield Deletions(np.concatenate(parts), stratum)
