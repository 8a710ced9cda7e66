"""A checkpoint resumes only the run that made it, and does so after mcxp itself has changed."""

import os
import shutil
import types

import numpy as np
import pytest
from scipy import stats
from stored_runs import RUNS, path_of
from support import Z, assert_same_bits

import mcxp
from mcxp._fusion import Traced
from mcxp._model import identity
from mcxp._run import resuming
from mcxp._run.run import Run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@pytest.fixture
def resumed_from(monkeypatch):
    """The sample counts from which runs have gone on."""
    starts, advance = [], Run.advance
    monkeypatch.setattr(
        Run,
        "advance",
        lambda run, tally, tasks: starts.append(tally.n) or advance(run, tally, tasks),
    )
    return starts


def change_mcxp(monkeypatch):
    """As a release would: other graphs, a finer table, and new hashes of both."""
    mean = Traced.handlers[np.mean]
    monkeypatch.setitem(Traced.handlers, np.mean, lambda *a, **k: mean(*a, **k) * 2 / 2)
    monkeypatch.setattr(identity, "of_graphs", lambda graphs: {"steps": "new", "numbers": "new"})
    monkeypatch.setattr(identity, "of_inputs", lambda model: "new")
    monkeypatch.setattr(resuming, "_QUICK", 0)


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", RUNS)
def test_stored_runs_resume(path, monkeypatch, resumed_from, name, version, changed):
    run, n = RUNS[name]
    shutil.copy(path_of(name, version), path)
    fresh = run(n + 10**5, rng=2027)
    if changed:
        change_mcxp(monkeypatch)
    if changed and name == "unseen":  # nothing is left to tell it from any other rare event
        with pytest.raises(mcxp.CheckpointError, match="never varied"):
            run(n + 10**5, checkpoint=path)
        return
    resumed = run(n + 10**5, checkpoint=path)
    assert resumed_from[-1] > 0.9 * n
    np.testing.assert_allclose(resumed.history.high, fresh.history.high, rtol=1e-9)


def called(z):
    return np.from_dlpack(z)


class Threshold:
    def __init__(self, level):
        self.level = level

    def __call__(self, z):
        return called(z) + 1e6 * (called(z) > self.level)


def in_a_list(level):
    levels = [0.0, level]
    return lambda z: called(z) > levels[1]


def in_a_namespace(level):
    settings = types.SimpleNamespace(level=level)
    return lambda z: called(z) > settings.level


def lottery(prize):
    return {"z": stats.rv_discrete(values=([0, 1, prize], [0.5, 0.48, 0.02]))()}


OTHER_RUNS = {
    "untraceable": ((lambda z: z > 3, Z), (lambda z: stats.norm.cdf(called(z)) > 0.9999, Z)),
    "threshold": ((lambda z: z > 3, Z), (lambda z: z > 2.5, Z)),
    "atom": ((lambda z: z, lottery(100)), (lambda z: z, lottery(900))),
    "attribute": ((Threshold(3.5), Z), (Threshold(3.6), Z)),
    "list": ((in_a_list(3), Z), (in_a_list(3.1), Z)),
    "unseen in a list": ((in_a_list(7), Z), (in_a_list(8), Z)),
    "unseen in an attribute": ((in_a_namespace(7), Z), (in_a_namespace(8), Z)),
}


@pytest.mark.filterwarnings("ignore::mcxp.ConvergenceWarning")
@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("case", OTHER_RUNS)
def test_other_runs_are_refused(path, monkeypatch, case, changed):
    first, second = OTHER_RUNS[case]
    mcxp.simulate(*first, 10**6, rng=1, checkpoint=path)
    before = path.read_bytes()
    if changed:
        change_mcxp(monkeypatch)
    with pytest.raises(mcxp.CheckpointError, match="belongs to a run with"):
        mcxp.simulate(*second, 2 * 10**6, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("rare", lambda z: z > 4.4),
        ("rare", lambda z: called(z) > 4.7),
        ("unseen", lambda z: z > 7.1),
        ("called", lambda z: np.minimum(called(z), 1.6)),
    ],
)
def test_version_1_refuses_other_runs(path, name, model):
    shutil.copy(path_of(name, 1), path)
    with pytest.raises(mcxp.CheckpointError, match="another model"):
        mcxp.simulate(model, Z, 10**7, checkpoint=path)


def test_plain_python_models_are_told_apart(path):
    mcxp.simulate(lambda z: min(z, 3), Z, 20_000, vectorized=False, rng=1, checkpoint=path)
    with pytest.raises(mcxp.CheckpointError, match="another model"):
        mcxp.simulate(lambda z: min(z, 2), Z, 30_000, vectorized=False, checkpoint=path)


def test_a_long_run_of_an_edited_model_is_refused(path, monkeypatch):
    monkeypatch.setattr(resuming, "_AFFORDABLE", 0)
    mcxp.simulate(Threshold(7), Z, 10**6, rng=1, checkpoint=path)
    with pytest.raises(mcxp.CheckpointError, match="edited"):
        mcxp.simulate(Threshold(8), Z, 10**7, checkpoint=path)


def test_another_spelling_of_a_model_resumes(path, resumed_from):
    mcxp.simulate(lambda z: z * z, Z, 10**5, rng=1, checkpoint=path)
    resumed = mcxp.simulate(lambda z: called(z) ** 2, Z, 2 * 10**5, checkpoint=path)
    assert resumed_from[-1] > 90_000
    assert resumed.value == pytest.approx(mcxp.simulate(lambda z: z * z, Z, 2e5, rng=1).value)


def test_counters_and_logs_are_no_part_of_a_model(path, monkeypatch):
    monkeypatch.setattr(resuming, "_AFFORDABLE", 0)
    log, counts = [], {"calls": 0}

    def model(z):
        log.append(len(z))
        counts["calls"] += 1
        return called(z)

    mcxp.simulate(model, Z, 10**5, rng=1, checkpoint=path)
    resumed = mcxp.simulate(model, Z, 2 * 10**5, checkpoint=path)
    assert_same_bits(resumed, mcxp.simulate(model, Z, 2 * 10**5, rng=1))


def test_a_number_from_outside_the_code_is_seen(path, monkeypatch):
    model = lambda z: np.minimum(called(z), float(os.environ["CAP"]))
    monkeypatch.setenv("CAP", "4")
    mcxp.simulate(model, Z, 10**6, rng=1, checkpoint=path)
    monkeypatch.setenv("CAP", "4.1")
    with pytest.raises(mcxp.CheckpointError, match="another model"):
        mcxp.simulate(model, Z, 2 * 10**6, checkpoint=path)
