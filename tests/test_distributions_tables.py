"""SciPy distributions whose tables are hard to get right, and arrays that hide something."""

import numpy as np
import pytest
from scipy import special, stats
from support import on_kernel, sampled

import mcxp

TAILS = 10.0 ** -np.linspace(1, 9, 40)
GRID = np.concatenate([np.random.default_rng(0).random(300), TAILS, 1 - TAILS])


def quantiles(distribution, u=GRID):
    return on_kernel("numpy", mcxp.FromScipy(distribution)._table.inverse, u)


def two_modes(weight, far):
    bell = lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return {
        "_pdf": lambda self, x: (1 - weight) * bell(x) + weight * bell(x - far),
        "_cdf": lambda self, x: (1 - weight) * special.ndtr(x) + weight * special.ndtr(x - far),
    }


def continuous(methods, **options):
    return type("Own", (stats.rv_continuous,), methods)(**options)()


@pytest.mark.parametrize(("weight", "far"), [(0.3, 50), (1e-6, -1e4)])
def test_a_far_mode_is_kept(weight, far):
    d = continuous(two_modes(weight, far))
    np.testing.assert_allclose(d.cdf(quantiles(d)), GRID, rtol=2e-7, atol=2e-13)


def test_a_far_mode_is_kept_with_only_a_density():
    methods = two_modes(0.3, 50)
    x = quantiles(continuous({"_pdf": methods["_pdf"]}))
    np.testing.assert_allclose(methods["_cdf"](None, x), GRID, atol=1e-7)


def test_a_density_with_a_gap():
    x = quantiles(continuous({"_pdf": lambda self, x: 0.5 * (abs(x - 5) > 4)}, a=0, b=10))
    np.testing.assert_allclose(x, 2 * GRID + 8 * (GRID > 0.5), atol=1e-6)


@pytest.mark.parametrize("low", [0, -np.inf])
def test_a_jump_is_an_atom(low):
    cdf = lambda self, x: np.where(x < 0, 0, 1 - 0.7 * np.exp(-abs(x)))
    x = quantiles(continuous({"_cdf": cdf}, a=low))
    assert np.all(x[GRID < 0.3] == 0)
    np.testing.assert_allclose(cdf(None, x[GRID > 0.3]), GRID[GRID > 0.3], atol=1e-7)


def test_a_quantile_function_that_contradicts_the_cdf_is_not_used():
    methods = {"_cdf": lambda self, x: x * x, "_ppf": lambda self, q: q}
    np.testing.assert_allclose(quantiles(continuous(methods, a=0, b=1)) ** 2, GRID, atol=1e-7)


def test_mass_that_does_not_add_up_is_refused():
    with pytest.raises(ValueError, match="adds up to 1"):
        mcxp.FromScipy(continuous({"_cdf": lambda self, x: 0.9 * special.ndtr(x)}))


@pytest.mark.parametrize("far", [500_003, 10**9 + 7])
@pytest.mark.parametrize("has_cdf", [False, True])
def test_far_discrete_mass_is_kept_or_refused(far, has_cdf):
    methods = {"_pmf": lambda self, k: 0.9995 * (k < 10) / 10 + 0.0005 * (k == far)}
    if has_cdf:
        near = lambda k: 0.9995 * np.minimum(np.floor(k) + 1, 10) / 10
        methods["_cdf"] = lambda self, k: near(k) + 0.0005 * (k >= far)
    d = type("Own", (stats.rv_discrete,), methods)()()
    if has_cdf or far < 10**6:
        assert quantiles(d, np.array([0.9994, 0.9996])).tolist() == [9, far]
    else:
        with pytest.raises(ValueError, match=r"add up to 0\.9995.*values="):
            mcxp.FromScipy(d)


def test_changed_parameters_give_a_new_table():
    mu = np.zeros(2)

    class Shifted(stats.rv_continuous):
        _cdf = staticmethod(lambda x: special.ndtr(x - mu[0]))
        _ppf = staticmethod(lambda q: special.ndtri(q) + mu[0])

    inputs = {"frozen": stats.norm(mu), "own": Shifted()()}
    before = sampled(inputs, 10, rng=1)
    mu += 10
    for name, x in sampled(inputs, 10, rng=1).items():
        np.testing.assert_allclose(x, before[name] + 10)


def test_distributions_that_differ_are_described_differently():
    listed = [stats.rv_discrete(values=([0, 1, k], [0.5, 0.48, 0.02])) for k in (100, 900)]
    a, b = (str(mcxp.FromScipy(d).description()) for d in listed)
    assert a != b


@pytest.mark.parametrize(
    "make",
    [
        mcxp.Choice, mcxp.Normal, lambda x: mcxp.Normal([x, x]), lambda x: mcxp.Choice([1, 2], x),
        lambda x: mcxp.FromScipy(stats.norm(x)), lambda x: mcxp.MultivariateNormal(x, np.eye(2)),
    ],
)  # fmt: skip
def test_masked_values_are_refused(make):
    with pytest.raises(ValueError, match="masked"):
        make(np.ma.array([0.5, 0.5], mask=[False, True]))
    assert make(np.ma.array([0.5, 0.5], mask=False)).shape in [(), (2,), (2, 2)]


def test_a_poisson_binomial_of_many_probabilities():
    x = quantiles(stats.poisson_binom(np.full(70, 0.3), loc=2))
    np.testing.assert_array_equal(x, stats.binom(70, 0.3, loc=2).ppf(GRID))


def test_a_discrete_distribution_moved_by_a_fraction():
    x = quantiles(stats.poisson(2, loc=0.1))
    np.testing.assert_allclose(x, stats.poisson(2).ppf(GRID) + 0.1)


def test_a_wide_beta_binomial():
    x = np.floor(quantiles(stats.betabinom(10**6, 0.5, 0.5)))
    cdf = np.append(0, np.cumsum(stats.betabinom(10**6, 0.5, 0.5).pmf(np.arange(10**6 + 1))))
    assert np.all((cdf[x.astype(int)] <= GRID + 1e-7) & (cdf[x.astype(int) + 1] >= GRID - 1e-7))


@pytest.mark.parametrize(("low", "high"), [(10, np.inf), (-np.inf, -10), (9, 9.5)])
def test_a_normal_truncated_far_out(low, high):
    x = quantiles(stats.truncate(stats.Normal(), lb=low, ub=high))
    np.testing.assert_allclose(stats.truncnorm(low, high).cdf(x), GRID, atol=1e-7)


def test_a_singular_covariance_in_float32():
    factors = np.random.default_rng(1).normal(size=(12, 3)).astype(np.float32)
    cov = factors @ factors.T
    x = sampled({"x": mcxp.MultivariateNormal(np.zeros(12), cov)}, 10**5, rng=1)["x"]
    scale = np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    assert np.all(abs(np.cov(x.T) - cov) < 4.5 * scale * np.sqrt(2 / 10**5))


def test_a_choice_of_one_number_names_the_remedy():
    with pytest.raises(TypeError, match=r"range\(6\)"):
        mcxp.Choice(6)
