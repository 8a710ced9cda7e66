"""Sobol's indices, by the estimators of Saltelli and others (2010, table 2: b and f)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np

from .._model.model import Model
from .._model.saltelli import saltelli
from .._run.progress import Interrupted
from .._statistic import Statistic
from .._stats.sensitivity import Sensitivity
from .methods import sampler_for
from .options import Options, RunOptions
from .question import Question, answer
from .reporting import report
from .running import Call
from .simulate import NOT_FINITE
from .statistic import TracedStatistic, trace_over


def _indices(a: Any, b: Any, *mixed: Any) -> list[tuple[Any, Any]]:
    """Each input's first-order and total index.

    `a` and `b` are outputs for independent inputs. A mixed output has one input from b's and the
    rest from a's.
    """
    mean = partial(np.mean, axis=0)
    centre = (mean(a) + mean(b)) / 2
    variance = (mean((a - centre) ** 2) + mean((b - centre) ** 2)) / 2
    return [
        (mean((b - centre) * (y - a)) / variance, mean((y - a) ** 2) / 2 / variance) for y in mixed
    ]


def _all_indices(outputs: list[Any], names: list[str], *columns: Any) -> dict[Any, Any]:
    each, columns = len(names) + 2, tuple(y.astype(float) for y in columns)
    return {
        (output, order, name): index
        for k, output in enumerate(outputs)
        for name, pair in zip(names, _indices(*columns[k * each : (k + 1) * each]), strict=True)
        for order, index in zip(("first", "total"), pair, strict=True)
    }


def sensitivity(
    model: Callable[..., Any],
    inputs: Mapping[str, Any],
    n: float | None = None,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    vectorized: bool = True,
    nan_policy: str = "raise",
    dtype: Any = "float64",
    **run: Unpack[RunOptions],
) -> Any:
    """Estimate the share of an output's variance that each random input accounts for.

    A first-order index is an input's share on its own, and a total index adds its interactions. A
    vector counts as one input. Each of the `n` samples runs the model twice, and once more for each
    input.

    Parameters
    ----------
    model, inputs, n, sweep, vectorized, nan_policy, dtype, **run
        As for `simulate`. The inputs must be independent. A tolerance applies to every index, so
        give `atol`: an index near zero never meets `rtol`.

    Returns
    -------
    Sensitivity, or a dict of them if the model returns a dict

    Examples
    --------
    >>> import mcxp
    >>> inputs = {"load": mcxp.Normal(0, 3), "wind": mcxp.Normal(0, 1)}
    >>> indices = mcxp.sensitivity(lambda load, wind: load + wind, inputs, atol=0.005, rng=1)
    >>> round(indices.first["load"].value, 1), round(indices.total["wind"].value, 1)
    (0.9, 0.1)
    """
    options = Options.of(n, run | {"keep": None}, nan_policy, vectorized)
    design, names = saltelli(Model.of(model, inputs, sweep, vectorized, dtype))
    call = Call.of(design, options, NOT_FINITE)
    columns = call.prepared.outputs
    outputs = list(dict.fromkeys(column.name.output for column in columns))
    formula = trace_over(Statistic(partial(_all_indices, outputs, names), None, False), columns)
    question = Question(TracedStatistic(formula, tuple(range(len(columns))), trusts_constants=True))
    state = answer(call, sampler_for(call, question), question, call.goal)
    try:
        return Sensitivity.by_output(outputs, names, report(call, state))
    except Interrupted as stop:
        raise Interrupted(
            stop.result and Sensitivity.by_output(outputs, names, stop.result)
        ) from None
