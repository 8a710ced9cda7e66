"""Forecast a run whose errors are counted over copies, and fall at a rate of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._fusion import Host
from .._run.follow import State
from .._run.ladder import MAX_N
from .._run.run import history
from .._stats.intervals import Summary
from .._stats.stopping import Tolerance, given_up

_REACH = 32  # times the pilot's samples, up to which a forecast is good to a factor of about two
_FITTED = 6  # doublings of the pilot that give the rate


@dataclass(frozen=True)
class WithinReach:
    """Stops a pilot once the run's end is near enough to be forecast."""

    tolerance: Tolerance

    @property
    def confidence_level(self) -> float:
        return self.tolerance.confidence_level

    def sure(self, summary: Summary) -> Host:
        with np.errstate(all="ignore"):
            near = self.tolerance.needed_for(summary) <= _REACH * summary.n
        return (near & np.isfinite(summary.half_width)) | self.tolerance.met(summary)

    def settled(self, summary: Summary) -> Host:
        return self.sure(summary) | given_up(summary)

    def needed(self, summaries: Sequence[Summary], n: int) -> float:
        return min(self.tolerance.needed(summaries, n) / _REACH, 4.0 * n)


def extrapolated(state: State, tolerance: Tolerance) -> int:
    """The evaluations at which the run would stop, by a line through its log error and log n."""
    run, tally = state.run, state.tally
    whole = [k for k, n in enumerate(tally.counts) if n and not n & (n - 1)][-_FITTED:]
    level, sampler = tolerance.confidence_level, run.sampler
    summaries = run.summaries(tally, level)
    if len(whole) > 2:
        x = np.log([tally.counts[k] for k in whole])
        earlier = history(run.accumulator, tally.at(whole), level, sampler.copies)
        with np.errstate(all="ignore"):
            summaries = [_on_line(s, x, past) for s, past in zip(summaries, earlier, strict=True)]
    each = run.ladder.rung_from(max(tolerance.needed(summaries, tally.n), tally.n + 1))
    return min(sampler.spent + each * sampler.copies, MAX_N)


def _on_line(summary: Summary, x: Host, past: Summary) -> Summary:
    """With the rate that the `past` half-widths show, at log sizes `x`."""
    x = x - x.mean()
    rate = -np.tensordot(x, np.log(past.half_width), 1) / (x @ x)
    return summary._replace(rate=np.clip(np.where(np.isfinite(rate), rate, 0.5), 0.5, 1.5))
