"""Where a call's work runs: its devices, and its threads or executor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import _checks as check
from .._backends import HOST, Backend, BackendError, choose
from .._messages import arg, say
from .pool import LocalPool, Pool, Work
from .remote import RemotePool

_MAX_WORKERS = 4096


def _forks(executor: Any) -> bool:
    context = getattr(executor, "_mp_context", None)
    return context is not None and context.get_start_method() == "fork"


@dataclass(frozen=True)
class Placement:
    devices: list[Backend]
    workers: int | None
    executor: Any

    @classmethod
    def of(cls, backend: Any, workers: Any, executor: Any, data: Any = ()) -> Placement:
        if workers is not None:
            every = isinstance(workers, int) and workers == -1
            workers = HOST.threads if every else check.count("workers", workers, 1, _MAX_WORKERS)
        if executor is not None and not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor={check.show(executor)} must be a Dask Client or an Executor")
        devices = choose(backend, data, remote=executor is not None)
        if _forks(executor) and not devices[0].survives_fork:
            raise ValueError(
                say(
                    arg("backend", devices[0].name),
                    " can hang in the forked workers of this executor; "
                    "make it with mp_context=multiprocessing.get_context('spawn')",
                )
            )
        return cls(devices, workers, executor)

    @property
    def name(self) -> str:
        return ", ".join(device.name for device in self.devices)

    @property
    def local(self) -> Backend:
        """The device for small jobs in this process. A cluster's client may lack a GPU."""
        if self.executor is not None:
            try:
                self.devices[0].open()
            except BackendError:
                return HOST
        return self.devices[0]

    def pool(self, work: Work) -> Pool:
        if self.executor is None:
            return LocalPool(work, self.devices, self.workers)
        return RemotePool(work, self.devices, self.workers, self.executor)
