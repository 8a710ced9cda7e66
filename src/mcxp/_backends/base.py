"""The interface that every backend implements."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._fusion import Array, Program
from .._fusion.replay import host_special
from .._lazy import cached_property
from .._messages import Part, arg, say


class BackendError(RuntimeError):
    """A backend that was asked for cannot run here. The message gives the remedy."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Kernel(ABC):
    """A program loaded on a device.

    `jobs` is an int64 array with one record for each job, whose word 0 is its number of samples.
    A job's result does not depend on which others share its launch. `feed` holds the device's
    arrays for the program's fed tables.
    """

    why_not_fused: str | None = None

    def __init__(self, backend: Backend, program: Program) -> None:
        self.backend, self.program = backend, program
        reals, integers, tables = program.arguments()
        self.arrays = [x if x is None else backend.upload(x) for x in (reals, integers, *tables)]
        self.launch_limit = max(1, 2**22 // program.width)

    def _fed(self, feed: Sequence[Array]) -> list[Array]:
        supplied = iter(feed)
        return [next(supplied) if x is None else x for x in self.arrays]

    def fed(self, feed: Sequence[Array]) -> Kernel:
        """The same kernel with these arrays as its fed tables."""
        other = copy.copy(self)
        other.arrays = self._fed(feed)
        return other

    def sums(self, jobs: Array, feed: Sequence[Array] = ()) -> Array:
        """Each job's sums, as a NumPy array (job, point and output).

        When memory runs out, it goes on with smaller launches.
        """
        parts, done, arrays = [], 0, self._fed(feed)
        while done < len(jobs):
            launch = jobs[done : done + self.launch_limit]
            try:
                parts.append(self._sums(launch, arrays))
                done += len(launch)
            except Exception as error:
                self.backend.raise_unless_memory(error)
                if self.launch_limit == 1:
                    raise MemoryError(
                        f"the {self.program.width:,} sums of the smallest launch do not fit on "
                        f"{self.backend.name}; free its memory, or use fewer outputs or points"
                    ) from error
                self.launch_limit = max(1, min(self.launch_limit, len(launch)) // 2)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @abstractmethod
    def _sums(self, jobs: Array, arrays: list[Array]) -> Array: ...

    @abstractmethod
    def stores(self, jobs: Array) -> list[Array]:
        """Each output as a device array (point and element, job, sample), padded at the ends."""


class Backend(ABC):
    """An array library on one device. Making one loads nothing; `open` does."""

    #: Samples in a chunk of fused work, and in one call of a function that was not traced.
    chunk, call_size = 2**16, 2**16
    #: A first guess of the operations that one thread's launches do in a second, as
    #: `Program.cost` counts them, and the seconds of work below which a task is not split.
    speed, shortest_task = 2e10, 1e-3
    #: Whether a child that is forked after the backend was opened can use it.
    survives_fork = True
    #: Whether code written for NumPy keeps its meaning on these arrays, in-place writes included.
    acts_as_numpy = True
    #: Whether jobs' records and results are copied across a bus, so that jobs should be few.
    distant = False
    xp: Any

    def __init__(self, name: str) -> None:
        self.name = name

    def cannot_run(self, *why: Part) -> BackendError:
        return BackendError(say(arg("backend", self.name), *why))

    @abstractmethod
    def open(self) -> str:
        """Get ready, or raise `BackendError`. Returns a description of the device."""

    @abstractmethod
    def load(self, program: Program) -> Kernel: ...

    @property
    def threads(self) -> int:
        """Host threads that keep the device busy."""
        return 1

    def scope(self) -> AbstractContextManager[Any]:
        """The context in which this backend's arrays are made and used."""
        return nullcontext()

    def asarray(self, x: Array) -> Array:
        with self.scope():
            return self.xp.asarray(x)

    def upload(self, x: Array) -> Array:
        """`asarray`, for data that may not fit."""
        try:
            return self.asarray(x)
        except Exception as error:
            self.raise_unless_memory(error)
            raise MemoryError(
                f"{x.nbytes * 1e-6:,.0f} MB of data do not fit on {self.name}"
            ) from error

    def adopt(self, x: Array) -> Array:
        """Any library's array as this backend's."""
        return self.asarray(x if library_of(x) == self.library else to_host(x))

    @cached_property
    def library(self) -> str:
        """The package that defines this backend's arrays."""
        return library_of(self.asarray(np.zeros(1)))

    def copy(self, x: Array) -> Array:
        """`x` as this backend's array, which a function may overwrite."""
        with self.scope():
            return self.xp.asarray(x, copy=True)

    def compile_call(
        self, function: Callable[..., Any], arrays: Sequence[Array], fixed: Sequence[Any]
    ) -> Callable[..., Any] | None:
        """``function(arrays, *fixed)`` through the library's own compiler, if that is safe."""
        return None

    def join(self, pieces: Iterable[list[Array]], length: int) -> list[Array]:
        """Several arrays of `length` rows, from their consecutive pieces."""
        with self.scope():
            return [self.xp.concat(parts) for parts in zip(*pieces, strict=True)]

    def special(self, name: str) -> Callable[..., Array]:
        """This library's version of a function of `scipy.special`."""
        return lambda x: self.asarray(host_special(name)(to_host(x)))

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)

    def raise_unless_memory(self, error: Exception) -> None:
        if not self.is_out_of_memory(error):
            raise error


class DeviceBackend(Backend):
    """One of a library's numbered devices. It travels to a worker by name."""

    survives_fork, distant = False, True
    chunk, call_size = 2**24, 2**22
    # Low for an H100, so that a first task does not hold a card with slow float64 for seconds.
    speed, shortest_task = 2e12, 0.05

    def __init__(self, name: str, index: int | None) -> None:
        super().__init__(name)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.index)


def unmasked(x: Any) -> Any:
    """A masked array as floats, with NaN where it is masked. Anything else is left as it is."""
    if hasattr(x, "mask") and isinstance(x, np.ma.MaskedArray):  # np.ma is slow to import
        return np.ma.filled(x.astype(float), np.nan)
    return x


def library_of(x: Any) -> str:
    return type(x).__module__.partition(".")[0].replace("jaxlib", "jax")


def to_host(x: Any) -> Array:
    """Any library's array as a NumPy array, detached from its gradients."""
    library = library_of(x)
    if hasattr(x, "detach") and hasattr(x, "requires_grad"):  # PyTorch
        x = x.detach().cpu()
        return np.from_dlpack(x.float() if x.is_floating_point() and x.element_size() < 4 else x)
    if library == "cupy":
        return x.get()
    if library not in ("numpy", "jax") and hasattr(x, "__dlpack__"):
        return np.from_dlpack(x)
    try:
        return np.asarray(x)
    except TypeError:
        if not isinstance(x, list | tuple):
            raise
    return np.asarray([to_host(part) for part in x])  # it holds a device's arrays
