"""The mean of each output, from sums of its powers.

A number y is summed as the powers of d = (y - shift) · scale. The shift is near the outputs, so
nothing cancels; the scale is a power of two, so fourth powers neither overflow nor vanish. A
Boolean is only counted. When non-finite outputs are omitted, the others are counted too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._fusion import F64, I64, Host, Node, Traced, kernel, tnp
from .._stats import intervals
from .._stats.copies import by_copy, over_copies
from .._stats.intervals import Summary
from .._stats.outputs import Output
from .base import at_point


class Place(NamedTuple):
    """Where an output's elements lie among all outputs', and its sums among all sums."""

    output: Output
    elements: slice
    slots: slice

    def terms(self, sums: Host) -> Host:
        """(term, ..., point, element) from sums with the axes (..., point, sum)."""
        terms = sums[..., self.slots].reshape(*sums.shape[:-1], -1, self.output.size)
        return terms.transpose(-2, *range(terms.ndim - 2), -1)


@dataclass(frozen=True)
class Moments:
    """``shift`` and ``scale`` have the axes (point, element)."""

    results: tuple[Output, ...]
    shift: Host
    scale: Host
    omit: bool
    factor: float = 1.0  # by which every estimate is multiplied
    continuous: tuple[bool, ...] = ()  # for each result, whether it is known to have no jumps
    rounding: float = 2.0**-48  # the relative error that all draws may share
    layout, stretch = "moments", 1

    @classmethod
    def around(
        cls, outputs: Sequence[Output], typical: Host, omit: bool = False, factor: float = 1.0
    ) -> Moments:
        """Centred on `typical` outputs, with the axes (sample, point, element)."""
        finite = np.isfinite(typical)
        ordered = np.sort(np.where(finite, typical, np.inf), axis=0)
        middle = np.maximum(finite.sum(axis=0, keepdims=True) - 1, 0) // 2
        shift = np.take_along_axis(ordered, middle, axis=0)[0]
        shift = np.where(np.isfinite(shift), shift, 0.0)
        reach = np.where(finite, abs(typical - shift), 0.0).max(axis=0)
        scale = scale_for(np.where(reach > 0, reach, abs(shift)))
        return cls(tuple(outputs), shift, scale, omit, factor)

    @property
    def further(self) -> int:
        """How many sums a number has after its four powers."""
        return int(self.omit)

    @property
    def width(self) -> int:
        return width_for(self.results, self.further)

    def _places(self) -> list[Place]:
        places, element, slot = [], 0, 0
        for output in self.results:
            count = width_for([output], self.further)
            places.append(
                Place(output, slice(element, element + output.size), slice(slot, slot + count))
            )
            element, slot = element + output.size, slot + count
        return places

    def terms(
        self, values: Sequence[Traced], weight: Traced | None, point: Traced | int
    ) -> list[Node]:
        assert weight is None, "weighted points need WeightedMoments"
        nodes = []
        for y, (output, elements, _) in zip(values, self._places(), strict=True):
            if output.boolean:
                nodes.append(kernel.total(kernel.live(y.astype(I64))))
                continue
            scale, shift = self.scale[:, elements], self.shift[:, elements]
            y = y.astype(F64)
            d = y.op("muladd", at_point(scale, point), at_point(-shift * scale, point))
            nodes += powers(tnp.where(tnp.isfinite(y), d, 0.0) if self.omit else d)
            if self.omit:
                nodes.append(kernel.total(kernel.live(tnp.isfinite(y).astype(I64))))
        return nodes

    def summarise(
        self, n: Host | int, sums: Host, confidence_level: float, copies: int = 1
    ) -> list[Summary]:
        summaries = []
        with np.errstate(all="ignore"):
            for k, place in enumerate(self._places()):
                continuous = bool(self.continuous) and self.continuous[k] and not self.omit
                terms = (
                    by_copy(place.terms(sums), copies) if copies > 1 else place.terms(sums)[None]
                )
                summary = self._summary(place, n * copies, terms, confidence_level, continuous)
                if place.output.constant or not self.factor:
                    summary = summary._replace(low=summary.value, high=summary.value)
                summaries.append(summary.times(self.factor))
        return summaries

    def _summary(
        self, place: Place, n: Host | int, terms: Host, level: float, continuous: bool
    ) -> Summary:
        """From `n` samples in all, whose `terms` have the axes (copy, term, ...)."""
        total, copies = terms.sum(axis=0), len(terms)
        counted = self.omit and not place.output.boolean
        count = total[4] if counted else np.zeros_like(total[0]) + n
        if place.output.boolean:
            pooled = intervals.probability(count, total[0], level)
        else:
            pooled = self._number(place, count, total[:4], level)
        if copies == 1:
            return pooled
        first, each = terms[:, 0], count / copies
        if place.output.boolean:
            return over_copies(pooled, first / each, level)
        if counted:  # the mean is a ratio of sums
            first = first - terms[:, 4] * total[0] / count
        scale = self.scale[:, place.elements]
        # The farthest sample's fourth power sets its copy's sum apart from the others'.
        largest = np.ptp(terms[:, 3], axis=0) ** 0.25 / scale
        return over_copies(pooled, first / each / scale, level, largest, continuous, self.rounding)

    def _number(self, place: Place, n: Host, sums: Host, confidence_level: float) -> Summary:
        """A number that has been only 0 or 1 is a probability."""
        shift, scale = self.shift[:, place.elements], self.scale[:, place.elements]
        summary = intervals.mean(n, sums, shift, scale, confidence_level)
        if not (centred := (shift == 0) | (shift == 1)).any():
            return summary
        # Then d is 0 or `step`, and the sums of its powers are exact multiples of each other.
        step = (1 - 2 * shift) * scale
        moved = sums[0] / step
        binary = centred & (sums[1:] == sums[:-1] * step).all(axis=0) & (n > 0)
        binary &= (moved > 0) | place.output.binary
        if not binary.any():
            return summary
        hits = np.where(binary, np.where(shift == 0, moved, n - moved), 0)
        return intervals.probability(np.maximum(n, 1), hits, confidence_level).where(
            binary, summary
        )

    def histogram(self, result: int, sums: Host, shape: tuple[int, ...]) -> None:
        return None

    def magnitudes(self, n: int, sums: Host) -> Host:
        parts = []
        for place in self._places():
            terms = abs(place.terms(sums))
            if not place.output.boolean:
                # Bounds on the sums of |d|⁰ to |d|⁴, by Cauchy and Schwarz.
                zeroth, second, fourth = np.full_like(terms[0], n), terms[1], terms[3]
                odd = np.sqrt(zeroth * second), np.sqrt(second) * np.sqrt(fourth)
                bounds = np.stack([zeroth, odd[0], second, odd[1], fourth])
                offset = abs(self.shift * self.scale)[:, place.elements]
                terms[:4] = bounds[1:] + offset * bounds[:-1]
            parts.append(np.moveaxis(terms, 0, -2).reshape(*sums.shape[:-1], -1))
        return np.concatenate(parts, axis=-1)

    def refitted(self, sums: Host, grow: bool) -> Moments | None:
        scale = self.scale.copy()
        for place in self._places():
            if not place.output.boolean:
                terms = abs(place.terms(sums))
                largest = terms.reshape(len(terms), -1, *terms.shape[-2:]).max(axis=1)
                first, fourth = largest[0], largest[3]
                vanished = grow & (fourth < 1e-250) & (first > 0)
                growth = np.where(vanished, scale_for(first), 1)
                scale[:, place.elements] *= np.where(fourth < np.inf, growth, 2.0**-200)
        unchanged = np.array_equal(scale, self.scale) or not scale.all()
        return None if unchanged else replace(self, scale=scale)

    def state(self) -> dict[str, Host]:
        return {"shift": self.shift, "scale": self.scale}

    def restored(self, state: Mapping[str, Host]) -> Moments:
        return replace(self, shift=state["shift"], scale=state["scale"])

    def continues(self, state: Mapping[str, Host]) -> bool:
        return True


def powers(d: Traced) -> list[Node]:
    d = kernel.live(d)
    square = d * d
    return [kernel.total(d), *(kernel.total(square, factor) for factor in (None, d, square))]


def width_for(outputs: Sequence[Output], further: int) -> int:
    """A number has `further` sums after its four powers."""
    return sum((1 if output.boolean else 4 + further) * output.size for output in outputs)


def scale_for(size: Host) -> Host:
    return np.ldexp(1.0, np.clip(-np.frexp(size)[1], -1000, 1000))
