"""``mcxp pi``."""

from __future__ import annotations

import argparse
import math
from typing import Any

from .. import Estimate, Interrupted, pi
from . import arguments, picture
from .arguments import number, whole
from .messages import answer


def register(commands: Any) -> None:
    parser = arguments.command(commands, "pi", run, "--n 1e9 --seed 1", "--atol 1e-4 --plot pi.png")
    add = parser.add_argument
    add("--n", type=whole, help="points to draw (default: 1e6, or as a tolerance needs)")
    arguments.add_tolerances(parser)
    add("--replicates", type=whole, metavar="N", help="run N experiments of --n points each")
    add("--max-n", type=whole, metavar="N", help="bound a run with a tolerance (default: 1e10)")
    add("--max-time", type=number, metavar="SECONDS", help="stop after about this long")
    add("--checkpoint", metavar="FILE", help="save progress to this file, and resume from it")
    add("--method", type=str.lower, metavar="NAME", help="how to pick points (default: mc)")
    arguments.add_sampling(parser)


def run(args: argparse.Namespace) -> None:
    """Estimate pi from random points in a square."""
    if args.plot is not None:
        picture.check(args.plot, args.checkpoint)
    names = ("atol", "rtol", "replicates", "max_n", "max_time", "checkpoint")
    options = {name: getattr(args, name) for name in names} | arguments.sampling(args)
    if args.method is not None:
        options["method"] = args.method
    try:
        result = pi(args.n, **options)
    except Interrupted as stop:
        if stop.result is not None:
            _report(stop.result, args.json)
        raise
    _report(result, args.json)
    if args.plot is not None:
        _draw(result, args.plot)


def _report(result: Estimate, as_json: bool) -> None:
    # A record of many replicates is large, so it is made only if it is to be printed.
    record = result.to_dict() if as_json else {}
    answer(as_json, record, "pi = " * (not result.replicates) + repr(result))


def _draw(result: Estimate, name: str) -> None:
    from .. import plot

    with picture.panels(name, 4, 5) as (left, right):
        plot.pi(result.n, result.seed, ax=left)
        plot.convergence(result, ax=right)
        right.axhline(math.pi, color="black", linestyle=":", linewidth=1)
        right.set_title("The estimate closes in on π (dotted)")
