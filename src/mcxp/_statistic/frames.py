"""Hand a statistic its columns as the frame or the series that it was written for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends import to_host
from .._fusion import Array
from . import facade


class Kind(NamedTuple):
    """How an array becomes a series of ``library``, which is one of Narwhals' implementations.

    For a type that NumPy lacks, such as categories or dates, ``distinct`` is a native series of
    the values, and ``places`` says where each lies in it.
    """

    library: Any
    name: Any
    distinct: Any = None
    places: dict[Any, int] | None = None

    def series(self, values: Array) -> Any:
        import narwhals as nw

        if self.places is not None:
            places = [self.places.get(x, -1) for x in values.tolist()]
            if -1 not in places:  # as it is where drawn clusters were given new labels
                series = nw.from_native(self.distinct, series_only=True)[np.array(places)]
                return nw.maybe_reset_index(series).alias(self.name)
        series = nw.new_series(self.name, values, backend=self.library)
        gappy = values.dtype.kind == "f" and np.isnan(values).any()
        return series.fill_nan(None) if gappy else series


def taken_apart(native: Any) -> tuple[Any, Kind | None]:
    """What to read a column's values from, and its kind if it is a series."""
    import narwhals as nw

    series = nw.from_native(native, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return native, None
    kind, dtype = Kind(series.implementation, series.name), series.dtype
    if dtype.is_numeric() or dtype.is_nested() or dtype in (nw.Boolean, nw.String, nw.Object):
        return native, kind
    present = series.drop_nulls()
    values = np.full(len(series), None, object)
    values[~series.is_null().to_numpy()] = listed = present.to_list()
    rows = {x: k for k, x in enumerate(listed)}
    distinct = present[np.array([*rows.values()], int)].to_native()
    return values, kind._replace(distinct=distinct, places={x: k for k, x in enumerate(rows)})


class Form(NamedTuple):
    """Each column's kind, or None for an array. With ``names``, they make one frame or dict."""

    kinds: Sequence[Kind | None]
    names: Sequence[Any] | None = None

    def arguments(self, arrays: Sequence[Any]) -> list[Any]:
        pairs = zip(arrays, self.kinds, strict=True)
        first = next((kind for kind in self.kinds if kind), None)
        if first is None or facade.is_traced(arrays[0]):
            columns = [facade.series(x, kind.library) if kind else x for x, kind in pairs]
            if self.names is None:
                return columns
            named = dict(zip(self.names, columns, strict=True))
            return [facade.Frame(named) if first else named]

        import narwhals as nw

        built = [kind.series(to_host(x)).to_native() if kind else x for x, kind in pairs]
        if self.names is None:
            return built
        named = dict(zip(self.names, built, strict=True))
        return [nw.from_dict(named, backend=first.library).to_native()]


class Forms(NamedTuple):
    """One for each of several arguments, whose columns come end to end."""

    forms: Sequence[Form]

    def split(self, columns: Sequence[Any]) -> list[list[Any]]:
        each = iter(columns)
        return [[next(each) for _ in form.kinds] for form in self.forms]

    def arguments(self, arrays: Sequence[Any]) -> list[Any]:
        pairs = zip(self.forms, self.split(arrays), strict=True)
        return [form.arguments(own)[0] for form, own in pairs]


def plain(result: Any) -> Any:
    """A frame library's result as numbers, or as a dict of them if it names its values."""
    library, kind = type(result).__module__.partition(".")[0], type(result).__name__
    if isinstance(result, facade.Labelled):
        return result.by_label
    if library in ("pandas", "cudf") and kind == "Series":
        named = type(result.index).__name__ != "RangeIndex" and result.index.is_unique
        return result.to_dict() if named else result
    if library == "polars" and kind == "DataFrame" and len(result) == 1:
        row = {name: np.nan if x is None else x for name, x in result.row(0, named=True).items()}
        return row if len(row) > 1 else row.popitem()[1]
    if library == "pyarrow" and kind.endswith("Scalar"):
        return result.as_py()
    return result
