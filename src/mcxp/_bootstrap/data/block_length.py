"""A block length from the data: Politis and White (2004), as corrected with Patton (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._fusion import Array


def optimal(x: Array, stationary: bool) -> float:
    """The length that minimises the squared error of the mean's estimated variance."""
    n, x = len(x), x - x.mean()
    if not x.any():
        return 0.0
    x /= abs(x).max()
    run = max(5, int(math.log10(n)))
    most = min(math.ceil(math.sqrt(n)) + run, n - 1)
    spectrum = np.fft.rfft(x, size := 1 << (n + most).bit_length())
    covariances = np.fft.irfft(abs(spectrum) ** 2, size)[: most + 1]

    # The bandwidth is twice the lag from which a run of correlations is negligible.
    # As in the package arch, each is scaled by the two stretches that overlap at the next lag.
    early, late = (x @ x - np.cumsum(end[: most + 1] ** 2) for end in (x[::-1], x))
    negligible = covariances**2 < 4 * math.log10(n) / n * early * late
    first = next((k for k in range(1, most - run + 1) if negligible[k : k + run].all()), most)
    lags = np.arange(1, (bandwidth := min(2 * first, most)) + 1)
    tapered = np.minimum(2 * (1 - lags / bandwidth), 1) * covariances[lags]  # a flat-top window
    moment, variance = 2 * (lags * tapered).sum(), covariances[0] + 2 * tapered.sum()

    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    spread = (2 if stationary else 4 / 3) * variance**2
    return float(min((2 * moment**2 * n / spread) ** (1 / 3), longest)) if spread else longest


def for_columns(columns: Sequence[Array], stationary: bool) -> int:
    """The longest that any column of numbers needs, rounded up."""
    series = (x for c in columns if c.dtype.kind in "biuf" for x in c.reshape(len(c), -1).T)
    return max([1, *(math.ceil(optimal(x.astype(float), stationary)) for x in series)])
