"""Independent pseudo-random points."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._fusion import DType
from ..stream import Stream
from .base import Sampler


@dataclass(frozen=True)
class Independent(Sampler):
    seed: int
    method: str = field(default="mc", kw_only=True)

    def stream(self, dtype: DType) -> Stream:
        return Stream(self.seed, "", (), dtype)
