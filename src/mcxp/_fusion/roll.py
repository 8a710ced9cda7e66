"""Compile what a graph repeats once, as a loop. Every value is computed as it was before.

A number that differs between passes is looked up in a table, and so is each pass's part of a
table that joins theirs. Rolling depends only on the code: the new values are recipes until the
old ones are at hand.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from .graph import I64, Code, DType, Host, Loop, Node, Program, cast, const, const_value, freeze
from .in_place import in_place
from .regroup import like_together
from .repeats import Repeat, find_repeats, in_sequence, weights
from .storage import concat, iota

_UNROLLED = 900  # instructions, up to which a graph is left as it is
_MAX_DEPTH = 4

Recipe = Callable[[list[Any]], Any]


def rolled(program: Program) -> Program:
    """A program with the same results, whose code is shorter if it was long."""
    if not (stages := _stages(program.code)) or any(x is None for x in program.values):
        return program
    values = program.values
    for _, recipes in stages:
        values = [recipe(values) for recipe in recipes]
    return replace(program, code=stages[-1][0], values=values)


def rolled_size(code: Code) -> int:
    """How many steps are left to compile once `code` is rolled."""
    stages = _stages(code)
    return len((stages[-1][0] if stages else code).steps)


@lru_cache(maxsize=32)
def _stages(code: Code) -> list[tuple[Code, list[Recipe]]]:
    """Each round finds the loops that lie inside, or around, those of the round before."""
    stages: list[tuple[Code, list[Recipe]]] = []
    while len(stages) < _MAX_DEPTH and weights(code).sum() > _UNROLLED:
        code, repeats = _best_order(code)
        if not repeats:
            break
        code, recipes = freeze(_Roller(code).outputs(repeats))
        if not code.well_nested:  # a pass held a value that is also used outside an outer loop
            break
        stages.append((code, recipes))
    if stages:
        stages.append(freeze(in_place(stages[-1][0])))
    return stages


def _best_order(code: Code) -> tuple[Code, list[Repeat]]:
    """`code` as it is or regrouped, whichever saves more, and its repeats."""
    regrouped, each = like_together(code), weights(code)
    found = [(x, find_repeats(x)) for x in ([code] if regrouped is code else [code, regrouped])]
    return max(found, key=lambda pair: sum(each[repeat.steps[1:]].sum() for repeat in pair[1]))


def _table(dtype: DType, recipe: Recipe) -> Node:
    return Node("table", dtype, value=recipe)


def _lookup(table: Node, index: Node) -> Node:
    return Node("lookup", table.dtype, (table, index), 0)


class _Roller:
    def __init__(self, code: Code) -> None:
        self.code, self.steps = code, code.steps
        self.nodes: dict[int, Node] = {}
        self.stored: dict[int, tuple[Node, int]] = {}  # a loop's vector, and a step's slot in it
        self.tables: dict[tuple[DType, bytes], Node] = {}

    def outputs(self, repeats: list[Repeat]) -> list[Node]:
        steps, owner = self.steps, np.full(len(self.steps), -1)
        for j, repeat in enumerate(repeats):
            owner[repeat.steps] = j
        args = np.array([i for step in steps for i in step.args])
        users = np.repeat(owner, [len(step.args) for step in steps])
        needed = np.zeros(len(steps), bool)  # outside its own loop
        needed[args[owner[args] != users]] = needed[list(self.code.outputs)] = True
        last = {int(repeat.steps[-1, -1]): repeat for repeat in repeats}
        looped = (owner >= 0).tolist()
        for k in self.code.order:
            if k in last:
                self._loop(last[k], needed[last[k].steps])
            elif not looped[k] and in_sequence(steps[k]):
                self._node(k)
        return [self._node(k) for k in self.code.outputs]

    def _node(self, k: int) -> Node:
        if k not in self.nodes:
            op, dtype, size, args, attr = self.steps[k]
            if k in self.stored:
                vector, slot = self.stored[k]
                self.nodes[k] = self._slot(vector, const(slot, I64), size)
            elif op in ("param", "table"):
                self.nodes[k] = Node(op, dtype, value=itemgetter(attr))
            elif op == "concat":
                self.nodes[k] = self._joined(args)
            else:
                self.nodes[k] = Node(op, dtype, [self._node(i) for i in args], attr, size)
        return self.nodes[k]

    def _slot(self, vector: Node, slot: Node, size: int) -> Node:
        if size > 1:
            slot = Node("add", I64, (Node("multiply", I64, (slot, const(size, I64))), iota(size)))
        return Node("gather", vector.dtype, (vector, slot), size=size)

    def _known(self, values: Host) -> Node:
        """A table that follows from the code. Equal ones are one, so that their uses merge."""
        key = (values.dtype, values.tobytes())
        return self.tables.setdefault(key, _table(values.dtype, lambda _: values))

    def _joined(self, parts: Sequence[int]) -> Node:
        """Steps end to end. Neighbours that one loop has stored are fetched together."""
        pieces: list[Node] = []
        for vector, group in itertools.groupby(parts, lambda k: self.stored.get(k, [None])[0]):
            members = list(group)
            if vector is None or len(members) == 1:
                pieces += map(self._node, members)
                continue
            size = self.steps[members[0]].size
            slots = np.array([self.stored[k][1] for k in members], I64)
            places = (slots[:, None] * size + np.arange(size)).ravel()
            index = _lookup(self._known(places), iota(places.size))
            pieces.append(Node("gather", vector.dtype, (vector, index), size=places.size))
        return concat(pieces)

    def _numbers(self, column: list[int]) -> Node:
        steps = [self.steps[k] for k in column]
        fixed = np.array([const_value(x) if x.op == "const" else 0 for x in steps], steps[0].dtype)
        rows = [row for row, step in enumerate(steps) if step.op == "param"]
        places = [steps[row].attr for row in rows]

        def recipe(values: list[Any]) -> Host:
            numbers = fixed.copy()
            numbers[rows] = [values[place] for place in places]
            return numbers

        return _table(fixed.dtype, recipe) if rows else self._known(fixed)

    def _tables(self, column: list[int], index: Node) -> tuple[Node, Node]:
        """The tables as one, and where this pass's starts."""
        places, which = np.unique([self.steps[k].attr for k in column], return_inverse=True)

        def whole(values: list[Any]) -> Host:
            return np.concatenate([values[place] for place in places])

        def starts(values: list[Any]) -> Host:
            return np.cumsum([0, *(values[place].size for place in places)], dtype=I64)[which]

        return _table(self.steps[column[0]].dtype, whole), _lookup(_table(I64, starts), index)

    def _given(self, column: list[int], index: Node) -> Node:
        """An operand from before the loop, which is ``column[index]``."""
        if len(set(column)) == 1:
            return self._node(column[0])
        if all(self.steps[k].op in ("const", "param") for k in column):
            return _lookup(self._numbers(column), index)
        vectors = {self.stored.get(k, [None])[0] for k in column}
        if len(vectors) == 1 and (vector := vectors.pop()):
            slots = [self.stored[k][1] for k in column]
        else:
            places = {k: slot for slot, k in enumerate(dict.fromkeys(column))}
            vector, slots = self._joined(list(places)), [places[k] for k in column]
        slot = _lookup(self._known(np.array(slots, I64)), index)
        return self._slot(vector, slot, self.steps[column[0]].size)

    def _loop(self, repeat: Repeat, needed: Host) -> None:
        """Build the loop, and make the steps that are `needed` after it available."""
        head, body = Node("loop", I64), list[Node]()
        columns = iter(zip(repeat.operands.T.tolist(), repeat.lags, repeat.sources, strict=True))
        carries: list[Node] = []
        following: list[Node | int] = []  # an int is a place in the body
        handed: dict[tuple[int, ...], Node] = {}

        def carry(start: Node, then: Node | int, size: int) -> Node:
            carries.append(Node("carry", start.dtype, (head, start), len(carries), size))
            following.append(then)
            return carries[-1]

        def earlier(source: int, starts: list[int]) -> Node:
            """`starts` in the first passes, and then what the body made that many passes ago."""
            if (key := (source, *starts)) not in handed:
                then = earlier(source, starts[1:]) if starts[1:] else source
                handed[key] = carry(self._node(starts[0]), then, self.steps[starts[0]].size)
            return handed[key]

        for k in repeat.steps[0].tolist():
            step, args, start = self.steps[k], [], None
            for column, lag, source in itertools.islice(columns, len(step.args)):
                if source >= 0:
                    args.append(earlier(int(source), column[:lag]) if lag else body[source])
                elif self.steps[column[0]].op == "table" and len(set(column)) > 1:
                    table, start = self._tables(column, head)
                    args.append(table)
                else:
                    args.append(self._given(column, head))
            if start is not None:
                # The last operand is then an index, unless it is a whole matrix.
                index = None if args[-1].op == "table" else cast(args.pop(), I64)
                args.append(start if index is None else Node("add", I64, (index, start)))
            body.append(Node(step.op, step.dtype, args, step.attr, step.size))

        finals: list[tuple[Node, list[int]]] = []
        for j in np.flatnonzero(needed.any(0)).tolist():
            rows, size = needed[:, j], body[j].size
            wanted, zero = repeat.steps[rows, j].tolist(), const(0, body[j].dtype)
            if not rows[:-1].any():
                known = next((x for key, x in handed.items() if key[0] == j and not key[2:]), None)
                finals.append((known or carry(zero, j, size), wanted))
                continue
            # A pass whose value is not wanted writes into the slot of the next one that is.
            slots = np.cumsum(rows, dtype=I64) - rows
            vector = carry(zero, j, (int(slots[-1]) + 1) * size)
            operands = (vector, _lookup(self._known(slots), head), body[j])
            following[-1] = Node("put", vector.dtype, operands, size=vector.size)
            finals.append((vector, wanted))
        nexts = [body[x] if isinstance(x, int) else x for x in following]
        loop = Loop(len(repeat.steps), exact=True)
        ran = Node("repeat", I64, (head, *carries, *nexts), loop, size=1)
        for carried, wanted in finals:
            final = Node("final", carried.dtype, (ran,), carried.attr, carried.size)
            if nexts[carried.attr].op == "put":
                self.stored |= {k: (final, slot) for slot, k in enumerate(wanted)}
            else:
                self.nodes[wanted[0]] = final
