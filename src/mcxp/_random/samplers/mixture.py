"""Weighted points from a mixture of normals, in the inputs' standard normal space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..._fusion import F64, I64, Array, DType, Host, kernel
from ..stream import Stream
from .base import Sampler
from .blocks import Block
from .placed import Placed, Reordering
from .sobol import Sobol

#: Every share is a whole number of these parts, so that a lookup picks the component.
SLOTS = 2**12
_NAME = "\0mixture"  # which no input has


class Mixture(NamedTuple):
    """Normals with independent coordinates. The axes are (component, coordinate).

    Of a coordinate whose entry in ``cuts`` is not NaN, the model knows only whether it lies below
    that. It is then weighted by the chances of the two sides, which takes out much noise.
    """

    shares: Host
    means: Host
    scales: Host
    cuts: Host | None = None

    @property
    def spherical(self) -> bool:
        return bool((self.scales == self.scales[:, :1]).all())

    def features(self, z: Array) -> Array:
        """What the density depends on, from points whose last axis has the coordinates."""
        if self.cuts is None:
            return z
        return np.where(np.isnan(self.cuts), z, 1.0 * (z < np.nan_to_num(self.cuts)))

    def coefficients(self) -> tuple[Host, Host, Host]:
        """c, a and b in a component's share times its density over φ, exp(c + a·x + b·x²).

        x are the `features`.
        """
        precision = self.scales**-2.0
        linear, square = self.means * precision, (1 - precision) / 2
        constant = -self.means * linear / 2 - np.log(self.scales)
        if self.cuts is not None:
            from scipy.special import log_ndtr

            cut = ~np.isnan(self.cuts)
            own = ((self.cuts - self.means) / self.scales)[:, cut]
            above, below = (log_ndtr(k * own) - log_ndtr(k * self.cuts[cut]) for k in (-1, 1))
            constant[:, cut], linear[:, cut], square[:, cut] = above, below - above, 0
        return np.log(self.shares) + constant.sum(axis=1), linear, square

    def blended(self, other: Mixture, share: float) -> Mixture:
        """With `share` of the weight given to `other`."""
        return self._replace(
            shares=np.concatenate([(1 - share) * self.shares, share * other.shares]),
            means=np.concatenate([self.means, other.means]),
            scales=np.concatenate([self.scales, other.scales]),
        )

    def rounded(self) -> Mixture:
        """In whole slots and few bits, so that no machine's rounding in the fit shows."""
        slots = 1 + np.diff(np.rint(np.cumsum([0, *self.shares]) * (SLOTS - len(self.shares))))
        fraction, exponent = np.frexp(self.scales)
        scales = np.ldexp(np.rint(fraction * 2**10), exponent - 10)
        grid = np.ldexp(1.0, exponent - 10)
        return Mixture(slots / SLOTS, np.rint(self.means / grid) * grid, scales, self.cuts)

    def picks(self) -> Host:
        """Each slot's component, if this is `rounded`."""
        return np.repeat(np.arange(len(self.shares)), np.rint(self.shares * SLOTS).astype(int))


@dataclass(frozen=True, eq=False)
class Steered(Sampler):
    """Draws of a rounded `mixture`, each weighted by φ over its density.

    With several copies they are made from Sobol's points, and else they are independent.
    The model sees no coordinate beyond its `limits` (side, coordinate), past which the
    probability is negligible.
    """

    seed: int
    blocks: tuple[Block, ...]
    mixture: Mixture
    limits: Host
    orders: Mapping[str, Reordering]
    method: str = field(default="importance", kw_only=True)

    def stream(self, dtype: DType) -> Stream:
        return _stream(self, dtype)


@lru_cache(maxsize=2)  # draws and weights share their steps only if they share these nodes
def _stream(sampler: Steered, dtype: DType) -> Stream:
    mixture, (count, size) = sampler.mixture, sampler.mixture.means.shape
    picking, normals = Block(_NAME, ()), Block(_NAME * 2, (size,), normal=True)
    points = Stream(sampler.seed, "", (), dtype)
    if sampler.copies > 1:
        points = Sobol.over(sampler.seed, [picking, normals]).stream(dtype)
    slot = np.floor(points.named(picking.name).precise_uniform() * SLOTS).op("whole", dtype=I64)
    component = kernel.lookup(kernel.table(mixture.picks()), slot)
    index = component * size + kernel.elements((size,))
    spherical = mixture.spherical
    mean = kernel.lookup(kernel.table(mixture.means), index)
    scale = kernel.lookup(kernel.table(mixture.scales), component * size if spherical else index)
    noise = points.named(normals.name).with_shape(normals.shape).normal()
    z = noise.astype(F64).op("muladd", scale, mean)
    # Empty components fill up to a few sizes, so that most seeds share a kernel.
    spare = -count % max(2, 1 << max(count.bit_length() - 3, 0))
    constant, linear, square = mixture.coefficients()
    constant = np.pad(constant, (0, spare), constant_values=-np.inf)
    linear, square = (np.pad(x, [(0, spare), (0, 0)]).T for x in (linear, square))
    exponent = (x := mixture.features(z)) @ linear + constant
    if spherical and mixture.cuts is None:
        exponent = exponent + (x * x).sum() * square[0]
    elif square.any():
        exponent = exponent + (x * x) @ square
    clipped = np.minimum(np.maximum(z, sampler.limits[0]), sampler.limits[1])
    weight = 1 / np.exp(np.clip(exponent, -600.0, 600.0)).sum()
    return Placed(
        sampler.seed, "", (), dtype, sampler.blocks, clipped, True, weight, sampler.orders
    )
