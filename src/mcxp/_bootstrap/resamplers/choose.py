"""Choose how to resample a statistic, by the data and the statistic alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backends import HOST, Backend
from ..._fusion import Array, Untraceable
from ..._statistic import ColumnType, Statistic, Table, trace
from ..._statistic.stored import StoredRows
from ..._statistic.tracing import Source
from ..._stats.outputs import Output
from .. import mirrors  # noqa: F401 (registers other libraries' functions with the tracer)
from ..data import Design, Sample
from ..data.columns import codes
from ..data.identities import Identity, identities
from ..observed import check_batches, check_reduces, observe
from .base import NoShortcut
from .shortcut import Shortcut
from .studentized import only_sums
from .whole import Whole

_MOST_LENGTHS = 128
_FROZEN_LENGTH = 2000  # rows from which n - 1 for n in a constant is lost in the jackknife


class Prepared(NamedTuple):
    """A statistic's outputs, their values on the data end to end, and how to resample them."""

    outputs: tuple[Output, ...]
    observed: Array
    resampler: Shortcut | Whole


def _coded(column: Array) -> tuple[Array, ColumnType]:
    """A column as numbers, and its type."""
    if column.dtype.kind in "biuf":
        return column, ColumnType(column.dtype, column.shape[1:])
    if column.ndim > 1:
        raise Untraceable("its data have several columns of text")
    coded = codes(column)
    labels = np.empty(coded.max() + 1, object)
    labels[coded] = column
    return coded, ColumnType(coded.dtype, (), labels.tolist())


def _other_lengths(design: Design) -> Sequence[int]:
    """The lengths of resamples and deletions: all that are likely, or many and the extremes."""
    if not design.clustered:
        left_out = {design.block, design.last_block} if design.block else {1}
        return [design.rows - k for k in left_out] if design.rows < _FROZEN_LENGTH else []
    sizes = design.members.size
    least, most = (design.units - 1) * int(sizes.min()), design.units * int(sizes.max())
    reach = 5 * sizes.std() * design.units**0.5 + sizes.max()
    likely = np.linspace(design.rows - reach, design.rows + reach, _MOST_LENGTHS).round()
    return sorted({least, most, *np.clip(likely, least, most).astype(int).tolist()})


def _shortcut(
    statistic: Statistic, samples: Sequence[Sample], seed: int, studentized: bool
) -> Prepared:
    columns, tables = [], []
    for sample in samples:
        numbers, types = zip(*map(_coded, sample.columns), strict=True)
        columns.append(numbers)
        design = sample.design
        source = Source(numbers, design.unit if design.clustered else None, {})
        tables.append(Table(types, design.rows, _other_lengths(design), source))
    formula = trace(statistic, tables, StoredRows)
    if not formula.leaves:
        raise Untraceable("it does not use the data")
    outputs, observed = observe(statistic, samples, HOST)
    shortcut = Shortcut(formula, columns, [sample.design for sample in samples], seed)
    if studentized and not only_sums(shortcut):
        raise NoShortcut("each one's standard error needs nested resamples")
    if outputs != formula.outputs or not shortcut.agrees(observed):
        raise Untraceable("its graph did not give the same value as the function itself")
    check_batches(statistic, samples, outputs, HOST, slice(8))
    return Prepared(outputs, observed, shortcut)


def prepare(
    statistic: Statistic, samples: Sequence[Sample], seed: int, studentized: bool, backend: Backend
) -> Prepared:
    try:
        return _shortcut(statistic, samples, seed, studentized)
    except Untraceable as error:
        return without_shortcut(statistic, samples, seed, backend, error)


def _identities(
    statistic: Statistic, samples: Sequence[Sample], k: int, observed: Array, backend: Backend
) -> dict[int, Identity]:
    own = samples[k]

    def unchanged(j: int, column: Array) -> bool:
        swapped = own._replace(columns=[*own.columns[:j], column, *own.columns[j + 1 :]])
        try:
            _, found = observe(statistic, [*samples[:k], swapped, *samples[k + 1 :]], backend)
        except (LookupError, TypeError, ValueError):
            return False
        return found.shape == observed.shape and np.allclose(
            found, observed, 1e-9, 1e-12 * abs(observed).max()
        )

    return identities(own.columns, own.design, unchanged)


def without_shortcut(
    statistic: Statistic, samples: Sequence[Sample], seed: int, backend: Backend, why: Untraceable
) -> Prepared:
    pure = isinstance(why, NoShortcut)
    reason = f"the statistic {'needs whole resamples' if pure else 'cannot be traced'}: {why}"
    outputs, observed = observe(statistic, samples, backend)
    check_reduces(statistic, samples, outputs, backend)
    if max(sample.design.rows for sample in samples) <= 2**16:  # larger ones show it in every batch
        check_batches(statistic, samples, outputs, backend, slice(None))
    named = [
        {} if pure else _identities(statistic, samples, k, observed, backend)
        for k in range(len(samples))
    ]
    return Prepared(
        outputs, observed, Whole(statistic, outputs, samples, seed, reason, pure, observed, named)
    )
