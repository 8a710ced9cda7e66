"""Estimate π, and watch the error fall as 1/√n. Saves pi.png in the current folder.

Usage: python pi_convergence.py [POINTS]
"""

import math
import sys

import matplotlib.pyplot as plt

import mcxp

n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e9
result = mcxp.pi(n, rng=1)
print(result)
print(f"true error: {result.value - math.pi:+.1e}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
mcxp.plot.pi(result.n, rng=result.seed, ax=left)
mcxp.plot.convergence(result, ax=right)
right.axhline(math.pi, color="black", linestyle=":")
figure.savefig("pi.png")
