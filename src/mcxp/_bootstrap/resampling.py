"""Run resamples on a pool of workers, and keep their finite replicates."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from .._fusion import Array
from .._messages import arg, say
from .._run.placement import Placement
from .._run.progress import Bar
from .._stats import display
from .intervals import Replicates
from .options import Options
from .resamplers.base import Replicator


@dataclass
class Tasks:
    """Cuts resamples into tasks, at multiples of `group`."""

    total: int
    group: int
    start: int = 0

    def remaining(self) -> float:
        return self.total - self.start

    def cut(self, units: float) -> tuple[range, float]:
        groups = max(math.ceil(units / self.group), 1)
        task = range(self.start, min(self.start + groups * self.group, self.total))
        self.start = task.stop
        return task, len(task)


class Resampling:
    """One pass over the resamples. What it has found outlasts a Ctrl-C."""

    def __init__(self, observed: Array, placement: Placement, options: Options) -> None:
        self.observed, self.placement, self.options = observed, placement, options
        self.why_not_fused: str | None = None
        self.omitted = 0
        self._found: list[Array] = []

    def __len__(self) -> int:
        return sum(map(len, self._found))

    def run(self, replicator: Replicator, total: int) -> None:
        pool = self.placement.pool(replicator)
        bar = Bar(self.options.progress, "resamples")
        try:
            with closing(bar), closing(pool.results(Tasks(total, replicator.group))) as results:
                for task, values in results:
                    self._found.append(self._finite(task, values))
                    bar.update(task.stop, total, self._estimate)
        finally:
            self.why_not_fused = pool.why_not_fused

    def replicates(self) -> Replicates:
        if len(self) < 2:
            raise ValueError(
                say(
                    "the statistic is NaN or infinite on nearly every resample; check it, or give ",
                    arg("strata", shown=""),
                )
            )
        return Replicates.of(self.observed, self._columns(slice(len(self.observed))))

    def errors(self) -> Array:
        """Each replicate's own standard errors (value, resample), if the replicator gave them."""
        return self._columns(slice(len(self.observed), None))

    def _columns(self, chosen: slice) -> Array:
        return np.concatenate([x[:, chosen].T for x in self._found], axis=1)

    def _finite(self, task: range, values: Array) -> Array:
        if np.isfinite(values).all():
            return values
        finite = np.isfinite(values).all(axis=1)
        if self.options.omit:
            self.omitted += int((~finite).sum())
            return values[finite]
        only_error = np.isfinite(values[:, : len(self.observed)]).all()
        what = "statistic's standard error" if only_error else "statistic"
        raise ValueError(
            say(
                f"the {what} is NaN or infinite on resample {task[finite.argmin()]}, as happens "
                "when one misses a class or does not vary; give ",
                arg("strata", shown=""),
                " to keep every class in each resample, or drop such resamples with ",
                arg("nan_policy", "omit"),
            )
        )

    def _estimate(self) -> str:
        error = float(self._columns(slice(1)).std()) if len(self) else 0.0
        return f"{display.rounded(self.observed[0], error)} ± {display.rounded(error, error)}"
