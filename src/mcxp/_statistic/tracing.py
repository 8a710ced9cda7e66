"""Trace a statistic into sums or quantiles of rows (its leaves), and a formula over those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._fusion import (
    BOOL,
    F64,
    Array,
    Batch,
    DType,
    Node,
    Step,
    Traced,
    Untraceable,
    freeze,
    private,
    record,
    thaw,
)
from .._fusion.graph import cast
from .._fusion.storage import vector
from .._fusion.tracing import Raised
from .._stats.outputs import Output
from .formula import ROUNDING, Formula, Leaf, inputs_of
from .function import Statistic
from .separation import separate
from .text import Text


class ColumnType(NamedTuple):
    """One row's value in a column. Text is coded as integers, and ``labels`` has each code's."""

    dtype: DType
    shape: tuple[int, ...] = ()
    labels: list[Any] | None = None


@dataclass(frozen=True, eq=False)
class Source:
    """A table's real columns, each row's cluster if it has one, and what tracing found in them."""

    columns: Sequence[Array]
    clusters: Array | None
    seen: dict[Any, Any]

    def lie_apart(self, values: Array) -> bool:
        """Whether no two clusters share one of these values (row, 1)."""
        assert self.clusters is not None
        labels, which = np.unique(values[:, 0], return_inverse=True)
        home = np.empty(len(labels), self.clusters.dtype)
        home[which] = self.clusters
        return bool((home[which] == self.clusters).all())


class Table(NamedTuple):
    """Columns whose rows belong together. All tables' columns, in turn, are the arguments.

    The formula must also hold at ``other_lengths``. With none, a use of the length that cannot
    be written as a sum stays fixed at ``length``.
    """

    columns: Sequence[ColumnType]
    length: int
    other_lengths: Sequence[int] = ()
    source: Source | None = None


class Rows(Batch):
    def __init__(
        self, length: int, table: int, leaves: dict[Any, tuple[int, Leaf]], source: Any
    ) -> None:
        super().__init__(length)
        self.table, self.leaves, self.source = table, leaves, source
        self.conditions: list[tuple[Traced, str]] = []
        self.expanded: list[tuple[int, Array, Array]] = []  # first leaf, sum, size of its terms

    def leaf(self, node: Node, q: float | None = None) -> Array:
        leaf = Leaf(self.table, *freeze([cast(node, F64)]), q)
        if inputs_of(leaf.code, "leaf"):
            raise Untraceable("it takes a quantile of values that depend on all the rows")
        return self._add(leaf)

    def _add(self, leaf: Leaf) -> Traced:
        k, _ = self.leaves.setdefault((leaf.summand, leaf.q, leaf.rank), (len(self.leaves), leaf))
        return Traced(Node("input", F64, attr=("leaf", k), size=leaf.size), (leaf.size,))

    def expect(self, condition: Traced, doubt: str) -> None:
        """The formula is right only where this function of the leaves holds."""
        self.conditions.append((condition, doubt))

    def count(self) -> Array:
        return self.leaf(vector(np.ones(1)))

    def require(self, x: Traced, low: int, high: int, what: str) -> None:
        """What holds for each row by itself is checked when the statistic runs on real rows."""
        if x.mask is not None or inputs_of(freeze([x.node])[0], "leaf"):
            super().require(x, low, high, what)

    def reduce(self, name: str, x: Array, **options: Any) -> Array:
        node = vector(np.ones(1)) if name == "count" else x.node
        if name in ("quantile", "min", "max") and x.mask is None:
            total = self.leaf(node, options.get("q", float(name == "max")))
        elif name in ("sum", "count"):
            if x.mask is not None:
                node = Node("where", node.dtype, (x.mask, node, vector(np.zeros(1, node.dtype))))
            total = self._sum(node)
        else:
            raise Untraceable(f"it takes a {name} of {'selected ' * (x.mask is not None)}rows")
        if name == "count":
            return Traced(total.node)
        return Traced(
            cast(total.node, x.dtype if x.dtype.kind in "fb" else np.dtype(np.int64)), x.dims
        )

    def _sum(self, node: Node) -> Array:
        base, terms = separate(node)
        parts = [self.leaf(base), *(self.leaf(rows) * factor for rows, factor in terms)]
        if not terms:
            return parts[0]
        # Where the terms cancel, as in the variance of equal values, what is left is rounding.
        total, size = sum(parts[1:], parts[0]), sum(map(abs, parts[1:]), abs(parts[0]))
        self.expanded.append((parts[0].node.attr[1], total, size))
        return np.where(abs(total) <= ROUNDING * size, 0.0, total)


def _output(value: Any) -> Traced:
    if isinstance(value, tuple | list):
        value = np.stack([_output(x) for x in value])
    if isinstance(value, int | float | np.number):
        value = Traced(vector(np.array(float(value))))
    if not isinstance(value, Traced) or value.batch is not None:
        raise Untraceable("its result is not made of sums or quantiles of the rows")
    return value.astype(F64)


def _trace(
    statistic: Statistic, tables: Sequence[Table], rows: type[Rows]
) -> tuple[Formula, list[Rows]]:
    def copy(*arrays: Any, **named: Any) -> Any:
        return private(statistic.function)(*arrays, **named)

    try:
        return _record(replace(statistic, function=copy), tables, rows)
    except Raised:  # it may have tripped over a stand-in of the private copy
        return _record(statistic, tables, rows)


def _record(
    statistic: Statistic, tables: Sequence[Table], rows: type[Rows]
) -> tuple[Formula, list[Rows]]:
    leaves: dict[Any, tuple[int, Leaf]] = {}
    batches = [rows(table.length, k, leaves, table.source) for k, table in enumerate(tables)]
    arrays: list[Any] = []
    for batch, table in zip(batches, tables, strict=True):
        for k, (dtype, shape, labels) in enumerate(table.columns):
            node = Node("input", dtype, attr=("column", k), size=math.prod(shape))
            x = (
                Traced(node, (*shape, 1), batch, len(shape))
                if statistic.vectorized
                else Traced(node, (1, *shape), batch)
            )
            arrays.append(x if labels is None else Text(x, labels))
    results = record(lambda: {name: _output(y) for name, y in statistic.call(arrays).items()})
    if not results:
        raise Untraceable("it returns nothing")
    for batch in batches:
        if batch.measured:
            batch.count()
    outputs = tuple(Output(name, y.dims) for name, y in results.items())
    expanded = [each for batch in batches for each in batch.expanded]
    nodes = [y.node for y in results.values()] + [x.node for _, *pair in expanded for x in pair]
    firsts = tuple(k for k, _, _ in expanded)
    conditions = [each for batch in batches for each in batch.conditions]
    code, values = freeze(nodes + [x.node for x, _ in conditions])
    doubts = tuple(doubt for _, doubt in conditions)
    formula = Formula([leaf for _, leaf in leaves.values()], outputs, code, values, firsts, doubts)
    return formula, batches


def trace(statistic: Statistic, tables: Sequence[Table], rows: type[Rows] = Rows) -> Formula:
    """The formula, in which a table's length is itself a sum. Raises `Untraceable`."""
    lengths = [table.length for table in tables]
    formula, batches = _trace(statistic, tables, rows)
    replacements: dict[int, Node] = {}
    for k, batch in enumerate(batches):
        if not batch.measured:
            continue
        tried = [lengths[k], 2 * lengths[k] + 1, 5 * lengths[k] + 2, *tables[k].other_lengths]
        others = [
            _trace(statistic, [*tables[:k], tables[k]._replace(length=n), *tables[k + 1 :]], rows)[
                0
            ]
            for n in tried[1:]
        ]
        summands = [[(leaf.summand, leaf.rank) for leaf in f.leaves] for f in (formula, *others)]
        if any(f.code != formula.code for f in others) or summands[1:] != summands[:-1]:
            raise Untraceable("its steps depend on the number of rows")
        for place, values in enumerate(zip(*(f.values for f in (formula, *others)), strict=True)):
            if len({value.tobytes() for value in values}) == 1:
                continue
            node = None if place in replacements else _of_count(values, tried, batch.count())
            if node is not None:
                replacements[place] = node
            elif tables[k].other_lengths:
                raise Untraceable("it uses the number of rows in a way that cannot be followed")
    if not replacements:
        return formula

    def bind(step: Step, _: list[Node]) -> Node | None:
        if step.op not in ("param", "table"):
            return None
        return replacements.get(step.attr) or Node(
            step.op, step.dtype, value=formula.values[step.attr]
        )

    code, numbers = freeze(thaw(formula.code, bind))
    return formula._replace(code=code, values=numbers)


def _of_count(values: Sequence[Any], lengths: list[int], count: Array) -> Node | None:
    """`values` at several `lengths` as (a · count + b) ** power, if they are that."""
    if np.ndim(values[0]) or values[0].dtype == BOOL:
        return None
    for power in (1.0, -1.0, 0.5, -0.5):
        with np.errstate(all="ignore"):
            line = np.array(values, float) ** (1 / power)
            slope = (line[2] - line[0]) / (lengths[2] - lengths[0])
            straight = line[0] + slope * np.subtract(lengths, lengths[0])
        if (abs(line - straight) <= 1e-12 * abs(line).max()).all() and (
            values[0] > 0 or abs(power) == 1
        ):
            value = ((count - lengths[0]) * float(slope) + float(line[0])) ** power
            whole = values[0].dtype.kind != "f"
            return cast((np.rint(value) if whole else value).node, values[0].dtype)
    return None
