"""A traced column of text."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._fusion import Traced, Untraceable


class Text:
    """Each row's place among ``labels``. It can be selected from, and compared with other text."""

    __hash__ = None  # type: ignore[assignment]
    ndim = 1

    def __init__(self, coded: Traced, labels: list[Any]) -> None:
        self.coded, self.labels = coded, labels

    def coded_as(self, labels: list[Any]) -> Traced:
        """Each row's place among other `labels`, or -1."""
        if labels == self.labels:
            return self.coded
        places = {label: k for k, label in enumerate(labels)}
        table = np.array([places.get(x, -1) for x in self.labels])
        every_row = Traced(self.coded.node, self.coded.dims, self.coded.batch)
        return self.coded.like(Traced.handlers[np.take](table, every_row).node)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Text):
            return self.coded == other.coded_as(self.labels)
        if not isinstance(other, str):
            raise Untraceable("it compares a column of text with something else than text")
        return self.coded == (self.labels.index(other) if other in self.labels else -1)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def isin(self, values: Any) -> Traced:
        if not isinstance(values, list | tuple | np.ndarray):
            raise Untraceable("it looks for text in something else than a list")
        wanted = np.ravel(values).tolist()
        if not all(isinstance(x, str) for x in (*wanted, *self.labels)):
            raise Untraceable("it looks for text among other things than text")
        return self.coded_as(wanted) >= 0

    def __getitem__(self, key: Any) -> Text:
        return Text(self.coded[key], self.labels)

    def __len__(self) -> int:
        return len(self.coded)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.coded.shape

    @property
    def size(self) -> Any:
        return self.coded.size

    def __array__(self, *args: Any, **options: Any) -> Any:
        return self.coded.__array__()

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.isin and args[0] is self and options.keys() <= {"invert"}:
            return self.isin(*args[1:]) ^ bool(options.get("invert"))
        if function is np.unique:
            return Traced.handlers[np.unique](*args, **options)
        raise Untraceable(f"it calls {function.__name__} on a column of text")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if ufunc not in (np.equal, np.not_equal) or method != "__call__" or options:
            raise Untraceable(f"it calls {ufunc.__name__} on a column of text")
        other = args[args[0] is self]
        other = other.item() if isinstance(other, np.ndarray) and not other.ndim else other
        return self == other if ufunc is np.equal else self != other
