"""A model on two independent sets of inputs, and on each crossing of them in one input."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .inputs import Inputs
from .model import Model, apply, named


class Crossing(NamedTuple):
    """The name of an output, with the ``inputs`` that come from the second set."""

    output: Any
    inputs: str

    def __repr__(self) -> str:
        return f"{'' if self.output is None else repr(self.output)}{self.inputs}".strip()


def _second(name: str) -> str:
    return f"{name}′"


@dataclass(frozen=True)
class _Crossed:
    users_function: Callable[..., Any]
    takes: tuple[str, ...]
    positional: tuple[str, ...]
    names: tuple[str, ...]

    def __call__(self, **values: Any) -> dict[Crossing, Any]:
        def outputs(second: tuple[str, ...]) -> dict[Any, Any]:
            # Copies, since the model may write into its inputs.
            own = {k: copy.deepcopy(values[_second(k) if k in second else k]) for k in self.names}
            return named(apply(self.users_function, self.takes, self.positional, values | own))

        crossings = {"": (), " (with every second input)": self.names}
        crossings |= {f" (with {_second(name)})": (name,) for name in self.names}
        found = {label: outputs(second) for label, second in crossings.items()}
        return {Crossing(k, label): each[k] for k in found[""] for label, each in found.items()}


def saltelli(model: Model) -> tuple[Model, list[str]]:
    """The model whose outputs Sobol's indices need, and its random inputs' names."""
    if linked := model.inputs.linked:
        raise ValueError(
            f"Sobol's indices need independent inputs, and {sorted(linked)} depend on each other; "
            "give independent inputs and make the dependent values from them in the model, or "
            "join them as one vector, such as a MultivariateNormal"
        )
    names = tuple(model.random)
    seconds = {_second(name): model.random[name] for name in names}
    inputs = Inputs.of(model.random | seconds | model.constants, model.sweep)
    crossed = _Crossed(model.function, model.takes, model.positional, names)
    takes = tuple(dict.fromkeys([*model.takes, *names, *seconds]))
    return replace(model, function=crossed, inputs=inputs, takes=takes, positional=()), list(names)
