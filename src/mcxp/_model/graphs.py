"""A model's graphs at every point of its sweep, joined into one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._fusion import (
    Array,
    Node,
    Step,
    Traced,
    Untraceable,
    kernel,
    thaw,
)
from .._stats.moments import Output
from .model import Model
from .recording import Graph, record_at, record_first, same_bytes

_MAX_JOINED_STEPS = 10**5


@dataclass(frozen=True)
class TracedModel:
    """A model's graph at each point of its sweep."""

    graphs: list[Graph]

    @classmethod
    def of(cls, model: Model, draws: Mapping[str, Traced]) -> TracedModel:
        first = record_first(model, draws)
        graphs = [first]
        for point in range(1, model.points):
            graph = record_at(model, draws, point)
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
            same_bytes(g.values[step.attr], first.values[step.attr])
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
        if all(same_bytes(value, values[0]) for value in values[1:]):
            return Node(step.op, step.dtype, value=values[0])
        table = kernel.table(np.array(values, step.dtype))
        if step.op == "param":
            return kernel.lookup(table, point).node
        strides[table] = values[0].size
        return table

    return thaw(graphs[0].code, replace)
