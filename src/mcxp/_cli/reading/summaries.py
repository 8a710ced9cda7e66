"""Rows that sum up others. A word alone proves little: Total is a firm, and SD is a state."""

import math
import re

import numpy as np

from ..._fusion import Array
from .cells import Table, factorized

_TITLE = re.compile(
    r"\b((?:sub-?|grand )?totals?|sum|(?:zwischen)?summe|(?:ins)?gesamt|(?:sub|eind)?totaal"
    r"|totale|somme|(?:gesamt|teil)?ergebnis|[합소]계|[合小総]計)\b|\b(mean|average|avg|mittelwert|moyenne|평균|平均)\b"
    r"|^(count|n|median|m(?:in|ax)(?:imum)?|sd|sem?|var|variance|std|st\w*\W*(?:dev|err)\w*)$|^()$"
)
_TOTAL, _MEAN, _MINOR, _BLANK = 1, 2, 3, 4  # the groups of _TITLE
_TRIED = 40  # rows of each kind
_PIVOT_ROWS = 2**14


def _is_sum(value: float, others: Array) -> bool:
    if np.count_nonzero(others) < 2 or not value:  # a rare event's 0, 1, 0, 1 is no total
        return False
    # A spreadsheet adds up before it rounds. Allow for that only where the row stands out.
    stands_out = abs(value) > 1.5 * max(others.max(), -others.min())
    return math.isclose(value, others.sum(), rel_tol=5e-3 if stands_out else 1e-9)


def _sums_up(value: float, x: Array, kind: int) -> bool:
    sd, decimals = x.std(ddof=1), len(f"{value:.12g}".partition(".")[2]) or 9
    minor = [len(x), np.median(x), x.min(), x.max(), x.std(), sd, sd**2, sd / len(x) ** 0.5]
    figures = np.array({_MINOR: minor, _BLANK: []}.get(kind, [x.mean()]))
    rounds_to = (abs(figures - value) < 0.51 / 10**decimals).any()
    return bool(rounds_to) or (kind in (_TOTAL, _BLANK) and _is_sum(value, x))


def _agree(values: Array, places: Array, data: Array, kind: int, plain: bool) -> bool:
    """Whether most `places` sum up the `data` just above them, or just below, or all of it."""
    total, whole = np.nansum(values[places]), np.nansum(values[data])
    parts = kind == _TOTAL and whole and 1 < len(places) < len(data) / 2  # perhaps with their sum
    if parts and any(math.isclose(total, k * whole, rel_tol=1e-6) for k in (1, 2)):
        return True
    runs = np.split(data, np.flatnonzero(np.diff(data) > 1)[: 4 * _TRIED] + 1)
    hits, inside = [], []
    for place in places[:_TRIED]:
        k, value = sum(run[0] < place for run in runs), values[place]
        scopes = runs[max(k - 1, 0) : k + 1] + [data] * (len(places) < 3 or kind == _MINOR)
        blocks = [x for scope in scopes if len(x := values[scope][np.isfinite(values[scope])]) > 1]
        hits.append(any(_sums_up(value, x, kind) for x in blocks))
        inside.append(any(x.min() <= value <= x.max() for x in blocks))
    # The totals of a rate are weighted means, which show only by never lying outside their blocks.
    return 2 * sum(hits) >= len(hits) or (
        kind == _TOTAL and plain and len(hits) > 1 and all(inside)
    )


def _titled(texts: Array, columns: list[Array]) -> Array:
    names, codes = factorized(texts.tolist())
    titles, counts = [_TITLE.search(x.lower().strip(" :*.")) for x in names], np.bincount(codes)
    kinds = np.array([x.lastindex if x else 0 for x in titles])
    major = (kinds == _TOTAL) | (kinds == _MEAN)
    kinds[(kinds == _MINOR) & (counts > max(counts[major].sum(), 1))] = 0  # it recurs as data does
    kinds, plain = kinds[codes], np.array([bool(x and x[0] == x.string) for x in titles])[codes]
    found = np.array([bool(x and x[0].startswith(("sub", "grand"))) for x in titles])[codes]
    run, data = np.cumsum(kinds == 0), np.flatnonzero(kinds == 0)  # adjacent titles share a run
    at_an_end = (run == 0) | (run == run[-1])
    for kind in (_TOTAL, _MEAN, _MINOR, _BLANK) if data.size else ():
        rows = kinds == kind
        lone = rows & plain & at_an_end & (counts == 1)[codes]
        if kind == _MINOR:
            rows &= at_an_end | np.isin(run, run[found])
            lone &= np.r_[False, found[:-1]] | (lone.sum() > 1)
        places = np.flatnonzero(rows)
        if places.size and any(_agree(x, places, data, kind, plain[rows].all()) for x in columns):
            found |= rows
        found |= lone & (kind != _BLANK)
    return found


def _heads(x: Array) -> list[int]:
    """Places that cut all of `x` into blocks and add up the rest of theirs, as in a pivot table."""
    if abs(x).max(initial=0) < 100 and not (x % 1).any():  # small counts add up by chance
        return []
    heads, sums = [0], np.cumsum(x)
    while (k := heads[-1]) < len(sums):
        ends = np.flatnonzero(abs(sums[k + 1 :] - sums[k] - x[k]) < 1e-7 * abs(x[k]))
        if not ends.size:
            return []
        heads.append(k + 2 + int(ends[0]))
        while heads[-1] < len(x) and not x[heads[-1]]:
            heads[-1] += 1
    long = (np.diff(heads) > 2).sum()
    return heads[:-1] if long > 1 and len(np.unique(x)) > 4 else []


def find(table: Table, numbers: dict[int, Array]) -> Array:
    """Which rows are summaries, going by their titles, their places and their `numbers`."""
    found = np.zeros(len(table.rows), bool)
    for k in table.cells.keys() - numbers.keys():
        found |= _titled(table.cells[k], list(numbers.values()))
    for values in numbers.values():  # a total may have any title, such as World, or none
        rest = np.isfinite(values) & ~found
        if len(x := values if rest.all() else values[rest]) < 3:
            continue
        top = max(x.argmax(), x.argmin(), key=lambda place: abs(x[place]))
        if _is_sum(x[-1], x[:-1]):
            found[np.flatnonzero(rest)[-1]] = True
        elif math.isclose(2 * x[top], x.sum()) and np.count_nonzero(x) > (8 if top else 3):
            found[np.flatnonzero(rest)[top]] = True
        for step in (1, -1) if len(x) <= _PIVOT_ROWS else ():
            rows = np.flatnonzero(rest & ~found)[::step]
            found[rows[_heads(values[rows])]] = True
    return found
