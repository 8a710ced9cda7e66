"""Checks of users' arguments. Each error names the argument, its value and the remedy."""

from __future__ import annotations

import math
import numbers
import os
import reprlib
import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

_PACKAGE = os.path.dirname(__file__)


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


def show(value: Any) -> str:
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


def number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={show(value)} is not a number; give an int or a float")
    if not math.isfinite(value):
        raise ValueError(f"{name}={show(value)} is not finite; give a finite number")
    return float(value)


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    result = number(name, value)
    if result < 0 or (result == 0 and not or_zero):
        raise ValueError(f"{name}={show(value)} must be {'0 or more' if or_zero else 'above 0'}")
    return result


def count(name: str, value: Any, least: int = 1, most: int = 2**53) -> int:
    """A whole number, which may be written as a float such as 1e9."""
    if type(value) is not int and number(name, value) % 1:
        raise ValueError(f"{name}={show(value)} must be a whole number, such as {round(value)}")
    if value < least:
        raise ValueError(f"{name}={show(value)} must be at least {least}")
    if value > most:
        raise ValueError(f"{name}={show(value)} is past the limit; give at most {most:,}")
    return int(value)


def fraction(name: str, value: Any) -> float:
    """A probability strictly between 0 and 1."""
    result = number(name, value)
    if not 0 < result < 1:
        hint = f"; for {result:g}% give {result / 100:g}" if 1 < result < 100 else ""
        raise ValueError(f"{name}={show(value)} must lie strictly between 0 and 1{hint}")
    return result


def option(name: str, value: Any, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name}={show(value)} is unknown; choose {', '.join(map(repr, choices))}")
    return value.lower()


def flag(name: str, value: Any) -> bool | None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={show(value)} must be True or False")
    return value if value is None else bool(value)


def fits(what: str, values: int, most: int, remedy: str) -> None:
    """Refuse a request for more than `most` float64 values, before any is made."""
    if values > most:
        raise ValueError(
            f"{what} would need {values:,} values ({values * 8e-9:,.1f} GB), "
            f"past the limit of {most:,}; {remedy}"
        )
