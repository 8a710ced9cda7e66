"""The examples of dependent inputs and processes print right answers."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

EXAMPLES = Path(__file__).parents[1] / "examples"
N = 200_000


@pytest.fixture
def example(capsys, monkeypatch):
    """Run an example, and give its globals and the number after each "label: "."""

    def run(name):
        monkeypatch.setattr(sys, "argv", [name, str(N)])
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return names, [float(x) for x in re.findall(r": ([\d.]+)", capsys.readouterr().out)]

    return run


def assert_share(found, p, samples=N):
    assert abs(found - p) < 4.5 * np.sqrt(p * (1 - p) / samples)


def test_a_projects_finish(example):
    names, (mean, late, promise) = example("project_schedule")
    rng, n = np.random.default_rng(1), 40_000

    def pert(low, mode, high, u=None):
        peak = (mode - low) / (high - low)
        theirs = stats.beta(1 + 4 * peak, 5 - 4 * peak, low, high - low)
        return theirs.rvs(n, rng) if u is None else theirs.ppf(u)

    rho = 2 * np.sin(0.6 * np.pi / 6)
    u, v = stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n)).T
    ground, frame = pert(10, 15, 35, u), pert(25, 35, 60, v)
    days = names["finish"](
        pert(10, 15, 40), pert(15, 20, 30), ground, frame, pert(15, 25, 45), pert(20, 28, 40),
        rng.poisson(0.1 * (ground + frame)),
    )  # fmt: skip
    both = 1 / (1 / n + 1 / N)
    assert abs(mean - days.mean()) < 4.5 * days.std() / both**0.5
    assert_share(late, (days > 130).mean(), both)
    assert_share((days <= promise).mean(), 0.9, both)


def test_an_insurers_loss(example):
    *means, worst = example("insurer_loss")[1]
    grid = np.arange(2**15) * 0.01
    for mean, retention in zip(means, [2, 5, 10], strict=True):
        below = np.where(grid < retention - 0.005, stats.lognorm(1).cdf(grid + 0.005), 1)
        claim = np.fft.rfft(np.diff(below, prepend=0))
        masses = np.fft.irfft((1 + 0.8 * (1 - claim)) ** -25)  # a negative binomial of claims
        truth = masses @ grid
        assert abs(mean - truth) < 4.5 * np.sqrt(masses @ (grid - truth) ** 2 / N)
        if retention == 5:
            assert_share(masses[grid > worst].sum(), 0.005)


def test_a_game_played_to_its_end(example):
    names, (turns, first_wins) = example("snakes_and_ladders")
    moves = np.zeros((31, 31))
    for square, die in np.ndindex(31, 6):
        moves[square, names["LANDS_ON"][min(square + die + 1, 30)]] += 1 / 6
    ends = np.diff([np.linalg.matrix_power(moves, k)[0, 30] for k in range(400)], prepend=0)
    mean = ends @ np.arange(400)
    assert abs(turns - mean) < 4.5 * np.sqrt(ends @ (np.arange(400) - mean) ** 2 / N)
    assert_share(first_wins, (1 + ends @ ends) / 2)
