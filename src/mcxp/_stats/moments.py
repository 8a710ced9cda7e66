"""Sums that merge by addition, and the estimates that follow from them.

A number y is summed as the powers of d = (y - shift) · scale. The shift is near the outputs, so
nothing cancels; the scale is a power of two, so fourth powers neither overflow nor vanish. A
Boolean is only counted. When non-finite outputs are omitted, the others are counted too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._fusion import F64, I64, Array, Node, kernel
from . import quantiles
from .outputs import Output as Output

#: The first sample count at which a tolerance is checked.
FIRST_CHECK = 2**16
#: The most that h = Σ(y - ȳ)⁴ / (Σ(y - ȳ)²)² may be for a run to converge, and the widening per h.
MAX_TAIL_WEIGHT, WIDENING = 0.008, 50.0


class Summary(NamedTuple):
    """Arrays of one shape. ``tail_weight`` is h, and 0 for a probability."""

    n: Array
    value: Array
    sd: Array
    low: Array
    high: Array
    tail_weight: Array
    boolean: bool

    def times(self, factor: float) -> Summary:
        if factor == 1:
            return self
        low, high = (self.low, self.high) if factor > 0 else (self.high, self.low)
        return self._replace(
            value=factor * self.value,
            sd=abs(factor) * self.sd,
            low=factor * low,
            high=factor * high,
        )

    @property
    def half_width(self) -> Array:
        return np.maximum(self.high - self.value, self.value - self.low)


@dataclass(frozen=True)
class Moments:
    """How outputs become sums. ``shift`` and ``scale`` have the axes (point, element)."""

    outputs: tuple[Output, ...]
    shift: Array
    scale: Array
    omit: bool
    factor: float = 1.0  # by which every estimate is multiplied

    @classmethod
    def around(
        cls, outputs: Sequence[Output], typical: Array, omit: bool, factor: float
    ) -> Moments:
        """Centred on `typical` outputs, with the axes (sample, point, element)."""
        finite = np.isfinite(typical)
        ordered = np.sort(np.where(finite, typical, np.inf), axis=0)
        middle = np.maximum(finite.sum(axis=0, keepdims=True) - 1, 0) // 2
        shift = np.take_along_axis(ordered, middle, axis=0)[0]
        shift = np.where(np.isfinite(shift), shift, 0.0)
        reach = np.where(finite, abs(typical - shift), 0.0).max(axis=0)
        scale = _scale_for(np.where(reach > 0, reach, abs(shift)))
        return cls(tuple(outputs), shift, scale, omit, factor)

    def _terms(self, output: Output) -> int:
        return 1 if output.boolean else 4 + self.omit

    @property
    def width(self) -> int:
        """Sums for one point."""
        return sum(self._terms(output) * output.size for output in self.outputs)

    def _parts(self) -> list[tuple[Output, slice, slice]]:
        """Each output, its elements and its sums."""
        parts, element, slot = [], 0, 0
        for output in self.outputs:
            count = self._terms(output) * output.size
            parts.append((output, slice(element, element + output.size), slice(slot, slot + count)))
            element, slot = element + output.size, slot + count
        return parts

    def sums(self, values: Sequence[Array], point: Array) -> list[Node]:
        """A kernel's outputs for flat traced `values`, at a point, which may be traced."""
        nodes = []
        for y, (output, elements, _) in zip(values, self._parts(), strict=True):
            if output.boolean:
                nodes.append(kernel.total(kernel.live(y.astype(I64))))
                continue
            scale, shift = self.scale[:, elements], self.shift[:, elements]
            d = y.astype(F64).op("muladd", _at(scale, point), _at(-shift * scale, point))
            d = kernel.live(np.where(np.isfinite(y), d, 0.0) if self.omit else d)
            square = d * d
            nodes += [kernel.total(d), kernel.total(square)]
            nodes += [kernel.total(square, d), kernel.total(square, square)]
            if self.omit:
                nodes.append(kernel.total(kernel.live(np.isfinite(y).astype(I64))))
        return nodes

    def _split(self, sums: Array, output: Output, slots: slice) -> Array:
        """(term, ..., point, element) from sums with the axes (..., point, sum)."""
        terms = sums[..., slots].reshape(*sums.shape[:-1], -1, output.size)
        return terms.transpose(-2, *range(terms.ndim - 2), -1)

    def refitted(self, sums: Array, grow: bool) -> Moments | None:
        """With a new scale, if `sums` (..., point, sum) overflowed or, with `grow`, vanished."""
        scale = self.scale.copy()
        for output, elements, slots in self._parts():
            if not output.boolean:
                terms = abs(self._split(sums, output, slots))
                first, _, _, fourth = terms.reshape(len(terms), -1, *terms.shape[-2:]).max(axis=1)[
                    :4
                ]
                vanished = grow & (fourth < 1e-250) & (first > 0)
                change = np.where(
                    fourth < np.inf, np.where(vanished, _scale_for(first), 1), 2.0**-200
                )
                scale[:, elements] *= change
        return None if np.array_equal(scale, self.scale) else replace(self, scale=scale)

    def summarise(self, n: Array, sums: Array, confidence_level: float) -> list[Summary]:
        """Each output's estimate (..., point, element) from sums (..., point, sum) of n samples."""
        summaries = []
        with np.errstate(all="ignore"):
            for output, elements, slots in self._parts():
                terms = self._split(sums, output, slots)
                count = terms[4] if len(terms) == 5 else np.zeros_like(terms[0]) + n
                if output.boolean:
                    summary = _probability(count, terms[0], confidence_level)
                else:
                    centre = self.shift[:, elements], self.scale[:, elements]
                    summary = _mean(count, terms[:4], *centre, confidence_level)
                if output.constant or not self.factor:
                    summary = summary._replace(low=summary.value, high=summary.value)
                summaries.append(summary.times(self.factor))
        return summaries


def _at(values: Array, point: Array) -> Array:
    """Row `point` of `values` (point, element). A traced point is looked up."""
    if len(values) == 1 or isinstance(point, int):
        return values[point if len(values) > 1 else 0]
    size = values.shape[1]
    return kernel.lookup(kernel.table(values), point * size + kernel.elements((size,)))


def _scale_for(size: Array) -> Array:
    return np.ldexp(1.0, np.clip(-np.frexp(size)[1], -1000, 1000))


def _probability(n: Array, hits: Array, confidence_level: float) -> Summary:
    sd = np.sqrt(hits * (n - hits) / (n * np.maximum(n - 1, 1)))
    low, high = quantiles.clopper_pearson(hits, n, confidence_level)
    return Summary(n, hits / n, sd, low, high, np.zeros_like(n), True)


def _mean(n: Array, powers: Array, shift: Array, scale: Array, confidence_level: float) -> Summary:
    mean, second, third, fourth = powers / n
    variance = second - mean**2
    variance = np.where(variance > 1e-13 * second, variance, 0.0)  # the rest is rounding
    central = fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))
    weight = np.where(variance > 0, np.clip(central / variance / variance / n, 0, 1), 0.0)
    sd = np.sqrt(variance * n / np.maximum(n - 1, 1)) / scale
    # Stopping favours samples that missed the tail, and the widening repairs that. It was fitted
    # for small h, from the first check on, so it is capped and fades in.
    widening = WIDENING * np.minimum(weight, MAX_TAIL_WEIGHT) * np.minimum(n / FIRST_CHECK, 1)
    half = quantiles.student(confidence_level, n - 1) * sd / np.sqrt(n) * (1 + widening)
    # Outputs that never varied say nothing of what a rarer event would add.
    half = np.where(variance > 0, half, np.inf)
    value = shift + mean / scale
    return Summary(n, value, sd, value - half, value + half, weight, False)
