"""How a CUDA kernel's work is shared between threads.

A job's rows are dealt out to its *lanes*, each of which ends with a partial sum for every output.
All of this follows from the program and the job's own size, so no sum depends on which jobs share
a launch, or on the card.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .graph import Code, Host, Program

#: The longest loop that is unrolled. Only then can what it indexes stay in registers.
MAX_UNROLLED = 16
FOLDED_AT_ONCE = 256
_MOST_HELD, _HELD_IN_A_GROUP = 64, 40  # sums in a thread's registers
_SUM_IN_MEMORY = 160  # operations that an H100 does while it writes and reads a float64
# A million samples must make 10**5 threads. Longer jobs get more lanes only if they are heavy.
_SAMPLES_FOR_A_THREAD, _ENOUGH_THREADS, _OPERATIONS_FOR_A_THREAD = 8, 2**13, 2**19
_GATHERED_ROWS = 32  # such jobs come in thousands, so each needs few lanes
_MOST_SUMS_IN_A_JOB = 2**24


class Layout(NamedTuple):
    """A lane has `groups` threads, which each draw its rows and take a share of its sums."""

    groups: int
    points: int  # for one thread
    held: int  # sums in a thread's registers, or 0 if they are added up in the output itself
    width: int  # sums of a lane
    operations: float  # for one row, in one thread
    least_rows: int  # for a lane
    bins: int = 0  # of a job, which all its lanes share
    bins_in_a_group: int = 0

    @classmethod
    def of(cls, flat: Code, pack: int, points: int) -> Layout:
        one, two = (Program(flat, [], 0, 1, count).cost / 4 for count in (1, 2))
        each = max(two - one, 1.0)  # for each point
        shared, results = max(one - each, 1.0), [x for x in flat.results if x.op != "count"]
        bins = sum(step.size for step in flat.results if step.op == "count")
        at_point = sum(step.size for step in results)
        width = points * at_point
        if flat.results[0].op == "store":
            return cls(1, points, 0, width, shared + points * each, 1)
        if flat.results[0].op == "sum_rows":
            groups = -(-width // MAX_UNROLLED)
            return cls(groups, 1, -(-width // groups), width, one, _GATHERED_ROWS)
        # Drawing again for each group of points costs little once the points' own work is larger.
        room = min(_HELD_IN_A_GROUP // max(at_point, 1), MAX_UNROLLED)
        size = max(min(room, int(8 * shared / each)), 1)
        groups = -(-points // size)
        size = -(-points // groups)
        fits = at_point <= _MOST_HELD and all(step.size <= MAX_UNROLLED for step in results)
        held = size * at_point
        if not fits or (groups - 1) * shared > _SUM_IN_MEMORY * width:
            groups, size, held = 1, points, 0
        operations = shared + size * each
        worthwhile = int(10 * _SUM_IN_MEMORY * (held or width or 1) / operations)
        least = min(worthwhile, _SAMPLES_FOR_A_THREAD * groups // pack)
        return cls(groups, size, held, width, operations, max(least, 1), points * bins, size * bins)

    def lanes(self, rows: Host) -> Host:
        """For jobs of so many rows. Two folds add up the most that a job can have."""
        heavy = (rows * (self.operations / _OPERATIONS_FOR_A_THREAD)).astype(np.int64)
        enough = np.maximum(heavy, _ENOUGH_THREADS // self.groups)
        most = min(FOLDED_AT_ONCE**2, max(_MOST_SUMS_IN_A_JOB // max(self.width, 1), 1))
        return np.clip(np.minimum(-(-rows // self.least_rows), enough), 1, most)
