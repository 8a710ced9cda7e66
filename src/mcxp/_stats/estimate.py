"""The result of a Monte Carlo run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as check
from .._fusion import Array
from . import quantiles
from .result import ConfidenceInterval, Result, detail, frozen


class History(NamedTuple):
    """The estimate as the run went on. ``n`` is the first axis of the others."""

    n: Array
    value: Array
    low: Array
    high: Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimate(Result):
    """A Monte Carlo estimate. Array axes run: replicates, sweep keys, the output's own.

    It has the attributes of every `Result`, and these.

    Attributes
    ----------
    n : int
        Samples drawn for each point and replicate.
    sd : float or ndarray
        The standard deviation of one sample's output.
    converged : bool
        Whether the run ended as it was asked to, with an interval that it can vouch for.
    stop_reason : str
        ``"n"``, ``"tolerance"``, ``"max_n"``, ``"max_time"``, ``"no_variation"``,
        ``"heavy_tails"`` or ``"interrupted"``.
    sweep : dict
        Each swept input's values.
    replicates : int or None
    omitted : int or ndarray
        Outputs that ``nan_policy="omit"`` left out.
    samples : ndarray or None
        The first `keep` outputs. Samples are on the axis before the output's own.
    """

    n: int
    sd: Any
    converged: bool
    stop_reason: str
    sweep: dict[str, Array]
    replicates: int | None
    omitted: Any
    samples: Array = detail()
    _history: Callable[[], History] | None = detail()

    @cached_property
    def history(self) -> History:
        """The estimate and its interval at sample counts spaced evenly in their logarithm."""
        if self._history is None:
            raise ValueError("a quantile has no history; use that of the estimate it came from")
        return self._history()

    def quantile(self, p: Any) -> Estimate:
        """Estimate quantiles of the output from the kept samples.

        The interval is a pair of order statistics, so it holds for any distribution. An end is
        infinite where too few samples were kept to bound it.

        Parameters
        ----------
        p : float or sequence of float
            Strictly between 0 and 1. A sequence adds a last axis.

        Examples
        --------
        >>> import mcxp
        >>> run = mcxp.simulate(lambda z: z, {"z": mcxp.Normal(0, 1)}, 10**5, keep=10**5, rng=1)
        >>> round(run.quantile(0.975).value, 1)
        2.0
        """
        if self.samples is None:
            raise ValueError(
                "quantile() needs kept outputs; run again with keep=, such as keep=100_000"
            )
        levels = np.reshape([check.fraction("p", one) for one in np.ravel(p).tolist()], np.shape(p))
        samples = np.moveaxis(self.samples, len(self._axes()), -1).astype(float, order="C")
        samples[np.isinf(samples)] = np.nan
        samples.sort()
        parts = _quantiles(samples, levels.ravel(), self.confidence_level)
        value, error, low, high = (frozen(x.reshape(x.shape[:-1] + levels.shape)) for x in parts)
        n, interval = samples.shape[-1], ConfidenceInterval(low, high)
        return replace(
            self, value=value, standard_error=error, confidence_interval=interval, n=n,
            sd=frozen(np.multiply(error, n**0.5)), omitted=0, samples=None, _history=None,
        )  # fmt: skip

    def _axes(self) -> list[tuple[str, Any]]:
        axes = [(name, values.tolist()) for name, values in self.sweep.items()]
        return [("replicate", range(self.replicates)), *axes] if self.replicates else axes

    def _columns(self) -> dict[str, Any]:
        return super()._columns() | {"sd": self.sd, "n": self.n}

    def _footer(self) -> str:
        status = "" if self.converged else f"; NOT CONVERGED ({self.stop_reason})"
        return f"n = {self.n:,}, {super()._footer()}{status}"


def _quantiles(ordered: Array, p: Array, confidence_level: float) -> tuple[Array, ...]:
    """Value, standard error and interval from samples sorted on the last axis, NaN last."""
    from scipy.stats import binom

    n = np.isfinite(ordered).sum(axis=-1, keepdims=True)

    def at(rank: Array) -> Array:
        value = np.take_along_axis(ordered, np.clip(rank, 0, np.maximum(n - 1, 0)).astype(int), -1)
        return np.where(rank < 0, -np.inf, np.where(rank >= n, np.inf, value))

    place, tail = p * (n - 1), (1 - confidence_level) / 2
    low, high = at(binom.ppf(tail, n, p) - 1), at(binom.isf(tail, n, p))
    below = at(np.floor(place))
    value = below + (at(np.ceil(place)) - below) * (place % 1)
    return value, (high - low) / (2 * quantiles.critical(confidence_level)), low, high
