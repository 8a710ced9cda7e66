"""What a run needs of a way to place points."""

from __future__ import annotations

from typing import Protocol

from ..._fusion import DType
from ..stream import Stream


class Sampler(Protocol):
    """A small picklable value, which workers turn into kernels."""

    @property
    def method(self) -> str:
        """Its name in results and checkpoints."""

    def stream(self, dtype: DType) -> Stream:
        """The traced coordinates of a row's points. Inputs pick theirs by name and shape."""
