"""From a range of samples to their sums, for a model with a graph and for one without.

A sampler is what travels to workers. A task's result has the axes (job, group, sum).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backends import Backend, Kernel, to_host
from .._fusion import BOOL, F64, I64, Array, Program, kernel
from .._model.model import Model, draws
from .._model.trial import checked_outputs
from .._random.stream import pack_for
from .._run.ladder import Cuts, Task, power_of_two
from .._stats.moments import Moments

_POINT = 3  # the word of a job's record that has its slice's first point
_SUMS_PER_SLICE = 1024  # so that a sweep's running sums stay in the fastest cache
VALUES_PER_CALL = 2**4  # times the backend's `call_size`


class Slices(NamedTuple):
    """A sweep in `number` slices of `size` points. The last repeats the final point to fill up."""

    number: int
    size: int

    @classmethod
    def of(cls, points: int, width: int) -> Slices:
        count = min(points, -(-points * width // _SUMS_PER_SLICE))
        return cls(count, -(-points // count))

    def point(self, points: int) -> Array:
        """The traced index of the point that a kernel is on, or None if there is only one."""
        if points == 1:
            return None
        return np.minimum(kernel.job(_POINT, I64) + kernel.point(), points - 1)


_UNSLICED = Slices(1, 1)


def records(edges: Array, groups: range, pack: int, slices: Slices = _UNSLICED) -> Array:
    """The jobs between `edges` for each group, groups varying fastest."""
    jobs = np.empty((len(edges) - 1, len(groups), 4), np.int64)
    replicate, part = np.divmod(np.arange(groups.start, groups.stop), slices.number)
    jobs[..., 0], jobs[..., 1] = (edges[1:] - edges[:-1])[:, None], edges[:-1, None] // pack
    jobs[..., 2], jobs[..., _POINT] = replicate, part * slices.size
    return jobs.reshape(-1, 4)


class Drawer:
    """Writes traced values out as arrays."""

    def __init__(
        self, backend: Backend, values: Sequence[Array], pack: int, points: int = 1
    ) -> None:
        self.backend, self.shapes, self.pack = backend, [x.dims for x in values], pack
        program = Program.of([kernel.store(x) for x in values], backend.call_size, pack, points)
        self.kernel = backend.load(program)
        most = backend.call_size
        self.block = power_of_two(most * VALUES_PER_CALL / program.width, pack, most)

    def __call__(
        self, start: int, stop: int, groups: range, slices: Slices = _UNSLICED
    ) -> list[Array]:
        """Arrays with the axes (group and sample, point and element)."""
        xp, count = self.backend.xp, stop - start
        stored = self.kernel.stores(records(np.array([start, stop]), groups, self.pack, slices))
        with self.backend.scope():
            return [xp.reshape(x[:, : len(groups), :count], (x.shape[0], -1)).T for x in stored]

    def shaped(self, start: int, stop: int, groups: range) -> list[Array]:
        pairs = zip(self(start, stop, groups), self.shapes, strict=True)
        with self.backend.scope():
            return [self.backend.xp.reshape(x, (-1, *shape)) for x, shape in pairs]


def blocks(start: int, stop: int, groups: range, size: int) -> Iterator[Task]:
    """Pieces of at most `size` samples in all, cut at multiples of `size`."""
    for first in range(start // size * size, stop, size):
        low, high = max(first, start), min(first + size, stop)
        step = size // (high - low)
        yield from (Task(low, high, groups[k : k + step]) for k in range(0, len(groups), step))


@dataclass(frozen=True)
class Fused:
    """Sums by one kernel."""

    program: Program
    cuts: Cuts
    slices: Slices
    cost: float | None

    def bind(self, backend: Backend) -> _BoundFused:
        loaded = backend.load(self.program)
        return _BoundFused(self, loaded, loaded.why_not_fused)


class _BoundFused(NamedTuple):
    sampler: Fused
    kernel: Kernel
    why_not_fused: str | None

    def __call__(self, task: Task) -> tuple[Array, list[Any]]:
        edges, sampler = self.sampler.cuts.edges(task.start, task.stop), self.sampler
        jobs = records(edges, task.groups, sampler.program.pack, sampler.slices)
        return self.kernel.sums(jobs).reshape(len(edges) - 1, len(task.groups), -1), []


@dataclass(frozen=True)
class Called:
    """Sums of a function's outputs on real arrays. It hands back the first `keep` of them."""

    model: Model
    seed: int
    moments: Moments
    cuts: Cuts
    keep: int
    reason: str
    cost = None

    @property
    def slices(self) -> Slices:
        return Slices(1, self.model.points)

    def bind(self, backend: Backend) -> BoundCalled:
        return BoundCalled(self, backend)


class BoundCalled:
    def __init__(self, sampler: Called, backend: Backend) -> None:
        self.sampler, self.backend, self.why_not_fused = sampler, backend, sampler.reason
        model, moments = sampler.model, sampler.moments
        inputs = list(draws(model.random, sampler.seed, model.dtype).values())
        self.drawer = Drawer(backend, inputs, pack_for(model.dtype))
        self.block = sampler.cuts.chunk if model.vectorized else min(self.drawer.block, 4096)
        # A job's record: its samples, where they start among the fed outputs, and its point.
        sample = kernel.job(1, I64) + np.minimum(kernel.row(I64), kernel.job(0, I64) - 1)
        values = [
            kernel.lookup(
                kernel.table(None, BOOL if output.boolean else F64),
                sample * kernel.literal(output.size, I64) + kernel.elements((output.size,)),
            )
            for output in moments.outputs
        ]
        sums = moments.sums(values, kernel.job(2, I64))
        self.adder = backend.load(Program.of(sums, sampler.cuts.chunk))

    def outputs(self, piece: Task) -> Iterator[list[Array]]:
        """The outputs (group and sample, ...) at each point in turn."""
        model, backend = self.sampler.model, self.backend
        inputs, rows = self.drawer.shaped(*piece), (piece.stop - piece.start) * len(piece.groups)
        for point in range(model.points):
            with backend.scope(), np.errstate(all="ignore"):
                # A model may write into its inputs, so only the last point gets the originals.
                own = (
                    inputs
                    if point == model.points - 1
                    else [backend.xp.asarray(x, copy=True) for x in inputs]
                )
                results = model.call(dict(zip(model.random, own, strict=True)), point)
                arrays = checked_outputs(results, rows, self.sampler.moments.outputs, backend)[1]
            yield arrays

    def _flat(self, arrays: list[Array]) -> list[Array]:
        xp, outputs = self.backend.xp, self.sampler.moments.outputs
        with self.backend.scope():
            return [
                xp.reshape(y if output.boolean else xp.astype(y, xp.float64, copy=False), (-1,))
                for y, output in zip(arrays, outputs, strict=True)
            ]

    def __call__(self, task: Task) -> tuple[Array, list[Any]]:
        sampler, kept = self.sampler, []
        edges = sampler.cuts.edges(task.start, task.stop)
        sums = np.empty(
            (len(edges) - 1, len(task.groups), sampler.model.points, sampler.moments.width)
        )
        for piece in blocks(*task, self.block):
            first, last = np.searchsorted(edges, piece[:2])
            jobs = records(edges[first : last + 1] - piece.start, range(len(piece.groups)), 1)
            jobs[:, 1] += jobs[:, 2] * (piece.stop - piece.start)
            groups = slice(
                piece.groups.start - task.groups.start, piece.groups.stop - task.groups.start
            )
            for point, arrays in enumerate(self.outputs(piece)):
                jobs[:, 2] = point
                found = self.adder.sums(jobs, self._flat(arrays))
                sums[first:last, groups, point] = found.reshape(last - first, len(piece.groups), -1)
                if piece.start < sampler.keep:
                    kept.append((piece, point, [np.array(to_host(y)) for y in arrays]))
        return sums.reshape(*sums.shape[:2], -1), kept
