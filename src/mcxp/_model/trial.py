"""Try a model on a small fixed batch, to learn its outputs and to catch silent faults."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._backends import HOST, Backend, to_host, unmasked
from .._checks import ModelError
from .._fusion import F32, Array, Untraceable, evaluator
from .._fusion.closure import generator_states
from .._random.trial import trial_draws
from .._stats.moments import Output
from .graphs import TracedModel
from .model import Model
from .recording import OWN_RANDOMNESS, mixing


class Trial(NamedTuple):
    """``values`` are outputs for ordinary draws, with the axes (sample, point, element)."""

    outputs: tuple[Output, ...]
    values: Array


def inputs_for(model: Model, times: int = 1) -> dict[str, Array]:
    """Ordinary draws and then as many from the tails. Their number is no axis's length."""
    elements = sum(math.prod(d.shape) for d in model.random.values())
    half = 4 if not model.vectorized else 23 * times if elements < 2000 else 3
    return {name: trial_draws(name, d, model.dtype, 2 * half) for name, d in model.random.items()}


def checked_outputs(
    results: Mapping[Any, Any], rows: int, expected: tuple[Output, ...] | None, backend: Backend
) -> tuple[tuple[Output, ...], list[Array]]:
    """A model's results as the backend's arrays, each with a row for every sample."""
    outputs, arrays = [], []
    for name, y in results.items():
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
        if not y.shape and len(results) > 1:
            y = np.broadcast_to(to_host(y), rows)
        if y.shape[:1] != (rows,) or 0 in y.shape:
            hint = " It looks reduced over the samples, which mcxp averages itself." * (not y.shape)
            raise ModelError(
                f"{what} the shape {tuple(y.shape)} for {rows} samples; return one row for each "
                f"sample, of shape ({rows},) or ({rows}, k).{hint}"
            )
        y = backend.asarray(y)
        outputs.append(Output(name, tuple(y.shape[1:]), y.dtype == backend.xp.bool))
        arrays.append(y)
    if expected is not None:
        same = [o[:2] for o in outputs] == [o[:2] for o in expected]
        if not same or any(
            old.boolean and not new.boolean for old, new in zip(expected, outputs, strict=True)
        ):
            raise ModelError(
                f"the model's outputs changed from {_describe(expected)} to {_describe(outputs)}; "
                "return the same keys, shapes and types for every batch and point"
            )
    return tuple(outputs), arrays


def _describe(outputs: Any) -> str:
    return ", ".join(
        f"{o.name or 'one'} ({'Boolean' if o.boolean else 'number'}, shape {o.shape})"
        for o in outputs
    )


def _call(
    model: Model, inputs: Mapping[str, Array], rows: Any, point: int, backend: Backend
) -> Trial:
    with backend.scope(), np.errstate(all="ignore"):
        arrays = {name: backend.asarray(x[rows].copy()) for name, x in inputs.items()}
        count = next(iter(arrays.values())).shape[0]
        outputs, results = checked_outputs(model.call(arrays, point), count, None, backend)
    return Trial(outputs, _side_by_side([to_host(y) for y in results], count))


def _side_by_side(arrays: list[Array], rows: int) -> Array:
    """(sample, element) in float64."""
    flat = [np.broadcast_to(x.reshape(len(x), -1), (rows, x[0].size)) for x in arrays]
    return np.concatenate(flat, axis=1, dtype=float)


def agree(a: Array, b: Array, tolerance: float) -> bool:
    """Whether outputs (sample, element) are equal but for rounding."""
    if a.shape != b.shape:
        return False
    if np.array_equal(a, b):
        return True
    with np.errstate(all="ignore"):
        typical = np.median(np.where(np.isfinite(a), abs(a), 0), axis=0)
        close = abs(a - b) <= tolerance * (abs(a) + typical)
    return bool((close | (a == b) | (np.isnan(a) & np.isnan(b))).all())


def try_traced(model: Model, traced: TracedModel) -> Trial:
    """Raises `Untraceable` unless the graph gives what the model itself does."""
    inputs, last = inputs_for(model), model.points - 1
    rows = len(next(iter(inputs.values())))
    values = [_side_by_side(evaluator(g.code, g.values)(inputs), rows) for g in traced.graphs]
    for point in {0, last}:
        try:
            actual = _call(model, inputs, slice(None), point, HOST).values
        except Exception as error:
            raise Untraceable(f"it raised {type(error).__name__} on a trial batch") from error
        if not agree(actual, values[point], 1e-3 if model.dtype == F32 else 1e-7):
            raise Untraceable("its graph did not give the same values as the function itself")
    return Trial(traced.outputs, np.stack(values, axis=1)[: rows // 2])


def try_called(model: Model, backend: Backend) -> Trial:
    """Check a model that has no graph: twice the same, and the whole against its parts."""
    inputs = inputs_for(model)
    half = len(next(iter(inputs.values()))) // 2
    states = generator_states(model.function, model.constants.values())
    try:
        trials = [
            _call(model, inputs, slice(half), point, backend) for point in range(model.points)
        ]
    except (TypeError, ValueError) as error:
        _explain(model, inputs, error)
        raise
    whole = trials[0].values
    # Other libraries may work in float32, and round differently for another batch size.
    again = _call(model, inputs, slice(half), 0, backend).values
    if states != generator_states(model.function, model.constants.values()) or not agree(
        whole, again, 1e-6
    ):
        raise ModelError(OWN_RANDOMNESS)
    if model.vectorized and not _treats_samples_alone(model, inputs, whole, backend):
        raise mixing(
            "a sample's output changes with the others in its batch (as it can under np.vectorize "
            "without otypes=[float])"
        )
    outputs = trials[0].outputs
    if any([o[:2] for o in trial.outputs] != [o[:2] for o in outputs] for trial in trials):
        raise ModelError(
            "the model must return the same keys and shapes at every point of the sweep"
        )
    outputs = tuple(
        output._replace(boolean=all(trial.outputs[k].boolean for trial in trials))
        for k, output in enumerate(outputs)
    )
    return Trial(outputs, np.stack([trial.values for trial in trials], axis=1))


def _treats_samples_alone(
    model: Model, inputs: Mapping[str, Array], whole: Array, backend: Backend
) -> bool:
    if not agree(whole[1:3], _call(model, inputs, slice(1, 3), 0, backend).values, 1e-4):
        return False
    if (whole != whole[0]).any(axis=0).all():
        return True
    # An output has not varied, so it may be a rare event. Draws from the tails make it happen.
    tails = inputs_for(model, 10)
    try:
        together = _call(model, tails, slice(None), 0, backend).values
        rare = (together != whole[0])[:, (whole == whole[0]).all(axis=0)].any(axis=1)
        rows = np.flatnonzero(rare)[:6]
        alone = [_call(model, tails, [k, k], 0, backend).values[0] for k in rows]
    except Exception:  # a model may refuse inputs that the run never meets
        return True
    return not alone or agree(together[rows], np.array(alone), 1e-4)


def _explain(model: Model, inputs: Mapping[str, Array], error: Exception) -> None:
    """If a model fails on arrays but works on numbers, say so."""
    if model.vectorized and not isinstance(error, ModelError):
        scalar = replace(model, vectorized=False)
        try:
            _call(scalar, inputs, slice(2), 0, HOST)
        except Exception:
            return
        raise ModelError(
            f"the model works on single numbers but not on arrays ({error}); use NumPy's "
            "functions and np.where in place of math, max and if, or pass vectorized=False to "
            "simulate, which is slower"
        ) from error
