"""Split a summand that uses totals of all the rows, such as (x - x.mean())², into plain sums.

Each total is written as a fixed centre plus a change. Multiplying out gives terms that are a
function of the row times a function of the totals. The first term is the summand at the centres,
and the others are small corrections while the totals stay near those.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import F64, Array, Node, Step, Traced, Untraceable, freeze
from .._fusion.storage import vector

_MAX_TERMS = 64


class _Split(NamedTuple):
    """``base`` plus each term's rows times its factor. ``whole`` is the value itself.

    If it is also ``base`` times a function of the totals, as x / x.mean() is, that is ``ratio``.
    """

    whole: Node
    base: Node
    terms: list[tuple[Array, Array]]
    by_row: bool
    ratio: Array = None


def _flat(node: Node) -> Array:
    return Traced(node, (node.size,))


def _one() -> Array:
    return _flat(vector(np.ones(1)))


def _product(a: _Split, b: _Split) -> list[tuple[Array, Array]]:
    terms = [(rows * _flat(b.base), factor) for rows, factor in a.terms]
    terms += [(rows * _flat(a.base), factor) for rows, factor in b.terms]
    return terms + [(r * s, f * g) for r, f in a.terms for s, g in b.terms]


def _of_totals(whole: Node, base: Node) -> _Split:
    now, before = _flat(whole).astype(F64), _flat(base).astype(F64)
    return _Split(whole, base, [(_one(), now - before)], False, now / before)


def _ratio(step: Step, args: list[_Split]) -> Array:
    """The factor by which the totals scale this step, or None if they do more than that."""
    ratios = [a.ratio for a in args]
    if step.op == "power" and ratios[0] is not None and not (args[1].terms or args[1].by_row):
        return ratios[0] ** _flat(args[1].base)
    if step.op in ("multiply", "divide", "sqrt") and all(x is not None for x in ratios):
        return getattr(np, step.op)(*ratios)
    return None


def _gathered(x: Array, index: Node) -> Array:
    return x if x.size == 1 else _flat(Node("gather", x.dtype, (x.node, index), size=index.size))


def _mixed_terms(step: Step, base: Node, args: list[_Split]) -> list[tuple[Array, Array]]:
    *_, last = args
    if step.op in ("add", "subtract", "negative"):
        sign = 1.0 if step.op == "add" else -1.0
        return [term for a in args[:-1] for term in a.terms] + [
            (r, sign * f) for r, f in last.terms
        ]
    if step.op in ("multiply", "square"):
        return _product(args[0], last)
    if step.op == "divide" and not last.terms:
        return [(rows / _flat(last.base), factor) for rows, factor in args[0].terms]
    if step.op == "divide" and not last.by_row:
        return _product(args[0], _of_totals(*((1 / _flat(x)).node for x in last[:2])))
    if step.op == "gather" and not (last.terms or last.by_row):
        return [(_gathered(r, last.base), _gathered(f, last.base)) for r, f in args[0].terms]
    if step.op == "reduce" and step.attr[0] == "add":  # as in the residuals y - X @ b
        places = np.arange(last.base.size).reshape(-1, step.attr[1]).T
        return [
            tuple(x if x.size == 1 else x[own] for x in term)
            for term in last.terms
            for own in places
        ]
    if step.op == "log" and last.ratio is not None:
        return [(_one(), np.log(last.ratio))]
    if step.op in ("power", "sqrt") and (ratio := _ratio(step, args)) is not None:
        return [(_flat(base), ratio - 1)]
    if step.op == "where" and not args[0].terms:
        chosen = _flat(args[0].base)
        return [
            (np.where(chosen == side, r, 0.0), f)
            for side, a in ((True, args[1]), (False, last))
            for r, f in a.terms
        ]
    raise Untraceable(f"it applies {step.op} to rows combined with a total of them all")


def separate(node: Node) -> tuple[Node, list[tuple[Node, Array]]]:
    """The summand at the centres, and terms (function of a row, traced factor) to add."""
    code, values = freeze([node])
    if not any(step.op == "input" and step.attr[0] == "leaf" for step in code.steps):
        return node, []
    splits: list[_Split] = []
    for step in code.steps:
        args = [splits[i] for i in step.args]
        value = values[step.attr] if step.op in ("param", "table") else None
        attr = None if step.op == "table" else step.attr
        whole, base = (
            Node(step.op, step.dtype, operands, attr, step.size, value)
            for operands in ([a.whole for a in args], [a.base for a in args])
        )
        by_row = any(a.by_row for a in args) or (step.op == "input" and step.attr[0] == "column")
        if step.op == "input" and not by_row:
            splits.append(
                _of_totals(whole, Node("input", F64, (), ("centre", step.attr[1]), step.size))
            )
        elif not any(a.terms for a in args):
            splits.append(_Split(whole, whole, [], by_row, _one()))
        elif not by_row:
            splits.append(_of_totals(whole, base))
        elif len(terms := _mixed_terms(step, base, args)) <= _MAX_TERMS:
            splits.append(_Split(whole, base, terms, True, _ratio(step, args)))
        else:
            raise Untraceable("it takes too high a power of rows combined with a total")
    return splits[-1].base, [(rows.node, factor) for rows, factor in splits[-1].terms]
