"""Trace a model at every point of its sweep, into one graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._fusion import (
    BOOL,
    Array,
    Batch,
    Code,
    Node,
    Step,
    Traced,
    Untraceable,
    freeze,
    kernel,
    record,
    thaw,
)
from .._fusion.storage import vector
from .._random.distributions import Bernoulli
from .._stats.moments import Output
from .model import Model, ModelError

_LENGTHS = (61, 67)  # of the traced batches; a sound model's graph is the same for both
_MAX_JOINED_STEPS = 10**5

OWN_RANDOMNESS = (
    "the model draws its own random numbers, or changes between calls, so no seed could repeat "
    "the run; make each random quantity an input, such as mcxp.Normal(0, 1)"
)


def mixing(how: str) -> ModelError:
    return ModelError(
        f"the model mixes samples: {how}. Each row of an input is one sample and must be treated "
        "alone; use element-wise functions (np.maximum, not np.max) or reduce along axis=1"
    )


class _Samples(Batch):
    fault: ModelError | None = None

    def reduce(self, name: str, x: Array, **options: Any) -> Array:
        # These serve in `if` and `while`, where they do no harm. They must not reach an output.
        if name in ("any", "all", "min", "max") or (name == "sum" and x.dtype.kind != "f"):
            return Traced(Node("input", x.dtype, attr=("across", name), size=x.node.size), x.dims)
        self.mix("sum or mean" if name == "sum" else name)

    def mix(self, name: str) -> NoReturn:
        self.fault = mixing(f"it takes a {name} over all of them")
        super().mix(name)

    def meet_outside_values(self) -> NoReturn:
        self.fault = ModelError(
            "the model makes an array with its own value for each sample, so it draws its own "
            "random numbers or depends on a sample's position; make each random quantity an input"
        )
        super().meet_outside_values()


class Graph(NamedTuple):
    """The model at one point, with its draws as inputs by name."""

    outputs: tuple[Output, ...]
    code: Code
    values: list[Any]

    def same_as(self, other: Graph) -> bool:
        return self[:2] == other[:2] and all(map(_equal, self.values, other.values))


def _equal(a: Array, b: Array) -> bool:
    return a.tobytes() == b.tobytes()


def _trace_point(
    model: Model, draws: Mapping[str, Traced], point: int, length: int
) -> tuple[Graph, bool]:
    """The graph, and whether the model read the batch's length."""
    batch = _Samples(length)
    nodes = {name: x.node for name, x in draws.items()}
    inputs = {name: Traced(nodes[name], (1, *x.dims), batch) for name, x in draws.items()}
    try:
        results = record(lambda: model.call(inputs, point))
    except Untraceable:
        if batch.fault is not None:
            raise batch.fault from None
        raise
    outputs, roots = [], []
    for name, y in results.items():
        if isinstance(y, int | float | np.generic) and not isinstance(y, str) and len(results) > 1:
            y = Traced(vector(np.asarray(y)), (1,), batch)
        if not isinstance(y, Traced):
            raise Untraceable("its output is not computed from its inputs by array operations")
        outputs.append(Output(name, y.dims[1:], y.dtype == BOOL))
        roots.append(y.node)
        if y.batch is batch and (y.axis or y.mask is not None):
            raise Untraceable("its output does not have a row for each sample")
    code, values = freeze(roots, {node: name for name, node in nodes.items()})
    random: list[bool] = []
    for step in code.steps:
        random.append(step.op == "input" or any(random[i] for i in step.args))
        if step.op == "input" and step.attr not in draws:
            raise mixing(f"its output uses the {step.attr[1]} over all of them")
        if step.op == "invert" and step.dtype != BOOL:
            _refuse_inverted_bernoulli(model, code, step)
    outputs = [
        o._replace(constant=not random[i]) for o, i in zip(outputs, code.outputs, strict=True)
    ]
    return Graph(tuple(outputs), code, values), batch.measured


def _refuse_inverted_bernoulli(model: Model, code: Code, step: Step) -> None:
    while step.op in ("invert", "gather", "bitwise_and", "bitwise_or", "bitwise_xor", "cast"):
        step = code.steps[step.args[0]]
    if step.op == "input" and isinstance(model.random[step.attr], Bernoulli):
        raise ModelError(
            f"the model applies ~ to {step.attr!r}, which is the integer 0 or 1, so that gives "
            f"-1 or -2; write ({step.attr} == 0)"
        )


@dataclass(frozen=True)
class TracedModel:
    """A model's graph at each point of its sweep."""

    graphs: list[Graph]

    @classmethod
    def of(cls, model: Model, draws: Mapping[str, Traced]) -> TracedModel:
        first, measured = _trace_point(model, draws, 0, _LENGTHS[0])
        if not first.same_as(_trace_point(model, draws, 0, _LENGTHS[1])[0]):
            if measured and first.same_as(_trace_point(model, draws, 0, _LENGTHS[0])[0]):
                raise mixing("its result depends on how many there are in a batch")
            raise ModelError(OWN_RANDOMNESS)
        graphs = [first]
        for point in range(1, model.points):
            graph, _ = _trace_point(model, draws, point, _LENGTHS[0])
            # Sharing equal code keeps a long sweep small.
            graphs.append(graph._replace(code=first.code) if graph.code == first.code else graph)
        traced = cls(graphs)
        if any([o[:3] for o in g.outputs] != [o[:3] for o in first.outputs] for g in graphs):
            raise Untraceable("its outputs differ between points of the sweep")
        if not traced.uniform and sum(len(g.code.steps) for g in graphs) > _MAX_JOINED_STEPS:
            raise Untraceable("its steps differ between the points of a long sweep")
        return traced

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(
            output._replace(constant=all(g.outputs[k].constant for g in self.graphs))
            for k, output in enumerate(self.graphs[0].outputs)
        )

    @property
    def uniform(self) -> bool:
        """Whether the points differ only in their numbers, so that one loop serves them all."""
        first = self.graphs[0]
        tables = [step.attr for step in first.code.steps if step.op == "table"]
        return all(
            g.code is first.code and all(g.values[k].size == first.values[k].size for k in tables)
            for g in self.graphs
        ) and all(
            _equal(g.values[step.attr], first.values[step.attr])
            for user in first.code.steps
            if user.op == "matmul" or (user.op == "lookup" and user.dtype.kind != "f")
            for step in [first.code.steps[user.args[user.op == "matmul"]]]
            for g in self.graphs
        )

    def at(self, draws: Mapping[str, Traced], point: Array) -> list[Array]:
        """The flat outputs of a `uniform` model at a traced point; None is the first."""
        return [Traced(node, (node.size,)) for node in _rebuild(self.graphs, draws, point)]

    def each(self, draws: Mapping[str, Traced]) -> list[list[Array]]:
        """The flat outputs at every point."""
        return [TracedModel([graph]).at(draws, None) for graph in self.graphs]


def _rebuild(graphs: list[Graph], draws: Mapping[str, Traced], point: Array) -> list[Node]:
    """The graphs as one, in which a number that differs between them is looked up by `point`."""
    strides: dict[Node, int] = {}

    def replace(step: Step, args: list[Node]) -> Node | None:
        if step.op == "input":
            return draws[step.attr].node
        if step.op == "lookup" and args[0] in strides:
            index = Traced(args[1], (step.size,)) + point * strides[args[0]]
            return kernel.lookup(args[0], index).node
        if step.op not in ("param", "table"):
            return None
        values = [graph.values[step.attr] for graph in graphs]
        if all(_equal(value, values[0]) for value in values[1:]):
            return Node(step.op, step.dtype, value=values[0])
        table = kernel.table(np.array(values, step.dtype))
        if step.op == "param":
            return kernel.lookup(table, point).node
        strides[table] = values[0].size
        return table

    return thaw(graphs[0].code, replace)
