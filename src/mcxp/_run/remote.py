"""Tasks on a Dask cluster or any `concurrent.futures.Executor`.

A task carries only a token for its work. A worker that does not know the token says so, and the
task is sent again with the work, which that worker then keeps. So data reaches a worker once, and
a worker that joins or restarts needs no set-up.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from .._backends import HOST, Backend
from .pool import Bound, Pool, Work, timed

_KEPT_RUNS = 4
#: Tasks take this many seconds, or longer where more than so many a second would be sent.
_LONGEST_TASK, _TASKS_A_SECOND = 0.25, 100


class _Unknown(NamedTuple):
    """A worker's answer when it lacks the work."""

    address: str | None


class _Worker:
    """What one process keeps between tasks."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.runs: OrderedDict[str, list[Bound]] = OrderedDict()

    def bound(self, token: str, parcel: Any) -> list[Bound] | None:
        with self.lock:
            if token not in self.runs:
                if parcel is None:
                    return None
                work, devices = pickle.loads(parcel) if isinstance(parcel, bytes) else parcel
                for device in devices:
                    device.open()
                self.runs[token] = [work.bind(device) for device in devices]
                if len(self.runs) > _KEPT_RUNS:
                    self.runs.popitem(last=False)
            self.runs.move_to_end(token)
            return self.runs[token]


_worker = _Worker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.__init__)  # type: ignore[misc]


def run_task(token: str, task: Any, turn: int, on_dask: bool, parcel: Any = None) -> Any:
    if (bound := _worker.bound(token, parcel)) is None:
        return _Unknown(sys.modules["distributed"].get_worker().address if on_dask else None)
    return *timed(bound[turn % len(bound)], task), bound[0].why_not_fused


def _parcel(work: Work, devices: list[Backend], executor: Any) -> Any:
    if isinstance(executor, ThreadPoolExecutor):
        return work, devices
    try:
        from cloudpickle import dumps  # comes with Dask; it can send lambdas and closures
    except ImportError:
        dumps = pickle.dumps
    try:
        return dumps((work, devices))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(
            f"the function cannot be sent to the executor's workers ({error}); define it at the "
            "top of a module, or install cloudpickle for lambdas and closures"
        ) from error


class RemotePool(Pool):
    shortest, depth = 0.02, 3

    def __init__(
        self, work: Work, devices: list[Backend], workers: int | None, executor: Any
    ) -> None:
        self.executor, self.workers = executor, workers
        self.on_dask = hasattr(self.executor, "nthreads") and hasattr(self.executor, "scheduler")
        self.parcel = _parcel(work, devices, self.executor)
        self.token, self.turn = uuid.uuid4().hex, 0
        self.futures: set[Any] = set()
        self.supplied: dict[str | None, int] = {}  # when each worker was last sent the work
        self.shared: Any = None
        self.rate = 1e9 / work.cost if work.cost else 0.0
        self._count_workers()

    def _count_workers(self) -> None:
        if self.on_dask:
            present = sum(self.executor.nthreads().values())
        else:
            present = getattr(self.executor, "_max_workers", HOST.threads)
        self.width = self.workers or max(present, 1)
        self.longest = max(_LONGEST_TASK, self.width / _TASKS_A_SECOND)

    def _send(self, task: Any, unknown: _Unknown | None = None) -> Any:
        self.turn += 1
        arguments, options = [self.token, task, self.turn, self.on_dask], {}
        if self.on_dask:
            options = {"key": f"mcxp-{self.token}-{self.turn}"}
        if unknown and self.on_dask:
            # As a task's result, the scheduler can make it again if every copy is lost.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self.shared = self.shared or self.executor.submit(bytes, self.parcel, pure=False)
            arguments.append(self.shared)
            options |= {"workers": [unknown.address], "allow_other_workers": True}  # type: ignore[dict-item]
        elif unknown:
            arguments.append(self.parcel)
        future = self.executor.submit(run_task, *arguments, **options)
        self.futures.add(future)
        return future

    def submit(self, task: Any, alone: bool) -> Callable[[], tuple[Any, float]]:
        if self.on_dask and self.turn % (8 * self.width) == 8 * self.width - 1:
            self._count_workers()  # a cluster may grow
        first, sent = self._send(task), self.turn

        def outcome() -> tuple[Any, float]:
            future, turn = first, sent
            while isinstance(answer := self._wait(future), _Unknown):
                # A task sent before the work was may simply have come too early.
                early = turn < self.supplied.get(answer.address, 0)
                future, turn = self._send(task, None if early else answer), self.turn
                if not early:
                    self.supplied[answer.address] = turn
            result, seconds, self.why_not_fused = answer
            return result, seconds

        return outcome

    def _wait(self, future: Any) -> Any:
        answer = future.result()
        self.futures.discard(future)
        return answer

    def abandon(self) -> None:
        if self.on_dask and self.futures:
            self.executor.cancel(list(self.futures))
        else:
            for future in self.futures:
                future.cancel()
        self.futures.clear()
        _worker.runs.pop(self.token, None)  # threads share this process
