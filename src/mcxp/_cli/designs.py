"""From the columns of a file to the arguments of `mcxp.bootstrap`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._fusion import Array
from .messages import CommandError, counted, listed, quoted
from .reading.cells import Labels
from .reading.columns import Columns
from .statistics import RATIO, Statistic


def design(columns: Columns, statistic: Statistic) -> dict[str, Any]:
    values, arms = columns.values, columns.labels.get("compare")
    groups = {role: labels.codes for role, labels in columns.labels.items() if role != "compare"}
    calling = {"vectorized": False} if statistic is RATIO else {}
    _check_nested(columns)
    if arms is None:
        _check_size(columns, slice(None), f"column {quoted(columns.names[0])}")
        return {"data": values, "statistic": statistic.function, **calling, **groups}
    if len(arms.names) != 2:
        raise CommandError(
            f"--compare needs exactly 2 labels, but column {quoted(arms.name)} has "
            f"{len(arms.names):,}: {listed(arms.names, 6)}"
        )
    sides = [arms.codes == k for k in range(2)]
    for side, name in zip(sides, arms.names, strict=True):
        _check_size(columns, side, f"arm {quoted(name)}")
    if shares_clusters(columns):
        return {
            "data": (values, arms.codes),
            "statistic": statistic.between_rows,
            "paired": True,
            "nan_policy": "omit",
            **groups,
        }
    return {
        "data": tuple(values[side] for side in sides),
        "statistic": statistic.between_samples,
        "paired": False,
        **calling,
        **{role: tuple(codes[side] for side in sides) for role, codes in groups.items()},
    }


def shares_clusters(columns: Columns) -> bool:
    """Whether a cluster has rows in both arms, which are then not independent."""
    return _strays(columns.labels.get("clusters"), columns.labels.get("compare")).size > 0


def _strays(clusters: Labels | None, groups: Labels | None) -> Array:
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


def _check_size(columns: Columns, rows: Array | slice, what: str) -> None:
    clusters = columns.labels.get("clusters")
    size = len(np.unique(clusters.codes[rows]) if clusters else columns.values[rows])
    if size < 2:
        unit = "cluster" if clusters else "value"
        raise CommandError(f"{what} has {counted(size, unit)}; a bootstrap needs at least 2")
    if columns.values.ndim > 1 and not columns.values[rows, 1].sum():
        name = quoted(columns.names[1])
        raise CommandError(f"the ratio is undefined for {what}, since {name} adds up to zero")
