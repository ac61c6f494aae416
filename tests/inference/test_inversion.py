"""Intervals that invert a test, against that test on shifted data, enumeration and R."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from published import PLANTS, SLEEP
from scipy import stats

import reshuffle as rs
from reshuffle._statistics.regression.polynomials import RobustBinder

RNG = np.random.default_rng(7)
N = 48
X, Y = RNG.exponential(size=(N, 2)) + 0.3, RNG.normal(size=(N, 2))
DOSE, AGE, ROWS = RNG.normal(size=N) + 50, RNG.normal(size=N), np.arange(N)
FEW, SPLIT = ROWS % 6, 18


def one_sample(shift, put=np.asarray, **keywords):
    return rs.one_sample_test(put(X), put(0.25 + shift + np.zeros(2)), **keywords)


def paired(shift, put=np.asarray, **keywords):
    return rs.paired_test(put(X - shift), put(Y), **keywords)


def two_sample(shift, put=np.asarray, **keywords):
    for name in {"strata", "clusters"} & keywords.keys():
        keywords[name] = keywords[name][:SPLIT], keywords[name][SPLIT:]
    return rs.two_sample_test(put(X[:SPLIT] - shift), put(Y[SPLIT:]), **keywords)


def regression(shift, put=np.asarray, x=DOSE, **keywords):
    return rs.regression_test(put(Y - shift * x[:, None]), x, AGE, **keywords)


def each(call, names, *designs):
    return [(call, {"statistic": name, **design}) for name in names.split() for design in designs]


ALL_TWO = "auto welch t mean median rank"
CASES = [
    *each(one_sample, "auto t mean median rank", {}, {"clusters": ROWS // 3}),
    *each(paired, "auto rank", {}, {"clusters": ROWS // 5}),
    *each(two_sample, ALL_TWO, {}, {"strata": FEW}, {"clusters": ROWS // 3}),
    *each(two_sample, "welch mean rank", {"clusters": ROWS % 14}),
    *each(two_sample, "auto", {"clusters": ROWS // 2, "strata": ROWS // 2 % 3}),
    *each(
        regression, "auto robust t", {}, {"strata": FEW}, {"absorb": (FEW, ROWS // 8)},
        {"errors": "symmetric"}, {"clusters": ROWS // 3}, {"x": np.full(N, 2.0)},
        {"errors": "symmetric", "clusters": FEW},
        {"errors": "symmetric", "clusters": ROWS // 4, "absorb": (ROWS // 2, ROWS % 2)},
    ),
]  # fmt: skip
SIDES = [{}, {"two_sided": "absolute"}, {"alternative": "less"}, {"alternative": "greater"}]


def named(case):
    return f"{case.__name__}" if callable(case) else "-".join([case["statistic"], *[*case][1:]])


def check_limits(call, level=0.9, **keywords):
    """The test accepts just inside each limit, and rejects just outside."""
    keywords = {"n_resamples": 499, "rng": 3} | keywords
    result = call(0.0, confidence_level=level, **keywords)
    alternative, alpha = keywords.get("alternative"), 1 - level + 1e-12
    for limit, outward, open_ in zip(
        result.confidence_interval, (-1e-6, 1e-6), ("less", "greater"), strict=True
    ):
        if alternative == open_:
            assert (limit == outward * np.inf).all()
        else:
            assert (call(limit - outward, **keywords).pvalue > alpha).all()
            assert (call(limit + outward, **keywords).pvalue <= alpha).all()
    low, high = result.confidence_interval
    np.testing.assert_array_equal((low > 0) | (high < 0), result.pvalue <= alpha)
    np.testing.assert_array_equal(result.pvalue, call(0.0, **keywords).pvalue)


@pytest.mark.parametrize(("call", "keywords"), CASES, ids=named)
def test_limits_are_where_the_test_starts_to_reject(call, keywords):
    for sides in SIDES:
        check_limits(call, **keywords, **sides)


@pytest.mark.parametrize(("call", "keywords"), CASES[::9], ids=named)
def test_a_one_sided_limit_can_pass_the_estimate(call, keywords):
    check_limits(call, 0.2, alternative="greater", **keywords)


@pytest.mark.parametrize(("call", "keywords"), [CASES[at] for at in (0, 8, 10, -4)], ids=named)
def test_every_backend_finds_the_same_limits(call, keywords, request, place):
    keywords = {"n_resamples": 99, "rng": 3, "confidence_level": 0.8, **keywords}
    limits = place.get(tuple(call(0.0, place.put, **keywords).confidence_interval))
    del keywords["confidence_level"]
    for limit, outward in zip(limits, (-1e-6, 1e-6), strict=True):
        assert (call(limit - outward, **keywords).pvalue > 0.2 + 1e-9).all()
        assert (call(limit + outward, **keywords).pvalue <= 0.2 + 1e-9).all()


# The answers are coin::wilcox_test's, with distribution = "exact".
@pytest.mark.parametrize(
    ("data", "level", "limits", "estimate", "p"),
    [
        (PLANTS, 0.9, (0.08, 0.97), 0.49, 0.0630128385546342),
        (PLANTS, 0.95, (-0.04, 1), 0.49, 0.0630128385546342),
        (SLEEP, 0.9, (0.1, 3.4), 1.35, 0.0658165364047717),
    ],
)
def test_hodges_lehmann_as_in_r(data, level, limits, estimate, p):
    result = rs.two_sample_test(*data, "rank", n_resamples=np.inf, confidence_level=level)
    found = [*result.confidence_interval, result.estimate, result.pvalue]
    np.testing.assert_allclose(found, [*limits, estimate, p], rtol=1e-12)
    assert result.about.estimate_label == "Hodges-Lehmann shift"


def test_ties_are_those_of_the_shifted_data():
    """coin keeps the unshifted ties' null distribution, and so stops at 0 and 3.5."""
    x, y = map(np.array, SLEEP)
    result = rs.two_sample_test(x, y, "rank", n_resamples=np.inf, confidence_level=0.95)
    np.testing.assert_allclose(result.confidence_interval, [-0.1, 3.6], rtol=1e-12)
    p = [stats.mannwhitneyu(x - d, y, method="exact").pvalue for d in (-0.15, -0.05, 3.55, 3.65)]
    assert [own > 0.05 for own in p] == [False, True, True, False]
    ends = -0.1, 0, 3.5, 3.6
    on_grid = [rs.two_sample_test((x - d).round(1), y, "rank", n_resamples=np.inf) for d in ends]
    assert [own.pvalue > 0.05 for own in on_grid] == [False, True, True, False]


def test_signed_ranks_give_walsh_averages():
    x = X[:12, 0]
    walsh = np.sort([(a + b) / 2 for a, b in itertools.combinations_with_replacement(x, 2)])
    result = rs.one_sample_test(x, statistic="rank", confidence_level=0.95)
    # Wilcoxon's table: with 12 values, a two-sided 5% rejects W ≤ 13.
    np.testing.assert_allclose(result.confidence_interval, walsh[[13, -14]], rtol=1e-12)
    np.testing.assert_allclose(result.estimate, np.median(walsh), rtol=1e-12)


@pytest.mark.parametrize("statistic", ["t", "mean"])
@pytest.mark.parametrize("x", [X[:9, 0], np.array([1, 1, 2, 2, 2, 3, 5, 0, 0])])
def test_flips_give_means_of_subsets(statistic, x):
    subsets = np.array([*itertools.product([0, 1], repeat=9)])[1:]
    means = np.sort(subsets @ x / subsets.sum(axis=1))
    result = rs.one_sample_test(x, statistic=statistic, confidence_level=0.95)
    np.testing.assert_allclose(result.confidence_interval, means[[11, -12]], rtol=1e-7)


def test_normal_data_gives_about_students_interval():
    x, y = np.random.default_rng(1).normal(size=(2, 300))
    ours = rs.two_sample_test(x, y, confidence_level=0.95, n_resamples=50_000, rng=1)
    theirs = stats.ttest_ind(x, y, equal_var=False).confidence_interval()
    np.testing.assert_allclose(ours.confidence_interval, theirs, atol=0.003)


@pytest.mark.parametrize("statistic", ["auto", "t", "mean", "median", "rank"])
def test_too_few_arrangements_reject_nothing(statistic):
    keywords = {"statistic": statistic, "confidence_level": 0.95}
    for result in (
        rs.one_sample_test(X[:5, 0], **keywords),
        rs.two_sample_test(X[:3, 0], Y[:3, 0], **keywords),
        rs.paired_test(X[:, 0], Y[:, 0], n_resamples=30, **keywords),
    ):
        assert result.confidence_interval == (-np.inf, np.inf)


@pytest.mark.parametrize("statistic", ["auto", "t", "mean", "rank"])
@pytest.mark.parametrize("value", [0, 0.1, -3e9])
def test_constant_data_has_a_point_interval(statistic, value):
    x, keywords = np.full(12, value), {"statistic": statistic, "confidence_level": 0.95, "rng": 1}
    for result in (rs.one_sample_test(x, **keywords), rs.two_sample_test(2 * x, x, **keywords)):
        np.testing.assert_allclose(result.confidence_interval, value, rtol=1e-12)


def test_a_perfect_fit_has_a_point_interval():
    result = rs.regression_test(3 * DOSE + AGE, DOSE, AGE, confidence_level=0.95, rng=1)
    np.testing.assert_allclose(result.confidence_interval, 3, rtol=1e-9)


@pytest.mark.parametrize("statistic", ["auto", "mean", "median", "rank"])
def test_tied_data_never_contradicts_its_pvalue(statistic):
    x, y = np.random.default_rng(2).integers(0, 5, (2, 14, 150))
    keywords = {"confidence_level": 0.8, "n_resamples": 199, "rng": 1}
    for test in (rs.paired_test, rs.two_sample_test):
        result = test(x, y, statistic, **keywords)
        low, high = result.confidence_interval
        np.testing.assert_array_equal((low > 0) | (high < 0), result.pvalue <= 0.2 + 1e-9)
        assert (low <= high).all()


@pytest.mark.parametrize("statistic", ["auto", "t", "rank"])
def test_limits_follow_the_units(statistic):
    x, y = np.random.default_rng(3).integers(0, 1000, (2, 30))
    for test in (rs.paired_test, rs.two_sample_test):
        limits = [
            np.array(test(*own, statistic, confidence_level=0.9, rng=1).confidence_interval) / unit
            for own, unit in [
                ((x, y), 1), ((x + 2**60, y + 2**60), 1), ((x * 1e-150, y * 1e-150), 1e-150),
                ((x * 1e150, y * 1e150), 1e150), ((x.astype("f4"), y.astype("u2")), 1),
            ]
        ]  # fmt: skip
        np.testing.assert_allclose(limits[1:], [limits[0]] * 4, rtol=1e-7)


@pytest.mark.parametrize("statistic", ["rank", "median"])
def test_an_outliers_size_moves_no_robust_limit(statistic):
    keywords = {"confidence_level": 0.9, "n_resamples": 199, "rng": 1}
    near, far = (
        rs.two_sample_test(np.r_[AGE, x], Y[:, 0], statistic, **keywords).confidence_interval
        for x in (100, 1e12)
    )
    np.testing.assert_allclose(far, near, atol=1e-6)


def test_features_with_gaps_get_their_own_intervals():
    y = np.random.default_rng(4).normal(size=(N, 12))
    y[np.arange(12), np.arange(12)] = np.nan
    keywords = {"nan_policy": "omit", "confidence_level": 0.9, "n_resamples": 199, "rng": 1}
    for test in (rs.regression_test, rs.two_sample_test, rs.paired_test):
        x = AGE if test is rs.regression_test else np.tile(AGE[:, None], 12)
        alone = [test(own, AGE, **keywords).confidence_interval for own in y.T]
        together = test(y, x, **keywords).confidence_interval
        np.testing.assert_allclose(together, np.transpose(alone), atol=1e-6)


@pytest.mark.parametrize("columns", [2, 9])
def test_each_predictor_gets_its_own_interval(columns):
    x = np.random.default_rng(5).uniform(size=(N, columns))
    keywords = {"confidence_level": 0.9, "n_resamples": 199, "rng": 1}
    alone = [rs.regression_test(Y, own, AGE, **keywords).confidence_interval for own in x.T]
    together = rs.regression_test(Y, x, AGE, each=True, **keywords).confidence_interval
    np.testing.assert_allclose(together, np.swapaxes(alone, 0, 1), atol=1e-6)


def test_tiles_batches_and_workers_change_nothing():
    x = np.random.default_rng(6).normal(size=(20, 300))
    keywords = {"confidence_level": 0.9, "n_resamples": 2999, "rng": 1}
    whole = np.array(rs.one_sample_test(x, **keywords).confidence_interval)
    with ThreadPoolExecutor(2) as pool:
        for own in ({"batch": 700, "workers": 1}, {"executor": pool}):
            some = rs.one_sample_test(x[:, -3:], **keywords, **own).confidence_interval
            np.testing.assert_allclose(some, whole[:, -3:], atol=1e-6)


@pytest.mark.parametrize("treated", [2, 150])
def test_resamples_that_always_tie_stay_hits(treated):
    x, y = 1.0 * (np.arange(300) < treated), np.random.default_rng(12).integers(0, 9, (300, 6))
    x, y = (x[:30], y[:30]) if treated == 2 else (x, y)

    def call(shift, **keywords):
        return rs.regression_test(y - shift * x[:, None], x, statistic="t", **keywords)

    check_limits(call, n_resamples=2999)


def test_the_interval_spans_effects_accepted_beyond_rejected_ones():
    gaps = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x, z = rng.lognormal(size=(2, 15))
        y = rng.standard_t(2, size=15) * x
        keywords = {"errors": "symmetric", "n_resamples": 299, "rng": 1}
        low, high = rs.regression_test(
            y, x, z, confidence_level=0.9, **keywords
        ).confidence_interval
        places = np.linspace(-1.005, 2.005, 302)
        shifted = y[:, None] - np.outer(x, low + places * (high - low))
        accepted = rs.regression_test(shifted, x, z, **keywords).pvalue > 0.1 + 1e-9
        assert not accepted[abs(places - 0.5) > 0.55].any()
        gaps += not accepted[abs(places - 0.5) < 0.5].all()
    assert gaps


def test_a_second_test_widens_the_interval():
    rng = np.random.default_rng(8)
    clusters = np.r_[np.zeros(60, int), np.arange(60) // 4 + 1]
    x, y = 1.0 * (rng.random(120) < 0.15), rng.lognormal(size=120) ** 2

    def call(shift, **keywords):
        return rs.regression_test(y - shift * x, x, clusters=clusters, **keywords)

    assert "and flipped" in call(0.0).about.label
    check_limits(call, 0.8)


@pytest.mark.parametrize("adjust", ["bonferroni", "holm", "fdr"])
def test_adjusting_pvalues_raises_the_level(adjust):
    x = np.random.default_rng(9).normal(size=(30, 5)) + np.array([0, 0, 0, 1, 1])
    result = rs.paired_test(x, 0 * x, adjust=adjust, confidence_level=0.9, rng=1)
    found = (result.adjusted_pvalue <= 0.1).sum()
    level = 1 - 0.1 * (found if adjust == "fdr" else 1) / 5
    alone = rs.paired_test(x, 0 * x, confidence_level=level, rng=1)
    np.testing.assert_allclose(result.confidence_interval, alone.confidence_interval)


@pytest.mark.parametrize(("features", "statistic"), [(4, "t"), (40, "t"), (40, "rank")])
def test_max_t_gives_sidaks_level_for_independent_features(features, statistic):
    x = np.random.default_rng(10).normal(size=(200, features)) + np.arange(features)
    keywords = {"statistic": statistic, "n_resamples": 3999, "rng": 1}
    joint = rs.one_sample_test(x, adjust="max-t", confidence_level=0.8, **keywords)
    alone = rs.one_sample_test(x, confidence_level=0.8 ** (1 / features), **keywords)
    widths = [np.diff(x.confidence_interval, axis=0).mean() for x in (joint, alone)]
    np.testing.assert_allclose(*widths, rtol=0.03)
    assert "80% simultaneous interval" in repr(joint)


def test_simultaneous_intervals_pass_the_guard_and_span_parts(place):
    x = np.random.default_rng(11).lognormal(size=(20, 60)) - np.exp(0.5)
    x[0, :5], x[:, 7] = np.nan, 2
    keywords = {"nan_policy": "omit", "confidence_level": 0.9, "n_resamples": 199, "rng": 1}
    joint = rs.one_sample_test(place.put(x), adjust="max-t", **keywords)
    assert joint.about.guard
    low, high = place.get(tuple(joint.confidence_interval))
    assert np.flatnonzero((low > 0) | (high < 0)).tolist() == [7]
    alone = rs.one_sample_test(x, **keywords).confidence_interval
    assert (low <= alone.low).all()
    assert (high >= alone.high).all()


@pytest.mark.parametrize("design", ["groups", "regression", "clusters"])
def test_a_guarded_interval_excludes_0_only_if_its_test_does(design):
    rng, x = np.random.default_rng(13), np.arange(N) < 10
    y = (rng.lognormal(size=(N, 80)) - np.exp(0.5)) * (1 + 3 * x[:, None]) + np.outer(x, range(80))
    keywords = {"adjust": "single-step", "confidence_level": 0.9, "n_resamples": 199, "rng": 1}
    if design == "regression":
        result = rs.regression_test(y, x, **keywords)
    else:
        clusters = (ROWS[x] // 2, ROWS[~x] // 2) if design == "clusters" else None
        result = rs.two_sample_test(y[x], y[~x], clusters=clusters, **keywords)
    assert result.about.guard
    low, high = result.confidence_interval
    assert (result.adjusted_pvalue[(low > 0) | (high < 0)] <= 0.1).all()
    assert ((low < range(80)) & (high > range(80))).all()
    assert (low > 0).any()


def test_simultaneous_intervals_hold_the_pointwise_ones():
    keywords = {"errors": "symmetric", "n_resamples": 99, "confidence_level": 0.8, "rng": 1}
    rng, clusters = np.random.default_rng(14), ROWS % 8
    x, y = rng.lognormal(size=8)[clusters], rng.normal(size=(N, 25))
    joint, alone = (
        rs.regression_test(y, x, clusters=clusters, adjust=own, **keywords).confidence_interval
        for own in ("max-t", None)
    )
    assert (joint.low <= alone.low + 1e-6).all()
    assert (joint.high >= alone.high - 1e-6).all()


def test_rates_are_refused_or_left_out():
    a, b = (X[:, 0] > 1, Y[:, 0] > 0)
    for call in (
        lambda **k: rs.two_sample_test(a, b, **k),
        lambda **k: rs.two_sample_test(a[:20] + 3, b + 3, **k),
        lambda **k: rs.paired_test(a, b * 1.0, **k),
        lambda **k: rs.one_sample_test(a * 1, 0.5, **k),
        lambda **k: rs.one_sample_test(a & False, **k),
    ):
        with pytest.raises(ValueError, match="`compare`"):
            call(confidence_level=0.95)
    with pytest.warns(rs.ResamplingWarning, match="binomtest"):
        result = rs.one_sample_test(np.c_[a, AGE], 0.01, confidence_level=0.95)
    assert np.isnan(result.confidence_interval).tolist() == [[True, False]] * 2
    with pytest.warns(rs.ResamplingWarning, match="1 feature"):
        result = rs.two_sample_test(np.c_[a, AGE], np.c_[b, DOSE][:30], confidence_level=0.95)
    assert np.isnan(result.confidence_interval).tolist() == [[True, False]] * 2


@pytest.mark.parametrize(
    ("call", "keywords", "message"),
    [
        (two_sample, {"statistic": "ks"}, "one shift"),
        (two_sample, {"statistic": np.std}, "one shift"),
        (paired, {"statistic": lambda d, axis: d.max(axis)}, "one shift"),
        (paired, {"statistic": rs.quantile(0.9)}, "one shift"),
        (paired, {"adjust": "tfce"}, "as a whole"),
        (paired, {"confidence_level": 95}, "between 0 and 1"),
        (paired, {"confidence_level": True}, "between 0 and 1"),
        (paired, {"n_resamples": 10**10}, "past the limit"),
        (lambda _, **k: rs.regression_test(AGE, X, **k), {}, "one coefficient"),
    ],
)
def test_refusals(call, keywords, message):
    with pytest.raises(ValueError, match=message):
        call(0.0, **{"confidence_level": 0.95} | keywords)


def test_results_show_their_intervals(plt):
    frame = pd.DataFrame(X, columns=["a", "b"])
    for x in (frame, X[:, 0], np.tile(X, 10)):
        result = rs.one_sample_test(x, statistic="rank", confidence_level=0.9, n_resamples=99)
        assert "90% confidence interval" in repr(pickle.loads(pickle.dumps(result)))
        np.testing.assert_array_equal(result.to_frame()["ci_low"], result.confidence_interval.low)
        result.plot()
    assert rs.one_sample_test(frame).confidence_interval is None


@pytest.mark.parametrize(
    "design",
    [
        {"statistic": "robust"},
        {"statistic": "robust", "strata": np.arange(48) % 3},
        {"errors": "symmetric", "clusters": np.arange(48) // 6},
        {"errors": "symmetric", "clusters": np.arange(48) // 3, "absorb": np.arange(48) % 5},
    ],
)
def test_polynomials_give_the_limits_of_binding_again(design, monkeypatch):
    x, z, *y = np.random.default_rng(5).exponential(size=(5, 48))
    y = np.transpose(y) * [1, 1e-9, 1e9] + np.outer(x, [1e4, 0, 0])
    keywords = {"confidence_level": 0.9, "n_resamples": 999, "rng": 1, **design}
    found = rs.regression_test(y, x, z, **keywords)
    monkeypatch.setattr(RobustBinder, "line", lambda *_: None)
    again = rs.regression_test(y, x, z, **keywords).confidence_interval
    assert (abs(np.subtract(found.confidence_interval, again)) < 2e-6 * found.standard_error).all()


@pytest.mark.parametrize(("offset", "dtype"), [(1e6, "float64"), (1e9, "float64"), (3, "float32")])
def test_rounding_moves_no_signed_rank_limit_by_a_step(offset, dtype):
    x, y = (offset + np.random.default_rng(0).exponential(size=(2, 24, 40))).astype(dtype)
    keywords = {"statistic": "rank", "n_resamples": 499, "rng": 1, "confidence_level": 0.9}
    found = rs.paired_test(x, y, **keywords)
    expected = rs.one_sample_test(x.astype(float) - y, **keywords)
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, atol=1e-5)
    np.testing.assert_allclose(found.estimate, expected.estimate, atol=1e-5)
