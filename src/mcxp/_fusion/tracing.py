"""One attempt to record a function, and how it is given up."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_LIBRARY_PATHS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
)
_MAX_QUOTED = 80  # characters of the user's source


@lru_cache(maxsize=1024)
def is_library(package: str) -> bool:
    """Whether a top-level package is installed or Python's own, and so not the user's code."""
    if package == "__main__":
        return False
    path = getattr(sys.modules.get(package), "__file__", None)
    if path is None:
        return package in sys.stdlib_module_names
    return path.startswith(_LIBRARY_PATHS) or "site-packages" in path or "dist-packages" in path


def package_of(module: Any) -> str:
    return str(module).partition(".")[0]


class Site(NamedTuple):
    """A place in the user's code."""

    code: CodeType
    instruction: int

    def __str__(self) -> str:
        positions = itertools.islice(self.code.co_positions(), self.instruction // 2, None)
        line, last_line, start, stop = next(positions)
        path, line = self.code.co_filename, line or self.code.co_firstlineno
        source = linecache.getline(path, line).encode()[start : stop if line == last_line else None]
        call = source.decode(errors="replace").strip()[:_MAX_QUOTED]
        return f"{path}, line {line}, in {f'`{call}`' if call else self.code.co_name}"


@dataclass
class Tracing:
    """The state of one call of `record`."""

    #: Answers ``if`` on a traced value that has no samples' axis.
    decide: Callable[[Any], bool] | None = None
    errors: list[Untraceable] = field(default_factory=list)
    #: Installed packages that count as the user's, since the function comes from them.
    packages: set[str] = field(default_factory=set)
    tables: dict[Any, Any] = field(default_factory=dict)
    selection: Any = None  # the latest, of elements by a mask
    copies: Any = None  # see `private`

    def is_users(self, module: Any) -> bool:
        package = package_of(module)
        return package in self.packages or not is_library(package)


current: ContextVar[Tracing | None] = ContextVar("tracing", default=None)


def _innermost_site(frames: Iterable[tuple[FrameType, int]]) -> Site | None:
    tracing = current.get()
    for frame, instruction in frames:
        if tracing is None or frame.f_code is record.__code__:
            break
        if tracing.is_users(frame.f_globals.get("__name__")):
            return Site(frame.f_code, instruction)
    return None


def here() -> Site | None:
    """Where the function being recorded has got to."""
    stack = traceback.walk_stack(sys._getframe())
    return _innermost_site((frame, frame.f_lasti) for frame, _ in stack)


def located(text: str, site: Site | None) -> str:
    return text if site is None else f"{text} ({site})"


class Untraceable(Exception):
    """The function does something that a graph cannot express.

    The message says what and where, and then gives `remedy`, a spelling that can be recorded.
    """

    def __init__(self, reason: str, remedy: str = "", site: Site | None = None) -> None:
        super().__init__(located(reason, site or here()) + f"; {remedy}" * bool(remedy))
        if (tracing := current.get()) is not None:
            tracing.errors.append(self)


class Raised(Untraceable):
    """The function failed of itself. A real fault shows again when it gets real arrays."""


def _raised(error: Exception) -> Raised:
    frames, link = [], error.__traceback__
    while link is not None:
        frames.append((link.tb_frame, link.tb_lasti))
        link = link.tb_next
    reason = f"it raised {type(error).__name__} on a traced array: {error}"[:200]
    return Raised(reason, site=_innermost_site(reversed(frames)))


def record(function: Callable[[], T], decide: Callable[[Any], bool] | None = None) -> T:
    """Call a function of traced arrays. Any failure, even one it caught, is `Untraceable`."""
    tracing = Tracing(decide)
    token = current.set(tracing)
    try:
        with np.errstate(all="ignore"):
            result = function()
    except Exception as error:
        if not tracing.errors:
            tracing.errors.append(error if isinstance(error, Untraceable) else _raised(error))
    finally:
        if tracing.copies is not None:
            tracing.copies.write_back()
        current.reset(token)
    if tracing.errors:
        raise tracing.errors[0] from None
    return result
