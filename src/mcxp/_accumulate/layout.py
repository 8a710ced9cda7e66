"""Where each of a statistic's sums lies among those of one point."""

from __future__ import annotations

from typing import NamedTuple

from .._statistic.streamed import Streamed
from .guess import Guess


class Place(NamedTuple):
    """A leaf's sums. ``moved`` has the totals with each threshold raised, and then lowered.

    The last three are a quantile's. ``members`` is empty if every sample is one.
    """

    totals: slice
    squares: slice
    moved: slice
    above: slice
    bins: slice
    members: slice


class Layout(NamedTuple):
    """The first sum counts the samples that were kept, or else shows one that is not finite.

    A leaf that is the same for every sample has no place.
    """

    leaves: list[Place | None]
    influence: slice
    width: int

    @classmethod
    def of(cls, statistic: Streamed, guess: Guess, omit: bool) -> Layout:
        end = 1

        def take(count: int) -> slice:
            nonlocal end
            end += count
            return slice(end - count, end)

        places: list[Place | None] = []
        for leaf, own in zip(statistic.leaves, guess.leaves, strict=True):
            bins = own.bracket.bins if own.bracket else 0
            some = bool(bins) and (leaf.selected or omit)
            counts = (1, 1, 2 * own.thresholds.shape[1], bool(bins), bins, some)
            fixed = leaf.constant and not omit and not bins
            places.append(None if fixed else Place(*(take(k * leaf.size) for k in counts)))
        influence = take(4 * guess.influence_scale.shape[1])
        return cls(places, influence, end)
