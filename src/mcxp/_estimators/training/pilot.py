"""Evaluate a model at points of one's choice, on the host and within a budget."""

from __future__ import annotations

import hashlib
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..._backends import HOST
from ..._fusion import F64, Host
from ..._lazy import cached_property
from ..._model.contrast import Contrast
from ..._model.drawing import Drawer
from ..._model.jobs import Task
from ..._model.model import Model
from ..._model.prepared import Prepared
from ..._random.distributions import Bernoulli, Choice
from ..._random.samplers.blocks import Block, blocks_of
from ..._random.samplers.placed import Given, Reordering
from ..._random.stream import Stream
from ..._run.evaluation import Evaluation
from ..._run.run import evaluation
from ..._sizes import power_of_two

#: Coordinates that are steered, and points of a sweep and values that are looked at.
_MAX_COORDINATES, _MAX_POINTS, _MAX_VALUES = 2**11, 32, 256
_MAX_REORDERED = 64  # values of a choice
_PROMPT = 0.05  # seconds between looks at the clock


class OutOfTime(Exception):
    """The deadline passed during a pilot."""


def derived_seed(seed: int, purpose: str) -> int:
    """A key whose draws are independent of the seed's own."""
    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


@dataclass
class Budget:
    """The evaluations that some pilots may make, and have made."""

    most: int
    deadline: float | None
    spent: int = 0
    others: list[Budget] = field(default_factory=list)

    def another(self) -> Budget:
        """As much again, which counts towards this one's `total`."""
        self.others.append(Budget(self.most, self.deadline))
        return self.others[-1]

    @property
    def total(self) -> int:
        return self.spent + sum(other.total for other in self.others)

    @property
    def left(self) -> int:
        return self.most - self.spent

    def check_clock(self) -> None:
        if self.deadline is not None and time.perf_counter() >= self.deadline:
            raise OutOfTime


@dataclass
class Noise:
    """Fresh pseudo-random arrays."""

    seed: int
    calls: itertools.count[int] = field(default_factory=itertools.count)
    drawers: dict[str, Drawer] = field(default_factory=dict)

    def _draw(self, kind: str, shape: tuple[int, ...]) -> Host:
        if kind not in self.drawers:
            self.drawers[kind] = Drawer(HOST, [getattr(Stream(self.seed, kind), kind)()], F64)
        call = next(self.calls)
        task = Task(0, int(np.prod(shape)), range(call, call + 1))
        return self.drawers[kind].flat(task)[0].reshape(shape)

    def normal(self, *shape: int) -> Host:
        return self._draw("normal", shape)

    def uniform(self, *shape: int) -> Host:
        return self._draw("uniform", shape)


def spread_out(count: int, most: int) -> Host:
    """Up to `most` of `count` positions, evenly apart and with both ends."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _thinned(prepared: Prepared) -> tuple[Prepared, Host]:
    """The model at some of the points of a long sweep, and their positions."""
    model = prepared.model
    if model.points <= _MAX_POINTS:
        return prepared, np.arange(model.points)
    lengths = [len(values) for values in model.sweep.values()]
    counts = list(lengths)
    while np.prod(counts) > _MAX_POINTS:
        longest = int(np.argmax(counts))
        counts[longest] = counts[longest] * 7 // 8
    places = list(map(spread_out, lengths, counts))
    if isinstance(model, Contrast):  # its baseline must stay
        names = list(model.sweep)
        for name, k in model.places.items():
            places[names.index(name)] = np.union1d(places[names.index(name)], [k])
        moved = {
            name: int(places[names.index(name)].searchsorted(k)) for name, k in model.places.items()
        }
        model = replace(model, places=moved)
    sweep = {
        k: [x[i] for i in own] for (k, x), own in zip(model.sweep.items(), places, strict=True)
    }
    points = np.ravel_multi_index(np.ix_(*places), lengths).ravel()
    graphs = [prepared.graphs[k] for k in points] if prepared.graphs else []
    typical = prepared.typical[:, points]
    return Prepared(replace(model, sweep=sweep), prepared.outputs, typical, graphs), points


def _blocks(model: Model) -> tuple[Block, ...]:
    """The blocks that are steered: the smallest, as far as there is room."""
    distinct = {
        (block.size, block.name, block.shape): block
        for k in range(model.points if model.inputs.swept else 1)
        for block in blocks_of(partial(model.inputs.draw, point=model.point(k)), model.dtype)
    }
    blocks = [distinct[key] for key in sorted(distinct)]
    ends = np.cumsum([block.size for block in blocks])
    return tuple(blocks[: ends.searchsorted(_MAX_COORDINATES, "right")])


def _orders(model: Model) -> dict[str, Reordering]:
    """For each choice that has a rare value between others, where widening would not look."""
    chances = {name: d.p for name, d in model.random.items() if isinstance(d, Choice)}
    return {
        name: Reordering.of(p)
        for name, p in chances.items()
        if isinstance(p, np.ndarray) and p.ndim == 1 and len(p) <= _MAX_REORDERED
        if ((p[1:-1] > 0) & (p[1:-1] < 1e-3)).any()
    }


def ordinary(prepared: Prepared) -> Host:
    """Outputs (sample, point, element) for a few draws that are not from the tails."""
    return prepared.typical[: max(len(prepared.typical) // 2, 1)]


def middle(values: Host, axis: int) -> Host:
    """A median that is one of the values, with 0 for those that are not finite."""
    place = (values.shape[axis] - 1) // 2
    return np.partition(np.where(np.isfinite(values), values, 0.0), place, axis).take(place, axis)


class Pilot:
    """Maps points (coordinate, sample) to values (row, sample).

    Coordinates are standard normals, or with ``normals=False`` uniforms. The rows are some elements
    of the outputs at each point of the sweep or, with `derive`, what that makes of them.
    """

    def __init__(
        self,
        prepared: Prepared,
        seed: int,
        budget: Budget,
        normals: bool = True,
        derive: Callable[[list[Host]], list[Host]] | None = None,
    ) -> None:
        (self.prepared, self.points), self.budget, self.derive = _thinned(prepared), budget, derive
        self.blocks = _blocks(self.prepared.model)
        self.size = sum(block.size for block in self.blocks)
        self.seed, self.normals, self.noise = seed, normals, Noise(seed)
        self.batch = power_of_two(2**18 / max(self.size, 1), 256, 2**13)
        self.step = self.batch if budget.deadline is None else 8
        self.orders = _orders(self.prepared.model) if normals else {}
        self.sizes: list[int] = []

    def cells(self) -> tuple[Host, Host, Host]:
        """Each row's point, its array and its element among all arrays', after a first call."""
        chosen = self._chosen(sum(self.sizes))
        elements = np.tile(chosen, len(self.points))
        arrays = np.searchsorted(np.cumsum(self.sizes), elements, "right")
        return np.repeat(self.points, len(chosen)), arrays, elements

    def cuts(self) -> Host | None:
        """The normal below which each Bernoulli coordinate gives 1, and NaN for other ones."""
        from scipy.special import ndtri

        def chances(block: Block) -> Host:
            own = self.prepared.model.random.get(block.name)
            fixed = isinstance(own, Bernoulli) and isinstance(own.p, np.ndarray)
            return np.broadcast_to(own.p if fixed else np.nan, block.shape).ravel()  # type: ignore[union-attr]

        p = np.concatenate([chances(block) for block in self.blocks])
        return ndtri(np.where(cut, p, np.nan)) if (cut := (p > 0) & (p < 1)).any() else None

    def _chosen(self, elements: int) -> Host:
        """Some of all arrays' elements, with the first of each array."""
        some = spread_out(elements, max(_MAX_VALUES // len(self.points), 1))
        return some if len(some) == elements else np.union1d(some, np.cumsum([0, *self.sizes[:-1]]))

    @cached_property
    def _given(self) -> Given:
        # Rows a power of two apart would evict each other from the cache.
        table = np.full((self.size, self.batch + 8), 0.5)
        return Given(
            derived_seed(self.seed, "others"), self.blocks, table, self.normals, self.orders
        )

    @cached_property
    def _evaluation(self) -> Evaluation:
        return evaluation(self.prepared, self._given)

    def __call__(self, x: Host, reach: float = np.inf) -> Host:
        """The model sees coordinates clipped to ±`reach`."""
        parts = []
        for first in range(0, x.shape[1], self.batch):
            batch, start, call = x[:, first : first + self.batch], 0, next(self.noise.calls)
            np.clip(batch, -reach, reach, out=self._given.table[:, : batch.shape[1]])
            while start < batch.shape[1]:  # where it is cut changes no value
                self.budget.check_clock()
                stop, began = min(start + self.step, batch.shape[1]), time.perf_counter()
                self.budget.spent += stop - start
                parts.append(self._values(Task(start, stop, range(call, call + 1))))
                if time.perf_counter() - began < _PROMPT / 4:
                    self.step = min(4 * self.step, self.batch)
                start = stop
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def undrawable(self, x: Host) -> Host:
        """Where a parameter that depends on other inputs is not valid, for one batch of points."""
        model, count = self.prepared.model, x.shape[1]
        self._given.table[:, :count], bad = x, np.zeros(count, bool)
        for point in range(model.points if model.inputs.swept else 1):
            if guards := self.prepared.draws(self._given, point).guards:
                drawer = Drawer(HOST, [guard.violated for guard in guards], model.dtype)
                bad |= np.hstack(drawer.flat(Task(0, count, range(1)))).any(axis=1)
        return bad

    def _values(self, task: Task) -> Host:
        found: list[list[Host]] = [[] for _ in range(self.prepared.model.points)]
        for piece in self._evaluation.pieces(HOST, task):
            count, arrays = piece.task.stop - piece.task.start, piece.values
            if self.derive:
                pairs = zip(arrays, self.prepared.outputs, strict=True)
                arrays = self.derive([y.reshape(count, *o.shape) for y, o in pairs])
            self.sizes = [np.size(y) // count for y in arrays]
            rows = np.concatenate([np.reshape(y, (count, -1)).T for y in arrays], dtype=float)
            found[piece.point].append(rows if len(rows) == 1 else rows[self._chosen(len(rows))])
        return np.concatenate([np.concatenate(parts, axis=1) for parts in found])
