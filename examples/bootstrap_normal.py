"""A 68% bootstrap interval for the mean of 100 normal values is about ±σ/√n.

Usage: python bootstrap_normal.py [RESAMPLES]
"""

import sys

import numpy as np

import mcxp

resamples = float(sys.argv[1]) if len(sys.argv) > 1 else 1e5
sigma, n = 15, 100
x = np.random.default_rng(0).normal(100, sigma, n)

result = mcxp.bootstrap(x, np.mean, n_resamples=resamples, confidence_level=0.68, rng=1)
low, high = result.confidence_interval
print(result)
print(f"half-width: {(high - low) / 2:.2f}")
print(f"s/√n: {x.std(ddof=1) / np.sqrt(n):.2f}")
print(f"σ/√n: {sigma / np.sqrt(n):.2f}")
