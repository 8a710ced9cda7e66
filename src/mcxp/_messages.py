"""Messages that keep the arguments they name as data, so that each interface spells its own."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np


def show(value: Any) -> str:
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


class Argument(NamedTuple):
    """A mention of a keyword, with its value as it is to be shown, if it has one."""

    name: str
    shown: str | None

    def __str__(self) -> str:
        return self.name if self.shown is None else f"{self.name}={self.shown}"


Part: TypeAlias = str | Argument


class Message(str):
    """An error's or warning's text, which reads as Python spells its arguments."""

    parts: tuple[Part, ...]

    def spelled(self, spell: Callable[[Argument], str]) -> str:
        return "".join(spell(x) if isinstance(x, Argument) else x for x in self.parts)


def arg(name: str, value: Any = ..., *, shown: str | None = None) -> Argument:
    """``name``, ``name=value``, or ``name=shown`` for a value that is formatted already."""
    return Argument(name, shown if value is ... else show(value))


def say(*parts: Part) -> Message:
    """Join text, arguments and other messages.

    Examples
    --------
    >>> message = say(arg("n", 0), " is too few; give ", arg("rtol"))
    >>> message
    'n=0 is too few; give rtol'
    >>> message.spelled(lambda argument: f"--{argument.name}")
    '--n is too few; give --rtol'
    """
    message = Message("".join(map(str, parts)))
    message.parts = tuple(x for part in parts for x in getattr(part, "parts", [part]))
    return message
