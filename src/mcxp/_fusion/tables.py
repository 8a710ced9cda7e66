"""Real arrays that traced values can index."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from .traced import Traced, holds_traced


class Table(np.ndarray[Any, Any]):
    """A real array as a `private` function sees it: the same, but traced values can index it."""

    means_ndarray = True  # unlike other subclasses, such as masked arrays

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Traced) or holds_traced(key):
            return Traced.handlers["getitem"](np.asarray(self), key)
        return super().__getitem__(key)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else as_table(array)

    def take(self, indices: Any, *args: Any, **options: Any) -> Any:
        take = Traced.handlers[np.take] if isinstance(indices, Traced) else np.take
        return as_table(take(np.asarray(self), indices, *args, **options))

    def dot(self, *args: Any, **options: Any) -> Any:
        return as_table(np.dot(self, *args, **options))

    def searchsorted(self, *args: Any, **options: Any) -> Any:
        return as_table(np.searchsorted(np.asarray(self), *args, **options))


def as_table(x: Any) -> Any:
    return x.view(Table) if type(x) is np.ndarray else x


@cache
def indexable(kind: Any) -> Any:
    """A subclass of pandas's Series or DataFrame whose arrays can be indexed by traced values."""

    def to_numpy(data: Any, *args: Any, **options: Any) -> Any:
        return as_table(kind.to_numpy(data, *args, **options))

    def dot(data: Any, other: Any) -> Any:
        return data.to_numpy() @ other if isinstance(other, Traced) else kind.dot(data, other)

    values = property(lambda data: as_table(kind.values.__get__(data)))
    members: dict[str, Any] = {"to_numpy": to_numpy, "values": values}
    if kind.__name__ == "Series":
        members["dot"] = dot
    else:
        members["_constructor_sliced"] = indexable(kind._constructor_sliced)
    return type(kind.__name__, (kind,), members)
