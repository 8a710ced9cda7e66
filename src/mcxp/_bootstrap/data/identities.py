"""Columns that only say which rows belong together, such as a user's or a session's id.

A cluster that is drawn twice stands for two clusters, so each draw needs its own labels there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._fusion import Array
from .columns import codes
from .design import Design, Urns


class Identity(NamedTuple):
    """A column none of whose labels occurs in two clusters."""

    place: Array  # of each row's label among its cluster's
    counts: Array  # of each cluster's labels
    labels: Array  # cluster by cluster

    @classmethod
    def of(cls, column: Array, design: Design) -> Identity | None:
        if column.ndim > 1 or (column.dtype.kind == "f" and (column % 1).any()):
            return None
        coded = codes(column[design.order])
        unit = np.repeat(np.arange(design.units), design.members.size)
        first = np.unique(coded, return_index=True)[1]
        if (unit[first][coded] != unit).any():
            return None
        owned, place = Urns.of(np.bincount(unit[first])), np.empty_like(coded)
        place[design.order] = coded - owned.first[unit]
        return cls(place, owned.size, column[design.order[first]])

    def for_draws(self, units: Array, rows: Array, sizes: Array) -> Array:
        """The column for drawn `units`, which have these `rows`, `sizes` of them each."""
        firsts = Urns.of(self.counts[units]).first
        numbers = np.repeat(firsts, sizes) + self.place[rows]
        if self.counts.max() == 1:
            return self.labels[numbers]
        return numbers if self.labels.dtype.kind in "biuf" else numbers.astype(str).astype(object)


def identities(
    columns: list[Array], design: Design, unchanged: Callable[[int, Array], bool]
) -> dict[int, Identity]:
    """Those whose labels can be swapped: ``unchanged(k, column)`` tries the statistic on one."""
    found, rng = {}, np.random.default_rng(0)
    stratum = np.repeat(np.arange(len(design.strata)), design.strata)
    for k, column in enumerate(columns if design.clustered and len(columns) > 1 else []):
        if (identity := Identity.of(column, design)) is None:
            continue
        if identity.counts.max() == 1:
            orders = [np.lexsort([rng.random(design.units), stratum]) for _ in range(3)]
            trials = [identity.labels[order][design.unit] for order in orders]
        else:
            coded = codes(column)
            trials = [coded, 3 * rng.permutation(coded.max() + 1)[coded] + 1]
            if column.dtype.kind not in "biuf":
                trials = [x.astype(str).astype(object) for x in trials]
        if all(unchanged(k, trial) for trial in trials):
            found[k] = identity
    return found
