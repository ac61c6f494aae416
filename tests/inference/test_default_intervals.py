"""The default interval, against theory, SciPy and simulated miss rates."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import reshuffle as rs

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


def wilson(count, n, level=0.95, alternative="two-sided"):
    return stats.binomtest(count, n, alternative=alternative).proportion_ci(level, "wilson")


@pytest.mark.parametrize(("count", "n"), [(0, 40), (1, 40), (17, 23), (9, 9)])
def test_a_rate_gets_wilsons_interval(count, n, place):
    result = rs.bootstrap(place.put(events(count, n)), confidence_level=0.9, **SEEDED)
    assert result.method == "Wilson"
    assert_allclose(place.get(result.confidence_interval), wilson(count, n, 0.9), atol=1e-14)


def test_a_count_and_a_one_sided_rate():
    total = rs.bootstrap(events(3, 50), "sum", **SEEDED).confidence_interval
    assert_allclose(total, np.multiply(wilson(3, 50), 50))
    less = rs.bootstrap(events(3, 50), alternative="less", **SEEDED).confidence_interval
    assert_allclose(less, (-np.inf, wilson(3, 50, alternative="less").high))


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


def test_each_feature_gets_its_own_method(place):
    data = np.c_[X, X > 2, 0 * X + 7]
    result = rs.bootstrap((place.put(data),), **SEEDED)
    assert result.method == "Wilson or studentized"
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


@pytest.mark.parametrize("labels", [{}, {"clusters": UNEQUAL}], ids=["rows", "clusters"])
def test_a_mean_is_the_textbook_bootstrap_t(labels):
    for data, options in [(X, {}), ((X, Y), {"paired": True})]:
        ours, textbook = (
            rs.bootstrap(data, method=x, **options, **labels, **SEEDED)
            for x in ("auto", "studentized")
        )
        assert_allclose(ours.confidence_interval, textbook.confidence_interval, rtol=1e-6)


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
    assert_allclose(result.confidence_interval, expected, rtol=1e-6)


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
        assert np.mean(ours / bca) < 1.02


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
        assert np.isfinite([low, high]).all()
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


def test_a_ratio_with_a_pole_nearby_falls_back():
    result = rs.bootstrap((X, Y - Y.mean() + 0.2), "ratio", **SEEDED)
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
