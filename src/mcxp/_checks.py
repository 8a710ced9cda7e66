"""Checks of users' arguments. Each error names the argument, its value and the remedy."""

from __future__ import annotations

import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from ._messages import Part, arg, say
from ._messages import show as show

_PACKAGE = os.path.dirname(__file__)


class ModelError(ValueError):
    """A model cannot give a right answer as it is written. The message gives the remedy."""


class McxpWarning(UserWarning):
    """A result needs care. The base of mcxp's warnings."""


class ConvergenceWarning(McxpWarning):
    """A run stopped before it could vouch for its interval."""


class DegenerateDataWarning(McxpWarning):
    """The data or the statistic do not vary enough for the method asked for."""


def warn(message: str, category: type[McxpWarning]) -> None:
    """Warn at the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(say(arg(name, value), " is not a number; give an int or a float"))
    if not math.isfinite(value):
        raise ValueError(say(arg(name, value), " is not finite; give a finite number"))
    return float(value)


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    result = number(name, value)
    if result < 0 or (result == 0 and not or_zero):
        raise ValueError(say(arg(name, value), f" must be {'0 or more' if or_zero else 'above 0'}"))
    return result


def count(name: str, value: Any, least: int = 1, most: int = 2**53) -> int:
    """A whole number, which may be written as a float such as 1e9."""
    if type(value) is not int and number(name, value) % 1:
        raise ValueError(say(arg(name, value), f" must be a whole number, such as {round(value)}"))
    if value < least:
        raise ValueError(say(arg(name, value), f" must be at least {least}"))
    if value > most:
        raise ValueError(say(arg(name, value), f" is past the limit; give at most {most:,}"))
    return int(value)


def fraction(name: str, value: Any) -> float:
    """A probability strictly between 0 and 1."""
    result = number(name, value)
    if not 0 < result < 1:
        hint = f"; for {result:g}% give {result / 100:g}" if 1 < result < 100 else ""
        raise ValueError(say(arg(name, value), f" must lie strictly between 0 and 1{hint}"))
    return result


def option(name: str, value: Any, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(
            say(arg(name, value), f" is unknown; choose {', '.join(map(repr, choices))}")
        )
    return value.lower()


def flag(name: str, value: Any) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise TypeError(say(arg(name, value), " must be True or False"))
    return value if value is None else bool(value)


def fits(what: Part, values: int, most: int, remedy: Part) -> None:
    """Refuse a request for more than `most` float64 values, before any is made."""
    if values > most:
        size = f"{values:,} values ({values * 8e-9:,.1f} GB)"
        raise ValueError(say(what, f" would need {size}, past the limit of {most:,}; ", remedy))
