"""Traced columns that answer as pandas' and Polars' series and frames do.

What is not here raises, so the statistic is then called on real frames.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._fusion import Traced, Untraceable


def is_traced(x: Any) -> bool:
    return type(x).__module__.startswith("mcxp.")


def series(column: Any, library: Any) -> Series:
    if library.is_pyarrow():
        raise Untraceable("it takes Arrow arrays")
    return PolarsSeries(column) if library.is_polars() else Series(column)


def bare(x: Any) -> Any:
    """The traced column behind a series, and anything else as it is."""
    if isinstance(x, list | tuple):
        return type(x)(map(bare, x))
    return x._rows if isinstance(x, Series) else x


def _mask(key: Any) -> Any:
    if type(key := bare(key)) is not Traced or key.dtype != bool:
        raise Untraceable("it picks rows by their place or index")
    return key


class Series:
    """As in pandas."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows

    def _like(self, rows: Any) -> Series:
        return type(self)(rows)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Untraceable(f"it uses a series' {name}")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*bare(args), **options)
        return self._like(result) if method == "__call__" and ufunc is not np.matmul else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return function(*bare(args), **{name: bare(x) for name, x in options.items()})

    def __array__(self, *args: Any, **options: Any) -> Any:
        return np.asarray(self._rows)

    def __bool__(self) -> bool:
        raise Untraceable("it asks whether a series is true")

    def __iter__(self) -> Iterator[Any]:
        raise Untraceable("it loops over a series")

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Series:
        return self._like(self._rows[_mask(key)])

    filter = __getitem__

    @property
    def loc(self) -> Series:
        return self

    @property
    def size(self) -> Any:
        return self._rows.size

    @property
    def shape(self) -> Any:
        return self._rows.shape

    @property
    def values(self) -> Any:
        return self._rows

    def to_numpy(self) -> Any:
        return self._rows

    def count(self) -> Any:
        return (self._rows == self._rows).sum()

    def sum(self) -> Any:
        return self._rows.sum()

    def mean(self) -> Any:
        return self._rows.mean()

    def var(self, *, ddof: int = 1) -> Any:
        return self._rows.var(ddof=ddof)

    def std(self, *, ddof: int = 1) -> Any:
        return self._rows.std(ddof=ddof)

    def sem(self, *, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof=ddof) / self.count())

    def min(self) -> Any:
        return self._rows.min()

    def max(self) -> Any:
        return self._rows.max()

    def median(self) -> Any:
        return np.median(self._rows)

    def quantile(self, q: Any = 0.5, interpolation: str = "linear") -> Any:
        if interpolation != "linear":
            raise Untraceable(f"it takes a quantile by the rule {interpolation!r}")
        if np.ndim(q):
            return Labelled({level: np.quantile(self._rows, level) for level in q})
        return np.quantile(self._rows, q)

    def cov(self, other: Series) -> Any:
        return np.cov(self._rows, other._rows)[0, 1]

    def corr(self, other: Series) -> Any:
        return np.corrcoef(self._rows, other._rows)[0, 1]

    def astype(self, dtype: Any) -> Series:
        return self._like(self._rows.astype(dtype))

    def clip(self, lower: Any = None, upper: Any = None) -> Series:
        return self._like(np.clip(self._rows, bare(lower), bare(upper)))

    def where(self, cond: Any, other: Any) -> Series:
        return self._like(np.where(_mask(cond), self._rows, bare(other)))

    def between(self, left: Any, right: Any) -> Series:
        return self._like((self._rows >= bare(left)) & (self._rows <= bare(right)))

    def isin(self, values: Any) -> Series:
        first, *others = (self._rows == x for x in values)
        for other in others:
            first = first | other
        return self._like(first)

    def dropna(self) -> Series:
        return self  # rows with gaps never get here


def _forward(name: str, reflected: bool = False) -> Callable[..., Series]:
    function = getattr(operator, f"__{name}__")

    def method(self: Series, *others: Any) -> Series:
        operands = bare((self, *others))
        return self._like(function(*(operands[::-1] if reflected else operands)))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Series, f"__r{_name}__", _forward(_name, reflected=True))
    setattr(Series, f"__{_name}__", _forward(_name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(Series, f"__{_name}__", _forward(_name))
for _name in ("add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne", "abs"):
    setattr(Series, _name, _forward(_name))


class PolarsSeries(Series):
    len, is_in, is_between, drop_nulls = Series.count, Series.isin, Series.between, Series.dropna

    def quantile(self, q: Any = 0.5, interpolation: str = "nearest") -> Any:
        return super().quantile(float(q), interpolation)


class Labelled:
    """A pandas series of results, such as each group's mean."""

    def __init__(self, by_label: dict[Any, Any]) -> None:
        self.by_label = self.loc = by_label
        self.iloc = list(by_label.values())

    def __getitem__(self, label: Any) -> Any:
        return self.by_label[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.iloc)


class _Parts:
    """Series by label, on each of which a method is called."""

    def __init__(self, parts: dict[Any, Any]) -> None:
        self._parts = parts

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **options: Labelled(
            {label: getattr(part, name)(*args, **options) for label, part in self._parts.items()}
        )


class _Grouped(_Parts):
    """A frame, or one of its columns, for each label."""

    def __getitem__(self, name: str) -> _Grouped:
        return _Grouped({label: part[name] for label, part in self._parts.items()})

    def __getattr__(self, name: str) -> Any:
        # A sum or a count would be 0 for a label that a resample lacks, where pandas has no entry.
        if name in ("mean", "median", "quantile", "var", "std", "sem"):
            return super().__getattr__(name)
        return self[name]


class Frame:
    def __init__(self, columns: dict[Any, Any]) -> None:
        self._columns = columns

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str | int):
            return self._columns[key]
        if isinstance(key, list):
            return Frame({name: self._columns[name] for name in key})
        if isinstance(key, tuple):
            rows, names = key
            return self[names][_mask(rows)]
        return _Selected(self._columns, _mask(key))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("mean", "median", "var", "std", "sem", "sum", "min", "max"):
            return getattr(_Parts({x: self[x] for x in self._columns}), name)
        if name not in self._columns:
            raise Untraceable(f"it uses a frame's {name}")
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self[next(iter(self._columns))])

    @property
    def loc(self) -> Frame:
        return self

    def assign(self, **columns: Any) -> Frame:
        new = {name: x(self) if callable(x) else x for name, x in columns.items()}
        return Frame({name: self[name] for name in self._columns} | new)

    def filter(self, mask: Any) -> Any:
        return self[_mask(mask)]

    def groupby(self, name: str, observed: bool = True) -> _Grouped:
        labels = getattr(bare(self[name]), "labels", None)
        if labels is None or len(labels) > 64:
            raise Untraceable("it groups by numbers, or by many labels")
        return _Grouped({label: self[self[name] == label] for label in sorted(labels)})


class _Selected(Frame):
    """Some rows of a frame. A column is cut only when it is used."""

    def __init__(self, columns: dict[Any, Any], mask: Any) -> None:
        super().__init__(columns)
        self._mask = mask

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key)[self._mask]
