"""Record a model at one point of its sweep, and refuse one that does not treat samples alone."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._checks import ModelError
from .._fusion import (
    BOOL,
    Code,
    Host,
    Node,
    Step,
    Traced,
    Untraceable,
    freeze,
    private,
    record,
    tnp,
)
from .._fusion.batch import out_of_range
from .._fusion.bounds import Bounds
from .._fusion.closure import generator_states
from .._fusion.storage import vector
from .._fusion.tracing import Raised, located
from .._random.distributions import Bernoulli
from .._stats.outputs import Output
from . import scipy_calls
from .across import LONGEST, Samples, disagree, mixing, outputs_on_path
from .model import Model
from .trial_inputs import trial_inputs

__all__ = ["OWN_RANDOMNESS", "Graph", "mixing", "record_at", "record_first", "same_bytes"]

_LENGTHS = (61, 67)  # of the traced batches; a sound model's graph is the same for both
_MAX_LENGTHS, _MAX_PATHS, _MAX_PATH_STEPS = 12, 8, 5000  # that are tried
_MAX_VALUES = 2**22  # in the inputs of a long batch

OWN_RANDOMNESS = (
    "the model draws its own random numbers, or changes between calls, so no seed could repeat "
    "the run; make each random quantity an input, such as mcxp.Normal(0, 1)"
)

scipy_calls.install()


class Graph(NamedTuple):
    """The model at one point, with its draws as inputs by name."""

    outputs: tuple[Output, ...]
    code: Code
    values: list[Any]

    def same_as(self, other: Graph) -> bool:
        return self[:2] == other[:2] and all(map(same_bytes, self.values, other.values))


def same_bytes(a: Host, b: Host) -> bool:
    return a.tobytes() == b.tobytes()


class _Trace(NamedTuple):
    """One call of the model. It gave a graph, with these outputs' nodes, or a reason for none."""

    batch: Samples
    graph: Graph | Untraceable
    roots: Sequence[Node] = ()


@dataclass(frozen=True)
class _Recorder:
    model: Model
    draws: Mapping[Any, Traced]
    point: int

    @property
    def names(self) -> dict[Node, Any]:
        return {x.node: name for name, x in self.draws.items()}

    def graph(self, length: int) -> Graph:
        """The graph, if it holds for every batch."""
        first = self.trace(length)
        if first.batch.branches:
            self.follow_branches(first)
        if isinstance(first.graph, Untraceable):
            if first.batch.averaged is not None:
                raise first.batch.averaged.refusal()
            raise first.graph
        if first.batch.measured or first.batch.turning_points:
            self.try_other_lengths(first.batch, first.graph)
        return first.graph

    def trace(self, length: int, answers: Sequence[bool] = (), copied: bool = True) -> _Trace:
        batch, names = Samples(length, answers), self.names
        inputs = {name: Traced(x.node, (1, *x.dims), batch) for name, x in self.draws.items()}

        def call() -> dict[Any, Traced]:
            results = (_private(self.model) if copied else self.model).call(inputs, self.point)
            return {name: _output(y, batch, len(results)) for name, y in results.items()}

        try:
            results = record(call, batch.decide)
            roots = _guarded(list(results.values()), batch)
        except Untraceable as reason:
            if batch.fault is not None:
                raise batch.fault from None
            if copied and isinstance(reason, Raised):  # it may have tripped over a stand-in
                plain = self.trace(length, answers, copied=False)
                return plain if isinstance(plain.graph, Graph) else _Trace(batch, reason)
            return _Trace(batch, reason)
        code, values = freeze(roots, names)
        reduced = [y.dims for y in results.values() if y.batch is None]
        random = self.checked_steps(code, reduced)
        if reduced or any(y.axis for y in results.values()):
            return _Trace(batch, Untraceable("its output does not have a row for each sample"))
        outputs = tuple(
            Output(name, y.dims[1:], y.dtype == BOOL, constant=not random[i])
            for (name, y), i in zip(results.items(), code.outputs, strict=True)
        )
        return _Trace(batch, Graph(outputs, code, values), roots)

    def checked_steps(self, code: Code, reduced: list[tuple[int, ...]]) -> list[bool]:
        """Refuse what must not reach an output. Returns whether each step depends on a draw."""
        random: list[bool] = []
        for step in code.steps:
            random.append(step.op == "input" or any(random[i] for i in step.args))
            if step.op == "across":
                hint = "".join(
                    f". It returned the shape {shape}, not one row for each sample; mcxp takes "
                    "the mean itself"
                    for shape in reduced[:1]
                )
                raise ModelError(f"{step.attr.refusal()}{hint}")
            if step.op == "invert" and step.dtype != BOOL:
                _refuse_inverted_bernoulli(self.model, code, step)
        return random

    def follow_branches(self, first: _Trace) -> NoReturn:
        """A model that branches on its whole batch is called, unless the way it goes matters."""
        traces, tried, steps = [first], 1, 0
        for trace in traces:  # grows as it goes
            taken = [branch.taken for branch in trace.batch.branches]
            for k in range(len(trace.batch.answers), len(taken)):
                steps += len(trace.graph.code.steps) if isinstance(trace.graph, Graph) else 0
                if tried == 1 or (tried < _MAX_PATHS and steps < _MAX_PATH_STEPS):
                    traces.append(self.trace(first.batch.length, [*taken[:k], not taken[k]]))
                    tried += 1
        site = first.batch.branches[0].site
        whole = [t for t in traces if isinstance(t.graph, Graph) and t.batch.branches]
        if len(whole) > 1 and len({sum(root.size for root in t.roots) for t in whole}) == 1:
            inputs, names = trial_inputs(self.model, self.point), self.names
            if disagree([outputs_on_path(t.roots, t.batch.branches, names, inputs) for t in whole]):
                raise mixing(
                    located("it branches on all of them together", site)
                    + ", where np.where(condition, a, b) would branch for each"
                )
        raise Untraceable(
            "it branches on the whole batch",
            "use np.where with no test, and loop a fixed number of times",
            site,
        )

    def try_other_lengths(self, batch: Samples, graph: Graph) -> None:
        """Check a model that compared or used the number of samples."""
        elements = sum(math.prod(x.dims) for x in self.draws.values())
        longest = max(_LENGTHS[1], min(LONGEST, _MAX_VALUES // elements))
        lengths = sorted(batch.turning_points) + [2, longest] * batch.measured
        reason, site = None, batch.measured_at
        for count, length in enumerate(lengths):  # grows as it goes
            if count == _MAX_LENGTHS:
                reason = Untraceable("it compares the number of samples with many numbers")
                break
            other = self.trace(length)
            if isinstance(other.graph, Untraceable):
                reason = other.graph
            elif other.batch.branches:
                self.follow_branches(other)
            elif not graph.same_as(other.graph):
                again = self.trace(batch.length).graph
                if isinstance(again, Graph) and not graph.same_as(again):
                    raise ModelError(OWN_RANDOMNESS)
                raise mixing(located("its result depends on how many there are in a batch", site))
            lengths += sorted(other.batch.turning_points - {batch.length, *lengths})
            batch.measured |= other.batch.measured
        if batch.measured:
            reason = Untraceable(
                "it uses the number of samples as a Python number",
                "make arrays with np.zeros_like(x), or pass len(x) straight to np.zeros",
                site,
            )
        if reason is not None:
            raise reason


def _private(model: Model) -> Model:
    def function(*args: Any, **named: Any) -> Any:
        named = {name: private(x) for name, x in named.items()}
        return private(model.function)(*map(private, args), **named)

    return replace(model, function=function)


def _output(y: Any, batch: Samples, count: int) -> Traced:
    if isinstance(y, int | float | np.generic) and not isinstance(y, str) and count > 1:
        return Traced(vector(np.asarray(y)), (1,), batch)
    if not isinstance(y, Traced):
        raise Untraceable("its output is not computed from its inputs by array operations")
    if y.mask is not None:
        batch.fault = ModelError(
            "the model returns a selection of its samples, as x[x > 2] is, but must return one "
            "row for each. To count the others as 0, return np.where(x > 2, x, 0); for the mean "
            "of the selection, return x and pass statistic=lambda y: y[y > 2].mean()"
        )
        raise Untraceable("it returns a selection of samples")
    return y.like(y.node)


def _guarded(outputs: list[Traced], batch: Samples) -> list[Node]:
    """The outputs, made NaN for a sample on which NumPy would have raised.

    Booleans and integers have no NaN, so for them it must be shown that there is no such sample.
    """
    if not batch.requirements:
        return [y.node for y in outputs]
    if any(y.dtype.kind != "f" for y in outputs):
        bounds = Bounds()
        for value, low, high, what, site in batch.requirements:
            if not bounds.within(value.node, low, high):
                raise out_of_range(what, site)
    met = batch.requirements[0].met()
    for requirement in batch.requirements[1:]:
        met = met & requirement.met()
    return [(tnp.where(met, y, np.nan) if y.dtype.kind == "f" else y).node for y in outputs]


def _refuse_inverted_bernoulli(model: Model, code: Code, step: Step) -> None:
    while step.op in ("invert", "gather", "bitwise_and", "bitwise_or", "bitwise_xor", "cast"):
        step = code.steps[step.args[0]]
    if step.op == "input" and isinstance(model.random.get(step.attr), Bernoulli):
        raise ModelError(
            f"the model applies ~ to {step.attr!r}, which is the integer 0 or 1, so that gives "
            f"-1 or -2; write ({step.attr} == 0)"
        )


def record_first(model: Model, draws: Mapping[Any, Traced]) -> Graph:
    """The graph at the first point, which must not change between calls or with the batch."""
    recorder = _Recorder(model, draws, 0)
    states = generator_states(model.function, model.constants.values())
    try:
        first = recorder.graph(_LENGTHS[0])
    except Untraceable:
        if model.points > 1:  # at the first point, a factor of 0 may hide what it mixes
            _Recorder(model, draws, model.points - 1).graph(_LENGTHS[0])
        raise
    second = recorder.trace(_LENGTHS[1]).graph
    if isinstance(second, Untraceable):
        raise second
    drew = bool(states) and states != generator_states(model.function, model.constants.values())
    if drew or not first.same_as(second):
        raise ModelError(OWN_RANDOMNESS)
    return first


def record_at(model: Model, draws: Mapping[Any, Traced], point: int) -> Graph:
    return _Recorder(model, draws, point).graph(_LENGTHS[0])
