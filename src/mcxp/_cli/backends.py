"""``mcxp backends``."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import Any

from .. import backends
from . import arguments
from .messages import answer, in_flags


def register(commands: Any) -> None:
    arguments.command(commands, "backends", run, "", "--json")


def run(args: argparse.Namespace) -> None:
    """List what runs on this machine, and why the rest does not."""
    found = backends()
    lines = [
        f"{name:<7}{'available' if status else 'unavailable':<13}{in_flags(status.detail)}"
        for name, status in found.items()
    ]
    answer(args.json, {name: asdict(status) for name, status in found.items()}, "\n".join(lines))
