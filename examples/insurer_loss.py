"""What does an insurer pay in a year, when reinsurance takes each claim's excess over a retention?

Usage: python insurer_loss.py [YEARS]
"""

import sys

import numpy as np

import mcxp

inputs = {
    "rate": mcxp.Gamma(mean=20, sd=4),  # some years are riskier than others
    "retention": 5.0,
    "loss": mcxp.Compound(
        mcxp.Poisson("rate"),
        mcxp.LogNormal(mu=0, sigma=1),
        each=lambda claim, retention: np.minimum(claim, retention),
    ),
}
n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e7
yearly = lambda loss: loss

means = mcxp.simulate(yearly, inputs, n, sweep={"retention": [2, 5, 10]}, rng=1)
for retention, mean in zip(means.sweep["retention"], means.value, strict=True):
    print(f"Mean loss with a retention of {retention}: {mean:.3f}")

worst = mcxp.simulate(yearly, inputs, n, statistic=lambda loss: np.quantile(loss, 0.995), rng=1)
low, high = worst.confidence_interval
print(f"One year in 200, with a retention of 5: {worst.value:.2f} ({low:.2f} to {high:.2f})")
