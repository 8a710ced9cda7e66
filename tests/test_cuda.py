"""Every kind of generated CUDA kernel, and the CuPy backend's launches, against NumPy.

With the `host` device, each kernel is compiled by NVRTC, must not spill, and is run by
`cuda_host`. With `gpu`, the same tests run on CuPy itself.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import cuda_host
import numpy as np
import pytest
import scipy.special
import scipy.stats
from cupy_arrays import card
from gpu_works import WORKS
from support import Z, assert_same_bits, european_call, on_kernel, sampled, untraceable

import mcxp
from mcxp._backends import choose, cupy, to_host
from mcxp._bootstrap.resamplers import indices
from mcxp._fusion import F32, I64, U64, Program, kernel
from mcxp._fusion.halting import Halted, halt_when
from mcxp._fusion.ops import OPS
from mcxp._random.philox import philox
from mcxp._random.stream import Stream


@pytest.fixture
def host():
    if reason := cuda_host.missing(nvrtc=True):
        (pytest.fail if os.environ.get("MCXP_REQUIRE_CUDA_CHECK") else pytest.skip)(reason)
    return cuda_host.backend(nvrtc=True)


@pytest.fixture(params=["host", "gpu"])
def device(request):
    if request.param == "host":
        return request.getfixturevalue("host")
    try:
        return choose("cupy")[0]
    except mcxp.BackendError as error:
        pytest.skip(str(error))


@pytest.fixture
def launches(host, monkeypatch):
    """The stand-in's launches."""
    seen = []
    monkeypatch.setattr(host.cupy, "on_launch", seen.append)
    return seen


def assert_like_numpy(run, device, rtol=1e-11, fused=True):
    """`run(backend)` gives one result, or a dict of them."""
    found, expected = (x if isinstance(x, dict) else {"": x} for x in (run(device), run("numpy")))
    for name, result in found.items():
        assert result.fused == fused, result.why_not_fused
        for field in ("value", "standard_error", "bootstrap_distribution", "samples"):
            if (wanted := getattr(expected[name], field, None)) is not None:
                scale = np.nanmax(np.abs(np.asarray(wanted, float)))
                np.testing.assert_allclose(getattr(result, field), wanted, rtol, rtol * scale)


@pytest.mark.parametrize("n", [1, 7, 1001, 1_300_001])
def test_pi_counts_the_same_hits(device, n):
    assert_same_bits(mcxp.pi(n, rng=1, backend=device), mcxp.pi(n, rng=1))


def test_both_coordinates_share_one_run_of_the_generator(host, launches):
    mcxp.pi(1000, rng=1, backend=host)
    assert launches[0].code.split("const bool easy")[1].count("__umulhi") in (19, 20)


def test_replicates(device):
    assert_same_bits(*(mcxp.pi(3001, replicates=37, rng=1, backend=b) for b in (device, "numpy")))


def asian(z):
    path = 100 * np.exp(np.cumsum(0.01 * z, axis=1))
    return {"call": np.maximum(path.mean(axis=1) - 100, 0), "barrier": path.max(axis=1) > 105}


def rearranged(z):
    both = np.concatenate([z[:, ::-1], np.maximum.accumulate(z, axis=1), z[:, :1]], axis=1)
    return both[:, [0, 4, 10, 7]] * z.reshape(-1, 5, 1).sum(axis=1)


WEIGHTS = np.arange(60.0).reshape(20, 3) / 60
MODELS = {
    "moments": (european_call, Z, {}),
    "float32": (european_call, Z, {"dtype": "float32"}),
    "omit": (lambda z: np.log(z + 3), Z, {"nan_policy": "omit"}),
    "keep": (european_call, Z, {"keep": 1001}),
    "short sweep": (lambda z, k: np.maximum(z - k, 0), Z, {"sweep": {"k": [0.0, 0.5, 1.0]}}),
    "long sweep": (lambda z, k: np.maximum(z - k, 0), Z, {"sweep": {"k": np.linspace(0, 1, 301)}}),
    "branching sweep": (lambda z, k: z**2 if k == "a" else abs(z), Z, {"sweep": {"k": ["a", "b"]}}),
    "scan and reduce": (asian, {"z": mcxp.Normal(shape=52)}, {}),
    "gather and concat": (rearranged, {"z": mcxp.Normal(shape=5)}, {}),
    "matmul": (lambda z: np.tanh(z @ WEIGHTS), {"z": mcxp.Normal(shape=20)}, {}),
    "correlated": (lambda z: z, {"z": mcxp.MultivariateNormal([1, 2], [[1, 0.5], [0.5, 2]])}, {}),
    "tables": (
        lambda a, b, c: a * b + c,
        {"a": scipy.stats.gamma(2.5), "b": scipy.stats.poisson(4), "c": mcxp.Choice([1, 5, 30])},
        {},
    ),
}


@pytest.mark.filterwarnings("ignore::mcxp.McxpWarning")
@pytest.mark.parametrize("name", MODELS)
def test_models(device, name):
    model, inputs, options = MODELS[name]
    assert_like_numpy(
        lambda backend: mcxp.simulate(model, inputs, 10_003, rng=1, backend=backend, **options),
        device,
        1e-5 if name == "float32" else 1e-11,
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_stored_draws(device, dtype):
    inputs = {"u": mcxp.Uniform(shape=3), "b": mcxp.Bernoulli(0.3), "e": mcxp.Exponential(), **Z}
    found, expected = (
        sampled(inputs, 1003, rng=1, dtype=dtype, backend=b) for b in (device, "numpy")
    )
    for name in "ub":
        np.testing.assert_array_equal(found[name], expected[name], strict=True)
    for name in "ez":
        np.testing.assert_allclose(found[name], expected[name], 20 * np.finfo(dtype).eps)


def test_outputs_of_a_called_model_are_added_by_a_kernel(device):
    model = untraceable(lambda z, k: {"number": np.stack([z, k * z * z], axis=1), "event": z > k})
    options = {"sweep": {"k": [1, 2]}, "replicates": 3, "rng": 1}
    assert_like_numpy(
        lambda backend: mcxp.simulate(model, Z, 5003, backend=backend, **options),
        device,
        fused=False,
    )


@pytest.mark.filterwarnings("ignore::mcxp.McxpWarning")
@pytest.mark.parametrize("name", WORKS)
def test_works(device, name, monkeypatch):
    monkeypatch.setattr(cupy, "MAX_LOCAL_BYTES", 0)  # so a kernel that has any is not fused
    work = WORKS[name]
    assert_like_numpy(lambda b: work.run(work.checked_at, rng=1, backend=b), device, 1e-9)


def kink(z, k):
    return np.maximum(z.reshape(len(z), -1).sum(axis=1) - k, 0)


#: A sweep's model, its input's shape and its points, with the groups and the sums in registers.
LAYOUTS = {
    "a short last group": (kink, (), 23, 3, 32),
    "draws too dear to repeat": (kink, 400, 23, 1, 0),
    "counts beside sums": (lambda z, k: {"a": z > k, "b": z * k}, (), 17, 3, 30),
    "too many outputs": (lambda z, k: z * k, 17, 2, 1, 0),
}


@pytest.mark.filterwarnings("ignore::mcxp.McxpWarning")
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_way_to_share_a_sweep(host, launches, name):
    model, shape, points, groups, held = LAYOUTS[name]
    inputs, sweep = {"z": mcxp.Normal(shape=shape)}, {"k": np.linspace(0.1, 1, points)}
    assert_like_numpy(
        lambda b: mcxp.simulate(model, inputs, 1003, sweep=sweep, rng=1, backend=b), host
    )
    code = launches[0].code
    assert f"items * {groups};" in code and (
        f"sums[{held}] =" in code if held else "sums" not in code
    )
    assert not cuda_host.nvrtc_compile(code, "sm_90", cupy.OPTIONS).local


def test_bins_of_a_sweep_in_groups(device):
    u, point = Stream(1, "u").uniform(), kernel.point()
    outputs = [kernel.count((u * point).astype(I64), 5), kernel.total(kernel.live(u))]
    jobs = np.array([(5001, 0, 0), (3, 9, 0)])
    for program in (Program.of(x, 2**13, 2, 23) for x in (outputs, outputs[:1])):
        found, expected = (choose(b)[0].load(program).sums(jobs) for b in (device, "numpy"))
        np.testing.assert_allclose(found, expected, 1e-13)


def test_a_kernel_with_too_much_local_memory_is_replayed(host, monkeypatch):
    monkeypatch.setattr(cupy, "MAX_LOCAL_BYTES", 8)  # the sine takes a little
    model = lambda z: np.sin(z)
    assert_like_numpy(lambda b: mcxp.simulate(model, Z, 999, rng=1, backend=b), host, fused=False)


def test_a_loop_with_no_end_can_be_stopped(device):
    start = Stream(1, "u").uniform()
    (last,), _ = kernel.repeat([start], lambda k, x: [x + 1], 2**60, until=lambda x: x < 0)
    adder = device.load(Program.of([kernel.total(kernel.live(last))], 64, 2))
    with halt_when(lambda: True), pytest.raises(Halted):
        adder.sums(np.array([(64, 0, 0)]))


def test_the_call_leaves_room_for_many_threads(host, launches):
    call(host, 5000)
    assert cuda_host.nvrtc_compile(launches[0].code, "sm_90", cupy.OPTIONS).registers <= 48


def test_a_graph_too_large_for_a_kernel_is_replayed(device):
    inputs = {"z": mcxp.Normal(shape=5000)}
    assert_like_numpy(
        lambda backend: mcxp.simulate(
            lambda z: (z * z[:, ::-1]).sum(axis=1), inputs, 40, rng=1, backend=backend
        ),
        device,
        fused=False,
    )


def normals(*shape):
    return np.random.default_rng(0).normal(size=shape)


BOOTSTRAPS = {
    "single": (normals(1001), {}),
    "blocks": (normals(20_011), {}),
    "many blocks": (normals(2**19 + 11), {"n_resamples": 5}),
    "counts in bins": (normals(301), {"statistic": np.median, "strata": np.arange(301) // 7}),
    "four columns": (normals(20_011, 4), {}),
    "wide": (normals(3001, 37), {}),
    "tiny strata": (normals(301), {"strata": np.arange(301) // 7}),
    "time series": (normals(1001), {"block_length": 10}),
    "index stores": (normals(101), {"statistic": untraceable(np.ptp)}),
    "index stores in strata": (
        normals(101), {"statistic": untraceable(np.ptp), "strata": np.arange(101) % 3}
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", BOOTSTRAPS)
def test_bootstraps(device, name):
    data, options = BOOTSTRAPS[name]
    options = {"n_resamples": 45, "method": "normal", "rng": 1, **options}
    assert_like_numpy(
        lambda backend: mcxp.bootstrap(data, backend=backend, **options),
        device,
        fused="index stores" not in name,
    )


def test_positions_from_64_bits(device):
    size = 2**20 + 3
    position, pack = indices.from_job(Stream(1, "sample"), size)
    assert pack == 2
    # Whole numbers, so that the order of addition does not matter.
    table = np.arange(size + 1.0)[:, None]
    jobs = indices.records(np.array([[100_001]]), np.array([1]), np.array([size]), range(3))
    program = Program.of([kernel.total_rows(table, position)], size, pack)
    np.testing.assert_array_equal(
        *(choose(b)[0].load(program).sums(jobs) for b in (device, "numpy"))
    )


UFUNCS = {
    name: f
    for name in OPS
    if isinstance(f := getattr(np, name, getattr(scipy.special, name, None)), np.ufunc)
}
#: The operations that are not NumPy's or SciPy's ufuncs: traced, and what NumPy makes of them.
OTHERS = {
    "where": (lambda a, b: np.where(a > 1, a, b),) * 2,
    "at_least": (lambda a, b: np.maximum(a, 0.5),) * 2,
    "at_most": (lambda a, b: np.minimum(a, 0.5),) * 2,
    "shl": (lambda a, b: a.astype(I64) << 61,) * 2,
    "shr": (lambda a, b: -a.astype(I64) >> 1,) * 2,
    "truncated_divide": (
        lambda a, b: (-a.astype(I64)).op("truncated_divide", 2),
        lambda a, b: -(a.astype(I64) // 2),
    ),
    "float_remainder": (lambda a, b: a.op("float_remainder", b), np.fmod),
    "lgamma": (lambda a, b: (a + 2).op("lgamma"), lambda a, b: scipy.special.gammaln(a + 2)),
    "muladd": (lambda a, b: a.op("muladd", b, a), lambda a, b: a * b + a),
    "fma": (lambda a, b: a.op("fma", b, a), lambda a, b: a * b + a),
    "log_positive": (lambda a, b: a.op("log_positive"), lambda a, b: np.log(a)),
    "ndtri_inside": (
        lambda a, b: (a / 10).op("ndtri_inside"),
        lambda a, b: scipy.special.ndtri(a / 10),
    ),
    "count_ones": (
        lambda a, b: (~a.astype(U64)).op("count_ones"),
        lambda a, b: np.bitwise_count(~a.astype(U64)).astype(U64),
    ),
    "unit": (
        lambda a, b: a.astype(U64).op("unit", dtype=np.dtype(float)),
        lambda a, b: (a.astype(U64) + 0.5) * 2.0**-52,
    ),
    "whole": (lambda a, b: np.floor(a).op("whole", dtype=I64), lambda a, b: a.astype(I64)),
    "float_bits": (
        lambda a, b: a.astype(float).op("float_bits", dtype=I64),
        lambda a, b: a.astype(float).view(I64),
    ),
}


def test_every_operation_has_a_case():
    assert UFUNCS.keys() | OTHERS.keys() == OPS.keys()


def assert_all_close(names, found, expected):
    for name, x, y in zip(names, found, expected, strict=True):
        assert x.dtype == y.dtype, name
        if y.dtype.kind == "f":  # a GPU flushes subnormal float32 results to zero
            info = np.finfo(y.dtype)
            np.testing.assert_allclose(x, y, 50 * info.eps, info.tiny, err_msg=name)
        else:
            np.testing.assert_array_equal(x, y, name)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "int8", "bool"])
def test_ufuncs(device, dtype):
    values = [0, 1, 2, 3, 7, 64, 100, -1, -2, -7, 2**63 - 1, -(2**63)]
    if "float" in dtype:
        values = [0, -0.0, 1, -1, 0.3, 0.5, -0.7, 2, -2, 2.5, 8, 1000, np.inf, -np.inf, np.nan]
    a, b = (x.ravel().astype(dtype) for x in np.meshgrid(values, values))
    expected = {}
    for f in UFUNCS.values():
        try:
            with np.errstate(all="ignore"):
                result = f(*(a, b)[: f.nin])
        except (TypeError, ValueError):
            continue
        # Integers reach a function of floats by a cast, and are not traced to a variable power.
        to_float = any(x.kind == "f" for x in f.resolve_dtypes((*[a.dtype] * f.nin, None)))
        if "float" in dtype or not (to_float or f in (np.power, np.reciprocal)):
            expected[f] = result
    found = on_kernel(device, lambda *args: [f(*args[: f.nin]) for f in expected], a, b)
    assert_all_close([f.__name__ for f in expected], found, expected.values())


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_other_operations(device, dtype):
    a, b = np.random.default_rng(0).uniform(0.1, 9, (2, 100)).astype(dtype)
    found = on_kernel(device, lambda a, b: [f(a, b) for f, _ in OTHERS.values()], a, b)
    assert_all_close(OTHERS, found, [f(a, b) for _, f in OTHERS.values()])


def test_a_product_and_a_sum_round_separately(host, launches):
    """g++ is told not to contract them, so only NVRTC's own output can show this."""
    on_kernel(host, lambda a, b: a * b + a, normals(3), normals(3))
    ptx = cuda_host.nvrtc_compile(launches[0].code, "sm_90", cupy.OPTIONS).ptx
    assert "mul.rn.f64" in ptx and "fma.rn" not in ptx


def words():
    """Philox at a job's rows. Its record has the count, the first position, c2, c3 and the key."""
    layout = kernel.JobLayout("count", "position", "c2", "c3", "key")
    position, *rest = map(layout.read, layout.names[1:])
    return philox(position + kernel.row(), *rest)


def test_philox_known_answers(device):
    """From Random123's kat_vectors."""
    cases = [
        (0, 0, 0, 0),
        (2**64 - 1, 2**32 - 1, 2**32 - 1, 2**64 - 1),
        (0x85A308D3_243F6A88, 0x13198A2E, 0x03707344, 0x299F31D0_A4093822),
    ]
    jobs = np.array([(1, *case) for case in cases], U64).view(I64)
    stored = device.load(Program.of([kernel.store(w) for w in words()], 1)).stores(jobs)
    assert np.stack([to_host(x)[0, :, 0] for x in stored], axis=1).tolist() == [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]


def test_the_counter_carries_past_32_bits(device):
    """In both copies of a summing kernel's loop, and in a storing kernel."""
    firsts, count = [5, 2**32 - 300, 2**32 - 1, 2**32, 2**33 - 999, 2**33 - 1000], 4 * 1000 - 1
    jobs = np.array([(count, first, 2, 3, 2**40 + 4) for first in firsts])
    position, c2, c3, key = jobs.astype(U64).T[1:, :, None]
    blocks = philox(position + np.arange(1000, dtype=U64), c2, c3, key)
    expected = np.stack(blocks, axis=2).reshape(len(jobs), -1)[:, :count]
    packed = kernel.pack(words())
    (stored,) = device.load(Program.of([kernel.store(packed)], count, 4)).stores(jobs)
    np.testing.assert_array_equal(to_host(stored)[0, :, :count], expected)
    adder = device.load(Program.of([kernel.total(kernel.live(packed.astype(float)))], count, 4))
    np.testing.assert_array_equal(adder.sums(jobs)[:, 0], expected.sum(axis=1))


def call(backend, n=300_001, **options):
    return mcxp.simulate(european_call, Z, n, rng=1, backend=backend, **options)


def test_a_sum_does_not_depend_on_the_other_jobs_in_its_launch(device):
    u = Stream(1, "u", dtype=F32).uniform().astype(float)
    adder = device.load(Program.of([kernel.total(kernel.live(np.sqrt(u)))], 2**21, 4))
    jobs = np.array([(count, 0, 0) for count in (5000, 0, 1, 2**21, 255, 256, 70_001, 5001)])
    np.testing.assert_array_equal(adder.sums(jobs), [adder.sums(job[None])[0] for job in jobs])


def test_a_grid_smaller_than_the_work_gives_the_same_bits(host, launches, monkeypatch):
    expected, draws = call(host), sampled(Z, 5001, rng=1, backend=host)
    assert max(launch.blocks for launch in launches) > 3
    launches.clear()
    monkeypatch.setattr(cupy, "MAX_BLOCKS", 3)
    assert_same_bits(call(host), expected)
    np.testing.assert_array_equal(sampled(Z, 5001, rng=1, backend=host)["z"], draws["z"])
    assert max(launch.blocks for launch in launches) == 3


def test_lack_of_memory_gives_smaller_launches_and_the_same_bits(host, launches, monkeypatch):
    expected, count = call(host, workers=1), len(launches)
    largest = max(x.nbytes for launch in launches for x in launch.args)
    monkeypatch.setattr(card, "memory", largest // 3)
    assert_same_bits(call(host, workers=1), expected)
    assert len(launches) > 2 * count


def test_lack_of_scratch_memory_gives_fewer_threads_and_the_same_bits(host, launches, monkeypatch):
    inputs = {"z": mcxp.Normal(shape=99)}
    model = lambda z: (z * z[:, ::-1]).sum(axis=1)
    expected = mcxp.simulate(model, inputs, 5000, rng=1, backend=host)
    monkeypatch.setattr(card, "memory", launches[0].argument("scratch_float64").nbytes // 5)
    blocks = launches[0].blocks
    launches.clear()
    assert_same_bits(mcxp.simulate(model, inputs, 5000, rng=1, backend=host), expected)
    assert launches[0].blocks <= blocks // 5


def test_the_drivers_failure_to_get_memory_is_lack_of_memory(host, monkeypatch):
    expected, statuses = call(host), [2] * 5

    def fail(launch):
        if statuses:
            raise cuda_host.CUDADriverError(statuses.pop())

    monkeypatch.setattr(host.cupy, "on_launch", fail)
    assert_same_bits(call(host), expected)
    statuses += [2] * 100
    for run in (call, lambda backend: mcxp.sample(Z, 10, backend=backend)):
        with pytest.raises(MemoryError):
            run(host)
    statuses.append(700)  # an illegal address
    with pytest.raises(cuda_host.CUDADriverError):
        call(host)


def test_lack_of_memory_for_one_job_or_the_data_is_explained(host, monkeypatch):
    monkeypatch.setattr(card, "memory", 1000)
    with pytest.raises(MemoryError, match="smallest launch"):
        call(host)
    with pytest.raises(MemoryError, match="data do not fit"):
        mcxp.bootstrap(normals(1000), backend=host)


def test_two_devices_give_the_same_bits(host, launches, monkeypatch):
    """The stand-in refuses a launch with an array of another device."""
    monkeypatch.setattr(cuda_host.HostBackend, "chunk", 2**14)
    monkeypatch.setattr(cuda_host.HostBackend, "speed", 1e8)
    pair, expected = [cuda_host.backend(k, nvrtc=True) for k in (0, 1)], call(host, 4 * 10**6)
    assert {launch.device for launch in launches} == {0}
    launches.clear()
    assert_same_bits(call(pair[1], 4 * 10**6), expected)
    assert {launch.device for launch in launches} == {1}
    launches.clear()
    assert_same_bits(call(pair, 4 * 10**6), expected)
    assert {launch.device for launch in launches} == {0, 1}
    assert host.cupy.cuda.Device().id == 0


def test_other_threads_use_the_device_that_was_current_at_the_call(host, launches):
    with host.cupy.cuda.Device(1):
        host.open()
    thread = threading.Thread(target=call, args=(host, 1000))
    thread.start()
    thread.join()
    assert {launch.device for launch in launches} == {1}


def test_a_device_that_is_not_there(host):
    with pytest.raises(mcxp.BackendError, match="there are 2 GPUs"):
        call(cuda_host.backend(2))


def test_the_backend_can_travel_to_a_worker(device):
    assert_same_bits(call(pickle.loads(pickle.dumps(device)), 1000), call(device, 1000))


def test_the_stand_in_refuses_what_would_go_wrong_on_a_gpu(host):
    source = """extern "C" __global__ void move(const double* x, double* y, long long k,
        long long j) { y[k] = x[j]; }"""
    move, x, one = host.function("move", source), host.asarray(np.ones(4)), np.int64(1)
    with host.cupy.cuda.Device(1):
        elsewhere = host.cupy.zeros(4, float)
    for arguments, message in [
        ((np.ones(4), x, one, one), "got a ndarray"),
        ((x, x, one), "3 arguments"),
        ((x, x, 1, one), "got a int"),
        ((x, x, np.int32(1), one), "got int32"),
        ((x.astype(F32), x, one, one), "got float32"),
        ((x[::2], x, one, one), "strided"),
        ((x, elsewhere, one, one), "elsewhere"),
        ((x, x, one, np.int64(5)), "out of bounds"),
    ]:
        with pytest.raises(AssertionError, match=message):
            move((1,), (32,), arguments)


def test_the_dry_run_fills_the_card(host):
    command = [
        sys.executable,
        Path(__file__).parents[1] / "bench" / "gpu.py",
        "--json",
        "--dry-run",
        "pi",
        "path",
        "sweep",
    ]
    rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert {row["work"] for row in rows} == {"pi", "path", "sweep"}
    for row in rows:
        assert row["threads"] >= 10**5 and row["useful"] >= 0.5 and row["local_bytes"] == 0, row
        assert row["launches"] <= 3 or (row["backend"] == "jax" and row["n"] > 10**6), row
