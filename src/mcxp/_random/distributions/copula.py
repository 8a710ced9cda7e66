"""Inputs with any marginals, joined by a Gaussian or t copula."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _checks as check
from ..._fusion import F32, Array
from ..base import Composite, Distribution, described, numbers
from ..scope import Scope
from ..stream import Stream
from . import smooth
from .from_scipy import required_distribution
from .inverse_cdf import InverseCDF, cell_nodes, one_to_a_cell
from .multivariate import precision_of, symmetric_root, t_factor

_LEAST = 2.0**-53  # as far as a uniform reaches
_MAX_MARGINALS = 2000


def correlated(
    marginals: Mapping[str, Any], corr: Any, *, kind: str = "normal", df: float | None = None
) -> dict[str, Distribution]:
    """Inputs that keep their own distributions and move together.

    Parameters
    ----------
    marginals : dict
        A distribution of single numbers, from mcxp or `scipy.stats`, for each name.
    corr : float or matrix
        One correlation for every pair, or a matrix in the order of `marginals`. A frame whose
        columns are those names is matched to them by name.
    kind : {"normal", "spearman", "kendall"}
        Whether `corr` is that of the copula's scores, or a rank correlation of the draws.
    df : float, optional
        Degrees of freedom, from 1, for a t copula, under which extremes come together more often.
        By default the copula is Gaussian.

    Returns
    -------
    dict
        The inputs, to be used alone or joined to others with ``|``.

    Examples
    --------
    >>> import mcxp
    >>> inputs = mcxp.correlated({"a": mcxp.Uniform(), "b": mcxp.Uniform()}, 0.6, kind="spearman")
    >>> draws = mcxp.sample(inputs, 10**5, rng=1)
    >>> round(float(np.corrcoef(draws["a"], draws["b"])[0, 1]), 2)
    0.6
    """
    if not isinstance(marginals, Mapping) or not marginals:
        raise TypeError(
            f"marginals={check.show(marginals)} must map names to distributions, such as "
            "{'a': mcxp.Normal(), 'b': mcxp.Gamma(k=2)}"
        )
    check.count("the number of marginals", len(marginals), most=_MAX_MARGINALS)
    kind = check.option("kind", kind, ("normal", "spearman", "kendall"))
    if df is not None and (df := check.number("df", df)) < 1:
        raise ValueError(f"df={df:g} must be at least 1; leave it out for a Gaussian copula")
    parts = {k: required_distribution(f"marginals[{k!r}]", x) for k, x in marginals.items()}
    for name, marginal in parts.items():
        _check_marginal(name, marginal)
    copula = _Copula.of(list(parts), corr, kind, df)
    return {name: Correlated(parts[name], copula, k) for k, name in enumerate(parts)}


def _check_marginal(name: str, marginal: Distribution) -> None:
    if marginal.shape or not marginal.direction:
        raise ValueError(
            f"the marginal {name!r} is {marginal!r}, but a copula needs single numbers with an "
            "inverse CDF: no shape, no loop, and no random shape parameter or binomial n or p"
        )


def _matrix(names: list[str], corr: Any) -> Array:
    """`corr` in the order of `names`, if each entry could belong to a correlation matrix."""
    matrix, size = numbers("corr", corr), len(names)
    if not matrix.ndim:
        matrix = np.where(np.eye(size, dtype=bool), 1.0, matrix)
    if matrix.shape != (size, size):
        raise ValueError(
            f"corr has the shape {matrix.shape}; give one number, or a {size} × {size} matrix"
        )
    if set(columns := list(getattr(corr, "columns", []))) == set(names):
        rows = list(getattr(corr, "index", []))
        rows = rows if set(rows) == set(names) else columns
        matrix = matrix[np.ix_([rows.index(k) for k in names], [columns.index(k) for k in names])]
    slack = max(1e-6, 64 * precision_of(corr))
    for faults, rule in (
        (np.diag(abs(np.diag(matrix) - 1)), "the diagonal must be 1; is it a covariance?"),
        (abs(matrix) - 1, "a correlation lies from -1 to 1"),
        (abs(matrix - matrix.T), "the matrix must be symmetric"),
    ):
        for i, j in np.argwhere(faults > slack)[:1]:
            raise ValueError(f"corr is {matrix[i, j]:g} for {names[i]!r} and {names[j]!r}; {rule}")
    return np.clip((matrix + matrix.T) / 2, -1, 1)


def _from_spearman(rank: Array, df: float | None) -> Array:
    """The scores' correlation ρ that gives Spearman's.

    That is (6/π) E asin(ρ / √((1 + G/G′)(1 + G/G″))) for three chi-squares, whose ratios are 1 in
    the Gaussian copula.
    """
    if df is None:
        return 2 * np.sin(np.pi / 6 * rank)
    from scipy.special import ndtr

    z, weights = np.polynomial.hermite_e.hermegauss(24)
    with np.errstate(all="ignore"):
        g = np.exp(smooth.log_gamma(-np.sign(z) * ndtr(-abs(z)), df / 2))
    share = (1 + g[:, None] / g) ** -0.5
    factor, weights = share[:, :, None] * share[:, None, :], weights / weights.sum()
    angles = np.linspace(0, np.pi / 2, 129)
    ranks = [np.arcsin(rho * factor) @ weights @ weights @ weights for rho in np.sin(angles)]
    return np.sign(rank) * np.sin(np.interp(abs(rank), np.divide(ranks, ranks[-1]), angles))


@lru_cache(maxsize=16)
def _log_t_tail(df: float) -> InverseCDF:
    """log P(T > t) as a table in 1 / (2 + 2t), on which scale it is smooth."""
    from scipy.special import stdtr

    tail = stdtr(df, 1 - 0.5 / abs(cell_nodes()))
    return InverseCDF([one_to_a_cell(np.log(np.maximum(tail, 1e-300)))])


@dataclass(frozen=True, eq=False)
class _Copula:
    names: tuple[str, ...]
    corr: Array
    kind: str
    df: float | None
    root: Array

    @classmethod
    def of(cls, names: list[str], corr: Any, kind: str, df: float | None) -> _Copula:
        scores = matrix = _matrix(names, corr)
        if kind != "normal":
            scores = np.sin(np.pi / 2 * matrix) if kind == "kendall" else _from_spearman(matrix, df)
        root, negative = symmetric_root(scores, precision_of(corr))
        if negative:
            whose = "it has" if kind == "normal" else "its scores' matrix has"
            least = f" (one for all pairs is at least {-1 / (len(names) - 1):.3g})"
            raise ValueError(
                f"corr is not positive semidefinite: {whose} the eigenvalue {negative:.3g}, so no "
                f"inputs have these correlations together{least * (not np.ndim(corr))}; weaken "
                "those that contradict each other"
            )
        return cls(tuple(names), matrix, kind, df, root / np.linalg.norm(root, axis=0))

    def draw(self, stream: Stream) -> tuple[Array, Array]:
        """Every member's score, and the probability beyond it."""
        stream = stream.part("copula")
        normals = stream.with_shape((len(self.names),)).normal().astype(float)
        scores = normals @ self.root
        if self.df is None:
            return scores, (-abs(scores)).op("ndtr")
        t = abs(scores) * t_factor(stream.part("size").with_shape(()), self.df)
        place = np.clip(0.5 / (1 + t), _LEAST, math.nextafter(0.5, 0))
        return scores, np.exp(_log_t_tail(self.df)(place))


@dataclass(frozen=True)
class _Placed(Stream):
    """A stream whose one coordinate is given: on the side of `score`, with `tail` beyond it."""

    score: Array = None
    tail: Array = None
    gaussian: bool = True

    def precise_uniform(self) -> Array:
        tail = np.maximum(self.tail, _LEAST)
        return np.where(self.score < 0, tail, 1 - tail)

    def uniform(self) -> Array:
        u = self.precise_uniform()
        return np.clip(u, 2.0**-32, 1 - 2.0**-24).astype(F32) if self.dtype == F32 else u

    def normal(self) -> Array:
        z = self.score if self.gaussian else self.precise_uniform().op("ndtri_inside")
        return z.astype(self.dtype)


class Correlated(Composite):
    """One of the inputs that `correlated` returns."""

    _marginal: Distribution
    _copula: _Copula
    _place: int

    def __init__(self, marginal: Distribution, copula: _Copula, place: int) -> None:
        self._set(_marginal=marginal, _copula=copula, _place=place)

    def needs(self) -> dict[str, bool]:
        return self._marginal.needs()

    def description(self) -> list[Any]:
        copula = self._copula
        given = (self._marginal, copula.corr[self._place], copula.df)
        return ["correlated", copula.kind, *copula.names, *(x for y in given for x in described(y))]

    def __repr__(self) -> str:
        return f"{self._marginal!r} in correlated({list(self._copula.names)})"

    def draw_in(self, scope: Scope, stream: Stream) -> Array:
        copula, marginal = self._copula, self._marginal.given(scope).in_order()
        _check_marginal(scope.owner, marginal)
        if copula not in scope.shared:
            # Named after its first member, so that the inputs' order changes no draw.
            own, first = copula.names[self._place], copula.names[0]
            scope.shared[copula] = copula.draw(stream.named(stream.name.removesuffix(own) + first))
        score, tail = (x[self._place] for x in scope.shared[copula])
        score = score if marginal.direction > 0 else -score
        placed = _Placed(stream.seed, stream.name, (), stream.dtype, score, tail, copula.df is None)
        return marginal.draw(placed)
