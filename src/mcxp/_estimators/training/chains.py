"""Markov chains that move points within an event, and keep their density.

Each proposal is z' = √(1 - ρ²)·z + ρ·s·ε in some directions, which keeps N(0, s²) (preconditioned
Crank–Nicolson). A rare event allows only small steps in all directions at once. So other moves take
long ones: across the few directions that matter, or along some of the axes. Swaps of coordinates
jump between like failure modes, so that none dies out by chance.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..._fusion import Host
from .pilot import Pilot

_ACCEPTED, _MOST_MOVES = 0.4, 6
_DIRECTIONS = 8  # the most that are held still
_MANY = 5  # coordinates, from which the long moves are used


class Chains:
    """`evaluate` maps points (coordinate, point) to values (row, point)."""

    def __init__(self, pilot: Pilot, evaluate: Callable[[Host], Host]) -> None:
        self.pilot, self.evaluate = pilot, evaluate
        self.proposals = {"near": self._near, "across": self._across, "along": self._along}
        self.steps = {"near": 0.5, "across": 1.0, "along": 0.4}
        self.progress = {"across": math.inf, "along": math.inf}  # when each was last tried
        self.basis: Host | None = None

    def moved(
        self, z: Host, values: Host, density: Callable[[Host], Host], scale: float, moves: float = 1
    ) -> tuple[Host, Host]:
        """After about `moves` accepted moves each, for N(0, scale²) times exp(`density`).

        The arrays are changed in place.
        """
        accepted, held = 0.0, density(values)

        def taken(proposed: Host) -> float:
            found = self.evaluate(proposed)
            offered, count = density(found), len(held)
            own = np.flatnonzero(offered - held > np.log(self.pilot.noise.uniform(count)))
            z[:, own], values[:, own], held[own] = proposed[:, own], found[:, own], offered[own]
            return len(own) / count

        for turn in range(math.ceil(_MOST_MOVES * moves)):
            if accepted >= moves * 0.7 or self.pilot.budget.left < 2 * len(held):
                break
            if turn % 4 == 0 and (moves > 1 or self.progress["along"] >= self.progress["across"]):
                taken(self._swapped(z))
            long = len(z) >= _MANY and turn % 2
            kind = max(self.progress, key=self.progress.__getitem__) if long else "near"
            proposed, length = self.proposals[kind](z, self.pilot.noise.normal(*z.shape), scale)
            accepted += (rate := taken(proposed))
            change = min(max(rate / _ACCEPTED, 0.2), 2.0)
            self.steps[kind] = min(self.steps[kind] * change, 2.0 if kind == "near" else 1.0)
            if long:  # the one that rests is tried again in time
                self.progress = {k: 1.3 * x + 0.002 for k, x in self.progress.items()}
                self.progress[kind] = rate * length
        return z, values

    def _swapped(self, z: Host) -> Host:
        """The farthest coordinate trades places with any other, and sometimes changes sign."""
        u, points, swapped = (
            self.pilot.noise.uniform(2, z.shape[1]),
            np.arange(z.shape[1]),
            z.copy(),
        )
        far, other = abs(z).argmax(axis=0), (u[0] * len(z)).astype(int)
        swapped[far, points] = z[other, points]
        swapped[other, points] = np.where(u[1] < 0.25, -1, 1) * z[far, points]
        return swapped

    def _near(self, z: Host, noise: Host, scale: float) -> tuple[Host, float]:
        lengths = 0.25 + 1.5 * self.pilot.noise.uniform(z.shape[1])
        rho = np.minimum(self.steps["near"] * lengths, 1.0)
        noise *= rho * scale
        noise += np.sqrt(1 - rho * rho) * z
        return noise, 0.0

    def _across(self, z: Host, noise: Host, scale: float) -> tuple[Host, float]:
        rho, held = self.steps["across"], self._far_directions(z, scale)
        noise *= rho * scale
        if rho < 1:
            noise += math.sqrt(1 - rho * rho) * z
        noise += held @ (held.T @ z - held.T @ noise)
        return noise, (1 - math.sqrt(1 - rho * rho)) * (1 - held.shape[1] / len(z))

    def _along(self, z: Host, noise: Host, scale: float) -> tuple[Host, float]:
        share = max(min(self.steps["along"], 0.6), 1 / len(z))
        noise *= scale
        return np.where(self.pilot.noise.uniform(*z.shape) < share, noise, z), share

    def _far_directions(self, z: Host, scale: float) -> Host:
        """The principal axes along which the points lie further out than normals would."""
        size, count = z.shape
        basis = self.basis
        if basis is None:
            basis = self.pilot.noise.normal(size, min(_DIRECTIONS, size - 1))
        for _ in range(4 if self.basis is None else 1):
            basis = np.linalg.qr(z @ (basis.T @ z).T)[0]
        self.basis, projected = basis, basis.T @ z
        spectrum, axes = np.linalg.eigh(projected @ projected.T / count)
        return basis @ axes[:, spectrum > (scale * (1 + math.sqrt(8 * size / count))) ** 2]
