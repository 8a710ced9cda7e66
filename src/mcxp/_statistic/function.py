"""A user's statistic, and how to call it on one set of rows or a batch of them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._backends import Backend, Caller, to_host, unmasked
from .._fusion import Array
from .._messages import arg, say, show
from .._stats.outputs import Output
from .contrast import ArmMissing, Contrast
from .frames import Form, Forms, plain


class Signature(NamedTuple):
    named: tuple[str, ...]
    required: tuple[str, ...]
    takes_any: bool
    arrays: float = math.inf  # how many it takes by position
    batched: bool = False  # whether it takes many resamples at once

    @classmethod
    def of(cls, function: Any) -> Signature:
        if not callable(function):
            raise TypeError(
                say(arg("statistic", function), " must be a function, such as np.median")
            )
        return (_library_signature if is_numpys(function) else _signature)(function)

    def columns(self, present: list[Any], others: list[Any]) -> list[str] | None:
        """The frame's columns to pass by name, or None to pass `others` as one array."""
        required = [name for name in self.required if name != "axis"]
        taken = [name for name in self.named if name in present and name != "axis"]
        if self.takes_any and not required:
            taken += [name for name in others if name not in taken and isinstance(name, str)]
        if taken and set(required) <= set(taken):
            return taken
        if len(required) > 1:
            raise ValueError(
                f"the statistic takes {required} but the columns are {show(present)}; "
                "name its parameters after the columns, or pass a tuple of columns with paired=True"
            )
        return None


def is_numpys(function: Any) -> bool:
    return getattr(function, "__module__", None) == "numpy"


def _signature(function: Any) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return Signature((), (), False)
    single = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    named = tuple(p.name for p in single if p.kind is not p.POSITIONAL_ONLY)
    required = tuple(p.name for p in single if p.default is p.empty)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    by_position = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
    arrays: float = next(
        (k for k, p in enumerate(by_position) if p.name == "axis"), len(by_position)
    )
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        arrays = math.inf
    # SciPy's spearmanr has an axis, but takes the other one for variables.
    inner = getattr(function, "func", function)
    batched = "axis" in named and getattr(inner, "__name__", None) != "spearmanr"
    if is_numpys(function) or str(getattr(function, "__module__", "")).startswith("scipy"):
        # A column that happens to be called "a" or "x" is not theirs.
        return Signature(
            tuple(name for name in named if name == "axis"), required, False, arrays, batched
        )
    return Signature(named, required, takes_any, arrays, batched)


_library_signature = lru_cache(maxsize=64)(_signature)


@dataclass(frozen=True)
class Statistic:
    """A ``vectorized`` statistic gets observations on the last axis, and ``axis=-1``."""

    function: Callable[..., Any]
    names: list[str] | None
    vectorized: bool
    caller: Caller | None = None
    contrast: Contrast | None = None
    takes_axis: bool = False  # though it gets no batches
    form: Form | Forms | None = None

    def on(
        self, backend: Backend, probe: Sequence[Array] | None = None, jit: bool = False
    ) -> Statistic:
        """The same, called on the arrays that suit it: the backend's or the host's."""
        return replace(
            self, caller=Caller(backend, self.call, probe, jit=jit, source=self.function)
        )

    def call(self, arrays: Sequence[Any]) -> dict[Any, Any]:
        """The results by name, which is None for a lone one."""
        if self.caller:
            return self.caller(arrays)
        if self.contrast:
            return self.contrast.apply(self._results, arrays)
        return self._results(arrays)

    def _results(self, arrays: Sequence[Any]) -> dict[Any, Any]:
        options = {"axis": -1} if self.vectorized or self.takes_axis else {}
        if self.takes_axis:
            arrays = [np.moveaxis(x, 0, -1) if getattr(x, "ndim", 1) > 1 else x for x in arrays]
        if self.form:
            arrays = self.form.arguments(arrays)
        if self.names:
            result = self.function(**dict(zip(self.names, arrays, strict=True)), **options)
        else:
            result = self.function(*arrays, **options)
        # Polars gives None where pandas gives NaN.
        return _named(np.nan if result is None and self.form else result)

    def taking(self, form: Form) -> Statistic:
        return replace(self, form=form)

    def comparing(self, contrast: Contrast | None) -> Statistic:
        """Arms that share a sample have other rows in each resample, so those come one by one."""
        if contrast and contrast.shared:
            return replace(self, contrast=contrast, vectorized=False, takes_axis=self.vectorized)
        return replace(self, contrast=contrast)

    def laid_out(self, column: Array) -> Array:
        """A column with its rows on the axis where this statistic expects them."""
        return np.moveaxis(column, 0, -1) if self.vectorized and column.ndim > 1 else column

    def evaluate(self, arrays: Sequence[Any]) -> tuple[tuple[Output, ...], Array]:
        """The results' layout, and their values end to end."""
        return _flattened(self.call(arrays))

    def one(self, arrays: Sequence[Any], outputs: tuple[Output, ...]) -> Any:
        """The flat values for one resample."""
        try:
            results = self.call(arrays)
        except ArmMissing:
            return np.nan
        if isinstance(results.get(None), float) and outputs == _SCALAR:
            return results[None]
        if None not in results and results.keys() <= {y.name for y in outputs}:
            # A table of counts or of groups has its own order, and lacks what was not drawn.
            results = {y.name: results.get(y.name, np.full(y.shape, np.nan)) for y in outputs}
        found, values = _flattened(results)
        if found != outputs:
            raise shape_error([y.shape for y in found], [y.shape for y in outputs], "")
        return values

    def batch(self, arrays: Sequence[Any], outputs: tuple[Output, ...], count: int) -> Array:
        """The values (resample, value) for `count` resamples on the next to last axis."""
        found, values = self.evaluate(arrays)
        if found != tuple(Output(y.name, (*y.shape, count)) for y in outputs):
            expected = [(*y.shape, count) for y in outputs]
            raise shape_error(
                [y.shape for y in found], expected, f" for a batch of {count} resamples"
            )
        return values.reshape(-1, count).T


_SCALAR = (Output(None, ()),)


def _named(result: Any) -> dict[Any, Any]:
    if isinstance(result, float):
        return {None: result}
    if isinstance(result := plain(_statistic(result)), Mapping):
        return {name: _statistic(value) for name, value in result.items()}
    return {None: result}


def _statistic(result: Any) -> Any:
    """A test's result, as SciPy's functions return it, stands for its statistic."""
    tested = hasattr(type(result), "statistic") or "statistic" in getattr(result, "__dict__", ())
    return result.statistic if tested else result


def shape_error(found: list[Any], expected: list[Any], when: str) -> ValueError:
    found, expected = (x[0] if len(x) == 1 else x for x in (found, expected))
    return ValueError(
        f"the statistic returned the shape {found}{when}, not {expected}; it must reduce over the "
        "observations, which lie along `axis` if it has that parameter, and along axis 0 otherwise"
    )


def _flattened(results: dict[Any, Any]) -> tuple[tuple[Output, ...], Array]:
    arrays = {name: _numbers(value) for name, value in results.items()}
    if not arrays or not all(x.size for x in arrays.values()):
        raise ValueError(
            "the statistic returned nothing; return a number, an array or a dict of them"
        )
    outputs = tuple(Output(name, x.shape) for name, x in arrays.items())
    return outputs, np.concatenate([x.ravel() for x in arrays.values()])


def _numbers(value: Any) -> Array:
    if isinstance(value, tuple | list):
        value = [_numbers(x) for x in value]
    array = to_host(unmasked(value))
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"the statistic returned {show(value)}; return real numbers, or a dict of them"
        )
    return array.astype(float, copy=False)
