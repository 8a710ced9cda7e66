"""Runs on other processes give the single-process answer, bit for bit."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from support import Z, assert_same_bits, european_call

import mcxp
from mcxp._run import remote

DATA = np.random.default_rng(0).random(20_000)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
    elif request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool


def test_every_call_gives_the_same_bits(executor):
    runs = [
        lambda **on: mcxp.pi(10**7, rng=1, **on),
        lambda **on: mcxp.pi(1000, replicates=3000, rng=1, **on),
        lambda **on: mcxp.simulate(lambda z: european_call(z), Z, rtol=2e-3, rng=1, **on),
        lambda **on: mcxp.integrate(np.i0, 0, 1, 10**5, rng=1, **on),
    ]
    for run in runs:
        assert_same_bits(run(executor=executor), run())
    assert not runs[-1](executor=executor).fused
    for statistic in (np.std, np.median, np.nanmean):
        a, b = (
            mcxp.bootstrap(DATA, statistic, n_resamples=300, rng=1, executor=e)
            for e in (executor, None)
        )
        np.testing.assert_array_equal(a.bootstrap_distribution, b.bootstrap_distribution)


def test_closures_and_their_exceptions_on_dask(client):
    home, strike = os.getpid(), 0.3

    def model(z):
        return np.maximum(np.asarray(z) - strike, 0)

    def fails_on_workers(z):
        if os.getpid() != home:
            raise ZeroDivisionError("from the model")
        return np.asarray(z)

    a, b = (mcxp.simulate(model, Z, 10**5, keep=50_000, rng=1, executor=e) for e in (client, None))
    assert_same_bits(a, b)
    np.testing.assert_array_equal(a.samples, b.samples)
    with pytest.raises(ZeroDivisionError, match="from the model"):
        mcxp.simulate(fails_on_workers, Z, executor=client)


def test_data_go_to_each_worker_once(client, monkeypatch):
    sent, send = [], remote.RemotePool._send

    def counted(self, task, unknown=None):
        sent.append(unknown)
        return send(self, task, unknown)

    monkeypatch.setattr(remote.RemotePool, "_send", counted)
    monkeypatch.setattr(remote, "_LONGEST_TASK", 1e-9)  # the most tasks, whatever the timing
    monkeypatch.setattr(remote, "_TASKS_A_SECOND", 1e9)
    mcxp.bootstrap(DATA, rng=1, executor=client)
    supplies = [unknown for unknown in sent if unknown]
    assert len(sent) > 20
    assert len(supplies) == len(set(supplies)) <= 2


def test_tasks_in_flight_are_bounded(client, monkeypatch):
    most, send = [0], remote.RemotePool._send

    def counted(self, *args):
        most[0] = max(most[0], len(self.futures) + 1)
        return send(self, *args)

    monkeypatch.setattr(remote.RemotePool, "_send", counted)
    with pytest.warns(mcxp.ConvergenceWarning, match="max_time"):
        result = mcxp.pi(10**15, max_time=1, rng=1, executor=client)
    assert 2 <= most[0] <= 6
    assert_same_bits(result, mcxp.pi(result.n, rng=1))


def test_a_worker_is_killed_mid_run(client):
    def slow(z):
        time.sleep(0.04)
        return np.asarray(z) ** 2

    client.wait_for_workers(2)
    victim = next(iter(client.run(os.getpid).values()))
    killer = threading.Timer(1.0, os.kill, (victim, getattr(signal, "SIGKILL", signal.SIGTERM)))
    killer.start()
    result = mcxp.simulate(slow, Z, 100 * 2**15, rng=1, executor=client)
    assert not killer.is_alive()
    assert victim not in client.run(os.getpid).values()
    assert_same_bits(result, mcxp.simulate(lambda z: np.asarray(z) ** 2, Z, result.n, rng=1))
