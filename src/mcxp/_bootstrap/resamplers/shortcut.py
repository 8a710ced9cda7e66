"""Replicates of a statistic that traces to sums or ranks, with no resample ever built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..._backends import HOST, Backend
from ..._fusion import Array
from ..._statistic import Formula, Leaf
from ..data import Design
from ..jackknife import Deletions
from .base import Draws, LeafResampler, NoShortcut
from .order_statistics import OrderStatistics
from .precision import Precision
from .ranks import Ranks
from .stationary import StationarySums
from .sums import Sums

_CALL, _GATHER, _SUM, _PRODUCT = 50_000, 15, 5, 0.2
_MOST_PRODUCTS = 2**27

#: Each sample takes the first of these that does not refuse it.
WAYS: tuple[type[LeafResampler], ...] = (Sums, StationarySums, OrderStatistics, Ranks)


def _way(leaves: Sequence[Leaf], design: Design) -> type[LeafResampler]:
    for way in WAYS:
        if (reason := way.refuses(leaves, design)) is None:
            return way
    raise NoShortcut(str(reason))


def _check_cost(
    leaves: Mapping[int, Sequence[Leaf]],
    columns: Sequence[Sequence[Array]],
    designs: Sequence[Design],
) -> None:
    """A kernel adds a value for each sum and unit, which can be more work than a matrix product.

    Costs are in additions by the kernel. Sums up to the square of the columns may be a product.
    """
    ours, theirs = 0.0, float(_CALL)
    for sample, own in leaves.items():
        design, sums = designs[sample], sum(leaf.size for leaf in own if leaf.is_sum)
        width = sum(x[0].size for x in columns[sample])
        products = min(sums, 4 * width**2)
        ours += (design.blocks if design.block else design.units) * sums
        theirs += design.rows * (_GATHER * width + _PRODUCT * products + _SUM * (sums - products))
        if design.rows * (products - 16 * width) > _MOST_PRODUCTS:
            raise NoShortcut("the products of its columns would take too much memory")
    if ours > theirs:
        raise NoShortcut("it has so many sums that they would be slower")


class Shortcut:
    """A formula over the leaves of each sample, which have a resampler of their own."""

    def __init__(
        self,
        formula: Formula,
        columns: Sequence[Sequence[Array]],
        designs: Sequence[Design],
        seed: int,
    ) -> None:
        self.formula, self.designs, self.seed = formula, designs, seed
        self.members: dict[int, list[int]] = {}  # the numbers of each sample's leaves
        for k, leaf in enumerate(formula.leaves):
            self.members.setdefault(leaf.table, []).append(k)
        leaves = {s: [formula.leaves[k] for k in own] for s, own in self.members.items()}
        ways = {s: _way(own, designs[s]) for s, own in leaves.items()}
        _check_cost(leaves, columns, designs)
        rows, self.centres = formula.rows(columns)
        if not all(np.isfinite(x).all() for x in rows):
            raise NoShortcut("some rows give values that are not finite")
        self.precision = Precision(formula, rows, list(self.centres))
        self.resamplers = {
            s: ways[s](leaves[s], [rows[k] for k in own], designs[s], [seed, s])
            for s, own in self.members.items()
        }
        self.group = max(r.group for r in self.resamplers.values())
        self.cost = sum(r.cost or 0.0 for r in self.resamplers.values())

    def values(self, changed: Mapping[int, Array], checked: bool = True) -> Array:
        """The statistic (case, value), from some samples' leaves and the others' observed ones."""
        leaves: list[Array] = [None] * len(self.formula.leaves)
        for sample, members in self.members.items():
            own, start = changed.get(sample, self.resamplers[sample].observed[None]), 0
            for k in members:
                size = self.formula.leaves[k].size
                leaves[k], start = own[:, start : start + size], start + size
        return self.formula.evaluate(
            leaves, self.centres, self.precision.check if checked else None
        )

    def agrees(self, observed: Array) -> bool:
        """Whether the formula gives the statistic's `observed` values, but for rounding."""
        error = abs(self.values({})[0] - observed)
        if (error <= 1e-9 * abs(observed)).all():
            return True
        # A value near zero, such as the mean of centred data, is judged by what one row moves it.
        moves = [abs(part.values - observed).max(axis=0) for part in self.deletions(HOST)]
        return bool((error <= 1e-9 * abs(observed) + 1e-3 * np.fmax.reduce(moves)).all())

    def bind(self, backend: Backend) -> Draws:
        draws = {sample: r.bind(backend) for sample, r in self.resamplers.items()}
        return Draws(
            lambda resamples: self.values({s: draw(resamples) for s, draw in draws.items()}),
            next((draw.why_not_fused for draw in draws.values() if draw.why_not_fused), None),
        )

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        strata_before = 0
        for sample, resampler in self.resamplers.items():
            for leaves, stratum, repeats in resampler.deletions(backend):
                yield Deletions(self.values({sample: leaves}), strata_before + stratum, repeats)
            strata_before += len(self.designs[sample].strata)
