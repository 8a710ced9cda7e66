"""Sobol's points with nested uniform scrambling, each worked out from its index.

Owen's scrambling flips each binary digit at random, depending on the digits before it. With the
digits written backwards, additions and multiplications do just that, since their carries only move
up (Laine and Karras 2011; Burley, "Practical hash-based Owen scrambling", 2020).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import xor

import numpy as np

from ..._fusion import F32, F64, I64, U64, Array, DType, Macro, kernel
from ..philox import philox
from ..stream import FIRST_ROW, REPLICATE, Stream, pack_for, stream_of
from .base import Sampler
from .blocks import Block
from .directions import BITS, MAX_DIMENSIONS, directions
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


@lru_cache(maxsize=256)
def _dimensions(first: int, shape: tuple[int, ...]) -> Array:
    """Those of a block's elements. Past the table they repeat its last."""
    dimension = kernel.literal(first, I64)
    dimension = dimension + kernel.elements(shape) if shape else dimension
    inside = first + math.prod(shape) <= MAX_DIMENSIONS
    return dimension if inside else np.minimum(dimension, MAX_DIMENSIONS - 1)


@lru_cache(maxsize=256)
def unscrambled(first: int, shape: tuple[int, ...], pack: int) -> Array:
    """A block's coordinates, backwards, for a row of `pack` samples."""
    first_row, end = kernel.job(FIRST_ROW), first + math.prod(shape)
    row = (first_row + kernel.row()).astype(_U32)
    if end == 1:  # van der Corput's sequence is the index, backwards
        start = (row * kernel.literal(pack, _U32)).reshape(shape)
        return kernel.pack([start + kernel.literal(p, _U32) for p in range(pack)])
    place = _dimensions(first, shape) * kernel.literal(BITS, I64)
    table, within = kernel.table(directions(end)), pack.bit_length() - 1
    numbers = [kernel.lookup(table, place, bit) for bit in range(BITS)]
    samples = [_combined(row, first_row, *numbers[within:])]
    for number in numbers[:within]:  # the bits of a sample's place in its row
        samples += [x ^ number for x in samples]
    return kernel.pack(samples)


@Macro
def _keys(low: Array, high: Array, dimension: Array) -> tuple[Array, Array]:
    """Two random words for a dimension, by SplitMix64 (Steele, Lea and Flood 2014)."""
    x = (low | (high << 32)) + dimension * 0x9E37_79B9_7F4A_7C15
    x = (x ^ (x >> 30)) * 0xBF58_476D_1CE4_E5B9
    x = (x ^ (x >> 27)) * 0x94D0_49BB_1331_11EB
    x = x ^ (x >> 31)
    return x.astype(_U32), (x >> 32).astype(_U32) | 1


@Macro
def _scrambled(x: Array, added: Array, odd: Array) -> Array:
    """With the constants of Vegdahl's "Building a better LK hash" (2021)."""
    x = ((x ^ (x * 0x3D20_ADEA)) + added) * odd
    x = x ^ (x * 0x0552_6C56)
    return x ^ (x * 0x53A2_2864)


@Macro
def _uniform64(digits: Array, fill: Array) -> Array:
    """Past the 32 digits, 20 more are a random function of them."""
    bits = (digits.op("reverse_bits").astype(U64) << 20) | ((digits ^ fill) >> 12).astype(U64)
    return bits.op("unit", dtype=F64)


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
        """The number of the scramble."""
        return kernel.job(REPLICATE)

    def _digits(self, first: int) -> tuple[Array, Array]:
        """The scrambled coordinates, backwards, and a random word for the digits after them.

        Each 2**32 points of a copy are scrambled anew.
        """
        pack = pack_for(self.dtype)
        rows = kernel.literal(BITS - (pack.bit_length() - 1), U64)
        name = kernel.parameter("stream", stream_of("\0sobol"), U64)
        key = kernel.parameter("key", self.seed, U64)
        words = philox(kernel.job(FIRST_ROW).op("shr", rows), self.copy(), name, key)
        keys = _keys(*words[:2], _dimensions(first, self.shape).astype(U64))
        digits = _scrambled(unscrambled(first, self.shape, pack), *keys)
        return digits.op("apart"), words[2].astype(_U32)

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
        return self._digits(self.sampler.first[self.name, self.shape])[0].op("reverse_bits")

    def precise_uniform(self) -> Array:
        return self._block(_uniform64, "precise_uniform")

    def uniform(self) -> Array:
        if self.dtype == F64:
            return self.precise_uniform()
        return self._block(
            lambda digits, _: self.uniforms([digits.op("reverse_bits")])[0], "uniform"
        )

    def unrotated(self) -> Array:
        if self.dtype == F64:
            return self.precise_uniform().op("ndtri_inside")
        return self._block(lambda digits, _: _normal32(digits.op("reverse_bits")), "normal")

    def normal(self) -> Array:
        rotation = self.sampler.rotations.get(Block(self.name, self.shape, normal=True))
        return rotation(self.unrotated()) if rotation else self.unrotated()
