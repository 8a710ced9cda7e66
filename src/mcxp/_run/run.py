"""A prepared model with a sampler and an accumulator, which advances and yields tallies."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from .._accumulate.base import Accumulator
from .._fusion import Host
from .._lazy import cached_property
from .._model.jobs import Task
from .._model.prepared import Prepared, as_called
from .._random.samplers import Sampler
from .._stats.intervals import Summary
from .called import Called
from .evaluation import Evaluation, Piece, Summing
from .fused import Fused
from .ladder import Ladder
from .placement import Placement
from .pool import Bound, LocalPool, Pool
from .tally import Tally
from .tasks import Tasks


class Run:
    """It knows nothing of why it is advanced, or of when to stop: see `follow`."""

    def __init__(
        self,
        prepared: Prepared,
        sampler: Sampler,
        accumulator: Accumulator,
        placement: Placement,
        replicates: int = 1,
        keep: int = 0,
    ) -> None:
        self.prepared, self.sampler, self.accumulator = prepared, sampler, accumulator
        self.placement, self.replicates, self.keep = placement, replicates, keep
        self.sets = replicates * sampler.copies  # of points, each with sums of its own
        self.ladder = Ladder(sampler.looks, sampler.copies)
        self.evaluation = evaluation(prepared, sampler)
        work = self.evaluation.summing(
            accumulator, placement.devices[0], self.sets, -(-keep // sampler.copies)
        )
        self.work: Summing = replace(work, cuts=work.cuts._replace(ladder=self.ladder))
        self.empty = Tally.empty((self.sets, prepared.model.points, accumulator.width))
        self.kept: list[Piece] = []  # outputs that came back with the sums

    @cached_property
    def pool(self) -> Pool:
        return self.placement.pool(self.work)

    def adding(self, accumulator: Accumulator) -> Run:
        """The same samples, added up in another way."""
        return Run(
            self.prepared, self.sampler, accumulator, self.placement, self.replicates, self.keep
        )

    def unfused(self, reason: str) -> Run:
        """The same run, with the model called on arrays."""
        called = as_called(self.prepared.model, self.placement.local, reason)
        called = replace(called, outputs=self.prepared.outputs)
        return Run(
            called, self.sampler, self.accumulator, self.placement, self.replicates, self.keep
        )

    def tasks(self, start: int, limit: int) -> Tasks:
        slices = self.work.slices
        groups, width = self.sets * slices.number, slices.size * self.accumulator.width
        return Tasks(self.work.cuts, groups, width, start, limit)

    def advance(self, tally: Tally, tasks: Tasks) -> Generator[Tally, None, None]:
        """Ever longer tallies, with every new rung. Sums that are not finite end the last one."""
        cuts, parts, self.kept = self.work.cuts, [], []
        with closing(self.pool.results(tasks)) as results:
            for task, (sums, kept) in results:
                parts.append(sums)
                self.kept += kept
                if task.groups.stop < tasks.groups:
                    continue
                running, parts = self._by_point(np.concatenate(parts, axis=1)), []
                with np.errstate(all="ignore"):
                    running[0] += tally.sums[-1]
                    np.cumsum(running, axis=0, out=running)
                finite: Any = np.isfinite(running).all(axis=(1, 2, 3)).tolist()
                end = len(finite) if all(finite) else finite.index(False) + 1
                counts = cuts.edges(task.start, task.stop)[1 : end + 1]
                tally = tally.thinned(cuts.recorded()).extended(counts, running[:end], cuts.looks())
                yield tally
                if not all(finite):
                    return

    def _by_point(self, sums: Host) -> Host:
        """(job, replicate, point, sum) from a task's sums."""
        slices, points = self.work.slices, self.prepared.model.points
        shape = (len(sums), -1, slices.number * slices.size, self.accumulator.width)
        return sums.reshape(shape)[:, :, :points]

    @cached_property
    def _local(self) -> Bound:
        if self.placement.executor is None and isinstance(self.pool, LocalPool):
            return self.pool.bound[0]
        return self.work.bind(self.placement.local)

    def sums(self, start: int, stop: int) -> Host:
        """The first replicate's sums (point, sum) of some samples, worked out in this process."""
        chunk, groups = self.work.cuts.chunk, range(self.work.slices.number)
        step = chunk * max(min(2**20 // (len(groups) * self.empty.sums[0][0].size), 64), 1)
        parts = (
            self._by_point(self._local(task._replace(groups=groups))[0]).sum(axis=0)[0]
            for task in Task(start, stop, range(1)).blocks(step)
        )
        with np.errstate(all="ignore"):
            return sum(parts, self.empty.sums[0][0])

    def topped(self, tally: Tally, extra: int) -> Tally:
        """With one more sample in the first `extra` copies of each replicate."""
        n, number, sums = tally.n, self.work.slices.number, tally.sums[-1].copy()
        start = n - n % 4  # jobs begin with a whole row

        def added(stop: int, first: int) -> Host | int:
            task = Task(start, stop, range(first * number, (first + extra) * number))
            return self._by_point(self._local(task)[0]).sum(axis=0) if stop > start else 0

        with np.errstate(all="ignore"):
            for first in range(0, self.sets, self.sampler.copies):
                sums[first : first + extra] += added(n + 1, first) - added(n, first)
        return Tally(tally.counts, (*tally.sums[:-1], sums), extra)

    def drawn(self, tally: Tally) -> int:
        """The samples in each replicate's sums."""
        return tally.n * self.sampler.copies + tally.extra

    def pieces(self, task: Task) -> Iterator[Piece]:
        return self.evaluation.pieces(self.placement.local, task)

    def summaries(self, tally: Tally, confidence_level: float) -> list[Summary]:
        """The estimates (replicate, point, element) as they now stand."""
        copies = self.sampler.copies
        n: Any = tally.n + tally.extra / copies if tally.extra else tally.n
        return self.accumulator.summarise(n, tally.sums[-1], confidence_level, copies)


def history(
    accumulator: Accumulator, tally: Tally, confidence_level: float, copies: int = 1
) -> list[Summary]:
    """The estimates (count, replicate, point, element) at each of a tally's counts."""
    n = np.array([*tally.counts[:-1], tally.n + tally.extra / copies])[:, None, None, None]
    return accumulator.summarise(n, np.stack(tally.sums), confidence_level, copies)


def evaluation(prepared: Prepared, sampler: Sampler) -> Evaluation:
    """The one place where traced and called models part."""
    if prepared.graphs:
        return Fused(prepared, sampler)
    return Called(prepared.model, prepared.outputs, sampler, prepared.why_not_fused)
