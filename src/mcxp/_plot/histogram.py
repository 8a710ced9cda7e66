"""What a histogram counts, and in which bins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._bootstrap.result import BootstrapResult
from .._fusion import Host
from .._stats.histogram import Histogram
from .series import Series, replicates_of

_BINS, _STAND_INS = 60, 4000


def meaning_of(result: Any) -> tuple[str, str, str]:
    """What a histogram's x axis shows, what it counts, and what its solid line marks."""
    if isinstance(result, BootstrapResult):
        return "statistic", "resamples", "statistic of the data"
    if result._histogram is not None:
        return "output", "outputs", "estimate"
    if result.samples is not None:
        return "output", "kept outputs", "mean"
    return "estimate", "replicates", "first replicate"


def histogram_of(series: Series) -> Histogram | None:
    """The first replicate's counts, if the run kept any."""
    if (whole := getattr(series.result, "_histogram", None)) is None:
        return None
    shape, replicated = np.shape(series.result.value), bool(replicates_of(series.result))
    leading = shape[: replicated + len(series.result.sweep)]
    if isinstance(whole, dict) or whole.counts.shape[:-1] not in (shape, leading):
        raise ValueError(
            "the result is a statistic of several outputs, so it is unclear which to draw; "
            "plot a run with histogram=True and no statistic"
        )
    index = (0,) * replicated + series.where
    return Histogram(*(x[index[: x.ndim - 1]] for x in vars(whole).values()))


def binned_values(series: Series) -> Host:
    """The values to count. For a histogram, its quantiles at even steps stand in for them."""
    result = series.result
    if histogram := histogram_of(series):
        return histogram.quantile((np.arange(_STAND_INS) + 0.5) / _STAND_INS)
    if isinstance(result, BootstrapResult):
        return series.pick(result.bootstrap_distribution)[0]
    if result.samples is not None:
        axis = bool(result.replicates) + len(result.sweep)
        return series.pick(np.moveaxis(result.samples, axis, -1))[0]
    if replicates_of(result) > 1:
        return series.pick(result.value)
    raise ValueError("the result has no kept outputs; run again with keep= or histogram=True")


def bin_edges(values: Host) -> Host:
    """The edges of bins that hold all the values but those far out in a heavy tail."""
    low, high = values.min(), values.max()
    near_low, near_high = np.quantile(values, [0.005, 0.995])
    if reach := near_high - near_low:
        low, high = max(low, near_low - reach), min(high, near_high + reach)
    if high - low <= 1e-12 * abs(high):
        return low + max(0.5, 0.1 * abs(low)) * np.array([-1, 1])
    bins = int(np.clip(2 * math.sqrt(values.size), 5, _BINS))
    distinct = np.unique(values[(low <= values) & (values <= high)])
    low, high = distinct[0], distinct[-1]
    step = np.diff(distinct).min(initial=reach or high - low)
    steps = (distinct - low) / step
    if steps[-1] < 10**4 and np.allclose(steps, steps.round(), rtol=0, atol=1e-3):
        # Counts and proportions lie on a grid. Bins that cut across it would show false teeth.
        each = math.ceil((round(steps[-1]) + 1) / _BINS)
        return low + step * (np.arange(0, round(steps[-1]) + each + 1, each) - 0.5)
    return np.linspace(low, high, bins + 1)


def shares(series: Series, values: Host, edges: Host) -> Host:
    """Each bin's share of the values, or of all the outputs if the run counted them."""
    if histogram := histogram_of(series):
        below = np.append(np.nextafter(edges[:-1], -np.inf), edges[-1])
        return np.diff(histogram.cdf(below))
    return np.histogram(values, edges)[0] / values.size
