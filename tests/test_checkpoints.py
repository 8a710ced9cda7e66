"""A run that is stopped and resumed gives the uninterrupted answer."""

import errno
import json
import os
import pickle
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import Z, assert_same_bits, european_call, output_of, python, untraceable

import mcxp
from mcxp._run.checkpoint import Checkpoint
from mcxp._run.run import Run

WAYS = pytest.mark.parametrize("wrap", [lambda f: f, untraceable], ids=["traced", "called"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


def stored_n(path):
    return Checkpoint(path).read().tally.n


@WAYS
def test_extending_a_finished_run(path, wrap):
    model = wrap(european_call)
    first = mcxp.simulate(model, Z, 100_001, checkpoint=path)
    for size in (
        {"n": 100_001},
        {"n": 333_333},
        {"rtol": 5e-3},
        {"rtol": 2e-3},
        {"rtol": 4e-3},
        {"n": 999},
    ):
        resumed = mcxp.simulate(model, Z, checkpoint=path, keep=10, **size)
        fresh = mcxp.simulate(model, Z, rng=first.seed, keep=10, **size)
        assert_same_bits(resumed, fresh)
        np.testing.assert_array_equal(resumed.history, fresh.history)
        np.testing.assert_array_equal(resumed.samples, fresh.samples)
    assert stored_n(path) > 10**6  # shorter runs did not overwrite it
    assert os.listdir(path.parent) == [path.name]


def test_resuming_does_not_repeat_work(path):
    rows = []
    model = lambda z: rows.append(len(z)) or np.asarray(z)
    mcxp.simulate(model, Z, 10**6, checkpoint=path, rng=1)
    rows.clear()
    mcxp.simulate(model, Z, 1_100_000, checkpoint=path)
    assert 10**5 <= sum(rows) < 1.5 * 10**5


def test_resuming_on_another_backend(path, backend):
    model, options = lambda z, k: z * k, {"sweep": {"k": [1, 2]}, "replicates": 2, "rng": 1}
    mcxp.simulate(model, Z, 70_000, checkpoint=path, **options)
    resumed = mcxp.simulate(model, Z, 300_000, checkpoint=path, backend=backend, **options)
    np.testing.assert_allclose(
        resumed.value, mcxp.simulate(model, Z, 300_000, **options).value, rtol=1e-9
    )


@WAYS
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 2}, "seed 1, not 2"),
        ({"threshold": 6.1}, "another model"),
        ({"inputs": {"z": mcxp.Normal(0, 1.001)}}, "other inputs"),
        ({"replicates": 2}, "replicates"),
        ({"dtype": "float32"}, "dtype"),
    ],
)
def test_another_run_is_refused(path, wrap, change, message):
    def run(threshold=6.0, inputs=Z, rng=1, **options):
        return mcxp.simulate(
            wrap(lambda z: z > threshold), inputs, 10**5, rng=rng, checkpoint=path, **options
        )

    run()
    before = path.read_bytes()
    with pytest.raises(mcxp.CheckpointError, match=message):
        run(**change)
    assert path.read_bytes() == before


def test_other_files_are_refused_and_untouched(path):
    expected = mcxp.pi(10**5, rng=1, checkpoint=path)
    good = path.read_bytes()
    for content in (b"", b"results,1\n", pickle.dumps({"seed": 1}), good[:-30], good[:100]):
        path.write_bytes(content)
        with pytest.raises(mcxp.CheckpointError, match="untouched"):
            mcxp.pi(10**5, checkpoint=path)
        assert path.read_bytes() == content
    refused = 0
    for place in range(0, len(good), 17):  # a flipped bit is refused, or was in no used field
        path.write_bytes(good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :])
        try:
            assert_same_bits(mcxp.pi(10**5, checkpoint=path), expected)
        except mcxp.CheckpointError:
            refused += 1
    assert refused > len(good) / 17 / 2
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "mcxp checkpoint", "version": 99}))
    with pytest.raises(mcxp.CheckpointError, match="newer"):
        mcxp.pi(checkpoint=path)
    with pytest.raises(OSError, match="cannot write checkpoint"):
        mcxp.pi(checkpoint=path.parent / "missing" / "run")


def test_killed_at_random_moments(path):
    code = """
        import mcxp, mcxp._run.checkpoint, mcxp._run.pool
        mcxp._run.checkpoint._INTERVAL = mcxp._run.checkpoint._PATIENCE = 0  # so kills meet writes
        mcxp._run.pool.Pool.longest = 0.001
        mcxp.pi(10**13, rng=5, checkpoint=sys.argv[1], workers=1)
    """
    done = 0
    for delay in np.random.default_rng(0).uniform(0, 0.1, 5):
        process = subprocess.Popen(python(code, path))
        try:
            while not (path.exists() and stored_n(path) > done):
                assert process.poll() is None
                time.sleep(0.005)
            time.sleep(delay)
        finally:
            process.kill()
            process.wait()
        done = stored_n(path)
    assert_same_bits(mcxp.pi(done + 12345, checkpoint=path), mcxp.pi(done + 12345, rng=5))
    assert os.listdir(path.parent) == [path.name]


def test_a_full_disk(path, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    mcxp.pi(10**5, rng=1, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(mcxp.McxpWarning, match="No space left.*goes on"):
        assert_same_bits(mcxp.pi(10**6, checkpoint=path), mcxp.pi(10**6, rng=1))
    assert path.read_bytes() == before
    with pytest.raises(OSError, match="No space left"):
        mcxp.pi(checkpoint=path.with_name("new"))
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_write_that_the_system_cuts_short(path):
    code = """
        import resource, warnings, mcxp
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
        with warnings.catch_warnings(record=True) as caught:
            print(mcxp.pi(10**8, rng=1, checkpoint=sys.argv[1]).value, len(caught))
    """
    assert output_of(code, path) == f"{mcxp.pi(10**8, rng=1).value} 1"
    assert stored_n(path) == 0


def run_of_the_fixture(n, checkpoint=None):
    """tests/data/version-1.ckpt is this run at n = 200,000. Every release must resume it."""

    def model(z, counts, fee, strike):
        payoff = np.maximum(100 * np.exp(0.1 * z.sum(axis=1)) - strike, 0)
        return {"payoff": payoff - fee * counts, "exercised": payoff > 0}

    inputs = {"z": mcxp.Normal(0, 1, shape=3), "counts": stats.poisson(2), "fee": 0.5}
    return mcxp.simulate(
        model, inputs, n, sweep={"strike": [90, 110]}, rng=2027, checkpoint=checkpoint
    )


def test_version_1_opens(path, monkeypatch):
    shutil.copy(Path(__file__).parent / "data" / "version-1.ckpt", path)
    fresh, starts, tasks = run_of_the_fixture(300_000), [], Run.tasks
    monkeypatch.setattr(
        Run, "tasks", lambda run, *ends: starts.append(ends[0]) or tasks(run, *ends)
    )
    resumed = run_of_the_fixture(300_000, path)
    assert min(starts) > 190_000
    for name in fresh:
        np.testing.assert_allclose(resumed[name].history.high, fresh[name].history.high, rtol=1e-9)
