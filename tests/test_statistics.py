"""`mcxp.statistics` on plain arrays, against the functions that they mirror."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import mcxp
from mcxp import statistics as ms


@pytest.mark.parametrize("n", [7, 400])
@pytest.mark.parametrize("digits", [0, 9], ids=["tied", "distinct"])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_equals_its_original(n, digits, weighted):
    g = np.random.default_rng(n)
    y, (a, b) = np.arange(n) % 2, g.lognormal(size=(2, n)).round(digits)
    w = np.append([1, 2], g.integers(3, size=n - 2) / 2) if weighted else None
    true, said = np.array([*"abc"])[g.integers(3, size=(2, n))]
    weights = np.ones(n) if w is None else w
    distance = weights @ abs(a - a[:, None]) @ weights / weights.sum() ** 2
    pairs = [
        (ms.roc_auc(y, a, sample_weight=w), metrics.roc_auc_score(y, a, sample_weight=w)),
        (
            ms.average_precision(y, a, sample_weight=w),
            metrics.average_precision_score(y, a, sample_weight=w),
        ),
        (ms.f1(y, a > 1, sample_weight=w), metrics.f1_score(y, a > 1, sample_weight=w)),
        (ms.spearman(list(a), b), stats.spearmanr(a, b).statistic),
        (ms.trimmed_mean([a, b], 0.2, axis=1), stats.trim_mean([a, b], 0.2, axis=1)),
        (ms.gini(a, weights=w), distance / (2 * np.average(a, weights=w))),
    ]
    for average in ("micro", "macro", "weighted", None):
        options = {"average": average, "sample_weight": w, "zero_division": 0.0}
        pairs.append((ms.f1(true, said, **options), metrics.f1_score(true, said, **options)))
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, 1e-12, 1e-14)


def test_undefined_values_are_nan():
    values = [1.0, np.nan, 3, 4, 5]
    assert np.isnan([ms.roc_auc([1, 1], [0.2, 0.3]), ms.spearman([1, 1], [1, 2])]).all()
    assert np.isnan([ms.gini(values), ms.trimmed_mean(values, 0.2), ms.gini([0, 0])]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ms.roc_auc([0, 1, 2], [1, 2, 3]), "3 classes"),
        (lambda: ms.roc_auc([0, 1], [1, 2, 3]), "y_true has 2 and y_score has 3"),
        (lambda: ms.roc_auc([0, np.nan], [1, 2]), "missing label in row 1"),
        (lambda: ms.roc_auc([0, 1], np.eye(2)), "shape"),
        (lambda: ms.average_precision(["no", "yes"], [1, 2]), "pos_label=1"),
        (lambda: ms.f1([0, 1, 2], [0, 1, 1]), "macro"),
        (lambda: ms.f1([0, 1], [0, 1], average="mean"), "average='mean'"),
        (lambda: ms.f1([0, 1], ["0", "1"]), "numbers and the other text"),
        (lambda: ms.f1([0, 1], [0.2, 0.9], average="macro"), "0.2, which is no label"),
        (lambda: ms.trimmed_mean([1, 2], 10), "proportiontocut=10"),
        (lambda: ms.gini([1, 2], weights=[1, -1]), "negative"),
        (lambda: ms.spearman(["a", "b"], [1, 2]), "give numbers"),
        (lambda: mcxp.bootstrap(([0, 1, 2], [1, 2, 3]), ms.roc_auc, paired=True), "3 classes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_example_agrees_with_delongs_standard_error(monkeypatch):
    path = Path(__file__).parents[1] / "examples" / "compare_classifiers.py"
    monkeypatch.setattr(sys, "argv", [path.name, "1500"])
    found = runpy.run_path(str(path), run_name="__main__")
    fraud, gain = found["fraud"], found["gain"]["AUC"]
    old, new = (found[name][fraud, None] > found[name][~fraud] for name in ("old", "new"))
    wins = 1.0 * new - old
    error = np.sqrt(sum(wins.mean(axis=k).var() / wins.shape[1 - k] for k in (0, 1)))
    assert gain.value == pytest.approx(wins.mean())
    assert gain.standard_error == pytest.approx(error, rel=4.5 / np.sqrt(2 * 9999) + 0.01)
    assert found["apart"] > 2 * error
