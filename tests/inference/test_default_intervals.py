"""The default interval, against theory, SciPy and simulated miss rates."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import reshuffle as rs
from reshuffle._backends import CPU
from reshuffle._inference.agreement import agreeing

SEEDED = {"n_resamples": 499, "rng": 4}
ROW = np.arange(60)
X, Y = np.random.default_rng(0).lognormal(size=(2, 60))
UNEQUAL = np.repeat(np.arange(12), [3, 4, 5, 6, 7] * 2 + [5, 5])
ONE_LARGE = np.repeat(np.arange(16), [150] + [4] * 15)
DESIGNS = {
    "rows": {},
    "strata": {"strata": ROW % 3},
    "clusters": {"clusters": UNEQUAL},
    "large cluster": {"clusters": np.maximum(ROW // 3, 8)},
    "both": {"clusters": ROW // 5, "strata": ROW // 30},
    "blocks": {"blocks": "circular", "block_length": 4},
}


def mean(x, axis):
    return x.mean(axis)


def events(count, n):
    return np.arange(n) < count


def assert_holds(ours, theirs):
    """It holds their interval, and shares one of its limits."""
    gaps = np.subtract(ours, theirs) * [-1, 1]
    assert gaps.min() == pytest.approx(0, abs=1e-6)


def wilson(count, n, level=0.95, alternative="two-sided"):
    return stats.binomtest(count, n, alternative=alternative).proportion_ci(level, "wilson")


@pytest.mark.parametrize(("count", "n"), [(0, 40), (4, 40), (17, 23), (9, 9)])
def test_a_rate_gets_wilsons_interval(count, n, place):
    result = rs.bootstrap(place.put(events(count, n)), confidence_level=0.9, **SEEDED)
    assert result.method == "Wilson"
    assert_allclose(place.get(result.confidence_interval), wilson(count, n, 0.9), atol=1e-14)


def test_a_count_and_a_one_sided_rate():
    total = rs.bootstrap(events(4, 50), "sum", **SEEDED).confidence_interval
    assert_allclose(total, np.multiply(wilson(4, 50), 50))
    less = rs.bootstrap(events(3, 50), alternative="less", **SEEDED).confidence_interval
    assert_allclose(less, (-np.inf, wilson(3, 50, alternative="less").high))


@pytest.mark.parametrize("n", [20, 100])
def test_a_rates_exact_coverage_has_no_dip_near_its_ends(n):
    """Wilson's alone falls to 84%, where one event puts the lower limit above the rate."""
    counts, p = np.arange(n + 1), np.linspace(0.0005, 0.9995, 2000)[:, None]
    right = np.arange(n)[:, None] < counts
    low, high = rs.bootstrap((right,), **SEEDED).confidence_interval
    assert (stats.binom.pmf(counts, n, p) * ((low <= p) & (p <= high))).sum(axis=1).min() > 0.92
    accuracy = rs.bootstrap((np.ones(n), right), "accuracy", **SEEDED)
    assert_allclose(accuracy.confidence_interval, (low, high), atol=1e-14)


@pytest.mark.parametrize(("first", "second"), [((56, 70), (48, 80)), ((0, 10), (0, 20))])
def test_a_difference_of_rates_gets_newcombes(first, second):
    p, q, a, b = first[0] / first[1], second[0] / second[1], wilson(*first), wilson(*second)
    low, high = np.hypot(p - a.low, b.high - q), np.hypot(a.high - p, q - b.low)
    data = events(*first), events(*second)
    groups = events(first[1], first[1] + second[1])
    for result in (
        rs.bootstrap(data, **SEEDED),
        rs.compare(np.hstack(data), groups=groups, **SEEDED),
    ):
        assert result.method == "Newcombe"
        assert_allclose(result.confidence_interval, (p - q - low, p - q + high))


def test_paired_rates_that_agree_are_not_known_to_be_equal():
    low, high = rs.bootstrap((events(10, 20),) * 2, paired=True, **SEEDED).confidence_interval
    assert low < -0.05 < 0.05 < high


def test_with_no_events_a_cluster_counts_as_one_row():
    result = rs.bootstrap(np.zeros(600), clusters=np.arange(600) // 20, **SEEDED)
    assert_allclose(result.confidence_interval, wilson(0, 30), rtol=0.1)


@pytest.mark.parametrize("count", [0, 4, 18, 36, 40])
def test_a_spread_of_zeros_and_ones_follows_from_its_rate(count, place):
    p = np.linspace(*wilson(count, 40), 10_001)
    variance = p * (1 - p) * (40 / 39 if 0 < count < 40 else 1)
    for name, values in [("var", variance), ("std", variance**0.5)]:
        result = rs.bootstrap(place.put(events(count, 40)), name, **SEEDED)
        assert_allclose(
            place.get(result.confidence_interval), (values.min(), values.max()), atol=1e-7
        )


def test_a_ratio_of_all_or_none_is_a_rate(place):
    visits = 1.0 + ROW % 5
    result = rs.bootstrap((place.put(0 * visits), place.put(visits)), "ratio", **SEEDED)
    rows, z = visits.sum() ** 2 / (visits**2).sum(), stats.t.isf(0.025, 59)
    assert_allclose(place.get(result.confidence_interval), (0, z * z / (rows + z * z)), rtol=1e-3)
    precision = rs.bootstrap((events(36, 60), events(45, 60)), "ratio", **SEEDED)
    assert_allclose(precision.confidence_interval, wilson(36, 45), rtol=0.01)


def test_a_perfect_auc_gets_a_score_interval(place):
    labels, scores = events(10, 30), -ROW[:30]
    result = rs.bootstrap((labels, place.put(np.c_[scores, -scores])), "auc", **SEEDED)
    (low, zero), (one, high) = place.get(result.confidence_interval)
    assert (zero, one, high) == (0, 1, pytest.approx(1 - low))
    # Newcombe's (2006) method 5 puts the limit 1.96 of these errors away. Ours is a little wider.
    variance = low * (1 - low) * (1 + 14 * ((1 - low) / (2 - low) + low / (1 + low))) / 200
    assert 1.96 < (1 - low) / variance**0.5 < 2.1


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", ["mean", "sum", "var", "std", "ratio", "auc", "two models"])
def test_no_events_or_no_errors_never_give_a_point(name, design):
    labels, options = ROW // 2 % 2, DESIGNS[design] | SEEDED
    data = {
        "ratio": (0 * X, Y),
        "auc": (labels, labels + X / 100),
        "two models": (labels, labels + X / 100, labels + Y / 100),
    }.get(name, (0 * X,))
    results = [rs.bootstrap(data, name.replace("two models", "auc"), **options)]
    of_many_aucs = name == "two models" or (name == "auc" and "strata" in options)
    if design != "blocks" and not of_many_aucs:
        results.append(rs.compare(data, name, groups=ROW % 2, **options))
    for result in results:
        low, high = result.confidence_interval
        assert low <= result.estimate <= high
        assert high - low > 0.02


AGREEING = {
    "spearman": ((ROW[:6], ROW[:6] ** 2), "spearman"),
    "pearson": ((X > 1, X > 1), "pearson"),
    "slope": ((X, X < 0), "slope"),
    "callable": ((X > 1, X > 1), lambda a, b, axis: (a == b).mean(axis)),
    "rows": ((np.c_[X > 1, X > 1, X],), rs.rows(lambda t: np.mean(t[:, 0] == t[:, 1]))),
}


@pytest.mark.filterwarnings("ignore:The statistic is NaN")
@pytest.mark.parametrize(("data", "statistic"), AGREEING.values(), ids=AGREEING)
def test_without_a_score_interval_such_a_point_is_refused(data, statistic):
    with pytest.warns(RuntimeWarning, match="Some limits are NaN"):
        result = rs.bootstrap(data, statistic, paired=True, **SEEDED)
    assert np.isnan(result.confidence_interval).all()
    assert result.method == "undefined"


def test_perfect_aucs_in_strata_are_refused_but_constant_scores_are_not():
    labels, options = ROW // 2 % 2, {"groups": ROW % 2, "strata": ROW // 30, **SEEDED}
    with pytest.warns(RuntimeWarning, match="Some limits are NaN"):
        result = rs.compare((labels, np.c_[labels + X / 100, 0 * X]), "auc", **options)
    assert_allclose(result.confidence_interval, [[np.nan, 0]] * 2)


def test_a_refused_feature_leaves_the_others_alone():
    data, options = np.c_[X, ROW % 2, 0 * X + 7], {"groups": ROW % 2, "adjust": "holm", **SEEDED}
    with pytest.warns(RuntimeWarning, match="Some limits are NaN"):
        result = rs.compare((data,), mean, **options)
    alone = rs.compare(X, mean, **options)
    assert_allclose(result.adjusted_pvalue, [alone.pvalue, np.nan, 1])
    assert_allclose(result.confidence_interval.low, [alone.confidence_interval.low, np.nan, 0])


@pytest.mark.parametrize("strata", [None, ROW // 30])
def test_compare_resamples_an_auc_within_classes(strata):
    labels = ROW % 30 < 4  # Few enough that plain resamples would often lack the class.
    result = rs.compare((labels, X), "auc", groups=ROW % 2, strata=strata, **SEEDED)
    assert np.isfinite(result.bootstrap_distribution).all()


def test_each_feature_gets_its_own_method(place):
    data = np.c_[X, X > 2, 0 * X + 7]
    result = rs.bootstrap((place.put(data),), **SEEDED)
    assert result.method == "Wilson or expanded studentized"
    each = [rs.bootstrap(x, **SEEDED).confidence_interval for x in data.T]
    assert_allclose(place.get(result.confidence_interval).T, each)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.97])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_a_quantile_gets_scipys_exact_interval(q, alternative, place):
    result = rs.bootstrap(place.put(X), rs.quantile(q), alternative=alternative, **SEEDED)
    exact = stats.quantile_test(X, p=q, alternative=alternative).confidence_interval()
    expected = np.where(np.isnan(exact), [-np.inf, np.inf], exact)
    assert result.method == "order-statistic"
    assert_allclose(place.get(result.confidence_interval), expected)


def test_a_sample_too_short_for_a_limit_is_so_with_strata_too():
    low, high = rs.bootstrap(X, rs.quantile(0.99), strata=ROW % 2, **SEEDED).confidence_interval
    assert np.isfinite(low)
    assert high == np.inf


def stretched_t(x, z):
    """The docs' formula for a plain mean: how far the limit on z's side lies from it."""
    n, g = len(x), stats.skew(x, bias=False) / len(x) ** 0.5 * np.sign(z)
    long, short = 1 + g * (0.75 + 2.25 * min(1, 30 / n) ** 0.5), 1 - 0.75 * g + (0.75 * g) ** 2 / 2
    return stats.sem(x) * (long if g > 0 else 1 / short)


def test_a_skewed_mean_reaches_further_on_its_long_side():
    textbook = rs.bootstrap(X, method="studentized", **SEEDED).confidence_interval
    low, high = X.mean() + stats.t.isf(0.025, 59) * np.array(
        [-stretched_t(X, -1), stretched_t(X, 1)]
    )
    assert high > textbook.high
    ours = rs.bootstrap(X, **SEEDED).confidence_interval
    assert_allclose(ours, (min(low, textbook.low), high), rtol=1e-3)


def test_two_samples_skews_do_not_cancel():
    reach = stats.t.isf(0.025, 2 * 61 - 2) * np.hypot(stretched_t(X, 1), stretched_t(X, -1))
    assert_allclose(rs.bootstrap((X, X), **SEEDED).confidence_interval, (-reach, reach), rtol=1e-3)


@pytest.mark.parametrize("design", DESIGNS)
def test_it_follows_a_shift_a_scale_and_a_sign(design):
    def limits(x, name):
        return np.array(rs.bootstrap(x, name, **DESIGNS[design], **SEEDED).confidence_interval)

    assert_allclose(limits(7 - 3 * X, "mean"), 7 - 3 * limits(X, "mean")[::-1], rtol=1e-6)
    assert_allclose(limits(7 - 3 * X, "std"), 3 * limits(X, "std"), rtol=1e-6)


@pytest.mark.parametrize("labels", [{}, {"clusters": UNEQUAL}], ids=["rows", "clusters"])
def test_a_mean_holds_the_textbook_bootstrap_t(labels):
    for data, options in [(X, {}), ((X, Y), {"paired": True})]:
        ours, textbook = (
            rs.bootstrap(data, method=x, **options, **labels, **SEEDED)
            for x in ("auto", "studentized")
        )
        assert_holds(ours.confidence_interval, textbook.confidence_interval)


@pytest.mark.parametrize("name", ["ratio", "var"])
def test_ratios_and_spreads_are_studentized_as_logs(name):
    def log_and_error(x, y):
        if name == "ratio":
            value, u = x.mean(-1) / y.mean(-1), x / x.mean(-1)[:, None] - y / y.mean(-1)[:, None]
        else:
            value, u = x.var(-1, ddof=1), stats.zscore(x, -1) ** 2
        return np.log(value), u.std(-1)

    rows = rs.bootstrap_indices(60, **SEEDED)
    (seen, error), (drawn, errors) = (log_and_error(X[at], Y[at]) for at in (ROW[None], rows))
    expected = np.exp(seen - np.quantile((drawn - seen) / errors, [0.975, 0.025]) * error)
    result = rs.bootstrap((X, Y) if name == "ratio" else X, name, **SEEDED)
    assert_holds(result.confidence_interval, expected)


def test_a_callable_gets_bca_at_the_level_of_students_t():
    x = np.linspace(0, 1, 12) ** 1.5
    level = 1 - 2 * stats.norm.sf(np.sqrt(12 / 11) * stats.t.isf(0.025, 11))
    result = rs.bootstrap(x, mean, rng=1)
    theirs = stats.bootstrap(
        (x,), mean, confidence_level=level, n_resamples=0, bootstrap_result=result
    )
    assert result.method == "expanded BCa"
    assert_allclose(result.confidence_interval, theirs.confidence_interval, rtol=2e-3)


def test_a_normal_mean_of_300_is_barely_wider():
    x = np.random.default_rng(1).normal(size=(300, 50))
    for statistic in ("mean", mean):
        ours, bca = (
            np.subtract(*rs.bootstrap((x,), statistic, method=m, **SEEDED).confidence_interval)
            for m in ("auto", "BCa")
        )
        assert np.mean(ours / bca) < 1.04


def clustered(draw, labels):
    return draw(labels.max() + 1)[labels] + draw(len(labels))


def lift(values, first, **options):
    return rs.compare((values,), groups=first > ROW, relative=True, **options)


# From a function that draws n rows of many normal features: the result, and the truth.
SIMULATIONS = {
    "three rows": (lambda d, **o: rs.bootstrap((d(3),), **o), 0),
    "seven rows": (lambda d, **o: rs.bootstrap((d(7),), **o), 0),
    "callable of four": (lambda d, **o: rs.bootstrap((d(4),), mean, **o), 0),
    "callable of ten": (lambda d, **o: rs.bootstrap((d(10),), mean, **o), 0),
    "small group": (lambda d, **o: rs.bootstrap((3 * d(6), d(30)), **o), 0),
    "skewed groups": (lambda d, **o: rs.bootstrap((np.exp(d(20)), np.exp(d(80))), **o), 0),
    "skewed strata": (
        lambda d, **o: rs.bootstrap((np.exp(d(60)),), strata=ROW // 3, **o), np.exp(0.5)
    ),
    "skewed deviation": (lambda d, **o: rs.bootstrap((d(40) ** 2,), "std", **o), 2**0.5),
    "deviation of events": (
        lambda d, **o: rs.bootstrap((d(15) > 1.5,), "std", **o),
        stats.bernoulli.std(stats.norm.sf(1.5)),
    ),
    "ratio of events": (
        lambda d, **o: rs.bootstrap(
            ((d(30) > 1.5) * (1 + ROW[:30, None] % 4), 1 + ROW[:30] % 4), "ratio", **o
        ),
        stats.norm.sf(1.5),
    ),
    "high AUC": (
        lambda d, **o: rs.bootstrap((ROW[:20] < 8, d(20) + 2.5 * (ROW[:20, None] < 8)), "auc", **o),
        stats.norm.cdf(2.5 / 2**0.5),
    ),
    "deviation": (lambda d, **o: rs.bootstrap((d(20),), "std", **o), 1),
    "correlation": (lambda d, **o: rs.bootstrap((d(12), d(12)), "pearson", **o), 0),
    "mostly zeros": (
        lambda d, **o: rs.bootstrap(((d(80) > 1.5) * (3 + d(80)),), **o), 3 * stats.norm.sf(1.5)
    ),
    "strata": (lambda d, **o: rs.bootstrap((d(12),), strata=ROW[:12] // 3, **o), 0),
    "clusters": (lambda d, **o: rs.bootstrap((clustered(d, UNEQUAL),), clusters=UNEQUAL, **o), 0),
    "large cluster": (
        lambda d, **o: rs.bootstrap((clustered(d, ONE_LARGE),), clusters=ONE_LARGE, **o), 0
    ),
    "clustered rate": (
        lambda d, **o: rs.bootstrap((clustered(d, UNEQUAL) > 1.5,), clusters=UNEQUAL, **o),
        stats.norm.sf(1.5 / 2**0.5),
    ),
    "series": (
        lambda d, **o: rs.bootstrap(
            (signal.lfilter([1], [1, -0.4], d(150), axis=0)[30:],), blocks="moving",
            block_length=5, **o,
        ),
        0,
    ),
    "lift": (lambda d, **o: lift(np.exp(d(60) / 2), 10, **o), 0),
    "lift over a baseline near 0": (
        lambda d, **o: lift(0.1 + d(60) + events(20, 60)[:, None], 20, **o), 10
    ),
    "rare revenue": (
        lambda d, **o: rs.compare(
            ((d(900) > 2.3) * np.exp(d(900) / 2),), groups=np.arange(900) < 100, **o
        ),
        0,
    ),
    "stratified rates": (
        lambda d, **o: rs.compare((d(60) > 1.3,), groups=ROW < 16, strata=ROW % 2, **o), 0
    ),
    "medians of few clusters": (
        lambda d, **o: rs.compare(
            (clustered(d, ROW // 6),), "median", groups=ROW < 30, clusters=ROW // 6, **o
        ),
        0,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("call", "truth"), SIMULATIONS.values(), ids=SIMULATIONS)
def test_it_misses_about_five_percent(call, truth):
    rng, missed = np.random.default_rng(8), []
    for seed in range(4):
        result = call(lambda n: rng.normal(size=(n, 400)), n_resamples=499, rng=seed)
        low, high = result.confidence_interval
        finite = [low[result.pvalue <= 0.05]] if "unbounded" in result.method else [low, high]
        assert np.isfinite(finite).all()
        missed.append((truth < low) | (high < truth))
    assert 0.005 < np.mean(missed) < 0.08


def test_a_group_with_no_sales_gets_at_least_the_interval_of_its_rate():
    sales = 25.0 * events(0, 100), 25.0 * events(12, 900)
    result = rs.bootstrap(sales, **SEEDED)
    of_rates = rs.bootstrap([x > 0 for x in sales], **SEEDED)
    assert result.method == "rare-event"
    assert_allclose(result.confidence_interval.high, 25 * of_rates.confidence_interval.high)


def test_a_lift_in_rates_solves_its_equation():
    result = lift(np.r_[events(4, 20), events(9, 40)], 20, **SEEDED)
    (p, a), (q, b) = (4 / 20, wilson(4, 20)), (9 / 40, wilson(9, 40))
    for ratio, top, bottom in zip(np.add(result.confidence_interval, 1), a, b[::-1], strict=True):
        assert_allclose(abs(p - ratio * q), np.hypot(top - p, ratio * (bottom - q)))
    assert lift(ROW > 50, 20, **SEEDED).confidence_interval.low == -1


AWKWARD = np.c_[X, X > 2, 0 * X, 0 * X + 1, 0 * X + 0.3, X * (ROW < 2), ROW % 2 * 5, X * 1e-150]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", ["mean", "sum", "std", "median", "ratio", "paired"])
def test_awkward_data_gets_finite_limits_on_every_backend(name, design, place, monkeypatch):
    def run(put):
        data = (put(AWKWARD), put(Y))[: 1 + (name in ("ratio", "paired"))]
        if name == "paired":
            data = put(AWKWARD), put(AWKWARD[::-1].copy())
        statistic, options = name.replace("paired", "mean"), DESIGNS[design]
        return rs.bootstrap(data, statistic, paired=True, n_resamples=199, rng=1, **options)

    low, high = ends = place.get(run(place.put).confidence_interval)
    monkeypatch.undo()
    plain = run(np.asarray)
    assert np.isfinite(ends).all()
    assert np.all((low <= plain.estimate + 1e-12) & (plain.estimate - 1e-12 <= high))
    assert name not in ("std", "ratio") or np.all(low >= 0)
    assert_allclose(ends[:, :6], np.array(plain.confidence_interval)[:, :6], 1e-6, 1e-12)


@pytest.mark.filterwarnings("ignore:The statistic is infinite")
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("design", [*DESIGNS][:-1])
@pytest.mark.parametrize("name", ["mean", "sum", "std"])
def test_comparisons_are_the_same_on_every_backend(name, design, relative, place, monkeypatch):
    def run(put):
        data, options = np.c_[X, X > 1, Y * (X > 2)], DESIGNS[design]
        return rs.compare(
            (put(data),), name, groups=ROW % 2, relative=relative, n_resamples=99, rng=1, **options
        )

    ends = place.get(run(place.put).confidence_interval)
    monkeypatch.undo()
    # A baseline that is 0 in many resamples leaves a lift with no upper limit.
    assert np.isfinite(ends[0] if relative else ends).all()
    assert_allclose(ends, run(np.asarray).confidence_interval, 1e-6)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("statistic", ["median", "sum", mean])
def test_compares_p_value_inverts_the_interval(statistic, alternative):
    values = np.random.default_rng(3).normal(size=(40, 150)) + np.linspace(-1, 1, 150) * (
        ROW[:40, None] % 2
    )
    data = np.c_[values, values.round(), values > 0.5]
    result = rs.compare((data,), statistic, groups=ROW[:40] % 2, alternative=alternative, **SEEDED)
    low, high = result.confidence_interval
    assert np.array_equal((low > 0) | (high < 0), result.pvalue <= 0.05)


@pytest.mark.filterwarnings("ignore:The statistic is (infinite|NaN)")
@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize("design", [*DESIGNS][:-1])
@pytest.mark.parametrize("name", ["mean", "std", "median"])
def test_a_lift_agrees_with_its_p_value_and_stays_above_minus_one(name, design, alternative):
    z = np.random.default_rng(3).normal(size=(60, 80)) + np.linspace(-2, 2, 80) * (ROW[:, None] % 2)
    options = {"groups": ROW % 2, "alternative": alternative, **DESIGNS[design], **SEEDED}
    result = rs.compare((np.c_[np.exp(z), np.ceil(np.exp(z))],), name, relative=True, **options)
    low, high = result.confidence_interval
    assert np.array_equal((low > 0) | (high < 0), result.pvalue <= 0.05)
    assert np.all(low >= -1)


def test_a_p_value_of_one_leaves_the_limits_finite():
    results = [np.array([[x]]) for x in (2.0, 1.0, 3.0, 1.0)]
    with np.errstate(all="ignore"):
        assert agreeing(results, 0.95, "two-sided", CPU, relative=False) == (-2, 3)


def test_a_ratio_with_a_pole_nearby_falls_back():
    result = rs.bootstrap((X, Y - Y.mean() + 0.2), "ratio", **SEEDED)
    assert result.method == "unbounded"
    result = rs.bootstrap((X, np.where(ROW < 5, 0.01**ROW, 1e-9)), "ratio", **SEEDED)
    assert result.method == "percentile"


@pytest.mark.parametrize("call", [rs.bootstrap, rs.jackknife])
@pytest.mark.parametrize("name", ["ratio", "pearson", "spearman", "slope", "auc"])
def test_paired_columns_refuse_paired_false(call, name):
    with pytest.raises(ValueError, match="`paired` is False"):
        call((X > 1, Y), name, paired=False)


OTHER_DESIGNS = [*DESIGNS.values(), {"strata": ROW % 2}, DESIGNS["blocks"] | {"block_length": 6}]


@pytest.mark.parametrize("recorded", [True, False], ids=["new", "stored"])
@pytest.mark.parametrize("statistic", ["mean", mean])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_result_is_continued_only_on_its_own_design(design, statistic, recorded):
    first = pickle.loads(pickle.dumps(rs.bootstrap(X, statistic, **DESIGNS[design], **SEEDED)))
    if not recorded:
        vars(first)["about"] = replace(first.about, design=None)
    for other in OTHER_DESIGNS:
        more = {"n_resamples": 0, "bootstrap_result": first, **other}
        if other is DESIGNS[design]:
            again = rs.bootstrap(X, statistic, **more)
            assert_allclose(again.confidence_interval, first.confidence_interval)
        else:
            with pytest.raises(ValueError, match="`bootstrap_result`"):
                rs.bootstrap(X, statistic, **more)


def test_a_paired_result_is_not_continued_unpaired():
    first = rs.bootstrap((X, Y), paired=True, **SEEDED)
    with pytest.raises(ValueError, match="`bootstrap_result`"):
        rs.bootstrap((X, Y), bootstrap_result=first)


def test_the_jackknife_of_a_total(place):
    def error(totals):
        return np.std(totals, ddof=1) * len(totals) ** 0.5

    x, y = place.put(X), place.put(Y)
    for result, expected in [
        (rs.jackknife(x, "sum"), error(X)),
        (rs.jackknife((x, y), "sum"), np.hypot(error(X), error(Y))),
        (rs.jackknife((x, y), "sum", paired=True), error(X - Y)),
        (rs.jackknife(x, "sum", clusters=UNEQUAL), error(np.bincount(UNEQUAL, X))),
        (rs.jackknife(x, "sum", **DESIGNS["blocks"]), error(np.bincount(ROW // 4, X))),
        (rs.jackknife(x, "sum", strata=ROW % 2), np.hypot(error(X[::2]), error(X[1::2]))),
    ]:
        assert_allclose(place.get((result.bias, result.standard_error)), (0, expected), atol=1e-9)
