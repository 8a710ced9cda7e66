"""What every distribution has: checked parameters, a shape, and a way to draw."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .stream import Stream

Shape = int | tuple[int, ...] | None
MAX_ELEMENTS = 2**22


class Distribution(ABC):
    """An immutable description of one input. Parameters may be arrays, which give it a shape."""

    shape: tuple[int, ...]
    parameters: dict[str, Any]

    def _define(self, shape: Shape, **parameters: Any) -> None:
        """Set parameters that broadcast against each other and `shape`."""
        values = {name: numbers(name, value) for name, value in parameters.items()}
        try:
            common = np.broadcast_shapes(*(x.shape for x in values.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {x.shape}" for name, x in values.items())
            raise ValueError(f"parameters must have matching shapes, not {shapes}") from None
        self._set(shape=checked_shape(shape, common), parameters=values, **values)

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def _require(self, holds: Any, rule: str) -> None:
        if not np.all(holds):
            raise ValueError(f"{self!r}: {rule}")

    @abstractmethod
    def draw(self, stream: Stream) -> Array:
        """The traced values of a row's samples."""

    def description(self) -> list[Any]:
        """Strings and arrays that decide the draws."""
        return [
            type(self).__name__,
            str(self.shape),
            *(x for pair in self.parameters.items() for x in pair),
        ]

    @cached_property
    def identity(self) -> Hashable:
        return tuple(
            x if isinstance(x, str) else (x.dtype, x.tobytes()) for x in self.description()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        parts = [f"{name}={check.show(x.tolist())}" for name, x in self.parameters.items()]
        parts += [f"shape={self.shape}"] if self.shape else []
        return f"{type(self).__name__}({', '.join(parts)})"


def checked_shape(shape: Shape, needed: tuple[int, ...]) -> tuple[int, ...]:
    """The user's `shape`, to which parameters of shape `needed` must broadcast."""
    if shape is None:
        shape = needed
    sizes = tuple(check.count("shape", size) for size in np.atleast_1d(np.array(shape, object)))
    check.fits(f"shape={shape}", math.prod(sizes), MAX_ELEMENTS, "use a smaller input")
    pairs = zip(needed[::-1], sizes[::-1], strict=False)
    if len(needed) > len(sizes) or any(a not in (1, b) for a, b in pairs):
        raise ValueError(f"shape={shape} does not match parameters of shape {needed}; leave it out")
    return sizes


def numbers(name: str, value: Any) -> Array:
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name}={check.show(value)} must be a number or an array of numbers")
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name}={check.show(value)} must hold finite numbers")
    array = array.astype(float)
    array.flags.writeable = False
    return array
