"""Cut a run into tasks for a pool."""

from __future__ import annotations

from .._model.jobs import Task
from .ladder import Cuts

_MAX_SUMS = 2**20  # in one task's result


class Tasks:
    """Cuts samples `start` to `limit` of every group into tasks of whole chunks.

    A task has some chunks of every group or, where that is too much, one chunk of some groups. None
    starts past `horizon`, which the caller moves as it learns how far the run must go. With a
    sampler's copies, whose first chunks may be far more than a run needs, none goes past it either.
    """

    def __init__(self, cuts: Cuts, groups: int, width: int, start: int, limit: int) -> None:
        self.cuts, self.groups, self.limit, self.horizon = cuts, groups, limit, limit
        self.most_jobs = max(1, _MAX_SUMS // width)
        self.start, self.stop, self.group = start, start, 0
        self.deadline: float | None = None  # past which the caller halts long loops

    def remaining(self) -> float:
        left = (self.horizon - self.start) * self.groups
        if not self.group:
            return left
        begun = self.stop - self.start  # every group must finish this chunk
        return max(left, begun * self.groups) - begun * self.group

    def cut(self, units: float) -> tuple[Task, float]:
        start, first, chunk = self.start, self.group, self.cuts.chunk
        wanted = _ceiling(units, chunk * self.groups)
        chunks = 1 if first else max(1, min(wanted, self.most_jobs // self.groups))
        end = self.horizon if self.cuts.ladder.copies > 1 else self.limit
        if not first:
            self.stop = min((start // chunk + chunks) * chunk, end)
        stop, count = self.stop, self.groups
        if chunks == 1 and self.groups > 1:
            jobs_in_group = len(self.cuts.edges(start, stop)) - 1
            count = max(1, min(_ceiling(units, stop - start), self.most_jobs // jobs_in_group))
        groups = range(first, min(first + count, self.groups))
        self.start, self.group = (stop, 0) if groups.stop == self.groups else (start, groups.stop)
        return Task(start, stop, groups), (stop - start) * len(groups)


def _ceiling(units: float, size: int) -> int:
    return -int(-units // size)
