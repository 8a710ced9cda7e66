"""Threads, forks, long lives, Ctrl-C and progress."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import Z, assert_same_bits, output_of, python

import mcxp
from mcxp._backends import cache

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_calls_from_several_threads():
    data = np.random.default_rng(0).random(9000)

    def work(k):
        model = lambda z: [np.sin, np.cos, np.tanh][k % 3](z) * k
        return mcxp.simulate(model, Z, 10**6, rng=k).value, mcxp.bootstrap(
            data, n_resamples=200, rng=k
        ).bias

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(1, 19))) == [work(k) for k in range(1, 19)]


def test_a_model_may_call_mcxp():
    inner = lambda z: mcxp.pi(10**6, rng=1).value * z
    result = mcxp.simulate(inner, Z, 70, vectorized=False, workers=2, rng=1)
    assert result.value == pytest.approx(mcxp.simulate(inner, Z, 70, rng=1).value)


def test_untraced_code_runs_on_one_thread_unless_asked():
    threads = set()
    model = lambda z: threads.add(threading.get_ident()) or np.asarray(z)
    mcxp.simulate(model, Z, 10**6)
    mcxp.bootstrap(np.arange(10**4), lambda x: model(x).mean(), n_resamples=200)
    assert threads == {threading.get_ident()}
    mcxp.simulate(model, Z, 10**6, workers=2)
    assert len(threads) > 1


@POSIX
def test_a_child_forked_while_a_thread_compiles():
    code = """
        import multiprocessing, threading, numpy as np, mcxp
        def compile_many():
            for f in (np.sin, np.cos, np.exp, np.tanh, np.arctan):
                mcxp.simulate(lambda z: f(z), {"z": mcxp.Normal()})
        def child(seed):
            return mcxp.pi(10**7, rng=seed).value + mcxp.integrate(np.sinh, 0, 1, rng=seed).value
        mcxp.pi(10**7)
        threading.Thread(target=compile_many).start()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(child, [1, 2]) == [child(1), child(2)])
    """
    assert output_of(code) == "True"


def test_many_models_leave_few_kernels(monkeypatch):
    """bench/scaling.py measures the process over ten thousand."""
    import gc
    import weakref

    pytest.importorskip("llvmlite")
    monkeypatch.setattr(cache, "CAPACITY", 3)
    monkeypatch.setattr(cache, "_kernels", type(cache._kernels)())
    compiled = []
    for size in range(2, 10):
        mcxp.simulate(lambda u: u[:, 0] < 0.5, {"u": mcxp.Uniform(shape=size)}, 100)
        compiled.append(weakref.ref(next(reversed(cache._kernels.values()))))
    gc.collect()
    assert sum(ref() is not None for ref in compiled) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_n():
    code = """
        import mcxp
        for n in (10**8, 3 * 10**9 if mcxp.pi(10).fused else 2 * 10**8):
            mcxp.pi(n)
            print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    small, large = (int(kilobytes) / 1000 for kilobytes in output_of(code).split())
    assert large < min(small + 10, 200)


@POSIX
@pytest.mark.parametrize(
    "call",
    [
        "mcxp.pi(10**14, rng=1, checkpoint=path, **bar)",
        "mcxp.bootstrap(range(10**5), n_resamples=10**7, **bar)",
    ],
)
def test_ctrl_c_gives_the_estimate_so_far(call, tmp_path):
    import pickle

    code = f"""
        import pickle, signal, mcxp
        signal.signal(signal.SIGINT, signal.default_int_handler)
        path, bar = sys.argv[1], dict(progress=True)
        try:
            {call}
        except KeyboardInterrupt as stop:
            sys.stdout.buffer.write(pickle.dumps(stop.result))
    """
    process = subprocess.Popen(
        python(code, tmp_path / "run"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        assert process.stderr.read(1) == b"\r"  # the bar shows that it is under way
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        result = pickle.loads(process.communicate(timeout=30)[0])
    finally:
        process.kill()
    if isinstance(result, mcxp.Estimate):
        assert (result.converged, result.stop_reason) == (False, "interrupted")
        assert_same_bits(result, mcxp.pi(result.n, rng=1))
        assert mcxp._run.checkpoint.Checkpoint(tmp_path / "run").read().tally.n == result.n
    else:
        assert 1 < result.n_resamples < 10**7


@pytest.mark.parametrize(
    ("terminal", "progress", "delay", "shown"),
    [
        (True, None, 0, True),
        (True, None, 1e3, False),
        (False, None, 0, False),
        (True, False, 0, False),
        (False, True, 1e3, True),
    ],
)
def test_when_the_bar_appears(terminal, progress, delay, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("mcxp._run.progress._DELAY", delay)
    monkeypatch.setattr("mcxp._run.pool.Pool.longest", 1e-4)
    mcxp.pi(10**7, rng=1, progress=progress)
    text = stream.getvalue()
    assert all(part in text for part in ("samples/s", "left", "3.1", "±")) if shown else not text
