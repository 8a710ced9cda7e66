"""Resampling by counts, and other libraries' functions, against whole resamples."""

from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from support import untraceable

import mcxp
from mcxp import statistics as ms
from mcxp._backends import HOST
from mcxp._bootstrap.data import Design
from mcxp._bootstrap.resamplers.counting import Counter, Counting
from mcxp._bootstrap.resamplers.ranks import Ranks
from mcxp._statistic import windows


def frame(n, seed=0):
    g = np.random.default_rng(seed)
    y, x = g.random(n) < 0.4, g.lognormal(size=n)
    kind = g.choice(3, n, p=[0.6, 0.3, 0.1])
    guess = np.where(g.random(n) < 0.6, kind, g.integers(4, size=n))
    names, score = np.array(["dog", "cat", "eel", "ant"]), y + g.normal(size=n)
    m = np.column_stack([np.ones(n), g.normal(2000, 3, n), g.random(n)])
    return {
        "x": x, "y": y, "score": score, "tied": np.round(2 * score), "w": g.integers(4, size=n) / 2,
        "arm": g.choice(["A", "B"], n), "kind": kind, "guess": guess, "name": names[kind],
        "said": names[guess], "m": m, "p": g.dirichlet([1, 1, 1], n),
    }  # fmt: skip


SMALL, LARGE = frame(90), frame(6000)
SORTED = {
    "quantiles and sums": lambda x, score: [*np.quantile(x, [0.1, 0.9]), np.median(score), x.std()],
    "between arms": lambda x, arm: np.percentile(x[arm == "B"], 95) - np.median(x[arm == "A"]),
    "extremes": lambda x, y: x[y].max() - x[~y].min(),
    "columns": lambda p: np.median(p, axis=0) + stats.trim_mean(p, 0.2),
    "trimmed": lambda x, tied, y: [ms.trimmed_mean(x), stats.trim_mean(tied[y], 0.3)],
    "winsorised": lambda x, tied: [
        stats.mstats.winsorize(x, (0.05, 0.2)).mean(),
        np.mean(stats.mstats.winsorize(tied, 0.1)),
    ],
    "clipped": lambda x: [f(np.clip(x, *np.quantile(x, [0.05, 0.9]))) for f in (np.mean, np.std)],
    "capped": lambda x, y: np.minimum(x, np.quantile(x[y], 0.8))[~y].mean(),
    "tail": lambda tied: tied[tied >= np.quantile(tied, 0.8)].mean(),
    "middle": lambda tied, x: x[(tied > np.quantile(tied, 0.2)) & (np.median(tied) >= tied)].sum(),
    "about the median": lambda x: np.abs(x - np.median(x)).mean(),
    "auc": lambda y, score, tied, w: [ms.roc_auc(y, score), ms.roc_auc(y, tied, sample_weight=w)],
    "precision": lambda y, score, tied, w: [
        ms.average_precision(y, score),
        ms.average_precision(y, tied, sample_weight=w),
    ],
    "gini": lambda x, w, y: [ms.gini(x), ms.gini(np.round(x[y]), weights=w[y])],
    "spearman": lambda x, tied, y: [ms.spearman(x, tied), ms.spearman(tied[y], np.round(x[y]))],
}
SUMMED = {
    "text": lambda name, said: [np.mean(name == said), np.isin(said, ["cat", "yak"]).mean()],
    "selected text": lambda name, said, y: (name[y] != said[y]).sum(),
    "f1": lambda name, said, w: ms.f1(name, said, average="macro", sample_weight=w),
    "bincount": lambda kind, x, y: np.bincount(kind, x, minlength=4) + np.bincount(y)[1],
    "confusion": lambda kind, y: np.bincount(2 * (kind % 2) + y, minlength=4).reshape(2, 2).trace(),
    "unique": lambda arm, y: [
        np.mean(y[arm == k] == j) for k in np.unique(arm) for j in np.unique(y)
    ],
    "inverse": lambda p, x: np.linalg.inv(p.T @ p) @ p.T @ x,
    "residuals": lambda p, x: np.mean((x - p @ np.linalg.lstsq(p, x)[0]) ** 2),
    "totals": lambda x, score: np.mean([float(x.sum()), score.mean()]),
    "own class": lambda p, kind: np.log(p[np.arange(len(kind)), kind]).mean(),
    "solve": lambda p, x: np.linalg.solve(p.T @ p, p.T @ x),
    "lstsq": lambda m, x: np.concatenate(np.linalg.lstsq(m, x, rcond=None)[:2]),
    "lstsq of two": lambda p, x, score: np.linalg.lstsq(p, np.column_stack([x, score]))[0],
    "intercept": lambda x, score: np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), score)[0],
}


def designs(n):
    g = np.random.default_rng(1)
    cluster = g.integers(n // 3 if n < 1000 else 2 * n, size=n)
    return {
        "simple": {},
        "clusters": {"clusters": cluster},
        "strata": {"strata": np.digitize(np.arange(n) / n, [0.05, 0.1, 0.5])},
        "both": {"clusters": cluster, "strata": cluster % 2},
    }


def both_ways(data, statistic, seeds=(1, 1), **options):
    if isinstance(data, dict):
        code = statistic.__code__
        data = {name: data[name] for name in code.co_varnames[: code.co_argcount]}
    fast = mcxp.bootstrap(data, statistic, rng=seeds[0], **options)
    assert "statistic" not in (fast.why_not_fused or "")
    plain = mcxp.bootstrap(data, untraceable(statistic), rng=seeds[1], **options)
    assert not plain.fused
    return fast, plain


def assert_same_draws(fast, plain):
    for name in ("bootstrap_distribution", "confidence_interval"):
        np.testing.assert_allclose(getattr(fast, name), getattr(plain, name), 1e-7, 1e-12)


@pytest.mark.parametrize(
    ("name", "design"),
    [(name, "simple") for name in SORTED] + [*zip(SORTED, cycle(["both", "strata", "clusters"]))],
)
def test_counts_equal_whole_resamples_draw_for_draw(name, design):
    options = {"n_resamples": 60, "method": "bca"} | designs(90)[design]
    assert_same_draws(*both_ways(SMALL, SORTED[name], **options))


@pytest.mark.parametrize("name", SUMMED)
def test_sums_equal_whole_resamples_draw_for_draw(name):
    options = {"n_resamples": 60, "method": "bca"} | designs(90)["clusters"]
    assert_same_draws(*both_ways(SMALL, SUMMED[name], **options))


MIRRORED = [
    (metrics.roc_auc_score, "y tied"),
    (lambda a, b, w: metrics.roc_auc_score(a, b, sample_weight=w), "arm tied w"),
    (partial(metrics.average_precision_score, pos_label="A"), "arm tied"),
    (partial(metrics.f1_score, average="macro"), "name said"),
    (partial(metrics.f1_score, average=None, labels=["eel", "yak", "cat"]), "name said"),
    (partial(metrics.fbeta_score, beta=2, average="micro", labels=[1, 2]), "kind guess"),
    (lambda y, s, w: metrics.f1_score(y, s > 0, sample_weight=w), "y score w"),
    (partial(metrics.precision_score, average="weighted"), "kind guess"),
    (partial(metrics.recall_score, average="macro", zero_division=np.nan), "name said"),
    (lambda a, b, w: metrics.accuracy_score(a, b, sample_weight=w), "name said w"),
    (metrics.log_loss, "name p"),
    (lambda y, p, w: metrics.log_loss(y, p[:, 0].round(1), sample_weight=w), "y p w"),
    (metrics.mean_squared_error, "x score"),
    (partial(metrics.root_mean_squared_error, multioutput=[1, 2, 3]), "m p"),
    (lambda a, b, w: metrics.mean_absolute_error(a, b, sample_weight=w), "kind guess w"),
    (partial(stats.trim_mean, proportiontocut=0.25), "tied"),
    (stats.spearmanr, "score tied"),
    (lambda a, b: stats.spearmanr(a, b).statistic + stats.spearmanr(b, -a)[0] / 2, "x tied"),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(("function", "columns"), MIRRORED, ids=range(len(MIRRORED)))
def test_other_libraries_functions_take_the_shortcut(function, columns):
    data = tuple(SMALL[name] for name in columns.split())
    options = {"n_resamples": 20, "method": "percentile", "paired": True}
    assert_same_draws(*both_ways(data, function, **options))


def test_a_frames_columns_take_the_shortcut():
    data = pd.DataFrame({name: SMALL[name] for name in ("x", "y", "score")})
    statistic = lambda d: [metrics.roc_auc_score(d.y, d.score), ms.gini(d.x), ms.trimmed_mean(d.x)]
    result = mcxp.bootstrap(data, statistic, n_resamples=20, method="basic", rng=1)
    assert "statistic" not in (result.why_not_fused or "")


def test_counts_are_multinomial():
    sizes, count = np.array([5000, 70, 1057]), 400
    counting = Counting(Design(sizes.sum(), sizes), np.arange(sizes.sum()), [1, 0])
    found = Counter(counting, HOST)(range(count), counting.shares(range(count)))
    counts = np.concatenate([*found.batches(4)])[:, counting.column]
    assert (np.add.reduceat(counts, np.cumsum(sizes) - sizes, axis=1) == sizes).all()
    first = counts[:, :5000]
    expected = first.size * stats.binom(5000, 1 / 5000).pmf(np.arange(6))
    seen = np.bincount(np.minimum(first, 6).astype(int).ravel())
    assert stats.chisquare(seen, np.append(expected, first.size - expected.sum())).pvalue > 1e-4
    assert abs(counts.mean(axis=0) - 1).max() < 5.5 / np.sqrt(count)
    # No two resamples are related, and no two units at any distance.
    assert abs(np.corrcoef(first) - np.eye(count)).max() < 5.5 / np.sqrt(5000)
    lagged = np.fft.irfft((abs(np.fft.rfft(first - 1)) ** 2).sum(axis=0)) / first.size
    assert abs(lagged[1:] + 1 / 5000).max() < 5.5 / np.sqrt(first.size)


def several(x, y, tied):
    capped = np.minimum(x, np.quantile(x, 0.99)).mean()
    return [np.quantile(x[y], 0.95), stats.trim_mean(x, 0.02), capped, tied[~y].max(), x.mean()]


def ranked(x, y, tied):
    return [ms.roc_auc(y, tied), ms.gini(x), np.median(x[y])]


@pytest.mark.parametrize(
    ("statistic", "design"),
    [*((several, design) for design in designs(90)), (ranked, "strata"), (ranked, "clusters")],
)
def test_large_samples_keep_the_distribution(statistic, design):
    """Here most units are only added up, and the others are counted in pieces."""
    count, data = 500, LARGE
    options = {"n_resamples": count, "method": "percentile"} | designs(len(data["x"]))[design]
    fast, plain = both_ways(data, statistic, (1, 2), **options)
    for a, b in zip(fast.bootstrap_distribution, plain.bootstrap_distribution, strict=True):
        assert stats.ks_2samp(a.round(9), b.round(9), method="asymp").pvalue > 1e-4
    # Fisher's z of each correlation has the variance 1 / count on each side.
    a, b = (np.corrcoef(r.bootstrap_distribution[[0, 1, 2, -1]])[0, 1:] for r in (fast, plain))
    np.testing.assert_allclose(np.arctanh(a), np.arctanh(b), atol=4.5 * np.sqrt(2 / count))


@pytest.mark.parametrize("design", ["simple", "both"])
@pytest.mark.parametrize("statistic", [several, ranked])
def test_windows_and_scans_give_the_values_of_whole_samples(statistic, design):
    """The jackknife leaves out the same groups either way."""
    options = {"n_resamples": 20, "method": "bca"} | designs(len(LARGE["x"]))[design]
    fast, plain = (r._replicates.jackknife() for r in both_ways(LARGE, statistic, **options))
    np.testing.assert_allclose(fast.standard_error, plain.standard_error, 1e-7, 1e-12)
    np.testing.assert_allclose(fast.acceleration, plain.acceleration, 1e-6, 1e-9)


def test_scans_over_a_few_large_clusters_equal_whole_resamples_draw_for_draw():
    options = {"n_resamples": 21, "method": "bca", "clusters": np.arange(6000) % 30}
    assert_same_draws(*both_ways(LARGE, ranked, **options))


def test_a_quantile_that_leaves_its_window_starts_again_on_whole_resamples(monkeypatch):
    monkeypatch.setattr(windows, "_RARITY", 0.01)
    result = mcxp.bootstrap(LARGE, lambda x, y: np.median(x[y]), n_resamples=50, rng=1)
    assert "far from the data's own" in result.why_not_fused


def test_the_jackknife_takes_a_fixed_number_of_passes(monkeypatch):
    cases, real = [], Ranks.leaves

    def leaves(self, counts, *args, **options):
        cases.append(counts.cases)
        return real(self, counts, *args, **options)

    monkeypatch.setattr(Ranks, "leaves", leaves)
    assert mcxp.bootstrap(LARGE["x"], ms.gini, n_resamples=40, rng=1).method == "bca"
    assert sum(cases) < 600


@pytest.mark.parametrize("statistic", [lambda x: ms.gini(x), lambda x: ms.trimmed_mean(x, 0.1)])
def test_small_samples_get_the_default_interval_of_whole_resamples(statistic):
    fast, plain = both_ways(SMALL["x"][:14], statistic, n_resamples=99)
    assert fast.method == plain.method == "studentized"
    assert_same_draws(fast, plain)


def test_a_huge_outlier_leaves_no_trace_in_a_trimmed_mean():
    x = np.append(SMALL["x"][:30], [1e18, -1e18])
    options = {"n_resamples": 100, "method": "bca"}
    assert_same_draws(*both_ways(x, lambda x: stats.trim_mean(x, 0.25), **options))


@pytest.mark.parametrize(
    ("statistic", "options", "reason"),
    [
        (lambda kind: np.bincount(kind).min(), {}, "shorter"),
        (lambda m, x: np.linalg.lstsq(m, x)[0], {}, "collinear"),
        (lambda user: np.bincount(user, minlength=99).max(), {"clusters": "user"}, "own labels"),
        (lambda user: len(np.unique(user // 10)), {"clusters": np.arange(90) // 30}, "own labels"),
        (lambda x, user: stats.spearmanr(x, user).pvalue, {}, "not made of sums"),
        (lambda x: ms.gini(x), {"block_length": 3}, "blocks"),
    ],
)
def test_what_counts_cannot_give_is_left_to_whole_resamples(statistic, options, reason):
    rare = np.arange(90) < 2
    data = {"x": SMALL["x"], "kind": 1 * rare, "m": np.column_stack([rare, SMALL["x"] ** 2])}
    data["user"] = np.arange(90) // 3
    result = mcxp.bootstrap(data, statistic, n_resamples=60, method="basic", rng=1, **options)
    assert reason in result.why_not_fused


@pytest.mark.parametrize("data", [SMALL, frame(4200)], ids=["small", "large"])
def test_backends_agree(backend, data):
    strata = np.arange(len(data["x"])) < 40
    both = lambda x, y, tied: [ms.roc_auc(y, tied), np.median(x[y]), x.mean()]
    found, expected = (
        mcxp.bootstrap(data, both, strata=strata, n_resamples=10, method="basic", rng=1, backend=b)
        for b in (backend, "numpy")
    )
    assert_same_draws(found, expected)


@pytest.mark.parametrize("statistic", [several, ranked])
def test_workers_change_no_bit(statistic):
    one, two = (mcxp.bootstrap(LARGE, statistic, n_resamples=300, rng=1, workers=k) for k in (1, 3))
    assert np.array_equal(one.bootstrap_distribution, two.bootstrap_distribution)
