"""What tracing a statistic gives, and how to evaluate it on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Array, Code, Node, Step, Traced, Untraceable, evaluator, thaw
from .._fusion.storage import concat, vector
from .._stats.outputs import Output
from .counted import Rank

_CHUNK = 2**17  # values
#: An expanded sum below this share of its terms' size counts as zero.
ROUNDING = 1e-13


class NoShortcut(Untraceable):
    """The statistic is plain array code, but needs whole resamples."""


def inputs_of(code: Code, kind: str) -> set[int]:
    """Each k for which `code` has the input (`kind`, k)."""
    return {step.attr[1] for step in code.steps if step.op == "input" and step.attr[0] == kind}


class Leaf(NamedTuple):
    """The sum of a graph over a table's rows or, with ``q``, its quantile.

    With ``rank``, it is that function of the sorted rows, whose operands are the graph's elements.

    The graph's inputs are ("column", k), and ("centre", k): a fixed value for the earlier leaf k,
    about which `separation` expands. Any will do, but digits are lost far from that leaf's value.
    """

    table: int
    code: Code
    values: list[Any]
    q: float | None
    rank: Rank | None = None

    @property
    def size(self) -> int:
        return self.rank.size if self.rank else self.code.results[0].size

    @property
    def is_sum(self) -> bool:
        return self.q is None and self.rank is None

    @property
    def summand(self) -> tuple[Any, ...]:
        """Equal for leaves that take the same function of the same rows."""
        return self.table, self.code, *(value.tobytes() for value in self.values)

    @property
    def is_centred(self) -> bool:
        return bool(inputs_of(self.code, "centre"))

    def rows(self, columns: Sequence[Array], centres: Mapping[int, Array]) -> Array:
        """The graph's values (row, element). A constant has one row."""
        evaluate, length = evaluator(self.code, self.values), len(columns[0])
        fixed = {("centre", k): centres[k] for k in inputs_of(self.code, "centre")}
        if not (used := inputs_of(self.code, "column")):
            return evaluate(fixed)[0]
        width = self.code.results[0].size
        step = length if len(self.code.steps) <= 2 else max(_CHUNK // width, 1)
        parts = [
            evaluate(fixed | {("column", k): columns[k][start : start + step] for k in used})[0]
            for start in range(0, length, step)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Formula(NamedTuple):
    """The statistic from its leaves, which are the inputs ("leaf", k), and their centres.

    ``expanded`` has the first leaf of each sum that `separation` expanded. The code gives the
    outputs, then each such sum and the size of its terms, and last the conditions under which it
    holds. ``doubts`` says what is wrong where each of those fails.
    """

    leaves: list[Leaf]
    outputs: tuple[Output, ...]
    code: Code
    values: list[Any]
    expanded: tuple[int, ...] = ()
    doubts: tuple[str, ...] = ()

    def rows(self, tables: Sequence[Sequence[Array]]) -> tuple[list[Array], dict[int, Array]]:
        """Each leaf's `rows` of real columns, and the centres: the leaves' own values on them."""
        codes = [self.code, *(leaf.code for leaf in self.leaves)]
        centred = set().union(*(inputs_of(code, "centre") for code in codes))
        found, centres, made = [], dict[int, Array](), dict[Any, Array]()
        for k, leaf in enumerate(self.leaves):
            columns, summand = tables[leaf.table], leaf.summand
            if summand not in made:
                made[summand] = leaf.rows(columns, centres)
            found.append(x := made[summand])
            if k in centred:
                with np.errstate(all="ignore"):
                    if leaf.rank:
                        value = leaf.rank.of(x)
                    elif leaf.q is None:
                        value = x.mean(axis=0) * len(columns[0])
                    else:
                        value = np.quantile(x, leaf.q)
                centres[k] = np.reshape(value, (1, -1))
        return found, centres

    def traced(self, leaves: Mapping[int, Traced], centres: Mapping[int, Array]) -> Traced:
        """The outputs end to end, as part of another graph."""

        def bind(step: Step, _: list[Node]) -> Node | None:
            if step.op == "input":
                kind, k = step.attr
                return leaves[k].node if kind == "leaf" else vector(centres[k])
            is_value = step.op in ("param", "table")
            return Node(step.op, step.dtype, value=self.values[step.attr]) if is_value else None

        node = concat(thaw(self.code, bind)[: len(self.outputs)])
        return Traced(node, (node.size,))

    def evaluate(
        self,
        leaves: Sequence[Array],
        centres: Mapping[int, Array],
        check: Callable[[list[tuple[Array, Array]]], None] | None = None,
    ) -> Array:
        """The outputs end to end (case, value), from each leaf's values (case or 1, element).

        `check` gets each expanded sum with the size of its terms, to see what has cancelled.
        """
        inputs = {("leaf", k): x for k, x in enumerate(leaves)}
        inputs |= {("centre", k): x for k, x in centres.items()}
        found, cases = evaluator(self.code, self.values)(inputs), max(map(len, leaves))
        end = len(found) - len(self.doubts)
        found, sums, holds = found[: len(self.outputs)], found[len(self.outputs) : end], found[end:]
        if check:
            for doubt, condition in zip(self.doubts, holds, strict=True):
                if not condition.all():
                    raise NoShortcut(doubt)
            check(list(zip(sums[::2], sums[1::2], strict=True)))
        if len(found) == 1 and len(found[0]) == cases:
            return found[0]
        return np.concatenate([np.broadcast_to(x, (cases, x.shape[1])) for x in found], axis=1)
