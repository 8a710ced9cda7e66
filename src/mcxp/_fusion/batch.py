"""What a trace knows about the axis of samples, and how a trace is given up."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from .graph import Array

_reasons: ContextVar[list[str] | None] = ContextVar("reasons", default=None)


class Untraceable(Exception):
    """The function does something that a graph cannot express. The message says what."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        if (reasons := _reasons.get()) is not None:
            reasons.append(reason)


def record(function: Callable[[], Any]) -> Any:
    """Call a function of traced arrays. Any failure, even one it caught, is `Untraceable`."""
    reasons: list[str] = []
    token = _reasons.set(reasons)
    try:
        with np.errstate(all="ignore"):
            result = function()
    except Exception as error:  # a real fault shows again when it is called on real arrays
        reasons.append(f"it raised {type(error).__name__} on a traced array: {error}"[:200])
    finally:
        _reasons.reset(token)
    if reasons:
        raise Untraceable(reasons[0])
    return result


class Batch:
    """The axis along which a traced array's samples lie.

    Graphs treat each sample alone. Whoever starts a trace decides, by overriding these methods,
    what an operation across samples means.
    """

    def __init__(self, length: int) -> None:
        self.length = length
        self.measured = False  # whether the function read the length
        self.overwritten: list[Array] = []  # real arrays that an in-place operation would change

    def reduce(self, name: str, x: Array, **options: Any) -> Array:
        """The ``sum``, ``prod``, ``max``, ``min``, ``any``, ``all`` or ``quantile`` over samples.

        The result has the shape of `x` with 1 for this axis, and no batch.
        """
        self.mix(name)

    def mix(self, name: str) -> NoReturn:
        """Called for an operation, such as a sort, that carries values between samples."""
        raise Untraceable(f"it takes a {name} along the axis of samples")

    def meet_outside_values(self) -> NoReturn:
        """Called when a real array with a different value for each sample joins the trace."""
        raise Untraceable("it uses an outside array with a value for each sample")
