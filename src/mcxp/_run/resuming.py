"""Decide whether a checkpoint is a run's own: it is if the run reproduces its sums.

Hashes of the graph and of the user's code only say how many of the sums must be worked out again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._fusion import F32, Host
from .._model import identity
from .._model.identity import Source
from .._stats.stopping import unvaried
from .checkpoint import Saved
from .run import Run
from .tally import Tally

#: Shares of the samples that are drawn again, if the hashes say yes and if they cannot say.
_WHEN_SURE, _WHEN_UNSURE = 1 / 100, 1 / 8
_FEWEST = 2**13
#: Operations that take about a second, and the most that are spent on a model that was edited.
_QUICK, _AFFORDABLE = 2e10, 1e12
_CALL_COST, _SCALAR_COST = 3e3, 1e5  # as operations, for one sample at one point
_SETTINGS = ("method", "layout", "sweep", "dtype", "replicates", "nan_policy", "outputs")


def identity_of(run: Run, source: Source, factor: float) -> dict[str, Any]:
    prepared, model = run.prepared, run.prepared.model
    return {
        "method": run.sampler.method,
        "layout": run.accumulator.layout,
        "inputs": identity.of_inputs(model),
        "sweep": identity.digest(identity.leaves(list(model.sweep.items()))),
        "dtype": model.dtype.name,
        "replicates": run.replicates,
        "nan_policy": "omit" if run.accumulator.omit else "raise",
        "outputs": identity.digest([*(str(output[:3]) for output in prepared.outputs), factor]),
        "model": identity.of_graphs(prepared.graphs) if prepared.graphs else {},
        "source": source.stored(),
    }


def other_settings(saved: Saved, own: dict[str, Any]) -> str | None:
    names = {"method": "another method", "layout": "another statistic"}
    other = next((what for what in _SETTINGS if saved.identity.get(what) != own[what]), None)
    return other and f"belongs to a run with {names.get(other, f'other {other}')}"


def objection(run: Run, saved: Saved, own: dict[str, Any], source: Source) -> str | None:
    """Why the sums are not those of `run`, which has the stored accumulator; None if they are."""
    stored, tally = saved.identity, saved.tally
    hashes, entries = stored.get("model", {}), stored.get("source")
    same_graph = bool(own["model"]) and own["model"].items() <= hashes.items()
    if entries is None:  # version 1 has a graph's hashes, or one of a function's numbers
        same_model, same_functions = same_graph or hashes.get("numbers") in source.numbers, True
    else:
        same_model = same_graph or not source.differences(entries, in_inputs=False)
        same_functions = not source.differences(entries, in_inputs=True)
    same_inputs = stored.get("inputs") == own["inputs"] and same_functions
    problem = f"belongs to a run with {'another model' if same_inputs else 'other inputs'}"
    cost = tally.n * _cost(run)
    if sure := same_model and same_inputs:
        share = _WHEN_SURE if same_graph or entries is not None else _WHEN_UNSURE
    elif entries is None:
        share = 1 if cost <= _QUICK and run.work.cost else _WHEN_UNSURE
    else:
        share = 1 if cost <= _AFFORDABLE else _WHEN_SURE
    tolerance = (1e-4 if sure else 1e-6) * (100 if run.prepared.model.dtype == F32 else 1)
    if not all(_reproduces(run, tally, k, tolerance) for k in _segments(run, tally, share)):
        return problem
    if sure or (entries is None and not tally.n):
        return None
    if not _tells(run, tally):
        return f"{problem}, as far as can be told from sums that never varied"
    if entries is not None and share < 1:
        return f"{problem}, or with code that has been edited, and is too long to check again"
    return None


def _cost(run: Run) -> float:
    model = run.prepared.model
    if run.work.cost:
        return run.work.cost * run.work.slices.number
    return model.points * (_CALL_COST if model.vectorized else _SCALAR_COST)


def _tells(run: Run, tally: Tally) -> bool:
    """Whether every result has varied somewhere, so that another model would show in its sums."""
    if not tally.n:
        return False
    pairs = zip(run.accumulator.results, run.summaries(tally, 0.95), strict=True)
    return all(result.constant or ((s.sd > 0) & ~unvaried(s)).any() for result, s in pairs)


def _steps(tally: Tally) -> tuple[Host, Host]:
    """The first replicate's samples and sums between each count and the one before."""
    sums = np.stack([x[0] for x in tally.sums])
    return np.diff(tally.counts, prepend=0), np.diff(sums, axis=0, prepend=0)


def _segments(run: Run, tally: Tally, share: float) -> list[tuple[int, int]]:
    """Ranges of the tally's counts: the first ones, and those in which something rare happened."""
    counts, budget = np.array(tally.counts), max(share * tally.n, _FEWEST)
    if not tally.n or (share < 1 and counts[0] > 4 * budget and share == _WHEN_SURE):
        return []
    sizes, steps = _steps(tally)
    first = max(int(np.searchsorted(counts, budget if share == 1 else budget / 2, "right")), 1)
    # The first are cut in a few, so that another model is told apart early.
    ends = sorted({max(first - 48 * k, 1) for k in range(first // 48 + 1)})
    chosen = list(zip([0, *ends], ends, strict=False))
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(abs(steps) / abs(steps).sum(axis=0)).max(axis=(1, 2))
        surprise = np.where(shares > 0.01, shares / (sizes / tally.n), 0)
    left = budget / 2
    for k in (first + np.argsort(-surprise[first:], kind="stable")).tolist():
        if surprise[k] > 4 and sizes[k] <= left:
            chosen.append((k, k + 1))
            left -= sizes[k]
    return chosen


def _reproduces(run: Run, tally: Tally, segment: tuple[int, int], tolerance: float) -> bool:
    first, last = segment[0] - 1, segment[1] - 1
    start, stop = tally.counts[first] if first >= 0 else 0, tally.counts[last]
    stored = tally.sums[last][0] - (tally.sums[first][0] if first >= 0 else 0)
    found = run.sums(start, stop)
    with np.errstate(all="ignore"):
        allowed = tolerance * run.accumulator.magnitudes(stop - start, found)
    allowed += 1e-13 * abs(tally.sums[last][0])  # what the subtraction lost
    return bool((abs(found - stored) <= allowed).all())
