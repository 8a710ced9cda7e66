"""The mean of each output, where a sampler's weights w correct for how it placed the points.

The mean of w is 1, so that of y is centre + mean(w · (y - centre)) for any centre, and the powers
of that product are summed. So is w · (y - centre)², which gives y's own spread.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._fusion import F64, I64, Host, Node, Traced, kernel, tnp
from .._stats import intervals
from .._stats.intervals import Summary
from .base import at_point
from .moments import Moments, Place, powers, scale_for


@dataclass(frozen=True)
class WeightedMoments(Moments):
    """``shift`` is the centre. No weight is above ``heaviest``."""

    heaviest: float = np.inf
    layout = "weighted moments"

    @classmethod
    def like(cls, plain: Moments, centre: Host | None, heaviest: float) -> WeightedMoments:
        numbers = (o._replace(boolean=False, binary=o.binary or o.boolean) for o in plain.results)
        shift = np.broadcast_to(0.0 if centre is None else centre, plain.shift.shape)
        constant = np.repeat([o.constant for o in plain.results], [o.size for o in plain.results])
        shift = np.where(constant, plain.shift, shift)
        scale = np.minimum(plain.scale, scale_for(abs(plain.shift - shift) + 1 / plain.scale))
        return cls(
            tuple(numbers), shift, scale, plain.omit, plain.factor, (), plain.rounding, heaviest
        )

    @property
    def further(self) -> int:
        """With omissions: the count of the rest, and the powers of the omitted weights."""
        return 1 + 5 * self.omit

    def terms(
        self, values: Sequence[Traced], weight: Traced | None, point: Traced | int
    ) -> list[Node]:
        assert weight is not None
        nodes = []
        for y, (_, elements, _) in zip(values, self._places(), strict=True):
            scale, shift = self.scale[:, elements], self.shift[:, elements]
            y = y.astype(F64)
            d = y.op("muladd", at_point(scale, point), at_point(-shift * scale, point))
            d = kernel.live(tnp.where(tnp.isfinite(y), d, 0.0) if self.omit else d)
            nodes += [*powers(d * weight), kernel.total(kernel.live(d * weight), d)]
            if self.omit:
                nodes.append(kernel.total(kernel.live(tnp.isfinite(y).astype(I64))))
                nodes += powers(tnp.where(tnp.isfinite(y), 0.0, weight))
        return nodes

    def _summary(
        self, place: Place, n: Host | int, terms: Host, level: float, continuous: bool
    ) -> Summary:
        total, own = terms.sum(axis=0), terms[:, :4]
        shift, scale = self.shift[:, place.elements], self.scale[:, place.elements]
        kept = 1 - total[6] / n if self.omit else 1.0  # the chance of a finite output
        if self.omit:  # the ratio's linearisation puts the mean in place of an omitted output
            own = own + terms[:, 6:] * np.stack([(total[0] / n / kept) ** k for k in range(1, 5)])
        numbers = replace(self, omit=False)
        summary = Moments._summary(numbers, place, n, own, level, False)
        value, count = summary.value, total[5] if self.omit else summary.n
        summary = summary._replace(
            n=count,
            sd=summary.sd * np.sqrt(count / n) / kept,
            low=value - (value - summary.low) / kept,
            high=value + (summary.high - value) / kept,
            spread=np.sqrt(np.maximum(total[4] / n / kept / scale**2 - (value - shift) ** 2, 0)),
        )
        if not place.output.binary:
            return summary
        unseen = (total[1] == 0) & ((shift == 0) | (shift == 1))
        bound = self.heaviest * intervals.probability(count, 0 * count, level).high
        low = np.where(unseen, value - bound, summary.low)
        high = np.where(unseen, value + bound, summary.high)
        return summary._replace(low=np.clip(low, 0, 1), high=np.clip(high, 0, 1), exact=unseen)

    def _number(self, place: Place, n: Host, sums: Host, confidence_level: float) -> Summary:
        shift, scale = self.shift[:, place.elements], self.scale[:, place.elements]
        return intervals.mean(n, sums, shift, scale, confidence_level)
