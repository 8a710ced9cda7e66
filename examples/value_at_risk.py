"""What might a portfolio lose in a bad month, and how much when it is worse still?

Usage: python value_at_risk.py [MONTHS]
"""

import sys

import numpy as np

import mcxp

holdings = np.array([5.0, 3.0, 2.0])  # millions, in two funds of shares and one of bonds
sd = np.array([0.06, 0.09, 0.02])
correlation = np.array([[1, 0.7, -0.2], [0.7, 1, -0.1], [-0.2, -0.1, 1]])


def loss(returns):
    return -np.expm1(returns) @ holdings


def risk(y):
    cutoff = np.quantile(y, 0.99)
    return {"99% value at risk": cutoff, "99% shortfall": y[y > cutoff].mean()}


n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e8
inputs = {"returns": mcxp.MultivariateNormal([0, 0, 0], np.outer(sd, sd) * correlation)}
for name, result in mcxp.simulate(loss, inputs, n, statistic=risk, rng=1).items():
    print(f"{name}: {result.value:.4f} ± {result.standard_error:.4f} million")
