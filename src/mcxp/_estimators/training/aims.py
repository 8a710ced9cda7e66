"""What importance sampling aims at: the parts of outputs that plain draws estimate badly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._fusion import Host

_COMMON = 1 / 16  # the evenness from which steering would not pay


class Aims(NamedTuple):
    """How far each of a pilot's `rows` lies outside `low` to `high`, or if `counted` whether."""

    rows: Host
    low: Host
    high: Host
    counted: Host

    @classmethod
    def outside(cls, rows: Host, low: Host | float, high: Host | float) -> Aims:
        return cls(*np.broadcast_arrays(rows, low, high, False))

    def logs(self, values: Host) -> Host:
        """(aim, point), with -inf for a miss or for a value that is not finite."""
        y = values[self.rows]
        excess = np.maximum(y - self.high[:, None], self.low[:, None] - y)
        hit = (excess > 0) & (excess < np.inf)
        return np.where(hit, np.log(np.where(hit & ~self.counted[:, None], excess, 1)), -np.inf)

    def only(self, chosen: Host) -> Aims:
        return Aims(*(x[chosen] for x in self))

    def joined(self, other: Aims) -> Aims:
        return Aims(*map(np.concatenate, zip(self, other, strict=True)))

    def evenness(self, plain: Host) -> Host:
        """The share of plain draws that have a say in each aim's mean: for an event, its hits."""
        logs = self.logs(plain)
        g = np.exp(logs - np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0.0))
        return g.mean(axis=1) ** 2 / np.maximum((g * g).mean(axis=1), 1e-300)

    def common(self, plain: Host) -> Host:
        return self.evenness(plain) > _COMMON


def surprises(aims: Aims, plain: Host, wide: Host, scale: float) -> Aims:
    """The far values of aims that plain draws hit, where they may hold much of the variance.

    `wide` are values at normals widened by `scale`. One that a share f of them exceed has a chance
    of about Φ(scale · Φ⁻¹(f)), as it would beyond a plane, in any number of dimensions.
    """
    from scipy.special import ndtr, ndtri

    seen, far = np.exp(aims.logs(plain)), -np.sort(-np.exp(aims.logs(wide)), axis=1)
    ranks = np.arange(wide.shape[1] // 6 + 1)
    chances = np.diff(ndtr(scale * ndtri(ranks / wide.shape[1])))
    usual = np.sqrt((seen * seen).mean(axis=1, keepdims=True))
    top = np.maximum(np.sort(seen, axis=1)[:, -min(8, seen.shape[1]) :][:, :1], usual) * 2
    unseen = (np.maximum(far[:, : len(chances)] - top, 0) / usual) ** 2 @ chances
    return aims._replace(low=aims.low - top[:, 0], high=aims.high + top[:, 0]).only(unseen > 1)
