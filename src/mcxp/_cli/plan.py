"""``mcxp plan``."""

from __future__ import annotations

import argparse
from typing import Any

from .. import sample_size
from .._stats.display import percent
from . import arguments
from .arguments import number
from .messages import answer, counted


def register(commands: Any) -> None:
    parser = arguments.command(
        commands, "plan", run, "--sd 15 --atol 2", "--proportion 0.5 --atol 0.03"
    )
    spread = parser.add_mutually_exclusive_group(required=True)
    spread.add_argument("--sd", type=number, help="the standard deviation of one sample")
    spread.add_argument(
        "--proportion", type=number, metavar="P", help="the expected proportion; 0.5 is safest"
    )
    arguments.add_tolerances(parser)
    parser.add_argument("--mean", type=number, help="the expected mean, for --rtol with --sd")
    arguments.add_confidence(parser)


def run(args: argparse.Namespace) -> None:
    """Work out how many samples a given precision takes."""
    given = {name: getattr(args, name) for name in ("sd", "proportion", "mean", "atol", "rtol")}
    given["confidence_level"] = args.confidence
    n = sample_size(**given)
    text = f"{counted(n, 'sample')} for a {percent(args.confidence)} interval within the tolerance"
    answer(args.json, {"n": n} | given, text)
