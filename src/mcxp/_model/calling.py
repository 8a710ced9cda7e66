"""Call a model on real arrays, and check what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._backends import Backend, Caller, to_host, unmasked
from .._checks import ModelError
from .._fusion import Array, Host
from .._stats.outputs import Output
from .inputs import Key
from .model import Model

_MOST_COMPILED = 32  # points of a sweep, each of which a library's jit compiles anew


def caller_of(model: Model, backend: Backend, probe: Mapping[Key, Host] | None = None) -> Caller:
    """Host arrays come first, unless a `probe` shows that the device's will do."""

    def function(arrays: Sequence[Array], keys: tuple[Key, ...], point: int) -> dict[Any, Any]:
        return model.call(dict(zip(keys, arrays, strict=True)), point)

    if probe is None:
        return Caller(backend, function)
    jit = model.points <= _MOST_COMPILED
    return Caller(backend, function, list(probe.values()), (tuple(probe), 0), jit, model.function)


def call(
    caller: Caller,
    inputs: Mapping[Key, Array],
    point: int,
    expected: tuple[Output, ...] | None = None,
) -> tuple[tuple[Output, ...], list[Array]]:
    """The outputs as arrays of ``caller.backend``, with a row for each sample.

    On NumPy it may change `inputs`.
    """
    rows, backend = next(iter(inputs.values())).shape[0], caller.backend
    with backend.scope(), np.errstate(all="ignore"):
        results = caller(list(inputs.values()), tuple(inputs), point)
        arrays = [
            backend.adopt(_checked(name, y, rows, alone=len(results) == 1))
            for name, y in results.items()
        ]
    outputs = tuple(
        Output(name, tuple(y.shape[1:]), y.dtype == backend.xp.bool)
        for name, y in zip(results, arrays, strict=True)
    )
    if expected is not None and not _conforms(outputs, expected):
        raise ModelError(
            f"the model's outputs changed from {_describe(expected)} to {_describe(outputs)}; "
            "return the same keys, shapes and types for every batch and point"
        )
    return outputs, arrays


def call_on_rows(
    model: Model, inputs: Mapping[Key, Host], rows: Any, point: int, backend: Backend
) -> tuple[tuple[Output, ...], Host]:
    """The outputs, and their values (sample, element), for copies of some rows of host arrays."""
    copies = {key: x[rows].copy() for key, x in inputs.items()}
    outputs, arrays = call(caller_of(model, backend), copies, point)
    return outputs, side_by_side(arrays, arrays[0].shape[0])


def side_by_side(arrays: Iterable[Host], rows: int) -> Host:
    """(sample, element) in float64."""
    flat = [np.broadcast_to(x.reshape(len(x), -1), (rows, x[0].size)) for x in arrays]
    return np.concatenate(flat, axis=1, dtype=float)


def _checked(name: Any, y: Any, rows: int, alone: bool) -> Array:
    what = "the model returned" if name is None else f"the model's output {name!r} is"
    if isinstance(y, tuple | list) and len(y) != rows:
        raise ModelError(
            f"{what} a {type(y).__name__} of {len(y)}; return an array, a dict of named "
            "outputs, or np.stack(outputs, axis=1)"
        )
    y = unmasked(y)
    if not hasattr(y, "__array_namespace__") and not hasattr(y, "__cuda_array_interface__"):
        y = to_host(y)
    if getattr(y.dtype, "kind", "f") not in "biufV":
        raise ModelError(f"{what} values of type {y.dtype}; return real numbers or Booleans")
    if not y.shape and not alone:
        y = np.broadcast_to(to_host(y), rows)
    if y.shape[:1] != (rows,) or 0 in y.shape:
        raise ModelError(
            f"{what} the shape {tuple(y.shape)} for {rows} samples; return one row for each "
            f"sample, of shape ({rows},) or ({rows}, k). {_likely_cause(tuple(y.shape), rows)}"
        )
    return y


def _likely_cause(shape: tuple[int, ...], rows: int) -> str:
    if not shape:
        return "It looks reduced over the samples, which mcxp averages itself."
    if rows in shape[1:]:
        return "Samples must be on the first axis, so stack outputs with axis=1."
    return (
        "Axis 0 of an input runs over the samples, so element k of a vector is x[:, k], not x[k]. "
        "For the mean of a selection such as y[y > 2], return y and give "
        "statistic=lambda y: y[y > 2].mean(); to count the others as 0, use np.where."
    )


def _conforms(outputs: tuple[Output, ...], expected: tuple[Output, ...]) -> bool:
    return [o[:2] for o in outputs] == [o[:2] for o in expected] and all(
        new.boolean or not old.boolean for new, old in zip(outputs, expected, strict=True)
    )


def _describe(outputs: tuple[Output, ...]) -> str:
    return ", ".join(
        f"{o.name or 'one'} ({'Boolean' if o.boolean else 'number'}, shape {o.shape})"
        for o in outputs
    )
