"""Match a checkpoint to a run, and keep it up to date."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from .._fusion import F32, Array
from .._fusion.closure import digest
from .._model.trial import agree
from .._run.checkpoint import Checkpoint, Saved
from .._run.tally import Tally
from .._stats.moments import Moments
from .experiment import Experiment
from .options import Options


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = sorted(value.items(), key=str)
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [np.asarray(value) if hasattr(value, "__array__") else value]


def _identity(experiment: Experiment, options: Options, moments: Moments) -> dict[str, Any]:
    model = experiment.model
    inputs = [(name, model.random[name].description()) for name in sorted(model.random)]
    return {
        "inputs": digest(_leaves([inputs, model.constants])),
        "sweep": digest(_leaves(list(model.sweep.items()))),
        "dtype": model.dtype.name,
        "replicates": options.replicates or 1,
        "nan_policy": "omit" if moments.omit else "raise",
        "outputs": digest([*(str(output[:3]) for output in moments.outputs), moments.factor]),
        "model": experiment.fingerprint(),
    }


class Journal:
    """One run's checkpoint."""

    def __init__(
        self, file: Checkpoint, experiment: Experiment, options: Options, moments: Moments
    ) -> None:
        self.file, self.seed, self.probe = file, options.seed, experiment.trial.values[:8]
        self.identity = _identity(experiment, options, moments)
        self.moments, self.stored = (
            moments,
            Tally.empty((options.replicates or 1, len(moments.shift), moments.width)),
        )
        if (saved := options.saved) is None:
            file.write(self._saved(self.stored))
            return
        self._check(saved, 1e-3 if experiment.model.dtype == F32 else 1e-6)
        file.tidy()
        self.moments, self.stored = (
            replace(moments, shift=saved.shift, scale=saved.scale),
            saved.tally,
        )

    def _check(self, saved: Saved, tolerance: float) -> None:
        if saved.seed != self.seed:
            raise self.file.refusal(
                f"has the seed {saved.seed}, not {self.seed} (rng=None takes the stored one)"
            )
        for what, value in self.identity.items():
            stored = saved.identity.get(what)
            if stored != value and (what != "model" or (stored or value)["kind"] == value["kind"]):
                raise self.file.refusal(
                    f"belongs to a run with other {what}".replace("other model", "another model")
                )
        if not agree(_flat(saved.probe), _flat(self.probe), tolerance):
            raise self.file.refusal("belongs to a run with another model")

    def _saved(self, tally: Tally) -> Saved:
        return Saved(
            self.seed, self.identity, self.probe, self.moments.shift, self.moments.scale, tally
        )

    def restart(self, moments: Moments) -> None:
        self.moments, self.stored = moments, self.stored.until(0)

    def record(self, tally: Tally, now: bool = False) -> None:
        """Save progress if it is time to. A shorter run never overwrites a longer one."""
        if tally.n > self.stored.n and (now or time.perf_counter() >= self.file.due):
            self.file.update(self._saved(tally))
            self.stored = tally


def _flat(probe: Array) -> Array:
    return probe.reshape(len(probe), -1)
