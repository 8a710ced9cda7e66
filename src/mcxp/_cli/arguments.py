"""The parser, and the flags that commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from .messages import CommandError, quoted

_MAX_DIGITS = 100  # or 1e999999999 would be written out in full


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the usage."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e3 for a flag

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see {self.prog} --help", status=2)


def whole(text: str) -> int:
    """A whole number, exact however long, which may be written as 1e9 or 1_000_000."""
    try:
        value = Decimal(text)
    except InvalidOperation:
        value = Decimal("nan")
    if not value.is_finite() or value != value.to_integral_value():
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is not a whole number such as 1000000 or 1e6"
        )
    if value.adjusted() >= _MAX_DIGITS:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is too large")
    return int(value)


def _seed(text: str) -> int:
    if (seed := whole(text)) < 0:
        raise CommandError(f"--seed {seed} is negative; give a seed of 0 or more")
    return seed


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is not a number such as 0.95 or 1e-3"
        ) from None


def _devices(text: str) -> str | list[str]:
    return text.split(",") if "," in text else text


def command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], None], *examples: str
) -> Parser:
    """Add a command, which `run`'s docstring describes."""
    lines = "".join(f"\n  mcxp {name} {example}".rstrip() for example in examples)
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, epilog=f"examples:{lines}"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON, unrounded")
    parser.set_defaults(run=run)
    return parser


def add_confidence(parser: Parser) -> None:
    parser.add_argument(
        "--confidence",
        type=number,
        default=0.95,
        metavar="LEVEL",
        help="the interval's confidence level (default: 0.95)",
    )


def add_tolerances(parser: Parser) -> None:
    parser.add_argument("--atol", type=number, help="the half-width that the interval may have")
    parser.add_argument("--rtol", type=number, help="the same, as a fraction of the value")


def add_sampling(parser: Parser) -> None:
    """The flags that `sampling` reads, and --plot."""
    add_confidence(parser)
    parser.add_argument("--seed", type=_seed, help="repeat a run (default: a new seed, printed)")
    parser.add_argument(
        "--backend", type=_devices, help="auto, or a name that 'mcxp backends' lists"
    )
    parser.add_argument("--workers", type=whole, metavar="N", help="threads (default: all cores)")
    parser.add_argument("--plot", metavar="FILE", help="save a picture, such as plot.png")


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "confidence_level": args.confidence,
        "rng": args.seed,
        "backend": args.backend,
        "workers": args.workers,
    }
