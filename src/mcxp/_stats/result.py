"""What every result has in common."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Array
from . import display


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


def frozen(x: Array) -> Any:
    """A Python number, or an array that cannot be changed."""
    x = np.asarray(x)
    if not x.ndim:
        return x.item()
    x = x.view()
    x.flags.writeable = False
    return x


def plain(x: Any) -> Any:
    """`x` in the types of JSON, where a number that is not finite is None."""
    if isinstance(x, np.ndarray | np.generic):
        x = x.tolist()
    if isinstance(x, ConfidenceInterval):
        x = x._asdict()
    if isinstance(x, Mapping):
        return {str(key): plain(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [plain(value) for value in x]
    if isinstance(x, float):
        return x if math.isfinite(x) else None
    return x if x is None or isinstance(x, int | str) else str(x)


def detail(default: Any = None) -> Any:
    """A field that `to_dict` leaves out."""
    return field(default=default, metadata={"detail": True})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A value with its uncertainty, and how it was computed.

    Attributes
    ----------
    value, standard_error : float or ndarray
    confidence_interval : ConfidenceInterval
        The named pair ``low``, ``high``.
    confidence_level : float
    seed : int
        Pass it as `rng` to repeat the run.
    backend : str
    fused : bool
        Whether the work ran as a compiled kernel. If not, ``why_not_fused`` says why.
    seconds : float
    """

    value: Any
    standard_error: Any
    confidence_interval: ConfidenceInterval
    confidence_level: float
    seed: int
    backend: str
    fused: bool
    why_not_fused: str | None
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """The result without its samples, ready for `json.dumps`."""
        return {f.name: plain(getattr(self, f.name)) for f in fields(self) if not f.metadata}

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each value, ready for a data frame."""
        return self._records(range(np.size(self.value)))

    def _axes(self) -> list[tuple[str, Any]]:
        """The names and labels of the leading axes."""
        return []

    def _columns(self) -> dict[str, Any]:
        low, high = self.confidence_interval
        return {
            "value": self.value,
            "standard_error": self.standard_error,
            "low": low,
            "high": high,
        }

    def _footer(self) -> str:
        return f"seed {self.seed}, {self.backend}, {display.duration(self.seconds)}"

    def _records(self, places: Iterable[int]) -> list[dict[str, Any]]:
        shape, axes, where = np.shape(self.value), self._axes(), np.fromiter(places, int)
        own = shape[len(axes) :]
        axes += [
            (f"index_{k}" if len(own) > 1 else "index", range(size)) for k, size in enumerate(own)
        ]
        numbers = {
            k: np.broadcast_to(x, shape).flat[where].tolist() for k, x in self._columns().items()
        }
        table: dict[str, Any] = {}
        for (name, labels), index in zip(
            axes, np.unravel_index(where, shape or (1,)), strict=False
        ):
            while name in numbers or name in table:  # a sweep over "n" or "sd" keeps its column
                name += "_"
            table[name] = [labels[k] for k in index.tolist()]
        table |= numbers
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def _shown(self) -> tuple[list[dict[str, Any]], int]:
        count = int(np.size(self.value))
        return self._records(display.shown(count)), count

    def _caption(self) -> str:
        return f"{display.percent(self.confidence_level)} intervals; {self._footer()}"

    def __repr__(self) -> str:
        if np.ndim(self.value):
            return f"{display.text_table(*self._shown())}\n{self._caption()}"
        return f"{display.sentence(self.to_records()[0], self.confidence_level)}\n{self._footer()}"

    def _repr_html_(self) -> str:
        return display.html_table(*self._shown(), self._caption())


class Results(dict[Any, Any]):
    """Results, or further dicts of them, by name. ``titles`` head the columns of the keys."""

    titles: Sequence[Any] = ("output",)
    caption: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            ", ".join(map(str, self._labels(key))): result.to_dict() for key, result in self.items()
        }

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each value, with a column for each part of its key."""
        return self._keyed(lambda result: result.to_records())

    def _labels(self, key: Any) -> Sequence[Any]:
        return key if len(self.titles) > 1 else [key]

    def _keyed(self, rows_of: Callable[[Any], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        found = [(key, row) for key, result in self.items() for row in rows_of(result)]
        taken, titles = {name for _, row in found for name in row}, []
        for title in map(str, self.titles):
            while title in taken or title in titles:
                title += "_"
            titles.append(title)
        return [dict(zip(titles, self._labels(key), strict=True)) | row for key, row in found]

    def _shown(self) -> tuple[list[dict[str, Any]], int]:
        rows = self._keyed(lambda result: result._shown()[0])
        return rows, len(rows)

    def _caption(self) -> str:
        doubtful = [one for one in self.values() if not getattr(one, "converged", True)]
        return self.caption or str(next(iter(doubtful or self.values()))._caption())

    def _table(self) -> tuple[list[dict[str, Any]], int, str]:
        return *self._shown(), self._caption()

    def __repr__(self) -> str:
        rows, count, caption = self._table()
        return f"{display.text_table(rows, count)}\n{caption}"

    def _repr_html_(self) -> str:
        return display.html_table(*self._table())


def by_name(names: Iterable[Any], results: Iterable[Any]) -> Any:
    """A single result if its name is None, else `Results`."""
    named = Results(zip(names, results, strict=True))
    return named[None] if list(named) == [None] else named
