"""Integrate exp(-|x|²) over the unit cube in 20 dimensions, where no grid would fit.

Usage: python integral.py [POINTS]
"""

import math
import sys

import numpy as np

import mcxp


def gaussian(x):
    return np.exp(-np.sum(x**2, axis=1))


d = 20
n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e8
result = mcxp.integrate(gaussian, np.zeros(d), np.ones(d), n, rng=1)
exact = (math.sqrt(math.pi) / 2 * math.erf(1)) ** d
print(result)
print(f"exact: {exact:.7f}")
print(f"standard errors away: {abs(result.value - exact) / result.standard_error:.1f}")
