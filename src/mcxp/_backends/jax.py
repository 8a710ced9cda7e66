"""JAX, where a graph is replayed under `jit` and XLA fuses it."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from .._fusion import Array, Code, Program, Step
from .._fusion.expand import expand
from .._fusion.ops import LIBRARY_FUNCTIONS
from .._fusion.roll import rolled
from .._lazy import cached_property
from .._messages import arg
from .base import Backend, DeviceBackend, Kernel
from .cache import compiled
from .namespace import ReplayKernel
from .xla_loops import XlaLoops

_MAX_STEPS = 12_000
#: A tile's least samples, the most tiles in a launch, and the fewest in a job of a higher grade.
_SHORTEST_TILE, _TILES, _TILES_IN_A_JOB = 2**11, 256, 32
# 512-bit vectors double the speed, but JAX 0.10.2 then gets arctan wrong. So they serve only
# kernels whose library functions are known to be sound.
_WIDE = {"xla_cpu_prefer_vector_width": 512}
_SOUND_WHEN_WIDE = {"exp", "log", "log_positive"}


def _functions(code: Code) -> set[str]:
    """The operations that XLA takes from its library."""
    return {step.op for step in expand(code, "replay").steps} & LIBRARY_FUNCTIONS


@cache
def _wide_works(jax: Any) -> bool:
    def there_and_back(*arrays: Array) -> list[Array]:
        return [jax.numpy.log(jax.numpy.exp(x) + 1) for x in arrays]

    x = np.linspace(-3, 3, 100)
    try:
        found = jax.jit(there_and_back, compiler_options=_WIDE)(x, x.astype(np.float32))
    except jax.errors.JaxRuntimeError:  # this release lacks the option
        return False
    return bool(np.allclose(found, np.logaddexp(x, 0), atol=1e-5))


class _XlaReplay(XlaLoops):
    def _over_rows(self, x: Array) -> Array:
        # Padding is zero already. Without this, XLA would merge the additions of a row's samples
        # into the reduction, and run the generator once for each.
        return self.xp.where(self._left() > 0, x, 0).sum(axis=3)

    def _lookup(self, step: Step, table: Array, index: Array) -> Array:
        place = table.at[index + (step.attr or 0)]
        return place.get(mode="promise_in_bounds", wrap_negative_indices=False)


class _JitKernel(ReplayKernel):
    """Launches have one shape, since XLA may add in another order for another shape."""

    backend: JaxBackend

    def __init__(self, backend: JaxBackend, program: Program, budget: int) -> None:
        super().__init__(backend, program, None, budget)
        self.tiles = self.launch_limit  # in a launch
        self.launch_limit = max(self.tiles, 2**22 // program.width)

    def _sums(self, jobs: Array, arrays: list[Array]) -> Array:
        launches = (jobs[k : k + self.tiles] for k in range(0, len(jobs), self.tiles))
        try:  # all are started before any is waited for
            fetched = self.backend.fetch([self._replay(x, arrays, self.rows) for x in launches])
        except Exception as error:
            if self.tiles == 1 or not self.backend.is_out_of_memory(error):
                raise
            self.tiles //= 2
            return self._sums(jobs, arrays)
        found = [np.concatenate(parts, axis=2) for parts in fetched]
        return np.concatenate(found)[: len(jobs)].reshape(len(jobs), -1)

    def _replay(self, tiles: Array, arrays: list[Array], rows: int) -> list[Array]:
        # Few shapes, so few compilations: the spare tiles have no samples.
        padded = 1 << (len(tiles) - 1).bit_length() if self.program.stores else self.tiles
        if spare := padded - len(tiles):
            tiles = np.concatenate([tiles, np.repeat(tiles[:1], spare, axis=0)])
            tiles[-spare:, 0] = 0
        return self.backend.launch(self.program, rows, tiles, arrays)


class _GradedKernel(_JitKernel):
    """Longer jobs get longer tiles and launches, so that padding stays a small part of any run.

    A job's own size picks its grade, so its sum does not depend on the other jobs.
    """

    def __init__(self, backend: JaxBackend, program: Program, budget: int) -> None:
        super().__init__(backend, program, budget)
        longest = _SHORTEST_TILE if backend.on_cpu else program.span // _TILES_IN_A_JOB
        sizes = [_SHORTEST_TILE, *(x for x in (longest // 16, longest) if x > 4 * _SHORTEST_TILE)]
        grades = {kernel.rows: kernel for kernel in map(self._with_tiles, sizes)}
        self.grades = list(grades.values())
        self.least = [_TILES_IN_A_JOB * rows * program.pack for rows in grades][1:]

    def _with_tiles(self, samples: int) -> _JitKernel:
        other = copy.copy(self)
        other.rows = min(self.rows, samples // self.program.pack)
        other.tiles = min(self.tiles * self.rows // other.rows, _TILES, self.launch_limit)
        return other

    def sums(self, jobs: Array, feed: Sequence[Array] = ()) -> Array:
        grade = np.searchsorted(self.least, jobs[:, 0], "right")
        sums = np.empty((len(jobs), self.program.width))
        for k in np.unique(grade):
            sums[grade == k] = _JitKernel.sums(self.grades[k], jobs[grade == k], feed)
        return sums


class JaxBackend(DeviceBackend):
    acts_as_numpy = False  # `x += 1` leaves other names for x as they were

    @cached_property
    def jax(self) -> Any:
        try:
            import jax
        except ImportError as error:
            raise self.cannot_run(" needs JAX; install mcxp's extra 'jax'") from error
        return jax

    @cached_property
    def device(self) -> Any:
        jax = self.jax
        try:
            devices = jax.local_devices()
        except Exception as error:  # a RuntimeError or a bare AssertionError, by the platform
            raise self.cannot_run(
                f": JAX could not start ({str(error) or 'no device'}) "
                f"with JAX_PLATFORMS={jax.config.jax_platforms or ''}; unset that variable, "
                "install JAX's plugin for the device, or use ",
                arg("backend", "numpy"),
            ) from error
        if (self.index or 0) >= len(devices):
            raise self.cannot_run(f": JAX has {len(devices)} devices here, numbered from 0")
        return devices[self.index or 0]

    @cached_property
    def on_cpu(self) -> bool:
        return self.device.platform == "cpu"

    def open(self) -> str:
        self.xp = self.jax.numpy
        if self.on_cpu:
            self.chunk, self.call_size = 2**18, 2**17
            self.speed, self.shortest_task = Backend.speed, Backend.shortest_task
        return f"JAX {self.jax.__version__}, {self.device.device_kind}"

    @property
    def threads(self) -> int:
        return 2  # one prepares a launch while the other's runs

    @contextmanager
    def scope(self) -> Iterator[None]:
        jax = self.jax
        with jax.enable_x64(True), jax.default_device(self.device):
            yield

    def special(self, name: str) -> Callable[..., Array]:
        return getattr(importlib.import_module("jax.scipy.special"), name)

    def copy(self, x: Array) -> Array:
        return self.asarray(x)

    def compile_call(
        self, function: Callable[..., Any], arrays: Sequence[Array], fixed: Sequence[Any]
    ) -> Callable[..., Any] | None:
        jax, static = self.jax, range(1, 1 + len(fixed))
        keys: dict[Any, list[Any]] = {}

        def flat(arrays: list[Array], *fixed: Any) -> Any:
            result = function(arrays, *fixed)
            if isinstance(result, dict):  # JAX would sort its keys
                keys[fixed] = list(result)
                return list(result.values())
            return result

        def trace() -> tuple[str, list[bytes]]:
            # A new function each time, since JAX remembers its traces of an old one.
            with jax.checking_leaks():
                graph = jax.make_jaxpr(lambda arrays: flat(arrays, *fixed))(list(arrays))
            return str(graph), [np.asarray(x).tobytes() for x in graph.consts]

        def call(arrays: Sequence[Array], *fixed: Any) -> Any:
            result = jitted(list(arrays), *fixed)
            return dict(zip(keys[fixed], result, strict=True)) if fixed in keys else result

        # Compiling freezes whatever Python does, so the function must keep no array and no state.
        try:
            if trace() != trace():
                return None
        except Exception:
            return None
        jitted = jax.jit(flat, static_argnums=static)
        return call

    def is_out_of_memory(self, error: Exception) -> bool:
        return "RESOURCE_EXHAUSTED" in str(error) or super().is_out_of_memory(error)

    def jit(self, code: Code, rows: int, pack: int, points: int) -> Any:
        jax, special = self.jax, self.special

        def kernel(tiles: Array, arrays: list[Array]) -> list[Array]:
            reals, integers, *tables = arrays
            replay = _XlaReplay(
                jax.numpy, reals, integers, tables, tiles, rows, pack, points, special=special
            )
            # On a GPU, float32 products would otherwise use TF32.
            with jax.default_matmul_precision("highest"), jax.numpy_dtype_promotion("standard"):
                return replay.run(code)

        wide = self.on_cpu and _functions(code) <= _SOUND_WHEN_WIDE and _wide_works(jax)
        return jax.jit(kernel, compiler_options=_WIDE if wide else None)

    def launch(self, program: Program, rows: int, tiles: Array, arrays: list[Array]) -> Any:
        """Start the kernel. Its outputs are ready when they are first read."""
        key = (program.code, rows, program.pack, program.points)
        with self.scope():
            return compiled((self.device.platform, *key), lambda: self.jit(*key))(tiles, arrays)

    def fetch(self, outputs: Any) -> Any:
        """Nested lists of arrays on the host, for one wait."""
        return self.jax.device_get(outputs)

    def load(self, program: Program) -> Kernel:
        budget = 2**23 if self.on_cpu else 2**31
        plain, program = program, rolled(program)
        if len(program.code.steps) > _MAX_STEPS:
            why = "its operations would take too long to compile, so the graph is replayed"
            return ReplayKernel(self, plain, why, budget // 4)
        # Only a run's jobs come in every size. A table's rows are added in many like jobs.
        graded = program.code.results[0].op not in ("store", "sum_rows")
        return (_GradedKernel if graded else _JitKernel)(self, program, budget)
