"""How a run gets from a range of samples to their sums: by one kernel, or by calling the model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

from .._accumulate.base import Accumulator
from .._backends import Backend
from .._fusion import Host
from .._model.jobs import Slices, Task
from .ladder import Cuts
from .pool import Work


class Piece(NamedTuple):
    """Outputs at one point, each with the axes (group and sample, ...), and their weights."""

    task: Task
    point: int
    values: list[Host]
    weight: Host | None


class Summing(Work, Protocol):
    """Bound to a device, it gives a task's sums (job, group, point and sum) and some pieces."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def cuts(self) -> Cuts: ...

    @property
    def slices(self) -> Slices: ...


class Evaluation(Protocol):
    """A model on a sampler's points."""

    def summing(
        self, accumulator: Accumulator, backend: Backend, replicates: int, keep: int
    ) -> Summing:
        """The work that travels to workers. It may hand back the first `keep` outputs."""

    def pieces(self, backend: Backend, task: Task) -> Iterator[Piece]:
        """Every output of some samples. The task's groups are replicates."""
