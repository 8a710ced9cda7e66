"""`histogram=True`, against NumPy on the same draws."""

import numpy as np
import pytest
from scipy import stats
from support import Z, sampled, untraceable

import mcxp

pytestmark = pytest.mark.filterwarnings("ignore:.*heavy tails")
LEVELS = np.array([1e-4, 0.01, 0.3, 0.5, 0.9, 0.9999])


@pytest.mark.parametrize(
    "model",
    [
        lambda z: z,
        lambda z: 1e9 + z,
        lambda z: 1e-200 * z,
        lambda z: np.exp(3 * z),
        lambda z: -np.exp(2 * z),
        lambda z: 1 / z,
        lambda z: np.maximum(z - 1, 0),
        lambda z: np.rint(3 * z),
        lambda z: np.rint(3 * z) / 10,
        lambda z: z > 1,
    ],
)
def test_counts_and_answers(model):
    n = 200_000
    histogram = mcxp.simulate(model, Z, n, histogram=True, rng=1).histogram
    y = np.sort(model(sampled(Z, n, rng=1)["z"]).astype(float))
    assert histogram.counts.sum() == n
    assert abs(histogram.counts - np.histogram(y, histogram.edges)[0]).sum() <= 2  # by rounding
    exact = np.quantile(y, LEVELS, method="inverted_cdf")
    assert np.all(abs(histogram.quantile(LEVELS) - exact) <= histogram.resolution(exact))
    np.testing.assert_allclose(histogram.cdf(exact), y.searchsorted(exact, "right") / n, atol=2e-3)
    assert (histogram.cdf(-np.inf), histogram.cdf(np.inf)) == (0, 1)


def test_discrete_outputs_are_exact():
    histogram = mcxp.simulate(lambda k: k, {"k": stats.poisson(3)}, histogram=True, rng=1).histogram
    k = sampled({"k": stats.poisson(3)}, 10**6, rng=1)["k"]
    assert histogram.quantile([0.9, 0.999995]).tolist() == [5, np.sort(k)[999_994]]
    assert histogram.cdf([2, 2.5, 2.999]) == pytest.approx((k <= 2).mean(), rel=1e-12)
    assert histogram.shortest_interval(0.75) == (1, 4)


def test_the_comparison_loss():
    inputs = {"x": mcxp.Normal(0, 0.005), "y": mcxp.Normal(0, 0.005)}
    result = mcxp.simulate(lambda x, y: x**2 + y**2, inputs, 10**7, histogram=True, rng=1)
    low, high = result.histogram.shortest_interval(0.95)
    assert result.sd == pytest.approx(5e-5, rel=4.5 * np.sqrt(2 / 1e7))
    assert 0 <= low < 1e-9
    assert high == pytest.approx(1.4979e-4, rel=4.5 * 4.6e-4)
    assert "resolution" in repr(result.histogram)


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_axes_and_backends(backend, wrap, tmp_path):
    model = lambda z, k: {"pair": z[:, None] * np.array([1.0, k]), "root": np.sqrt(z + 1)}
    options = {"sweep": {"k": [2, 1000]}, "replicates": 2, "nan_policy": "omit", "histogram": True}
    run = lambda n, **more: mcxp.simulate(wrap(model), Z, n, rng=1, **options, **more)
    run(20_000, checkpoint=tmp_path / "run")
    found, expected = run(30_000, backend=backend, checkpoint=tmp_path / "run"), run(30_000)
    for name, result in found.items():
        np.testing.assert_array_equal(result.histogram.counts, expected[name].histogram.counts)
        np.testing.assert_array_equal(result.histogram.counts.sum(axis=-1), 30_000 - result.omitted)
    points = found["pair"].histogram.quantile(0.8413)
    np.testing.assert_allclose(points, [[[1, 2], [1, 1000]]] * 2, rtol=4.5 * 0.009)


def test_beside_a_statistic_and_other_methods():
    result = mcxp.simulate(lambda z: z, Z, 10**5, statistic=np.std, histogram=True, method="sobol")
    assert result.histogram.counts.sum() == 10**5
    assert result.histogram.cdf(1) == pytest.approx(stats.norm.cdf(1), abs=1e-3)
    with pytest.raises(ValueError, match="weights them"):
        mcxp.simulate(lambda z: z > 5, Z, histogram=True, method="importance")
    with pytest.raises(ValueError, match="histogram=True"):
        _ = mcxp.pi(100).histogram
