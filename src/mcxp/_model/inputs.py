"""A user's `inputs`, and their draws for one row of a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .. import _checks as check
from .._fusion import Array, Traced
from .._random.base import Distribution
from .._random.distributions import FromScipy, is_scipy
from .._random.stream import Stream, check_apart

#: An input's name or, if it arrives as a dict, its name and one of that dict's keys.
Key: TypeAlias = str | tuple[str, str]


class Guard(NamedTuple):
    """``violated`` holds on a sample that cannot be drawn, and ``problem`` then says why.

    It is given that sample's values of ``shown``.
    """

    violated: Traced
    shown: tuple[Traced, ...]
    problem: Callable[..., str]


class Draws(NamedTuple):
    """Traced values, whose ``dims`` are one sample's shape."""

    values: dict[Key, Traced]
    guards: tuple[Guard, ...] = ()


@dataclass(frozen=True)
class Inputs:
    """It travels to workers with a model that is not fused."""

    random: dict[str, Distribution]
    constants: dict[str, Any]
    #: Whether an input's draws need another input, a constant or the sweep.
    dependent: bool = False
    #: Whether the draws differ between the points of the sweep.
    swept: bool = False

    @classmethod
    def of(cls, inputs: Any, sweep: Mapping[str, list[Any]]) -> Inputs:
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise TypeError(
                f"inputs={check.show(inputs)} must map names to distributions, "
                "such as {'x': mcxp.Normal(0, 1)}"
            )
        found = {name: _distribution(name, value) for name, value in inputs.items()}
        random = {name: d for name, d in found.items() if d is not None}
        if not random:
            raise ValueError(
                f"inputs={check.show(inputs)} has no distribution; add one such as "
                "mcxp.Normal(0, 1)"
            )
        if both := sorted(random.keys() & sweep.keys()):
            raise ValueError(f"{both[0]!r} is both a distribution and in the sweep; remove one")
        check_apart({name: math.prod(d.shape) for name, d in random.items()})
        constants = {k: x for k, x in inputs.items() if k not in random and k not in sweep}
        return cls(random, constants)

    @property
    def used(self) -> frozenset[str]:
        """The inputs, constants and sweep keys that other inputs name. A model may leave them."""
        return frozenset()

    def draw(self, stream: Stream, point: Mapping[str, Any]) -> Draws:
        """The draws on a sampler's `stream`, where the sweep has the values `point`."""
        return Draws(
            {
                name: d.draw(stream.named(name).with_shape(d.shape))
                for name, d in self.random.items()
            }
        )


def nested(values: Mapping[Key, Array]) -> dict[str, Any]:
    """Values by key, as a model gets them."""
    result: dict[str, Any] = {}
    for key, x in values.items():
        if isinstance(key, str):
            result[key] = x
        else:
            result.setdefault(key[0], {})[key[1]] = x
    return result


def _distribution(name: str, value: Any) -> Distribution | None:
    """None for a constant."""
    if isinstance(value, Distribution):
        return value
    if is_scipy(value):
        return FromScipy(value)
    if isinstance(value, type) and issubclass(value, Distribution):
        raise TypeError(
            f"inputs[{name!r}] is the class {value.__name__}; call it with its parameters"
        )
    if isinstance(value, list | tuple) and any(
        isinstance(x, Distribution) or is_scipy(x) for x in value
    ):
        raise TypeError(
            f"inputs[{name!r}] is a list of distributions; give each its own name, "
            "or give one distribution arrays of parameters"
        )
    return None
