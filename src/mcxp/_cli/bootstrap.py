"""``mcxp bootstrap``."""

from __future__ import annotations

import argparse
from typing import Any

from .. import BootstrapResult, Interrupted, bootstrap
from .._bootstrap.intervals import METHODS
from . import arguments, picture, statistics
from .columns import Columns, read
from .designs import design, shares_clusters
from .messages import answer, complain, counted, quoted
from .numbers import MARKS
from .table import opened

_LABELS = {
    "compare": "labels of two arms; gives the second minus the first, in sorted order",
    "strata": "resample within each of these labels",
    "clusters": "resample whole groups of rows that share a label",
}


def register(commands: Any) -> None:
    parser = arguments.command(
        commands,
        "bootstrap",
        run,
        "latency.csv --column ms --statistic p95",
        "orders.parquet --column revenue --compare arm --clusters user",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, TSV or Parquet file, or - for standard input")
    add("--column", required=True, metavar="NAME", help="the column of numbers")
    add(
        "--statistic",
        type=statistics.statistic,
        default="mean",
        metavar="NAME",
        help=f"{statistics.CHOICES} (default: mean)",
    )
    for role, meaning in _LABELS.items():
        add(f"--{role}", metavar="COLUMN", help=meaning)
    add(
        "--method",
        type=str.lower,
        choices=("auto", *METHODS),
        default="auto",
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: auto, which is bca where that is sound)",
    )
    add("--resamples", type=arguments.whole, default=9999, metavar="N", help="(default: 9999)")
    add("--drop-missing", action="store_true", help="drop rows with a missing value")
    add("--decimal", choices=MARKS, help="the decimal mark, if the column does not show which")
    add("--last-row", choices=("keep", "drop"), help="for a last row that looks like a total")
    arguments.add_sampling(parser)


def run(args: argparse.Namespace) -> None:
    """Give a confidence interval for a statistic of a file's column."""
    if args.plot is not None:
        picture.check(args.plot, args.file)
    wanted = {
        role: name for role in ("column", *_LABELS) if (name := getattr(args, role)) is not None
    }
    with opened(args.file, wanted) as table:
        columns = read(table, args.decimal, args.last_row, args.drop_missing)
    options = design(columns, args.statistic) | arguments.sampling(args)
    try:
        result = bootstrap(n_resamples=args.resamples, method=args.method, **options)
    except Interrupted as stop:
        if stop.result is not None:
            _report(stop.result, columns, args)
        raise
    if lost := args.resamples - result.n_resamples:
        complain("warning", f"left out {counted(lost, 'resample')} with too few rows of an arm")
    if args.statistic.name in ("min", "max"):
        complain("warning", "no resample goes beyond the data, so an extreme's interval is unsound")
    _report(result, columns, args)
    if args.plot is not None:
        from .. import plot

        with picture.panels(args.plot, 6.4) as ax:
            plot.distribution(result, ax=ax)
            ax.set_xlabel(_subject(columns, args.statistic.name), parse_math=False)


def _subject(columns: Columns, statistic: str) -> str:
    subject = f"{statistic} of {quoted(columns.name)}"
    if arms := columns.labels.get("compare"):
        subject += f", {quoted(arms.names[1])} minus {quoted(arms.names[0])}"
    return subject


def _report(result: BootstrapResult, columns: Columns, args: argparse.Namespace) -> None:
    record = result.to_dict() | {
        "column": columns.name,
        "statistic": args.statistic.name,
        "rows": len(columns.values),
        "dropped_rows": columns.dropped,
    }
    sizes = [counted(len(columns.values), "row")]
    for role, labels in columns.labels.items():
        if role == "compare":
            first, second = labels.names
            record[role] = {"column": labels.name, "first": first, "second": second}
        else:
            record[role] = {"column": labels.name, "count": len(labels.names)}
            sizes.append(f"{len(labels.names):,} {role}")
    if shares_clusters(columns):
        sizes.append("resampled whole across both arms")
    heading = f"{_subject(columns, args.statistic.name)} ({', '.join(sizes)})"
    answer(args.json, record, f"{heading}\n{result!r}")
