"""Evaluate a statistic on the data, check it, and choose how to resample it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends import HOST, Backend
from .._fusion import Array, Untraceable
from .data import Sample, text_error
from .plain import Plain
from .shortcut import NoShortcut, Shortcut
from .statistic import Part, Statistic, is_numpys, shape_error
from .tracing import numeric, trace


class Choice(NamedTuple):
    work: Shortcut | Plain
    parts: tuple[Part, ...]
    observed: Array


def _copies(
    statistic: Statistic, samples: Sequence[Sample], backend: Backend, rows: slice
) -> list[Array]:
    """Columns that the statistic may sort or overwrite."""
    return [
        backend.asarray(statistic.laid_out(x[rows]).copy())
        for sample in samples
        for x in sample.columns
    ]


def _observe(
    statistic: Statistic, samples: Sequence[Sample], backend: Backend
) -> tuple[tuple[Part, ...], Array]:
    text = [x for sample in samples for x in sample.columns if x.dtype.kind not in "biuf"]
    try:
        with backend.scope(), np.errstate(all="ignore"):
            parts, observed = statistic.parts(_copies(statistic, samples, backend, slice(None)))
    except (TypeError, ValueError) as error:
        if text:
            raise text_error(f"the statistic failed ({error}), and the data", text[0]) from error
        raise
    if not np.isfinite(observed).all():
        raise ValueError(
            f"the statistic of the data is {observed[~np.isfinite(observed)][0]}, so it has no "
            "interval; check it for a division by zero, or data that do not vary"
        )
    return parts, observed


def _check_reduces(
    statistic: Statistic, samples: Sequence[Sample], parts: tuple[Part, ...], backend: Backend
) -> None:
    """Refuse a statistic whose result has a value for each row."""
    if any(sample.design.rows in part.shape for sample in samples for part in parts):
        with backend.scope(), np.errstate(all="ignore"):
            found, _ = statistic.parts(_copies(statistic, samples, backend, slice(1, None)))
        if found != parts:
            raise shape_error(
                [p.shape for p in found], [p.shape for p in parts], " with one row fewer"
            )


def _check_batches(
    statistic: Statistic,
    samples: Sequence[Sample],
    parts: tuple[Part, ...],
    backend: Backend,
    rows: slice,
) -> None:
    """Refuse a statistic that has `axis` but reduces another one."""
    if statistic.vectorized and not is_numpys(statistic.function):
        with backend.scope(), np.errstate(all="ignore"):
            columns = _copies(statistic, samples, backend, rows)
            count = min({2, 3, 4, 5} - {x.shape[-1] for x in columns[:3]})
            statistic.batch([backend.xp.stack([x] * count, axis=-2) for x in columns], parts, count)


def _shortcut(
    statistic: Statistic, samples: Sequence[Sample], seed: int, studentized: bool
) -> Choice:
    columns = [[numeric(x) for x in sample.columns] for sample in samples]
    formula = trace(statistic, samples, columns)
    if not formula.leaves:
        raise Untraceable("it does not use the data")
    parts, observed = _observe(statistic, samples, HOST)
    work = Shortcut(
        formula, samples, [[x for x, _ in sample] for sample in columns], seed, studentized
    )
    if parts != formula.parts or not work.agrees(observed):
        raise Untraceable("its graph did not give the same value as the function itself")
    _check_batches(statistic, samples, parts, HOST, slice(8))
    return Choice(work, parts, observed)


def choose(
    statistic: Statistic, samples: Sequence[Sample], seed: int, studentized: bool, backend: Backend
) -> Choice:
    try:
        return _shortcut(statistic, samples, seed, studentized)
    except NoShortcut as error:
        reason, pure = f"the statistic needs whole resamples: {error}", True
    except Untraceable as error:
        reason, pure = f"the statistic cannot be traced: {error}", False
    parts, observed = _observe(statistic, samples, backend)
    _check_reduces(statistic, samples, parts, backend)
    if max(sample.design.rows for sample in samples) <= 2**16:  # larger ones show it in every batch
        _check_batches(statistic, samples, parts, backend, slice(None))
    return Choice(
        Plain(statistic, parts, samples, seed, studentized, reason, pure), parts, observed
    )
