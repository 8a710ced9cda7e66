"""A result says what it cannot vouch for."""

import numpy as np
import pytest
from scipy import stats
from support import U, Z, assert_near, untraceable

import mcxp
from mcxp._stats import display


@pytest.mark.parametrize(
    ("model", "n"),
    [(lambda z: np.exp(3 * z), 10**4), (lambda z: abs(1 / z), 60_000), (lambda z: z**-2, 500)],
)
def test_heavy_tails_are_reported_at_any_n(model, n):
    with pytest.warns(mcxp.ConvergenceWarning, match="heavy tails"):
        reasons = [mcxp.simulate(model, Z, n, rng=seed).stop_reason for seed in range(20)]
    assert reasons.count("heavy_tails") >= 19


@pytest.mark.parametrize("n", [3, 10, 100, 1000])
def test_light_tails_are_not(n):
    assert all(mcxp.simulate(lambda z: abs(z), Z, n, rng=seed).converged for seed in range(30))


@pytest.mark.parametrize("p", [1e-3, 0.999])
@pytest.mark.parametrize("model", [lambda b: b, lambda b: 1.0 * b, lambda b: np.where(b, 1, 0)])
def test_zeros_and_ones_are_a_probability(model, p):
    run = lambda f: mcxp.simulate(f, {"b": mcxp.Bernoulli(p)}, 3000, replicates=200, rng=1)
    expected = run(lambda b: b == 1)
    np.testing.assert_allclose(run(model).confidence_interval, expected.confidence_interval)
    # Without a graph, outputs that never varied might be any number.
    varied, found = expected.sd > 0, run(untraceable(model)).confidence_interval
    np.testing.assert_allclose(found.high[varied], expected.confidence_interval.high[varied])


def test_counts_are_no_probability():
    result = mcxp.simulate(lambda u: 1 * (u < 0.3) + (u < 0.01), U, 3000, rng=1)
    low, high = result.confidence_interval
    assert high - result.value == pytest.approx(result.value - low)


def test_a_quantile_has_its_own_verdict():
    result = mcxp.simulate(lambda z: np.exp(z), Z, rtol=0.01, keep=10**7, rng=1)
    with pytest.warns(mcxp.ConvergenceWarning, match="tolerance.*statistic="):
        tail = result.quantile(0.999)
    assert (tail.converged, tail.stop_reason, tail.n) == (False, "keep", len(result.samples))
    assert result.quantile(0.5).converged


def test_omitted_samples_are_shown():
    result = mcxp.simulate(lambda z: np.sqrt(z + 2), Z, 10**4, nan_policy="omit", rng=1)
    assert f"({result.omitted} omitted)" in str(result)
    assert result.to_records()[0]["omitted"] == result.omitted > 0


def test_a_constant_point_is_named_and_the_others_converge():
    profit = lambda demand, stock: 100 * np.minimum(demand, stock) - 30 * stock
    inputs, sweep = {"demand": mcxp.Uniform(20, 80)}, {"stock": range(10, 90, 12)}
    with pytest.warns(mcxp.ConvergenceWarning, match=r"\(at stock=10\).*other values converged"):
        result = mcxp.simulate(profit, inputs, sweep=sweep, rtol=0.01, rng=1)
    assert result.converged_at.tolist() == [False] + [True] * 6
    assert [row["converged"] for row in result.to_records()] == result.converged_at.tolist()
    assert result.n < 2 * 10**7


def test_each_output_has_its_own_verdict():
    with pytest.warns(mcxp.ConvergenceWarning, match="'wild'"):
        result = mcxp.simulate(lambda z: {"tame": z, "wild": 1 / z}, Z, 10**5, rng=1)
    assert (result["tame"].converged, result["wild"].converged) == (True, False)
    assert "NOT CONVERGED" in str(result)


def test_printing_never_rounds_an_interval_away():
    row = {"value": 1.81, "standard_error": 1.1e15, "low": 0.62, "high": 6.4}
    assert display.sentence(row, 0.95) == "1.8 ± 1.1e+15 (standard error), 95% interval 0.6 to 6.4"


@pytest.mark.parametrize(
    ("f", "low", "value"),
    [
        (lambda x: x**3 / (np.exp(x) - 1), 0, np.pi**4 / 15),
        (lambda x: np.exp(x) / (1 + np.exp(x)) ** 2, -np.inf, 1),
        (lambda x: x**4 * np.exp(x) / np.expm1(x) ** 2, 0, 4 * np.pi**4 / 15),
        (lambda x: np.exp(x) * stats.norm.pdf(np.from_dlpack(x)), -np.inf, np.exp(0.5)),
        (lambda x: (np.exp(x) / (1 + np.exp(x)) ** 2).prod(axis=1), [-np.inf, 0], 0.5),
    ],
)
def test_overflow_where_an_integrand_has_died_out(f, low, value):
    assert_near(mcxp.integrate(f, low, np.inf, rng=1), value)


@pytest.mark.parametrize("f", [lambda x: np.sqrt(5 - x) * np.exp(-x), lambda x: np.exp(x)])
def test_other_integrands_that_are_not_finite_get_advice_that_works(f):
    with pytest.raises(mcxp.ModelError, match="narrow the limits") as caught:
        mcxp.integrate(f, 0, np.inf, rng=1)
    assert "nan_policy" not in str(caught.value)


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_too_many_sums_are_refused_after_one_point(wrap):
    points = set()
    model = lambda z, k: points.add(k) or z[:, None] * np.arange(100)
    with pytest.raises(ValueError, match="past the limit"):
        mcxp.simulate(wrap(model), Z, sweep={"k": range(200_000)})
    assert points == {0}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcxp.simulate(lambda z: z[z > 2], Z), "selection"),
        (lambda: mcxp.integrate(lambda x: x[0] * x[1], [0, 0], 1), r"x\[:, k\]"),
    ],
)
def test_wrong_shapes_get_their_cause(call, message):
    with pytest.raises(mcxp.ModelError, match=message):
        call()
