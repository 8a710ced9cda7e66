"""Ranges of a model's samples, and the records by which kernels are told of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._fusion import I64, Host, Traced, kernel, tnp
from .._random.stream import DRAWING

JOB = kernel.JobLayout(*DRAWING.names, "first_point")
_SUMS_PER_SLICE = 1024  # so that a sweep's running sums stay in the fastest cache


class Task(NamedTuple):
    """Samples `start` to `stop` of some groups. A group is a replicate of a slice of a sweep."""

    start: int
    stop: int
    groups: range

    def blocks(self, size: int) -> Iterator[Task]:
        """Parts of at most `size` samples in all, cut at multiples of `size`."""
        for first in range(self.start // size * size, self.stop, size):
            low, high = max(first, self.start), min(first + size, self.stop)
            step = size // (high - low)
            for k in range(0, len(self.groups), step):
                yield Task(low, high, self.groups[k : k + step])


class Slices(NamedTuple):
    """A sweep in `number` slices of `size` points. The last repeats the final point to fill up."""

    number: int = 1
    size: int = 1

    @classmethod
    def of(cls, points: int, width: int) -> Slices:
        count = min(points, -(-points * width // _SUMS_PER_SLICE))
        return cls(count, -(-points // count))

    def point(self, points: int) -> Traced | int:
        """The index of the point that a kernel is on."""
        if points == 1:
            return 0
        return tnp.minimum(JOB.read("first_point", I64) + kernel.point(), points - 1)

    def records(self, edges: Host, groups: range, pack: int) -> Host:
        """The jobs between `edges` for each group, groups varying fastest."""
        each = groups.start if len(groups) == 1 else np.arange(groups.start, groups.stop)
        replicate, part = divmod(each, self.number)
        return JOB.records(
            count=(edges[1:] - edges[:-1])[:, None],
            first_row=edges[:-1, None] // pack,
            replicate=replicate,
            first_point=part * self.size,
        )
