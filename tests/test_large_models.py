"""Models of many steps, inputs, outputs or elements, through the public functions."""

import os
import platform

import numpy as np
import pytest
from scipy import stats
from support import Z, output_of, sampled

import mcxp


def runge_kutta(z):
    def slope(y, t):
        return -z * z * y + np.sin(t)

    y, h = np.ones(len(z)), 0.005
    for t in np.arange(200) * h:
        k1 = slope(y, t)
        k2 = slope(y + h / 2 * k1, t + h / 2)
        k3 = slope(y + h / 2 * k2, t + h / 2)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3, t + h))
    return y


def filled_path(z):
    path = np.zeros((len(z), 401))
    for t in range(400):
        path[:, t + 1] = 0.99 * path[:, t] + np.where(z[:, t] > 0, 1.0, -1.0)
    return path.max(axis=1)


CASES = {
    "runge_kutta": (runge_kutta, Z),
    "filled_path": (filled_path, {"z": mcxp.Normal(shape=400)}),
    "betas": (lambda **x: sum(x.values()), {f"b{k}": stats.beta(2 + k % 3, 3) for k in range(50)}),
}


@pytest.mark.parametrize("name", CASES)
def test_long_models_fuse_and_agree_with_numpy(name):
    model, inputs = CASES[name]
    result = mcxp.simulate(model, inputs, 200, rng=1)
    expected = model(**sampled(inputs, 200, rng=1))
    assert result.value == pytest.approx(expected.mean(), rel=1e-10)
    assert result.fused


def test_a_long_loop_with_swept_numbers():
    def walk(z, drift):
        x = z[:, 0]
        for t in range(1, 300):
            x = np.tanh(x + drift * t + z[:, t])
        return x

    inputs, drifts = {"z": mcxp.Normal(shape=300)}, [0.0, 1e-3, 2e-3]
    result = mcxp.simulate(walk, inputs, 200, rng=1, sweep={"drift": drifts})
    z = sampled(inputs, 200, rng=1)["z"]
    assert result.fused
    np.testing.assert_allclose(result.value, [walk(z, d).mean() for d in drifts], rtol=1e-9)


def test_a_long_model_that_never_repeats_is_called():
    choices = np.random.default_rng(0).choice([np.add, np.subtract, np.fmax, np.fmin], 9000)
    back = np.random.default_rng(1).integers(1, 3, 9000)

    def model(z):
        values = [z, -z]
        for function, k in zip(choices, back, strict=True):
            values.append(function(values[-1], z if k == 1 else values[1]))
        return values[-1]

    result = mcxp.simulate(model, Z, 100, rng=1)
    assert "do not repeat" in result.why_not_fused and "replayed" not in result.why_not_fused
    assert result.value == pytest.approx(model(**sampled(Z, 100, rng=1)).mean())


def test_many_outputs():
    def model(z):
        return {f"{k}": np.maximum(z - k / 1e3, 0) if k % 7 else z > k / 1e3 for k in range(150)}

    results = mcxp.simulate(model, Z, 1003, rng=1)
    for name, y in model(**sampled(Z, 1003, rng=1)).items():
        assert results[name].fused and results[name].value == pytest.approx(y.mean())


@pytest.mark.parametrize(("points", "fused"), [(70, True), (252, False)])
def test_a_sweep_whose_points_differ_is_called_if_it_is_long(points, fused):
    inputs = {"z": mcxp.Normal(shape=points)}
    sweep = {"k": range(1, points + 1)}
    result = mcxp.simulate(lambda z, k: z[:, :k].sum(1), inputs, 101, rng=1, sweep=sweep)
    expected = sampled(inputs, 101, rng=1)["z"].cumsum(1).mean(0)
    assert result.fused == fused
    np.testing.assert_allclose(result.value, expected, atol=1e-12)


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux's peak memory")
def test_the_largest_input_takes_little_memory():
    printed = output_of("""
        import mcxp
        result = mcxp.simulate(lambda z: z.var(1), {"z": mcxp.Normal(shape=2**22)}, 10, rng=1)
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
        print(result.value, int(result.fused), peak.split()[1])
    """)
    value, fused, kilobytes = map(float, printed.split())
    assert abs(value - 1) < 1e-3 and fused and kilobytes < 500_000


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")
def test_bytes_widen_rightly_without_sse4_1():
    code = """
        import numpy as np
        from support import on_kernel
        a, b = np.random.default_rng(0).integers(0, 3, (2, 500), np.uint8)
        for f in (np.float_power, lambda a, b: (a > b) + a.astype(np.int8).astype(np.int64)):
            print(np.array_equal(on_kernel("numpy", f, a, b), f(a, b)))
    """
    env = os.environ | {"MCXP_CPU_FEATURES": "-sse4.1"}
    assert output_of(code, env=env).split() == ["True", "True"]
