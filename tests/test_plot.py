"""The pictures show the result's own numbers."""

import sys

import numpy as np
import pytest
from scipy import stats

import mcxp
from mcxp import plot

pyplot = pytest.importorskip("matplotlib.pyplot")

DATA = np.random.default_rng(1).lognormal(size=40)


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


def run(model, n=500, **options):
    return mcxp.simulate(model, {"z": mcxp.Normal(0, 1)}, n, rng=1, **options)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band(ax):
    return ax.collections[0].get_paths()[0].vertices[:, 1]


def marks(ax):
    return [line.get_xdata()[0] for line in ax.lines]


@pytest.mark.parametrize("n", [1, 777])
def test_pi_shows_the_points_that_were_counted(ax, n):
    assert plot.pi(n, 5, ax=ax) is ax
    hits, misses = (np.hypot(*points.get_offsets().T) for points in ax.collections)
    assert (len(hits) + len(misses), 4 * len(hits) / n) == (
        n,
        pytest.approx(mcxp.pi(n, rng=5).value),
    )
    assert (hits.data < 1).all() and (misses.data >= 1).all()


def test_pi_says_when_it_shows_only_some(ax):
    new = plot.pi(1e15, rng=1)
    assert new is not ax and new.get_title().startswith("The first 5,000 of")
    assert sum(len(points.get_offsets()) for points in new.collections) == 5000


def test_convergence_is_the_history(ax):
    result = mcxp.pi(10**4, rng=1)
    assert plot.convergence(result, ax=ax) is ax
    history = result.history
    np.testing.assert_array_equal(ax.lines[0].get_data(), history[:2])
    assert set(band(ax)) == {*history.low, *history.high}
    assert ax.get_xlabel() == "samples" and "95%" in ax.get_ylabel()


def test_replicates_are_capped(ax):
    result = mcxp.pi(100, replicates=200, rng=1)
    plot.convergence(result, ax=ax)
    assert [line.get_ydata()[-1] for line in ax.lines] == result.value[:30].tolist()
    assert "30 of 200" in ax.get_legend().get_title().get_text()


def test_outputs_and_elements_get_a_line_each(ax):
    result = run(lambda z: {"up": z > 0, "pair": z[:, None] + np.arange(2)})
    plot.convergence(result, ax=ax)
    assert legend(ax) == ["up", "pair, element [0]", "pair, element [1]"]
    assert ax.lines[2].get_ydata()[-1] == result["pair"].value[1]


def test_series_are_capped(ax):
    plot.convergence(run(lambda z, t: z + t, sweep={"t": range(61)}), ax=ax)
    assert legend(ax) == [f"t = {t}" for t in range(0, 61, 10)]
    assert ax.get_legend().get_title().get_text() == "7 of 61 series"


def test_an_unbounded_interval_fills_the_picture(ax):
    with pytest.warns(mcxp.ConvergenceWarning):
        result = run(lambda z, t: np.maximum(z - t, 0), sweep={"t": [0, 1, 9]})
    plot.sweep(result, ax=ax)
    assert (band(ax).min(), band(ax).max()) == ax.get_ylim()


def test_a_sweep_of_two_keys_is_sorted_along_the_longer(ax):
    result = run(lambda z, a, b: z + a * b, sweep={"a": [1, 2], "b": [30, 10, 20]})
    assert plot.sweep(result, ax=ax) is ax
    assert (ax.get_xlabel(), legend(ax)) == ("b", ["a = 1", "a = 2"])
    np.testing.assert_array_equal(
        ax.lines[1].get_data(), [[10, 20, 30], result.value[1, [1, 2, 0]]]
    )


def test_users_text_stays_text(ax):
    bad = "_$x^$"  # hidden from a legend by its underscore, and an error as mathtext
    model = lambda z, **swept: {bad: z + len(swept[bad]), "b": z}
    plot.sweep(run(model, sweep={bad: [bad, "b"]}, replicates=2), ax=ax)
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == legend(ax) == [bad, "b"]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_a_bootstrap_has_its_interval_marked(ax, alternative):
    result = mcxp.bootstrap(DATA, n_resamples=500, alternative=alternative, rng=1)
    assert plot.distribution(result, ax=ax) is ax
    assert marks(ax) == [result.value, *filter(np.isfinite, result.confidence_interval)]
    shares, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(500 * shares, np.histogram(result.bootstrap_distribution, edges)[0])
    assert shares.sum() == pytest.approx(1)


def test_kept_outputs_of_a_sweep(ax):
    result = run(lambda z, t: z + t, sweep={"t": [0, 100]}, keep=200, replicates=2)
    plot.distribution(result, ax=ax)
    edges = ax.patches[1].get_data().edges
    assert (edges[0], edges[-1]) == (result.samples[0, 1].min(), result.samples[0, 1].max())


def test_boolean_outputs(ax):
    result = run(lambda z: z > 1, keep=500)
    plot.distribution(result, ax=ax)
    assert ax.patches[0].get_data().values == pytest.approx([1 - result.value, result.value])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["False", "True"]


@pytest.mark.parametrize("constant", [0.0, 1e17])
def test_an_output_that_does_not_vary(ax, constant):
    with pytest.warns(mcxp.ConvergenceWarning):
        result = run(lambda z: 0 * z + constant, keep=50)
    assert plot.distribution(result, ax=ax).patches[0].get_data().values.tolist() == [1]


def test_heavy_tails_are_cut_and_say_so(ax):
    with pytest.warns(mcxp.ConvergenceWarning, match="heavy tails"):
        plot.distribution(run(lambda z: z**-3, 5000, keep=5000), ax=ax)
    assert ax.patches[0].get_data().values.sum() > 0.98
    assert "tails" in ax.get_legend().get_title().get_text()


def test_replicates_alone_show_their_estimates(ax):
    plot.distribution(mcxp.pi(100, replicates=50, rng=1), ax=ax)
    assert ax.get_ylabel() == "share of replicates"


def test_pictures_that_make_no_sense(ax):
    result, figures = run(lambda z: z), pyplot.get_fignums()
    with pytest.raises(ValueError, match="keep="):
        plot.distribution(result)
    with pytest.raises(ValueError, match="sweep="):
        plot.sweep(result)
    with pytest.raises(TypeError, match="distribution"):
        plot.convergence(mcxp.bootstrap(DATA, n_resamples=100, rng=1))
    with pytest.raises(TypeError, match="ndarray"):
        plot.distribution(DATA)
    assert pyplot.get_fignums() == figures


def test_missing_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        plot.pi(10)


def test_a_histogram_of_all_outputs(ax):
    plot.distribution(run(lambda z: z, 10**6, histogram=True), ax=ax)
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.diff(stats.norm.cdf(edges)), atol=1e-3)
    assert ax.get_ylabel() == "share of outputs"


@pytest.mark.parametrize("options", [{"histogram": True}, {"keep": 10**5}])
def test_the_s_curve(ax, options):
    x, y = plot.cdf(run(lambda z: z, 10**5, **options), ax=ax).lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.cdf(x), atol=0.006)
    assert [text.get_text()[:3] for text in ax.texts] == ["P10", "P50", "P90"]


def test_sensitivity_bars(ax):
    inputs = {"$a$": mcxp.Normal(0, 1), "b": mcxp.Normal(0, 2)}
    result = mcxp.sensitivity(lambda **x: sum(x.values()), inputs, 10**4, rng=1)
    widths = [bar.get_width() for bar in plot.sensitivity(result, ax=ax).patches]
    assert widths == [x[name].value for x in (result.first, result.total) for name in ("b", "$a$")]
    assert not ax.get_yticklabels()[1].get_parse_math()


def test_a_forest_plot(ax):
    swept = run(lambda z, k: z * k, sweep={"k": [1, 2]})
    one = mcxp.bootstrap(DATA, alternative="less", rng=1)
    plot.intervals({("DE", "B"): one, "run": {"y": swept}}, ax=ax)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["DE, B", "run, y, k = 1", "run, y, k = 2"]
    assert ax.lines[0].get_xdata().tolist() == [one.value, *swept.value]
    ends = [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()]
    assert ends[0] == [ax.get_xlim()[0], one.confidence_interval.high]
