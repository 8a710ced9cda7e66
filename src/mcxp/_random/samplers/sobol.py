"""Scrambled Sobol points, each worked out from its index.

The seed scrambles the direction numbers, and each copy then flips every binary digit at random: a
digital shift. That makes each point uniform and the copies independent, whatever the numbers are.
Over all seeds the variance is that of Owen's nested scrambling (Matoušek 1998). For a smooth
function most of it comes from rare seeds, so the usual run converges much faster (Pan and Owen,
"Super-polynomial accuracy of multidimensional randomized nets using the median-of-means", 2024).
That is why the copies share their numbers: one bad set among 32 would hold them all back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import xor

import numpy as np

from ..._fusion import F32, F64, I64, U64, Array, DType, Macro, Node, kernel
from ..._lazy import cached_property
from ..philox import philox
from ..stream import DRAWING, Stream, pack_for, stream_of
from .base import Sampler
from .blocks import Block
from .directions import BITS, MAX_DIMENSIONS, scrambled
from .rotation import Rotation

COPIES = 32
_U32 = np.dtype("uint32")
_JOB_BITS = 24  # no job passes a multiple of 2**24 samples, so its rows share the higher bits


@dataclass(frozen=True, eq=False)
class Sobol(Sampler):
    """``first`` has each block's first dimension, by its name and shape."""

    seed: int
    first: Mapping[tuple[str, tuple[int, ...]], int]
    rotations: Mapping[Block, Rotation] = field(default_factory=dict)
    method: str = field(default="sobol", kw_only=True)

    @classmethod
    def over(cls, seed: int, blocks: Iterable[Block], n: int = COPIES) -> Sobol:
        """For a run of at most `n` samples. Small blocks get the first dimensions, the best."""
        first: dict[tuple[str, tuple[int, ...]], int] = {}
        taken = 0
        for block in sorted(blocks, key=lambda block: (block.size, block)):
            if taken < MAX_DIMENSIONS and (block.name, block.shape) not in first:
                first[block.name, block.shape] = taken
                taken += block.size
        return cls(seed, first, copies=min(COPIES, n))

    @cached_property
    def dimensions(self) -> int:
        ends = (first + math.prod(shape) for (_, shape), first in self.first.items())
        return min(max(ends), MAX_DIMENSIONS)

    def stream(self, dtype: DType) -> Stream:
        return SobolStream(self.seed, "", (), dtype, sampler=self)


@Macro
def _combined(row: Array, first_row: Array, *numbers: Array) -> Array:
    """The XOR of the `numbers` for the bits that are set in `row`."""
    shared = len(numbers) - (BITS - _JOB_BITS)  # from this bit on, the job's rows agree
    terms = []
    for bit, number in enumerate(numbers):
        source = (row if bit < shared else first_row).astype(np.int32)
        terms.append(((source << (31 - bit)) >> 31).astype(_U32) & number)
    return reduce(xor, terms[::-1])


@lru_cache(maxsize=1024)
def _dimensions(first: int, shape: tuple[int, ...]) -> Array:
    """Those of a block's elements. Past the table they repeat its last."""
    dimension = kernel.literal(first, I64)
    dimension = dimension + kernel.elements(shape) if shape else dimension
    inside = first + math.prod(shape) <= MAX_DIMENSIONS
    return dimension if inside else np.minimum(dimension, MAX_DIMENSIONS - 1)


@lru_cache(maxsize=1024)  # a run traces several kernels
def coordinates(table: Node, first: int, shape: tuple[int, ...], pack: int) -> Array:
    """A block's first 32 binary digits for a row of `pack` samples, by a `table` of directions."""
    first_row = DRAWING.read("first_row")
    place = _dimensions(first, shape) * kernel.literal(BITS, I64)
    numbers = [kernel.lookup(table, place, bit) for bit in range(BITS)]
    within = pack.bit_length() - 1
    samples = [_combined(first_row + kernel.row(), first_row, *numbers[within:])]
    for number in numbers[:within]:  # the bits of a sample's place in its row
        samples += [x ^ number for x in samples]
    return kernel.pack(samples)


@lru_cache(maxsize=8)
def _table(seed: int, dimensions: int) -> Node:
    return kernel.table(scrambled(seed, dimensions))


@Macro
def _shift(low: Array, high: Array, dimension: Array) -> Array:
    """64 random bits for a dimension, by SplitMix64 (Steele, Lea and Flood 2014)."""
    x = (low | (high << 32)) + dimension * 0x9E37_79B9_7F4A_7C15
    x = (x ^ (x >> 30)) * 0xBF58_476D_1CE4_E5B9
    x = (x ^ (x >> 27)) * 0x94D0_49BB_1331_11EB
    return x ^ (x >> 31)


@Macro
def _word(digits: Array, shift: Array) -> Array:
    return digits ^ (shift >> 32).astype(_U32)


@Macro
def _uniform64(digits: Array, shift: Array) -> Array:
    """The last 20 digits serve again, so that the points' errors cancel past the 32nd too."""
    wide = digits.astype(U64)
    return (((wide << 20) | (wide & 0xF_FFFF)) ^ (shift >> 12)).op("unit", dtype=F64)


def _normal64(digits: Array, shift: Array) -> Array:
    return _uniform64(digits.op("apart"), shift).op("ndtri_inside")


@Macro
def _normal32(word: Array) -> Array:
    """From the nearer tail, which float32 resolves."""
    upper = word.astype(np.int32) >> 31
    tail = ((word.astype(np.int32) ^ upper).astype(F32) + 0.5) * 2.0**-32
    z = tail.op("ndtri_inside")
    return np.where(upper < 0, -z, z)


@dataclass(frozen=True)
class SobolStream(Stream):
    """Blocks and elements that have no dimension are pseudo-random."""

    sampler: Sobol = field(kw_only=True)

    def copy(self) -> Array:
        """The number of the copy."""
        return DRAWING.read("replicate")

    def _digits(self, first: int) -> tuple[Array, Array]:
        """The row's coordinates, and their shift. Each 2**32 points of a copy have a new one."""
        pack = pack_for(self.dtype)
        rows = kernel.literal(BITS - (pack.bit_length() - 1), U64)
        name = kernel.parameter("stream", stream_of("\0sobol"), U64)
        key = kernel.parameter("key", self.seed, U64)
        words = philox(DRAWING.read("first_row").op("shr", rows), self.copy(), name, key)
        shift = _shift(*words[:2], _dimensions(first, self.shape).astype(U64))
        return coordinates(
            _table(self.seed, self.sampler.dimensions), first, self.shape, pack
        ), shift

    def _block(self, from_digits: Callable[[Array, Array], Array], kind: str) -> Array:
        if (first := self.sampler.first.get((self.name, self.shape))) is None:
            return getattr(self.plain(), kind)()
        x = from_digits(*self._digits(first))
        if first + math.prod(self.shape) <= MAX_DIMENSIONS:
            return x
        inside = kernel.elements(self.shape) < MAX_DIMENSIONS - first
        return np.where(inside, x, getattr(self.plain(), kind)())

    def word(self) -> Array:
        """The first 32 binary digits of a scalar block that has a dimension."""
        return _word(*self._digits(self.sampler.first[self.name, self.shape]))

    def precise_uniform(self) -> Array:
        return self._block(_uniform64, "precise_uniform")

    def uniform(self) -> Array:
        if self.dtype == F64:
            return self.precise_uniform()
        return self._block(lambda *parts: self.uniforms([_word(*parts)])[0], "uniform")

    def unrotated(self) -> Array:
        if self.dtype == F64:
            return self._block(_normal64, "normal")
        return self._block(lambda *parts: _normal32(_word(*parts)), "normal")

    def normal(self) -> Array:
        rotation = self.sampler.rotations.get(Block(self.name, self.shape, normal=True))
        return rotation(self.unrotated()) if rotation else self.unrotated()
