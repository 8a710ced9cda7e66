"""The forms that data come in, and bad ones."""

import decimal

import numpy as np
import pytest
from support import untraceable

import mcxp
from mcxp._backends import choose

X = np.random.default_rng(0).integers(1, 200, 24) / 4  # exact even in half precision
Y = X[::-1] + np.arange(24)
USERS = np.arange(24) // 3


def ends(*args, **options):
    return mcxp.bootstrap(*args, **{"n_resamples": 199, "rng": 1} | options).confidence_interval


def ratio(clicks, views):
    return clicks.sum() / views.sum()


def test_sequences():
    decimals = [decimal.Decimal(x) for x in X]
    for data in (
        list(X),
        tuple(X),
        (X,),
        [list(X)],
        X.astype(np.float16),
        X.astype(object),
        decimals,
        np.ma.array(X),
    ):
        assert ends(data) == ends(X)
    assert ends(range(9)) == ends(np.arange(9.0))


def test_data_choose_the_backend(backend):
    device = choose(backend)[0]
    result = mcxp.bootstrap(device.asarray(X), n_resamples=199, rng=1)
    np.testing.assert_allclose(result.confidence_interval, ends(X))
    if device.xp is not np:
        assert result.backend == device.name
    assert mcxp.bootstrap(device.asarray(X), backend="numpy").backend == "numpy"


def test_pytorch():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        tensor = torch.tensor(X, dtype=dtype, requires_grad=True)
        assert ends(tensor, clusters=torch.tensor(USERS)) == ends(X, clusters=USERS)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(library):
    module = pytest.importorskip(library)
    frame = module.DataFrame(
        {"views": Y, "note": [None, "x"] * 12, "clicks": X, "user": [f"u{k}" for k in USERS]}
    )
    expected = ends((X, Y), ratio, paired=True, clusters=USERS)
    assert ends(frame, ratio, clusters="user") == expected
    assert (
        ends((frame["clicks"], frame["views"]), ratio, paired=True, clusters=frame["user"])
        == expected
    )
    assert ends(frame[["clicks", "user"]], clusters="user") == ends(X, clusters=USERS)
    np.testing.assert_array_equal(ends(frame[["clicks", "views"]]), ends(np.column_stack([X, Y])))
    gappy = module.Series([1, None, 4, 9], dtype="Int64" if library == "pandas" else module.Int64)
    with pytest.raises(ValueError, match="1 NaN or missing"):
        ends(gappy)
    assert ends(gappy, nan_policy="omit") == ends([1, 4, 9])


def test_pandas_goes_by_position():
    pandas = pytest.importorskip("pandas")
    shuffled = pandas.Series(X, index=np.arange(24)[::-1])
    assert ends((shuffled, pandas.Series(Y)), ratio, paired=True) == ends(
        (X, Y), ratio, paired=True
    )


def test_unpaired_samples_take_labels_each():
    lift = lambda a, b: b.mean() - a.mean()
    both = mcxp.bootstrap((X, Y), lift, paired=False, clusters=(USERS, None), rng=1).standard_error
    each = mcxp.bootstrap(X, clusters=USERS, rng=2).standard_error, Y.std() / np.sqrt(24)
    assert both == pytest.approx(np.hypot(*each), rel=0.05)


@pytest.mark.parametrize("gap", [np.nan, None, np.inf])
def test_gaps(gap):
    with pytest.raises(ValueError, match=r"has 1 .* row 2.*nan_policy='omit'"):
        ends([1, 2, gap, 4])
    assert ends([1, 2, gap, 4], nan_policy="omit") == ends([1, 2, 4])
    pairs = [1, 2, gap, 4], [5, 6, 7, 9]
    assert ends(pairs, ratio, paired=True, nan_policy="omit") == ends(
        ([1, 2, 4], [5, 6, 9]), ratio, paired=True
    )


def test_masked_values_and_missing_labels():
    masked = np.ma.array(X, mask=np.arange(24) < 2)
    labels = [None, np.nan, *map(str, USERS[2:])]
    for data, options in ((masked, {"clusters": USERS}), (X, {"clusters": labels})):
        with pytest.raises(ValueError, match="2 NaN or missing"):
            ends(data, **options)
        assert ends(data, nan_policy="omit", **options) == ends(X[2:], clusters=USERS[2:])


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable])
def test_replicates_that_are_not_finite(wrap):
    data, statistic = ([1, 0, 0, 2, 0], [3, 0, 0, 1, 0]), wrap(ratio)
    with pytest.raises(ValueError, match=r"NaN or infinite on resample.*strata="):
        ends(data, statistic, paired=True)
    result = mcxp.bootstrap(data, statistic, paired=True, nan_policy="omit", rng=1)
    assert (
        result.n_resamples
        == len(result.bootstrap_distribution)
        == pytest.approx(9999 * (1 - 0.6**5), abs=125)
    )


def test_the_users_data_are_never_changed():
    def destructive(x):
        x.sort()
        x[0] = x[1]
        return x[3]

    def in_place(x):
        x -= 1
        return x.mean()

    for statistic in (destructive, in_place, lambda x: np.median(x, overwrite_input=True)):
        data = X.copy()
        ends(data, statistic)
        np.testing.assert_array_equal(data, X)
    assert ends(X, in_place) == pytest.approx(np.subtract(ends(X), 1))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([],), {}, "empty"),
        (([1.0],), {}, "1 usable row"),
        ((3.0,), {}, "single value"),
        ((iter([1.0, 2.0]),), {}, "is an iterator; give an array or list"),
        ((["1", "2"],), {}, "text"),
        (([1, "n/a", 3],), {}, "'n/a' in row 1"),
        (({"clicks": X, "views": ["a"] * 24}, ratio), {}, "text"),
        ((X * 1j,), {}, "real numbers"),
        (((X, Y), ratio), {}, "paired=True"),
        (((X, Y[1:]), ratio), {"paired": True}, r"equal lengths.*24, 23"),
        (({"a": X, "b": Y}, ratio), {}, "columns are"),
        ((X,), {"confidence_level": 95}, "0.95"),
        ((X,), {"method": "abc"}, "percentile"),
        ((X,), {"n_resamples": 10**12}, "GB"),
        ((X,), {"n_resamples": 1}, "at least 2"),
        ((X,), {"axis": 1}, "axis=1"),
        ((X, "mean"), {}, "np.median"),
        ((X,), {"strata": [1, 2]}, "24 rows"),
        ((X,), {"strata": "arm"}, "no columns"),
        (({"x": X},), {"strata": "arm"}, r"\['x'\]"),
        ((X,), {"strata": np.arange(24)}, "coarser"),
        ((X,), {"clusters": np.zeros(24)}, "2 clusters"),
        ((X,), {"clusters": USERS, "strata": np.arange(24) % 2}, "several strata"),
        (((X, Y), ratio), {"paired": False, "clusters": USERS}, "tuple"),
        ((X,), {"block_length": 24}, "below"),
        ((X,), {"block_length": 2, "clusters": USERS}, "combined"),
        ((X, lambda x, axis: x.mean(axis=0)), {}, "shape"),
        ((X, lambda x, axis: np.asarray(x).mean()), {}, "shape"),
        ((np.column_stack([X, Y]), lambda x: x.mean(axis=1)), {}, "shape"),
        ((X, np.unique), {"vectorized": False}, "shape"),
        ((X, lambda x: None), {}, "returned None"),
        ((X, lambda x: np.log(-x.mean())), {}, "nan"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mcxp.bootstrap(*arguments, **options)


def test_a_statistic_that_names_no_column_is_told_what_it_gets():
    with pytest.raises(IndexError) as caught:
        mcxp.bootstrap({"x": [1, 2, 4], "y": [3, 1, 2]}, lambda table: table[:, 2].mean())
    assert "as one array" in caught.value.__notes__[0]
