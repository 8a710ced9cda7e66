"""Tracing keeps a function's meaning, or gives way to calling it."""

import math

import numpy as np
import pytest
from array_api_compat import array_namespace
from support import Z, european_call, sampled, untraceable

import mcxp
from mcxp._backends import cache

INPUTS = {"x": mcxp.Normal(shape=5), "m": mcxp.Uniform(shape=(2, 3)), "z": mcxp.Normal()}
MATRIX = np.arange(15.0).reshape(5, 3) / 7


def in_place(x, m, z):
    view = x[:, 1:3]
    x *= 2
    view += z[:, None]
    x[:, 4] = 7
    return x


def path_by_assignment(x, m, z):
    path = np.zeros_like(x)
    for t in range(1, 5):
        path[:, t] = 0.5 * path[:, t - 1] + x[:, t]
    return path


def masked_assignment(x, m, z):
    y = z.copy()
    y[z < 0] = 0
    y[z > 1] = np.sqrt(z[z > 1])
    big = z > 0.5
    y[big] += 3
    return y


def accumulated(x, m, z):
    total = np.zeros(len(z))
    for k in range(x.shape[1]):
        total += x[:, k] ** 2
    return total


def by_namespace(x, m, z):
    xp = array_namespace(x, z)
    weights = xp.asarray([1.0, 2, 3, 4, 5])
    top = xp.astype(xp.max(x, axis=1) > 1, xp.float64)
    return xp.stack([xp.vecdot(x, weights), xp.pow(xp.abs(z), 1.5), xp.atan2(z, top)], axis=-1)


TRACED = [
    in_place,
    path_by_assignment,
    masked_assignment,
    accumulated,
    by_namespace,
    lambda x, m, z: x[:, 0] * x[:, -1] + x[..., [3, 1]].sum(axis=1) + m[:, 1, 2],
    lambda x, m, z: np.stack(
        [x.prod(1), x.min(1), x.max(-1), x.std(1, ddof=1), np.ptp(x, axis=1)], 1
    ),
    lambda x, m, z: np.hstack([np.cumprod(x, 1), np.diff(x, axis=1, prepend=0), np.roll(x, 2, 1)]),
    lambda x, m, z: np.column_stack([np.linalg.norm(x, axis=1), np.linalg.norm(x, 1, axis=1), z]),
    lambda x, m, z: (x @ MATRIX)[:, None, :] * m + (MATRIX.T @ x.T).T[:, None],
    lambda x, m, z: (
        m.sum(axis=1)[:, None] + np.cumsum(m, axis=1) + m.mean(axis=(1, 2), keepdims=True)
    ),
    lambda x, m, z: m.reshape(len(m), -1)[:, ::2] + (m.mT @ m)[:, 0] + m.T[:, 1].T,
    lambda x, m, z: np.einsum("ij,jk,ik->i", x, MATRIX @ MATRIX.T, x) + x.dot(np.ones(5)),
    lambda x, m, z: np.stack(
        [x.argmax(1), (x > 0).sum(1), np.count_nonzero(m > 0.5, axis=(1, 2))], 1
    ),
    lambda x, m, z: np.stack(
        [(x > 1).any(axis=1), np.all(m < 0.9, axis=(1, 2)), np.isin(z // 1, [0, 2])], 1
    ),
    lambda x, m, z: np.median(x, axis=1) + np.percentile(x, 90, axis=1) + np.sort(x)[:, 1],
    lambda x, m, z: (
        np.interp(x, [-1, 0, 0.5, 2], [3, 1, 4, 1], right=9) + np.digitize(x, [-1, 0, 1])
    ),
    lambda x, m, z: (
        np.select([z < -1, z < 1], [1, z], 5) + np.round(z, 1) + np.polyval([1, 2, 3], z)
    ),
    lambda x, m, z: np.average(x, axis=1, weights=[1, 2, 3, 4, 5]) + np.maximum.reduce(x, axis=1),
    lambda x, m, z: np.concatenate([np.ones((len(x), 1)), x], axis=1) * np.exp(np.arange(6) / 9),
    lambda x, m, z: sum(a * b for a, b in zip(x.T, [1, 2, 3, 4, 5], strict=True)) + np.sinc(z),
    lambda x, m, z: np.trapezoid(x, [0, 1, 3, 4, 8]) + np.trapezoid(m > 0.5, dx=2, axis=1)[:, 0],
    lambda x, m, z: np.piecewise(z, [z < 0, z < -1], [np.cos, 3, lambda v: v**0.5]),
    lambda x, m, z: np.divide(1, x, out=np.zeros_like(x), where=x > 1),
    lambda x, m, z: np.nansum(np.log(x), axis=1) + np.nanmean(np.log(x - x.mean(1)[:, None]), 1),
    lambda x, m, z: np.take(x, 2, axis=1) * (z * 2).astype(int) + np.nan_to_num(z**0.5),
]


def outputs_and_expected(model, backend="numpy", n=301):
    result = mcxp.simulate(model, INPUTS, n, keep=n, rng=1, backend=backend)
    with np.errstate(all="ignore"):
        expected = model(**sampled(INPUTS, n, rng=1))
    np.testing.assert_allclose(result.samples, expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(result.value, expected.mean(axis=0), rtol=1e-9, atol=1e-12)
    return result


@pytest.mark.filterwarnings("ignore:An output showed no variation")
@pytest.mark.parametrize("model", TRACED, ids=range(len(TRACED)))
def test_traced_models_give_numpys_values(backend, model):
    result = outputs_and_expected(model, backend)
    assert "cannot be traced" not in (result.why_not_fused or "")


def swallows_errors(x, m, z):
    try:
        return np.fft.fft(x).real
    except Exception:
        return x


def checks_before_it_assigns(x, m, z):
    if (low := z < -2).any():
        z[low] = 0
    if not np.isfinite(x).all():
        raise ValueError("x must be finite")
    return z


def solves_by_newton(x, m, z):
    root = np.ones(len(z))
    while np.abs(root**3 + root - z).max() > 1e-13:
        root -= (root**3 + root - z) / (3 * root**2 + 1)
    return root


def loops_over_samples(x, m, z):
    out = np.empty(len(z))
    for i in range(len(z)):
        out[i] = max(z[i], 0)
    return out


def writes_to_a_reshaped_array(x, m, z):
    m = m * 1
    m.reshape(len(m), 6)[z > 9, 0] = 5
    return m


def loops_until_done(x, m, z):
    while (z < 3).any():
        z = np.where(z < 3, z + 1, z)
    return z


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (swallows_errors, "fft"),
        (loops_until_done, "branches"),
        (checks_before_it_assigns, "branches"),
        (solves_by_newton, "branches"),
        (lambda x, m, z: np.asarray(z), "real values"),
        (loops_over_samples, "loops over"),
        (writes_to_a_reshaped_array, "may or may not share"),
        (lambda x, m, z: np.array([math.erf(v) for v in z]), "loops over"),
        (lambda x, m, z: z + np.array([0.0] * len(z)), "number of samples"),
        (lambda x, m, z: z * (2 if hasattr(z, "__dlpack__") else 3), "same values"),
    ],
)
def test_other_models_are_called_and_say_why(model, reason):
    result = outputs_and_expected(model)
    assert not result.fused
    assert reason in result.why_not_fused


def rare(z):
    return abs(z - 1) < 0.01


def adds_through_a_list(z):
    totals = [np.zeros(len(z)) for _ in "ab"]
    for total in totals:
        total += 1e4 * rare(z)
    return z + (totals[0] + totals[1])


def adds_through_out_and_a_column(z):
    totals = alias = np.zeros((z.shape[0], 2))
    column = totals[:, 1]
    np.add(column, 1e4 * rare(z), out=column)
    return z + alias.sum(axis=1)


def adds_to_a_real_array(z):
    totals = np.array([[0.0, 0.0]] * len(z))
    column = totals[:, 1]
    column += 1e4 * rare(z)
    return z + totals.sum(axis=1)


def writes_to_copies_and_views(z):
    k = (100 * z).astype(int)
    for other in (np.round(k), np.clip(k, None, None), k.flatten(), np.array(k), +k, k**1):
        other[k == 113] += 1000
    for other in (np.asarray(k, int), k.reshape(-1), np.broadcast_arrays(k, z)[0], k.real, k.T):
        other[k == 87] += 1000
    return k


@pytest.mark.filterwarnings("ignore:An output has heavy tails")
@pytest.mark.parametrize(
    "model",
    [
        adds_through_a_list,
        adds_through_out_and_a_column,
        adds_to_a_real_array,
        writes_to_copies_and_views,
    ],
)
def test_rare_writes_reach_the_same_arrays_as_in_numpy(model):
    result = mcxp.simulate(model, Z, 5000, keep=5000, rng=1)
    np.testing.assert_allclose(result.samples, model(**sampled(Z, 5000, rng=1)), rtol=1e-12)
    assert ("traced" in (result.why_not_fused or "")) == (model is adds_to_a_real_array)


RNG = np.random.default_rng(0)


def zeroes_late_samples(z, b):
    z[1000::2] *= 0
    return z


def shifts_until_all_are_large(z, b):
    while not (z > -2).all():
        z = z + 1
    return z


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda z, b: z + 1000 * (RNG.random(len(z)) < 1e-3), "own random"),
        (lambda z, b: z + 1000 * (np.random.default_rng().random(z.shape) < 1e-3), "own random"),
        (lambda z, b: z + 1000 * (RNG.random() < 1e-9), "own random"),
        (lambda z, b: z**2 if len(z) > 1000 else abs(z), "how many"),
        (lambda z, b: z**2 if z.size == 10**7 else abs(z), "how many"),
        (lambda z, b: z**2 if np.log(len(z)) > 9 else abs(z), "how many"),
        (lambda z, b: z * (len(z) > 1), "how many"),
        (lambda z, b: z / min(z.shape[0], 50), "how many"),
        (lambda z, b: z + (np.arange(len(z)) % 100 == 99), "position"),
        (lambda z, b: z + (np.arange(1, len(z) + 1) % 1000 == 0), "position"),
        (zeroes_late_samples, "position"),
        (lambda z, b: z.__setitem__(5000, 0) or z, "position"),
        (lambda z, b: z + np.max([z - 3, 0 * z]), "the max over all"),
        (lambda z, b: z + 1e-9 * float(np.array([z, b]).min()), "the min over all"),
        (lambda z, b: z + 1000 if b.any() else z, "branches on all"),
        (lambda z, b: z if np.all(b == 0) else z + 1000, "branches on all"),
        (lambda z, b: z / 2 if z.max() > 7 else z, "branches on all"),
        (lambda z, b: z / 2 if np.count_nonzero(b) >= 3 else z, "branches on all"),
        (shifts_until_all_are_large, "branches on all"),
        (lambda z, b: z - math.sqrt(z.var()), "mean over all"),
        (lambda z, b: z[z > 2], r"np.where\(x > 2, x, 0\)"),
    ],
)
def test_dependence_on_the_batch_is_refused_before_any_sample(model, cause):
    with pytest.raises(mcxp.ModelError, match=cause):
        mcxp.simulate(model, Z | {"b": mcxp.Bernoulli(1e-9)}, 10, rng=1)


def test_mixing_at_the_last_point_of_a_sweep_is_refused():
    with pytest.raises(mcxp.ModelError, match="branches on all"):
        mcxp.simulate(lambda z, k: z + k if (z > 9).any() else z, Z, 10, sweep={"k": [0, 1]})


def test_an_integrand_that_indexes_samples_is_told_how_to_index_coordinates():
    with pytest.raises(mcxp.ModelError, match=r"x\[:, 0\] \* x\[:, 1\]"):
        mcxp.integrate(lambda x: x[0] * x[1], [0, 0], [1, 1])


def test_called_models_get_the_backends_arrays(backend):
    kinds = set()

    def model(z):
        kinds.add(type(z))
        bool(z[0] > 0)
        return z * z

    result = mcxp.simulate(model, Z, 40_001, rng=1, backend=backend)
    assert type(mcxp.sample(Z, 1, backend=backend)["z"]) in kinds
    assert result.value == pytest.approx(np.mean(sampled(Z, 40_001, rng=1)["z"] ** 2), rel=1e-12)


def test_closures_are_read_on_every_call_and_compile_once():
    def value(k, strike):
        inputs = {"z": mcxp.Normal(strike, 1 + k), "k": k}
        return mcxp.simulate(
            lambda z, k: np.maximum(z - strike, 0) + k, inputs, 1000 + k, rng=k
        ).value

    mcxp.simulate(lambda z, k: np.maximum(z - 0.25, 0) + k, Z | {"k": 1}, 100)
    before = set(cache._kernels)
    assert list(map(value, range(3), [0, 1.5, 7])) == pytest.approx([0.4, 1.8, 3.2], abs=0.25)
    assert set(cache._kernels) == before


def test_a_traced_model_is_called_on_few_real_samples():
    rows = []

    def model(z):
        rows.append(len(z) if type(z) is np.ndarray else 0)
        return z

    assert "traced" not in (mcxp.simulate(model, Z, 10**7, rng=1).why_not_fused or "")
    assert sum(rows) < 10**5


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_writing_to_an_input_does_not_leak_between_points(wrap):
    def model(z, k):
        z -= k
        return z

    result = mcxp.simulate(wrap(model), Z, 1000, sweep={"k": [1, 2, 3]}, rng=1)
    np.testing.assert_allclose(np.diff(result.value), -1)


def test_a_long_python_loop_is_fused():
    def model(z):
        price = 100.0
        for t in range(z.shape[1]):
            price = price * np.exp(0.01 * z[:, t])
        return price

    inputs = {"z": mcxp.Normal(shape=252)}
    result = mcxp.simulate(model, inputs, 500, rng=1)
    assert result.value == pytest.approx(model(**sampled(inputs, 500, rng=1)).mean(), rel=1e-12)
    assert result.fused or "llvmlite" in result.why_not_fused


def test_a_loop_too_long_to_unroll_is_fused():
    def model(z):
        for _ in range(4000):
            z = 0.999 * z + 0.001
        return z

    result = mcxp.simulate(model, Z, 1000, rng=1)
    assert result.fused or "llvmlite" in result.why_not_fused
    assert result.value == pytest.approx(model(**sampled(Z, 1000, rng=1)).mean(), rel=1e-12)


def test_without_llvmlite_the_graph_is_replayed(monkeypatch):
    fused = mcxp.simulate(european_call, Z, 10**5, rng=1)
    monkeypatch.setattr("mcxp._backends.numpy._host", lambda: None)
    replayed = mcxp.simulate(european_call, Z, 10**5, rng=1)
    assert "llvmlite" in replayed.why_not_fused
    assert replayed.value == pytest.approx(fused.value, rel=1e-12)
