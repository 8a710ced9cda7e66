"""π, standard models, distributions and the other Monte Carlo calls."""

import math

import numpy as np
from harness import THREADS, Race, on_threads, row
from numba.np.random.generator_core import next_uint64
from peers import chunked, classic, jax_jit, numba_loop
from scipy import stats

import mcxp

Z = {"z": mcxp.Normal()}
SLOW = {"classic NumPy": 0.05, "chunked NumPy": 0.2, "jax.jit": 0.1, "Numba": 0.5}


def simulate(model, inputs, **options):
    return lambda n: mcxp.simulate(model, inputs, n, rng=1, **options)


def call(z, xp=np):
    return xp.maximum(100 * xp.exp(0.03 + 0.2 * z) - 100, 0)


def draw_z(g, n):
    return {"z": g.standard_normal(n)}


def numba_call():
    return numba_loop(lambda g: max(100 * math.exp(0.03 + 0.2 * g.standard_normal()) - 100, 0.0))


def jax_call():
    return jax_jit(lambda jax, key, n: call(jax.random.normal(key, (n,)), jax.numpy))


def pi_hit(g):
    """Two coordinates from one 64-bit word."""
    word = next_uint64(g.bit_generator)
    x, y = np.int64(word >> np.uint64(33)), np.int64(word & np.uint64(2**31 - 1))
    return x * x + y * y < 2**62


def pi_peers(*names):
    hit, draw = lambda x, y: x * x + y * y < 1, lambda g, n: {"x": g.random(n), "y": g.random(n)}
    make = {
        "classic NumPy": lambda: classic(hit, draw),
        "chunked NumPy": lambda: chunked(hit, draw),
        "jax.jit": lambda: jax_jit(lambda jax, key, n: hit(*jax.random.uniform(key, (2, n)))),
        "Numba": lambda: numba_loop(pi_hit),
    }
    shares = {name: make[name]() for name in names or make}
    return {name: lambda n, share=share: 4 * share(n) for name, share in shares.items()}


@row("Models", "π, n = 10⁹", 5, "Numba")
def _():
    return Race(10**9, lambda n: mcxp.pi(n, rng=1), pi_peers(), {k: v / 3 for k, v in SLOW.items()})


@row("Ceiling", "π against the bare generator", 0.85)
def _():
    from mcxp._backends import HOST
    from mcxp._fusion import I64, Program, kernel
    from mcxp._random.stream import Stream

    a, b, c, d = Stream(1, "bare").words()  # one addition for each word keeps them all alive
    loaded = HOST.load(Program.of([kernel.total(((a ^ b) ^ (c ^ d)).astype(I64))], 2**20))

    def work(_, n):  # two points for each block
        return loaded.sums(np.tile([2**20, 0, 0], (max(n >> 21, 1), 1))).size

    return Race(
        2**30,
        lambda n: mcxp.pi(n, rng=1),
        {"mcxp's bare Philox": lambda n: on_threads(work, n)},
        compare=False,
    )


@row("Models", "European call, n = 2·10⁸", 6, "Numba")
def _():
    peers = {"classic NumPy": classic(call, draw_z), "chunked NumPy": chunked(call, draw_z)}
    return Race(
        2 * 10**8, simulate(call, Z), peers | {"jax.jit": jax_call(), "Numba": numba_call()}, SLOW
    )


@row("Models", "European call, float32")
def _():
    peers = {"chunked NumPy": chunked(call, lambda g, n: {"z": g.standard_normal(n, np.float32)})}
    return Race(2 * 10**8, simulate(call, Z, dtype="float32"), peers, SLOW)


@row("JAX", "π on JAX's CPU", 1.5)
def _():
    return Race(
        2**27, lambda n: mcxp.pi(n, rng=1, backend="jax"), pi_peers("jax.jit"), {"jax.jit": 0.25}
    )


@row("JAX", "European call on JAX's CPU", 1.5)
def _():
    return Race(2**25, simulate(call, Z, backend="jax"), {"jax.jit": jax_call()})


@row("Models", "Four-branch system", 3)
def _():
    def model(x, y, xp=np):
        bowl, along = 3 + 0.1 * (x - y) ** 2, (x + y) / 2**0.5
        first, second = (
            xp.minimum(bowl - along, bowl + along),
            xp.minimum(x - y, y - x) + 7 / 2**0.5,
        )
        return xp.minimum(first, second) < 0

    def one(g):
        x, y = g.standard_normal(), g.standard_normal()
        bowl, along = 3 + 0.1 * (x - y) ** 2, (x + y) / 2**0.5
        return min(bowl - along, bowl + along, x - y + 7 / 2**0.5, y - x + 7 / 2**0.5) < 0

    peers = {
        "chunked NumPy": chunked(
            model, lambda g, n: {"x": g.standard_normal(n), "y": g.standard_normal(n)}
        ),
        "jax.jit": jax_jit(lambda jax, key, n: model(*jax.random.normal(key, (2, n)), jax.numpy)),
        "Numba": numba_loop(one),
    }
    return Race(10**8, simulate(model, {"x": mcxp.Normal(), "y": mcxp.Normal()}), peers, SLOW)


@row("Models", "Ishigami", 3)
def _():
    def model(a, b, c, xp=np):
        return xp.sin(a) + 7 * xp.sin(b) ** 2 + 0.1 * (c * c) ** 2 * xp.sin(a)

    def one(g):
        a, b, c = g.uniform(-np.pi, np.pi), g.uniform(-np.pi, np.pi), g.uniform(-np.pi, np.pi)
        return math.sin(a) * (1 + 0.1 * c**4) + 7 * math.sin(b) ** 2

    peers = {
        "chunked NumPy": chunked(
            model, lambda g, n: {k: g.uniform(-np.pi, np.pi, n) for k in "abc"}
        ),
        "jax.jit": jax_jit(
            lambda jax, key, n: model(*(2 * jax.random.uniform(key, (3, n)) - 1) * np.pi, jax.numpy)
        ),
        "Numba": numba_loop(one),
    }
    return Race(
        5 * 10**7, simulate(model, dict.fromkeys("abc", mcxp.Uniform(-np.pi, np.pi))), peers, SLOW
    )


def keister(x, xp=np):
    return np.pi**4.5 * xp.cos(xp.sqrt(0.5 * (x * x).sum(axis=1)))


@row("Models", "Keister, d = 9", 3)
def _():
    def one(g):
        total = 0.0
        for _ in range(9):
            total += g.standard_normal() ** 2
        return np.pi**4.5 * math.cos(math.sqrt(0.5 * total))

    peers = {
        "chunked NumPy": chunked(
            keister, lambda g, n: {"x": g.standard_normal((n, 9))}, chunk=4096
        ),
        "jax.jit": jax_jit(
            lambda jax, key, n: keister(jax.random.normal(key, (n, 9)), jax.numpy), 2**15
        ),
        "Numba": numba_loop(one),
    }
    return Race(3 * 10**7, simulate(keister, {"x": mcxp.Normal(shape=9)}), peers, SLOW)


def asian(z, xp=np):
    prices = 100 * xp.exp(xp.cumsum(0.03 / 252 + 0.2 / 252**0.5 * z, axis=1))
    return xp.maximum(prices.mean(axis=1) - 100, 0)


@row("Models", "Asian call, 252 steps", 2)
def _():
    def one(g):
        level = total = 0.0
        for _ in range(252):
            level += 0.03 / 252 + 0.2 / 252**0.5 * g.standard_normal()
            total += math.exp(level)
        return max(100 * total / 252 - 100, 0.0)

    peers = {
        "chunked NumPy": chunked(asian, lambda g, n: {"z": g.standard_normal((n, 252))}, chunk=256),
        "jax.jit": jax_jit(
            lambda jax, key, n: asian(jax.random.normal(key, (n, 252)), jax.numpy), 1000
        ),
        "Numba": numba_loop(one),
    }
    return Race(10**6, simulate(asian, {"z": mcxp.Normal(shape=252)}), peers, SLOW)


@row("Calls", "Sweep of 100 strikes, n = 10⁷", 10, "mcxp")
def _():
    def model(z, strike):
        return np.maximum(100 * np.exp(0.03 + 0.2 * z) - strike, 0)

    strikes = np.linspace(80, 120, 100)
    peers = {
        "mcxp in a loop": lambda n: [simulate(model, Z | {"strike": k})(n).value for k in strikes],
        "chunked NumPy": chunked(lambda z: model(z[:, None], strikes), draw_z, chunk=512),
    }
    return Race(10**7, simulate(model, Z, sweep={"strike": strikes}), peers, {"chunked NumPy": 0.1})


@row("Calls", "Keister to ±0.02", 20)
def _():
    import qmcpy

    def peer(inverse):
        problem = qmcpy.Keister(qmcpy.IIDStdUniform(9, seed=1))
        qmcpy.CubMCCLT(problem, abs_tol=inverse**-0.5, alpha=0.05).integrate()

    ours = lambda inverse: mcxp.simulate(
        keister, {"x": mcxp.Normal(shape=9)}, atol=inverse**-0.5, rng=1
    )
    return Race(2500, ours, {"QMCPy CubMCCLT": peer}, {"QMCPy CubMCCLT": 0.2})


def _untraced(workers):
    model = lambda z: call(np.asarray(z))
    peers = {"chunked NumPy": chunked(model, draw_z, workers)}
    return Race(2 * 10**7, simulate(model, Z, workers=workers), peers)


row("Untraced", "Untraced call, one thread", 1)(lambda: _untraced(1))
row("Untraced", "Untraced call, all threads", 1)(lambda: _untraced(THREADS))


@row("Untraced", "Plain Python, vectorized=False", 1)
def _():
    import random

    def model(z):
        return max(100 * math.exp(0.03 + 0.2 * z) - 100, 0)

    def loop(n):
        total = squares = 0.0
        for _ in range(n):
            total += (y := model(random.gauss()))
            squares += y * y
        return total / n

    return Race(5 * 10**5, simulate(model, Z, vectorized=False), {"Python loop": loop})


@row("Calls", "π, 10⁵ replicates of 1,000")
def _():
    import numba

    hit = numba.njit(pi_hit, inline="always")

    @numba.njit(nogil=True)
    def work(g, count):
        hits = np.zeros(count // 1000)
        for r in range(len(hits)):
            total = 0
            for _ in range(1000):
                total += hit(g)
            hits[r] = total
        return hits.sum()

    ours = lambda n: mcxp.pi(1000, replicates=max(n // 1000, 1), rng=1)
    return Race(10**8, ours, {"Numba": lambda n: on_threads(work, n)}, compare=False)


@row("Calls", "integrate, unit ball in d = 10")
def _():
    def one(g):
        total = 0.0
        for _ in range(10):
            total += (2 * g.random() - 1) ** 2
        return 1024.0 * (total < 1)

    ours = lambda n: mcxp.integrate(lambda x: (x**2).sum(axis=1) < 1, -1, [1] * 10, n, rng=1)
    return Race(5 * 10**7, ours, {"Numba": numba_loop(one)}, SLOW)


@row("Calls", "sample, 10⁷ normals")
def _():
    peers = {"NumPy": lambda n: np.random.Generator(np.random.SFC64(1)).standard_normal(n)}
    return Race(10**7, lambda n: mcxp.sample(Z, n, rng=1), peers, compare=False)


@row("Calls", "keep and quantile, n = 10⁷")
def _():
    peers = {
        "classic NumPy": lambda n: np.quantile(
            call(np.random.default_rng(1).standard_normal(n)), 0.95
        )
    }
    return Race(10**7, lambda n: mcxp.simulate(call, Z, n, keep=n, rng=1).quantile(0.95), peers)


def _small(n):
    peers = {"classic NumPy": classic(call, draw_z), "Numba": numba_call()}
    return Race(n, simulate(call, Z), peers)


for _n in (100, 10**4, 10**5, 10**6):
    row("Small", f"European call, n = {_n:,}", large=False)(lambda n=_n: _small(n))


def _choice(g):
    u = g.random()
    return 0.0 if u < 0.7 else 5.0 if u < 0.9 else 30.0


#: Ours, one draw from a Generator, and the target.
DISTRIBUTIONS = {
    "Uniform": (mcxp.Uniform(1, 3), lambda g: g.uniform(1, 3), None),
    "Normal": (mcxp.Normal(1, 3), lambda g: g.normal(1, 3), None),
    "LogNormal": (mcxp.LogNormal(mu=0, sigma=0.5), lambda g: g.lognormal(0, 0.5), None),
    "Exponential": (mcxp.Exponential(mean=2), lambda g: g.exponential(2), None),
    "Triangular": (mcxp.Triangular(0, 1, 3), lambda g: g.triangular(0, 1, 3), None),
    "Bernoulli": (mcxp.Bernoulli(0.3), lambda g: g.random() < 0.3, None),
    "Choice": (mcxp.Choice([0, 5, 30], p=[0.7, 0.2, 0.1]), _choice, None),
    "scipy gamma": (stats.gamma(2.5), lambda g: g.standard_gamma(2.5), 2),
    "scipy Poisson": (stats.poisson(4), lambda g: g.poisson(4), 2),
    "scipy beta": (stats.beta(2, 5), lambda g: g.beta(2, 5), None),
    "scipy t": (stats.t(7), lambda g: g.standard_t(7), None),
    "scipy Weibull": (stats.weibull_min(1.5), lambda g: g.weibull(1.5), None),
    "scipy binomial": (stats.binom(20, 0.3), lambda g: g.binomial(20, 0.3), None),
}
for _name, (_ours, _one, _target) in DISTRIBUTIONS.items():
    row("Distributions", _name, _target)(
        lambda ours=_ours, one=_one: Race(
            10**8, simulate(lambda x: x, {"x": ours}), {"Numba": numba_loop(one)}, {"Numba": 0.2}
        )
    )


@row("Distributions", "MultivariateNormal, d = 10")
def _():
    cov = 0.5 + 0.5 * np.eye(10)
    root, model = np.linalg.cholesky(cov).T, lambda x: x.max(axis=1)
    peers = {
        "chunked NumPy": chunked(
            model, lambda g, n: {"x": g.standard_normal((n, 10)) @ root}, chunk=2048
        )
    }
    return Race(
        10**7, simulate(model, {"x": mcxp.MultivariateNormal(np.zeros(10), cov)}), peers, SLOW
    )
