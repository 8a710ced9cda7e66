"""A column of text as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import numpy as np

from .._fusion import Array
from .messages import CommandError, complain
from .table import Table

MARKS = {"point": ".", "comma": ","}
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")
_CHOOSE = "give --decimal point or --decimal comma"


def _reading(mark: str) -> str:
    """SQL for the number in `cell` if its decimal mark is `mark`, and NaN if there is none."""
    gap = rf"[{'.,'.replace(mark, '')}\p{{Z}}’'']"
    grouped = rf"[1-9]\d{{0,2}}({gap}\d{{3}})+"
    pattern = rf"[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    digits = f"replace(regexp_replace(cell, '{gap}', '', 'g'), ',', '.')"
    return f"""
        CASE WHEN regexp_full_match(cell, '{pattern}')
        THEN coalesce(try_cast({digits} AS DOUBLE), 'nan')
        ELSE 'nan'::DOUBLE END"""


def read(table: Table, decimal: str | None) -> tuple[Array, Array]:
    """Each row's number in the file, and its value, which is NaN where it is missing."""
    found = table.database.sql(
        rf"""
        SELECT place, {_reading(".")} AS point, {_reading(",")} AS comma,
            lower(cell) IN {MISSING!r} AS missing,
            CASE lower(cell) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE -1 END AS truth,
            regexp_matches(cell, '[.,]') AS marked
        FROM (
            SELECT place, replace(trim("column", ' ' || chr(9) || chr(160)), '−', '-') AS cell
            FROM cells
        )
        ORDER BY place
        """
    ).fetchnumpy()
    rows, missing = found["place"], found["missing"]
    if ((found["truth"] >= 0) | missing).all():
        return rows, np.where(missing, np.nan, found["truth"])
    fits = {name: np.isfinite(found[name]) | missing for name in MARKS}
    if not (readable := fits["point"] | fits["comma"]).all():
        raise CommandError(
            f"{table.value_in(rows[~readable][0])} is not a finite number; correct or delete it"
        )
    mark = table.decimal or decimal or _settle(table, found, fits)
    if not fits[mark].all():
        raise CommandError(
            f"{table.value_in(rows[~fits[mark]][0])} is not a number with a decimal {mark}; "
            "write the whole column one way"
        )
    return rows, found[mark]


def _settle(table: Table, found: dict[str, Array], fits: dict[str, Array]) -> str:
    """The decimal mark that the column shows."""
    if not all(fit.all() for fit in fits.values()):
        return max(MARKS, key=lambda name: fits[name].sum())
    marked, present = found["marked"], ~found["missing"]
    if not marked.any():
        return "point"
    # Every mark has three digits after it, so it may as well separate thousands.
    commas = abs(found["point"]) > abs(found["comma"])
    if not commas.any() and table.separator == ",":  # where commas part cells, points are decimal
        return "point"
    cell = table.value_in(found["place"][commas if commas.any() else marked][0])
    if commas.any() or (present & ~marked).any():
        raise CommandError(f"{cell} may have decimals or thousands; {_CHOOSE}")
    complain("warning", f"{cell} is read with a decimal point; if not so, give --decimal comma")
    return "point"
