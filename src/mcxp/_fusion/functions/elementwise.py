"""Element-wise functions that are not ufuncs."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ..batch import Untraceable
from ..graph import BOOL, F64, I64, Array, Node
from ..storage import table
from ..traced import Traced, align, checked
from .common import common_dtype, handles


@handles(np.where)
def where(condition: Any, x: Any, y: Any) -> Array:
    dtype = common_dtype([x, y])
    nodes, like = align([condition, x, y], [BOOL, dtype, dtype])
    return like(Node("where", dtype, nodes))


@handles(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    pairs = list(zip(condlist, choicelist, strict=True))
    return reduce(lambda rest, pair: np.where(pair[0], pair[1], rest), reversed(pairs), default)


@handles(np.piecewise)
def piecewise(x: Traced, condlist: Any, funclist: Any) -> Array:
    conditions = [condlist] if isinstance(condlist, Traced) else list(condlist)
    pieces = [f(x) if callable(f) else f for f in funclist]
    result = full_like(x, pieces.pop() if len(pieces) > len(conditions) else 0)
    for condition, piece in zip(conditions, pieces, strict=True):
        result.assign(np.where(condition, piece, result))
    return result


@handles(np.clip)
def clip(
    x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    for bound, limit in zip(
        (a_min, min, a_max, max), [np.maximum] * 2 + [np.minimum] * 2, strict=True
    ):
        x = x if bound is None else limit(x, bound)
    return x


@handles(np.round, np.around)
def round_(x: Array, decimals: int = 0) -> Array:
    if x.dtype.kind != "f":
        if decimals < 0:
            raise Untraceable("it rounds integers")
        return x
    scale = 10.0 ** abs(decimals)
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


@handles(np.nan_to_num)
def nan_to_num(x: Array, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if x.dtype.kind != "f":
        return x.copy()
    most = np.finfo(x.dtype).max
    ends = [most if posinf is None else posinf, -most if neginf is None else neginf]
    return select([x != x, x == np.inf, x == -np.inf], [nan, *ends], x)


@handles(np.isclose)
def isclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@handles(np.sinc)
def sinc(x: Array) -> Array:
    angle = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


@handles(np.polyval)
def polyval(p: Any, x: Array) -> Array:
    return reduce(lambda total, c: total * x + c, p if isinstance(p, Traced) else np.asarray(p), 0)


@handles(np.isin)
def isin(element: Array, test_elements: Any) -> Array:
    return reduce(np.logical_or, [element == value for value in np.ravel(test_elements)])


@handles(np.full_like)
def full_like(x: Traced, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Array:
    dtype = checked(np.dtype(dtype or x.dtype))
    return x.astype(dtype).assign(fill_value)


def lookup(values: Array, index: Array) -> Array:
    """``values[index]`` of a real vector, at traced positions known to lie inside it."""
    node = Node("lookup", checked(values.dtype), (table(values), index.astype(I64).node))
    return index.like(node)


@handles(np.searchsorted)
def searchsorted(a: Any, v: Array, side: str = "left") -> Array:
    edges = np.asarray(a)
    steps = len(edges).bit_length()
    padded = np.concatenate([edges, np.repeat(edges[-1:], 2**steps - len(edges))])
    found = np.zeros_like(v, I64)
    for step in (2**k for k in reversed(range(steps))):
        edge = lookup(padded, found + (step - 1))
        found = np.where(v <= edge if side == "left" else v < edge, found, found + step)
    return np.minimum(found, len(edges))


@handles(np.digitize)
def digitize(x: Array, bins: Any, right: bool = False) -> Array:
    if np.any(np.diff(bins) < 0):
        raise Untraceable("it calls numpy.digitize with falling bins")
    return searchsorted(bins, x, "left" if right else "right")


@handles(np.interp)
def interp(x: Array, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Array:
    knots, heights = np.asarray(xp, F64), np.asarray(fp, F64)
    slopes = np.append(np.diff(heights) / np.diff(knots), 0.0)
    x = x.astype(F64)
    inside = np.clip(x, knots[0], knots[-1])
    piece = searchsorted(knots[1:], inside, "right")
    value = lookup(slopes, piece) * (inside - lookup(knots, piece)) + lookup(heights, piece)
    value = np.where(x < knots[0], heights[0] if left is None else left, value)
    return value if right is None else np.where(x > knots[-1], right, value)


handles(np.zeros_like, np.empty_like)(lambda x, dtype=None, device=None: full_like(x, 0, dtype))
handles(np.ones_like)(lambda x, dtype=None, device=None: full_like(x, 1, dtype))
handles(np.copy)(lambda x: x.astype(x.dtype))
handles(np.astype)(Traced.astype)
handles(np.real)(lambda x: x)
handles(np.imag)(lambda x: full_like(x, 0))
handles(np.divmod)(lambda a, b: (a // b, a % b))
handles(np.ndim)(lambda x: x.ndim)
handles(np.shape)(lambda x: x.shape)
handles(np.size)(lambda x, axis=None: x.size if axis is None else x.shape[axis])
