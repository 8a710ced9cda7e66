"""The sums from which any traced statistic follows, with its error.

Each leaf has a column: its summand or, for a quantile, whether a sample lies in the tail. Columns
are summed with their squares. A sample's *influence* on a result is the linear form in its columns
that earlier samples gave, and its four moments give the result's error as they do a mean's.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._checks import ModelError
from .._fusion import F64, I64, Host, Node, Traced, kernel, tnp
from .._fusion.storage import vector
from .._lazy import cached_property
from .._statistic.streamed import Stream, Streamed
from .._stats.intervals import Summary
from .._stats.outputs import Output
from .base import at_point
from .guess import Guess, LeafGuess, side, split
from .layout import Layout
from .moments import Moments
from .reading import Reading

_FEW_SLOPES = 256  # up to here each is its own operation, and a kernel needs no vectors


@dataclass(frozen=True)
class StatisticSums:
    """``columns`` are the model's outputs that the statistic takes, by their positions.

    A result whose columns never varied is known exactly if ``trusts_constants``.
    """

    statistic: Streamed
    columns: tuple[int, ...]
    guess: Guess
    omit: bool
    weighted: bool
    layout: str
    trusts_constants: bool = False

    @property
    def results(self) -> tuple[Output, ...]:
        return self.statistic.outputs

    @cached_property
    def influence(self) -> Moments:
        return _moments(self.guess.influence_scale)

    @cached_property
    def places(self) -> Layout:
        return Layout.of(self.statistic, self.guess, self.omit)

    @property
    def width(self) -> int:
        return self.places.width

    @property
    def stretch(self) -> int:
        return 16 if any(leaf.q is not None for leaf in self.statistic.leaves) else 1

    def terms(
        self, values: Sequence[Traced], weight: Traced | None, point: Traced | int
    ) -> list[Node]:
        used = [values[k] for k in self.columns]
        # Comparisons would swallow a NaN, so each value also goes into one sum, times zero.
        floats = [y.astype(F64) for y in used if y.dtype.kind == "f"]
        poison = functools.reduce(
            operator.add, [(y * 0.0).sum() for y in floats or [used[0].astype(F64)]]
        )
        kept = poison == 0 if self.omit else None
        inputs: dict[tuple[str, int], Traced] = {("column", k): y for k, y in enumerate(used)}
        nodes: list[Node] = []
        columns: list[Traced | None] = []
        for k, (leaf, guess) in enumerate(
            zip(self.statistic.leaves, self.guess.leaves, strict=True)
        ):
            if self.places.leaves[k] is None:
                columns.append(None)
            else:
                adder = _Leaf(leaf, guess, inputs, weight, kept, point)
                columns.append(adder.column)
                nodes += adder.nodes
                if leaf.q is not None and not leaf.selected and not self.omit and not adder.plain:
                    poison = poison + (adder.values * 0.0).sum()
            inputs["centre", k] = _traced(guess.centre, point)
        first = kept.astype(I64) if kept is not None else poison
        influence = self._influence(columns, point)
        return [kernel.total(kernel.live(first)), *nodes, *influence]

    def _influence(self, columns: list[Traced | None], point: Traced | int) -> list[Node]:
        slopes, sizes = self.guess.slopes, [leaf.size for leaf in self.statistic.leaves]
        summed = np.repeat([d is not None for d in columns], sizes)
        slopes, present = (
            slopes[:, self.statistic.linear][..., summed],
            [d for d in columns if d is not None],
        )
        points, results, count = slopes.shape
        if not results:
            return []
        if results * count <= _FEW_SLOPES and len(present) == count:
            each = []
            for row in range(results):
                own = slice(row, row + 1)
                total = present[0] * at_point(slopes[:, row, :1], point)
                for j in range(1, count):
                    total = present[j].op("muladd", at_point(slopes[:, row, [j]], point), total)
                moments = _moments(self.guess.influence_scale[:, own])
                each.append(moments.terms([total], None, point))
            return [node for power in zip(*each, strict=True) for node in power]
        # Most results use few columns, so each gathers its own.
        needed = slopes.any(axis=0)
        most = max(int(needed.sum(axis=1).max()), 1)
        chosen = np.argsort(~needed, axis=1, kind="stable")[:, :most]
        taken = np.take_along_axis(slopes, chosen[None], 2).reshape(points, -1)
        products = tnp.concatenate(present)[chosen.ravel()] * at_point(taken, point)
        return self.influence.terms([products.reshape(results, most).sum(axis=1)], None, point)

    def read(self, n: Host | int, sums: Host, confidence_level: float, copies: int = 1) -> Reading:
        return Reading(self, n, sums, confidence_level, copies)

    def summarise(
        self, n: Host | int, sums: Host, confidence_level: float, copies: int = 1
    ) -> list[Summary]:
        with np.errstate(all="ignore"):
            whole = self.read(n, sums, confidence_level, copies).summary()
        ends = np.cumsum([0, *(result.size for result in self.results)])
        cuts = (slice(*pair) for pair in itertools.pairwise(ends))
        return [Summary(*(x if x is None else x[..., cut] for x in whole)) for cut in cuts]  # type: ignore[arg-type]

    def histogram(self, result: int, sums: Host, shape: tuple[int, ...]) -> None:
        return None

    def magnitudes(self, n: int, sums: Host) -> Host:
        """Only the columns are compared. The rest follow from them, or jump with rounding."""
        sizes = np.full_like(sums, np.inf)
        for place, guess in zip(self.places.leaves, self.guess.leaves, strict=True):
            if place is not None:
                spread = np.sqrt(n * abs(sums[..., place.squares]))
                sizes[..., place.totals] = spread + n * abs(guess.shift * guess.scale)
        return sizes

    def refitted(self, sums: Host, grow: bool) -> StatisticSums | None:
        if np.isfinite(sums).all():
            return None
        worst = abs(sums).reshape(-1, *sums.shape[-2:]).max(axis=0)
        leaves = [
            guess._replace(scale=_shrunk(guess.scale, worst[:, place.squares])) if place else guess
            for place, guess in zip(self.places.leaves, self.guess.leaves, strict=True)
        ]
        fourth = np.split(worst[:, self.places.influence], 4, axis=1)[3]
        scale = _shrunk(self.guess.influence_scale, fourth)
        totals = [worst[:, place.totals] for place in self.places.leaves if place]
        if not all(np.isfinite(x).all() for x in [worst[:, 0], *totals]) or not scale.all():
            raise ModelError(
                "the statistic is NaN or infinite on some samples, as np.log(y).mean() is where "
                "y ≤ 0; select the samples that it is defined on, as in np.log(y[y > 0]).mean()"
            )
        return replace(self, guess=self.guess._replace(leaves=leaves, influence_scale=scale))

    def state(self) -> dict[str, Host]:
        return self.guess.arrays()

    def restored(self, state: Mapping[str, Host]) -> StatisticSums:
        return replace(self, guess=self.guess.restored(state))

    def continues(self, state: Mapping[str, Host]) -> bool:
        return np.array_equal(state["stage"], self.guess.stage)


def _moments(scale: Host) -> Moments:
    return Moments((Output(None, scale.shape[1:]),), np.zeros_like(scale), scale, False)


def _shrunk(scale: Host, total: Host) -> Host:
    return scale * np.where(np.isinf(total), 2.0**-200, 1)


def _traced(values: Host, point: Traced | int) -> Traced:
    row = at_point(values, point)
    return row if isinstance(row, Traced) else Traced(vector(row), row.shape)


class _Leaf:
    """One leaf's ``nodes``, in the order of its `Place`."""

    def __init__(
        self,
        leaf: Stream,
        guess: LeafGuess,
        inputs: Mapping[tuple[str, int], Traced],
        weight: Traced | None,
        kept: Traced | None,
        point: Traced | int,
    ) -> None:
        self.leaf, self.guess, self.inputs = leaf, guess, inputs
        self.weight, self.kept, self.point = weight, kept, point
        self.plain = len(leaf.summand.code.steps) <= 2
        self.values = self._values(guess.thresholds)
        self.column = self._column(self.values)
        if guess.shift.any() or (guess.scale != 1).any():
            scale, offset = (at_point(x, point) for x in (guess.scale, -guess.shift * guess.scale))
            self.column = self.column.op("muladd", scale, offset)
        live = kernel.live(self.column)
        self.nodes = [kernel.total(live), kernel.total(live, live)]
        for j in range(guess.thresholds.shape[1]):
            for end in (guess.upper, guess.lower):
                moved = guess.thresholds.copy()
                moved[:, j] = end[:, j]
                self.nodes.append(kernel.total(kernel.live(self._column(self._values(moved)))))
        if guess.bracket:
            self.nodes += guess.bracket.terms(self.values, side(leaf)[1], weight, point)
            if leaf.selected or kept is not None:
                self.nodes.append(
                    kernel.total(kernel.live(self._weighted(self.values == self.values)))
                )

    def _values(self, thresholds: Host) -> Traced:
        """The summand or, for a quantile, the values that it is taken of."""
        fixed = {key: _traced(x, self.point) for key, x in split(thresholds, self.leaf).items()}
        values = self.leaf.summand.traced({**self.inputs, **fixed})
        if self.kept is not None:
            values = tnp.where(self.kept, values, 0.0 if self.leaf.q is None else np.nan)
        return values if self.leaf.q is None or side(self.leaf)[0] > 0 else -values

    def _weighted(self, x: Traced) -> Traced:
        if x.dtype.kind == "b":
            return tnp.where(x, 1.0 if self.weight is None else self.weight, 0.0)
        return x if self.weight is None else x * self.weight

    def _column(self, values: Traced) -> Traced:
        if self.guess.bracket is None:
            return self._weighted(values)
        tail = self._weighted(values > at_point(self.guess.bracket.centre, self.point))
        if not self.leaf.selected and self.kept is None:
            return tail
        return tail - (1 - side(self.leaf)[1]) * self._weighted(values == values)
