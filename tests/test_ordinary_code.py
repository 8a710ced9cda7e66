"""What runs on NumPy runs on every backend, and code written for a device's library runs too."""

import numpy as np
import pytest
from scipy import stats
from support import Z, untraceable

import mcxp

W = np.array([2.0, 7.0])
DATA = np.random.default_rng(0).normal(size=(2, 60))


def with_zeros(z):
    total = np.zeros(len(z))
    total += z
    return total


def only_in_a_rare_branch(z):
    return z + stats.norm.cdf(z) * (z > 3.9) if float(np.max(z)) > 3.9 else z


MODELS = {
    "a host table": (untraceable(lambda z: W[(z > 0).astype(int)]), Z),
    "a new host array": (untraceable(with_zeros), Z),
    "SciPy": (untraceable(lambda z: stats.norm.cdf(z)), Z),
    "an array constant": (untraceable(lambda z, w: z[:, None] * w), Z | {"w": W}),
    "a function that CuPy lacks": (untraceable(lambda z: np.spacing(z) * 2.0**52), Z),
}


def assert_same(found, expected):
    np.testing.assert_allclose(found.value, expected.value, 1e-10)
    np.testing.assert_allclose(found.standard_error, expected.standard_error, 1e-10)


def assert_on_host(result):
    assert ("host arrays" in result.why_not_fused) == (result.backend != "numpy")


@pytest.mark.parametrize("name", MODELS)
def test_models_that_need_host_arrays(backend, name):
    found, expected = (mcxp.simulate(*MODELS[name], 999, rng=1, backend=b) for b in (backend, None))
    assert_same(found, expected)
    if (backend, name) != ("jax", "an array constant"):  # JAX takes a NumPy operand
        assert_on_host(found)


@pytest.mark.parametrize("high", [1, np.inf])
def test_an_integrand_that_returns_a_host_array(backend, high):
    f = untraceable(stats.norm.pdf)
    assert_same(*(mcxp.integrate(f, 0, high, 999, rng=1, backend=b) for b in (backend, None)))


STATISTICS = {
    "trim_mean": (DATA[0], untraceable(lambda x: stats.trim_mean(x, 0.1))),
    "spearmanr": (tuple(DATA), untraceable(lambda x, y: stats.spearmanr(x, y).statistic)),
    "a host operand": (DATA[0], untraceable(lambda x: (np.sort(x) * np.arange(len(x))).mean())),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_that_need_host_arrays(backend, name):
    options = {"n_resamples": 30, "method": "normal", "rng": 1, "paired": name == "spearmanr"}
    found, expected = (
        mcxp.bootstrap(*STATISTICS[name], backend=b, **options) for b in (backend, None)
    )
    assert_same(found, expected)
    if not found.fused:
        assert_on_host(found)


def on_gpu(model, inputs=Z, n=20_000, **options):
    return mcxp.simulate(model, inputs, n, rng=1, **{"backend": "auto"} | options)


def on_cpu(model, inputs=Z, n=20_000):
    return mcxp.simulate(model, inputs, n, rng=1)


def test_a_model_that_can_stay_on_the_device_does(cupy):
    kinds = []
    found = on_gpu(untraceable(lambda z: kinds.append((len(z), type(z))) or np.exp(z)))
    assert found.backend == "cupy" and "host" not in found.why_not_fused
    assert max(kinds, key=lambda kind: kind[0]) == (20_000, cupy.ndarray)


def test_a_rare_branch_gets_host_arrays_when_it_comes(cupy):
    found = on_gpu(only_in_a_rare_branch, n=10**5)
    assert_same(found, on_cpu(only_in_a_rare_branch, n=10**5))
    assert_on_host(found)


def test_a_model_on_the_host_gets_the_batches_of_the_host(cupy):
    sizes = []
    on_gpu(untraceable(lambda z: sizes.append(len(z)) or with_zeros(z)), n=2 * 10**5)
    assert max(sizes) == mcxp._backends.HOST.call_size


def test_a_model_whose_arrays_do_not_fit_gets_fewer_rows(cupy, monkeypatch):
    model = untraceable(lambda z: np.stack([z] * 40, axis=1).max(axis=1))
    monkeypatch.setattr("cupy_arrays.card.memory", 2**20)
    found = on_gpu(model)
    assert_same(found, on_cpu(model))
    assert "host" not in found.why_not_fused


@pytest.mark.parametrize("name", ["auto", "numpy"])
def test_cupys_arrays_and_ufuncs_fuse(cupy, name):
    from cupyx.scipy import special

    inputs, w = {"z": mcxp.Normal(shape=2)}, cupy.asarray(W)
    found = on_gpu(lambda z: cupy.tanh(z @ w) + special.ndtr(w * z)[:, 0], inputs, backend=name)
    assert found.fused, found.why_not_fused
    assert_same(found, on_cpu(lambda z: np.tanh(z @ W) + stats.norm.cdf(W * z)[:, 0], inputs))


@pytest.mark.parametrize("name", ["auto", "numpy"])
def test_a_model_that_needs_cupys_arrays_gets_them(cupy, name):
    w = cupy.asarray(W)
    found = on_gpu(untraceable(lambda z: w[(z > 0).astype(int)] * z), backend=name)
    assert_same(found, on_cpu(lambda z: W[(z > 0).astype(int)] * z))


def test_numpy_leaves_an_imported_cupy_alone(cupy, monkeypatch):
    started = []
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: started.append(True))
    on_cpu(untraceable(lambda z: z))
    assert not started


def test_a_statistic_in_cupy(cupy):
    options = {"n_resamples": 30, "method": "normal", "rng": 1}
    expected = mcxp.bootstrap(DATA[0], lambda x: np.exp(x).mean(), **options)
    for statistic in (f := lambda x: cupy.exp(x).mean(), untraceable(f)):
        found = mcxp.bootstrap(cupy.asarray(DATA[0]), statistic, **options)
        assert found.backend == "cupy"
        assert_same(found, expected)


def test_an_integrand_that_copies_to_the_host(cupy):
    found = mcxp.integrate(lambda x: np.exp(-x.get()), 0, np.inf, 999, rng=1, backend="auto")
    assert_same(found, mcxp.integrate(lambda x: np.exp(-x), 0, np.inf, 999, rng=1))


def test_cupys_arrays_as_parameters(cupy):
    def inputs(xp):
        w = xp.asarray(W)
        return {
            "a": mcxp.Normal(w, [w[0], 1.0]),
            "b": mcxp.Choice(w, w / 9),
            "c": mcxp.MultivariateNormal(w, xp.eye(2)),
            "d": mcxp.Uniform(0, w.sum()),
        }

    model = lambda a, b, c, d: (a + c).sum(axis=1) + b * d
    assert_same(on_gpu(model, inputs(cupy)), on_cpu(model, inputs(np)))


def test_a_model_in_jax_runs_under_jit():
    jnp, sizes = pytest.importorskip("jax.numpy"), []

    def model(z, k):
        sizes.append(z.shape)
        return {"b": jnp.exp(z) * k, "a": z > k}

    found = on_gpu(model, n=2**20, sweep={"k": [1, 2]}, backend="jax")
    expected = mcxp.simulate(lambda z, k: np.exp(z) * k, Z, 2**20, sweep={"k": [1, 2]}, rng=1)
    assert_same(found["b"], expected)
    assert "jit" in found["a"].why_not_fused and sizes.count((2**17,)) == 2
