"""Faults of a file's design that are best named by its rows and columns."""

from __future__ import annotations

import numpy as np

from .._bootstrap.data.labels import Coded
from .._fusion import Array
from .messages import CommandError, counted, quoted
from .reading.columns import Columns


def check(columns: Columns) -> None:
    _check_nested(columns)
    _check_size(columns)


def shares_clusters(columns: Columns) -> bool:
    """Whether a cluster has rows in both arms, which are then not independent."""
    return _strays(columns.labels.get("clusters"), columns.labels.get("compare")).size > 0


def _strays(clusters: Coded | None, groups: Coded | None) -> Array:
    """The places of rows that lie in another group than their cluster's first row."""
    if clusters is None or groups is None:
        return np.empty(0, int)
    first = np.unique(clusters.codes, return_index=True)[1]
    return np.flatnonzero(groups.codes[first][clusters.codes] != groups.codes)


def _check_nested(columns: Columns) -> None:
    clusters = columns.labels.get("clusters")
    if clusters and (strays := _strays(clusters, columns.labels.get("strata"))).size:
        raise CommandError(
            f"row {columns.rows[strays[0]]}: cluster "
            f"{quoted(clusters.names[clusters.codes[strays[0]]])} lies in several strata; if its "
            "labels restart in each stratum, make them unique, and otherwise leave out --strata"
        )


def _check_size(columns: Columns) -> None:
    clusters, name = columns.labels.get("clusters"), quoted(columns.names[0])
    if (size := len(clusters.names if clusters else columns.values)) < 2:
        unit = "cluster" if clusters else "value"
        raise CommandError(f"column {name} has {counted(size, unit)}; a bootstrap needs at least 2")
    if columns.values.ndim > 1 and not columns.values[:, 1].sum():
        raise CommandError(
            f"the ratio is undefined, since {quoted(columns.names[1])} adds up to zero"
        )
