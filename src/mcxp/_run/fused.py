"""Sums by one kernel, which draws, runs the model's graph and adds up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._accumulate.base import Accumulator
from .._backends import Backend, Kernel, to_host
from .._fusion import I64, Host, Node, Program, Traced, freeze, kernel, tnp
from .._model.drawing import Drawer
from .._model.graphs import joined, sharing_code, uniform
from .._model.inputs import Draws
from .._model.jobs import Slices, Task
from .._model.prepared import Prepared
from .._model.recording import Graph
from .._random.samplers import Sampler
from .._random.stream import pack_for
from .._sizes import power_of_two
from .evaluation import Piece
from .ladder import Cuts

_OPERATIONS_PER_CHUNK = 2**11  # times the backend's `chunk`
_LONGEST_CHUNK = 2**24


class _Row(NamedTuple):
    """A row's flat traced outputs at one point, and whether any guard was violated."""

    values: list[Traced]
    fault: Traced | None


class Fused:
    def __init__(self, prepared: Prepared, sampler: Sampler) -> None:
        self.model, self.count = prepared.model, len(prepared.outputs)
        self.draws, self.graphs = prepared.draws(sampler), prepared.graphs
        self.weight = sampler.stream(self.model.dtype).weight()
        self.guarded = bool(self.draws.guards)
        if self.model.inputs.swept:
            each = (_with_draws(g, prepared.draws(sampler, k)) for k, g in enumerate(self.graphs))
            self.graphs = sharing_code(list(each))
        self.uniform = uniform(self.graphs)
        self._drawers: dict[Backend, Drawer] = {}

    def _rows(self, slices: Slices) -> list[tuple[Traced | int, _Row]]:
        """One row for all of a slice's points or, if their steps differ, one for each."""
        if self.uniform:
            point = slices.point(self.model.points)
            return [(point, self._row(joined(self.graphs, self.draws.values, point)))]
        return [(k, self._row(joined([g], self.draws.values))) for k, g in enumerate(self.graphs)]

    def _row(self, roots: list[Traced]) -> _Row:
        if self.guarded and self.model.inputs.swept:
            return _Row(roots[:-1], roots[-1])
        return _Row(roots, _fault(self.draws))

    def summing(
        self, accumulator: Accumulator, backend: Backend, replicates: int, keep: int
    ) -> FusedSums:
        points = self.model.points
        slices = Slices.of(points, accumulator.width) if self.uniform else Slices(1, points)
        terms: list[Node] = []
        for point, row in self._rows(slices):
            terms += accumulator.terms(row.values, self.weight, point)
            if row.fault is not None:
                terms.append(kernel.total(kernel.live(row.fault.astype(I64))))
        pack = pack_for(self.model.dtype)
        program = Program.of(terms, 0, pack, slices.size if self.uniform else 1)
        # Chunks shrink for heavy models and large batches, so that a run can stop promptly.
        groups, most = replicates * slices.number, backend.chunk
        room = most * _OPERATIONS_PER_CHUNK / program.cost
        chunk = power_of_two(room * min(1, 64 / groups), power_of_two(room, 64, most // 64), most)
        chunk *= min(accumulator.stretch, max(_LONGEST_CHUNK // chunk, 1))
        cuts = Cuts.of(chunk, replicates * points * accumulator.width)
        return FusedSums(replace(program, span=chunk), cuts, slices, program.cost, self.guarded)

    def pieces(self, backend: Backend, task: Task) -> Iterator[Piece]:
        points = self.model.points
        slices = Slices.of(points, 4 * self.count) if self.uniform else Slices()
        weights = [] if self.weight is None else [self.weight]
        if (drawer := self._drawers.get(backend)) is None:
            values = [y for _, row in self._rows(slices) for y in row.values]
            drawer = Drawer(backend, values + weights, self.model.dtype, slices)
            self._drawers[backend] = drawer
        for block in task.blocks(max(drawer.block // slices.number, drawer.pack)):
            groups = range(block.groups.start * slices.number, block.groups.stop * slices.number)
            shape = (len(block.groups), slices.number, block.stop - block.start, slices.size, -1)
            arrays = [to_host(x).reshape(shape) for x in drawer.flat(block._replace(groups=groups))]
            weight = arrays.pop()[:, 0, :, 0].ravel() if weights else None
            for point in range(points):
                part, place = divmod(point if self.uniform else 0, slices.size)
                first = 0 if self.uniform else point * self.count
                own = [x[:, part, :, place] for x in arrays[first : first + self.count]]
                yield Piece(block, point, [y.reshape(-1, y.shape[-1]) for y in own], weight)


def _fault(draws: Draws) -> Traced | None:
    faults = [guard.violated.any() for guard in draws.guards]
    return tnp.stack(faults).any() if len(faults) > 1 else next(iter(faults), None)


def _with_draws(graph: Graph, draws: Draws) -> Graph:
    """The graph with the draws in place of its inputs and, last, their fault."""
    roots = [*joined([graph], draws.values), _fault(draws)]
    return Graph(graph.outputs, *freeze([y.node for y in roots if y is not None]))


@dataclass(frozen=True)
class FusedSums:
    program: Program
    cuts: Cuts
    slices: Slices
    cost: float | None
    guarded: bool

    def bind(self, backend: Backend) -> _Loaded:
        loaded = backend.load(self.program)
        return _Loaded(self, loaded, loaded.why_not_fused)


class _Loaded(NamedTuple):
    work: FusedSums
    kernel: Kernel
    why_not_fused: str | None

    def __call__(self, task: Task) -> tuple[Host, list[Piece]]:
        work, edges = self.work, self.work.cuts.edges(task.start, task.stop)
        sums = self.kernel.sums(work.slices.records(edges, task.groups, work.program.pack))
        if work.guarded:  # a fault spoils its job's sums, and the run then looks for the cause
            sums = sums.reshape(len(sums), work.slices.size, -1)
            sums = np.where(sums[..., -1:] > 0, np.nan, sums[..., :-1])
        return sums.reshape(len(edges) - 1, len(task.groups), -1), []
