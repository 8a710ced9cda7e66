"""CuPy, with kernels generated as CUDA C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from .._fusion import Array, Program, cuda
from .._fusion.lower import TooLarge
from .base import BackendError, DeviceBackend, Kernel, cores
from .cache import compiled
from .namespace import ReplayKernel

# Without contraction, a model's a * b + c rounds as it does in NumPy.
OPTIONS = ("--fmad=false",)
MAX_BLOCKS = 2**20
_MAX_PARTIAL_SUMS, _FOLDED_AT_ONCE = 2**26, 128
#: A job gets four times the threads at each of these numbers of rows: 16 to 64 rows a thread.
_MORE_LANES = 16 * 4 ** np.arange(1, 8)


class _RawKernel(Kernel):
    backend: CupyBackend

    def __init__(self, backend: CupyBackend, program: Program, function: Any) -> None:
        super().__init__(backend, program)
        self.function, self.fold = function, backend.fold()
        room = program.width * 4 ** np.arange(1, 8) <= _MAX_PARTIAL_SUMS // 16
        self.more_lanes = _MORE_LANES[room] * program.pack

    def _launch(self, function: Any, threads: int, arrays: list[Array], *sizes: int) -> None:
        # CuPy checks neither strides nor types, so both are made explicit.
        arguments = (*map(self.backend.cupy.ascontiguousarray, arrays), *map(np.int64, sizes))
        function((min(-(-threads // cuda.BLOCK), MAX_BLOCKS),), (cuda.BLOCK,), arguments)

    def _run(self, jobs: Array, arrays: list[Array], pitch: int, lane_bits: int) -> None:
        arrays = [*arrays, self.backend.cupy.asarray(np.ascontiguousarray(jobs, np.int64))]
        self._launch(self.function, len(jobs) << lane_bits, arrays, *jobs.shape, pitch, lane_bits)

    def _start_sums(self, jobs: Array, arrays: list[Array], lane_bits: int) -> Array:
        """The flat device array that will hold these jobs' sums."""
        empty, size = self.backend.cupy.empty, len(jobs) * self.program.width
        partial = empty(size << lane_bits, np.float64)
        self._run(jobs, [*arrays, partial], 0, lane_bits)
        while partial.size > size:  # in rounds, so that no thread waits on thousands of loads
            terms = min(partial.size // size, _FOLDED_AT_ONCE)
            out = empty(partial.size // terms, np.float64)
            self._launch(self.fold, out.size, [partial, out], out.size, terms)
            partial = out
        return partial

    def _batches(self, counts: Array) -> Iterator[tuple[Any, int]]:
        """Which jobs share a launch, and their ``lane_bits``.

        A job's own size decides its threads, so its sum does not depend on the other jobs.
        """
        low, high = np.searchsorted(self.more_lanes, [counts.min(), counts.max()], "right").tolist()
        levels = None if low == high else np.searchsorted(self.more_lanes, counts, "right")
        for level in range(low, high + 1):
            step = max(1, _MAX_PARTIAL_SUMS // (self.program.width << 2 * level))
            members = None if levels is None else np.flatnonzero(levels == level)
            for k in range(0, len(counts if members is None else members), step):
                yield slice(k, k + step) if members is None else members[k : k + step], 2 * level

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        sums = np.empty((len(jobs), self.program.width))
        with self.backend.scope():
            started = [
                (which, self._start_sums(jobs[which], arrays, lane_bits))
                for which, lane_bits in self._batches(jobs[:, 0])
            ]
            for which, found in started:
                sums[which] = self.backend.cupy.asnumpy(found).reshape(-1, self.program.width)
        return sums

    def stores(self, jobs: Array) -> list[Array]:
        program = self.program
        rows = -(-int(jobs[:, 0].max()) // program.pack)
        shape = (len(jobs), rows * program.pack)
        with self.backend.scope():
            # Zeros, since padding may be used as an index.
            outputs = [
                self.backend.cupy.zeros((program.points * step.size, *shape), step.dtype)
                for step in program.code.results
            ]
            self._run(jobs, self.arrays + outputs, shape[1], min(rows.bit_length() - 1, 20))
        return outputs


class CupyBackend(DeviceBackend):
    @cached_property
    def cupy(self) -> Any:
        try:
            import cupy
        except ImportError as error:
            raise BackendError(
                f"backend={self.name!r} needs CuPy; install mcxp's extra 'cuda13' or 'cuda12', "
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
            raise BackendError(
                f"backend={self.name!r} found no working NVIDIA GPU ({error}); "
                "check nvidia-smi, or use backend='numpy'"
            ) from error
        if (self.index or 0) >= present:
            raise BackendError(f"backend={self.name!r}: there are {present} GPUs, numbered from 0")
        return cuda.Device(self.index)

    def open(self) -> str:
        device = self.device
        try:
            self.fold()
        except Exception as error:
            raise BackendError(
                f"backend={self.name!r} cannot compile kernels ({error}); "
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

    def function(self, key: Any, name: str, source: Callable[[], str]) -> Any:
        def build() -> Any:
            function = self.cupy.RawKernel(source(), name, options=OPTIONS)
            with self.scope():
                function.compile()
            return function

        return compiled((self.cupy, self.device.id, key), build)

    def fold(self) -> Any:
        return self.function("fold", "fold", lambda: cuda.FOLD)

    def load(self, program: Program) -> Kernel:
        key = (program.code, program.pack, program.points)
        try:
            if max([program.span, *(np.size(x) for x in program.arguments()[2])]) >= 2**31:
                raise TooLarge("its data have too many rows for a kernel's 32-bit counters")
            function = self.function(key, "kernel", lambda: cuda.render(*key))
        except TooLarge as reason:
            return ReplayKernel(self, program, f"{reason}, so the graph is replayed", 2**26)
        return _RawKernel(self, program, function)
