"""A model made ready to sample: traced if it can be, checked, and given its kernels."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._backends import Backend, to_host
from .._fusion import Array, Program, Untraceable
from .._fusion.closure import digest, numbers_of
from .._model.graphs import TracedModel
from .._model.model import Model, draws
from .._model.trial import Trial, try_called, try_traced
from .._random.stream import pack_for
from .._run.ladder import Cuts, Task, power_of_two
from .._stats.moments import Moments
from .samplers import VALUES_PER_CALL, Called, Drawer, Fused, Slices, blocks

#: A piece of a run, one of its points, and each output there as (group and sample, ...).
Piece = tuple[Task, int, list[Array]]

_OPERATIONS_PER_CHUNK = 2**11  # times the backend's `chunk`
_SCALAR_CHUNK = 32
#: Raise it when tracing changes a model's graph; older checkpoints are then matched by their probe.
_GRAPH_VERSION = 1


class Experiment(ABC):
    """What a run needs to know of its model."""

    def __init__(self, model: Model, seed: int, trial: Trial) -> None:
        self.model, self.seed, self.trial = model, seed, trial

    @abstractmethod
    def sampler(self, moments: Moments, backend: Backend, replicates: int, keep: int) -> Any:
        """The picklable work, with its ``cuts`` and ``slices``."""

    @abstractmethod
    def outputs(self, sampler: Any, backend: Backend, task: Task) -> Iterator[Piece]:
        """Every output of some samples and replicates, as NumPy arrays."""

    @abstractmethod
    def fingerprint(self) -> dict[str, str]:
        """Hashes that change when the model does."""

    def inputs(self, backend: Backend, sample: int, replicate: int) -> dict[str, Any]:
        """One sample's draws."""
        model, pack = self.model, pack_for(self.model.dtype)
        drawer = Drawer(backend, list(draws(model.random, self.seed, model.dtype).values()), pack)
        arrays = drawer.shaped(sample - sample % pack, sample + 1, range(replicate, replicate + 1))
        return {name: to_host(x)[-1] for name, x in zip(model.random, arrays, strict=True)}


def prepare(model: Model, seed: int, backend: Backend) -> Experiment:
    reason = "vectorized=False calls the model once for each sample"
    if model.vectorized:
        try:
            return _WithGraph(model, seed)
        except Untraceable as error:
            reason = f"the model cannot be traced: {error}"
    return _WithoutGraph(model, seed, backend, reason)


class _WithGraph(Experiment):
    def __init__(self, model: Model, seed: int) -> None:
        self.draws = draws(model.random, seed, model.dtype)
        self.traced = TracedModel.of(model, self.draws)
        self.pack, self.uniform = pack_for(model.dtype), self.traced.uniform
        super().__init__(model, seed, try_traced(model, self.traced))

    def sampler(self, moments: Moments, backend: Backend, replicates: int, keep: int) -> Fused:
        points = self.model.points
        if self.uniform:
            slices = Slices.of(points, moments.width)
            point = slices.point(points)
            sums = moments.sums(self.traced.at(self.draws, point), point)
        else:  # every point has its own steps, and its sums follow the last one's
            slices = Slices(1, points)
            each = enumerate(self.traced.each(self.draws))
            sums = [node for k, values in each for node in moments.sums(values, k)]
        program = Program.of(sums, 0, self.pack, slices.size if self.uniform else 1)
        # Chunks shrink for heavy models and large batches, so that a run can stop promptly.
        groups, most = replicates * slices.number, backend.chunk
        room = most * _OPERATIONS_PER_CHUNK / program.cost
        chunk = power_of_two(room * min(1, 64 / groups), power_of_two(room, 64, most // 64), most)
        cuts = Cuts.of(chunk, replicates * points * moments.width)
        return Fused(replace(program, span=chunk), cuts, slices, program.cost)

    def outputs(self, sampler: Fused, backend: Backend, task: Task) -> Iterator[Piece]:
        points, count = self.model.points, len(self.trial.outputs)
        slices = sampler.slices if self.uniform else Slices(1, 1)
        if self.uniform:
            values = self.traced.at(self.draws, slices.point(points))
        else:
            values = [y for at_point in self.traced.each(self.draws) for y in at_point]
        drawer = Drawer(backend, values, self.pack, slices.size)
        for piece in blocks(*task, max(drawer.block // slices.number, self.pack)):
            groups = range(piece.groups.start * slices.number, piece.groups.stop * slices.number)
            shape = (len(piece.groups), slices.number, piece.stop - piece.start, slices.size, -1)
            arrays = [
                to_host(x).reshape(shape) for x in drawer(piece.start, piece.stop, groups, slices)
            ]
            for point in range(points):
                part, place = divmod(point if self.uniform else 0, slices.size)
                own = arrays if self.uniform else arrays[point * count : (point + 1) * count]
                yield piece, point, [x[:, part, :, place] for x in own]

    def fingerprint(self) -> dict[str, str]:
        graphs = self.traced.graphs
        steps = (
            f"{step.op} {step.dtype} {step.size} {step.args} {step.attr} {graph.code.outputs}"
            for graph in (graphs[:1] if self.uniform else graphs)
            for step in graph.code.steps
        )
        values = (value for graph in graphs for value in graph.values)
        return {
            "kind": f"graph {_GRAPH_VERSION}",
            "steps": digest(steps),
            "numbers": digest(values),
        }


class _WithoutGraph(Experiment):
    def __init__(self, model: Model, seed: int, backend: Backend, reason: str) -> None:
        self.numbers = numbers_of(model.function)  # before a call can change them
        super().__init__(model, seed, try_called(model, backend))
        self.reason = reason

    def sampler(self, moments: Moments, backend: Backend, replicates: int, keep: int) -> Called:
        model, most = self.model, backend.call_size
        values = sum(math.prod(d.shape) for d in model.random.values()) + moments.shift.shape[1]
        chunk = power_of_two(
            most * VALUES_PER_CALL / values, 4, most if model.vectorized else _SCALAR_CHUNK
        )
        cuts = Cuts.of(chunk, replicates * model.points * moments.width)
        return Called(model, self.seed, moments, cuts, keep, self.reason)

    def outputs(self, sampler: Called, backend: Backend, task: Task) -> Iterator[Piece]:
        bound = sampler.bind(backend)
        for piece in blocks(*task, bound.block):
            for point, arrays in enumerate(bound.outputs(piece)):
                yield piece, point, [to_host(y) for y in arrays]

    def fingerprint(self) -> dict[str, str]:
        # Integers are often counters, so they count only where the trial could miss a change.
        values = self.trial.values
        stepped = bool((values[1:] == values[:-1]).any())
        kinds = "fiu" if stepped else "f"
        numbers = {digest([x]) for x in self.numbers if np.asarray(x).dtype.kind in kinds}
        # In any order, since Python's versions lay out a function's constants differently.
        return {"kind": "function", "numbers": digest(sorted(numbers))}
