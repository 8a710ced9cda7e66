"""A quantile from counts in bins, which cover only a bracket that is sure to hold it.

Quantiles below the median are taken of the negated values, so the tail is always the upper one. A
value's *depth* is the weight of the samples above it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._fusion import F64, I64, Host, Node, Traced, kernel, tnp
from .._stats.quantiles import critical
from .._stats.ranks import linear_quantile
from .base import at_point
from .grid import SPREAD_BINS, spread_edges, spread_index

_EVEN_BINS = 1024
#: Standard deviations of a rank to either side, in a bracket and in the estimate of a slope.
_REACH = 8.0
#: Bins hold integers, so weights are counted in this share of the tail's probability. No sampler
#: can give the tail's samples a mean weight below that probability.
_WEIGHT_STEP = 2.0**-12


class Bracket(NamedTuple):
    """Arrays (point, element). Bins are even if every bracket is bounded.

    Otherwise they spread out from ``centre`` in steps of ``unit``. ``atoms`` (point, element, k)
    are values known to recur, padded with NaN.
    """

    low: Host
    high: Host
    centre: Host
    unit: Host
    atoms: Host

    @classmethod
    def around(cls, typical: Host, q: float) -> Bracket:
        """The whole line, from a few values (sample, point, element)."""
        ordered = np.sort(np.where(np.isfinite(typical), typical, np.nan), axis=0)
        last = np.maximum(np.isfinite(ordered).sum(axis=0, keepdims=True) - 1, 0)
        low, centre, high = (
            np.nan_to_num(np.take_along_axis(ordered, (p * last).astype(int), 0)[0])
            for p in (0.2, q, 0.8)
        )
        unit = np.where(high > low, high - low, np.where(centre != 0, abs(centre), 1.0))
        ends = np.full_like(centre, np.inf)
        return cls(-ends, ends, centre, unit, np.empty((*unit.shape, 0)))

    @property
    def even(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all())

    @property
    def bins(self) -> int:
        return _EVEN_BINS if self.even else SPREAD_BINS

    def terms(self, v: Traced, q: float, weight: Traced | None, point: Traced | int) -> list[Node]:
        """The weight above the bracket, and in each of its bins."""
        low, size = at_point(self.low, point), self.low.shape[1]
        if self.even:
            t = (v - low).op("muladd", at_point(_EVEN_BINS / (self.high - self.low), point), -0.5)
            t = tnp.rint(tnp.where(t > -1.0, t, -1.0).op("at_most", _EVEN_BINS))
            index, above = t.op("whole", dtype=I64), t >= _EVEN_BINS
            inside = (t >= 0) & ~above
        else:
            index = spread_index(
                (v - at_point(self.centre, point)) * at_point(1 / self.unit, point)
            )
            above = v > at_point(self.high, point)
            inside = (v >= low) & ~above
        if size > 1 or not self.even:  # else an index that is out of range is left out as it is
            index = tnp.where(inside, index + kernel.elements((size,)) * self.bins, -1)
        if weight is None:
            return [
                kernel.total(kernel.live(above.astype(I64))),
                kernel.count(index, size * self.bins),
            ]
        steps = tnp.fmin(weight * (1 / (_WEIGHT_STEP * (1 - q))), 2.0**40)
        whole = tnp.rint(steps).astype(F64).op("whole", dtype=I64)
        beyond = kernel.total(kernel.live(tnp.where(above, weight, 0.0)))
        return [beyond, kernel.count(index, size * self.bins, whole)]

    def edge(self, k: Host) -> Host:
        """The lower edge of bins `k` (..., point, element)."""
        if self.even:
            return self.low + (self.high - self.low) * (k / _EVEN_BINS)
        return np.clip(self.centre + self.unit * spread_edges()[k], self.low, self.high)


def slack_of(low: Host | float, high: Host | float) -> Host:
    """How far outside a bin's edges rounding may leave one of its values."""
    return 1e-3 * (high - low) + 2 * np.spacing(np.abs(high))


class Place(NamedTuple):
    """Where a depth falls: its value, that value's bin with its edges and weight, and whether the
    value is an atom. Outside the bracket the value is NaN, and outside the samples infinite."""

    value: Host
    low: Host
    high: Host
    weight: Host
    neighbours: Host  # the weight of the lighter bin beside it
    exact: Host


class Counts:
    """One quantile's sums, as arrays (..., point, element).

    `total` is the weight of all samples that count, and `variance` that of the tail's weight.
    """

    def __init__(
        self,
        bracket: Bracket,
        q: float,
        above: Host,
        bins: Host,
        total: Host,
        variance: Host | None,
    ) -> None:
        self.bracket, self.q, self.above, self.total = bracket, q, above, total
        self.weighted = variance is not None
        self.step = _WEIGHT_STEP * (1 - q) if self.weighted else 1.0
        self.bins = bins
        self.depths = np.cumsum(bins[..., ::-1], axis=-1)  # of each bin's lower edge, from the top
        self.tail = (1 - q) * total
        self.sd = np.sqrt(q * self.tail if variance is None else variance)
        self.single = self.sd**2 / (q * self.tail)  # about the weight of one sample in the tail

    def at(self, depth: Host) -> Place:
        inside, size = (depth - self.above) / self.step, self.bins.shape[-1]
        passed = np.minimum((self.depths < inside[..., None]).sum(axis=-1), size - 1)
        k = size - 1 - passed
        weight = np.take_along_axis(self.bins, k[..., None], -1)[..., 0]
        under = np.take_along_axis(self.depths, passed[..., None], -1)[..., 0] - inside
        low, high = self.bracket.edge(k), self.bracket.edge(k + 1)
        value = low + (high - low) * np.clip(under / weight, 0, 1)
        slack = slack_of(low, high)
        atoms = self.bracket.atoms
        near = (atoms >= (low - slack)[..., None]) & (atoms < (high + slack)[..., None])
        distance = np.where(near, abs(atoms - (low + high)[..., None] / 2), np.inf)
        if (exact := near.any(axis=-1)).any():
            nearest = distance.argmin(axis=-1)[..., None]
            found = np.take_along_axis(np.broadcast_to(atoms, near.shape), nearest, -1)[..., 0]
            value = np.where(exact, found, value)
        missed = ~((inside > 0) & (inside <= self.depths[..., -1]))
        value = np.where(missed, np.nan, value)
        value = np.where(depth <= 0, np.inf, np.where(depth >= self.total, -np.inf, value))
        beside = np.take_along_axis(self.bins, np.clip(k[..., None] + [-1, 1], 0, size - 1), -1)
        return Place(
            value,
            low,
            high,
            weight * self.step,
            beside.min(axis=-1) * self.step,
            exact & np.isfinite(value),
        )

    def quantile(self, excess: Host) -> Host:
        """The quantile, if the tail's weight is `excess` more than was counted."""
        if self.weighted:
            return self.at(self.tail - excess).value
        at = lambda rank: self.at(self.total - rank - 0.5 - excess).value
        return np.where(self.total > 0, linear_quantile(at, self.q, self.total), np.nan)

    def ends(self, excess: Host, z: float, sd: Host | None = None) -> tuple[Place, Place]:
        """The order statistics that lie z standard deviations to either side, the lower first."""
        reach = z * (self.sd if sd is None else sd)
        deep, shallow = self.tail + reach, self.tail - reach
        if not self.weighted:  # the binomial's quantiles, by Cornish and Fisher
            skew = (z * z - 1) * (2 * self.q - 1) / 6 - 0.5 if sd is None else -0.5
            deep, shallow = np.ceil(deep + skew) + 0.5, np.ceil(shallow + skew) - 0.5
        return self.at(deep - excess), self.at(shallow - excess)

    def slope(self, excess: Host, confidence_level: float) -> Host:
        """How far the quantile moves for each unit of weight that joins the tail."""
        centre, depth = self.at(self.tail - excess), self.tail - excess
        room = np.minimum(depth - self.above, self.above + self.depths[..., -1] * self.step - depth)
        reach = np.minimum(np.minimum(_REACH * self.sd, self.tail / 2), 0.9 * room)
        smooth = (self.at(depth - reach).value - self.at(depth + reach).value) / (2 * reach)
        # An atom stays put, unless the interval takes in its neighbour.
        low, high = self.ends(excess, z := critical(confidence_level))
        jump = np.maximum(high.value - centre.value, centre.value - low.value) / (z * self.sd)
        return np.where(centre.exact, jump, smooth)

    def coarse(self, place: Place) -> Host:
        """Where a bin holds so many different values that its width would show."""
        many = np.maximum(0.5 * self.sd, 8 * self.single)
        resolved = place.high - place.low <= 1e-15 * abs(place.value)
        return (place.weight > many) & np.isfinite(place.value) & ~place.exact & ~resolved

    def narrowed(self, excess: Host, value: Host) -> Bracket:
        """The bracket for more samples, which serves every replicate (the first axis)."""
        old, (low, high) = self.bracket, self.ends(excess, _REACH)
        lowest = np.where(np.isfinite(low.value), low.low, -np.inf).min(axis=0)
        highest = np.where(np.isfinite(high.value), high.high, np.inf).max(axis=0)
        found = np.isfinite(value)
        middle = np.where(found, value, 0).sum(axis=0) / found.sum(axis=0)
        centre = np.where(found.any(axis=0), middle, old.centre)
        pad = np.maximum(1e-3 * np.nan_to_num(highest - lowest, posinf=0), 1e-14 * abs(centre))
        lowest, highest = lowest - np.maximum(pad, 1e-290), highest + np.maximum(pad, 1e-290)
        # With an open end, bins must still reach far beyond the centre.
        width = np.nan_to_num([centre - lowest, highest - centre], posinf=0).max(axis=0)
        unit = np.maximum(width, np.where(np.isfinite(highest - lowest), 0, old.unit / 16))
        return Bracket(lowest, highest, centre, unit, old.atoms)
