"""Vectors whose elements depend on each other."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._fusion import Array, Traced
from ..base import Distribution, Shape, checked_shape, host_array, parameter, refuse_other_orders
from ..scope import is_reference
from ..stream import Stream
from . import smooth
from .continuous import in_dtype
from .gamma import log_unit_gamma


def precision_of(matrix: Any) -> float:
    """How far rounding may have moved a matrix's entries, relatively."""
    dtype = host_array("the matrix", matrix).dtype
    return float(np.finfo(dtype if dtype.kind == "f" else float).eps)


def symmetric_root(correlation: Array, precision: float) -> tuple[Array, float]:
    """The root, and an eigenvalue that is more negative than rounding explains, or else 0.

    The symmetric root is unique, so it is the same with any linear algebra library.
    """
    spectrum, vectors = np.linalg.eigh(correlation)
    allowed = max(1e-8, 8 * precision) * max(spectrum[-1], 1)
    kept = np.where(spectrum > 1e-14 * spectrum[-1], spectrum, 0.0)
    return (vectors * np.sqrt(kept)) @ vectors.T, spectrum[0] if spectrum[0] < -allowed else 0.0


def t_factor(stream: Stream, df: float) -> Array:
    """The float64 factor that turns normals into t's."""
    return np.exp(-0.5 * smooth.table(smooth.log_gamma, df / 2)(stream.precise_uniform()))


class MultivariateNormal(Distribution):
    """Jointly normal values with a vector `mean` and a covariance matrix `cov`.

    Examples
    --------
    >>> MultivariateNormal([0, 0], [[1, 0.5], [0.5, 2]]).shape
    (2,)
    """

    mean: Array
    cov: Array
    direction = 0
    _root: Array
    _precision = 0.0

    def __init__(self, mean: Any, cov: Any, *, shape: Shape = None) -> None:
        self._define(shape, mean=mean, cov=cov)

    def _define(self, shape: Shape, **parameters: Any) -> None:
        refuse_other_orders(parameters)
        if isinstance(parameters["cov"], Traced):
            raise TypeError("cov cannot be random; draw with a fixed cov, and scale in the model")
        values = {name: parameter(name, x) for name, x in parameters.items()}
        self._set(shape=checked_shape(shape, ()), parameters=values, _asked=shape, **values)
        if not is_reference(self.cov):
            self._set(_precision=max(self._precision, precision_of(parameters["cov"])))
        if not self.waits:
            self._set(shape=self.shape + self.mean.shape)
            self._prepare()

    def _prepare(self) -> None:
        matching = self.mean.ndim == 1 and self.cov.shape == 2 * self.mean.shape
        self._require(matching, "mean must have d values and cov the shape (d, d)")
        # Work on correlations, so that variables of any size get the same tolerance.
        sd = np.sqrt(abs(np.diag(self.cov)))
        unit = np.where(sd > 0, sd, 1.0)
        correlation, slack = self.cov / np.outer(unit, unit), max(1e-6, 64 * self._precision)
        self._require(abs(correlation - correlation.T) < slack, "cov must be symmetric")
        root, negative = symmetric_root(correlation, self._precision)
        self._require(
            not negative,
            f"cov is not positive semidefinite (its correlations have the eigenvalue "
            f"{negative:.3g}); check that they are consistent with each other",
        )
        self._set(_root=root * sd)

    def _centred(self, stream: Stream) -> Array:
        return stream.normal() @ self._root.astype(stream.dtype)

    def draw(self, stream: Stream) -> Array:
        return self._centred(stream) + in_dtype(stream.dtype, self.mean)[0]


class MultivariateT(MultivariateNormal):
    """SciPy's ``multivariate_t``, with its ``loc`` as `mean` and its ``shape`` as `cov`."""

    df: Array

    def __init__(self, mean: Any, cov: Any, df: float, *, shape: Shape = None) -> None:
        self._define(shape, mean=mean, cov=cov, df=df)

    def _centred(self, stream: Stream) -> Array:
        factor = t_factor(stream.part("size").with_shape((*self.shape[:-1], 1)), float(self.df))
        return super()._centred(stream) * factor.astype(stream.dtype)


class Dirichlet(Distribution):
    """SciPy's ``dirichlet``: gammas over their sum."""

    alpha: Array
    direction = 0

    def __init__(self, alpha: Any, *, shape: Shape = None) -> None:
        self._define(checked_shape(shape, ()) + np.shape(alpha), alpha=alpha)

    def draw(self, stream: Stream) -> Array:
        alpha = self.alpha[:1] if np.ptp(self.alpha) == 0 else self.alpha
        if smooth.can_tabulate(alpha):
            logs = smooth.table(smooth.log_gamma, alpha)(stream.precise_uniform())
        else:
            logs = log_unit_gamma(stream, alpha)
        logs = logs + np.log(alpha)  # small shapes give gammas below any float
        parts = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return (parts / parts.sum(axis=-1, keepdims=True)).astype(stream.dtype)


def multivariate_of(distribution: Any, shape: Shape) -> Distribution | None:
    """Our form of one of SciPy's frozen multivariate distributions, if we have one."""
    match type(distribution).__name__:
        case "multivariate_t_frozen" if np.isfinite(distribution.df):
            return MultivariateT(distribution.loc, distribution.shape, distribution.df, shape=shape)
        case "multivariate_normal_frozen":
            return MultivariateNormal(distribution.mean, distribution.cov, shape=shape)
        case "dirichlet_frozen":
            return Dirichlet(distribution.alpha, shape=shape)
    return None
