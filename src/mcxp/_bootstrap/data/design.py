"""How one sample is resampled: which rows move together, and within which strata."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import _checks as check
from ..._fusion import Array
from ..._lazy import cached_property
from ..._messages import arg, say

#: Strata of fewer units are resampled without one of them, picked at random (Hesterberg's
#: bootknife). Otherwise a stratum of n units would give (n - 1) / n of its variance.
BOOTKNIFE_BELOW = 64
_MOST_FIXED = 0.2  # share of the rows that may lie in strata of one unit


class Urns(NamedTuple):
    """A resample takes ``draws[h]`` units at random from the ``size[h]`` from ``first[h]`` on."""

    first: Array
    size: Array
    draws: Array

    @classmethod
    def of(cls, sizes: Array) -> Urns:
        return cls(np.cumsum(sizes) - sizes, sizes, sizes)

    def where(self, chosen: Array) -> Urns:
        return Urns(*(x[chosen] for x in self))


@dataclass(frozen=True)
class Design:
    """Units are what is drawn: rows, clusters or blocks. They are numbered stratum by stratum.

    ``unit`` is each row's unit, or None if that is its own number. Under ``block``, unit i is the
    rows from i on, wrapping round. ``stationary`` blocks have geometric lengths, of that mean.
    """

    rows: int
    strata: Array  # the number of units in each
    unit: Array | None = None
    clustered: bool = False
    block: int = 0
    stationary: bool = False

    @classmethod
    def of(cls, rows: int, strata: Array | None, clusters: Array | None, block: int) -> Design:
        """From labels coded as 0, 1, …"""
        if block >= rows:
            usual = max(round(rows ** (1 / 3)), 1)
            raise ValueError(
                say(arg("block_length", block), f" must be below the {rows} rows; try {usual}")
            )
        units = rows if clusters is None else int(clusters.max()) + 1
        if units < 2:
            raise ValueError(say(arg("clusters"), " has one label; at least 2 clusters are needed"))
        if strata is None:
            return cls(rows, np.array([units]), clusters, clusters is not None, block * (block > 1))
        home = strata
        if clusters is not None:
            home = np.empty(units, np.intp)
            home[clusters] = strata
            if (strays := home[clusters] != strata).any():
                raise ValueError(
                    say(
                        f"the cluster of row {strays.argmax()} lies in several strata; if labels "
                        "restart in each stratum, make them unique, and otherwise leave ",
                        arg("strata"),
                        " out",
                    )
                )
        if (sizes := np.bincount(home)).max() < 2:
            raise ValueError(
                "every stratum has one row or cluster, so nothing can vary; use coarser strata"
            )
        _check_fixed(sizes, strata)
        number = np.empty(units, np.intp)
        number[np.argsort(home, kind="stable")] = np.arange(units)
        return cls(
            rows, sizes, number if clusters is None else number[clusters], clusters is not None
        )

    @property
    def simple(self) -> bool:
        return len(self.strata) == 1 and not self.clustered and not self.block

    @property
    def bootknife(self) -> bool:
        small = (self.strata > 1) & (self.strata < BOOTKNIFE_BELOW)
        return len(self.strata) > 1 and bool(small.any())

    @property
    def units(self) -> int:
        return int(self.strata.sum())

    @property
    def blocks(self) -> int:
        return -(-self.rows // self.block)

    @property
    def last_block(self) -> int:
        """The length to which a resample's last block is cut."""
        return self.rows - (self.blocks - 1) * self.block

    @cached_property
    def urns(self) -> Urns:
        urns = Urns.of(self.strata)
        return urns._replace(draws=np.array([self.blocks])) if self.block else urns

    @cached_property
    def order(self) -> Array:
        """The rows, unit by unit."""
        return np.arange(self.rows) if self.unit is None else np.argsort(self.unit, kind="stable")

    @cached_property
    def members(self) -> Urns:
        """Where each unit's rows lie in `order`."""
        assert self.unit is not None
        return Urns.of(np.bincount(self.unit))

    def disjoint(self) -> Design:
        """The design whose units a jackknife leaves out: blocks become clusters, end to end."""
        if not self.block:
            return self
        return Design(self.rows, np.array([self.blocks]), np.arange(self.rows) // self.block, True)

    def lengths(self) -> Array:
        """The rows in each cluster or block, in the order of `totals`."""
        return (
            np.repeat([self.block, self.last_block], self.rows) if self.block else self.members.size
        )

    def totals(self, values: Array) -> Array:
        """Each unit's sum of `values` (row, column). Blocks are followed by shorter last blocks."""
        if self.block:
            sums = {length: _windows(values, length) for length in {self.block, self.last_block}}
            return np.concatenate([sums[self.block], sums[self.last_block]])
        if self.unit is None:
            return values
        if self.clustered:
            return np.column_stack([np.bincount(self.unit, column) for column in values.T])
        return values[self.order]


def _windows(values: Array, length: int) -> Array:
    """The sum of `length` rows from each one on, wrapping round.

    Each is the end of one tile plus the start of the next. Differences of running totals would
    carry an outlier's rounding error into windows that do not hold it.
    """
    n, width = values.shape
    tiles = np.resize(values, (-(-n // length) + 1, length, width))
    sums = np.cumsum(tiles[:-1, ::-1], axis=1)[:, ::-1]
    sums[:, 1:] += np.cumsum(tiles[1:, :-1], axis=1)
    return sums.reshape(-1, width)[:n]


def _check_fixed(sizes: Array, strata: Array) -> None:
    """A stratum of one unit is the same in every resample, so its share of the error is missed."""
    if count := int((sizes == 1).sum()):
        rows = int((sizes == 1)[strata].sum())
        message = say(
            f"{count:,} of the {len(sizes):,} strata {'have' if count > 1 else 'has'} only one row "
            f"or cluster, so {rows:,} of the {len(strata):,} rows cannot vary and the interval "
            "misses their error; merge such strata with similar ones, or leave ",
            arg("strata"),
            " out",
        )
        if rows > max(_MOST_FIXED * len(strata), 1):
            raise ValueError(message)
        check.warn(message, check.DegenerateDataWarning)
