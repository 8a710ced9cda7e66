"""Split a summand that uses the resample's own totals, such as (x - x.mean())², into plain sums.

Each total is written as its value on the original data plus a change. Multiplying out gives terms
that are a function of the row times a function of the totals. The first term is the summand on the
original data, so it comes centred, and the others are small corrections.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import F64, Array, Node, Step, Traced, Untraceable, freeze
from .._fusion.storage import vector

_MAX_TERMS = 64


class _Split(NamedTuple):
    """``base`` plus each term's rows times its factor. ``whole`` is the value itself."""

    whole: Node
    base: Node
    terms: list[tuple[Array, Array]]
    by_row: bool


def _flat(node: Node) -> Array:
    return Traced(node, (node.size,))


def _product(a: _Split, b: _Split) -> list[tuple[Array, Array]]:
    terms = [(rows * _flat(b.base), factor) for rows, factor in a.terms]
    terms += [(rows * _flat(a.base), factor) for rows, factor in b.terms]
    return terms + [(r * s, f * g) for r, f in a.terms for s, g in b.terms]


def _of_totals(whole: Node, base: Node) -> _Split:
    one = _flat(vector(np.ones(1)))
    return _Split(whole, base, [(one, _flat(whole).astype(F64) - _flat(base).astype(F64))], False)


def _mixed_terms(step: Step, args: list[_Split]) -> list[tuple[Array, Array]]:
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
    if step.op == "where" and not args[0].terms:
        chosen = _flat(args[0].base)
        return [
            (np.where(chosen == side, r, 0.0), f)
            for side, a in ((True, args[1]), (False, last))
            for r, f in a.terms
        ]
    raise Untraceable(f"it applies {step.op} to rows combined with a total of the resample")


def separate(node: Node) -> tuple[Node, list[tuple[Node, Array]]]:
    """The summand on the original data, and terms (function of a row, traced factor) to add."""
    code, values = freeze([node])
    if not any(step.op == "input" and step.attr[0] == "leaf" for step in code.steps):
        return node, []
    splits: list[_Split] = []
    for step in code.steps:
        args = [splits[i] for i in step.args]
        value = values[step.attr] if step.op in ("param", "table") else None
        whole, base = (
            Node(step.op, step.dtype, [a[k] for a in args], step.attr, step.size, value)
            for k in (0, 1)
        )
        by_row = any(a.by_row for a in args) or (step.op == "input" and step.attr[0] == "column")
        if step.op == "input" and not by_row:
            splits.append(
                _of_totals(whole, Node("input", F64, (), ("observed", step.attr[1]), step.size))
            )
        elif not any(a.terms for a in args):
            splits.append(_Split(whole, whole, [], by_row))
        elif not by_row:
            splits.append(_of_totals(whole, base))
        elif len(terms := _mixed_terms(step, args)) <= _MAX_TERMS:
            splits.append(_Split(whole, base, terms, True))
        else:
            raise Untraceable("it takes too high a power of rows combined with a total")
    return splits[-1].base, [(rows.node, factor) for rows, factor in splits[-1].terms]
