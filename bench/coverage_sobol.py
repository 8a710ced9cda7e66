"""How often runs on Sobol points hold the truth. Writes the table in docs/sobol.md.

python bench/coverage_sobol.py [part of a case's name ...]
"""

import sys
import warnings

import numpy as np
import pages
from scipy import stats
from sobol_cases import ASIAN, CALL, KEISTER, PEERS, Case, exp_of_mean, gaussian

SEEDS, PEER_SEEDS, TARGET = 1000, 100, 0.935
PEER_MAX_N = 2**21  # QMCPy holds all its points at once


def of_one(function, truth, normal=False):
    return Case(lambda x: function(x[..., 0]), 1, truth, normal)


#: Each case with its absolute tolerance.
CASES = {
    "Lognormal, σ = 2": (of_one(lambda z: np.exp(2 * z), np.exp(2), True), 0.05),
    "Pareto(2.5)": (of_one(lambda u: u**-0.4, 5 / 3), 2e-3),
    "max(Z − 3, 0)": (
        of_one(lambda z: np.maximum(z - 3, 0), stats.norm.pdf(3) - 3 * stats.norm.sf(3), True),
        1e-5,
    ),
    "P(U < 0.250001)": (of_one(lambda u: u < 0.250001, 0.250001), 3e-6),
    "P(U < 10⁻⁴)": (of_one(lambda u: u < 1e-4, 1e-4), 1e-5),
    "U + 1000·(V < 1/5000)": (Case(lambda x: x[..., 0] + 1000 * (x[..., 1] < 2e-4), 2, 0.7), 0.02),
    "π": (Case(lambda x: 4 * ((x * x).sum(axis=-1) < 1), 2, np.pi), 5e-4),
    "European call": (CALL, 3e-4),
    "exp(mean of x), d = 5": (exp_of_mean(5), 3e-7),
    "exp(−‖x‖²), d = 4": (gaussian(4), 1e-6),
    "Keister, d = 9": (KEISTER, 0.02),
    "Asian call, 252 steps": (ASIAN, 3e-3),
}


def ours(case, atol):
    runs = [case.ours(atol, seed, workers=1) for seed in range(SEEDS)]
    runs = [run for run in runs if run.converged]
    low, high = np.array([run.confidence_interval for run in runs]).T
    held = np.mean((low <= case.truth) & (case.truth <= high))
    missed = " (**below the target**)" * bool(held < TARGET)
    some = f" of {len(runs):,}" * (len(runs) < SEEDS)
    return [f"{np.median([run.n for run in runs]):,.0f}", f"{held:.1%}{some}{missed}"]


def theirs(peer, case, atol):
    """Among the runs that claim to have met the tolerance."""
    seeds = PEER_SEEDS // 5 if case.path else PEER_SEEDS  # a path takes them ten times as long
    value, half, _ = np.array([peer(case, atol, seed, PEER_MAX_N) for seed in range(seeds)]).T
    held = (abs(value - case.truth) <= half)[half <= atol]
    some = f" of {len(held)}" * (len(held) < PEER_SEEDS)
    return f"{held.mean():.0%}{some}" if len(held) else "none converged"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    for name, (case, atol) in CASES.items():
        if len(sys.argv) == 1 or any(part in name for part in sys.argv[1:]):
            peers = [theirs(peer, case, atol) for peer in PEERS.values()]
            rows.append([name, f"{atol:g}", *ours(case, atol), *peers])
            print(rows[-1], flush=True)
    if len(rows) == len(CASES):
        header = ["Output", "`atol`", "Median n", "mcxp", *PEERS]
        pages.fill("sobol.md", "coverage", pages.table(header, rows))
