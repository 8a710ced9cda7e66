"""Add up a table's rows for each resample, by the fastest way that each urn allows.

Each way keeps the bootstrap's distribution, and is chosen by the data alone:

- Few distinct rows: a multinomial over those rows, and no draws.
- A large urn: a multinomial over slabs that fit the cache, then draws of 16 bits in each.
- A very large urn: the same, with the multinomial on the device (see `slabs`).
- Many tiny urns: one job for them all.
- Otherwise, one job for the urn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._backends import Backend
from ..._fusion import Array, Program, kernel
from ..._random.stream import Stream
from ..._sizes import power_of_two
from ..data.design import BOOTKNIFE_BELOW, Urns
from . import indices
from .base import Draws
from .slabs import Slabs, SlabSums, in_order

_DRAWS_PER_CATEGORY = 256  # what one category of a multinomial costs
_CACHED_VALUES = 2**15
_MAX_DISTINCT, _MAX_LAUNCH = 4096, 2**21
_MANY_SLABS = 128  # from which their counts are worth a kernel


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
    """An urn whose draws a multinomial shares out by ``weights``.

    Its categories are distinct ``rows`` or, without those, the slabs at ``starts`` and last what
    is left over, whose first position and size are ``rest``.
    """

    weights: Array
    rows: Array | None = None
    starts: Array = np.zeros(0, int)
    rest: tuple[int, int] | None = None


def _split(table: Array, first: int, size: int, draws: int, slab: int) -> _Split | None:
    """An urn's split, if a multinomial costs less than it saves."""
    most = min(draws // _DRAWS_PER_CATEGORY, _MAX_DISTINCT)
    if (few := _distinct(table[first : first + size], most)) is not None:
        return _Split(few[1] / size, few[0])
    slabs, rest = divmod(size, slab)
    if slabs < 2 or draws * slab < 2 * _DRAWS_PER_CATEGORY * size // table.shape[1]:
        return None
    weights = np.append(np.full(slabs, slab), rest) / size
    left_over = (first + size - rest, rest) if rest else (0, 1)
    return _Split(weights, None, first + slab * np.arange(slabs), left_over)


class Gathering:
    """``tiny`` urns share a job. ``single`` ones have one each: ``direct``, then the rests."""

    def __init__(self, table: Array, urns: Urns, entropy: list[int], bootknife: bool) -> None:
        self.bootknife = bootknife
        self.table, self.entropy, width = table, entropy, table.shape[1]
        self.slab = power_of_two(_CACHED_VALUES / width, 256, 4096)
        self.splits: list[_Split] = []
        self.deep: dict[int, Slabs] = {}
        self.draws, self.split_urns = urns.draws, []
        unsplit = urns.draws > 0
        for h in np.flatnonzero(urns.draws >= 2 * _DRAWS_PER_CATEGORY):
            first, size, draws = (int(x[h]) for x in urns)
            split = _split(table, first, size, draws, self.slab)
            unsplit[h] = split is None
            if split and len(split.starts) >= _MANY_SLABS:
                mean = self.slab * min(draws / size, 1)
                self.deep[int(h)] = Slabs(
                    first, size // self.slab, self.slab, size % self.slab, mean
                )
            elif split:
                self.splits.append(split)
                self.split_urns.append(h)
        self.starts = np.concatenate([np.zeros(0, int), *(split.starts for split in self.splits)])

        tiny = unsplit & (urns.draws < BOOTKNIFE_BELOW)
        tiny &= bootknife or tiny.sum() > 2
        self.tiny, self.direct = urns.where(tiny), np.flatnonzero(unsplit & ~tiny)
        rests = [(*split.rest, self.slab) for split in self.splits if split.rest]
        rests += [
            (x.first + x.number * x.size - (not x.rest), x.rest or 1, x.size)
            for x in self.deep.values()
        ]
        self.single = Urns(
            *np.hstack([urns.where(self.direct), np.array(rests, int).reshape(-1, 3).T])
        )

        self.deep_slabs = sum(urn.number for urn in self.deep.values())
        slabs = len(self.starts) + self.deep_slabs
        drawn = slabs * self.slab + int(self.single.draws.sum() + self.tiny.draws.sum())
        categories = sum(len(split.weights) for split in self.splits) + self.deep_slabs
        self.jobs = 1 + len(self.single.first) + categories
        self.cost = (drawn + _DRAWS_PER_CATEGORY * categories + 16 * self.jobs) * (3.0 + width)
        # Resamples that share a generator; they also share each slab while it is in the cache.
        # Light ones come in larger groups, since making a generator takes a while.
        most = power_of_two(2**25 / self.cost, 32, 1024) if self.splits or self.deep else 1
        self.group = power_of_two(2**31 / self.cost, 1 + bool(self.deep), most)

    def _counts(self, resamples: range, draws: Array) -> list[Array]:
        """For each split, its counts (category, resample)."""
        parts = []
        for k in range(0, len(resamples), self.group) if self.splits else ():
            rng = np.random.default_rng([*self.entropy, resamples[k]])
            own = zip(draws[self.split_urns, k : k + self.group], self.splits, strict=True)
            parts.append([rng.multinomial(n, split.weights).T for n, split in own])
        return [np.concatenate(counts, axis=1) for counts in zip(*parts, strict=True)]

    def bind(self, backend: Backend) -> Draws:
        totals, why_not_fused = self.load(backend)
        return Draws(lambda resamples: totals(resamples, self.draws[:, None]), why_not_fused)

    def load(self, backend: Backend) -> tuple[Callable[[range, Array], Array], str | None]:
        """``totals(resamples, draws)``, where urns that are not tiny may get fewer draws."""
        seed, sample = self.entropy
        stream, kernels = Stream(seed, f"sample {sample}"), {}

        def load(way: str, drawn: tuple[Array, int], span: int) -> None:
            total = kernel.total_rows(self.table, drawn[0], fed=True)
            kernels[way] = backend.load(Program.of([total], span, drawn[1]))

        if len(self.starts):
            load("slabs", indices.from_power_of_two(stream.named(f"blocks {sample}")), self.slab)
        if len(self.single.first):
            load(
                "single",
                indices.from_job(stream, int(self.single.size.max())),
                int(self.single.draws.max()),
            )
        if len(self.tiny.first):
            load(
                "tiny",
                indices.from_each(stream.named(f"strata {sample}"), self.tiny, self.bootknife),
                int(self.tiny.draws.sum()),
            )

        deep = {
            h: SlabSums(backend, stream.named(f"urn {h} of {sample}"), urn, self.table)
            for h, urn in self.deep.items()
        }
        table = backend.upload(self.table.reshape(-1)) if kernels else None

        def launch(resamples: range, draws: Array) -> Array:
            totals = np.zeros((len(resamples), self.table.shape[1]))
            rests = []
            for h, slabs in deep.items():
                sums, rest = slabs(resamples, draws[h], table)
                totals += sums
                rests.append(rest[None])
            for way, urns in self._jobs(resamples, draws, rests, totals):
                sums = kernels[way].sums(indices.records(*urns, resamples), [table])
                totals += in_order(sums.reshape(-1, *totals.shape))
            return totals

        def totals(resamples: range, draws: Array) -> Array:
            values = (self.jobs - backend.distant * self.deep_slabs) * (5 + self.table.shape[1])
            values = (values + self.deep_slabs // 2) * self.group
            step = max(_MAX_LAUNCH // values, 1) * self.group
            draws = np.broadcast_to(draws, (len(draws), len(resamples)))
            parts = (slice(k, k + step) for k in range(0, len(resamples), step))
            return np.concatenate([launch(resamples[part], draws[:, part]) for part in parts])

        return totals, next((k.why_not_fused for k in kernels.values()), None)

    def _jobs(
        self, resamples: range, draws: Array, rests: list[Array], totals: Array
    ) -> list[tuple[str, tuple[Array, Array, Array]]]:
        """Each kernel's draws, first positions and sizes. What needs no kernel goes to `totals`."""
        slabs, single = [], [draws[self.direct]]
        for split, counts in zip(self.splits, self._counts(resamples, draws), strict=True):
            if split.rows is None:
                slabs.append(counts[:-1])
                single.append(counts[-1:])
            else:
                totals += in_order(counts[:, :, None] * split.rows[:, None, :])
        jobs = []
        if slabs:
            jobs.append(
                (
                    "slabs",
                    (np.concatenate(slabs), self.starts, np.full(len(self.starts), self.slab)),
                )
            )
        if len(self.single.first):
            jobs.append(("single", (np.concatenate(single + rests), *self.single[:2])))
        if len(self.tiny.first):
            jobs.append(("tiny", (self.tiny.draws.sum(), self.tiny.first[:1], self.tiny.size[:1])))
        return jobs
