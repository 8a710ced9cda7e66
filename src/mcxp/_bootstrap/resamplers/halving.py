"""Share draws out evenly between 32 cells, with no draw ever placed.

Five random words hold a bit each of the cells of 64 draws. A cell's draws are the places where all
five bits match its number, so one population count tallies them.
"""

from __future__ import annotations

import numpy as np

from ..._backends import Backend
from ..._fusion import I64, U64, Array, Node, Program, Traced, kernel, tnp
from ..._random.stream import Stream
from .templates import seeded

CELLS, _BITS = 32, 5
#: Resamples whose counts share a word, with a byte each. A count of 256 has a chance below 1e-500.
PACKED = 8
_JOB = kernel.JobLayout("count", "first_row", "resample", "place")
_MOST_PASSES = 2**16


def _tallied(stream: Stream, draws: Traced, counts: Traced, shift: Traced) -> Traced:
    """`counts`, plus each cell's share of `draws` shifted left."""
    zero, one = kernel.literal(0, U64), kernel.literal(1, U64)

    def add(k: Traced, before: Traced) -> list[Traced]:
        left = np.clip(draws - 64 * k, 0, 64).astype(U64)
        cells = [tnp.where(left == 64, ~zero, one.op("shl", left & 63) - one)]
        own = stream.in_pass(k, _MOST_PASSES)
        words = own.words(2) + own.part("more").words()
        for bit in range(_BITS):
            word = (words[2 * bit] << 32) | words[2 * bit + 1]
            ones = [cell & word for cell in cells]
            cells = ones + [cell ^ part for cell, part in zip(cells, ones, strict=True)]
        return [before + tnp.stack(cells).op("count_ones").op("shl", shift)]

    return kernel.repeat([counts], add, (draws + 63) >> 6, typical=1)[0][0]


def _cells(stream: Stream, resamples: int) -> Node:
    """Each cell's counts, with a byte for each of the job's resamples if it has several."""
    table, count = kernel.table(None, I64), _JOB.read("count", I64)
    place = _JOB.read("place", I64) + np.minimum(kernel.row(I64), count - 1)

    def one_resample(k: Traced, counts: Traced) -> list[Traced]:
        draws = kernel.lookup(table, place + k * count)
        return [_tallied(stream.in_pass(k, PACKED), draws, counts, (8 * k).astype(U64))]

    (counts,), _ = kernel.repeat([np.zeros(CELLS, U64)], one_resample, resamples)
    return kernel.store(counts)


class Halving:
    """Cuts each of `urns` equal urns into cells. If ``packed``, a word holds several resamples."""

    def __init__(self, backend: Backend, stream: Stream, urns: int, packed: bool) -> None:
        self.backend, self.urns, self.step = backend, urns, PACKED if packed else 1
        self.kernel = backend.load(Program(*seeded(_cells, stream, self.step), urns, brief=True))

    def __call__(self, resamples: range, draws: Array) -> Array:
        """From the device's `draws` (resample, urn), the counts (word, cell and urn) as uint64."""
        xp, rows = self.backend.xp, np.arange(0, len(resamples), self.step)
        jobs = _JOB.records(
            count=self.urns, first_row=0, resample=resamples.start + rows, place=rows * self.urns
        )
        (cells,) = self.kernel.fed([xp.reshape(draws, (-1,))]).stores(jobs)
        cells = xp.permute_dims(cells[:, : len(jobs), : self.urns], (1, 0, 2))
        return xp.reshape(cells, (len(jobs), -1))
