"""Try a model on a small fixed batch, to learn its outputs and to catch silent faults."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backends import HOST, Backend
from .._checks import ModelError
from .._fusion import F32, Host, Untraceable, evaluator
from .._fusion.closure import generator_states
from .._stats.outputs import Output
from .calling import call_on_rows, side_by_side
from .inputs import Key
from .mixing import check_part, check_parts, some_points
from .model import Model
from .recording import OWN_RANDOMNESS, Graph
from .trial_inputs import trial_inputs


def agree(a: Host, b: Host, tolerance: float) -> bool:
    """Whether outputs (sample, element) are equal but for rounding."""
    if a.shape != b.shape:
        return False
    if np.array_equal(a, b):
        return True
    with np.errstate(all="ignore"):
        typical = np.median(np.where(np.isfinite(a), abs(a), 0), axis=0)
        close = abs(a - b) <= tolerance * (abs(a) + typical)
    return bool((close | (a == b) | (np.isnan(a) & np.isnan(b))).all())


def replayed(graph: Graph, inputs: Mapping[Key, Host]) -> Host:
    """The graph's outputs (sample, element)."""
    return side_by_side(evaluator(graph.code, graph.values)(inputs), _rows(inputs))


def is_faithful(model: Model, inputs: Mapping[Key, Host], point: int, values: Host) -> bool:
    """Whether the function itself gives a graph's `values`."""
    actual = call_on_rows(model, inputs, slice(None), point, HOST)[1]
    return agree(actual, values, 1e-3 if model.dtype == F32 else 1e-7)


def _rows(inputs: Mapping[Key, Host]) -> int:
    return len(next(iter(inputs.values())))


def _at_each_point(model: Model) -> list[dict[Key, Host]]:
    if model.inputs.swept:
        return [trial_inputs(model, point) for point in range(model.points)]
    return [trial_inputs(model)] * model.points


def try_traced(model: Model, graphs: Sequence[Graph]) -> Host:
    """Typical outputs. Raises `Untraceable` unless the graph gives what the model itself does."""
    inputs = _at_each_point(model)
    values = list(map(replayed, graphs, inputs))
    for point in {0, model.points - 1}:
        try:
            faithful = is_faithful(model, inputs[point], point, values[point])
        except Exception as error:
            raise Untraceable(f"it raised {type(error).__name__} on a trial batch") from error
        if not faithful:
            raise Untraceable("its graph did not give the same values as the function itself")
    return np.stack(values, axis=1)[: _rows(inputs[0]) // 2]


def try_called(
    model: Model, backend: Backend, admit: Callable[[tuple[Output, ...]], Any]
) -> tuple[tuple[Output, ...], Host]:
    """The outputs and typical values of a model that has no graph, if it passes the checks."""
    inputs = _at_each_point(model)
    ordinary = slice(max(_rows(inputs[0]) // 2, 2))
    states = generator_states(model.function, model.constants.values())

    def at(point: int, rows: slice = ordinary) -> tuple[tuple[Output, ...], Host]:
        return call_on_rows(model, inputs[point], rows, point, backend)

    try:
        trials = [at(0)]
        admit(trials[0][0])
        trials += [at(point) for point in range(1, model.points)]
    except (TypeError, ValueError) as error:
        _explain(model, inputs[0], error)
        raise
    outputs, values = zip(*trials, strict=True)
    repeats = agree(values[0], at(0)[1], 1e-6)
    if not repeats or states != generator_states(model.function, model.constants.values()):
        raise ModelError(OWN_RANDOMNESS)
    if any([o[:2] for o in found] != [o[:2] for o in outputs[0]] for found in outputs):
        raise ModelError(
            "the model must return the same keys and shapes at every point of the sweep"
        )
    if model.vectorized and len(values[0]) > 2:
        for point in range(model.points):
            check_part(values[point], slice(1, 3), at(point, slice(1, 3))[1])
        _try_tails(model, backend)
    common = (
        output._replace(boolean=all(found[k].boolean for found in outputs))
        for k, output in enumerate(outputs[0])
    )
    return tuple(common), np.stack(values, axis=1)


def _try_tails(model: Model, backend: Backend) -> None:
    """Mixing may show only beside a rare event, which draws from the tails bring about."""
    for point in some_points(model):
        try:
            check_parts(model, trial_inputs(model, point, 10), point, backend)
        except Exception as error:  # a model may refuse inputs that the run never meets
            if isinstance(error, ModelError) and "mixes samples" in str(error):
                raise


def _explain(model: Model, inputs: Mapping[Key, Host], error: Exception) -> None:
    """If a model fails on arrays but works on numbers, say so."""
    if model.vectorized and not isinstance(error, ModelError):
        try:
            call_on_rows(replace(model, vectorized=False), inputs, slice(2), 0, HOST)
        except Exception:
            return
        raise ModelError(
            f"the model works on single numbers but not on arrays ({error}); use NumPy's "
            "functions and np.where in place of math, max and if, or pass vectorized=False to "
            "simulate, which is slower"
        ) from error
