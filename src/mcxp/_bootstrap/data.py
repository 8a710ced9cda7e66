"""From a user's `data`, `strata` and `clusters` to clean samples with their designs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .columns import Column, codes, read, read_labels
from .design import Design
from .statistic import Signature

_MAX_ROWS = 2**31 - 1


class Sample(NamedTuple):
    """Columns that are resampled together."""

    columns: list[Array]
    design: Design


class Source(NamedTuple):
    """The arrays that the statistic takes, by ``names`` or else by position."""

    arrays: list[Any]
    labels: list[str]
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
        raise ValueError(
            f"data has repeated column names in {check.show(list(names))}; rename them"
        )
    return {name: data[name] for name in names}


def source(data: Any, signature: Signature, labels: Sequence[Any]) -> Source:
    """`labels` are the `strata` and `clusters` arguments, whose columns are not data."""
    if (frame := _frame(data)) is None:
        several = isinstance(data, tuple | list) and len(data) and _is_sequence(data[0])
        arrays = list(data) if several else [data]
        names = [f"data[{k}]" for k in range(len(arrays))] if len(arrays) > 1 else ["data"]
        return Source(arrays, names, None, None)
    others = [name for name in frame if not any(isinstance(x, str) and x == name for x in labels)]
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
                f"The statistic names none of the columns {check.show(list(found.frame or ()))}, "
                "so it gets them all as one array, not as a frame. Name its parameters after the "
                "columns that it needs, as in lambda price, size: ..."
            )
        raise


def _is_sequence(x: Any) -> bool:
    return (
        getattr(x, "ndim", 1) > 0 and hasattr(x, "__getitem__") and not isinstance(x, str | bytes)
    )


def _is_paired(columns: list[Column], paired: bool | None, in_frame: bool) -> bool:
    lengths = [len(column.values) for column in columns]
    equal = len(set(lengths)) == 1
    if len(columns) == 1 or (paired is None and in_frame):
        paired = True
    if paired is None and equal:
        raise ValueError(
            f"data has {len(columns)} samples of equal length; say paired=True if their rows "
            "belong together, or paired=False if they are independent (for one table, pass "
            "np.array(rows))"
        )
    if paired and not equal:
        raise ValueError(
            f"paired data must have equal lengths, not {check.show(lengths)}; "
            "for independent samples say paired=False"
        )
    return bool(paired)


def _labels_for(name: str, value: Any, samples: int, frame: dict[Any, Any] | None) -> list[Any]:
    if isinstance(value, str):
        if frame is None or value not in frame:
            found = (
                f"the columns are {list(frame)}"
                if frame
                else "data has no columns, so give the labels"
            )
            raise ValueError(f"{name}={value!r} is not a column; {found}")
        value = frame[value]
    if value is None:
        return [None] * samples
    each = isinstance(value, tuple | list) and len(value) == samples
    if each and all(x is None or _is_sequence(x) for x in value):
        return list(value)
    if samples > 1:
        raise ValueError(
            f"{name} must be a tuple with labels (or None) for each of the {samples} unpaired "
            "samples"
        )
    return [value]


def _complete_rows(columns: list[Column], omit: bool) -> Array | slice:
    gaps = []
    for column in columns:
        for kind, where in (("NaN or missing", column.missing), ("infinite", column.infinite)):
            if where is not None:
                gaps.append(where.reshape(len(where), -1).any(axis=1))
                if not omit:
                    raise ValueError(
                        f"{column.name} has {where.sum():,} {kind} "
                        f"value{'s' * int(where.sum() > 1)}, the first in row "
                        f"{gaps[-1].argmax()}; fill them in, or drop their rows with "
                        "nan_policy='omit'"
                    )
    return ~np.any(gaps, axis=0) if gaps else slice(None)


def samples(
    found: Source,
    paired: bool | None,
    axis: int,
    strata: Any,
    clusters: Any,
    block: int,
    omit: bool,
) -> list[Sample]:
    if block and (strata is not None or clusters is not None):
        raise ValueError(
            f"block_length={block} cannot be combined with strata or clusters; give one design"
        )
    columns = [read(label, x, axis) for label, x in zip(found.labels, found.arrays, strict=True)]
    for column in columns:
        if column.is_text and (len(columns) == 1 or found.as_matrix):
            raise text_error(column.name, column.values)
    groups = (
        [columns]
        if _is_paired(columns, paired, found.frame is not None)
        else [[c] for c in columns]
    )
    labels = [
        _labels_for(*pair, len(groups), found.frame)
        for pair in (("strata", strata), ("clusters", clusters))
    ]
    result = []
    for group, *given in zip(groups, *labels, strict=True):
        tags = [
            None if x is None else read_labels(name, x, len(group[0].values))
            for name, x in zip(("strata", "clusters"), given, strict=True)
        ]
        kept = _complete_rows(group + [tag for tag in tags if tag], omit)
        arrays = [column.values[kept] for column in group]
        rows = len(arrays[0])
        if not 2 <= rows <= _MAX_ROWS or not all(x.size for x in arrays):
            size = (
                "is empty"
                if not all(x.size for x in arrays)
                else f"has {rows:,} usable row{'s' * (rows > 1)}"
            )
            raise ValueError(
                f"{group[0].name} {size}; a bootstrap needs at least 2, and at most {_MAX_ROWS:,}"
            )
        if found.as_matrix and len(arrays) > 1:
            arrays = [np.column_stack(arrays)]
        stratum, cluster = (codes(tag.values[kept]) if tag else None for tag in tags)
        result.append(Sample(arrays, Design.of(rows, stratum, cluster, block)))
    return result


def text_error(name: str, values: Array) -> TypeError:
    row = next((k for k, x in enumerate(values.flat) if not isinstance(x, int | float | None)), 0)
    return TypeError(
        f"{name} holds text or other objects, such as {check.show(values.flat[row])} in row {row}; "
        "convert it to numbers"
    )
