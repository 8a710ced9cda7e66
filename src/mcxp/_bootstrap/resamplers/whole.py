"""Replicates of any statistic, by building each resample on the device and calling it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends import Backend
from ..._fusion import Array
from ..._random.stream import Stream
from ..._statistic import Statistic
from ..._stats.outputs import Output
from ..data import Design, Sample
from ..jackknife import Deletions
from .base import Draws, in_batches
from .indices import Units
from .rows import OnDevice

_EXACT_JACKKNIFE, _JACKKNIFE_GROUPS = 2000, 256
_VALUES_PER_BATCH = 2  # times the backend's `call_size`


@dataclass(frozen=True)
class Whole:
    """``pure`` says that the statistic is known to be array code, which threads may share."""

    statistic: Statistic
    outputs: tuple[Output, ...]
    samples: Sequence[Sample]
    seed: int
    reason: str  # why there is no shortcut
    pure: bool
    group = 1

    @property
    def size(self) -> int:
        return sum(x.size for sample in self.samples for x in sample.columns)

    @property
    def cost(self) -> float | None:
        return 100.0 * self.size if self.pure else None

    def bind(self, backend: Backend) -> Draws:
        caller = Caller(self, backend)
        draw = caller.units()

        def batch(resamples: range) -> Array:
            with backend.scope():
                return caller.on_units([units(resamples) for units in draw])

        return Draws(in_batches(batch, caller.batch_size), self.reason)

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        caller, strata_before = Caller(self, backend), 0
        for k, sample in enumerate(self.samples):
            rng = np.random.default_rng([self.seed, k])
            group, stratum = _jackknife_groups(sample.design.disjoint(), rng)
            for left_out in _equal_runs(np.bincount(group), caller.batch_size):
                rows = [np.tile(np.arange(s.design.rows), (len(left_out), 1)) for s in self.samples]
                rows[k] = rows[k][group != left_out[:, None]].reshape(len(left_out), -1)
                with backend.scope(), np.errstate(all="ignore"):
                    values = caller.on_rows([backend.asarray(x) for x in rows])
                yield Deletions(values, strata_before + stratum[left_out])
            strata_before += len(sample.design.strata)


class Caller:
    """Calls the statistic on batches of resamples, and gives its values (resample, value)."""

    def __init__(self, whole: Whole, backend: Backend) -> None:
        self.whole, self.backend = whole, backend
        self.samples = [OnDevice(sample, whole.statistic, backend) for sample in whole.samples]
        fitting = max(backend.call_size * _VALUES_PER_BATCH // whole.size, 1)
        self.batch_size = 1 if any(s.design.clustered for s in self.samples) else fitting

    def units(self) -> list[Units]:
        """What draws each sample's units."""
        return [
            Units(self.backend, Stream(self.whole.seed, f"sample {k}"), sample.design.urns)
            for k, sample in enumerate(self.samples)
        ]

    def on_units(self, units: Sequence[Array]) -> Array:
        try:
            return self.on_rows([s.rows(u) for s, u in zip(self.samples, units, strict=True)])
        except Exception as error:
            error.add_note(
                "This happened on a resample. If every class must appear in it, give strata=."
            )
            raise

    def on_rows(self, rows: Sequence[Array]) -> Array:
        arrays = [x for s, at in zip(self.samples, rows, strict=True) for x in s.columns_at(at)]
        statistic, outputs = self.whole.statistic, self.whole.outputs
        if statistic.vectorized:
            return statistic.batch(arrays, outputs, arrays[0].shape[-2])
        values = np.empty((arrays[0].shape[0], sum(y.size for y in outputs)))
        for k in range(len(values)):
            values[k] = statistic.one([x[k, ...] for x in arrays], outputs)
        return values


def _equal_runs(sizes: Array, most: int) -> Iterator[Array]:
    """The positions of `sizes`, in runs of at most `most` equal ones, as a batch needs."""
    start = 0
    while start < len(sizes):
        alike = sizes[start : start + most] == sizes[start]
        stop = start + (len(alike) if alike.all() else int(alike.argmin()))
        yield np.arange(start, stop)
        start = stop


def _jackknife_groups(design: Design, rng: Any) -> tuple[Array, Array]:
    """The group with which each row is left out, and each group's stratum.

    Groups are single units or, so that time stays linear, random sets that are even across strata.
    """
    unit = np.arange(design.rows) if design.unit is None else design.unit
    stratum = np.repeat(np.arange(len(design.strata)), design.strata)
    if len(stratum) <= _EXACT_JACKKNIFE:
        return unit, stratum
    shuffled = rng.permutation(len(stratum))
    group = np.empty(len(stratum), np.intp)
    group[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = (
        np.arange(len(stratum)) % _JACKKNIFE_GROUPS
    )
    return group[unit], np.zeros(_JACKKNIFE_GROUPS, int)
