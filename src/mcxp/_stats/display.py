"""Results as text and HTML, rounded to what their error bars support."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import Any

_MAX_ROWS = 20


def rounded(value: float, error: float) -> str:
    """`value` down to the second significant digit of `error`."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0):
        return f"{value:.12g}"
    last = math.floor(math.log10(float(f"{error:.1e}"))) - 1
    first = max(math.floor(math.log10(abs(value))) if value else last, last + 1)
    if -5 <= first < 12 and last >= -15:
        return f"{round(value, -last) + 0.0:,.{max(-last, 0)}f}"
    value = round(value, -last)
    digits = math.floor(math.log10(abs(value))) - last if value else 0
    return f"{value:.{min(max(digits, 0), 16)}e}" if value else "0"


def precision(row: dict[str, Any]) -> float:
    """The error to which a record's numbers are rounded. It keeps the interval's ends apart."""
    error, width = row["standard_error"], row["high"] - row["low"]
    if math.isfinite(error) and error > 0 and not 0 < width < error:
        return error
    return width / 4


def _numbers(row: dict[str, Any]) -> list[str]:
    """A record's value, standard error and interval. The error has at least two digits."""
    value, low, high = (rounded(row[key], precision(row)) for key in ("value", "low", "high"))
    return [value, rounded(row["standard_error"], row["standard_error"]), low, high]


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def pvalue(p: float) -> str:
    return f"{p:.3g}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return (
                f"{seconds / size:,.0f} {unit}"
                if seconds > 99 * size
                else f"{seconds / size:.3g} {unit}"
            )
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def sentence(row: dict[str, Any], level: float) -> str:
    """One estimate with its error and interval."""
    value, error, low, high = _numbers(row)
    spread = f" ± {error} (standard error)" if row["standard_error"] > 0 else ""
    return f"{value}{spread}, {percent(level)} interval {low} to {high}"


def shown(count: int) -> list[int]:
    """Which of `count` rows a table shows."""
    half = _MAX_ROWS // 2
    return list(range(count)) if count <= _MAX_ROWS else [*range(half), *range(count - half, count)]


def _cells(rows: Sequence[dict[str, Any]], count: int) -> list[list[str]]:
    numbers = ("value", "standard_error", "low", "high")
    columns = list(dict.fromkeys(key for row in rows for key in row))
    last = ["pvalue"] if isinstance(rows[0].get("pvalue"), float) else []
    columns = [key for key in columns if key not in (*numbers, "n", "sd", "bias", *last)]

    def label(value: Any) -> str:
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    body = [
        [label(row.get(key, "")) for key in columns]
        + _numbers(row)
        + [pvalue(row[key]) for key in last]
        for row in rows
    ]
    if count > len(rows):
        body.insert(len(rows) // 2, ["..."] * len(body[0]))
    return [[*columns, *numbers, *last], *body]


def text_table(rows: Sequence[dict[str, Any]], count: int) -> str:
    cells = _cells(rows, count)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in cells)


def html_table(rows: Sequence[dict[str, Any]], count: int, caption: str) -> str:
    lines = [
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line)
        for k, line in enumerate(_cells(rows, count))
        for tag in ["td" if k else "th"]
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"
