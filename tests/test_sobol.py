"""Sobol points: the sequence, its scrambling, its rotations, and runs on it."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats
from support import U, Z, assert_near, assert_same_bits, european_call, sampled, untraceable

import mcxp
from mcxp._backends import choose, to_host
from mcxp._fusion import F32, F64, kernel
from mcxp._model.drawing import Drawer
from mcxp._model.jobs import Task
from mcxp._random.samplers import Block, Sobol
from mcxp._random.samplers.directions import MAX_DIMENSIONS, directions, scrambled
from mcxp._random.samplers.rotation import Rotation
from mcxp._random.samplers.sobol import coordinates
from mcxp._random.stream import pack_for

SOBOL = {"method": "sobol", "rng": 1}
CALL = 100 * math.exp(0.05) * stats.norm.cdf(0.35) - 100 * stats.norm.cdf(0.15)
CUBE = {"x": mcxp.Uniform(shape=5)}
PATH = {"z": mcxp.Normal(shape=32)}


def stream(size, dtype=F64):
    return Sobol.over(7, [Block("x", (size,))]).stream(dtype).named("x").with_shape((size,))


def drawn(x, start, stop, backend="numpy", dtype=F64, copies=range(1)):
    drawer = Drawer(choose(backend)[0], [x], dtype)
    blocks = Task(start, stop, copies).blocks(drawer.block)
    return np.concatenate([to_host(drawer(block)[0]) for block in blocks])


def smooth(x):
    return np.exp(x.mean(axis=1))


def asian(z):
    prices = 100 * np.exp(np.cumsum(0.2 / 32**0.5 * z, axis=1))
    return np.maximum(prices.mean(axis=1) - 100, 0)


def gain(result):
    """How many times smaller the variance is than with independent draws."""
    return result.sd**2 / result.n / result.standard_error**2


def half_width(result):
    low, high = result.confidence_interval
    return (high - low) / 2


# The points


@pytest.mark.parametrize("dtype", [F64, F32])
def test_unscrambled_points_are_scipys(backend, dtype):
    size, n = 70, 512
    words = coordinates(kernel.table(directions(size)), 0, (size,), pack_for(dtype))
    index = np.arange(n)
    found = drawn(words, 0, n, backend, dtype)[index ^ (index >> 1)] / 2**32  # Gray's order
    np.testing.assert_array_equal(found, stats.qmc.Sobol(size, scramble=False).random(n))


def test_every_bit_of_the_index_has_scipys_direction_number():
    expected = stats.qmc.Sobol(MAX_DIMENSIONS, scramble=False, bits=32)._sv
    np.testing.assert_array_equal(directions(MAX_DIMENSIONS), expected)
    words = coordinates(kernel.table(directions(9)), 0, (9,), 2)
    for bit in range(3, 32):
        first = drawn(words, 2**bit, 2**bit + 1)[0]
        np.testing.assert_array_equal(first, expected[:9, bit])


@pytest.mark.parametrize("start", [0, 2**24 - 1024, 2**31, 2**32, 2**40 + 3072])
def test_scrambled_points_are_stratified(start):
    x = drawn(stream(12).uniform(), start, start + 1024)
    np.testing.assert_array_equal(np.sort(np.floor(1024 * x), axis=0).T, [range(1024)] * 12)
    for k in range(11):  # the first two dimensions have one point in every box of that area
        boxes = np.floor(x[:, 0] * 2**k) * 2 ** (10 - k) + np.floor(x[:, 1] * 2 ** (10 - k))
        assert len(np.unique(boxes)) == 1024


def test_points_do_not_repeat_after_2_to_the_32():
    first, later = (drawn(stream(3).uniform(), k, k + 256) for k in (0, 2**32))
    assert not np.isin(later, first).any()


def test_each_point_is_uniform_over_the_scrambles():
    x = drawn(stream(4).uniform(), 4, 6, copies=range(4000)).reshape(4000, 2, 4)[:, 1]
    for digits in (x, x * 2**16 % 1, x * 2**32 % 1):
        assert stats.kstest(digits.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(x.T) - np.eye(4)).max() < 4 / 4000**0.5


def test_each_digit_flips_those_after_it_at_random():
    """The first dimension's numbers are single digits, so they show the matrix itself."""
    numbers = np.array([scrambled(seed, 1)[0] for seed in range(400)])
    shares = ((numbers[..., None] >> np.arange(31, -1, -1)) & 1).mean(axis=0)
    np.testing.assert_array_equal(np.tril(shares), np.eye(32))
    assert abs(shares[np.triu_indices(32, 1)] - 0.5).max() < 4.5 * 0.5 / 400**0.5


def test_dimensions_past_the_table_are_pseudo_random():
    x = drawn(stream(MAX_DIMENSIONS + 50).uniform(), 0, 64)
    even = (np.arange(64) == np.sort(np.floor(64 * x), axis=0).T).all(axis=1)
    assert even[:MAX_DIMENSIONS].all()
    assert not even[MAX_DIMENSIONS:].any()
    assert stats.kstest(x[:, MAX_DIMENSIONS:].ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_distribution_is_stratified(dtype):
    laws = {
        "a": (mcxp.Normal(1, 2), stats.norm(1, 2)),
        "b": (mcxp.LogNormal(mu=0, sigma=1), stats.lognorm(1)),
        "c": (mcxp.Exponential(mean=2), stats.expon(scale=2)),
        "d": (mcxp.Triangular(0, 1, 4), stats.triang(0.25, scale=4)),
        "e": (mcxp.Gamma(k=3, scale=1), stats.gamma(3)),
        "f": (mcxp.Beta(2, 5), stats.beta(2, 5)),
        "g": (stats.gumbel_r(), stats.gumbel_r()),
        "h": (mcxp.Poisson(4), stats.poisson(4)),
        "i": (mcxp.Bernoulli(0.3), stats.bernoulli(0.3)),
        "j": (mcxp.Uniform(1, 3), stats.uniform(1, 2)),
    }
    draws = sampled({k: pair[0] for k, pair in laws.items()}, 2**15, dtype=dtype, **SOBOL)
    for name, (_, law) in laws.items():
        at = law.ppf(np.linspace(0.013, 0.987, 20))
        shares = (draws[name][:, None] <= at).mean(axis=0)
        assert abs(shares - law.cdf(at)).max() < 2**-11, name  # independent draws: 2**-8


def test_sample_gives_the_inputs_of_a_run(backend):
    inputs = {"u": mcxp.Uniform(shape=2), "z": mcxp.Normal()}
    draws = sampled(inputs, 1003, backend=backend, **SOBOL)
    run = mcxp.simulate(lambda u, z: u[:, 1] + z, inputs, 1003, keep=1003, **SOBOL)
    np.testing.assert_allclose(draws["u"][:, 1] + draws["z"], run.samples, rtol=0, atol=1e-13)
    assert run.value == pytest.approx(run.samples.mean(), abs=1e-13)


def test_sample_is_the_same_in_blocks_of_any_size():
    wide = {"u": mcxp.Uniform(), "x": mcxp.Uniform(shape=2**15)}
    np.testing.assert_array_equal(
        sampled(wide, 70, **SOBOL)["u"], sampled(U, 2**17, **SOBOL)["u"][:70]
    )


def test_sample_refuses_a_method_that_needs_a_model():
    with pytest.raises(ValueError, match="method='vegas' fits its points to a model"):
        mcxp.sample(U, 10, method="vegas")


# Rotations


@pytest.mark.parametrize("shape", [(2,), (7,), (64,), (3, 5), (6, 2), (2, 5, 3)])
def test_a_rotation_is_orthogonal_and_leads_with_its_directions(shape):
    size = math.prod(shape)
    wanted = np.linalg.qr(np.random.default_rng(1).normal(size=(size, 2)))[0].T
    rotation = Rotation(shape, bridge=True).towards(wanted)
    matrix = np.array([rotation(axis.reshape(shape)).ravel() for axis in np.eye(size)])
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(size), atol=1e-14)
    np.testing.assert_allclose(abs((matrix[:2] * wanted).sum(axis=1)), 1)


def test_a_kernel_rotates_as_numpy_does(backend):
    rotation = Rotation((3, 5), bridge=True).towards(np.full((1, 15), 15**-0.5))
    x = stream(15).normal().reshape(3, 5)
    expected = [rotation(row) for row in drawn(x, 0, 8)]
    np.testing.assert_allclose(drawn(rotation(x), 0, 8, backend), expected, atol=1e-13)


def test_pilots_find_the_rotation_that_suits_the_model():
    weights = np.random.default_rng(1).normal(size=32)
    for model, least in [
        (asian, 1500),
        (lambda z: abs(z @ weights), 1000),
        (lambda z: z @ weights > 3, 12),
        (lambda z: abs(z).sum(axis=1), 500),  # any rotation would spoil this one
    ]:
        result = mcxp.simulate(model, PATH, 2**17, **SOBOL)
        assert result.n == 2**17
        assert gain(result) > least
    traced, called = (mcxp.simulate(f, PATH, 2**15, **SOBOL) for f in (asian, untraceable(asian)))
    assert called.value == pytest.approx(traced.value, rel=1e-9)


def test_rotated_inputs_keep_their_joint_law():
    cov = np.array([[1, 0.6, -0.3], [0.6, 2, 0.1], [-0.3, 0.1, 1]])
    inputs = {"x": mcxp.MultivariateNormal([0, 0, 0], cov)}
    inputs |= mcxp.correlated({"r": stats.expon(), "s": stats.uniform()}, 0.6)

    def model(x, r, s):
        both = (r < math.log(2)) & (s < 0.5)
        return {"kink": np.maximum(x.sum(axis=1), 0), "cov": x * x[:, :1], "both": both}

    result = mcxp.simulate(model, inputs, 2**17, **SOBOL)
    assert_near(result["kink"], math.sqrt(cov.sum() / math.tau))
    assert_near(result["cov"], cov[0])
    assert_near(result["both"], 0.25 + math.asin(0.6) / math.tau)


# Runs


def test_backends_agree(backend):
    for run in [
        lambda **k: mcxp.pi(4099, **k),
        lambda **k: mcxp.simulate(asian, PATH, 2**12, **k),
        lambda **k: mcxp.simulate(european_call, Z, 2**12, dtype="float32", **k),
    ]:
        found, expected = run(backend=backend, **SOBOL), run(**SOBOL)
        assert (found.n, found.method) == (expected.n, "sobol")
        assert found.value == pytest.approx(expected.value, rel=1e-6)
        assert found.standard_error == pytest.approx(expected.standard_error, rel=1e-3)


@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 63, 100, 4097, 100_003])
@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
@pytest.mark.filterwarnings("ignore::mcxp.ConvergenceWarning")
def test_any_n_is_drawn_exactly(n, wrap):
    result = mcxp.simulate(wrap(lambda u: u * u), U, n, replicates=2, keep=n, **SOBOL)
    assert result.n == result.history.n[-1] == n
    assert result.samples.shape == (2, n)
    np.testing.assert_allclose(result.value, result.samples.mean(axis=1), rtol=1e-13)
    np.testing.assert_allclose(result.history.value[-1], result.value, rtol=1e-13)
    assert result.value[0] != result.value[1]


def test_an_output_that_is_not_finite_is_reported_also_in_the_last_samples():
    last = sampled(U, 67, **SOBOL)["u"][-1]
    with pytest.raises(mcxp.ModelError, match="is inf at sample 66 "):
        mcxp.simulate(lambda u: 1 / abs(u - last), U, 67, **SOBOL)


def test_a_smooth_integral_reaches_nine_digits_with_few_samples():
    result = mcxp.integrate(smooth, [0] * 5, [1] * 5, rtol=1e-8, **SOBOL)
    assert result.converged
    assert result.n < 2**23
    assert_near(result, (5 * math.expm1(0.2)) ** 5)
    assert result.sd == pytest.approx(mcxp.simulate(smooth, CUBE, rng=1).sd, rel=0.01)


def test_only_a_model_that_shows_no_jump_loses_the_term_in_one_over_n():
    n, plain = 2**16, lambda u: u * u
    assert half_width(mcxp.simulate(plain, U, n, **SOBOL)) < 0.01 / n
    for model in [
        untraceable(plain),
        lambda u: u * u + 1e-3 * (u < 0.250001),
        lambda u: np.floor(4.00001 * u),
        lambda u: np.tanh(1e9 * (u - 0.250001)),  # these are continuous, but as steep as jumps
        lambda u: u + np.clip(1e9 * (u - 0.250001), 0, 1),
        lambda u: u + 1 / (1 + np.exp(1e9 * (u - 0.250001))),
        lambda u: u + (u - 0.250001) / abs(u - 0.250001),
    ]:
        assert half_width(mcxp.simulate(model, U, n, **SOBOL)) > 1 / n
    coin = U | {"b": mcxp.Bernoulli(0.250001)}
    assert half_width(mcxp.simulate(lambda u, b: u + b, coin, n, **SOBOL)) > 1 / n


def test_float32_claims_no_more_than_its_precision():
    with pytest.warns(mcxp.ConvergenceWarning, match="float32"):
        result = mcxp.simulate(lambda u: u * 0.1, U, rtol=1e-9, dtype="float32", **SOBOL)
    low, high = result.confidence_interval
    assert low < 0.05 < high
    assert result.n < 10**8


def test_workers_and_executors_change_no_bit():
    def run(**options):
        return mcxp.simulate(asian, PATH, rtol=3e-4, **SOBOL, **options)

    expected = run(workers=1)
    assert_same_bits(run(workers=3), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_same_bits(run(executor=executor), expected)


def test_max_time_stops_a_slow_model_long_before_a_chunk_of_every_copy():
    def slow(u):
        time.sleep(len(np.asarray(u)) * 1e-5)
        return u * u

    with pytest.warns(mcxp.ConvergenceWarning, match="max_time"):
        result = mcxp.simulate(slow, U, 10**8, max_time=0.1, **SOBOL)
    assert result.n <= 2**15
    assert_same_bits(result, mcxp.simulate(untraceable(lambda u: u * u), U, result.n, **SOBOL))


def test_a_checkpoint_goes_on_to_the_same_bits(tmp_path):
    for model, inputs in [(smooth, CUBE), (asian, PATH)]:
        options = SOBOL | {"checkpoint": tmp_path / model.__name__}
        mcxp.simulate(model, inputs, 70_001, **options)
        expected = mcxp.simulate(model, inputs, 150_001, **SOBOL)
        assert_same_bits(mcxp.simulate(model, inputs, 150_001, **options), expected)
        with pytest.raises(ValueError, match="another method"):
            mcxp.simulate(model, inputs, 150_001, **options | {"method": "mc"})


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_a_sweep_with_omissions(wrap):
    model, cuts = wrap(lambda u, cut: np.where(u < cut, u, np.nan)), np.array([0.3, 0.7])
    result = mcxp.simulate(model, U, 2**15, sweep={"cut": cuts}, nan_policy="omit", **SOBOL)
    assert_near(result, cuts / 2)
    assert (gain(result) > 50).all()
    np.testing.assert_allclose(result.omitted / 2**15, 1 - cuts, atol=1e-3)


def test_a_process_draws_pseudo_random_steps():
    walk = mcxp.Process(
        step=lambda x, e: {"x": x + e}, start={"x": 0.0}, draws={"e": mcxp.Normal()}, steps=4
    )
    model = lambda walk, u: (walk["x"] + u) ** 2
    assert_near(mcxp.simulate(model, U | {"walk": walk}, 2**15, **SOBOL), 4 + 1 / 3)


def test_heavy_tails_and_unseen_events_are_reported():
    with pytest.warns(mcxp.ConvergenceWarning, match="heavy tails"):
        assert not mcxp.simulate(lambda u: 1 / u, U, atol=10, max_n=2**20, **SOBOL).converged
    with pytest.warns(mcxp.ConvergenceWarning, match="no variation"):
        mcxp.simulate(lambda z: np.maximum(z - 9, 0), Z, 2**16, **SOBOL)
    low, high = mcxp.simulate(lambda z: z > 9, Z, 2**16, **SOBOL).confidence_interval
    assert (low, high) == (0, pytest.approx(3.69 / 2**16, rel=0.01))


@pytest.mark.parametrize(
    ("model", "inputs", "truth"),
    [
        (european_call, Z, CALL),
        (lambda u: u**-0.4, U, 5 / 3),
        (lambda u: u < 0.250001 + 2.5 / 2**14, U, 0.250001 + 2.5 / 2**14),
        (lambda u: u + 1000 * (u < 2e-4), U, 0.7),
        (lambda x: np.exp(-(x * x).sum(axis=1)), CUBE, (math.pi**0.5 * special.erf(1) / 2) ** 5),
    ],
)
@pytest.mark.filterwarnings("ignore::mcxp.ConvergenceWarning")
def test_intervals_cover(model, inputs, truth):
    """A quick part of bench/coverage_sobol.py. The bound is 95% less two standard errors."""
    low, high = mcxp.simulate(model, inputs, 2**14, replicates=1000, **SOBOL).confidence_interval
    assert np.mean((low <= truth) & (truth <= high)) >= 0.935


@pytest.mark.parametrize(
    ("model", "inputs", "rtol"), [(smooth, CUBE, 5e-9), (european_call, Z, 3e-7)]
)
def test_plan_forecasts_within_a_factor_of_two(model, inputs, rtol):
    forecast = mcxp.plan(model, inputs, rtol=rtol, **SOBOL)
    assert forecast.reliable
    assert forecast.pilot.n < forecast.n / 3
    assert 0.5 <= forecast.n / mcxp.simulate(model, inputs, rtol=rtol, **SOBOL).n <= 2


# What all methods share


def test_a_method_is_checked_and_recorded():
    with pytest.raises(ValueError, match="method='halton' is unknown; choose 'mc', 'sobol'"):
        mcxp.pi(method="halton")
    assert json.loads(json.dumps(mcxp.pi(100, method="Sobol").to_dict()))["method"] == "sobol"


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (lambda z: z > 7, "importance"),
        (lambda z: z > 3.5, "importance"),
        (lambda z: np.maximum(z - 7, 0), "importance"),
        (lambda z: z > 0, "sobol"),
        (european_call, "sobol"),
    ],
)
def test_a_plain_run_that_falls_short_names_a_method(model, method):
    with pytest.warns(mcxp.ConvergenceWarning, match=f"method='{method}'"):
        mcxp.simulate(model, Z, rtol=1e-5, max_n=10**5, rng=1)
    note = mcxp.plan(model, Z, rtol=1e-5, max_n=10**5, max_time=0.01, rng=1).note
    assert f"method='{method}'" in note


def test_weights_do_not_mislead():
    for method in ("importance", "vegas"):
        with pytest.raises(ValueError, match=f"keep=10 would mislead under method='{method}'"):
            mcxp.simulate(european_call, Z, keep=10, method=method)
    # Given z < 3.5, whose other outcomes the weighted points favour.
    model = lambda z: np.where(z < 3.5, np.maximum(z - 3, 0), np.nan)
    result = mcxp.simulate(model, Z, 2**18, nan_policy="omit", method="importance", rng=1)
    first, second = (
        stats.norm.expect(lambda z, k=k: (z - 3) ** k, lb=3, ub=3.5) / stats.norm.cdf(3.5)
        for k in (1, 2)
    )
    assert_near(result, first)
    assert gain(result) > 10
    assert result.sd == pytest.approx(math.sqrt(second - first**2), rel=0.03)


def test_a_kink_in_a_tail_keeps_the_term_for_what_is_unseen():
    inputs = {"u": mcxp.Uniform(), "z": mcxp.Normal()}
    model = lambda u, z: u + 100 * np.maximum(z - 4.5, 0)
    result = mcxp.simulate(model, inputs, 2**12, method="sobol", rng=1)
    assert result.confidence_interval.high > 0.5 + 100 * (
        stats.norm.pdf(4.5) - 4.5 * stats.norm.sf(4.5)
    )
