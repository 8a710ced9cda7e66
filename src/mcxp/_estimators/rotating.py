"""Choose by pilots how to rotate a model's vectors of normals under Sobol points.

The candidates are no rotation, which suits a sum of separate terms; the Brownian bridge, which
suits a path; and the bridge with its first axes turned towards the model's steepest directions.
The pilots have their own seed, so the choice cannot bias the run.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._backends import HOST, Backend, to_host
from .._fusion import F32, I64, Array, DType, Host, kernel
from .._model.drawing import Drawer
from .._model.jobs import Task
from .._random.samplers import Block, Sampler, Sobol
from .._random.samplers.rotation import Rotation
from .._random.samplers.sobol import SobolStream
from .._random.stream import DRAWING, Stream
from .._run.placement import Placement
from .._run.run import Run, evaluation
from .._sizes import power_of_two
from .running import Call
from .training.pilot import Budget, derived_seed

Rotations = dict[Block, Rotation]

#: The fewest evaluations with which pilots can choose, and the most that they take.
_LEAST_BUDGET, _BUDGET = 2**10, 2**14
_MAX_ROTATED = 2**15  # normals in a vector
_GRADIENTS = 32
_MAX_WATCHED = 16  # outputs' elements, and points of a sweep, whose slopes count
_MAX_DIRECTIONS, _LEAST_SHARE = 4, 0.08  # of the squared gradient, for a direction to be used
#: By this much a rotation must cut a pilot's variance. It costs time, and a sum of separate terms
#: gains more from a longer run without one.
_WORTH = 2.0


def best_rotations(
    call: Call, points: Sobol, vectors: Sequence[Block], budget: Budget
) -> Rotations:
    """The rotation of each vector. Pilots take about half of the `budget`, or less."""
    size = power_of_two(budget.most / 2, 1, _BUDGET)
    vectors = [block for block in vectors if block.size <= _MAX_ROTATED]
    if not vectors or size < _LEAST_BUDGET:
        return {}
    others = replace(points, seed=derived_seed(points.seed, "rotation"))
    pilots = _Pilots(call, others, vectors, size, budget)
    bridges = {block: Rotation(block.shape, bridge=True) for block in vectors}
    candidates = [{}, bridges]
    if steepest := pilots.steepest():
        candidates.append(bridges | {b: bridges[b].towards(rows) for b, rows in steepest.items()})
    elif pilots.sloping:  # and in all directions alike
        return {}
    variances = [pilots.variance(rotations) for rotations in candidates]
    variances[0] /= _WORTH
    return candidates[int(np.argmin(variances))]


@dataclass
class _Pilots:
    call: Call
    points: Sobol
    vectors: Sequence[Block]
    size: int  # of which each pilot takes a share
    budget: Budget
    sloping: bool = False  # whether gradients were taken, and not all zero

    @property
    def backend(self) -> Backend:
        """A device would compile a kernel for each pilot, but a called model needs its arrays."""
        return HOST if self.call.prepared.graphs else self.call.options.placement.local

    def variance(self, rotations: Rotations) -> float:
        """The mean over all values of their error's variance, against independent draws'."""
        self.budget.check_clock()
        call, plain = self.call, self.points
        points = _Unwatched(plain.seed, plain.first, rotations, copies=plain.copies)
        here = Placement([self.backend], 1, None)
        # With no allowance for jumps, which would make the choice depend on tracing.
        sums = replace(call.moments(points), continuous=(True,) * len(call.prepared.outputs))
        run = Run(call.prepared, points, sums, here)
        *_, tally = run.advance(run.empty, run.tasks(0, self.size // 8 // points.copies))
        self.budget.spent += self.size // 8
        with np.errstate(all="ignore"):
            each = [(s.sd / s.spread).ravel() ** 2 for s in run.summaries(tally, 0.95)]
        ratios = np.concatenate(each)
        ratios = ratios[np.isfinite(ratios)]
        return float(ratios.mean()) if ratios.size else np.inf

    def steepest(self) -> dict[Block, Host]:
        """For each vector that has some, the orthonormal directions in which outputs move most."""
        stepwise = all(output.boolean for output in self.call.prepared.outputs)
        slopes = None if stepwise else self._gradients()
        if slopes is None or not slopes.any():
            slopes = self._regression()
        else:
            self.sloping = True
        lengths = np.sqrt((slopes**2).sum(axis=(1, 2), keepdims=True))
        rows = (slopes / np.where(lengths > 0, lengths, 1)).reshape(-1, slopes.shape[-1])
        parts = np.split(rows, np.cumsum([block.size for block in self.vectors])[:-1], axis=1)
        found = {block: _principal(x) for block, x in zip(self.vectors, parts, strict=True)}
        return {block: x for block, x in found.items() if len(x)}

    def _gradients(self) -> Host | None:
        """(output, sample, coordinate) by forward differences, if the budget allows some."""
        size = sum(block.size for block in self.vectors)
        sets = 1 << size.bit_length()  # a round number of evaluations keeps the run's n round too
        count = min(max(_GRADIENTS * sets, self.size // 8), self.size // 2) // sets
        if count < 2:
            return None
        y = self._outputs(_Nudged(self.points, tuple(self.vectors)), count, sets)
        with np.errstate(all="ignore"):
            slopes = (y[:, :size] - y[:, size:][:, :1]).transpose(0, 2, 1)
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def _regression(self) -> Host:
        """(output, 1, coordinate): the slopes of least squares, which also see steps."""
        count, size = self.size // 2, sum(block.size for block in self.vectors)
        if 8 * size > count:
            return np.zeros((1, 1, size))
        dtype, backend = self.call.prepared.model.dtype, self.backend
        stream = self.points.stream(dtype)
        normals = [stream.named(b.name).with_shape(b.shape).normal() for b in self.vectors]
        drawer = Drawer(backend, normals, dtype)
        blocks = Task(0, count, range(1)).blocks(drawer.block)
        z = np.block([[to_host(x) for x in drawer.flat(block)] for block in blocks]).astype(float)
        y = self._outputs(self.points, count, 1)[:, 0]
        y = np.where(np.isfinite(y), y, 0.0)
        y, slopes = y - y.mean(axis=1, keepdims=True), np.zeros((len(y), size))
        for _ in range(4):  # the columns are nearly orthonormal, so this converges quickly
            slopes += (y - slopes @ z.T) @ z / count
        return slopes[:, None]

    def _outputs(self, points: Sampler, count: int, sets: int) -> Host:
        """Some of the model's outputs (output, set, sample)."""
        prepared, backend = self.call.prepared, self.backend
        watched = _spread(prepared.model.points).tolist()
        elements = [_spread(output.size) for output in prepared.outputs[:_MAX_WATCHED]]
        y = np.empty((len(watched), sum(map(len, elements)), sets, count))
        for task, point, values, _ in evaluation(prepared, points).pieces(
            backend, Task(0, count, range(sets))
        ):
            self.budget.check_clock()
            if point in watched:
                shape = (len(task.groups), task.stop - task.start, -1)
                own = [x.reshape(shape)[..., k] for x, k in zip(values, elements, strict=False)]
                found = np.moveaxis(np.concatenate(own, axis=-1), -1, 0)
                y[watched.index(point)][:, task.groups, task.start : task.stop] = found
        self.budget.spent += count * sets
        return y.reshape(-1, sets, count)[_spread(y.shape[0] * y.shape[1])]


class _Unwatched(Sobol):
    """For a run that is looked at only at its end, since short jobs are mostly padding."""

    @property
    def looks(self) -> tuple[int, ...]:
        return (_BUDGET,)


def _spread(size: int) -> Host:
    """Positions from the first to the last."""
    return np.linspace(0, size - 1, min(size, _MAX_WATCHED)).round().astype(int)


def _principal(rows: Host) -> Host:
    """The principal directions of `rows`, if a few of them hold most of their squares."""
    if not rows.any():
        return rows[:0]
    sizes, directions = np.linalg.svd(rows, full_matrices=False)[1:]
    shares = sizes**2 / (sizes**2).sum()
    count = min(int((shares >= _LEAST_SHARE).sum()), _MAX_DIRECTIONS, rows.shape[1] - 1)
    if shares[:count].sum() < (1 + count / rows.shape[1]) / 2:
        return rows[:0]
    return directions[:count]


@dataclass(frozen=True, eq=False)
class _Nudged(Sampler):
    """Every replicate has the same points, but replicate j moves normal j of the `vectors`."""

    points: Sobol
    vectors: tuple[Block, ...]
    method: str = field(default="sobol", kw_only=True)

    def stream(self, dtype: DType) -> Stream:
        points = self.points
        return _NudgedStream(points.seed, "", (), dtype, sampler=points, vectors=self.vectors)


@dataclass(frozen=True)
class _NudgedStream(SobolStream):
    vectors: tuple[Block, ...] = field(kw_only=True)

    def copy(self) -> Array:
        return DRAWING.read("replicate") * 0

    def normal(self) -> Array:
        if (block := Block(self.name, self.shape, normal=True)) not in self.vectors:
            return self.unrotated()
        first = sum(before.size for before in self.vectors[: self.vectors.index(block)])
        moved = kernel.elements(self.shape) + first == DRAWING.read("replicate", I64)
        step = 2.0**-5 if self.dtype == F32 else 2.0**-10
        return self.unrotated() + moved.astype(self.dtype) * step
