"""What an install with no extras must do. This file stands alone, so it can test a wheel."""

import importlib.resources
import subprocess
import sys

import pytest

HITS = "import mcxp; r = mcxp.pi(100_001, rng=1); print(r.value, r.fused)"


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_package_is_marked_as_typed():
    assert importlib.resources.files("mcxp").joinpath("py.typed").is_file()


def test_all_three_jobs_run():
    import mcxp

    assert mcxp.sample_size(sd=15, atol=2) == 217
    assert mcxp.simulate(abs_of, {"z": mcxp.Normal()}, rng=1).value == pytest.approx(0.798, 0.01)
    assert mcxp.bootstrap(range(101), rng=1).standard_error == pytest.approx(2.9, 0.05)


def abs_of(z):
    return abs(z)


def test_without_llvmlite_the_same_points_are_counted():
    value, fused = run(f"import sys; sys.modules['llvmlite'] = None; {HITS}")
    assert (value, fused) == (run(HITS)[0], "False")
