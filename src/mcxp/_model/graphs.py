"""A model's graphs at every point of its sweep, joined into one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .._fusion import BOOL, Code, Node, Step, Traced, Untraceable, kernel, thaw
from .._fusion.roll import rolled_size
from .._random.distributions import Bernoulli
from .._stats.outputs import Output
from .inputs import Key
from .model import Model
from .recording import Graph, record_at, same_bytes

_MAX_STEPS = 8000  # that no loop holds; beyond it, calling the model is the faster way
_MAX_UNLIKE_POINTS = 128  # each is compiled, which costs as much as calling it on 10**5 samples
_UNLIKE = "its steps differ between the points of a long sweep"
_KEEPS_BINARY = (
    "cast", "gather", "concat", "multiply", "minimum", "maximum", "bitwise_and", "bitwise_or",
    "bitwise_xor",
)  # fmt: skip


def record_sweep(model: Model, draws: Mapping[Any, Traced], first: Graph) -> list[Graph]:
    """The graph at each point."""
    graphs = [first]
    for point in range(1, model.points):
        graphs.append(sharing_code([first, record_at(model, draws, point)])[1])
        if graphs[-1].code is not first.code and model.points > _MAX_UNLIKE_POINTS:
            raise Untraceable(_UNLIKE)
    if any([o[:3] for o in g.outputs] != [o[:3] for o in first.outputs] for g in graphs):
        raise Untraceable("its outputs differ between points of the sweep")
    if not _fit(graphs[:1]):
        raise Untraceable(f"it has more than {_MAX_STEPS:,} operations that do not repeat")
    if not uniform(graphs) and (len(graphs) > _MAX_UNLIKE_POINTS or not _fit(graphs)):
        raise Untraceable(_UNLIKE)
    return graphs


def _fit(graphs: Sequence[Graph]) -> bool:
    """Whether one kernel can hold all of `graphs`."""
    if sum(len(g.code.steps) for g in graphs) <= _MAX_STEPS:
        return True
    return all(size <= _MAX_STEPS for size in accumulate(rolled_size(g.code) for g in graphs))


def sharing_code(graphs: Sequence[Graph]) -> list[Graph]:
    code = graphs[0].code
    return [g._replace(code=code) if g.code is not code and g.code == code else g for g in graphs]


def outputs_of(model: Model, graphs: Sequence[Graph]) -> tuple[Output, ...]:
    """The outputs, with what holds of them at every point."""
    return tuple(
        output._replace(
            constant=all(g.outputs[k].constant for g in graphs),
            binary=all(_is_binary(model, g, g.code.outputs[k]) for g in graphs),
        )
        for k, output in enumerate(graphs[0].outputs)
    )


def _is_binary(model: Model, graph: Graph, root: int) -> bool:
    """Whether a step can only be 0 or 1."""
    steps, waiting, seen = graph.code.steps, [root], set()
    while waiting:
        step = steps[k := waiting.pop()]
        if step.dtype == BOOL or k in seen:
            continue
        seen.add(k)
        one_less = step.op == "subtract" and _number(graph, step.args[0]) == 1
        if step.op == "where" or one_less:
            waiting += step.args[1:]
        elif step.op in _KEEPS_BINARY or (step.op == "reduce" and step.attr[0] in _KEEPS_BINARY):
            waiting += step.args[:1] if step.op == "gather" else step.args
        elif step.op == "input":
            if not isinstance(model.random.get(step.attr), Bernoulli):
                return False
        elif _number(graph, k) not in (0, 1):
            return False
    return True


def _number(graph: Graph, k: int) -> Any:
    step = graph.code.steps[k]
    return graph.values[step.attr] if step.op == "param" else None


def uniform(graphs: Sequence[Graph]) -> bool:
    """Whether the points differ only in their numbers, so that one loop serves them all."""
    first, steps = graphs[0], graphs[0].code.steps
    if len(graphs) == 1 or any(g.code is not first.code for g in graphs):
        return len(graphs) == 1
    tables = [step.attr for step in steps if step.op == "table"]
    # Matrices, and tables of positions, cannot be looked up by point.
    matrices = [steps[step.args[1]].attr for step in steps if step.op == "matmul"]
    positions = [steps[s.args[0]].attr for s in steps if s.op == "lookup" and s.dtype.kind != "f"]
    return all(
        all(g.values[k].size == first.values[k].size for k in tables)
        and all(same_bytes(g.values[k], first.values[k]) for k in matrices + positions)
        for g in graphs
    )


def joined(
    graphs: Sequence[Graph], draws: Mapping[Key, Traced], point: Traced | int = 0
) -> list[Traced]:
    """The flat outputs of `uniform` graphs. A number that differs is looked up by `point`."""
    code: Code = graphs[0].code
    strides: dict[Node, int] = {}

    def replace(step: Step, args: list[Node]) -> Node | None:
        if step.op == "input":
            return draws[step.attr].node
        if step.op == "lookup" and args[0] in strides:
            index = Traced(args[1], (step.size,)) + point * strides[args[0]]
            return kernel.lookup(args[0], index, step.attr or 0).node
        if step.op not in ("param", "table"):
            return None
        if len(graphs) == 1:
            return Node(step.op, step.dtype, value=graphs[0].values[step.attr])
        values = [graph.values[step.attr] for graph in graphs]
        if all(same_bytes(value, values[0]) for value in values[1:]):
            return Node(step.op, step.dtype, value=values[0])
        table = kernel.table(np.array(values, step.dtype))
        if step.op == "param":
            return kernel.lookup(table, point).node
        strides[table] = values[0].size
        return table

    return [Traced(node, (node.size,)) for node in thaw(code, replace)]
