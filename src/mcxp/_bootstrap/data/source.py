"""Find in a user's `data` the arrays that the statistic takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..._messages import show
from ..._statistic import Signature
from .columns import is_sequence, refuse_sparse
from .labels import names_in


class Source(NamedTuple):
    """The arrays that the statistic takes, by ``names`` or else by position.

    ``titles`` say what messages call them.
    """

    arrays: list[Any]
    titles: list[str]
    names: list[str] | None
    frame: dict[Any, Any] | None

    @property
    def as_matrix(self) -> bool:
        """Whether a frame's columns go to the statistic as one array."""
        return self.frame is not None and self.names is None


def _frame(data: Any) -> dict[Any, Any] | None:
    if isinstance(data, Mapping):
        return dict(data)
    names = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", None)
    if names is None:
        return None
    if len(set(names)) < len(names):
        raise ValueError(f"data has repeated column names in {show(list(names))}; rename them")
    return {name: data[name] for name in names}


def source(data: Any, signature: Signature, labels: Iterable[Any]) -> Source:
    """`labels` are the arguments such as `strata`, whose columns are not data."""
    refuse_sparse("data", data)
    if (frame := _frame(data)) is None:
        several = isinstance(data, tuple | list) and len(data) and is_sequence(data[0])
        arrays = list(data) if several else [data]
        titles = [f"data[{k}]" for k in range(len(arrays))] if len(arrays) > 1 else ["data"]
        return Source(arrays, titles, None, None)
    labelling = {name for value in labels for name in names_in(value, frame)}
    others = [name for name in frame if name not in labelling]
    if not others:
        raise ValueError(f"data has no column to resample, only {list(frame)}; add one")
    taken = signature.columns(list(frame), others)
    chosen = taken or others
    return Source(
        [frame[name] for name in chosen], [f"column {name!r}" for name in chosen], taken, frame
    )


@contextmanager
def explained(found: Source) -> Iterator[None]:
    """Add the likely cause to an error, if the statistic may have expected the frame itself."""
    try:
        yield
    except (AttributeError, IndexError, TypeError) as error:
        if found.as_matrix:
            error.add_note(
                f"The statistic names none of the columns {show(list(found.frame or ()))}, "
                "so it gets them all as one array, not as a frame. Name its parameters after the "
                "columns that it needs, as in lambda price, size: ..."
            )
        raise


def check_arguments(found: Source, signature: Signature) -> None:
    if found.frame is None and len(found.arrays) > max(signature.arrays, 1):
        raise TypeError(
            f"data has {len(found.arrays)} samples, but the statistic takes {signature.arrays}; "
            "give one with a parameter for each, such as lambda a, b: a.mean() - b.mean(), or "
            "for one table pass np.array(rows)"
        )
