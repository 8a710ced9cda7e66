"""Time to a 95% half-width with Sobol points, pilots included, and the cost of one such point.

A race's size is one over the tolerance.
"""

from functools import cache

import numpy as np
from harness import Race, row
from sobol_cases import ASIAN, CALL, KEISTER, PEERS, exp_of_mean, gaussian, qmc_quad

import mcxp

#: But for the path, QMCPy's rule for one net takes several times as long as these.
REPLICATED = ("qmc_quad", "QMCPy CubQMCRepStudentT")


def to_tolerance(case, atol, peers=REPLICATED, parts=None):
    @cache
    def enough(size):
        return sorted(qmc_quad(case, 1 / size, seed)[2] for seed in range(5))[2] // 8

    def peer(name):
        if name == "qmc_quad":  # it has no stopping rule, so it is told the n that it usually needs
            return lambda size: qmc_quad(case, np.inf, 1, first=enough(size))[0]
        return lambda size: PEERS[name](case, 1 / size, 1)[0]

    functions = {name: peer(name) for name in peers}
    return Race(round(1 / atol), lambda size: case.ours(1 / size, 1), functions, parts or {})


for _name, *_work in [
    ("exp(−‖x‖²), d = 4, to 10⁻⁸", gaussian(4), 1e-8),
    ("exp(mean of x), d = 5, to 3·10⁻¹⁰", exp_of_mean(5), 3e-10),
    ("exp(−‖x‖²), d = 8, to 3·10⁻⁷", gaussian(8), 3e-7),
    ("exp(mean of x), d = 10, to 10⁻⁸", exp_of_mean(10), 1e-8),
    ("European call to 10⁻⁵", CALL, 1e-5),
    ("Keister, d = 9, to 0.002", KEISTER, 2e-3),
]:
    row("Sobol", _name, 3)(lambda work=_work: to_tolerance(*work))


@row("Sobol", "Asian call, 252 steps, to 10⁻⁴", 20)
def _():
    """QMCPy's soonest rule, on principal components. Its time grows at least as 1 / tolerance."""
    return to_tolerance(ASIAN, 1e-4, ["QMCPy CubQMCNetG"], {"QMCPy CubQMCNetG": 1 / 8})


def against_mc(n, run):
    return Race(
        n,
        lambda n: run(n, method="sobol", rng=1),
        {'mcxp, method="mc"': lambda n: run(n, rng=1).value},
        compare=False,
    )


def _simulated(case, **options):
    inputs = {"x": (mcxp.Normal if case.normal else mcxp.Uniform)(shape=case.size)}
    return lambda n, **run: mcxp.simulate(case.function, inputs, n, **options, **run)


for _name, _n, _run in [
    ("π", 2**28, mcxp.pi),
    ("exp(mean of x), d = 5", 2**26, _simulated(exp_of_mean(5))),
    ("European call", 2**27, _simulated(CALL)),
    ("European call, float32", 2**27, _simulated(CALL, dtype=np.float32)),
    ("Keister, d = 9", 2**24, _simulated(KEISTER)),
    ("Asian call, 252 steps", 2**20, _simulated(ASIAN)),
]:
    row("Sobol", f"Cost of a Sobol point: {_name}", 0.5)(lambda n=_n, run=_run: against_mc(n, run))
