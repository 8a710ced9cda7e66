"""How often intervals hold the truth. Writes the tables in docs/planning.md and docs/bootstrap.md.

python bench/intervals.py [stopping] [bootstrap]
"""

import sys
import warnings

import numpy as np
import pages
from scipy import stats

import mcxp

SEEDS, TARGET = 2000, 0.935
QMCPY_MAX_N = 2**22  # it holds all its samples at once
z = stats.norm.ppf

#: The output as a function of one uniform, its mean, and the relative or absolute tolerance.
CASES = {
    "Normal": (lambda u: z(u), 0.0, {"atol": 0.005}),
    "Lognormal, σ = 2": (lambda u: np.exp(2 * z(u)), np.exp(2), {"rtol": 0.05}),
    "Pareto(2.5)": (lambda u: u**-0.4, 5 / 3, {"rtol": 0.01}),
    "Spike of 1,000, once in 5,000": (lambda u: u + 1000.0 * (u < 2e-4), 0.7, {"atol": 0.05}),
    "Payoff max(z − 3, 0)": (
        lambda u: np.maximum(z(u) - 3, 0),
        stats.norm.pdf(3) - 3 * stats.norm.sf(3),
        {"rtol": 0.2},
    ),
    "Probability 10⁻³": (lambda u: u < 1e-3, 1e-3, {"rtol": 0.2}),
    "Probability 10⁻⁶": (lambda u: u < 1e-6, 1e-6, {"rtol": 0.2}),
}
#: The same outputs from mcxp's own normals, which fuse.
FROM_NORMALS = {
    "Normal": lambda u: u,
    "Lognormal, σ = 2": lambda u: np.exp(2 * u),
    "Payoff max(z − 3, 0)": lambda u: np.maximum(u - 3, 0),
}


def qmcpy_holds(model, truth, tolerance, seed):
    import qmcpy

    points = qmcpy.Uniform(qmcpy.IIDStdUniform(1, seed=seed))
    problem = qmcpy.CustomFun(points, lambda u: 1.0 * model(u[..., 0]))
    bounds = {"abs_tol": tolerance.get("atol", 0), "rel_tol": tolerance.get("rtol", 0)}
    try:
        _, data = qmcpy.CubMCCLT(problem, alpha=0.05, n_limit=QMCPY_MAX_N, **bounds).integrate()
    except (ArithmeticError, ValueError, AssertionError):
        return False  # a pilot of zeros can leave it with no answer
    return bool(data.bound_low <= truth <= data.bound_high)


def stopping():
    rows = []
    for name, (model, truth, tolerance) in CASES.items():
        inputs = {"u": mcxp.Normal() if name in FROM_NORMALS else mcxp.Uniform()}
        ours = FROM_NORMALS.get(name, model)
        runs = [mcxp.simulate(ours, inputs, rng=seed, **tolerance) for seed in range(SEEDS)]
        low, high = np.array([run.confidence_interval for run in runs]).T
        held = np.mean((low <= truth) & (truth <= high))
        theirs = np.mean([qmcpy_holds(model, truth, tolerance, seed) for seed in range(SEEDS)])
        asked = ", ".join(f"`{key}={value}`" for key, value in tolerance.items())
        median = np.median([run.n for run in runs])
        missed = " (**below the target**)" * bool(held < TARGET)
        rows.append([name, asked, f"{median:,.0f}", f"{held:.1%}{missed}", f"{theirs:.1%}"])
        print(rows[-1], flush=True)
    cauchy = [
        mcxp.simulate(lambda x: x, {"x": stats.cauchy()}, atol=10, max_n=10**7, rng=seed).converged
        for seed in range(SEEDS)
    ]
    text = pages.table(["Output", "Tolerance", "Median n", "mcxp", "QMCPy's `CubMCCLT`"], rows)
    text += f"\n\nWith Cauchy outputs, `atol=10` and `max_n=10**7`, {sum(cauchy)} of {SEEDS:,} runs"
    pages.fill("planning.md", "coverage", f"{text} converged.")


DATA_SETS = 1000
#: The data's distribution, the statistic, its true value and the sample sizes.
SMALL_SAMPLES = {
    "Normal mean": ("normal", np.mean, 0, (8, 20, 200)),
    "Exponential mean": ("exponential", np.mean, 1, (8, 20)),
    "Lognormal mean": ("lognormal", np.mean, np.exp(0.5), (20, 50, 200)),
    "Normal sd": ("normal", lambda x: x.std(ddof=1), 1, (8, 20, 50)),
}


def bootstrap():
    methods, rows = ("percentile", "basic", "normal", "bc", "bca", "expanded"), []
    for name, (draw, statistic, truth, sizes) in SMALL_SAMPLES.items():
        for n in sizes:
            ends = []
            for seed in range(DATA_SETS):
                x = getattr(np.random.default_rng(seed), draw)(size=n)
                result = mcxp.bootstrap(x, statistic, n_resamples=999, rng=seed, workers=1)
                named = (result.interval(method=method) for method in methods)
                ends.append([result.confidence_interval, *named])
            low, high = np.transpose(ends)
            held = np.mean((low <= truth) & (truth <= high), axis=1)
            length = np.median((high - low)[0] / (high - low)[1 + methods.index("bca")])
            rows.append([name, str(n), *(f"{share:.1%}" for share in held), f"{length:.2f}"])
            print(rows[-1], flush=True)
    header = ["Statistic", "n", *(f"`{m}`" for m in ("auto", *methods)), "Length of `auto` / `bca`"]
    pages.fill("bootstrap.md", "coverage", pages.table(header, rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in (stopping, bootstrap):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
