"""What a model's operations across samples mean. They may steer it, but never change an output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._checks import ModelError
from .._fusion import (
    BOOL,
    I64,
    Host,
    Node,
    Step,
    Traced,
    Untraceable,
    evaluator,
    freeze,
    kernel,
    thaw,
    tnp,
)
from .._fusion.batch import refuse_samples_axis
from .._fusion.length import SymbolicBatch
from .._fusion.tracing import Site, here, located

LONGEST = 2**17  # the most samples that a function is told that it has
_MAX_PICKED = 32  # a model that reaches further is looping over its samples
_MAX_BRANCHES = 1000
_SAME_ANSWERS = 8  # in a row, after which the other one ends whichever loop is running
_FAR = 1e9


def mixing(how: str) -> ModelError:
    return ModelError(
        f"the model mixes samples: {how}. Each row of an input is one sample and must be treated "
        "alone; use element-wise functions (np.maximum, not np.max) or reduce along axis=1"
    )


class Across(NamedTuple):
    """The ``attr`` of an ``across`` node, whose argument is its value for a lone sample."""

    name: str
    site: Site | None

    def refusal(self) -> ModelError:
        if self.name == "position":
            return mixing(
                located("its output depends on a sample's position in a batch", self.site)
            )
        if self.name == "pick":
            return ModelError(
                located("the model mixes samples: x[k] is sample k, not coordinate k", self.site)
                + ". Each row of an input is one sample; write x[:, k], as in x[:, 0] * x[:, 1]"
            )
        name = "sum or mean" if self.name in ("sum", "count") else self.name
        return mixing(located(f"its output uses the {name} over all of them", self.site))


class Branch(NamedTuple):
    """An ``if`` or ``while`` on the whole batch, and the way that one trace took."""

    condition: Node
    taken: bool
    site: Site | None


class Requirement(NamedTuple):
    """A range outside which NumPy would raise."""

    value: Traced
    low: int
    high: int
    what: str
    site: Site | None

    def met(self) -> Traced:
        """For each sample. One that a mask left out cannot fail."""
        x = self.value
        met = Traced(((x >= self.low) & (x <= self.high)).node, (x.node.size,)).all()
        return met if x.mask is None else met | ~Traced(x.mask)


class Samples(SymbolicBatch):
    """A model's batch. `answers` are the ways to take at its first branches."""

    def __init__(self, length: int, answers: Sequence[bool] = ()) -> None:
        super().__init__(length)
        self.answers = answers
        self.branches: list[Branch] = []
        self.requirements: list[Requirement] = []
        self.parts: dict[tuple[Any, ...], Node] = {}
        self.measured_at: Site | None = None
        self.fault: ModelError | None = None
        self.averaged: Across | None = None  # the first total of floats, which seldom only steers

    def reveal(self) -> int:
        if not self.measured:
            self.measured_at = here()
        if self.length > LONGEST:
            raise Untraceable("it compares the number of samples with a large number")
        return super().reveal()

    def _across(self, name: str, own: Node) -> Node:
        return Node("across", own.dtype, (own,), Across(name, here()))

    def reduce(self, name: str, x: Traced, **options: Any) -> Traced:
        own = kernel.literal(1, I64) if name == "count" else Traced(x.node, x.dims)
        if x.mask is not None:
            absent = {"max": -_FAR, "min": _FAR}.get(name, name in ("all", "prod"))
            own = tnp.where(Traced(x.mask), own, np.array(absent).astype(own.dtype))
        node = self._across(name, own.node)
        if name in ("sum", "prod", "quantile") and x.dtype.kind == "f":
            self.averaged = self.averaged or node.attr
        return Traced(node, own.dims)

    def pick(self, x: Traced, position: int) -> Traced:
        if self.measured or self.turning_points or x.mask or abs(position) >= _MAX_PICKED:
            refuse_samples_axis()
        return Traced(self._across("pick", x.node), x.dims[1:])

    def part(self, key: slice) -> Traced:
        ends = (key.start, key.stop, key.step)
        if self.measured or self.turning_points or not {*map(type, ends)} <= {int, type(None)}:
            refuse_samples_axis()  # it may be working through them all, piece by piece
        if ends not in self.parts:
            self.parts[ends] = self._across("position", kernel.literal(True, BOOL).node)
        return Traced(self.parts[ends], (1,), self)

    def positions(self) -> Traced:
        return Traced(self._across("position", kernel.literal(0, I64).node), (1,), self)

    def is_positions(self, key: Any) -> bool:
        if not isinstance(key, Traced):
            return self.measured and super().is_positions(key)
        node = key.node
        is_position = node.op == "across" and node.attr.name == "position" and node.dtype == I64
        return is_position and not (key.axis or key.mask)

    def require(self, x: Traced, low: int, high: int, what: str) -> None:
        self.requirements.append(Requirement(x.copy(), low, high, what, here()))

    def decide(self, condition: Traced) -> bool:
        if (count := len(self.branches)) >= _MAX_BRANCHES:
            raise Untraceable("it branches on the whole batch without end")
        usual = count // _SAME_ANSWERS % 2 == 1
        taken = self.answers[count] if count < len(self.answers) else usual
        self.branches.append(Branch(condition.node, taken, here()))
        return taken

    def mix(self, name: str) -> NoReturn:
        self.fault = self.fault or mixing(located(f"it takes a {name} over all of them", here()))
        super().mix(name)

    def meet_outside_values(self) -> NoReturn:
        cause = located("the model makes an array with its own value for each sample", here())
        self.fault = ModelError(
            f"{cause}, so it draws its own random numbers or depends on a sample's position; "
            "make each random quantity an input"
        )
        super().meet_outside_values()


def _in_company(name: str, own: Traced) -> Traced:
    """A reduction's value when other samples push it as far as it can go."""
    if name in ("count", "position", "prod"):
        return own
    rises = name not in ("all", "min")
    if own.dtype == BOOL:
        return tnp.full_like(own, rises)
    if own.dtype.kind == "f":
        return own + (_FAR if rises else -_FAR)
    limits = np.iinfo(own.dtype)
    return tnp.full_like(own, min(limits.max, _FAR) if rises else max(limits.min, -_FAR))


def outputs_on_path(
    roots: Sequence[Node],
    branches: Sequence[Branch],
    names: Mapping[Node, Any],
    inputs: Mapping[Any, Host],
) -> tuple[Host, Host]:
    """One trace's outputs (sample, element), and the samples whose batch could go that way."""
    rows = len(next(iter(inputs.values())))
    code, values = freeze([*roots, *(branch.condition for branch in branches)], names)

    def evaluated(alone: bool) -> list[Host]:
        def replace(step: Step, args: list[Node]) -> Node | None:
            if step.op in ("param", "table"):
                return Node(step.op, step.dtype, value=values[step.attr])
            if step.op != "across":
                return None
            own = Traced(args[0], (step.size,))
            return (own if alone else _in_company(step.attr.name, own)).node

        results = evaluator(*freeze(thaw(code, replace)))(inputs)
        return [np.broadcast_to(x, (rows, x.shape[1])) for x in results]

    alone, accompanied = evaluated(True), evaluated(False)
    taken = np.array([branch.taken for branch in branches])
    ways = [np.hstack(results[len(roots) :]) == taken for results in (alone, accompanied)]
    return np.hstack(alone[: len(roots)], dtype=float), (ways[0] | ways[1]).all(axis=1)


def disagree(paths: Sequence[tuple[Host, Host]]) -> bool:
    """Whether some sample's outputs, from `outputs_on_path`, depend on the way its batch goes.

    A solver that iterates until all have converged moves each by far less than their spread.
    """
    outputs = np.stack([np.where(possible[:, None], y, np.nan) for y, possible in paths])
    seen = np.ma.masked_invalid(outputs)
    spread, size = seen.std(axis=(0, 1)).filled(0), abs(seen).max(axis=(0, 1)).filled(0)
    return bool((np.ma.ptp(seen, axis=0).filled(0) > 1e-3 * spread + 1e-6 * size).any())
