"""Statistics that were written for pandas, Polars or Arrow."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy import stats

import mcxp

RNG = np.random.default_rng(0)
COLUMNS = {
    "x": RNG.normal(size=240),
    "y": RNG.lognormal(size=240),
    "arm": RNG.choice(["B", "A"], 240),
    "user": np.arange(240) // 4,
    "gappy": np.where(np.arange(240) % 7, 1.0, np.nan),
}
PANDAS = pd.DataFrame(COLUMNS, index=RNG.permutation(240)).assign(
    day=pd.date_range("2020-01-01", periods=240, tz="UTC"),
    tier=pd.Categorical(RNG.choice(["low", "high"], 240), ["low", "high"], ordered=True),
)
POLARS = pl.DataFrame(COLUMNS)


def run(data, statistic, **options):
    options = {"n_resamples": 12, "method": "percentile", "rng": 1} | options
    return mcxp.bootstrap(data, statistic, **options)


def by_rows(frame, statistic):
    """The plain way, on the same draws as sums of so few rows get."""
    taker = getattr(frame, "iloc", frame)
    return run(np.arange(len(frame)), lambda rows: statistic(taker[np.asarray(rows)]))


SUMS = [
    lambda d: d["y"].mean() / d["x"].std(),
    lambda d: d["x"].var(ddof=0) + (2 - d["y"] * d["x"]).abs().sum() / len(d),
    lambda d: np.log(d["y"]).clip(-1, 1).mean() + np.exp(d["x"]).sum(),
    lambda d: (d["arm"] == "A").mean() * d["y"].count(),
]
PANDAS_SUMS = [
    lambda x: x.x.mean() / x["y"].mean(),
    lambda d: d.assign(z=d.x * d.y)[["z", "x"]].std()["z"],
    lambda d: d.x.corr(d.y) + d.x.cov(d.y) + d.y.sem(),
    lambda d: d[d.arm == "B"].y.mean() - d.loc[d.arm != "B", "y"].std(),
    lambda d: d.y.where(d.x.between(-1, 1) & d.arm.isin(["A"]), 0).mean(),
    lambda d: d.groupby("arm")["y"].mean()["B"] / d.groupby("arm").x.std().iloc[0],
]
POLARS_SUMS = [lambda d: d.filter(d["arm"].is_in(["A"]))["y"].mean() * d["x"].len()]


@pytest.mark.parametrize(
    ("frame", "statistic"),
    [(PANDAS, f) for f in SUMS + PANDAS_SUMS] + [(POLARS, f) for f in SUMS + POLARS_SUMS],
)
def test_traced_frames_mean_what_real_ones_do(frame, statistic):
    found = run(frame, statistic)
    assert found.fused, found.why_not_fused
    assert found.value == pytest.approx(statistic(frame))
    expected = by_rows(frame.reset_index() if frame is PANDAS else frame, reindexed(statistic))
    assert found.bootstrap_distribution == pytest.approx(expected.bootstrap_distribution)


def reindexed(statistic):
    return lambda d: statistic(d.reset_index(drop=True) if hasattr(d, "iloc") else d)


@pytest.mark.parametrize(
    ("frame", "statistic"),
    [
        (PANDAS, lambda d: d.query("x > 0").y.skew()),
        (PANDAS, lambda d: d.y[(d.day.dt.day_of_week < 5) & (d.tier > "low")].mean()),
        (PANDAS, lambda d: d.arm.nunique() + d.arm.value_counts().max()),
        (PANDAS[["x", "y"]], lambda d: d.corr().iloc[0, 1]),
        (PANDAS[["x", "y"]], lambda d: d.max().max() - d["y"].mean()),
        (POLARS, lambda d: d.filter(pl.col("arm") == "A").select(pl.col("y").mean()).item()),
        (POLARS, lambda d: d["y"].quantile(0.9)),
    ],
)
def test_other_statistics_get_real_frames(backend, frame, statistic):
    found = run(frame, statistic, backend=backend)
    assert found.value == pytest.approx(statistic(frame))
    expected = by_rows(frame, reindexed(statistic))
    assert found.bootstrap_distribution == pytest.approx(expected.bootstrap_distribution)


def test_series_come_only_to_statistics_that_need_them():
    y = COLUMNS["y"]
    assert run(PANDAS.y, lambda s: s.std()).value == pytest.approx(y.std())
    for found in (
        run(PANDAS.y, lambda s: s.quantile(0.95)),
        run(PANDAS, lambda y: y.quantile(0.95)),
        run(POLARS["y"], lambda s: s.quantile(0.95, "linear")),
    ):
        assert found.fused and found.value == pytest.approx(np.quantile(y, 0.95))
    two = run((PANDAS.y[:100], PANDAS.x), lambda a, b: a.median() - b.median())
    assert two.value == pytest.approx(np.median(y[:100]) - np.median(COLUMNS["x"]))


@pytest.mark.parametrize("frame", [PANDAS, POLARS])
def test_several_frames(frame):
    x, y = COLUMNS["x"], COLUMNS["y"]
    found = run((frame[:100], frame[100:]), lambda a, b: (a["x"] * a["y"]).mean() - b["y"].mean())
    expected = run(((x * y)[:100], y[100:]), lambda a, b: a.mean() - b.mean())
    assert found.confidence_interval == pytest.approx(expected.confidence_interval)
    paired = run((frame, frame["x"]), lambda a, x: (a["x"] - x + a["y"]).median(), paired=True)
    assert (paired.value, paired.n_rows) == (pytest.approx(np.median(y)), 240)
    matrices = run((frame[["x", "y"]], x), lambda a, x: (a[:, 0] - x + a[:, 1]).std(), paired=True)
    assert matrices.value == pytest.approx(y.std())


def test_a_statistic_of_the_index_is_refused():
    frame = PANDAS.set_index("arm")
    for data, statistic in [
        (frame.x, lambda s: s.groupby(level=0).mean().max()),
        (frame, lambda d: d.x.loc["A"].mean()),
        (frame, lambda x: x[x.index == "A"].sum()),
    ]:
        with pytest.raises(ValueError, match="reset_index"):
            run(data, statistic)


def test_a_lone_column_of_text():
    share = (COLUMNS["arm"] == "A").mean()
    assert run(PANDAS.arm, lambda s: (s == "A").mean()).value == pytest.approx(share)
    with pytest.raises(TypeError, match="holds text"):
        run(PANDAS.arm, lambda s: s.mean())


def test_a_series_keeps_its_names():
    smf = pytest.importorskip("statsmodels.formula.api")
    fit = lambda d: smf.ols("y ~ x + tier", d).fit().params
    found = run(PANDAS, fit, n_resamples=3)
    assert {name: x.value for name, x in found.items()} == pytest.approx(fit(PANDAS).to_dict())
    assert "tier[T.high]" in found


def test_counts_are_matched_by_name_in_whatever_order_they_come():
    arm = pd.Series(["A", "B"] * 50)
    found = run(arm, lambda s: s.value_counts(), n_resamples=100)
    counts = found["A"].bootstrap_distribution
    assert counts.min() < 50 < counts.max()
    assert (counts + found["B"].bootstrap_distribution == 100).all()


@pytest.mark.parametrize("kind", ["int64", "str", "category"])
def test_a_cluster_drawn_twice_is_two_groups(kind):
    frame = PANDAS.astype({"user": kind})
    statistic = lambda d: (d.groupby("user").y.count().max(), d.y.mean())
    assert (run(frame, statistic, clusters="user").bootstrap_distribution[0] == 4).all()


def test_frames_in_contrasts():
    found = run(PANDAS, lambda d: d.y.std(), compare="arm", clusters="user")["B"]
    assert found.fused
    assert found.value == pytest.approx(PANDAS.groupby("arm").y.std().diff()["B"])


def test_gaps_count_only_in_the_columns_in_use():
    assert run(PANDAS, lambda d: d.y.mean(), nan_policy="omit").omitted_rows == 0
    assert run(PANDAS, lambda d: (d.y * d.gappy).mean(), nan_policy="omit").omitted_rows == 35
    with pytest.raises(ValueError, match="column 'gappy' has 35 NaN"):
        run(PANDAS, lambda d: d.gappy.mean())
    for frame, statistic in [
        (PANDAS, lambda d: d.dropna().y.mean()),
        (POLARS.fill_nan(None), lambda d: d.drop_nulls()["y"].mean()),
    ]:
        assert run(frame, statistic, nan_policy="omit").value == pytest.approx(statistic(frame))
    with pytest.raises(KeyError, match="why"):
        run(PANDAS, lambda d: d["why"].mean())


def test_arrow_tables_mappings_and_lazy_frames():
    def refuse(column):
        raise AssertionError("an unused column was read")

    lazy = POLARS.lazy().with_columns(bad=pl.col("x").map_batches(refuse, pl.Float64))
    table = pa.table(COLUMNS | {"arm": pa.array(COLUMNS["arm"]).dictionary_encode()})
    expected = run(COLUMNS, lambda y: y.mean(), compare="arm")["B"].confidence_interval
    for data, statistic in [
        (lazy, lambda y: y.mean()),
        (lazy, lambda d: d["y"].mean()),
        (table, lambda y: y.mean()),
        (table, lambda d: pc.mean(d["y"])),
        (table, lambda d: d["y"].mean()),
        (table, lambda y: y.dropna().mean()),
        (table, lambda d: d.select(pl.col("y").mean()).item()),
        (COLUMNS, lambda d: d["y"].mean()),
    ]:
        assert run(data, statistic, compare="arm")["B"].confidence_interval == pytest.approx(
            expected
        )


@pytest.mark.parametrize("function", [stats.spearmanr, stats.pearsonr, stats.kendalltau])
def test_a_scipy_result_gives_its_statistic(function):
    expected = function(COLUMNS["x"], COLUMNS["y"]).statistic
    assert run((PANDAS.x, PANDAS.y), function, paired=True).value == pytest.approx(expected)
    assert run(PANDAS, lambda x, y: function(x, y)).value == pytest.approx(expected)
