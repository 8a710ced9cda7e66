"""Advance a run towards a goal, while others watch."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from .._checks import ModelError
from .._fusion.halting import Halted, halt_when
from .._messages import arg, say
from .._stats.stopping import Rule
from .ladder import places_of
from .run import Run, history
from .tally import Tally

_GRACE = 2.0  # seconds


class Goal(NamedTuple):
    """`limit` samples, unless the `rule` is settled or the clock reaches `deadline` first.

    The limit counts the samples of all a sampler's copies, and those that it has spent on pilots.
    """

    limit: int
    rule: Rule | None = None
    deadline: float | None = None


class State(NamedTuple):
    """Where a run stands. Its tally has finite sums, and as many samples for every group.

    ``ended`` is None, "limit", "settled", "max_time" or "interrupted". ``expected`` is how long the
    run is likely to be. ``spoilt`` is the tally one job on, if its sums were not finite.
    """

    run: Run
    tally: Tally
    ended: str | None = None
    expected: float = 0
    spoilt: Tally | None = None

    @property
    def n(self) -> int:
        """The model's evaluations for each replicate, as a goal and a result count them."""
        return self.run.sampler.spent + self.run.drawn(self.tally)


class Watcher:
    """It sees each state of a run, and may raise, or give another run to start again with."""

    def see(self, state: State) -> Run | None:
        raise NotImplementedError

    def close(self) -> None:
        """Called at the end, however that comes."""


def follow(run: Run, goal: Goal, watchers: Sequence[Watcher], start: Tally | None = None) -> State:
    """The state in which the run ends, also on Ctrl-C. A watcher must deal with spoilt sums."""
    sampler, limit = run.sampler, goal.limit - run.sampler.spent
    if sampler.not_found and goal.rule:
        limit = min(limit, sampler.not_found.samples)
    each, extra = divmod(max(limit, sampler.copies), sampler.copies)
    state = _follow(run, goal._replace(limit=each), watchers, start)
    if not extra or state.ended != "limit":
        return state
    topped = state.run.topped(state.tally, extra)
    if np.isfinite(topped.sums[-1]).all():
        return state._replace(tally=topped)
    return _follow(state.run, goal._replace(limit=each + 1), watchers, None)  # they find the cause


def _follow(run: Run, goal: Goal, watchers: Sequence[Watcher], start: Tally | None) -> State:
    """From here on, the goal's limit is for one copy."""
    state = State(run, (start or run.empty).until(goal.limit))
    with ExitStack() as stack:
        for watcher in watchers:
            stack.callback(watcher.close)
        try:
            while not state.ended:
                with closing(_states(state.run, state.tally, goal)) as states:
                    for state in states:
                        if other := next(filter(None, (w.see(state) for w in watchers)), None):
                            state = State(other, other.empty)
                            break
        except KeyboardInterrupt:
            return state._replace(ended="interrupted")
    return state


def _states(run: Run, start: Tally, goal: Goal) -> Generator[State, None, None]:
    state = _judged(run, start, 0, goal)
    if state.ended:
        yield state
        return
    tasks = run.tasks(start.n, goal.limit)
    tasks.horizon, tasks.deadline = _horizon(state, goal), goal.deadline
    with closing(run.advance(start, tasks)) as tallies:
        while True:
            try:
                tally = _next(tallies, goal.deadline, begun=state.tally.n > 0)
            except StopIteration:
                return
            except Halted:
                yield state._replace(ended="max_time")
                return
            state = _judged(run, tally, state.tally.n, goal)
            late = goal.deadline is not None and time.perf_counter() >= goal.deadline
            if late and not (state.ended or state.spoilt):
                state = state._replace(ended="max_time")
            yield state
            if state.ended:
                return
            tasks.horizon = _horizon(state, goal)


def _next(tallies: Iterator[Tally], deadline: float | None, begun: bool) -> Tally:
    """Past the deadline, a kernel's long loops are halted. A run's first sums get longer."""
    if deadline is None:
        return next(tallies)
    try:
        with halt_when(lambda: time.perf_counter() >= deadline + (0 if begun else _GRACE)):
            return next(tallies)
    except Halted:
        if begun:
            raise
    late = " passed before the first samples were done; raise it, or give the model fewer steps"
    raise ModelError(say(arg("max_time"), late))


def _judged(run: Run, tally: Tally, seen: int, goal: Goal) -> State:
    """The state at the first new rung where the rule lets the run stop, or else at the end."""
    spoilt = None if np.isfinite(tally.sums[-1]).all() else tally
    tally = tally.until(tally.n - 1) if spoilt else tally
    latest = None  # the summaries as they now stand, if the rule has just seen them
    checked, first = run.ladder.checked(), run.ladder.first_check
    if goal.rule and (rungs := places_of(checked[seen < checked], np.array(tally.counts))).size:
        looks = tally.at(rungs.tolist())
        summaries = history(run.accumulator, looks, goal.rule.confidence_level, run.sampler.copies)
        settled = np.all([goal.rule.settled(s).all(axis=(1, 2, 3)) for s in summaries], axis=0)
        if settled.any():
            return State(run, tally.until(looks.counts[settled.argmax()]), "settled")
        latest = summaries if looks.counts == (tally.n,) else None
    if tally.n == goal.limit:
        return State(run, tally, "limit")
    expected: float = first if goal.rule else goal.limit
    if goal.rule and tally.n >= first:
        latest = latest or run.summaries(tally, goal.rule.confidence_level)
        expected = goal.rule.needed(latest, tally.n)
    return State(run, tally, None, min(max(expected, tally.n + 1), goal.limit), spoilt)


def _horizon(state: State, goal: Goal) -> int:
    """Tasks may run ahead as far as the run is likely to go."""
    n, ladder = state.tally.n, state.run.ladder
    if goal.deadline is not None and ladder.copies > 1 and n < state.run.work.cuts.chunk:
        # A chunk of every copy may take far longer than there is.
        looks = state.run.work.cuts.looks()
        return min(int(looks[looks.searchsorted(n, "right")]), goal.limit)
    if goal.rule is None:
        return goal.limit
    # Over copies a forecast is rough, and no sums come back until all have gone as far.
    ahead = min(state.expected, 64 * n) if ladder.copies == 1 else min(state.expected / 2, 16 * n)
    ahead = max(ahead, n + 1, ladder.first_check)
    return min(ladder.rung_from(ahead), goal.limit)
