"""What scikit-learn's and SciPy's functions mean on traced arrays. Neither is imported.

The real function still runs on the data, which checks its arguments and the value found here.
An option that is missing here ends the recording, and so means whole resamples.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import statistics
from .._fusion import F64, Array, Traced, Untraceable
from .._fusion.stand_ins import OVERRIDES
from .._statistic.counted import Rank
from .._statistic.facade import bare
from .._statistic.labels import agreement, classes, indicators, is_traced
from .._statistic.regression import Unknown
from .._statistic.stored import along
from .._statistic.windows import Trimmed


def _mirror(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def override(*args: Any, **options: Any) -> Any:
            args, options = bare(args), {name: bare(x) for name, x in options.items()}
            traced = any(map(is_traced, (*args, *options.values())))
            return function(*args, **options) if traced else NotImplemented

        OVERRIDES[name] = override
        return function

    return register


def _one_column(*columns: Any) -> None:
    if any(np.ndim(x) != 1 for x in columns if isinstance(x, Traced)):
        raise Untraceable("it scores several outputs for each row")


def _average(values: Traced, weights: Array, normalize: bool = True) -> Traced:
    values = values.astype(F64)
    if not normalize:
        return (values if weights is None else values * weights).sum()
    return np.average(values, weights=weights)


@_mirror("sklearn.roc_auc_score")
def _roc_auc(y_true: Any, y_score: Any, *, average: Any = None, sample_weight: Any = None) -> Any:
    return statistics.roc_auc(y_true, y_score, sample_weight=sample_weight)


@_mirror("sklearn.average_precision_score")
def _average_precision(y_true: Any, y_score: Any, *, average: Any = None, **options: Any) -> Any:
    return statistics.average_precision(y_true, y_score, **options)


def _agreement(recall_share: float, y_true: Any, y_pred: Any, **options: Any) -> Any:
    return agreement(y_true, y_pred, recall_share, **options)


for _name, _share in {"precision": 0.0, "f1": 0.5, "recall": 1.0}.items():
    _mirror(f"sklearn.{_name}_score")(partial(_agreement, _share))


@_mirror("sklearn.fbeta_score")
def _fbeta(y_true: Any, y_pred: Any, *, beta: float, **options: Any) -> Any:
    return agreement(y_true, y_pred, 1 - 1 / (1 + beta**2), **options)


@_mirror("sklearn.accuracy_score")
def _accuracy(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> Any:
    _one_column(y_true, y_pred)
    return _average(y_true == y_pred, sample_weight, normalize)


@_mirror("sklearn.log_loss")
def _log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,  # its name before scikit-learn 1.9
) -> Any:
    chances = y_pred if y_proba is None else y_proba
    if chances.ndim == 1:
        chances = np.stack([1 - chances, chances], axis=1)
    labels = classes(y_true) if labels is None else sorted(np.asarray(labels).tolist())
    own = np.where(indicators(y_true, labels), chances, chances.dtype.type(0)).sum(axis=1)
    eps = np.finfo(own.dtype).eps
    return _average(-np.log(np.clip(own, eps, 1 - eps)), sample_weight, normalize)


def _error(
    power: int,
    root: bool,
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
) -> Any:
    true, predicted = (y[:, None] if y.ndim == 1 else y for y in (y_true, y_pred))
    distance = abs(true.astype(F64) - predicted.astype(F64))
    errors = np.average(distance**power, axis=0, weights=sample_weight)
    errors = np.sqrt(errors) if root else errors
    if not isinstance(multioutput, str):
        return np.average(errors, weights=np.asarray(multioutput, float))
    return errors if multioutput == "raw_values" else errors.mean()


_mirror("sklearn.mean_absolute_error")(partial(_error, 1, False))
_mirror("sklearn.mean_squared_error")(partial(_error, 2, False))
_mirror("sklearn.root_mean_squared_error")(partial(_error, 2, True))


@_mirror("scipy.trim_mean")
def _trim_mean(a: Any, proportiontocut: float, axis: int | None = 0) -> Any:
    return statistics.trimmed_mean(a, proportiontocut, axis)


class _Correlation(NamedTuple):
    statistic: Traced
    pvalue: Unknown

    @property
    def correlation(self) -> Traced:
        return self.statistic


_Correlation.__module__ = "scipy.stats"  # a statistic that returns one of these means its statistic


@_mirror("scipy.spearmanr")
def _spearmanr(a: Any, b: Any = None, axis: int = 0, *, alternative: Any = None) -> _Correlation:
    if b is None and a.dims == (1, 2) and axis == a.axis == 0:
        a, b = a.T
    return _Correlation(statistics.spearman(a, b), Unknown("the p-value of spearmanr"))


class _Winsorised(Unknown):
    def __init__(self, a: Traced, low: float, high: float) -> None:
        super().__init__("winsorised values for more than their mean")
        self._values, self._rank = a, Rank(Trimmed, (low, high, True))

    def mean(self, axis: int | None = None, dtype: None = None, out: None = None) -> Traced:
        return along(self._values, axis, self._rank)


@_mirror("scipy.winsorize")
def _winsorize(a: Any, limits: Any) -> _Winsorised:
    low, high = (limits, limits) if isinstance(limits, float) else (x or 0.0 for x in limits)
    if a.ndim != 1 or not (low >= 0 and high >= 0 and low + high < 1):
        raise Untraceable("it winsorises several columns, or all of one")
    return _Winsorised(a, low, high)
