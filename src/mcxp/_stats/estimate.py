"""The result of a Monte Carlo run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as check
from .._fusion import Host
from .._lazy import cached_property
from . import quantiles
from .ranks import linear_quantile
from .result import ConfidenceInterval, Result, detail, frozen
from .stopping import Tolerance


class History(NamedTuple):
    """The estimate as the run went on. ``n`` is the first axis of the others."""

    n: Host
    value: Host
    low: Host
    high: Host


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
    converged_at : bool or ndarray
        The same for each value of a sweep or a vector.
    stop_reason : str
        ``"n"``, ``"tolerance"``, ``"max_n"``, ``"max_time"``, ``"no_variation"``,
        ``"heavy_tails"``, ``"interrupted"`` or, for a quantile of kept outputs, ``"keep"``.
    method : str
        How the points were placed.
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
    converged_at: Any = detail()
    stop_reason: str
    method: str
    sweep: dict[str, Host]
    replicates: int | None
    omitted: Any
    samples: Any = detail()
    _histogram: Any = detail()
    _tolerance: Tolerance | None = detail()
    _history: Callable[[], History] | None = detail()

    @cached_property
    def history(self) -> History:
        """The estimate and its interval at sample counts spaced evenly in their logarithm."""
        if self._history is None:
            raise ValueError("a quantile has no history; use that of the estimate it came from")
        return self._history()

    @property
    def histogram(self) -> Any:
        """The `Histogram` of all the outputs. For a statistic of several, a dict of them."""
        if self._histogram is None:
            raise ValueError("the result has no histogram; run again with histogram=True")
        return self._histogram

    def quantile(self, p: Any) -> Estimate:
        """Estimate quantiles of the output from the kept samples.

        The interval is a pair of order statistics, so it holds for any distribution. An end is
        infinite where too few samples were kept to bound it. The quantile converged if its own
        interval is bounded and meets the run's tolerance.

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
        value, error, low, high = (x.reshape(x.shape[:-1] + levels.shape) for x in parts)
        n, tolerance = samples.shape[-1], self._tolerance
        half = np.maximum(high - value, value - low)
        sound = half <= tolerance.bound(value) if tolerance else np.isfinite(half)
        if not sound.all():
            goal = "meet the run's tolerance" if np.isfinite(half).all() else "bound its interval"
            check.warn(
                f"The quantile has only the {n:,} kept samples, too few to {goal}; keep more, or "
                "estimate it over all samples with statistic=lambda y: np.quantile(y, p).",
                check.ConvergenceWarning,
            )
        return replace(
            self,
            value=frozen(value),
            standard_error=frozen(error),
            confidence_interval=ConfidenceInterval(frozen(low), frozen(high)),
            n=n,
            sd=frozen(error * n**0.5),
            converged=bool(sound.all()),
            converged_at=frozen(sound),
            stop_reason="keep" if not sound.all() else "tolerance" if tolerance else "n",
            omitted=frozen(np.broadcast_to(np.isnan(samples).sum(axis=-1).T, value.T.shape).T),
            samples=None,
            _history=None,
        )

    def _axes(self) -> list[tuple[str, Any]]:
        axes = [(name, values.tolist()) for name, values in self.sweep.items()]
        return [("replicate", range(self.replicates)), *axes] if self.replicates else axes

    def _columns(self) -> dict[str, Any]:
        columns = super()._columns() | {"sd": self.sd, "n": self.n}
        if np.any(self.omitted):
            columns["omitted"] = self.omitted
        if not self.converged and np.any(self.converged_at):
            columns["converged"] = self.converged_at
        return columns

    def _footer(self) -> str:
        status = "" if self.converged else f"; NOT CONVERGED ({self.stop_reason})"
        most = int(np.max(self.omitted))
        omitted = f" ({'up to ' * (np.size(self.omitted) > 1)}{most:,} omitted)" if most else ""
        method = "" if self.method == "mc" else f" by {self.method}"
        return f"n = {self.n:,}{omitted}{method}, {super()._footer()}{status}"


def _quantiles(ordered: Host, p: Host, confidence_level: float) -> tuple[Host, ...]:
    """Value, standard error and interval from samples sorted on the last axis, NaN last."""
    from scipy.stats import binom

    n = np.isfinite(ordered).sum(axis=-1, keepdims=True)

    def at(rank: Host) -> Host:
        value = np.take_along_axis(ordered, np.clip(rank, 0, np.maximum(n - 1, 0)).astype(int), -1)
        return np.where(rank < 0, -np.inf, np.where(rank >= n, np.inf, value))

    tail, value = (1 - confidence_level) / 2, linear_quantile(at, p, n)
    low, high = at(binom.ppf(tail, n, p) - 1), at(binom.isf(tail, n, p))
    return value, (high - low) / (2 * quantiles.critical(confidence_level)), low, high
