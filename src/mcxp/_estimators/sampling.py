"""The loop of a run: add up sums in order until there are enough."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Protocol

import numpy as np

from .._checks import ModelError, show
from .._fusion import Array
from .._run.ladder import CHECKED, Task, Tasks, places_of, rung_from
from .._run.progress import Bar
from .._run.tally import Tally
from .._stats import display
from .._stats.moments import FIRST_CHECK, Moments, Summary
from .experiment import Experiment, Piece
from .options import Options
from .resuming import Journal


class Rule(Protocol):
    def settled(self, summary: Summary) -> Array: ...
    def needed(self, summaries: Sequence[Summary], n: int) -> float: ...


class _Rescale(Exception):
    """The sums left the range of a float, so the run starts again with these moments."""


class Sampling:
    """``tally`` always holds a whole number of samples for every group, so it can be reported."""

    def __init__(
        self,
        experiment: Experiment,
        moments: Moments,
        options: Options,
        journal: Journal | None = None,
    ) -> None:
        self.experiment, self.options, self.journal = experiment, options, journal
        self.replicates = options.replicates or 1
        self.may_grow = True  # the scale, until it has had to shrink
        self._use(journal.moments if journal else moments)

    def _use(self, moments: Moments) -> None:
        placement = self.options.placement
        self.moments = moments
        self.sampler = self.experiment.sampler(
            moments, placement.devices[0], self.replicates, self.options.keep
        )
        self.pool = placement.pool(self.sampler)
        self.tally = Tally.empty((self.replicates, len(moments.shift), moments.width))
        self.kept: list[Piece] = []

    def summaries(self) -> list[Summary]:
        return self.moments.summarise(
            self.tally.n, self.tally.sums[-1], self.options.confidence_level
        )

    def run(self, limit: int, rule: Rule | None, deadline: float | None = None) -> str:
        """Sample until `limit`, the `rule` or the `deadline`: "limit", "settled" or "max_time"."""
        while True:
            try:
                return self._run(limit, rule, deadline)
            except _Rescale as change:
                self._use(change.args[0])
                if self.journal:
                    self.journal.restart(self.moments)

    def _run(self, limit: int, rule: Rule | None, deadline: float | None) -> str:
        self.tally = self.journal.stored.until(limit) if self.journal else self.tally.until(0)
        if (
            stop := self._first_settled(np.array(self.tally.counts), self.tally.sums, rule)
        ) is not None:
            self.tally = self.tally.until(self.tally.counts[stop])
            return "settled"
        cuts, slices = self.sampler.cuts, self.sampler.slices
        tasks = Tasks(
            cuts,
            self.replicates * slices.number,
            slices.size * self.moments.width,
            self.tally.n,
            limit,
        )
        bar, expected = Bar(self.options.progress, "samples", self.tally.n), self._aim(tasks, rule)
        resumable = self.tally
        try:
            with closing(self.pool.results(tasks)) as results:
                for counts, sums in self._running_sums(results, tasks.groups):
                    finite = np.isfinite(sums.reshape(len(sums), -1)).all(axis=1)
                    good = len(counts) if finite.all() else int(finite.argmin())
                    stop = self._first_settled(counts[:good], sums[:good], rule)
                    end = good if stop is None else stop + 1
                    before = self.tally
                    self.tally = resumable = before.extended(
                        counts[:end], sums[:end], cuts.recorded()
                    )
                    if self.journal and self.tally.n == limit and not cuts.is_edge(limit):
                        # A longer run would not cut here, and must add the same pieces as this one.
                        resumable = before.extended(
                            counts[: end - 1], sums[: end - 1], cuts.recorded()
                        )
                    if stop is not None:
                        return "settled"
                    if good < len(counts):
                        self._diagnose(int(counts[good]), sums[good])
                    if self.tally.n >= min(limit, FIRST_CHECK):
                        self._refit(self.tally.sums[-1])
                    if self.tally.n == limit:
                        break
                    if deadline is not None and time.perf_counter() >= deadline:
                        return "max_time"
                    if self.journal:
                        self.journal.record(resumable)
                    expected = self._aim(tasks, rule)
                    bar.update(self.tally.n, expected, self._estimate)
            return "limit"
        finally:
            bar.close()
            if self.journal:
                self.journal.record(resumable, now=True)

    def _running_sums(
        self, results: Iterator[tuple[Task, Array]], groups: int
    ) -> Iterator[tuple[Array, Array]]:
        """Sample counts with the sums so far (count, replicate, point, sum) of all groups."""
        parts, (_, points, width) = [], self.tally.sums[-1].shape
        for task, (sums, kept) in results:
            parts.append(sums)
            self.kept += kept
            if task.groups.stop == groups:
                joined = np.concatenate(parts, axis=1).reshape(
                    len(sums), self.replicates, -1, width
                )
                joined, parts = joined[:, :, :points], []
                with np.errstate(all="ignore"):
                    joined[0] += self.tally.sums[-1]
                    np.cumsum(joined, axis=0, out=joined)
                yield self.sampler.cuts.edges(task.start, task.stop)[1:], joined

    def _first_settled(self, counts: Array, sums: Array, rule: Rule | None) -> int | None:
        """The first of `counts` that is a rung at which the rule lets the run stop."""
        if rule is None or not len(counts) or not (rungs := places_of(CHECKED, counts).tolist()):
            return None
        stacked, level = np.stack([sums[k] for k in rungs]), self.options.confidence_level
        summaries = self.moments.summarise(counts[rungs][:, None, None, None], stacked, level)
        settled = np.all([rule.settled(s).all(axis=(1, 2, 3)) for s in summaries], axis=0)
        return rungs[settled.argmax()] if settled.any() else None

    def _aim(self, tasks: Tasks, rule: Rule | None) -> float:
        """Let tasks run ahead as far as the run is likely to go. Returns its expected length."""
        if rule is None:
            return tasks.limit
        n = self.tally.n
        expected = rule.needed(self.summaries(), n) if n >= FIRST_CHECK else FIRST_CHECK
        tasks.horizon = min(rung_from(max(min(expected, 64 * n), n + 1, FIRST_CHECK)), tasks.limit)
        return min(max(expected, n + 1), tasks.limit)

    def _estimate(self) -> str:
        first = self.summaries()[0]
        half = float(first.half_width.flat[0])
        return (
            f"{display.rounded(float(first.value.flat[0]), half)} ± {display.rounded(half, half)}"
        )

    def _refit(self, sums: Array) -> None:
        if (moments := self.moments.refitted(sums, self.may_grow)) is not None:
            self.may_grow = self.may_grow and bool(np.isfinite(sums).all())
            if not moments.scale.all():
                raise ModelError(
                    "the model gave outputs that are not finite, but not when called again"
                )
            raise _Rescale(moments)

    def _diagnose(self, stop: int, sums: Array) -> None:
        """Sums went non-finite just before sample `stop`. Name the sample, or else rescale."""
        replicate = int(np.isfinite(sums).all(axis=(1, 2)).argmin())
        backend, task = (
            self.options.placement.local,
            Task(self.tally.n, stop, range(replicate, replicate + 1)),
        )
        for piece, point, arrays in (
            () if self.moments.omit else self.experiment.outputs(self.sampler, backend, task)
        ):
            for output, y in zip(self.moments.outputs, arrays, strict=True):
                if len(bad := np.argwhere(~np.isfinite(y := y.reshape(-1, output.size)))):
                    sample = piece.start + int(bad[0, 0])
                    inputs = self.experiment.inputs(
                        backend, sample, replicate
                    ) | self.experiment.model.point(point)
                    shown = ", ".join(
                        f"{name}={show(np.asarray(x).tolist())}" for name, x in inputs.items()
                    )
                    named = "" if output.name is None else f" {output.name!r}"
                    raise ModelError(
                        f"the model's output{named} is "
                        f"{str(y[tuple(bad[0])]).replace('nan', 'NaN')} at sample {sample:,} (seed "
                        f"{self.options.seed}), for the inputs {shown}; make the model finite "
                        "there, or leave such samples out with nan_policy='omit'"
                    )
        self._refit(sums)
