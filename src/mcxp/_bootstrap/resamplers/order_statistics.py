"""A resample's quantiles without the resample.

Its k-th smallest value is the sorted data at ⌊nU⌋, where U is the k-th smallest of n uniforms.
Such order statistics are partial sums of gamma variates over their total, so any set of them can
be drawn jointly at a cost that does not depend on n.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..._backends import Backend
from ..._fusion import Array
from ..._statistic import Leaf
from ..._stats.ranks import linear_quantile
from ..data import Design
from ..jackknife import Deletions
from .base import Draws

_GROUP = 4096  # resamples that share a generator


class OrderStatistics:
    """The leaves of a sample that are all quantiles of one function of its rows."""

    group, cost = 1, 1000.0

    @staticmethod
    def refuses(leaves: Sequence[Leaf], design: Design) -> str | None:
        alike = len({leaf.summand for leaf in leaves}) == 1 and leaves[0].size == 1
        if not alike or any(leaf.q is None for leaf in leaves):
            return "it combines a quantile with other functions of the same rows"
        return None if design.simple else "it takes a quantile with strata, clusters or blocks"

    def __init__(
        self, leaves: Sequence[Leaf], rows: Sequence[Array], design: Design, entropy: list[int]
    ) -> None:
        self.ordered, self.entropy = np.sort(values := rows[0][:, 0]), entropy
        self.levels = np.array([leaf.q for leaf in leaves], float)
        self.observed = self._interpolate(len(values), lambda ranks: self.ordered[ranks][None])[0]

    def _ranks(self, n: int) -> Array:
        place = self.levels * (n - 1)
        return np.unique([np.floor(place), np.ceil(place)]).astype(int)

    def _interpolate(self, n: int, at: Callable[[Array], Array]) -> Array:
        """NumPy's linear quantiles of n values, given their order statistics (case, rank)."""
        values = at(ranks := self._ranks(n))
        return linear_quantile(
            lambda rank: values[:, np.searchsorted(ranks, rank)], self.levels, np.array(n)
        )

    def bind(self, backend: Backend) -> Draws:
        return Draws(self._replicates, None)

    def _replicates(self, resamples: range) -> Array:
        n = len(self.ordered)

        def draw(ranks: Array) -> Array:
            gaps, parts = np.diff(ranks, prepend=-1, append=n), []
            for start in range(resamples.start // _GROUP * _GROUP, resamples.stop, _GROUP):
                rng = np.random.default_rng([*self.entropy, start])
                drawn = rng.standard_gamma(gaps, (min(_GROUP, resamples.stop - start), len(gaps)))
                parts.append(drawn[max(resamples.start - start, 0) :])
            sums = np.cumsum(np.concatenate(parts), axis=1)
            return self.ordered[np.minimum(n * sums[:, :-1] / sums[:, -1:], n - 1).astype(int)]

        return self._interpolate(n, draw)

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        """Leaving out any value between two of the ranks that matter has the same effect."""
        n = len(self.ordered)
        firsts = np.append(0, self._ranks(n - 1) + 1)
        values = self._interpolate(
            n - 1, lambda ranks: self.ordered[ranks + (ranks >= firsts[:, None])]
        )
        yield Deletions(values, np.zeros(len(firsts), int), np.diff(firsts, append=n))
