"""Replicates of any statistic, by building each resample on the device and calling it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._backends import Backend, to_host
from .._fusion import Array
from .._random.stream import Stream
from .data import Sample
from .design import Design, Urns
from .indices import Units
from .jackknife import Deletions
from .shortcut import Resampler, in_batches
from .statistic import Part, Statistic

_INNER_RESAMPLES = 50  # of each resample, for a studentized interval
_EXACT_JACKKNIFE, _JACKKNIFE_GROUPS = 2000, 256
_VALUES_PER_BATCH = 2  # times the backend's `call_size`


class _OnDevice:
    """A sample's columns on a device, laid out for the statistic."""

    def __init__(self, sample: Sample, statistic: Statistic, backend: Backend) -> None:
        self.design, self.backend, self.last = sample.design, backend, statistic.vectorized
        self.columns = [
            backend.asarray(np.ascontiguousarray(statistic.laid_out(x))) for x in sample.columns
        ]
        if self.design.unit is not None and not self.design.clustered:
            self.order, self.unit = (
                backend.asarray(self.design.order),
                backend.asarray(self.design.unit),
            )

    def rows(self, units: Array) -> Array:
        """The rows (resample, row) of drawn units. Clusters come one resample at a time."""
        design, xp = self.design, self.backend.xp
        if design.block:
            rows = xp.reshape(units[:, :, None] + xp.arange(design.block), (units.shape[0], -1))
            return rows[:, : design.rows] % design.rows
        if design.clustered:
            first, size = (x[to_host(units)[0]] for x in design.members[:2])
            places = np.repeat(first - (np.cumsum(size) - size), size) + np.arange(size.sum())
            return self.backend.asarray(design.order[places][None])
        if design.unit is None:
            return units
        # Each position keeps its stratum, as a statistic may rely on that.
        return _take(xp, self.order, xp.take(units, self.unit, axis=1), 0)

    def take(self, rows: Array) -> list[Array]:
        return [
            _take(self.backend.xp, x, rows, x.ndim - 1 if self.last else 0) for x in self.columns
        ]


def _take(xp: Any, x: Array, index: Array, axis: int) -> Array:
    taken = xp.take(x, xp.reshape(index, (-1,)), axis=axis)
    return xp.reshape(taken, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))


class Plain:
    """`pure` says that the statistic is known to be array code, which threads may share."""

    def __init__(
        self, statistic: Statistic, parts: tuple[Part, ...], samples: Sequence[Sample], seed: int,
        studentized: bool, reason: str, pure: bool,
    ) -> None:  # fmt: skip
        self.statistic, self.parts, self.samples = statistic, parts, samples
        self.seed, self.studentized, self.reason = seed, studentized, reason
        self.size = sum(x.size for sample in samples for x in sample.columns)
        self.group, self.cost = 1, 100.0 * self.size if pure else None

    def _batch_size(self, backend: Backend) -> int:
        size = max(backend.call_size * _VALUES_PER_BATCH // self.size, 1)
        return 1 if any(sample.design.clustered for sample in self.samples) else size

    def _evaluate(self, arrays: list[Array]) -> Array:
        """The values (resample, value) for a batch of resamples."""
        if self.statistic.vectorized:
            return self.statistic.batch(arrays, self.parts, arrays[0].shape[-2])
        values = np.empty((arrays[0].shape[0], sum(part.size for part in self.parts)))
        for k in range(len(values)):
            values[k] = self.statistic.one([x[k, ...] for x in arrays], self.parts)
        return values

    def bind(self, backend: Backend) -> Resampler:
        xp, size = backend.xp, self._batch_size(backend)
        held = [_OnDevice(sample, self.statistic, backend) for sample in self.samples]

        def drawers(name: str, urns: Sequence[Urns]) -> list[Units]:
            return [Units(backend, Stream(self.seed, f"{name} {k}"), x) for k, x in enumerate(urns)]

        outer = drawers("sample", [s.design.urns for s in held])
        inner = drawers(
            "inner", [Urns.of(s.design.urns.draws) for s in held] if self.studentized else []
        )

        def evaluate(units: list[Array]) -> Array:
            try:
                return self._evaluate(
                    [x for s, u in zip(held, units, strict=True) for x in s.take(s.rows(u))]
                )
            except Exception as error:
                error.add_note(
                    "This happened on a resample. If every class must appear in it, give strata=."
                )
                raise

        def error_of(resample: int, units: list[Array]) -> Array:
            def again(numbers: range) -> Array:
                return evaluate(
                    [_take(xp, u, draw(numbers), 0) for u, draw in zip(units, inner, strict=True)]
                )

            first = resample * _INNER_RESAMPLES
            values = in_batches(again, size)(range(first, first + _INNER_RESAMPLES))
            return np.ma.masked_invalid(values).std(axis=0, ddof=1).filled(np.nan)

        def batch(resamples: range) -> Array:
            with backend.scope():
                units = [draw(resamples) for draw in outer]
                values = evaluate(units)
                if not self.studentized:
                    return values
                errors = [error_of(r, [u[k, :] for u in units]) for k, r in enumerate(resamples)]
                return np.concatenate([values, errors], axis=1)

        return Resampler(in_batches(batch, size), self.reason)

    def deletions(self, backend: Backend) -> Iterator[Iterator[Deletions]]:
        held = [_OnDevice(sample, self.statistic, backend) for sample in self.samples]
        for k in range(len(held)):
            yield self._deletions(held, k, backend)

    def _deletions(self, held: list[_OnDevice], k: int, backend: Backend) -> Iterator[Deletions]:
        group, stratum = _jackknife_groups(
            held[k].design.disjoint(), np.random.default_rng([self.seed, k])
        )
        sizes, start = np.bincount(group), 0
        while start < len(sizes):
            # A batch needs equal lengths.
            alike = sizes[start : start + self._batch_size(backend)] == sizes[start]
            left_out = np.arange(start, start + (len(alike) if alike.all() else alike.argmin()))
            rows = [
                np.broadcast_to(np.arange(s.design.rows), (len(left_out), s.design.rows))
                for s in held
            ]
            rows[k] = rows[k][group != left_out[:, None]].reshape(len(left_out), -1)
            with backend.scope(), np.errstate(all="ignore"):
                arrays = [
                    x
                    for s, r in zip(held, rows, strict=True)
                    for x in s.take(backend.asarray(r.copy()))
                ]
                values = self._evaluate(arrays)
            yield Deletions(values, stratum[left_out])
            start += len(left_out)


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
