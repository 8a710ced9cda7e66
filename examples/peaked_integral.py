"""The evidence of a Bayesian model: a narrow likelihood, averaged over a wide flat prior.

Usage: python peaked_integral.py [RTOL]
"""

import sys

import numpy as np

import mcxp

measured = np.array([1.2, -0.7, 3.1, 0.4, -2.5, 1.9])
errors = np.array([0.3, 0.2, 0.5, 0.25, 0.4, 0.3])
low, high = np.full(6, -10.0), np.full(6, 10.0)


def posterior(x):
    likelihood = np.exp(-0.5 * (((x - measured) / errors) ** 2).sum(axis=1))
    return likelihood / np.prod(high - low)


rtol = float(sys.argv[1]) if len(sys.argv) > 1 else 1e-4
result = mcxp.integrate(posterior, low, high, rtol=rtol, method="vegas", rng=1)
print(result)
print(f"evidence: {result.value:.6e}")
print(f"exact: {np.prod(np.sqrt(2 * np.pi) * errors / (high - low)):.6e}")
