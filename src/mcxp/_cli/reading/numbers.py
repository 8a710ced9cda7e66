"""A column of text as numbers. Cells are judged by their shapes, which are few: 7.25 is 1.11."""

import re
from functools import lru_cache
from itertools import compress
from operator import getitem
from typing import NamedTuple

import numpy as np

from ..._fusion import Array
from ..messages import quoted
from .cells import Stored, Table, factorized

MARKS = {"point": ".", "comma": ","}
MISSING = re.compile(r"(?i)|#?n[/.]?a\.?|<na>|-?nan|null|none|[-–—]+|\.{1,3}|\?|#[\w/]+[!?]")
_TRUTHS = dict.fromkeys(["true", "yes", "y", "t", "wahr", "ja", "vrai", "oui"], 1.0)
_TRUTHS |= dict.fromkeys(["false", "no", "n", "f", "falsch", "nein", "faux", "non"], 0.0)
_UNIT = re.compile(  # Japanese and Korean code pages have the yen and the won at the backslash
    r"[A-Z]{0,3}[$¢-¥₠-₿฿￥￦\\]|[%円元원]|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
_SIGNS = {"1": 1, "+1": 1, "-1": -1, "(1)": -1, "1-": -1}
_NARROW = str.maketrans("０１２３４５６７８９．，％＋－−–", "0123456789.,%+---")
_GAPS = " \u00a0\u2009\u202f’'"


class Numbers(NamedTuple):
    values: Array  # NaN where there is none
    unit: str = ""
    fault: str = ""
    doubt: str = ""


@lru_cache(4096)
def _form(shape: str, mark: str) -> tuple[float, slice, str]:
    """The sign, or NaN if this is no number; the place of the digits; and the unit."""
    unit = found[0] if (found := _UNIT.search(shape)) else ""
    shape, gap = shape.replace(unit, " " * len(unit), 1), f"[{'.,'.replace(mark, '')}{_GAPS}]"
    shape = re.sub(rf"(?<=\d[{mark}])-+", lambda x: " " * len(x[0]), shape)  # 1299,- is 1299,00
    whole = rf"1{{1,3}}({gap}111)+|11?(,11)+{gap}111|\d+"
    if not (found := re.search(rf"(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", shape)):
        return 0 if unit and shape.strip() == "-" else np.nan, slice(0), unit  # accounts' $ -
    frame = "".join(f"{shape[: found.start()]}1{shape[found.end() :]}".split())
    return _SIGNS.get(frame, np.nan), slice(found.start(), found.end() - len(shape) or None), unit


def _shapes(text: str) -> str:
    lone_zeros = re.sub(r"0(?<!\d0)(?=[.,])", "\1", text)  # 0,766 has no thousands
    return lone_zeros.translate(str.maketrans("023456789\1", "1111111110"))


def is_number(cell: str) -> bool:
    return len(cell) < 64 and any(
        abs(_form(_shapes(cell.translate(_NARROW)), mark)[0]) == 1 for mark in ".,"
    )


def read(table: Table, k: int, decimal: str | None) -> Numbers:
    """Faults are returned, since they may lie in rows that are yet to be dropped."""
    cells = table.cells[k]
    if cells.dtype != object:
        return _checked(table, k, Numbers(cells), np.isinf(cells))
    text = "\0".join(cells.tolist()).translate(_NARROW)
    if text.count("\0") >= len(cells):
        return Numbers(np.full(len(cells), np.nan), fault="the file is not text; give --encoding")
    shaped, stored = _shapes(text).split("\0"), []
    if Stored in set(map(type, cells)):
        stored = [place for place, cell in enumerate(cells) if isinstance(cell, Stored)]
    for place in stored:
        shaped[place] = "1"
    shapes, codes = factorized(shaped)
    missing = np.array([bool(MISSING.fullmatch(shape.strip())) for shape in shapes])[codes]
    forms = {name: np.array([_form(x, mark) for x in shapes]) for name, mark in MARKS.items()}
    fits = {name: np.isfinite(form[:, 0].astype(float))[codes] for name, form in forms.items()}
    readable = fits["point"] | fits["comma"]
    truths = np.array([_TRUTHS.get(shape.strip().lower(), np.nan) for shape in shapes])[codes]
    if np.isfinite(truths).sum() > readable.sum():
        return _checked(table, k, Numbers(truths), np.isnan(truths) & ~missing, "is not yes or no")
    mark = decimal or max(MARKS, key=lambda name: fits[name].sum())
    signs, spans, units = forms[mark].T
    gaps = dict.fromkeys(".," + _GAPS, "_") | {MARKS[mark]: "."}
    digits = text.translate(str.maketrans(gaps)).split("\0")
    for place in stored:
        digits[place] = cells[place]
    values = signs.astype(float)[codes]
    given = abs(values) == 1
    pieces = map(getitem, compress(digits, given.tolist()), spans[codes[given]])
    values[given] *= np.fromiter(pieces, np.float64)
    counted = np.isfinite(values) & (values != 0)  # zero is zero in any unit
    first = counted.argmax() if counted.any() else readable.argmax()
    found = Numbers(values, unit := units[codes[first]])
    if (wrong := ~(readable | missing) | np.isinf(values)).any() or not readable.any():
        return _checked(table, k, found, wrong)
    if (wrong := readable & ~fits[mark]).any():
        return _checked(table, k, found, wrong, f"is not a number with a decimal {mark}")
    if (wrong := counted & (units != unit)[codes]).any():
        problem = f"is not in the currency or unit of {quoted(cells[first])} in row"
        return _checked(table, k, found, wrong, f"{problem} {table.rows[first]}")
    bare = [_UNIT.sub("", shape) for shape in shapes]
    commas, points = (np.array([x in shape for shape in bare])[codes] & readable for x in ",.")
    if decimal or (fits["point"] != fits["comma"]).any() or not (marked := commas | points).any():
        return found
    # Every mark has three digits after it, so it may as well separate thousands.
    pointed = unit in set("$£¥₩₹￥￦\\円元원")  # written with a decimal point wherever it is used
    if pointed if commas.any() else table.commas and (pointed or unit in ("", "%")):
        return found
    cell = table.cell((commas if commas.any() else points).argmax(), k)
    if commas.any() or (readable & ~marked).any():
        choose = "give --decimal point or --decimal comma"
        return found._replace(fault=f"{cell} may have decimals or thousands; {choose}")
    return found._replace(
        doubt=f"{cell} is read with a decimal point; if not so, give --decimal comma"
    )


def _checked(
    table: Table, k: int, found: Numbers, wrong: Array, problem: str = "is not a finite number"
) -> Numbers:
    first = wrong.argmax()
    if np.isnan(found.values).all():
        held = f"; row {table.rows[first]} has {quoted(str(table.cells[k][first]))}" * int(
            wrong.any()
        )
        return found._replace(fault=f"column {quoted(table.names[k])} holds no numbers{held}")
    remedy = "correct it, so that the whole column is written one way"
    return (
        found._replace(fault=f"{table.cell(first, k)} {problem}; {remedy}")
        if wrong.any()
        else found
    )
