"""Find the very values behind a quantile's crowded bins, so that an atom comes out exactly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._accumulate.brackets import Counts, slack_of
from .._accumulate.guess import side, split
from .._accumulate.reading import Reading
from .._accumulate.sums import StatisticSums
from .._fusion import Host
from .._model.jobs import Task
from .._run.run import Run
from .._stats.quantiles import critical

_WITNESSES = 8  # equal values that make an atom


def with_atoms(run: Run, sums: StatisticSums, reading: Reading, n: int) -> StatisticSums:
    leaves = list(sums.guess.leaves)
    for k, counts in reading.counts.items():
        suspects = _suspects(counts, reading.worked.excesses[k], reading.level)
        if found := _search(run, sums, k, suspects, n):
            bracket = counts.bracket
            most = max(sum(a[:2] == b[:2] for b in found) for a in found)
            new = np.full((*bracket.low.shape, most), np.nan)
            for point, element, value in found:
                new[point, element, np.isnan(new[point, element]).argmax()] = value
            atoms = np.concatenate([bracket.atoms, new], axis=-1)
            leaves[k] = leaves[k]._replace(bracket=bracket._replace(atoms=atoms))
    unchanged = all(new is old for new, old in zip(leaves, sums.guess.leaves, strict=True))
    return sums if unchanged else replace(sums, guess=sums.guess._replace(leaves=leaves))


def _suspects(counts: Counts, excess: Host, level: float) -> set[tuple[int, int, float, float]]:
    """The point, element and edges of bins that matter, and stand out from their neighbours."""
    depth, found = counts.tail - excess, set()
    middle = [counts.at(depth + half) for half in (-0.5, 0.5)] if not counts.weighted else []
    for place in [counts.at(depth), *middle, *counts.ends(excess, critical(level))]:
        beside = np.maximum(place.neighbours, counts.single)
        crowded = (place.weight > 4 * beside) & np.isfinite(place.value) & ~place.exact
        for at in map(tuple, np.argwhere(crowded).tolist()):
            found.add((at[-2], at[-1], float(place.low[at]), float(place.high[at])))
    return found


def _search(
    run: Run, sums: StatisticSums, k: int, suspects: set[tuple[int, int, float, float]], n: int
) -> list[tuple[int, int, float]]:
    """Draw the first samples again, until each bin has shown enough of its values."""
    if not suspects:
        return []
    leaf, guesses = sums.statistic.leaves[k], sums.guess.leaves
    seen: dict[tuple[int, int, float, float], list[float]] = {x: [] for x in sorted(suspects)}
    open_at: dict[int, list[tuple[int, int, float, float]]] = {}
    for suspect in seen:
        open_at.setdefault(suspect[0], []).append(suspect)
    for piece in run.pieces(Task(0, min(n, max(n // 8, 2**22)), range(run.sets))):
        if waiting := open_at.get(point := piece.point):
            rows = len(piece.values[0])
            inputs = {
                ("column", j): piece.values[c].reshape(rows, -1) for j, c in enumerate(sums.columns)
            }
            inputs = {key: x if x.dtype == bool else x.astype(float) for key, x in inputs.items()}
            inputs |= {("centre", j): own.centre[point, None] for j, own in enumerate(guesses)}
            inputs |= split(guesses[k].thresholds[point, None], leaf)
            values = side(leaf)[0] * leaf.summand.on_host(inputs)[0]
            for suspect in waiting:
                v, low, high = values[:, suspect[1]], *suspect[2:]
                slack = slack_of(low, high)
                seen[suspect] += v[(v >= low - slack) & (v < high + slack)][:64].tolist()
            open_at[point] = [x for x in waiting if len(seen[x]) < _WITNESSES]
        if not any(open_at.values()):
            break
    return [(*x[:2], v[0]) for x, v in seen.items() if len(v) > 1 and len(set(v)) == 1]
