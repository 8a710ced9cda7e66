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
from .._fusion import F32, F64, Array, DType, Traced
from .._random.base import Distribution
from .._random.distributions import FromScipy, is_scipy
from .._random.stream import Stream, check_apart

_MAX_POINTS = 10**6


def checked_dtype(dtype: Any) -> DType:
    for known in (F64, F32):
        if str(getattr(dtype, "__name__", dtype)) in (known.name, "float" * (known == F64)):
            return known
    raise ValueError(f"dtype={check.show(dtype)} is not supported; choose 'float64' or 'float32'")


def split_inputs(inputs: Any) -> tuple[dict[str, Distribution], dict[str, Any]]:
    """The distributions and the constants."""
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise TypeError(
            f"inputs={check.show(inputs)} must map names to distributions, "
            "such as {'x': mcxp.Normal(0, 1)}"
        )
    random, constants = {}, {}
    for name, value in inputs.items():
        if isinstance(value, Distribution):
            random[name] = value
        elif is_scipy(value):
            random[name] = FromScipy(value)
        elif isinstance(value, type) and issubclass(value, Distribution):
            raise TypeError(
                f"inputs[{name!r}] is the class {value.__name__}; call it with its parameters"
            )
        elif isinstance(value, list | tuple) and any(
            isinstance(x, Distribution) or is_scipy(x) for x in value
        ):
            raise TypeError(
                f"inputs[{name!r}] is a list of distributions; give each its own name, "
                "or give one distribution arrays of parameters"
            )
        else:
            constants[name] = value
    if not random:
        raise ValueError(
            f"inputs={check.show(inputs)} has no distribution; add one such as mcxp.Normal(0, 1)"
        )
    check_apart({name: math.prod(d.shape) for name, d in random.items()})
    return random, constants


def draws(random: Mapping[str, Distribution], seed: int, dtype: DType) -> dict[str, Traced]:
    return {name: d.draw(Stream(seed, name, d.shape, dtype)) for name, d in random.items()}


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


def _positional(function: Callable[..., Any], names: list[str]) -> tuple[str, ...]:
    """Check that `function` takes exactly these inputs. Returns those it takes by position."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return tuple(names)
    only = tuple(
        n for n, p in signature.parameters.items() if p.kind is p.POSITIONAL_ONLY and n in names
    )
    try:
        signature.bind(*only, **dict.fromkeys(name for name in names if name not in only))
    except TypeError as error:
        raise TypeError(
            f"the model takes {signature} but the inputs are {names} ({error}); "
            "name each input after one of the model's parameters"
        ) from None
    if isinstance(function, FunctionType):  # a plain function is faster to call by position
        leading = function.__code__.co_varnames[: function.__code__.co_argcount][: len(names)]
        return leading if set(leading) == set(names) else only
    return only


@dataclass(frozen=True)
class Model:
    function: Callable[..., Any]
    random: dict[str, Distribution]
    constants: dict[str, Any]
    sweep: dict[str, list[Any]]
    dtype: DType
    vectorized: bool
    positional: tuple[str, ...]

    @classmethod
    def of(
        cls, function: Any, inputs: Any, sweep: Any = None, vectorized: Any = True, dtype: Any = F64
    ) -> Model:
        if not callable(function):
            raise TypeError(f"model={check.show(function)} must be a function of the inputs")
        swept, dtype = _checked_sweep({} if sweep is None else sweep), checked_dtype(dtype)
        random, constants = split_inputs(inputs)
        if both := sorted(random.keys() & swept.keys()):
            raise ValueError(f"{both[0]!r} is both a distribution and in the sweep; remove one")
        constants = {name: value for name, value in constants.items() if name not in swept}
        positional = _positional(function, [*random, *constants, *swept])
        vectorized = check.flag("vectorized", vectorized) is not False
        return cls(function, random, constants, swept, dtype, vectorized, positional)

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

    def call(self, random: Mapping[str, Any], point: int) -> dict[Any, Any]:
        """The outputs by name, which is None for a lone one."""
        fixed = {name: _protected(value) for name, value in self.constants.items()}
        fixed |= self.point(point)
        if self.vectorized:
            return _named(self._apply({**random, **fixed}))
        copies = {name: np.array(to_host(x)) for name, x in random.items()}
        columns = {name: x if x.ndim > 1 else x.tolist() for name, x in copies.items()}
        columns |= {name: itertools.repeat(value) for name, value in fixed.items()}
        if len(self.positional) == len(columns):
            rows = list(map(self.function, *(columns[name] for name in self.positional)))
        else:
            each = zip(*columns.values(), strict=False)
            rows = [self._apply(dict(zip(columns, row, strict=True))) for row in each]
        return dict(_gathered(rows))

    def _apply(self, arguments: dict[str, Any]) -> Any:
        if self.positional:
            return self.function(*[arguments.pop(name) for name in self.positional], **arguments)
        return self.function(**arguments)


def _protected(value: Any) -> Any:
    """A constant that the model cannot change for later calls."""
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value


def _named(result: Any) -> dict[Any, Any]:
    if result is None or (isinstance(result, Mapping) and not result):
        raise ModelError(f"the model returned {result}; return its output, or a dict of outputs")
    return dict(result) if isinstance(result, Mapping) else {None: result}


def _gathered(rows: list[Any]) -> Iterator[tuple[Any, Array]]:
    """Columns from a scalar model's results."""
    for name in _named(rows[0]):
        try:
            yield name, np.array(rows if name is None else [row[name] for row in rows])
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                "the model must return the same keys and shapes for every sample"
            ) from error
