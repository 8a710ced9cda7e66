"""A sum over ordered pairs, by running sums in a kernel that reads packed counts."""

from __future__ import annotations

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import F64, I64, U64, Array, Host, Program, Traced, freeze, kernel
from ..._statistic.counted import dot
from .halving import PACKED

_LENGTH = 128  # events that one sample runs through
_JOB = kernel.JobLayout("count", "place")


class Scan:
    """Events are as from `Pairs.events`, with the counts' columns in place of rows."""

    def __init__(self, backend: Backend, columns: Host, upper: Host, lower: Host) -> None:
        self.backend, self.segments = backend, -(-len(columns) // _LENGTH)
        words, segments = kernel.table(None, U64), kernel.parameter("segments", self.segments, I64)
        segment = np.minimum(kernel.row(I64), segments - 1)

        def entry(values: Host, k: Traced) -> Traced:
            if (values == values[0]).all():
                return kernel.parameter("weight", values[0], values.dtype)
            # Neighbouring samples read neighbouring entries.
            padded = np.pad(values, (0, -len(values) % _LENGTH)).reshape(-1, _LENGTH)
            return kernel.lookup(kernel.table(padded.T), k * segments + segment)

        def event(k: Traced, *state: Traced) -> list[Traced]:
            # Lookups take most of the time, so whatever follows from a rule is computed.
            number, last = segment * _LENGTH + k, len(columns) - 1
            in_order = np.array_equal(columns, np.arange(len(columns)))
            column = np.minimum(number, last) if in_order else entry(columns, k)
            w = entry(upper, k)
            v = 1 - w if np.array_equal(lower, 1 - upper) else entry(lower, k)
            word, after = kernel.lookup(words, _JOB.read("place", I64) + column), []
            word = np.where(number <= last, word, 0)
            for j in range(PACKED):
                pairs, uppers, lowers = state[3 * j : 3 * j + 3]
                count: Array = ((word >> 8 * j) & 255).astype(I64).astype(F64)
                own, more = count * w, count.op("muladd", v, lowers)
                after += [own.op("muladd", lowers + more, pairs), uppers + own, more]
            return after

        sums = kernel.repeat([kernel.literal(0, F64)] * 3 * PACKED, event, _LENGTH)[0]
        code, values = freeze([kernel.store(np.stack(sums))])
        self.kernel = backend.load(Program(code, values, self.segments, brief=True))

    def __call__(self, words: Array) -> Host:
        """What `Pairs` gives, for every resample in the words."""
        groups, width = words.shape
        jobs = _JOB.records(count=self.segments, place=np.arange(groups) * width)
        with self.backend.scope():
            words = self.backend.asarray(words)
            (sums,) = self.kernel.fed([self.backend.xp.reshape(words, (-1,))]).stores(jobs)
            sums = to_host(sums[:, :groups, : self.segments])
        twice, uppers, lowers = sums.reshape(PACKED, 3, groups, -1).transpose(1, 2, 0, 3)
        lowers = np.cumsum(lowers, axis=-1)
        pairs = twice.sum(axis=-1) / 2 + dot(uppers[..., 1:], lowers[..., :-1])
        return np.stack([pairs, uppers.sum(axis=-1), lowers[..., -1]], axis=-1).reshape(-1, 3)
