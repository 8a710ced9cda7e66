"""What the bootstrap needs from leave-one-out values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._fusion import Array
from .data.design import BOOTKNIFE_BELOW, Design

EXACT_JACKKNIFE, _JACKKNIFE_GROUPS = 2000, 256


class Deletions(NamedTuple):
    """Values (deletion, …) with one unit left out, stratum by stratum, each ``repeats`` times.

    Where there are several samples, each one's strata are numbered on from the last one's.
    """

    values: Array
    stratum: Array
    repeats: Array | int = 1


class Jackknife(NamedTuple):
    """For each of the statistic's values. The acceleration is NaN where it is undefined."""

    standard_error: Array
    acceleration: Array
    degrees: Array  # of freedom of the variance
    narrowness: Array  # the resamples' standard error as a share of the unbiased one

    @classmethod
    def undefined(cls, size: int) -> Jackknife:
        return cls(*np.full((4, size), np.nan))


def bootknifed(designs: Sequence[Design]) -> Array:
    """Whether each stratum of each sample is resampled without one of its units."""
    return np.concatenate([d.bootknife & (d.strata < BOOTKNIFE_BELOW) for d in designs])


def jackknife_groups(design: Design, rng: np.random.Generator) -> tuple[Array, Array]:
    """The group with which each row is left out, and each group's stratum.

    Groups are single units or, so that time stays linear, random sets that are even across strata.
    """
    unit = np.arange(design.rows) if design.unit is None else design.unit
    stratum = np.repeat(np.arange(len(design.strata)), design.strata)
    if len(stratum) <= EXACT_JACKKNIFE:
        return unit, stratum
    shuffled = rng.permutation(len(stratum))
    group = np.empty(len(stratum), np.intp)
    group[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = (
        np.arange(len(stratum)) % _JACKKNIFE_GROUPS
    )
    return group[unit], np.zeros(_JACKKNIFE_GROUPS, int)


def _power_sums(d: Array, repeats: Array | int, starts: Array) -> Array:
    """Sums (power, stratum, value) of the powers 0 to 4, for the strata that begin at `starts`."""
    if len(starts) == 1 and np.ndim(repeats) == 0:  # as for nearly all of a large sample
        d2, count = d * d, np.full(d.shape[1], len(d))
        products = (np.einsum("ij,ij->j", d2, x) for x in (d, d2))
        return repeats * np.array([count, d.sum(axis=0), d2.sum(axis=0), *products])[:, None]
    term, sums = np.zeros_like(d) + np.reshape(repeats, (-1, 1)), []
    for _ in range(5):
        sums.append(np.add.reduceat(term, starts))
        term *= d
    return np.array(sums)


def _strata(
    deletions: Iterable[Deletions], centre: Array, unit: Array
) -> Iterator[tuple[Array, Array]]:
    """Strata as they end, with their `_power_sums`."""
    held, last = None, -1
    for values, stratum, repeats in deletions:
        spanned = stratum[:1] if stratum[0] == stratum[-1] else stratum
        starts = np.flatnonzero(np.diff(spanned, prepend=-1))
        sums = _power_sums((values - centre) / unit, repeats, starts)
        if held is not None and stratum[0] == last:
            sums[:, :1] += held
        elif held is not None:
            yield np.array([last]), held
        if sums.shape[1] > 1:
            yield stratum[starts[:-1]], sums[:, :-1]
        held, last = sums[:, -1:], stratum[-1]
    if held is not None:
        yield np.array([last]), held


def stratum_variance(n: Array, first: Array, second: Array) -> Array:
    """(11.5) squared, for a stratum of n values with these sums of their first two powers."""
    return np.where(n > 1, (second - first * first / n) * (n - 1) / n, 0)


def jackknife(
    deletions: Iterable[Deletions], observed: Array, spread: Array, bootknife: Array
) -> Jackknife:
    """Efron and Tibshirani's (15.36), in which each stratum of each sample counts as a sample.

    `spread` is the size of the statistic's error, which keeps powers within range. The degrees of
    freedom are Satterthwaite's, and fall with the kurtosis.
    """
    unit = np.where(spread > 0, spread, 1.0)
    variance = squares = cubes = resampled = doubt = np.zeros_like(observed)
    with np.errstate(all="ignore"):
        for strata, (n, first, second, third, fourth) in _strata(deletions, observed, unit):
            own, mean, shrink = stratum_variance(n, first, second), first / n, (n - 1) / n
            fourth = fourth - mean * (4 * third - mean * (6 * second - 3 * mean * first))
            third = third - mean * (3 * second - 2 * mean * first)
            kurtosis = np.maximum(n * fourth * (shrink / own) ** 2 - 3, 0)
            relative = 2 / (n - 1) + kurtosis / n  # the variance of `own`, over its square
            variance = variance + own.sum(axis=0)
            squares = squares + (shrink * own).sum(axis=0)
            cubes = cubes - np.where(n > 1, shrink**3 * third, 0).sum(axis=0)
            resampled = resampled + (own * np.where(bootknife[strata, None], 1, shrink)).sum(axis=0)
            doubt = doubt + np.where(own > 0, own**2 * relative / (1 + relative), 0).sum(axis=0)
        acceleration = np.where(squares > 1e-16, cubes / (6 * squares**1.5), np.nan)
        degrees = 2 * (variance**2 - doubt) / doubt
        return Jackknife(
            np.sqrt(variance) * unit, acceleration, degrees, np.sqrt(resampled / variance)
        )


def variances(changes: Array, strata: Array) -> Array:
    """Many jackknives' variances (case, value), from what each deletion changes.

    `changes` is (case, unit, value), and `strata` has the number of units in each.
    """
    starts = np.cumsum(strata) - strata
    first, second = (np.add.reduceat(x, starts, axis=1) for x in (changes, changes * changes))
    return np.maximum(stratum_variance(strata[:, None], first, second).sum(axis=1), 0)
