"""The results of ``mcxp bootstrap`` as a sentence, a table, JSON or CSV."""

from __future__ import annotations

import argparse
import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import BootstrapResult
from .._stats import display
from .designs import shares_clusters
from .messages import answer, counted, quoted
from .reading.columns import Columns

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")  # how one may start


class Finding(NamedTuple):
    """One result, and the question that it answers."""

    columns: Columns
    statistic: str
    result: BootstrapResult
    group: str | None = None
    arm: str | None = None
    baseline: str | None = None
    relative: bool = False
    pvalue: float | None = None

    @property
    def unit(self) -> str:
        """The value's unit, if the file gives one."""
        top, *bottom = self.columns.units
        if self.relative:
            return ""
        if bottom and bottom[0]:
            return "" if top == bottom[0] else f"{top or 1}/{bottom[0]}"
        if self.statistic == "var":
            return top and f"{top}²"
        return "percentage points" if top == "%" and self.arm else top

    def subject(self) -> str:
        subject = f"{self.statistic} of {' to '.join(map(quoted, self.columns.names))}"
        if self.group:
            subject += f" for {quoted(self.group)}"
        if self.arm and self.baseline:
            against = "relative to" if self.relative else "minus"
            subject += f", {quoted(self.arm)} {against} {quoted(self.baseline)}"
        return f"{subject}, in {_printable(self.unit)}" if self.unit else subject

    def record(self) -> dict[str, Any]:
        """For JSON."""
        record = self.result.to_dict() | {
            "column": "/".join(self.columns.names),
            "statistic": self.statistic,
            "unit": self.unit or None,
            "rows": self.result.n_rows,
            "dropped_rows": self.columns.dropped,
        }
        for role, labels in self.columns.labels.items():
            if role == "compare":
                record[role] = {"column": labels.name, "first": self.baseline, "second": self.arm}
                record |= {"relative": self.relative, "pvalue": self.pvalue}
            else:
                record[role] = {"column": labels.name, "count": len(labels.names)}
        return record | self._labels()

    def _labels(self) -> dict[str, str]:
        labels = {"group": self.group, "arm": self.arm, "baseline": self.baseline}
        return {key: label for key, label in labels.items() if label is not None}

    def row(self) -> dict[str, Any]:
        """For a table: what was asked, and then the answer."""
        row = {"column": "/".join(self.columns.names), "statistic": self.statistic}
        row |= self._labels()
        low, high = self.result.confidence_interval
        return row | {
            "unit": self.unit,
            "rows": self.result.n_rows,
            "method": self.result.method,
            "value": self.result.value,
            "standard_error": self.result.standard_error,
            "low": low,
            "high": high,
            **({} if self.pvalue is None else {"pvalue": self.pvalue}),
        }


def findings_in(
    answer: Any, columns: Columns, statistic: str, args: argparse.Namespace
) -> list[Finding]:
    """What `mcxp.bootstrap` returned, one result at a time."""
    if isinstance(answer, BootstrapResult):
        return [Finding(columns, statistic, answer)]
    if (arms := columns.labels.get("compare")) is None:
        return [Finding(columns, statistic, result, group) for group, result in answer.items()]
    baseline = arms.names[0] if args.baseline is None else args.baseline
    return [
        Finding(columns, statistic, result, group, arm, baseline, args.relative, result.pvalue())
        for key, result in answer.items()
        for group, arm in [(None, key) if args.by is None else key]
    ]


def report(findings: Sequence[Finding], args: argparse.Namespace, several: bool) -> None:
    """`several` is whether more than one result was asked for, however many were finished."""
    if args.csv:
        text = _csv(findings)
    else:
        text = _table(findings, args.resamples) if several else _sentence(findings[0])
    records = [finding.record() for finding in findings]
    answer(args.json, records if several else records[0], text)


def _sentence(finding: Finding) -> str:
    columns = finding.columns
    sizes = [counted(len(columns.rows), "row")]
    sizes += [f"{len(x.names):,} {role}" for role, x in columns.labels.items() if role != "compare"]
    if shares_clusters(columns):
        sizes.append("resampled whole across both arms")
    pvalue = "" if finding.pvalue is None else f"\np-value {display.pvalue(finding.pvalue)}"
    return f"{finding.subject()} ({', '.join(sizes)})\n{finding.result!r}{pvalue}"


def _printable(cell: Any) -> Any:
    return repr(cell) if isinstance(cell, str) and not cell.isprintable() else cell


def _table(findings: Sequence[Finding], resamples: int) -> str:
    rows = [{key: _printable(x) for key, x in finding.row().items()} for finding in findings]
    if not any(row["unit"] for row in rows):
        rows = [{key: x for key, x in row.items() if key != "unit"} for row in rows]
    first = findings[0].result
    caption = f"{display.percent(first.confidence_level)} intervals"
    if findings[0].arm:
        caption += " of arm / baseline - 1" if findings[0].relative else " of arm minus baseline"
    caption += f", {resamples:,} resamples, seed {first.seed}, {first.backend}"
    return f"{display.text_table(rows, len(rows))}\n{caption}"


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA) else cell


def _csv(findings: Sequence[Finding]) -> str:
    rest = ("confidence_level", "n_resamples", "seed")
    rows = [x.row() | {key: getattr(x.result, key) for key in rest} for x in findings]
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that parts cells at semicolons could find a formula.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    text.write(",".join(rows[0]) + "\n")
    writer.writerows(map(_as_text, row.values()) for row in rows)
    return text.getvalue().removesuffix("\n")
