"""Quantiles of the normal, t and beta distributions. Large samples need no import of SciPy."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from .._fusion import Host


def normal(p: float) -> float:
    return NormalDist().inv_cdf(p)


def critical(confidence_level: float) -> float:
    """z for a two-sided interval."""
    return -normal((1 - confidence_level) / 2)


def student(confidence_level: float, degrees: Host) -> Host:
    """t for a two-sided interval; from 200 degrees on, by Abramowitz and Stegun's 26.7.5."""
    z, v = critical(confidence_level), np.maximum(degrees, 1.0)
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    last = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    t = z + (terms[0] + (terms[1] + last / v) / v) / v
    if (v >= 200).all():
        return t
    from scipy.special import stdtrit

    return np.where(v < 200, -stdtrit(v, (1 - confidence_level) / 2), t)


def beta(a: Host, b: Host, p: float) -> Host:
    """The `p` quantile of Beta(a, b), for arrays of one shape."""
    # Cornish–Fisher, which is within 1e-5 standard deviations once both are large.
    z, n = normal(p), a + b
    sd = np.sqrt(a * b / (n + 1)) / n
    skew = 2 * (b - a) / (n + 2) * np.sqrt((n + 1) / (a * b))
    kurtosis = 6 * ((a - b) ** 2 * (n + 1) / (a * b) - (n + 2)) / ((n + 2) * (n + 3))
    shape = (z * z - 1) * skew / 6 + (z**3 - 3 * z) * kurtosis / 24
    x = np.array(a / n + sd * (z + shape - (2 * z**3 - 5 * z) * skew**2 / 36))
    if (small := np.minimum(a, b) < 1e4).any():
        x[small] = _checked_inverse(a[small], b[small], p)
    return x


def _checked_inverse(a: Host, b: Host, p: float) -> Host:
    """`betaincinv`, which some SciPy releases get wrong for large b, mended by bisection."""
    from scipy.special import betainc, betaincinv, expit

    x = betaincinv(a, b, p)
    if (wrong := ~(abs(betainc(a, b, x) - p) < 1e-6 * min(p, 1 - p))).any():
        low, step = np.full(wrong.sum(), -100.0), 200.0  # in log odds
        for _ in range(55):
            step /= 2
            low += step * (betainc(a[wrong], b[wrong], expit(low + step)) < p)
        x[wrong] = expit(low)
    return x


def clopper_pearson(hits: Host, n: Host, confidence_level: float) -> tuple[Host, Host]:
    """The exact interval for a probability, from arrays of one shape."""
    # Counts repeat between replicates, so each is worked out once. Real keys sort far faster.
    least = n.min()
    keys, which = np.unique(hits + 1j * n if n.max() > least else hits, return_inverse=True)
    hits, n = keys.real, np.maximum(keys.imag, least)
    tail, misses = (1 - confidence_level) / 2, n - hits
    low = beta(np.maximum(hits, 1), misses + 1, tail)
    high = beta(hits + 1, np.maximum(misses, 1), 1 - tail)
    return np.where(hits > 0, low, 0.0)[which], np.where(misses > 0, high, 1.0)[which]
