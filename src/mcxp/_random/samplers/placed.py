"""Streams whose draws are read from one vector of coordinates, which a sampler has placed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._fusion import F32, F64, I64, Array, DType, Host, kernel
from ..stream import DRAWING, Stream, pack_for
from .base import Sampler
from .blocks import Block

#: The least distance of a uniform from 0 and 1, which distributions rely on.
EDGE = 2.0**-53


class Reordering(NamedTuple):
    """Maps uniforms to uniforms, so that a choice's rarest values lie in the lower tail."""

    starts: Host  # of the values' intervals, rarest first
    shifts: Host  # from there to where each lies among the choice's own

    @classmethod
    def of(cls, p: Host) -> Reordering:
        p, order = p / p.sum(), np.argsort(p, kind="stable")
        starts = np.cumsum(p[order]) - p[order]
        return cls(starts, (np.cumsum(p) - p)[order] - starts)

    def __call__(self, u: Array) -> Array:
        shift = self.shifts[0]
        for start, own in zip(self.starts[1:], self.shifts[1:], strict=True):
            shift = np.where(u > start, own, shift)
        return u + shift


@dataclass(frozen=True)
class Placed(Stream):
    """``vector`` holds the `blocks` end to end, as float64 standard normals or else uniforms.

    Any other block is pseudo-random.
    """

    blocks: tuple[Block, ...] = ()
    vector: Array = field(default=None, compare=False)
    normals: bool = True
    weights: Array = field(default=None, compare=False)
    orders: Mapping[str, Reordering] = field(default_factory=dict)

    def _own(self) -> Array:
        start = 0
        for block in self.blocks:
            if (block.name, block.shape) == (self.name, self.shape):
                return self.vector[start : start + block.size].reshape(self.shape).astype(F64)
            start += block.size
        return None

    def _uniform(self, x: Array) -> Array:
        if self.normals:  # the upper tail is rounded once
            tail = (-abs(x)).op("ndtr")
            x = np.where(x < 0, tail, 1 - tail)
        if self.name in self.orders:
            x = self.orders[self.name](x)
        return np.clip(x, EDGE, 1 - EDGE)

    def precise_uniform(self) -> Array:
        return self.plain().precise_uniform() if (x := self._own()) is None else self._uniform(x)

    def uniform(self) -> Array:
        if (x := self._own()) is None:
            return self.plain().uniform()
        u = self._uniform(x)
        return np.minimum(u.astype(F32), 1 - 2.0**-24) if self.dtype == F32 else u

    def normal(self) -> Array:
        if (x := self._own()) is None:
            return self.plain().normal()
        return (x if self.normals else self._uniform(x).op("ndtri_inside")).astype(self.dtype)

    def weight(self) -> Array:
        return self.weights


@dataclass(frozen=True, eq=False)
class Given(Sampler):
    """Sample k is column k of ``table``, which may be refilled between the host's launches."""

    seed: int
    blocks: tuple[Block, ...]
    table: Host
    normals: bool
    orders: Mapping[str, Reordering]
    method: str = field(default="given", kw_only=True)

    def stream(self, dtype: DType) -> Stream:
        pack, (size, pitch) = pack_for(dtype), self.table.shape
        sample = DRAWING.read("first_row", I64) * pack + kernel.sample(pack)
        index = kernel.elements((size,)) * pitch + np.minimum(sample, pitch - 1)
        vector = kernel.lookup(kernel.table(self.table), index)
        return Placed(
            self.seed, "", (), dtype, self.blocks, vector, self.normals, None, self.orders
        )
