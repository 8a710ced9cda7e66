"""Each shortcut against plain resampling, and each design against its theory."""

import numpy as np
import pytest
from scipy import stats
from support import untraceable

import mcxp
from mcxp._backends import to_host
from mcxp._backends.numpy import NumpyBackend
from mcxp._bootstrap.resamplers import errors, gathering
from mcxp._bootstrap.resamplers.sums import Sums

RNG = np.random.default_rng(0)
FRAME = {
    "x": RNG.lognormal(size=90),
    "y": RNG.normal(1e3, 1, size=90),
    "hit": RNG.random(90) < 0.5,
    "guess": RNG.random(90) < 0.6,
    "arm": np.array(["A", "B"] * 45),
    "m": RNG.normal(size=(90, 3)),
}
SUMS = [
    lambda x: [np.mean(x), np.sum(x), np.var(x), np.std(x, ddof=1)],
    lambda x, y: np.average(x, weights=y) + x.sum() / y.sum(),
    lambda x, y: np.corrcoef(x, y)[0, 1] + np.cov(x, y)[0, 1],
    lambda x, y: np.sqrt(np.mean((x - y) ** 2)),
    lambda hit, guess: 2 * (hit & guess).sum() / (hit.sum() + guess.sum()),
    lambda x, arm: x[arm == "B"].mean() / x[arm != "B"].mean() - 1,
    lambda x, y: np.sum((x - x.mean()) * (y - y.mean())) / np.sum((x - x.mean()) ** 2),
    lambda x: np.mean(((x - x.mean()) / x.std()) ** 3),
    lambda x: x.sum() / len(x) + x.std() / np.sqrt(x.size) + (1 / (x.shape[0] - 1)) * x.sum(),
    lambda x, hit: x[hit].var() + np.exp(np.log(x).mean()),
    lambda m: np.concatenate(
        [m.std(axis=0), np.corrcoef(m, rowvar=False)[0, 1:], (m.T @ m).ravel()]
    ),
    lambda x: np.mean(x / x.mean() * np.log(x / x.mean())),
    lambda x: np.mean((x / x.mean()) ** 0.3 + np.sqrt(x * x.std())),
    lambda x, y: np.polyfit(x, y, 1),
    lambda x: np.nanmean(np.sqrt(x - 1)),
    lambda m, x: np.mean(np.abs(m @ [1.0, 2, 3] - x)),
]
STATIONARY = {"block_length": 7, "blocks": "stationary"}
DESIGNS = {
    "simple": {},
    "clusters": {"clusters": RNG.integers(25, size=90)},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("statistic", SUMS, ids=range(len(SUMS)))
def test_sums_equal_plain_resampling_draw_for_draw(statistic, design):
    options = {"n_resamples": 200, "method": "expanded", "rng": 1} | DESIGNS[design]
    fast = mcxp.bootstrap(FRAME, statistic, **options)
    names = statistic.__code__.co_varnames
    plain = mcxp.bootstrap({name: FRAME[name] for name in names}, untraceable(statistic), **options)
    assert "statistic" not in (fast.why_not_fused or "")
    assert not plain.fused
    np.testing.assert_allclose(fast.bootstrap_distribution, plain.bootstrap_distribution, rtol=1e-8)
    np.testing.assert_allclose(fast.confidence_interval, plain.confidence_interval, rtol=1e-7)


def assert_same_distribution(data, statistic, resamples=3000, **options):
    options["method"] = "percentile"
    fast = mcxp.bootstrap(data, statistic, n_resamples=resamples, rng=1, **options)
    plain = mcxp.bootstrap(data, untraceable(statistic), n_resamples=resamples, rng=2, **options)
    assert "statistic" not in (fast.why_not_fused or "")
    a, b = (np.round(r.bootstrap_distribution, 9) for r in (fast, plain))
    assert stats.ks_2samp(a, b, method="asymp").pvalue > 1e-4
    assert fast.standard_error == pytest.approx(
        plain.standard_error, rel=4.5 * np.sqrt((stats.kurtosis(b) + 2) / 2 / resamples)
    )
    return fast, plain


DATA = {
    "tiny": np.array([1.0, 4.0, 9.0]),
    "tied": np.round(RNG.normal(size=40) * 2),
    "sorted": np.sort(RNG.lognormal(size=9001)),
    "whole blocks": np.sort(RNG.normal(size=8192)),
    "binary": np.sort(RNG.random(3000) < 0.02),
    "few values": np.sort(RNG.integers(1, 6, size=3000)),
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("statistic", [np.mean, np.var])
def test_sums(data, statistic):
    assert_same_distribution(DATA[data], statistic)


@pytest.mark.parametrize("data", ["tiny", "tied", "sorted"])
@pytest.mark.parametrize(
    "statistic",
    [
        np.median,
        lambda x: np.percentile(x, 95),
        lambda x: np.quantile(abs(x), 0.75) - np.quantile(abs(x), 0.25),
        lambda x: x.max() - x.min(),
    ],
)
def test_quantiles(data, statistic):
    fast, plain = assert_same_distribution(DATA[data], statistic)
    if data != "sorted":
        np.testing.assert_allclose(
            fast._replicates.acceleration, plain._replicates.acceleration, atol=1e-12
        )


@pytest.mark.parametrize(
    "design",
    [
        {"strata": np.arange(9001) % 3000},
        {"strata": np.digitize(np.arange(9001), [2, 4, 7, 100, 700])},
        {"strata": np.arange(9001) // 3030, "clusters": np.arange(9001) // 30},
        {"block_length": 2},
        {"block_length": 700},
        {"block_length": 3, "blocks": "stationary"},
        {"block_length": 4000, "blocks": "stationary"},
    ],
)
def test_designs(design):
    assert_same_distribution(DATA["sorted"], lambda x: x.mean(), 1500, **design)


@pytest.mark.parametrize("design", [{"strata": np.arange(90) % 4}, {"block_length": 7}, STATIONARY])
def test_jackknives_of_designs_agree(design):
    fast, plain = assert_same_distribution(FRAME["x"], lambda x: x.std(), **design)
    np.testing.assert_allclose(fast._replicates.acceleration, plain._replicates.acceleration)


@pytest.fixture
def few_slabs_suffice(monkeypatch):
    monkeypatch.setattr(gathering, "_MANY_SLABS", 2)


@pytest.mark.usefixtures("few_slabs_suffice")
@pytest.mark.parametrize("n", [5 * 4096, 11 * 4096 + 700])
def test_a_tree_of_binomials_shares_draws_out_evenly(n):
    x, count = np.arange(n) / n, 2000
    result = mcxp.bootstrap(x, lambda x: [x.mean(), (1e-9 * x + 1).sum()], n_resamples=count, rng=1)
    means, draws = result.bootstrap_distribution
    other = mcxp.bootstrap(x, n_resamples=count, rng=2).bootstrap_distribution
    assert abs(np.corrcoef(means, other)[0, 1]) < 4.5 / np.sqrt(count)
    np.testing.assert_allclose(draws, n, atol=1e-3)
    assert stats.kstest(means, stats.norm(x.mean(), x.std() / np.sqrt(n)).cdf).pvalue > 1e-4
    assert abs(np.corrcoef(means[1:], means[:-1])[0, 1]) < 4.5 / np.sqrt(count)


@pytest.mark.usefixtures("few_slabs_suffice")
@pytest.mark.parametrize("options", [{}, {"strata": np.arange(30_000) < 9000}, {"block_length": 3}])
def test_one_job_for_all_slabs_makes_the_same_draws(options, monkeypatch):
    x = np.sqrt(np.arange(30_000))
    apart = mcxp.bootstrap(x, np.std, n_resamples=99, rng=1, workers=3, **options)
    monkeypatch.setattr(NumpyBackend, "distant", True)
    together = mcxp.bootstrap(x, np.std, n_resamples=99, rng=1, workers=1, **options)
    np.testing.assert_allclose(together.bootstrap_distribution, apart.bootstrap_distribution, 1e-12)


@pytest.mark.usefixtures("few_slabs_suffice")
def test_backends_agree_on_a_tree_of_binomials(backend):
    test_backends_agree(backend, DATA["sorted"], np.mean, {})


def test_stationary_blocks_that_miss_an_outlier_keep_their_digits():
    x = np.append(1e17, FRAME["x"])
    result = mcxp.bootstrap(x, np.sum, n_resamples=3000, rng=1, **STATIONARY)
    missed = result.bootstrap_distribution[result.bootstrap_distribution < 1e16]
    assert missed.mean() == pytest.approx(91 * FRAME["x"].mean(), rel=0.05)
    assert len(np.unique(missed)) > 0.9 * len(missed)


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((DATA["sorted"][::3],), lambda x: [x.mean(), x.std()], {}),
        (
            (DATA["sorted"],),
            lambda x: x.sum() / len(x),
            {"clusters": RNG.integers(3000, size=9001)},
        ),
        ((DATA["binary"], FRAME["y"]), lambda a, b: a.mean() / b.var(), {}),
    ],
)
def test_a_kernel_studentizes_as_the_host_does(data, statistic, options, monkeypatch):
    options |= {"n_resamples": 100, "method": "studentized", "rng": 1}
    with monkeypatch.context() as patched:
        patched.delattr(Sums, "with_deletions")
        on_device = mcxp.bootstrap(data, statistic, **options)
    monkeypatch.setattr(errors, "_LEAST_DRAWS", np.inf)
    on_host = mcxp.bootstrap(data, statistic, **options)
    np.testing.assert_allclose(on_device._replicates.t, on_host._replicates.t, 1e-7, 1e-9)


def test_studentized_strata_give_t_values_of_unit_variance():
    x, count = DATA["whole blocks"], 1000
    options = {"strata": np.digitize(x, [-1, 0.5]), "method": "studentized", "rng": 1}
    t = mcxp.bootstrap(x, n_resamples=count, **options)._replicates.t
    assert t.std() == pytest.approx(1, abs=4.5 / np.sqrt(2 * count))


def test_strata_are_like_independent_samples():
    x, y = FRAME["x"][:30], FRAME["x"][30:]
    apart = mcxp.bootstrap((x, y), lambda x, y: (x.sum() + y.sum()) / (len(x) + len(y)), rng=1)
    assert apart.standard_error == pytest.approx(
        np.sqrt(30 * x.var() + 60 * y.var()) / 90, rel=0.04
    )
    first = np.arange(90) < 30
    within = mcxp.bootstrap(
        {"x": FRAME["x"], "first": first},
        lambda x, first: x[first].mean() - x[~first].mean(),
        strata="first",
        rng=1,
    )
    apart = mcxp.bootstrap((x, y), lambda x, y: x.mean() - y.mean(), rng=1)
    np.testing.assert_allclose(within._replicates.acceleration, apart._replicates.acceleration)


def test_resamples_respect_their_design(backend):
    rows, seen = np.arange(12), []

    def resamples(**design):
        seen.clear()
        record = untraceable(lambda x: seen.append(to_host(x).astype(int)) or x.mean())
        mcxp.bootstrap(
            rows * 1.0, record, n_resamples=20, rng=1, method="basic", backend=backend, **design
        )
        return seen[-20:]

    assert all(np.array_equal(x % 3, rows % 3) for x in resamples(strata=rows % 3))
    for x in resamples(clusters=rows // 2, strata=rows // 6):
        assert np.array_equal(x[::2] + 1, x[1::2])
        assert np.array_equal(x // 6, rows // 6)
    for x in resamples(block_length=5):
        assert len(x) == 12
        assert np.all(np.delete(np.diff(x), [4, 9]) % 12 == 1)


def test_order_dependent_statistics_get_plain_draws():
    rising = np.linspace(-1, 1, 10_000)
    drawdown = lambda x: np.max(np.maximum.accumulate(np.cumsum(x)) - np.cumsum(x))
    result = mcxp.bootstrap(rising, drawdown, n_resamples=50, method="percentile", rng=1)
    assert result.bootstrap_distribution.max() < result.value / 5


def test_blocks_widen_the_interval_of_a_dependent_series():
    noise = np.random.default_rng(1).normal(size=20_009)
    series = np.convolve(noise, np.ones(10), "valid")
    result = mcxp.bootstrap(series, block_length=200, rng=1)
    assert result.method == "percentile"
    # From 100 blocks, the estimate has a relative error of about 1 / √200.
    assert result.standard_error == pytest.approx(10 / np.sqrt(20_000), rel=4.5 / np.sqrt(200))


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        (DATA["sorted"], np.std, {}),
        (DATA["sorted"], np.mean, {"strata": np.arange(9001) % 3000}),
        (DATA["binary"], np.mean, {}),
        (RNG.normal(size=(300, 11)), np.mean, {"block_length": 7}),
        (FRAME["m"], np.var, STATIONARY),
        (DATA["sorted"][::4], np.std, {"method": "studentized"}),
        (FRAME["x"], np.median, {}),
        (FRAME["m"], untraceable(lambda m: np.median(m, axis=0)), {"strata": FRAME["arm"]}),
        (FRAME["m"], untraceable(lambda m, axis: np.ptp(m, axis=axis)), {"vectorized": True}),
    ],
)
def test_backends_agree(backend, data, statistic, options):
    found, expected = (
        mcxp.bootstrap(data, statistic, n_resamples=40, rng=1, backend=b, **options)
        for b in (backend, "numpy")
    )
    np.testing.assert_allclose(
        found.bootstrap_distribution, expected.bootstrap_distribution, rtol=1e-10, atol=1e-13
    )
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, rtol=1e-9)
