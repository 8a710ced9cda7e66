"""The statistics that --statistic names, in NumPy's functions so that they can be traced."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .messages import quoted

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda x, axis: np.std(x, axis=axis, ddof=1),
    "var": lambda x, axis: np.var(x, axis=axis, ddof=1),
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
}
_SYNONYMS = {"average": "mean", "std": "sd", "variance": "var", "p0": "min", "p100": "max"}
CHOICES = f"{', '.join(_FUNCTIONS)}, or a percentile such as p95 or p99.9"


class Statistic(NamedTuple):
    name: str
    function: Callable[..., Array]


#: Of a table of two columns, rows first.
RATIO = Statistic("ratio", lambda x: x[:, 0].sum() / x[:, 1].sum())


def ratio(text: str) -> list[str]:
    names = text.split(" / " if " / " in text else "/")
    if len(names) != 2 or not all(names):
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is not two columns, such as clicks/views; "
            "if a name holds a slash, part them with spaces, as in 'km/h / cost'"
        )
    return names


def statistic(text: str) -> Statistic:
    name = _SYNONYMS.get(text.lower(), text.lower())
    if name in _FUNCTIONS:
        return Statistic(name, _FUNCTIONS[name])
    if re.fullmatch(r"p\d{1,2}(\.\d+)?", name):
        q = float(Decimal(name[1:]) / 100)
        return Statistic(name, lambda x, axis: np.quantile(x, q, axis=axis))
    raise argparse.ArgumentTypeError(f"{quoted(text)} is unknown; choose {CHOICES}")
