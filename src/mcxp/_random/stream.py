"""Seeds, and where in Philox's counter space each draw lies.

The key is the seed. The counter's words are: the block's position (two words), the replicate or
resample, and the hash of the input's name plus the element's index.
"""

from __future__ import annotations

import hashlib
import itertools
import numbers
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import show
from .._fusion import F32, F64, U64, Array, DType, Macro, kernel
from .normal import standard_normal
from .philox import philox

#: The words of a job's record: its samples, its first row, and its replicate or resample.
COUNT, FIRST_ROW, REPLICATE = range(3)


def seed_from(rng: Any) -> int:
    """The 64-bit seed for an `rng` argument, as in Scientific Python's SPEC 7."""
    if rng is None:
        return secrets.randbits(53)  # survives a trip through JSON or a float column
    if isinstance(rng, numbers.Integral) and not isinstance(rng, bool):
        if rng < 0:
            raise ValueError(f"rng={rng} is negative; give a seed of 0 or more")
        if int(rng) < 2**64:
            return int(rng)
        rng = np.random.SeedSequence(int(rng))
    if isinstance(rng, np.random.SeedSequence):
        return int(rng.generate_state(1, np.uint64)[0]) >> 11
    if isinstance(rng, np.random.Generator | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(2**53))
    raise TypeError(f"rng={show(rng)} must be an int, a SeedSequence, a Generator or None")


def stream_of(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=4).digest(), "little")


def check_apart(sizes: Mapping[str, int]) -> None:
    """Refuse inputs whose streams would overlap, a chance of about their size in 2**31."""
    for a, b in itertools.pairwise([*(names := sorted(sizes, key=stream_of)), *names[:1]]):
        if a != b and (stream_of(b) - stream_of(a)) % 2**32 < sizes[a]:
            raise ValueError(f"inputs {a!r} and {b!r} would share random numbers; rename either")


def pack_for(dtype: DType) -> int:
    """How many samples one Philox block serves."""
    return 16 // dtype.itemsize


@Macro
def _uniform64(high: Array, low: Array) -> Array:
    """From 2**-53 to 1 - 2**-53."""
    return ((high << 20) | (low >> 12)).op("unit", dtype=F64)


@Macro
def _uniform32(word: Array) -> Array:
    """From 2**-32 to 1 - 2**-24."""
    whole = (word >> 1).astype(np.int32).astype(F32)
    return np.minimum((whole + 0.5) * 2.0**-31, 1 - 2.0**-24)


@dataclass(frozen=True)
class Stream:
    """One input's random words, as traced arrays for the row that a kernel is on."""

    seed: int
    name: str
    shape: tuple[int, ...] = ()
    dtype: DType = F64

    def named(self, name: str) -> Stream:
        return replace(self, name=name)

    def with_shape(self, shape: tuple[int, ...]) -> Stream:
        return replace(self, shape=shape)

    def words(self, blocks: int = 1) -> list[Array]:
        """Four words from each of the row's blocks."""
        stream = kernel.parameter("stream", stream_of(self.name), U64)
        if self.shape:
            stream = stream + kernel.elements(self.shape).astype(U64)
        row, key = kernel.job(FIRST_ROW) + kernel.row(), kernel.parameter("key", self.seed, U64)
        positions = [row] if blocks == 1 else [(row << 1) | k for k in range(blocks)]
        return [w for at in positions for w in philox(at, kernel.job(REPLICATE), stream, key)]

    def uniforms(self, words: list[Array]) -> list[Array]:
        """A uniform strictly inside (0, 1) for each of the row's samples."""
        if self.dtype == F32:
            return [_uniform32(word) for word in words]
        return [_uniform64(*words[k : k + 2]) for k in range(0, len(words), 2)]

    def uniform(self) -> Array:
        return kernel.pack(self.uniforms(self.words()))

    def normal(self) -> Array:
        return standard_normal(self)

    def plain(self) -> Stream:
        """The same stream with pseudo-random draws, whatever the sampler."""
        return Stream(self.seed, self.name, self.shape, self.dtype)

    def weight(self) -> Array:
        """The float64 factor that corrects for where the sampler put each point, or None for 1."""
        return None

    def precise_uniform(self) -> Array:
        """The float64 uniform, whatever the run's dtype."""
        precise = replace(self, dtype=F64)
        return kernel.pack(precise.uniforms(self.words(pack_for(self.dtype) // 2)))
