"""Each example runs at a small size and prints a right answer."""

import math
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(capsys, tmp_path, monkeypatch):
    """Run an example in an empty folder, and give the number after each "label: "."""
    monkeypatch.chdir(tmp_path)

    def run(name, size):
        monkeypatch.setattr(sys, "argv", [name, size])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        pairs = re.findall(r"^(.+): ([-+\d.e]+)", capsys.readouterr().out, re.MULTILINE)
        return {label: float(number) for label, number in pairs}

    return run


def lognormal(mean, sd):
    spread = 1 + (sd / mean) ** 2
    return stats.lognorm(math.sqrt(math.log(spread)), scale=mean / math.sqrt(spread))


def test_every_example_has_a_test():
    tests = "".join(path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    assert [path.stem for path in EXAMPLES.glob("*.py") if f'"{path.stem}' not in tests] == []


def test_pi_convergence(example):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert abs(example("pi_convergence", "1e5")["true error"]) < 4 * 1.65 / math.sqrt(1e5)
    assert Path("pi.png").read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")


def test_commute(example):
    minutes = example("commute", "1e5")["95th percentile"]
    traffic = lognormal(10, 5)  # a day with a breakdown is all but sure to be slower
    faster = 0.995 * (0.8 * traffic.cdf(minutes - 20) + 0.2 * traffic.cdf(minutes / 1.3 - 20))
    assert faster == pytest.approx(0.95, abs=4 * math.sqrt(0.95 * 0.05 / 1e5))


def test_product_lifetime(example):
    heat = stats.lognorm(math.log(2) / 2, scale=0.5**0.5).mean()
    exact = 8 * np.mean([0.7, 1.0, 1.2]) * heat * math.gamma(4 / 3)
    assert example("product_lifetime", "1e5")["mean life"] == pytest.approx(exact, abs=0.05 + 0.04)


def test_seller_stock(example):
    found, demand = example("seller_stock", "1e5"), lognormal(50, 20)
    stock = found["best stock"]
    assert abs(stock - demand.ppf(0.7)) < 1  # the newsvendor's rule
    exact = 100 * integrate.quad(demand.sf, 0, stock)[0] - 30 * stock
    assert found["expected profit"] == pytest.approx(exact, abs=4 * 3.6)


def test_bootstrap_normal(example):
    found = example("bootstrap_normal", "1e4")
    assert found["half-width"] == pytest.approx(found["s/√n"], rel=0.05)
    assert found["σ/√n"] == 1.5


def test_ab_test(example):
    found = example("ab_test", "500")
    assert found["standard error by user"] > 1.5 * found["standard error by visit"] > 0


def test_integral(example):
    assert example("integral", "1e6")["standard errors away"] < 4


def test_batch_of_experiments(example):
    covered = example("batch_of_experiments", "1e4")["95% intervals that hold π"]
    assert covered == pytest.approx(95, abs=4 * 100 * math.sqrt(0.95 * 0.05 / 1000))


def test_value_at_risk(example):
    found = example("value_at_risk", "1e5")
    rng, weights = np.random.default_rng(0), np.array([5.0, 3.0, 2.0])
    sd, correlation = (
        np.array([0.06, 0.09, 0.02]),
        [[1, 0.7, -0.2], [0.7, 1, -0.1], [-0.2, -0.1, 1]],
    )
    returns = rng.multivariate_normal([0, 0, 0], np.outer(sd, sd) * correlation, 10**6)
    loss = -np.expm1(returns) @ weights
    cutoff = np.quantile(loss, 0.99)
    assert found["99% value at risk"] == pytest.approx(cutoff, abs=4.5 * 0.0055)
    assert found["99% shortfall"] == pytest.approx(loss[loss > cutoff].mean(), abs=4.5 * 0.0065)


def test_measurement_uncertainty(example):
    found = example("measurement_uncertainty", "1e6")
    assert found["standard uncertainty"] == pytest.approx(5e-5, rel=4.5 * math.sqrt(2 / 1e6))
    assert found["shortest 95% interval, to"] == pytest.approx(1.4979e-4, rel=4.5 * 1.5e-3)


def test_control_variate(example):
    found = example("control_variate", "1e5")
    assert found["with the control"] == pytest.approx(found["plain"], abs=4.5 * 8 / math.sqrt(1e5))
    assert found["times fewer samples"] > 300
