"""A model at each point of its sweep beside the same model at a baseline, on the same draws."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._fusion import Host
from .._messages import arg, say
from .._random.samplers import Sampler
from .inputs import Draws
from .model import Model, apply, named


def at_baseline(name: Any) -> str:
    return f"{'' if name is None else name} at the baseline".strip()


@dataclass(frozen=True)
class _Twice:
    """It gives the outputs' differences or, if not `subtracted`, both sets of outputs."""

    users_function: Callable[..., Any]
    takes: tuple[str, ...]
    positional: tuple[str, ...]
    drawn: tuple[str, ...]
    baseline: dict[str, Any]
    subtracted: bool

    def __call__(self, **values: Any) -> dict[Any, Any]:
        # The model may write into its inputs.
        again = {k: values.get(at_baseline(k), copy.deepcopy(values[k])) for k in self.drawn}
        own, base = (
            named(apply(self.users_function, self.takes, self.positional, given))
            for given in (values, values | again | self.baseline)
        )
        if self.subtracted:
            return {name: 1.0 * y - 1.0 * base[name] for name, y in own.items()}
        return own | {at_baseline(name): y for name, y in base.items()}


@dataclass(frozen=True)
class Contrast(Model):
    """``places`` has the baseline's position among each of its keys' values."""

    places: dict[str, int]

    @classmethod
    def against(cls, model: Model, baseline: Any, subtracted: bool) -> Contrast:
        places = _checked(model, baseline)
        drawn = tuple(name for name in model.takes if name in model.random)
        values = {name: model.sweep[name][k] for name, k in places.items()}
        twice = _Twice(model.function, model.takes, model.positional, drawn, values, subtracted)
        takes = model.takes + tuple(map(at_baseline, drawn)) * model.inputs.swept
        fields: dict[str, Any] = vars(model) | {"function": twice, "takes": takes, "positional": ()}
        return cls(**fields, places=places)

    def baseline_of(self, point: Host | int) -> Host:
        shape = tuple(map(len, self.sweep.values()))
        index = zip(self.sweep, np.unravel_index(point, shape), strict=True)
        return np.ravel_multi_index([self.places.get(name, k) + 0 * k for name, k in index], shape)

    def draws(self, sampler: Sampler, point: int) -> Draws:
        """Where the sweep changes the draws, the baseline's come too."""
        own = super().draws(sampler, point)
        if not self.inputs.swept:
            return own
        base = super().draws(sampler, int(self.baseline_of(point))).values
        renamed = {
            at_baseline(key) if isinstance(key, str) else (at_baseline(key[0]), key[1]): x
            for key, x in base.items()
        }
        return own._replace(values=own.values | renamed)


def _checked(model: Model, baseline: Any) -> dict[str, int]:
    given = arg("baseline", baseline)
    if not model.sweep:
        raise ValueError(say(given, " names a point of a sweep; give ", arg("sweep"), " as well"))
    if not isinstance(baseline, Mapping) or not baseline:
        first = {name: values[0] for name, values in model.sweep.items()}
        raise TypeError(say(given, f" must map the sweep's keys to values, such as {first}"))
    for name in baseline:
        if name not in model.sweep:
            raise ValueError(say(given, f" names {name!r}; the sweep has {list(model.sweep)}"))
    return {name: _place(model.sweep[name], name, value, given) for name, value in baseline.items()}


def _place(values: list[Any], name: str, value: Any, given: Any) -> int:
    if value in values:
        return values.index(value)
    # np.linspace and np.arange seldom hit a round number exactly.
    for k, x in enumerate(values):
        if (
            isinstance(x, float)
            and isinstance(value, int | float)
            and np.isclose(x, value, 1e-12, 1e-15)
        ):
            return k
    raise ValueError(say(given, f" is no point of the sweep; add {value!r} to sweep[{name!r}]"))
