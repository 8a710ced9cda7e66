"""Statistics of ranks and classes, which `mcxp.bootstrap` resamples without sorting again.

Each works on plain arrays, as a statistic by itself, and inside a statistic of your own. Arguments
come in scikit-learn's and SciPy's order.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._backends import to_host, unmasked
from ._fusion import Array, Traced
from ._messages import arg, say
from ._statistic.counted import Pairs, Precisions, Rank, RankCorrelation
from ._statistic.facade import bare
from ._statistic.labels import agreement, classes, is_traced
from ._statistic.stored import StoredRows, along
from ._statistic.windows import Trimmed

__all__ = ["average_precision", "f1", "gini", "roc_auc", "spearman", "trimmed_mean"]

_PAIRS = Rank(Pairs, size=3)
_AVERAGES = ("binary", "micro", "macro", "weighted", None)


def _columns(*labelled: str, **given: Any) -> list[Any]:
    """One-dimensional arrays of one length, which hold numbers unless they are `labelled`."""
    given = {name: bare(x) for name, x in given.items()}
    if any(map(is_traced, given.values())):
        return list(given.values())
    columns = {name: to_host(unmasked(x)) for name, x in given.items() if x is not None}
    for name, x in columns.items():
        if x.ndim != 1 or not len(x):
            raise ValueError(f"{name} has the shape {x.shape}; give one value for each row")
        if name not in labelled and x.dtype.kind not in "biuf":
            raise TypeError(f"{name} holds values of type {x.dtype}; give numbers")
        if name in labelled and (x != x).any():
            raise ValueError(
                f"{name} has a missing label in row {(x != x).argmax()}; drop that row"
            )
        if name.endswith(("weight", "weights")) and (x < 0).any():
            raise ValueError(f"{name} has the value {x.min()}; weights cannot be negative")
    if len({len(x) for x in columns.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(x):,}" for name, x in columns.items())
        raise ValueError(f"the rows must pair up, but {lengths}")
    return [columns.get(name) for name in given]


def _ranked(rank: Rank, *operands: Array) -> Array:
    if isinstance(operands[0], Traced):
        return StoredRows.of(operands[0], "rank").ranked(rank, operands)
    rows = np.array(operands, float).T
    return np.full(rank.size, np.nan) if np.isnan(rows).any() else rank.of(rows)


def _result(value: Array) -> Any:
    return value if is_traced(value) or np.ndim(value) else float(value)


def _sides(positive: Array, weight: Array) -> tuple[Array, Array]:
    """Each row's weight as a positive and as a negative."""
    weight = 1.0 if weight is None else weight.astype(float)
    return np.where(positive, weight, 0.0), np.where(positive, 0.0, weight)


def _two_classes(*columns: Any, pos_label: Any = None, remedy: str = "") -> list[Any]:
    found = classes(*columns)
    if len(found) > 2:
        raise ValueError(
            f"the labels have {len(found):,} classes, not 2; {remedy}"
            "compare them with one class, as in y_true == label"
        )
    if pos_label is not None and len(found) == 2 and pos_label not in found:
        raise ValueError(say(arg("pos_label", pos_label), f" must be one of the labels {found}"))
    return found


def roc_auc(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> Any:
    """The area under the ROC curve, or NaN if there is only one class.

    The larger of the two labels is the positive class, and tied scores count half.

    Examples
    --------
    >>> roc_auc([0, 0, 1, 1], [0.2, 0.5, 0.5, 0.9])
    0.875
    """
    y, score, weight = _columns(
        "y_true", y_true=y_true, y_score=y_score, sample_weight=sample_weight
    )
    positive, negative = _sides(y == _two_classes(y)[-1], weight)
    with np.errstate(invalid="ignore"):
        pairs, positives, negatives = _ranked(_PAIRS, score, positive, negative)
        return _result(pairs / (positives * negatives))


def average_precision(
    y_true: Any, y_score: Any, *, pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    """The mean precision at the positives' own scores, or 0 if there is no positive.

    Examples
    --------
    >>> round(average_precision([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]), 4)
    0.8333
    """
    y, score, weight = _columns(
        "y_true", y_true=y_true, y_score=y_score, sample_weight=sample_weight
    )
    _two_classes(y, pos_label=pos_label)
    positive, negative = _sides(y == pos_label, weight)
    total = positive.sum()
    (precisions,) = _ranked(Rank(Precisions), -score.astype(float), positive, negative)
    return _result(precisions / np.where(total > 0, total, 1.0))


def f1(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: float = 0.0,
) -> Any:
    """The harmonic mean of precision and recall. Labels may be numbers or text.

    Parameters
    ----------
    labels : list, optional
        The classes to score, unless `average` is "binary". By default, all that occur.
    pos_label
        The class to score if `average` is "binary".
    average : {"binary", "micro", "macro", "weighted", None}
        How the classes' scores are combined. None gives each one's.
    zero_division : float
        The score of a class that is neither present nor predicted.

    Examples
    --------
    >>> f1(["cat", "dog", "dog", "dog"], ["dog", "dog", "cat", "cat"], pos_label="dog")
    0.4
    """
    if average not in _AVERAGES:
        raise ValueError(say(arg("average", average), f" must be one of {_AVERAGES}"))
    true, predicted, weight = _columns(
        "y_true", "y_pred", y_true=y_true, y_pred=y_pred, sample_weight=sample_weight
    )
    if not is_traced(true):
        if (true.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
            raise TypeError("one of y_true and y_pred holds numbers and the other text")
        if predicted.dtype.kind == "f" and (fractional := predicted % 1 != 0).any():
            raise ValueError(
                f"y_pred has the value {predicted[fractional][0]}, which is no label; "
                "turn scores into classes, as in y_pred > 0.5"
            )
        if average == "binary":
            _two_classes(true, predicted, pos_label=pos_label, remedy='give average="macro", or ')
    with np.errstate(invalid="ignore"):
        return _result(
            agreement(true, predicted, 0.5, labels, pos_label, average, weight, zero_division)
        )


def spearman(a: Any, b: Any) -> Any:
    """The correlation of two columns' ranks. Ties share their mean rank.

    Examples
    --------
    >>> spearman([1, 2, 3, 4], [10, 30, 20, 90])
    0.8
    """
    a, b = _columns(a=a, b=b)
    return _result(_ranked(Rank(RankCorrelation), a, b, np.ones_like(a))[0])


def trimmed_mean(a: Any, proportiontocut: float = 0.1, axis: int | None = 0) -> Any:
    """The mean without the ``int(proportiontocut * n)`` least and greatest values.

    Examples
    --------
    >>> trimmed_mean([1, 2, 3, 4, 1000], 0.2)
    3.0
    """
    if not 0 <= proportiontocut < 0.5:
        raise ValueError(
            say(arg("proportiontocut", proportiontocut), " must be from 0 to below 0.5")
        )
    if isinstance(a := bare(a), Traced):
        return along(a, axis, Rank(Trimmed, (proportiontocut, proportiontocut, False)))
    if (a := to_host(unmasked(a))).dtype.kind not in "biuf" or not a.size:
        raise ValueError(f"a holds {a.size:,} values of type {a.dtype}; give some numbers")
    ordered = np.sort(a.ravel() if axis is None else np.moveaxis(a, axis, -1)).astype(float)
    cut = int(proportiontocut * (n := ordered.shape[-1]))
    means = ordered[..., cut : n - cut].mean(axis=-1)
    return _result(np.where(np.isnan(ordered[..., -1]), np.nan, means))


def gini(x: Any, *, weights: Any = None) -> Any:
    """Gini's coefficient: the mean distance between two values, over twice their mean.

    Each value is also paired with itself, so that n values reach at most (n - 1) / n.

    Examples
    --------
    >>> gini([0, 0, 0, 12])
    0.75
    """
    x, weights = _columns(x=x, weights=weights)
    x = x.astype(float)
    weights = np.ones_like(x) if weights is None else weights.astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs, total, count = _ranked(_PAIRS, x, weights * x, weights)
        return _result(2 * pairs / (count * total) - 1)
