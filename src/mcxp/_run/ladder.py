"""Where a run is cut. Boundaries are fixed, and sums are added in order, so no bit can change.

A run's samples are cut at every multiple of its chunk size and at every rung of one ladder. The
rungs are where history is recorded and, from `FIRST_CHECK` on, where a tolerance is checked. A
sampler with several copies brings its own rungs, which count the samples of one copy.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._fusion import Host
from .._stats.intervals import FIRST_CHECK

MAX_N = 2**53


def _rungs() -> Host:
    rungs = [8]
    while (last := rungs[-1]) < MAX_N:  # multiples of 4, the most samples that share a block
        small = min(last + 4 * max(last // 16, 1), FIRST_CHECK)
        rungs.append(small if last < FIRST_CHECK else last + last // 80 * 4)
    return np.array(rungs)


RUNGS = _rungs()


class Ladder(NamedTuple):
    """A sampler's `looks` and `copies`."""

    looks: tuple[int, ...] | None = None
    copies: int = 1

    @property
    def first_check(self) -> int:
        return -(-FIRST_CHECK // self.copies)

    def rungs(self) -> Host:
        return RUNGS if self.looks is None else _as_array(self.looks)

    def checked(self) -> Host:
        rungs = self.rungs()
        return rungs[rungs.searchsorted(self.first_check) :]

    def rung_from(self, n: float) -> int:
        """The first rung that is at least `n`."""
        rungs = self.rungs()
        return int(rungs[min(int(rungs.searchsorted(n)), len(rungs) - 1)])


_as_array = lru_cache(maxsize=8)(np.array)
rung_from = Ladder().rung_from


def places_of(rungs: Host, counts: Host) -> Host:
    """The positions in rising `counts` of those that are among `rungs`."""
    places = np.searchsorted(counts, rungs := rungs[rungs <= counts[-1]])
    return places[counts[places] == rungs]


class Cuts(NamedTuple):
    """A run's boundaries. To bound memory, history has only every `stride`-th rung."""

    chunk: int
    stride: int
    ladder: Ladder = Ladder()

    @classmethod
    def of(cls, chunk: int, sums: int) -> Cuts:
        return cls(chunk, -(-300 * sums // 2**21))

    def recorded(self) -> Host:
        return self.ladder.rungs()[self.stride - 1 :: self.stride]

    def looks(self) -> Host:
        """The rungs at which a run is recorded or checked."""
        return _looks(self.stride, self.ladder)

    def is_edge(self, n: int) -> bool:
        return n in self.edges(n - 1, n + 1)

    def edges(self, start: int, stop: int) -> Host:
        """The boundaries from `start` to `stop`, both included."""
        rungs = _between_chunks(self)
        chunks = np.arange(start // self.chunk * self.chunk + self.chunk, stop, self.chunk)
        inside = rungs[rungs.searchsorted(start, "right") : rungs.searchsorted(stop)]
        return np.sort(np.concatenate([[start], chunks, inside, [stop]]))


@lru_cache(maxsize=64)
def _looks(stride: int, ladder: Ladder) -> Host:
    recorded = Cuts(1, stride, ladder).recorded()
    return np.append(recorded[recorded < ladder.first_check], ladder.checked())


@lru_cache(maxsize=64)
def _between_chunks(cuts: Cuts) -> Host:
    """The rungs that cut a chunk in two."""
    return cuts.looks()[cuts.looks() % cuts.chunk > 0]
