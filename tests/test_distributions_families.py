"""The families against SciPy over the range of their parameters, fixed and random."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats
from support import assert_near, on_kernel, sampled

import mcxp
from mcxp._fusion import Traced
from mcxp._random.distributions import binomial, poisson
from mcxp._random.stream import Stream

TAILS = 10.0 ** -np.linspace(1, 15, 100)
GRID = np.concatenate([np.random.default_rng(0).random(800), TAILS, 1 - TAILS])
TAIL = np.minimum(GRID, 1 - GRID)


@dataclass(frozen=True)
class Given(Stream):
    u: Traced = None

    def precise_uniform(self):
        return self.u

    def plain(self, *_):
        return self

    in_pass = plain


def quantiles(draw, *columns):
    """The draws at the uniforms of GRID."""

    def function(*batched):
        u, *others = (Traced(x.node) for x in batched)
        return batched[0].like(draw(Given(0, "given", u=u), *others).node)

    return on_kernel("numpy", function, GRID, *(np.full(len(GRID), float(x)) for x in columns))


def assert_inverts(x, theirs, before, after):
    """Each uniform lies between SciPy's tail probabilities at the draw's two neighbours."""
    slack = 2e-7 * TAIL + 2e-13
    low = np.where(GRID < 0.5, theirs.cdf(before), theirs.sf(after))
    high = np.where(GRID < 0.5, theirs.cdf(after), theirs.sf(before))
    assert np.all((low - slack <= TAIL) & (high + slack >= TAIL)), x


def pert(low, mode, high):
    peak = (mode - low) / (high - low)
    return stats.beta(1 + 4 * peak, 5 - 4 * peak, low, high - low)


SHAPES = [(2, 5), (0.5, 0.5), (0.01, 0.02), (0.01, 300), (40, 0.2), (1e4, 3), (2e5, 1e6), (2, 1e11)]
CONTINUOUS = [
    *((mcxp.Gamma, {"k": k, "scale": 3}, stats.gamma(k, scale=3))
      for k in (0.001, 0.01, 0.3, 1, 25, 9e4, 1.5e5)),
    (mcxp.Gamma, {"mean": 20, "sd": 4}, stats.gamma(25, scale=0.8)),
    *((mcxp.Beta, {"a": a, "b": b}, stats.beta(a, b)) for a, b in SHAPES),
    *((mcxp.StudentT, {"df": df}, stats.t(df)) for df in (0.2, 1, 4, 30, 1e6, 1e14)),
    *((mcxp.Weibull, {"k": k, "scale": 7}, stats.weibull_min(k, scale=7)) for k in (0.1, 2, 50)),
    *((mcxp.PERT, {"low": 2, "mode": m, "high": 14}, pert(2, m, 14)) for m in (2, 2.1, 5, 14)),
]  # fmt: skip
BINOMIALS = [
    (0, 0.5),
    (1, 0.3),
    (9, 0),
    (9, 1),
    (20, 0.3),
    (127, 0.5),
    (5000, 0.999),
    (1e14, 3e-13),
]
WIDE_BINOMIALS = [(128, 0.5), (1000, 0.9), (3e6, 0.5), (1e13, 1e-10)]
HUGE_BINOMIALS = [(5e6, 0.5), (1e9, 0.002), (1e12, 0.9)]


@pytest.mark.parametrize(("family", "parameters", "theirs"), CONTINUOUS, ids=range(len(CONTINUOUS)))
def test_fixed_parameters_give_scipys_quantiles(family, parameters, theirs):
    x = quantiles(family(**parameters).draw)
    near = 1e-14 * abs(x) + 1e-300
    assert_inverts(x, theirs, x - near, x + near)


def test_a_huge_gamma_shape():
    k = 1e12  # past SciPy's own accuracy, and where a cube root is normal
    z = (np.cbrt(quantiles(mcxp.Gamma(k=k).draw) / k) - 1 + 1 / (9 * k)) * np.sqrt(9 * k)
    np.testing.assert_allclose(z, special.ndtri(GRID), atol=1e-7)


@pytest.mark.parametrize("mean", [0, 1e-9, 0.3, 20, 63.9, 64, 100.5, 3e3, 1e5])
def test_poisson_quantiles(mean):
    for x in (quantiles(mcxp.Poisson(mean).draw), quantiles(poisson, mean)):
        assert_inverts(x, stats.poisson(mean), x - 1, x)


@pytest.mark.parametrize("mean", [1e9, 1e15])
def test_huge_poisson_means(mean):
    z = special.ndtri(GRID)  # SciPy's tails fail here, and two terms of the expansion are exact
    for x in (quantiles(mcxp.Poisson(mean).draw), quantiles(poisson, mean)):
        assert abs(x - mean - (z * mean**0.5 + (z * z - 1) / 6)).max() < 0.501


@pytest.mark.parametrize(("n", "p"), BINOMIALS + WIDE_BINOMIALS + HUGE_BINOMIALS)
def test_binomial_quantiles(n, p):
    x = quantiles(mcxp.Binomial(n, p).draw)
    assert_inverts(x, stats.binom(n, p), x - 1, x)
    if (n, p) not in WIDE_BINOMIALS:
        x = quantiles(binomial, n, p)
        assert_inverts(x, stats.binom(n, p), x - 1, x)


def assert_counts_agree(family, parameters, theirs, n=200_000):
    """With parameters that are inputs, the share below each of SciPy's quantiles is SciPy's."""
    inputs = {name: mcxp.Normal(value, 0) for name, value in parameters.items()}
    x = sampled(inputs | {"x": family(**{name: name for name in parameters})}, n, rng=1)["x"]
    cuts = theirs.ppf([1e-4, 1e-3, 0.01, *np.linspace(0.05, 0.95, 10), 0.99, 0.999, 0.9999])
    cuts = cuts[(abs(cuts) > 1e-300) & (abs(cuts - 1) > 1e-12)]
    for cut, p in zip(cuts, theirs.cdf(cuts), strict=True):
        below = (x <= cut).sum()
        assert min(stats.binom.cdf(below, n, p), stats.binom.sf(below - 1, n, p)) > 1e-6


@pytest.mark.parametrize(("family", "parameters", "theirs"), CONTINUOUS, ids=range(len(CONTINUOUS)))
def test_random_parameters_give_scipys_distribution(family, parameters, theirs):
    assert_counts_agree(family, parameters, theirs)


@pytest.mark.parametrize(("n", "p"), WIDE_BINOMIALS)
def test_binomials_by_rejection(n, p):
    assert_counts_agree(mcxp.Binomial, {"n": n, "p": p}, stats.binom(n, p))


def test_arrays_of_parameters():
    few, many = np.array([0.05, 2, 50]), np.linspace(0.5, 90, 300)
    inputs = {
        "few": mcxp.Gamma(k=few, shape=(2, 3)), "many": mcxp.Gamma(k=many),
        "counts": mcxp.Poisson([0.5, 30, 3000]), "wins": mcxp.Binomial([3, 500, 10**8], 0.25),
        "tasks": mcxp.PERT([2, 0], [5, 0], [14, 6]),
    }  # fmt: skip
    means = [np.tile(few, (2, 1)), many, [0.5, 30, 3000], [0.75, 125, 2.5e7], [6, 1]]
    results = mcxp.simulate(lambda **x: x, inputs, 20_000, rng=1)
    for result, mean in zip(results.values(), means, strict=True):
        assert_near(result, np.array(mean))


def test_the_mean_of_a_pert():
    assert_near(mcxp.simulate(lambda x: x, {"x": mcxp.PERT(2, 5, 14)}, rng=1), 6)


def test_a_permutation_of_52_has_no_fixed_point():
    model = lambda deck: (deck != np.arange(52)).all(axis=1)
    result = mcxp.simulate(model, {"deck": mcxp.Permutation(range(52))}, 10**5, rng=1)
    assert_near(result, 1 / math.e)
    decks = sampled({"deck": mcxp.Permutation(52)}, 20_000, rng=1)["deck"]
    assert np.all(np.sort(decks) == np.arange(52))
    table = np.bincount((decks + 52 * np.arange(52)).ravel()).reshape(52, 52)
    assert stats.chi2.sf(stats.chisquare(table.ravel()).statistic * 51 / 52, 51**2) > 1e-4


def test_five_cards_of_one_suit():
    hand = {"suits": mcxp.Choice(np.arange(52) // 13, shape=5, replace=False)}
    result = mcxp.simulate(lambda suits: (suits == suits[:, :1]).all(axis=1), hand, rng=1)
    assert_near(result, 5148 / 2_598_960)


def test_weighted_draws_without_replacement():
    p = np.array([0.5, 0.3, 0, 0.2])
    x = sampled({"x": mcxp.Choice(range(4), p, shape=2, replace=False)}, 10**5, rng=1)["x"]
    expected = np.outer(p / (1 - p), p) * (1 - np.eye(4))
    shares = np.bincount(x @ [4, 1], minlength=16).reshape(4, 4) / 10**5
    assert np.all(abs(shares - expected) <= 4.5 * np.sqrt(expected / 10**5))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_choice_of_a_frames_rows(library):
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    frame = make({"units": [1, 2, 3], "price": [1.5, 2.5, 3.5], "shop": list("abc")})
    inputs = {"row": mcxp.Choice(frame, p=[0.5, 0.5, 0])}
    row = mcxp.sample(inputs, 100, rng=1)["row"]
    assert list(row) == ["units", "price"]
    assert row["units"].dtype == np.int64
    np.testing.assert_array_equal(row["price"], row["units"] + 0.5)
    result = mcxp.simulate(lambda row: row["units"] * row["price"], inputs, 10**4, rng=1)
    assert_near(result, 3.25)
    with pytest.raises(ValueError, match="'a' has missing"):
        mcxp.Choice(make({"a": [1.0, None]}))


def test_scipys_multivariate_distributions():
    shape, alpha = np.array([[1, 0.5], [0.5, 2]]), np.array([0.01, 2, 5])
    inputs = {
        "normal": stats.multivariate_normal([1, 2], shape),
        "t": mcxp.FromScipy(stats.multivariate_t([1, 2], shape, df=3), shape=2),
        "parts": stats.dirichlet(alpha),
    }
    x = sampled(inputs, 50_000, rng=1)
    centred = x["t"] - [1, 2]
    radii = np.einsum("nki,ij,nkj->nk", centred, np.linalg.inv(shape), centred) / 2
    np.testing.assert_allclose(x["parts"].sum(axis=1), 1)
    for draws, theirs in [
        (x["normal"].sum(axis=1), stats.norm(3, 2)),
        (centred[:, 0].sum(axis=1), stats.t(3, scale=2)),
        (radii.ravel(), stats.f(2, 3)),
        *((x["parts"][:, k], stats.beta(a, alpha.sum() - a)) for k, a in enumerate(alpha)),
    ]:
        assert stats.kstest(draws, theirs.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mcxp.Poisson(-1), "negative"),
        (lambda: mcxp.Poisson(1e16), "limit"),
        (lambda: mcxp.Poisson(mcxp.Gamma(k=2)), "input of its own"),
        (lambda: mcxp.Binomial(2.5, 0.5), "whole"),
        (lambda: mcxp.Binomial(2, 50), "0.05"),
        (lambda: mcxp.Gamma(mean=1, k=2), "mean and sd, or k and scale"),
        (lambda: mcxp.Gamma(k=0), "above 0"),
        (lambda: mcxp.Beta(1, -1), "above 0"),
        (lambda: mcxp.StudentT(0), "above 0"),
        (lambda: mcxp.Weibull(1, 0), "above 0"),
        (lambda: mcxp.PERT(1, 0, 2), "mode"),
        (lambda: mcxp.Choice([1, 2], shape=3, replace=False), "too few"),
        (lambda: mcxp.Choice([1, 2], [1, 0], shape=2, replace=False), "too few"),
        (lambda: mcxp.Permutation(range(10**5)), "limit"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
