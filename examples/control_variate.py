"""Price an Asian call with a control variate, written as a statistic.

The call on the geometric average has a known price, and moves almost as the arithmetic one does.

Usage: python control_variate.py [PATHS]
"""

import sys

import numpy as np
from scipy import stats

import mcxp

STEPS, RATE, VOLATILITY = 252, 0.05, 0.2
times = np.arange(1, STEPS + 1) / STEPS
drift = RATE - VOLATILITY**2 / 2


def payoffs(z):
    logs = drift * times + VOLATILITY * np.cumsum(z, axis=1) / STEPS**0.5
    averages = {"arithmetic": np.exp(logs).mean(axis=1), "geometric": np.exp(logs.mean(axis=1))}
    return {name: 100 * np.exp(-RATE) * np.maximum(x - 1, 0) for name, x in averages.items()}


# The geometric average is lognormal.
mu, sigma = drift * times.mean(), VOLATILITY * np.minimum.outer(times, times).mean() ** 0.5
above = np.exp(mu + sigma**2 / 2) * stats.norm.cdf(mu / sigma + sigma)
known = 100 * np.exp(-RATE) * (above - stats.norm.cdf(mu / sigma))


def prices(arithmetic, geometric):
    slope = np.cov(arithmetic, geometric)[0, 1] / geometric.var(ddof=1)
    plain = arithmetic.mean()
    return {"plain": plain, "with the control": plain - slope * (geometric.mean() - known)}


n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e6
results = mcxp.simulate(payoffs, {"z": mcxp.Normal(shape=STEPS)}, n, statistic=prices, rng=1)
for name, result in results.items():
    print(f"{name}: {result.value:.4f} ± {result.standard_error:.4f}")
print(f"times fewer samples: {(results['plain'].sd / results['with the control'].sd) ** 2:.0f}")
