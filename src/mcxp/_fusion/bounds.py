"""Bounds on a node's values, by interval arithmetic, to show that an index is in range."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .graph import Node, thaw

Range = tuple[float, float]

_ANY: Range = (-math.inf, math.inf)
_MAX_VISITED = 10**5


def _hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _rounding(function: Callable[[float], float]) -> Callable[[Range], Range]:
    return lambda x: (function(x[0]), function(x[1]))


_RULES: dict[str, Callable[..., Range]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "negative": lambda a: (-a[1], -a[0]),
    "multiply": _product,
    "absolute": lambda a: (0, max(-a[0], a[1])),
    "sign": lambda a: (-1, 1),
    "where": lambda _, a, b: _hull(a, b),
    "remainder": lambda a, b: (0, b[1]) if b[0] > 0 else _ANY,
    "floor_divide": lambda a, b: (0, a[1] // b[0]) if a[0] >= 0 and b[0] > 0 else _ANY,
    "bitwise_and": lambda a, b: (0, min(a[1], b[1])) if min(a[0], b[0]) >= 0 else _ANY,
    "shr": lambda a, b: (0, a[1] // 2 ** b[0]) if a[0] >= 0 and 0 <= b[0] < 64 else _ANY,
    "unit": lambda _: (2.0**-53, 1 - 2.0**-53),
    **dict.fromkeys(["maximum", "at_least"], lambda a, b: (max(a[0], b[0]), max(a[1], b[1]))),
    **dict.fromkeys(["minimum", "at_most"], lambda a, b: (min(a[0], b[0]), min(a[1], b[1]))),
    **dict.fromkeys(["fmin", "fmax", "concat", "pack", "positive", "whole"], _hull),
    **dict.fromkeys(["gather", "lookup"], lambda source, _: source),
    **{name: _rounding(getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
}


def _of_type(node: Node) -> Range:
    if node.dtype.kind == "f":
        return _ANY
    return (
        (0, 1) if node.dtype.kind == "b" else (np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)
    )


def _rule(node: Node, args: list[Range]) -> Range:
    if node.op in ("param", "table", "const"):
        values = np.frombuffer(node.attr, node.dtype) if node.op == "const" else node.value
        return _ANY if values is None else (values.min().item(), values.max().item())
    if node.op == "iota":
        return 0, node.size - 1
    if node.op == "cast":
        return args[0] if node.dtype.kind == "f" else _rounding(np.trunc)(_floats(args[0]))
    if node.op in ("reduce", "scan"):
        combine, length = node.attr
        if combine == "add":
            return _product(args[0], (1 if node.op == "scan" else length, length))
        return args[0] if combine in ("maximum", "minimum") else _ANY
    if node.op == "remainder" and node.dtype.kind != "f" and args[1][0] > 0:
        return 0, args[1][1] - 1
    return _RULES[node.op](*args) if node.op in _RULES else _ANY


def _inlined(node: Node) -> Node:
    from .expand import body  # it builds on traced arrays, which build on this

    macro, output = node.attr
    code = body(macro.function, tuple(arg.dtype for arg in node.args))
    return thaw(code, lambda step, _: node.args[step.attr] if step.op == "input" else None)[output]


def _floats(x: Range) -> Range:
    return float(x[0]), float(x[1])


class Bounds:
    """Remembers what it has worked out. A float's bounds hold where it is not NaN."""

    def __init__(self) -> None:
        self.known: dict[Node, Range] = {}

    def within(self, node: Node, low: float, high: float) -> bool:
        least, most = self._range(node)
        return low <= least and most <= high

    def _range(self, node: Node) -> Range:
        stack, known = [node], self.known
        while stack and len(known) < _MAX_VISITED:
            top = stack[-1]
            args = () if top.dtype.kind == "b" else top.args
            if waiting := [arg for arg in args if arg not in known]:
                stack += waiting
            elif stack.pop() not in known:
                known[top] = self._of(top)
        return known.get(node, _ANY)

    def _of(self, node: Node) -> Range:
        least, most = whole = _of_type(node)
        if node.dtype.kind == "b":
            return whole
        if node.op == "macro":
            return self._range(_inlined(node))
        low, high = _rule(node, [self.known[arg] for arg in node.args])
        if node.dtype.kind == "f":  # rounded as the operation's own result is
            with np.errstate(over="ignore"):
                low, high = float(node.dtype.type(low)), float(node.dtype.type(high))
        # Integers wrap, and an infinity less itself tells nothing.
        return (low, high) if least <= low <= high <= most else whole
