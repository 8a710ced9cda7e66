"""Any library's frame as a mapping, whose columns are read only when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..._messages import show


class Frame(Mapping[Any, Any]):
    """Native series by name, from one of Narwhals' frames, perhaps turned ``into`` another kind."""

    def __init__(self, frame: Any, into: str | None = None) -> None:
        import narwhals as nw

        self.source, self.into, self.lazy = frame, into, isinstance(frame, nw.LazyFrame)
        self.names = frame.collect_schema().names() if self.lazy else frame.columns
        self.loaded = None if self.lazy or into else frame
        own = frame.implementation
        collected = own if own.is_pandas_like() or own.is_polars() else nw.Implementation.PYARROW
        self.library = nw.Implementation.from_string(into) if into else collected

    def load(self, names: Sequence[Any]) -> Any:
        """An eager frame with these columns. Two runs of a query may order its rows differently."""
        import narwhals as nw

        if self.loaded is None or not set(names) <= set(self.loaded.columns):
            part = self.source.select(list(dict.fromkeys(names)))
            part = part.collect(self.library) if self.lazy else part
            if self.into:  # a dictionary's order is an accident, and would choose the baseline
                part = part.with_columns(nw.selectors.categorical().cast(nw.String))
                part = nw.from_native(getattr(part, f"to_{self.into}")())
            self.loaded = part
        return self.loaded

    def conversions(self) -> list[Frame]:
        """Arrow's tables have hardly any methods, so a statistic may be meant for another kind."""
        libraries = ("pandas", "polars") if self.library.is_pyarrow() else ()
        return [Frame(self.source, name) for name in libraries if find_spec(name)]

    def __getitem__(self, name: Any) -> Any:
        return self.load([name]).get_column(name).to_native()

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def is_foreign(data: Any) -> bool:
    """Whether it may be a frame or a series, which is worth importing Narwhals to learn."""
    return not (isinstance(data, np.ndarray | list | tuple | range) or hasattr(data, "device"))


def frame_of(data: Any) -> Mapping[Any, Any] | None:
    if isinstance(data, Mapping):
        return dict(data)
    if is_foreign(data):
        import narwhals as nw

        try:
            found = nw.from_native(data, pass_through=True)
        except nw.exceptions.DuplicateError:
            found = None
        if isinstance(found, nw.DataFrame | nw.LazyFrame):
            return Frame(found)
    names = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", None)
    if names is None:
        return None
    if len(set(names)) < len(names):
        raise ValueError(f"data has repeated column names in {show(list(names))}; rename them")
    return {name: data[name] for name in names}
