"""Run tasks on threads or devices, and hand back their results in order.

Timing decides only how large each task is. Results never depend on that.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from .._backends import Backend
from .._fusion.halting import halt_when

_SHORTEST_TASK, _LONGEST_TASK = 1e-3, 0.05


class Bound(Protocol):
    """Work that is ready on one device."""

    @property
    def why_not_fused(self) -> str | None: ...

    def __call__(self, task: Any) -> Any: ...


class Work(Protocol):
    """A picklable description of what every task needs."""

    @property
    def cost(self) -> float | None:
        """Rough count of operations for one unit, or None if it calls a user's function."""

    def bind(self, backend: Backend) -> Bound: ...


class Source(Protocol):
    """Cuts work into consecutive tasks."""

    def remaining(self) -> float:
        """Units known to be needed. This may grow as results come in."""

    def cut(self, units: float) -> tuple[Any, float]:
        """The next task, of about that many units, and its real size."""


def timed(bound: Bound, task: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return bound(task), time.perf_counter() - start


def _until(abandoned: threading.Event, bound: Bound, task: Any) -> tuple[Any, float]:
    with halt_when(abandoned.is_set):
        return timed(bound, task)


class Pool:
    """Keeps `width` workers busy, with a bounded number of tasks in flight."""

    why_not_fused: str | None = None
    width, depth = 1, 2
    shortest, longest = _SHORTEST_TASK, _LONGEST_TASK
    rate = 0.0  # units a second, on one worker

    def submit(self, task: Any, alone: bool) -> Callable[[], tuple[Any, float]]:
        """Start a task. Returns the function that waits for its result and its seconds."""
        raise NotImplementedError

    def abandon(self) -> None:
        """Drop the tasks in flight."""
        raise NotImplementedError

    def results(self, source: Source) -> Generator[tuple[Any, Any], None, None]:
        flight: deque[tuple[Any, float, Callable[[], tuple[Any, float]]]] = deque()
        try:
            while True:
                while len(flight) < self.width * self.depth and (left := source.remaining()) > 0:
                    # Tasks shrink towards the end, so that all workers finish together.
                    # Starting the workers takes a while, so a short run stays in one piece.
                    shortest = self.shortest * (1 if flight else 3)
                    share = max(left / self.width, self.rate * shortest)
                    task, units = source.cut(min(share, self.rate * self.longest, left))
                    flight.append((task, units, self.submit(task, not flight and units >= left)))
                if not flight:
                    return
                task, units, outcome = flight.popleft()
                result, seconds = outcome()
                self.rate = units / max(seconds, 1e-6)
                yield task, result
        finally:
            self.abandon()


class LocalPool(Pool):
    def __init__(self, work: Work, devices: list[Backend], workers: int | None) -> None:
        self.bound = [work.bind(device) for device in devices]
        self.why_not_fused = self.bound[0].why_not_fused
        # A user's function is called from one thread, unless the user says that more are safe.
        self.threads = workers or (devices[0].threads if work.cost else 1)
        self.width = self.threads * len(devices) if workers or work.cost else 1
        self.depth = 2 if self.width > 1 else 1
        self.shortest = max(self.shortest, devices[0].shortest_task)
        self.longest = max(self.longest, devices[0].shortest_task)
        if work.cost and not self.why_not_fused:
            self.rate = devices[0].speed / work.cost
        # Threads last for one run, so a forked child or a nested call finds none in use.
        self.executors: list[ThreadPoolExecutor] = []
        self.pending: list[list[Any]] = [[] for _ in devices]
        self.abandoned = threading.Event()

    def submit(self, task: Any, alone: bool) -> Callable[[], tuple[Any, float]]:
        if alone or self.width == 1:
            return lambda: timed(self.bound[0], task)
        self.executors = self.executors or [
            ThreadPoolExecutor(self.threads, "mcxp") for _ in self.bound
        ]
        self.pending = [[f for f in futures if not f.done()] for futures in self.pending]
        device = min(range(len(self.bound)), key=lambda k: len(self.pending[k]))
        # The caller's context has its own reasons to halt a launch, such as a deadline.
        job = partial(_until, self.abandoned, self.bound[device], task)
        self.pending[device].append(self.executors[device].submit(copy_context().run, job))
        return self.pending[device][-1].result

    def abandon(self) -> None:
        self.abandoned.set()
        self.abandoned = threading.Event()
        for executor in self.executors:
            executor.shutdown(wait=False, cancel_futures=True)
        self.executors = []
        self.why_not_fused = self.bound[0].why_not_fused  # the tasks may have added to it
        if running := [f for futures in self.pending for f in futures if f.running()]:
            wait(running, timeout=4 * _LONGEST_TASK)
