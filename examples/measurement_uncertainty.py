"""A measurement's estimate, standard uncertainty and shortest coverage interval.

The model is JCGM 101:2008's comparison loss in a power meter's calibration. Its output is far from
normal, and propagating first derivatives would give it no uncertainty at all.

Usage: python measurement_uncertainty.py [TRIALS]
"""

import sys

import mcxp


def comparison_loss(real, imaginary):
    return real**2 + imaginary**2


n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e8
inputs = {"real": mcxp.Normal(0, 0.005), "imaginary": mcxp.Normal(0, 0.005)}
result = mcxp.simulate(comparison_loss, inputs, n, histogram=True, rng=1)
low, high = result.histogram.shortest_interval(0.95)
print(f"estimate: {result.value:.4e}")
print(f"standard uncertainty: {result.sd:.4e}")
print(f"shortest 95% interval, from: {low:.4e}")
print(f"shortest 95% interval, to: {high:.4e}")
print(f"resolution there: {result.histogram.resolution(high):.1e}")
