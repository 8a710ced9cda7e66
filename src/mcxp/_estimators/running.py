"""Carry out a run as a call's options ask."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .. import _checks as check
from .._accumulate.base import Accumulator
from .._accumulate.moments import Moments, width_for
from .._accumulate.weighted import WeightedMoments
from .._fusion import F32
from .._messages import Message, arg, say
from .._model.continuity import continuous
from .._model.identity import Source
from .._model.model import Model
from .._model.prepared import Prepared, prepare
from .._random.samplers import Independent, Sampler
from .._run.audit import Audit
from .._run.finite import Finite
from .._run.follow import Goal, State, Watcher, follow
from .._run.journal import Journal
from .._run.progress import Bar
from .._run.run import Run
from .._stats import display
from .._stats.outputs import Output
from .options import Options, misleading

MAX_SUMS, MAX_KEPT = 2**26, 2**29
_FEWER = "use fewer, in several calls"


def _batch(cells: int) -> Message:
    return say(f"{cells:,} ", arg("replicates"), " and sweep points")


@dataclass(frozen=True)
class Call:
    """One call of an estimator: its prepared model, and how its runs are to go.

    ``factor`` multiplies its estimates. ``remedy`` is the advice for an output that is not finite,
    and None for mcxp's own model, which needs no audit.
    """

    prepared: Prepared
    options: Options
    independent: Sampler
    source: Source | None
    factor: float
    remedy: str | None

    @classmethod
    def of(cls, model: Model, options: Options, remedy: str | None, factor: float = 1.0) -> Call:
        def admit(outputs: tuple[Output, ...]) -> None:
            cells = (options.replicates or 1) * model.points
            sums, elements = width_for(outputs, options.omit), sum(o.size for o in outputs)
            check.fits(_batch(cells), cells * sums, MAX_SUMS, _FEWER)
            kept = options.keep * cells * elements
            check.fits(f"keep={options.keep:,}", kept, MAX_KEPT, "keep fewer")

        admit((Output(None, (), boolean=True),))
        sampler = Independent(options.seed)
        source = Source.of(model) if options.checkpoint else None  # before a call can change it
        prepared = prepare(model, sampler, options.placement.local, admit)
        source = source and source.steady(Source.of(model))
        return cls(prepared, options, sampler, source, factor, remedy)

    def run(self, sampler: Sampler, accumulator: Accumulator) -> Run:
        options = self.options
        replicates = options.replicates or 1
        if options.keep and sampler.stream(self.prepared.model.dtype).weight() is not None:
            raise ValueError(misleading(options.keep, sampler.method))
        if sampler.copies > 1:
            cells = replicates * self.prepared.model.points
            batch = say(_batch(cells), f", each with {sampler.copies} scrambles,")
            check.fits(batch, cells * sampler.copies * accumulator.width, MAX_SUMS, _FEWER)
        return Run(self.prepared, sampler, accumulator, options.placement, replicates, options.keep)

    def moments(self, sampler: Sampler) -> Moments:
        """The accumulator for the outputs' means on a sampler's points."""
        prepared = self.prepared
        sums = Moments.around(prepared.outputs, prepared.typical, self.options.omit, self.factor)
        sums = replace(sums, rounding=2.0**-23) if prepared.model.dtype == F32 else sums
        if sampler.stream(prepared.model.dtype).weight() is not None:
            return WeightedMoments.like(sums, sampler.centre, sampler.heaviest)
        return replace(sums, continuous=continuous(prepared)) if sampler.copies > 1 else sums

    @property
    def goal(self) -> Goal:
        options = self.options
        return Goal(options.limit, options.tolerance, options.deadline)

    def follow(self, run: Run, goal: Goal, final: bool = True) -> State:
        """Advance `run`. Only one that may be `final` has a checkpoint and a progress bar."""
        options, start = self.options, run.empty
        watchers: list[Watcher] = []
        if final and options.checkpoint and self.source:
            file, saved = options.checkpoint, options.saved
            watchers.append(journal := Journal(file, saved, options.seed, self.source, self.factor))
            run, start = journal.open(run)
        if self.remedy:
            watchers += [Audit(start.n), Finite(options.seed, self.remedy)]
        if final:
            watchers.append(_Progress(options, State(run, start).n))
        return follow(run, goal, watchers, start)


class _Progress(Watcher):
    def __init__(self, options: Options, done: int) -> None:
        self.bar, self.level = Bar(options.progress, "samples", done), options.confidence_level

    def see(self, state: State) -> None:
        def estimate() -> str:
            first = state.run.summaries(state.tally, self.level)[0]
            value, half = float(first.value.flat[0]), float(first.half_width.flat[0])
            return f"{display.rounded(value, half)} ± {display.rounded(half, half)}"

        if not state.ended:
            sampler = state.run.sampler
            self.bar.update(state.n, sampler.spent + state.expected * sampler.copies, estimate)

    def close(self) -> None:
        self.bar.close()
