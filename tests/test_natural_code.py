"""Code as people write it is fused, gives NumPy's values, and leaves the process as it was."""

import dataclasses
import functools
import math
import time
import types
from collections import namedtuple

import numpy as np
import pytest
import scipy.special
from numpy import zeros
from scipy import special, stats
from support import on_kernel, sampled

import mcxp
from mcxp._fusion import F64, Node, Traced, freeze, private, record
from mcxp._fusion.length import SymbolicBatch

pytestmark = pytest.mark.filterwarnings("ignore::mcxp.McxpWarning")

INPUTS = {
    "x": mcxp.Normal(shape=5),
    "m": mcxp.Normal(shape=(3, 3)),
    "z": mcxp.Normal(),
    "k": mcxp.Choice([0, 1, 2, -1]),
}
RATES = np.array([0.5, 2.0, 7.0])
GRID = np.arange(24.0).reshape(3, 4, 2) ** 1.5
FROZEN = stats.gamma(2.5, scale=3)
Terms = namedtuple("Terms", "rates cap")
TERMS = {"a": [Terms(RATES, 3.0)], "b": types.SimpleNamespace(rates=-RATES)}


def check(model, inputs=INPUTS, backend="numpy", n=203, rtol=1e-9):
    result = mcxp.simulate(model, inputs, n, keep=n, rng=1, backend=backend)
    assert "cannot be traced" not in (result.why_not_fused or ""), result.why_not_fused
    constants = {name: x for name, x in inputs.items() if hasattr(x, "dtype")}
    with np.errstate(all="ignore"):
        expected = model(**{**sampled(inputs, n, rng=1), **constants})
    np.testing.assert_allclose(result.samples, expected, rtol=rtol, atol=1e-11)


def filled_path(x, m, z, k):
    n, steps = x.shape
    p = np.zeros((n, steps + 1))
    p[:, 0] = 100
    for t in range(steps):
        p[:, t + 1] = p[:, t] * np.exp(0.1 * x[:, t])
    return p


def time_first(x, m, z, k):
    p = np.empty((6, len(z)), dtype=float)
    p[0] = np.full(len(z), 2.0) + np.repeat(1.0, z.size)
    for t, shock in enumerate(np.asarray(x, float).T):
        p[t + 1] = 0.9 * p[t] + shock
    return p.T + np.tile(np.arange(6), (len(z), 1)) + np.broadcast_to(RATES[1], z.shape)[:, None]


def markov_chain(x, m, z, k):
    import numpy

    moves = numpy.cumsum([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]], axis=1)
    state, visits = zeros(len(z), int), zeros((len(z), 3), dtype=int)
    for u in special.ndtr(x).T:
        state = (u[:, None] > moves[state, :2]).sum(axis=1)
        visits[np.arange(len(z)), state] += 1
    return visits


def helper(k, table=RATES):
    return table[k] + np.ones(len(k))


@dataclasses.dataclass(frozen=True)
class Tariff:
    rates: np.ndarray
    floors = -RATES

    def rate(self, k):
        return np.max([self.rates[k], self.floors[k]], axis=0)

    def __call__(self, x, m, z, k):
        return self.rate(k) * z + np.zeros(len(z))


def by_reshaping(x, m, z, k):
    m[z > 0, 1] = [1, 2, 3]
    m.reshape(len(m), 3, 3, 1)[:, 0] *= 2
    x.sort(axis=1)
    np.clip(x, -1, 1, out=x)
    return np.c_[m.reshape(-1, 9), x, z.reshape(-1, 1)]


def by_masks(x, m, z, k):
    x[x < 0] *= 2
    roots, alive = np.zeros_like(x), np.ones(len(z), bool)
    roots[x > 0] = np.sqrt(x[x > 0]) + RATES[(x[x > 0] > 1) * 1]
    for t in range(5):
        z[alive] += x[alive, t]
        alive &= z > -1
    return roots + z[:, None]


@functools.cache
def cached_table():
    return RATES**2


NATURAL = [
    by_masks,
    lambda x, m, z, k: np.outer(cached_table()[k], RATES) + np.split(x, [3], axis=1)[0],
    lambda x, m, z, k: np.trace(m, axis1=1, axis2=2) + stats.t.cdf(x, [3, 4, 5, 6, 7]).sum(1),
    filled_path,
    time_first,
    markov_chain,
    by_reshaping,
    Tariff(RATES),
    Tariff(RATES).__call__,
    functools.partial(lambda x, m, z, k, table: table[k], table=RATES),
    lambda x, m, z, k: helper(k) + TERMS["a"][0].rates[k] * TERMS["b"].rates[k],
    lambda x, m, z, k: np.max([z, x[:, 0]], axis=0) + np.sum([z, k, z * z], axis=0),
    lambda x, m, z, k: np.maximum.reduce([z, k, 0 * z]) + np.mean((x, x * x), axis=0)[:, 1],
    lambda x, m, z, k: np.array([[z, k], [k, z * z]]).transpose(2, 0, 1) @ RATES[:2],
    lambda x, m, z, k: np.median([z, k, -z], axis=0) + RATES @ np.asarray([z, k, -z]),
    lambda x, m, z, k: np.c_[
        x.sum(axis=1, where=x > 0),
        np.max(x, axis=1, where=x < 1, initial=-2),
        np.std(x, axis=1, where=[True, True, False, True, True]),
        np.mean(x, axis=1, where=x >= x[:, :1]),
        np.all(x > 0, axis=1, where=x > -1),
        np.nanmax(np.where(x > x[:, :1], np.nan, x), axis=1),
    ],
    lambda x, m, z, k: GRID[k, 1] + GRID[k, k + 1, 0][:, None] + GRID[:, k, 1].T[:, :2],
    lambda x, m, z, k: GRID[k, :, k % 2] + (2 * RATES)[(x > 0).astype(int)][:, 1:],
    lambda x, m, z, k: (
        np.take(RATES, k) + RATES.take(5 * k, mode="clip") + np.take(GRID, k, 0).T[0, 0]
    ),
    lambda x, m, z, k: RATES[k] > RATES[np.digitize(z, [-1, 1])] + RATES[m[:, 0].argmax(1)],
    lambda x, m, z, k: x[np.arange(len(k)), k] + m[np.arange(k.size), k, -k][:, None].T[0],
    lambda x, m, z, k: m[np.arange(len(k)), :, k] + m[np.arange(len(k)), k],
    lambda x, m, z, k: x[np.arange(len(k))[:, None], np.argsort(-x, axis=1)[:, :2]],
    lambda x, m, z, k: np.take_along_axis(m, np.argsort(m * m, axis=1), axis=1),
    lambda x, m, z, k: np.choose(k + 1, [z, 2, -z, x[:, 0]]) + np.argsort(x > 0, stable=True)[:, 0],
    lambda x, m, z, k: np.linalg.solve(m, x[:, :3, None])[..., 0] + np.linalg.det(m)[:, None],
    lambda x, m, z, k: np.linalg.solve(m, RATES) + np.linalg.solve(np.eye(3) + RATES, x.T[:3]).T,
    lambda x, m, z, k: np.linalg.inv(m),
    lambda x, m, z, k: 2 ** abs(k) + 3 ** (k + 1) + k ** (k % 3) + 2.0**k + k ** np.int64(0),
    lambda x, m, z, k: special.logsumexp(500 * x, axis=1) + special.logsumexp([z, k], axis=0),
    lambda x, m, z, k: special.softmax(x, axis=1) + scipy.special.gamma(1 + x * x),
    lambda x, m, z, k: stats.norm.cdf(z) + stats.norm.pdf(z, k, 2) + stats.norm(k).logpdf(1.0),
    lambda x, m, z, k: FROZEN.ppf(special.stdtr(4, x)) + FROZEN.cdf(x) + stats.norm.ppf(0.1),
    lambda x, m, z, k: z * (2 if isinstance(z, np.ndarray) and len(z) > 0 else 3),
]


@pytest.mark.parametrize("model", NATURAL, ids=range(len(NATURAL)))
def test_natural_models_are_traced(model):
    check(model)


def test_tables_and_sorts_on_every_backend(backend):
    def model(x, m, z, k):
        picked = np.take_along_axis(x, np.argsort(x * x, axis=1), axis=1)
        return picked[:, :2] + GRID[k, 1]

    check(model, backend=backend)


def test_an_index_from_a_uniform_is_proved_in_range():
    check(lambda u: RATES[(3 * u).astype(int)] > 1, {"u": mcxp.Uniform()})


def test_long_sorts():
    def model(x):
        x = np.where(x > 2, np.nan, np.round(x, 1))
        return np.nan_to_num(np.sort(x, axis=1), nan=9) + np.argsort(x, axis=1, kind="stable")

    check(model, {"x": mcxp.Normal(shape=101)})


def test_constants_among_the_inputs():
    pd = pytest.importorskip("pandas")
    weights, frame = pd.Series(RATES, index=list("abc")), pd.DataFrame({"r": RATES})

    def model(x, k, w, table):
        rates = frame["r"].values[k] + frame.r.to_numpy()[k] + frame.values[k, 0]
        return rates + x @ w + w.dot(x.T) + w.values[k] * w["b"] + weights.to_numpy()[k] + table[k]

    check(model, {"x": mcxp.Normal(shape=3), "k": INPUTS["k"], "w": weights, "table": RATES})


def test_a_function_with_no_source():
    scope = {"np": np, "table": RATES}
    exec("def model(k):\n    return np.max([table[k], np.ones(len(k))], axis=0)", scope)
    check(scope["model"], {"k": INPUTS["k"]})
    assert scope["np"] is np
    assert scope["table"] is RATES


def test_a_closure_over_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    table = jnp.asarray([0.5, 2.0, 7.0])
    result = mcxp.simulate(lambda k: table[k] * k, {"k": INPUTS["k"]}, 100, keep=100, rng=1)
    k = sampled({"k": INPUTS["k"]}, 100, rng=1)["k"]
    assert "cannot be traced" not in (result.why_not_fused or "")
    np.testing.assert_array_equal(result.samples, RATES[k] * k)


def test_models_written_for_cupy(cupy):
    from cupyx.scipy.special import ndtr

    table, exp = cupy.asarray(RATES), cupy.exp

    def closes_over_arrays(x, k):
        return (x[:, :3] * table).sum(axis=1) + x[:, 2:] @ table + table[k]

    def calls_ufuncs(x, k):
        return exp(x[:, 0]) + ndtr(x[:, 1]) + exp(table)[1] * k

    def calls_functions(x, k):
        total = cupy.zeros(len(k)) + cupy.asarray([1.0, 2, 3])[k]
        return total + cupy.where(k > 0, cupy.cumsum(x, axis=1)[:, -1], cupy.maximum(k, 0.5))

    inputs = {"x": INPUTS["x"], "k": INPUTS["k"]}
    for model in (closes_over_arrays, calls_ufuncs, calls_functions):
        result = mcxp.simulate(model, inputs, 100, keep=100, rng=1, backend="cupy")
        assert result.fused, result.why_not_fused
        expected = model(**mcxp.sample(inputs, 100, rng=1, backend="cupy")).get()
        np.testing.assert_allclose(result.samples, expected, rtol=1e-9)


def test_the_copy_keeps_the_functions_state_and_types():
    state, calls = {"table": RATES, "calls": 0}, 0

    def function():
        nonlocal calls
        calls += 1
        state["calls"] += 1
        state["made"] = np.zeros(2)
        return np.zeros(1, float).dtype, float is float, isinstance(float("2"), float), np.sum

    assert record(lambda: private(function)()) == (np.float64, True, True, np.sum)
    assert (calls, state["calls"], type(state["made"])) == (1, 1, np.ndarray)
    assert state["table"] is RATES


CONTINUOUS = [
    stats.norm(1, 2), stats.lognorm(0.5, scale=2), stats.expon(), stats.weibull_min(0.7),
    stats.uniform(-1, 3), stats.gumbel_r(), stats.t(2.5), stats.t(300), stats.gamma(0.05),
    stats.gamma(900, scale=0.01), stats.beta(0.1, 3), stats.beta(2, 30), stats.chi2(3),
]  # fmt: skip


@pytest.mark.parametrize("real", CONTINUOUS, ids=lambda d: f"{d.dist.name}{d.args}")
def test_scipys_methods_in_the_body_and_the_tails(real):
    rng = np.random.default_rng(0)
    tail = 10 ** rng.uniform(-15, 0, 200)
    p = np.concatenate([rng.random(200), tail, 1 - tail, [0, 1, -0.5, 2, np.nan]])
    x = np.concatenate([real.ppf(p[:-4]), [-1e3, 1e3, -1, np.nan]])

    def methods(p, x):
        return [real.ppf(p), real.isf(p), real.cdf(x), real.sf(x), real.pdf(x)]

    found = on_kernel("numpy", lambda *args: record(lambda: private(methods)(*args)), p, x)
    with np.errstate(all="ignore"):
        expected = methods(p, x)
    np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(found[2:], expected[2:], rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("real", [stats.poisson(3, loc=1), stats.binom(40, 0.3)])
def test_discrete_methods(real):
    def model(u):
        return np.c_[real.ppf(u), real.cdf(50 * u - 3), real.sf(9 * u), real.pmf(u // 0.05 / 2)]

    check(model, {"u": mcxp.Uniform()})


def test_an_index_out_of_range_is_never_used():
    inputs = {"z": mcxp.Normal()}
    rarely_three = lambda z: 3 * (abs(z - 1) < 1e-3)
    with pytest.raises((mcxp.ModelError, IndexError)):
        mcxp.simulate(lambda z: 1.0 * (RATES[rarely_three(z)] > 1), inputs, 10**5, rng=1)
    with pytest.raises(IndexError):
        mcxp.simulate(lambda z: RATES[rarely_three(z)] > 1, inputs, 10**5, rng=1)


def test_the_reason_gives_the_place_and_a_remedy():
    def model(z):
        return np.array([math.erf(v) for v in np.where(z > 0)[0] * 0]).sum() + z

    reason = mcxp.simulate(model, {"z": mcxp.Normal()}, 100, rng=1).why_not_fused
    line = model.__code__.co_firstlineno + 1
    assert f"{__file__}, line {line}, in `np.where(z > 0)`" in reason
    assert "np.where(condition, a, b)" in reason


def test_a_filled_path_is_traced_in_linear_time():
    def seconds_per_step(steps):
        x = Traced(Node("input", F64, attr="x", size=steps), (1, steps), SymbolicBatch(61))
        start = time.process_time()
        path = record(lambda: private(filled_path)(x, None, None, None))
        code, _ = freeze([path[:, -1].node])
        assert [step.op for step in code.steps if step.size > 1] == ["input"]
        return (time.process_time() - start) / steps

    assert seconds_per_step(4000) < 3 * seconds_per_step(400)
