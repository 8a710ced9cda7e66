"""Weighted points from Sobol's, moved along each axis by a piecewise linear map."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..._fusion import I64, Array, DType, Host, kernel
from ..stream import Stream
from .base import Sampler
from .blocks import Block
from .placed import Placed
from .sobol import Sobol


@dataclass(frozen=True, eq=False)
class Mapped(Sampler):
    """Equal parts of an axis go to the bins between its ``edges`` (coordinate, edge)."""

    seed: int
    blocks: tuple[Block, ...]
    edges: Host
    method: str = field(default="vegas", kw_only=True)

    def stream(self, dtype: DType) -> Stream:
        return _stream(self, dtype)


def bent(own: Array, t: Array, width: Array, bins: int) -> tuple[Array, Array]:
    """Where the fraction `t` of bin `own` lands in it, and that map's slope.

    A narrow bin at an end holds a tail or a singularity, and crowds its points towards that.
    """
    narrow = width < 0.4 / bins
    first, last = narrow & (own == 0), narrow & (own == bins - 1)
    part = np.where(first, t * t, np.where(last, t * (2 - t), t))
    return part, np.where(first, 2 * t, np.where(last, 2 - 2 * t, 1.0))


@lru_cache(maxsize=2)  # draws and weights share their steps only if they share these nodes
def _stream(sampler: Mapped, dtype: DType) -> Stream:
    size, bins = sampler.edges[:, 1:].shape
    whole = Block("vegas", (size,))
    points = Sobol.over(sampler.seed, [whole]).stream(dtype)
    y = points.named(whole.name).with_shape(whole.shape).precise_uniform() * bins
    own = np.floor(y)
    index = own.op("whole", dtype=I64) + kernel.elements((size,)) * (bins + 1)
    table = kernel.table(sampler.edges)
    left = kernel.lookup(table, index)
    width = kernel.lookup(table, index, 1) - left
    part, slope = bent(own, y - own, width, bins)
    x = part.op("muladd", width, left)
    return Placed(
        sampler.seed, "", (), dtype, sampler.blocks, x, False, (width * slope * bins).prod()
    )
