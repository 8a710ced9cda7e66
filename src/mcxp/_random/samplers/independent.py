"""Independent pseudo-random points."""

from __future__ import annotations

from dataclasses import dataclass

from ..._fusion import DType
from ..stream import Stream


@dataclass(frozen=True)
class Independent:
    seed: int
    method = "mc"

    def stream(self, dtype: DType) -> Stream:
        return Stream(self.seed, "", (), dtype)
