"""Known answers, batches and results."""

import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from scipy import stats
from support import U, Z, assert_near, assert_same_bits, european_call, sampled, untraceable

import mcxp
from mcxp._estimators.pi import POINTS, inside

WAYS = pytest.mark.parametrize("wrap", [lambda f: f, untraceable], ids=["traced", "called"])


def four_branch(x, y):
    bowl, along = 3 + 0.1 * (x - y) ** 2, (x + y) / np.sqrt(2)
    return np.minimum(bowl - abs(along), 7 / np.sqrt(2) - abs(x - y)) < 0


def ishigami(x):
    return np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0])


CASES = {
    "four-branch": (four_branch, {"x": mcxp.Normal(), "y": mcxp.Normal()}, 0.00222279507),
    "axial beam": (
        lambda r, f: r < f / (100 * np.pi),
        {"r": mcxp.LogNormal(mean=300, sd=30), "f": mcxp.Normal(75000, 5000)},
        0.0291981946,
    ),
    "Ishigami": (ishigami, {"x": mcxp.Uniform(-np.pi, np.pi, shape=3)}, 3.5),
    "European call": (
        lambda z: math.exp(-0.02) * np.maximum(60 * np.exp(0.035 * 0.25 + 0.15 * z) - 65, 0),
        Z,
        2.13336844,
    ),
    "Keister": (
        lambda x: np.pi**4.5 * np.cos(np.linalg.norm(x, axis=1)),
        {"x": mcxp.Normal(0, 0.5**0.5, shape=9)},
        -71.63323428,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_published_values(case):
    model, inputs, truth = CASES[case]
    for dtype in ("float64", "float32"):
        assert_near(mcxp.simulate(model, inputs, 10**7, rng=1, dtype=dtype), truth)


@pytest.mark.parametrize("case", CASES)
def test_backends_agree(backend, case):
    model, inputs, _ = CASES[case]
    found, expected = (
        mcxp.simulate(model, inputs, 70_001, rng=1, backend=b) for b in (backend, "numpy")
    )
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, rtol=1e-11)


def test_ishigami_variance():
    result = mcxp.simulate(*CASES["Ishigami"][:2], 10**7, rng=1)
    assert result.sd**2 == pytest.approx(13.84458794, rel=4.5 * np.sqrt(2.6 / result.n))


def test_four_uniforms():
    inputs = {"u": mcxp.Uniform(-(3**0.5), 3**0.5, shape=4)}
    result = mcxp.simulate(lambda u: u.sum(axis=1), inputs, 10**6, keep=10**6, rng=1)
    assert result.sd == pytest.approx(2, rel=4.5 / np.sqrt(2 * 10**6))
    assert_near(result.quantile([0.025, 0.975]), [-3.87940674, 3.87940674])


def test_pi_counts_the_same_hits_everywhere(backend):
    n = 200_003
    hits = inside(**sampled(POINTS, n, rng=7)).sum()
    for workers in (1, 3):
        assert mcxp.pi(n, rng=7, backend=backend, workers=workers).value == 4 * (hits / n)


def test_pi_replicates(backend):
    batch = mcxp.pi(1001, replicates=400, rng=1, backend=backend)
    np.testing.assert_array_equal(batch.value, mcxp.pi(1001, replicates=400, rng=1).value)
    assert batch.value[0] == mcxp.pi(1001, rng=1).value
    z = (batch.value - np.pi) / np.sqrt(np.pi * (4 - np.pi) / 1001)
    assert abs(z.mean()) < 4.5 / 20
    assert abs(z.std() - 1) < 4.5 / np.sqrt(800)


def test_a_batch_is_one_launch(monkeypatch):
    from mcxp._backends import Kernel

    launches, sums = [], Kernel.sums
    monkeypatch.setattr(Kernel, "sums", lambda *args: launches.append(1) or sums(*args))
    assert mcxp.pi(1000, replicates=200, rng=1, workers=1).fused == (len(launches) == 1)


def test_counts_past_32_bits_and_float32_are_exact():
    pytest.importorskip("llvmlite")
    assert mcxp.simulate(lambda u: u > 0, U, 10**8, dtype="float32", rng=1).value == 1
    result = mcxp.simulate(
        lambda u: {"all": u > 0, "half": u < 0.5}, U, 3e9, dtype="float32", rng=1
    )
    assert (result["all"].n, result["all"].value) == (3 * 10**9, 1)
    assert_near(result["half"], 0.5)


@WAYS
@pytest.mark.parametrize(
    ("values", "dtype"),
    [([10000, 10001, 10002], "float32"), ([10000000.1, 10000000.2, 10000000.3], "float64")],
)
def test_large_offsets_lose_no_digits(wrap, values, dtype):
    inputs = {"x": mcxp.Choice(np.array(values, float))}
    x = sampled(inputs, 10**5, rng=1, dtype=dtype)["x"].astype(float)
    result = mcxp.simulate(wrap(lambda x: x), inputs, 10**5, rng=1, dtype=dtype)
    assert result.sd == pytest.approx(x.std(ddof=1), rel=1e-9)
    assert result.value == pytest.approx(x.mean(), rel=1e-14)


def test_numacc4():
    from mcxp._accumulate.moments import Moments
    from mcxp._backends import HOST
    from mcxp._fusion import I64, Program, kernel
    from mcxp._stats.outputs import Output

    data = np.array([10000000.2, *[10000000.1, 10000000.3] * 500])
    moments = Moments.around([Output(None, (), False)], data[:23, None, None], False, 1.0)
    y = kernel.lookup(kernel.table(data), np.minimum(kernel.row(I64), 1000))
    sums = HOST.load(Program.of(moments.terms([y], None, 0), 1001)).sums(np.array([[1001]]))
    (summary,) = moments.summarise(1001, sums, 0.95)
    assert summary.value.item() == pytest.approx(10000000.2, rel=1e-15)
    assert summary.sd.item() == pytest.approx(0.1, rel=1e-8)


@WAYS
def test_outputs_of_any_size(wrap):
    sizes = np.array([1, 1e60, 1e250, 1e-250])
    for model in (lambda z: z, lambda z: np.maximum(z - 3, 0)):  # the trial sees none of the second
        result = mcxp.simulate(wrap(lambda z, f=model: f(z)[:, None] * sizes), Z, 10**6, rng=1)
        for found in (result.value, result.sd, result.confidence_interval.high):
            np.testing.assert_allclose(found / sizes, found[0], rtol=1e-9)


@WAYS
def test_workers_change_no_bit(backend, wrap):
    options = {"sweep": {"k": [0, 1]}, "replicates": 3, "rng": 1, "backend": backend}
    model = wrap(lambda z, k: np.exp(z) - k)
    assert_same_bits(*(mcxp.simulate(model, Z, 300_001, workers=w, **options) for w in (1, 4)))


@WAYS
def test_sweep_matches_single_runs(backend, wrap):
    def model(z, strike, scale):
        payoff = np.maximum(z[:, None] * [1, 2] - strike, 0) * math.exp(-scale)
        return {"payoff": payoff, "in the money": z > strike}

    sweep = {"strike": np.linspace(-1, 1, 3), "scale": range(2)}
    options = {"rng": 1, "replicates": 2, "keep": 7}
    result = mcxp.simulate(wrap(model), Z, 1001, sweep=sweep, backend=backend, **options)
    assert result["payoff"].value.shape == (2, 3, 2, 2)
    for i, j in np.ndindex(3, 2):
        single = mcxp.simulate(
            model, Z | {"strike": sweep["strike"][i], "scale": j}, 1001, **options
        )
        for name, alone in single.items():
            np.testing.assert_allclose(result[name].value[:, i, j], alone.value, rtol=1e-11)
            np.testing.assert_allclose(result[name].samples[:, i, j], alone.samples, atol=1e-14)
    rows = result.to_records()
    assert len(rows) == 36
    assert list(rows[13])[:5] == ["output", "replicate", "strike", "scale", "index"]
    assert rows[13]["value"] == result["payoff"].value[1, 0, 0, 1]


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (lambda z, k: z + k, range(777)),  # several slices, the last one padded
        (lambda z, k: z[:, None] + k * np.arange(3), [1.0, 2.0]),
        (lambda z, k: abs(z) ** k, [0.5, 2, 2.5]),
        (lambda z, k: z if k == "call" else -z, ["call", "put"]),
        (lambda z, k: sum(z * j for j in range(k)), [2, 3, 5]),
        (lambda z, k: np.interp(z, [0, k], [0, 1]), [1, 2]),
    ],
)
def test_sweep_values_arrive_as_scalars(backend, model, values):
    result = mcxp.simulate(model, Z, 500, sweep={"k": values}, keep=3, rng=1, backend=backend)
    z = sampled(Z, 500, rng=1)["z"]
    np.testing.assert_allclose(result.value, [model(z, k).mean(axis=0) for k in values], rtol=1e-10)
    np.testing.assert_allclose(result.samples, [model(z[:3], k) for k in values], rtol=1e-10)
    assert "traced" not in (result.why_not_fused or "")


def test_plain_python_models(backend):
    def model(z, steps, bonus):
        assert type(z) is float
        return {"gain": bonus + sum(steps) if z > 0 else 0, "lucky": z > 1}

    inputs = Z | {"steps": mcxp.Uniform(shape=2), "bonus": 3}
    result = mcxp.simulate(model, inputs, 5001, vectorized=False, keep=5001, rng=1, backend=backend)
    x = sampled({k: inputs[k] for k in ("z", "steps")}, 5001, rng=1)
    np.testing.assert_allclose(result["gain"].samples, (3 + x["steps"].sum(axis=1)) * (x["z"] > 0))
    assert result["gain"].value == pytest.approx(result["gain"].samples.mean())
    assert result["lucky"].value == (x["z"] > 1).mean()


@WAYS
def test_omitting_outputs_that_are_not_finite(backend, wrap):
    model = wrap(lambda z: np.log(z))
    result = mcxp.simulate(model, Z, 10_001, nan_policy="omit", rng=1, backend=backend)
    z = sampled(Z, 10_001, rng=1)["z"]
    assert result.omitted == (z < 0).sum()
    assert result.value == pytest.approx(np.log(z[z > 0]).mean())
    assert result.standard_error == pytest.approx(stats.sem(np.log(z[z > 0])))


def test_integrals(backend):
    options = {"n": 200_000, "rng": 1, "backend": backend}
    assert_near(mcxp.integrate(np.sin, np.pi, 0, **options), -2)
    assert_near(
        mcxp.integrate(lambda x: (x**2).sum(axis=1) < 1, [-1] * 10, [1] * 10, **options), 2.55016404
    )
    bell = lambda x: np.exp(-np.sum(x * x, axis=1))
    box = [-np.inf, 0, -np.inf, 0], [np.inf, np.inf, 0, 1]
    for f in (bell, lambda x: x.__array_namespace__().asarray(untraceable(bell)(x))):
        if f is bell or backend != "cupy":
            assert_near(mcxp.integrate(f, *box, **options), np.pi**2 / 8 * math.erf(1))
    assert mcxp.integrate(np.exp, 1, 1, **options).confidence_interval == (0, 0)


def test_unit_ball_to_a_tolerance():
    result = mcxp.integrate(lambda x: np.sum(x**2, axis=1) < 1, -1, [1] * 10, atol=0.05, rng=1)
    assert_near(result, 2.55016404)
    assert result.confidence_interval.high - result.value <= 0.05


def test_history():
    result = mcxp.simulate(european_call, Z, 10**6 + 1, rng=1, keep=10**6)
    n, value, low, high = result.history
    assert n[0] <= 12
    assert np.all((n[1:] > n[:-1]) & (n[1:] <= 1.5 * n[:-1]))
    np.testing.assert_allclose(value[:-1], np.cumsum(result.samples)[n[:-1] - 1] / n[:-1])
    assert (n[-1], low[-1], high[-1]) == (result.n, *result.confidence_interval)


def test_quantile_intervals_cover():
    runs = mcxp.simulate(lambda z: z, Z, 500, replicates=1000, keep=500, rng=1)
    low, high = runs.quantile(0.9).confidence_interval
    assert 0.935 <= np.mean((low <= stats.norm.ppf(0.9)) & (stats.norm.ppf(0.9) <= high)) < 0.985
    np.testing.assert_allclose(runs.quantile(0.9).value, np.quantile(runs.samples, 0.9, axis=1))
    with pytest.warns(mcxp.ConvergenceWarning, match="500 kept samples"):
        assert np.all(runs.quantile(0.999).confidence_interval.high == np.inf)
    with pytest.raises(ValueError, match="keep="):
        mcxp.pi(100).quantile(0.5)


def test_results_are_plain_frozen_and_picklable(backend):
    result = mcxp.simulate(
        lambda z, n: z + n, Z, 100, sweep={"n": [1, 2]}, keep=5, rng=1, backend=backend
    )
    assert type(result.value) is type(result.samples) is np.ndarray
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.value = 0
    with pytest.raises(ValueError, match="read-only"):
        result.value[0] = 0
    copy = pickle.loads(pickle.dumps(result))
    assert json.loads(json.dumps(copy.to_dict(), allow_nan=False)) == result.to_dict()
    np.testing.assert_array_equal(copy.history.high, result.history.high)
    assert [(row["n_"], row["n"]) for row in result.to_records()] == [(1, 100), (2, 100)]


def test_results_print_to_their_precision():
    result = mcxp.pi(10**6, rng=1)
    assert type(result.value) is float
    assert str(result).startswith(f"{result.value:.4f} ± 0.0016 (standard error), 95% interval")
    table = mcxp.simulate(lambda z, k: {"<b>": z}, Z, 100, sweep={"k": ["<i>", "x"]}, rng=1)
    assert "&lt;b&gt;" in table._repr_html_()
    assert "<i>" not in table._repr_html_()
    assert len(str(mcxp.pi(100, replicates=10**4)).splitlines()) < 25
