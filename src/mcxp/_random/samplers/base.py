"""What a run needs of a way to place points."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._fusion import DType, Host
from ..stream import Stream

#: Powers of two, which are the most even, and from 2**11 on the sizes halfway between them.
_BALANCED = (*(2**k for k in range(4, 11)), *(size << k for k in range(10, 52) for size in (2, 3)))


class NotFound(NamedTuple):
    """A method's search met no event.

    A run with a tolerance stops after `samples` more. If it meets none either, `warning` is given.
    """

    warning: str
    samples: int = 2**16


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampler(ABC):
    """A small picklable value, which workers turn into kernels.

    ``method`` is its name in results and checkpoints. ``spent`` evaluations of the model went into
    making it, and count towards a run's n. A run has ``copies`` independent sets of points for each
    replicate. If there are several, the points of one depend on each other, so errors are counted
    over copies. A job's replicate word then holds replicate · copies + copy.

    Under weights, the outputs' distances from ``centre`` (point, element) are weighted, and no
    weight is above ``heaviest``.
    """

    method: str
    spent: int = 0
    copies: int = 1
    not_found: NotFound | None = None
    centre: Host | None = None
    heaviest: float = math.inf
    recipe: Mapping[str, Any] | None = None  # JSON that a checkpoint keeps, to make it again

    @property
    def looks(self) -> tuple[int, ...] | None:
        """The rising sizes of a copy at which a run is looked at, or None if any will do."""
        return _BALANCED if self.copies > 1 else None

    @abstractmethod
    def stream(self, dtype: DType) -> Stream:
        """The traced coordinates of a row's points. Inputs pick theirs by name and shape."""
