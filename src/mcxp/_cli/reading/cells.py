"""A table's cells, before they mean anything."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._fusion import Array
from ..messages import quoted

Wanted = Sequence[tuple[str, str]]  # flags, each with the name of a column


class Stored(str):
    """A cell that a workbook holds as a number, so that its point is a decimal point."""


class Table(NamedTuple):
    names: list[str]
    at: dict[str, int]  # the column that each wanted name means
    cells: dict[int, Array]  # some of the columns, as text or as floats
    rows: Array  # numbered as in the file
    ragged: Sequence[int] = ()
    units: Sequence[str] = ()
    commas: bool = False  # whether commas part the cells

    def without(self, gone: Array) -> "Table":
        cells = {k: np.delete(column, gone) for k, column in self.cells.items()}
        return self._replace(cells=cells, rows=np.delete(self.rows, gone))

    def cell(self, place: int, k: int) -> str:
        """The start of a message about one cell."""
        text = quoted(str(self.cells[k][place]).strip())
        return f"row {self.rows[place]}: {text} in {quoted(self.names[k])}"


def factorized(texts: Sequence[str]) -> tuple[list[str], Array]:
    """The distinct texts, and each one's place among them."""
    code = {text: k for k, text in enumerate(dict.fromkeys(texts))}
    return list(code), np.fromiter(map(code.__getitem__, texts), np.intp, len(texts))
