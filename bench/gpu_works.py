"""A work for every kind of kernel. The CUDA checks, the dry run and the GPU command take them all.

To add a kind of kernel, add a line to `WORKS`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats

import mcxp

STEPS, STRIKES = 252, np.linspace(80, 120, 100)
Z = {"z": mcxp.Normal()}
REJECTED = {"a": mcxp.Gamma(k=2, scale=1), "b": mcxp.Beta(2, 3), "c": mcxp.StudentT(5)}
DEPENDENT = {"rate": mcxp.Uniform(5, 50), "a": mcxp.Poisson("rate"), "b": mcxp.Binomial("a", 0.3)}
MARGINALS = {"a": mcxp.Weibull(2, 1), "b": mcxp.Uniform()}
GAME = mcxp.Process(
    step=lambda money, coin: {"money": money + 2 * coin - 1},
    start={"money": 10},
    draws={"coin": mcxp.Bernoulli(0.5)},
    until=lambda money: (money == 0) | (money == 30),
    steps=10**6,
)


class Work(NamedTuple):
    """``run(n, rng=, backend=)`` returns one result. The dry run plans it at each of `sizes`."""

    run: Callable
    sizes: tuple[int, ...] = (10**6,)
    checked_at: int = 2003  # the n at which it is compared with NumPy


def call(z, strike=100, xp=np):
    return xp.maximum(100 * xp.exp(0.03 + 0.2 * z) - strike, 0)


def asian(z, xp=np):
    path = xp.exp(xp.cumsum(0.03 / STEPS + 0.2 / STEPS**0.5 * z, axis=1))
    return xp.maximum(100 * path.mean(axis=1) - 100, 0)


def stepped(z):
    level = np.zeros(len(z))
    for k in range(STEPS):
        level = np.maximum(level + z[:, k] - 0.1, 0)
    return level


def peak(x):
    return np.exp(-100 * ((x - 0.5) ** 2).sum(axis=1))


def model(function, inputs, **options):
    return functools.partial(mcxp.simulate, function, inputs, **options)


@functools.cache
def data(rows):
    x = np.random.default_rng(0).normal(size=rows)
    return x / x.std()


def bootstrap(n, **options):
    """Of the mean of n rows. The checks take few resamples."""
    return mcxp.bootstrap(data(n), n_resamples=9999 if n >= 10**5 else 199, **options)


def resampled(statistic, **fixed):
    return lambda n, **options: mcxp.bootstrap(
        np.exp(data(n)), statistic, n_resamples=999 if n >= 10**5 else 39, **fixed, **options
    )


WORKS = {
    "pi": Work(mcxp.pi, (10**6, 10**8)),
    "call": Work(model(lambda z: call(z), Z), (10**6, 10**8)),
    "path": Work(model(lambda z: asian(z), {"z": mcxp.Normal(shape=STEPS)})),
    "sweep": Work(model(lambda z, k: call(z, k), Z, sweep={"k": STRIKES}), (10**6, 10**7)),
    "bootstrap": Work(bootstrap, checked_at=20_011),
    "ranks": Work(resampled(mcxp.statistics.gini, method="basic"), (10**5,), checked_at=4201),
    "studentized": Work(resampled(np.mean, method="studentized"), checked_at=4201),
    "stationary": Work(resampled(np.mean, block_length=100, blocks="stationary"), checked_at=4201),
    "wide input": Work(
        model(lambda z: (z * z[:, ::-1]).mean(axis=1), {"z": mcxp.Normal(shape=4000)}),
        (10**5,),
        checked_at=41,
    ),
    "wide output": Work(model(lambda z: np.cumsum(z, axis=1), {"z": mcxp.Normal(shape=100)})),
    "table": Work(model(lambda x: x, {"x": scipy.stats.gumbel_r()})),
    "ndtri": Work(model(lambda u: scipy.special.ndtri(u), {"u": mcxp.Uniform()})),
    "rolled loop": Work(model(stepped, {"z": mcxp.Normal(shape=STEPS)}), checked_at=203),
    "process": Work(model(lambda game: game["money"] == 30, {"game": GAME})),
    "compound": Work(model(lambda x: x, {"x": mcxp.Compound(mcxp.Poisson(20), mcxp.Uniform())})),
    "rejection": Work(model(lambda a, b, c: a + b + np.tanh(c), REJECTED)),
    "counts": Work(model(lambda a, b: a + b, DEPENDENT)),
    "copula": Work(model(lambda a, b: a * b, mcxp.correlated(MARGINALS, 0.6, df=5))),
    "permutation": Work(model(lambda p: p[:, 0] * p[:, 9], {"p": mcxp.Permutation(range(52))})),
    "histogram": Work(model(lambda z: call(z), Z, histogram=True)),
    "quantile": Work(model(lambda z: call(z), Z, statistic=lambda y: np.quantile(y, 0.9))),
    "sobol": Work(
        model(lambda z: np.tanh(z.sum(axis=1)) ** 2, {"z": mcxp.Normal(shape=8)}, method="sobol"),
        (2**20,),
        checked_at=2**12,
    ),
    "importance": Work(
        model(lambda z: z.max(axis=1) > 5, {"z": mcxp.Normal(shape=4)}, method="importance"),
        checked_at=2**18,
    ),
    "vegas": Work(
        functools.partial(mcxp.integrate, peak, [0] * 3, [1] * 3, method="vegas"),
        (2**20,),
        checked_at=2**18,
    ),
}
