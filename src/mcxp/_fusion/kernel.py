"""The pieces from which a kernel's graph is put together, around any traced function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .graph import F64, I64, U64, Array, DType, Host, Node, const
from .llvm import ROW_PANEL
from .storage import iota
from .traced import Traced, align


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


def job(word: int, dtype: DType = U64) -> Array:
    """A word of the job's record. Word 0 is its number of samples."""
    return Traced(Node("job", dtype, attr=word))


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


def total(x: Array, factor: Array = None) -> Node:
    """Output: a count (of 0s and 1s) or a float64 sum over the job. Padding must be zero."""
    return Node("sum", x.dtype, (x.node,) if factor is None else (x.node, factor.node))


def zero_rows(rows: int, columns: int) -> Array:
    """A table for `total_rows`, padded and placed so that no panel straddles two cache lines."""
    width = min(1 << (columns - 1).bit_length(), -(-columns // ROW_PANEL) * ROW_PANEL)
    memory = np.zeros(rows * width + ROW_PANEL)
    start = -memory.ctypes.data // memory.itemsize % ROW_PANEL
    return memory[start : start + rows * width].reshape(rows, width)


def total_rows(rows: Array, index: Array) -> Node:
    """Output: the sum of ``rows[index]`` over the job. Row 0 must be zeros, for the padding."""
    return Node("sum_rows", F64, (table(rows), live(index).node), size=rows.shape[1])


def store(x: Array) -> Node:
    """Output: every sample's value."""
    return Node("store", x.dtype, (x.node,))
