"""A CSV, TSV or Parquet file as a DuckDB table of the wanted cells, still as text.

DuckDB sees only a private copy under a fixed name, and columns go by position. So no name of the
user's can be taken for a pattern, an address or SQL.
"""

from __future__ import annotations

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from . import layout
from .messages import CommandError, complain, counted, quoted

_SPACE = r"[\s\p{Z}]"
_TOTAL = r"(?i)\s*((grand |sub)?totals?|sum|mean|average|summe|gesamt|totale|totaal):?\s*"
_NO_SEPARATOR, _NO_NULL = "\x1f", "\x1e"  # DuckDB wants both, so these never occur in text


class Table(NamedTuple):
    """``database`` holds the table ``cells``, which has a text column for each role in ``names``.

    Its other columns are ``place``, the row's number; ``ragged``, whether it has the wrong number
    of cells; and ``summary``, whether one of them says "Total" or the like. ``decimal`` is the mark
    that the format prescribes, and ``separator`` that of a text file with several columns.
    """

    database: Any
    names: dict[str, str]
    decimal: str | None = None
    separator: str | None = None

    def scalar(self, query: str) -> Any:
        return self.database.execute(query).fetchall()[0][0]

    def value_in(self, row: int) -> str:
        """The start of a message about the value in one row."""
        text = self.scalar(f'SELECT "column" FROM cells WHERE place = {row}').strip()
        return f"row {row}: {quoted(text)} in {quoted(self.names['column'])}"


@contextmanager
def opened(name: str, wanted: Mapping[str, str]) -> Iterator[Table]:
    """The column that `wanted` names for each role, from a file or, for "-", standard input."""
    try:
        import duckdb
    except ImportError:
        raise CommandError(
            "reading a file needs DuckDB; install mcxp's extra 'files', "
            'as in pip install ".[files]"'
        ) from None
    with tempfile.TemporaryDirectory(prefix="mcxp-") as folder:
        copy = Path(folder, "table")
        _copy(name, copy)
        with copy.open("rb") as file:
            load = _parquet if file.read(4) == b"PAR1" else _text
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with closing(duckdb.connect(config=settings)) as database:
            try:
                database.execute("SET enable_progress_bar = false")
                yield load(database, copy, wanted)
            except duckdb.Error as error:
                raise CommandError(_unreadable(str(error).replace(str(copy), name))) from None
            except RuntimeError as error:
                if "interrupted" in str(error):  # DuckDB's form of Ctrl-C
                    raise KeyboardInterrupt from None
                raise


def _copy(name: str, copy: Path) -> None:
    try:
        with (
            nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as source,
            copy.open("wb") as target,
        ):
            shutil.copyfileobj(source, target)
    except OSError as error:
        raise CommandError(f"cannot read {name!r}: {error.strerror}") from None


def _unreadable(message: str) -> str:
    if line := re.search(r"CSV Error on Line: (\d+)", message):
        if "Expected Number of Columns" in message:
            return ragged(int(line[1]))
        return f"row {line[1]} cannot be split into cells; look there for a stray quotation mark"
    return f"the file cannot be read: {message.splitlines()[0]}"


def ragged(row: int) -> str:
    return (
        f"row {row} has more or fewer cells than the header; mend or delete it, "
        "and put quotes round any cell that holds the separator"
    )


def _positions(names: list[str], wanted: Mapping[str, str]) -> dict[str, int]:
    return {role: layout.position(names, name, f"--{role}") for role, name in wanted.items()}


def _summary(cells: list[str]) -> str:
    tests = " OR ".join(f"regexp_full_match({cell}, '{_TOTAL}')" for cell in cells)
    return f"coalesce({tests or 'false'}, false)"


def _parquet(database: Any, path: Path, wanted: Mapping[str, str]) -> Table:
    source = database.read_parquet(str(path), hive_partitioning=False)
    names = [name.strip() for name in source.columns]
    is_text = [str(kind) == "VARCHAR" for kind in source.types]
    at = _positions(names, wanted)
    cells = ", ".join(f"coalesce(#{k + 1}::VARCHAR, '') AS \"{role}\"" for role, k in at.items())
    summary = _summary([f"#{k + 1}" for k in at.values() if is_text[k]])
    source.project(
        f"row_number() OVER () AS place, false AS ragged, {summary} AS summary, {cells}"
    ).create("cells")
    found = {role: names[k] for role, k in at.items()}
    return Table(database, found, decimal=None if is_text[at["column"]] else "point")


def _text(database: Any, path: Path, wanted: Mapping[str, str]) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(
            "the file is neither UTF-8 text nor Parquet; save it as 'CSV UTF-8', "
            "or unpack it if it is compressed"
        ) from None
    header = layout.find(text, wanted.values())
    at = _positions(header.names, wanted)
    if header.above > 1:
        complain("warning", f"took row {header.row} for the header, and skipped numbers above it")
    # DuckDB would skip empty lines, and rows would lose their numbers.
    path.write_text(re.sub(r"\n(?=\n)", "\n ", "\n" + text)[1:], encoding="utf-8", newline="\n")
    width = len(header.names)
    lone = width == 1
    columns = [f"c{k}" for k in range(width if lone else header.widest + 1)]
    last_named = max(k for k, name in enumerate(header.names) if name)
    cells = ", ".join(f"coalesce(c{k}, '') AS \"{role}\"" for role, k in at.items())
    # In a lone column, "" is how a missing value is told from a blank row.
    blank = "c0 <> '' AND " * lone + _empty(columns)
    long = "false" if lone else f"c{width} IS NOT NULL"
    database.execute(
        f"""
        CREATE TABLE cells AS
        SELECT place, {long} AS long,
            c{last_named} IS NULL OR ({long} AND NOT {_empty(columns[last_named + 1 :])}) AS ragged,
            {_summary(list(dict.fromkeys([*columns[:2], *(columns[k] for k in at.values())])))}
            AS summary, {cells}
        FROM (
            SELECT row_number() OVER () AS place, * FROM read_csv(
                $path, delim = $separator, columns = $columns, nullstr = $null,
                quote = '"', escape = '"', header = false, auto_detect = false,
                null_padding = true, parallel = false, hive_partitioning = false
            )
        )
        WHERE place > {header.row} AND NOT ({blank})
        """,
        {
            "path": str(path),
            "separator": _NO_SEPARATOR if lone else header.separator,
            "columns": dict.fromkeys(columns, "VARCHAR"),
            "null": _NO_NULL,
        },
    )
    # An empty cell too many is harmless if every row has it. If not, a cell was split in two.
    database.execute(
        "UPDATE cells SET ragged = true WHERE long AND EXISTS (FROM cells WHERE NOT long)"
    )
    found = {role: header.names[k] for role, k in at.items()}
    table = Table(database, found, separator=None if lone else header.separator)
    gaps = "SELECT max(place) - min(place) + 1 - count(*) FROM cells"
    if lone and (count := table.scalar(gaps)):  # they may stand for missing values
        complain("warning", f"skipped {counted(count, 'blank row')} between the values")
    return table


def _empty(cells: list[str]) -> str:
    return f"regexp_full_match(concat({', '.join([*cells, repr('')])}), '{_SPACE}*')"
