"""Which arrays a user's function is called on."""

import numpy as np
import pytest
import scipy.stats

from mcxp._backends import Caller, choose, to_host

PROBE, BATCH = np.linspace(-2, 2, 9), np.linspace(-5, 5, 40)
W = np.array([2.0, 7.0])


def written_in_place(z):
    totals = [np.zeros(z.shape[0])]
    for total in totals:
        total += 100 * (z > 4)
    return z + totals[0]


def fails_half_way_in_a_rare_branch(z):
    z *= 2
    return z * W[(z > 0).astype(int)] if (z > 8).any() else z


def tells_libraries_apart(z):
    return z + isinstance(z, np.ndarray)


@pytest.mark.parametrize("probe", [[PROBE], None])
@pytest.mark.parametrize(
    "function",
    [
        scipy.stats.norm.cdf,
        written_in_place,
        fails_half_way_in_a_rare_branch,
        tells_libraries_apart,
    ],
)
def test_a_function_means_what_it_does_on_numpy(backend, function, probe):
    (device,) = choose(backend)
    call = Caller(device, lambda arrays: function(*arrays), probe)
    found = call([device.asarray(BATCH.copy())])
    np.testing.assert_allclose(to_host(found), function(BATCH.copy()), 1e-14)


def test_the_error_is_the_one_that_numpy_gives(backend):
    (device,) = choose(backend)
    call = Caller(device, lambda arrays: W[np.full(len(arrays[0]), 2)], [PROBE])
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 2"):
        call([device.asarray(BATCH)])


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


def test_jax_code_is_compiled_for_each_fixed_value(jnp):
    calls = []

    def function(arrays, k):
        calls.append(k)
        return {"b": jnp.exp(arrays[0]).at[0].set(k), None: arrays[0]}

    call = Caller(choose("jax")[0], function, [PROBE], [1])
    calls.clear()
    found = [call([BATCH], k) for k in (1, 2, 1, 2)]
    assert calls == [1, 2] and "jit" in call.note
    assert list(found[-1]) == ["b", None]
    np.testing.assert_allclose(found[-1]["b"], [2, *np.exp(BATCH[1:])], 1e-14)


def test_jax_code_is_not_compiled_where_that_would_change_it(jnp):
    seen, rng = [], np.random.default_rng(0)
    for function in [
        lambda z: seen.append(z) or jnp.exp(z),
        lambda z: jnp.exp(z) if z[0] > 0 else jnp.abs(z),
        lambda z: jnp.where(z > 4, rng.random(), z),
    ]:
        call = Caller(choose("jax")[0], lambda arrays, f=function: f(*arrays), [PROBE])
        assert call.note is None and call.backend.name == "jax"
