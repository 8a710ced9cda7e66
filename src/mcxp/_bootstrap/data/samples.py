"""From a user's `data`, `strata` and `clusters` to clean samples with their designs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._fusion import Array
from ..._messages import arg, say, show
from .columns import Column, codes, read, read_labels, text_error
from .design import Design
from .source import Source, is_sequence

_MAX_ROWS = 2**31 - 1


class Sample(NamedTuple):
    """Columns that are resampled together."""

    columns: list[Array]
    design: Design
    omitted: int = 0  # rows


class Scheme(NamedTuple):
    """The arguments that say how the data are resampled. ``block`` is 0 for no blocks."""

    paired: bool | None
    axis: int
    strata: Any
    clusters: Any
    block: int


def _is_paired(columns: list[Column], paired: bool | None, in_frame: bool) -> bool:
    lengths = [len(column.values) for column in columns]
    equal = len(set(lengths)) == 1
    if len(columns) == 1 or (paired is None and in_frame):
        paired = True
    if paired is None and equal:
        raise ValueError(
            say(
                f"data has {len(columns)} samples of equal length; say ",
                arg("paired", True),
                " if their rows belong together, or ",
                arg("paired", False),
                " if they are independent (for one table, pass np.array(rows))",
            )
        )
    if paired and not equal:
        raise ValueError(
            say(
                f"paired data must have equal lengths, not {show(lengths)}; ",
                "for independent samples say ",
                arg("paired", False),
            )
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
            raise ValueError(say(arg(name, value), f" is not a column; {found}"))
        value = frame[value]
    if value is None:
        return [None] * samples
    each = isinstance(value, tuple | list) and len(value) == samples
    if each and all(x is None or is_sequence(x) for x in value):
        return list(value)
    if samples > 1:
        raise ValueError(
            say(
                arg(name),
                " must be a tuple with labels (or None) for each of the ",
                f"{samples} unpaired samples",
            )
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
                        say(
                            f"{column.name} has {where.sum():,} {kind} "
                            f"value{'s' * int(where.sum() > 1)}, the first in row "
                            f"{gaps[-1].argmax()}; fill them in, or drop their rows with ",
                            arg("nan_policy", "omit"),
                        )
                    )
    return ~np.any(gaps, axis=0) if gaps else slice(None)


def read_samples(found: Source, scheme: Scheme, omit: bool) -> list[Sample]:
    paired, axis, strata, clusters, block = scheme
    if block and (strata is not None or clusters is not None):
        raise ValueError(
            say(
                arg("block_length", block),
                " cannot be combined with ",
                arg("strata"),
                " or ",
                arg("clusters"),
                "; give one design",
            )
        )
    columns = [read(title, x, axis) for title, x in zip(found.titles, found.arrays, strict=True)]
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
        result.append(
            Sample(arrays, Design.of(rows, stratum, cluster, block), len(group[0].values) - rows)
        )
    return result
