"""Products of vectors and matrices, norms and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import Node
from ..storage import table
from ..traced import Traced, as_operand, tnp
from ..tracing import Untraceable
from .common import common_dtype, handles
from .reductions import reduce

_MAX_COVARIED = 16  # columns; BLAS on real arrays is faster from about here


@handles(np.matmul)
def matmul(a: Any, b: Any) -> Traced:
    a, b = as_operand(a), as_operand(b)
    dtype = common_dtype([a, b])
    if not isinstance(a, Traced) and a.ndim == b.ndim == 2:
        return matmul(b.T, a.T).T
    left, right = (x.dims if isinstance(x, Traced) else x.shape for x in (a, b))
    if left[-1] != right[-min(b.ndim, 2)] and 1 not in (left[-1], right[-min(b.ndim, 2)]):
        raise Untraceable("it multiplies matrices whose shapes do not match")
    if b.ndim == 1:
        return reduce("sum", a * b, -1, dtype)
    if a.ndim == 1:
        return reduce("sum", a[:, None] * b, -2, dtype)
    single = isinstance(a, Traced) and a.node.size == left[-1] > 1
    if single and not isinstance(b, Traced) and b.ndim == 2 and dtype.kind == "f":
        operands = (a.astype(dtype).node, table(b.astype(dtype)))
        return a.like(Node("matmul", dtype, operands, size=right[1]), (*left[:-1], right[1]))
    return reduce("sum", a[..., None] * b[..., None, :, :], -2, dtype)


@handles(np.dot)
def dot(a: Any, b: Any) -> Traced:
    a, b = (x if isinstance(x, Traced) else np.asarray(as_operand(x)) for x in (a, b))
    if np.ndim(b) > 2:
        raise Untraceable("it calls numpy.dot on more than two dimensions")
    return matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b


@handles(np.outer)
def outer(a: Any, b: Any) -> Traced:
    return tnp.ravel(a)[:, None] * np.ravel(b)


@handles(np.trace)
def trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    return tnp.diagonal(a, offset, axis1, axis2).sum(-1)


@handles(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, axis: int = -1) -> Traced:
    return reduce(
        "sum", np.moveaxis(a, axis, -1) * np.moveaxis(b, axis, -1), -1, common_dtype([a, b])
    )


@handles(np.einsum)
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Traced:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not arrow or "." in inputs or any(len(set(term)) < len(term) for term in terms):
        raise Untraceable("it calls numpy.einsum with an ellipsis, a diagonal or no '->'")
    letters = list(dict.fromkeys(output + "".join(terms)))
    dtype = common_dtype(operands)
    product: Any = dtype.type(1)
    for term, x in zip(terms, operands, strict=True):
        ordered = np.transpose(x, [term.index(c) for c in letters if c in term])
        product = product * ordered[tuple(slice(None) if c in term else None for c in letters)]
    result = reduce("sum", product, tuple(range(len(output), len(letters))), dtype)
    return result.may_share(operands[0]) if len(operands) == 1 else result


@handles(np.linalg.vector_norm)
def vector_norm(x: Traced, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Traced:
    x = x if x.dtype.kind == "f" else x.astype(float)
    if ord == 0:
        return reduce("sum", x != 0, axis, x.dtype, keepdims=keepdims)
    if abs(ord) == np.inf:
        return reduce("max" if ord > 0 else "min", abs(x), axis, keepdims=keepdims)
    return reduce("sum", (x if ord == 2 else abs(x)) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@handles(np.linalg.norm)
def norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Traced:
    if ord is not None and (x.ndim if axis is None else np.size(axis)) > 1:
        raise Untraceable("it takes a matrix norm")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


@handles(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Traced:
    columns = [
        column.astype(float)
        for x in ([m] if y is None else [m, y])
        for column in ([x] if x.ndim == 1 else x if rowvar else x.T)
    ]
    if len(columns) > _MAX_COVARIED:
        raise Untraceable(f"it takes the covariances of more than {_MAX_COVARIED} columns")
    centred = [column - column.mean() for column in columns]
    degrees = np.ones_like(columns[0]).sum() - (int(not bias) if ddof is None else ddof)
    sums = {
        (i, j): np.maximum(a @ a, 0.0) if i == j else a @ b
        for i, a in enumerate(centred)
        for j, b in enumerate(centred[: i + 1])
    }
    places = range(len(columns))
    rows = [np.stack([sums[max(i, j), min(i, j)] for j in places]) for i in places]
    return tnp.squeeze(np.stack(rows) / degrees)


@handles(np.polyfit)
def polyfit(x: Traced, y: Traced, deg: int) -> Traced:
    if deg != 1 or not all(isinstance(a, Traced) and a.ndim == 1 for a in (x, y)):
        raise Untraceable("it calls numpy.polyfit for more than a line through two inputs")
    covariance = cov(x, y)
    slope = covariance[0, 1] / covariance[0, 0]
    return tnp.stack([slope, y.mean() - slope * x.mean()])


@handles(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Traced:
    covariance = cov(x, y, rowvar)
    places = np.arange(len(covariance))
    sd = np.sqrt(covariance[places, places])
    return tnp.clip(covariance / sd[:, None] / sd, -1.0, 1.0)
