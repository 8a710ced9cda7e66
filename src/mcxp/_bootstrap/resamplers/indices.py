"""Random positions, made in a kernel."""

from __future__ import annotations

import numpy as np

from ..._backends import Backend
from ..._fusion import I64, U64, Array, DType, Macro, Program, kernel
from ..._random.stream import Stream, stream_of
from ..data.design import BOOTKNIFE_BELOW, Urns

#: A job makes ``count`` draws from the ``size`` positions from ``first`` on.
JOB = kernel.JobLayout("count", "first_row", "resample", "first", "size")
_MAX_32_BITS = 2**20  # up to here, 32 bits make positions even to 1 part in 4,096


@Macro
def _below(word: Array, first: Array, size: Array) -> Array:
    return (first + ((word * (size & 0xFFFF_FFFF)) >> 32)).astype(I64)


@Macro
def below_from_64_bits(high: Array, low: Array, first: Array, size: Array) -> Array:
    size = size & 0xFFFF_FFFF
    return (first + ((high * size + ((low * size) >> 32)) >> 32)).astype(I64)


@Macro
def _halves(word: Array, first: Array, size: Array) -> tuple[Array, Array]:
    mask = (size - 1) & 0xFFFF
    return (first + (word & mask)).astype(I64), (first + ((word >> 16) & mask)).astype(I64)


@Macro
def _mixed(state: Array, step: Array) -> Array:
    """Output number `step` of SplitMix64."""
    x = state + step * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def _draw(stream: Stream, largest: int, urn: Array) -> tuple[Array, int]:
    """Positions from `urn(sample of the row, pack)`, which gives a first position and a size."""
    words = stream.words()
    if largest <= _MAX_32_BITS:
        return kernel.pack([_below(word, *urn(k, 4)) for k, word in enumerate(words)]), 4
    return kernel.pack(
        [below_from_64_bits(*words[2 * k : 2 * k + 2], *urn(k, 2)) for k in (0, 1)]
    ), 2


def from_job(stream: Stream, largest: int) -> tuple[Array, int]:
    """Traced positions in the job's urn, and how many of them a row has."""
    return _draw(stream, largest, lambda k, pack: (JOB.read("first"), JOB.read("size")))


def from_power_of_two(stream: Stream) -> tuple[Array, int]:
    """The same for an urn of 2**k ≤ 65,536, where 16 bits are exactly even."""
    pairs = [_halves(word, JOB.read("first"), JOB.read("size")) for word in stream.words()]
    return kernel.pack([position for pair in pairs for position in pair]), 8


def from_each(stream: Stream, urns: Urns, bootknife: bool = False) -> tuple[Array, int]:
    """Every urn's draws end to end, in one job. With `bootknife`, small urns each lose a unit."""
    cut = bootknife & (urns.size > 1) & (urns.size < BOOTKNIFE_BELOW)
    first, size, cuts = (
        kernel.table(np.repeat(x, urns.draws).astype(U64))
        for x in (urns.first, urns.size - cut, cut)
    )

    def draw(k: int, pack: int) -> Array:
        return np.minimum((kernel.row(I64) << pack // 2) + k, JOB.read("count", I64) - 1)

    def urn(k: int, pack: int) -> tuple[Array, Array]:
        return kernel.lookup(first, at := draw(k, pack)), kernel.lookup(size, at)

    position, pack = _draw(stream, int(urns.size.max()), urn)
    if not cut.any():
        return position, pack
    # All draws from an urn must step over the same unit, so that comes from a hash of the urn.
    at = kernel.pack([draw(k, pack) for k in range(pack)])
    key = _mixed(
        *(
            kernel.parameter(*x, U64)
            for x in (("key", stream.seed), ("stream", stream_of(stream.name)))
        )
    )
    number = kernel.table(np.repeat(np.arange(len(cut)), urns.draws).astype(U64))
    word = _mixed(_mixed(key, JOB.read("resample")), kernel.lookup(number, at)) >> 32
    left_out = _below(word, kernel.lookup(first, at), kernel.lookup(size, at) + 1)
    return np.where(
        position >= left_out, position + kernel.lookup(cuts, at).astype(I64), position
    ), pack


def resample(dtype: DType) -> Array:
    """The traced number of the job's resample."""
    return JOB.read("resample", dtype)


def records(draws: Array, first: Array, size: Array, resamples: range) -> Array:
    """Jobs for `draws` (urn, resample or 1), urn by urn, so that its data stay in the cache."""
    return JOB.records(
        count=draws,
        first_row=np.arange(len(first))[:, None] << 32,
        resample=np.arange(resamples.start, resamples.stop),
        first=first[:, None],
        size=size[:, None],
    )


class Units:
    """Writes out which units resamples draw."""

    def __init__(
        self, backend: Backend, stream: Stream, urns: Urns, bootknife: bool = False
    ) -> None:
        self.urns, self.draws = urns, int(urns.draws.sum())
        several = len(urns.size) > 1
        position, pack = (
            from_each(stream, urns, bootknife) if several else from_job(stream, int(urns.size[0]))
        )
        self.kernel = backend.load(Program.of([kernel.store(position)], self.draws, pack))

    def __call__(self, resamples: range) -> Array:
        """The device's array (resample, draw)."""
        (units,) = self.kernel.stores(
            records(self.draws, self.urns.first[:1], self.urns.size[:1], resamples)
        )
        with self.kernel.backend.scope():
            return units[0, : len(resamples), : self.draws]
