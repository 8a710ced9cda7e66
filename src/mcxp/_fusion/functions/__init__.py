"""NumPy's functions on traced arrays, and the array API namespace made of them."""

from __future__ import annotations

from ..stand_ins import Namespace
from ..traced import Traced
from . import creation, elementwise, indexing, linear, reductions, shapes, solving, sorting, special

__all__ = [
    "creation", "elementwise", "indexing", "linear", "reductions", "shapes", "solving", "sorting",
    "special",
]  # fmt: skip

_NAMESPACE = Namespace()
Traced.handlers["namespace"] = lambda: _NAMESPACE
