"""Seeds, and where in Philox's counter space each draw lies.

The key is the seed. The counter's words are: the block's position (two words), the replicate or
resample, and the hash of the input's name plus the element's index.

Inside loops the key is the seed plus an odd multiple of the pass's number, and in nested loops that
number has a digit for each loop. Distinct passes thus have distinct keys, and distinct draws of one
pass have distinct names, so no two draws of a run share a key and a counter.
"""

from __future__ import annotations

import hashlib
import itertools
import math
import numbers
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import show
from .._fusion import F32, F64, U64, Array, DType, Macro, kernel
from .normal import standard_normal
from .philox import philox

#: The first words of every job that draws. In a bootstrap, the replicate is the resample.
DRAWING = kernel.JobLayout("count", "first_row", "replicate")
_KEY_STEP = 0xD134_2543_DE82_EF95  # odd, and no small multiple of it is near zero
_claimed: ContextVar[dict[str, int] | None] = ContextVar("claimed", default=None)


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


@contextmanager
def kept_apart() -> Iterator[None]:
    """Apply `check_apart` to all the streams that are read inside the block."""
    sizes: dict[str, int] = {}
    token = _claimed.set(sizes)
    try:
        yield
    finally:
        _claimed.reset(token)
    check_apart(sizes)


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

    def part(self, role: str) -> Stream:
        """Another stream for the same input."""
        return self.named(f"{self.name}/{role}")

    def in_pass(self, number: Array, most: int) -> InPass:
        """The pseudo-random stream for pass `number` of a loop that makes at most `most`."""
        return InPass(self.seed, self.name, self.shape, self.dtype, number.astype(U64), most)

    def _key(self) -> Array:
        return kernel.parameter("key", self.seed, U64)

    def words(self, blocks: int = 1) -> list[Array]:
        """Four words from each of the row's blocks."""
        if (claimed := _claimed.get()) is not None:
            claimed[self.name] = math.prod(self.shape)
        stream = kernel.parameter("stream", stream_of(self.name), U64)
        if self.shape:
            stream = stream + kernel.elements(self.shape).astype(U64)
        row, key = DRAWING.read("first_row") + kernel.row(), self._key()
        positions = [row] if blocks == 1 else [(row << 1) | k for k in range(blocks)]
        return [w for at in positions for w in philox(at, DRAWING.read("replicate"), stream, key)]

    def uniforms(self, words: list[Array]) -> list[Array]:
        """A uniform strictly inside (0, 1) for each of the row's samples."""
        if self.dtype == F32:
            return [_uniform32(word) for word in words]
        return [_uniform64(*words[k : k + 2]) for k in range(0, len(words), 2)]

    def bits(self) -> Array:
        """64 random bits for each of the row's samples."""
        words = self.words(pack_for(self.dtype) // 2)
        return kernel.pack([(words[k] << 32) | words[k + 1] for k in range(0, len(words), 2)])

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


@dataclass(frozen=True)
class InPass(Stream):
    """A stream in one of the `passes` that the loops around it can make in all."""

    number: Array = None
    passes: int = 1

    def _key(self) -> Array:
        return super()._key() + self.number * kernel.literal(_KEY_STEP, U64)

    def plain(self) -> Stream:
        return self

    def in_pass(self, number: Array, most: int) -> InPass:
        if self.passes * most > 2**64:
            raise ValueError(
                f"the nested loops of {self.name!r} could make {self.passes * most:.3g} passes, "
                "past the limit of 2**64; lower steps, or nest fewer"
            )
        digits = self.number * kernel.parameter("passes", most, U64) + number.astype(U64)
        return replace(self, number=digits, passes=self.passes * most)
