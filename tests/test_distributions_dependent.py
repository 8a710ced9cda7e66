"""Inputs that name each other, and copulas."""

import math

import numpy as np
import pytest
from scipy import stats
from support import assert_near, sampled, untraceable

import mcxp

CLAIMS = {"claims": mcxp.Poisson("rate"), "rate": mcxp.Gamma(mean=20, sd=4)}
ORTHANT = 0.25 + math.asin(0.6) / (2 * math.pi)


def test_a_poisson_with_a_gamma_mean_is_negative_binomial():
    model = lambda claims: np.stack([claims, (claims - 20) ** 2, claims > 45], axis=1)
    result = mcxp.simulate(model, CLAIMS, rng=1)
    assert_near(result, [20, 36, stats.nbinom(25, 1 / 1.8).sf(45)])
    assert result.fused


def test_every_backend_draws_the_same(backend):
    inputs = mcxp.correlated({"a": mcxp.PERT(1, 2, 5), "b": mcxp.Normal()}, 0.5, df=4)
    inputs |= {"k": mcxp.Poisson(lambda a: 25 * a), "order": mcxp.Permutation(10)}
    found, expected = (sampled(inputs, 201, rng=1, backend=b) for b in (backend, "numpy"))
    for name, x in found.items():
        np.testing.assert_allclose(x, expected[name], 1e-9, 1e-9, strict=True)


def test_float32_draws():
    inputs = CLAIMS | mcxp.correlated({"u": mcxp.Uniform(), "size": mcxp.Weibull(1)}, 0.5)
    x = sampled(inputs | {"g": mcxp.Gamma(k="u")}, 10**5, rng=1, dtype="float32")
    for name, mean in {"claims": 20, "rate": 20, "u": 0.5, "size": 1, "g": 0.5}.items():
        assert x[name].dtype == (np.int64 if name == "claims" else np.float32)
        assert abs(x[name].mean(dtype=float) - mean) < 4.5 * x[name].std() / 10**2.5


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        (mcxp.Uniform, {"low": 1, "high": 3}), (mcxp.Normal, {"mean": 1, "sd": 2}),
        (mcxp.LogNormal, {"mean": 5, "sd": 2}), (mcxp.Exponential, {"mean": 3}),
        (mcxp.Triangular, {"low": 0, "mode": 1, "high": 4}), (mcxp.Bernoulli, {"p": 0.3}),
        (mcxp.Poisson, {"mean": 7}), (mcxp.Binomial, {"n": 30, "p": 0.8}),
        (lambda p: mcxp.Choice([4, 5, 6], p), {"p": [0.2, 0.3, 0.5]}),
        (lambda mean: mcxp.MultivariateNormal(mean, [[1, 0.5], [0.5, 1]]), {"mean": [1, 2]}),
    ],
)  # fmt: skip
def test_a_name_gives_the_draws_that_its_value_does(family, parameters):
    expected = sampled({"x": family(**parameters)}, 500, rng=1)["x"]
    named = {"x": family(**{name: name for name in parameters})}
    for given in (parameters, {name: mcxp.Normal(x, 0) for name, x in parameters.items()}):
        np.testing.assert_allclose(sampled(named | given, 500, rng=1)["x"], expected, 1e-12)


def test_functions_see_a_row_for_each_sample():
    table = np.array([10.0, 20.0, 30.0])
    inputs = {
        "k": mcxp.Choice(range(3)), "z": mcxp.Normal(shape=4), "gain": 2,
        "x": mcxp.Normal(lambda k, z, gain, unused=1: table[k] + gain * z.sum(axis=1), 0),
        "y": mcxp.Normal("z", 0, shape=(2, 4)),
    }  # fmt: skip
    x = sampled(inputs, 100, rng=1)
    np.testing.assert_allclose(x["x"], table[x["k"]] + 2 * x["z"].sum(axis=1))
    np.testing.assert_array_equal(x["y"][:, 1], x["z"])


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_a_sweep_key_as_a_parameter(wrap):
    inputs = {"k": mcxp.Poisson("m"), "x": mcxp.Gamma(k="m"), "b": mcxp.Binomial("m", 0.5)}
    model, means = wrap(lambda k, x, b: k + x + b), [1, 5, 500]
    swept = mcxp.simulate(lambda k, x, b: model(k, x, b), inputs, 5000, sweep={"m": means}, rng=1)
    alone = [sum(sampled(inputs | {"m": m}, 5000, rng=1)[k].mean() for k in "kxb") for m in means]
    np.testing.assert_allclose(swept.value, alone)


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
@pytest.mark.parametrize("sweep", [None, {"shift": [9, 4]}])
def test_a_parameter_that_leaves_its_range_on_a_rare_sample(wrap, sweep):
    inputs = {"z": mcxp.Normal(), "shift": 4, "k": mcxp.Poisson(lambda z, shift: z + shift)}
    first = np.argmax(sampled({"z": mcxp.Normal()}, 10**6, rng=1)["z"] < -4)
    model = wrap(lambda k: k > 3)
    with pytest.raises(mcxp.ModelError, match=rf"{first:,}.*'k' is Poisson\(mean=-0\..*negative"):
        mcxp.simulate(lambda k: model(k), inputs, sweep=sweep, rng=1, nan_policy="omit")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": mcxp.Normal("b"), "b": mcxp.Normal(lambda a: a)}, "cycle: '.' needs '.' needs"),
        ({"a": mcxp.Normal("a")}, "cycle: 'a' needs 'a'"),
        (CLAIMS | {"a": mcxp.Normal("rat")}, "'a' refers to 'rat'.*Did you mean 'rate'"),
        ({"a": mcxp.Normal(0, "s"), "s": -1}, "input 'a'.*sd=-1.0.*negative"),
        ({"a": mcxp.Normal("s"), "s": "text"}, "'text', not a number"),
        (CLAIMS | {"a": mcxp.Normal(lambda rate: math.exp(rate))}, "mean cannot be traced.*line"),
        (CLAIMS | {"a": mcxp.Normal(lambda rate: rate - rate.mean())}, "axis of samples"),
        (CLAIMS | {"a": mcxp.Normal(lambda rate: rate + np.random.rand())}, "own random"),
        (CLAIMS | {"a": mcxp.Normal(lambda rate: np.log(rate - 20))}, "mean=nan.*finite"),
        (CLAIMS | {"a": mcxp.Normal(lambda claims: np.ones(20)[claims])}, "outside -20 to 19"),
        (CLAIMS | {"a": mcxp.Binomial("rate", 0.5)}, "whole"),
        (CLAIMS | {"a": mcxp.Gamma(k=lambda rate: rate - 20)}, "k must be above 0"),
        (CLAIMS | mcxp.correlated({"a": mcxp.Gamma(k="rate")}, 1), "inverse CDF"),
    ],
)
def test_faults_show_their_cause(inputs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.sample(inputs, 100, rng=1)


@pytest.mark.parametrize("df", [None, 1, 4, 1e6])
def test_a_copula_keeps_its_marginals_and_their_order(df):
    theirs = {
        "r": stats.weibull_min(2),
        "e": stats.expon(),
        "z": stats.norm(),
        "u": stats.uniform(),
    }
    ours = theirs | {"e": mcxp.Exponential(), "z": mcxp.Normal(), "u": mcxp.Uniform()}
    ours |= {"coin": mcxp.Bernoulli(0.5), "die": mcxp.Choice([9, 1, 7, 2])}
    x, n = sampled(mcxp.correlated(ours, 0.6, df=df), 10**5, rng=1), 10**5
    for name, marginal in theirs.items():
        assert stats.kstest(x[name], marginal.cdf).pvalue > 1e-4
    medians = {name: d.median() for name, d in theirs.items()} | {"coin": 0.5, "die": 5}
    low = {name: x[name] < median for name, median in medians.items()}
    for name in list(low)[1:]:
        assert stats.binomtest((low["r"] & low[name]).sum(), n, ORTHANT).pvalue > 1e-4


def test_the_tails_of_a_t_copula():
    inputs = mcxp.correlated({"a": mcxp.Uniform(), "b": mcxp.Uniform()}, 0.6, df=3)
    model = lambda a, b: np.stack([a < 1e-5, b > 1 - 1e-5, (a < 0.01) & (b < 0.01)], axis=1)
    joint = stats.multivariate_t(shape=[[1, 0.6], [0.6, 1]], df=3)
    both = joint.cdf([stats.t(3).ppf(0.01)] * 2, maxpts=10**5, random_state=1)
    assert_near(mcxp.simulate(model, inputs, 10**7, rng=1), [1e-5, 1e-5, both])


@pytest.mark.parametrize("df", [None, 1.5])
@pytest.mark.parametrize(
    ("kind", "rank"), [("spearman", stats.spearmanr), ("kendall", stats.kendalltau)]
)
def test_rank_correlations(kind, rank, df):
    inputs = mcxp.correlated({"a": mcxp.Gamma(k=2), "b": stats.gumbel_r()}, -0.6, kind=kind, df=df)
    x = sampled(inputs, 200_000, rng=1)
    assert abs(rank(x["a"], x["b"]).statistic + 0.6) < 4.5 / 200_000**0.5


def test_a_frame_of_correlations_is_matched_by_name():
    pandas = pytest.importorskip("pandas")
    corr = pandas.DataFrame([[1, 1, 0], [1, 1, 0], [0, 0, 1]], list("cab"), list("cab"))
    x = sampled(mcxp.correlated(dict.fromkeys("abc", mcxp.Normal()), corr), 100, rng=1)
    np.testing.assert_allclose(x["a"], x["c"])


@pytest.mark.parametrize(
    ("corr", "message"),
    [
        (1.5, "1.5 for 'a' and 'b'; a correlation lies"),
        (-0.9, "not positive semidefinite.*at least -0.5"),
        (np.eye(2), "3 × 3"),
        (4 * np.eye(3), "diagonal"),
        (np.tri(3), "symmetric"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "eigenvalue -0.8"),
    ],
)
def test_a_matrix_that_is_no_correlation(corr, message):
    with pytest.raises(ValueError, match=message):
        mcxp.correlated(dict.fromkeys("abc", mcxp.Normal()), corr)


def test_a_correlated_input_under_two_names_is_refused():
    group = mcxp.correlated(dict.fromkeys("ab", mcxp.Normal()), 0.9)
    with pytest.raises(ValueError, match="same member"):
        mcxp.sample(group | {"next a": group["a"]}, 5)


def test_labels_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    ab, ba = pd.Series([1, 2], ["a", "b"]), pd.Series([0.9, 0.1], ["b", "a"])
    cov = pd.DataFrame([[4, 0], [0, 1]], ba.index, ba.index)
    for make, other in ((mcxp.Normal, ba), (mcxp.Choice, ba), (mcxp.MultivariateNormal, cov)):
        with pytest.raises(ValueError, match="reindex"):
            make(ab, other)
