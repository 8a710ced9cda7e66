"""Columns of class labels, which may be numbers or text, and real or traced."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._fusion import F64, I64, Array, Host, Traced, Untraceable
from .._fusion.functions.common import handles
from .stored import StoredRows
from .text import Text

_MOST_CELLS = 2**25  # rows times classes
_MOST_LISTED, _LEAST_ROWS = 64, 10  # classes from np.unique; rows in each


def is_traced(x: Any) -> bool:
    return isinstance(x, Traced | Text)


def _distinct(values: Host) -> list[Any]:
    return np.unique(values).tolist()


def classes(*columns: Any) -> list[Any]:
    """The sorted labels that the columns hold."""
    found: set[Any] = set()
    for x in columns:
        if isinstance(x, Text):
            codes = StoredRows.of(x.coded, "list of labels").look(_distinct, x.coded)
            found.update(x.labels[int(k)] for k in codes)
        elif isinstance(x, Traced):
            found.update(StoredRows.of(x, "list of labels").look(_distinct, x))
        else:
            found.update(set(x.tolist()) if x.dtype == object else _distinct(x))
    return sorted(found)


def indicators(x: Traced | Text, labels: list[Any]) -> Traced:
    """Whether each row has each label, as (row, label)."""
    column, values = (
        (x.coded_as(labels), np.arange(len(labels))) if isinstance(x, Text) else (x, labels)
    )
    if column.batch is None or column.dims != (1,):
        raise Untraceable("it counts the labels of something else than a column")
    if column.batch.length * len(labels) > _MOST_CELLS:
        raise Untraceable(f"it counts {len(labels):,} classes, whose sums would not fit in memory")
    return column[:, None] == np.array(values)


def per_class(x: Any, labels: list[Any], weights: Array = None) -> Array:
    """The number, or the total weight, of the rows with each label."""
    if is_traced(x):
        own = indicators(x, labels).astype(F64)
        return (own if weights is None else own * weights[:, None]).sum(axis=0)
    present, which = np.unique(x, return_inverse=True)
    totals = dict(zip(present.tolist(), np.bincount(which, weights), strict=True))
    return np.array([totals.get(label, 0) for label in labels], float)


def expect(column: Any, condition: Array, doubt: str) -> None:
    """Give up the shortcut on a resample where a condition on a traced column's sums fails."""
    if is_traced(column):
        coded = column.coded if isinstance(column, Text) else column
        StoredRows.of(coded, "list of labels").expect(condition, doubt)


def _rows_to_count(x: Any, name: str) -> StoredRows:
    rows = getattr(x, "batch", None)
    if not isinstance(rows, StoredRows) or x.dims != (1,):
        raise Untraceable(f"it calls numpy.{name}")
    # Each draw of a cluster must get a label of its own, which only whole resamples give.
    if rows.source.clusters is not None and rows.look(
        rows.source.lie_apart, Traced(x.node, (1,), rows)
    ):
        raise Untraceable(f"it calls numpy.{name} on the clusters' own labels")
    return rows


def _are_few_and_common(values: Host) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return 0 < len(counts) <= _MOST_LISTED and counts.min() >= _LEAST_ROWS


@handles(np.unique)
def unique(x: Traced | Text) -> Host:
    """The data's own labels, as long as every resample has them all."""
    coded = x.coded if isinstance(x, Text) else x
    rows = _rows_to_count(coded, "unique")
    if not rows.look(_are_few_and_common, coded):
        raise Untraceable("it calls numpy.unique on values that are many, or rare")
    labels = classes(x)
    rows.expect((per_class(x, labels) > 0).all(), "a class is missing from some")
    return np.array(labels, None if isinstance(x, Text) else x.dtype)


@handles(np.bincount)
def bincount(x: Traced, weights: Any = None, minlength: int = 0) -> Traced:
    rows = _rows_to_count(x, "bincount")
    size = max(int(max(classes(x), default=0)) + 1, minlength)
    if size > _MOST_CELLS // rows.length:
        raise Untraceable(f"it counts in {size:,} bins, whose sums would not fit in memory")
    if size > minlength:
        rows.expect((x == size - 1).sum() > 0, "its bincount is shorter on some")
    totals = per_class(x, list(range(size)), weights)
    return totals.astype(I64) if weights is None else totals


def agreement(
    y_true: Any,
    y_pred: Any,
    recall_share: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Array = None,
    zero_division: Any = 0.0,
) -> Array:
    """Hits over a blend of the true and the predicted counts, averaged as scikit-learn does.

    That is precision at a `recall_share` of 0, recall at 1, and F1 halfway.
    """
    fallback = 0.0 if isinstance(zero_division, str) else float(zero_division)
    listed = labels is not None
    if average == "binary":
        labels = [pos_label]
    else:
        labels = np.asarray(labels).tolist() if listed else classes(y_true, y_pred)
    hit = (y_true == y_pred).astype(F64)
    hits = per_class(y_true, labels, hit if sample_weight is None else hit * sample_weight)
    true, predicted = (per_class(y, labels, sample_weight) for y in (y_true, y_pred))
    if average in ("binary", "micro"):
        hits, true, predicted = hits.sum(), true.sum(), predicted.sum()
    blend = recall_share * true + (1 - recall_share) * predicted
    scores = np.where(blend != 0, hits / np.where(blend != 0, blend, 1.0), fallback)
    if average in ("binary", "micro"):
        return scores
    counted = scores == scores
    if not listed:  # a class that a resample lacks has no score
        present = per_class(y_true, labels) + per_class(y_pred, labels) > 0
        counted = counted & present
        if average is None:
            expect(y_true, present.all(), "a class is missing from some")
    if average is None:
        return scores
    weights = counted.astype(F64)
    if average == "weighted":
        weights = np.where((weights * true).sum() != 0, weights * true, weights)
    return (np.where(counted, scores, 0.0) * weights).sum() / weights.sum()
