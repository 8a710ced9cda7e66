"""What each work would launch on a GPU, from the backends' own launch code. Needs no GPU.

No kernel runs on the stand-in for CuPy or on JAX. The CPU's kernel supplies its results instead,
outside the clock, so that the run goes on as it would. NVRTC reports local memory.
"""

import contextlib
import copy
import hashlib
import time
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import cuda_host
import cupy_arrays
import numpy as np
from gpu_works import WORKS

import mcxp
from mcxp._backends import HOST, to_host
from mcxp._backends.jax import JaxBackend

COLUMNS = ("work", "n", "backend", "launches", "threads", "local_bytes", "useful")
COLUMNS += ("host_seconds", "bytes_moved")


class Launch(NamedTuple):
    """``samples`` are those of its jobs, and ``computed`` counts the padding too."""

    threads: int
    samples: int = 0
    computed: int = 0
    cost: float = 0.0  # of a sample
    source: tuple | None = None  # CUDA C and its options


@dataclass
class Record:
    launches: list[Launch] = field(default_factory=list)
    copies: list[tuple[str, int]] = field(default_factory=list)
    standing_in: float = 0.0  # seconds
    program: object = None  # of the kernel that is being launched

    @contextlib.contextmanager
    def off_the_record(self):
        start, copies = time.perf_counter(), len(self.copies)
        try:
            yield
        finally:
            self.standing_in += time.perf_counter() - start
            del self.copies[copies:]


class Planned:
    """A kernel that goes through its launches, and then answers with the CPU's results."""

    answers = {}  # noqa: RUF012

    def __init__(self, kernel, program, record):
        self.program, self.feed = program, ()
        self.kernel, self.record, self.why_not_fused = kernel, record, kernel.why_not_fused

    def sums(self, jobs, feed=()):
        self.record.program, program = self.kernel.program, self.program
        self.kernel.sums(jobs, feed)
        with self.record.off_the_record():
            feed = [to_host(x) for x in feed]
            arrays = [x for x in (jobs, *feed, *program.values) if x is not None]
            digest = hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in arrays)).digest()
            if (key := (program.code, digest)) not in self.answers:
                self.answers[key] = HOST.load(program).sums(jobs, feed)
            return self.answers[key].copy()

    def fed(self, feed):
        other = copy.copy(self)
        other.kernel, other.feed = self.kernel.fed(feed), feed
        return other

    def stores(self, jobs):
        self.record.program, program = self.kernel.program, self.program
        self.kernel.stores(jobs)
        with self.record.off_the_record():
            on_host = HOST.load(program).fed([to_host(x) for x in self.feed])
            return [self.kernel.backend.asarray(x) for x in on_host.stores(jobs)]


class Planning:
    """Makes a backend's kernels `Planned`."""

    threads = 1  # so that one clock serves

    def load(self, program):
        return Planned(super().load(program), program, self.record)


class OnCupy(Planning, cuda_host.HostBackend):
    def __init__(self, record):
        super().__init__("cupy", None, nvrtc=False)
        self.record = record

    @contextlib.contextmanager
    def recording(self):
        with (
            mock.patch.object(cupy_arrays.card, "copies", self.record.copies),
            mock.patch.object(cupy_arrays.card, "poisons", False),
            mock.patch.object(self.cupy, "on_launch", self.launched),
        ):
            yield

    def launched(self, launch):
        found = Launch(launch.blocks * launch.threads, source=(launch.code, launch.options))
        if launch.name == "kernel":
            with self.record.off_the_record():
                found = found._replace(**self.samples(launch))
        self.record.launches.append(found)
        return cuda_host.SKIP

    def samples(self, launch):
        """A job's lanes all make as many passes as its busiest one."""
        program, counts = self.record.program, launch.argument("jobs")[:, 0]
        lanes = np.diff(launch.argument("starts").astype(int)) * program.pack
        computed = -(-counts // lanes) * lanes
        return {"samples": counts.sum(), "computed": computed.sum(), "cost": program.cost}


class OnJax(Planning, JaxBackend):
    on_cpu = False

    def __init__(self, record):
        super().__init__("jax", None)
        self.record, self.recording = record, contextlib.nullcontext

    def asarray(self, x):
        if isinstance(x, np.ndarray):
            self.record.copies.append(("to device", x.nbytes))
        return super().asarray(x)

    def launch(self, program, rows, tiles, arrays):
        """XLA chooses its own threads, so a row counts as one."""
        size, record = rows * program.pack, self.record
        samples = np.clip(tiles[:, 0] - tiles[:, -1] * program.pack, 0, size).sum()
        record.launches.append(Launch(rows * len(tiles), samples, size * len(tiles), program.cost))
        record.copies.append(("to device", tiles.nbytes))
        return [np.zeros((len(tiles), program.points, x.size)) for x in program.code.results]

    def fetch(self, outputs):
        self.record.copies.append(("to host", sum(x.nbytes for part in outputs for x in part)))
        return outputs


def local_bytes(launches):
    """The most that a kernel of mcxp's asks for, or None without NVRTC. XLA's cannot be seen."""
    sources = {launch.source for launch in launches} - {None}
    if sources and cuda_host.missing(nvrtc=True):
        return None
    compiled = (cuda_host.nvrtc_compile(code, "sm_90", options) for code, options in sources)
    return max((kernel.local for kernel in compiled), default=0)


def row(name, n, kind):
    for _ in range(2):  # the first call traces and writes the kernels
        backend = kind(record := Record())
        with backend.recording(), warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            WORKS[name].run(n, rng=1, backend=backend)
            seconds = time.perf_counter() - start - record.standing_in
    launches = record.launches
    useful, computed = (sum(x.cost * x[k] for x in launches) for k in (1, 2))
    found = (
        name,
        n,
        backend.name,
        len(launches),
        max(launches, key=lambda x: x.cost * x.samples).threads,
        local_bytes(launches),
        round(float(useful / computed), 3),
        round(seconds, 4),
        sum(size for _, size in record.copies),
    )
    return dict(zip(COLUMNS, found, strict=True))


def rows(names=()):
    kinds = [OnCupy, OnJax] if mcxp.backends()["jax"] else [OnCupy]
    for name in names or WORKS:
        yield from (row(name, n, kind) for n in WORKS[name].sizes for kind in kinds)
