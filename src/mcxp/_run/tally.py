"""A run's running sums."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from .._fusion import Host
from .ladder import places_of


class Tally(NamedTuple):
    """Sums of the first n samples, for rising n: at some rungs and, last, as they now stand.

    Each array has the axes (replicate, point, sum). A tally is replaced, never changed, so that
    Ctrl-C cannot leave one half updated. With a sampler's copies, n counts the samples of one copy
    and the first axis has each replicate's copies in turn. The first `extra` copies of each then
    have one more sample in the last sums.
    """

    counts: tuple[int, ...]
    sums: tuple[Host, ...]
    extra: int = 0

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Tally:
        return cls((0,), (np.zeros(shape),))

    @property
    def n(self) -> int:
        return self.counts[-1]

    def extended(self, counts: Host, sums: Host, rungs: Host) -> Tally:
        """With later running `sums`, of which those at `rungs` and the last two are kept."""
        last = range(max(len(counts) - 2, 0), len(counts))
        new = sorted({*places_of(rungs, counts).tolist(), *last})
        return Tally(self.counts + tuple(counts[new].tolist()), self.sums + tuple(sums[new]))

    def thinned(self, rungs: Host) -> Tally:
        """With only the last sums, and those at `rungs`."""
        kept = sorted({*places_of(rungs, np.array(self.counts)).tolist(), len(self.counts) - 1})
        return self.at(kept)

    def at(self, places: list[int]) -> Tally:
        counts = tuple(self.counts[k] for k in places)
        sums = tuple(self.sums[k] for k in places)
        return Tally(counts, sums, self.extra * (counts[-1] == self.n))

    def until(self, n: int) -> Tally:
        """The latest state that has at most `n` samples."""
        if not (kept := bisect_right(self.counts, n)):
            return Tally.empty(self.sums[0].shape)
        return Tally(self.counts[:kept], self.sums[:kept])
