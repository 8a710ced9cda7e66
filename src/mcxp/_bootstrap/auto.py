"""What ``method="auto"`` does. It goes by the number of units, and then by the replicates."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from .._backends import Backend
from .._fusion import Array
from .._statistic import Statistic
from .data import Sample
from .intervals import METHODS, Replicates

_STUDENTIZED_BELOW, _EXPANDED_BELOW = 25, 99  # degrees of freedom
_MOST_STUDENTIZED_UNITS = 200  # in all samples, as each resample has a jackknife
_MOST_INFINITE, _MOST_LENGTH = 0.01, 5.0  # share of the t values; times the expanded interval's
_MOST_PROBED, _FAR, _NEAR = 16, 64.0, 2.0**-20


def _degrees(samples: Sequence[Sample]) -> int:
    return min(sample.design.units - len(sample.design.strata) for sample in samples)


def studentizes(samples: Sequence[Sample]) -> bool:
    few = sum(sample.design.units for sample in samples) <= _MOST_STUDENTIZED_UNITS
    return few and _degrees(samples) < _STUDENTIZED_BELOW and not samples[0].design.block


def method_for(replicates: Replicates, samples: Sequence[Sample]) -> str:
    if samples[0].design.block:
        return "percentile"
    if replicates.studentized and _is_tame(replicates):
        return "studentized"
    small = _degrees(samples) < _EXPANDED_BELOW
    if not small and any(sample.design.bootknife for sample in samples):
        small = bool((replicates.jackknife().degrees < _EXPANDED_BELOW).any())
    return "expanded" if small else "bca"


def _is_tame(r: Replicates) -> bool:
    """Ties, or a statistic that is not smooth, leave many resamples next to no standard error."""
    if not (varies := r.standard_error > 0).any():
        return False
    if (~np.isfinite(r.t[varies])).mean(axis=1).max() > _MOST_INFINITE:
        return False
    wide, narrow = (
        np.diff(METHODS[name](r, 0.025))[varies] for name in ("studentized", "expanded")
    )
    return bool(((wide > 0) & (wide <= _MOST_LENGTH * narrow)).all())


def _stretched(x: Array, units: int) -> Iterator[Array]:
    """A column of measurements squeezed to each end of its scale, and spread over all of it.

    It keeps its sign, and shares stay below 1. Counts and labels, which repeat, are left alone.
    """
    if x.dtype.kind not in "iuf" or len(np.unique(x)) <= max(units // 2, 2):
        return
    x = x.astype(float)
    least, most = x.min(axis=0), x.max(axis=0)
    far, step = _FAR * np.maximum(-least, most), _NEAR * (most - least)
    low = np.where(least >= 0, 0.0, -far)
    high = np.where(most <= 0, 0.0, np.where((least >= 0) & (most <= 1), np.minimum(far, 1), far))
    place = (x - least) / np.where(most > least, most - least, 1)
    yield low + step * (1 + place)
    yield high - step * (2 - place)
    yield low + step + (high - low - 2 * step) * place


def attained(
    statistic: Statistic, samples: Sequence[Sample], replicates: Replicates, backend: Backend
) -> Array:
    """The least and greatest values (value, end) that the statistic was seen to take.

    Its range is not declared, but whatever it returns for some data lies within it.
    """
    columns = [x for sample in samples for x in sample.columns]
    units = [sample.design.units for sample in samples for _ in sample.columns]
    seen = [replicates.observed, replicates.values.min(axis=1), replicates.values.max(axis=1)]
    for k, column in enumerate(columns[:_MOST_PROBED]):
        for changed in _stretched(column, units[k]):
            arrays = [*columns[:k], changed, *columns[k + 1 :]]
            try:
                with warnings.catch_warnings(action="ignore"):
                    copies = [statistic.laid_out(x).copy() for x in arrays]
                    values = (
                        statistic.on(backend).evaluate(copies)[1].reshape(replicates.observed.shape)
                    )
            except Exception:  # it does not take such data, so they show nothing
                continue
            seen.append(np.where(np.isfinite(values), values, replicates.observed))
    return np.column_stack([np.min(seen, axis=0), np.max(seen, axis=0)])
