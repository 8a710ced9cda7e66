"""A user's `inputs`, and their draws for one row of a kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from .. import _checks as check
from .._fusion import Array, Traced
from .._random.base import Distribution
from .._random.distributions import as_distribution
from .._random.distributions.copula import Correlated
from .._random.named import check_names, draw_all
from .._random.scope import Guard, Scope, names_in
from .._random.stream import Stream, check_apart, kept_apart

__all__ = ["Draws", "Guard", "Inputs", "Key", "nested"]

#: An input's name or, if it arrives as a dict, its name and one of that dict's keys.
Key: TypeAlias = str | tuple[str, str]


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
    #: The inputs, constants and sweep keys that other inputs name. A model may leave them.
    used: frozenset[str] = frozenset()
    #: Where loops are cut short, if these draws only try a model.
    longest: int | None = None

    @classmethod
    def of(cls, inputs: Any, sweep: Mapping[str, list[Any]]) -> Inputs:
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise TypeError(
                f"inputs={check.show(inputs)} must map names to distributions, "
                "such as {'x': mcxp.Normal(0, 1)}"
            )
        found = {
            name: as_distribution(f"inputs[{name!r}]", value) for name, value in inputs.items()
        }
        random = {name: d for name, d in found.items() if d is not None}
        if not random:
            raise ValueError(
                f"inputs={check.show(inputs)} has no distribution; add one such as "
                "mcxp.Normal(0, 1)"
            )
        if both := sorted(random.keys() & sweep.keys()):
            raise ValueError(f"{both[0]!r} is both a distribution and in the sweep; remove one")
        joined = {name: d for name, d in random.items() if isinstance(d, Correlated)}
        if len(set(map(id, joined.values()))) < len(joined):
            raise ValueError(
                f"two of the inputs {list(joined)} are the same member of a correlated group, and "
                "would be equal; call correlated() again for each group, with that group's names"
            )
        check_apart({name: math.prod(d.shape) for name, d in random.items()})
        constants = {k: x for k, x in inputs.items() if k not in random and k not in sweep}
        check_names(random, [*inputs, *(key for key in sweep if key not in inputs)])
        used = frozenset(names_in(d.needs() for d in random.values())) & {*inputs, *sweep}
        dependent = any(d.waits or d.composite for d in random.values())
        result = cls(random, constants, dependent, bool(used & sweep.keys()), used)
        if not dependent:
            return result
        with kept_apart():  # a first drawing finds the faults, and the shapes
            first = {key: values[0] for key, values in sweep.items()}
            drawn = nested(result.draw(Stream(0, ""), first).values)
        return replace(result, random={k: _sized(d, drawn[k]) for k, d in random.items()})

    @property
    def linked(self) -> frozenset[str]:
        """The random inputs that are not independent of all the others."""
        pairs = [(k, j) for k, d in self.random.items() for j in d.needs() if j in self.random]
        joined = (k for k, d in self.random.items() if isinstance(d, Correlated))
        return frozenset(joined).union(*pairs)

    def draw(self, stream: Stream, point: Mapping[str, Any]) -> Draws:
        """The draws on a sampler's `stream`, where the sweep has the values `point`."""
        scope = Scope(self.constants | dict(point), longest=self.longest)
        values: dict[Key, Traced] = {}
        for name, x in draw_all(self.random, scope, stream).items():
            values |= {(name, k): y for k, y in x.items()} if isinstance(x, dict) else {name: x}
        return Draws(values, tuple(scope.guards))


def nested(values: Mapping[Key, Array]) -> dict[str, Any]:
    """Values by key, as a model gets them."""
    result: dict[str, Any] = {}
    for key, x in values.items():
        if isinstance(key, str):
            result[key] = x
        else:
            result.setdefault(key[0], {})[key[1]] = x
    return result


def _sized(distribution: Distribution, drawn: Any) -> Distribution:
    """With the shape that it turned out to have. That of a dict counts all its values."""
    fields = drawn.values() if isinstance(drawn, dict) else ()
    shape = (sum(math.prod(x.dims) for x in fields),) if fields else drawn.dims
    return distribution.reshaped(shape)
