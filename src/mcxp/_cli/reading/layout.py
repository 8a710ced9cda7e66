"""Where a table's header and rows are, and which column a name means."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..messages import CommandError, complain, counted, listed, quoted
from .cells import Table, Wanted
from .numbers import MISSING, is_number

MEASURES = ("column", "ratio")  # the flags that name numbers
_HEAD_ROWS = 100
_YEAR = re.compile(r"(1[89]|2[01])\d\d")


class Header(NamedTuple):
    rank: tuple[int, ...]
    source: str  # the separator or the sheet
    row: int  # from 1, or 0 if there is no header
    names: list[str]
    below: list[list[str]]
    rivals: Sequence[str] = ()  # the sources that have as many of the wanted names


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def position(names: Sequence[str], flag: str, wanted: str) -> int:
    """The name that is spelt as `wanted`, else the one of another case or spacing."""
    found = [k for k, name in enumerate(names) if name == wanted.strip()]
    found = found or [k for k, name in enumerate(names) if _key(name) == _key(wanted)]
    asked, present = f"--{flag} {quoted(wanted)}", [name for name in names if name]
    if len(found) > 1:
        raise CommandError(f"{asked} fits columns {found[0] + 1} and {found[1] + 1}; rename one")
    if not found:
        kind = "sheet" if flag == "sheet" else "column"
        hint = "; if those are garbled, give --encoding" * (not "".join(names).isascii())
        if any(map(is_number, present)) and names[:2] != ["1", "2"]:
            hint = (
                "; if those are data, add a header row, or give --no-header and a column's number"
            )
        raise CommandError(f"{asked} is not a {kind}; found {listed(present, 40)}{hint}")
    return found[0]


def find(sources: dict[str, Iterator[list[str]]], wanted: Wanted, headed: bool | None) -> Header:
    """The likeliest header near the top of any of the `sources`.

    A sniffer goes by the shape of the rows alone, so it splits a lone column at its decimal commas
    and takes the row before a ragged one for a title. The names that were asked for tell more.
    """
    keys = {_key(name) for _, name in wanted}
    found = [x for name, rows in sources.items() for x in _candidates(name, rows, keys, headed)]
    if not found:
        raise CommandError("the file has no header in its first rows; is it empty?")
    best = max(found, key=itemgetter(0))
    for name in best.names if headed is None and not _is_header(best) else ():
        if _key(name) in keys and is_number(name):
            raise CommandError(
                f"row {best.row}: {quoted(name)} may be a value or a column's name; give "
                "--no-header and the column's number, or --header if it is a name"
            )
    rivals = dict.fromkeys(x.source for x in found if x.rank[0] == best.rank[0])
    return best._replace(rivals=list(rivals))


def _candidates(
    source: str, reader: Iterator[list[str]], keys: set[str], headed: bool | None
) -> Iterator[Header]:
    rows = [[cell.strip() for cell in row] for row in islice(reader, _HEAD_ROWS)]
    width = max(widths := Counter(map(len, filter(any, rows))), key=widths.__getitem__, default=0)
    if headed is False and width:
        names = [str(k + 1) for k in range(width)]
        yield Header((len(keys & set(names)), width > 1, widths[width]), source, 0, names, [])
    above = reach = 0
    for place, row in enumerate(rows * (headed is not False), 1):
        if filled := [cell for cell in row if cell]:
            words = sum(not is_number(cell) for cell in filled)
            extent = max(k for k, cell in enumerate(row, 1) if cell)
            # Years may name columns, but a row of numbers under one as wide is data.
            if words == len(filled) or extent > reach:
                named, several = len(keys.intersection(map(_key, filled))), len(row) > 1
                order = -place if several else place  # a lone name lies under its title
                rank = (named, words > 1 and len(row) == width, words, -above, several, order)
                yield Header(rank, source, place, row, rows[place:])
            above, reach = above + (words < len(filled)), max(reach, extent)


def _captions(top: list[str], below: list[list[str]]) -> list[str]:
    """The words in `top` that stand over numbers, unless a word of it recurs as data does."""
    columns = zip_longest(top, *below, fillvalue="")
    words = [(x, rest) for x, *rest in columns if not (is_number(x) or MISSING.fullmatch(x))]
    if any(word in rest for word, rest in words):
        return []
    return [word for word, rest in words if any(map(is_number, rest))]


def _is_header(header: Header) -> bool:
    """Whether a row that holds numbers shows that they are names."""
    columns = zip_longest(header.names, *header.below, fillvalue="")
    years = [
        not _YEAR.fullmatch(x) or 2 * sum(map(bool, map(_YEAR.fullmatch, rest))) > len(rest)
        if is_number(x)
        else bool(x) and x in rest
        for x, *rest in columns
    ]
    return bool(_captions(header.names, header.below)) or (len(years) > 1 and not any(years))


def cut(rows: Iterator[list[str]], header: Header, wanted: Wanted) -> Table:
    """The wanted columns below the header, and those in which a total's title may stand."""
    at = {name: position(header.names, flag, name) for flag, name in wanted}
    if header.row and header.rank[3] < -1:
        complain("warning", f"took row {header.row} for the header, and skipped numbers above it")
    units, *below = header.below or [[]]
    captions = [] if any(map(is_number, units)) else _captions(units, below)
    if not captions or any(re.match(r"[-+<>~]?\s*\d(?!/|000)", cell) for cell in captions):
        units = []
    else:
        complain("warning", f"took row {header.row + 1} for units, and skipped it")
    width, last = len(header.names), max(k for k, name in enumerate(header.names) if name)
    near = {0, 1, 2, *(k + step for k in at.values() for step in (-1, 0, 1))}
    kept = sorted(near.intersection(range(width)))
    pick = itemgetter(*kept) if width > 1 else itemgetter(slice(1))
    cells: list[str] = []
    numbers: list[int] = []
    ragged: list[int] = []
    long: list[int] = []
    number, first = 0, header.row + bool(units) + 1
    try:
        for number, row in enumerate(rows, 1):
            # In a lone column, "" is how a missing value is told from a blank row.
            if number >= first and ("".join(row).strip() or (width == 1 and row == [""])):
                if len(row) != width:
                    spilt = len(row) <= last or "".join(row[last + 1 :]).strip()
                    (ragged if spilt else long if len(row) > width else []).append(number)
                    row += [""] * width
                numbers.append(number)
                cells += pick(row)
    except csv.Error:
        raise CommandError(
            f"row {number + 1} cannot be split into cells; look there for a stray quotation mark"
        ) from None
    if len(long) < len(numbers):  # an empty cell too many is harmless only if every row has it
        ragged += long
    if width == 1 and numbers and (blank := numbers[-1] - numbers[0] + 1 - len(numbers)):
        complain("warning", f"skipped {counted(blank, 'blank row')} between the values")
    columns = dict(zip(kept, np.array(cells, object).reshape(-1, len(kept)).T, strict=True))
    return Table(header.names, at, columns, np.array(numbers, int), ragged, units)
