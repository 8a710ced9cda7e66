"""What the handlers of NumPy's functions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..graph import DType
from ..traced import Traced, as_operand, checked

F = TypeVar("F", bound=Callable[..., Any])


def handles(*functions: Any) -> Callable[[F], F]:
    """Register a handler. A call with options that it lacks fails, which abandons the trace."""

    def register(handler: F) -> F:
        Traced.handlers.update(dict.fromkeys(functions, handler))
        return handler

    return register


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
