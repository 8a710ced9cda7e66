"""A statistic of several arms, each set against the baseline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Contrast(NamedTuple):
    """Arm 0 is the baseline. Results are named (arm, the statistic's own name).

    Each arm has its own columns, end to end. Or the arms have ``shared`` ones, and a last column
    gives each row's arm.
    """

    arms: int
    relative: bool
    shared: bool

    def apply(
        self, statistic: Callable[[Sequence[Any]], dict[Any, Any]], arrays: Sequence[Any]
    ) -> dict[Any, Any]:
        if self.shared:
            *columns, arm = arrays
            rows = [arm == k for k in range(self.arms)]
            if isinstance(arm, np.ndarray) and not all(chosen.any() for chosen in rows):
                raise ArmMissing
            parts: list[Any] = [[x[chosen] for x in columns] for chosen in rows]
        else:
            width = len(arrays) // self.arms
            parts = [arrays[k : k + width] for k in range(0, len(arrays), width)]
        baseline, *others = map(statistic, parts)
        return {
            (k, name): self._between(results.get(name, np.nan), baseline.get(name, np.nan))
            for k, results in enumerate(others, 1)
            for name in baseline | results
        }

    def _between(self, value: Any, baseline: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self._between(*pair) for pair in zip(value, baseline, strict=True)]
        value, baseline = _real(value), _real(baseline)
        return value / baseline - 1 if self.relative else value - baseline


class ArmMissing(ArithmeticError):
    """A resample of clusters that span the arms has no row of one of them."""


def _real(x: Any) -> Any:
    """Unsigned integers would wrap round, and Python's numbers raise on division by zero."""
    return np.float64(x) if isinstance(x, int | float) else x * 1.0
