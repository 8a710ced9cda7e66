"""Estimates as rows, each a mark with its interval."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._stats.result import Result
from .series import label_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 60


class Row(NamedTuple):
    label: str
    value: float
    low: float
    high: float


def results_in(result: Any, labels: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Result]]:
    """The results in dicts of any depth, each with the keys that lead to it."""
    if isinstance(result, Result):
        return [(labels, result)]
    if not isinstance(result, Mapping) or not result:
        raise TypeError(
            f"plot.intervals() takes an mcxp result or a dict of them, not {type(result).__name__}"
        )
    return [
        found
        for key, part in result.items()
        for found in results_in(part, labels + (key if isinstance(key, tuple) else (key,)))
    ]


def rows_of(labels: tuple[Any, ...], result: Result) -> list[Row]:
    rows, numbers = [], result._columns()
    for record in result._records(range(min(np.size(result.value), MAX_ROWS))):
        own = [f"{k} = {label_of(x)}" for k, x in record.items() if k not in numbers]
        label = ", ".join([*map(label_of, labels), *own]) or "estimate"
        rows.append(Row(label, record["value"], record["low"], record["high"]))
    return rows


def name_rows(ax: Axes, labels: list[str]) -> None:
    """The first row goes on top."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def draw_rows(ax: Axes, rows: list[Row], colour: str) -> None:
    y, (value, low, high) = np.arange(len(rows)), np.array([row[1:] for row in rows], float).T
    ends = np.concatenate([value, low, high])
    ax.update_datalim([(x, 0) for x in ends[np.isfinite(ends)]])
    ax.plot(value, y, "o", color=colour)
    limits = ax.get_xlim()  # an unbounded interval runs to the edge of the picture
    ax.hlines(y, *np.clip([low, high], *limits), color=colour)
    ax.set_xlim(limits)
    name_rows(ax, [row.label for row in rows])
