"""A user's model, run or sampled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from .. import _checks as check
from .._backends import choose
from .._model.inputs import Inputs, nested
from .._model.model import Model, checked_dtype
from .._random.stream import seed_from
from .methods import sampler_for
from .options import Options, RunOptions
from .points import draws_of
from .question import Question, answer, compared
from .reporting import report
from .running import Call

NOT_FINITE = "make the model finite there, or leave such samples out with nan_policy='omit'"


def simulate(
    model: Callable[..., Any],
    inputs: Mapping[str, Any],
    n: float | None = None,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    statistic: Callable[..., Any] | None = None,
    baseline: Mapping[str, Any] | None = None,
    histogram: bool = False,
    vectorized: bool = True,
    nan_policy: str = "raise",
    dtype: Any = "float64",
    **run: Unpack[RunOptions],
) -> Any:
    """Estimate the mean of a model's output, a probability, or any statistic of its outputs.

    Parameters
    ----------
    model : callable
        Takes the inputs by name, as arrays with one row for each sample. Returns such an array,
        or a dict of them.
    inputs : dict
        Distributions, from mcxp or `scipy.stats`, and constants.
    n : int, optional
        The number of samples. Give this or a tolerance; with neither, it is 10**6.
    sweep : dict, optional
        Values for further inputs. Every combination is run, on the same draws.
    statistic : callable, optional
        Estimate this in place of the mean. It gets all n outputs, or those of a dict by name, and
        is made of NumPy's means, variances, covariances, quantiles and selections.
    baseline : dict, optional
        A point of the sweep, whose result is subtracted from each point's.
    histogram : bool
        Count all the outputs, for ``result.histogram``.
    vectorized : bool
        If False, the model is called once for each sample, on Python numbers.
    nan_policy : {"raise", "omit"}
        What to do about an output that is NaN or infinite.
    dtype : {"float64", "float32"}
        The type of the draws. Sums are always float64.
    method : {"mc", "sobol", "importance", "vegas", "auto"}
        How points are placed. The default, "mc", draws them independently.
    atol, rtol : float, optional
        Sample until the interval's half-width is at most ``max(atol, rtol * |value|)``.
    confidence_level : float, default 0.95
    replicates : int, optional
        Run this many independent experiments, of `n` samples each.
    keep : int, optional
        Keep this many outputs, for ``samples`` and ``quantile``.
    max_n : int, optional
        Bounds a run with a tolerance: 10**10, or 10**7 with ``vectorized=False``.
    max_time : float, optional
        Stop after about this many seconds.
    rng : int, SeedSequence or Generator, optional
        The seed. ``rng=result.seed`` repeats a run.
    backend : str, list or array namespace, optional
        "numpy", "cupy", "jax", "auto", a device such as "cupy:1", or a list of devices.
    workers : int, optional
        Threads. By default all cores, or one for a model that cannot be traced.
    executor : Dask Client or concurrent.futures.Executor, optional
    checkpoint : path, optional
        Save progress to this file, and resume from it.
    progress : bool, optional
        By default a bar appears after a second, in a terminal or notebook.

    Returns
    -------
    Estimate, or a dict of them if the model returns a dict

    Examples
    --------
    >>> import numpy as np, mcxp
    >>> def profit(demand, stock):
    ...     return 100 * np.minimum(demand, stock) - 30 * stock
    >>> inputs = {"demand": mcxp.LogNormal(mean=50, sd=20), "stock": 50}
    >>> round(mcxp.simulate(profit, inputs, rtol=1e-3, rng=1).value, -1)
    2740.0
    """
    options = Options.of(n, run, nan_policy, vectorized)
    checked = compared(Model.of(model, inputs, sweep, vectorized, dtype), baseline, statistic)
    call = Call.of(checked, options, NOT_FINITE)
    question = Question.of(call, statistic, histogram)
    points = sampler_for(call, question)
    state = answer(call, points, question, call.goal)
    return report(call, state)


def sample(
    inputs: Mapping[str, Any],
    n: float,
    *,
    rng: Any = None,
    method: str = "mc",
    backend: Any = None,
    dtype: Any = "float64",
) -> dict[str, Any]:
    """Draw exactly the inputs that `simulate` gives a model for the same seed.

    Parameters
    ----------
    inputs, n, rng, backend, dtype
        As for `simulate`.
    method : {"mc", "sobol"}

    Returns
    -------
    dict
        The backend's array for each distribution, one row for each sample. Constants are as given.

    Examples
    --------
    >>> import mcxp
    >>> mcxp.sample({"x": mcxp.Normal(0, 1, shape=3)}, 5, rng=1)["x"].shape
    (5, 3)
    """
    count, dtype, found = check.count("n", n), checked_dtype(dtype), Inputs.of(inputs, {})
    arrays = nested(draws_of(found, count, seed_from(rng), dtype, choose(backend)[0], method))
    return {name: arrays[name] if name in arrays else found.constants[name] for name in inputs}
