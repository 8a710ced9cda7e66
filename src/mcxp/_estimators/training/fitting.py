"""Fit a mixture of normals to particles, for the least cost of a weighted estimate."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._fusion import Host
from ..._random.samplers.mixture import Mixture
from .particles import Particles, log_density, squares

_MOST_COMPONENTS = 256
_KIN = 4  # particles that are as good as one independent point, since they share ancestors
#: Second moments that end the search: at once, and when more components did not help.
_GOOD, _FAIR = 10.0, 30.0
_HEAVIEST = 200.0  # a largest weight counts as much as a second moment this many times smaller


def log_ratios(mixture: Mixture, z: Host) -> Host:
    """(component, point): the logarithm of its share times its density over φ."""
    constant, linear, square = mixture.coefficients()
    x = mixture.features(z.T).T
    logs = linear @ x + constant[:, None]
    return logs + square @ (x * x) if square.any() else logs


def _shared(logs: Host) -> tuple[Host, Host]:
    """Each point's log Σ exp, and the components' parts in it."""
    top = logs.max(axis=0)
    parts = np.exp(np.maximum(logs - top, -60))
    total = parts.sum(axis=0)
    return top + np.log(total), parts / total


def log_ratio(mixture: Mixture, z: Host) -> Host:
    """The logarithm of the mixture's density over φ, which is minus that of the weight."""
    return _shared(log_ratios(mixture, z))[0]


def centred(size: int, *scales: float) -> Mixture:
    count = len(scales)
    return Mixture(np.full(count, 1 / count), np.zeros((count, size)), np.outer(scales, [1] * size))


def cost(mixture: Mixture) -> float:
    """Of one sample of a simple model, in units of a component's density."""
    return (12.0 + len(mixture.shares)) * (1 if mixture.spherical else 1.7)


class _Fit(NamedTuple):
    """``weights`` are the particles' logarithms. ``moment`` is a weighted sample's second."""

    mixture: Mixture
    parts: Host
    weights: Host
    moment: float
    price: float


class _Fitter:
    def __init__(self, particles: Particles, guard: Mixture) -> None:
        self.z = particles.z
        self.squared, self.lengths = self.z * self.z, squares(self.z)
        self.weights = np.broadcast_to(particles.weights, self.lengths.shape)
        self.target = log_density(particles.logs, particles.masses) + np.log(self.weights)
        self.guard, self.cuts = log_ratio(guard, self.z), guard.cuts
        self.cut = np.zeros(len(self.z), bool) if self.cuts is None else ~np.isnan(self.cuts)

    def judged(self, mixture: Mixture) -> _Fit:
        ratio, parts = _shared(log_ratios(mixture, self.z))
        weights = self.target - np.maximum(ratio, self.guard)
        heavy = np.exp(np.minimum(weights, 600))
        # Each fitted number flatters the fit, and its error then adds as much again.
        numbers = (mixture.means != 0).sum() + (np.diff(mixture.scales) != 0).sum()
        moment = math.log(heavy.mean() + heavy.max() / _HEAVIEST + 1e-300)
        price = moment + math.log(cost(mixture)) + numbers * _KIN / 2 / len(ratio)
        return _Fit(mixture, parts, weights, math.exp(moment), price)

    def clusters(self, parts: Host) -> tuple[Host, Host, Host, Host]:
        """The share, count (cluster, 1), mean and variance of the particles in each cluster."""
        parts = parts[parts.sum(axis=1) > 0.5]
        counts = parts.sum(axis=1, keepdims=True)
        means = parts @ self.z.T / counts
        variances = np.maximum(parts @ self.squared.T / counts - means**2, 0)
        if self.cuts is not None:
            cuts = self.cuts[self.cut]
            below = parts @ (cuts > self.z[self.cut].T) / counts
            means[:, self.cut], variances[:, self.cut] = _shifts(cuts, below, counts / _KIN), 1
        shares = (parts @ self.weights) ** 0.8  # a little more for the small ones
        return shares / shares.sum(), counts, means, variances

    def refitted(self, parts: Host) -> Mixture:
        """A step of expectation-maximisation. What may be noise is left at a standard normal's.

        No scale is below 1, since the weights would then have heavy tails.
        """
        shares, counts, means, variances = self.clusters(parts)
        independent = np.maximum(counts / _KIN, 1)
        noise = np.maximum(variances, 1 / counts) / independent
        clear = (means**2 > 16 * noise) | self.cut
        # The others are shrunk together, as by James and Stein.
        faint = np.where(clear, 0, means**2).sum(axis=1, keepdims=True)
        expected = np.where(clear, 0, noise).sum(axis=1, keepdims=True)
        kept = np.where(faint > 2 * expected, 1 - expected / np.maximum(faint, 1e-300), 0)
        shrunk = np.where(clear, means, kept * means)
        wide = (variances > 1 + 5 * np.sqrt(2 / independent)) | self.cut
        others = np.maximum((~wide).sum(axis=1, keepdims=True), 1)
        pooled = np.where(wide, 0, variances).sum(axis=1, keepdims=True) / others
        pooled = np.where(pooled > 1 + 3 * np.sqrt(2 / independent / others), pooled, 1)
        return Mixture(shares, shrunk, np.sqrt(np.where(wide, variances, pooled)), self.cuts)

    def grown(self, fit: _Fit, count: int) -> Mixture:
        """With new components at the particles that weigh most."""
        weights, means, size = fit.weights, [], len(self.z)
        for _ in range(count - len(fit.mixture.shares)):
            worst = int(weights.round(6).argmax())
            z = self.z[:, worst]
            # A few coordinates that stand out are the mode, and otherwise all hold a part of it.
            standing = abs(z) > math.sqrt(2 * math.log(size)) + 1.5
            sparse = standing.any() and (z * z)[~standing].sum() < 1.5 * size - 3
            mean = z * (standing if sparse else max(1 - (size - 1) / self.lengths[worst], 0.2))
            ratio = mean @ self.z - mean @ mean / 2 - math.log(count)
            weights = np.minimum(weights, self.target - ratio)
            weights[worst] = -np.inf
            means.append(mean)
        new = centred(size, *[1.0] * len(means))._replace(means=np.array(means))
        return fit.mixture.blended(new, len(means) / count)

    def merged(self, fit: _Fit) -> Mixture:
        """With one component in place of those that overlap."""
        means = fit.mixture.means
        lengths = (means * means).sum(axis=1)
        first = (lengths[:, None] + lengths - 2 * means @ means.T < 6).argmax(axis=1)
        return self.refitted((first[first] == np.arange(len(means))[:, None]) @ fit.parts)

    def narrow(self, fit: _Fit) -> Mixture:
        """Each component beside a twin that is nearly as narrow as its particles."""
        nearest = fit.parts.argmax(axis=0) == np.arange(len(fit.parts))[:, None]
        shares, counts, means, variances = self.clusters(nearest * 1.0)
        scales = np.sqrt(variances * (1.2 + 8 * _KIN / counts))
        scales = np.where((scales < 0.9) & (counts > 8 * _KIN), np.maximum(scales, 1e-12), 1)
        twins = Mixture(shares, means, scales)
        return fit.mixture.blended(twins, 0.6)


def _shifts(cuts: Host, below: Host, counts: Host) -> Host:
    """The means that put about the shares `below` (cluster, coordinate) under the `cuts`.

    The shares are shrunk towards those of one common factor on all odds.
    """
    from scipy.special import ndtr, ndtri

    odds, factor = ndtr(cuts) / ndtr(-cuts), np.ones_like(counts)
    wanted = np.clip(below.mean(axis=1, keepdims=True), 1e-3, 1 - 1e-3)
    for _ in range(8):
        found = (common := 1 / (1 + 1 / (factor * odds))).mean(axis=1, keepdims=True)
        factor = factor * wanted / (1 - wanted) * (1 - found) / found
    noise = (np.maximum(common * (1 - common), below * (1 - below)) + 1 / counts) / counts
    excess = ((below - common) ** 2 / noise).mean(axis=1, keepdims=True)
    kept = np.where((below - common) ** 2 > 16 * noise, 1, np.maximum(1 - 1.5 / excess, 0))
    least = np.minimum(ndtr(-abs(cuts)), 0.03)  # no side gets much less than it had
    return cuts - ndtri(np.clip(common + kept * (below - common), least, 1 - least))


def fitted(particles: Particles, guard: Mixture) -> Mixture:
    """`guard` is what the mixture will be blended with, at its final shares."""
    fitter, (size, count) = _Fitter(particles, guard), particles.z.shape
    fit = best = fitter.judged(fitter.refitted(np.ones((1, count))))
    components, most = 1, min(_MOST_COMPONENTS, count // 8, max(4 * size, 16))
    moments = [fit.moment]
    while components < most and best.moment > _GOOD:
        components *= 2
        fit = fitter.judged(fitter.grown(fit, components))
        for _ in range(3):
            fit = fitter.judged(fitter.refitted(fit.parts))
        if fit.price < best.price:
            best = fit
        elif best.moment < _FAIR or (components >= 8 and fit.moment > 0.97 * moments[-2]):
            break
        moments.append(fit.moment)
    if len(best.mixture.shares) > 2:
        fit = fitter.judged(fitter.refitted(fitter.judged(fitter.merged(best)).parts))
        best = min(best, fit, key=lambda fit: fit.price)
    if not best.mixture.spherical:
        pooled = np.sqrt((best.mixture.scales**2).mean(axis=1, keepdims=True)).repeat(size, 1)
        fit = fitter.judged(best.mixture._replace(scales=pooled))
        best = min(best, fit, key=lambda fit: fit.price)
    twinned = fitter.judged(fitter.narrow(best))
    return twinned.mixture if twinned.moment < best.moment / 4 else best.mixture
