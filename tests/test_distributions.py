"""Every distribution against SciPy's, in its body and its tails."""

import pickle

import numpy as np
import pytest
from scipy import stats
from support import on_kernel, sampled

import mcxp

BUILT_IN = [
    (mcxp.Uniform(-2, 5), stats.uniform(-2, 7)),
    (mcxp.Normal(3, 2), stats.norm(3, 2)),
    (mcxp.LogNormal(mu=1, sigma=0.5), stats.lognorm(0.5, scale=np.e)),
    (mcxp.LogNormal(mean=50, sd=20), stats.lognorm(np.log(1.16) ** 0.5, scale=50 / 1.16**0.5)),
    (mcxp.Exponential(mean=4), stats.expon(scale=4)),
    (mcxp.Triangular(1, 2, 5), stats.triang(0.25, 1, 4)),
    (mcxp.Triangular(0, 0, 1), stats.triang(0)),
]
CONTINUOUS = [
    stats.gamma(2.5, scale=3), stats.gamma(0.05), stats.beta(2, 5), stats.t(3), stats.cauchy(),
    stats.weibull_min(1.5, scale=10), stats.gumbel_r(5, 2), stats.pareto(2.5), stats.triang(0.3),
    stats.dweibull(2), stats.truncnorm(-1, 3), stats.lognorm(2), stats.expon,
]  # fmt: skip
DISCRETE = [
    stats.poisson(4), stats.poisson(1e5), stats.binom(20, 0.3), stats.binom(10**6, 1e-7),
    stats.geom(0.001), stats.nbinom(3, 0.2), stats.randint(-3, 9), stats.bernoulli(0.5),
    stats.poisson(2, loc=0.5), stats.rv_discrete(values=([1.5, 4, 100], [0.2, 0.7, 0.1])),
]  # fmt: skip
TAILS = 10.0 ** -np.linspace(1, 15, 300)
GRID = np.concatenate([np.random.default_rng(0).random(3000), TAILS, 1 - TAILS])


def inverse_cdf(distribution, backend="numpy"):
    return on_kernel(backend, mcxp.FromScipy(distribution)._table.inverse, GRID)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("ours", "theirs"), BUILT_IN, ids=range(len(BUILT_IN)))
def test_body_and_tails(ours, theirs, dtype):
    x = sampled({"x": ours}, 200_000, rng=1, dtype=dtype)["x"]
    assert x.dtype == dtype
    assert stats.kstest(x, theirs.cdf).pvalue > 1e-4
    n, tails = 20_000_000, np.array([1e-2, 1e-4, 1e-6])
    low, high = theirs.ppf(tails), theirs.isf(tails)
    model = lambda x: np.hstack([x[:, None] < low, x[:, None] > high])
    hits = n * mcxp.simulate(model, {"x": ours}, n, rng=2, dtype=dtype).value
    for count, p in zip(hits, np.tile(tails, 2), strict=True):
        assert stats.binomtest(round(count), n, p).pvalue > 1e-5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_backend_draws_the_same(backend, dtype):
    others = [
        mcxp.Bernoulli(0.3), mcxp.Choice([1, 5, 9]), mcxp.Choice([0.5, 2], p=[0.9, 0.1], shape=2),
        mcxp.MultivariateNormal([0, 1], [[1, 0.5], [0.5, 2]]), stats.gamma(2), stats.poisson(3),
        stats.dweibull(2), mcxp.Normal([0, 5], 1, shape=(3, 2)),
    ]  # fmt: skip
    inputs = {f"x{k}": d for k, d in enumerate([ours for ours, _ in BUILT_IN] + others)}
    found, expected = (
        sampled(inputs, 1003, rng=1, dtype=dtype, backend=b) for b in (backend, "numpy")
    )
    for name, x in found.items():
        tolerance = 50 * np.finfo(dtype).eps
        np.testing.assert_allclose(
            x, expected[name], rtol=tolerance, atol=5 * tolerance, strict=True
        )


def test_normals_of_one_block_are_independent():
    for dtype in ("float64", "float32"):
        z = sampled({"z": mcxp.Normal()}, 400_000, rng=3, dtype=dtype)["z"]
        cells = np.minimum(6 * stats.norm.cdf(z), 5).astype(int).reshape(-1, 4) @ 6 ** np.arange(4)
        assert stats.chisquare(np.bincount(cells, minlength=6**4)).pvalue > 1e-4


@pytest.mark.parametrize("distribution", CONTINUOUS, ids=range(len(CONTINUOUS)))
def test_continuous_tables_have_their_stated_accuracy(distribution):
    x, tail = inverse_cdf(distribution), np.minimum(GRID, 1 - GRID)
    found = np.where(GRID < 0.5, distribution.cdf(x), distribution.sf(x))
    assert np.all(abs(found - tail) <= 2e-7 * tail + 2e-13)
    assert distribution.support()[0] <= x.min() <= x.max() <= distribution.support()[1]


@pytest.mark.parametrize("distribution", DISCRETE, ids=range(len(DISCRETE)))
def test_discrete_tables_invert_the_cdf(distribution):
    x, slack = inverse_cdf(distribution), 1 + 1e-8
    assert np.all(distribution.pmf(x) > 0)
    assert np.all(distribution.cdf(x) * slack >= GRID)
    assert np.all((distribution.sf(x) + distribution.pmf(x)) * slack >= 1 - GRID)


@pytest.mark.parametrize(
    "distribution",
    [stats.randint(0, 10**12), stats.geom(1e-8), stats.yulesimon(1.2), stats.poisson(1e9)],
)
def test_wide_discrete_distributions(distribution):
    x = inverse_cdf(distribution)
    x = np.floor(x)
    assert np.all((distribution.cdf(x) >= GRID - 1e-5) & (distribution.cdf(x - 1) <= GRID + 1e-5))


def test_distributions_with_no_quantile_function_of_their_own():
    class Ramp(stats.rv_continuous):
        def _pdf(self, x):
            return 2 * x

    np.testing.assert_allclose(inverse_cdf(Ramp(a=0, b=1)()) ** 2, GRID, atol=1e-9)
    angles = inverse_cdf(stats.vonmises(2))
    np.testing.assert_allclose(stats.vonmises(2).cdf(angles), GRID, atol=1e-9)
    counts = sampled({"x": stats.zipf(2.5)}, 10**5, rng=1)["x"]
    assert stats.binomtest((counts == 1).sum(), 10**5, stats.zipf(2.5).pmf(1)).pvalue > 1e-4


def test_a_gap_in_the_support_stays_empty():
    x = inverse_cdf(stats.rv_histogram(([3, 0, 4], [0, 1, 2, 3]), density=False))
    assert not np.any((x > 1 + 1e-9) & (x < 2 - 1e-9))


def test_new_style_distributions():
    mixture = stats.Mixture(
        [stats.Normal(mu=-2, sigma=1), stats.Normal(mu=3, sigma=0.5)], weights=[0.3, 0.7]
    )
    for d in (
        stats.Normal(mu=1, sigma=2),
        stats.make_distribution(stats.gamma)(a=2.0) * 3,
        mixture,
    ):
        np.testing.assert_allclose(d.cdf(inverse_cdf(d)), GRID, rtol=2e-7, atol=2e-13)
    if hasattr(stats, "Binomial"):
        np.testing.assert_array_equal(
            inverse_cdf(stats.Binomial(n=20, p=0.3))[:3000], stats.binom(20, 0.3).ppf(GRID[:3000])
        )


def test_scipy_distributions_run_fused_with_shapes(backend):
    inputs = {
        "a": mcxp.FromScipy(stats.gamma(2), shape=(2, 2)),
        "b": stats.poisson([1, 10, 100]),
        "c": stats.Normal(mu=np.array([0.0, 5.0])),
    }
    result = mcxp.simulate(lambda **draws: draws, inputs, 20_000, rng=1, backend=backend)
    for name, mean in (("a", np.full((2, 2), 2)), ("b", [1, 10, 100]), ("c", [0, 5])):
        assert np.all(abs(result[name].value - mean) < 4.5 * result[name].standard_error)
        assert "traced" not in (result[name].why_not_fused or "")


def test_integer_draws_mix_with_floats(backend):
    inputs = {"b": mcxp.Bernoulli(0.5), "k": stats.randint(-9, 9), "c": mcxp.Choice([-(2**50), 7])}
    model = lambda b, k, c: 0.5 * b + k / 3 + (b + k) % 4 + (c == 7)
    result = mcxp.simulate(model, inputs, 500, keep=500, rng=1, backend=backend)
    np.testing.assert_allclose(result.samples, model(**sampled(inputs, 500, rng=1)), atol=1e-14)


def test_bernoulli_and_choice():
    inputs = {
        "b": mcxp.Bernoulli([0, 1e-3, 0.5, 1]),
        "c": mcxp.Choice([10, 20, 30, 40], p=[0.5, 0, 0.499, 0.001]),
        "even": mcxp.Choice([0.5, 1.5, 2.5]),
        "rows": mcxp.Choice([[1, 2], [3, 4]], shape=3),
    }
    n = 10**6
    x = sampled(inputs, n, rng=1)
    assert x["b"].dtype == x["c"].dtype == np.int64
    assert (x["b"][:, 0].max(), x["b"][:, 3].min()) == (0, 1)
    counts = [
        *x["b"][:, 1:3].sum(axis=0),
        *((x["c"] == v).sum() for v in (10, 20, 40)),
        (x["even"] == 2.5).sum(),
    ]
    for count, p in zip(counts, [1e-3, 0.5, 0.5, 0, 0.001, 1 / 3], strict=True):
        assert stats.binomtest(count, n, p).pvalue > 1e-4
    assert x["rows"].shape == (n, 3, 2)
    assert np.all(np.diff(x["rows"]) == 1)


def test_multivariate_normal():
    sd = np.array([1e-6, 1, 1e6])
    correlation = np.array([[1, 0.5, -0.3], [0.5, 1, 0], [-0.3, 0, 1]])
    n = 400_000
    x = (
        sampled({"x": mcxp.MultivariateNormal(sd, correlation * np.outer(sd, sd))}, n, rng=1)["x"]
        / sd
    )
    np.testing.assert_allclose(np.cov(x.T), correlation, atol=4.5 * np.sqrt(2 / n))
    assert stats.kstest(x @ [1, 1, 1], stats.norm(3, correlation.sum() ** 0.5).cdf).pvalue > 1e-4
    singular = sampled({"x": mcxp.MultivariateNormal([0, 0], [[1, 2], [2, 4]])}, 100, rng=1)["x"]
    np.testing.assert_allclose(singular[:, 1], 2 * singular[:, 0])


def test_distributions_are_values():
    normal = mcxp.Normal([1, 2], 3)
    assert pickle.loads(pickle.dumps(normal)) == normal != mcxp.Normal([1, 2], 4)
    with pytest.raises(AttributeError):
        normal.sd = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mcxp.Normal(0, -1), "sd=-1.0.*negative"),
        (lambda: mcxp.Normal("0", 1), "mean='0'"),
        (lambda: mcxp.Normal(np.nan, 1), "finite"),
        (lambda: mcxp.Normal([1, 2], 1, shape=3), "does not match"),
        (lambda: mcxp.Normal(shape=2.5), "whole number"),
        (lambda: mcxp.Normal(shape=10**9), "limit"),
        (lambda: mcxp.Uniform(2, 1), "below high"),
        (lambda: mcxp.Uniform(-1e308, 1e308), "range"),
        (lambda: mcxp.LogNormal(mean=1, sigma=1), "mu and sigma"),
        (lambda: mcxp.LogNormal(mean=-1, sd=1), "above 0"),
        (lambda: mcxp.Exponential(mean=0), "above 0"),
        (lambda: mcxp.Triangular(0, 3, 2), "mode"),
        (lambda: mcxp.Bernoulli(5), "0.05"),
        (lambda: mcxp.Choice(["a", "b"]), "codes"),
        (lambda: mcxp.Choice([1, 2], p=[1, 2]), "sums to 3"),
        (lambda: mcxp.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: mcxp.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: mcxp.FromScipy(stats.gamma(-1)), "rejects"),
        (lambda: mcxp.FromScipy(stats.gamma), "parameters set"),
        (lambda: mcxp.sample({"x": stats.wishart(3, 1)}, 5), "univariate"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("size", [1, 16, 17, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_choices_short_and_long(size, weighted):
    weights = (np.arange(size) + 1.0) % 5 if weighted else np.ones(size)
    p = weights / weights.sum()
    drawn = sampled({"c": mcxp.Choice(range(size), p if weighted else None)}, 10**5, rng=1)["c"]
    shares = np.bincount(drawn, minlength=size) / 10**5
    assert np.all(abs(shares - p) <= 5 * np.sqrt(p * (1 - p) / 10**5))
