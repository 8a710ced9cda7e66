"""How often a statistic's interval holds the truth. Writes the table in docs/statistics.md.

python bench/coverage_statistics.py [SEEDS]
"""

import sys
import warnings

import numpy as np
import pages
from scipy import stats

import mcxp

Z = {"z": mcxp.Normal()}
TAIL = stats.norm.ppf(0.99)


def simulated(model, statistic, inputs=Z, **tolerance):
    return lambda seed: mcxp.simulate(model, inputs, statistic=statistic, rng=seed, **tolerance)


def lognormal(z):
    return np.exp(z)


def shortfall(y):
    return y[y > np.quantile(y, 0.99)].mean()


def index_near_zero(seed):
    def ishigami(x, y, z):
        return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)

    inputs = dict.fromkeys("xyz", mcxp.Uniform(-np.pi, np.pi))
    return mcxp.sensitivity(ishigami, inputs, atol=0.007, rng=seed).first["z"]


#: A run for a seed, and the truth.
CASES = {
    "A ratio of means": (
        simulated(
            lambda z: {"a": np.exp(z), "b": 2 + z}, lambda a, b: a.mean() / b.mean(), rtol=3e-3
        ),
        np.exp(0.5) / 2,
    ),
    "Lognormal's sd": (simulated(lognormal, np.std, rtol=0.02), np.sqrt(np.e**2 - np.e)),
    "Mean of z given z > 3.5": (
        simulated(lambda z: z, lambda y: y[y > 3.5].mean(), rtol=5e-3),
        stats.norm.pdf(3.5) / stats.norm.sf(3.5),
    ),
    "Lognormal's median": (simulated(lognormal, np.median, rtol=4e-3), 1.0),
    "Lognormal's 99.9% point": (
        simulated(lognormal, lambda y: np.quantile(y, 0.999), rtol=0.02),
        np.exp(stats.norm.ppf(0.999)),
    ),
    "Lognormal's 99% shortfall": (
        simulated(lognormal, shortfall, rtol=0.01),
        np.exp(0.5) * stats.norm.sf(TAIL - 1) / 0.01,
    ),
    "Poisson(3)'s 91.55% point": (
        simulated(lambda k: k, lambda y: np.quantile(y, 0.9155), {"k": stats.poisson(3)}, atol=0.1),
        5,
    ),
    "A Sobol index of zero": (index_near_zero, 0.0),
}


def main(seeds):
    rows = []
    for name, (run, truth) in CASES.items():
        runs = [run(seed) for seed in range(seeds)]
        low, high = np.array([one.confidence_interval for one in runs if one.converged]).T
        held = np.mean((low <= truth) & (truth <= high))
        rows.append([name, f"{np.median([one.n for one in runs]):,.0f}", len(low), f"{held:.1%}"])
        print(*rows[-1], flush=True)
    header = ["Statistic", "Median n", "Converged runs", "Coverage"]
    pages.fill("statistics.md", "coverage", pages.table(header, rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
