"""Calls such as ``stats.norm.cdf(x)`` in a traced model.

SciPy's public methods want real arrays. The formulas behind them, the ``_cdf`` and ``_ppf`` that
a subclass defines, can often be traced. Where they cannot, fixed parameters allow a table.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .._fusion import F64, I64, Traced, Untraceable, record, tnp
from .._fusion.functions.elementwise import lookup
from .._fusion.length import SymbolicBatch
from .._fusion.stand_ins import STAND_INS
from .._fusion.tables import as_table
from .._fusion.traced import align, as_operand
from .._lazy import cached_property
from .curves import METHODS, tabulated

#: Each method's value below the support, and above it.
_OUTSIDE = {
    "pdf": (0, 0), "logpdf": (-np.inf, -np.inf), "pmf": (0, 0), "logpmf": (-np.inf, -np.inf),
    "cdf": (0, 1), "sf": (1, 0), "logcdf": (-np.inf, 0), "logsf": (0, -np.inf),
}  # fmt: skip
_QUANTILES = ("ppf", "isf")
#: Functions of `scipy.special` that are a family's method.
_SPECIAL = {
    "stdtr": ("t", "cdf"), "stdtrit": ("t", "ppf"),
    "gammainc": ("gamma", "cdf"), "gammaincc": ("gamma", "sf"),
    "gammaincinv": ("gamma", "ppf"), "gammainccinv": ("gamma", "isf"),
    "betainc": ("beta", "cdf"), "betaincinv": ("beta", "ppf"),
}  # fmt: skip
_MAX_TABLES = 64  # for a vector of shape parameters
_SPANS = [2**k for k in range(17)]  # of the counts in a discrete family's table


def _scipys_own(family: Any) -> Any:
    """The instance in `scipy.stats` of which `family` is a copy, or None."""
    own: Any = getattr(sys.modules["scipy.stats"], str(family.name), None)
    return own if type(own) is type(family) and (own.a, own.b) == (family.a, family.b) else None


def _fixed(family: Any, method: str, shapes: Sequence[Any]) -> tuple[float, ...]:
    if _scipys_own(family) is None or any(isinstance(s, Traced) or np.ndim(s) for s in shapes):
        raise Untraceable(
            f"it calls SciPy's {family.name}.{method}, which has no formula that can be traced",
            "a table takes its place when the shape parameters are fixed",
        )
    return tuple(np.asarray(s).item() for s in shapes)


def _from_table(family: Any, method: str, z: Traced, shapes: Sequence[Any]) -> Traced:
    if all(not isinstance(s, Traced) and np.ndim(s) < 2 for s in shapes):
        z, *_ = tnp.broadcast_arrays(z, *shapes)
        if any(map(np.ndim, shapes)) and z.dims[-1] <= _MAX_TABLES:
            each = zip(*(np.broadcast_to(s, z.dims[-1]) for s in shapes), strict=True)
            columns = [_from_table(family, method, z[..., k], own) for k, own in enumerate(each)]
            return tnp.stack(columns, -1)
    fixed, function = _fixed(family, method, shapes), None
    # SciPy's defaults integrate and solve for each value, which would take minutes.
    if method in METHODS and {"_cdf", "_ppf"} <= vars(type(family)).keys():
        with warnings.catch_warnings(action="ignore"), suppress(ArithmeticError, ValueError):
            function = tabulated(_scipys_own(family), fixed, method)
    if function is None:
        raise Untraceable(f"it calls SciPy's {family.name}.{method}, which no table matches")
    return function(z)


def _from_formula(family: Any, method: str, z: Traced, shapes: Sequence[Any]) -> Traced | None:
    """The family's own code, traced apart, so that its failure does not end the model's trace."""
    varying = [z, *(s for s in shapes if isinstance(s, Traced) or np.ndim(s))]
    nodes, like = align(varying, [F64] * len(varying))
    size, batch = like(nodes[0]).index.size, SymbolicBatch(61)
    inner = (
        tnp.broadcast_to(Traced(n, (1, n.size), batch), (batch.measure(), size)) for n in nodes
    )
    args = [
        next(inner).copy() if isinstance(x, Traced) or np.ndim(x) else np.asarray(x)
        for x in (z, *shapes)
    ]
    try:
        y = record(lambda: getattr(family, f"_{method}")(*args) + np.zeros_like(args[0]))
    except Untraceable:
        return None
    if batch.measured or batch.turning_points or y.dims != (1, size) or y.mask is not None:
        return None
    return like(y.node)


def _standard(family: Any, method: str, z: Traced, shapes: Sequence[Any]) -> Traced:
    if (y := _from_formula(family, method, z, shapes)) is not None:
        return y
    if method == "pdf" and (y := _from_formula(family, "logpdf", z, shapes)) is not None:
        return tnp.exp(y)
    return _from_table(family, method, z, shapes)


def _with_ends(family: Any, method: str, z: Traced, shapes: Sequence[Any], y: Traced) -> Traced:
    """`y`, but SciPy's values at the ends of the domain and past them."""
    low, high = family._get_support(*shapes)
    if method in _QUANTILES:
        first, last = (low, high) if method == "ppf" else (high, low)
        return tnp.select([z == 0, z == 1, (z > 0) & (z < 1)], [first, last, y], np.nan)
    below, above = _OUTSIDE[method]
    inside = family._support_mask(z, *shapes) if below == above else (z > low) & (z < high)
    return tnp.select([z != z, inside, z <= low], [np.nan, y, below], above)


def _continuous(family: Any, method: str, x: Traced, shapes: Any, loc: Any, scale: Any) -> Traced:
    z = x if method in _QUANTILES else (x - loc) / scale
    y = _with_ends(family, method, z, shapes, _standard(family, method, z, shapes))
    if method in _QUANTILES:
        return y * scale + loc
    return y / scale if method == "pdf" else y - np.log(scale) if method == "logpdf" else y


def _discrete(family: Any, method: str, x: Traced, shapes: Any, loc: Any) -> Traced:
    low, high = family._get_support(*shapes)
    if method.endswith("pmf"):
        k = x - loc
        y = _from_formula(family, method, k, shapes)
        if y is None and (y := _from_formula(family, "logpmf", k, shapes)) is not None:
            y = tnp.exp(y)
        if y is not None:
            inside = (k >= low) & (k <= high) & (k == np.floor(k)) & np.isfinite(k)
            return tnp.select([k != k, inside], [np.nan, y], _OUTSIDE[method][0])
    fixed = _fixed(family, method, shapes)
    last = next((low + span for span in _SPANS if family.sf(low + span, *fixed) < 1e-300), None)
    if last is None or not np.isfinite(low) or method not in ("cdf", "sf", "ppf"):
        raise Untraceable(f"it calls SciPy's {family.name}.{method}, which no table matches")
    values = getattr(family, method.replace("ppf", "cdf"))(np.arange(low - 1, last + 1), *fixed)
    if method == "ppf":
        k = low - 1 + tnp.searchsorted(np.maximum.accumulate(values), x).astype(F64)
        return tnp.select([x == 1, (x >= 0) & (x < 1)], [high, k], np.nan) + loc
    place = tnp.clip(np.floor(x - loc) - (low - 1), 0, len(values) - 1)
    place = tnp.where(place == place, place, 0).astype(I64)
    return tnp.where(x == x, lookup(values, place), np.nan)


class _Distribution:
    """A family such as ``stats.norm`` or, with `parameters`, a frozen distribution."""

    def __init__(self, family: Any, parameters: Any = None, real: Any = None) -> None:
        self._family, self._parameters = family, parameters
        if real is not None:
            self._real = real

    @cached_property
    def _real(self) -> Any:
        args, options = self._parameters
        return self._family(*args, **options)

    def __call__(self, *args: Any, **options: Any) -> _Distribution:
        return _Distribution(self._family, (args, options))

    def __getattr__(self, name: str) -> Any:
        if name in _OUTSIDE or name in _QUANTILES:
            return partial(self._method, name)
        return getattr(self._real, name)

    def _method(self, method: str, x: Any, /, *args: Any, **options: Any) -> Any:
        given, named = self._parameters or (args, options)
        traced = [v for v in (x, *given, *named.values()) if isinstance(v, Traced)]
        if not traced:
            return as_table(getattr(self._real, method)(x, *args, **options))
        family = self._family
        shapes, loc, scale = family._parse_args(*given, **named)
        loc, scale, *shapes = map(as_operand, (loc, scale, *shapes))
        shapes = [s if isinstance(s, Traced) else np.asarray(s) for s in shapes]
        x = x.astype(F64) if isinstance(x, Traced) else tnp.zeros_like(traced[0], F64) + x
        if hasattr(family, "pmf"):
            y = _discrete(family, method, x, shapes, loc)
        else:
            y = _continuous(family, method, x, shapes, loc, scale)
        return tnp.where(np.logical_and(family._argcheck(*shapes), scale > 0), y, np.nan)


def _stand_in(x: Any) -> _Distribution | None:
    if (stats := sys.modules.get("scipy.stats")) is None:
        return None
    kinds = (stats.rv_continuous, stats.rv_discrete)
    if isinstance(x, kinds):
        return _Distribution(x, real=x)
    if type(x).__name__.endswith("_frozen") and isinstance(getattr(x, "dist", None), kinds):
        return _Distribution(x.dist, (x.args, x.kwds), x)
    return None


def _special(name: str, *args: Any) -> Traced:
    import scipy.special
    from scipy import stats

    (family, method), (*shapes, x) = _SPECIAL[name], args
    family = getattr(stats, family)
    y = _from_table(family, method, z := x.astype(F64), shapes)
    y = _with_ends(family, method, z, shapes, y)
    if method not in _QUANTILES:
        y = tnp.where((z < family.a) | (z > family.b), np.nan, y)
    given = [getattr(v, "dtype", type(v)) for v in args]
    return y.astype(getattr(scipy.special, name).resolve_dtypes((*given, None))[-1])


def install() -> None:
    """Make these calls known to the tracer, which has no statistics of its own."""
    STAND_INS.append(_stand_in)
    Traced.handlers.update({name: partial(_special, name) for name in _SPECIAL})
