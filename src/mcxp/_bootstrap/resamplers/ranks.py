"""Any leaves of a sample, from its rows sorted once and each resample's counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..._backends import Backend
from ..._fusion import Host, kernel
from ..._sizes import power_of_two
from ..._statistic import Leaf
from ..._statistic.counted import Columns, Needs, Pairs, Rank, Reader, Resamples, dot
from ..._statistic.windows import Quantile
from ..data import Design
from ..jackknife import Deletions, jackknife_groups
from .base import Draws
from .counting import Counter, Counting, Counts, Shares
from .gathering import Gathering
from .halving import PACKED
from .scanning import Scan
from .sums import without_each

_BATCH, _LAUNCH = 2**17, 64  # counts; times the backend's `call_size`
_PER_COUNT = 40.0  # operations
_SCANNED_FROM = 4096  # rows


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
        events = {
            k: (rows if design.unit is None else design.unit[rows], upper, lower)
            for k, reader in enumerate(self.readers)
            if isinstance(reader, Pairs)
            for rows, upper, lower in [reader.events()]
        }
        in_turn = [units for units, _, _ in events.values()] + wanted
        self.counting = counting = Counting(design, np.concatenate(in_turn), entropy)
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
        # Where it is worth compiling, a `Scan` of these stands in for the reader.
        self.events = {
            k: (counting.column[units], upper, lower)
            for k, (units, upper, lower) in events.items()
            if len(units) >= _SCANNED_FROM
        }

        self.read = read = max(counting.width, sum(map(len, wanted)), 1)
        self.urns = design.urns
        self.smooth = not any(isinstance(x, Quantile) for x in self.readers)
        self.batch = power_of_two(_BATCH / read, 1, 1024)
        self.group = max(
            power_of_two(2**23 / read, 32, 1024), self.gathering.group if self.gathering else 1
        )
        self.cost = _PER_COUNT * read + (self.gathering.cost if self.gathering else 0)
        everything = np.ones((1, counting.width))
        self.observed = np.hstack(
            self._read(self.readers, everything, self.table.sum(axis=1), design.units)
        )[0]

    def _gathering(self) -> Gathering | None:
        others, urns = self.counting.others, self.counting.other_urns
        if not (len(others) and len(self.table)):
            return None
        table = kernel.zero_rows(1 + len(others), len(self.table))
        table[1:, : len(self.table)] = self.table[:, others].T
        return Gathering(table, urns._replace(first=urns.first + 1), self.entropy, False)

    def _read(
        self, readers: list[Reader], counts: Host, sums: Host, units: Host | int
    ) -> list[Host]:
        """Each one's values, from the counts and the table's sums over so many units."""
        totals = np.zeros((len(counts), len(self.constant)))
        totals[:, self.varying] = sums
        totals += np.reshape(units, (-1, 1)) * self.constant
        resamples = Resamples(totals, lambda place: self.requests[place](counts))
        with np.errstate(all="ignore"):
            return [read(resamples).reshape(len(counts), -1) for read in readers]

    def leaves(
        self, counts: Counts, scans: dict[int, Scan], sums: Host, units: Host, add: bool
    ) -> Host:
        """The leaves (case, leaf). With `add`, the counted units are yet to join `sums`."""
        found = {k: scan(counts.packed)[: counts.cases] for k, scan in scans.items()}
        if rest := {k: read for k, read in enumerate(self.readers) if k not in scans}:
            parts = []
            for j, matrix in enumerate(counts.batches(self.batch)):
                own = slice(j * self.batch, (j + 1) * self.batch)
                totals = sums[own] + (dot(matrix[:, None], self.by_column) if add else 0)
                parts.append(self._read([*rest.values()], matrix, totals, units[own]))
            found |= dict(zip(rest, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        return np.hstack([found[k] for k in sorted(found)])

    def with_deletions(self, units: Host) -> tuple[Host, Host]:
        """As for `Sums`, where the strata are small."""
        draws, each = units.shape[1], np.eye(self.counting.width)[self.counting.column[units]]
        counts = each.sum(axis=1)
        others = (counts[:, None] - each).reshape(-1, self.counting.width)
        whole, less = (
            np.hstack(self._read(self.readers, x, dot(x[:, None], self.by_column), n))
            for x, n in ((counts, draws), (others, draws - 1))
        )
        return whole, less

    def _launches(self, backend: Backend, cases: int) -> Iterator[slice]:
        fitting = _LAUNCH * backend.call_size / max(self.counting.width, 1)
        step = power_of_two(fitting, max(self.batch, PACKED), self.group)
        return (slice(k, k + step) for k in range(0, cases, step))

    def _scans(self, backend: Backend) -> dict[int, Scan]:
        return {k: Scan(backend, *events) for k, events in self.events.items()}

    def bind(self, backend: Backend) -> Draws:
        count, scans = Counter(self.counting, backend), self._scans(backend)
        gather, why_not_fused = self.gathering.load(backend) if self.gathering else (None, None)

        def one_group(resamples: range) -> Iterator[Host]:
            shares, units = (
                self.counting.shares(resamples),
                np.full(len(resamples), self.design.units),
            )
            others = np.zeros((len(resamples), len(self.table)))
            if gather:
                others = gather(resamples, shares.others.T)[:, : len(self.table)]
            for part in self._launches(backend, len(resamples)):
                counts = count(resamples[part], Shares(*(x[part] for x in shares)))
                yield self.leaves(counts, scans, others[part], units[part], add=True)

        def leaves(resamples: range) -> Host:
            groups = (resamples[k : k + self.group] for k in range(0, len(resamples), self.group))
            return np.concatenate([part for group in groups for part in one_group(group)])

        return Draws(leaves, count.why_not_fused or why_not_fused)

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
        parts, scans = [], self._scans(backend)
        for part in self._launches(backend, len(stratum)):
            kept = of_column != np.arange(len(stratum))[part, None]
            counts = Counts(len(kept), matrix=kept)
            parts.append(self.leaves(counts, scans, sums[part], units[part], add=False))
        yield Deletions(np.concatenate(parts), stratum)
