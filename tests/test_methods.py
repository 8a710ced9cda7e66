"""Importance sampling, VEGAS and the choice by pilots, through the public functions."""

import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import U, Z, assert_near, assert_same_bits, european_call

import mcxp

sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))
from method_cases import AWKWARD, INTEGRALS, RARE, normals, peak

tail = stats.norm.sf


def beyond(z, level=5):
    return z > level


def bump(z):
    return np.exp(-50 * (z - 1) ** 2)


BUMP = math.exp(-50 / 101) / 101**0.5
#: For each method a model of one normal, its mean, and the method that should run.
WORKS = {
    "importance": (beyond, tail(5), "importance"),
    "vegas": (bump, BUMP, "vegas"),
    "auto": (beyond, tail(5), "importance"),
}
every_method = pytest.mark.parametrize("method", WORKS)


def steered(model, inputs, **options):
    return mcxp.simulate(model, inputs, method="importance", rng=1, **{"rtol": 0.02} | options)


@pytest.mark.parametrize("name", RARE)
def test_rare_events(name):
    result = RARE[name].run(method="importance", rng=1, rtol=0.02)
    assert (result.converged, result.method, result.fused) == (True, "importance", True)
    assert result.n < 10**6
    assert_near(result, RARE[name].truth)


@pytest.mark.parametrize("name", INTEGRALS)
def test_integrals(name):
    result = INTEGRALS[name].run(method="vegas", rng=1, **INTEGRALS[name].tolerance)
    assert (result.converged, result.method, result.fused) == (True, "vegas", True)
    assert result.n < 2 * 10**6
    assert_near(result, INTEGRALS[name].truth)


@pytest.mark.parametrize(
    ("case", "method"),
    [
        (RARE["Two modes, one steep"], "importance"),
        (AWKWARD["Spike of 1,000, once in 5,000"], "importance"),
        (AWKWARD["Pareto(2.5)"], "vegas"),
    ],
)
def test_coverage(case, method):
    """A quick part of bench/coverage_methods.py. At 95%, 6 misses in 25 have a chance of 0.1%."""
    tolerance = {name: 3 * x for name, x in case.tolerance.items()}
    runs = [case.run(method=method, rng=seed, workers=1, **tolerance) for seed in range(25)]
    low, high = np.array([run.confidence_interval for run in runs]).T
    assert ((case.truth < low) | (high < case.truth)).sum() < 6


@pytest.mark.parametrize(
    ("model", "inputs", "truth"),
    [
        (lambda z: abs(z - 3) < 1e-5, Z, 2e-5 * stats.norm.pdf(3)),
        (
            lambda z: (z[:, 0] > 4.8) | ((z * z).sum(axis=1) < 0.04),
            normals(6),
            tail(4.8) + stats.chi2(6).cdf(0.04),
        ),
        (
            lambda z, k: (z > 4.8) | (k == 1),
            Z | {"k": mcxp.Choice([0, 1, 2], p=[0.5, 2e-6, 0.5 - 2e-6])},
            tail(4.8) + 2e-6,
        ),
        (lambda z: z > 12, Z, tail(12)),
        (lambda z: np.exp(6 * z), Z, math.exp(18)),
        (lambda z: 1 + z[:, 0] + 1e9 * (z[:, 1] > 6), normals(2), 1 + 1e9 * tail(6)),
        (lambda z: np.sqrt(9 + z) * (z < -5), Z, 5.596130e-7),
        (lambda r: r > 30, {"r": stats.gamma(2)}, stats.gamma(2).sf(30)),
        (lambda u: u.sum(axis=1) > 11, {"u": mcxp.Uniform(shape=12)}, 1 / math.factorial(12)),
        (lambda b: b.sum(axis=1) >= 8, {"b": mcxp.Bernoulli(0.01, shape=30)}, 4.810236e-10),
        (
            lambda z: (z[:, :20].sum(axis=1) > 22) | (z[:, 20:].sum(axis=1) > 24),
            normals(40),
            tail(22 / 20**0.5) + tail(24 / 20**0.5),
        ),
    ],
    ids=[
        "thin",
        "centre",
        "category",
        "far",
        "payoff",
        "hidden",
        "undefined",
        "scipy",
        "corner",
        "bernoulli",
        "lesser",
    ],
)
def test_events_that_are_hard_to_find(model, inputs, truth):
    result = steered(model, inputs, max_n=2 * 10**6)
    assert_near(result, truth)


def test_a_corner_is_found_without_a_margin():
    result = steered(lambda u: np.asarray(u).sum(axis=1) > 19, {"u": mcxp.Uniform(shape=20)})
    assert not result.fused
    assert_near(result, 1 / math.factorial(20))


def test_outputs_and_points_share_one_run():
    def model(z, level):
        return {"fails": z > level, "holds": z < level, "cost": 100 + z, "never": z * z < 0}

    levels = np.linspace(1, 6, 40)
    result = steered(model, Z, sweep={"level": levels}, rtol=None, n=4 * 10**5)
    assert_near(result["fails"], tail(levels))
    assert (result["fails"].standard_error < 0.03 * tail(levels)).all()
    assert_near(result["holds"], 1 - tail(levels))
    assert (result["holds"].standard_error < 0.03 * tail(levels)).all()
    assert_near(result["cost"], 100)
    assert (result["cost"].standard_error < 0.005).all()
    assert (result["never"].confidence_interval.high < 1e-4).all()


def test_a_baseline_in_a_long_sweep():
    levels = np.linspace(4, 5, 51)
    inputs, options = {"z": mcxp.Normal("shift", 1)}, {"baseline": {"shift": -4.02}, "n": 2**17}
    result = steered(lambda z: z > 0, inputs, sweep={"shift": -levels}, rtol=None, **options)
    assert_near(result, tail(levels) - tail(4.02))


def test_an_event_that_is_not_rare_gets_plain_draws():
    result, plain = steered(lambda z: z > 0.5, Z), mcxp.simulate(lambda z: z > 0.5, Z, 2**16, rng=1)
    assert result.confidence_interval == plain.confidence_interval
    assert plain.n < result.n < 1.1 * plain.n


def test_no_event_gives_a_warning_and_a_bound():
    with pytest.warns(mcxp.ConvergenceWarning, match="found no event"):
        result = steered(lambda u: u > 2, U, max_n=10**6)
    assert (result.value, result.converged) == (0, False)
    assert 0 < result.confidence_interval.high < 1e-5


@pytest.mark.parametrize("method", ["importance", "vegas"])
def test_weights_do_not_hide_an_infinite_mean(method):
    with pytest.warns(mcxp.ConvergenceWarning, match="heavy tails"):
        mcxp.simulate(lambda u: 1 / u, U, rtol=0.05, max_n=10**6, method=method, rng=1)


def test_a_small_second_peak_is_kept():
    def peaks(x):
        bell = lambda at, sd: np.exp(-((x - at) ** 2).sum(axis=1) / (2 * sd * sd)) / sd**3
        return (bell(0.3, 0.05) + 0.2 * bell(0.75, 0.02)) / (2 * np.pi) ** 1.5

    for seed in range(3):
        assert_near(mcxp.integrate(peaks, [0] * 3, [1] * 3, 2**20, method="vegas", rng=seed), 1.2)


def test_two_peaks_in_eight_dimensions():
    peaks = lambda x: peak(x + 0.2) + peak(x - 0.2)
    result = mcxp.integrate(peaks, [0] * 8, [1] * 8, rtol=0.02, method="vegas", rng=1)
    assert_near(result, 2 * stats.norm.cdf(0.3 * 200**0.5) ** 8)


def test_a_distant_peak_on_the_line():
    f = lambda x: stats.norm.pdf(x) + stats.norm.pdf(x - 300)
    assert_near(mcxp.integrate(f, -np.inf, np.inf, rtol=1e-3, method="vegas", rng=1), 2)


def test_a_peak_on_a_floor():
    result = mcxp.integrate(lambda x: 1 + peak(x), [0] * 6, [1] * 6, 2**18, method="vegas", rng=1)
    assert result.standard_error < 1e-3
    assert_near(result, 2)


def test_a_rare_event_inside_a_statistic():
    statistic = lambda y: np.stack([(y > 5).mean(), y[y > 5].mean()])
    result = steered(lambda z: z, Z, statistic=statistic, max_n=2 * 10**6)
    assert_near(result, [tail(5), stats.norm.pdf(5) / tail(5)])


@pytest.mark.parametrize("method", ["importance", "auto"])
def test_a_far_quantile(method):
    statistic = lambda y: np.quantile(y, 1e-8)
    options = {"statistic": statistic, "rtol": 1e-3, "method": method}
    result = mcxp.simulate(lambda z: z.sum(axis=1), normals(4), rng=1, **options)
    assert result.n < 10**6
    assert_near(result, 2 * stats.norm.ppf(1e-8))


@pytest.mark.parametrize(
    ("case", "tolerance", "chosen"),
    [
        (AWKWARD["European call"], {"rtol": 1e-5}, "sobol"),
        (INTEGRALS["Peak, d = 6"], {"rtol": 1e-4}, "vegas"),
        (INTEGRALS["Peak, d = 6"], {"n": 2**23}, "vegas"),
        (RARE["Four branches"], {"rtol": 0.02}, "importance"),
    ],
)
def test_auto_picks_the_quickest(case, tolerance, chosen):
    result = case.run(method="auto", rng=1, **tolerance)
    assert result.method == chosen
    assert_near(result, case.truth)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (lambda z: z[:, 0] + 1e9 * (z[:, 1] > 6), 1e9 * tail(6)),
        (lambda z: (z[:, 0] > 2) + 1e6 * (z[:, 1] > 5.2), tail(2) + 1e6 * tail(5.2)),
    ],
)
def test_auto_sees_what_plain_pilots_miss(model, truth):
    assert_near(mcxp.simulate(model, normals(2), rtol=0.03, method="auto", rng=1), truth)


@pytest.mark.parametrize("asked", [{"keep": 100}, {"histogram": True}])
def test_auto_uses_no_weights_where_samples_are_counted(asked):
    result = mcxp.simulate(beyond, Z, 2**17, method="auto", rng=1, **asked)
    assert result.method in ("mc", "sobol")


@pytest.mark.parametrize("method", ["importance", "vegas"])
def test_backends_agree(method, backend):
    run = lambda **more: mcxp.simulate(WORKS[method][0], Z, 2**15, method=method, rng=1, **more)
    result, reference = run(backend=backend), run(backend="numpy")
    assert result.value == pytest.approx(reference.value, rel=1e-9)
    assert_near(result, WORKS[method][1])


@every_method
def test_workers_and_executors_change_no_bit(method):
    model, truth, chosen = WORKS[method]
    run = lambda **more: mcxp.simulate(model, Z, 300_000, method=method, rng=1, **more)
    alone = run(workers=1)
    assert (alone.n, alone.method) == (300_000, chosen)
    assert_near(alone, truth)
    assert_same_bits(alone, run(workers=3))
    with ThreadPoolExecutor(2) as executor:
        assert_same_bits(alone, run(executor=executor))


@every_method
def test_n_counts_every_evaluation(method):
    calls = []

    def model(z):
        calls.append(z)
        return WORKS[method][0](z)

    result = mcxp.simulate(model, Z, 20_000, vectorized=False, method=method, rng=1)
    assert 0 <= len(calls) - result.n < 300  # the trial that every call makes
    assert_near(result, WORKS[method][1])


@pytest.mark.parametrize("method", ["importance", "vegas"])
def test_replicates_in_float32(method):
    model, truth, _ = WORKS[method]
    result = mcxp.simulate(model, Z, 2**15, replicates=4, dtype="float32", method=method, rng=1)
    assert len(set(result.value)) == 4
    assert_near(result, truth)


@every_method
def test_a_checkpoint_goes_on_with_its_own_sampler(method, tmp_path):
    run = lambda n, **more: mcxp.simulate(WORKS[method][0], Z, n, method=method, **more)
    first = run(200_000, rng=1, checkpoint=tmp_path / "a")
    assert_same_bits(first, run(200_000, checkpoint=tmp_path / "a"))
    longer = run(800_000, checkpoint=tmp_path / "a")
    assert longer.standard_error < first.standard_error
    assert_near(longer, WORKS[method][1])
    with pytest.warns(mcxp.ConvergenceWarning):
        run(10**7, rng=1, checkpoint=tmp_path / "b", max_time=1e-6)
    assert_same_bits(run(10**7, checkpoint=tmp_path / "b"), run(10**7, rng=1))


@every_method
def test_pilots_stop_at_max_time(method):
    def slow(z):
        time.sleep(2e-4)
        return z > 5

    with pytest.warns(mcxp.ConvergenceWarning, match="max_time"):
        result = mcxp.simulate(slow, Z, vectorized=False, max_time=0.1, method=method, rng=1)
    assert result.n < 5000


@every_method
def test_ctrl_c_in_a_pilot(method):
    def model(z):
        if len(z := np.asarray(z)) > 1000:
            raise KeyboardInterrupt
        return z > 5

    with pytest.raises(mcxp.Interrupted):
        mcxp.simulate(model, Z, method=method, rng=1)


def test_auto_resumes_the_map_that_it_chose(tmp_path):
    run = lambda **more: INTEGRALS["Peak, d = 6"].run(
        method="auto", checkpoint=tmp_path / "a", **more
    )
    first, tighter = run(rtol=1e-4, rng=1), run(rtol=3e-5)
    assert (first.method, tighter.method) == ("vegas", "vegas")
    assert_near(tighter, 1)


def test_a_process_stays_plain_beside_a_steered_input():
    walk = mcxp.Process(step=lambda x, z: {"x": x + z}, start={"x": 0.0}, draws=Z, steps=4)
    inputs = {"walk": walk, "load": mcxp.Normal(0, 5)}
    with pytest.warns(mcxp.McxpWarning, match="cannot steer.*'walk'"):
        result = steered(lambda walk, load: walk["x"] + load > 25, inputs)
    assert_near(result, tail(25 / 29**0.5))


@pytest.mark.parametrize("plain", [lambda x: x, np.asarray], ids=["traced", "called"])
def test_draws_stop_where_a_parameter_would_be_invalid(plain):
    inputs = {"s": mcxp.Normal(1, 0.15), "y": mcxp.Normal(0, "s")}
    truth = stats.norm(1, 0.15).expect(lambda s: tail(6 / s), lb=0.1, ub=2.5, epsabs=0)
    assert_near(steered(lambda y: plain(y) > 6, inputs), truth)


def test_draws_stop_where_an_output_would_be_nan():
    result = steered(lambda z: np.sqrt(6 + z) * (z > 5), Z)
    assert_near(result, stats.norm.expect(lambda z: np.sqrt(6 + z), lb=5, ub=12, epsabs=0))


def test_a_model_that_raises_far_out_is_searched_nearer():
    model = lambda z: math.sqrt(8 + z) > 3.5
    result = steered(model, Z, vectorized=False, rtol=None, n=40_000)
    assert_near(result, tail(4.25))


@pytest.mark.filterwarnings("ignore::mcxp.ConvergenceWarning")
@pytest.mark.parametrize("n", [1, 100, 3000])
@every_method
def test_short_runs_have_their_n(method, n):
    assert mcxp.simulate(european_call, Z, n, method=method, rng=1).n == n


def test_a_plan_forecasts_for_the_method():
    forecast = mcxp.plan(beyond, Z, rtol=0.003, method="importance", rng=1)
    assert forecast.n == pytest.approx(steered(beyond, Z, rtol=0.003).n, rel=0.25)
    assert json.loads(json.dumps(forecast.to_dict()))["pilot"]["method"] == "importance"
