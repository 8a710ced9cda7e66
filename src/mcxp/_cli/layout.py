"""Where a text file's header is, what separates its cells, and which column a name means."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .messages import CommandError, listed, quoted

_SEPARATORS = ",;\t|"
_HEAD_ROWS, _HEAD_CHARACTERS = 100, 2**22
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?\s*")


class Layout(NamedTuple):
    """``row`` is the header's, from 1. ``above`` counts the rows over it that hold numbers."""

    separator: str
    row: int
    names: list[str]
    above: int
    widest: int


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def position(names: Sequence[str], wanted: str, flag: str) -> int:
    """The column that `wanted` means: the one spelt so, else the one of another case or spacing."""
    found = [k for k, name in enumerate(names) if name == wanted.strip()] or [
        k for k, name in enumerate(names) if _key(name) == _key(wanted)
    ]
    if len(found) > 1:
        raise CommandError(
            f"{flag} {quoted(wanted)} fits columns {found[0] + 1} and {found[1] + 1}; rename one"
        )
    if not found:
        present = [name for name in names if name]
        hint = "; add a header row" if all(map(_NUMBER.fullmatch, present)) else ""
        raise CommandError(
            f"{flag} {quoted(wanted)} is not a column; found {listed(present, 40)}{hint}"
        )
    return found[0]


def find(text: str, wanted: Collection[str]) -> Layout:
    """The likeliest header near the top of `text`.

    A sniffer goes by the shape of the rows alone, so it splits a lone column at its decimal commas
    and takes the row before a ragged one for a title. The names that were asked for tell more.
    """
    head, keys = text[:_HEAD_CHARACTERS], set(map(_key, wanted))
    ranked = [pair for separator in _SEPARATORS for pair in _candidates(head, separator, keys)]
    if not ranked:
        raise CommandError("the file has no header in its first rows; is it empty?")
    return max(ranked, key=lambda pair: pair[0])[1]


def _candidates(
    head: str, separator: str, keys: set[str]
) -> Iterator[tuple[tuple[int, ...], Layout]]:
    """Each row that might be the header, with its rank."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a stray quote can run on to the end; DuckDB names its row
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        rows.extend([cell.strip() for cell in row] for row in islice(reader, _HEAD_ROWS))
    widths = Counter(len(row) for row in rows if any(row))
    above = reach = 0
    for place, row in enumerate(rows, 1):
        filled = [cell for cell in row if cell]
        if not filled:
            continue
        words = sum(not _NUMBER.fullmatch(cell) for cell in filled)
        extent = max(k for k, cell in enumerate(row, 1) if cell)
        # Years may name columns, but a row of numbers under one as wide is data.
        if words == len(filled) or extent > reach:
            rank = (
                len(keys.intersection(map(_key, filled))),
                words > 1 and len(row) == widths.most_common(1)[0][0],
                words,
                -above,
                len(row) > 1,
                place if len(row) == 1 else -place,  # a lone name lies under its title
            )
            yield rank, Layout(separator, place, row, above, max(widths))
        above, reach = above + (words < len(filled)), max(reach, extent)
