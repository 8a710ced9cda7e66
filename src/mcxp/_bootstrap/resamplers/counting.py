"""How often each resample draws each unit.

Small strata share a kernel that counts draws in bins. In a large one, a multinomial shares the
draws out between pieces of 1,024 units, and `halving` twice cuts those in 32. Units whose own
counts nobody reads are one more category, and are only added up.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import Array, Host, Program, kernel
from ..._lazy import cached_property
from ..._random.stream import Stream
from ..._sizes import power_of_two
from ..data import Design, Urns
from . import indices
from .halving import CELLS, PACKED, Halving

_PIECE = CELLS**2  # units
_SIZES = np.array([_PIECE, CELLS, 1])
_HALVED_FROM = 4096  # units in a stratum


class Shares(NamedTuple):
    """The draws (resample, urn) from urns of 1,024, 32 and 1 units, and from ``other_urns``."""

    pieces: Host
    blocks: Host
    singles: Host
    others: Host


class Counting:
    """`wanted` lists the units whose counts are read, and is best in the order of reading.

    ``column`` has each unit's place among ``width`` counts, or -1. The units that have none are
    ``others``, which lie in ``other_urns``.
    """

    def __init__(self, design: Design, wanted: Host, entropy: list[int]) -> None:
        self.entropy, self.bootknife = entropy, design.bootknife
        large = design.strata >= (_PIECE if design.units >= _HALVED_FROM else _HALVED_FROM)
        turn = np.full(design.units, len(wanted))
        turn[wanted[::-1]] = np.arange(len(wanted))[::-1]

        counted, others = [], []
        for first, size, _ in zip(*design.urns.where(large), strict=True):
            own = turn[first : first + size]
            unread = own == len(wanted)
            unread &= 2 * unread.sum() > size  # a few are cheaper to count
            counted.append(first + np.argsort(own, kind="stable")[: size - unread.sum()])
            others.append(first + np.flatnonzero(unread))
        self.others = np.concatenate([np.zeros(0, int), *others])
        self.draws, self.left = design.strata[large], np.array([*map(len, others)], int)
        self.other_urns = Urns.of(self.left)._replace(draws=self.draws).where(self.left > 0)
        # How many urns (stratum, size) each has.
        self.urns = (self.draws - self.left)[:, None] % [2**62, _PIECE, CELLS] // _SIZES

        pieces, blocks, singles = (np.repeat(np.arange(len(n)), n) for n in self.urns.T)
        blocks = np.append(np.tile(pieces, CELLS), blocks)
        owner = np.append(np.tile(blocks, CELLS), singles)  # each column's stratum
        self.column = np.full(design.units, -1)
        self.column[np.concatenate([owner[:0], *counted])] = np.argsort(owner, kind="stable")
        self.small = Urns.of(design.strata[~large])
        self.width = len(owner) + int(self.small.size.sum())
        self.column[np.repeat(~large, design.strata)] = np.arange(len(owner), self.width)

    def shares(self, resamples: range) -> Shares:
        rng = np.random.default_rng([*self.entropy, resamples.start, 1])
        parts = [[np.zeros((len(resamples), 0), int)] * 4]
        for draws, urns, left in zip(self.draws, self.urns, self.left, strict=True):
            sizes = np.append(np.repeat(_SIZES, urns), [left] * (left > 0).item())
            drawn = rng.multinomial(draws, sizes / draws, len(resamples))
            parts.append(np.split(drawn, np.cumsum(urns), axis=1))
        return Shares(*map(np.hstack, zip(*parts, strict=True)))


def packed(counts: Host) -> Host:
    """Counts (resample, column) as words (resamples, column), of which the first is lowest."""
    padded = np.zeros((-(-len(counts) // PACKED) * PACKED, counts.shape[1]), np.uint8)
    padded[: len(counts)] = counts
    octets = padded.reshape(len(padded) // PACKED, PACKED, -1).swapaxes(1, 2)
    return np.ascontiguousarray(octets).view("<u8")[..., 0]


class Counts:
    """Some resamples' counts, as ``words`` on the device or as a ``matrix`` on the host."""

    def __init__(self, cases: int, words: Array = None, matrix: Host | None = None) -> None:
        self.cases, self.words, self.matrix = cases, words, matrix

    @cached_property
    def packed(self) -> Array:
        return self.words if self.matrix is None else packed(self.matrix)

    @cached_property
    def _octets(self) -> Host:
        words = np.ascontiguousarray(to_host(self.words), "<u8")
        return words.view(np.uint8).reshape(*words.shape, PACKED).swapaxes(1, 2)

    def batches(self, size: int) -> Iterator[Host]:
        """Matrices (resample, column) of floats. `size` is a power of two."""
        for k in range(0, self.cases, size):
            stop = min(k + size, self.cases)
            if self.matrix is not None:
                yield self.matrix[k:stop].astype(float, copy=False)
                continue
            octets = self._octets[k // PACKED : -(-stop // PACKED), k % PACKED :][:, :size]
            shape = (octets.shape[0] * octets.shape[1], -1 if octets.size else 0)
            yield octets.astype(float, order="C").reshape(shape)[: stop - k]


class Counter:
    """A `Counting`'s kernels on a device."""

    def __init__(self, counting: Counting, backend: Backend) -> None:
        self.counting, self.backend = counting, backend
        (seed, sample), (pieces, blocks, _) = counting.entropy, counting.urns.sum(axis=0).tolist()
        self.why_not_fused, self.pieces, self.blocks, self.bins = None, None, None, None
        if pieces:
            self.pieces = Halving(backend, Stream(seed, f"pieces {sample}"), pieces, False)
        if blocks := blocks + CELLS * pieces:
            self.blocks = Halving(backend, Stream(seed, f"cells {sample}"), blocks, True)
            self.why_not_fused = self.blocks.kernel.why_not_fused
        if units := int(counting.small.size.sum()):
            stream = Stream(seed, f"{'small strata' if len(counting.draws) else 'sample'} {sample}")
            position, pack = indices.from_each(stream, counting.small, counting.bootknife)
            step = power_of_two(units / 8, 32, 2**30)  # so that like sizes share a kernel
            bins = kernel.count(position, -(-units // step) * step)
            self.bins = backend.load(Program.of([bins], units, pack))
            self.why_not_fused = self.bins.why_not_fused

    def _small(self, resamples: range) -> Host:
        if self.bins is None:
            return np.zeros((len(resamples), 0))
        small, units = self.counting.small, int(self.counting.small.size.sum())
        jobs = indices.records(units, small.first[:1], small.size[:1], resamples)
        return self.bins.sums(jobs)[:, :units]

    def __call__(self, resamples: range, shares: Shares) -> Counts:
        """The first resample is a multiple of `PACKED`."""
        rest = np.hstack([shares.singles, self._small(resamples)])
        if self.blocks is None:
            return Counts(len(resamples), matrix=rest)
        backend, xp, spare = self.backend, self.backend.xp, -len(resamples) % PACKED
        padded = range(resamples.start, resamples.stop + spare)
        pieces, draws = (
            backend.asarray(np.vstack([x, np.zeros((spare, x.shape[1]), int)])) for x in shares[:2]
        )
        with backend.scope():
            if self.pieces:
                draws = xp.concat([xp.astype(self.pieces(padded, pieces), xp.int64), draws], axis=1)
            words = xp.concat([self.blocks(padded, draws), backend.asarray(packed(rest))], axis=1)
        return Counts(len(resamples), words)
