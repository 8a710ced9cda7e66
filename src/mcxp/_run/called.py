"""Sums of a model that is called on real arrays. Kernels make its draws and add up its outputs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._accumulate.base import Accumulator
from .._backends import HOST, Backend, to_host
from .._fusion import BOOL, F64, I64, Array, Host, Node, Program, Traced, kernel, tnp
from .._model.calling import call, caller_of
from .._model.drawing import VALUES_PER_CALL, Drawn
from .._model.inputs import Key
from .._model.jobs import Slices, Task
from .._model.model import Model
from .._model.trial_inputs import trial_inputs
from .._random.samplers import Sampler
from .._sizes import power_of_two
from .._stats.outputs import Output
from .evaluation import Piece
from .ladder import Cuts

#: A job's samples, where they start among the outputs that are fed, and their point.
_FED = kernel.JobLayout("count", "first", "point")
_SCALAR_CHUNK, _SCALAR_BATCH = 32, 4096
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Called:
    model: Model
    outputs: tuple[Output, ...]
    sampler: Sampler
    why_not_fused: str | None

    def chunk(self, backend: Backend) -> int:
        inputs = sum(math.prod(d.shape) for d in self.model.random.values())
        values, most = inputs + sum(output.size for output in self.outputs), backend.call_size
        largest = most if self.model.vectorized else _SCALAR_CHUNK
        return power_of_two(most * VALUES_PER_CALL / values, 4, largest)

    def summing(
        self, accumulator: Accumulator, backend: Backend, replicates: int, keep: int
    ) -> CalledSums:
        cuts = Cuts.of(self.chunk(backend), replicates * self.model.points * accumulator.width)
        return CalledSums(self, accumulator, cuts, Slices(1, self.model.points), keep)

    def pieces(self, backend: Backend, task: Task) -> Iterator[Piece]:
        caller = _Caller(self, backend, self.chunk(backend))
        return (found.on_host() for block in task.blocks(caller.block) for found in caller(block))


class _Found(NamedTuple):
    """A piece on the device."""

    task: Task
    point: int
    values: list[Array]
    weight: Array | None

    def on_host(self) -> Piece:
        weight = None if self.weight is None else to_host(self.weight)
        return Piece(self.task, self.point, [np.array(to_host(y)) for y in self.values], weight)


class _Caller:
    def __init__(self, called: Called, backend: Backend, chunk: int) -> None:
        self.called, model = called, called.model
        probed = model.vectorized and backend is not HOST
        self.function = caller_of(model, backend, trial_inputs(model) if probed else None)
        self.backend = backend = self.function.backend  # the host, if the model needs its arrays
        self.rows = called.chunk(backend) if model.vectorized else _SCALAR_BATCH
        self.weight = called.sampler.stream(model.dtype).weight()
        self.drawn = [
            Drawn(backend, model.draws(called.sampler, point), model.dtype, self.weight)
            for point in range(model.points if model.inputs.swept else 1)
        ]
        self.block = chunk if model.vectorized else min(self.drawn[0].block, _SCALAR_BATCH)

    def __call__(self, block: Task) -> Iterator[_Found]:
        """The outputs at each point in turn."""
        model, backend = self.called.model, self.backend
        for point in range(model.points):
            if point < len(self.drawn):
                inputs, weight = self.drawn[point](block)
            own = inputs
            if len(self.drawn) <= point + 1 < model.points:  # the model may write into them
                with backend.scope():
                    own = {key: backend.xp.asarray(x, copy=True) for key, x in inputs.items()}
            yield _Found(block, point, self._outputs(own, point), weight)

    def _outputs(self, inputs: dict[Key, Array], point: int) -> list[Array]:
        """A model's own arrays may not fit on the device, and then it gets fewer rows at a time."""
        while True:
            try:
                return self._in_parts(inputs, point)
            except Exception as error:
                if self.backend is HOST or self.rows <= _FEWEST_ROWS:
                    raise
                self.backend.raise_unless_memory(error)
                self.rows //= 4

    def _in_parts(self, inputs: dict[Key, Array], point: int) -> list[Array]:
        count, rows = next(iter(inputs.values())).shape[0], self.rows
        if count <= rows:
            return call(self.function, inputs, point, self.called.outputs)[1]
        with self.backend.scope():
            cuts = (slice(k, min(k + rows, count)) for k in range(0, count, rows))
            parts = ({key: x[cut, ...] for key, x in inputs.items()} for cut in cuts)
            found = [call(self.function, x, point, self.called.outputs)[1] for x in parts]
            return [self.backend.xp.concat(pieces) for pieces in zip(*found, strict=True)]


@dataclass(frozen=True)
class CalledSums:
    called: Called
    accumulator: Accumulator
    cuts: Cuts
    slices: Slices
    keep: int
    cost = None

    def bind(self, backend: Backend) -> _Loaded:
        return _Loaded(self, backend)


class _Loaded:
    def __init__(self, work: CalledSums, backend: Backend) -> None:
        self.work, self.caller = work, _Caller(work.called, backend, work.cuts.chunk)
        self.backend = backend = self.caller.backend
        values = [_fed(k, output) for k, output in enumerate(work.called.outputs)]
        weight = None if self.caller.weight is None else _fed(len(values), Output(None, ()))
        terms = work.accumulator.terms(values, weight, _FED.read("point", I64))
        program = Program.of(terms, work.cuts.chunk)
        # The kernel takes only the tables that it reads, and in its own order.
        tables = [step for step in program.code.steps if step.op == "table"]
        marks = [(program.values[step.attr], step.dtype) for step in tables]
        self.fed = [(x.position, dtype.name) for x, dtype in marks if isinstance(x, _Mark)]
        emptied = [None if isinstance(x, _Mark) else x for x in program.values]
        self.adder = backend.load(replace(program, values=emptied))

    @property
    def why_not_fused(self) -> str:
        return self.caller.function.explained(self.work.called.why_not_fused or "")

    def _feed(self, found: _Found) -> list[Array]:
        xp, arrays = self.backend.xp, [*found.values, found.weight]
        with self.backend.scope():
            typed = (xp.astype(arrays[k], getattr(xp, dtype), copy=False) for k, dtype in self.fed)
            return [xp.reshape(x, (-1,)) for x in typed]

    def __call__(self, task: Task) -> tuple[Host, list[Piece]]:
        work, kept = self.work, []
        edges = work.cuts.edges(task.start, task.stop).tolist()
        sums = np.empty(
            (len(edges) - 1, len(task.groups), work.slices.size, work.accumulator.width)
        )
        for block in task.blocks(self.caller.block):
            first, last = bisect_left(edges, block.start), bisect_left(edges, block.stop)
            own = tuple(edge - block.start for edge in edges[first : last + 1])
            count = len(block.groups)
            group = block.groups.start - task.groups.start
            for found in self.caller(block):
                jobs = _fed_jobs(own, count, found.point)
                added = self.adder.sums(jobs, self._feed(found)).reshape(last - first, count, -1)
                sums[first:last, group : group + count, found.point] = added
                if block.start < work.keep:
                    kept.append(found.on_host())
        return sums.reshape(*sums.shape[:2], -1), kept


@lru_cache(maxsize=4)
def _fed_jobs(edges: tuple[int, ...], groups: int, point: int) -> Host:
    """The jobs of a block, whose `edges` count from its start. Most blocks have the same."""
    own = np.array(edges)[:, None]
    starts = own[:-1] + np.arange(groups) * own[-1]
    return _FED.records(count=own[1:] - own[:-1], first=starts, point=point)


class _Mark(NamedTuple):
    """Stands in a graph for the table of the array at `position`."""

    position: int


def _fed(position: int, output: Output) -> Traced:
    """An output's values, read from a flat array that is fed at each launch."""
    sample = _FED.read("first", I64) + tnp.minimum(kernel.row(I64), _FED.read("count", I64) - 1)
    index = sample * kernel.literal(output.size, I64) + kernel.elements((output.size,))
    return kernel.lookup(
        Node("table", BOOL if output.boolean else F64, value=_Mark(position)), index
    )
