"""How often each resample draws each unit, from kernels that count in bins.

Small strata share one job. In a large one, a multinomial shares the draws out between pieces whose
bins fit the cache, and the units whose own counts nobody reads. Those are only added up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..._backends import Backend, Kernel
from ..._fusion import Host, Program, kernel
from ..._random.stream import Stream
from ..._sizes import power_of_two
from ..data import Design, Urns
from . import indices

_PIECE = 1024  # units


class Counting:
    """`wanted` lists the units whose counts are read, and is best in the order of reading.

    ``column`` has each unit's place among ``width`` counts, or -1. The units that have none are
    ``others``, which lie in ``other_urns``.
    """

    def __init__(self, design: Design, wanted: Host, entropy: list[int]) -> None:
        self.entropy, self.bootknife = entropy, design.bootknife
        urns, large = design.urns, design.strata >= _PIECE
        self.column = np.full(design.units, -1)
        turn = np.full(design.units, len(wanted))
        turn[wanted[::-1]] = np.arange(len(wanted))[::-1]

        self.splits: list[tuple[int, Host]] = []  # draws; the pieces' shares and the others'
        sizes, others, width = [np.zeros(0, int)], [np.zeros(0, int)], 0
        for first, size, _ in zip(*urns.where(large), strict=True):
            own = turn[first : first + size]
            unread = own == len(wanted)
            unread &= 2 * unread.sum() > size  # a few are cheaper to count
            counted = np.flatnonzero(~unread)
            counted = counted[np.argsort(own[counted], kind="stable")]
            self.column[first + counted] = width + np.arange(len(counted))
            sizes.append(np.diff(np.arange(0, len(counted), _PIECE), append=len(counted)))
            others.append(first + np.flatnonzero(unread))
            self.splits.append((int(size), np.append(sizes[-1], unread.sum()) / size))
            width += len(sizes[-1]) * _PIECE
        self.pieces, self.others = np.concatenate(sizes), np.concatenate(others)
        left = np.array([len(x) for x in others[1:]], int)
        self.has_others = left > 0
        self.other_urns = Urns.of(left)._replace(draws=urns.draws[large]).where(self.has_others)

        self.small = Urns.of(design.strata[~large])
        units = int(self.small.size.sum())
        self.column[np.repeat(~large, design.strata)] = width + np.arange(units)
        step = power_of_two(units / 8, 32, 2**30)  # so that like sizes share a kernel
        self.small_bins = -(-units // step) * step
        self.width = width + self.small_bins

    def shares(self, resamples: range) -> tuple[Host, Host]:
        """The draws (urn, resample) from each piece, and from each of ``other_urns``."""
        rng = np.random.default_rng([*self.entropy, resamples.start, 1])
        drawn = [rng.multinomial(n, shares, len(resamples)).T for n, shares in self.splits]
        empty = np.zeros((0, len(resamples)), int)
        pieces, others = (
            np.concatenate([empty, *(x[part] for x in drawn)]) for part in (np.s_[:-1], np.s_[-1:])
        )
        return pieces, others[self.has_others]

    def bind(self, backend: Backend) -> tuple[Callable[..., Iterator[Host]], str | None]:
        """``counts(resamples, pieces' shares, size)`` gives batches (resample, column)."""
        seed, sample = self.entropy
        kernels: dict[str, Kernel] = {}
        if len(self.pieces):
            position, pack = indices.from_job(Stream(seed, f"pieces {sample}"), _PIECE)
            kernels["pieces"] = backend.load(
                Program.of([kernel.count(position, _PIECE)], _PIECE, pack)
            )
        if units := int(self.small.size.sum()):
            stream = Stream(seed, f"{'small strata' if self.splits else 'sample'} {sample}")
            position, pack = indices.from_each(stream, self.small, self.bootknife)
            kernels["small"] = backend.load(
                Program.of([kernel.count(position, self.small_bins)], units, pack)
            )

        def launch(resamples: range, shares: Host) -> Host:
            parts = []
            if len(self.pieces):
                jobs = indices.records(shares, np.zeros_like(self.pieces), self.pieces, resamples)
                by_resample = jobs.reshape(*shares.shape, -1).swapaxes(0, 1).reshape(jobs.shape)
                parts.append(kernels["pieces"].sums(by_resample).reshape(len(resamples), -1))
            if units:
                jobs = indices.records(units, self.small.first[:1], self.small.size[:1], resamples)
                parts.append(kernels["small"].sums(jobs))
            if len(parts) == 1:
                return parts[0]
            return np.hstack([np.zeros((len(resamples), 0)), *parts])

        def counts(resamples: range, shares: Host, size: int) -> Iterator[Host]:
            step = power_of_two(backend.call_size / max(self.width, 1), size, 2**30)
            for k in range(0, len(resamples), step):
                found = launch(resamples[k : k + step], shares[:, k : k + step])
                yield from (found[j : j + size] for j in range(0, len(found), size))

        return counts, next((k.why_not_fused for k in kernels.values()), None)
