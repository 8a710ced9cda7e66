"""How long does a product last, given its build quality and the temperature it runs at?

Usage: python product_lifetime.py [UNITS]
"""

import sys

import mcxp


def lifetime(quality, temperature, wear):
    # Every 10 °C above 25 °C halves the life, and wear-out follows a Weibull law of shape 3.
    years = 8 * quality * 0.5 ** ((temperature - 25) / 10) * wear ** (1 / 3)
    return {"years": years, "fails in warranty": years < 2}


inputs = {
    "quality": mcxp.Triangular(0.7, 1.0, 1.2),
    "temperature": mcxp.Normal(30, 5),
    "wear": mcxp.Exponential(mean=1),
}
n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e7
result = mcxp.simulate(lifetime, inputs, n, rng=1)
print(result)
print(f"mean life: {result['years'].value:.1f} years")
print(f"warranty claims: {result['fails in warranty'].value:.1%}")
