"""What every way of resampling offers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._backends import Backend
from ..._fusion import Array
from ..._sizes import power_of_two
from ..._statistic import Leaf
from ..._statistic.formula import NoShortcut as NoShortcut
from ..data import Design
from ..jackknife import Deletions


class Draws(NamedTuple):
    """Gives the replicates (resample, value) of a range of resamples, on one device."""

    function: Callable[[range], Array]
    why_not_fused: str | None

    def __call__(self, task: range) -> Array:
        return self.function(task)


class Replicator(Protocol):
    """A picklable source of replicates. Each depends on the seed and its own number alone."""

    @property
    def cost(self) -> float | None:
        """Rough count of operations for one resample, or None if that is the user's affair."""

    @property
    def group(self) -> int:
        """Ranges of resamples start at multiples of this."""

    def bind(self, backend: Backend) -> Draws: ...


class Resampler(Replicator, Protocol):
    """Gives some values on resamples of the data, and on the data without each unit."""

    def deletions(self, backend: Backend) -> Iterator[Deletions]: ...


class LeafResampler(Resampler, Protocol):
    """A resampler whose values are one sample's leaves, end to end. `shortcut` lists them."""

    observed: Array

    @staticmethod
    def refuses(leaves: Sequence[Leaf], design: Design) -> str | None:
        """Why it cannot serve these leaves under this design, or None if it can."""

    def __init__(
        self, leaves: Sequence[Leaf], rows: Sequence[Array], design: Design, entropy: list[int]
    ) -> None:
        """`rows` has each leaf's values (row, element). `entropy` is the seed and the sample."""


def in_batches(function: Callable[[range], Array], size: int) -> Callable[[range], Array]:
    """Batches have powers of two up to `size`, since a backend may compile anew for every shape."""

    def batched(resamples: range) -> Array:
        parts = []
        while resamples:
            count = power_of_two(len(resamples), 1, size)
            with np.errstate(all="ignore"):
                parts.append(function(resamples[:count]))
            resamples = resamples[count:]
        return np.concatenate(parts)

    return batched
