"""The bootstrap, from data to interval."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._run.placement import Placement
from .._run.progress import Interrupted
from .._statistic import Signature, Statistic
from . import auto
from .data import Sample, check_arguments, explained, read_samples, source
from .deferred import DeferredJackknife
from .options import Options
from .replicating import replicate
from .resamplers.base import NoShortcut
from .resamplers.choose import Prepared, prepare, without_shortcut
from .resampling import Resampling
from .result import report


def bootstrap(
    data: Any,
    statistic: Callable[..., Any] = np.mean,
    *,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    method: str = "auto",
    alternative: str = "two-sided",
    paired: bool | None = None,
    axis: int = 0,
    vectorized: bool | None = None,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    nan_policy: str = "raise",
    rng: Any = None,
    backend: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Any:
    """Compute a bootstrap confidence interval for a statistic.

    Parameters
    ----------
    data : array, tuple or list of arrays, frame or mapping
        One sample, several samples, or paired columns that the statistic takes by name.
    statistic : callable
        Gets one resample, rows first, and returns a number, an array or a dict of them. If it has
        an `axis` parameter, it gets batches as from `scipy.stats.bootstrap`.
    n_resamples : int
    confidence_level : float
    method : {"auto", "percentile", "basic", "normal", "bc", "bca", "expanded", "studentized"}
        "auto" is BCa for large samples, expanded or studentized for small ones, and percentile
        for blocks.
    alternative : {"two-sided", "less", "greater"}
    paired : bool, optional
        Whether the samples' rows belong together. Needed for several samples of equal length.
    axis : int
        The axis of the data along which observations lie.
    vectorized : bool, optional
        Overrides what the statistic's signature says about `axis`.
    strata, clusters : labels or a column's name, optional
        Resample within strata, and whole clusters. Unpaired samples take a tuple of labels.
    block_length : int, optional
        Resample circular blocks of this many rows, for a time series.
    nan_policy : {"raise", "omit"}
        What to do about rows and replicates that are missing, NaN or infinite.
    rng, backend, workers, executor, progress
        As for `simulate`. By default, the backend is the library that holds the data.

    Returns
    -------
    BootstrapResult, or a dict of them if the statistic returns a dict

    Examples
    --------
    >>> result = bootstrap([3, 5, 7, 18, 43, 85, 91, 98, 100, 130], np.median, rng=1)
    >>> result.value, result.method
    (64.0, 'expanded')
    >>> table = {"clicks": [1, 0, 3, 2, 0, 1], "views": [9, 4, 20, 11, 6, 10], "user": [*"aabbcd"]}
    >>> ratio = lambda clicks, views: clicks.sum() / views.sum()
    >>> round(bootstrap(table, ratio, clusters="user", rng=1).value, 4)
    0.1167
    """
    started = time.perf_counter()
    options = Options.of(
        n_resamples, confidence_level, method, alternative, paired, axis, vectorized, strata,
        clusters, block_length, nan_policy, rng, progress,
    )  # fmt: skip
    signature, studentize = Signature.of(statistic), options.method == "studentized"
    given = source(data, signature, (strata, clusters))
    placement = Placement.of(backend, workers, executor, given.arrays)
    batched = "axis" in signature.named if options.vectorized is None else options.vectorized

    with explained(given):
        samples = read_samples(given, options.scheme, options.omit)
        check_arguments(given, signature)
        function = Statistic(statistic, given.names, batched)
        prepared = prepare(function, samples, options.seed, studentize, placement.local)
    options.check_room(len(prepared.observed))

    try:
        return _resample(function, samples, prepared, placement, options, started)
    except NoShortcut as why:
        prepared = without_shortcut(function, samples, options.seed, placement.local, why)
    return _resample(function, samples, prepared, placement, options, started)


def _resample(
    statistic: Statistic,
    samples: Sequence[Sample],
    prepared: Prepared,
    placement: Placement,
    options: Options,
    started: float,
) -> Any:
    resampling = Resampling(prepared.observed, placement, options)
    try:
        replicates = replicate(prepared.resampler, samples, resampling)
        if (method := options.method) == "auto":
            method = auto.method_for(replicates, samples)
            studentized = replicates.studentized if method == "studentized" else None
            if studentized:
                limits = auto.attained(statistic, samples, replicates, placement.local)
                studentized = studentized._replace(limits=limits)
            replicates = replace(replicates, studentized=studentized)
        result = report(prepared.outputs, replicates, method, samples, resampling, started)
    except KeyboardInterrupt:
        if len(resampling) < 2:
            raise Interrupted(None) from None
        so_far = resampling.replicates()
        raise Interrupted(
            report(prepared.outputs, so_far, "percentile", samples, resampling, started)
        ) from None
    if isinstance(replicates.jackknifed, DeferredJackknife):
        replicates.jackknifed.keep()
    return result
