"""Data as users hold it gives the clean result, and bad data gives an error that says why."""

import math
import pickle
from dataclasses import FrozenInstanceError
from decimal import Decimal

import formulas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reshuffle as rs

X = np.array([120, 3, 77, 101, 15, 99, 120, 64, 8, 111, 90, 42, 120, 127, 55, 61], float)
Y = np.array([10, 30, 7, 111, 5, 19, 0, 64, 80, 11, 9, 2, 126, 27, 5, 16], float)
SEEDED = {"rng": 1, "n_resamples": 499}


def answers(x, y):
    """Numbers from every call, that don't depend on the data's units or origin."""
    tests = [
        *(rs.paired_test(x, y, name, **SEEDED) for name in formulas.SIGNS),
        *(rs.two_sample_test(x, y, name, **SEEDED) for name in formulas.TWO_SAMPLE),
        *(rs.k_sample_test(x, y, y, statistic=name, **SEEDED) for name in formulas.K_SAMPLE),
        *(rs.correlation_test(x, y, name, **SEEDED) for name in formulas.CORRELATION),
    ]
    boots = [rs.bootstrap((x, y), name, **SEEDED) for name in ("mean", "std", "median", "pearson")]
    jack = rs.jackknife((x, y))
    return [
        *(test.pvalue for test in tests),
        *(limit / boot.standard_error for boot in boots for limit in boot.confidence_interval),
        jack.estimate / jack.standard_error,
    ]


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def polars_series(x):
    return pytest.importorskip("polars").Series(x.astype(int))


DTYPES = ["i1", "u1", "i2", "u8", "f2", "f4", "g", ">f8", ">i4"]
FORMS = {
    "list": np.ndarray.tolist,
    "tuple": lambda x: tuple(map(int, x)),
    "decimals": lambda x: [Decimal(v) for v in x],
    "objects": lambda x: x.astype(object),
    **{name: lambda x, name=name: x.astype(name) for name in DTYPES},
    "read-only": read_only,
    "strided": lambda x: np.repeat(x, 3)[::3],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "masked, with nothing masked": np.ma.masked_invalid,
    **{
        f"pandas {name}": lambda x, name=name: pd.Series(x).astype(name)
        for name in ("float64", "Int64", "UInt8", "Float32", "double[pyarrow]", "category")
    },
    "arrow": pa.array,
    "polars": polars_series,
    "timestamps": lambda x: x + 1.7e9,
    "nanosecond timestamps": lambda x: x.astype(np.int64) + 1_700_000_000_123_456_789,
    "past int64": lambda x: x.astype(np.uint64) + np.uint64(2**63 - 50),
    "tiny units": lambda x: x * 1e-200,
    "huge units": lambda x: x * 1e200,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_same_numbers_give_the_same_result(form):
    assert_allclose(answers(form(X), form(Y)), answers(X, Y), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:The statistic is NaN on")
def test_ranges_bools_and_memmaps(tmp_path):
    assert_allclose(answers(range(16), Y), answers(np.arange(16.0), Y))
    assert_allclose(answers(X > 60, Y > 20), answers(1.0 * (X > 60), 1.0 * (Y > 20)))
    np.save(tmp_path / "x.npy", X)
    assert_allclose(answers(np.load(tmp_path / "x.npy", mmap_mode="r"), Y), answers(X, Y))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_is_one_sample_with_a_feature_per_column(library):
    frame = pd.DataFrame(
        {"a": pd.array(X, "Int64"), "b": pd.array(Y, "double[pyarrow]"), "c": X > 60}
    )
    frame.loc[2, "a"] = pd.NA
    frame = pytest.importorskip("polars").from_pandas(frame) if library == "polars" else frame
    expected = [np.delete(X, 2).mean(), Y.mean(), (X > 60).mean()]
    assert_allclose(rs.bootstrap(frame, nan_policy="omit").estimate, expected)
    with pytest.raises(ValueError, match="row 2 of column 'a'"):
        rs.bootstrap(frame)


@pytest.mark.parametrize(("dtype", "offset"), [("f2", 100), ("f4", 1e6)])
def test_data_that_uses_all_of_a_narrow_dtype_is_taken_as_it_is(dtype, offset):
    x, y = (np.random.default_rng(0).normal(size=(2, 200)) + np.c_[[0.2, 0]] + offset).astype(dtype)
    assert_allclose(answers(x, y), answers(x.astype(float), y.astype(float)), rtol=1e-6)


def test_differences_of_a_few_units_in_the_last_place_count():
    before = 1.7e9 + np.arange(12) + 0.5
    for name in ("t", "mean", "rank"):
        assert rs.paired_test(before + 1e-6, before, name).pvalue == 2 / 2**12
    assert rs.bootstrap(17 * 10**17 + np.arange(30), rng=1).standard_error == pytest.approx(
        1.58, 0.05
    )


def test_any_axis_may_hold_the_observations():
    x = np.random.default_rng(0).normal(size=(12, 2, 3))
    first = rs.one_sample_test(x, np.arange(3) + np.zeros((2, 1)), **SEEDED)
    assert first.null_distribution.shape == (499, 2, 3)
    assert first.pvalue[1, 2] == rs.one_sample_test(x[:, 1, 2], 2, **SEEDED).pvalue
    for axis in (1, -1):
        moved = rs.one_sample_test(np.moveaxis(x, 0, axis), [[0, 1, 2]] * 2, axis=axis, **SEEDED)
        assert_array_equal(moved.pvalue, first.pvalue)


def test_callables_get_reordered_data_in_its_own_dtype_and_negated_data_as_float():
    def dtypes(call):
        seen = set()
        call(lambda *samples: seen.update(x.dtype.name for x in samples) or 0.0)
        return seen

    x, y = X.astype(np.uint8), Y.astype(np.uint8)
    assert dtypes(lambda f: rs.two_sample_test(x, y, f, **SEEDED)) == {"uint8"}
    assert dtypes(lambda f: rs.correlation_test(x, Y > 9, f, **SEEDED)) == {"uint8", "bool"}
    assert dtypes(lambda f: rs.bootstrap((x, y), f, **SEEDED)) == {"uint8"}
    assert dtypes(lambda f: rs.paired_test(x, y, f, **SEEDED)) == {"float64"}
    assert dtypes(lambda f: rs.one_sample_test(x, statistic=f, **SEEDED)) == {"float64"}


@pytest.mark.parametrize("vectorized", [False, True])
def test_inputs_and_global_random_state_are_never_changed(vectorized):
    def vandal(*samples, axis=-1):
        value = sum(x.mean(axis) * weight for weight, x in enumerate(samples, 1))
        for x in samples:
            x[...] = 0
        return value

    x, y, state = X.copy(), Y.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    for call in (rs.two_sample_test, rs.paired_test, rs.correlation_test):
        call(x, y, vandal, n_resamples=99, vectorized=vectorized)
    options = {"method": "studentized", "n_resamples": 20, "vectorized": vectorized, "rng": 1}
    wrecked = rs.bootstrap((x, y), vandal, **options)
    kind = rs.bootstrap((x, y), lambda a, b, axis=-1: a.mean(axis) + 2 * b.mean(axis), **options)
    assert_allclose(wrecked.confidence_interval, kind.confidence_interval)
    assert_array_equal([x, y], [X, Y])
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


class TestMissing:
    @pytest.mark.parametrize(
        "gappy",
        [
            np.r_[X[:3], np.nan, X[3:]],
            [*X[:3], None, *X[3:]],
            np.ma.masked_equal(np.r_[X[:3], -1, X[3:]].astype(int), -1),
            pd.Series([*X[:3], pd.NA, *X[3:]], dtype="Int64"),
            pd.Series([*X[:3], pd.NA, *X[3:]], dtype=object),
        ],
    )
    def test_refused_by_default_and_omitted_on_request(self, gappy):
        with pytest.raises(ValueError, match=r"`y` has 1 missing.*position 3.*nan_policy"):
            rs.two_sample_test(Y, gappy)
        omitted = rs.two_sample_test(Y, gappy, nan_policy="omit", **SEEDED)
        assert omitted.pvalue == rs.two_sample_test(Y, X, **SEEDED).pvalue

    @pytest.mark.parametrize(
        ("call", "paired"),
        [
            (lambda x, y, **o: rs.paired_test(x, y, **SEEDED, **o).pvalue, True),
            (lambda x, y, **o: rs.correlation_test(x, y, **SEEDED, **o).pvalue, True),
            (lambda x, y, **o: rs.two_sample_test(x, y, "rank", **SEEDED, **o).pvalue, False),
            (lambda x, y, **o: rs.bootstrap((x, y), **SEEDED, **o).standard_error, False),
            (lambda x, y, **o: rs.jackknife((x, y), "slope", **o).bias, True),
        ],
    )
    def test_omitted_feature_by_feature_and_pairs_together(self, call, paired, place):
        x, y = np.random.default_rng(0).normal(size=(2, 9, 5))
        x[0, 1] = x[4, 2] = y[3, 2] = y[:2, 3] = x[8, 4] = np.nan
        wide = place.get(call(place.put(x), place.put(y), nan_policy="omit"))
        for at, (a, b) in enumerate(zip(x.T, y.T, strict=True)):
            gaps = [np.isnan(a + b)] * 2 if paired else [np.isnan(a), np.isnan(b)]
            assert wide[at] == pytest.approx(
                place.get(call(place.put(a[~gaps[0]]), place.put(b[~gaps[1]])))
            )

    def test_an_empty_feature_is_nan_and_leaves_the_others_alone(self):
        x = np.c_[X, X * np.nan]
        with pytest.warns(rs.ResamplingWarning, match="1 feature"):
            result = rs.two_sample_test(x, Y, formulas.welch_t, nan_policy="omit", **SEEDED)
        assert_array_equal(result.pvalue, [rs.two_sample_test(X, Y, **SEEDED).pvalue, np.nan])
        with pytest.raises(ValueError, match="once missing values are left out"):
            rs.one_sample_test([1, np.nan, np.nan], nan_policy="omit")

    def test_propagated_to_callables_only(self):
        x = np.r_[X, np.nan]
        assert rs.bootstrap(x, np.nanmean, nan_policy="propagate").estimate == X.mean()
        with pytest.raises(ValueError, match="NaN on data with missing"):
            rs.bootstrap(x, nan_policy="propagate")


SHIFTED = pd.Series(Y, index=range(1, 17))
FRAME = pd.DataFrame({"a": X, "b": Y})
REFUSALS = {
    r"`y` has an infinite value at position 1": lambda: rs.two_sample_test(X, [1, np.inf]),
    r"`x` must hold real numbers, but holds text": lambda: rs.one_sample_test(["1", "2"]),
    r"`x` must hold numbers, but holds text": lambda: rs.one_sample_test(pd.Series(["1", "2"])),
    r"Column 'id' of `data`.*text": lambda: rs.bootstrap(FRAME.assign(id="a")),
    r"complex": lambda: rs.bootstrap(X + 1j),
    r"dates": lambda: rs.bootstrap(pd.date_range("2020", periods=4)),
    r"features of `x` and `popmean`": lambda: rs.one_sample_test(
        FRAME, pd.Series({"b": 1, "a": 0})
    ),
    r"Every term must be finite": lambda: rs.bootstrap(Y, rs.from_means(np.log, np.exp)),
    r"`x` has 1 missing": lambda: rs.one_sample_test(
        [np.ma.masked_equal([1, x], 0) for x in range(3)]
    ),
    r"`x` is a generator": lambda: rs.one_sample_test(v for v in X),
    r"`x` has rows of different lengths": lambda: rs.one_sample_test([[1, 2], [3]]),
    r"`x` has 0 observation": lambda: rs.one_sample_test([]),
    r"`samples\[2\]` has 1 observation": lambda: rs.k_sample_test(X, Y, [1]),
    r"`data` is empty": lambda: rs.bootstrap(()),
    r"`data` is a single number": lambda: rs.jackknife(3),
    r"no features": lambda: rs.one_sample_test(np.ones((5, 0))),
    r"same length.*\(16,\).*\(15,\)": lambda: rs.paired_test(X, Y[1:]),
    r"features of.*don't match": lambda: rs.two_sample_test(np.ones((4, 2)), np.ones((4, 3))),
    r"`x` and `y`.*indexes differ": lambda: rs.correlation_test(pd.Series(X), SHIFTED),
    r"`data\[1\]`.*indexes differ": lambda: rs.bootstrap((pd.Series(X), SHIFTED), "ratio"),
    r"different columns": lambda: rs.two_sample_test(FRAME, FRAME[["b", "a"]]),
    r"\(data,\).*tuple\(data\)": lambda: rs.bootstrap(np.ones((3, 4))),
    r"2 paired columns": lambda: rs.bootstrap(X, "pearson"),
    r"one sample, or two": lambda: rs.bootstrap((X, X, X)),
    r"at least two samples": lambda: rs.k_sample_test([X, Y]),
    r"NaN on the data\.": lambda: rs.two_sample_test(X, Y, lambda x, y: math.nan),
    r"NaN on the data at \(1,\)": lambda: rs.bootstrap((np.c_[X, 0 * X], Y), "pearson"),
    r"must return a real number": lambda: rs.bootstrap(X, lambda x: None),
    r"vectorized=False": lambda: rs.bootstrap(X, lambda x, axis: x.mean()),
    r"`statistic` must be one of 'auto'": lambda: rs.two_sample_test(X, Y, "f"),
    r"`axis` is 1": lambda: rs.one_sample_test(X, axis=1),
    r"`popmean` must be finite": lambda: rs.one_sample_test(X, np.nan),
    r"`popmean` must be one number": lambda: rs.one_sample_test(X, Y),
    r"`n_resamples` must be an integer": lambda: rs.one_sample_test(X, n_resamples=0.5),
    r"`confidence_level`": lambda: rs.bootstrap(X, confidence_level=95),
    r"`rng`": lambda: rs.bootstrap(X, rng="seed"),
    r"`q` must be": lambda: rs.quantile(95),
    r"`dtype`": lambda: rs.bootstrap(X, dtype=np.int32),
    r"unexpected keyword argument 'n_permutations'": lambda: rs.one_sample_test(
        X, n_permutations=9
    ),
    r"about 10\^40 arrangements.*100,000,000,000": lambda: rs.one_sample_test(
        range(133), n_resamples=np.inf
    ),
    r"10,000,000,000,000, past the limit": lambda: rs.correlation_test(X, Y, n_resamples=1e13),
    r"past the limit of 33,554,432": lambda: rs.bootstrap(X, n_resamples=10**13),
    r"index matrix.*past the limit": lambda: rs.permutation_indices(10**6, 10**6),
    r"deletions.*past the limit": lambda: rs.jackknife(np.ones(10**6), np.ptp),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_bad_input_is_refused_with_its_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


class TestConstants:
    def test_p_is_one_and_other_features_are_untouched(self):
        wide = answers_by_feature(np.c_[X, 0 * X + 0.1], np.c_[Y, 0 * Y + 0.1])
        assert_array_equal(wide[:, 0], answers_by_feature(X, Y))
        assert_array_equal(wide[:, 1], 1)

    @pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal", "studentized"])
    @pytest.mark.parametrize("statistic", ["mean", "median", "std", "sharpe", np.max])
    def test_the_interval_is_a_point(self, statistic, method):
        result = rs.bootstrap([0.1] * 7, statistic, method=method, n_resamples=50)
        assert result.confidence_interval == (result.estimate, result.estimate)
        assert result.standard_error == result.bias == 0

    def test_a_difference_with_no_variance_is_infinite(self):
        for name in ("welch", "t"):
            result = rs.two_sample_test([0.1] * 3, [0.7] * 4, name, alternative="less")
            assert (result.statistic, result.pvalue) == (-np.inf, pytest.approx(1 / 35))
            assert result.null_distribution[0] == -np.inf
        assert rs.k_sample_test([1, 1], [2, 2], [1, 5]).statistic == np.inf

    def test_welchs_f_takes_its_limit(self):
        nearly = formulas.K_SAMPLE["welch"](3 + 1e-7 * np.arange(3), X, Y)
        assert rs.k_sample_test([3, 3, 3], X, Y, statistic="welch").statistic == pytest.approx(
            nearly, rel=1e-6
        )


def answers_by_feature(x, y):
    calls = {
        rs.paired_test: formulas.SIGNS,
        rs.two_sample_test: formulas.TWO_SAMPLE,
        rs.k_sample_test: formulas.K_SAMPLE,
        rs.correlation_test: formulas.CORRELATION,
    }
    return np.array(
        [call(x, y, statistic=name, **SEEDED).pvalue for call in calls for name in calls[call]]
    )


def test_undefined_resamples_are_hits_in_a_test_and_left_out_of_a_bootstrap():
    def first_if_small(x, y=None):
        return x[0] if x[0] < 3 else np.nan

    result = rs.correlation_test(
        [1, 2, 3, 4], [1, 2, 3, 4], lambda x, y: -first_if_small(y), alternative="greater"
    )
    assert result.pvalue == 3 / 4
    with pytest.warns(rs.ResamplingWarning) as caught:
        boot = rs.bootstrap([1, 2, 3, 4], first_if_small, rng=1, method="percentile")
    assert f"NaN on {np.isnan(boot.bootstrap_distribution).sum()} of 9999" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert boot.confidence_interval == (1, 2)
    assert boot.standard_error == pytest.approx(np.nanstd(boot.bootstrap_distribution, ddof=1))


@pytest.mark.parametrize("call", [rs.one_sample_test, rs.bootstrap])
def test_results_are_frozen_pickle_and_repeat_from_their_seed(call):
    field = "null_distribution" if call is rs.one_sample_test else "bootstrap_distribution"
    for rng in (None, np.random.default_rng(1), np.random.RandomState(1), 2**100):
        result = pickle.loads(pickle.dumps(call(X, rng=rng)))
        assert_array_equal(getattr(call(X, rng=result.seed), field), getattr(result, field))
    with pytest.raises(FrozenInstanceError):
        result.estimate = 0


def test_single_columns_name_the_result_only_if_they_agree():
    a, b = FRAME[["a"]], FRAME[["b"]]
    assert list(rs.two_sample_test(a, a + 1).to_frame().index) == ["a"]
    differing = rs.two_sample_test(a, b, rng=1)
    assert list(differing.to_frame().index) == [0]
    assert differing.pvalue == rs.two_sample_test(FRAME.a, FRAME.b, rng=1).pvalue
