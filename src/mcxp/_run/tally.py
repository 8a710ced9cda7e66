"""A run's running sums."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .ladder import places_of


class Tally(NamedTuple):
    """Sums of the first n samples, for rising n: at history's rungs and, last, as they now stand.

    Each array has the axes (replicate, point, sum). A tally is replaced, never changed, so that
    Ctrl-C cannot leave one half updated.
    """

    counts: tuple[int, ...]
    sums: tuple[Array, ...]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Tally:
        return cls((0,), (np.zeros(shape),))

    @property
    def n(self) -> int:
        return self.counts[-1]

    def extended(self, counts: Array, sums: Array, recorded: Array) -> Tally:
        """With later running `sums`, of which the last and those at `recorded` counts are kept."""
        if not len(counts):
            return self
        new = np.append(places_of(recorded[recorded < counts[-1]], counts), -1)
        old = len(self.counts) - (self.n not in recorded)
        return Tally(
            self.counts[:old] + tuple(counts[new].tolist()), self.sums[:old] + tuple(sums[new])
        )

    def until(self, n: int) -> Tally:
        """The latest state that has at most `n` samples."""
        kept = sum(count <= n for count in self.counts)
        return (
            Tally(self.counts[:kept], self.sums[:kept]) if kept else Tally.empty(self.sums[0].shape)
        )
