"""Stationary blocks, and block lengths from the data."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support import untraceable

import mcxp
from mcxp._bootstrap.data.block_length import optimal


def series(n, phi, seed=0):
    return lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=n))


@pytest.mark.parametrize("statistic", [np.mean, untraceable(np.mean)])
def test_stationary_blocks_have_their_exact_variance(backend, statistic):
    """Politis and Romano's (1994) lemma 1, in terms of circular autocovariances."""
    x, length, count = series(60, 0.7), 5, 2000
    lags, centred = np.arange(1, 60), x - x.mean()
    covariances = np.array([centred @ np.roll(centred, k) for k in lags]) / 60
    variance = x.var() + 2 * ((1 - lags / 60) * (1 - 1 / length) ** lags * covariances).sum()
    found = mcxp.bootstrap(
        x, statistic, block_length=length, blocks="stationary", n_resamples=count, rng=1,
        backend=backend,
    )  # fmt: skip
    assert found.standard_error == pytest.approx(np.sqrt(variance / 60), rel=4 / np.sqrt(2 * count))
    assert abs(found.bias) < 4 * found.standard_error / np.sqrt(count)


def test_stationary_blocks_have_geometric_lengths():
    def runs(x):
        lengths = np.diff(np.flatnonzero(np.diff(np.asarray(x)) % len(x) != 1))
        return lengths.mean(), (lengths == 1).mean()

    def statistic(x):
        return runs(x) if (np.diff(np.asarray(x)) != 1).any() else (0.0, 0.0)

    found = mcxp.bootstrap(
        np.arange(4000), statistic, block_length=8, blocks="stationary", n_resamples=100, rng=1
    )
    assert found.bootstrap_distribution.mean(axis=1) == pytest.approx([8, 1 / 8], rel=0.05)


@pytest.mark.parametrize("n", [100, 1000, 20_000])
@pytest.mark.parametrize("phi", [-0.5, 0, 0.3, 0.8, 0.99])
def test_the_automatic_length_is_archs(n, phi):
    arch = pytest.importorskip("arch.bootstrap")
    for seed in range(3):
        x = series(n, phi, seed)
        expected = arch.optimal_block_length(x).iloc[0]
        assert optimal(x, True) == pytest.approx(expected.stationary, rel=1e-6)
        assert optimal(x, False) == pytest.approx(expected.circular, rel=1e-6)


def test_the_automatic_length_suits_the_slowest_column():
    x = np.column_stack([series(2000, 0), series(2000, 0.8), np.ones(2000)])
    options = {"n_resamples": 20, "rng": 1}
    found = mcxp.bootstrap(x, lambda x: x.mean(), block_length="auto", **options)
    assert found.block_length == np.ceil(optimal(x[:, 1], False))
    same = mcxp.bootstrap(x, lambda x: x.mean(), block_length=found.block_length, **options)
    assert found.confidence_interval == same.confidence_interval
    assert mcxp.bootstrap([1, 2, 4], blocks="stationary", **options).block_length == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocks": "moving"}, "blocks='moving'"),
        ({"block_length": "best"}, "block_length='best'"),
        ({"blocks": "stationary", "method": "studentized"}, "blocks of one length"),
    ],
)
def test_bad_blocks(options, message):
    with pytest.raises(ValueError, match=message):
        mcxp.bootstrap(series(50, 0), **options)
