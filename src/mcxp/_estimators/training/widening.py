"""Look for rare aims by widening every normal until they are hit."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..._checks import ModelError
from ..._fusion import Host
from ..._random.samplers.mixture import Mixture
from .aims import Aims
from .fitting import log_ratio
from .particles import Particles, gentle_power, reweighted, squares
from .pilot import Pilot

SCALES = 1.3 ** np.arange(10)
#: Plain draws reach about this far, so a model must be defined there. Wider ones go on to _FAR.
NEAR, _FAR, _WIDE = 8.3, 37.0, 3.5
_RARELY, _STEPS = 4.75, 16  # a normal passes this once in a million; the looks from there on
_OFTEN = 0.04  # a share of hits at which widening ends


def reach_at(scale: float) -> float:
    return NEAR if scale <= _WIDE else _FAR


def tried(pilot: Pilot, z: Host, reach: float) -> Host:
    """The values at `z`, or nearer the origin if the model raises an error that far out."""
    while True:
        try:
            return pilot(z, reach)
        except (ModelError, ArithmeticError, ValueError):
            if (reach := min(0.8 * reach, NEAR)) < 4:
                raise


def limits(pilot: Pilot, reach: float, finite: bool) -> Host:
    """(side, coordinate): ±`reach`, or nearer if the model is undefined that far along an axis.

    Plain draws would all but never come there, so it is no fault of the model's. With `finite`, an
    output that is not finite counts as undefined.
    """
    size, steps = pilot.size, np.linspace(_RARELY, max(reach, _RARELY), _STEPS)
    found = np.full(2 * size, float(reach))
    if 2 * size * _STEPS <= min(pilot.batch, pilot.budget.left):
        z = np.kron(np.hstack([-np.eye(size), np.eye(size)]), steps)
        bad = pilot.undrawable(z)
        if finite and not bad.all():
            with suppress(ModelError, ArithmeticError, ValueError):
                bad[~bad] = ~np.isfinite(pilot(z[:, ~bad])).all(axis=0)
        first = bad.reshape(-1, _STEPS).argmax(axis=1)
        found = np.where(first > 0, steps[first - 1], found)
    return found.reshape(2, size) * [[-1], [1]]


@dataclass
class Hits:
    """The draws of several normals that hit an aim. Each source has a mean, a scale and a count."""

    pilot: Pilot
    aims: Aims
    sources: list[tuple[Host, float, int]] = field(default_factory=list)
    z: list[Host] = field(default_factory=list)
    logs: list[Host] = field(default_factory=list)

    def add(self, z: Host, values: Host, scale: float, mean: Host | None = None) -> Host:
        """Returns each aim's hits among them."""
        logs = self.aims.logs(values)
        hit = np.isfinite(logs)
        kept = np.flatnonzero(hit.any(axis=0))
        self.sources.append((np.zeros(len(z)) if mean is None else mean, scale, z.shape[1]))
        self.z.append(z.take(kept, 1))
        self.logs.append(logs.take(kept, 1))
        return hit.sum(axis=1)

    def draw(self, scale: float, count: int, mean: Host | None = None) -> Host:
        if (count := min(count, self.pilot.budget.left)) <= 0:
            return np.zeros(len(self.aims.rows), int)
        z = self.pilot.noise.normal(self.pilot.size, count)
        z *= scale
        if mean is not None:
            z += mean[:, None]
        return self.add(z, tried(self.pilot, z, reach_at(scale)), scale, mean)

    def counts(self) -> Host:
        return sum(np.isfinite(logs).sum(axis=1) for logs in self.logs)  # type: ignore[return-value]

    def scan(self, count: int) -> Host:
        """The least scale at which each aim is hit often, or half as often as it ever is.

        Plain draws must have been added.
        """
        shares = [self.counts() / self.sources[0][2]]
        for scale in SCALES[1:]:
            if (np.max(shares, axis=0) >= _OFTEN).all():
                break
            shares.append(self.draw(scale, count) / count)
        enough = np.minimum(np.max(shares, axis=0) / 2, _OFTEN)
        return SCALES[(np.array(shares) >= enough).argmax(axis=0)]

    def lean(self, count: int) -> None:
        """Shift each input's elements up or down together, for events that need all of them."""
        sizes = [block.size for block in self.pilot.blocks]
        signs = np.sign(self.pilot.noise.normal(12, len(sizes)))
        signs[:3] = 1
        for k, row in enumerate(signs):
            for sign in (1, -1):
                self.draw(1.0, count, np.repeat(sign * (1 + k % 3) * row, sizes))

    def particles(self, chosen: Host, scale: float, count: int) -> tuple[Particles, float]:
        """For the `chosen` aims under normals widened by `scale`, with the power of their values.

        Every hit is weighted against all sources together (Veach's balance heuristic).
        """
        z, logs = np.concatenate(self.z, axis=1), np.concatenate(self.logs, axis=1)[chosen]
        counts: dict[tuple[bytes, float], int] = {}
        for mean, own, drawn in self.sources:
            counts[mean.tobytes(), own] = counts.get((mean.tobytes(), own), 0) + drawn
        means = np.array([np.frombuffer(mean) for mean, _ in counts])
        scales = np.array([[own] * len(z) for _, own in counts])
        sources = Mixture(np.array(list(counts.values()), float), means, scales)
        wide = squares(z) * (1 - scale**-2) / 2 - len(z) * math.log(scale)
        power = gentle_power(logs)
        return reweighted(z, logs, power * logs + wide - log_ratio(sources, z), count), power
