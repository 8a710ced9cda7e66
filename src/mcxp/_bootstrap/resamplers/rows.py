"""From the units that a resample draws to its columns, on a device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import Array
from ..._statistic import Statistic
from ..data import Sample
from ..data.identities import Identity


class OnDevice:
    """A sample's columns on a device, laid out for the statistic."""

    def __init__(
        self,
        sample: Sample,
        statistic: Statistic,
        backend: Backend,
        identities: dict[int, Identity],
    ) -> None:
        self.identities = identities
        self.design, self.backend, self.last = sample.design, backend, statistic.vectorized
        self.columns = [
            backend.asarray(np.ascontiguousarray(statistic.laid_out(x))) for x in sample.columns
        ]
        if self.design.unit is not None and not self.design.clustered:
            self.order, self.unit = (
                backend.asarray(self.design.order),
                backend.asarray(self.design.unit),
            )

    def rows(self, units: Array) -> Array:
        """The rows (resample, row) of drawn units. Clusters come one resample at a time."""
        design, xp = self.design, self.backend.xp
        if design.block:
            rows = xp.reshape(units[:, :, None] + xp.arange(design.block), (units.shape[0], -1))
            return rows[:, : design.rows] % design.rows
        if design.clustered:
            first, size = (x[to_host(units)[0]] for x in design.members[:2])
            places = np.repeat(first - (np.cumsum(size) - size), size) + np.arange(size.sum())
            return self.backend.asarray(design.order[places][None])
        if design.unit is None:
            return units
        # Each position keeps its stratum, as a statistic may rely on that.
        return take(xp, self.order, xp.take(units, self.unit, axis=1), 0)

    def resample(self, units: Array) -> list[Array]:
        """The columns for drawn units (resample, draw)."""
        columns = self.columns_at(rows := self.rows(units))
        for k, identity in self.identities.items():
            drawn = to_host(units)[0]
            labels = identity.for_draws(drawn, to_host(rows)[0], self.design.members.size[drawn])
            columns[k] = self.backend.asarray(labels[None])
        return columns

    def columns_at(self, rows: Array) -> list[Array]:
        return [
            take(self.backend.xp, x, rows, x.ndim - 1 if self.last else 0) for x in self.columns
        ]


def take(xp: Any, x: Array, index: Array, axis: int) -> Array:
    taken = xp.take(x, xp.reshape(index, (-1,)), axis=axis)
    return xp.reshape(taken, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))
