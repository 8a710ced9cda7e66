"""Replicates of any statistic, by building each resample on the device and calling it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import Array
from ..._messages import arg, say
from ..._random.stream import Stream
from ..._statistic import Statistic
from ..._stats.outputs import Output
from ..data import Design, Sample, Urns
from ..data.identities import Identity
from ..jackknife import EXACT_JACKKNIFE, Deletions, bootknifed, jackknife_groups
from ..observed import copies
from .base import Draws, in_batches
from .indices import Units
from .rows import OnDevice

_WILD, _NUDGES = 1e8, (1 + 1e-9, 1 - 3e-9, 1 + 7e-9, 1 - 11e-9, 1 + 13e-9, 1 - 17e-9)
_PROBED_ROWS = 4096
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
    observed: Array
    identities: Sequence[dict[int, Identity]]  # each sample's, by column
    most_at_once: int | None = None  # resamples in a batch
    group = 1

    @property
    def size(self) -> int:
        return sum(x.size for sample in self.samples for x in sample.columns)

    @property
    def bootknifed(self) -> Array:
        """A jackknife over groups merges strata, whose bias is then too small to matter."""
        designs = [s.design for s in self.samples]
        return bootknifed(designs) & all(d.units <= EXACT_JACKKNIFE for d in designs)

    @property
    def cost(self) -> float | None:
        return 100.0 * self.size if self.pure else None

    def bind(self, backend: Backend) -> Draws:
        builder = Builder(self, backend, jit=not any(s.design.clustered for s in self.samples))
        draw = builder.units(bootknife=True)

        def batch(resamples: range) -> Array:
            with backend.scope():
                return builder.on_units([units(resamples) for units in draw])

        return Draws(in_batches(batch, builder.batch_size), builder.reason)

    def deletions(self, backend: Backend) -> Iterator[Deletions]:
        builder, strata_before = Builder(self, backend), 0
        for k, sample in enumerate(self.samples):
            rng = np.random.default_rng([self.seed, k])
            group, stratum = jackknife_groups(sample.design.disjoint(), rng)
            for left_out in _equal_runs(np.bincount(group), builder.batch_size):
                shapes = [(len(left_out), s.design.rows) for s in self.samples]
                rows = [np.broadcast_to(np.arange(shape[1]), shape) for shape in shapes]
                rows[k] = rows[k][group != left_out[:, None]].reshape(len(left_out), -1)
                with backend.scope(), np.errstate(all="ignore"):
                    values = builder.on_rows(
                        [builder.backend.asarray(np.ascontiguousarray(x)) for x in rows]
                    )
                yield Deletions(values, strata_before + stratum[left_out])
            strata_before += len(sample.design.strata)


class StationaryRows:
    """Draws the rows of Politis and Romano's (1994) blocks, which have geometric lengths."""

    def __init__(self, backend: Backend, entropy: list[int], design: Design) -> None:
        self.backend, self.entropy, self.design = backend, entropy, design
        self.urns = Urns.of(design.strata)

    def __call__(self, resamples: range) -> Array:
        return self.backend.asarray(np.stack([self._rows(k) for k in resamples]))

    def _rows(self, resample: int) -> Array:
        n, rng = self.design.rows, np.random.default_rng([*self.entropy, resample])
        # A block starts at each row after the first with the same chance.
        count = rng.binomial(n - 1, 1 / self.design.block)
        places = np.append(0, 1 + np.sort(rng.choice(n - 1, count, replace=False, shuffle=False)))
        shifts = rng.integers(n, size=count + 1) - places
        rows = np.repeat(shifts, np.diff(places, append=n)) + np.arange(n)
        return rows - n * (rows >= n)


def _by_units(sample: Sample) -> Sample:
    """Stationary blocks are drawn as their rows."""
    design = sample.design
    return (
        sample._replace(design=Design(design.rows, design.strata)) if design.stationary else sample
    )


class Builder:
    """Builds resamples where the statistic wants them, and gives its values (resample, value)."""

    def __init__(self, whole: Whole, backend: Backend, jit: bool = False) -> None:
        probe = copies(whole.statistic, whole.samples, slice(_PROBED_ROWS))
        self.whole, self.statistic = whole, whole.statistic.on(backend, probe, jit)
        assert self.statistic.caller is not None
        self.backend = backend = self.statistic.caller.backend
        self.reason = self.statistic.caller.explained(whole.reason)
        if self.statistic.caller.ways == [whole.statistic.call]:  # so spare each call the detour
            self.statistic = whole.statistic
        self.samples = [
            OnDevice(_by_units(sample), whole.statistic, backend, identities)
            for sample, identities in zip(whole.samples, whole.identities, strict=True)
        ]
        self.wild = _WILD * np.maximum(abs(whole.observed), 1)
        fitting = max(backend.call_size * _VALUES_PER_BATCH // whole.size, 1)
        fitting = min(fitting, whole.most_at_once or fitting)
        self.batch_size = 1 if any(s.design.clustered for s in self.samples) else fitting

    def units(self, bootknife: bool = False) -> list[Units | StationaryRows]:
        """What draws each sample's units."""
        return [
            StationaryRows(self.backend, [self.whole.seed, k], sample.design)
            if sample.design.stationary
            else Units(
                self.backend,
                Stream(self.whole.seed, f"sample {k}"),
                sample.design.urns,
                bootknife and sample.design.bootknife,
            )
            for k, sample in enumerate(self.whole.samples)
        ]

    def on_units(self, units: Sequence[Array]) -> Array:
        try:
            values = self._call(self._resample(units))
        except Exception as error:
            error.add_note(
                say(
                    "This happened on a resample. If every class must appear in it, give ",
                    arg("strata", shown=""),
                )
            )
            raise
        for k in np.flatnonzero((abs(values) > self.wild).any(axis=1)).tolist():
            values[k] = self._unless_rounding(values[k], [u[k : k + 1, :] for u in units])
        return values

    def _resample(self, units: Sequence[Array]) -> list[Array]:
        return [x for s, u in zip(self.samples, units, strict=True) for x in s.resample(u)]

    def _unless_rounding(self, values: Array, units: Sequence[Array]) -> Array:
        """NaN for a huge value that only rounding keeps finite, as in 1 / std([0.1, 0.1, 0.1])."""
        huge, arrays = abs(values) > self.wild, [to_host(x) for x in self._resample(units)]
        for nudge in _NUDGES:
            nudged = [
                x * nudge if x.dtype.kind == "f" and (x % 1).any() else x.copy() for x in arrays
            ]
            again = self._call([self.backend.asarray(x) for x in nudged])[0]
            values = np.where(huge & ~(abs(again - values) < 0.1 * abs(values)), np.nan, values)
        return values

    def on_rows(self, rows: Sequence[Array]) -> Array:
        return self._call(
            [x for s, at in zip(self.samples, rows, strict=True) for x in s.columns_at(at)]
        )

    def _call(self, arrays: list[Array]) -> Array:
        statistic, outputs = self.statistic, self.whole.outputs
        if statistic.vectorized:
            return statistic.batch(arrays, outputs, arrays[0].shape[-2]).copy()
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
