"""The bootstrap with no repairs, as SciPy has it: what is undefined comes out as NaN."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from .._fusion import Array
from .._run.placement import Placement
from .._statistic import Statistic
from .data import Sample
from .intervals import Replicates, interval
from .jackknife import Deletions, bootknifed, jackknife
from .observed import copies
from .resamplers.base import NoShortcut
from .resamplers.choose import prepare
from .resamplers.shortcut import Shortcut
from .resamplers.whole import Whole
from .resampling import Tasks

#: Smaller samples are resampled whole, so that a seed draws the same rows for every statistic.
_LEAST_SHORTCUT = 512


class Textbook:
    def __init__(
        self,
        statistic: Statistic,
        samples: Sequence[Sample],
        seed: int,
        placement: Placement,
        batch: int | None,
    ) -> None:
        self.samples, self.placement = samples, placement
        with np.errstate(all="ignore"):
            columns = copies(statistic, samples, slice(None))
            outputs, self.observed = statistic.on(placement.local).evaluate(columns)
        self.shape, unnamed = outputs[0].shape, [{}] * len(samples)  # type: ignore[var-annotated]
        self.whole = Whole(
            statistic, outputs, samples, seed, "", False, self.observed, unnamed, batch
        )
        self.resampler: Shortcut | Whole = self.whole
        large = max(sample.design.rows for sample in samples) >= _LEAST_SHORTCUT
        if large and all(
            x.dtype.kind in "biuf" and np.isfinite(x).all() for x in (*columns, self.observed)
        ):
            found = prepare(statistic, samples, seed, False, placement.local).resampler
            self.resampler = (
                replace(found, most_at_once=batch) if isinstance(found, Whole) else found
            )

    def replicates(self, start: int, count: int) -> tuple[Array, int]:
        """The values (value, resample) of so many resamples from `start` on, and the next one."""
        start += -start % self.resampler.group
        pool, found = self.placement.pool(self.resampler), [np.zeros((0, len(self.observed)))]
        try:
            with closing(
                pool.results(Tasks(start + count, self.resampler.group, start))
            ) as results:
                found += [values for _, values in results]
        except NoShortcut:
            self.resampler = self.whole
            return self.replicates(start, count)
        return np.ascontiguousarray(np.concatenate(found).T), start + count

    def interval(
        self, values: Array, method: str, level: float, alternative: str
    ) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            replicates, undefined = (
                Replicates.of(self.observed, values),
                np.isnan(values).any(axis=1),
            )
            if method == "bca":
                replicates = self._jackknifed(replicates)
                undefined |= np.isin(replicates.share_below, [0, 1])
                undefined |= ~np.isfinite(replicates.acceleration)
            low, high = interval(replicates, method, level, alternative)
        return (
            np.where(undefined & (alternative != "less"), np.nan, low),
            np.where(undefined & (alternative != "greater"), np.nan, high),
        )

    def _jackknifed(self, replicates: Replicates) -> Replicates:
        deletions: Iterable[Deletions] = self.resampler.deletions(self.placement.local)
        if isinstance(self.resampler, Whole):  # in one piece, so that `batch` changes no bit
            values, strata, _ = zip(*deletions, strict=True)
            deletions = [
                Deletions(np.ascontiguousarray(np.concatenate(values)), np.concatenate(strata))
            ]
        bootknife = bootknifed([sample.design for sample in self.samples])
        try:
            found = jackknife(deletions, self.observed, replicates.standard_error, bootknife)
        except NoShortcut:
            self.resampler = self.whole
            return self._jackknifed(replicates)
        return replace(replicates, jackknifed=found)
