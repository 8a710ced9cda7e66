"""Orthogonal maps, which leave a vector of independent standard normals with the same law.

Sobol's first dimensions are the most even, and a map gives them the directions that matter most.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..._fusion import Array, Host


class _Level(NamedTuple):
    """Each sum of a level is ``kept * sums[parent] + added * normals[own]``."""

    parent: Host
    own: Host
    kept: Host
    added: Host


@lru_cache(maxsize=16)
def _levels(shape: tuple[int, ...]) -> tuple[int, list[_Level]]:
    """The paths along the longest axis, and how their totals are halved until each is one step."""
    axis = int(np.argmax(shape))
    paths = math.prod(shape) // shape[axis]
    lengths, used, levels = np.full(paths, shape[axis]), paths, []
    while lengths.max() > 1:
        split = lengths > 1
        parent = np.repeat(np.arange(len(lengths)), 1 + split)
        second = np.append(False, parent[1:] == parent[:-1])
        whole = lengths[parent]
        lengths = np.where(second, whole // 2, whole - whole // 2)
        own = (used + np.cumsum(split) - 1)[parent]
        added = np.where(second, -1, 1) * np.sqrt(1 - lengths / whole)
        levels.append(_Level(parent, own, np.sqrt(lengths / whole), added))
        used += int(split.sum())
    others = shape[:axis] + shape[axis + 1 :]
    order = np.moveaxis(np.arange(used).reshape(*others, -1), -1, axis).ravel()
    levels[-1] = _Level(*(x[order] for x in levels[-1]))
    return paths, levels


def bridged(x: Array, shape: tuple[int, ...]) -> Array:
    """The flat steps of Brownian bridges: the first of `x` set their ends, the next their middles.

    It takes time in proportion to their number.
    """
    sums = x
    for parent, own, kept, added in _levels(shape)[1]:
        sums = sums[parent] * kept.astype(x.dtype) + x[own] * added.astype(x.dtype)
    return sums


@dataclass(frozen=True, eq=False)
class Rotation:
    """The bridge, if asked for, and then the map from z to ``z + z @ left @ right``."""

    shape: tuple[int, ...]
    bridge: bool = False
    left: Host | None = None
    right: Host | None = None

    def towards(self, directions: Host) -> Rotation:
        """The bridge, or none, with reflections that turn the first axes onto `directions`.

        Those are orthonormal rows.
        """
        size, plain = directions.shape[1], Rotation(self.shape, self.bridge)
        left, right = np.zeros((size, 0)), np.zeros((0, size))
        for k, direction in enumerate(directions):
            axis = plain(np.eye(1, size, k).reshape(self.shape)).ravel()
            axis = axis + axis @ left @ right
            # Of the two mirrors, this one disturbs the other axes least.
            mirror = axis + math.copysign(1, axis @ direction) * direction
            mirror /= np.linalg.norm(mirror)
            left = np.column_stack([left, mirror + left @ (right @ mirror)])
            right = np.vstack([right, -2 * mirror])
        return Rotation(self.shape, self.bridge, left, right)

    def __call__(self, x: Array) -> Array:
        """For one sample's normals, traced or real."""
        z = x.reshape(-1)
        z = bridged(z, self.shape) if self.bridge else z
        if self.left is not None and self.right is not None:
            left, right = self.left.astype(z.dtype), self.right.astype(z.dtype)
            along = [(z * column).sum() for column in left.T]
            for amount, row in zip(along, right, strict=True):
                z = amount.op("muladd", row, z) if hasattr(z, "op") else z + amount * row
        return z.reshape(self.shape)
