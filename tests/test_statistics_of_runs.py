"""`statistic=` and `baseline=`, against NumPy on the same draws and against known values."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from support import Z, assert_near, assert_same_bits, sampled, untraceable

import mcxp

pytestmark = pytest.mark.filterwarnings("ignore:.*heavy tails")
INPUTS = {"z": mcxp.Normal(), "u": mcxp.Uniform()}


def model(z, u):
    return {"x": np.exp(z / 2), "y": 1e6 + z + u, "v": np.stack([z, u, z * u], 1), "hit": z > 1}


def shortfall(y, p=0.99):
    return y[y > np.quantile(y, p)].mean()


def direct(statistic, outputs):
    return statistic(*(outputs[name] for name in inspect.signature(statistic).parameters))


SUMS = [
    lambda x, y: x.mean() / y.mean(),
    lambda y: y.std(ddof=1),
    lambda x, y: np.corrcoef(x, y)[0, 1],
    lambda x: x[x > 2].mean(),
    lambda v: np.cov(v.T),
    lambda v: v.mean(axis=0) / v.std(axis=0),
    lambda x, hit: [x[hit].var(), hit.sum() / len(hit)],
    lambda y: ((y - y.mean()) ** 3).mean() / y.std() ** 3,
]
RANKS = [
    lambda y: np.median(y),
    lambda x: np.quantile(x, [0.01, 0.3, 0.99]),
    lambda v: np.percentile(v, 90, axis=0),
    lambda x: np.quantile(x, 0.75) - np.quantile(x, 0.25),
    lambda x: shortfall(x),
    lambda x: x[x <= np.quantile(x, 0.05)].mean(),
    lambda x: np.quantile(x, 0.95) + np.maximum(x - np.quantile(x, 0.95), 0).mean() / 0.05,
    lambda x, v: v[:, 2][x > np.quantile(x, 0.9)].mean(),
    lambda x: x[x > np.quantile(x, 0.9)].std(),
    lambda x: np.clip(x, np.quantile(x, 0.1), np.quantile(x, 0.9)).mean(),
    lambda x, hit: np.median(x[hit]),
    lambda x: np.median(abs(x - np.median(x))),
    lambda x: (x > x.mean() + 2 * x.std()).mean(),
]


@pytest.mark.parametrize("statistic", SUMS + RANKS)
def test_it_is_numpys_value_on_the_same_draws(statistic):
    for n in (3001, 300_000):  # one stage, and several
        result = mcxp.simulate(model, INPUTS, n, statistic=statistic, rng=1)
        expected = direct(statistic, model(**sampled(INPUTS, n, rng=1)))
        share = 1e-4 if statistic in SUMS else 0.25
        assert result.n == n
        assert np.all(abs(result.value - expected) <= share * result.standard_error)


@pytest.mark.parametrize("statistic", [SUMS[0], SUMS[2], RANKS[3], RANKS[4], RANKS[7], RANKS[11]])
def test_standard_errors_are_the_spread_between_runs(statistic):
    runs = mcxp.simulate(model, INPUTS, 20_000, statistic=statistic, replicates=200, rng=1)
    assert runs.standard_error.mean() == pytest.approx(runs.value.std(), rel=4.5 / np.sqrt(400))


@pytest.mark.parametrize(
    ("inputs", "output", "statistic", "value"),
    [
        (Z, np.exp, lambda y: np.quantile(y, 0.999), 21.982184),
        (Z, np.exp, lambda y: shortfall(y, 0.999), 30.169074),
        (Z, np.positive, lambda y: y[y > 1].mean(), 1.525135),
        (Z, np.positive, lambda y: y[y > 4].mean(), stats.norm.pdf(4) / stats.norm.sf(4)),
        ({"z": stats.cauchy()}, np.positive, lambda y: np.quantile(y, 0.99), 31.820516),
    ],
)
def test_known_values_to_a_tolerance(inputs, output, statistic, value):
    result = mcxp.simulate(lambda z: output(z), inputs, statistic=statistic, rtol=5e-3, rng=1)
    low, high = result.confidence_interval
    assert (result.converged, result.stop_reason) == (True, "tolerance")
    assert 2e-3 * value < max(high - result.value, result.value - low) <= 5e-3 * result.value
    assert_near(result, value)


@pytest.mark.parametrize(
    ("statistic", "value"),
    [
        (lambda y: np.quantile(y, 0.99), np.exp(stats.norm.ppf(0.99))),
        (shortfall, np.exp(0.5) * stats.norm.sf(stats.norm.ppf(0.99) - 1) / 0.01),
    ],
)
def test_coverage(statistic, value):
    """A quick part of bench/coverage_statistics.py. It fails a true 95% once in 10,000."""
    runs = [
        mcxp.simulate(lambda z: np.exp(z), Z, statistic=statistic, rtol=0.02, rng=seed)
        for seed in range(60)
    ]
    covered = sum(low <= value <= high for low, high in (r.confidence_interval for r in runs))
    assert covered >= stats.binom.ppf(1e-4, len(runs), 0.95)


@pytest.mark.parametrize("size", [{"n": 5000}, {"n": 10**7}, {"atol": 1e-3}])
def test_an_atom_comes_out_exactly(size):
    inputs = {"k": stats.poisson(3)}
    both = lambda y: {"point": np.quantile(y, 0.9), "beyond": shortfall(y, 0.9)}
    result = mcxp.simulate(lambda k: 0.1 * k, inputs, statistic=both, rng=1, **size)
    assert result["point"].value == 0.1 * 5
    assert result["point"].confidence_interval == (0.5, 0.5)
    assert_near(result["beyond"], 0.1 * stats.poisson(3).expect(lb=6, conditional=True))


def test_atoms_beside_continuous_values():
    capped = lambda z: np.clip(np.exp(z), 1.1, 70.3)
    ends = lambda y: np.quantile(y, [0.5, 1 - 5e-6])
    assert mcxp.simulate(capped, Z, 10**7, statistic=ends, rng=1).value.tolist() == [1.1, 70.3]


def test_a_quantile_between_two_atoms_takes_in_both():
    result = mcxp.simulate(lambda z: 1 * (z > 0), Z, 10**6, statistic=np.median, rng=1)
    assert result.confidence_interval == (0, 1)


def test_too_few_samples_for_a_tail_or_a_selection():
    for statistic in (lambda y: np.quantile(y, 0.9999), lambda y: y[y > 7].mean()):
        with pytest.warns(mcxp.ConvergenceWarning, match="too few"):
            assert not mcxp.simulate(lambda z: z, Z, 1000, statistic=statistic, rng=1).converged


def both(y):
    return {"sd": y.std(), "tail": shortfall(y, 0.95)}


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_every_backend_worker_and_executor(backend, wrap):
    options = {"statistic": both, "sweep": {"k": [1, 2]}, "replicates": 2, "rng": 1}
    scaled = lambda z, k: k * np.exp(z / 2)
    expected = mcxp.simulate(scaled, Z, 70_000, **options)
    alone = mcxp.simulate(wrap(scaled), Z, 70_000, workers=1, backend=backend, **options)
    with ThreadPoolExecutor(3) as pool:
        shared = mcxp.simulate(wrap(scaled), Z, 70_000, executor=pool, backend=backend, **options)
    for name in expected:
        np.testing.assert_allclose(
            alone[name].confidence_interval, expected[name].confidence_interval, 1e-6
        )
        assert_same_bits(alone[name], shared[name])
    assert pickle.loads(pickle.dumps(alone))["sd"].history.n[-1] == 70_000


def test_checkpoints(tmp_path):
    path, run = tmp_path / "run", lambda n, **more: mcxp.simulate(lambda z: np.exp(z), Z, n, **more)
    for n in (2 * 10**6, 2 * 10**6, 3 * 10**6, 2 * 10**7):
        resumed = run(n, statistic=shortfall, rng=1, checkpoint=path)
        assert_same_bits(resumed, run(n, statistic=shortfall, rng=1))
    for other in (None, np.median, lambda y: y[y < np.quantile(y, 0.99)].mean()):
        with pytest.raises(mcxp.CheckpointError):
            run(3 * 10**7, statistic=other, checkpoint=path)


def test_omitting():
    statistic = lambda y: np.stack([y.std(), np.median(y), shortfall(y, 0.9)])
    root = lambda z: np.sqrt(z + 1)
    result = mcxp.simulate(root, Z, 10**5, statistic=statistic, nan_policy="omit", rng=1)
    z = sampled(Z, 10**5, rng=1)["z"]
    assert np.all(abs(result.value - statistic(root(z[z > -1]))) < 0.25 * result.standard_error)
    assert np.all(result.omitted == (z < -1).sum())
    with pytest.raises(mcxp.ModelError, match="is NaN at sample"):
        mcxp.simulate(root, Z, 10**5, statistic=lambda y: (y > 1).mean(), rng=1)


@pytest.mark.parametrize("method", ["sobol", "importance"])
def test_other_methods(method):
    tail = lambda y: np.stack([np.quantile(y, 0.999), shortfall(y, 0.999)])
    result = mcxp.simulate(lambda z: np.exp(z), Z, statistic=tail, rtol=3e-3, method=method, rng=1)
    assert result.converged
    assert result.n < 2.5e7  # independent points need 5 · 10⁷
    assert_near(result, [21.982184, 30.169074])


def test_a_plan_forecasts_a_statistic():
    options = {"statistic": lambda y: np.quantile(y, 0.999), "rtol": 3e-3}
    forecast = mcxp.plan(lambda z: np.exp(z), Z, rng=1, **options)
    assert forecast.reliable
    used = mcxp.simulate(lambda z: np.exp(z), Z, rng=2, **options).n
    assert forecast.n == pytest.approx(used, rel=0.25)


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (np.sum, "grows with n.*mean"),
        (lambda y: (y > 2).sum(), "grows with n"),
        (lambda y: y.std() / np.sqrt(len(y)), "shrinks with n"),
        (np.max, "maximum.*quantile"),
        (lambda y: np.sort(y)[5], "sort.*keep="),
        (lambda y: stats.trim_mean(np.asarray(y), 0.1), "cannot be computed.*keep="),
        (lambda y: y + 1, "not made of sums"),
        (lambda a, b: a.mean(), r"takes \['a', 'b'\].*dict"),
        (lambda y: np.log(y).mean(), "NaN or infinite on some samples"),
        ("mean", "must be a function"),
    ],
)
def test_refusals(statistic, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.simulate(lambda z: z, Z, 10**5, statistic=statistic, rng=1)


def profit(demand, stock, price):
    demand *= 1.0
    return price * np.minimum(demand, stock) - 30 * stock


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_a_baseline_gives_paired_differences(backend, wrap):
    inputs, sweep = (
        {"demand": mcxp.LogNormal(mean=50, sd=20)},
        {"stock": [49, 50, 60], "price": [90, 100]},
    )
    result = mcxp.simulate(
        wrap(profit), inputs, 20_000, sweep=sweep, baseline={"stock": 50}, rng=1, backend=backend
    )
    demand = sampled(inputs, 20_000, rng=1)["demand"]
    outputs = np.array([[profit(demand, s, p) for p in sweep["price"]] for s in sweep["stock"]])
    differences = outputs - outputs[1]
    assert result.converged
    np.testing.assert_allclose(result.value, differences.mean(axis=-1), 1e-9)
    np.testing.assert_allclose(result.sd, differences.std(axis=-1, ddof=1), 1e-9)
    assert not np.any(np.array(result.confidence_interval)[:, 1])


def test_a_baseline_for_a_statistic_and_for_swept_inputs():
    options = {"sweep": {"sd": np.linspace(0.1, 0.4, 4)}, "baseline": {"sd": 0.3}, "rng": 1}
    inputs, point = {"z": mcxp.Normal(0, "sd")}, lambda y: np.quantile(y, 0.9)
    result = mcxp.simulate(lambda z: z, inputs, statistic=point, rtol=0.01, **options)
    assert result.converged
    assert_near(result, np.array([-0.2, -0.1, 0, 0.1]) * stats.norm.ppf(0.9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": {"k": 1}}, "give sweep"),
        ({"baseline": 1, "sweep": {"k": [1, 2]}}, "such as {'k': 1}"),
        ({"baseline": {"j": 1}, "sweep": {"k": [1, 2]}}, "names 'j'"),
        ({"baseline": {"k": 3}, "sweep": {"k": [1, 2]}}, "add 3"),
    ],
)
def test_bad_baselines(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.simulate(lambda z, k=1: z * k, Z, **options)


def test_a_threshold_on_an_atom():
    inputs, deviation = {"k": stats.poisson(3)}, lambda y: abs(y - y.mean()).mean()
    for seed in range(4):
        result = mcxp.simulate(lambda k: k, inputs, 10**6, statistic=deviation, rng=seed)
        expected = deviation(sampled(inputs, 10**6, rng=seed)["k"])
        assert abs(result.value - expected) < 0.25 * result.standard_error
    # The mean above the mean jumps as the mean crosses 3, so the interval holds both sides.
    above = lambda y: y[y > y.mean()].mean()
    low, high = mcxp.simulate(
        lambda k: k, inputs, 10**5, statistic=above, rng=1
    ).confidence_interval
    assert all(low < stats.poisson(3).expect(lb=k, conditional=True) < high for k in (3, 4))


def test_a_shortfall_beside_a_gap():
    inputs = {"k": mcxp.Bernoulli(0.0102), "loss": mcxp.Uniform(50, 60)}
    beyond = lambda y: y[y >= np.quantile(y, 0.99)].mean()
    runs = [
        mcxp.simulate(lambda k, loss: k * loss, inputs, 10**5, statistic=beyond, rng=seed)
        for seed in range(12)
    ]
    covered = sum(low <= 55.098 <= high for low, high in (r.confidence_interval for r in runs))
    assert covered >= stats.binom.ppf(1e-4, len(runs), 0.95)


@pytest.mark.parametrize(("size", "offset"), [(1e-170, 0), (1e160, 0), (1, 1e7)])
def test_outputs_of_any_size(size, offset):
    spreads = lambda y: np.stack([y.mean(), shortfall(y, 0.9), np.quantile(y, 0.99)]) - np.median(y)
    run = lambda size, offset: mcxp.simulate(
        lambda z: offset + size * z, Z, 10**5, statistic=spreads, rng=1
    )
    found, expected = run(size, offset), run(1, 0)
    assert np.all(abs(found.value / size - expected.value) < 0.25 * expected.standard_error)
    np.testing.assert_allclose(found.standard_error / size, expected.standard_error, rtol=0.15)


def test_quantiles_far_from_zero():
    spread = lambda y: np.quantile(y, 0.99) - np.median(y)
    found, expected = (
        mcxp.simulate(f, Z, 10**5, statistic=spread, rng=1)
        for f in (lambda z: 1e12 + z, lambda z: z)
    )
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, atol=4e-3)


def test_a_rare_share_gets_a_probabilitys_interval():
    share = mcxp.simulate(lambda z: z, Z, 10**5, statistic=lambda y: (y > 4).mean(), rng=1)
    exact = mcxp.simulate(lambda z: z > 4, Z, 10**5, rng=1)
    np.testing.assert_allclose(share.confidence_interval, exact.confidence_interval, rtol=1e-6)


@pytest.mark.parametrize("n", [10**5, 10**6])
def test_a_checkpoint_of_a_tail(tmp_path, n):
    def run(p, cap=1e9):
        statistic = lambda y: np.stack([np.quantile(y, p), np.minimum(y, cap).mean()])
        return mcxp.simulate(lambda z: np.exp(z), Z, n, statistic=statistic, rng=1, checkpoint=path)

    path = tmp_path / "run"
    assert_same_bits(run(0.99), run(0.99))
    with pytest.raises(mcxp.CheckpointError):
        run(0.99, cap=50)
