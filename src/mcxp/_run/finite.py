"""Keep a run's sums within the range of a float, and find the cause when an output is not."""

from __future__ import annotations

import numpy as np

from .._backends import to_host
from .._checks import ModelError, show
from .._model.drawing import Drawn
from .._model.jobs import Task
from .follow import State, Watcher
from .run import Run


class Finite(Watcher):
    def __init__(self, seed: int, remedy: str) -> None:
        self.seed, self.remedy = seed, remedy
        self.may_grow = True  # the scale, until it has had to shrink

    def see(self, state: State) -> Run | None:
        run, spoilt = state.run, state.spoilt
        if spoilt is None and not state.ended and state.tally.n < run.ladder.first_check:
            return None
        sums = (spoilt or state.tally).sums[-1]
        if spoilt:
            replicate = int(np.isfinite(sums).all(axis=(1, 2)).argmin())
            self._look_for_cause(
                run, Task(state.tally.n, spoilt.n, range(replicate, replicate + 1))
            )
        refitted = run.accumulator.refitted(sums, self.may_grow)
        if spoilt and refitted is None:
            raise ModelError(
                "the model gave outputs that are not finite, but not when called again"
            )
        self.may_grow = self.may_grow and not spoilt
        return None if refitted is None else run.adding(refitted)

    def _look_for_cause(self, run: Run, task: Task) -> None:
        model = run.prepared.model
        if run.prepared.draws(run.sampler).guards:
            for point in range(model.points if model.inputs.swept else 1):
                drawn = _drawn(run, point)
                for block in task.blocks(drawn.block):
                    drawn(block)  # which raises for a violated guard
        for piece in () if run.accumulator.omit else run.pieces(task):
            for output, y in zip(run.prepared.outputs, piece.values, strict=True):
                if len(bad := np.argwhere(~np.isfinite(y := y.reshape(-1, output.size)))):
                    sample = piece.task.start + int(bad[0, 0])
                    copies = run.sampler.copies  # they take turns in a run's samples
                    number = sample * copies + task.groups.start % copies
                    named = "" if output.name is None else f" {output.name!r}"
                    value = str(y[tuple(bad[0])]).replace("nan", "NaN")
                    raise ModelError(
                        f"the model's output{named} is {value} at sample {number:,} (seed "
                        f"{self.seed}), for the inputs "
                        f"{_inputs(run, sample, task.groups, piece.point)}; {self.remedy}"
                    )


def _drawn(run: Run, point: int) -> Drawn:
    draws = run.prepared.draws(run.sampler, point)
    return Drawn(run.placement.local, draws, run.prepared.model.dtype)


def _inputs(run: Run, sample: int, replicates: range, point: int) -> str:
    drawn = _drawn(run, point)
    arrays, _ = drawn(Task(sample - sample % drawn.drawer.pack, sample + 1, replicates))
    values = {key: to_host(x)[-1].tolist() for key, x in arrays.items()}
    return ", ".join(
        f"{key if isinstance(key, str) else '{}[{!r}]'.format(*key)}={show(x)}"
        for key, x in [*values.items(), *run.prepared.model.point(point).items()]
    )
