"""Trace a statistic for rows that are kept, so that they can be sorted and looked at."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._fusion import (
    BOOL,
    F64,
    Array,
    Host,
    Node,
    Step,
    Traced,
    Untraceable,
    evaluator,
    freeze,
    thaw,
    tnp,
)
from .._fusion.graph import cast
from .._fusion.storage import concat, gather, same_expression, vector
from .counted import Rank
from .formula import Leaf, inputs_of
from .separation import separate
from .tracing import Rows
from .windows import Cut, Quantile, Sides

T = TypeVar("T")

_MOST_CUTS, _MOST_QUANTILES = 4, 64  # in one sum; of one array's columns
_KEPT = 1e-8  # the least share of its terms' size that an expanded sum must keep
#: Of ``value op quantile``: whether its `Cut` is inclusive, and whether it is that cut's opposite.
_COMPARISONS = {
    "less": (False, False), "less_equal": (True, False),
    "greater": (True, True), "greater_equal": (False, True),
}  # fmt: skip
_LARGER, _SMALLER = ("maximum", "at_least"), ("minimum", "at_most")


class _Comparison(NamedTuple):
    leaf: int
    inclusive: bool
    value: tuple[Any, ...]  # its `Leaf.summand`


def _number(x: float, dtype: Any = F64) -> Node:
    return vector(np.full(1, x, dtype))


def _joined(nodes: Sequence[Node]) -> Node:
    return concat([cast(node, F64) for node in nodes])


def _symmetric(node: Node) -> tuple[Host, Host] | None:
    """For products of a row's elements, as in X.T @ X: the distinct ones, and each one's place."""
    if node.op != "multiply" or any(x.op != "gather" or x.size != node.size for x in node.args):
        return None
    (a, i), (b, j) = (x.args for x in node.args)
    code, values = freeze([i, j])
    if not same_expression(a, b) or any(step.op == "input" for step in code.steps):
        return None
    pairs = np.sort(np.concatenate(evaluator(code, values)({})), axis=0)
    _, distinct, place = np.unique(pairs[0] * a.size + pairs[1], True, True)
    return distinct, place


class StoredRows(Rows):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.quantiles: dict[int, tuple[float, Node, Node]] = {}  # by leaf: q, key, selection

    @staticmethod
    def of(x: Traced, name: str) -> StoredRows:
        """The rows along which `x` lies, for an operation `name` that needs them all at hand."""
        if x.batch is None:
            raise Untraceable(f"it takes a {name} of totals")
        if not isinstance(x.batch, StoredRows):
            x.batch.mix(name)
        return x.batch

    def _of_rows(self, node: Node, rank: Rank | None = None) -> Leaf:
        leaf = Leaf(self.table, *freeze([cast(node, F64)]), None, rank)
        if inputs_of(leaf.code, "leaf"):
            raise Untraceable("it sorts or counts values that depend on all the rows")
        return leaf

    def look(self, function: Callable[..., T], x: Traced, *options: Any) -> T:
        """``function(values, *options)`` for the real values (row, element) of a traced array."""
        leaf, selected = (self._of_rows(node) for node in (x.node, x.mask or _number(1)))
        key = function, leaf.summand, selected.summand, options
        columns, seen = self.source.columns, self.source.seen
        if key not in seen:
            values = np.broadcast_to(leaf.rows(columns, {}), (len(columns[0]), leaf.size))
            if x.mask is not None:
                values = values[selected.rows(columns, {})[:, 0] != 0]
            seen[key] = function(values, *options)
        return seen[key]

    @staticmethod
    def _kept(x: Traced) -> Node:
        """Zero stands for the rows that were not selected."""
        if x.mask is None:
            return x.node
        return Node("where", x.dtype, (x.mask, x.node, _number(0, x.dtype)))

    def ranked(self, rank: Rank, operands: Sequence[Traced]) -> Traced:
        """A function of the sorted rows of 1-D arrays."""
        aligned = tnp.broadcast_arrays(*operands)
        if any(x.dims != (1,) or x.batch is not self for x in aligned):
            raise Untraceable("it ranks something else than columns of one sample")
        return self._add(self._of_rows(_joined([self._kept(x) for x in aligned]), rank))

    def reduce(self, name: str, x: Array, **options: Any) -> Array:
        if name == "sum" and (found := _symmetric(x.node)):
            sums = super().reduce(name, x.like(gather(x.node, found[0]), found[0].shape, 0))
            return Traced(gather(sums.node, found[1]), x.dims)
        if name not in ("quantile", "min", "max"):
            return super().reduce(name, x, **options)
        if x.node.size > _MOST_QUANTILES:
            raise Untraceable(f"it takes a {name} of more than {_MOST_QUANTILES} columns")
        q, kept, leaves = options.get("q", float(name == "max")), self._kept(x), []
        for key in (gather(kept, np.array([k])) for k in range(kept.size)):
            if x.mask is None:
                leaf = self.leaf(key, q)
            else:
                leaf = self._add(self._of_rows(_joined([key, x.mask]), Rank(Quantile, (q,))))
            self.quantiles[leaf.node.attr[1]] = q, key, x.mask or _number(1)
            leaves.append(leaf.node)
        return Traced(
            cast(concat(leaves), x.dtype if x.dtype.kind in "fb" else np.dtype(np.int64)), x.dims
        )

    def _sum(self, node: Node) -> Array:
        """A sum that compares rows with quantiles is a sum for each way that those come out."""
        comparisons: dict[_Comparison, Node] = {}
        decided: list[Node] = []
        while self.quantiles and len(decided) < 2 ** len(comparisons):
            decided.append(self._decided(node, comparisons, len(decided)))
            if len(comparisons) > _MOST_CUTS * (node.size == 1):
                raise Untraceable("it compares rows with too many quantiles in one sum")
        if not comparisons:
            return super()._sum(node)
        terms: list[tuple[int, Node, Any]] = []
        for case, summand in enumerate(decided):
            base, corrections = separate(summand)
            terms += [(case, rows, factor) for rows, factor in [(base, 1.0), *corrections]]
        cases, summands, factors = zip(*terms, strict=True)
        cuts, operands = [], list(summands)
        for comparison, value in comparisons.items():
            q, key, selected = self.quantiles[comparison.leaf]
            cuts.append(Cut(q, comparison.inclusive))
            operands += [value, key, selected]
        rank = Rank(Sides, (tuple(cuts), cases), len(cases))
        sums = self._add(self._of_rows(_joined(operands), rank))
        parts = [sums[k : k + 1] * factor for k, factor in enumerate(factors)]
        total = sum(parts[1:], parts[0])
        if inputs_of(freeze([node])[0], "leaf") - self.quantiles.keys():
            self.expect(abs(total) >= _KEPT * sum(map(abs, parts)), "its sums would lose digits")
        return total

    def _quantile(self, node: Node) -> int | None:
        """The number of the leaf that `node` is, if that is one of these rows' quantiles."""
        while node.op == "cast" and node.dtype.kind == "f":
            (node,) = node.args
        is_leaf = node.op == "input" and node.attr[0] == "leaf"
        return node.attr[1] if is_leaf and node.attr[1] in self.quantiles else None

    def _decided(self, node: Node, comparisons: dict[_Comparison, Node], case: int) -> Node:
        """`node` where comparison k comes out as bit k of `case`. New ones join `comparisons`."""
        code, values = freeze([node])

        def holds(value: Node, leaf: int, inclusive: bool) -> bool | None:
            own = Leaf(self.table, *freeze([cast(value, F64)]), None)
            if inputs_of(own.code, "leaf") or not inputs_of(own.code, "column"):
                return None
            comparisons.setdefault(key := _Comparison(leaf, inclusive, own.summand), value)
            return bool(case >> list(comparisons).index(key) & 1)

        def rebuild(step: Step, args: list[Node]) -> Node | None:
            if step.op in ("param", "table"):
                return Node(step.op, step.dtype, value=values[step.attr])
            operands = args[0].args if step.op == "absolute" and args[0].op == "subtract" else args
            leaves = [self._quantile(x) for x in operands]
            if len(leaves) != 2 or step.size > 1 or leaves == [None, None]:
                return None
            swapped = leaves[1] is None
            value, limit = operands[::-1] if swapped else operands
            leaf: Any = leaves[not swapped]
            if step.op in _COMPARISONS:
                inclusive, opposite = (x != swapped for x in _COMPARISONS[step.op])
                below = holds(value, leaf, inclusive)
                return None if below is None else _number(below != opposite, BOOL)
            if step.op not in (*_LARGER, *_SMALLER, "absolute"):
                return None
            if (below := holds(value, leaf, False)) is not None:
                low, high = (value, limit) if below else (limit, value)
                if step.op == "absolute":
                    return Node("subtract", step.dtype, (high, low))
                return high if step.op in _LARGER else low

            return None

        return thaw(code, rebuild)[0]


def along(x: Traced, axis: int | None, rank: Rank) -> Traced:
    """`rank` of each column of `x`, as its key and its selection, where `axis` is the rows'."""
    rows = StoredRows.of(x, "rank")
    if (x.ndim > 1 and (axis is None or axis % x.ndim != x.axis)) or x.node.size > _MOST_QUANTILES:
        raise Untraceable("it ranks something else than a few columns")
    keys = [x.like(gather(x.node, np.array([k])), (1,), 0) for k in range(x.node.size)]
    found = [rows.ranked(rank, [key, tnp.ones_like(key)]).node for key in keys]
    return Traced(concat(found), x.dims[: x.axis] + x.dims[x.axis + 1 :])
