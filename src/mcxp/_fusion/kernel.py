"""The pieces from which a kernel's graph is put together, around any traced function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import BOOL, F64, I64, U64, Array, DType, Host, Loop, Node, const
from .llvm import ROW_PANEL
from .storage import gather, iota, vector
from .traced import Traced, align

_TYPICAL = 32  # passes of a loop, where nothing is known of them


class JobLayout:
    """The names of the words in a job's record. The first is always its number of samples."""

    def __init__(self, *names: str) -> None:
        if names[:1] != ("count",) or len(set(names)) < len(names):
            raise ValueError(f"a job's words must differ and begin with 'count', unlike {names}")
        self.names = names

    def read(self, name: str, dtype: DType = U64) -> Array:
        """The traced word, as an int64 or a uint64."""
        return Traced(Node("job", dtype, attr=self.names.index(name)))

    def records(self, **words: Host | int) -> Host:
        """The int64 array (job, word). The words broadcast, and their last axis varies fastest."""
        if words.keys() != set(self.names):
            raise TypeError(f"a job's words are {self.names}, not {tuple(words)}")
        jobs = np.empty((*np.broadcast(*words.values()).shape, len(words)), np.int64)
        for k, name in enumerate(self.names):
            jobs[..., k] = words[name]
        return jobs.reshape(-1, len(words))


def row(dtype: DType = U64) -> Array:
    return Traced(Node("row", dtype))


def point() -> Array:
    return Traced(Node("point", I64))


def elements(shape: tuple[int, ...]) -> Array:
    """Each element's flat position in an array of `shape`."""
    return Traced(iota(math.prod(shape)), shape)


def parameter(role: str, value: Any, dtype: DType) -> Array:
    """A number passed at launch. What follows from it is computed once for all uses of its role."""
    return Traced(Node("param", dtype, attr=role, value=dtype.type(value)))


def literal(value: Any, dtype: DType) -> Array:
    """A number that is part of the kernel's code."""
    return Traced(const(value, dtype))


def pack(samples: Sequence[Array]) -> Array:
    """One value from those of a row's consecutive samples."""
    nodes, like = align(samples, [samples[0].dtype] * len(samples))
    return like(Node("pack", nodes[0].dtype, nodes))


def sample(size: int) -> Array:
    """The sample's position in its job, where rows hold `size` samples."""
    first = row(I64) << (size.bit_length() - 1)
    return pack([first + p for p in range(size)])


def table(values: Array, dtype: DType | None = None) -> Node:
    """A flat array that kernels read, not copied. With None, it is fed at each launch."""
    if values is None:
        return Node("table", dtype or F64)
    return Node("table", values.dtype, value=np.ascontiguousarray(values).reshape(-1))


def lookup(source: Node, index: Array, offset: int = 0) -> Array:
    """``source[index + offset]``. It must exist even for samples past the end of a job."""
    return index.like(Node("lookup", source.dtype, (source, index.node), offset))


def live(x: Array) -> Array:
    """`x`, or zero for the samples that only pad a job's last rows."""
    return x.op("live")


def repeat(
    state: Sequence[Array],
    body: Callable[..., Sequence[Array]],
    most: Array,
    until: Callable[..., Array] | None = None,
    typical: float | None = None,
) -> tuple[list[Array], Array]:
    """A loop that each sample leaves on its own. Returns the last state and the number of passes.

    For one sample it means::

        k = 0
        while k < most and not until(*state):
            state = body(k, *state)
            k += 1

    `body` is traced once, and its results take the state's dtypes and shapes. All samples share
    `k`, so `body` also runs on those that have finished, where its results are dropped but its
    lookups must exist. `most` may be traced. If it or `until` is an array, each element stops on
    its own, and the state is broadcast to it. `typical` is about the mean number of passes.
    """
    start = [_traced(x) for x in state]
    alike = until is None and not isinstance(most, Traced)  # all samples stop together
    if typical is None:
        typical = _TYPICAL if isinstance(most, Traced) else most if alike else min(most, _TYPICAL)
    limit = _traced(most).astype(I64)

    def going(passes: Array, values: Sequence[Array]) -> Array:
        return passes < limit if until is None else (passes < limit) & ~_done(until(*values))

    first = going(literal(0, I64), start)
    start = [_spread(x, np.broadcast_shapes(x.dims, first.dims)) for x in start]
    start = [_anywhere(first), first, _spread(literal(0, I64), first.dims), *start]
    head = Node("loop", I64)
    carries = [x.like(Node("carry", x.dtype, (head, x.node), k)) for k, x in enumerate(start)]
    nodes = [x.node for x in carries]
    _, active, passes, *old = carries
    # The body gets arrays of its own, which it may overwrite.
    results = body(Traced(head), *(x.like(x.node) for x in old))
    new = [_spread(_traced(y).astype(x.dtype), x.dims) for x, y in zip(old, results, strict=True)]
    made = Traced(head) + literal(1, I64)
    if alike:
        active, passes = going(made, new), made
    else:
        new = [np.where(active, y, x) for x, y in zip(old, new, strict=True)]
        active, passes = active & going(made, new), np.where(active, made, passes)
    nodes += [x.node for x in (_anywhere(active), active, passes, *new)]
    # Rounded, so that kernels differ only where their costs do.
    loop = Loop(1 << round(math.log2(max(typical, 1))), exact=False)
    ran = Node("repeat", I64, (head, *nodes), loop, size=1)
    _, _, passes, *last = (
        x.like(Node("final", x.dtype, (ran,), k, x.node.size)) for k, x in enumerate(start)
    )
    return last, passes


def _traced(x: Array) -> Array:
    return x if isinstance(x, Traced) else Traced(vector(np.asarray(x)), np.shape(x))


def _done(condition: Array) -> Array:
    return _traced(condition).astype(BOOL)


def _spread(x: Array, dims: tuple[int, ...]) -> Array:
    if x.dims == dims:
        return x
    places = np.broadcast_to(np.arange(math.prod(x.dims)).reshape(x.dims), dims)
    return x.like(gather(x.node, places.ravel()), dims)


def _anywhere(x: Array) -> Array:
    node = x.node
    if node.size > 1:
        node = Node("reduce", BOOL, (node,), ("bitwise_or", node.size), 1)
    return Traced(node)


def count(index: Array, size: int, weight: Array = None) -> Node:
    """Output: `size` bins, of which each live sample adds 1 or its int64 `weight` to bin `index`.

    An index that names no bin adds nothing. All elements of an array share the same bins.
    """
    one = literal(1, I64)
    index = live(index.astype(I64) + one) - one
    operands = [index] if weight is None else [index, weight]
    nodes = align(operands, [I64] * len(operands))[0]
    widest = max(node.size for node in nodes)
    nodes = [x if x.size == widest else gather(x, np.zeros(widest, np.int64)) for x in nodes]
    return Node("count", I64, nodes, size=size)


def total(x: Array, factor: Array = None) -> Node:
    """Output: a count (of 0s and 1s) or a float64 sum over the job. Padding must be zero."""
    return Node("sum", x.dtype, (x.node,) if factor is None else (x.node, factor.node))


def zero_rows(rows: int, columns: int) -> Array:
    """A table for `total_rows`, padded and placed so that no panel straddles two cache lines."""
    width = min(1 << (columns - 1).bit_length(), -(-columns // ROW_PANEL) * ROW_PANEL)
    memory = np.zeros(rows * width + ROW_PANEL)
    start = -memory.ctypes.data // memory.itemsize % ROW_PANEL
    return memory[start : start + rows * width].reshape(rows, width)


def total_rows(rows: Array, index: Array, fed: bool = False) -> Node:
    """Output: the sum of ``rows[index]`` over the job. Row 0 must be zeros, for the padding.

    If `fed`, each launch gets the device's flat copy of `rows`, which kernels can then share.
    """
    return Node(
        "sum_rows", F64, (table(None if fed else rows), live(index).node), size=rows.shape[1]
    )


def store(x: Array) -> Node:
    """Output: every sample's value."""
    return Node("store", x.dtype, (x.node,))
