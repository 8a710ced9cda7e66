"""The memory behind traced arrays, so that views and assignments mean what they do in NumPy."""

from __future__ import annotations

import numpy as np

from .graph import I64, Array, Node, const


def table(values: Array) -> Node:
    """A node for a copy of `values`, flattened."""
    return Node("table", values.dtype, value=values.flatten())


def iota(size: int) -> Node:
    return Node("iota", I64, size=size) if size > 1 else const(0, I64)


def vector(values: Array) -> Node:
    """A node with `values` as its elements, for every sample."""
    if values.size == 1:
        return Node("param", values.dtype, value=values.flat[0])
    return Node("lookup", values.dtype, (table(values), iota(values.size)))


def gather(node: Node, index: Array) -> Node:
    """Elements of `node` at the flat positions `index`."""
    size, first = index.size, int(index[0])
    if node.size == 1 and size == 1:
        return node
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


class Storage:
    """A flat vector whose elements each come from one of the nodes written to it."""

    __slots__ = ("parts", "sources")

    def __init__(self, node: Node) -> None:
        self.parts = [node]
        self.sources: Array = None  # each element's part, and its position there

    def read(self, index: Array | None) -> Node:
        """The elements at `index`; None is all of them, in order."""
        if self.sources is None:
            return self.parts[0] if index is None else gather(self.parts[0], index.ravel())
        part, position = self.sources if index is None else self.sources[:, index.ravel()]
        used, which = np.unique(part, return_inverse=True)
        nodes = [self.parts[i] for i in used]
        starts = np.cumsum([0, *(node.size for node in nodes)])
        return gather(concat(nodes), starts[which] + position)

    def write(self, index: Array | None, node: Node) -> None:
        """Put `node`, which has one element or one for each position, at `index`."""
        size = self.parts[0].size
        if index is None and node.size == size:
            self.parts, self.sources = [node], None
            return
        if self.sources is None:
            self.sources = np.stack([np.zeros(size, np.int64), np.arange(size)])
        where = slice(None) if index is None else index.ravel()
        self.sources[0, where] = len(self.parts)
        self.sources[1, where] = np.arange(node.size)
        self.parts.append(node)
