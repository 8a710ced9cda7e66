"""What a statistic's sums must know before the samples come, and where those sums lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._fusion import Host
from .._statistic.streamed import Stream, Streamed
from .brackets import Bracket
from .moments import scale_for


class LeafGuess(NamedTuple):
    """Arrays (point, element).

    The leaf's column is summed as (summand - ``shift``) · ``scale``. ``centre`` is its value on
    earlier samples. The summand is also summed with each of ``thresholds`` at its ``lower``
    and ``upper`` value, which were the ends of its interval.
    """

    centre: Host
    shift: Host
    scale: Host
    thresholds: Host
    lower: Host
    upper: Host
    bracket: Bracket | None = None


_OF_LEAF, _OF_BRACKET = LeafGuess._fields[:-1], Bracket._fields[:-1]


class Guess(NamedTuple):
    """``slopes`` (point, result, column) turn a sample's columns into its influence on the results.

    ``stage`` holds the samples that the guess was made from, and how many guesses came before it.
    """

    leaves: list[LeafGuess]
    slopes: Host
    influence_scale: Host
    stage: Host

    def arrays(self) -> dict[str, Host]:
        """By name. Atoms are left out, since they are found again."""
        found = dict(zip(self._fields[1:], self[1:], strict=True))
        for k, leaf in enumerate(self.leaves):
            found |= {f"leaf {k} {name}": getattr(leaf, name) for name in _OF_LEAF}
            found |= {
                f"bracket {k} {x}": getattr(leaf.bracket, x) for x in _OF_BRACKET if leaf.bracket
            }
        return found

    def restored(self, arrays: Mapping[str, Any]) -> Guess:
        leaves = []
        for k, leaf in enumerate(self.leaves):
            own = {name: arrays[f"leaf {k} {name}"] for name in _OF_LEAF}
            if leaf.bracket:
                ends = {name: arrays[f"bracket {k} {name}"] for name in _OF_BRACKET}
                own["bracket"] = leaf.bracket._replace(**ends)
            leaves.append(LeafGuess(**own))
        return Guess(leaves, *(arrays[name] for name in self._fields[1:]))


def side(leaf: Stream) -> tuple[float, float]:
    """The sign that makes a quantile's tail the upper one, and its level then."""
    assert leaf.q is not None
    return (1.0, leaf.q) if leaf.q >= 0.5 else (-1.0, 1 - leaf.q)


def split(thresholds: Host, leaf: Stream) -> dict[tuple[str, int], Host]:
    """A summand's inputs from thresholds (..., element)."""
    ends = np.cumsum(leaf.threshold_sizes)
    parts = np.split(thresholds, ends[:-1], axis=-1) if len(ends) else []
    return {("threshold", k): x for k, x in enumerate(parts)}


def first_guess(statistic: Streamed, columns: Sequence[Host], results: int) -> Guess:
    """From a few rows of each column (sample, point, element)."""
    rows, points = columns[0].shape[:2]
    by_row = {("column", k): x.reshape(rows * points, -1) for k, x in enumerate(columns)}
    known: dict[tuple[str, int], Host] = {}
    guesses = []
    for k, leaf in enumerate(statistic.leaves):
        found = leaf.thresholds.on_host(known) if leaf.thresholds else []
        parts = [np.broadcast_to(x, (points, x.shape[1])) for x in found]
        thresholds = finite(np.concatenate([np.empty((points, 0)), *parts], axis=1), 0.0)
        fixed = {key: np.tile(x, (rows, 1)) for key, x in (known | split(thresholds, leaf)).items()}
        (values,) = leaf.summand.on_host(by_row | fixed)
        values = np.broadcast_to(values, (rows * points, leaf.size)).reshape(rows, points, -1)
        bracket = None
        if leaf.q is None:
            middle = np.median(ordinary := finite(values, 0.0), axis=0)
            shift, scale = footing(middle, abs(ordinary - middle).max(axis=0), 1.0)
            centre = ordinary.sum(axis=0)
            centre = np.where(centre == 0, 1e-3 * finite(values, 0.0).any(axis=0), centre)
        else:
            sign, q = side(leaf)
            bracket = Bracket.around(sign * values, q)
            centre = sign * bracket.centre
            shift, scale = np.zeros_like(centre), np.ones_like(centre)
        # An empty selection has no mean, and yet the next leaf needs one to expand about.
        known["leaf", k] = known["centre", k] = np.where(centre == 0, 1e-30, centre)
        ends = (thresholds, thresholds)
        guesses.append(LeafGuess(known["centre", k], shift, scale, thresholds, *ends, bracket))
    slopes = np.zeros((points, results, sum(leaf.size for leaf in statistic.leaves)))
    return Guess(guesses, slopes, np.ones((points, statistic.linear.sum())), np.zeros(2))


def footing(mean: Host, sd: Host, otherwise: Host | float) -> tuple[Host, Host]:
    """A column's shift and scale. They are 0 and 1 wherever that will do, which costs no work."""
    scale = scale_for(np.maximum(sd, 1e-12 * abs(mean)))
    scale = np.where((scale > 2.0**-60) & (scale < 2.0**60), 1.0, scale)
    return np.where(abs(mean) > 1000 * sd, mean, 0.0), np.where(sd > 0, scale, otherwise)


def finite(x: Host, otherwise: Host | float) -> Host:
    return np.where(np.isfinite(x), x, otherwise)
