"""Notice the resamples on which an expanded sum has lost digits that whole resamples keep.

That happens where a resample lies far from the data's centre, measured by its own spread, as when
it misses an outlier.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._fusion import Array
from ..._statistic import Formula
from ..._statistic.formula import ROUNDING
from .base import NoShortcut

# The least share of its terms' size that a sum must keep. One of both signs is small by chance.
_OF_ONE_SIGN, _OF_BOTH_SIGNS = 1e-5, 1e-8
_COARSE = 1e-3


def _is_coarse(rows: Array) -> bool:
    """Whether distinct values lie so far apart that a sum which cancels wholly is truly zero."""
    for part in (rows[:2048], rows):
        gaps = np.diff(np.sort(part, axis=0), axis=0)
        if ((gaps > 0) & (gaps < _COARSE * gaps.sum(axis=0))).any():
            return False
    return True


class Precision:
    def __init__(self, formula: Formula, rows: Sequence[Array], centred: Sequence[int]) -> None:
        first_level = [k for k in centred if not formula.leaves[k].is_centred]
        self.coarse = all(_is_coarse(rows[k][:, : formula.leaves[k].size]) for k in first_level)
        bases = [rows[k] for k in formula.expanded]
        self.least = [np.where(x.min(axis=0) >= 0, _OF_ONE_SIGN, _OF_BOTH_SIGNS) for x in bases]
        self.dust = [1e-24 * abs(x).max(axis=0) for x in bases]  # the square of a rounding error

    def check(self, expansions: Sequence[tuple[Array, Array]]) -> None:
        for (total, size), least, dust in zip(expansions, self.least, self.dust, strict=True):
            lost = abs(total) < least * size
            if self.coarse:
                lost = (lost | (size < dust) & (least == _OF_ONE_SIGN)) & (
                    abs(total) > ROUNDING * size
                )
            if lost.any():
                raise NoShortcut("its sums would lose digits on some, as when they miss an outlier")
