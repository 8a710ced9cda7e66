"""CuPy, with kernels generated as CUDA C."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from .._fusion import Array, Program, cuda
from .._fusion.lower import TooLarge
from .base import Backend, BackendError, Kernel, cores
from .cache import compiled
from .namespace import ReplayKernel

# Without contraction, a model's a * b + c rounds as it does in NumPy.
OPTIONS = ("--fmad=false",)
BLOCK, MAX_BLOCKS = 128, 2**20
_MAX_LANE_BITS, _ROWS_PER_LANE, _MAX_PARTIAL_SUMS = 12, 32, 2**24


class _RawKernel(Kernel):
    backend: CupyBackend

    def __init__(self, backend: CupyBackend, program: Program, function: Any) -> None:
        super().__init__(backend, program)
        self.function = function
        lanes = program.span // (program.pack * _ROWS_PER_LANE)
        self.lane_bits = min(max(lanes.bit_length() - 1, 0), _MAX_LANE_BITS)
        self.launch_limit = max(1, _MAX_PARTIAL_SUMS // (program.width << self.lane_bits))

    def _launch(self, function: Any, threads: int, arrays: list[Array], *sizes: int) -> None:
        # CuPy checks neither strides nor types, so both are made explicit.
        arguments = (*map(self.backend.cupy.ascontiguousarray, arrays), *map(np.int64, sizes))
        function((min(-(-threads // BLOCK), MAX_BLOCKS),), (BLOCK,), arguments)

    def _run(self, jobs: Array, arrays: list[Array], pitch: int, lane_bits: int) -> None:
        arrays = [*arrays, self.backend.asarray(jobs.astype(np.int64, copy=False))]
        self._launch(self.function, len(jobs) << lane_bits, arrays, *jobs.shape, pitch, lane_bits)

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        cupy, lanes = self.backend.cupy, 1 << self.lane_bits
        with self.backend.scope():
            out = cupy.empty((len(jobs), self.program.width), np.float64)
            partial = cupy.empty((lanes, out.size), np.float64)
            self._run(jobs, [*arrays, partial], 0, self.lane_bits)
            fold = self.backend.function("fold", "fold", lambda: cuda.FOLD)
            self._launch(fold, out.size, [partial, out], out.size, lanes)
            return cupy.asnumpy(out)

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


class CupyBackend(Backend):
    chunk, call_size = 2**24, 2**22

    def __init__(self, name: str, index: int | None) -> None:
        super().__init__(name)
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.index)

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
    def xp(self) -> Any:  # type: ignore[override]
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
            self.function("fold", "fold", lambda: cuda.FOLD)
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
            return self.cupy.asarray(x)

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

    def load(self, program: Program) -> Kernel:
        key = (program.code, program.pack, program.points)
        try:
            return _RawKernel(
                self, program, self.function(key, "kernel", lambda: cuda.render(*key))
            )
        except TooLarge as reason:
            return ReplayKernel(self, program, f"{reason}, so the graph is replayed", 2**26)
