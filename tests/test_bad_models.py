"""Faulty models and arguments get an error that names the cause."""

import math
import random
import re

import numpy as np
import pytest
from support import Z, untraceable

import mcxp

GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "model",
    [
        lambda z: z - z.mean(),
        lambda z: z - z.mean() > 6,
        lambda z: z / z.max() > 2,
        lambda z: z / np.linalg.norm(z),
        lambda z: np.cumsum(z),
        lambda z: z / len(z),
        lambda z: np.sort(z),
        lambda z: z * (z > 0).mean(),
        lambda z: z + np.max([z, -z]),
        lambda z: z - np.asarray(z).mean() > 4,
        lambda z: z * float(z.std()),
        lambda z: z[::-1] * z,
    ],
)
def test_mixing_samples(model):
    with pytest.raises(mcxp.ModelError, match=r"mixes samples.*element-wise"):
        mcxp.simulate(model, Z, 1000)


@pytest.mark.parametrize(
    "model",
    [
        lambda z: z + np.random.normal(size=len(z)),
        lambda z: z + np.random.default_rng(1).normal(size=z.shape) > 9,
        lambda z: z + random.random() > 9,
        lambda z: np.asarray(z) + np.random.default_rng().normal(size=len(z)),
        lambda z: np.asarray(z) + GENERATOR.normal(size=len(z)) > 30,
        lambda z: np.asarray(z) + np.random.normal(size=len(z)) > 30,
    ],
)
def test_own_random_numbers(model):
    with pytest.raises(mcxp.ModelError, match=r"own random numbers.*input"):
        mcxp.simulate(model, Z, 1000)


def test_own_random_numbers_in_plain_python():
    with pytest.raises(mcxp.ModelError, match="own random numbers"):
        mcxp.simulate(lambda z: z > 0 and random.random() < 2, Z, 1000, vectorized=False)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda z: 3.0, r"shape \(\)"),
        (lambda z: np.max([z, z]) > 5, r"shape \(\)"),
        (lambda z: z[z > 0], "one row for each"),
        (lambda z: np.stack([z, z]), "one row for each"),
        (lambda z: z[:, None] * z, "mixes samples"),
        (lambda z: (z, z), "dict"),
        (lambda z: None, "returned None"),
        (lambda z: z * 1j, "real numbers"),
        (lambda z: z if z > 0 else 0, "vectorized=False"),
        (lambda z: math.exp(z), "vectorized=False"),
    ],
)
def test_wrong_outputs(model, message):
    with pytest.raises(mcxp.ModelError, match=message):
        mcxp.simulate(model, Z, 1000)


def test_inverting_a_bernoulli():
    with pytest.raises(mcxp.ModelError, match=r"b == 0"):
        mcxp.simulate(lambda b: np.where(~b, 1, 2), {"b": mcxp.Bernoulli(0.5)})


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_a_nan_shows_its_inputs(backend, wrap):
    model = wrap(lambda z, k: {"a": z, "root": np.sqrt(z + k)})
    with pytest.raises(mcxp.ModelError, match=r"'root' is NaN.*k=3\.5.*nan_policy") as caught:
        mcxp.simulate(model, Z, 10**5, sweep={"k": [9, 3.5]}, rng=1, backend=backend)
    assert float(re.search(r"z=([-.\d]+)", str(caught.value))[1]) < -3.5
    with pytest.raises(mcxp.ModelError, match="is inf"):
        mcxp.simulate(wrap(lambda z: np.exp(300 * z)), Z, 10**4, rng=1, backend=backend)


def test_a_models_own_exception_is_not_hidden():
    with pytest.raises(KeyError, match="oops"):
        mcxp.simulate(lambda z: {}["oops"], Z)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence_level": 95}, "confidence_level=95.*0.95"),
        ({"n": 10.5}, "n=10.5.*whole"),
        ({"n": 0}, "at least 1"),
        ({"n": 10**400}, "limit"),
        ({"n": "100"}, "not a number"),
        ({"n": True}, "not a number"),
        ({"n": 100, "atol": 0.1}, "conflict"),
        ({"atol": -1}, "atol=-1"),
        ({"rtol": 0}, "never be met"),
        ({"replicates": 5}, "needs n"),
        ({"seed": 1}, "rng="),
        ({"rng": -1}, "negative"),
        ({"rng": 1.5}, "rng=1.5"),
        ({"workers": 0}, "workers=0"),
        ({"executor": 4}, "executor=4"),
        ({"backend": "gpu"}, "backend='gpu'.*cupy"),
        ({"dtype": "float16"}, "float32"),
        ({"nan_policy": "skip"}, "omit"),
        ({"sweep": {"k": []}}, "empty"),
        ({"sweep": {"k": 3}}, "sequence"),
        ({"sweep": {"z": [1]}}, "both"),
        ({"sweep": {"kk": [1]}}, "takes"),
        ({"sweep": {"k": [mcxp.Normal()]}}, "numbers or strings"),
        ({"sweep": {"k": range(10**12)}}, "limit"),
        ({"n": 10**12, "keep": 10**12}, "keep=.*8,000.0 GB"),
        ({"n": 10, "replicates": 10**12}, "GB"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(options, message):
    def model(z, k=0):
        pytest.fail("the model was called")

    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.simulate(model, Z, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcxp.simulate(lambda z: z, {"z": 1.0}), "no distribution"),
        (lambda: mcxp.simulate(lambda z: z, {"z": mcxp.Normal}), "class"),
        (lambda: mcxp.simulate(lambda z: z, [mcxp.Normal()]), "map names"),
        (lambda: mcxp.simulate(lambda z, y: z, Z), "missing.*'y'"),
        (lambda: mcxp.simulate("z", Z), "function"),
        (lambda: mcxp.integrate(np.sin, [0, 0], [1, 1, 1]), "each dimension"),
        (lambda: mcxp.integrate(np.sin, 0, np.nan), "b=nan"),
        (lambda: mcxp.integrate(np.sin, [0] * 400, 10), "rescale"),
        (lambda: mcxp.sample(Z, 10**12), "GB"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
