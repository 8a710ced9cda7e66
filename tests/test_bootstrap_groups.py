"""Groups, contrasts between arms, and p-values."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import untraceable

import mcxp
from mcxp._bootstrap.intervals import ALTERNATIVES, METHODS


def visits(rows=1800, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.integers(rows // 6, size=rows)
    return pd.DataFrame(
        {
            "user": user,
            "country": np.array(["us", "DE"])[user % 2],
            "arm": np.array(["C", "A", "B"])[user % 3],
            "page": rng.choice(["old", "new"], rows),
            "spend": 5 + rng.normal(size=rows) + 2 * rng.normal(size=rows)[user] + user % 3,
        }
    )


VISITS = visits()


def mean(spend):
    return spend.mean()


def run(statistic=mean, data=VISITS, **options):
    return mcxp.bootstrap(data, statistic, **{"n_resamples": 999, "rng": 1} | options)


def influence(frame, rows):
    """What each user adds to the mean of some rows."""
    spend = frame.spend[rows]
    return ((spend - spend.mean()) / len(spend)).groupby(frame.user).sum()


def test_groups_are_bootstrapped_apart(backend):
    found = run(by="country", backend=backend)
    assert list(found) == ["DE", "us"]
    for label, spend in VISITS.groupby("country").spend:
        assert found[label].value == pytest.approx(spend.mean())
        assert found[label].standard_error == pytest.approx(spend.sem(), rel=0.1)
        assert (found[label].n_rows, found[label].seed) == (len(spend), 1)
    twice = run(np.mean, np.tile(np.arange(200.0), 2), by=np.repeat([0, 1], 200))
    assert abs(np.corrcoef([x.bootstrap_distribution for x in twice.values()])[0, 1]) < 0.13


@pytest.mark.parametrize("statistic", [mean, lambda spend: np.asarray(spend).mean()])
@pytest.mark.parametrize(("compare", "baseline"), [("arm", "A"), ("page", "new")])
def test_contrasts_have_the_cluster_robust_error(statistic, compare, baseline):
    found = run(statistic, by="country", compare=compare, clusters="user")
    assert len(found) == 2 * (VISITS[compare].nunique() - 1)
    for (country, arm), result in found.items():
        part = VISITS[VISITS.country == country]
        own, base = part[compare] == arm, part[compare] == baseline
        assert result.value == pytest.approx(part.spend[own].mean() - part.spend[base].mean())
        terms = influence(part, own).sub(influence(part, base), fill_value=0)
        assert result.standard_error == pytest.approx(np.sqrt((terms**2).sum()), rel=0.1)
        assert result.fused == (statistic is mean)
        assert result.n_rows == (own | base).sum()


@pytest.mark.parametrize("statistic", [np.median, untraceable(np.median), np.std])
@pytest.mark.parametrize("compare", ["arm", "page"])
def test_relative_contrasts_of_arrays(backend, statistic, compare):
    labels, spend = VISITS[compare].to_numpy(), VISITS.spend.to_numpy()
    found = run(
        statistic, spend, compare=labels, baseline=labels[0], relative=True,
        clusters=VISITS.user, n_resamples=20, method="percentile", backend=backend,
    )  # fmt: skip
    assert set(found) == set(labels) - {labels[0]}
    for arm, result in found.items():
        ratio = statistic(spend[labels == arm]) / statistic(spend[labels == labels[0]])
        assert result.value == pytest.approx(ratio - 1)


def test_many_arms_and_unsigned_values():
    values, arms = np.arange(400, 0, -1, dtype=np.uint16), np.arange(400) // 20
    found = run(lambda x: (x.max(), x.sum()), values, compare=arms, n_resamples=20, method="basic")
    assert {k: x.value.tolist() for k, x in found.items()} == {
        k: [-20 * k, -400 * k] for k in range(1, 20)
    }


def test_records_and_table_have_a_column_for_each_key():
    found = run(
        lambda spend: {"mean": spend.mean(), "sd": spend.std()}, by="country", compare="arm"
    )
    records = pd.DataFrame(found.to_records()).set_index(["country", "arm", "output"])
    assert len(records) == 8
    assert records.value["us", "C", "sd"] == found["us", "C"]["sd"].value
    *lines, caption = repr(found).splitlines()
    assert lines[0].split()[:4] == ["country", "arm", "output", "value"]
    assert len(lines) == 9
    assert len(set(map(len, lines))) == 1
    assert "arm - 'A'" in caption
    assert json.loads(json.dumps(found.to_dict()))["DE, B"]["mean"]["seed"] == 1
    clash = run(data=VISITS.rename(columns={"arm": "value"}), by="value").to_records()[0]
    assert (clash["value_"], type(clash["value"])) == ("A", float)


def test_several_columns_stand_for_their_combinations():
    joined = VISITS.assign(cell=VISITS.country + VISITS.arm, local=VISITS.user // 2)
    expected = run(data=joined, strata="cell", clusters="user").confidence_interval
    for strata, clusters in [
        (["country", "arm"], ("country", "local")),
        (joined[["country", "arm"]], [joined.country, joined.local]),
        (joined[["country", "arm"]].to_numpy(), "user"),
    ]:
        assert run(data=joined, strata=strata, clusters=clusters).confidence_interval == expected
    assert list(run(by=["country", "page"], compare="arm"))[:2] == [
        ("DE", "new", "B"),
        ("DE", "new", "C"),
    ]


def test_the_baseline_is_first_in_the_labels_own_order():
    ordered = VISITS.astype({"arm": pd.CategoricalDtype(["X", "C", "B", "A"])})
    assert list(run(data=ordered, compare="arm")) == ["B", "A"]
    assert list(run(compare=VISITS.arm.map({"A": 10, "B": 9, "C": 100}))) == [10, 100]


def test_each_group_counts_its_own_gaps():
    gaps = VISITS.copy()
    gaps.loc[gaps.index[gaps.country == "DE"][:3], "spend"] = np.nan
    gaps.loc[gaps.index[gaps.country == "us"][:2], "country"] = None
    found = run(data=gaps, by="country", nan_policy="omit")
    assert [x.omitted_rows for x in found.values()] == [3, 0]
    assert "1,795 rows (5 dropped)" in repr(found)


def test_ctrl_c_keeps_the_groups_that_are_done():
    def statistic(x):
        if np.asarray(x).min() >= 200:
            raise KeyboardInterrupt
        return x.mean()

    with pytest.raises(mcxp.Interrupted) as stop:
        run(statistic, np.arange(400.0), by=np.arange(400) // 200, n_resamples=20)
    assert {k: x.value for k, x in stop.value.result.items()} == {0: 99.5}


def test_groups_that_are_too_small_are_named_and_left_out():
    extra = pd.DataFrame({"country": [*"FFFG"], "arm": [*"BBCA"], "spend": [1, 2, 3, 4]})
    with pytest.warns(mcxp.DegenerateDataWarning, match="arm 'A' of group 'F' has 0 values"):
        found = run(data=pd.concat([VISITS, extra]), by="country", compare="arm")
    assert {country for country, _ in found} == {"DE", "us"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "arm", "baseline": "Z"}, r"baseline='Z' is not an arm.*\['A', 'B', 'C'\]"),
        ({"relative": True}, "relative needs the arms' labels"),
        ({"by": "land"}, "by='land' is not a column"),
        ({"strata": ["arm", "land"]}, "strata='land' is not a column"),
        ({"compare": np.ones(1800)}, "needs at least 2 labels"),
        ({"by": "country", "clusters": "country"}, "group 'DE' has 1 cluster"),
        ({"by": "country", "strata": "spend"}, "in the group 'DE', every stratum"),
    ],
)
def test_bad_groups(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_contrasts_of_small_arms_cover_as_welchs_intervals_do():
    rng, groups = np.random.default_rng(0), 200
    arm = np.tile(np.repeat([0, 1], [8, 14]), groups)
    values = rng.normal(size=arm.size) * (2 - arm)
    found = run(np.mean, values, by=np.arange(arm.size) // 22, compare=arm, n_resamples=299)
    covered = np.mean(
        [x.confidence_interval.low < 0 < x.confidence_interval.high for x in found.values()]
    )
    welch = stats.ttest_ind(*np.hsplit(values.reshape(-1, 22), [8]), axis=1, equal_var=False)
    # On the same data the two disagree about once in 50.
    assert covered == pytest.approx((welch.pvalue > 0.05).mean(), abs=3 * np.sqrt(0.02 / groups))


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_pvalues_agree_with_the_intervals(alternative):
    x = np.random.default_rng(0).lognormal(size=(30, 2))
    result = run(np.mean, x, method="studentized", alternative=alternative)
    for method in METHODS:
        for level in (0.3, 0.95):
            low, high = result.interval(level, method=method)
            end = high if alternative == "less" else low
            assert result.pvalue(end, method=method) == pytest.approx([1 - level] * 2, rel=1e-6)
    far = {"two-sided": 0.001, "less": 0.001, "greater": 1.0}[alternative]
    assert result.pvalue(1e6).tolist() == [far, far]
    with pytest.raises(ValueError, match="null='x' must be a number"):
        result.pvalue("x")


def test_few_observations_cannot_show_a_tiny_pvalue():
    """The least are those of the sign test and of the rank-sum test."""
    assert run(np.mean, [0.1, 0.2, 3, 0.4, 2.5, 1, 2]).pvalue() == 2 / 2**7
    apart = run(np.mean, [1, 2, 4, 5, 21, 22, 24, 25], compare=np.arange(8) // 4)[1]
    assert apart.pvalue() == pytest.approx(2 / 70)
    with pytest.warns(mcxp.DegenerateDataWarning, match="so few observations"):
        assert run(np.mean, [0.1, 0.2, 3, 0.4, 2.5]).pvalue() == pytest.approx(0.05, rel=1e-5)


def test_pvalues_of_ties_agree_too():
    result = run(np.median, np.random.default_rng(0).poisson(2, 40))
    low, high = result.confidence_interval
    for null in np.arange(0, 5, 0.5):
        assert (result.pvalue(null) < 0.05) == (not low <= null <= high)
