"""A progress bar, and what Ctrl-C raises."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable
from typing import Any

from .._stats.display import duration

_DELAY, _REFRESH, _CELLS = 1.0, 0.2, 16


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. ``result`` is the estimate so far, or None if there is none yet."""

    def __init__(self, result: Any = None) -> None:
        super().__init__(
            "no estimate yet" if result is None else f"the estimate so far is\n{result}"
        )
        self.result = result


def _watched() -> bool:
    """Whether standard error goes to a terminal or a notebook."""
    stream = sys.stderr
    return stream is not None and (
        type(stream).__module__.startswith("ipykernel") or stream.isatty()
    )


def _short(count: float) -> str:
    for suffix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g}{suffix}"
        count /= 1000
    return f"{count:.3g}T"


class Bar:
    """One line on standard error, erased at the end. `wanted` of None decides by the stream."""

    def __init__(self, wanted: bool | None, unit: str, done: int = 0) -> None:
        self.wanted, self.unit, self.first = wanted, unit, done
        self.start = time.perf_counter()
        self.due = self.start + (0 if wanted else _DELAY)
        self.length = 0

    def update(self, done: int, total: float, estimate: Callable[[], str]) -> None:
        if (now := time.perf_counter()) < self.due or done <= self.first:
            return
        if not (_watched() if self.wanted is None else self.wanted):
            self.due = float("inf")
            return
        self.due, rate = now + _REFRESH, (done - self.first) / (now - self.start)
        part = min(done / total, 1.0)
        cells = "#" * int(part * _CELLS)
        self._write(
            f"[{cells:<{_CELLS}}] {int(100 * part)}% {_short(rate)} {self.unit}/s, "
            f"{duration(max(total - done, 0) / rate)} left  {estimate()}"
        )

    def _write(self, line: str, end: str = "") -> None:
        line = line[: shutil.get_terminal_size((100, 24)).columns - 1]
        print(f"\r{line:<{self.length}}", end=end, file=sys.stderr, flush=True)
        self.length = len(line)

    def close(self) -> None:
        if self.length:
            self._write("", end="\r")
