"""Tolerances, plans and sample sizes."""

import time

import numpy as np
import pytest
from scipy import special, stats
from support import U, Z, assert_near, assert_same_bits, european_call, untraceable

import mcxp
from mcxp._stats import quantiles

#: Model, inputs, true mean and tolerance.
HARD = {
    "normal": (lambda z: z, Z, 0.0, {"atol": 0.005}),
    "lognormal": (lambda z: np.exp(2 * z), Z, np.exp(2), {"rtol": 0.05}),
    "Pareto": (lambda u: u**-0.4, U, 5 / 3, {"rtol": 0.01}),
    "spike": (lambda u: u + 1000.0 * (u < 2e-4), U, 0.7, {"atol": 0.05}),
    "payoff": (
        lambda z: np.maximum(z - 3, 0),
        Z,
        stats.norm.pdf(3) - 3 * stats.norm.sf(3),
        {"rtol": 0.2},
    ),
    "probability": (lambda u: u < 1e-3, U, 1e-3, {"rtol": 0.2}),
}


def half_width(result):
    low, high = result.confidence_interval
    return np.maximum(high - result.value, result.value - low)


@pytest.mark.parametrize("case", HARD)
def test_coverage(case):
    """A quick part of bench/intervals.py. It fails a true 95% once in 10,000."""
    model, inputs, truth, tolerance = HARD[case]
    runs = [mcxp.simulate(model, inputs, rng=seed, **tolerance) for seed in range(120)]
    covered = sum(
        run.confidence_interval.low <= truth <= run.confidence_interval.high for run in runs
    )
    assert covered >= stats.binom.ppf(1e-4, len(runs), 0.95)


@pytest.mark.parametrize("n", [5, 100, 5000])
def test_coverage_of_fixed_runs(n):
    low, high = mcxp.simulate(lambda z: z, Z, n, replicates=4000, rng=1).confidence_interval
    assert np.mean((low <= 0) & (high >= 0)) == pytest.approx(
        0.95, abs=4.5 * np.sqrt(0.0475 / 4000)
    )


def test_cauchy_does_not_converge():
    for seed in range(20):
        with pytest.warns(mcxp.ConvergenceWarning, match="heavy tails.*n = "):
            result = mcxp.simulate(
                lambda x: x, {"x": stats.cauchy()}, atol=100, max_n=10**6, rng=seed
            )
        assert (result.converged, result.stop_reason) == (False, "heavy_tails")


def test_the_stopping_point_is_the_same_everywhere(backend):
    expected = mcxp.simulate(european_call, Z, rtol=5e-3, rng=1, workers=1)
    assert (expected.converged, expected.stop_reason) == (True, "tolerance")
    assert half_width(expected) <= 5e-3 * expected.value
    assert expected.n <= 1.1 * mcxp.sample_size(sd=expected.sd, mean=expected.value, rtol=5e-3)
    for model in (european_call, untraceable(european_call)):
        assert mcxp.simulate(model, Z, rtol=5e-3, rng=1, workers=3, backend=backend).n == expected.n
    assert_same_bits(mcxp.simulate(european_call, Z, expected.n, rng=expected.seed), expected)


def test_all_points_and_outputs_converge():
    model = lambda z, k: {"mean": k * z, "chance": z > k}
    result = mcxp.simulate(model, Z, sweep={"k": [1, 3]}, atol=0.01, rng=1)
    assert all(np.all(half_width(part) <= 0.01) for part in result.values())
    assert half_width(result["mean"]).max() > 0.0095


def test_a_rare_event_to_one_percent():
    pytest.importorskip("llvmlite")
    result = mcxp.simulate(lambda u: u < 1e-5, U, rtol=0.01, rng=1)
    assert result.n == pytest.approx(3.84e9, rel=0.08)
    assert_near(result, 1e-5)


@pytest.mark.parametrize(
    ("model", "options", "reason", "message"),
    [
        (european_call, {"rtol": 1e-4, "max_n": 10**5}, "max_n", r"max_n=100,000.*n = 7.\de\+08"),
        (lambda z: z, {"rtol": 0.01, "max_n": 10**5}, "max_n", "zero.*atol"),
        (lambda z: z > 9, {"rtol": 0.01, "max_n": 10**5}, "max_n", "never seen"),
        (lambda z: 5.0 * (z > 9), {"atol": 0.01}, "no_variation", "no variation in 10"),
        (lambda z: 5.0 * (z > 9), {"n": 1000}, "no_variation", "no variation"),
        (european_call, {"rtol": 1e-5, "max_time": 0.05}, "max_time", "max_time.*n = "),
        (european_call, {"n": 10**15, "max_time": 0.05}, "max_time", "max_time.*n = "),
    ],
)
def test_runs_that_fall_short_say_so(model, options, reason, message):
    with pytest.warns(mcxp.ConvergenceWarning, match=message) as caught:
        result = mcxp.simulate(model, Z, rng=1, **options)
    assert (result.converged, result.stop_reason) == (False, reason)
    assert caught[0].filename == __file__
    assert result.confidence_interval.high > result.value
    assert "± 0 " not in str(result)
    if reason == "max_time":
        assert_same_bits(mcxp.simulate(model, Z, result.n, rng=result.seed), result)


def test_an_unseen_event_can_be_bounded():
    result = mcxp.simulate(lambda z: z > 9, Z, atol=1e-5, rng=1)
    assert result.converged
    assert result.confidence_interval == (0, pytest.approx(1 - 0.025 ** (1 / result.n)))


def test_a_constant_output_is_exact():
    result = mcxp.simulate(lambda z: {"z": z, "fee": 3.5}, Z, atol=0.01, rng=1)["fee"]
    assert (result.converged, result.confidence_interval) == (True, (3.5, 3.5))


@pytest.mark.parametrize("n", [20, 10**5, 10**9])
def test_clopper_pearson(n):
    hits = np.array([k for k in (1, 7, 999, 1000, 9999, 10_001, 10**6, n // 2) if k < n], float)
    low, high = quantiles.clopper_pearson(hits, np.full(len(hits), float(n)), 0.95)
    np.testing.assert_allclose(special.betainc(hits, n - hits + 1, low), 0.025, rtol=1e-4)
    np.testing.assert_allclose(special.betainc(hits + 1, n - hits, high), 0.975, rtol=1e-5)


def test_clopper_pearson_at_the_limit():
    """SciPy 1.15's betainc is itself off here. The Poisson and normal limits are exact enough."""
    hits, n = np.array([1, 7, 999, 1000, 9999, 10_001, 10**6, 5e14]), 1e15
    low, high = quantiles.clopper_pearson(hits, np.full(len(hits), n), 0.95)
    np.testing.assert_allclose(special.gammainc(hits, n * low)[:-1], 0.025, rtol=1e-4)
    np.testing.assert_allclose(special.gammainc(hits + 1, n * high)[:-1], 0.975, rtol=1e-5)
    errors = (np.array([low[-1], high[-1]]) - 0.5) * 2 * np.sqrt(n)
    np.testing.assert_allclose(special.ndtr(errors), [0.025, 0.975], rtol=1e-5)


def test_clopper_pearson_on_repeated_counts():
    hits, n = np.broadcast_arrays([3.0, 0.0, 3.0, 10.0], [[10.0], [500.0]])
    found = np.stack(quantiles.clopper_pearson(hits, n, 0.95), axis=-1)
    for place in np.ndindex(hits.shape):
        expected = stats.binomtest(int(hits[place]), int(n[place])).proportion_ci()
        np.testing.assert_allclose(found[place], expected, rtol=1e-8)


def test_students_t():
    degrees = np.array([1, 5, 199, 200, 1000, 10**9])
    for level in (0.5, 0.95, 0.9999):
        np.testing.assert_allclose(
            quantiles.student(level, degrees), stats.t.isf((1 - level) / 2, degrees), rtol=1e-7
        )


@pytest.mark.parametrize(
    ("model", "inputs", "tolerance"),
    [
        (european_call, Z, {"rtol": 1e-3}),
        (lambda u: u < 1e-4, U, {"rtol": 0.03}),
        (lambda u: u < 1e-4, U, {"atol": 4e-6}),
        (lambda z: np.maximum(z - 3.5, 0), Z, {"rtol": 0.03}),
        (lambda z: z, Z, {"atol": 0.1}),
    ],
)
def test_plans_forecast_n(model, inputs, tolerance):
    forecast = mcxp.plan(model, inputs, rng=1, **tolerance)
    assert forecast.reliable
    assert not forecast.exceeds_max_n
    assert forecast.pilot.n <= forecast.n
    assert forecast.n == pytest.approx(mcxp.simulate(model, inputs, rng=2, **tolerance).n, rel=0.25)


def test_plans_run_on_every_backend(backend):
    forecast = mcxp.plan(european_call, Z, rtol=1e-6, rng=1, backend=backend)
    assert forecast.n == mcxp.plan(european_call, Z, rtol=1e-6, rng=1).n
    assert forecast.exceeds_max_n
    assert "max_n" in str(forecast)
    assert forecast.to_dict()["seconds"] > 0


def test_a_plans_time_is_at_least_the_models():
    slow = lambda z: time.sleep(1e-3) or z
    assert mcxp.plan(slow, Z, 10**6, vectorized=False, max_time=0.1, rng=1).seconds > 1000


@pytest.mark.parametrize(
    ("model", "inputs", "note"),
    [
        (lambda z: z > 9, Z, "not varied"),
        (lambda z: z, Z, "atol"),
        (lambda u: 1 / u, U, "heavy tails|atol"),
    ],
)
def test_unreliable_plans_say_so(model, inputs, note):
    import re

    forecast = mcxp.plan(model, inputs, rtol=0.01, max_n=10**6, rng=1)
    assert not forecast.reliable
    assert re.search(note, forecast.note)


def test_sample_sizes():
    assert mcxp.sample_size(sd=15, atol=2) == 217
    assert mcxp.sample_size(proportion=0.5, atol=0.03, confidence_level=0.9) == 752
    assert mcxp.sample_size(sd=15, rtol=0.02, mean=-100) == 217
    assert mcxp.sample_size(sd=15, atol=2, rtol=0.001, mean=100) == 217
    assert mcxp.sample_size(proportion=1e-5, rtol=0.01) == pytest.approx(3.84e9, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atol": 1}, "exactly one"),
        ({"sd": 1}, "tolerance"),
        ({"sd": -1, "atol": 1}, "sd=-1"),
        ({"sd": 1, "rtol": 0.1}, "mean="),
        ({"sd": 1, "rtol": 0.1, "mean": 0}, "atol"),
        ({"proportion": 50, "atol": 0.1}, "0.5"),
    ],
)
def test_bad_sample_sizes(options, message):
    with pytest.raises(ValueError, match=message):
        mcxp.sample_size(**options)
