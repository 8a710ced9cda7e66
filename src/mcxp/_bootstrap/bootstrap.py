"""The bootstrap, from data to interval."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .._random.stream import seed_from
from .._run.placement import Placement
from .._run.pool import Pool
from .._run.progress import Bar, Interrupted
from .._stats import display
from .._stats.result import by_name, frozen
from .choice import Choice, choose
from .data import explained, samples, source
from .intervals import ALTERNATIVES, METHODS, Replicates, Studentized
from .jackknife import jackknife
from .result import BootstrapResult, ends
from .shortcut import Shortcut
from .statistic import Signature, Statistic

_MAX_REPLICATES = 2**26


@dataclass
class _Resamples:
    """Cuts resamples into tasks, at multiples of `group`."""

    total: int
    group: int
    start: int = 0

    def remaining(self) -> float:
        return self.total - self.start

    def cut(self, units: float) -> tuple[range, float]:
        task = range(
            self.start,
            min(self.start + max(math.ceil(units / self.group), 1) * self.group, self.total),
        )
        self.start = task.stop
        return task, len(task)


def _resample(
    pool: Pool, choice: Choice, count: int, omit: bool, progress: bool | None, found: list[Array]
) -> None:
    """Append finite replicates (resample, value) to `found`, which outlasts a Ctrl-C."""
    bar, size = Bar(progress, "resamples"), len(choice.observed)

    def estimate() -> str:
        error = (
            float(np.concatenate([x[:, 0] for x in found]).std()) if any(map(len, found)) else 0.0
        )
        return f"{display.rounded(choice.observed[0], error)} ± {display.rounded(error, error)}"

    with closing(bar), closing(pool.results(_Resamples(count, choice.work.group))) as results:
        for task, values in results:
            if not np.isfinite(values).all():
                finite = np.isfinite(values).all(axis=1)
                if not omit:
                    what = (
                        "statistic's standard error"
                        if np.isfinite(values[:, :size]).all()
                        else "statistic"
                    )
                    raise ValueError(
                        f"the {what} is NaN or infinite on resample {task[finite.argmin()]}, as "
                        "happens when one misses a class or does not vary; give strata= to keep "
                        "every class in each resample, or drop such resamples with "
                        "nan_policy='omit'"
                    )
                values = values[finite]
            found.append(values)
            bar.update(task.stop, count, estimate)


def _replicates(choice: Choice, found: list[Array]) -> Replicates:
    values = np.concatenate([x[:, : len(choice.observed)].T for x in found], axis=1)
    if values.shape[1] < 2:
        raise ValueError(
            "the statistic is NaN or infinite on nearly every resample; check it, or give strata="
        )
    return Replicates.of(choice.observed, values)


def _with_jackknife(
    replicates: Replicates, choice: Choice, placement: Placement, errors: list[Array]
) -> Replicates:
    work, error = choice.work, replicates.standard_error
    if isinstance(work, Shortcut):
        error, acceleration = jackknife(work.deletions(), replicates.observed, error)
    else:
        try:
            with warnings.catch_warnings(action="ignore"):
                _, acceleration = jackknife(
                    work.deletions(placement.local), replicates.observed, error
                )
        except (ValueError, IndexError, ArithmeticError):  # it needs every row, so BCa becomes BC
            acceleration = None
    studentized = Studentized(error, np.concatenate(errors).T) if errors[0].size else None
    return replace(replicates, acceleration=acceleration, studentized=studentized)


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
    method : {"auto", "percentile", "basic", "normal", "bc", "bca", "studentized"}
        "auto" is BCa wherever that is defined, and percentile for blocks.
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
    (64.0, 'bca')
    >>> table = {"clicks": [1, 0, 3, 2, 0, 1], "views": [9, 4, 20, 11, 6, 10], "user": [*"aabbcd"]}
    >>> ratio = lambda clicks, views: clicks.sum() / views.sum()
    >>> round(bootstrap(table, ratio, clusters="user", rng=1).value, 4)
    0.1167
    """
    started = time.perf_counter()
    count = check.count("n_resamples", n_resamples, 2)
    check.fits(f"n_resamples={count:,}", count, _MAX_REPLICATES, "use fewer")
    level = check.fraction("confidence_level", confidence_level)
    asked = check.option("method", method, ("auto", *METHODS))
    alternative = check.option("alternative", alternative, ALTERNATIVES)
    omit = check.option("nan_policy", nan_policy, ("raise", "omit")) == "omit"
    block = 0 if block_length is None else check.count("block_length", block_length)
    method = asked if asked != "auto" else "percentile" if block else "bca"
    progress, signature = check.flag("progress", progress), Signature.of(statistic)
    given = source(data, signature, (strata, clusters))
    placement = Placement.of(backend, workers, executor, given.arrays)
    paired, vectorized = check.flag("paired", paired), check.flag("vectorized", vectorized)
    axis, seed = check.count("axis", axis, -64, 63), seed_from(rng)
    batched = "axis" in signature.named if vectorized is None else vectorized
    with explained(given):
        groups = samples(given, paired, axis, strata, clusters, block, omit)
        function = Statistic(statistic, given.names, batched)
        choice = choose(function, groups, seed, method == "studentized", placement.local)
    size = len(choice.observed)
    check.fits(
        f"n_resamples={count:,} of {size:,} values", count * size, 4 * _MAX_REPLICATES, "use fewer"
    )
    pool = placement.pool(choice.work)

    def report(replicates: Replicates, method: str) -> Any:
        results, start = [], 0
        for part in choice.parts:
            own, start = replicates.part(slice(start, start + part.size)), start + part.size
            interval, used = ends(own, part.shape, method, level, alternative, asked == "auto")
            bias = (own.values - own.observed[:, None]).mean(axis=1)
            results.append(
                BootstrapResult(
                    value=frozen(own.observed.reshape(part.shape)),
                    standard_error=frozen(own.standard_error.reshape(part.shape)),
                    confidence_interval=interval,
                    confidence_level=level,
                    seed=seed,
                    backend=placement.name,
                    fused=pool.why_not_fused is None,
                    why_not_fused=pool.why_not_fused,
                    seconds=time.perf_counter() - started,
                    bias=frozen(bias.reshape(part.shape)),
                    method=used,
                    alternative=alternative,
                    n_resamples=own.values.shape[1],
                    _replicates=own,
                )
            )
        return by_name([part.name for part in choice.parts], results)

    found: list[Array] = []
    try:
        _resample(pool, choice, count, omit, progress, found)
        replicates = _with_jackknife(
            _replicates(choice, found), choice, placement, [x[:, size:] for x in found]
        )
    except KeyboardInterrupt:
        enough = sum(map(len, found)) > 1
        raise Interrupted(
            report(_replicates(choice, found), "percentile") if enough else None
        ) from None
    if not replicates.standard_error.any():
        check.warn(
            "the statistic does not vary between resamples, as when the data do not vary, so the "
            "interval has no width and says nothing of values that were not observed",
            check.DegenerateDataWarning,
        )
    return report(replicates, method)
