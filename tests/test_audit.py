"""Runs are checked against the user's own function, on their real draws."""

import numpy as np
import pytest
from scipy import integrate
from support import Z, assert_near, assert_same_bits, sampled

import mcxp


def two_faced(z, k=1.0):
    """What no recording can see: it differs on real arrays, for one sample in a thousand."""
    return k * z if hasattr(z, "dims") else k * z + 1000 * (abs(z - 1) < 0.002)


@pytest.mark.filterwarnings("ignore:.*heavy tails")
def test_a_kernel_that_differs_from_the_function_is_dropped(backend):
    result = mcxp.simulate(two_faced, Z, 10**5, sweep={"k": [1.0, 2.0]}, rng=1, backend=backend)
    z = sampled(Z, 10**5, rng=1)["z"]
    assert "same values" in result.why_not_fused
    np.testing.assert_allclose(result.value, [two_faced(z, k).mean() for k in (1, 2)], rtol=1e-10)


def test_longer_runs_are_checked_further(tmp_path):
    def model(z):
        return z * 1.0 if hasattr(z, "dims") else z + (z == marked)

    marked = sampled(Z, 10_001, rng=1)["z"][-1]
    assert mcxp.simulate(model, Z, 10**6, rng=1).fused
    first = mcxp.simulate(model, Z, 2 * 10**7, rng=1, checkpoint=tmp_path / "run")
    assert not first.fused
    again = mcxp.simulate(model, Z, 2 * 10**7, checkpoint=tmp_path / "run")
    assert not again.fused
    assert_same_bits(first, again)


def test_a_function_that_raises_on_real_draws_raises():
    def model(z):
        assert hasattr(z, "dims") or not (abs(z - 1) < 0.002).any(), "out of range"
        return z * 2

    with pytest.raises(AssertionError, match="out of range"):
        mcxp.simulate(model, Z, 10**5, rng=1)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rounding_is_no_fault(backend, dtype):
    def model(z, u):
        for _ in range(12):
            u = 3.9 * u * (1 - u)
        return {"chaos": u, "far": 1e6 + z, "step": np.exp(z) > 1.1}

    inputs = Z | {"u": mcxp.Uniform()}
    result = mcxp.simulate(model, inputs, 10**5, rng=1, dtype=dtype, backend=backend)
    assert "same values" not in (result["far"].why_not_fused or "")


def real(x):
    return np.from_dlpack(x)


@pytest.mark.parametrize("name", ["x", "z", "demand", "a", "b", "t"])
@pytest.mark.parametrize(
    "model",
    [
        np.vectorize(lambda v: 0 if v < 0 else v),
        lambda x: 0.5 * np.vectorize(lambda v: 0 if v < 0 else 100 + 30 * v)(real(x)),
        lambda x: real(x) + np.max([real(x) - 3, 0 * real(x)]),
        lambda x: real(x) + 1000 if (real(x) > 5).any() else x,
        lambda x: 1e6 + real(x) - real(x).mean(),
        lambda x: real(x) + 0.02 * real(x).std(),
        lambda x: real(x) ** 2 if len(x) > 1000 else abs(real(x)),
    ],
)
def test_called_models_that_mix_samples_are_refused(model, name):
    with pytest.raises(mcxp.ModelError, match="mixes samples"):
        mcxp.simulate(lambda **inputs: model(inputs[name]), {name: mcxp.Normal()}, rng=1)


def test_mixing_at_one_point_of_a_sweep_is_refused():
    with pytest.raises(mcxp.ModelError, match="mixes samples"):
        model = lambda z, k: real(z) - (k == 7) * real(z).mean()
        mcxp.simulate(model, Z, 1000, sweep={"k": range(20)}, rng=1)


def test_a_solver_with_a_shared_step_is_accepted():
    def decay(rate):
        rate = real(rate)
        return integrate.solve_ivp(lambda t, y: -rate * y, (0, 2), np.ones(len(rate))).y[:, -1]

    result = mcxp.simulate(decay, {"rate": mcxp.Uniform(0.5, 2)}, 10**5, rng=1)
    assert_near(result, (np.exp(-1) - np.exp(-4)) / 3)
