"""Everything that intervals are made from: replicates, the jackknife, and t values if needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._fusion import Array
from . import auto
from .data import Sample
from .deferred import DeferredJackknife
from .intervals import Replicates, Studentized
from .jackknife import bootknifed, jackknife
from .resamplers.shortcut import Shortcut
from .resamplers.studentized import can_jackknife, with_errors
from .resamplers.whole import Whole
from .resampling import Resampling

# By default, only so many whole resamples get a jackknife of their own.
_LEAST_JACKKNIFED, _SHARE_JACKKNIFED = 1999, 5


def replicate(
    resampler: Shortcut | Whole, samples: Sequence[Sample], resampling: Resampling
) -> Replicates:
    options, backend = resampling.options, resampling.placement.local
    designs, named = [s.design for s in samples], options.method == "studentized"
    at_once = named and not any(design.bootknife for design in designs)
    resampling.run(with_errors(resampler, nested=True) if at_once else resampler, options.resamples)
    replicates = resampling.replicates()
    observed, error = replicates.observed, replicates.standard_error

    if isinstance(resampler, Shortcut):
        found = jackknife(resampler.deletions(backend), observed, error, bootknifed(designs))
        replicates, smooth = replace(replicates, jackknifed=found), can_jackknife(resampler)
    else:
        deferred = DeferredJackknife(resampler, observed, error, backend)
        replicates, smooth = replace(replicates, jackknifed=deferred), True

    if not (named or (options.method == "auto" and smooth and auto.studentizes(samples))):
        return replicates
    if not (named and isinstance(resampler, Whole)):  # its error is of the same kind as theirs
        error = replicates.jackknife().standard_error
    second = resampling if at_once else _studentize(resampler, resampling, named)
    if len(second) < 2 or not (named or np.isfinite(error).all()):
        return replicates
    limits: Array = np.tile([-np.inf, np.inf], (len(observed), 1))
    return replace(
        replicates,
        studentized=Studentized(error, second.replicates().values, second.errors(), limits),
    )


def _studentize(resampler: Shortcut | Whole, first: Resampling, named: bool) -> Resampling:
    """A second pass, for each resample's own error. Unless `named`, one with none is skipped."""
    options, count = first.options, first.options.resamples
    if not named and isinstance(resampler, Whole):
        count = min(count, max(_LEAST_JACKKNIFED, count // _SHARE_JACKKNIFED))
    second = Resampling(
        first.observed, first.placement, replace(options, omit=options.omit or not named)
    )
    second.run(with_errors(resampler, nested=named), count)
    return second
