"""Add up the draws from an urn of very many slabs, with the slabs' counts made on the device.

A tree of binomials shares a resample's draws out. Each slab's draws have their own room in the
stream, so it makes no difference how they are gathered into jobs: one for each slab and resample
keeps a slab in a CPU's cache, and one for each resample leaves the counts where they were made.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import F64, I64, Array, Host, Node, Program, kernel
from ..._random.distributions import binomial
from ..._random.stream import Stream
from . import indices
from .templates import seeded

_PACK = 8  # draws in a row of the stream
_NODE = kernel.JobLayout("count", "first_row", "node", "place", "left", "size")
_SLAB = kernel.JobLayout(*indices.JOB.names, "column", "pitch")


class Slabs(NamedTuple):
    """An urn that has a ``number`` of slabs from position ``first`` on, and then a ``rest``."""

    first: int
    number: int
    size: int
    rest: int
    mean: float  # draws from a slab, or more

    @property
    def rows(self) -> int:
        """A slab's room in the stream. It needs more with a chance below 1e-18."""
        return math.ceil((self.mean + 9 * math.sqrt(self.mean) + 32) / _PACK)

    def levels(self) -> Iterator[tuple[Host, Host]]:
        """The size of each node's left part, and of all of it. The first parts off the rest."""
        covered, sizes = np.array([self.number * self.size]), np.array([self.number])
        yield covered, covered + self.rest
        while sizes.max() > 1:
            yield (left := sizes - sizes // 2), sizes
            sizes = np.append(left, sizes - left)

    def leaves(self) -> Host:
        """Where the slabs lie among the last level's left parts and then its right ones."""
        *_, (left, sizes) = self.levels()
        return np.flatnonzero(np.append(left, sizes - left))


def _parts(stream: Stream) -> Node:
    """The draws from a node's two parts. Its samples are resamples."""
    last = _NODE.read("count", I64) - 1
    place = _NODE.read("place", I64) + np.minimum(kernel.sample(2), last)
    draws = kernel.lookup(kernel.table(None, I64), place)
    share = _NODE.read("left", I64).astype(F64) / _NODE.read("size", I64).astype(F64)
    left = binomial(stream, draws, share).astype(I64)
    return kernel.store(np.stack([left, draws - left]))


class SlabSums:
    """An urn's kernels. They are fed the device's flat copy of `table`."""

    def __init__(self, backend: Backend, stream: Stream, urn: Slabs, table: Host) -> None:
        self.backend, self.urn, self.width = backend, urn, table.shape[1]
        self.leaves = urn.leaves()
        self.split = backend.load(
            Program(*seeded(_parts, stream.part("counts")), 1024, 2, brief=True)
        )

        position, span = indices.from_power_of_two(stream)[0], urn.size
        if backend.distant:
            position, span = self._in_turn(position), urn.number * urn.rows * _PACK
        total = kernel.total_rows(table, position, fed=True)
        self.add = backend.load(Program.of([total], span, _PACK))

    def _in_turn(self, position: Array) -> Array:
        """The positions of a job that runs through every slab's room. Row 0 fills what is spare."""
        urn, row = self.urn, kernel.row(I64)
        rows, last = (kernel.parameter("slabs", x, I64) for x in (urn.rows, urn.number - 1))
        slab = np.minimum((row * kernel.parameter("slabs", 2**36 // urn.rows + 1, I64)) >> 36, last)
        slab = slab - (slab * rows > row)
        leaf = kernel.lookup(kernel.table(self.leaves), slab)
        place = leaf * _SLAB.read("pitch", I64) + _SLAB.read("column", I64)
        left = kernel.lookup(kernel.table(None, I64), place) - (row - slab * rows) * _PACK
        drawn = kernel.pack([left > k for k in range(_PACK)])
        return np.where(drawn, position + slab * _SLAB.read("size", I64), 0)

    def _counts(self, resamples: range, draws: Host) -> tuple[Array, Host]:
        """The device's counts (leaf, resample and padding), and the draws from the rest."""
        xp, counts, rest = self.backend.xp, self.backend.asarray(draws[None].copy()), None
        for level, (left, sizes) in enumerate(self.urn.levels()):
            nodes = np.arange(len(left))
            jobs = _NODE.records(
                count=len(resamples), first_row=resamples.start // 2, node=2**level + nodes,
                place=nodes * counts.shape[1], left=left, size=np.maximum(sizes, 1),
            )  # fmt: skip
            (parts,) = self.split.fed([xp.reshape(counts, (-1,))]).stores(jobs)
            counts = xp.reshape(parts[:, : len(jobs), :], (2 * len(jobs), -1))
            rest = counts[1, : len(resamples)] if rest is None else rest
        return counts, to_host(rest)

    def __call__(self, resamples: range, draws: Host, table: Array) -> tuple[Host, Host]:
        """The slabs' sums (resample, column), and the rest's draws. The first resample is even."""
        urn, numbers = self.urn, np.arange(resamples.start, resamples.stop)
        with self.backend.scope():
            counts, rest = self._counts(resamples, draws)
            flat = self.backend.xp.reshape(counts, (-1,))
        if self.backend.distant:
            jobs = _SLAB.records(
                count=urn.number * urn.rows * _PACK, first_row=0, resample=numbers, first=urn.first,
                size=urn.size, column=numbers - resamples.start, pitch=counts.shape[1],
            )  # fmt: skip
            return self.add.sums(jobs, [table, flat]), rest
        counts, slabs = to_host(counts)[self.leaves, : len(numbers)], np.arange(urn.number)[:, None]
        jobs = indices.JOB.records(
            count=counts, first_row=slabs * urn.rows, resample=numbers,
            first=urn.first + slabs * urn.size, size=urn.size,
        )  # fmt: skip
        return in_order(self.add.sums(jobs, [table]).reshape(*counts.shape, -1)), rest


def in_order(terms: Host) -> Host:
    """The sum over axis 0, term by term. NumPy would add a lone column in pairs instead."""
    terms = np.ascontiguousarray(terms)
    return terms.sum(axis=0) if terms[0].size > 1 else terms.cumsum(axis=0)[-1]
