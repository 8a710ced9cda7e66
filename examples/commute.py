"""How long is a commute with traffic, weather and a rare breakdown?

Usage: python commute.py [DAYS]
"""

import sys

import numpy as np

import mcxp


def commute(traffic, rain, breakdown, repair):
    minutes = (20 + traffic) * np.where(rain, 1.3, 1.0) + breakdown * repair
    return {"minutes": minutes, "late": minutes > 45}


inputs = {
    "traffic": mcxp.LogNormal(mean=10, sd=5),
    "rain": mcxp.Bernoulli(0.2),
    "breakdown": mcxp.Bernoulli(0.005),
    "repair": mcxp.Triangular(20, 45, 120),
}
n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e7
print(mcxp.simulate(commute, inputs, n, rng=1))

slow = mcxp.simulate(
    commute, inputs, n, statistic=lambda minutes: np.quantile(minutes, 0.95), rng=1
)
low, high = slow.confidence_interval
print(f"95th percentile: {slow.value:.1f} minutes ({low:.1f} to {high:.1f})")
