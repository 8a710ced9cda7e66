"""A mast fails about four times in a billion years, in either of two ways.

Usage: python rare_failure.py [RTOL]
"""

import sys

from scipy import stats

import mcxp

inputs = {
    "wind": mcxp.LogNormal(mu=3.0, sigma=0.2),  # the year's strongest gust, in m/s
    "steel": mcxp.LogNormal(mu=8.5, sigma=0.1),  # the squared speed that each part withstands
    "footing": mcxp.LogNormal(mu=8.9, sigma=0.3),
}


def fails(wind, steel, footing):
    return (wind**2 > steel) | (wind**2 > footing)


rtol = float(sys.argv[1]) if len(sys.argv) > 1 else 0.01
result = mcxp.simulate(fails, inputs, rtol=rtol, method="importance", rng=1)
print(result)
print(f"probability: {result.value:.4e}")
print(f"plain samples for the same error: {1.96**2 / rtol**2 / result.value:.1e}")
# The logarithms are normal, so each way alone has a closed form. Their sum is an upper bound.
print(f"steel alone: {stats.norm.sf(2.5 / (0.4**2 + 0.1**2) ** 0.5):.4e}")
print(f"footing alone: {stats.norm.sf(2.9 / (0.4**2 + 0.3**2) ** 0.5):.4e}")
