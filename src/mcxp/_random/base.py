"""What every distribution has: checked parameters, a shape, and a way to draw."""

from __future__ import annotations

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from .. import _checks as check
from .._backends import to_host
from .._fusion import Array, Traced
from .._lazy import cached_property
from .scope import Scope, is_reference, names_in, spelled
from .stream import Stream

Shape = int | tuple[int, ...] | None
MAX_ELEMENTS = 2**22


class Distribution(ABC):
    """An immutable description of one input. Parameters may be arrays, which give it a shape.

    A parameter may also be a name or a function of names. The distribution then waits for `given`
    to make a copy with their values, which are traced if they differ between samples.
    """

    shape: tuple[int, ...]
    parameters: Mapping[str, Any] = MappingProxyType({})
    #: Whether the draws rise (1) or fall (-1) with the stream's one uniform or normal, or neither.
    direction = 1
    #: Whether it can be drawn only in a scope, even if it names nothing.
    composite = False
    #: Whether its draws are the integers 0 and 1, which users may take for Booleans.
    binary = False
    _asked: Shape = None
    _scope: Scope | None = None

    def _define(self, shape: Shape, **parameters: Any) -> None:
        """Set and check parameters that broadcast against each other and `shape`."""
        refuse_other_orders(parameters)
        values = {name: parameter(name, value) for name, value in parameters.items()}
        shapes = {name: x.shape for name, x in values.items() if not is_reference(x)}
        try:
            common = np.broadcast_shapes(*shapes.values())
        except ValueError:
            listed = ", ".join(f"{name} {x}" for name, x in shapes.items())
            raise ValueError(f"parameters must have matching shapes, not {listed}") from None
        self._set(shape=checked_shape(shape, common), parameters=values, _asked=shape, **values)
        if not self.waits:
            self._prepare()

    def _prepare(self) -> None:  # noqa: B027
        """Check the parameters, once they all have values, and derive what `draw` needs."""

    @property
    def waits(self) -> bool:
        return any(map(is_reference, self.parameters.values()))

    def needs(self) -> dict[str, bool]:
        """The names that it refers to, and whether each must exist."""
        return names_in(self.parameters.values())

    def given(self, scope: Scope) -> Distribution:
        """The distribution with the values that `scope` has for its references."""
        if not self.waits:
            return self
        values = {name: scope.resolve(name, x) for name, x in self.parameters.items()}
        known = copy.copy(self)
        known._set(_scope=scope)
        known.__dict__.pop("identity", None)
        with scope.blamed():
            known._define(self._asked, **values)
        for name, x in known.parameters.items():
            if isinstance(x, Traced):
                known._require(np.isfinite(x), f"{name} must be finite")
        return known

    def draw_in(self, scope: Scope, stream: Stream) -> Any:
        """The traced values, or a dict of them, where other inputs have those in `scope`."""
        known = self.given(scope)
        return known.draw(stream.with_shape(known.shape))

    def reshaped(self, shape: tuple[int, ...]) -> Distribution:
        """With the shape that its draws have once its references have values."""
        if not (self.waits or self.composite):
            return self
        other = copy.copy(self)
        other._set(shape=shape)
        return other

    def in_order(self) -> Distribution:
        """The same distribution, in a form that has a `direction` if there is one."""
        return self

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def _require(self, holds: Any, rule: str) -> None:
        if isinstance(holds, Traced):
            assert self._scope is not None
            self._scope.require(holds, type(self).__name__, self.parameters, rule)
        elif not np.all(holds):
            raise ValueError(f"{self!r}: {rule}")

    @abstractmethod
    def draw(self, stream: Stream) -> Array:
        """The traced values of a row's samples."""

    def description(self) -> list[Any]:
        """Strings and arrays that decide the draws."""
        return [
            type(self).__name__,
            str(self._asked if self.waits else self.shape),
            *(x for pair in self.parameters.items() for x in pair),
        ]

    @cached_property
    def identity(self) -> Hashable:
        return tuple(
            (x.dtype, x.tobytes()) if isinstance(x, np.ndarray) else x for x in self.description()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        parts = [f"{name}={spelled(x)}" for name, x in self.parameters.items()]
        parts += [f"shape={self.shape}"] if self.shape else []
        return f"{type(self).__name__}({', '.join(parts)})"


class Composite(Distribution):
    """An input that is made of other distributions, and so is drawn only in a scope."""

    composite = True
    direction = 0
    shape: tuple[int, ...] = ()

    @abstractmethod
    def draw_in(self, scope: Scope, stream: Stream) -> Any: ...

    def draw(self, stream: Stream) -> Any:
        return self.draw_in(Scope({}, stream.name), stream)


def described(value: Any) -> list[Any]:
    """The `description` of a distribution, of a parameter, or of a dict of them."""
    if isinstance(value, dict):
        return [x for name in sorted(value) for x in (name, *described(value[name]))]
    if isinstance(value, Distribution):
        return value.description()
    return [value if is_reference(value) else "None" if value is None else np.asarray(value)]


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


def parameter(name: str, value: Any) -> Any:
    """A reference as it is, and anything else in float64."""
    if isinstance(value, Traced):
        return value.astype(float)
    if isinstance(value, Distribution) or hasattr(value, "cdf"):
        raise TypeError(
            f"{name} is a distribution; make that an input of its own and give its name, as in "
            "{'rate': mcxp.Gamma(mean=20, sd=4), 'claims': mcxp.Poisson('rate')}"
        )
    return value if is_reference(value) else numbers(name, value)


def refuse_other_orders(parameters: dict[str, Any]) -> None:
    """Parameters are matched by position, so pandas' labels must not say otherwise."""
    axes = [
        (name, list(labels))
        for name, x in parameters.items()
        if hasattr(x, "reindex")
        for labels in x.axes
    ]
    for (name, labels), (other, others) in itertools.combinations(axes, 2):
        if labels != others and set(labels) == set(others):
            raise ValueError(
                f"{name} has the labels {check.show(labels)} and {other} has {check.show(others)}; "
                "values are matched by position, so put them in one order with .reindex()"
            )


def refuse_masked(name: str, value: Any) -> None:
    if isinstance(value, list | tuple):
        for part in value:
            if not isinstance(part, int | float):
                refuse_masked(name, part)
    elif isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError(
            f"{name} has masked values; drop them with .compressed(), or set them with .filled()"
        )


def host_array(name: str, value: Any) -> Array:
    """A copy of any library's array."""
    refuse_masked(name, value)
    return np.array(to_host(value))


def numbers(name: str, value: Any) -> Array:
    array = host_array(name, value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name}={check.show(value)} must be a number or an array of numbers")
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name}={check.show(value)} must hold finite numbers")
    array = array.astype(float)
    array.flags.writeable = False
    return array
