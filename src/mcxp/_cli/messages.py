"""What the command line prints: results on standard output, all else on standard error."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from .._messages import Argument, Message

_RENAMED = {"rng": "seed", "confidence_level": "confidence", "n_resamples": "resamples"}
_ROWS_NAMED = 20


class CommandError(Exception):
    """A failure that is already worded for the command line."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def _flag(argument: Argument) -> str:
    if argument.name == "nan_policy":
        return "--drop-missing"
    flag = "--" + _RENAMED.get(argument.name, argument.name).replace("_", "-")
    return flag if argument.shown in (None, "", "None") else f"{flag} {argument.shown}"


def in_flags(said: object) -> str:
    """An error, a warning or a text of the library, with flags for the arguments that it names."""
    message = said.args[0] if isinstance(said, Exception) and said.args else said
    message = getattr(said, "strerror", None) or message
    return message.spelled(_flag) if isinstance(message, Message) else str(said)


def extra(module: str) -> Any:
    """Import a library that reads files."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise CommandError(
            f"reading this file needs {module}; install mcxp's extra 'files', "
            'as in pip install ".[files]"'
        ) from None


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "+/-")
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def answer(as_json: bool, record: Any, text: str) -> None:
    _write(json.dumps(record) if as_json else text, sys.stdout)


def complain(kind: str, message: str) -> None:
    _write(f"mcxp: {kind}: {' '.join(message.splitlines())}", sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(text: str) -> str:
    """A piece of the user's data, short and free of control characters."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def numbered(rows: Any) -> str:
    rest = f" and {len(rows) - _ROWS_NAMED:,} more" if len(rows) > _ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_ROWS_NAMED]))}{rest}"
