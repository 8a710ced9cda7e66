"""Sobol's indices, against closed forms."""

import numpy as np
import pytest
from support import assert_near, assert_same_bits, untraceable

import mcxp

ANGLES = dict.fromkeys("xyz", mcxp.Uniform(-np.pi, np.pi))
FIRST, TOTAL = (0.313905, 0.442411, 0), (0.557589, 0.442411, 0.243684)


def ishigami(x, y, z):
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_ishigami(backend, wrap):
    result = mcxp.sensitivity(wrap(ishigami), ANGLES, atol=0.01, rng=1, backend=backend)
    assert result.converged
    for name, first, total in zip("xyz", FIRST, TOTAL, strict=True):
        for index, value in ((result.first[name], first), (result.total[name], total)):
            assert_near(index, value)
            assert index.confidence_interval.high - index.value <= 0.01


def test_it_is_fused_and_repeats(tmp_path):
    first = mcxp.sensitivity(ishigami, ANGLES, 10**5, workers=1, checkpoint=tmp_path / "run")
    again = mcxp.sensitivity(ishigami, ANGLES, 2 * 10**5, checkpoint=tmp_path / "run")
    fresh = mcxp.sensitivity(ishigami, ANGLES, 2 * 10**5, rng=first.seed, workers=3)
    assert "traced" not in (first.why_not_fused or "")
    assert_same_bits(again.total["z"], fresh.total["z"])
    assert [row["order"] for row in first.to_records()] == ["first", "total"] * 3
    assert "total" in str(first)


def test_sobol_points_need_far_fewer():
    result = mcxp.sensitivity(ishigami, ANGLES, atol=1e-3, method="sobol", rng=1)
    assert result.converged
    assert result.n < 10**6  # independent points need 5 million
    assert_near(result.total["x"], TOTAL[0])


def test_vectors_sweeps_dicts_and_idle_inputs():
    def model(loads, wind, idle, k, fee):
        wind *= k
        return {"force": 1e6 + loads.sum(axis=1) + wind + fee, "high": wind > 0}

    inputs = {"loads": mcxp.Normal(shape=3), "wind": mcxp.Normal(), "idle": mcxp.Normal(), "fee": 2}
    result = mcxp.sensitivity(model, inputs, sweep={"k": [1, 3]}, atol=0.02, rng=1)
    assert_near(result["force"].first["loads"], [3 / 4, 3 / 12])
    assert_near(result["high"].total["wind"], 1)
    assert result["force"].converged
    assert not np.any(result["force"].total["idle"].confidence_interval)


def test_plain_python_models():
    model = lambda x, y: x + (2 * y if y > -99 else 0)
    inputs = dict.fromkeys("xy", mcxp.Normal())
    assert_near(mcxp.sensitivity(model, inputs, 4000, vectorized=False, rng=1).total["y"], 0.8)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: {"x": mcxp.Uniform(), "y": mcxp.Normal("x", 1)},
        lambda: mcxp.correlated(dict.fromkeys("xy", mcxp.Normal()), 0.5),
    ],
)
def test_dependent_inputs_are_refused(inputs):
    with pytest.raises(ValueError, match="independent"):
        mcxp.sensitivity(lambda x, y: x + y, inputs())
