"""Check a run against the user's own function, on the run's real draws.

How many samples are checked depends only on how many were drawn, never on the clock.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._backends import HOST, to_host
from .._fusion import F32, Host
from .._model.calling import call_on_rows
from .._model.drawing import Drawn
from .._model.inputs import Key
from .._model.jobs import Task
from .._model.mixing import check_parts, some_points
from .._model.trial import agree, is_faithful, replayed
from .._sizes import power_of_two
from .follow import State, Watcher
from .placement import Placement
from .run import Run

FAILED = "its kernel did not give the same values as the function itself on the run's draws"
_SHORTEST = 2**13  # samples in a run that is audited
_FIRST_SAMPLES, _FIRST_OPERATIONS = 4096, 2**20  # the most in the first part, however short the run
_SHARE_FUSED, _SHARE_CALLED = 1 / 700, 1 / 50  # of the samples


class Audit(Watcher):
    """`resumed` samples were checked when they were drawn."""

    def __init__(self, resumed: int = 0) -> None:
        self.resumed, self.checked = resumed, 0
        self.run: Run | None = None

    def see(self, state: State) -> Run | None:
        run, drawn = state.run, (state.tally.n - self.resumed) * state.run.sets
        if run is not self.run:
            self.run, self.checked = run, 0
        if drawn < _SHORTEST or not run.prepared.model.vectorized:
            return None
        if run.work.cost is None:
            self._whole_against_parts(run, state, drawn)
            return None
        return None if self._kernel_holds(state, run.work.cost, drawn) else run.unfused(FAILED)

    def _kernel_holds(self, state: State, cost: float, drawn: int) -> bool:
        run, first = state.run, power_of_two(_FIRST_OPERATIONS / cost, 16, _FIRST_SAMPLES)
        # A faster device buys fewer calls on the host.
        share = _SHARE_FUSED * min(HOST.chunk / run.placement.devices[0].chunk, 1)
        wanted, rungs = max(drawn * share, 1.5 * first), run.work.cuts.recorded()
        while True:
            stop = self.checked + min(self.checked or first, 64 * first)
            # The tally has the sums at a rung, so the kernel need not run again.
            rung = int(rungs[min(int(rungs.searchsorted(stop)), len(rungs) - 1)])
            stop = rung if rung <= 1.5 * stop else stop // 4 * 4
            if stop > wanted:
                return True
            if not self.checked:
                self.reference = _reference(run)
            if not _same_sums(state, self.reference, self.checked, stop):
                return False
            self.checked = stop

    def _whole_against_parts(self, run: Run, state: State, drawn: int) -> None:
        """A batch is checked when the run begins, and larger ones as it grows and ends."""
        rows = min(power_of_two(drawn * _SHARE_CALLED, 4096, 2**16), run.work.cuts.chunk)
        if drawn < 64 * self.checked and not (state.ended and drawn > 4 * self.checked):
            return
        model, backend, self.checked = run.prepared.model, run.placement.local, drawn
        for point in some_points(model):
            draws = Drawn(backend, run.prepared.draws(run.sampler, point), model.dtype)
            inputs = {key: to_host(x) for key, x in draws(Task(0, rows, range(1)))[0].items()}
            check_parts(model, inputs, point, backend, state.tally.n)


def _reference(run: Run) -> Run:
    """The run with the function itself in place of its graph, on the host."""
    called = replace(run.prepared, graphs=[], why_not_fused="")
    return Run(called, run.sampler, run.accumulator, Placement([HOST], 1, None))


def _same_sums(state: State, reference: Run, start: int, stop: int) -> bool:
    run, (before, after) = state.run, (state.tally.until(n) for n in (start, stop))
    known = (before.n, after.n) == (start, stop) and stop < state.tally.n
    found = after.sums[-1][0] - before.sums[-1][0] if known else run.sums(start, stop)
    try:
        expected = reference.sums(start, stop)
    except Exception:  # it shows again when the function is called for the run itself
        return False
    tolerance = 1e-5 if run.prepared.model.dtype == F32 else 1e-10
    with np.errstate(all="ignore"):
        allowed = tolerance * run.accumulator.magnitudes(stop - start, expected)
        allowed += 1e-14 * abs(before.sums[-1][0])  # what the subtraction lost
        same = (abs(found - expected) <= allowed) | ~(np.isfinite(found) | np.isfinite(expected))
    suspects = np.flatnonzero(~same.all(axis=1))[:3].tolist()
    return all(_only_rounding(run, point, Task(start, stop, range(1))) for point in suspects)


def _only_rounding(run: Run, point: int, task: Task) -> bool:
    """Whether the graph is right, and the function magnifies rounding, as a chaotic one does."""
    model, magnifies = run.prepared.model, False
    single = model.dtype == F32
    drawn = Drawn(HOST, run.prepared.draws(run.sampler, point), model.dtype)
    for block in task.blocks(drawn.block):
        inputs, _ = drawn(block)
        if not is_faithful(model, inputs, point, replayed(run.prepared.graphs[point], inputs)):
            return False
        exact = call_on_rows(model, inputs, slice(None), point, HOST)[1]
        for direction in (-np.inf, np.inf):
            nudged = call_on_rows(model, _nudged(inputs, direction), slice(None), point, HOST)[1]
            magnifies = magnifies or not agree(exact, nudged, 1e-5 if single else 1e-11)
    return magnifies


def _nudged(inputs: dict[Key, Host], direction: float) -> dict[Key, Host]:
    """Floats, moved by two units in the last place."""
    return {
        key: np.nextafter(np.nextafter(x, direction), direction) if x.dtype.kind == "f" else x
        for key, x in inputs.items()
    }
