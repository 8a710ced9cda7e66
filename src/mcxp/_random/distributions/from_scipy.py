"""`scipy.stats` distributions of either style, as inverse-CDF tables."""

from __future__ import annotations

import hashlib
import math
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..._fusion import I64, Array
from ..base import Distribution, Shape, checked_shape
from ..stream import Stream
from .inverse_cdf import InverseCDF, Pieces, atoms, cubics

_EXACT_ATOMS, _BINS_PER_OCTAVE, _MAX_ELEMENTS = 2**16, 2**12, 1024
_by_object: weakref.WeakKeyDictionary[Any, _Table] = weakref.WeakKeyDictionary()


class _Functions(NamedTuple):
    """What is needed of one scalar distribution."""

    ppf: Callable[[Array], Array]
    isf: Callable[[Array], Array]
    pmf: Callable[[Array], Array] | None
    mean: Callable[[], Array]
    low: float
    high: float


class _Table(NamedTuple):
    inverse: InverseCDF
    discrete: bool
    whole: bool
    digest: str  # of some quantiles, rounded, so that it is the same on any machine


def is_scipy(value: Any) -> bool:
    """Whether `value` comes from `scipy.stats`, as a distribution or by inheritance."""
    return any(cls.__module__.startswith("scipy.stats") for cls in type(value).__mro__)


class FromScipy(Distribution):
    """A univariate `scipy.stats` distribution. Inputs need this wrapper only for `shape`.

    Examples
    --------
    >>> from scipy import stats
    >>> FromScipy(stats.gamma(2.5), shape=12).shape
    (12,)
    """

    _label: str
    _table: _Table

    def __init__(self, distribution: Any, *, shape: Shape = None) -> None:
        if hasattr(distribution, "freeze") and not distribution.shapes:
            distribution = distribution.freeze()
        family: Any = getattr(distribution, "dist", None)
        if hasattr(family, "ppf"):
            given = [
                *map(str, distribution.args),
                *(f"{k}={v}" for k, v in distribution.kwds.items()),
            ]
            self._set(_label=f"{family.name}({', '.join(given)})")
        elif hasattr(distribution, "icdf") and not isinstance(distribution, type):
            self._set(_label=str(distribution))
        else:
            raise TypeError(
                f"{type(distribution).__name__} is not a univariate distribution with its "
                "parameters set; give one such as scipy.stats.gamma(2.0), or "
                "mcxp.MultivariateNormal"
            )
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._require(~np.isnan(distribution.support()), "SciPy rejects these parameters")
            table = _cached_table(distribution)
        self._set(_table=table, shape=checked_shape(shape, table.inverse.shape))

    def description(self) -> list[Any]:
        return ["FromScipy", str(self.shape), self._table.digest]

    def __repr__(self) -> str:
        return self._label

    def draw(self, stream: Stream) -> Array:
        table = self._table
        x = table.inverse(stream.precise_uniform())
        if table.discrete and table.inverse.terms > 1:
            x = np.floor(x)
        return x.op("whole", dtype=I64) if table.whole else x.astype(stream.dtype)


def _cached_table(distribution: Any) -> _Table:
    import scipy.stats

    family = getattr(distribution, "dist", None)
    named = getattr(scipy.stats, str(getattr(family, "name", None)), None)
    if type(family) is type(named) and family is not None:
        with suppress(TypeError):  # arrays of parameters have no hash
            return _named_table(named, distribution.args, tuple(distribution.kwds.items()))
    if distribution not in _by_object:
        _by_object[distribution] = _tabulate(distribution)
    return _by_object[distribution]


@lru_cache(maxsize=64)
def _named_table(family: Any, args: tuple[Any, ...], options: tuple[Any, ...]) -> _Table:
    return _tabulate(family(*args, **dict(options)))


def _tabulate(distribution: Any) -> _Table:
    shape = np.shape(distribution.support()[0])
    if math.prod(shape) > _MAX_ELEMENTS:
        raise ValueError(
            f"a scipy.stats distribution has {math.prod(shape):,} sets of parameters, past the "
            f"limit of {_MAX_ELEMENTS:,}; give it scalar ones and use mcxp.FromScipy(..., shape=)"
        )
    family: Any = getattr(distribution, "dist", None)
    discrete, elements = False, []
    for index in np.ndindex(shape):
        functions = _functions(distribution, shape, index)
        discrete = functions.pmf is not None
        if hasattr(family, "xk"):
            elements.append(atoms(family.xk + (functions.low - family.xk[0]), family.pk))
        else:
            elements.append(_lattice(functions) if discrete else _continuous(functions))
    whole = discrete and not any(
        (p.coefficients[:, 0] % 1).any() or max(-p.low, p.high) >= 2**51 for p in elements
    )
    probes = np.array([-0.4321, -0.1234, -1.2e-3, -1.2e-6, 1.2e-6, 1.2e-3, 0.1234, 0.4321])
    places = [(p, np.searchsorted(p.starts, probes) - 1) for p in elements]
    text = [f"{x:.8g}" for p, k in places for x in (*p.coefficients[k, 0], *p.starts[k])]
    return _Table(
        InverseCDF(elements, shape), discrete, whole, hashlib.sha256(str(text).encode()).hexdigest()
    )


def _functions(distribution: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> _Functions:
    from scipy import stats
    from scipy.stats import sampling

    ends = [float(np.broadcast_to(end, shape)[index]) for end in distribution.support()]
    if hasattr(distribution, "icdf"):

        def one(function: Any) -> Callable[[Array], Array]:
            return lambda x: function(np.reshape(x, np.shape(x) + (1,) * len(shape)))[(..., *index)]

        discrete = any(cls.__name__ == "DiscreteDistribution" for cls in type(distribution).__mro__)
        pmf = one(distribution.pmf) if discrete else None
        return _Functions(
            one(distribution.icdf),
            one(distribution.iccdf),
            pmf,
            lambda: distribution.mean()[index],
            *ends,
        )
    family = distribution.dist
    if shape:
        distribution = family(
            *(np.broadcast_to(x, shape)[index] for x in distribution.args),
            **{name: np.broadcast_to(x, shape)[index] for name, x in distribution.kwds.items()},
        )
    if isinstance(family, stats.rv_discrete):
        return _Functions(
            distribution.ppf, distribution.isf, distribution.pmf, distribution.mean, *ends
        )
    ppf, isf = distribution.ppf, distribution.isf
    if type(family)._ppf is stats.rv_continuous._ppf or family.name in _SLOW_QUANTILES:
        # SciPy would find each quantile by root-finding, often on a numerical integral.
        if family.name == "vonmises":  # its density repeats, but its draws lie within one turn
            ends = list(distribution.median() + np.array([-np.pi, np.pi]))
        density = SimpleNamespace(pdf=lambda x: np.asarray(distribution.pdf(x)).item())
        with suppress(sampling.UNURANError):
            ppf = sampling.NumericalInversePolynomial(
                density, center=float(distribution.median()), domain=ends, u_resolution=1e-11
            ).ppf
            isf = lambda q: ppf(np.minimum(1 - q, 1 - 2.0**-53))
    return _Functions(ppf, isf, None, distribution.mean, *ends)


_SLOW_QUANTILES = ("norminvgauss", "ksone")


def _continuous(functions: _Functions) -> Pieces:
    def quantile(w: Array) -> Array:
        # Far in a tail some of SciPy's functions fail. There, stop at the last value that works.
        x = np.full(w.shape, np.nan)
        for floor in (0.0, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10):
            for side, function in ((w > 0, functions.ppf), (w < 0, functions.isf)):
                missing = side & ~np.isfinite(x)
                tails, where = np.unique(np.maximum(abs(w[missing]), floor), return_inverse=True)
                with suppress(OverflowError):
                    x[missing] = function(tails)[where] if len(tails) else []
        if not np.isfinite(x).all():
            raise ValueError(
                "a scipy.stats distribution has quantiles that are not finite, at a tail "
                f"probability of {abs(w[~np.isfinite(x)]).max():.3g}; check its parameters"
            )
        return x

    return cubics(quantile, functions.low, functions.high)


def _lattice(functions: _Functions) -> Pieces:
    """Masses outwards from the median: singly at first, then in bins that widen with distance."""
    assert functions.pmf is not None
    median = float(functions.ppf(0.5))
    if math.isnan(median):  # SciPy's search fails for some very large parameters
        median = float(np.rint(functions.mean()))
    parts = [(np.array([median]), functions.pmf(np.array([median])), np.ones(1))]
    ends, total, reach = (
        {1: functions.high - median, -1: median - functions.low},
        parts[0][1].sum(),
        1,
    )
    while reach <= min(max(ends.values()), 2**49):
        width, found = 1 if reach < _EXACT_ATOMS else reach // _BINS_PER_OCTAVE, 0.0
        for side, end in ends.items():
            near = np.arange(reach, min(2 * reach, end + 1), width, dtype=float)
            widths = np.minimum(width, end + 1 - near)
            first = median + (near if side > 0 else 1 - near - widths)
            middles = {np.floor, np.ceil} if width > 1 else {np.floor}
            density = sum(functions.pmf(first + f((widths - 1) / 2)) for f in middles) / len(
                middles
            )
            parts.append((first, widths * np.nan_to_num(density), widths))
            found += parts[-1][1].sum()
        total, reach = total + found, 2 * reach
        if found < 1e-18 and total > 1 - 1e-6:
            break
    if not abs(total - 1) < 1e-3:
        raise ValueError(
            f"a discrete scipy.stats distribution has {total:.6g} of its mass within 2**50 of its "
            "median, not all of it; check its parameters"
        )
    values, masses, widths = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(values)
    return atoms(values[order], masses[order], widths[order])
