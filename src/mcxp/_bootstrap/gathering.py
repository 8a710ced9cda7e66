"""Add up a table's rows for each resample, by the fastest way that each urn allows.

Each way keeps the bootstrap's distribution, and is chosen by the data alone:

- Few distinct rows: a multinomial over those rows, and no draws.
- A large urn: a multinomial over blocks that fit the cache, then draws of 16 bits in each.
- Many tiny urns: one job for them all.
- Otherwise, one job for the urn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends import Backend
from .._fusion import Array, Program, kernel
from .._random.stream import Stream
from .._run.ladder import power_of_two
from . import indices
from .design import Urns

_DRAWS_PER_CATEGORY = 256  # what one category of a multinomial costs
_CACHED_VALUES = 2**15
_TINY_URN, _MAX_DISTINCT, _MAX_LAUNCH = 64, 4096, 2**21


def _distinct(rows: Array, most: int) -> tuple[Array, Array] | None:
    """The distinct rows and their counts, if there are at most `most`."""

    def keys(part: Array) -> Array:
        key = part[:, 0]
        for column in part.T[1:]:
            key = key * 0.7548776662466927 + column
        return key

    if len(np.unique(keys(rows[:: max(len(rows) // (4 * most), 1)]))) > most:
        return None
    found, counts = np.unique(every := keys(rows), return_counts=True)
    if len(found) > most:
        return None
    if rows.shape[1] == 1:
        return found[:, None], counts
    which, distinct = np.searchsorted(found, every), np.empty((len(found), rows.shape[1]))
    distinct[which] = rows
    return (distinct, counts) if np.array_equal(distinct[which], rows) else None


class _Split(NamedTuple):
    """An urn whose draws a multinomial shares out: over ``rows``, or blocks and a remainder."""

    draws: int
    weights: Array
    rows: Array | None


class Gathering:
    def __init__(self, table: Array, urns: Urns, entropy: list[int]) -> None:
        self.table, self.entropy, width = table, entropy, table.shape[1]
        self.block = power_of_two(_CACHED_VALUES / width, 256, 4096)
        self.splits: list[_Split] = []
        direct, starts, rests = urns.draws > 0, [np.zeros(0, int)], []
        for h in np.flatnonzero(urns.draws >= 2 * _DRAWS_PER_CATEGORY):
            first, size, draws = (int(x[h]) for x in urns)
            few = _distinct(
                table[first : first + size], min(draws // _DRAWS_PER_CATEGORY, _MAX_DISTINCT)
            )
            if few is not None:
                self.splits.append(_Split(draws, few[1] / size, few[0]))
            elif (
                size >= 2 * self.block
                and draws * self.block >= 2 * _DRAWS_PER_CATEGORY * size // width
            ):
                blocks, rest = divmod(size, self.block)
                weights = np.append(np.full(blocks, self.block), rest) / size
                self.splits.append(_Split(draws, weights, None))
                starts.append(first + self.block * np.arange(blocks))
                rests.append((first + size - rest if rest else 0, max(rest, 1), self.block))
            else:
                continue
            direct[h] = False
        tiny = direct & (urns.draws < _TINY_URN)
        tiny &= tiny.sum() > 2
        self.starts, self.tiny, self.direct = (
            np.concatenate(starts),
            urns.where(tiny),
            urns.where(direct & ~tiny),
        )
        self.single = Urns(
            *np.concatenate([np.array(self.direct), np.array(rests, int).reshape(-1, 3).T], axis=1)
        )
        draws = len(self.starts) * self.block + int(self.single.draws.sum() + self.tiny.draws.sum())
        categories = sum(len(split.weights) for split in self.splits)
        self.jobs = 1 + len(self.single.first) + categories
        self.cost = (draws + _DRAWS_PER_CATEGORY * categories + 16 * self.jobs) * (3.0 + width)
        # Resamples that share a generator; they also share each block while it is in the cache.
        # Light ones come in larger groups, since making a generator takes a while.
        most = power_of_two(2**25 / self.cost, 32, 1024) if self.splits else 1
        self.group = power_of_two(2**31 / self.cost, 1, most)

    def _counts(self, resamples: range) -> list[Array]:
        """For each split, its counts (category, resample)."""
        parts = []
        for start in range(resamples.start, resamples.stop, self.group) if self.splits else ():
            rng, count = (
                np.random.default_rng([*self.entropy, start]),
                min(self.group, resamples.stop - start),
            )
            parts.append(
                [rng.multinomial(split.draws, split.weights, count).T for split in self.splits]
            )
        return [np.concatenate(counts, axis=1) for counts in zip(*parts, strict=True)]

    def bind(self, backend: Backend) -> tuple[Callable[[range], Array], str | None]:
        seed, sample = self.entropy
        stream, kernels = Stream(seed, f"sample {sample}"), {}

        def load(way: str, drawn: tuple[Array, int], span: int) -> None:
            kernels[way] = backend.load(
                Program.of([kernel.total_rows(self.table, drawn[0])], span, drawn[1])
            )

        if len(self.starts):
            load("blocks", indices.from_power_of_two(stream.named(f"blocks {sample}")), self.block)
        if len(self.single.first):
            load(
                "single",
                indices.from_job(stream, int(self.single.size.max())),
                int(self.single.draws.max()),
            )
        if len(self.tiny.first):
            load(
                "tiny",
                indices.from_each(stream.named(f"strata {sample}"), self.tiny),
                int(self.tiny.draws.sum()),
            )

        def launch(resamples: range) -> Array:
            totals = np.zeros((len(resamples), self.table.shape[1]))
            for way, urns in self._jobs(resamples, totals):
                sums = kernels[way].sums(indices.records(*urns, resamples))
                totals += _in_order(sums.reshape(-1, *totals.shape))
            return totals

        def totals(resamples: range) -> Array:
            step = (
                max(_MAX_LAUNCH // (self.jobs * (5 + self.table.shape[1]) * self.group), 1)
                * self.group
            )
            return np.concatenate(
                [launch(resamples[k : k + step]) for k in range(0, len(resamples), step)]
            )

        return totals, next((k.why_not_fused for k in kernels.values()), None)

    def _jobs(
        self, resamples: range, totals: Array
    ) -> list[tuple[str, tuple[Array, Array, Array]]]:
        """Each kernel's draws, first positions and sizes. What needs no kernel goes to `totals`."""
        blocks, single = [], [np.repeat(self.direct.draws[:, None], len(resamples), axis=1)]
        for split, counts in zip(self.splits, self._counts(resamples), strict=True):
            if split.rows is None:
                blocks.append(counts[:-1])
                single.append(counts[-1:])
            else:
                totals += _in_order(counts[:, :, None] * split.rows[:, None, :])
        jobs = []
        if blocks:
            jobs.append(
                (
                    "blocks",
                    (np.concatenate(blocks), self.starts, np.full(len(self.starts), self.block)),
                )
            )
        if len(self.single.first):
            jobs.append(("single", (np.concatenate(single), *self.single[:2])))
        if len(self.tiny.first):
            jobs.append(("tiny", (self.tiny.draws.sum(), self.tiny.first[:1], self.tiny.size[:1])))
        return jobs


def _in_order(terms: Array) -> Array:
    """The sum over axis 0, term by term. NumPy would add a lone column in pairs instead."""
    terms = np.ascontiguousarray(terms)
    return terms.sum(axis=0) if terms[0].size > 1 else terms.cumsum(axis=0)[-1]
