"""How near a traced model comes to its event: the `a - b` behind an output `a > b`.

A margin rises towards the event, which begins near 0. It only guides a search, so it may be rough.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._fusion import BOOL, F64, Node, Step, Traced, freeze, thaw, tnp
from ..._model.prepared import Prepared
from ..._model.recording import Graph

_SIGNS = {"greater": 1, "greater_equal": 1, "less": -1, "less_equal": -1}
_BOTH = ("bitwise_and", "logical_and", "multiply")
_EITHER = ("bitwise_or", "logical_or", "add")


def with_margins(prepared: Prepared) -> Prepared:
    """The model whose outputs are margins, or 0 where its graph shows none."""
    outputs = tuple(o._replace(boolean=False, binary=False) for o in prepared.outputs)
    graphs = [_margins(graph)._replace(outputs=outputs) for graph in prepared.graphs]
    return replace(prepared, outputs=outputs, graphs=graphs)


def _margins(graph: Graph) -> Graph:
    margins: dict[Node, Traced] = {}

    def rebuilt(step: Step, args: list[Node]) -> Node:
        if step.op in ("param", "table"):
            return Node(step.op, step.dtype, value=graph.values[step.attr])
        node = Node(step.op, step.dtype, args, step.attr, step.size)
        if (margin := _margin(node, [margins.get(arg) for arg in args])) is not None:
            margins[node] = margin
        return node

    roots = thaw(graph.code, rebuilt)
    found = [margins[x] + 0 * _number(x) if x in margins else 0 * _number(x) for x in roots]
    return Graph(graph.outputs, *freeze([y.node for y in found]))


def _number(node: Node) -> Traced:
    return Traced(node, (node.size,)).astype(F64)


def _margin(node: Node, known: list[Traced | None]) -> Traced | None:
    """For a Boolean to hold or a number to leave 0, given the margins of its operands."""
    op, args, given = node.op, node.args, [x for x in known if x is not None]
    if op in _SIGNS:
        return _SIGNS[op] * (_number(args[0]) - _number(args[1]))
    if op in ("equal", "not_equal") and args[0].dtype != BOOL:
        distance = abs(_number(args[0]) - _number(args[1]))
        return -distance if op == "equal" else distance
    if op in ("at_least", "at_most") and not given:
        return (1 if op == "at_least" else -1) * (_number(args[0]) - _number(args[1]))
    if not given:
        return None
    if op in ("invert", "logical_not"):
        return -given[0]
    if op in _BOTH or op in _EITHER:
        return (
            given[0] if len(given) == 1 else (tnp.minimum if op in _BOTH else tnp.maximum)(*given)
        )
    if op == "where" and known[0] is not None:
        return -known[0] if _fixed(args[1]) and not _fixed(args[2]) else known[0]
    if op == "reduce" and (node.attr[0] in _BOTH or node.attr[0] in _EITHER):
        segments = (given[0] + np.zeros(args[0].size)).reshape(-1, node.attr[1])
        if node.attr[0] in _BOTH:  # every shortfall counts, so that all are worked on at once
            return tnp.minimum(segments, 0).sum(axis=1)
        return segments.max(axis=1)
    if op == "gather" and known[0] is not None and known[0].node.size == args[0].size:
        return _number(Node(op, F64, [known[0].node, args[1]], node.attr, node.size))
    return given[0] if op in ("cast", "negative", "divide", "at_most", "at_least") else None


def _fixed(node: Node) -> bool:
    return node.op in ("param", "const")
