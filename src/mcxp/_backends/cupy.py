"""CuPy, with kernels generated as CUDA C."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._fusion import Array, Host, Program, cuda
from .._fusion.cuda_layout import FOLDED_AT_ONCE
from .._fusion.halting import watched
from .._fusion.lower import TooLarge
from .._fusion.roll import rolled
from .._lazy import cached_property
from .._messages import arg
from .base import DeviceBackend, Kernel, cores
from .cache import compiled
from .namespace import ReplayKernel

T = TypeVar("T")

# Without contraction, a model's a * b + c rounds as it does in NumPy.
OPTIONS = ("--fmad=false",)
MAX_BLOCKS = 2**20
_MAX_PARTIAL_SUMS, _MAX_STORING_LANES = 2**27, 2**20  # in a launch
_SCRATCH_BYTES = 2**30
#: For a thread. The driver sets it aside for all that could be resident: 2.2 GB on an H100.
MAX_LOCAL_BYTES = 2**13


def _starts(lanes: Host) -> Host:
    """Where each job's lanes start among all, and then their number."""
    return np.concatenate([[0], np.cumsum(lanes)]).astype(np.uint32)


class _RawKernel(Kernel):
    backend: CupyBackend

    def __init__(
        self, backend: CupyBackend, program: Program, source: cuda.Source, function: Any
    ) -> None:
        super().__init__(backend, program)
        self.source, self.function, self.fold = source, function, backend.fold()
        reals, self.integers, _ = program.arguments()
        self.numbers = [(reals if real else self.integers)[place] for real, place in source.numbers]
        each = sum(dtype.itemsize * size for dtype, size in source.scratch.items())
        self.most_blocks = min(MAX_BLOCKS, _SCRATCH_BYTES // (cuda.BLOCK * max(each, 1)))

    def _launch(self, function: Any, blocks: int, *arguments: Any) -> None:
        # CuPy checks neither strides nor types, so both are made explicit.
        contiguous = self.backend.cupy.ascontiguousarray
        typed = tuple(x if isinstance(x, np.generic) else contiguous(x) for x in arguments)
        self.backend.making_room(lambda: function((blocks,), (cuda.BLOCK,), typed))

    def _scratch(self, threads: int) -> tuple[int, list[Array]]:
        """The blocks to launch, and their scratch arrays. Fewer threads give the same sums."""
        while True:
            blocks = min(-(-threads // cuda.BLOCK), self.most_blocks)
            sizes, empty = self.source.scratch.items(), self.backend.cupy.empty
            try:
                return blocks, [empty(size * blocks * cuda.BLOCK, dtype) for dtype, size in sizes]
            except MemoryError:
                if blocks == 1:
                    raise
                self.most_blocks = blocks // 2

    def _run(self, jobs: Host, arrays: list[Array], starts: Array, items: int, pitch: int) -> None:
        blocks, scratch = self._scratch(items * self.source.layout.groups)
        records = self.backend.cupy.asarray(np.ascontiguousarray(jobs, np.int64))
        sizes = *map(np.int64, (*jobs.shape, pitch)), np.uint32(items)
        self._launch(
            self.function, blocks, *self.numbers, *arrays, *scratch, records, starts, *sizes
        )

    def _start_sums(self, jobs: Host, lanes: Host, arrays: list[Array]) -> list[Array]:
        """The device arrays that will hold these jobs' sums (sum, job) and any bins (job, bin)."""
        cupy, layout, rounds = self.backend.cupy, self.source.layout, [_starts(lanes)]
        # In rounds, so that no thread waits on thousands of loads.
        while (width := layout.width) and rounds[-1][-1] > len(jobs):
            rounds.append(_starts(lanes := -(-lanes // FOLDED_AT_ONCE)))
        starts, items = cupy.asarray(np.stack(rounds)), [int(x[-1]) for x in rounds]
        partial = cupy.empty(max(items[0] * width, 1), np.float64)
        bins = [cupy.zeros((len(jobs), layout.bins), np.uint64)] if layout.bins else []
        self._run(jobs, [*arrays, partial, *bins], starts[0], items[0], 0)
        for k in range(1, len(rounds)):
            out = cupy.empty(items[k] * width, np.float64)
            blocks, sizes = min(-(-out.size // cuda.BLOCK), MAX_BLOCKS), (len(jobs), width)
            self._launch(
                self.fold, blocks, partial, out, starts[k - 1], starts[k], *map(np.int64, sizes)
            )
            partial = out
        return [partial, *bins]

    def _rows(self, jobs: Host) -> Host:
        return -(-jobs[:, 0] // self.program.pack)

    def _stoppable(self, work: Callable[[list[Array]], T], arrays: list[Array]) -> T:
        """``work(arrays)`` on the device, with a way to end loops that have no known length."""
        backend, cupy = self.backend, self.backend.cupy
        if self.program.brief or not self.program.code.open_ended:
            with backend.scope():
                return work(arrays)
        integers = backend.asarray(self.integers)  # its last word stops this launch alone

        def launch(_: int) -> T:
            with backend.scope():
                found = work([arrays[0], integers, *arrays[2:]])
                cupy.cuda.get_current_stream().synchronize()
            return found

        def stop() -> None:
            with backend.scope():
                stream = cupy.cuda.Stream(non_blocking=True)  # it does not wait for the kernel
                integers[-1:].set(np.ones(1, np.int64), stream)
                stream.synchronize()

        return watched(launch, stop)

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        layout, counted = self.source.layout, self.program.counted
        lanes, sums = layout.lanes(self._rows(jobs)), np.empty((len(jobs), len(counted)))
        launch = (np.cumsum(lanes) - lanes) * max(layout.width, layout.groups) // _MAX_PARTIAL_SUMS
        edges = [0, *np.flatnonzero(np.diff(launch)) + 1, len(jobs)]
        parts = [slice(*pair) for pair in pairwise(edges)]

        def work(arrays: list[Array]) -> None:
            started = [self._start_sums(jobs[part], lanes[part], arrays) for part in parts]
            for part, (added, *bins) in zip(parts, started, strict=True):
                if layout.width:
                    sums[part, ~counted] = added.get().reshape(layout.width, -1).T
                if bins:
                    sums[part, counted] = bins[0].get().view(np.int64)

        self._stoppable(work, arrays)
        return sums

    def stores(self, jobs: Array) -> list[Array]:
        program, rows, cupy = self.program, self._rows(jobs), self.backend.cupy
        shape = (len(jobs), int(rows.max()) * program.pack)
        starts = _starts(np.clip(rows, 1, _MAX_STORING_LANES))

        def work(arrays: list[Array]) -> list[Array]:
            # Zeros, since padding may be used as an index.
            outputs = [
                cupy.zeros((program.points * step.size, *shape), step.dtype)
                for step in program.code.results
            ]
            self._run(jobs, arrays + outputs, cupy.asarray(starts), int(starts[-1]), shape[1])
            return outputs

        return self._stoppable(work, self.arrays)


class CupyBackend(DeviceBackend):
    @cached_property
    def cupy(self) -> Any:
        try:
            import cupy
        except ImportError as error:
            raise self.cannot_run(
                " needs CuPy; install mcxp's extra 'cuda13' or 'cuda12', "
                "whichever matches the NVIDIA driver"
            ) from error
        return cupy

    @cached_property
    def xp(self) -> Any:
        import array_api_compat.cupy

        return array_api_compat.cupy

    @cached_property
    def device(self) -> Any:
        """The device named, or the one that is current where the backend is opened."""
        cuda = self.cupy.cuda
        try:
            present = cuda.runtime.getDeviceCount()
        except Exception as error:
            raise self.cannot_run(
                f" found no working NVIDIA GPU ({error}); check nvidia-smi, or use ",
                arg("backend", "numpy"),
            ) from error
        if (self.index or 0) >= present:
            raise self.cannot_run(f": there are {present} GPUs, numbered from 0")
        return cuda.Device(self.index)

    def open(self) -> str:
        device = self.device
        try:
            self.fold()
        except Exception as error:
            raise self.cannot_run(
                f" cannot compile kernels ({error}); "
                "install mcxp's extra 'cuda13' or 'cuda12', which brings NVRTC"
            ) from error
        return f"CuPy {self.cupy.__version__}, GPU {device.id}, sm_{device.compute_capability}"

    @property
    def threads(self) -> int:
        return min(cores(), 4)  # they prepare launches while another runs

    def scope(self) -> AbstractContextManager[Any]:
        return self.cupy.cuda.Device(self.device.id)

    def asarray(self, x: Array) -> Array:
        with self.scope():
            # Other threads read it, and their streams need not wait for this one.
            return self.cupy.asarray(x, blocking=True)

    def special(self, name: str) -> Callable[..., Array]:
        import cupyx.scipy.special

        return getattr(cupyx.scipy.special, name)

    def making_room(self, action: Callable[[], T]) -> T:
        """The driver takes a kernel's code and local memory from outside CuPy's pool.

        If it fails to, the pool gives back what it is not using, and that is tried once.
        """
        try:
            return action()
        except RuntimeError as error:
            self.raise_unless_memory(error)
        self.cupy.get_default_memory_pool().free_all_blocks()
        try:
            return action()
        except RuntimeError as error:
            self.raise_unless_memory(error)
            raise MemoryError(f"{self.name} has no memory left for a kernel") from error

    def is_out_of_memory(self, error: Exception) -> bool:
        from_cuda = any(x in str(error) for x in ("_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"))
        return from_cuda or super().is_out_of_memory(error)

    def function(self, name: str, text: str) -> Any:
        def build() -> Any:
            function = self.cupy.RawKernel(text, name, options=OPTIONS)
            with self.scope():
                self.making_room(function.compile)
            return function

        return compiled((self.cupy, self.device.id, text), build)

    def fold(self) -> Any:
        return self.function("fold", cuda.FOLD)

    def load(self, program: Program) -> Kernel:
        plain, program = program, rolled(program)
        key = (program.code, program.pack, program.points)
        try:
            if max([program.span, *(np.size(x) for x in program.arguments()[2])]) >= 2**31:
                raise TooLarge("its data have too many rows for a kernel's 32-bit counters")
            source = compiled(("cuda", *key), lambda: cuda.render(*key))
            function = self.function("kernel", source.text)
            with self.scope():
                if getattr(function, "local_size_bytes", 0) > MAX_LOCAL_BYTES:
                    raise TooLarge("it holds too many values at once for a thread's registers")
        except TooLarge as reason:
            return ReplayKernel(self, plain, f"{reason}, so the graph is replayed", 2**26)
        return _RawKernel(self, program, source, function)
