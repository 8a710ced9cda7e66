"""The examples of a rare failure and a peaked integral print right answers."""

import numpy as np
import pytest
from scipy import integrate, stats
from test_examples import example  # noqa: F401


def test_rare_failure(example):  # noqa: F811
    def failing(z):
        steel, footing = stats.norm.cdf(6 + 0.4 * z, [8.5, 8.9], [0.1, 0.3])
        return stats.norm.pdf(z) * (steel + footing - steel * footing)

    exact = integrate.quad(failing, 0, 12, points=np.arange(3, 8), epsabs=0)[0]
    assert example("rare_failure", "0.01")["probability"] == pytest.approx(exact, rel=0.02, abs=0)


def test_peaked_integral(example):  # noqa: F811
    printed = example("peaked_integral", "1e-3")
    assert printed["evidence"] == pytest.approx(printed["exact"], rel=2e-3, abs=0)
