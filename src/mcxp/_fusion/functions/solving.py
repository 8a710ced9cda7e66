"""Small linear systems, by elimination with partial pivoting. A singular one gives NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import F32, F64
from ..traced import Traced, as_operand, tnp
from ..tracing import Untraceable
from .common import common_dtype, handles

_MAX_ORDER = 16


def _dims(x: Any) -> tuple[int, ...]:
    return x.dims if isinstance(x, Traced) else x.shape


def _order(a: Any) -> int:
    *_, rows, columns = _dims(a)
    if rows != columns or (isinstance(a, Traced) and a.batch and a.axis >= a.ndim - 2):
        raise Untraceable("it solves with a matrix that is not square for each sample")
    if rows > _MAX_ORDER and isinstance(a, Traced):
        raise Untraceable(f"it solves more than {_MAX_ORDER} equations")
    return rows


def _eliminated(rows: list[Traced]) -> tuple[list[Traced], Traced]:
    """The rows of an upper triangle, each from its diagonal on, and the determinant."""
    done: list[Traced] = []
    determinant: Any = 1
    while rows:
        pivot, *rest = rows
        for k, row in enumerate(rest):
            swap = abs(row[..., :1]) > abs(pivot[..., :1])
            pivot, rest[k] = tnp.where(swap, row, pivot), tnp.where(swap, pivot, row)
            determinant = np.where(swap[..., 0], -determinant, determinant)
        first = tnp.where(pivot[..., :1] == 0, 1, pivot[..., :1])
        rows = [row[..., 1:] - row[..., :1] / first * pivot[..., 1:] for row in rest]
        done.append(pivot)
        determinant = determinant * pivot[..., 0]
    return done, determinant


@handles(np.linalg.det)
def det(a: Traced) -> Traced:
    wide = a.astype(F64)
    determinant = _eliminated([wide[..., k, :] for k in range(_order(a))])[1]
    return determinant.astype(F32 if a.dtype == F32 else F64)


@handles(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    a, b = as_operand(a), as_operand(b)
    n, dtype = _order(a), F32 if common_dtype([a, b]) == F32 else F64
    if not isinstance(a, Traced):  # one matrix for all samples
        return (np.linalg.inv(a.astype(F64)) @ b).astype(dtype)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if _dims(b)[-2] != n or (isinstance(b, Traced) and b.batch and b.axis >= b.ndim - 2):
        raise Untraceable("it solves for a right side of another shape", "pass b[..., None]")
    a, b = a.astype(F64), b.astype(F64)
    a, b = np.broadcast_arrays(a, b[..., :1])[0], np.broadcast_arrays(b, a[..., :1])[0]
    joined = tnp.concatenate([a, b], -1)
    known: list[Traced] = []  # the last unknowns
    for row in reversed(_eliminated([joined[..., k, :] for k in range(n)])[0]):
        rest = row[..., 1 + len(known) :]
        for k, value in enumerate(known, 1):
            rest = rest - row[..., k : k + 1] * value
        known.insert(0, rest / tnp.where(row[..., :1] == 0, np.nan, row[..., :1]))
    return tnp.stack(known, -2).astype(dtype)


@handles(np.linalg.inv)
def inv(a: Traced) -> Traced:
    return solve(a, np.eye(_order(a), dtype=a.dtype))
