"""Resume a run from its checkpoint, and keep that up to date."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from .._messages import arg, say
from .._model.identity import Source
from .audit import FAILED
from .checkpoint import Checkpoint, Saved
from .follow import State, Watcher
from .resuming import identity_of, objection, other_settings
from .run import Run
from .tally import Tally


class Journal(Watcher):
    """`saved` is what the `file` held when the call began."""

    def __init__(
        self, file: Checkpoint, saved: Saved | None, seed: int, source: Source, factor: float
    ) -> None:
        self.file, self.saved, self.seed = file, saved, seed
        self.source, self.factor = source, factor
        self.latest: State | None = None

    def open(self, run: Run) -> tuple[Run, Tally]:
        """The run as it was stored, and its tally. Raises if the file is another run's."""
        if not run.prepared.graphs:
            self.source = self.source.probed(run.prepared.model, run.placement.local)
        self.identity: dict[str, Any] = identity_of(run, self.source, self.factor)
        if (saved := self.saved) is None:
            self.run, self.length = run, 0
            self.file.write(self._saved(run.empty))
            return run, run.empty
        if saved.seed != self.seed:
            rest = f"has the seed {saved.seed}, not {self.seed} (without "
            raise self.file.refusal(say(rest, arg("rng"), ", the stored one is taken)"))
        if problem := other_settings(saved, self.identity):
            raise self.file.refusal(problem)
        shapes = {name: np.shape(x) for name, x in run.accumulator.state().items()}
        fits = shapes == {name: x.shape for name, x in saved.state.items()}
        fresh, run = run, run.adding(run.accumulator.restored(saved.state)) if fits else run
        if not fits or saved.tally.sums[0].shape != run.empty.sums[0].shape:
            raise self.file.refusal("is damaged: its arrays do not fit its run")
        if saved.identity.get("audit") == "failed" and run.prepared.graphs:
            run = run.unfused(FAILED)
        if problem := objection(run, saved, self.identity, self.source):
            raise self.file.refusal(problem)
        self.file.tidy()
        if not fresh.accumulator.continues(saved.state):  # it is another stage of the same call
            self.run, self.length = fresh, max(saved.tally.n - 1, 0)
            return fresh, fresh.empty
        self.run, self.length = run, saved.tally.n
        return run, saved.tally

    def _saved(self, tally: Tally) -> Saved:
        failed = {"audit": "failed"} if self.run.prepared.why_not_fused == FAILED else {}
        recipe = {"training": getattr(self.run.sampler, "recipe", None)}
        return Saved(
            self.seed, self.identity | failed | recipe, self.run.accumulator.state(), tally
        )

    def see(self, state: State) -> None:
        if state.run is not self.run:  # it started again, so the stored sums are of no use
            self.run, self.length = state.run, 0
        self.latest = state
        if time.perf_counter() >= self.file.due:
            self.close()

    def close(self) -> None:
        """Save the latest state. A shorter run never overwrites a longer one."""
        if self.latest is None:
            return
        tally, cuts = self.latest.tally, self.run.work.cuts
        if tally.n and not cuts.is_edge(tally.n):
            # A longer run would not cut here, and must add the same pieces as this one.
            tally = tally.until(tally.n - 1)
        if tally.n > self.length:
            self.file.update(self._saved(tally.thinned(cuts.recorded())))
            self.length = tally.n
