"""A file's cells. They come from one pass over its rows, so none can part from its row."""

import csv
import io
import re
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ..messages import CommandError, extra, listed
from . import layout
from .cells import Stored, Table, Wanted

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932", "cp949"]
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(.*\)")
_SHEET_ROWS = 2**20


def read(args: Namespace, wanted: Wanted) -> Table:
    """Readers see only a private copy, so that no name is taken for a pattern or an address."""
    with tempfile.TemporaryDirectory(prefix="mcxp-") as folder:
        copy = Path(folder, "table")
        try:
            source = nullcontext(sys.stdin.buffer) if args.file == "-" else open(args.file, "rb")  # noqa: SIM115
            with source as file, copy.open("wb") as target:
                target.write(start := file.read(4))
                shutil.copyfileobj(file, target)
        except OSError as error:
            raise CommandError(f"cannot read {args.file!r}: {error.strerror}") from None
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return _workbook(copy, args, wanted)
        if args.sheet is not None:
            raise CommandError("--sheet is for workbooks, and this file is not one")
        return _parquet(copy, wanted) if start == b"PAR1" else _text(copy, args, wanted)


def _text(path: Path, args: Namespace, wanted: Wanted) -> Table:
    data = path.read_bytes()
    options = {"max_bytes": len(data) + 1, "include_encodings": _ENCODINGS}
    encoding = args.encoding or extra("chardet").detect(data, **options)["encoding"] or "utf-8"
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeError:
        raise CommandError(
            f"the file is not {encoding} text; unpack it, or give --encoding"
        ) from None
    data = re.sub(r'" +(?=[,;\t|\r\n])', '"', text).encode()  # csv allows no space after a quote
    csv.field_size_limit(2**31 - 1)

    def rows(separator: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    separators = ";\t|" + "," * bool(args.header is not False or args.decimal != "comma")
    header = layout.find({mark: rows(mark) for mark in separators}, wanted, args.header)
    separator = header.source if len(header.names) > 1 else "\0"
    return layout.cut(rows(separator, True), header, wanted)._replace(commas=separator == ",")


def _cell(value: Any) -> str:
    return Stored(repr(value).removesuffix(".0")) if type(value) in (int, float) else str(value)


def _workbook(path: Path, args: Namespace, wanted: Wanted) -> Table:
    calamine = extra("python_calamine")
    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
        shown = [x.name for x in book.sheets_metadata if x.visible == type(x.visible).Visible]
        if args.sheet is not None:
            shown = [book.sheet_names[layout.position(book.sheet_names, "sheet", args.sheet)]]
        sheets = {name: book.get_sheet_by_name(name).to_python(False) for name in shown}
    except calamine.CalamineError as error:
        raise CommandError(f"the file cannot be read as a workbook: {error}") from None

    def rows(name: str) -> Iterator[list[str]]:
        return (list(map(_cell, row)) if set(row) - {""} else [] for row in sheets[name])

    header = layout.find({name: rows(name) for name in sheets}, wanted, args.header)
    if len(header.rivals) > 1:
        raise CommandError(f"sheets {listed(header.rivals, 20)} could all be meant; give --sheet")
    return layout.cut(rows(header.source), header, wanted)


def _parquet(path: Path, wanted: Wanted) -> Table:
    duckdb = extra("duckdb")
    settings = {"preserve_insertion_order": True, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=settings | {"temp_directory": str(path.parent)}) as database:
            database.execute("SET enable_progress_bar = false")
            source = database.read_parquet(str(path), hive_partitioning=False)
            names, kinds = [name.strip() for name in source.columns], list(map(str, source.types))
            at = {name: layout.position(names, flag, name) for flag, name in wanted}
            labels = {at[name] for flag, name in wanted if flag not in layout.MEASURES}
            if "VARCHAR" in kinds and len(source) <= _SHEET_ROWS:  # it may have come with totals
                labels.add(kinds.index("VARCHAR"))
            query = [
                f"coalesce(#{k + 1}::DOUBLE, 'nan') AS \"{k}\""
                if _NUMERIC.fullmatch(kinds[k]) and k not in labels
                else f"coalesce(#{k + 1}::VARCHAR, '') AS \"{k}\""
                for k in {*at.values(), *labels}
            ]
            cells = {int(k): x for k, x in source.project(", ".join(query)).fetchnumpy().items()}
    except (duckdb.Error, RuntimeError) as error:
        if "Query interrupted" in str(error):  # DuckDB's form of Ctrl-C
            raise KeyboardInterrupt from None
        reason = str(error).replace(str(path), "...").splitlines()[0]
        raise CommandError(f"the file cannot be read: {reason}") from None
    return Table(names, at, cells, np.arange(1, len(cells[min(cells)]) + 1, dtype=np.uint32))
