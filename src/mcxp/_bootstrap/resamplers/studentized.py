"""Replicates that are each followed by their own standard errors, for the bootstrap-t.

Small strata get no bootknife here: a resample's own error shrinks as much as its deviation does.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from ..._backends import Backend, to_host
from ..._fusion import Array
from ..._random.stream import Stream
from ..data import Urns
from ..jackknife import variances
from .base import Draws, Replicator, in_batches
from .indices import Units
from .rows import take
from .shortcut import Shortcut
from .sums import Sums, without_each
from .whole import Builder, Whole

_CHUNK = 2**17  # values
_NESTED = 50  # resamples of each resample


def with_errors(resampler: Shortcut | Whole, nested: bool) -> Replicator:
    if isinstance(resampler, Shortcut):
        return _JackknifedSums(resampler)
    return _Nested(resampler) if nested else _JackknifedWhole(resampler)


def only_sums(shortcut: Shortcut) -> bool:
    return all(isinstance(r, Sums) for r in shortcut.resamplers.values())


@dataclass(frozen=True)
class _JackknifedSums:
    """Each resample's standard error is its own jackknife's, which follows from its sums."""

    shortcut: Shortcut
    group = 1

    @property
    def cost(self) -> float:
        return 30 * self.shortcut.cost

    def bind(self, backend: Backend) -> Draws:
        shortcut = self.shortcut
        sums = {k: r for k, r in shortcut.resamplers.items() if isinstance(r, Sums)}
        units = {
            k: Units(backend, Stream(shortcut.seed, f"sample {k}"), s.urns) for k, s in sums.items()
        }
        size = max(_CHUNK // sum(units[k].draws * s.table.shape[1] for k, s in sums.items()), 1)
        spiky = {k: _has_outlier(s.table[1:]) for k, s in sums.items()}

        def batch(resamples: range) -> Array:
            rows = {
                k: np.take(s.table, to_host(units[k](resamples)), axis=0) for k, s in sums.items()
            }
            totals = {k: np.einsum("ijk->ik", x) for k, x in rows.items()}
            leaves = {k: s.leaves(totals[k]) for k, s in sums.items()}
            values, variance = shortcut.values(leaves), 0.0
            for k, own in sums.items():
                count, draws, width = rows[k].shape
                cases = {j: np.repeat(x, draws, axis=0) for j, x in leaves.items() if j != k}
                others = without_each(rows[k]) if spiky[k] else totals[k][:, None] - rows[k]
                cases[k] = own.leaves(others.reshape(-1, width), 1)
                changes = shortcut.values(cases, False).reshape(count, draws, -1) - values[:, None]
                variance += variances(changes, own.design.disjoint().strata)
            return np.concatenate([values, np.sqrt(variance)], axis=1)

        return Draws(in_batches(batch, size), next(iter(units.values())).kernel.why_not_fused)


def _has_outlier(table: Array) -> bool:
    return bool((abs(table).max(axis=0) > 1e6 * np.median(abs(table), axis=0)).any())


@dataclass(frozen=True)
class _JackknifedWhole:
    """The same errors by calling the statistic, once for each distinct unit of a resample."""

    whole: Whole
    group = 1

    cost = None  # silencing warnings is not safe on several threads

    def bind(self, backend: Backend) -> Draws:
        builder = Builder(self.whole, backend)
        backend = builder.backend
        draw = builder.units()

        def variance(rows: list[Array], drawn: list[Array], k: int, value: Array) -> Array:
            design = self.whole.samples[k].design
            _, firsts, which = np.unique(drawn[k], return_index=True, return_inverse=True)
            if design.clustered:  # these come one at a time, and may need new labels
                cases = [[*drawn[:k], np.delete(drawn[k], j), *drawn[k + 1 :]] for j in firsts]
                values = np.concatenate(
                    [builder.on_units([backend.asarray(u[None]) for u in c]) for c in cases]
                )
            else:
                left_out = firsts if design.unit is None else design.order[firsts]
                kept = np.arange(design.rows) != left_out[:, None]
                at = [np.tile(x, (len(firsts), 1)) for x in rows]
                at[k] = at[k][kept].reshape(len(firsts), -1)
                values = builder.on_rows([backend.asarray(x) for x in at])
            return variances((values - value)[which][None], design.strata)[0]

        def one(units: list[Array]) -> Array:
            drawn = [to_host(u)[0] for u in units]
            rows = [to_host(s.rows(u))[0] for s, u in zip(builder.samples, units, strict=True)]
            try:
                (value,) = builder.on_units(units)
                error = np.sqrt(sum(variance(rows, drawn, k, value) for k in range(len(units))))
            except (ValueError, IndexError, ArithmeticError):  # it needs the unit that is left out
                return np.full(2 * len(self.whole.observed), np.nan)
            return np.concatenate([value, error])

        def batch(resamples: range) -> Array:
            with backend.scope(), warnings.catch_warnings(action="ignore"):
                units = [each(resamples) for each in draw]
                return np.array(
                    [one([u[k : k + 1, :] for u in units]) for k in range(len(resamples))]
                )

        return Draws(in_batches(batch, 256), builder.reason)


@dataclass(frozen=True)
class _Nested:
    """Each resample's standard error comes from a small bootstrap of it."""

    whole: Whole
    group = 1

    @property
    def cost(self) -> float | None:
        return self.whole.cost

    def bind(self, backend: Backend) -> Draws:
        builder = Builder(self.whole, backend)
        backend = builder.backend
        outer = builder.units()
        inner = [
            Units(backend, Stream(self.whole.seed, f"inner {k}"), Urns.of(units.urns.draws))
            for k, units in enumerate(outer)
        ]

        def error_of(resample: int, units: list[Array]) -> Array:
            def again(numbers: range) -> Array:
                pairs = zip(units, inner, strict=True)
                return builder.on_units(
                    [take(backend.xp, u, draw(numbers), 0) for u, draw in pairs]
                )

            numbers = range(resample * _NESTED, (resample + 1) * _NESTED)
            values = in_batches(again, builder.batch_size)(numbers)
            return np.ma.masked_invalid(values).std(axis=0, ddof=1).filled(np.nan)

        def batch(resamples: range) -> Array:
            with backend.scope():
                units = [draw(resamples) for draw in outer]
                values = builder.on_units(units)
                errors = [error_of(r, [u[k, :] for u in units]) for k, r in enumerate(resamples)]
            return np.concatenate([values, errors], axis=1)

        return Draws(in_batches(batch, builder.batch_size), builder.reason)
