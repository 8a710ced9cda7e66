"""A table's cells as clean columns. No row is dropped, and no total counted, without a word."""

from __future__ import annotations

import math
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from . import numbers
from .messages import CommandError, complain, counted, quoted
from .table import Table, ragged


class Labels(NamedTuple):
    """A column's name, its distinct labels in sorted order, and each row's place among them."""

    name: str
    names: list[str]
    codes: Array


class Columns(NamedTuple):
    """``rows`` are the values' row numbers in the file. ``labels`` go by their flag's name."""

    name: str
    values: Array
    rows: Array
    labels: dict[str, Labels]
    dropped: int


def read(table: Table, decimal: str | None, last_row: str | None, drop_missing: bool) -> Columns:
    dropped = 0
    if last_row == "drop" and (last := table.scalar("SELECT max(place) FROM cells")):
        table.database.execute(f"DELETE FROM cells WHERE place = {last}")
        complain("warning", f"dropped the last row, row {last}")
        dropped = 1
    if uneven := table.scalar("SELECT min(place) FROM cells WHERE ragged"):
        raise CommandError(ragged(uneven))
    rows, values = numbers.read(table, decimal)
    if not rows.size:
        raise CommandError("the file has no rows below its header")
    gaps = {"column": np.isnan(values)}
    if last_row != "keep":
        _check_total(table, rows[~gaps["column"]], values[~gaps["column"]], last_row)
    texts = {role: _texts(table, role) for role in table.names if role != "column"}
    gaps |= {role: text == "" for role, text in texts.items()}
    lost = np.any(list(gaps.values()), axis=0)
    if count := int(lost.sum()):
        first = lost.argmax()
        if not drop_missing:
            name = next(table.names[role] for role, gap in gaps.items() if gap[first])
            raise CommandError(
                f"row {rows[first]}: {quoted(name)} has a missing value; fill it in, or give "
                f"--drop-missing to drop {counted(count, 'such row')}"
            )
        complain(
            "warning",
            f"dropped {counted(count, 'row')} with a missing value, from row {rows[first]} on",
        )
    labels = {role: _labels(table.names[role], text[~lost]) for role, text in texts.items()}
    for column in labels.values():
        _warn_of_doubts(column, rows[~lost])
    return Columns(table.names["column"], values[~lost], rows[~lost], labels, dropped + count)


def _is_sum(last: float, others: Array) -> bool:
    if np.count_nonzero(others) < 2 or not last:  # a rare event's 0, 1, 0, 1 is no total
        return False
    # A spreadsheet adds up before it rounds. Allow for that only where the row stands out.
    rounded = abs(last) > 1.5 * abs(others).max()
    return math.isclose(last, others.sum(), rel_tol=5e-3 if rounded else 1e-9)


def _check_total(table: Table, rows: Array, values: Array, last_row: str | None) -> None:
    if not rows.size:
        return
    named = table.scalar(f"SELECT summary FROM cells WHERE place = {rows[-1]}")
    if named or _is_sum(values[-1], values[:-1]):
        remedy = "delete it" if last_row else "give --last-row drop"
        raise CommandError(
            f"{table.value_in(rows[-1])} looks like the column's total; {remedy} if it is, "
            "or give --last-row keep if it is data"
        )


def _texts(table: Table, role: str) -> Array:
    query = f'SELECT "{role}" FROM cells ORDER BY place'
    cells = table.database.sql(query).fetchnumpy()[role].tolist()
    clean = {cell: unicodedata.normalize("NFC", cell).strip() for cell in set(cells)}
    return np.fromiter(map(clean.__getitem__, cells), object, len(cells))


def _labels(name: str, texts: Array) -> Labels:
    names = sorted(sorted(set(texts)), key=str.casefold)
    with suppress(ValueError):
        names = sorted(names, key=float)  # so that 10 comes after 5
    code = {label: k for k, label in enumerate(names)}
    return Labels(name, names, np.fromiter(map(code.__getitem__, texts), np.intp, len(texts)))


def _warn_of_doubts(labels: Labels, rows: Array) -> None:
    """Labels are taken as they stand: NA may be a region, and ids may differ by case alone."""
    name, folded = quoted(labels.name), [label.casefold() for label in labels.names]
    for code, label in enumerate(folded):
        if label in numbers.MISSING:
            complain(
                "warning",
                f"row {rows[labels.codes == code][0]}: {quoted(labels.names[code])} in {name} is "
                "taken as a label; if it means that one is missing, empty those cells",
            )
    if len(set(folded)) < len(folded):
        complain("warning", f"labels in {name} that differ only in case are kept apart")
