"""Graphs that differ between runs only in their seed, and so are traced once."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..._fusion import Code, Node, freeze
from ..._random.stream import Stream

_ANY_SEED = 0xA5C3_96E1_7B2D_48F1  # no other number of such a graph equals it


@lru_cache(maxsize=64)
def _template(output: Callable[..., Node], name: str, *options: Any) -> tuple[Code, list[Any]]:
    return freeze([output(Stream(_ANY_SEED, name), *options)])


def seeded(output: Callable[..., Node], stream: Stream, *options: Any) -> tuple[Code, list[Any]]:
    """``freeze([output(stream, *options)])``, where `output` reads only fed tables."""
    code, values = _template(output, stream.name, *options)
    is_seed = (isinstance(x, np.uint64) and x == _ANY_SEED for x in values)
    return code, [np.uint64(stream.seed) if next(is_seed) else x for x in values]
