"""The labels that `strata`, `clusters`, `by` and `compare` give to rows."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._fusion import Array
from ..._messages import arg, say, show
from .columns import Column, codes, is_sequence, read_labels


class Coded(NamedTuple):
    """A column's name, its distinct labels in order, and each row's place among them."""

    name: str
    names: list[str]
    codes: Array

    def at(self, rows: Array) -> Coded:
        used, places = np.unique(self.codes[rows], return_inverse=True)
        return Coded(self.name, [self.names[code] for code in used], places)

    def crossed(self, other: Coded) -> Coded:
        """The combinations that occur. A label that holds a comma is quoted, to keep them apart."""
        used, places = np.unique(self.codes * len(other.names) + other.codes, return_inverse=True)
        last = [repr(name) if "," in name else name for name in other.names]
        pairs = (divmod(code, len(last)) for code in used.tolist())
        names = [f"{self.names[j]}, {last[k]}" for j, k in pairs]
        return Coded(f"{self.name}, {other.name}", names, places)


class Labels(NamedTuple):
    """One or more columns. Rows are alike if they agree in all of them."""

    columns: list[Column]
    titles: list[Any]  # None for a column without a name
    categories: list[list[Any]]  # in the order that a column's type declares, if it does
    coded: bool = False  # whether the values are places among those

    def codes(self, rows: Array | slice) -> Array:
        """0, 1, … in order of first appearance."""
        joint, *others = (codes(column.values[rows]) for column in self.columns)
        for other in others:
            joint = codes(joint * (other.max() + 1) + other)
        return joint

    def split(self, rows: Array) -> dict[tuple[Any, ...], Array]:
        """Each label's share of `rows`, with the labels in order. Rows that lack one are lost."""
        for column in self.columns:
            rows = rows if column.missing is None else rows[~column.missing[rows]]
        if not len(rows):
            return {}
        coded = self.codes(rows)
        order = np.argsort(coded.astype(np.min_scalar_type(coded.max())), kind="stable")
        parts = np.split(rows[order], np.cumsum(np.bincount(coded))[:-1])
        found = {tuple(_plain(x.values[part[0]]) for x in self.columns): part for part in parts}
        if self.coded:
            return {(self.categories[0][k],): found[k,] for (k,) in sorted(found)}
        places = [{label: k for k, label in enumerate(own)} for own in self.categories]
        return {key: found[key] for key in sorted(found, key=lambda x: [*map(_rank, x, places)])}


def _plain(label: Any) -> Any:
    if isinstance(label, np.datetime64 | np.timedelta64) and "ns" in label.dtype.name:
        label = label.astype(f"{label.dtype.kind}8[us]")  # or it would become an integer
    return label.item() if isinstance(label, np.generic) else label


def _rank(label: Any, places: dict[Any, int]) -> tuple[Any, ...]:
    if label in places:
        return 0, places[label]
    if isinstance(label, numbers.Real):
        return 1, label
    return 2, str(label).casefold(), str(label)


def _categories(column: Any) -> list[Any]:
    dtype: Any = getattr(column, "dtype", None)
    return list(dtype.categories) if type(dtype).__name__ in ("CategoricalDtype", "Enum") else []


def names_in(value: Any, columns: Any) -> list[str]:
    """The names of columns that an argument holds, if it holds nothing else."""
    if isinstance(value, str):
        return [value]
    short = isinstance(value, tuple | list) and 0 < len(value) <= len(columns)
    if short and all(isinstance(x, str) for x in value) and any(x in columns for x in value):
        return list(value) if len(set(value)) == len(value) else []
    return []


def _column(role: str, name: str, frame: Mapping[Any, Any] | None) -> Any:
    if not frame:
        raise ValueError(
            say(arg(role, name), " is not a column; data has no columns, so give the labels")
        )
    if name not in frame:
        raise ValueError(
            say(arg(role, name), f" is not a column; the columns are {show(list(frame))}")
        )
    return frame[name]


def _columns(value: Any, rows: int) -> list[Any]:
    if hasattr(value, "columns"):
        return [value[name] for name in value.columns]
    if getattr(value, "ndim", 1) == 2 and value.shape[0] == rows:
        return [value[:, k] for k in range(value.shape[1])]
    several = isinstance(value, tuple | list) and value and all(map(is_sequence, value))
    return list(value) if several else [value]


def _labels(role: str, columns: list[Any], titles: list[Any], rows: int) -> Labels:
    titles = titles or [getattr(x, "name", None) or None for x in columns]
    read = [read_labels(role, x, rows) for x in columns]
    return Labels(read, titles, [_categories(x) for x in columns])


def labels_for(
    role: str, value: Any, lengths: list[int], frame: Mapping[Any, Any] | None
) -> list[Labels | None]:
    """What an argument gives for each sample, which have these `lengths`."""
    if value is None:
        return [None] * len(lengths)
    if isinstance(value, Coded):
        return [Labels([Column(role, value.codes, None)], [value.name], [value.names], True)]
    each = isinstance(value, tuple | list) and len(value) == len(lengths)
    if not (each and all(x is None or is_sequence(x) for x in value)):
        if len(lengths) > 1:
            raise ValueError(
                say(
                    arg(role),
                    " must be a tuple with labels (or None) for each of the ",
                    f"{len(lengths)} unpaired samples",
                )
            )
        if names := names_in(value, frame or ()):
            return [_labels(role, [_column(role, x, frame) for x in names], names, lengths[0])]
        value = [value]
    return [
        None if x is None else _labels(role, _columns(x, rows), [], rows)
        for x, rows in zip(value, lengths, strict=True)
    ]
