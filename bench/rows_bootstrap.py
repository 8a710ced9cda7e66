"""The bootstrap. A race's size is its number of resamples."""

import numpy as np
from harness import THREADS, Race, on_threads, row
from scipy import stats

import mcxp

GROUP = "Bootstrap"


def data(*shape):
    return np.random.default_rng(0).lognormal(size=shape)


def ours(*args, **options):
    return lambda count: mcxp.bootstrap(*args, n_resamples=count, rng=1, **options)


def scipy_bootstrap(samples, statistic, **options):
    """At the batch size that was fastest here: about 2**16 values."""
    options = {"method": "percentile", "batch": max(2**16 // samples[0].size, 1)} | options
    return lambda count: stats.bootstrap(samples, statistic, n_resamples=count, rng=1, **options)


def numba_bootstrap(x):
    import numba
    from numba.np.random.generator_core import next_uint64

    @numba.njit(nogil=True, fastmath=True)
    def loop(g, x, count):
        means, at, n = np.empty(count), np.empty(256, np.uint64), np.uint64(len(x))
        for r in range(count):
            total = 0.0
            for start in range(0, len(x), 256):  # draws and loads apart, so that loads overlap
                for k in range(0, 256, 2):
                    word, half = next_uint64(g.bit_generator), np.uint64(32)
                    at[k], at[k + 1] = (word >> half) * n >> half, np.uint32(word) * n >> half
                for k in range(min(256, len(x) - start)):
                    total += x[at[k]]
            means[r] = total / len(x)
        return means.sum()

    # Sizes are scaled so that `on_threads` always uses its threads.
    return lambda count: on_threads(
        lambda g, part: loop(g, x, part >> 20), max(count, THREADS) << 20
    )


def jax_bootstrap(x):
    import jax

    batch = max(2**20 // len(x), 1)
    step = jax.jit(
        lambda x, key: x[jax.random.randint(key, (batch, len(x)), 0, len(x), np.int32)].mean(axis=1)
    )

    def run(count):
        with jax.enable_x64(True):
            held, keys = (
                jax.numpy.asarray(x),
                jax.random.split(jax.random.key(1), -(-count // batch)),
            )
            return jax.block_until_ready([step(held, key) for key in keys])

    return run


def mean_race(n, resamples, part):
    import tsbootstrap
    from arch.bootstrap import IIDBootstrap

    x = data(n)
    peers = {
        "SciPy": scipy_bootstrap((x,), np.mean),
        "arch": lambda count: IIDBootstrap(x, seed=1).apply(np.mean, count),
        "jax.jit": jax_bootstrap(x),
        "Numba": numba_bootstrap(x),
        "tsbootstrap": lambda count: tsbootstrap.bootstrap_reduce(
            x,
            method=tsbootstrap.IID(),
            statistic="mean",
            n_bootstraps=count,
            random_state=1,
            backend="compiled",
        ),
    }
    parts = dict.fromkeys(peers, part / 4) | {"Numba": part, "tsbootstrap": part}
    return Race(resamples, ours(x), peers, parts, compare=False)


row(GROUP, "Mean, n = 10⁴", 5)(lambda: mean_race(10**4, 9999, 1))
row(GROUP, "Mean, n = 10⁶", 7)(lambda: mean_race(10**6, 9999, 0.02))
row(GROUP, "Mean, n = 10⁷, 2,000 resamples", 12)(lambda: mean_race(10**7, 2000, 0.01))


def against_scipy(
    name, target, make, statistic, part, resamples=9999, large=True, theirs=None, **options
):
    def race():
        samples = make()
        peer = scipy_bootstrap(samples, statistic, **options | (theirs or {}))
        return Race(
            resamples, ours(samples, statistic, **options), {"SciPy": peer}, {"SciPy": part}, False
        )

    row(GROUP if large else "Small", name, target, large=large)(race)


def correlation(x, y, axis=-1):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


def ratio(x, y, axis=-1):
    return x.sum(axis) / y.sum(axis)


DEFAULTS = {"method": "BCa", "batch": None}
against_scipy("Default call, n = 10⁴", 50, lambda: (data(10**4),), np.mean, 1, theirs=DEFAULTS)
against_scipy(
    "Default call, n = 30", 2, lambda: (data(30),), np.mean, 1, large=False, theirs=DEFAULTS
)
against_scipy(
    "Correlation, n = 10⁵", 20, lambda: tuple(data(2, 10**5)), correlation, 0.02, paired=True
)
against_scipy("Ratio, n = 10⁵", 20, lambda: tuple(data(2, 10**5)), ratio, 0.02, paired=True)
against_scipy("Median with BCa, n = 10⁶", 1000, lambda: (data(10**6),), np.median, 0.003)
against_scipy(
    "p95 with BCa, n = 10⁶",
    1000,
    lambda: (data(10**6),),
    lambda x, axis: np.quantile(x, 0.95, axis),
    0.003,
)
against_scipy("Means of 100 columns, n = 10⁵", 20, lambda: (data(10**5, 100),), np.mean, 0.001)
against_scipy("Proportion, n = 10⁶", None, lambda: (1.0 * (data(10**6) > 3),), np.mean, 0.005)
against_scipy(
    "Two samples, n = 10⁵", None, lambda: tuple(data(2, 10**5)), ratio, 0.02, paired=False
)
against_scipy(
    "Untraced statistic, n = 1,000",
    1.2,
    lambda: (data(1000),),
    lambda x: np.abs(np.diff(x)).mean(),
    1,
    theirs={"method": "BCa"},
)
against_scipy(
    "Untraced statistic with axis, n = 10⁴",
    1.2,
    lambda: (data(10**4),),
    lambda x, axis: np.abs(np.diff(x, axis=axis)).mean(axis),
    0.3,
)


@row(GROUP, "Circular blocks of 50, n = 10⁵")
def _():
    import tsbootstrap
    from arch.bootstrap import CircularBlockBootstrap

    x, method = data(10**5), tsbootstrap.CircularBlock(block_length=50)
    peers = {
        "arch": lambda count: CircularBlockBootstrap(50, x, seed=1).apply(np.mean, count),
        "tsbootstrap": lambda count: tsbootstrap.bootstrap_reduce(
            x,
            method=method,
            statistic="mean",
            n_bootstraps=count,
            random_state=1,
            backend="compiled",
        ),
    }
    return Race(9999, ours(x, block_length=50), peers, {"arch": 0.02, "tsbootstrap": 0.2}, False)


@row(GROUP, "20 strata, n = 10⁵")
def _():
    x, strata = data(10**5), np.arange(10**5) % 20
    total = lambda *parts, axis: sum(part.sum(axis) for part in parts) / 10**5
    peer = scipy_bootstrap([x[strata == h] for h in range(20)], total)
    return Race(9999, ours(x, strata=strata), {"SciPy": peer}, {"SciPy": 0.03}, False)


@row(GROUP, "Studentized mean, n = 1,000")
def _():
    from arch.bootstrap import IIDBootstrap

    x, error = data(1000), lambda _, x: np.array([x.std() / 1000**0.5])
    peer = lambda count: IIDBootstrap(x, seed=1).conf_int(
        np.mean, count, "studentized", std_err_func=error
    )
    return Race(9999, ours(x, method="studentized"), {"arch": peer}, {"arch": 0.3}, False)


def ab_test():
    """10⁷ rows of 10⁶ users, and the relative lift."""
    g = np.random.default_rng(0)
    user = g.integers(10**6, size=10**7)
    frame = {"user": user, "arm": user % 2, "spend": g.exponential(size=10**7)}
    return frame, lambda arm, spend: spend[arm == 1].mean() / spend[arm == 0].mean() - 1


@row(GROUP, "A/B test, 10⁶ users as clusters")
def _():
    frame, lift = ab_test()
    totals = [np.bincount(frame["user"], w) for w in (frame["spend"], None)]
    arms = [column[k::2] for k in (0, 1) for column in totals]
    by_user = lambda a, na, b, nb, axis: ratio(b, nb, axis) / ratio(a, na, axis) - 1
    peer = scipy_bootstrap(arms, by_user, paired=True)
    name = "SciPy on users' totals"
    return Race(9999, ours(frame, lift, clusters="user"), {name: peer}, {name: 0.005}, False)


@row("JAX", "Bootstrap mean on JAX's CPU, n = 10⁵")
def _():
    x = data(10**5)
    return Race(1000, ours(x, backend="jax"), {"jax.jit": jax_bootstrap(x)}, compare=False)
