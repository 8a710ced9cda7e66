"""Stop a launch whose loops have no known end, on Ctrl-C or when its caller asks.

Compiled code runs no signal handlers, so such a launch gets a thread of its own while the caller
waits. Its loops look at the last word of the integer parameters.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 0.02  # seconds between looks at the condition
_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("conditions", default=())
_tickets = itertools.count(1)
_halted: set[int] = set()


class Halted(BaseException):
    """A launch was given up, because a condition of `halt_when` came true."""


@contextmanager
def halt_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Within this, the thread's launches with long loops raise `Halted` once `condition` holds."""
    token = _conditions.set((*_conditions.get(), condition))
    try:
        yield
    finally:
        _conditions.reset(token)


def is_halted(ticket: int) -> bool:
    return ticket in _halted


def watched(launch: Callable[[int], T], stop: Callable[[], object] = lambda: None) -> T:
    """``launch(ticket)``. To end it early, `stop` is called and the ticket `is_halted`."""
    conditions, ticket = _conditions.get(), next(_tickets)
    if not conditions and threading.current_thread() is not threading.main_thread():
        return launch(ticket)
    try:
        with ThreadPoolExecutor(1, "mcxp-loop") as thread:
            try:
                running = thread.submit(launch, ticket)
                while not wait([running], _PATIENCE).done:
                    if any(condition() for condition in conditions):
                        raise Halted
            except BaseException:
                _halted.add(ticket)
                stop()
                raise
        return running.result()
    finally:
        _halted.discard(ticket)
