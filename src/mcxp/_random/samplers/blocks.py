"""The blocks of coordinates that a model's inputs ask of a stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._fusion import F64, Array, DType, Node, Traced
from ..stream import Stream


class Block(NamedTuple):
    """The uniforms or, if `normal`, the standard normals of one stream's name."""

    name: str
    shape: tuple[int, ...]
    normal: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Symbols(Stream):
    """Gives each block as an ``input`` node, and notes it in `asked`."""

    asked: dict[Block, None] = field(default_factory=dict)

    def _symbol(self, dtype: DType, normal: bool = False) -> Array:
        self.asked[block := Block(self.name, self.shape, normal)] = None
        return Traced(Node("input", dtype, attr=block, size=block.size), self.shape)

    def uniform(self) -> Array:
        return self._symbol(self.dtype)

    def precise_uniform(self) -> Array:
        return self._symbol(F64)

    def normal(self) -> Array:
        return self._symbol(self.dtype, normal=True)


def blocks_of(draw: Callable[[Stream], Any], dtype: DType) -> list[Block]:
    """What `draw` asks for, in that order. Pseudo-random draws are left out."""
    draw(symbols := Symbols(0, "", (), dtype))
    return list(symbols.asked)
