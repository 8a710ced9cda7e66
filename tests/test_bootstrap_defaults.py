"""The default interval on small samples, small strata, and shortcuts on awkward data."""

import pickle

import numpy as np
import pytest
from scipy import sparse, stats

import mcxp


def whole(statistic):
    return lambda *arrays: statistic(*map(np.asarray, arrays))


def sd(x):
    return x.std(ddof=1)


def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


@pytest.mark.parametrize(
    ("draw", "statistic", "rows", "options", "target"),
    [
        ("exponential", np.mean, 8, {}, 0.92),
        ("normal", sd, 8, {}, 0.92),
        ("exponential", np.mean, 24, {"clusters": np.arange(24) // 3}, 0.92),
        ("exponential", np.mean, 60, {"strata": np.arange(60) // 2}, 0.93),
    ],
)
def test_coverage(draw, statistic, rows, options, target):
    seeds, held = 200, 0
    for seed in range(seeds):
        x = getattr(np.random.default_rng(seed), draw)(size=rows)
        result = mcxp.bootstrap(x, statistic, n_resamples=299, rng=seed, **options)
        held += result.confidence_interval.low <= 1 <= result.confidence_interval.high
    assert held / seeds > target - 2 * np.sqrt(target * (1 - target) / seeds)


@pytest.mark.parametrize(("n", "method"), [(25, "studentized"), (26, "expanded"), (100, "bca")])
def test_the_method_follows_the_size(n, method):
    x = np.random.default_rng(0).normal(size=n)
    result = mcxp.bootstrap(x, n_resamples=199, rng=1)
    assert result.method == method
    assert result.interval() == result.confidence_interval


def test_intervals_stay_in_range():
    for seed in range(25):
        x, noise = np.random.default_rng(seed).lognormal(size=(2, 6))
        for data, statistic, least, most in (
            ((x, x + 0.3 * noise), correlation, -1, 1),
            ((x,), sd, 0, np.inf),
            ((x,), lambda x: np.tanh(x.mean()), 0, 1),
            ((np.arange(6) <= seed % 5,), np.mean, 0, 1),
        ):
            result = mcxp.bootstrap(
                data, statistic, paired=True, nan_policy="omit", n_resamples=199, rng=1
            )
            assert least <= result.confidence_interval.low < result.confidence_interval.high <= most


@pytest.mark.parametrize(
    "design", [{}, {"clusters": np.arange(18) % 7}, {"strata": np.arange(18) % 2}]
)
def test_the_default_does_not_depend_on_the_shortcut(design, backend):
    x = np.random.default_rng(0).normal(size=18)
    if "strata" in design:
        x, design = x[np.argsort(design["strata"])], {"strata": np.arange(18) // 9}
    fast, slow = (
        mcxp.bootstrap(x, f, n_resamples=64, rng=1, backend=backend, **design)
        for f in (sd, whole(sd))
    )
    assert fast.method == slow.method == "studentized"
    np.testing.assert_allclose(fast._replicates.t.std(), slow._replicates.t.std(), rtol=4.5 / 8)
    if "strata" not in design:
        np.testing.assert_allclose(fast.confidence_interval, slow.confidence_interval)


@pytest.mark.parametrize("statistic", [np.mean, lambda x, axis: np.asarray(x).mean(axis)])
@pytest.mark.parametrize("sizes", [[2] * 30, [3, 2], [5, 2, 300]])
def test_small_strata_have_an_unbiased_error(statistic, sizes, backend):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=len(strata)) / np.repeat(sizes, sizes)
    truth = np.sqrt(sum(m * x[strata == h].var(ddof=1) for h, m in enumerate(sizes))) / len(x)
    result = mcxp.bootstrap(x, statistic, strata=strata, method="normal", rng=1, backend=backend)
    assert result.standard_error == pytest.approx(truth, rel=4.5 / np.sqrt(2 * 9999))


def test_strata_of_one_unit():
    x = np.arange(200.0)
    with pytest.raises(ValueError, match=r"180 of the 181 strata.*merge"):
        mcxp.bootstrap(x, strata=np.minimum(x, 180))
    with pytest.warns(mcxp.DegenerateDataWarning, match="1 of the 2 strata"):
        mcxp.bootstrap(x, strata=x == 0, n_resamples=99)


@pytest.mark.parametrize("outlier", [1e2, 1e4, 1e6, 1e9, 1e18])
@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize("design", [{}, {"clusters": np.arange(100) % 30}])
def test_outliers_cost_no_digits(outlier, offset, design):
    x, y = np.random.default_rng(0).normal(offset, size=(2, 100))
    x[7] += outlier
    for statistic in (
        lambda x, y: x.mean() / y.std(),
        lambda x, y: x.std(),
        lambda x, y: np.mean(((x - x.mean()) / x.std()) ** 4),
        lambda x, y: np.log(abs(x).mean()),
        correlation,
    ):
        fast, slow = (
            mcxp.bootstrap((x, y), f, paired=True, method="bca", n_resamples=60, rng=1, **design)
            for f in (statistic, whole(statistic))
        )
        np.testing.assert_allclose(fast.bootstrap_distribution, slow.bootstrap_distribution, 1e-7)
        np.testing.assert_allclose(
            fast._replicates.acceleration, slow._replicates.acceleration, atol=1e-6
        )


def test_blocks_that_miss_an_outlier_keep_their_digits():
    x = np.append(1e20, np.random.default_rng(0).uniform(1, 2, 98))
    means = mcxp.bootstrap(x, block_length=5, n_resamples=500, rng=1).bootstrap_distribution
    assert abs(means[means < 1e17] - x[1:].mean()).max() < 5 * 0.29 / np.sqrt(99)


@pytest.mark.parametrize("wrap", [lambda f: f, whole])
def test_a_spread_that_is_only_rounding_counts_as_none(wrap):
    d = wrap(lambda a, b: (b.mean() - a.mean()) / np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2))
    data = [0.1, 0.7, 1.3], [1.1, 2.3, 2.9]
    result = mcxp.bootstrap(data, d, paired=False, nan_policy="omit", n_resamples=1500, rng=1)
    assert result.standard_error == pytest.approx(1.9, rel=0.25)
    assert result.omitted_resamples == pytest.approx(1500 / 81, abs=4.5 * np.sqrt(1500 / 81))


def test_a_capped_length_under_unequal_clusters():
    x, clusters = np.arange(110.0), np.digitize(np.arange(110), [2, 5, 9, 60, 70])
    capped = lambda x: x.sum() / min(len(x), 100)
    a, b = (
        mcxp.bootstrap(x, f, clusters=clusters, method="basic", n_resamples=99, rng=1)
        for f in (capped, whole(capped))
    )
    np.testing.assert_allclose(a.bootstrap_distribution, b.bootstrap_distribution)


@pytest.mark.parametrize("kind", [int, str])
def test_each_draw_of_a_cluster_has_its_own_label(kind):
    rng = np.random.default_rng(0)
    user, revenue = rng.integers(40, size=300), rng.exponential(size=300)
    session = 3 * user + rng.integers(3, size=300)
    frame = {"revenue": revenue, "user": user.astype(kind), "session": session.astype(kind)}
    frame["share"] = 1 / np.bincount(session)[session]

    def replicates(statistic):
        return mcxp.bootstrap(
            frame, statistic, clusters="user", method="basic", n_resamples=50, rng=1
        ).bootstrap_distribution

    np.testing.assert_allclose(
        replicates(lambda revenue, user: revenue.sum() / len(np.unique(user))),
        replicates(lambda revenue: revenue.sum() / len(set(user))),
    )
    np.testing.assert_allclose(
        replicates(lambda revenue, session: revenue.sum() / len(np.unique(session))),
        replicates(lambda revenue, share: revenue.sum() / share.sum()),
    )
    frame["weight"] = user
    np.testing.assert_allclose(
        replicates(lambda revenue, user: revenue @ np.asarray(user).astype(int)),
        replicates(lambda revenue, weight: revenue @ weight),
    )


def test_the_jackknife_waits_until_it_is_needed():
    x, calls = np.random.default_rng(0).lognormal(size=300), []
    statistic = lambda x: calls.append(1) or np.asarray(x).mean()
    expected = mcxp.bootstrap(x, statistic, n_resamples=100, rng=1).confidence_interval
    calls.clear()
    a, b = (mcxp.bootstrap(x, statistic, method="percentile", n_resamples=100, rng=1) for _ in "ab")
    assert len(calls) < 220
    x[:] = 0
    assert (
        a.interval(method="bca") == pickle.loads(pickle.dumps(b)).interval(method="bca") == expected
    )


def test_many_products_take_whole_resamples():
    table = np.random.default_rng(0).normal(size=(500, 100))
    for statistic in (lambda d: np.corrcoef(d.T)[0, 1], lambda d: (d.T @ d)[0, 1]):
        result = mcxp.bootstrap(table, statistic, method="basic", n_resamples=9)
        assert "statistic" in result.why_not_fused


def test_the_printout_counts_rows_and_clusters():
    x = np.append(stats.norm.ppf(np.arange(1, 200) / 200), np.nan)
    result = mcxp.bootstrap(x, clusters=np.arange(200) % 50, nan_policy="omit", n_resamples=99)
    assert "99 resamples of 199 rows (1 dropped) in 50 clusters" in str(result)


def test_messages_name_the_cause():
    with pytest.raises(TypeError, match=r"2 samples, but the statistic takes 1.*lambda a, b"):
        mcxp.bootstrap(([1, 2], [3, 4, 5]), np.mean)
    with pytest.raises(TypeError, match=r"sparse matrix.*toarray"):
        mcxp.bootstrap(sparse.eye_array(5).tocsr())


def test_python_numbers_and_row_lookups_keep_the_shortcut():
    rng = np.random.default_rng(0)
    data = rng.random((200, 3)), rng.integers(3, size=200)
    loss = lambda p, t: float(-np.log(p[np.arange(len(t)), t]).mean())
    fast, slow = (
        mcxp.bootstrap(data, f, paired=True, n_resamples=50, rng=1) for f in (loss, whole(loss))
    )
    assert "statistic" not in (fast.why_not_fused or "")
    np.testing.assert_allclose(fast.bootstrap_distribution, slow.bootstrap_distribution)
