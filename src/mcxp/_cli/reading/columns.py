"""A table's cells as clean columns. No row is dropped, and no total counted, without a word."""

import re
import unicodedata
from argparse import Namespace
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._bootstrap.data.labels import Coded
from ..._fusion import Array
from ..messages import CommandError, complain, counted, numbered, quoted
from . import files, numbers, summaries
from .cells import Table, Wanted, factorized
from .layout import MEASURES


class Columns(NamedTuple):
    """A column, or the two of a ratio, and the labels of its rows under their flags' names."""

    names: list[str]
    units: list[str]
    values: Array
    rows: Array
    labels: dict[str, Coded]
    dropped: int


def read(args: Namespace, measures: list[list[str]], wanted: Wanted) -> list[Columns]:
    """The complete rows of each of the `measures`, which are lists of names among `wanted`."""
    table = files.read(args, wanted)
    size, measured = len(table.rows), dict.fromkeys(table.at[x] for m in measures for x in m)
    if args.last_row == "drop" and size:
        complain("warning", f"dropped the last row, row {table.rows[-1]}")
        table = table.without(np.array([-1]))
    if not table.rows.size:
        raise CommandError("the file has no rows below its header")
    found = {k: numbers.read(table, k, args.decimal) for k in measured}
    if (notes := _notes(table, found)).size:
        complain("warning", f"skipped as notes under the table: {numbered(table.rows[notes])}")
        table = table.without(notes)
        found = {k: numbers.read(table, k, args.decimal) for k in measured}
    if args.summary_rows != "keep" and (gone := _summaries(table, found, args)).size:
        table = table.without(gone)
        found = {k: numbers.read(table, k, args.decimal) for k in measured}
    if table.ragged and (ragged := np.intersect1d(table.ragged, table.rows)).size:
        raise CommandError(
            f"row {ragged[0]} has more or fewer cells than the header; mend or delete it, "
            "and put quotes round any cell that holds the separator"
        )
    for column in found.values():
        if column.fault:
            raise CommandError(column.fault)
        if column.doubt:
            complain("warning", column.doubt)
    labels = [(flag, _labels(table, table.at[x])) for flag, x in wanted if flag not in MEASURES]
    chosen = [[(table.at[x], found[table.at[x]]) for x in measure] for measure in measures]
    return [_complete(table, own, labels, size, args.drop_missing) for own in chosen]


def _notes(table: Table, found: dict[int, numbers.Numbers]) -> Array:
    """The last rows, if a blank row sets them off and they have only a first cell of words."""
    valued = np.any([np.isfinite(x.values) for x in found.values()], axis=0)
    places = np.arange(len(valued) - valued[::-1].argmax(), len(valued))
    if not places.size or table.rows[places[0]] == table.rows[places[0] - 1] + 1:
        return places[:0]
    others = [x for k, column in table.cells.items() if k for x in column[places]]
    worded = all(re.search(r"\w\W+[^\W\d]", x) for x in table.cells[0][places])
    return places if worded and not "".join(others).strip() else places[:0]


def _summaries(table: Table, found: dict[int, numbers.Numbers], args: Namespace) -> Array:
    places = np.flatnonzero(summaries.find(table, {k: x.values for k, x in found.items()}))
    last = len(table.rows) - 1
    places = places[places < last] if args.last_row == "keep" else places
    if places.size and args.summary_rows != "drop":
        others = f", and so may {numbered(table.rows[places[1:]])}" * (places.size > 1)
        keep = "--last-row" if places[0] == last else "--summary-rows"
        raise CommandError(
            f"{table.cell(places[0], next(iter(found)))} looks like the column's total or another "
            f"summary{others}; give --summary-rows drop if so, or {keep} keep for data"
        )
    if places.size:
        complain("warning", f"dropped as summaries: {numbered(table.rows[places])}")
    return places


def _complete(
    table: Table,
    own: list[tuple[int, numbers.Numbers]],
    labels: list[tuple[str, Coded]],
    size: int,
    drop: bool,
) -> Columns:
    gaps = {table.names[k]: np.isnan(x.values) for k, x in own}
    gaps |= {x.name: x.codes == x.names.index("") for _, x in labels if "" in x.names}
    lost, rows = np.any(list(gaps.values()), axis=0), table.rows
    values = own[0][1].values if len(own) == 1 else np.column_stack([x.values for _, x in own])
    if count := int(lost.sum()):
        first = lost.argmax()
        name = quoted(next(name for name, gap in gaps.items() if gap[first]))
        where = f"row {rows[first]}: {name} has a missing value"
        if not drop:
            remedy = f"give --drop-missing to drop {counted(count, 'such row')}"
            raise CommandError(f"{where}; fill it in, or {remedy}")
        complain("warning", f"{where}; dropped {counted(count, 'row')} with one")
        values, rows = values[~lost], rows[~lost]
        labels = [(flag, x.at(~lost)) for flag, x in labels]
    joint = {
        flag: reduce(Coded.crossed, [x for own, x in labels if own == flag]) for flag, _ in labels
    }
    units = [x.unit or "".join(table.units[k : k + 1]).strip("()[]-") for k, x in own]
    return Columns([table.names[k] for k, _ in own], units, values, rows, joint, size - len(rows))


def label(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _labels(table: Table, k: int) -> Coded:
    """Labels are taken as they stand: NA may be a region, and ids may differ by case alone."""
    texts, codes = factorized(table.cells[k].tolist())
    texts = [label(text) for text in texts]
    names = sorted(sorted(set(texts)), key=str.casefold)
    with suppress(ValueError):
        names = sorted(names, key=lambda name: float(name or 0))  # so that 10 comes after 5
    for code, text in enumerate(texts):
        if text and numbers.MISSING.fullmatch(text):
            cell = table.cell((codes == code).argmax(), k)
            complain("warning", f"{cell} is taken as a label; if it means none, empty those cells")
    if len(set(map(str.casefold, names))) < len(names):
        name = quoted(table.names[k])
        complain("warning", f"labels in {name} that differ only in case are kept apart")
    return Coded(table.names[k], names, factorized(names + texts)[1][len(names) :][codes])
