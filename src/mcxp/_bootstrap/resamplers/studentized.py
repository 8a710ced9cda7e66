"""Replicates that are each followed by their own standard errors, for the bootstrap-t."""

from __future__ import annotations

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
from .sums import Sums
from .whole import Caller, Whole

_CHUNK = 2**17  # values
_NESTED = 50  # resamples of each resample


def with_errors(resampler: Shortcut | Whole) -> Replicator:
    return _JackknifedSums(resampler) if isinstance(resampler, Shortcut) else _Nested(resampler)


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
                cases[k] = own.leaves((totals[k][:, None] - rows[k]).reshape(-1, width), 1)
                changes = shortcut.values(cases).reshape(count, draws, -1) - values[:, None]
                variance += variances(changes, own.design.disjoint().strata)
            return np.concatenate([values, np.sqrt(variance)], axis=1)

        return Draws(in_batches(batch, size), next(iter(units.values())).kernel.why_not_fused)


@dataclass(frozen=True)
class _Nested:
    """Each resample's standard error comes from a small bootstrap of it."""

    whole: Whole
    group = 1

    @property
    def cost(self) -> float | None:
        return self.whole.cost

    def bind(self, backend: Backend) -> Draws:
        caller = Caller(self.whole, backend)
        outer = caller.units()
        inner = [
            Units(backend, Stream(self.whole.seed, f"inner {k}"), Urns.of(units.urns.draws))
            for k, units in enumerate(outer)
        ]

        def error_of(resample: int, units: list[Array]) -> Array:
            def again(numbers: range) -> Array:
                pairs = zip(units, inner, strict=True)
                return caller.on_units([take(backend.xp, u, draw(numbers), 0) for u, draw in pairs])

            numbers = range(resample * _NESTED, (resample + 1) * _NESTED)
            values = in_batches(again, caller.batch_size)(numbers)
            return np.ma.masked_invalid(values).std(axis=0, ddof=1).filled(np.nan)

        def batch(resamples: range) -> Array:
            with backend.scope():
                units = [draw(resamples) for draw in outer]
                values = caller.on_units(units)
                errors = [error_of(r, [u[k, :] for u in units]) for k, r in enumerate(resamples)]
            return np.concatenate([values, errors], axis=1)

        return Draws(in_batches(batch, caller.batch_size), self.whole.reason)
