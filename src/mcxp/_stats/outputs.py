"""What a model or a statistic returns."""

from __future__ import annotations

import math
from typing import Any, NamedTuple


class Output(NamedTuple):
    """One array that a function returns. ``name`` is its key in a dict, or None for a lone one."""

    name: Any
    shape: tuple[int, ...]
    boolean: bool = False
    constant: bool = False  # known not to depend on any draw
    binary: bool = False  # a number that is known to be 0 or 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)
