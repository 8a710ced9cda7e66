"""`scipy.stats` distributions of either style, as inverse-CDF tables."""

from __future__ import annotations

import hashlib
import math
import warnings
import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ... import _checks as check
from ..._fusion import I64, Array
from ..._lazy import cached_property
from ..base import Distribution, Shape, checked_shape, refuse_masked
from ..scope import is_reference, spelled
from ..stream import Stream
from .inverse_cdf import InverseCDF, Pieces, atoms
from .multivariate import multivariate_of
from .scipy_tables import Functions, tabulate

_MAX_ELEMENTS = 1024
_SLOW_QUANTILES = ("norminvgauss", "ksone")
_SLOW_CDFS = ("levy_stable", "studentized_range", "geninvgauss", "genhyperbolic", "norminvgauss")
_MARKS = np.array([-0.4321, -0.1234, -1.2e-3, -1.2e-6, 1.2e-6, 1.2e-3, 0.1234, 0.4321])
_by_object: weakref.WeakKeyDictionary[Any, tuple[_Table, bytes]] = weakref.WeakKeyDictionary()


class _Table(NamedTuple):
    inverse: InverseCDF
    discrete: bool
    whole: bool
    digest: str  # of the table itself
    description: list[Any]  # of the distribution, whatever table is made of it
    marks: Array  # some draws, at which a change to the distribution shows


def is_scipy(value: Any) -> bool:
    """Whether `value` comes from `scipy.stats`, as a distribution or by inheritance."""
    return any(cls.__module__.startswith("scipy.stats") for cls in type(value).__mro__)


class FromScipy(Distribution):
    """A `scipy.stats` distribution. Inputs need this wrapper only for `shape`.

    Examples
    --------
    >>> from scipy import stats
    >>> FromScipy(stats.gamma(2.5), shape=12).shape
    (12,)
    """

    _label: str
    _table: _Table

    def __new__(cls, distribution: Any = None, *, shape: Shape = None) -> Any:
        return multivariate_of(distribution, shape) or super().__new__(cls)

    def __init__(self, distribution: Any, *, shape: Shape = None) -> None:
        if hasattr(distribution, "freeze") and not distribution.shapes:
            distribution = distribution.freeze()
        family: Any = getattr(distribution, "dist", None)
        if hasattr(family, "ppf"):
            for value in (*distribution.args, *distribution.kwds.values()):
                refuse_masked(f"a parameter of {family.name}", value)
                if is_reference(value):
                    raise TypeError(
                        f"a parameter of scipy.stats.{family.name} is {spelled(value)}, but only "
                        "mcxp's own families, such as mcxp.Gamma, can refer to other inputs"
                    )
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
                "parameters set; give one such as scipy.stats.gamma(2.0), or a "
                "multivariate_normal, multivariate_t or dirichlet"
            )
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._require(~np.isnan(distribution.support()), "SciPy rejects these parameters")
            try:
                table = _cached_table(distribution)
            except ValueError as error:
                raise ValueError(f"{self!r} cannot be drawn from: {error}") from None
        self._set(_table=table, shape=checked_shape(shape, table.inverse.shape))

    def description(self) -> list[Any]:
        return ["FromScipy", str(self.shape), *self._table.description]

    @cached_property
    def identity(self) -> Hashable:
        return self.shape, self._table.digest

    def __repr__(self) -> str:
        return self._label

    def draw(self, stream: Stream) -> Array:
        table = self._table
        x = table.inverse(stream.precise_uniform())
        if table.discrete and table.inverse.terms > 1:
            x = np.floor(x)
        return x.op("whole", dtype=I64) if table.whole else x.astype(stream.dtype)


def as_distribution(what: str, value: Any) -> Distribution | None:
    """A user's value as one of ours, or None for a constant."""
    if isinstance(value, Distribution):
        return value
    if is_scipy(value):
        return FromScipy(value)
    if isinstance(value, type) and issubclass(value, Distribution):
        raise TypeError(f"{what} is the class {value.__name__}; call it with its parameters")
    if isinstance(value, list | tuple) and any(
        isinstance(x, Distribution) or is_scipy(x) for x in value
    ):
        raise TypeError(
            f"{what} is a list of distributions; give each its own name, "
            "or give one distribution arrays of parameters"
        )
    if isinstance(value, dict) and any(isinstance(x, Distribution) for x in value.values()):
        raise TypeError(f"{what} is a dict of distributions; join it to the others with |")
    return None


def required_distribution(what: str, value: Any) -> Distribution:
    if (distribution := as_distribution(what, value)) is None:
        raise TypeError(
            f"{what}={check.show(value)} must be a distribution, such as mcxp.Normal(0, 1)"
        )
    return distribution


def _named_family(distribution: Any) -> Any:
    """The family, if it is one of those that `scipy.stats` names."""
    import scipy.stats

    family: Any = getattr(distribution, "dist", None)
    named = getattr(scipy.stats, str(getattr(family, "name", None)), None)
    return named if family is not None and type(family) is type(named) else None


def _parameters(distribution: Any) -> dict[str, Array]:
    """A frozen distribution's, by name."""
    names = [*(distribution.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, distribution.args, strict=False)) | distribution.kwds
    return {name: np.asarray(given[name]) for name in sorted(given)}


def _cached_table(distribution: Any) -> _Table:
    """A table is used again only while the distribution is as it was, since arrays can change."""
    named = _named_family(distribution)
    if named is not None and not any(x.ndim for x in _parameters(distribution).values()):
        pairs = tuple((name, x.item()) for name, x in _parameters(distribution).items())
        if not hasattr(named, "parameterization"):  # a setting that the parameters do not show
            return _named_table(named, pairs)
    table, state = _by_object.get(distribution, (None, b""))
    if table is None or state != _state(distribution, table.marks):
        table = _tabulate(distribution)
        _by_object[distribution] = table, _state(distribution, table.marks)
    return table


@lru_cache(maxsize=256)
def _named_table(family: Any, parameters: tuple[tuple[str, Any], ...]) -> _Table:
    return _tabulate(family(**dict(parameters)))


def _state(distribution: Any, marks: Array) -> bytes:
    family: Any = getattr(distribution, "dist", None)
    parts = list(_parameters(distribution).values()) if family is not None else []
    if hasattr(family, "xk"):
        parts += [family.xk, family.pk]
    elif _named_family(distribution) is None:
        shape = np.shape(distribution.support()[0])
        for index, x in zip(np.ndindex(shape), marks, strict=True):
            f = _functions(distribution, shape, index)
            parts += [f.low, f.high, f.cdf(x) if f.has_cdf else [f.density(y) for y in x]]
    return b"".join(np.asarray(x, float).tobytes() for x in parts)


def _tabulate(distribution: Any) -> _Table:
    shape = np.shape(distribution.support()[0])
    if math.prod(shape) > _MAX_ELEMENTS:
        raise ValueError(
            f"it has {math.prod(shape):,} sets of parameters, past the limit of "
            f"{_MAX_ELEMENTS:,}; give it scalar ones and use mcxp.FromScipy(..., shape=)"
        )
    each = [_functions(distribution, shape, index) for index in np.ndindex(shape)]
    elements = [
        _listed(distribution, f, shape, index) or _moved(tabulate(f), f.offset)
        for f, index in zip(each, np.ndindex(shape), strict=True)
    ]
    discrete = each[0].discrete
    whole = discrete and not any(
        (p.coefficients[:, 0] % 1).any() or max(-p.low, p.high) >= 2**51 for p in elements
    )
    marks = np.array([p.at(_MARKS) for p in elements])
    digest = hashlib.sha256(b"".join(x.tobytes() for p in elements for x in p[:2])).hexdigest()
    description = _description(distribution, each)
    marks = np.floor(marks) if whole else marks
    return _Table(InverseCDF(elements, shape), discrete, whole, digest, description, marks)


def _moved(pieces: Pieces, offset: float) -> Pieces:
    if not offset:
        return pieces
    pieces.coefficients[:, 0] += offset
    return pieces._replace(low=pieces.low + offset, high=pieces.high + offset)


def _description(distribution: Any, each: list[Functions]) -> list[Any]:
    family: Any = getattr(distribution, "dist", None)
    given = [] if family is None else [x for y in _parameters(distribution).items() for x in y]
    if _named_family(distribution) is not None:
        return [family.name, *given]
    if hasattr(family, "xk"):
        return [*given, family.xk.copy(), family.pk.copy()]
    # Its values at fixed places of every size, rounded so that they are the same on any machine.
    reach = np.unique(np.append(np.arange(200), np.rint(np.geomspace(200, 1e15, 300))))
    reach = reach if each[0].discrete else np.geomspace(1e-9, 1e15, 500)
    values = []
    for f in each:
        x = np.concatenate([-reach, reach])[:: 1 if f.has_cdf else 5]
        x = x[(x >= f.low) & (x <= f.high)]
        values += [f.low, f.high, *(f.cdf(x) if f.has_cdf else map(_quietly(f.density), x))]
    return [*given, " ".join(f"{round(float(x), 9):.6g}" for x in values)]


def _quietly(density: Callable[[float], Any]) -> Callable[[float], float]:
    def value(x: float) -> float:
        try:
            return density(x)
        except ArithmeticError:  # far from its mass, a formula may overflow
            return 0.0

    return value


def _listed(
    distribution: Any, f: Functions, shape: tuple[int, ...], index: tuple[int, ...]
) -> Pieces | None:
    """The table of a distribution whose masses can be listed."""
    family: Any = getattr(distribution, "dist", None)
    if hasattr(family, "xk"):
        return atoms(family.xk + (f.low - family.xk[0]), family.pk)
    if getattr(_named_family(distribution), "name", None) == "poisson_binom":
        # SciPy's own functions take each probability as an argument, and NumPy stops at 64.
        p, masses = _parameters(distribution)["p"], np.ones(1)
        for each in np.broadcast_to(p, shape + p.shape[-1:])[index]:
            masses = np.convolve(masses, [1 - each, each])
        return atoms(f.low + np.arange(len(masses)), masses)
    return None


def _functions(distribution: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Functions:
    from scipy import stats

    low, high = (float(np.broadcast_to(end, shape)[index]) for end in distribution.support())
    if hasattr(distribution, "icdf"):

        def one(name: str) -> Callable[[Array], Array]:
            function, spare = getattr(distribution, name), (1,) * len(shape)
            element: Any = (..., *index)
            return lambda x: np.asarray(function(np.reshape(x, np.shape(x) + spare)))[element]

        discrete = any(cls.__name__ == "DiscreteDistribution" for cls in type(distribution).__mro__)
        ppf, isf, cdf, sf = map(one, ("icdf", "iccdf", "cdf", "ccdf"))
        density, mean = one("pmf" if discrete else "pdf"), lambda: distribution.mean()[index]
        return Functions(ppf, isf, cdf, sf, density, mean, low, high, discrete)
    family, d = distribution.dist, distribution
    if shape and family.name != "poisson_binom":
        d = family(**{k: np.broadcast_to(x, shape)[index] for k, x in _parameters(d).items()})
    discrete = isinstance(family, stats.rv_discrete)
    generic, own = stats.rv_discrete if discrete else stats.rv_continuous, type(family)
    offset, listed = 0.0, hasattr(family, "xk") or family.name == "poisson_binom"
    if discrete and not listed and (loc := float(_parameters(d).get("loc", 0))) % 0.5:
        # SciPy would round k + loc, and then find no mass there.
        offset, d = loc, family(**(_parameters(d) | {"loc": 0}))
        low, high = map(float, d.support())
    if family.name == "vonmises":  # its density repeats, but its draws lie within one turn
        low, high = d.median() - np.pi, d.median() + np.pi
    summed = own._cdf is generic._cdf or family.name in _SLOW_CDFS
    accuracy = 1e-6 if discrete else 1e-4 if summed else 1e-5  # of SciPy's own families
    return Functions(
        d.ppf, d.isf, d.cdf, d.sf, d.pmf if discrete else d.pdf, d.mean, low, high, discrete,
        has_ppf=own._ppf is not generic._ppf and family.name not in _SLOW_QUANTILES,
        has_cdf=not summed, offset=offset,
        accuracy=1e-9 if _named_family(distribution) is None else accuracy,
    )  # fmt: skip
