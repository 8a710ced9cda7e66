"""Sums over Politis and Romano's (1994) blocks, each as a difference of two running totals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import F64, I64, U64, Host, Program, Traced, kernel
from ..._random.stream import Stream
from ..._statistic import Leaf
from ..data import Design
from . import indices
from .base import Draws
from .sums import Sums

_JOB = kernel.JobLayout("count", "first_row", "resample")  # whose samples are resamples
_PER_JOB, _PER_BLOCK = 64, 40.0  # resamples; operations


def _running_totals(rows: Host) -> Host:
    """Those (k, column) of a coarse part of the first k rows, and then of what it leaves over.

    The coarse part adds up exactly, so an outlier leaves no rounding error in later differences.
    """
    grid = np.spacing(4 * abs(rows).sum(axis=0))
    coarse = np.rint(rows / grid) * grid
    totals = np.zeros((len(rows) + 1, 2 * rows.shape[1]))
    np.cumsum(np.hstack([coarse, rows - coarse]), axis=0, out=totals[1:])
    return totals


class StationarySums(Sums):
    @staticmethod
    def refuses(leaves: Sequence[Leaf], design: Design) -> str | None:
        if design.stationary and all(leaf.is_sum for leaf in leaves):
            return None
        return "it sorts its rows"

    def _prepare(self, summands: Sequence[Host], entropy: list[int]) -> None:
        n, self.entropy = self.design.rows, entropy
        rows = np.hstack([np.broadcast_to(x, (n, x.shape[1])) for x in summands]) - self.shift
        self.running = _running_totals(rows[:, self.varying] if self.varying.any() else rows[:, :1])
        self.group, self.cost = (
            _PER_JOB,
            self.design.blocks * (_PER_BLOCK + 8 * self.running.shape[1]),
        )

    def bind(self, backend: Backend) -> Draws:
        (seed, sample), width = self.entropy, self.running.shape[1]
        table, stream = kernel.table(self.running), Stream(seed, f"sample {sample}")
        n = kernel.parameter("rows", self.design.rows, I64)
        scale = kernel.parameter("scale", 1 / math.log1p(-1 / self.design.block), F64)

        def before(row: Traced) -> Traced:
            return kernel.lookup(table, row * width + kernel.elements((width,)))

        def add_block(k: Traced, left: Traced, sums: Traced) -> list[Traced]:
            words = stream.in_pass(k, self.design.rows).words()
            start = indices.below_from_64_bits(*words[:2], kernel.literal(0, U64), n.astype(U64))
            geometric = (np.log(stream.uniforms(words[2:])[0]) * scale).astype(I64) + 1
            length = np.minimum(geometric, left)
            wraps = (stop := start + length) > n
            part = before(np.where(wraps, stop - n, stop)) - before(start)
            return [left - length, sums + (part + np.where(wraps, before(n), 0.0))]

        (_, sums), _ = kernel.repeat(
            [n, np.zeros(width)], add_block, self.design.rows, lambda left, _: left <= 0,
            self.design.blocks,
        )  # fmt: skip
        loaded = backend.load(Program.of([kernel.store(sums)], _PER_JOB))

        def leaves(resamples: range) -> Host:
            firsts = np.arange(resamples.start, resamples.stop, _PER_JOB)
            (found,) = loaded.stores(_JOB.records(count=_PER_JOB, first_row=firsts, resample=0))
            parts = to_host(found)[:, : len(firsts), :_PER_JOB].reshape(2, width // 2, -1)
            totals = parts.sum(axis=0).T[: len(resamples), : self.varying.sum()]
            return self.leaves(np.column_stack([totals, np.full(len(totals), self.design.rows)]))

        return Draws(leaves, loaded.why_not_fused)
