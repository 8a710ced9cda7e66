"""Statistics of a model's outputs, histograms and Sobol's indices."""

import numpy as np
from harness import Race, row
from scipy import stats

import mcxp

GROUP = "Statistics of a run"
Z = {"z": mcxp.Normal()}
PAIR = Z | {"w": mcxp.Normal()}


def loss(z):
    return np.exp(z)


def pair(z, w):
    return {"a": np.exp(z / 4), "b": np.exp((z + w) / 4)}


def risk(y):
    point = np.quantile(y, 0.999)
    return np.stack([point, y[y > point].mean()])


def against_means(model, inputs, n, **options):
    """The target is a share of the means' speed."""
    return Race(
        n,
        lambda n: mcxp.simulate(model, inputs, n, rng=1, **options),
        {"mcxp's mean": lambda n: mcxp.simulate(model, inputs, n, rng=1)},
        compare=False,
    )


@row(GROUP, "99.9% point and shortfall, n = 10⁹", 1 / 1.5)
def far_tail():
    return against_means(loss, Z, 10**9, statistic=risk)


@row(GROUP, "99.9% point and shortfall, n = 10⁸", 10)
def far_tail_against_numpy():
    def numpy(n):
        y = np.random.Generator(np.random.SFC64(1)).standard_normal(n)
        return risk(np.exp(y, out=y))

    ours = lambda n: mcxp.simulate(loss, Z, n, statistic=risk, rng=1)
    return Race(10**8, ours, {"NumPy with np.quantile": numpy})


@row(GROUP, "Ratio, n = 3·10⁸", 1 / 1.3)
def ratio():
    return against_means(pair, PAIR, 3 * 10**8, statistic=lambda a, b: a.mean() / b.mean())


@row(GROUP, "Correlation of outputs, n = 3·10⁸", 1 / 1.3)
def correlation():
    return against_means(pair, PAIR, 3 * 10**8, statistic=lambda a, b: np.corrcoef(a, b)[0, 1])


@row(GROUP, "Histogram, n = 10⁹", 1 / 2)
def histogram():
    return against_means(loss, Z, 10**9, histogram=True)


@row(GROUP, "Ishigami's indices, n = 2²⁰", 10)
def indices():
    from SALib.analyze import sobol as analysis
    from SALib.sample import sobol as design

    def ishigami(x, y, z):
        return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)

    def ours(n):
        inputs = dict.fromkeys("xyz", mcxp.Uniform(-np.pi, np.pi))
        return mcxp.sensitivity(ishigami, inputs, n, rng=1).first["x"]

    def scipy(n):
        n, sides = 1 << (n.bit_length() - 1), [stats.uniform(-np.pi, 2 * np.pi)] * 3
        return stats.sobol_indices(func=lambda x: ishigami(*x), n=n, dists=sides).first_order[0]

    def salib(n):
        problem = {"num_vars": 3, "names": [*"xyz"], "bounds": [[-np.pi, np.pi]] * 3}
        y = ishigami(*design.sample(problem, n, calc_second_order=False).T)
        return analysis.analyze(problem, y, calc_second_order=False, num_resamples=2)["S1"][0]

    return Race(2**20, ours, {"scipy.stats.sobol_indices": scipy, "SALib": salib})
