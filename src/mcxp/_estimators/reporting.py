"""Turn the state in which a run ended into `Estimate`s."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import _checks as check
from .._accumulate.base import Accumulator
from .._checks import ModelError
from .._fusion import Host
from .._messages import Message, say
from .._model.jobs import Task
from .._model.model import Model
from .._run.follow import State
from .._run.progress import Interrupted
from .._run.run import Run, history
from .._run.tally import Tally
from .._stats.copies import by_copy
from .._stats.estimate import Estimate, History
from .._stats.outputs import Output
from .._stats.result import ConfidenceInterval, by_name, frozen
from .._stats.verdict import Verdict, other_method, verdict
from .running import Call


def report(call: Call, state: State) -> Any:
    """The result, with the warning that it calls for. After Ctrl-C it is raised."""
    if state.ended == "interrupted":
        raise Interrupted(estimates(call, state)[0] if state.tally.n else None)
    result, warning = estimates(call, state)
    if warning:
        if state.ended == "max_time" and not call.options.tolerance:
            warning = say(warning, f" It was to draw n = {call.options.limit:,}.")
        check.warn(warning, check.ConvergenceWarning)
    return result


def estimates(call: Call, state: State) -> tuple[Any, Message | None]:
    """The result, and the first warning that any of it calls for."""
    options, run, ended = call.options, state.run, state.ended or "limit"
    n, sampler = run.drawn(state.tally), run.sampler
    model, level = run.prepared.model, options.confidence_level
    summaries = run.summaries(state.tally, level)
    if any((summary.n == 0).any() for summary in summaries):
        raise ModelError(
            f"all {n:,} of an output's values were NaN or infinite, so none is left to average"
        )
    swept = tuple(map(len, model.sweep.values()))
    leading = (options.replicates, *swept) if options.replicates else swept
    kept = _kept(run, min(options.keep, n, 2**16 if ended == "interrupted" else n), call.factor)
    samples = [
        frozen(x.reshape(*leading, -1, *output.shape))
        for x, output in zip(kept, run.prepared.outputs, strict=False)
    ]
    if samples and run.accumulator.layout.startswith("statistic"):  # each result has every output
        every = {output.name: x for output, x in zip(run.prepared.outputs, samples, strict=True)}
        samples = [every.get(None, every)] * len(summaries)
    sweep = {name: frozen(_labels(values)) for name, values in model.sweep.items()}
    tally = state.tally.thinned(run.work.cuts.recorded())
    results, warnings = [], []
    for k, (output, summary) in enumerate(zip(run.accumulator.results, summaries, strict=True)):
        shape = leading + output.shape
        shaped = partial(_shaped, shape)
        judged = verdict(
            summary, state.n, ended, options.tolerance, partial(_naming, model, output)
        )
        if sampler.not_found and ended != "interrupted" and not summary.sd.any():
            warning = say(sampler.not_found.warning)
            judged = Verdict("no_variation", np.zeros_like(judged.sound), warning)
        elif judged.warning and options.method == "mc":
            hint = other_method([summary], judged.reason, options.tolerance)
            judged = judged._replace(warning=say(judged.warning, hint))
        warnings.append(judged.warning)
        results.append(
            Estimate(
                value=shaped(summary.value),
                standard_error=shaped(summary.sd / np.sqrt(summary.n)),
                confidence_interval=ConfidenceInterval(shaped(summary.low), shaped(summary.high)),
                confidence_level=level,
                seed=options.seed,
                backend=options.placement.name,
                fused=run.pool.why_not_fused is None,
                why_not_fused=run.pool.why_not_fused,
                seconds=time.perf_counter() - options.started,
                n=state.n,
                sd=shaped(summary.sd if summary.spread is None else summary.spread),
                converged=judged.warning is None,
                converged_at=frozen(
                    np.broadcast_to(judged.sound.reshape(swept + output.shape), shape)
                ),
                stop_reason=judged.reason,
                method=run.sampler.method,
                sweep=sweep,
                replicates=options.replicates,
                omitted=shaped((n - summary.n).astype(int)) if run.accumulator.omit else 0,
                samples=samples[k] if samples else None,
                _histogram=run.accumulator.histogram(k, state.tally.sums[-1], shape),
                _tolerance=options.tolerance,
                _history=_HistoryOf(
                    run.accumulator, tally, sampler.copies, sampler.spent, level, k, shape
                ),
            )
        )
    names = [output.name for output in run.accumulator.results]
    return by_name(names, results), next(filter(None, warnings), None)


def _shaped(shape: tuple[int, ...], x: Host) -> Any:
    return frozen(x.reshape(shape))


def _naming(model: Model, output: Output, marked: Host) -> str:
    """An aside that names the `marked` values (point, element) of an output, if that needs one."""
    words, places = [] if output.name is None else [repr(output.name)], np.argwhere(marked)
    if output.shape:
        index = np.unravel_index(places[0, 1], output.shape)
        words.append(f"element {', '.join(map(str, index))}")
    if model.sweep:
        points = np.unique(places[:, 0]).tolist()
        shown = [
            ", ".join(f"{name}={check.show(x)}" for name, x in reversed(model.point(k).items()))
            for k in points[:3]
        ]
        words.append(
            f"at {'; '.join(shown)}" + f" and {len(points) - 3:,} more" * (len(points) > 3)
        )
    return f" ({', '.join(words)})" if words else ""


@dataclass(frozen=True)
class _HistoryOf:
    """Works out one result's history when it is first asked for."""

    accumulator: Accumulator
    tally: Tally
    copies: int
    spent: int
    confidence_level: float
    result: int
    shape: tuple[int, ...]

    def __call__(self) -> History:
        summaries = history(self.accumulator, self.tally, self.confidence_level, self.copies)
        summary, n = summaries[self.result], self.spent + np.array(self.tally.counts) * self.copies
        n[-1] += self.tally.extra
        curves = (x.reshape(-1, *self.shape) for x in (summary.value, summary.low, summary.high))
        return History(frozen(n), *map(frozen, curves))


def _labels(values: list[Any]) -> Host:
    mixed = len({isinstance(value, str) for value in values}) > 1
    return np.array(values, object if mixed else None)


def _kept(run: Run, count: int, factor: float) -> list[Host]:
    """Each output's first values (replicate, point, sample, element).

    Those that the run did not hand back are drawn again, which a counter-based generator allows.
    """
    if not count:
        return []
    copies, each = run.sampler.copies, -(-count // run.sampler.copies)
    missing = min([each, *(piece.task.start for piece in run.kept)])
    if max([0, *(piece.task.stop for piece in run.kept)]) < each:
        missing = each
    again = run.pieces(Task(0, missing, range(run.sets))) if missing else ()
    arrays: list[Host] = []
    for (start, stop, groups), point, values, _ in itertools.chain(run.kept, again):
        for k, (output, y) in enumerate(zip(run.prepared.outputs, values, strict=True)):
            y = y if factor == 1 else y * factor
            if k == len(arrays):
                shape = (run.sets, run.prepared.model.points, each, output.size)
                arrays.append(np.empty(shape, y.dtype))
            arrays[k] = arrays[k].astype(np.result_type(arrays[k], y), copy=False)
            rows = y.reshape(len(groups), -1, output.size)[:, : max(each - start, 0)]
            arrays[k][groups.start : groups.stop, point, start:stop] = rows
    return [_in_turn(x, copies)[:, :, :count] for x in arrays]


def _in_turn(x: Host, copies: int) -> Host:
    """(replicate, point, sample, element), where samples come from each copy in turn."""
    mixed = np.moveaxis(by_copy(x, copies, 0), 0, 3)
    return mixed.reshape(*mixed.shape[:2], -1, x.shape[-1])
