"""A result with many values as a few labelled series, one for each colour."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._bootstrap.result import BootstrapResult
from .._fusion import Array
from .._stats.result import Result

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000")


def by_name(result: Any, kind: type[Result], picture: str) -> dict[Any, Any]:
    """The results by name, which is None for a lone one."""
    named = dict(result) if isinstance(result, Mapping) and result else {None: result}
    for one in named.values():
        if not isinstance(one, kind):
            hint = "; use plot.distribution()" * isinstance(one, BootstrapResult)
            raise TypeError(
                f"plot.{picture}() takes an mcxp {kind.__name__} or a dict of them, "
                f"not {type(one).__name__}{hint}"
            )
    return named


def replicates_of(result: Result) -> int:
    return getattr(result, "replicates", None) or 0


def label_of(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


class Series(NamedTuple):
    """What gets one colour. ``where`` picks it from the axes after the replicates'."""

    label: str
    result: Any
    where: tuple[int | slice, ...]

    def pick(self, x: Array) -> Array:
        """This series of `x`, whose first axes are the value's, with replicates first."""
        x = np.asarray(x)
        return (x if replicates_of(self.result) else x[None])[:, *self.where]

    def estimate(self) -> list[Array]:
        return [self.pick(x) for x in (self.result.value, *self.result.confidence_interval)]


def series_of(named: dict[Any, Any], along: int | None = None) -> tuple[list[Series], str]:
    """At most one series a colour, spread evenly, and a note if some are left out."""
    shapes = [list(np.shape(one.value)[bool(replicates_of(one)) :]) for one in named.values()]
    if along is not None:
        for shape in shapes:
            shape[along] = 1
    starts = np.cumsum([0, *map(math.prod, shapes)])
    total, series = int(starts[-1]), []
    for place in np.linspace(0, total - 1, min(total, len(COLOURS))).round().astype(int):
        k = int(np.searchsorted(starts, place, "right")) - 1
        name, result = list(named.items())[k]
        index: list[Any] = [int(i) for i in np.unravel_index(place - starts[k], shapes[k])]
        swept = getattr(result, "sweep", {})
        words = [] if name is None else [str(name)]
        words += [
            f"{key} = {label_of(values[index[axis]])}"
            for axis, (key, values) in enumerate(swept.items())
            if axis != along
        ]
        if own := index[len(swept) :]:
            words.append(f"element {own}")
        if along is not None:
            index[along] = slice(None)
        series.append(Series(", ".join(words), result, tuple(index)))
    return series, f"{len(series)} of {total:,} series" * (len(series) < total)
