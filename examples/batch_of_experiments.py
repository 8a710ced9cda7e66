"""Run 1,000 experiments at once, on a GPU if one works here, and count the intervals that hold π.

Usage: python batch_of_experiments.py [POINTS_EACH]
"""

import math
import sys

import mcxp

n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e6
result = mcxp.pi(n, replicates=1000, backend="auto", rng=1)
low, high = result.confidence_interval
print(f"backend: {result.backend}, {result.seconds:.2f} s")
print(f"spread of the estimates: {result.value.std(ddof=1):.2e}")
print(f"their standard error: {result.standard_error.mean():.2e}")
print(f"95% intervals that hold π: {((low <= math.pi) & (math.pi <= high)).mean():.1%}")
