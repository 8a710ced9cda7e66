"""Dependent inputs, copulas and work of random length."""

import math

import numpy as np
from harness import THREADS, Race, row
from peers import chunked, numba_loop
from scipy import special, stats

import mcxp


def simulate(model, inputs):
    return lambda n: mcxp.simulate(model, inputs, n, rng=1)


@row("Inputs", "Compound Poisson(20) of lognormals", 2.5, "Numba")
def _():
    def one(g):
        total = 0.0
        for _ in range(g.poisson(20.0)):
            total += math.exp(g.standard_normal())
        return total

    inputs = {"loss": mcxp.Compound(mcxp.Poisson(20), mcxp.LogNormal(mu=0, sigma=1))}
    ours = simulate(lambda loss: loss, inputs)
    return Race(4 * 10**6, ours, {"Numba": numba_loop(one)}, {"Numba": 0.4})


@row("Inputs", "Poisson with a gamma mean", 2.5, "Numba")
def _():
    inputs = {"rate": mcxp.Gamma(mean=20, sd=4), "claims": mcxp.Poisson("rate")}
    peers = {"Numba": numba_loop(lambda g: g.poisson(g.gamma(25.0, 0.8)))}
    return Race(2 * 10**7, simulate(lambda claims: claims, inputs), peers, {"Numba": 0.4})


def gamblers_ruin(p):
    def one(g):
        money = 10
        while money != 0 and money != 30:
            money += 2 * (g.random() < p) - 1
        return money == 30

    game = mcxp.Process(
        step=lambda money, coin: {"money": money + 2 * coin - 1},
        start={"money": 10},
        draws={"coin": mcxp.Bernoulli(p)},
        until=lambda money: (money == 0) | (money == 30),
        steps=10**6,
    )
    ours = simulate(lambda game: game["money"] == 30, {"game": game})
    return Race(3 * 10**6, ours, {"Numba": numba_loop(one)}, {"Numba": 0.4})


row("Inputs", "Gambler's ruin", 1.5, "Numba")(lambda: gamblers_ruin(0.5))
row("Inputs", "Gambler's ruin at roulette's odds")(lambda: gamblers_ruin(18 / 37))


def ten_marginals():
    """Each as SciPy and OpenTURNS spell it."""
    import openturns as ot

    return [
        (stats.gamma(2.5), ot.Gamma(2.5, 1.0)),
        (stats.gamma(9.0, scale=0.5), ot.Gamma(9.0, 2.0)),
        (stats.beta(2, 5), ot.Beta(2.0, 5.0, 0.0, 1.0)),
        (stats.weibull_min(2), ot.WeibullMin(1.0, 2.0)),
        (stats.weibull_min(1.2, scale=3), ot.WeibullMin(3.0, 1.2)),
        (stats.gumbel_r(), ot.Gumbel(1.0, 0.0)),
        (stats.lognorm(0.5), ot.LogNormal(0.0, 0.5)),
        (stats.t(5), ot.Student(5.0)),
        (stats.triang(0.25, 0, 4), ot.Triangular(0.0, 1.0, 4.0)),
        (stats.expon(), ot.Exponential(1.0)),
    ]


def copula(df):
    import openturns as ot

    ot.TBB.SetThreadsNumber(THREADS)
    marginals, theirs = zip(*ten_marginals(), strict=True)
    corr = 0.5 + 0.5 * np.eye(10)
    root, matrix = np.linalg.cholesky(corr), ot.CorrelationMatrix(corr)
    joined = ot.NormalCopula(matrix) if df is None else ot.StudentCopula(df, matrix)
    joint = ot.JointDistribution(list(theirs), joined)

    def draw(g, n):
        z = root @ g.standard_normal((10, n))
        u = special.stdtr(df, z * np.sqrt(df / g.chisquare(df, n))) if df else special.ndtr(z)
        return {f"x{k}": d.ppf(u[k]) for k, d in enumerate(marginals)}

    total = lambda **x: sum(x.values())
    inputs = mcxp.correlated({f"x{k}": d for k, d in enumerate(marginals)}, corr, df=df)
    peers = {
        "chunked NumPy": chunked(total, draw),
        "OpenTURNS": lambda n: sum(joint.getSample(n).computeMean()),
    }
    parts = {"chunked NumPy": 0.04, "OpenTURNS": 0.004}
    return Race(4 * 10**6, simulate(total, inputs), peers, parts)


row("Inputs", "Ten marginals under a Gaussian copula", 10)(lambda: copula(None))
row("Inputs", "Ten marginals under a t copula", 10)(lambda: copula(4.0))
