"""Every consumer of the table of operations against NumPy."""

import math

import numpy as np
import pytest
import scipy.special
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import on_kernel

from mcxp._fusion.ops import OPS

UFUNCS = [
    f
    for name in OPS
    if isinstance(f := getattr(np, name, getattr(scipy.special, name, 0)), np.ufunc)
]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, 8.0, 1000.0, np.inf, -np.inf, np.nan]


def ulps(found, expected):
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    with np.errstate(all="ignore"):
        error = np.abs(found.astype(float) - expected) / np.spacing(np.abs(expected))
    return np.where(same, 0, np.nan_to_num(error, nan=np.inf))


def wide_range(dtype, n=200_000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    with np.errstate(all="ignore"):
        anywhere = np.exp2(rng.uniform(np.log2(info.smallest_subnormal), np.log2(info.max), n))
        parts = [
            rng.uniform(-1, 1, n), rng.uniform(-30, 30, n), rng.uniform(-760, 760, n),
            anywhere * rng.choice([-1, 1], n), 1 + rng.normal(size=n) * 1e-4,
            np.pi / 2 * rng.integers(-(10**9), 10**9, n), np.pi / 2 * np.arange(-999, 999),
            SPECIAL, [info.max, info.tiny, info.smallest_subnormal, -info.max, 709.78, 88.72],
        ]  # fmt: skip
        return np.concatenate(parts).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "sin",
        "cos",
        "tanh",
        "expm1",
        "log1p",
        "log2",
        "log10",
        "sinh",
        "cosh",
        "arctan",
        "arcsin",
        "arccos",
        "tan",
        "arcsinh",
    ],
)
def test_vector_functions_are_within_4_ulp(name, dtype):
    x, function = wide_range(dtype), getattr(np, name)
    found = on_kernel("numpy", function, x)
    with np.errstate(all="ignore"):
        expected = function(x.astype(float)).astype(dtype)
    assert ulps(found, expected).max() <= 4, x[ulps(found, expected).argmax()]
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(found[zero]), np.signbit(expected[zero]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "function", [np.power, np.arctan2, np.hypot, np.remainder, np.floor_divide]
)
def test_vector_functions_of_two_arguments(function, dtype):
    rng, x = np.random.default_rng(1), wide_range(dtype, 50_000)
    with np.errstate(all="ignore"):
        extreme = rng.uniform(-750, 750, len(x)) / np.log(abs(x))  # results over the whole range
        grid = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
        ys = [rng.permutation(x), rng.normal(size=len(x)), rng.integers(-9, 9, len(x)), extreme]
        x, y = (
            np.concatenate([*[x] * 4, grid[0]]).astype(dtype),
            np.concatenate([*ys, grid[1]]).astype(dtype),
        )
        error = ulps(on_kernel("numpy", function, x, y), function(x, y))
    assert error.max() <= 4, (x[error.argmax()], y[error.argmax()])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["erf", "erfc", "gammaln"])
def test_special_functions_are_within_10_ulp(name, dtype):
    x = np.concatenate([wide_range(dtype, 20_000), np.linspace(0, 9, 20_000, dtype=dtype)])
    if name == "gammaln":  # SciPy's own loses digits between the zeros at 1 and 2
        x = x[x > 0]
        expected = scipy.special.gammaln(x.astype(float))
        away = (abs(x - 1.5) > 1) & (x > 1e-300)
        x, expected = x[away], expected[away]
    else:
        expected = np.array([getattr(math, name)(value) for value in x.tolist()])
    with np.errstate(over="ignore"):
        error = ulps(on_kernel("numpy", getattr(scipy.special, name), x), expected.astype(dtype))
    assert error.max() <= 10, x[error.argmax()]


def test_gammaln_near_its_zeros():
    t = np.array([-(2.0**-30), 0, 2.0**-30])
    for zero, slope, curve in [(1, -np.euler_gamma, 0), (2, 1 - np.euler_gamma, -0.5)]:
        found = on_kernel("numpy", scipy.special.gammaln, zero + t)
        np.testing.assert_allclose(found, slope * t + (np.pi**2 / 12 + curve) * t * t, rtol=2e-15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_ndtri_in_both_tails(backend, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    small = np.exp2(rng.uniform(-53, -1, 5000))
    p = np.concatenate([small, 1 - small, 0.5 + small, 0.5 - small, rng.random(5000)]).astype(dtype)
    inside = np.append(p[p < 1], np.array([2.0**-53, 0.5], dtype))
    anywhere = np.append(p, np.exp2(rng.uniform(info.minexp, 0, 5000)).astype(dtype))
    for name, x in [("ndtri_inside", inside), ("ndtri", anywhere)]:
        found = on_kernel(backend, lambda u, name=name: u.op(name), x)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, scipy.special.ndtri(x.astype(float)), rtol=6 * info.eps)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "uint8", "bool"])
def test_every_ufunc(backend, dtype):
    values = (
        [*SPECIAL, 0.3, -0.7, 5.25] if "float" in dtype else [0, 1, 2, 3, 7, 64, 100, -1, -2, -7]
    )
    a, b = (x.ravel().astype(dtype) for x in np.meshgrid(values, values))
    chosen, expected = [], []
    for f in UFUNCS:
        try:
            with np.errstate(all="ignore"):
                result = f(*(a, b)[: f.nin])
        except (TypeError, ValueError):
            continue
        half = np.float16 in f.resolve_dtypes((*[a.dtype] * f.nin, None))
        untraced = half or (f is np.power and "float" not in dtype)
        if not untraced and (f is not np.reciprocal or "float" in dtype):
            chosen.append(f)
            expected.append(result)
    found = on_kernel(backend, lambda *args: [f(*args[: f.nin]) for f in chosen], a, b)
    for f, x, y in zip(chosen, found, expected, strict=True):
        assert x.dtype == y.dtype, f
        # XLA and CuPy flush subnormal results to zero.
        close = (
            {"rtol": 200 * np.finfo(y.dtype).eps, "atol": np.finfo(y.dtype).tiny}
            if y.dtype.kind == "f"
            else {"rtol": 0}
        )
        np.testing.assert_allclose(x, y, err_msg=f.__name__, **close)


# Each is well conditioned on the values that the others give, so rounding cannot grow much.
UNARY = [
    np.sin, np.cos, np.tanh, np.negative, np.abs, np.arctan, lambda x: np.exp(-abs(x)),
    lambda x: np.log(2 + abs(x)), lambda x: np.sqrt(1 + x**2), lambda x: (1 + abs(x)) ** -0.7,
    lambda x: np.clip(x, -1, 0.5), lambda x: 0.5 * x + 1, lambda x: np.cumsum(x, axis=1) / 3,
    lambda x: x - x.mean(axis=1, keepdims=True), lambda x: x[:, ::-1], lambda x: np.sort(x, axis=1),
    lambda x: np.maximum.accumulate(x, axis=1), lambda x: x @ (np.arange(9.0).reshape(3, 3) / 20),
    lambda x: np.concatenate([x[:, 2:], x[:, :2]], axis=1), lambda x: np.tanh(x * x[:, :1]),
]  # fmt: skip
BINARY = [
    np.add, np.subtract, np.maximum, np.minimum, np.hypot, np.logaddexp,
    lambda a, b: np.tanh(a) * b, lambda a, b: a / (1 + b * b),
    lambda a, b: np.where(a > b, a, 2 * b - a),
]  # fmt: skip
EXPRESSIONS = st.recursive(
    st.integers(0, 2),
    lambda inner: (
        st.tuples(st.sampled_from(UNARY), inner) | st.tuples(st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=10,
)


def evaluate(tree, inputs):
    if isinstance(tree, int):
        return inputs[tree]
    return tree[0](*(evaluate(branch, inputs) for branch in tree[1:]))


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(trees=st.lists(EXPRESSIONS, min_size=3, max_size=3))
def test_random_expressions(backend, trees):
    arrays = np.random.default_rng(2).normal(size=(3, 50, 3))
    found = on_kernel(backend, lambda *inputs: [evaluate(tree, inputs) for tree in trees], *arrays)
    np.testing.assert_allclose(
        found, [evaluate(tree, arrays) for tree in trees], rtol=1e-10, atol=1e-10
    )


def test_512_bit_kernels(monkeypatch):
    """LLVM splits wide vectors to fit any CPU, so the kernels for AVX-512 can run everywhere."""
    from support import Z, european_call

    import mcxp
    from mcxp._backends import cache, numpy

    data = np.random.default_rng(0).normal(size=(9000, 3))

    def results():
        monkeypatch.setattr(cache, "_kernels", type(cache._kernels)())
        calls = [
            mcxp.simulate(european_call, Z, 5001, rng=1, dtype=d).value
            for d in ("float64", "float32")
        ]
        return [
            mcxp.pi(10_001, rng=1).value,
            *calls,
            *mcxp.bootstrap(data, n_resamples=20, rng=1).bias,
        ]

    host = pytest.importorskip("llvmlite") and numpy._host()
    found = []
    for size in (32, 64):
        monkeypatch.setattr(numpy, "_host", lambda size=size: host._replace(register_bytes=size))
        found.append(results())
    np.testing.assert_allclose(*found, rtol=1e-9)
