"""Estimate a statistic in stages: each pass over the samples gives a better guess for the next.

Every pass starts from the first sample, so the last one covers all n. The others are at most a
sixteenth as long, unless a guess proves poor and its pass is made again.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._accumulate.base import Accumulator
from .._accumulate.refining import Refined, refine
from .._accumulate.sums import StatisticSums
from .._backends import HOST
from .._random.samplers import Sampler
from .._run.finite import Finite
from .._run.follow import Goal, State, follow
from .._run.placement import Placement
from .._run.run import Run
from .atoms import with_atoms
from .running import Call

_FIRST_STAGE, _GROWTH, _MAX_REPEATS = 4096, 16, 8


def in_stages(
    call: Call,
    points: Sampler,
    sums: StatisticSums,
    goal: Goal,
    extended: Callable[[Accumulator], Accumulator],
) -> State:
    """`extended` adds whatever else is to be counted."""
    level, size, repeats = call.options.confidence_level, _FIRST_STAGE, 0
    goal = goal._replace(limit=max(goal.limit - points.spent, points.copies))
    size = goal.limit if goal.limit < _GROWTH * size and not goal.rule else min(size, goal.limit)
    prepared, previous, final = call.prepared, None, False
    interpolates = any(leaf.thresholds for leaf in sums.statistic.leaves)
    while True:
        run = _run(replace(call, prepared=prepared), points, extended(sums), size, final)
        stage = Goal(points.spent + size, goal.rule if final else None, goal.deadline)
        state = call.follow(run, stage) if final else _pilot(call, run, stage)
        cut_short = state.ended in ("interrupted", "max_time")
        if cut_short and (not state.tally.n or (previous and previous.tally.n > state.tally.n)):
            return (previous or state)._replace(ended=state.ended)
        state, sums, refined = _read(state, level, extended)
        done = state.ended == "settled" or (final and size == goal.limit)
        if (cut_short and refined.guess.stage[1] > 2) or state.ended == "interrupted":
            return state
        if done and (refined.sound or repeats >= _MAX_REPEATS):
            return state
        following = _next_stage(state, goal, level, interpolates)
        matters = following[1] or size > _FIRST_STAGE
        if done or (matters and not refined.placed and repeats < 2):
            repeats += 1
            size = min(size, 4 * state.run.drawn(state.tally))
        else:
            repeats, (size, final) = 0, following
        previous, sums = state, replace(sums, guess=refined.guess)
        prepared = state.run.prepared  # an audit may have unfused it


def _run(call: Call, points: Sampler, sums: Accumulator, size: int, final: bool) -> Run:
    """A short pilot of a fused model stays on the host, where it costs no launches."""
    if not final and size <= _GROWTH * _FIRST_STAGE and call.prepared.graphs:
        here = Placement([HOST], call.options.placement.workers, None)
        call = replace(call, options=replace(call.options, placement=here))
    return call.run(points, sums)


def _pilot(call: Call, run: Run, goal: Goal) -> State:
    """The last pass draws these samples again, and audits them then."""
    return follow(run, goal, [Finite(call.options.seed, call.remedy or "")])


def _read(
    state: State,
    level: float,
    extended: Callable[[Accumulator], Accumulator],
) -> tuple[State, StatisticSums, Refined]:
    """The pass with any atoms that it came upon, and what it says of the next."""
    run, tally = state.run, state.tally
    current: Any = run.accumulator  # it may have been rescaled
    sums: StatisticSums = getattr(current, "inner", current)
    copies, own = run.sampler.copies, tally.sums[-1][..., : sums.width]
    with np.errstate(all="ignore"):
        each: Any = run.drawn(tally) / copies
        reading = sums.read(each, own, level, copies)
        if (known := with_atoms(run, sums, reading, tally.n)) is not sums:
            sums, reading = known, known.read(each, own, level, copies)
        pooled = reading
        if run.sets > 1:
            pooled = sums.read(run.drawn(tally), reading.sums.mean(axis=0, keepdims=True), level)
        refined = refine(reading, pooled)
    run = copy.copy(run)  # atoms change how sums are read, and not the sums
    run.accumulator = extended(sums)
    return state._replace(run=run), sums, refined


def _next_stage(state: State, goal: Goal, level: float, interpolates: bool) -> tuple[int, bool]:
    """The samples in the next pass, and whether it may be the last."""
    size = state.run.drawn(state.tally)
    expected: float = goal.limit
    if goal.rule:
        summaries = state.run.summaries(state.tally, level)
        needed = goal.rule.needed(summaries, state.tally.n) * state.run.sampler.copies
        expected = min(needed, goal.limit)
    rough = interpolates and size <= _FIRST_STAGE and expected > 2 * _GROWTH * size
    if expected < _GROWTH**2 * size and not rough:
        return min(int(max(8 * expected, _GROWTH * size)), goal.limit), True
    # A forecast may be far too high, so a tolerance is checked all the same.
    return _GROWTH * size, bool(goal.rule) and size > _FIRST_STAGE
