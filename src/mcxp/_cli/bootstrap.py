"""``mcxp bootstrap``."""

from __future__ import annotations

import argparse
from typing import Any

from .. import Interrupted, bootstrap
from .._bootstrap.intervals import METHODS
from . import arguments, designs, picture, statistics
from .messages import CommandError, complain, counted, quoted
from .reading.columns import Columns, label, read
from .reading.numbers import MARKS
from .report import Finding, findings_in, report
from .statistics import Statistic

_LABELS = {
    "by": "give a result for each of these labels",
    "compare": "labels of arms; gives each minus the baseline, with a p-value",
    "strata": "resample within each of these labels",
    "clusters": "resample whole groups of rows that share a label",
}


def register(commands: Any) -> None:
    parser = arguments.command(
        commands,
        "bootstrap",
        run,
        "latency.csv --column ms --statistic median --statistic p95",
        "orders.xlsx --ratio revenue/visits --compare arm --clusters user",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, Parquet or a workbook, or - for standard input")
    add("--csv", action="store_true", help="print the results as CSV, unrounded")

    add = parser.add_argument_group(
        "what to estimate; flags that name columns or statistics may be repeated"
    ).add_argument
    add("--column", action="append", default=[], metavar="NAME", help="a column of numbers")
    add(
        "--statistic",
        action="append",
        type=statistics.statistic,
        metavar="NAME",
        help=f"{statistics.CHOICES} (default: mean)",
    )
    add(
        "--ratio",
        action="append",
        default=[],
        type=statistics.ratio,
        metavar="A/B",
        help="the sum of column A over that of column B",
    )
    for role, meaning in _LABELS.items():
        add(f"--{role}", action="append", metavar="COLUMN", help=meaning)
    add(
        "--baseline",
        type=label,
        metavar="LABEL",
        help="an arm (default: the first, in sorted order)",
    )
    add("--relative", action="store_true", help="give arm / baseline - 1, not the difference")
    add(
        "--block-length",
        type=lambda text: text if text == "auto" else arguments.whole(text),
        metavar="N",
        help="resample blocks of this many rows, or auto, for a time series",
    )
    add("--blocks", choices=("circular", "stationary"), help="of one length (default), or random")
    add(
        "--method",
        type=str.lower,
        choices=("auto", *METHODS),
        default="auto",
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: auto, which chooses by the data)",
    )
    add("--resamples", type=arguments.whole, default=9999, metavar="N", help="(default: 9999)")

    add = parser.add_argument_group("how to read the file").add_argument
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the one with the columns)")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 (default: detected)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the columns have names; without, they go by number, from 1",
    )
    add("--decimal", choices=MARKS, help="the decimal mark, if the column does not show which")
    add("--drop-missing", action="store_true", help="drop rows with a missing value")
    add("--summary-rows", choices=("keep", "drop"), help="for rows that look like totals or means")
    add("--last-row", choices=("keep", "drop"), help="count the last row as data, or drop it")
    arguments.add_sampling(parser)


def _encoding(name: str) -> str:
    try:
        "text".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(
            f"{quoted(name)} is unknown; give a name such as utf-8, cp1252 or shift_jis"
        ) from None
    return name


def run(args: argparse.Namespace) -> None:
    """Give confidence intervals for statistics of a file's columns."""
    chosen = args.statistic or [statistics.statistic("mean")]
    _check_flags(args)
    wanted = [("column", name) for name in args.column]
    wanted += [("ratio", name) for pair in args.ratio for name in pair]
    wanted += [(role, name) for role in _LABELS for name in getattr(args, role) or ()]
    questions = [
        (columns, statistic)
        for columns in read(args, [[name] for name in args.column] + args.ratio, wanted)
        for statistic in (chosen if len(columns.names) == 1 else [statistics.RATIO])
    ]
    arms = questions[0][0].labels.get("compare")
    several = len(questions) > 1 or args.by is not None or bool(arms and len(arms.names) > 2)
    findings: list[Finding] = []
    try:
        for columns, statistic in questions:
            _estimate(columns, statistic, args, findings)
    except KeyboardInterrupt:
        if findings:
            report(findings, args, several)
        raise
    if any(statistic.name in ("min", "max") for statistic in chosen):
        complain("warning", "no resample goes beyond the data, so an extreme's interval is unsound")
    report(findings, args, several)
    if args.plot is not None:
        _draw(findings, args.plot, several)


def _check_flags(args: argparse.Namespace) -> None:
    mistakes = {
        "give --column NAME or --ratio A/B": not (args.column or args.ratio),
        "--statistic needs a --column, since a --ratio is of sums": args.statistic
        and not args.column,
        "give --json or --csv, not both": args.json and args.csv,
        "--baseline and --relative need --compare": args.compare is None
        and (args.relative or args.baseline is not None),
    }
    for message, made in mistakes.items():
        if made:
            raise CommandError(f"{message}; see mcxp bootstrap --help", status=2)
    if args.plot is not None:
        picture.check(args.plot, args.file)


def _estimate(
    columns: Columns, statistic: Statistic, args: argparse.Namespace, findings: list[Finding]
) -> None:
    """Append to `findings`, which outlasts a Ctrl-C."""
    designs.check(columns)
    options: dict[str, Any] = arguments.sampling(args) | columns.labels
    options |= {
        "baseline": args.baseline,
        "relative": args.relative,
        "blocks": args.blocks,
        "n_resamples": args.resamples,
        "method": args.method,
        "block_length": args.block_length,
        "nan_policy": "omit" if args.drop_missing else "raise",
    }
    if findings:  # so that one seed repeats them all
        options["rng"] = findings[0].result.seed
    try:
        answer = bootstrap(columns.values, statistic.function, **options)
    except Interrupted as stop:
        if stop.result is not None:
            findings += findings_in(stop.result, columns, statistic.name, args)
        raise
    findings += (found := findings_in(answer, columns, statistic.name, args))
    for finding in found if args.drop_missing else ():
        if lost := finding.result.omitted_resamples:
            left_out = f"left out {counted(lost, 'resample')}"
            complain("warning", f"{left_out} on which the {finding.subject()} is undefined")


def _draw(findings: list[Finding], name: str, several: bool) -> None:
    from .. import plot
    from .._plot.forest import MAX_ROWS

    if several:
        with picture.panels(name, 10, height=1.5 + 0.25 * min(len(findings), MAX_ROWS)) as ax:
            plot.intervals({finding.subject(): finding.result for finding in findings}, ax=ax)
        return
    with picture.panels(name, 6.4) as ax:
        plot.distribution(findings[0].result, ax=ax)
        ax.set_xlabel(findings[0].subject(), parse_math=False)
