"""The bootstrap of ranks, classifiers' metrics and regressions. A size is a number of resamples.

A peer's replicates are compared with ours, in their mean and their spread.
"""

from functools import partial

import numpy as np
from harness import Race, row
from scipy import stats

import mcxp
from mcxp import statistics

GROUP, RESAMPLES = "Bootstrap of ranks and metrics", 9999


def race(data, statistic, peers, parts, **options):
    """Each peer gives its replicates (resample, …), or an interval."""

    def ours(count):
        return mcxp.bootstrap(data, statistic, n_resamples=count, rng=1, **options)

    known = ours(999)

    def checked(name, peer):
        def run(count):
            found, error = peer(count), known.standard_error
            if isinstance(found, tuple):  # a 2.5% quantile has 2.7 times the error of a mean
                gap = abs(np.subtract(found, known.confidence_interval)) / 2.7
            else:
                centre = known.bootstrap_distribution.mean(axis=-1)
                gap = abs(np.array([found.mean(axis=0) - centre, found.std(axis=0) - error]))
            assert np.all(gap <= 6 * error * np.sqrt(1 / count + 1 / 999)), (name, gap, error)

        return run

    peers = {name: checked(name, peer) for name, peer in peers.items()}
    return Race(RESAMPLES, ours, peers, parts, compare=False)


def loop(units, function):
    """`function` of the units that each resample draws."""

    def run(count):
        g = np.random.Generator(np.random.SFC64(2))
        return np.array([function(g.integers(units, size=units)) for _ in range(count)])

    return run


def scipy_bootstrap(samples, statistic, **options):
    options |= {"method": "percentile", "batch": 1, "rng": 2}
    return lambda count: (
        stats.bootstrap(samples, statistic, n_resamples=count, **options).bootstrap_distribution
    )


def classifiers(n=50_000):
    g = np.random.default_rng(0)
    y, shared = g.random(n) < 0.3, g.normal(size=n)
    return y, *(signal * y + shared + g.normal(size=n) for signal in (1.6, 1.5))


def presorted_auc(y, score):
    """The AUC from each row's count, where scores do not tie."""
    order = np.argsort(score)
    positives, negatives = order[y[order]], order[~y[order]]
    below = np.searchsorted(score[negatives], score[positives])

    def auc(counts):
        hits, misses = counts[positives], np.append(0, np.cumsum(counts[negatives]))
        return hits @ misses[below] / (hits.sum() * misses[-1])

    return auc


def auc_race(peer, part):
    y, score, _ = classifiers()
    if peer == "rapidstats":
        import rapidstats

        def run(count):
            return rapidstats.Bootstrap(count, method="percentile", seed=2).roc_auc(y, score)[::2]

    else:
        auc = presorted_auc(y, score)
        run = loop(len(y), lambda rows: auc(np.bincount(rows, minlength=len(y))))
    return race((y, score), statistics.roc_auc, {peer: run}, {peer: part}, paired=True)


PRESORTED = "Presorted NumPy loop"
row(GROUP, "ROC AUC, n = 50,000", 5)(partial(auc_race, PRESORTED, 0.05))
row(GROUP, "ROC AUC, n = 50,000, against rapidstats", 3)(partial(auc_race, "rapidstats", 0.02))


@row(GROUP, "Difference of two AUCs, n = 50,000", 5)
def _():
    from sklearn.metrics import roc_auc_score

    y, a, b = classifiers()
    aucs = presorted_auc(y, a), presorted_auc(y, b)

    def difference(rows):
        counts = np.bincount(rows, minlength=len(y))
        return aucs[0](counts) - aucs[1](counts)

    ours = lambda y, a, b: roc_auc_score(y, a) - roc_auc_score(y, b)
    peers = {PRESORTED: loop(len(y), difference)}
    return race((y, a, b), ours, peers, {PRESORTED: 0.04}, paired=True)


@row(GROUP, "Difference of p95 between arms, 10⁶ rows in 10⁵ clusters", 10)
def _():
    g, users = np.random.default_rng(0), 10**5
    user = g.integers(users, size=10**6)
    latency, arm = g.lognormal(g.normal(0, 0.5, users)[user]), user % 2
    order = np.argsort(latency)
    arms = [(latency[own], user[own]) for own in (order[arm[order] == k] for k in (0, 1))]

    def p95(values, owners, counts):
        ranks = np.cumsum(counts[owners])
        return values[np.searchsorted(ranks, 0.95 * (ranks[-1] - 1), "right")]

    def difference(drawn):
        counts = np.bincount(drawn, minlength=users)
        return p95(*arms[1], counts) - p95(*arms[0], counts)

    def ours(latency, arm):
        return np.quantile(latency[arm == 1], 0.95) - np.quantile(latency[arm == 0], 0.95)

    frame, peers = {"latency": latency, "arm": arm}, {PRESORTED: loop(users, difference)}
    return race(frame, ours, peers, {PRESORTED: 0.01}, clusters=user)


def incomes(*shape):
    return np.random.default_rng(0).lognormal(size=(*shape, 10**5))


def sorted_gini(x, axis):
    n = x.shape[-1]
    return np.sort(x) @ (2.0 * np.arange(n) + 1 - n) / (n * x.sum(axis))


@row(GROUP, "Trimmed mean, n = 10⁵", 30)
def _():
    trimmed = partial(stats.trim_mean, proportiontocut=0.1)
    peers = {"SciPy": scipy_bootstrap((incomes(),), trimmed)}
    return race(incomes(), trimmed, peers, {"SciPy": 0.02})


@row(GROUP, "Gini, n = 10⁵", 30)
def _():
    peers = {"SciPy": scipy_bootstrap((incomes(),), sorted_gini)}
    return race(incomes(), statistics.gini, peers, {"SciPy": 0.02})


@row(GROUP, "Spearman, n = 10⁵", 30)
def _():
    pair = tuple(incomes(2).cumsum(axis=0))
    rho = lambda x, y: stats.spearmanr(x, y).statistic
    peers = {"SciPy": scipy_bootstrap(pair, rho, paired=True)}
    return race(pair, rho, peers, {"SciPy": 0.002}, paired=True)


@row(GROUP, "f1_score of five text labels, n = 50,000")
def _():
    from sklearn.metrics import f1_score

    g, n = np.random.default_rng(0), 50_000
    true, other = g.choice(["ant", "bee", "cat", "dog", "eel"], (2, n))
    said, f1 = np.where(g.random(n) < 0.7, true, other), partial(f1_score, average="macro")
    peers = {"Loop of f1_score": loop(n, lambda rows: f1(true[rows], said[rows]))}
    return race((true, said), f1, peers, {"Loop of f1_score": 0.001}, paired=True)


def regression_race(ours):
    g, n = np.random.default_rng(0), 10**5
    x = g.normal(size=(n, 10))
    y = x.sum(axis=1) + g.normal(size=n)
    peers = {"Loop of lstsq": loop(n, lambda rows: by_lstsq(x[rows], y[rows]))}
    return race((x, y), ours, peers, {"Loop of lstsq": 0.003}, paired=True)


def by_lstsq(x, y):
    return np.linalg.lstsq(x, y)[0]


def by_solve(x, y):
    return np.linalg.solve(x.T @ x, x.T @ y)


row(GROUP, "Least squares, 10 columns, n = 10⁵", 30)(partial(regression_race, by_lstsq))
row(GROUP, "Least squares by solve, 10 columns, n = 10⁵", 30)(partial(regression_race, by_solve))
