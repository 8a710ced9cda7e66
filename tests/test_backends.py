"""Choosing backends, several devices, and running out of memory."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod

import numpy as np
import pytest
from support import Z, assert_same_bits, european_call, output_of, untraceable

import mcxp
from mcxp._backends import Kernel, cache, choose
from mcxp._fusion import F64, Program, kernel


def test_importing_loads_nothing_optional():
    code = """
        import mcxp
        optional = "jax", "cupy", "scipy", "llvmlite", "matplotlib", "dask"
        print([m for m in optional if m in sys.modules])
    """
    assert output_of(code) == "[]"


def test_the_order_of_defaults(monkeypatch):
    strict = pytest.importorskip("array_api_strict")
    assert mcxp.pi(100).backend == "numpy"
    monkeypatch.setenv("MCXP_BACKEND", "nonsense")
    with pytest.raises(ValueError, match="MCXP_BACKEND='nonsense'"):
        mcxp.pi(100)
    data = strict.asarray([1.0, 2.0, 4.0])
    assert mcxp.bootstrap(data, n_resamples=99).backend == "array_api_strict"
    with mcxp.use_backend("numpy"):
        assert mcxp.bootstrap(data, n_resamples=99).backend == "numpy"
        assert mcxp.pi(100, backend=strict).backend == "array_api_strict"


def test_a_backend_that_cannot_run_is_an_error():
    report = mcxp.backends()
    assert report["numpy"].available
    for name in ("cupy", "jax"):
        with pytest.raises(mcxp.BackendError, match=name):
            mcxp.pi(100, backend=f"{name}:99")
        if not report[name].available:
            with pytest.raises(mcxp.BackendError, match=r"install|nvidia-smi"):
                mcxp.pi(100, backend=name)
    assert report[mcxp.pi(100, backend="auto").backend].available


def test_jax_keeps_its_x64_flag():
    jax = pytest.importorskip("jax")
    before = jax.config.jax_enable_x64
    assert mcxp.sample(Z, 3, backend="jax")["z"].dtype == np.float64
    mcxp.simulate(european_call, Z, 1000, backend="jax")
    assert jax.config.jax_enable_x64 == before
    model = lambda z: jax.numpy.cos(z)
    assert mcxp.simulate(model, Z, 1000, rng=1, backend="jax").value == pytest.approx(
        mcxp.simulate(lambda z: np.cos(z), Z, 1000, rng=1).value, rel=1e-12
    )


def test_several_devices_share_a_run(monkeypatch):
    jax = pytest.importorskip("jax")
    if len(jax.local_devices()) < 2:
        pytest.skip("JAX has one device")
    from mcxp._backends.jax import _JitKernel

    used, replay = set(), _JitKernel._replay

    def watched(*args):
        outputs = replay(*args)
        used.add(outputs[0].device.id)
        return outputs

    expected = mcxp.simulate(european_call, Z, 10**7, rng=1, backend="jax")
    monkeypatch.setattr(_JitKernel, "_replay", watched)
    shared = mcxp.simulate(european_call, Z, 10**7, rng=1, backend=["jax:0", "jax:1"])
    assert used == {0, 1}
    assert shared.backend == "jax:0, jax:1"
    assert_same_bits(shared, expected)
    data = np.random.default_rng(0).random(500)
    a, b = (mcxp.bootstrap(data, rng=1, backend=b) for b in ("jax", ["jax:1", "jax:0"]))
    np.testing.assert_array_equal(a.bootstrap_distribution, b.bootstrap_distribution)
    with pytest.raises(ValueError, match="one library"):
        mcxp.pi(100, backend=["jax", "numpy"])


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_out_of_memory_leads_to_smaller_launches(backend, wrap, monkeypatch):
    kinds, sums = set(), Kernel.sums
    monkeypatch.setattr(Kernel, "sums", lambda *args: kinds.add(type(args[0])) or sums(*args))
    run = lambda: mcxp.simulate(wrap(european_call), Z, 70_000, rng=1, backend=backend)
    expected, room = run(), [3]

    def cramped(self, launch, jobs, arrays):
        if len(jobs) > room[0]:
            raise MemoryError
        return launch(self, jobs, arrays)

    for kind in list(kinds):
        monkeypatch.setattr(kind, "_sums", partialmethod(cramped, kind._sums))
    assert_same_bits(run(), expected)
    room[0] = 0
    with pytest.raises(MemoryError, match="do not fit"):
        run()


def test_jax_without_its_platform_is_unavailable():
    pytest.importorskip("jax")
    code = """
        import mcxp
        status = mcxp.backends()["jax"]
        print(status.available or status.detail, mcxp.pi(100, backend="auto").n)
    """
    said = output_of(code, env=os.environ | {"JAX_PLATFORMS": "cuda"})
    assert re.fullmatch(r"(True|.*JAX_PLATFORMS=cuda; unset.*) 100", said, re.DOTALL)


def test_a_build_does_not_hold_up_hits_and_is_not_repeated():
    started, finish, builds = threading.Event(), threading.Event(), []
    old, new = object(), object()

    def slow():
        builds.append(started.set())
        return finish.wait(20)

    cache.compiled(old, lambda: "kernel")
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(cache.compiled, new, slow) for _ in range(2)]
        started.wait(20)
        try:
            assert pool.submit(cache.compiled, old, None).result(10) == "kernel"
        finally:
            finish.set()
    assert [future.result() for future in waiting] == [True, True] and len(builds) == 1


@pytest.fixture
def jax_as_gpu(monkeypatch):
    """JAX with the sizes that it has on a GPU, and its launches' shapes."""
    pytest.importorskip("jax")
    (device,), shapes = choose("jax"), []
    launch = device.launch
    monkeypatch.setattr(device, "on_cpu", False)
    monkeypatch.setattr(device, "launch", lambda *a: shapes.append((a[1], len(a[2]))) or launch(*a))
    return device, shapes


def test_jax_adds_a_job_alike_in_any_launch(jax_as_gpu):
    device, shapes = jax_as_gpu
    term = kernel.live(np.sqrt(kernel.row(F64) + 1))
    adder = device.load(Program.of([kernel.total(term)], 2**19))
    jobs = np.array([[5], [2**19], [0], [2**19 - 1], [70_001], [2**19]])
    found = adder.sums(jobs)
    np.testing.assert_array_equal(found, [adder.sums(job[None])[0] for job in jobs])
    np.testing.assert_allclose(found[:, 0], [np.sqrt(np.arange(n + 1)).sum() for (n,) in jobs])
    assert set(shapes) == {(2**11, 256), (2**14, 256)}


def test_jax_waits_once_for_many_launches(jax_as_gpu, monkeypatch):
    (device, shapes), waits = jax_as_gpu, []
    fetch = device.fetch
    monkeypatch.setattr(device, "fetch", lambda x: waits.append(len(shapes)) or fetch(x))
    adder = device.load(Program.of([kernel.total(kernel.live(kernel.row(F64)))], 2**19))
    adder.sums(np.full((6, 1), 2**18))
    assert waits == [3]


def test_jax_goes_on_with_smaller_launches(jax_as_gpu, monkeypatch):
    device, launch = jax_as_gpu[0], jax_as_gpu[0].launch

    def cramped(program, rows, tiles, arrays):
        if len(tiles) > 16:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return launch(program, rows, tiles, arrays)

    monkeypatch.setattr(device, "launch", cramped)
    adder = device.load(Program.of([kernel.total(kernel.live(kernel.row(F64)))], 2**19))
    assert adder.sums(np.array([[100_001], [3]])).tolist() == [[100_001 * 50_000], [3]]
