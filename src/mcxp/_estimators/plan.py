"""Forecast a run's length and time from a pilot."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Unpack

import numpy as np

from .._fusion import Host
from .._model.model import Model
from .._random.samplers import Sampler
from .._run.follow import Goal, State
from .._run.ladder import MAX_N
from .._run.run import Run
from .._stats.display import duration
from .._stats.intervals import FIRST_CHECK, Summary
from .._stats.result import plain
from .._stats.stopping import Tolerance, given_up
from .._stats.verdict import other_method
from .extrapolating import WithinReach, extrapolated
from .methods import sampler_for
from .options import Options, RunOptions
from .question import Question, answer, compared
from .reporting import estimates, report
from .running import Call
from .simulate import NOT_FINITE

_FORECAST_ERROR = 0.05  # the relative standard error of n at which a pilot is long enough
_PILOT_SECONDS, _TIMING_SECONDS = 10.0, 0.2


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What a run will cost.

    Attributes
    ----------
    n : int
        The samples that `simulate` is expected to use.
    seconds : float
        How long they take on the backend, once its kernel is compiled.
    pilot : Estimate or dict
        The short run behind the forecast.
    reliable : bool
        Whether the pilot saw enough for `n` to be within about 25%.
    exceeds_max_n : bool
        Whether `simulate` would stop at `max_n` first.
    note : str
        Why the plan is not reliable, or what to change.
    """

    n: int
    seconds: float
    pilot: Any
    reliable: bool
    exceeds_max_n: bool
    note: str

    def to_dict(self) -> dict[str, Any]:
        """The plan, ready for `json.dumps`."""
        return {f.name: plain(getattr(self, f.name)) for f in fields(self)} | {
            "pilot": self.pilot.to_dict()
        }

    def __repr__(self) -> str:
        return f"about {self.n:,} samples, taking {duration(self.seconds)}. {self.note}".strip()


@dataclass(frozen=True)
class _Pilot:
    """Stops when the forecast is good enough, or the run itself would have."""

    tolerance: Tolerance

    @property
    def confidence_level(self) -> float:
        return self.tolerance.confidence_level

    def _excess(self, summary: Summary) -> Host:
        """The forecast's variance over what is wanted of it. n goes as sd², and 1 / value²."""
        with np.errstate(all="ignore"):
            relative = (
                self.tolerance.rtol * (abs(summary.value) + summary.half_width)
                > self.tolerance.atol
            )
            value = (summary.sd / summary.value) ** 2 / summary.n
            # A probability's value sets its sd as well.
            spread = (summary.half_width / summary.sd) ** 4 * summary.n / 16
            variance = np.where(
                summary.exact,
                np.where(relative, np.fmax(value, spread), spread),
                summary.tail_weight + 4 * np.where(relative, value, 0),
            )
        return np.where(summary.sd > 0, variance / _FORECAST_ERROR**2, np.inf)

    def sure(self, summary: Summary) -> Host:
        return (self._excess(summary) <= 1) | self.tolerance.met(summary)

    def settled(self, summary: Summary) -> Host:
        return self.sure(summary) | given_up(summary)

    def needed(self, summaries: Sequence[Summary], n: int) -> float:
        return n * min(4.0, max(float(self._excess(s).max()) for s in summaries))


def _seconds(call: Call, run: Run, n: int) -> float:
    """Time ever longer runs, until one is long enough to scale up to `n` evaluations."""
    spent = run.sampler.spent
    n = max(n - spent, 1)
    count = min(n, 4 * run.work.cuts.chunk)
    while True:
        began = time.perf_counter()
        goal = Goal(spent + count, None, began + 5 * _TIMING_SECONDS)
        state = call.follow(run, goal, final=False)
        if state.ended == "interrupted":
            raise KeyboardInterrupt
        elapsed, done = time.perf_counter() - began, state.n - spent
        if done >= n or elapsed >= _TIMING_SECONDS:
            return elapsed * n / done
        count = min(n, math.ceil(count * min(16, 1.5 * _TIMING_SECONDS / elapsed)))


def plan(
    model: Callable[..., Any],
    inputs: Mapping[str, Any],
    n: float | None = None,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    statistic: Callable[..., Any] | None = None,
    baseline: Mapping[str, Any] | None = None,
    histogram: bool = False,
    vectorized: bool = True,
    nan_policy: str = "raise",
    dtype: Any = "float64",
    **run: Unpack[RunOptions],
) -> Plan:
    """Forecast how many samples and seconds `simulate` needs for the same arguments.

    The pilot grows until it pins down the variance, which for a rare event means until it has seen
    some hundreds. It ends at `max_n`, or after `max_time`, which is 10 seconds unless given.

    Parameters
    ----------
    model, inputs, n, sweep, statistic, baseline, histogram, vectorized, nan_policy, dtype, **run
        As for `simulate`. `keep` and `checkpoint` are not used.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import mcxp
    >>> forecast = mcxp.plan(lambda z: z, {"z": mcxp.Normal(0, 1)}, atol=1e-4, rng=1)
    >>> round(forecast.n, -8), forecast.reliable
    (400000000, True)
    """
    options = Options.of(n, run | {"checkpoint": None, "keep": None}, nan_policy, vectorized)
    checked = compared(Model.of(model, inputs, sweep, vectorized, dtype), baseline, statistic)
    tolerance, limit = options.tolerance, options.limit

    def prepare() -> tuple[Call, Question, Sampler]:
        call = Call.of(checked, options, NOT_FINITE)
        question = Question.of(call, statistic, histogram)
        return call, question, sampler_for(call, question)

    call, question, points = prepare()
    rule = tolerance and (WithinReach if points.copies > 1 else _Pilot)(tolerance)
    deadline = time.perf_counter() + (options.max_time or (_PILOT_SECONDS if rule else 1.0))
    goal = Goal(limit if rule else min(limit, points.spent + FIRST_CHECK), rule, deadline)
    state = answer(call, points, question, goal)
    untested = replace(call, options=replace(options, tolerance=None))
    if state.ended == "interrupted":
        report(untested, state)
    pilot, _ = estimates(untested, state._replace(ended="limit"))
    needed, reliable, note = _forecast(state, rule, limit) if rule else (limit, True, "")
    began = time.perf_counter()  # now that kernels are compiled, what every call pays at its start
    prepare()[0].run(points, state.run.accumulator)
    seconds = time.perf_counter() - began + _seconds(call, state.run, needed)
    return Plan(needed, seconds, pilot, reliable, needed > limit, note)


def _forecast(state: State, rule: _Pilot | WithinReach, limit: int) -> tuple[int, bool, str]:
    """The evaluations that the run needs, whether that is reliable, and a note."""
    tolerance, points, used = rule.tolerance, state.run.sampler, state.tally.n
    summaries = state.run.summaries(state.tally, tolerance.confidence_level)
    forecast = tolerance.needed(summaries, used)
    if all(tolerance.met(s).all() for s in summaries) and state.ended != "max_time":
        needed = state.n
    elif points.copies > 1:
        needed = extrapolated(state, tolerance)
    else:
        needed = min(points.spent + state.run.ladder.rung_from(max(forecast, used + 1)), MAX_N)
    reliable, note = all(rule.sure(s).all() for s in summaries) and forecast <= MAX_N, ""
    if not reliable:
        note += f" Not reliable: after {state.n:,} samples {_doubt(summaries, tolerance)}."
    if needed > limit:
        note += f" That exceeds max_n={limit:,}; raise it, or loosen the tolerance."
    if note and points.method == "mc":
        note += str(other_method(summaries, "max_n", tolerance))
    return needed, reliable, note.strip()


def _doubt(summaries: Sequence[Summary], tolerance: Tolerance) -> str:
    if any((s.sd == 0).any() for s in summaries):
        return "an output has not varied, so any event behind it is yet to be seen"
    if not tolerance.atol and any(((s.low <= 0) & (s.high >= 0)).any() for s in summaries):
        return "the mean may be zero, which rtol alone can never meet; give atol"
    if tolerance.needed(summaries, int(summaries[0].n.max())) > MAX_N:
        return f"the tolerance looks beyond the {MAX_N:.1e} samples that a run can have"
    return "the variance is still uncertain, from heavy tails or a rare event"
