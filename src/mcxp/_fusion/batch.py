"""What a trace knows about the axis of samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .bounds import Bounds
from .tracing import Untraceable, record

if TYPE_CHECKING:
    from .traced import Traced

__all__ = ["Batch", "Untraceable", "record"]


def refuse_samples_axis() -> NoReturn:
    raise Untraceable(
        "it indexes or loops over the axis of samples", "work on whole columns, as in x[:, 0]"
    )


class Batch:
    """The axis along which a traced array's samples lie.

    Graphs treat each sample alone. Whoever starts a trace decides, by overriding these methods,
    what an operation across samples means.
    """

    flat = False  # whether this axis stands for chosen elements of all axes, as in x[x > 0]

    def __init__(self, length: int) -> None:
        self.length = length
        self.measured = False  # whether the function read the length

    def measure(self) -> Any:
        """The length, as ``x.shape`` and a `private` function's ``len(x)`` give it."""
        return self.reveal()

    def reveal(self) -> int:
        """The length, to code that takes nothing but an int."""
        self.measured = True
        return self.length

    def is_positions(self, key: Any) -> bool:
        """Whether an index is ``np.arange(len(x))``, maybe with more axes of length 1."""
        return (
            isinstance(key, np.ndarray)
            and key.shape[:1] == (self.length,)
            and np.array_equal(key.ravel(), np.arange(self.length))
        )

    def positions(self) -> Traced:
        """``np.arange`` of a `Length`."""
        refuse_samples_axis()

    def pick(self, x: Traced, position: int) -> Traced:
        """One sample of `x`, whose first axis this is."""
        refuse_samples_axis()

    def part(self, key: slice) -> Traced:
        """The mask that selects a slice of the samples."""
        refuse_samples_axis()

    def reduce(self, name: str, x: Traced, **options: Any) -> Traced:
        """The ``sum``, ``prod``, ``max``, ``min``, ``any``, ``all`` or ``quantile`` over samples.

        The result has the shape of `x` with 1 for this axis, and no batch. A ``count`` of the
        samples is a scalar.
        """
        self.mix(name)

    def mix(self, name: str) -> NoReturn:
        """Called for an operation, such as a sort, that carries values between samples."""
        raise Untraceable(f"it takes a {name} along the axis of samples")

    def meet_outside_values(self) -> NoReturn:
        """Called when a real array with a different value for each sample joins the trace."""
        raise Untraceable("it uses an outside array with a value for each sample")

    def require(self, x: Traced, low: int, high: int, what: str) -> None:
        """NumPy raises unless ``low <= x <= high``, where a graph would carry on."""
        if not Bounds().within(x.node, low, high):
            raise out_of_range(what)


def out_of_range(what: str, site: Any = None) -> Untraceable:
    return Untraceable(f"its {what} may be out of range", "bound it with np.clip", site)
