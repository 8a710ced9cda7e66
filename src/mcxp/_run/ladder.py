"""Where a run is cut. Boundaries are fixed, and sums are added in order, so no bit can change.

A run's samples are cut at every multiple of its chunk size and at every rung of one ladder. The
rungs are where history is recorded and, from `FIRST_CHECK` on, where a tolerance is checked.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .._stats.moments import FIRST_CHECK

MAX_N = 2**53


def _rungs() -> Array:
    rungs = [8]
    while (last := rungs[-1]) < MAX_N:  # multiples of 4, the most samples that share a block
        small = min(last + 4 * max(last // 16, 1), FIRST_CHECK)
        rungs.append(small if last < FIRST_CHECK else last + last // 80 * 4)
    return np.array(rungs)


RUNGS = _rungs()
CHECKED = RUNGS[RUNGS >= FIRST_CHECK]


def places_of(rungs: Array, counts: Array) -> Array:
    """The positions in rising `counts` of those that are among `rungs`."""
    places = np.searchsorted(counts, rungs := rungs[rungs <= counts[-1]])
    return places[counts[places] == rungs]


def rung_from(n: float) -> int:
    """The first rung that is at least `n`."""
    return int(RUNGS[min(int(np.searchsorted(RUNGS, n)), len(RUNGS) - 1)])


def power_of_two(x: float, least: int, most: int) -> int:
    """`x`, kept between `least` and `most` and then rounded down to a power of two."""
    return 1 << min(max(int(x), least), most).bit_length() - 1


class Task(NamedTuple):
    """Samples `start` to `stop` of some groups. A group is a replicate of a slice of a sweep."""

    start: int
    stop: int
    groups: range


class Cuts(NamedTuple):
    """A run's boundaries. To bound memory, history has only every `stride`-th rung."""

    chunk: int
    stride: int

    @classmethod
    def of(cls, chunk: int, sums: int) -> Cuts:
        return cls(chunk, -(-300 * sums // 2**21))

    def recorded(self) -> Array:
        return RUNGS[self.stride - 1 :: self.stride]

    def is_edge(self, n: int) -> bool:
        return n in self.edges(n - 1, n + 1)

    def edges(self, start: int, stop: int) -> Array:
        """The boundaries from `start` to `stop`, both included."""
        rungs = _between_chunks(self)
        chunks = np.arange(start // self.chunk * self.chunk + self.chunk, stop, self.chunk)
        inside = rungs[rungs.searchsorted(start, "right") : rungs.searchsorted(stop)]
        return np.sort(np.concatenate([[start], chunks, inside, [stop]]))


@lru_cache(maxsize=64)
def _between_chunks(cuts: Cuts) -> Array:
    """The rungs that cut a chunk in two."""
    rungs = np.append(cuts.recorded()[cuts.recorded() < FIRST_CHECK], CHECKED)
    return rungs[rungs % cuts.chunk > 0]


class Tasks:
    """Cuts samples `start` to `limit` of every group into tasks of whole chunks.

    No task starts past `horizon`, which the caller moves as it learns how far the run must go.
    """

    def __init__(self, cuts: Cuts, groups: int, width: int, start: int, limit: int) -> None:
        self.cuts, self.groups, self.limit, self.horizon = cuts, groups, limit, limit
        self.most_jobs = max(1, 2**20 // width)  # bounds a task's result
        self.start, self.group = start, 0

    def remaining(self) -> float:
        row = min(self.cuts.chunk, self.limit - self.start)
        left = (self.horizon - self.start) * self.groups
        return max(left, row * self.groups) - row * self.group if self.group else left

    def cut(self, units: float) -> tuple[Task, float]:
        start, first, chunk = self.start, self.group, self.cuts.chunk
        chunks = max(1, min(-int(-units // (chunk * self.groups)), self.most_jobs // self.groups))
        stop = min((start // chunk + (1 if first else chunks)) * chunk, self.limit)
        count = self.groups
        if first or chunks == 1:
            jobs = len(self.cuts.edges(start, stop)) - 1 if self.groups > 1 else 1
            count = max(1, min(-int(-units // (stop - start)), self.most_jobs // jobs))
        groups = range(first, min(first + count, self.groups))
        self.start, self.group = (stop, 0) if groups.stop == self.groups else (start, groups.stop)
        return Task(start, stop, groups), (stop - start) * len(groups)
