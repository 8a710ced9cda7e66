"""How much should an online seller stock, when demand is uncertain?

Usage: python seller_stock.py [SEASONS]
"""

import sys

import numpy as np

import mcxp


def profit(demand, stock):
    return 100 * np.minimum(demand, stock) - 30 * stock


n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e7
inputs = {"demand": mcxp.LogNormal(mean=50, sd=20)}

# Every level of stock meets the same demands, so neighbours compare far better than their
# separate intervals suggest.
result = mcxp.simulate(profit, inputs, n, sweep={"stock": range(20, 100)}, rng=1)
best = result.value.argmax()
print(f"best stock: {result.sweep['stock'][best]}")
print(f"expected profit: {result.value[best]:.1f} ± {result.standard_error[best]:.1f}")
