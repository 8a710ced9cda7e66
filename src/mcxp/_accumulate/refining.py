"""From one pass's sums to the guess for the next, and whether that pass's own guess was good."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import Host
from .._messages import arg, say
from .guess import Guess, LeafGuess, finite, footing, side
from .moments import scale_for
from .reading import Reading, Worked

_NUDGE = 1e-3  # of a total's standard deviation, for a slope
#: The share of the influence's sd by which slopes may be off, and a threshold's step in its errors.
_SLOPE_ERROR, _STEP = 0.15, 2.0
_SHARED_ERROR = 0.07
_BEND = 0.5  # standard errors, of which interpolation gets at most a quarter wrong


class Refined(NamedTuple):
    """``placed`` says that the pass had good thresholds and brackets, and ``sound`` slopes too."""

    guess: Guess
    placed: bool
    sound: bool


def refine(reading: Reading, pooled: Reading) -> Refined:
    """`pooled` reads the replicates' mean sums, as one replicate."""
    old, n = pooled.guess, float(pooled.n.flat[0])
    linear = pooled.statistic.linear
    _refuse_growth(pooled)
    changes, moves = _responses(pooled)
    errors = np.concatenate(pooled.errors, axis=-1)[0]
    leaves = [_leaf(reading, pooled, k, move) for k, move in enumerate(moves)]
    scales = [np.concatenate([leaf.scale for leaf in own], axis=1) for own in (old.leaves, leaves)]
    # In results for each unit of a column's mean, and what one sample's column then adds to them.
    slopes = finite(changes * n / errors[:, None], 0.0)
    slopes = np.where(errors[:, None] > 0, slopes, _of_constants(pooled) * n)
    parts = slopes * (errors / np.sqrt(n))[:, None]
    size = _length(parts)
    used = old.slopes * scales[0][:, None] * (errors / np.sqrt(n))[:, None]
    # A factor that all slopes share moves the error by just as much, however the columns cancel.
    factor = finite((used / size[..., None] * (parts / size[..., None])).sum(axis=-1), 1.0)
    factor = np.clip(factor, 1 - _SHARED_ERROR, 1 + _SHARED_ERROR)
    allowed = _SLOPE_ERROR * np.maximum(pooled.influence.sd[0], 1e-4 * size)
    steady = _length(used - factor[..., None] * parts) <= allowed
    # With no spread to judge by, a slope that was missed could pass for an exact result.
    steady &= ((slopes != 0) <= (old.slopes != 0)).all(axis=-1) | (size > 0)
    steady, size = steady[:, linear], size[:, linear]
    stage = np.array([n, old.stage[1] + 1])
    guess = Guess(leaves, slopes / scales[1][:, None], scale_for(size), stage)
    guessed_well = all(_guessed_well(reading, pooled, k) for k in range(len(leaves)))
    sound = guessed_well and bool(old.stage[0] and steady.all()) and _straight(pooled, leaves)
    return Refined(guess, guessed_well, sound)


def _length(x: Host) -> Host:
    """Along the last axis, with no square to overflow."""
    return np.hypot.reduce(x, axis=-1, initial=0.0)


def _straight(pooled: Reading, leaves: list[LeafGuess]) -> bool:
    """Whether the sums between a threshold's ends are as good as a line, or are known closely."""
    close = True
    for old, new in zip(pooled.guess.leaves, leaves, strict=True):
        if not all(_within(old, end) for end in (new.lower, new.upper)):
            return False
        changes = np.subtract(
            [new.thresholds, new.lower, new.upper], [old.thresholds, old.lower, old.upper]
        )
        close &= bool((abs(changes) <= 1e-3 * (old.upper - old.lower)).all())
    if close:
        return True
    bent = pooled.work_out(pooled.totals, pooled.n, pooled.held({}), "doubt").results
    error = pooled.influence.sd / np.sqrt(pooled.n)
    return not (abs(bent - pooled.worked.results) > _BEND * error).any()


def _linear(reading: Reading, totals: list[Host], n: Host) -> Worked:
    """The statistic for other totals, with each quantile moving along its slope."""
    worked = reading.worked

    def solve(k: int, excess: Host) -> Host:
        slope = finite(reading.slopes[k], 0.0)
        sign = side(reading.statistic.leaves[k])[0]
        return sign * worked.leaves[k] + slope * (excess - worked.excesses[k])

    return reading.work_out(totals, n, solve, "parabola")


def _nudged(reading: Reading, steps: Host) -> tuple[Host, list[Host]]:
    """How results and thresholds (point, element, column) answer to each column's `steps`."""
    signs = np.concatenate([np.eye(steps.shape[-1]), -np.eye(steps.shape[-1])])[:, None]
    totals = np.concatenate(reading.totals, axis=-1) + signs * steps
    ends = np.cumsum([x.shape[-1] for x in reading.totals])
    found = _linear(reading, np.split(totals, ends[:-1], axis=-1), reading.n)

    def difference(x: Host) -> Host:
        up, down = np.split(np.broadcast_to(x, (*totals.shape[:2], x.shape[-1])), 2)
        change = np.where(abs(up - down) > 1e-15 * (abs(up) + abs(down)), up - down, 0.0)
        return np.moveaxis(change, 0, -1) / 2

    return difference(found.results), [difference(x) for x in found.thresholds]


def _responses(reading: Reading) -> tuple[Host, list[Host]]:
    """The same for one standard deviation of each column's total."""
    # A step must not drown in the rounding of a total or a quantile that is far from zero.
    sizes = [
        finite(reading.worked.leaves[k] / reading.slopes[k], 0.0) if k in reading.counts else total
        for k, total in enumerate(reading.totals)
    ]
    errors, totals = (np.concatenate(x, axis=-1) for x in (reading.errors, sizes))
    nudge = np.clip(1e-12 * abs(totals) / errors, _NUDGE, 1e3)
    nudge = np.where(errors > 0, nudge, 1.0)
    results, thresholds = _nudged(reading, nudge * errors)
    return results / nudge[0][:, None], [x / nudge[0][:, None] for x in thresholds]


def _of_constants(reading: Reading) -> Host | float:
    """The slopes by columns that have not varied, which matter only in not being zero."""
    errors, totals = (np.concatenate(x, axis=-1) for x in (reading.errors, reading.totals))
    summed = np.repeat(
        [place is not None for place in reading.places.leaves],
        [x.shape[-1] for x in reading.totals],
    )
    steps = np.where((errors == 0) & summed, np.maximum(1e-6 * abs(totals), 1e-3), 0.0)
    return finite(_nudged(reading, steps)[0] / steps[0][:, None], 0.0) if steps.any() else 0.0


def _leaf(reading: Reading, pooled: Reading, k: int, moves: Host) -> LeafGuess:
    old, worked, n = pooled.guess.leaves[k], pooled.worked, pooled.n[0]
    value = worked.leaves[k][0]
    centre = np.where(np.isfinite(value) & (value != 0), value, old.centre)
    thresholds = _thresholds(pooled, k, moves)
    if old.bracket:
        sign = side(pooled.statistic.leaves[k])[0]
        bracket = reading.counts[k].narrowed(
            reading.worked.excesses[k], sign * reading.worked.leaves[k]
        )
        if not _within(old, worked.thresholds[k][0]):  # these counts were of other values
            ends = np.full_like(centre, np.inf)
            bracket = bracket._replace(low=-ends, high=ends)
        return LeafGuess(finite(value, old.centre), old.shift, old.scale, *thresholds, bracket)
    mean, sd = pooled.totals[k][0] / n, pooled.errors[k][0] / np.sqrt(n)
    shift, scale = footing(mean, sd, old.scale)
    return LeafGuess(centre, shift, scale, *thresholds)


def _thresholds(pooled: Reading, k: int, moves: Host) -> tuple[Host, Host, Host]:
    """A leaf's thresholds and their intervals' ends, which reach across any gap that they may."""
    old = pooled.guess.leaves[k].thresholds
    if not old.size:
        return old, old, old
    centre = finite(pooled.worked.thresholds[k][0], old)
    # Where a pilot cannot bound a quantile, its slope still gives the size of its error.
    step = _STEP * _length(finite(moves, 0.0))
    pairs = [[x.thresholds[k][0] for x in pair] for pair in pooled.shaken]
    ends = np.array(
        [
            centre,
            *(
                finite(x, centre + sign * step)
                for pair in pairs
                for x, sign in zip(pair, (-1, 1), strict=True)
            ),
        ]
    )
    return centre, ends.min(axis=0), ends.max(axis=0)


def _within(old: LeafGuess, thresholds: Host) -> bool:
    """Whether `thresholds` lie near enough to where a pass summed for it to speak of them."""
    low, high = (old.thresholds + 1.5 * (end - old.thresholds) for end in (old.lower, old.upper))
    return not ((thresholds < low) | (thresholds > high)).any()


def _guessed_well(reading: Reading, pooled: Reading, k: int) -> bool:
    if not _within(pooled.guess.leaves[k], pooled.worked.thresholds[k][0]):
        return False
    if k not in reading.counts:
        return True
    counts, excess = reading.counts[k], reading.worked.excesses[k]
    places = [counts.at(counts.tail - excess), *counts.ends(excess, 3.0)]
    lost = any((np.isnan(place.value) & (counts.total > 0)).any() for place in places)
    # The column counts the tail beyond the bracket's centre, which must be much the same tail.
    mean, place = pooled.counts[k], pooled.places.leaves[k]
    middle = mean.at(mean.tail - pooled.worked.excesses[k])
    off = pooled.totals[k] - (
        0 if place and place.members.stop > place.members.start else mean.tail
    )
    astray = abs(off) > 0.1 * mean.tail + 4 * np.sqrt(mean.tail * np.fmin(mean.single, 1))
    astray &= ~middle.exact & np.isfinite(middle.value)
    return not (lost or astray.any() or any(counts.coarse(place).any() for place in places))


def _refuse_growth(reading: Reading) -> None:
    """A statistic must tend to a limit, so the same samples taken many times must give it."""
    sizes = np.reshape([1e12, 1e14], (2, 1, 1)) + 0 * reading.n
    first, second = _linear(
        reading, [x * (sizes / reading.n) for x in reading.totals], sizes
    ).results
    if (changed := abs(second - first) > 0.01 * np.maximum(abs(first), abs(second))).any():
        grows = (abs(second) > abs(first))[changed].any()
        if grows or (abs(second) < 0.5 * abs(first))[changed].any():
            raise ValueError(
                say(
                    "the ", arg("statistic"), f" {'grows' if grows else 'shrinks'} with n, as "
                    f"{'a sum or a count' if grows else 'a standard error'} does, so it has no "
                    "value to estimate; use a mean in place of a sum, such as (y > 0).mean()",
                )
            )  # fmt: skip
