"""What the handlers of NumPy's functions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..batch import Batch
from ..graph import DType
from ..stand_ins import OVERRIDES
from ..traced import Traced, as_operand, checked

F = TypeVar("F", bound=Callable[..., Any])


def handles(*functions: Any) -> Callable[[F], F]:
    """Register a handler. A call with options that it lacks fails, which abandons the trace."""

    def register(handler: F) -> F:
        Traced.handlers.update(dict.fromkeys(functions, handler))
        return handler

    return register


def overrides(*names: str) -> Callable[[F], F]:
    """Register what `private` code tries before a function that does not hand over by itself."""

    def register(handler: F) -> F:
        OVERRIDES.update(dict.fromkeys(names, handler))
        return handler

    return register


def require(x: Traced, low: int, high: int, what: str) -> None:
    """Note that NumPy would raise unless ``low <= x <= high``."""
    (x.batch or Batch(0)).require(x, low, high, what)


@handles(np.result_type)
def result_type(*operands: Any) -> DType:
    return np.result_type(*(x.dtype if isinstance(x, Traced) else x for x in operands))


def common_dtype(operands: Sequence[Any]) -> DType:
    return checked(result_type(*map(as_operand, operands)))


def own_axis(x: Traced, axis: int | None, name: str) -> int:
    """`axis` from the front, for an operation `name` that must not run across samples."""
    if x.batch is not None and (axis is None or normalize_axis_index(axis, x.ndim) == x.axis):
        x.batch.mix(name)
    return normalize_axis_index(0 if axis is None and x.ndim == 1 else axis, x.ndim)  # type: ignore[arg-type]
