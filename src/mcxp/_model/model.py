"""A user's model with its inputs, and how to call it."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from .. import _checks as check
from .._backends import to_host
from .._checks import ModelError
from .._fusion import F32, F64, Array, DType
from .._random.base import Distribution
from .._random.samplers import Sampler
from .inputs import Draws, Inputs, nested

_MAX_POINTS = 10**6


def checked_dtype(dtype: Any) -> DType:
    for known in (F64, F32):
        if str(getattr(dtype, "__name__", dtype)) in (known.name, "float" * (known == F64)):
            return known
    raise ValueError(f"dtype={check.show(dtype)} is not supported; choose 'float64' or 'float32'")


def _checked_sweep(sweep: Any) -> dict[str, list[Any]]:
    if not isinstance(sweep, Mapping):
        raise TypeError(
            f"sweep={check.show(sweep)} must map names to values, such as {{'k': [1, 2]}}"
        )
    result = {}
    for name, values in sweep.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"sweep[{name!r}]={check.show(values)} must be a sequence of values")
        values = to_host(values).tolist() if hasattr(values, "__dlpack__") else values
        result[name] = [
            x.item() if isinstance(x, np.generic) else x
            for x in itertools.islice(values, _MAX_POINTS + 1)
        ]
        if not result[name]:
            raise ValueError(f"sweep[{name!r}] is empty; give it at least one value")
        if not all(x is None or isinstance(x, int | float | str) for x in result[name]):
            raise TypeError(
                f"sweep[{name!r}]={check.show(result[name])} must hold numbers or strings; to "
                "vary a distribution, sweep its parameter and apply it in the model, as in mean "
                "+ sd * z"
            )
    check.fits("the sweep", math.prod(map(len, result.values())), _MAX_POINTS, "use fewer points")
    return result


def _binding(
    function: Callable[..., Any], names: list[str], inputs: Inputs, sweep: Mapping[str, Any]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The inputs that `function` takes, and those of them that it takes by position."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        names = [name for name in names if name not in inputs.used]
        return tuple(names), tuple(names)
    parameters, given = signature.parameters, names
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        # Beside a parameter that is left at its default, a spare input may be a misspelling.
        spare = set() if parameters.keys() - set(names) else set(names) - sweep.keys()
        names = [name for name in names if name in parameters or name not in spare | inputs.used]
    only = tuple(n for n, p in parameters.items() if p.kind is p.POSITIONAL_ONLY and n in names)
    try:
        signature.bind(*only, **dict.fromkeys(name for name in names if name not in only))
    except TypeError as error:
        raise TypeError(
            f"the model takes {signature} but the inputs are {given} ({error}); "
            "name each input after one of the model's parameters"
        ) from None
    if isinstance(function, FunctionType):  # a plain function is faster to call by position
        leading = function.__code__.co_varnames[: function.__code__.co_argcount][: len(names)]
        return tuple(names), leading if set(leading) == set(names) else only
    return tuple(names), only


@dataclass(frozen=True)
class Model:
    """``takes`` names the inputs, constants and sweep keys that the function gets."""

    function: Callable[..., Any]
    inputs: Inputs
    sweep: dict[str, list[Any]]
    dtype: DType
    vectorized: bool
    takes: tuple[str, ...]
    positional: tuple[str, ...]

    @classmethod
    def of(
        cls, function: Any, inputs: Any, sweep: Any = None, vectorized: Any = True, dtype: Any = F64
    ) -> Model:
        if not callable(function):
            raise TypeError(f"model={check.show(function)} must be a function of the inputs")
        swept, dtype = _checked_sweep({} if sweep is None else sweep), checked_dtype(dtype)
        found = Inputs.of(inputs, swept)
        takes, positional = _binding(
            function, [*found.random, *found.constants, *swept], found, swept
        )
        if not found.random.keys() & takes:
            raise TypeError(f"the model takes none of the random inputs {list(found.random)}")
        vectorized = check.flag("vectorized", vectorized) is not False
        return cls(function, found, swept, dtype, vectorized, takes, positional)

    @property
    def random(self) -> dict[str, Distribution]:
        return self.inputs.random

    @property
    def constants(self) -> dict[str, Any]:
        return self.inputs.constants

    @property
    def points(self) -> int:
        return math.prod(map(len, self.sweep.values()))

    def point(self, index: int) -> dict[str, Any]:
        """The sweep's values at a point. The last key varies fastest."""
        values = {}
        for name, options in reversed(self.sweep.items()):
            index, place = divmod(index, len(options))
            values[name] = options[place]
        return values

    def draws(self, sampler: Sampler, point: int) -> Draws:
        """The traced draws of the inputs that the function takes."""
        values, guards = self.inputs.draw(sampler.stream(self.dtype), self.point(point))
        taken = [key for key in values if (key if isinstance(key, str) else key[0]) in self.takes]
        return Draws({key: values[key] for key in taken}, guards)

    def call(self, random: Mapping[Any, Any], point: int) -> dict[Any, Any]:
        """The outputs by name, which is None for a lone one. `random` has arrays by `Key`."""
        fixed = {name: _protected(value) for name, value in self.constants.items()}
        fixed |= self.point(point)
        if self.vectorized:
            return named(self._apply(nested(random) | fixed))
        copies = {key: np.array(to_host(x)) for key, x in random.items()}
        columns = nested({key: x if x.ndim > 1 else x.tolist() for key, x in copies.items()})
        columns = {name: _rows(x) if isinstance(x, dict) else x for name, x in columns.items()}
        columns |= {name: itertools.repeat(value) for name, value in fixed.items()}
        if len(self.positional) == len(self.takes):
            rows = list(map(self.function, *(columns[name] for name in self.positional)))
        else:
            rows = list(map(self._apply, _rows(columns)))
        return dict(_gathered(rows))

    def _apply(self, values: Mapping[str, Any]) -> Any:
        return apply(self.function, self.takes, self.positional, values)


def apply(
    function: Callable[..., Any],
    takes: Iterable[str],
    positional: Iterable[str],
    values: Mapping[str, Any],
) -> Any:
    """Call `function` with those of `values` that it takes."""
    taken = {name: values[name] for name in takes}
    return function(*[taken.pop(name) for name in positional], **taken)


def _rows(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False))


def _protected(value: Any) -> Any:
    """A constant that the model cannot change for later calls."""
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value


def named(result: Any) -> dict[Any, Any]:
    if result is None or (isinstance(result, Mapping) and not result):
        raise ModelError(f"the model returned {result}; return its output, or a dict of outputs")
    return dict(result) if isinstance(result, Mapping) else {None: result}


def _gathered(rows: list[Any]) -> Iterator[tuple[Any, Array]]:
    """Columns from a scalar model's results."""
    for name in named(rows[0]):
        try:
            yield name, np.array(rows if name is None else [row[name] for row in rows])
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                "the model must return the same keys and shapes for every sample"
            ) from error
