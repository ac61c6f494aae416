"""Inputs on which two features once met badly, with their right answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

NOISE = np.random.default_rng(0).normal(size=(40, 3))
CLUSTER = np.repeat(range(10), 4)


def test_clusters_with_equal_totals_have_no_difference_in_means(place):
    rng, cluster = np.random.default_rng(0), np.repeat(range(12), 5)
    values = np.broadcast_to([[0.1], [0.7], [0.3], [1.9], [2.3]], (12, 5, 60))
    y = rng.permuted(values, axis=1).reshape(60, -1)
    result = rs.two_sample_test(
        place.put(y[:25]), place.put(y[25:]), "mean", clusters=(cluster[:25], cluster[25:])
    )
    assert_array_equal(place.get(result.pvalue), 1)


def test_an_outlier_leaves_the_other_clusters_their_order(place):
    y, cluster = np.array([10**12, 3, 8, 1, 7, 7, 2, 5, 0, 4, 6, 1, 3, 2, 9, 0]), CLUSTER[:32:2]
    totals = y.reshape(8, 2).sum(axis=1)
    sums = np.array([*map(sum, itertools.combinations(totals.tolist(), 4))])
    result = rs.two_sample_test(
        place.put(y[:8]), place.put(y[8:]), "mean", clusters=(cluster[:8], cluster[8:]),
        alternative="greater",
    )  # fmt: skip
    assert_allclose(float(result.pvalue), np.mean(sums >= sums[0]))


@pytest.mark.parametrize("groups", [3, 8])
def test_an_outlier_does_not_make_walds_statistic_infinite(groups, place):
    """Its group's t is 1, and rounding hides the rest, as it does in the resamples."""
    y = np.random.default_rng(1).normal(size=(40, 40))
    np.fill_diagonal(y, 1e12)
    result = rs.regression_test(
        place.put(y), (np.arange(40) % groups).astype(str), n_resamples=19, rng=1
    )
    statistic, known = place.get(result.statistic), rs.regression_test(
        np.where(y > 1e11, 1e4, y), (np.arange(40) % groups).astype(str), n_resamples=1
    )  # fmt: skip
    assert (statistic > 0.99).all()
    assert (statistic < known.statistic + 0.01).all()


@pytest.mark.parametrize("columns", [2, 9])
def test_each_predictors_simultaneous_interval_passes_the_guard(columns):
    rng, first = np.random.default_rng(13), np.arange(40) < 10
    y = (rng.lognormal(size=(40, 12)) - np.exp(0.5)) * (1 + 3 * first[:, None])
    keywords = {"adjust": "single-step", "confidence_level": 0.9, "n_resamples": 99, "rng": 1}
    # Multiples of one column are one test, so the family is that column's alone.
    scales = np.arange(1.0, columns + 1)
    result = rs.regression_test(y, np.outer(first, scales), each=True, **keywords)
    alone = rs.regression_test(y, first, **keywords)
    assert result.about.guard
    for found, expected in zip(result.confidence_interval, alone.confidence_interval, strict=True):
        assert_allclose(found, expected / scales[:, None], rtol=1e-3)


def test_a_resample_of_clusters_may_lack_a_group(place):
    y, treated = NOISE[:, 0], (CLUSTER < 3) & (np.arange(40) % 2 == 0)
    keywords = {"groups": treated, "clusters": CLUSTER, "n_resamples": 199, "rng": 1}
    with pytest.warns(rs.ResamplingWarning, match="NaN on"):
        found, expected = (
            rs.compare(x, statistic, method="percentile", **keywords)
            for x, statistic in [
                (place.put(y), "median"),
                (y, lambda x: np.median(x) if len(x) else np.nan),
            ]
        )
    assert_allclose(place.get(found.bootstrap_distribution), expected.bootstrap_distribution)


def test_an_interval_of_a_few_clusters_spans_all_that_is_accepted():
    x = np.array([-1.128, -5.081, -1.867, -1.528, -0.283, -0.708, 120.616, 49.361])
    keywords = {"alternative": "greater", "clusters": [3, 1, 3, 3, 3, 0, 2, 3]}
    low = rs.paired_test(x, 0 * x, confidence_level=0.9, **keywords).confidence_interval.low
    effects = np.arange(-100.0, 20)
    accepted = rs.paired_test(x[:, None] - effects, 0 * x, **keywords).pvalue > 0.1
    assert (np.diff(accepted).sum(), np.ceil(low)) == (3, effects[accepted].min())


def test_masks_in_a_list_of_rows_are_missing_values():
    x = np.ma.masked_greater(NOISE[:, 1:], 1.2)
    rows, kept = [row if row.mask.any() else row.data for row in x], ~x.mask.any(axis=1)
    assert not np.ma.isMaskedArray(rows[0])
    keywords = {"nan_policy": "omit", "n_resamples": 9}
    expected = rs.regression_test(NOISE[kept, 0], NOISE[kept, 1:], **keywords).estimate
    assert_allclose(rs.regression_test(NOISE[:, 0], rows, **keywords).estimate, expected)
    assert_allclose(rs.one_sample_test(rows, **keywords).estimate, x.mean(axis=0))


def _flat_with_a_gap():
    frame = pd.DataFrame(NOISE, columns=[*"abc"]).assign(c=0.0)
    frame.loc[0, "c"] = np.nan
    return frame


LINKS = np.ma.masked_equal([[0, 1, 9], [1, 0, 1], [9, 1, 0]], 9)
REFUSALS = {
    "`adjacency` has masked": lambda: rs.one_sample_test(NOISE, adjust="tfce", adjacency=LINKS),
    r"`adjacency\[0\]` has masked": lambda: rs.one_sample_test(
        NOISE, adjust="tfce", adjacency=([*LINKS],)
    ),
    "`mask` has masked": lambda: rs.grid_adjacency(LINKS > 0),
    "`lags` has masked": lambda: rs.autocorrelation_test(NOISE, np.ma.masked_equal([1, 2], 2)),
    r"NaN on the data at \(2,\), in column 'c'": lambda: rs.bootstrap(
        (CLUSTER, _flat_with_a_gap()), "pearson", nan_policy="omit"
    ),
    r"baseline's value is 0 at \(2,\), in column 'c'": lambda: rs.compare(
        _flat_with_a_gap(), groups=CLUSTER < 5, relative=True, nan_policy="omit", n_resamples=9
    ),
    r"baseline's value is 0 at \(1,\)": lambda: rs.compare(
        (np.c_[CLUSTER, CLUSTER > 4],), lambda x, axis: x.max(axis), groups=CLUSTER > 4,
        relative=True,
    ),
    "one cluster.*column 'rare' of `x`": lambda: rs.regression_test(
        NOISE, pd.DataFrame({"age": NOISE[:, 0] ** 2, "rare": CLUSTER == 0}), each=True,
        clusters=CLUSTER,
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()


def test_a_lost_feature_names_the_predictor_that_lost_it():
    y, x = NOISE.copy(), pd.DataFrame({"age": NOISE[:, 0] ** 2, "rare": CLUSTER < 2})
    y[:4, 1] = np.nan
    with pytest.warns(rs.ResamplingWarning, match="column 'rare' of `x`"):
        result = rs.regression_test(y, x, each=True, clusters=CLUSTER, nan_policy="omit")
    assert_array_equal(np.isnan(result.pvalue), [[False, True, False]] * 2)


@pytest.mark.parametrize("outliers", [[1e7], [1234567.8], [1e7, 1.2e7]], ids=str)
def test_outliers_in_float32_leave_the_other_values_their_ties(outliers, place):
    tenths = (10 * NOISE[:12, 0] + 15 * (np.arange(12) < 5)).round()
    tenths[: len(outliers)] = np.multiply(outliers, 10).round()
    y, sums = (tenths / 10).astype("f4"), np.sum([*itertools.combinations(tenths, 5)], axis=1)
    flips = np.array([*itertools.product([1, -1], repeat=12)]) @ tenths
    two = rs.two_sample_test(place.put(y[:5]), place.put(y[5:]), "t", alternative="greater")
    one = rs.one_sample_test(place.put(y), statistic="mean", alternative="greater")
    for result, null in (two, sums), (one, flips):
        assert_allclose(float(result.pvalue), np.mean(null >= null[0]))


@pytest.mark.parametrize(("dtype", "huge"), [("f4", 1e8), ("f8", 1e20)])
@pytest.mark.parametrize(
    ("statistic", "shares"), [("mean", (1, 1)), *(("median", x) for x in [(1, 1), (0, 1), (2, 1)])]
)
def test_a_huge_pair_leaves_the_other_pairs_their_differences(
    statistic, shares, dtype, huge, place
):
    tenths = (10 * NOISE[:12, :2] + [12, 0]).round()
    tenths[0] = np.multiply(shares, 10 * huge)
    x, y = map(place.put, (tenths / 10).astype(dtype).T)
    flipped = np.array([*itertools.product([1, -1], repeat=12)]) * (tenths[:, 0] - tenths[:, 1])
    null = getattr(np, statistic)(flipped, axis=1)
    result = rs.paired_test(x, y, statistic=statistic, alternative="greater")
    assert_allclose(float(result.estimate), null[0] / 10, rtol=1e-5)
    assert_allclose(float(result.pvalue), np.mean(null >= null[0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row", [0, 9])
def test_an_outlier_that_no_stratums_median_reaches_changes_nothing(row, dtype, place):
    def found(outlier):
        y, strata = (NOISE[:, 0] + (np.arange(40) < 20)).round(1), np.arange(20) % 2
        y[row] = outlier
        groups = map(place.put, y.astype(dtype).reshape(2, -1))
        result = rs.two_sample_test(*groups, "median", strata=(strata, strata), rng=1)
        return float(result.estimate), float(result.pvalue)

    assert_allclose(found(1e20), found(10))


def test_medians_of_small_strata_keep_their_ties_beside_an_outlier(place):
    y = np.random.default_rng(1).integers(4, size=(2, 12, 40))
    y[1, 3], strata = 100_001, np.arange(12)
    null = np.array([*itertools.product([1, -1], repeat=12)]) @ (y[0] - y[1])
    for values in y, y / 10:
        result = rs.two_sample_test(
            *map(place.put, values), "median", strata=(strata, strata), alternative="less"
        )
        assert_allclose(place.get(result.pvalue), np.mean(null <= null[0], axis=0))


@pytest.mark.parametrize("x", [np.exp(NOISE[:20, 2] * 1.5), np.arange(20) < 2], ids=["far", "two"])
def test_permanova_finds_a_vast_effect_that_rests_on_few_rows(x, place):
    """Its variance has about one degree of freedom, and in many resamples a negative estimate."""
    rows, covariate = NOISE[:20, :2] + 1000 * x[:, None], NOISE[20:, 0]
    result = rs.permanova_test(
        place.put(rows), x, covariate, metric="euclidean", n_resamples=499, rng=1
    )
    null = place.get(result.null_distribution)
    assert float(result.pvalue) == (np.sum(null >= float(result.statistic)) + 1) / 500 < 0.02


@pytest.mark.parametrize("table", [[[900, 100], [200, 800]], [[0, 700], [500, 0]]], ids=str)
def test_a_stratified_tables_probability_keeps_its_digits(table):
    tables, logs = np.array([table, table, [[0, 5], [4, 3]]]), np.zeros(1)
    for own in tables:
        k, each = np.arange(own[0].sum() + 1), (own.sum(), own[0].sum(), own[:, 0].sum())
        joint, logs = logs[:, None] + stats.hypergeom.logpmf(k, *each), np.r_[logs, k[1:]] - np.inf
        np.logaddexp.at(logs, np.arange(len(joint))[:, None] + k, joint)
    result = rs.contingency_test(tables, statistic="fisher", axis=0)
    assert 750 < result.statistic == pytest.approx(-logs[tables[:, 0, 0].sum()], rel=1e-10)


def test_float32_sums_keep_the_variance_beside_a_dominant_cluster(place):
    rng = np.random.default_rng(3)
    y, x, levels = rng.normal(size=(130, 9)), rng.lognormal(size=130), rng.integers(0, 32, (130, 2))
    design = {"clusters": np.minimum(np.arange(130) // 4, 8), "absorb": levels, "rng": 1}
    fine, rough = (
        rs.regression_test(place.put(y), x, errors="symmetric", n_resamples=99, dtype=own, **design)
        for own in ("float64", "float32")
    )
    assert_allclose(place.get(rough.null_distribution), place.get(fine.null_distribution), 1e-3)
