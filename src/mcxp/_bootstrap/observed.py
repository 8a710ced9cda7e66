"""Evaluate a statistic on the data, and check that it can be resampled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._backends import Backend
from .._fusion import Array
from .._statistic import Statistic
from .._statistic.function import is_numpys, shape_error
from .._stats.outputs import Output
from .data import Sample
from .data.columns import text_error


def copies(statistic: Statistic, samples: Sequence[Sample], rows: slice) -> list[Array]:
    """Columns that the statistic may sort or overwrite."""
    return [statistic.laid_out(x[rows]).copy() for sample in samples for x in sample.columns]


def observe(
    statistic: Statistic, samples: Sequence[Sample], backend: Backend
) -> tuple[tuple[Output, ...], Array]:
    text = [x for sample in samples for x in sample.columns if x.dtype.kind not in "biuf"]
    try:
        with np.errstate(all="ignore"):
            outputs, observed = statistic.on(backend).evaluate(
                copies(statistic, samples, slice(None))
            )
    except (TypeError, ValueError) as error:
        if text:
            raise text_error(f"the statistic failed ({error}), and the data", text[0]) from error
        raise
    if not np.isfinite(observed).all():
        raise ValueError(
            f"the statistic of the data is {observed[~np.isfinite(observed)][0]}, so it has no "
            "interval; check it for a division by zero, or data that do not vary"
        )
    return outputs, observed


def check_reduces(
    statistic: Statistic, samples: Sequence[Sample], outputs: tuple[Output, ...], backend: Backend
) -> None:
    """Refuse a statistic whose result has a value for each row."""
    if any(sample.design.rows in y.shape for sample in samples for y in outputs):
        with np.errstate(all="ignore"):
            found, _ = statistic.on(backend).evaluate(copies(statistic, samples, slice(1, None)))
        if found != outputs:
            raise shape_error(
                [y.shape for y in found], [y.shape for y in outputs], " with one row fewer"
            )


def check_batches(
    statistic: Statistic,
    samples: Sequence[Sample],
    outputs: tuple[Output, ...],
    backend: Backend,
    rows: slice,
) -> None:
    """Refuse a statistic that has `axis` but reduces another one."""
    if statistic.vectorized and not is_numpys(statistic.function):
        with np.errstate(all="ignore"):
            columns = copies(statistic, samples, rows)
            count = min({2, 3, 4, 5} - {x.shape[-1] for x in columns[:3]})
            statistic.on(backend).batch(
                [np.stack([x] * count, axis=-2) for x in columns], outputs, count
            )
