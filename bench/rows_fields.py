"""Models and statistics from many fields, written as their users would write them.

Each races the same function on chunked, threaded NumPy, or in SciPy's bootstrap.
"""

import numpy as np
from harness import Race, row
from peers import chunked
from rows_bootstrap import scipy_bootstrap
from scipy import special, stats

import mcxp

GROUP = "Fields"


def _draw(g, d, n):
    if isinstance(d, mcxp.Normal):
        return g.normal(d.mean, d.sd, (n, *d.shape))
    if isinstance(d, mcxp.LogNormal):
        return g.lognormal(d.mu, d.sigma, (n, *d.shape))
    if isinstance(d, mcxp.Uniform):
        return g.uniform(d.low, d.high, (n, *d.shape))
    if isinstance(d, mcxp.Exponential):
        return g.exponential(d.mean, (n, *d.shape))
    if isinstance(d, mcxp.Triangular):
        return g.triangular(d.low, d.mode, d.high, (n, *d.shape))
    return d.rvs(n, random_state=g)


def model(name, n, **inputs):
    def register(function):
        draw = lambda g, count: {key: _draw(g, d, count) for key, d in inputs.items()}
        widest = max(np.prod(getattr(d, "shape", ()), dtype=int) for d in inputs.values())
        peers = {"chunked NumPy": chunked(function, draw, chunk=max(2**15 // widest, 2048))}
        ours = lambda n: mcxp.simulate(function, inputs, n, rng=1)
        row(GROUP, name)(lambda: Race(n, ours, peers, {"chunked NumPy": 0.2}))

    return register


@model(
    "Queueing: Lindley's waiting time",
    10**6,
    gaps=mcxp.Exponential(mean=1, shape=100),
    service=mcxp.Exponential(mean=0.8, shape=100),
)
def _(gaps, service):
    wait = np.zeros(len(gaps))
    for k in range(100):
        wait = np.maximum(wait + service[:, k] - gaps[:, k], 0)
    return wait


@model(
    "Epidemics: SIR peak over 120 days",
    2 * 10**6,
    beta=mcxp.LogNormal(mean=0.3, sd=0.05),
    days=stats.gamma(20, scale=0.4),
)
def _(beta, days):
    s, i, peak = 0.999, 0.001, 0.0
    for _ in range(120):
        new = beta * s * i
        s, i = s - new, i + new - i / days
        peak = np.maximum(peak, i)
    return peak


@model("Credit: Vasicek portfolio loss", 10**6, market=mcxp.Normal(), own=mcxp.Normal(shape=125))
def _(market, own):
    value = np.sqrt(0.2) * market[:, None] + np.sqrt(0.8) * own
    return (value < special.ndtri(np.linspace(0.005, 0.05, 125))) @ np.linspace(0.5, 1.5, 125)


@model(
    "Projects: critical path",
    10**7,
    t=mcxp.Triangular([2, 3, 1, 4, 2, 5], [4, 5, 2, 6, 3, 8], [9, 8, 6, 12, 7, 15]),
)
def _(t):
    routes = np.stack(
        [t[:, [0, 1, 5]].sum(axis=1), t[:, [0, 2, 4, 5]].sum(axis=1), t[:, 3] + t[:, 5]], axis=1
    )
    return routes.max(axis=1) > 22


@model("Reliability: 3 of 5 lifetimes", 10**7, life=mcxp.LogNormal(mu=8, sigma=0.6, shape=5))
def _(life):
    return np.sort(life, axis=1)[:, 2]


@model(
    "Pharmacology: time above a level",
    2 * 10**6,
    ka=mcxp.LogNormal(mean=1.2, sd=0.3),
    ke=mcxp.LogNormal(mean=0.15, sd=0.04),
    volume=mcxp.Normal(40, 4),
)
def _(ka, ke, volume):
    t, ka, ke = np.linspace(0, 24, 49), ka[:, None], ke[:, None]
    level = 500 * ka / (volume[:, None] * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))
    return np.trapezoid(level > 4, t, axis=1)


@model(
    "Energy: wind turbine output",
    5 * 10**7,
    wind=stats.weibull_min(2, scale=8),
    density=mcxp.Normal(1.225, 0.04),
)
def _(wind, density):
    return (
        np.interp(wind, [3, 5, 7, 9, 11, 13, 25], [0, 250, 800, 1700, 2700, 3000, 3000], right=0)
        * density
        / 1.225
    )


@model(
    "Hydrology: dyke overflow",
    2 * 10**7,
    flow=stats.gumbel_r(1013, 558),
    friction=mcxp.Normal(30, 3),
    up=mcxp.Triangular(54, 55, 56),
    down=mcxp.Triangular(49, 50, 51),
)
def _(flow, friction, up, down):
    depth = (np.clip(flow, 0, None) / (friction * 300 * np.sqrt((up - down) / 5000))) ** 0.6
    return down + depth - 55.5


@model("Trading: maximum drawdown", 10**6, returns=mcxp.Normal(0.0004, 0.01, shape=250))
def _(returns):
    wealth = np.cumprod(1 + returns, axis=1)
    return np.max(1 - wealth / np.maximum.accumulate(wealth, axis=1), axis=1)


@model("Machine learning: a noisy network", 2 * 10**6, x=mcxp.Normal(shape=16))
def _(x):
    weights = np.sin(np.arange(16 * 32)).reshape(16, 32) / 4
    return special.expit(np.tanh(x @ weights + 0.1) @ np.cos(np.arange(32)))


@model(
    "Ballistics: range of a throw", 2 * 10**7, speed=mcxp.Normal(30, 1), angle=mcxp.Normal(40, 3)
)
def _(speed, angle):
    across, up = speed * np.cos(np.radians(angle)), speed * np.sin(np.radians(angle))
    return across * (up + np.sqrt(up**2 + 2 * 9.81 * 1.8)) / 9.81


@model(
    "Biostatistics: power of a t test",
    2 * 10**6,
    a=mcxp.Normal(0, 1, shape=30),
    b=mcxp.Normal(0.5, 1, shape=30),
)
def _(a, b):
    t = (b.mean(axis=1) - a.mean(axis=1)) / np.sqrt(
        (a.var(axis=1, ddof=1) + b.var(axis=1, ddof=1)) / 30
    )
    return special.ndtr(-abs(t)) < 0.025


def statistic(name, columns=1, n=20_000):
    def register(function):
        def make():
            x, y = np.random.default_rng(0).lognormal(size=(2, n)) / 4
            data = (x, x + y)[:columns]
            ours = lambda count: mcxp.bootstrap(
                data, function, paired=True, n_resamples=count, rng=1
            )
            peers = {"SciPy": scipy_bootstrap(data, function, paired=True)}
            return Race(2000, ours, peers, {"SciPy": 0.25}, compare=False)

        row(GROUP, name)(make)

    return register


statistic("Finance: Sharpe ratio")(lambda r: r.mean() / r.std(ddof=1) * np.sqrt(252))
statistic("Economics: Theil index")(lambda x: np.mean(x / x.mean() * np.log(x / x.mean())))
statistic("Forecasting: R²", 2)(lambda y, p: 1 - np.sum((y - p) ** 2) / np.sum((y - y.mean()) ** 2))
statistic("Calibration: slope of a line", 2)(lambda x, y: np.polyfit(x, y, 1)[0])
statistic("Latency: p99 over the median")(lambda x: np.percentile(x, 99) / np.median(x))
statistic("Quality: Cpk")(lambda x: min(9 - x.mean(), x.mean() + 1) / (3 * x.std()))
