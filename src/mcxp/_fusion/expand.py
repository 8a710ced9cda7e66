"""Rewrite a graph in the operations that one consumer has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, update_wrapper
from typing import Any

from .graph import Code, DType, Node, Step, cast, const, freeze, thaw
from .ops import OPS
from .traced import Traced, align
from .vector_math import whole

_MAX_APART = 4096  # elements, beyond which a buffer between two loops leaves the cache


class Macro:
    """An element-wise function that is one node in a trace and is inlined on compilation.

    Tracing then costs the same however long the function is, and its numbers become literals.
    Called on real arrays, it is simply the function.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def __call__(self, *args: Any) -> Any:
        if not isinstance(args[0], Traced):
            return self.function(*args)
        nodes, like = align(args, [arg.dtype for arg in args])
        code = body(self.function, tuple(node.dtype for node in nodes))
        results = tuple(
            like(Node("macro", step.dtype, nodes, (self, k))) for k, step in enumerate(code.results)
        )
        return results if len(results) > 1 else results[0]


@cache
def body(function: Callable[..., Any], dtypes: tuple[DType, ...]) -> Code:
    """`function` traced on scalars, with its arguments as inputs 0, 1, …"""
    result = function(*(Traced(Node("input", dtype, attr=k)) for k, dtype in enumerate(dtypes)))
    code, values = freeze([x.node for x in (result if isinstance(result, tuple) else [result])])

    def literal(step: Step, _: list[Node]) -> Node | None:
        return const(values[step.attr], step.dtype) if step.op == "param" else None

    return freeze(thaw(code, literal))[0]


def spelling(op: str, args: Sequence[Any], target: str) -> Any:
    """`target`'s form of an operation of the table. The last operand decides the kind."""
    return OPS[op].spelling(target, args[-1].dtype.kind)


@lru_cache(maxsize=64)
def expand(code: Code, target: str, keep: frozenset[str] = frozenset()) -> Code:
    """`code` with macros inlined, and operations that `target` lacks, but for those in `keep`.

    Parameters and tables become ``argument`` steps, whose ``attr`` is their kind and position.
    """
    inlined: dict[tuple[Any, ...], list[Node]] = {}
    floats: dict[Node, Node] = {}  # the float that a whole number came from
    tables = [step.attr for step in code.steps if step.op == "table"]

    def inline(function: Any, args: list[Node]) -> list[Node]:
        def bind(step: Step, inner: list[Node]) -> Node | None:
            return args[step.attr] if step.op == "input" else rewrite(step, inner)

        key = (function, *args)
        if key not in inlined:
            inlined[key] = thaw(body(function, tuple(arg.dtype for arg in args)), bind)
        return inlined[key]

    def rewrite(step: Step, args: list[Node]) -> Node:
        if step.op == "macro":
            return inline(step.attr[0].function, args)[step.attr[1]]
        if step.op == "param":
            return Node("argument", step.dtype, attr=("param", step.attr))
        if step.op == "table":
            return Node("argument", step.dtype, attr=("table", tables.index(step.attr)))
        if step.op == "apart":
            cut = target == "llvm" and 1 < args[0].size <= _MAX_APART
            return Node("apart", step.dtype, args) if cut else args[0]
        if step.op == "whole":
            node = inline(whole, args)[0] if target == "llvm" else cast(args[0], step.dtype)
            floats[node] = args[0]
            return node
        if step.op == "cast" and step.dtype.kind == "f" and args[0] in floats:
            return cast(floats[args[0]], step.dtype)
        if step.op in OPS and step.op not in keep and not spelling(step.op, args, target):
            return inline(OPS[step.op].expand, args)[0]
        # An inlined step was traced on scalars, so it takes its operands' size.
        elementwise = step.op in OPS or step.op in ("cast", "bitcast", "rarely")
        return Node(step.op, step.dtype, args, step.attr, None if elementwise else step.size)

    return freeze(thaw(code, rewrite))[0]
