"""What a run needs of an accumulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

from .._fusion import Host, Node, Traced, kernel
from .._stats.intervals import Summary
from .._stats.outputs import Output


class Accumulator(Protocol):
    """An immutable, picklable value. Arrays of sums have the axes (..., point, sum)."""

    @property
    def layout(self) -> str:
        """The name under which checkpoints hold its sums."""

    @property
    def width(self) -> int:
        """Sums for one point."""

    @property
    def results(self) -> tuple[Output, ...]:
        """What it estimates."""

    @property
    def omit(self) -> bool:
        """Whether it leaves out outputs that are not finite."""

    @property
    def stretch(self) -> int:
        """How many times longer than usual its jobs should be, if their sums are many."""

    def terms(
        self, values: Sequence[Traced], weight: Traced | None, point: Traced | int
    ) -> list[Node]:
        """A kernel's outputs, for the model's flat `values` at a point of the sweep."""

    def summarise(
        self, n: Host | int, sums: Host, confidence_level: float, copies: int = 1
    ) -> list[Summary]:
        """Each result (..., replicate, point, element), from sums of `n` samples in each copy."""

    def histogram(self, result: int, sums: Host, shape: tuple[int, ...]) -> Any:
        """The counts behind a result of `shape`, or None if it keeps none."""

    def magnitudes(self, n: int, sums: Host) -> Host:
        """For each sum, about how far a relative error of 1 in the outputs would move it."""

    def refitted(self, sums: Host, grow: bool) -> Self | None:
        """One to start again with, if `sums` overflowed or, with `grow`, vanished."""

    def state(self) -> dict[str, Host]:
        """The numbers that a checkpoint must hold beside the sums."""

    def restored(self, state: Mapping[str, Host]) -> Self:
        """The accumulator that made a checkpoint's sums."""

    def continues(self, state: Mapping[str, Host]) -> bool:
        """Whether a run of this accumulator may go on from the sums of that one."""


def at_point(values: Host, point: Traced | int) -> Host | Traced:
    """Row `point` of `values` (point, element). A traced point is looked up."""
    if len(values) == 1 or isinstance(point, int):
        return values[point if len(values) > 1 else 0]
    size = values.shape[1]
    return kernel.lookup(kernel.table(values), point * size + kernel.elements((size,)))
