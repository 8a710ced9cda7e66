"""NumPy's functions on traced arrays, and the array API namespace made of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..traced import Traced
from . import elementwise, indexing, linear, reductions, shapes

__all__ = ["elementwise", "indexing", "linear", "reductions", "shapes"]


class _Namespace:
    """NumPy 2 has the standard's names, and hands calls on traced arrays back to us."""

    __name__ = "mcxp.traced"

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    @staticmethod
    def asarray(x: Any, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
        if isinstance(x, Traced):
            return x.astype(dtype or x.dtype, copy=bool(copy))
        return np.asarray(x, dtype, copy=copy)


_NAMESPACE = _Namespace()
Traced.handlers["namespace"] = lambda: _NAMESPACE
