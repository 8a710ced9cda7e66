"""NumPy, with kernels compiled by llvmlite and called without the GIL."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Array, Program
from .._fusion.halting import watched
from .._fusion.llvm import Source, render
from .._fusion.lower import TooLarge
from .._fusion.roll import rolled
from .base import Backend, Kernel, cores
from .cache import compiled
from .namespace import ReplayKernel

_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)
_SHORT_JOB = 48  # rows, up to which wide vectors would be mostly padding
_WIDE_STORE = 2**14  # values for each sample, beyond which padding takes too much memory
_local = threading.local()


class _Host(NamedTuple):
    llvm: Any
    cpu: str
    features: str
    register_bytes: int


@cache
def _host() -> _Host | None:
    """The CPU to compile for, or None without llvmlite. MCXP_CPU_FEATURES amends its features."""
    try:
        import llvmlite.binding as llvm
    except (ImportError, OSError):
        return None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = dict(llvm.get_host_cpu_features())
    amended = [change for change in os.environ.get("MCXP_CPU_FEATURES", "").split(",") if change]
    if "sse4a" in features:  # LLVM 22 widens 16 bytes or masks wrongly with it and no SSE4.1
        amended.append("-sse4a")
    text = ",".join([f"{'-+'[on]}{name}" for name, on in features.items()] + amended)
    features |= {change[1:]: change[0] == "+" for change in amended}
    # Other CPUs have 16-byte registers, but twice as many, so pairs of them serve.
    return _Host(llvm, llvm.get_host_cpu_name(), text, 64 if features.get("avx512f") else 32)


class _Compiled:
    """Machine code, which lives as long as this object does."""

    def __init__(self, host: _Host, source: Source) -> None:
        llvm, (text, self.scratch, self.stride) = host.llvm, source
        # In a context of its own, so that its constants and types are freed with it.
        context = llvm.create_context()
        module = llvm.parse_assembly(text, context)
        module.verify()
        module.triple = llvm.get_process_triple()
        machine = llvm.Target.from_triple(module.triple).create_target_machine(
            cpu=host.cpu, features=host.features, opt=2, jit=True
        )
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        self.function = _SIGNATURE(engine.get_function_address("kernel"))
        weakref.finalize(self, _free, engine, context).atexit = False


def _free(engine: Any, context: Any) -> None:
    engine.close()  # before the context that holds its module
    context.close()


@cache
def _keep_freed_memory() -> None:
    """Free one large block, after which glibc stops handing smaller ones back to the system.

    Otherwise every batch's temporaries are paged in anew, which can triple a run's time.
    """
    np.empty(2**24, np.uint8)


def _address(x: Array) -> int:
    return x.__array_interface__["data"][0]


def _scratch(size: int) -> int:
    """The address of this thread's working memory."""
    if getattr(_local, "size", -1) < size:
        _local.memory, _local.size = np.empty(size + 128, np.uint8), size
        _local.address = -(-_address(_local.memory) // 64) * 64
    return _local.address


class _CompiledKernel(Kernel):
    def __init__(self, backend: Backend, program: Program, code: _Compiled) -> None:
        super().__init__(backend, program)
        self.code = code

    def _launch(self, jobs: Array, arrays: list[Array], pitch: int) -> None:
        jobs = np.ascontiguousarray(jobs, np.int64)
        arrays = [np.ascontiguousarray(x) for x in arrays]
        if open_ended := self.program.code.open_ended and not self.program.brief:
            arrays[1] = arrays[1].copy()  # its last word stops this launch alone
        addresses = (ctypes.c_void_p * len(arrays))(*map(_address, arrays))
        arguments = (addresses, _scratch(self.code.scratch), _address(jobs), *jobs.shape, pitch)
        if open_ended:
            watched(lambda _: self.code.function(*arguments), lambda: arrays[1].put(-1, 1))
        else:
            self.code.function(*arguments)

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        out = np.empty((len(jobs), self.program.width))
        self._launch(jobs, [*arrays, out], 0)
        return out

    def stores(self, jobs: Array) -> list[Array]:
        pitch = -(-int(jobs[:, 0].max()) // self.code.stride) * self.code.stride
        outputs = [
            np.empty((self.program.points * step.size, len(jobs), pitch), step.dtype)
            for step in self.program.code.results
        ]
        self._launch(jobs, self.arrays + outputs, pitch)
        return outputs


class NumpyBackend(Backend):
    xp = np

    def open(self) -> str:
        _keep_freed_memory()
        host = _host()
        how = f"{8 * host.register_bytes}-bit vectors on {host.cpu}" if host else "no llvmlite"
        return f"NumPy {np.__version__}, {cores()} cores, {how}"

    @property
    def threads(self) -> int:
        return cores()

    def asarray(self, x: Array) -> Array:
        return np.asarray(x)

    def join(self, pieces: Iterable[list[Array]], length: int) -> list[Array]:
        whole: list[Array] = []
        done = 0
        for parts in pieces:  # copied while they are in the cache, and never all held at once
            whole = whole or [np.empty((length, *x.shape[1:]), x.dtype) for x in parts]
            for out, x in zip(whole, parts, strict=True):
                out[done : done + len(x)] = x
            done += len(parts[0])
        return whole

    def load(self, program: Program) -> Kernel:
        if (host := _host()) is None:
            return ReplayKernel(
                self, program, "llvmlite is not installed, so the graph is replayed"
            )
        plain, program = program, rolled(program)
        rows = -(-program.span // program.pack)
        # Brief loops carry more state than wider vectors would leave in registers.
        most_lanes = 8 if rows <= _SHORT_JOB or program.brief else 0
        if program.stores and program.width > _WIDE_STORE and rows < 8:
            most_lanes = 1 << (rows - 1).bit_length()
        key = (program.code, program.pack, program.points, host.register_bytes, most_lanes)
        try:
            code = compiled(key, lambda: _Compiled(host, render(*key)))
            return _CompiledKernel(self, program, code)
        except TooLarge as reason:
            return ReplayKernel(self, plain, f"{reason}, so the graph is replayed")
