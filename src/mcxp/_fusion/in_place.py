"""Compute a long vector's elements where a loop reads them, so that the vector is never stored.

Any draw can be made alone, so ``z[:, t]`` in a loop of 5,000 steps needs no memory.
"""

from __future__ import annotations

from collections import defaultdict
from operator import itemgetter

import numpy as np

from .graph import I64, OUTSIDE, POINT, Code, Node, Step, const, const_value
from .ops import OPS
from .storage import iota

_LEAST_SIZE = 64
_MAX_COPIES = 6  # of the code that makes an element
_MAX_SHARED = 2**11  # elements that are stored, rather than made again at each point of a sweep
_POINTWISE = {"iota", "cast", "bitcast", "macro", "pack", "lookup", "apart"}


def in_place(code: Code) -> list[Node]:
    """The outputs' nodes. The value of a parameter or table is a function of `code`'s values."""
    steps, dissolved = code.steps, _dissolved(code)
    nodes: dict[int, Node] = {}
    made: dict[tuple[int, Node], Node] = {}

    def at(k: int, index: Node) -> Node:
        """Step `k`'s elements at `index`. Chains are too long to recurse."""
        needed, waiting = set[int](), [k]
        while waiting:
            if steps[i := waiting.pop()].size > 1 and i not in needed and (i, index) not in made:
                needed.add(i)
                waiting += steps[i].args
        for i in sorted(needed):
            op, dtype, _, args, attr = steps[i]
            operands = [made.get((j, index), nodes[j]) for j in args]
            made[i, index] = index if op == "iota" else Node(op, dtype, operands, attr)
        return made[k, index]

    # Elements at fixed places, as in a first pass that differs from the rest, share their code.
    fixed: dict[int, dict[int, int]] = defaultdict(dict)
    for step in steps:
        if step.op == "gather" and step.args[0] in dissolved and _is_fixed(code, step):
            slots = fixed[step.args[0]]
            slots.setdefault(int(const_value(steps[step.args[1]])), len(slots))
    few = {source: _positions(list(slots)) for source, slots in fixed.items()}
    for k in code.order:
        op, dtype, size, args, attr = step = steps[k]
        if op in ("param", "table"):
            nodes[k] = Node(op, dtype, value=itemgetter(attr))
        elif op != "gather" or args[0] not in dissolved:
            nodes[k] = Node(op, dtype, [nodes[i] for i in args], attr, size)
        elif _is_fixed(code, step):
            slot = const(fixed[args[0]][int(const_value(steps[args[1]]))], I64)
            nodes[k] = Node("gather", dtype, (at(args[0], few[args[0]]), slot), size=1)
        else:
            nodes[k] = at(args[0], nodes[args[1]])
    return [nodes[k] for k in code.outputs]


def _is_fixed(code: Code, gather: Step) -> bool:
    return code.steps[gather.args[1]].op == "const"


def _positions(places: list[int]) -> Node:
    table = Node("table", I64, value=lambda _: np.array(places, I64))
    return Node("lookup", I64, (table, iota(len(places))), 0)


def _dissolved(code: Code) -> set[int]:
    """The vectors whose elements follow from their index, and are read about once each."""
    steps, scopes, varies = code.steps, code.scopes, code.varies
    users: dict[int, list[int]] = defaultdict(list)
    pointwise: set[int] = set()
    for k, step in enumerate(steps):
        for i in step.args:
            users[i].append(k)
        simple = step.size >= _LEAST_SIZE and (step.op in OPS or step.op in _POINTWISE)
        if simple and all(i in pointwise or steps[i].size == 1 for i in step.args):
            pointwise.add(k)
    dissolved: set[int] = set()
    for k in sorted(pointwise, reverse=True):
        reads = [j for j in users[k] if steps[j].op == "gather" and steps[j].args[0] == k]
        work = sum(steps[j].size * code.passes[scopes[j]] for j in reads) / code.passes[scopes[k]]
        copies = sum(not _is_fixed(code, steps[j]) for j in reads)
        swept = any(scopes[j] != OUTSIDE and varies[scopes[j]] & ~varies[k] & POINT for j in reads)
        if (
            all(j in dissolved or j in reads for j in users[k])
            and work <= 2 * steps[k].size
            and copies <= _MAX_COPIES
            and not (swept and steps[k].size <= _MAX_SHARED)
        ):
            dissolved.add(k)
    return dissolved
