"""Resampling by counts, and other libraries' functions, against whole resamples."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support import untraceable

import mcxp
from mcxp import statistics as ms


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
    "totals": lambda x, score: np.mean([float(x.sum()), score.mean()]),
    "own class": lambda p, kind: np.log(p[np.arange(len(kind)), kind]).mean(),
    "solve": lambda p, x: np.linalg.solve(p.T @ p, p.T @ x),
    "lstsq": lambda m, x: np.concatenate(np.linalg.lstsq(m, x, rcond=None)[:2]),
    "lstsq of two": lambda p, x, score: np.linalg.lstsq(p, np.column_stack([x, score]))[0],
    "intercept": lambda x, score: np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), score)[0],
}


def designs(n):
    g = np.random.default_rng(1)
    cluster = g.integers(n // 3, size=n)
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


@pytest.mark.parametrize("design", ["simple", "both", "strata"])
@pytest.mark.parametrize("name", SORTED)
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
    (lambda a, b: stats.spearmanr(a, b).statistic + stats.spearmanr(b, -a)[0] / 2, "x tied"),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(("function", "columns"), MIRRORED, ids=range(len(MIRRORED)))
def test_other_libraries_functions_take_the_shortcut(function, columns):
    data = tuple(SMALL[name] for name in columns.split())
    options = {"n_resamples": 20, "method": "percentile", "paired": True}
    assert_same_draws(*both_ways(data, function, **options))
