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
from .errors import JackknifedOnDevice
from .indices import Units
from .ranks import Ranks
from .rows import take
from .shortcut import Shortcut
from .sums import Sums
from .whole import Builder, Whole

_CHUNK = 2**17  # values
_NESTED = 50  # resamples of each resample


def with_errors(resampler: Shortcut | Whole, nested: bool) -> Replicator:
    if isinstance(resampler, Whole):
        return _Nested(resampler) if nested else _JackknifedWhole(resampler)
    if only_sums(resampler):
        sums = {k: r for k, r in resampler.resamplers.items() if isinstance(r, Sums)}
        if (on_device := JackknifedOnDevice(resampler, sums)).suits:
            return on_device
    return _JackknifedLeaves(resampler)


def only_sums(shortcut: Shortcut) -> bool:
    return all(type(r) is Sums for r in shortcut.resamplers.values())


def can_jackknife(shortcut: Shortcut) -> bool:
    """Whether each resample's jackknife is cheap, and sound: a quantile's is not."""
    return all(
        type(r) is Sums or (isinstance(r, Ranks) and r.smooth and r.read * r.design.units <= _CHUNK)
        for r in shortcut.resamplers.values()
    )


@dataclass(frozen=True)
class _JackknifedLeaves:
    """Each resample's standard error is its own jackknife's, which follows from its leaves."""

    shortcut: Shortcut
    group = 1

    @property
    def cost(self) -> float:
        return 30 * self.shortcut.cost

    def bind(self, backend: Backend) -> Draws:
        shortcut = self.shortcut
        ways = {k: r for k, r in shortcut.resamplers.items() if isinstance(r, Sums | Ranks)}
        units = {
            k: Units(backend, Stream(shortcut.seed, f"sample {k}"), r.urns) for k, r in ways.items()
        }
        widths = {k: r.table.shape[1] if isinstance(r, Sums) else r.read for k, r in ways.items()}
        size = max(_CHUNK // sum(units[k].draws * width for k, width in widths.items()), 1)

        def batch(resamples: range) -> Array:
            found = {k: r.with_deletions(to_host(units[k](resamples))) for k, r in ways.items()}
            leaves = {k: whole for k, (whole, _) in found.items()}
            values, variance = shortcut.values(leaves), 0.0
            for k, own in ways.items():
                shape = len(resamples), units[k].draws, -1
                cases = {j: np.repeat(x, shape[1], axis=0) for j, x in leaves.items() if j != k}
                changes = shortcut.values(cases | {k: found[k][1]}, False).reshape(shape)
                variance += variances(changes - values[:, None], own.design.disjoint().strata)
            return np.concatenate([values, np.sqrt(variance)], axis=1)

        return Draws(in_batches(batch, size), next(iter(units.values())).kernel.why_not_fused)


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
