"""An accumulator with more to it: a histogram beside its sums, or points that are zero exactly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._fusion import Host, Node, Traced
from .._stats.copies import by_copy
from .._stats.intervals import Summary
from .._stats.outputs import Output
from .base import Accumulator
from .bins import Bins


@dataclass(frozen=True)
class Extended:
    """The ``bins``' counts follow the ``inner`` sums. ``baselines`` marks points of the sweep."""

    inner: Accumulator
    bins: Bins | None
    baselines: Host | None
    copies: int

    @property
    def layout(self) -> str:
        baselines = "" if self.baselines is None else f", less {np.flatnonzero(self.baselines)[:2]}"
        return self.inner.layout + ", bins" * bool(self.bins) + baselines

    @property
    def width(self) -> int:
        return self.inner.width + (self.bins.width if self.bins else 0)

    @property
    def results(self) -> tuple[Output, ...]:
        return self.inner.results

    @property
    def omit(self) -> bool:
        return self.inner.omit

    @property
    def stretch(self) -> int:
        return 16 if self.bins else self.inner.stretch

    def _own(self, sums: Host) -> Host:
        return sums[..., : self.inner.width]

    def terms(
        self, values: Sequence[Traced], weight: Traced | None, point: Traced | int
    ) -> list[Node]:
        counts = self.bins.terms(values, point, self.omit) if self.bins else []
        return self.inner.terms(values, weight, point) + counts

    def summarise(
        self, n: Host | int, sums: Host, confidence_level: float, copies: int = 1
    ) -> list[Summary]:
        summaries = self.inner.summarise(n, self._own(sums), confidence_level, copies)
        if self.baselines is None:
            return summaries
        fields, zero = ("value", "sd", "low", "high", "tail_weight"), self.baselines[:, None]
        return [
            s._replace(**{name: np.where(zero, 0.0, getattr(s, name)) for name in fields})
            for s in summaries
        ]

    def histogram(self, result: int, sums: Host, shape: tuple[int, ...]) -> Any:
        """A mean has its own output's. A statistic has that of every output."""
        if not (bins := self.bins):
            return None
        counts = by_copy(sums[..., self.inner.width :], self.copies).sum(axis=0)
        leading = shape[: len(shape) - len(self.results[result].shape)]
        if self.inner.layout == "moments":
            return bins.histogram(result, counts, leading)
        each = {o.name: bins.histogram(k, counts, leading) for k, o in enumerate(bins.outputs)}
        return each.get(None, each)

    def magnitudes(self, n: int, sums: Host) -> Host:
        sizes = np.full_like(sums, np.inf)  # rounding may move a sample to the next bin
        sizes[..., : self.inner.width] = self.inner.magnitudes(n, self._own(sums))
        return sizes

    def refitted(self, sums: Host, grow: bool) -> Extended | None:
        inner = self.inner.refitted(self._own(sums), grow)
        return None if inner is None else replace(self, inner=inner)

    def state(self) -> dict[str, Host]:
        grid = {"bins centre": self.bins.centre, "bins unit": self.bins.unit} if self.bins else {}
        return self.inner.state() | grid

    def restored(self, state: Mapping[str, Host]) -> Extended:
        bins = self.bins and self.bins._replace(
            centre=state["bins centre"], unit=state["bins unit"]
        )
        return replace(self, inner=self.inner.restored(state), bins=bins)

    def continues(self, state: Mapping[str, Host]) -> bool:
        return self.inner.continues(state)
