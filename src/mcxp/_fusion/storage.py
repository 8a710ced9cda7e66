"""The memory behind traced arrays, so that views and assignments mean what they do in NumPy."""

from __future__ import annotations

import numpy as np

from .graph import I64, Host, Node, const
from .tracing import Untraceable, current


def table(values: Host) -> Node:
    """A node for a copy of `values`, flattened."""
    return Node("table", values.dtype, value=np.asarray(values).flatten())


def shared_table(values: Host) -> Node:
    """Likewise, but one node for a table that a function reads again and again."""
    node, tracing = table(values), current.get()
    if tracing is None:
        return node
    return tracing.tables.setdefault((node.dtype, node.value.tobytes()), node)


def iota(size: int) -> Node:
    return Node("iota", I64, size=size) if size > 1 else const(0, I64)


def vector(values: Host) -> Node:
    """A node with `values` as its elements, for every sample."""
    if values.size == 1:
        return Node("param", values.dtype, value=values.flat[0])
    return Node("lookup", values.dtype, (table(values), iota(values.size)))


def gather(node: Node, index: Host) -> Node:
    """Elements of `node` at the flat positions `index`."""
    size, first = index.size, int(index[0])
    if node.size == 1 and size == 1:
        return node
    if size == 1 and node.op == "concat" and len(node.args) == node.size:
        return node.args[first]
    if size == 1:
        return Node("gather", node.dtype, (node, const(first, I64)), size=1)
    stride = int(index[1]) - first
    if not np.array_equal(index, first + stride * np.arange(size)):
        where = vector(index.astype(I64))
    elif (first, stride, size) == (0, 1, node.size):
        return node
    else:
        where = Node("multiply", I64, (iota(size), const(stride, I64)))
        where = Node("add", I64, (where, const(first, I64)))
    return Node("gather", node.dtype, (node, where), size=size)


def concat(nodes: list[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    return Node("concat", nodes[0].dtype, nodes, size=sum(node.size for node in nodes))


def same_expression(a: Node | None, b: Node | None) -> bool:
    """Whether two conditions, such as ``~low`` written twice, are the same."""
    if a is None or b is None:
        return a is b
    waiting, seen = [(a, b)], set()
    while waiting:
        a, b = pair = waiting.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        described = [(x.op, x.attr, x.dtype, x.size, len(x.args)) for x in pair]
        if a.op in ("input", "pack", "macro") or described[0] != described[1]:
            return False
        if a.value is not b.value and not np.array_equal(a.value, b.value):
            return False
        waiting += zip(a.args, b.args, strict=True)
    return True


class Storage:
    """A flat vector whose elements each come from one of the nodes written to it."""

    __slots__ = ("_positions", "parts", "size", "sources", "stale", "twins")

    def __init__(self, node: Node, size: int = 0) -> None:
        """With `size`, `node` is a scalar that fills it."""
        self.parts, self.size = [node], size or node.size
        # Each element's part, and its position there.
        self.sources = None if self.size == node.size else np.zeros((2, size), np.int64)
        self._positions: Host | None = None
        self.twins: list[Storage] | None = None
        self.stale = False

    @property
    def positions(self) -> Host:
        if self._positions is None:
            self._positions = np.arange(self.size)
        return self._positions

    def may_be(self, other: Storage) -> None:
        """Note that NumPy may or may not share this new storage with `other`.

        That can depend on how a batch lies in memory. Once one is written, the others are unknown.
        """
        self.twins = other.twins = other.twins or [other]
        self.twins.append(self)

    def read(self, index: Host | None) -> Node:
        """The elements at `index`; None is all of them, in order."""
        if self.stale:
            raise Untraceable(
                "it writes to an array that NumPy may or may not share with another",
                "take a .copy() after reshaping",
            )
        if self.sources is None:
            return self.parts[0] if index is None else gather(self.parts[0], index.ravel())
        part, position = self.sources if index is None else self.sources[:, index.ravel()]
        if part.size == 1:
            return gather(self.parts[part[0]], position)
        used, which = np.unique(part, return_inverse=True)
        nodes = [self.parts[i] for i in used]
        starts = np.cumsum([0, *(node.size for node in nodes)])
        return gather(concat(nodes), starts[which] + position)

    def write(self, index: Host | None, node: Node) -> None:
        """Put `node`, which has one element or one for each position, at `index`."""
        for twin in self.twins or ():
            twin.stale, twin.twins = twin is not self, None
        if index is None and node.size == self.size:
            self.parts, self.sources = [node], None
            return
        if self.sources is None:
            self.sources = np.stack([np.zeros(self.size, np.int64), self.positions])
        where = slice(None) if index is None else index.ravel()
        self.sources[0, where] = len(self.parts)
        self.sources[1, where] = np.arange(node.size)
        self.parts.append(node)
