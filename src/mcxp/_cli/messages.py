"""What the command line prints: results on standard output, all else on standard error."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from typing import Any, TextIO

_FLAGS = {
    "rng": "--seed",
    "confidence_level": "--confidence",
    "n_resamples": "--resamples",
    "max_n": "--max-n",
    "max_time": "--max-time",
    **{
        name: f"--{name}"
        for name in (
            *("n", "atol", "rtol", "replicates", "workers", "backend", "checkpoint"),
            *("sd", "proportion", "mean", "method", "strata", "clusters"),
        )
    },
}
_PHRASES = {
    r"\w+=None and | and \w+=None": "",
    r", a list of devices, or an array namespace": ", or several with commas between",
    r"\['cupy:0', 'cupy:1'\]": "cupy:0,cupy:1",
    r"\b(needs|give) n\b": r"\1 n=",
    r", or drop such resamples with nan_policy='omit'": "",
}
# Quoted text comes first so that it is passed over: it may be a path.
_KEYWORD = re.compile(
    r"""(?<!\w)'[^']*'|\b(\w+)=(?=(['"\w\[-])?)|\b(atol|rtol|max_n|max_time|confidence_level)\b"""
)


class CommandError(Exception):
    """A failure that is already worded for the command line."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def in_flags(message: str) -> str:
    """A message of the library, with flags in place of its keywords."""

    def flag(match: re.Match[str]) -> str:
        name = match[1] or match[3]
        return _FLAGS[name] + " " * bool(match[2]) if name in _FLAGS else match[0]

    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return _KEYWORD.sub(flag, message)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "+/-")
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def answer(as_json: bool, record: dict[str, Any], text: str) -> None:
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
