"""From a user's data and labels to clean samples with their designs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._fusion import Array
from ..._messages import arg, say, show
from . import block_length
from .columns import Column, codes, read, text_error
from .design import Design
from .labels import Labels, labels_for
from .source import Source

_MAX_ROWS = 2**31 - 1


class Sample(NamedTuple):
    """Columns that are resampled together."""

    columns: list[Array]
    design: Design
    omitted: int = 0  # rows


class Scheme(NamedTuple):
    """The arguments that say how the data are split and resampled. ``block`` is 0 for no blocks."""

    paired: bool | None
    axis: int
    strata: Any
    clusters: Any
    block: int | Literal["auto"]
    stationary: bool = False
    by: Any = None
    compare: Any = None

    @property
    def labels(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ("strata", "clusters", "by", "compare")}


class Table(NamedTuple):
    """Columns whose rows belong together, as they were given. Samples are cut from it."""

    columns: list[Column]
    complete: Array | None  # whether each row is, unless all are
    as_matrix: bool
    scheme: Scheme
    strata: Array | None
    clusters: Array | None
    by: Labels | None
    compare: Labels | None

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    def usable(self, rows: Array) -> Array:
        return rows if self.complete is None else rows[self.complete[rows]]

    def units(self, rows: Array) -> int:
        rows = self.usable(rows)
        return len(rows if self.clusters is None else np.unique(self.clusters[rows]))

    def sample(self, rows: Array | None = None) -> Sample:
        """The complete ones of `rows`, or of all."""
        every = slice(None) if self.complete is None else self.complete
        kept = every if rows is None else self.usable(rows)
        arrays = [column.values[kept] for column in self.columns]
        _check_size(self.columns[0].name, arrays)
        count = len(arrays[0])
        if self.as_matrix and len(arrays) > 1:
            arrays = [np.column_stack(arrays)]
        strata, clusters = (
            x if x is None or isinstance(kept, slice) else codes(x[kept])
            for x in (self.strata, self.clusters)
        )
        block, stationary = self.scheme.block, self.scheme.stationary
        if block == "auto":
            block = block_length.for_columns(arrays, stationary)
        design = Design.of(count, strata, clusters, block)
        if stationary and design.block:
            design = replace(design, stationary=True)
        return Sample(arrays, design, (self.rows if rows is None else len(rows)) - count)


def _check_size(name: str, arrays: list[Array]) -> None:
    rows, empty = len(arrays[0]), not all(x.size for x in arrays)
    if empty or not 2 <= rows <= _MAX_ROWS:
        size = "is empty" if empty else f"has {rows:,} usable row{'s' * (rows > 1)}"
        raise ValueError(f"{name} {size}; a bootstrap needs at least 2, and at most {_MAX_ROWS:,}")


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


def _complete_rows(columns: list[Column], omit: bool) -> Array | None:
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
    return ~np.any(gaps, axis=0) if gaps else None


def read_tables(found: Source, scheme: Scheme, omit: bool) -> list[Table]:
    """One table, or one for each unpaired sample."""
    paired, axis, strata, clusters, block, *_ = scheme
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
        if column.is_text and (found.as_matrix or (found.numeric and len(columns) == 1)):
            raise text_error(column.name, column.values)
    groups = found.split(columns)
    if _is_paired([group[0] for group in groups], paired, found.frame is not None):
        groups = [columns]
    lengths = [len(group[0].values) for group in groups]
    labels = [labels_for(*pair, lengths, found.frame) for pair in scheme.labels.items()]
    tables = []
    for group, *tags in zip(groups, *labels, strict=True):
        complete = _complete_rows(group + [x for tag in tags if tag for x in tag.columns], omit)
        _check_size(group[0].name, [column.values for column in group])
        stratum, cluster = (tag and tag.codes(slice(None)) for tag in tags[:2])
        tables.append(Table(group, complete, found.as_matrix, scheme, stratum, cluster, *tags[2:]))
    return tables
