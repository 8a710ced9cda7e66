"""Trace a statistic for rows that pass by once, in an order that nobody keeps.

A summand may then compare a row with a function of all the rows, as y[y > np.quantile(y, p)] does.
That function is one of the leaf's *thresholds*, which must be guessed before the rows come.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._fusion import (
    F64,
    Code,
    Host,
    Node,
    Step,
    Traced,
    Untraceable,
    evaluator,
    freeze,
    record,
    thaw,
)
from .._fusion.graph import cast
from .._fusion.storage import vector
from .._stats.outputs import Output
from .formula import Leaf, inputs_of
from .function import Statistic
from .separation import separate
from .tracing import ColumnType, Rows, Table, trace

_LENGTH = 1009


class Graph(NamedTuple):
    code: Code
    values: list[Any]

    def on_host(self, inputs: Mapping[Any, Host]) -> list[Host]:
        """Its outputs (row or 1, element)."""
        return evaluator(self.code, self.values)(inputs)

    def traced(self, inputs: Mapping[Any, Traced]) -> Traced:
        """Its one flat output."""

        def bind(step: Step, _: list[Node]) -> Node | None:
            if step.op == "input":
                return cast(inputs[step.attr].node, step.dtype)
            return _with_value(step, self.values)

        (node,) = thaw(self.code, bind)
        return Traced(node, (node.size,))


class Stream(NamedTuple):
    """A leaf: the sum of ``summand`` over the rows or, with ``q``, its quantile.

    The summand's inputs are ("column", k), ("centre", k) and ("threshold", k). ``thresholds`` makes
    the last from earlier leaves and centres. A ``selected`` quantile skips the summand's NaNs.
    """

    summand: Graph
    thresholds: Graph | None
    q: float | None
    selected: bool

    @property
    def size(self) -> int:
        return self.summand.code.results[0].size

    @property
    def constant(self) -> bool:
        return not inputs_of(self.summand.code, "column")

    @property
    def threshold_sizes(self) -> list[int]:
        return [step.size for step in self.thresholds.code.results] if self.thresholds else []


class Streamed(NamedTuple):
    """``formula`` gives the outputs from the leaves and their centres.

    ``linear`` marks the outputs' values whose errors need slopes. Each of the others is a function
    of one quantile alone, and takes its interval from that one's.
    """

    leaves: list[Stream]
    outputs: tuple[Output, ...]
    formula: Graph
    linear: Host


class _PassingRows(Rows):
    def leaf(self, node: Node, q: float | None = None) -> Traced:
        leaf = Leaf(self.table, *freeze([cast(node, F64)]), q)
        k, _ = self.leaves.setdefault((leaf.summand, q), (len(self.leaves), leaf))
        return Traced(Node("input", F64, attr=("leaf", k), size=node.size), (node.size,))

    def reduce(self, name: str, x: Traced, **options: Any) -> Traced:
        if name in ("min", "max") or options.get("q") in (0, 1):
            raise Untraceable(
                "it takes a minimum or maximum, which keeps changing as n grows; take a far "
                "quantile, such as np.quantile(y, 0.9999)"
            )
        if name == "quantile" and x.mask is not None:
            gaps = vector(np.full(1, np.nan))
            x = Traced(
                Node("where", F64, (x.mask, cast(x.node, F64), gaps)), x.dims, x.batch, x.axis
            )
        # Totals stay floats, even of Booleans, since their slopes are needed.
        return super().reduce(name, x.astype(F64), **options)

    def _sum(self, node: Node) -> Traced:
        if (plain := _separable(node)) is None:
            return self.leaf(node)
        return super()._sum(plain)


def _separable(node: Node) -> Node | None:
    """`node`, if it splits into plain sums. The attempt must not end the recording."""
    try:
        record(lambda: separate(node))
    except Untraceable:
        return None
    return node


def streamed(statistic: Statistic, columns: Sequence[ColumnType]) -> Streamed:
    """Raises `Untraceable`."""
    formula = trace(statistic, [Table(columns, _LENGTH, [10**9])], _PassingRows)
    nodes = thaw(formula.code, lambda step, _: _with_value(step, formula.values))
    graph = Graph(*freeze(nodes[: len(formula.outputs)]))
    leaves = [_stream(leaf) for leaf in formula.leaves]
    return Streamed(leaves, formula.outputs, graph, ~_of_one_quantile(leaves, graph))


def _of_one_quantile(leaves: list[Stream], formula: Graph) -> Host:
    simple = [leaf.q is not None and not leaf.thresholds for leaf in leaves]
    if not any(simple):
        return np.zeros(sum(step.size for step in formula.code.results), bool)
    # A NaN shows which values each element of a leaf reaches.
    owner = np.repeat(np.arange(len(leaves)), [leaf.size for leaf in leaves])
    ordinary = 1 + np.arange(len(owner)) / 7
    probes = np.where(np.eye(len(owner), dtype=bool), np.nan, ordinary)
    inputs = {("leaf", k): probes[:, owner == k] for k in range(len(leaves))}
    inputs |= {("centre", k): ordinary[None, owner == k] for k in range(len(leaves))}
    found = [np.broadcast_to(x, (len(owner), x.shape[1])) for x in formula.on_host(inputs)]
    reached = np.isnan(np.concatenate(found, axis=1))
    reached[[leaves[k].constant for k in owner]] = False
    return (reached.sum(axis=0) == 1) & np.array(simple)[owner[reached.argmax(axis=0)]]


def _with_value(step: Step, values: list[Any]) -> Node | None:
    is_value = step.op in ("param", "table")
    return Node(step.op, step.dtype, value=values[step.attr]) if is_value else None


def _stream(leaf: Leaf) -> Stream:
    """Cut the summand wherever a function of earlier leaves alone meets a row."""
    by_row: set[Node] = set()
    by_leaf: set[Node] = set()
    cuts: dict[Node, Node] = {}

    def threshold(node: Node) -> Node:
        if node not in cuts:
            cuts[node] = Node("input", F64, attr=("threshold", len(cuts)), size=node.size)
        return cast(cuts[node], node.dtype)

    def rebuild(step: Step, args: list[Node]) -> Node:
        kind = step.attr[0] if step.op == "input" else None
        if rowwise := kind == "column" or any(arg in by_row for arg in args):
            args = [threshold(arg) if arg in by_leaf else arg for arg in args]
        node = _with_value(step, leaf.values)
        node = node or Node(step.op, step.dtype, args, step.attr, step.size)
        if rowwise:
            by_row.add(node)
        elif kind == "leaf" or any(arg in by_leaf for arg in args):
            by_leaf.add(node)
        return node

    (root,) = thaw(leaf.code, rebuild)
    if root in by_leaf:
        raise Untraceable("it adds up a function of all the rows once for each")
    gaps = root.op == "where" and root.args[2].op == "param" and np.isnan(root.args[2].value)
    thresholds = Graph(*freeze([cast(node, F64) for node in cuts])) if cuts else None
    return Stream(Graph(*freeze([root])), thresholds, leaf.q, bool(gaps))
