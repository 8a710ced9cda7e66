"""Integrals over boxes, as means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from array_api_compat import array_namespace

from .. import _checks as check
from .._backends import to_host
from .._fusion import Array, Host, Traced
from .._model.model import Model
from .._random.base import Distribution
from .._random.distributions import Uniform
from .._random.stream import Stream
from .methods import sampler_for
from .options import Options, RunOptions
from .overflow import faded_beyond
from .question import MEANS, answer
from .reporting import report
from .running import Call

_NOT_FINITE = (
    "make the integrand finite there, as with np.where or by working in logarithms, or narrow the "
    "limits"
)


class _Stretched(Distribution):
    """Uniform along finite sides. Along the others, a distance d has the density 1 / (1 + d)²."""

    origin: Array
    side: Array  # 1 or -1 for a half line, 2 for the whole line, 0 for a finite side
    width: Array

    def __init__(self, low: Array, high: Array) -> None:
        below, above = np.isinf(low), np.isinf(high)
        origin = np.where(below, np.where(above, 0, high), low)
        side = np.where(below, np.where(above, 2, -1), above)
        self._define(None, origin=origin, side=side, width=np.where(side == 0, high - low, 0))

    def description(self) -> list[Any]:
        return ["_Stretched", *super().description()[1:]]

    def draw(self, stream: Stream) -> Array:
        u = stream.uniform()
        t = np.where(self.side == 2, 2 * u - 1, u * self.side)
        return self.origin + self.width * u + t / (1 - abs(t))


@dataclass(frozen=True)
class _Weighted:
    """The integrand over the density of its points.

    Further than ``reach`` below or above the origin it has died out, and overflow counts as zero.
    """

    users_function: Callable[[Array], Any]
    points: _Stretched | None
    reach: tuple[Host, Host] | None = None

    def __call__(self, x: Array) -> Any:
        if self.points is None:
            return self.users_function(x)
        xp = np if isinstance(x, np.ndarray) else array_namespace(x)
        origin, infinite = (
            xp.asarray(1.0 * v) for v in (self.points.origin, self.points.side != 0)
        )
        flat = (x.shape[0], -1)
        weight = xp.prod(xp.reshape((1 + abs(x - origin) * infinite) ** 2, flat), axis=1)
        if self.reach is not None:
            below, above = map(xp.asarray, self.reach)
            far = xp.any(xp.reshape((origin - x > below) | (x - origin > above), flat), axis=1)

        def times(y: Array) -> Array:
            spread = (..., *[None] * (len(getattr(y, "shape", ())) - 1))
            if isinstance(y, np.ndarray) and not isinstance(x, np.ndarray | Traced):
                y = xp.asarray(y)
            y = y * weight[spread]
            return y if self.reach is None else xp.where(far[spread] & ~xp.isfinite(y), 0.0, y)

        y = self.users_function(x)
        return (
            {name: times(part) for name, part in y.items()} if isinstance(y, Mapping) else times(y)
        )


def _limits(name: str, value: Any) -> Array:
    limits = to_host(value)
    if (
        limits.dtype.kind not in "iuf"
        or limits.ndim > 1
        or not limits.size
        or np.isnan(limits).any()
    ):
        raise ValueError(f"{name}={check.show(value)} must be a number, or one for each dimension")
    return limits.astype(float)


def integrate(
    f: Callable[[Array], Any], a: Any, b: Any, n: float | None = None, **run: Unpack[RunOptions]
) -> Any:
    """Estimate the integral of `f` over the box from `a` to `b`.

    Parameters
    ----------
    f : callable
        Takes points of shape (batch, d), or (batch,) if both limits are scalars, and returns a
        value for each. A Boolean gives the volume of a region.
    a, b : float or sequence of float
        The limits. They may be infinite; a reversed pair changes the sign.
    n : int, optional
        The number of points. Give this or a tolerance; with neither, it is 10**6.
    atol, rtol, confidence_level, replicates, keep, max_n, max_time, rng, backend, workers, \
executor, checkpoint, progress
        As for `simulate`.

    Returns
    -------
    Estimate, or a dict of them if `f` returns a dict

    Examples
    --------
    >>> round(integrate(np.sin, 0, np.pi, rng=1).value, 1)
    2.0
    >>> round(integrate(lambda x: x[:, 0] * x[:, 1], [0, 0], [1, 2], rng=1).value, 1)
    1.0
    """
    if not callable(f):
        raise TypeError(f"f={check.show(f)} must be a function of the points")
    a, b = _limits("a", a), _limits("b", b)
    if a.ndim and b.ndim and len(a) != len(b):
        raise ValueError(
            f"a has {len(a)} limits and b has {len(b)}; give both one for each dimension"
        )
    low, high, empty = np.minimum(a, b), np.maximum(a, b), a == b
    low, high = np.where(empty & np.isinf(a), 0, low), np.where(empty & np.isinf(a), 0, high)
    with np.errstate(over="ignore"):
        sides = np.where(np.isinf(high - low), 1.0 + (np.isinf(low) & np.isinf(high)), high - low)
        volume = float(np.prod(np.where(a > b, -sides, sides)))
    if not empty.any() and not 0 < abs(volume) < np.inf:
        raise ValueError(
            f"the box's volume is {volume}, beyond the range of a float; rescale the variables"
        )
    stretched = _Stretched(low, high) if np.isinf([low, high]).any() else None
    points = stretched or Uniform(low, np.where(empty, np.nextafter(low, np.inf), high))
    integrand = _Weighted(f, stretched)
    if stretched:
        integrand = replace(integrand, reach=faded_beyond(integrand, low, high, stretched.origin))
    call = Call.of(Model.of(integrand, {"x": points}), Options.of(n, run), _NOT_FINITE, volume)
    sampler = sampler_for(call, MEANS)
    state = answer(call, sampler, MEANS, call.goal)
    return report(call, state)
