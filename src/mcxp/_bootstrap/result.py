"""The result of a bootstrap."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as check
from .._fusion import Array
from .._messages import arg, say
from .._stats.outputs import Output
from .._stats.result import ConfidenceInterval, Result, by_name, detail, frozen
from .data import Sample
from .intervals import ALTERNATIVES, METHODS, Replicates, interval, pvalue, sound_method
from .resampling import Resampling


def ends(
    replicates: Replicates,
    shape: tuple[int, ...],
    method: str,
    level: float,
    alternative: str,
    quiet: bool,
) -> tuple[ConfidenceInterval, str]:
    """The interval and the method that gave it. Unless `quiet`, a change of method is a warning."""
    used, why = sound_method(replicates, method)
    if why and replicates.standard_error.any() and (not quiet or used == "percentile"):
        check.warn(
            say(arg("method"), f" {method!r} is undefined here, as {why}; {used!r} was used"),
            check.DegenerateDataWarning,
        )
    low, high = interval(replicates, used, level, alternative)
    if used == "studentized" and not np.isfinite([low, high]).all() and alternative == "two-sided":
        check.warn(
            say(
                "many resamples have a standard error of zero, so the studentized interval is "
                "unbounded; use ",
                arg("method", "bca"),
            ),
            check.DegenerateDataWarning,
        )
    return ConfidenceInterval(frozen(low.reshape(shape)), frozen(high.reshape(shape))), used


def _one_sided_chance(units: Sequence[int]) -> float:
    """That a sample lies wholly above its centre, or the smallest of several above the next."""
    first, *others = sorted(min(count, 64) for count in units)
    return 1 / math.comb(first + others[0], first) if others else 0.5**first


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BootstrapResult(Result):
    """A statistic with its bootstrap interval. ``value`` is the statistic of the data.

    It has the attributes of every `Result`, and these.

    Attributes
    ----------
    bias : float or ndarray
        The mean of the replicates, less ``value``.
    method : str
        The method that gave the interval.
    alternative : str
    n_resamples : int
        The number of replicates, without any that ``nan_policy="omit"`` dropped.
    n_rows, n_clusters : int
        What was resampled, over all samples. ``n_clusters`` is None without clusters.
    block_length : int
        The blocks' length, or their mean length. It is None without blocks.
    omitted_rows, omitted_resamples : int
        What ``nan_policy="omit"`` dropped.
    bootstrap_distribution : ndarray
        The replicates, along the last axis.
    """

    bias: Any
    method: str
    alternative: str
    n_resamples: int
    n_rows: int
    n_clusters: int | None
    block_length: int | None
    omitted_rows: int
    omitted_resamples: int
    _replicates: Replicates = detail()
    _units: tuple[int, ...] = detail(())  # of each sample

    @property
    def bootstrap_distribution(self) -> Array:
        return frozen(self._replicates.values.reshape(*np.shape(self.value), -1))

    def interval(
        self,
        confidence_level: float | None = None,
        *,
        method: str | None = None,
        alternative: str | None = None,
    ) -> ConfidenceInterval:
        """Another interval from the same replicates. What is left out stays as it is.

        Examples
        --------
        >>> import mcxp
        >>> result = mcxp.bootstrap([2, 3, 5, 7, 11, 13, 17], rng=1)
        >>> result.interval(0.5, method="percentile").low > result.confidence_interval.low
        True
        """
        level = (
            self.confidence_level
            if confidence_level is None
            else check.fraction("confidence_level", confidence_level)
        )
        method, alternative = self._chosen(method, alternative)
        return ends(self._replicates, np.shape(self.value), method, level, alternative, False)[0]

    def pvalue(
        self, null: Any = 0.0, *, method: str | None = None, alternative: str | None = None
    ) -> Any:
        """The p-value for the hypothesis that the true value is `null`.

        It is below α just when the interval of level 1 − α leaves `null` out. Resamples cannot
        show one below 1 / (``n_resamples`` + 1), nor below the chance that so few units all lie to
        one side, so the larger of those is the least.

        Examples
        --------
        >>> import mcxp
        >>> result = mcxp.bootstrap([2, 3, 5, 7, 11, 13, 17], rng=1)
        >>> round(result.pvalue(result.confidence_interval.low), 2)
        0.05
        """
        method, alternative = self._chosen(method, alternative)
        method, shape = sound_method(self._replicates, method)[0], np.shape(self.value)
        try:
            nulls = np.broadcast_to(np.asarray(null, float), shape).ravel()
        except (TypeError, ValueError):
            nulls = np.array([np.nan])
        if np.isnan(nulls).any():
            raise ValueError(say(arg("null", null), " must be a number, or one for each value"))
        by_chance = 0.0 if method == "normal" else _one_sided_chance(self._units)
        by_chance *= 2 if alternative == "two-sided" else 1
        # However little the resamples can show, the least must agree with the result's interval.
        most = (1 - self.confidence_level) * (1 - 1e-6)
        least = min(max(1 / (self.n_resamples + 1), by_chance), most)
        found = [
            pvalue(self._replicates.select(slice(k, k + 1)), method, x, alternative, least)
            for k, x in enumerate(nulls.tolist())
        ]
        if by_chance > most and least in found:
            check.warn(
                f"with so few observations, all resamples miss a true value {by_chance:.0%} of "
                "the time, so neither the p-value nor the interval rules it out; get more data",
                check.DegenerateDataWarning,
            )
        return frozen(np.reshape(found, shape))

    def _chosen(self, method: str | None, alternative: str | None) -> tuple[str, str]:
        method = check.option("method", method or self.method, METHODS)
        if method == "studentized" and self._replicates.studentized is None:
            raise ValueError(
                "method='studentized' needs each resample's standard error; "
                "call bootstrap(..., method='studentized'), whose result has every method"
            )
        return method, check.option("alternative", alternative or self.alternative, ALTERNATIVES)

    def _columns(self) -> dict[str, Any]:
        return super()._columns() | {"bias": self.bias}

    def _footer(self) -> str:
        def counted(count: int, noun: str, omitted: int) -> str:
            return f"{count:,} {noun}" + (f" ({omitted:,} dropped)" if omitted else "")

        resamples = counted(self.n_resamples, "resamples", self.omitted_resamples)
        rows = counted(self.n_rows, "rows", self.omitted_rows)
        clusters = f" in {self.n_clusters:,} clusters" if self.n_clusters else ""
        blocks = f" in blocks of {self.block_length:,}" if self.block_length else ""
        return f"{self.method}, {resamples} of {rows}{clusters}{blocks}, {super()._footer()}"


def report(
    outputs: Sequence[Output],
    replicates: Replicates,
    method: str,
    samples: Sequence[Sample],
    resampling: Resampling,
    started: float,
) -> Any:
    """The result, or a dict of them."""
    options, results, start = resampling.options, [], 0
    if not replicates.standard_error.any():
        check.warn(
            "the statistic does not vary between resamples, as when the data do not vary, so the "
            "interval has no width and says nothing of values that were not observed",
            check.DegenerateDataWarning,
        )
    blocked = bool(options.scheme.block)
    for output in outputs:
        own, start = replicates.select(slice(start, start + output.size)), start + output.size
        found, used = ends(
            own, output.shape, method, options.level, options.alternative, options.method == "auto"
        )
        bias = (own.values - own.observed[:, None]).mean(axis=1)
        results.append(
            BootstrapResult(
                value=frozen(own.observed.reshape(output.shape)),
                standard_error=frozen(own.standard_error.reshape(output.shape)),
                confidence_interval=found,
                confidence_level=options.level,
                seed=options.seed,
                backend=resampling.placement.name,
                fused=resampling.why_not_fused is None,
                why_not_fused=resampling.why_not_fused,
                seconds=time.perf_counter() - started,
                bias=frozen(bias.reshape(output.shape)),
                method=used,
                alternative=options.alternative,
                n_resamples=own.values.shape[1],
                n_rows=sum(s.design.rows for s in samples),
                n_clusters=sum(s.design.units for s in samples if s.design.clustered) or None,
                block_length=max(max(s.design.block, 1) for s in samples) if blocked else None,
                omitted_rows=sum(s.omitted for s in samples),
                omitted_resamples=resampling.omitted,
                _replicates=own,
                _units=tuple(s.design.units for s in samples),
            )
        )
    return by_name([output.name for output in outputs], results)
