"""SciPy's special functions that are not single operations, and other libraries' ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import F64
from ..traced import Traced, as_operand, tnp
from ..tracing import Untraceable
from .common import handles, overrides


def _peak(x: Traced, axis: Any) -> Traced:
    peak = x.max(axis, keepdims=True)
    return tnp.where(np.isfinite(peak), peak, 0)


def _real(x: Traced) -> Traced:
    return x if x.dtype.kind == "f" else x.astype(F64)


@overrides("scipy.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if not isinstance(a, Traced):
        return NotImplemented
    a = _real(a) if b is None else tnp.where(as_operand(b) == 0, -np.inf, _real(a))
    peak = _peak(a, axis)
    terms = tnp.exp(a - peak) if b is None else tnp.exp(a - peak) * b
    return tnp.log(terms.sum(axis, keepdims=keepdims)) + peak.max(axis, keepdims=keepdims)


@overrides("scipy.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    if not isinstance(x, Traced):
        return NotImplemented
    terms = tnp.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


@handles("foreign ufunc")
def foreign_ufunc(name: str, *args: Any, **options: Any) -> Any:
    """Another library's ufunc, whose name is NumPy's or SciPy's behind a prefix."""
    import scipy.special

    _, special, rest = name.partition("_scipy_special_")
    module, short = (scipy.special, rest) if special else (np, name.partition("_")[2])
    function = getattr(module, short, None)
    if function is not np.where and not isinstance(function, np.ufunc):
        raise Untraceable(f"it calls {name}", "use NumPy's function")
    options = {key: value for key, value in options.items() if value is not None}
    return function(*map(as_operand, args), **options)
