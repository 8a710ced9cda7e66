"""Let short pilots choose a method, by the work that each would need for the tolerance.

Work is samples times a count of operations, so no choice depends on the clock or the machine.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .._backends import HOST
from .._random.samplers import Sampler
from .._random.samplers.mapped import Mapped
from .._random.samplers.mixture import Steered
from .._run.follow import Goal
from .._run.placement import Placement
from .._sizes import power_of_two
from .._stats.intervals import FIRST_CHECK, Summary
from .._stats.stopping import Tolerance
from .importance import steered
from .question import Question, answer
from .running import Call
from .sobol import sobol
from .training import grid
from .training.fitting import log_ratio
from .training.particles import log_total
from .training.pilot import Budget, OutOfTime, Pilot, derived_seed
from .training.refining import drawn
from .training.survey import Survey, surveyed
from .training.widening import tried
from .vegas import vegas

_FIRST = 2**13  # samples in a method's first pilot
_PILOTS = 0.04  # the share of the best method's work that a longer pilot may take
_CLOSE = 16.0  # times the best one's work, within which a method stays in the race
#: Operations for a sample of a model that is called: on arrays, and on numbers.
_CALLED, _SCALAR = 1e3, 5e4
#: Operations for one coordinate of a point.
_COORDINATE = {"mc": 15.0, "sobol": 25.0, "vegas": 60.0, "importance": 70.0}
#: Operations on the host for a pilot's sample, and for each of its coordinates.
_HOST, _HOST_COORDINATE = 1500.0, 500.0
_TRAINING = 0.4  # the share of the best method's work that training another may take
_FEWEST = {"vegas": 2**15, "importance": 2**16}  # evaluations that training needs
_SEEN = 0.01  # the evenness below which plain pilots cannot be trusted, and a search is made
#: A map is refused if more than a negligible share of a mean lies where its weighted values are
#: this many times the usual.
_HEAVIEST, _NEGLIGIBLE = 1000.0, 1e-5


@dataclass
class _Entry:
    sampler: Sampler
    summaries: list[Summary]
    n: int
    cost: float


class _Race:
    def __init__(self, call: Call, question: Question, budget: Budget) -> None:
        options = replace(
            call.options, placement=Placement([HOST], 1, None), checkpoint=None, saved=None,
            progress=False, replicates=None, keep=0,
        )  # fmt: skip
        self.call, self.question, self.budget = replace(call, options=options), question, budget
        self.entries: dict[str, _Entry] = {}
        self.size, self.model_cost = 1, 0.0

    def enter(self, sampler: Sampler, n: int) -> None:
        """Run a pilot, on draws that the estimate will not use."""
        self.budget.check_clock()
        seed = derived_seed(self.call.options.seed, f"auto {n}")
        goal = Goal(n, None, self.budget.deadline)
        state = answer(self.call, replace(sampler, seed=seed, spent=0), self.question, goal)  # type: ignore[call-arg]
        self.budget.spent += state.n
        if state.ended in ("interrupted", "max_time"):
            raise KeyboardInterrupt if state.ended == "interrupted" else OutOfTime
        run, model = state.run, self.call.prepared.model
        if not self.model_cost:
            called = model.points * (_CALLED if model.vectorized else _SCALAR)
            self.model_cost = run.work.cost * run.work.slices.number if run.work.cost else called
        summaries = run.summaries(state.tally, self.call.options.confidence_level)
        self.entries[sampler.method] = _Entry(sampler, summaries, n, self._cost(sampler))

    def _cost(self, sampler: Sampler) -> float:
        components = len(sampler.mixture.shares) if isinstance(sampler, Steered) else 0
        each = _COORDINATE[sampler.method] + 4 * components
        return self.model_cost + self.size * each + 20 * components

    def _tolerances(self) -> list[Tolerance]:
        """For each result. A run of fixed length aims at what one trusty method would reach."""
        options, entry = self.call.options, self.entries.get("importance") or self.entries["sobol"]
        if options.tolerance:
            return [options.tolerance] * len(entry.summaries)
        found = []
        for s in entry.summaries:
            reached = s.half_width * (entry.n / options.limit) ** (
                0.5 if s.rate is None else s.rate
            )
            blind = ~np.isfinite(reached) | (s.exact & (s.value == 0))
            atol, rtol = np.where(blind, 0, reached), np.where(blind, 0.01, 0)
            found.append(Tolerance(atol, rtol, options.confidence_level))  # type: ignore[arg-type]
        return found

    def work(self) -> dict[str, float]:
        """The operations that each method would need for the whole run."""
        tolerances, work = self._tolerances(), {}
        spreads = {
            method: [s.sd if s.spread is None else s.spread for s in entry.summaries]
            for method, entry in self.entries.items()
        }
        for method, entry in self.entries.items():
            pairs = zip(tolerances, entry.summaries, strict=True)
            n = max(FIRST_CHECK, *(t.needed([s], entry.n) for t, s in pairs))
            # A pilot that saw far less spread than the steered one has missed something rare.
            seen = zip(spreads[method], spreads.get("importance", []), strict=False)
            blind = any((4 * own < other).any() for own, other in seen)
            blind = blind or any(np.isnan(s.value).any() for s in entry.summaries)
            work[method] = math.inf if blind else n * entry.cost
        if not self.call.options.tolerance:  # a short pilot understates what even points will gain
            work["mc"] *= 2
        return work

    def affordable(self) -> int:
        """The evaluations that it may pay to train another method with."""
        each = self.model_cost + _HOST + _HOST_COORDINATE * self.size
        return power_of_two(min(_TRAINING * min(self.work().values()) / each, 2**40), 1, 2**40)

    def winner(self) -> Sampler:
        """Methods that are close get longer pilots, while those are cheap beside the run."""
        while True:
            work = self.work()
            best = min(reversed(work), key=work.__getitem__)
            close = [self.entries[m] for m in work if work[m] <= _CLOSE * work[best] < math.inf]
            n = 4 * min((entry.n for entry in close), default=0)
            longer = [entry for entry in close if entry.n < n]
            price = n * sum(entry.cost for entry in longer)
            if len(close) < 2 or price > _PILOTS * work[best] or n * len(longer) > self.budget.left:
                return self.entries[best].sampler
            for entry in longer:
                self.enter(entry.sampler, n)


def auto(call: Call, question: Question, budget: Budget) -> Sampler:
    """Each method has its own budget. ``budget.most`` ends as the winner's, to make it again."""
    if budget.most < 2**11:
        return sobol(call, question, budget)
    first, race = power_of_two(budget.most / 8, 1, _FIRST), _Race(call, question, budget)
    with np.errstate(all="ignore"):
        # Samples that are kept or counted must have no weights.
        weighted = not (call.options.keep or question.histogram)
        survey = surveyed(call, question, budget.another()) if weighted else None
        race.size = Pilot(call.prepared, 0, budget).size if survey is None else survey.pilot.size
        race.enter(call.independent, first)
        race.enter(sobol(call, question, budget.another()), first)
        if survey is None:
            return race.winner()
        hits = survey.aims.evenness(survey.plain).min(initial=1)
        found = None
        if len(survey.aims.rows) and (hits < _SEEN or race.affordable() >= _FEWEST["importance"]):
            found = steered(call, survey)
        if isinstance(found, Steered):
            race.enter(found, first)
        mapping = budget.another()
        if (affordable := race.affordable()) >= _FEWEST["vegas"]:
            mapping.most = min(mapping.most, affordable)
            mapped = vegas(call, question, mapping)
            if isinstance(mapped, Mapped) and (
                _covers(mapped, found, survey) if isinstance(found, Steered) else hits >= _SEEN
            ):
                race.enter(mapped, first)
        winner = race.winner()
    if winner.method == "vegas":
        budget.most = mapping.most
    return winner


def _covers(mapped: Mapped, found: Steered, survey: Survey) -> bool:
    """Whether a map reaches all that importance sampling finds. Its own pilot cannot tell."""
    from scipy.special import ndtr

    pilot = survey.pilot
    if (count := min(_FIRST, pilot.budget.left)) < 2**9 or pilot.orders:
        return False
    z = drawn(pilot, found.mixture, count)
    logs = survey.aims.logs(tried(pilot, np.clip(z, *found.limits[..., None]), np.inf))
    shares = logs - log_ratio(found.mixture, z)
    shares = np.exp(shares - log_total(shares, 1)[:, None])
    values = np.where(shares > 0, logs + grid.located(mapped.edges, ndtr(z)).weights, 0)
    starved = values - (shares * values).sum(axis=1, keepdims=True) > math.log(_HEAVIEST)
    return bool(((shares * starved).sum(axis=1) < _NEGLIGIBLE).all())
