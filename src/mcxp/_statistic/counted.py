"""Functions of sorted rows, on resamples that are given as a count for each row.

Each is a class that sorts once, tells `Needs` which sums and which rows' counts it will read, and
is then called with those for a batch of resamples.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Host


class Resamples(NamedTuple):
    """What `Needs` lists, for some resamples."""

    totals: Host  # (case, summand)
    counts: Callable[[int], Host]  # (case, row)


class Needs:
    """The sums and counts that a table's leaves read. ``unit`` is each row's cluster, if any."""

    def __init__(self, unit: Host | None = None) -> None:
        self.unit = unit
        self.summands: list[Host] = []
        self.rows: list[Host] = []
        self._orders: list[tuple[Host, Host, Host]] = []

    def total(self, summand: Host) -> int:
        """Ask for the sum of a value for each row, and get its place in `Resamples.totals`."""
        return _place(self.summands, summand)

    def counts(self, rows: Host) -> int:
        """Ask for how often each of `rows` is drawn, and get the place in `Resamples.counts`."""
        return _place(self.rows, rows)

    def order(self, key: Host, selected: Host) -> Host:
        """The rows where `selected` is not zero, by rising key."""
        selected = selected != 0
        for other, chosen, order in self._orders:
            if _same(chosen, selected) and _same(other, key):
                return order
        rows = np.flatnonzero(selected)
        self._orders.append((key, selected, order := rows[np.argsort(key[rows], kind="stable")]))
        return order


def _same(a: Host, b: Host) -> bool:
    return np.array_equal(a[::997], b[::997]) and np.array_equal(a, b)


def _place(known: list[Host], x: Host) -> int:
    for k, other in enumerate(known):
        if _same(other, x):
            return k
    known.append(x)
    return len(known) - 1


Reader = Callable[[Resamples], Host]


class Rank(NamedTuple):
    """``kind(needs, operands, *options)`` gives the reader of a leaf with ``size`` values."""

    kind: Callable[..., Reader]
    options: tuple[Any, ...] = ()
    size: int = 1

    def reader(self, needs: Needs, operands: Host) -> Reader:
        """`operands` is (row, operand)."""
        return self.kind(needs, list(operands.T), *self.options)

    def of(self, operands: Host) -> Host:
        """The values on the rows themselves."""
        read = self.reader(needs := Needs(), operands)
        totals = np.array([[x.sum(dtype=float) for x in needs.summands]])
        with np.errstate(all="ignore"):
            return read(Resamples(totals, lambda k: np.ones((1, len(needs.rows[k]))))).ravel()


class Columns:
    """Takes the same columns of many matrices, without a copy if they lie side by side."""

    def __init__(self, index: Host) -> None:
        first = int(index[0]) if len(index) else 0
        adjacent = np.array_equal(index, np.arange(first, first + len(index)))
        self.index = slice(first, first + len(index)) if adjacent else index

    def __call__(self, x: Host) -> Host:
        if isinstance(self.index, slice):
            return x[:, self.index]
        return np.take(x, self.index, axis=1, mode="wrap")  # which skips a buffer


def dot(a: Host, b: Host) -> Host:
    """Along the last axis. BLAS's bits would depend on its number of threads."""
    return np.einsum("...i,...i->...", a, b)


def running(counts: Host, whole: bool = True) -> Host:
    """The sums (case, k) of the first k columns, from none to all."""
    sums = np.empty((len(counts), counts.shape[1] + 1), np.int64 if whole else float)  # faster
    sums[:, 0], sums[:, 1:] = 0, counts
    return np.cumsum(sums, axis=1, out=sums).astype(float, copy=False)


class _Weighted:
    """The rows that have a weight, by rising key."""

    def __init__(self, needs: Needs, key: Host, weight: Host) -> None:
        self.order = needs.order(key, weight)
        self.keys, self.place = key[self.order], needs.counts(self.order)
        self.weights = None if ((own := weight[self.order]) == 1).all() else own

    def __call__(self, resamples: Resamples) -> Host:
        counts = resamples.counts(self.place)
        return counts if self.weights is None else counts * self.weights

    def running(self, resamples: Resamples) -> Host:
        return running(self(resamples), self.weights is None)

    def before(self, keys: Host, side: Any) -> Host:
        """How many of these rows have a key below each of `keys`, or with "right" not above."""
        return np.searchsorted(self.keys, keys, side)


class Pairs:
    """The sum of w[i] · v[j] where key[j] < key[i], with half of it over ties; of w; and of v."""

    def __init__(self, needs: Needs, operands: list[Host]) -> None:
        self.operands = key, w, v = operands
        self.upper, self.lower = _Weighted(needs, key, w), _Weighted(needs, key, v)
        below, through = (self.lower.before(self.upper.keys, side) for side in ("left", "right"))
        self.ends = [Columns(x) for x in ([below] if _same(below, through) else [below, through])]

    def __call__(self, resamples: Resamples) -> Host:
        upper, lower = self.upper(resamples), self.lower.running(resamples)
        pairs = np.mean([dot(upper, end(lower)) for end in self.ends], axis=0)
        return np.column_stack([pairs, upper.sum(axis=1), lower[:, -1]])

    def events(self) -> tuple[Host, Host, Host]:
        """Rows, with a w and a v, that give the same sums if each ties with itself alone.

        Of rows that tie, half of each w comes before all their v, and half after.
        """
        key, w, v = self.operands
        rows = np.flatnonzero((w != 0) | (v != 0))
        _, rank, size = np.unique(key[rows], return_inverse=True, return_counts=True)
        tied = size[rank] > 1
        halved, whole = tied & (w[rows] != 0), ~tied | (v[rows] != 0)
        half = (rows[halved], w[rows[halved]] / 2, np.zeros(halved.sum()))
        middle = (rows[whole], np.where(tied, 0, w[rows])[whole], v[rows[whole]])
        order = np.argsort(np.concatenate([rank[halved], rank[whole], rank[halved]]), kind="stable")
        rows, w, v = (np.concatenate([a, b, a])[order] for a, b in zip(half, middle, strict=True))
        return rows, w, v


class Precisions:
    """The sum over the hits of the share of hits among the rows whose key is no larger."""

    def __init__(self, needs: Needs, operands: list[Host]) -> None:
        key, hit, miss = operands
        self.hits, self.misses = _Weighted(needs, key, hit), _Weighted(needs, key, miss)
        self.ends = [Columns(x.before(self.hits.keys, "right")) for x in (self.hits, self.misses)]

    def __call__(self, resamples: Resamples) -> Host:
        hits, misses = self.hits.running(resamples), self.misses.running(resamples)
        hits, misses = self.ends[0](hits), self.ends[1](misses)
        return dot(self.hits(resamples), hits / np.maximum(hits + misses, math.ulp(0)))


class _Midranks(_Weighted):
    def __init__(self, needs: Needs, key: Host, selected: Host) -> None:
        super().__init__(needs, key, selected)
        self.ends = [Columns(self.before(self.keys, side)) for side in ("left", "right")]

    def centred(self, resamples: Resamples) -> Host:
        """Twice the distance (case, row) of each midrank from the mean rank."""
        sums = self.running(resamples)
        ranks = self.ends[0](sums) + self.ends[1](sums)
        ranks -= sums[:, -1:]
        return ranks


class RankCorrelation:
    """Spearman's, with midranks for ties."""

    def __init__(self, needs: Needs, operands: list[Host]) -> None:
        *keys, selected = operands
        self.x, self.y = (_Midranks(needs, key, selected) for key in keys)
        place = np.empty(len(selected), np.intp)
        place[self.y.order] = np.arange(len(self.y.order))
        self.in_order_of_x = Columns(place[self.x.order])

    def __call__(self, resamples: Resamples) -> Host:
        x, y = self.x.centred(resamples), self.in_order_of_x(self.y.centred(resamples))
        counts = self.x(resamples)
        weighted = counts * x
        squares = dot(weighted, x) * dot(counts * y, y)
        return np.clip(dot(weighted, y) / np.sqrt(squares), -1, 1)
