"""Run an experiment and turn its sums into `Estimate`s."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as check
from .._checks import ModelError
from .._fusion import Array
from .._model.model import Model
from .._run.ladder import Task
from .._run.progress import Interrupted
from .._run.tally import Tally
from .._stats.estimate import Estimate, History
from .._stats.moments import Moments
from .._stats.result import ConfidenceInterval, by_name, frozen
from .experiment import Experiment, prepare
from .options import Options
from .resuming import Journal
from .sampling import Sampling
from .stopping import verdict

MAX_SUMS, MAX_KEPT = 2**26, 2**29


def start(model: Model, options: Options, omit: bool = False, factor: float = 1.0) -> Sampling:
    """Everything short of drawing samples."""
    replicates = options.replicates or 1
    _check_fits(options, replicates * model.points, 1, 1)
    experiment: Experiment = prepare(model, options.seed, options.placement.local)
    moments = Moments.around(*experiment.trial, omit, factor)
    _check_fits(options, replicates * model.points, moments.width, moments.shift.shape[1])
    journal = (
        Journal(options.checkpoint, experiment, options, moments) if options.checkpoint else None
    )
    return Sampling(experiment, moments, options, journal)


def _check_fits(options: Options, cells: int, sums: int, elements: int) -> None:
    check.fits(
        f"{cells:,} replicates and sweep points",
        cells * sums,
        MAX_SUMS,
        "use fewer, in several calls",
    )
    check.fits(f"keep={options.keep:,}", options.keep * cells * elements, MAX_KEPT, "keep fewer")


def estimate(model: Model, options: Options, omit: bool = False, factor: float = 1.0) -> Any:
    sampling = start(model, options, omit, factor)
    deadline = None if options.max_time is None else options.started + options.max_time
    try:
        ended = sampling.run(options.limit, options.tolerance, deadline)
    except KeyboardInterrupt:
        raise Interrupted(
            report(sampling, "interrupted")[0] if sampling.tally.n else None
        ) from None
    result, warning = report(sampling, ended)
    if warning:
        wanted = (
            ""
            if options.tolerance or ended != "max_time"
            else f"It was to draw n = {options.limit:,}."
        )
        check.warn(f"{warning}{wanted}".strip(), check.ConvergenceWarning)
    return result


@dataclass(frozen=True)
class _HistoryOf:
    """Works out one output's history when it is first asked for."""

    moments: Moments
    tally: Tally
    confidence_level: float
    output: int
    shape: tuple[int, ...]

    def __call__(self) -> History:
        n = np.array(self.tally.counts)
        summaries = self.moments.summarise(
            n[:, None, None, None], np.stack(self.tally.sums), self.confidence_level
        )
        summary = summaries[self.output]
        return History(
            frozen(n),
            *(
                frozen(x.reshape(-1, *self.shape))
                for x in (summary.value, summary.low, summary.high)
            ),
        )


def report(sampling: Sampling, ended: str) -> tuple[Any, str | None]:
    """The result, and the warning that it calls for."""
    options, model, moments, n = (
        sampling.options,
        sampling.experiment.model,
        sampling.moments,
        sampling.tally.n,
    )
    summaries = sampling.summaries()
    if any((summary.n == 0).any() for summary in summaries):
        raise ModelError(
            f"all {n:,} of an output's values were NaN or infinite, so none is left to average"
        )
    reason, warning = verdict(summaries, n, ended, options.tolerance)
    leading = (
        *([options.replicates] if options.replicates else []),
        *map(len, model.sweep.values()),
    )
    kept = _kept(sampling, min(options.keep, n, 2**16 if ended == "interrupted" else n))
    sweep = {name: frozen(_labels(values)) for name, values in model.sweep.items()}
    results = []
    for k, (output, summary) in enumerate(zip(moments.outputs, summaries, strict=True)):
        shape = leading + output.shape
        value, error, low, high, sd, omitted = (
            frozen(x.reshape(shape))
            for x in (
                *(summary.value, summary.sd / np.sqrt(summary.n), summary.low, summary.high),
                summary.sd,
                (n - summary.n).astype(int),
            )
        )
        results.append(
            Estimate(
                value=value,
                standard_error=error,
                confidence_interval=ConfidenceInterval(low, high),
                confidence_level=options.confidence_level,
                seed=options.seed,
                backend=options.placement.name,
                fused=sampling.pool.why_not_fused is None,
                why_not_fused=sampling.pool.why_not_fused,
                seconds=time.perf_counter() - options.started,
                n=n,
                sd=sd,
                converged=warning is None,
                stop_reason=reason,
                sweep=sweep,
                replicates=options.replicates,
                omitted=omitted if moments.omit else 0,
                samples=frozen(kept[k].reshape(*leading, -1, *output.shape)) if kept else None,
                _history=_HistoryOf(moments, sampling.tally, options.confidence_level, k, shape),
            )
        )
    return by_name([output.name for output in moments.outputs], results), warning


def _labels(values: list[Any]) -> Array:
    mixed = len({isinstance(value, str) for value in values}) > 1
    return np.array(values, object if mixed else None)


def _kept(sampling: Sampling, count: int) -> list[Array]:
    """Each output's first values (replicate, point, sample, element).

    Those that the run did not hand back are drawn again, which a counter-based generator allows.
    """
    if not count:
        return []
    missing = Task(
        0, min([count, *(piece.start for piece, _, _ in sampling.kept)]), range(sampling.replicates)
    )
    again = sampling.experiment.outputs(sampling.sampler, sampling.options.placement.local, missing)
    moments = sampling.moments
    arrays: list[Array] = []
    for piece, point, values in itertools.chain(sampling.kept, again if missing.stop else ()):
        for k, (output, y) in enumerate(zip(moments.outputs, values, strict=True)):
            y = y if moments.factor == 1 else y * moments.factor
            if k == len(arrays):
                arrays.append(
                    np.empty((sampling.replicates, len(moments.shift), count, output.size), y.dtype)
                )
            arrays[k] = arrays[k].astype(np.result_type(arrays[k], y), copy=False)
            rows = y.reshape(len(piece.groups), -1, output.size)[:, : max(count - piece.start, 0)]
            arrays[k][piece.groups.start : piece.groups.stop, point, piece.start : piece.stop] = (
                rows
            )
    return arrays
