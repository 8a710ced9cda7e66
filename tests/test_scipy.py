"""`mcxp.scipy.bootstrap`, under the tests that the installed SciPy has for its own."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import mcxp
from mcxp.scipy import bootstrap

# These hold for some seeds only, in SciPy too.
DRAWS = ["against_itself", "multisample_BCa_against_R", "gh17715"]
WORDING = ["test_bootstrap_iv"]
RUNNER = """
import sys, pytest, scipy.stats, mcxp.scipy
from scipy._lib._array_api import xp_capabilities_table as table

table[mcxp.scipy.bootstrap] = table[scipy.stats.bootstrap]
scipy.stats.bootstrap = mcxp.scipy.bootstrap
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_scipys_own_tests(tmp_path):
    """MCXP_SLOW=1 adds those that SciPy marks as slow."""
    pytest.importorskip("scipy", "1.17")
    tests = pytest.importorskip("scipy.stats.tests").__path__[0] + "/test_resampling.py"
    flags = ["-k", " and ".join(f"not {name}" for name in DRAWS + WORDING)]
    flags += [] if os.environ.get("MCXP_SLOW") else ["-m", "not slow"]
    done = subprocess.run(
        [sys.executable, "-c", RUNNER, f"{tests}::TestBootstrap", "-q", "--tb=short", *flags,
         "-p", "scipy.conftest", "-p", "no:cacheprovider", "--assert=plain",
         "--noconftest", "-c", os.devnull, "--rootdir", "."],
        capture_output=True, text=True, cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.path.dirname(mcxp.__path__[0])},
    )  # fmt: skip
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_the_signature_is_scipys():
    ours, theirs = (inspect.signature(f).parameters for f in (bootstrap, stats.bootstrap))
    assert {k: (p.kind, p.default) for k, p in ours.items()} == {
        k: (p.kind, p.default) for k, p in theirs.items()
    }


@pytest.mark.parametrize("rows", [30, 600])
@pytest.mark.parametrize("method", ["BCa", "basic", "percentile"])
@pytest.mark.parametrize("statistic", [np.std, lambda x: [x.mean(), np.quantile(x, 0.3)]])
def test_scipy_gets_the_same_interval_from_our_replicates(rows, method, statistic):
    data = (np.random.default_rng(0).lognormal(size=(rows, 1)),)
    ours = bootstrap(data, statistic, method=method, n_resamples=200, rng=1)
    theirs = stats.bootstrap(data, statistic, method=method, n_resamples=0, bootstrap_result=ours)
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval, strict=True)
    np.testing.assert_allclose(ours.standard_error, theirs.standard_error, strict=True)


def test_gaps_are_the_statistics_affair():
    x = np.where(np.arange(600) % 9, np.arange(600.0), np.nan)
    low, high = bootstrap((x,), np.nanmean, n_resamples=99, rng=1).confidence_interval
    assert low < np.nanmean(x) < high
    with pytest.warns(stats.DegenerateDataWarning):
        assert np.isnan(bootstrap((x,), np.mean, n_resamples=99).confidence_interval).all()


def test_batch_bounds_the_resamples_in_a_call():
    sizes = []

    def statistic(x, axis):
        sizes.append(x.size // x.shape[axis])
        return x.mean(axis)

    bootstrap((np.arange(40.0),), statistic, n_resamples=50, batch=7)
    assert 1 < max(sizes) <= 7


def test_more_resamples_are_new_ones():
    data, rng = (np.random.default_rng(0).normal(size=2000),), np.random.default_rng(1)
    result = None
    for _ in range(3):
        result = bootstrap(data, np.mean, n_resamples=50, rng=rng, bootstrap_result=result)
    assert len(set(result.bootstrap_distribution)) == 150


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": ()}, "sequence of samples"),
        ({"data": [1, 2, 3]}, "needs 2 observations"),
        ({"data": ([1, 2], [1, 2, 3]), "paired": True}, "one length"),
        ({"axis": 1.5}, "axis"),
        ({"n_resamples": 0}, "bootstrap_result"),
        ({"batch": -1}, "batch"),
        ({"method": "best"}, "method"),
        ({"bootstrap_result": 10}, "earlier call"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(**{"data": ([1, 2, 4],), "statistic": np.mean} | options)
