"""Element-wise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import BOOL, F64, I64, DType, Host, Node
from ..storage import shared_table
from ..traced import Traced, align, as_operand, checked, tnp
from ..tracing import Untraceable
from .common import common_dtype, handles, require


@handles(np.where)
def where(condition: Any, x: Any = None, y: Any = None) -> Traced:
    if x is None:
        raise Untraceable("it asks np.where for positions", "use np.where(condition, a, b)")
    dtype = common_dtype([x, y])
    nodes, like = align([condition, x, y], [BOOL, dtype, dtype])
    return like(Node("where", dtype, nodes))


@handles(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Traced:
    dtype = common_dtype([*choicelist, default])
    result = default if isinstance(default, Traced) else np.asarray(default, dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = tnp.where(condition, choice, result)
    return result.astype(dtype)  # type: ignore[return-value]


@handles(np.piecewise)
def piecewise(x: Traced, condlist: Any, funclist: Any) -> Traced:
    conditions = [condlist] if isinstance(condlist, Traced) else list(condlist)
    pieces = [f(x.copy()) if callable(f) else f for f in funclist]
    result = full_like(x, pieces.pop() if len(pieces) > len(conditions) else 0)
    for condition, piece in zip(conditions, pieces, strict=True):
        result.assign(np.where(condition, piece, result))
    return result


@handles(np.clip)
def clip(
    x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Traced:
    x = x.copy() if isinstance(x, Traced) else x
    for bound, limit in zip(
        (a_min, min, a_max, max), [np.maximum] * 2 + [np.minimum] * 2, strict=True
    ):
        x = x if bound is None else limit(x, bound)
    return x


@handles(np.round, np.around)
def round_(x: Traced, decimals: int = 0) -> Traced:
    if x.dtype.kind != "f":
        if decimals < 0 or x.dtype == BOOL:
            raise Untraceable("it rounds integers", "convert them with .astype(float)")
        probe = np.zeros(1, x.dtype)  # older releases of NumPy return integers uncopied
        return x if np.round(probe) is probe else x.copy()
    scale = 10.0 ** abs(decimals)
    return tnp.rint(x * scale) / scale if decimals >= 0 else tnp.rint(x / scale) * scale


@handles(np.nan_to_num)
def nan_to_num(x: Traced, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Traced:
    if x.dtype.kind != "f":
        return x.copy()
    most = np.finfo(x.dtype).max
    ends = [most if posinf is None else posinf, -most if neginf is None else neginf]
    return select([x != x, x == np.inf, x == -np.inf], [nan, *ends], x)


@handles(np.isclose)
def isclose(a: Traced, b: Traced, rtol: float = 1e-5, atol: float = 1e-8) -> Traced:
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@handles(np.sinc)
def sinc(x: Traced) -> Traced:
    angle = np.pi * np.where(x == 0, 1e-20, x)
    return tnp.sin(angle) / angle


@handles(np.polyval)
def polyval(p: Any, x: Any) -> Traced:
    total = tnp.zeros_like(x)
    for coefficient in as_operand(p):
        total = total * x + coefficient
    return total


@handles(np.isin)
def isin(element: Traced, test_elements: Any, *, invert: bool = False) -> Traced:
    found = full_like(element, False, BOOL)
    for value in np.ravel(test_elements):
        found = found | (element == value)
    return ~found if invert else found


@handles(np.full_like)
def full_like(x: Traced, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Traced:
    dtype, value = checked(x.dtype if dtype is None else np.dtype(dtype)), as_operand(fill_value)
    scalar = not isinstance(value, Traced) and not np.ndim(value)
    first = Node("param", dtype, value=np.full((), value if scalar else 0, dtype)[()])
    result = Traced.filled(first, x.dims, x.batch, x.axis)
    result.mask = x.mask
    return result if scalar else result.assign(value)


@handles("whole power")
def whole_power(base: Any, exponent: Any, dtype: DType) -> Traced:
    """An integer to an integer's power, by squaring. It wraps as NumPy's does."""
    base, exponent = (x.astype(dtype) if hasattr(x, "astype") else x for x in (base, exponent))
    bits = 8 * dtype.itemsize - (dtype.kind == "i")
    if not isinstance(exponent, Traced):
        if np.min(exponent) < 0:
            raise Untraceable("it raises integers to a negative power", "use a float base")
        bits = max(1, int(np.max(exponent)).bit_length())
    elif dtype.kind == "i":
        require(exponent, 0, 2**bits - 1, "integer exponent")
    if isinstance(exponent, Traced) and type(base) is int and base == 2:
        return tnp.left_shift(dtype.type(1), exponent)
    if not isinstance(base, Traced):
        base = np.asarray(base, dtype)
    result: Any = dtype.type(1)
    for bit in range(bits):
        result = tnp.where((exponent >> bit) & 1, result * base, result)
        base = base * base
    return result


def lookup(values: Host, index: Any) -> Traced:
    """``values[index]`` of a real array, at flat traced positions known to lie inside it."""
    node = Node("lookup", checked(values.dtype), (shared_table(values), index.astype(I64).node))
    return index.like(node)


@handles(np.searchsorted)
def searchsorted(a: Any, v: Traced, side: str = "left") -> Traced:
    edges = np.asarray(a)
    if not (edges[1:] >= edges[:-1]).all():
        raise Untraceable("it searches values that do not rise")
    steps = len(edges).bit_length()
    padded = np.concatenate([edges, np.repeat(edges[-1:], 2**steps - len(edges))])
    found = tnp.zeros_like(v, I64)
    for step in (2**k for k in reversed(range(steps))):
        edge = lookup(padded, found + (step - 1))
        found = tnp.where(v <= edge if side == "left" else v < edge, found, found + step)
    return tnp.minimum(found, len(edges))


@handles(np.digitize)
def digitize(x: Traced, bins: Any, right: bool = False) -> Traced:
    return searchsorted(bins, x, "left" if right else "right")


@handles(np.interp)
def interp(x: Traced, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Traced:
    knots, heights = np.asarray(xp, F64), np.asarray(fp, F64)
    slopes = np.append(np.diff(heights) / np.diff(knots), 0.0)
    x = x.astype(F64)
    inside = tnp.clip(x, knots[0], knots[-1])
    piece = searchsorted(knots[1:], inside, "right")
    value = lookup(slopes, piece) * (inside - lookup(knots, piece)) + lookup(heights, piece)
    value = tnp.where(x < knots[0], heights[0] if left is None else left, value)
    return value if right is None else tnp.where(x > knots[-1], right, value)


handles(np.zeros_like, np.empty_like)(lambda x, dtype=None, device=None: full_like(x, 0, dtype))
handles(np.ones_like)(lambda x, dtype=None, device=None: full_like(x, 1, dtype))
handles(np.copy)(lambda x, order=None: x.astype(x.dtype))
handles(np.astype)(Traced.astype)
handles(np.isneginf)(lambda x: x == -np.inf)
handles(np.isposinf)(lambda x: x == np.inf)
handles(np.real)(lambda x: x)
handles(np.imag)(lambda x: full_like(x, 0))
handles(np.divmod)(lambda a, b: (a // b, a % b))
handles(np.ndim)(lambda x: x.ndim)
handles(np.shape)(lambda x: x.shape)
handles(np.size)(lambda x, axis=None: x.size if axis is None else x.shape[axis])
