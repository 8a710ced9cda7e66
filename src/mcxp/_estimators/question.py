"""What a call asks about a model's outputs, and the runs that answer it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _checks as check
from .._accumulate.base import Accumulator
from .._accumulate.bins import Bins
from .._accumulate.extended import Extended
from .._accumulate.grid import SPREAD_BINS
from .._fusion import Host
from .._messages import arg, say
from .._model.contrast import Contrast
from .._model.jobs import Task
from .._model.model import Model
from .._random.samplers import Sampler
from .._run.follow import Goal, State
from .._run.run import evaluation
from .running import MAX_SUMS, Call
from .staged import in_stages
from .statistic import TracedStatistic

_PILOT_VALUES = 2**22


@dataclass(frozen=True)
class Question:
    """The outputs' means, or else a ``statistic`` of them; and perhaps their ``histogram``."""

    statistic: TracedStatistic | None = None
    histogram: bool = False

    @classmethod
    def of(cls, call: Call, statistic: Any, histogram: Any) -> Question:
        traced = None if statistic is None else TracedStatistic.of(statistic, call.prepared)
        return cls(traced, bool(check.flag("histogram", histogram)))

    @property
    def tails(self) -> list[tuple[Callable[[list[Host]], Host], float]]:
        """For each quantile asked, a function from the outputs to its values, and its level."""
        return self.statistic.tails() if self.statistic else []


MEANS = Question()


def compared(model: Model, baseline: Any, statistic: Any) -> Model:
    """The model whose outputs a call with `baseline` needs."""
    return model if baseline is None else Contrast.against(model, baseline, statistic is None)


def answer(call: Call, points: Sampler, question: Question, goal: Goal) -> State:
    """The state of the last run."""
    model = call.prepared.model
    weighted = points.stream(model.dtype).weight() is not None
    bins = _bins(call, points, weighted) if question.histogram else None
    everywhere = np.arange(model.points)
    baselines = model.baseline_of(everywhere) == everywhere if isinstance(model, Contrast) else None

    def extended(sums: Accumulator) -> Accumulator:
        plain = bins is None and baselines is None
        return sums if plain else Extended(sums, bins, baselines, points.copies)

    if question.statistic is None:
        return call.follow(call.run(points, extended(call.moments(points))), goal)
    call = replace(call, source=call.source and call.source.beside(question.statistic.function))
    return in_stages(call, points, question.statistic.sums(call, points, weighted), goal, extended)


def _bins(call: Call, points: Sampler, weighted: bool) -> Bins:
    """Placed by the run's first few outputs."""
    prepared, asked = call.prepared, arg("histogram", True)
    if weighted:
        raise ValueError(
            say(asked, " counts samples, and ", arg("method", points.method), " weights them; use ",
                arg("method", "mc"), " or 'sobol', or ask for quantiles with ", arg("statistic"))
        )  # fmt: skip
    columns = prepared.model.points * sum(output.size for output in prepared.outputs)
    sets = (call.options.replicates or 1) * points.copies
    check.fits(asked, sets * columns * SPREAD_BINS, MAX_SUMS, "use fewer points, in several calls")
    count = min(
        max(_PILOT_VALUES // columns // 4 * 4, 64), 8192 if prepared.model.vectorized else 1024
    )
    pilot = np.empty((count, prepared.model.points, columns // prepared.model.points))
    whole = [True] * len(prepared.outputs)
    task = Task(0, count, range(1))
    for piece in evaluation(prepared, call.independent).pieces(call.options.placement.local, task):
        flat = [y.reshape(len(y), -1) for y in piece.values]
        pilot[piece.task.start : piece.task.stop, piece.point] = np.concatenate(flat, axis=1)
        whole = [so_far and y.dtype.kind != "f" for so_far, y in zip(whole, flat, strict=True)]
    return Bins.around(prepared.outputs, pilot, tuple(whole))
