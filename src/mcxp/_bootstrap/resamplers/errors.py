"""Each resample's jackknife in a kernel, for samples whose draws are too many to copy out.

One pass adds up a resample's rows. A second makes the same draws again, and adds up what leaving
out each one does to the statistic.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import Backend
from ..._fusion import I64, Host, Program, Traced, kernel, tnp
from ..._random.stream import Stream
from ..jackknife import stratum_variance
from . import indices
from .base import Draws, in_batches
from .shortcut import Shortcut
from .sums import Sums

_BATCH = 1024  # resamples
_LEAST_DRAWS, _MOST_STRATA, _MOST_SUMS = 2048, 64, 32


class _Pass:
    """One sample's kernel. It reads a record for each resample: all leaves, then the values."""

    def __init__(self, shortcut: Shortcut, sample: int, own: Sums, backend: Backend) -> None:
        self.own, self.backend = own, backend
        stream, largest = Stream(shortcut.seed, f"sample {sample}"), int(own.urns.size.max())
        position, pack = indices.from_job(stream, largest)
        table, self.width = kernel.table(own.table), own.table.shape[1]
        row = [kernel.lookup(table, position * self.width, k) for k in range(self.width)]

        sizes = {k: len(r.observed) for k, r in shortcut.resamplers.items()}
        length = sum(sizes.values()) + sum(y.size for y in shortcut.formula.outputs)
        records, start = kernel.table(None), (indices.resample(I64) & (_BATCH - 1)) * length
        record = (kernel.lookup(records, start, k) for k in range(length))
        leaves = {k: [next(record) for _ in range(size)] for k, size in sizes.items()}
        columns, rows = iter(row), row[own.varying.sum()] if own.counted else 1.0
        leaves[sample] = [
            leaf - ((next(columns) if varies else 0.0) + rows * float(shift))
            for leaf, varies, shift in zip(leaves[sample], own.varying, own.shift, strict=True)
        ]
        change = kernel.live(_values(shortcut, leaves) - tnp.stack([*record]))
        outputs = [kernel.total(x) for x in (*map(kernel.live, row), change, change * change)]
        self.kernel = backend.load(Program.of(outputs, largest, pack))
        self.length = length

    def __call__(self, resamples: range, records: Host | float) -> list[Host]:
        """The sums (stratum, resample, …) of the rows, of the changes, and of their squares."""
        urns, placed = self.own.urns, np.ones((_BATCH, self.length))
        placed[np.arange(resamples.start, resamples.stop) % _BATCH] = records
        jobs = indices.records(urns.draws[:, None], urns.first, urns.size, resamples)
        sums = self.kernel.sums(jobs, [self.backend.asarray(placed.reshape(-1))])
        sums = sums.reshape(len(urns.size), len(resamples), -1)
        return [sums[..., : self.width], *np.split(sums[..., self.width :], 2, axis=-1)]


def _values(shortcut: Shortcut, leaves: dict[int, list[Traced]]) -> Traced:
    by_number: dict[int, Traced] = {}
    for sample, members in shortcut.members.items():
        own = iter(leaves[sample])
        for k in members:
            by_number[k] = tnp.stack([next(own) for _ in range(shortcut.formula.leaves[k].size)])
    return shortcut.formula.traced(by_number, shortcut.centres)


@dataclass(frozen=True)
class JackknifedOnDevice:
    shortcut: Shortcut
    sums: dict[int, Sums]
    group = 1

    @property
    def suits(self) -> bool:
        """Whether the draws are worth a compilation, and jobs for each stratum."""
        own = self.sums.values()
        return (
            sum(s.design.units for s in own) >= _LEAST_DRAWS
            and sum(len(s.observed) for s in own) <= _MOST_SUMS
            and all(len(s.urns.size) <= _MOST_STRATA for s in own)
            and not any(s.design.block or s.design.strata.min() < 2 or s.spiky for s in own)
        )

    @property
    def cost(self) -> float:
        return sum(40.0 * s.design.units * s.table.shape[1] for s in self.sums.values())

    def bind(self, backend: Backend) -> Draws:
        passes = {k: _Pass(self.shortcut, k, own, backend) for k, own in self.sums.items()}

        def batch(resamples: range) -> Host:
            leaves = {
                k: run.own.leaves(run(resamples, 1.0)[0].cumsum(axis=0)[-1])
                for k, run in passes.items()
            }
            values, variance = self.shortcut.values(leaves), 0.0
            for run in passes.values():
                _, first, second = run(resamples, np.hstack([*leaves.values(), values]))
                each = stratum_variance(run.own.urns.draws[:, None, None], first, second)
                variance += each.cumsum(axis=0)[-1]  # in one order, whatever the batch
            return np.hstack([values, np.sqrt(np.maximum(variance, 0))])

        return Draws(in_batches(batch, _BATCH), next(iter(passes.values())).kernel.why_not_fused)
