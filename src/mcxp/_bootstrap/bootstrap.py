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
from .answers import Answers
from .data import Sample, check_arguments, explained, read_tables, source
from .deferred import DeferredJackknife
from .groups import Groups, Question, naming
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
    by: Any = None,
    compare: Any = None,
    baseline: Any = None,
    relative: bool = False,
    strata: Any = None,
    clusters: Any = None,
    block_length: int | str | None = None,
    blocks: str | None = None,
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
        Gets one resample, rows first, and returns a number, an array, a dict or a Series. It gets
        NumPy arrays if it works on those, and otherwise the data's own series or frame. If it has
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
    by : labels or columns' names, optional
        Give a result for each group of rows.
    compare : labels or a column's name, optional
        Give each arm's statistic less that of the baseline.
    baseline : label, optional
        By default the first in sorted order, or of a categorical column's categories.
    relative : bool
        Give arm / baseline − 1 instead.
    strata, clusters : labels or columns' names, optional
        Resample within strata, and whole clusters. Several columns stand for their combinations.
        Unpaired samples take a tuple of labels.
    block_length : int or "auto", optional
        Resample blocks of this many rows, for a time series. "auto" is Politis and White's rule.
    blocks : {"circular", "stationary"}, optional
        Blocks of one length (the default), or of geometric lengths with that mean.
    nan_policy : {"raise", "omit"}
        What to do about rows and replicates that are missing, NaN or infinite.
    rng, backend, workers, executor, progress
        As for `simulate`. By default, the backend is the library that holds the data.

    Returns
    -------
    BootstrapResult, or a dict of them
        With `by` or `compare` the keys are the labels, and with both (group, arm). A statistic
        that returns a dict or a Series gives a dict under each of those.

    Examples
    --------
    >>> result = bootstrap([3, 5, 7, 18, 43, 85, 91, 98, 100, 130], np.median, rng=1)
    >>> result.value, result.method
    (64.0, 'expanded')
    >>> table = {"clicks": [1, 0, 3, 2, 0, 1], "views": [9, 4, 20, 11, 6, 10], "user": [*"aabbcd"]}
    >>> ratio = lambda clicks, views: clicks.sum() / views.sum()
    >>> round(bootstrap(table, ratio, clusters="user", rng=1).value, 4)
    0.1167
    >>> test = {"spend": [3, 5, 4, 8, 9, 7], "arm": [*"AAABBB"]}
    >>> bootstrap(test, np.mean, compare="arm", rng=1)["B"].value
    4.0
    """
    started = time.perf_counter()
    options = Options.of(
        n_resamples=n_resamples, confidence_level=confidence_level, method=method,
        alternative=alternative, paired=paired, axis=axis, vectorized=vectorized, strata=strata,
        clusters=clusters, block_length=block_length, blocks=blocks, by=by, compare=compare,
        baseline=baseline, relative=relative, nan_policy=nan_policy, rng=rng, progress=progress,
    )  # fmt: skip
    signature = Signature.of(statistic)
    batched = signature.batched if options.vectorized is None else options.vectorized
    given = source(data, statistic, batched, options.scheme.labels.values())
    placement = Placement.of(backend, workers, executor, given.arrays)
    function = Statistic(statistic, given.names, batched, form=given.form)

    with explained(given):
        tables = read_tables(given, options.scheme, options.omit)
        check_arguments(given, signature)
        if by is None and compare is None:
            return _answer(function, [x.sample() for x in tables], placement, options, started)
        return _for_groups(function, Groups(tables, options), placement, options, started)


def _for_groups(
    statistic: Statistic, groups: Groups, placement: Placement, options: Options, started: float
) -> Any:
    answers = Answers(groups, started)
    try:
        for number, question in enumerate(groups.questions()):
            own, now = _options_for(question, number, options), time.perf_counter()
            function = statistic.comparing(question.contrast)
            try:
                with naming(question.group):
                    answers.add(question, _answer(function, question.samples, placement, own, now))
            except Interrupted as stop:
                answers.add(question, stop.result)
                raise
    except KeyboardInterrupt:
        raise Interrupted(answers.results() or None) from None
    return answers.results()


def _options_for(question: Question, number: int, options: Options) -> Options:
    """Each question has draws of its own. A resample of shared clusters may lack an arm."""
    sequence = np.random.SeedSequence([options.seed, number])
    return replace(
        options,
        seed=int(sequence.generate_state(1, np.uint64)[0] >> 1) if number else options.seed,
        omit=options.omit or bool(question.contrast and question.contrast.shared),
    )


def _answer(
    statistic: Statistic,
    samples: Sequence[Sample],
    placement: Placement,
    options: Options,
    started: float,
) -> Any:
    studentize = options.method == "studentized"
    prepared = prepare(statistic, samples, options.seed, studentize, placement.local)
    options.check_room(len(prepared.observed))
    try:
        return _resample(statistic, samples, prepared, placement, options, started)
    except NoShortcut as why:
        prepared = without_shortcut(statistic, samples, options.seed, placement.local, why)
    return _resample(statistic, samples, prepared, placement, options, started)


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
