"""Counted exact tests against enumeration, R, SciPy and whole-number arithmetic."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations

import numpy as np
import pytest
from published import PLANTS, SLEEP
from scipy import sparse, stats

import reshuffle as rs
from reshuffle._drivers.parts import Run
from reshuffle._statistics.counting import choice
from reshuffle._statistics.counting.urns import Urns

TAILS = [{}, {"two_sided": "absolute"}, {"alternative": "less"}, {"alternative": "greater"}]
DATA = {
    "binary": lambda rng, shape: rng.random(shape) < 0.4,
    "counts": lambda rng, shape: rng.poisson(2, shape) ** 2,
    "rounded": lambda rng, shape: rng.normal(0.3, 1, shape).round(1),
    "thirds": lambda rng, shape: (rng.integers(-5, 9, shape) / 3).astype(np.float32),
}
exact = {"n_resamples": np.inf}


def runs(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def one(statistics, n=11, **design):
    return [(rs.one_sample_test, (n,), x, design) for x in statistics.split()]


def two(statistics, sizes, call=rs.two_sample_test, **design):
    return [(call, sizes, x, design) for x in statistics.split()]


PAIRS = np.arange(10) // 2, 5 + np.arange(10) // 2
UNEVEN = {"strata": (runs(3, 1, 2, 1), runs(2, 4, 3))}
CASES = [
    *one("t mean rank"),
    *one("t mean rank", 20, clusters=np.arange(20) // 2),
    *one("mean", 16, clusters=runs(1, 3, 2, 1, 4, 1, 2, 2)),
    *two("auto mean rank", (10, 10), rs.paired_test),
    *two("auto", (18, 18), rs.paired_test, clusters=np.arange(18) // 2),
    *two("t mean rank", (4, 9)),
    *two("t rank", (8, 5)),
    *two("auto welch", (6, 6)),
    *two("t mean rank", (7, 9), **UNEVEN),
    *two("auto", (6, 6), strata=(runs(2, 2, 2),) * 2),
    *two("auto t mean rank", (10, 10), clusters=PAIRS),
    *two("mean", (6, 14), clusters=(np.arange(6) // 2, 3 + np.arange(14) // 2)),
    *two("auto mean rank", (10, 10), clusters=PAIRS, strata=(runs(4, 6), runs(6, 4))),
]
# Their intervals, if they have any, are not counted.
OTHER_CASES = [
    *two("auto f rank", (6, 6), rs.k_sample_test),
    *two("f rank", (7, 9), rs.k_sample_test, **UNEVEN),
    *two("mean", (9, 9), clusters=(np.arange(9), runs(2, 1, 1, 1, 1, 1, 2))),
    *two(
        "mean", (8, 8), clusters=(runs(1, 3, 2, 2), 4 + runs(2, 2, 1, 3)), strata=(runs(4, 4),) * 2
    ),
]


def case_name(case):
    call, sizes, statistic, design = case
    return "-".join([call.__name__, *map(str, sizes), statistic, *design])


@contextmanager
def always_counted():
    demand = Run.demand
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "FEW_ARRANGEMENTS", 0)
        patch.setattr(Run, "demand", lambda *x: demand(*x)._replace(enumerable=0, kept=0))
        yield


def listed(result):
    values, chances = result.exact_distribution
    return values.repeat(np.rint(chances * result.n_resamples).astype(int))


def both_ways(call, *samples, **options):
    with always_counted():
        counted = call(*samples, **options, **exact)
    enumerated = call(*samples, **options, n_resamples=choice.FEW_ARRANGEMENTS)
    assert (counted.about.counted, enumerated.about.counted) == ("arrangement", None)
    assert counted.exact
    assert enumerated.exact
    assert counted.n_resamples == enumerated.n_resamples
    return counted, enumerated


@pytest.mark.parametrize("case", CASES + OTHER_CASES, ids=case_name)
def test_counting_equals_enumeration(case):
    (call, sizes, statistic, design), rng = case, np.random.default_rng(1)
    for kind, tail in zip(DATA.values(), TAILS, strict=True):
        samples = [
            np.hstack([x(rng, (n, 6)) for x in DATA.values() if x is not DATA["thirds"]])
            for n in sizes
        ]
        samples[0][:, 0] = samples[-1][:, 0] = 0
        counted, enumerated = both_ways(call, *samples, statistic=statistic, **design, **tail)
        np.testing.assert_allclose(counted.pvalue, enumerated.pvalue, rtol=1e-12)
        samples = [kind(rng, n) for n in sizes]
        counted, enumerated = both_ways(call, *samples, statistic=statistic, **design, **tail)
        assert counted.pvalue == pytest.approx(enumerated.pvalue, rel=1e-12)
        np.testing.assert_allclose(
            listed(counted), np.sort(enumerated.null_distribution), 1e-4, 1e-5
        )


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("call", [rs.two_sample_test, rs.k_sample_test])
def test_the_default_for_two_values_is_counted(call, tail):
    x, y = np.where(np.random.default_rng(0).random((2, 9, 30)) < 0.4, np.pi, -0.1)
    counted, enumerated = both_ways(call, x[:5], y, **tail)
    np.testing.assert_allclose(counted.pvalue, enumerated.pvalue, rtol=1e-12)
    counted, enumerated = both_ways(call, x[:5, 0], y[:, 0], **tail)
    np.testing.assert_allclose(listed(counted), np.sort(enumerated.null_distribution), atol=1e-7)


def test_the_null_distribution_is_the_callables_whenever_it_is_read():
    x = np.random.default_rng(0).poisson(3, 17) - 2.0
    expected = rs.one_sample_test(x, statistic=np.mean, **exact).null_distribution
    with ThreadPoolExecutor(1) as pool:
        result = rs.one_sample_test(x, statistic="mean", executor=pool, **exact)
    x[:] = 0
    assert result.about.counted
    np.testing.assert_allclose(result.null_distribution, expected, atol=1e-12)


@pytest.mark.parametrize("effect", [0.3, 2])
def test_ranks_in_strata_of_many_sizes_are_bounded_closely(effect):
    sizes = [6, 10, 12, 16, 18, 22, 28]
    strata, first = runs(*sizes), np.concatenate([np.arange(n) < 2 + (n < 20) for n in sizes])
    values = (np.random.default_rng(0).normal(size=len(first)) + effect * first).round(1)
    unit, own, each = 2 * math.lcm(*(n + 1 for n in sizes)), 0, []
    for n, rows in zip(sizes, strata == np.arange(7)[:, None], strict=True):
        scores = (unit // (n + 1) * stats.rankdata(values[rows])).astype(np.int64)
        own += scores[first[rows]].sum()
        sums = [*map(sum, combinations(scores.tolist(), first[rows].sum()))]
        each.append(np.unique(sums, return_counts=True))
    # Every sum of the first four strata, against every sum of the other three.
    (a, of_a), (b, of_b) = (
        [
            reduce(f.outer, x).ravel()
            for f, x in zip((np.add, np.multiply), zip(*half, strict=True), strict=True)
        ]
        for half in (each[:4], each[4:])
    )
    above = np.r_[0, of_b[np.argsort(-b)].cumsum() / of_b.sum()]
    expected = of_a @ above[np.sort(-b).searchsorted(a - own, "right")] / of_a.sum()
    result = rs.two_sample_test(
        values[first], values[~first], "rank", strata=(strata[first], strata[~first]),
        alternative="greater", **exact,
    )  # fmt: skip
    low, high = result.pvalue_interval
    assert 0.998 * high < low < expected < high == result.pvalue
    assert "upper bound on the exact value" in str(result)
    scores, chances = result.exact_distribution
    assert (scores @ chances, scores**2 @ chances) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize("outlier", [1e7, -1e7])
def test_an_outliers_rounding_does_not_blur_the_other_values(outlier):
    x, y = np.random.default_rng(0).poisson(3, (2, 40)).astype(np.float32) / 10
    x[0] = outlier
    for call in (rs.two_sample_test, rs.paired_test):
        with pytest.raises(ValueError, match="rounding is coarser"):
            call(x, y, "mean", **exact)


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_counted_intervals_equal_enumerated_ones(case):
    (call, sizes, statistic, design), rng = case, np.random.default_rng(2)
    for tail in TAILS[:3]:
        samples = [np.c_[rng.integers(-9, 20, n), rng.normal(5, 2, n).round(1)] for n in sizes]
        options = {"statistic": statistic, "confidence_level": 0.8} | design | tail
        counted, enumerated = both_ways(call, *samples, **options)
        np.testing.assert_allclose(counted.estimate, enumerated.estimate)
        np.testing.assert_allclose(
            counted.confidence_interval, enumerated.confidence_interval, atol=1e-4
        )


@pytest.mark.parametrize("statistic", ["mean", "rank"])
@pytest.mark.parametrize("adjust", ["holm", "fdr"])
def test_gaps_and_adjustments_are_as_when_enumerated(statistic, adjust):
    x, y = np.random.default_rng(3).integers(0, 6, (2, 7, 5)) + np.array([[[4.0]], [[0]]])
    x[0, 1] = y[2:4, 3] = np.nan
    x[:, 4] = y[:, 4] = 2
    options = {"nan_policy": "omit", "adjust": adjust, "confidence_level": 0.9}
    counted, enumerated = both_ways(rs.two_sample_test, x, y, statistic=statistic, **options)
    np.testing.assert_allclose(counted.to_frame(), enumerated.to_frame(), atol=1e-6)


def test_intervals_that_reject_nothing_are_infinite_and_rates_have_none():
    for statistic in ("mean", "rank"):
        options = {"statistic": statistic, "confidence_level": 0.95}
        counted, _ = both_ways(rs.two_sample_test, [1, 2, 4], [5, 7, 8], **options)
        assert counted.confidence_interval == (-np.inf, np.inf)
        with pytest.raises(ValueError, match="two values"):
            rs.two_sample_test(np.arange(9000) % 2, np.arange(9000) % 3 == 0, **options, **exact)


@pytest.mark.parametrize(
    ("samples", "absolute", "less", "greater"),
    [
        (PLANTS, 0.0630128385546342, 0.973787048864448, 0.0315064192773171),
        (SLEEP, 0.0658165364047717, 0.970209357206261, 0.0329082682023858),
    ],
)
def test_ranks_agree_with_rs_coin(samples, absolute, less, greater):
    for tail, p in zip(TAILS[1:], (absolute, less, greater), strict=True):
        result = rs.two_sample_test(*samples, "rank", **exact, **tail)
        assert result.about.counted
        assert result.pvalue == pytest.approx(p, rel=1e-12)
        assert result.exact_distribution.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("level", "limits"), [(0.9, (0.08, 0.97)), (0.95, (-0.04, 1))])
def test_hodges_and_lehmanns_interval_agrees_with_r(level, limits, place):
    result = rs.two_sample_test(*map(place.put, PLANTS), "rank", confidence_level=level, **exact)
    assert result.about.counted
    assert place.get(result.confidence_interval) == pytest.approx(limits)
    assert place.get(result.estimate) == pytest.approx(0.49)
    assert place.get(result.exact_distribution.probabilities).sum() == pytest.approx(1)


def test_large_tests_agree_with_scipy():
    x, y = np.random.default_rng(0).normal([[0.8], [0]], size=(2, 90))
    result = rs.two_sample_test(x[:40], y, "rank", **exact)
    assert result.n_resamples == math.comb(130, 40)
    expected = stats.mannwhitneyu(x[:40], y, method="exact").pvalue
    assert result.pvalue == pytest.approx(expected, rel=1e-9, abs=0)
    expected = stats.wilcoxon(y, method="exact").pvalue
    assert rs.one_sample_test(y, statistic="rank", **exact).pvalue == pytest.approx(expected)
    x, y = np.arange(200_000) < 2600, np.arange(300_000) < 3000
    expected = stats.fisher_exact([[2600, 197_400], [3000, 297_000]], "greater").pvalue
    for statistic in ("auto", "t", "rank"):
        result = rs.two_sample_test(x, y, statistic, alternative="greater", **exact)
        assert result.pvalue == pytest.approx(expected, rel=1e-8, abs=0)
    assert "over 1e+308 (every arrangement, counted)" in repr(result)


def test_far_tails_keep_their_digits_and_never_reach_zero():
    greater = partial(rs.two_sample_test, alternative="greater", **exact)
    x, y = np.repeat([2, 1, 0], [480, 15, 3]), np.repeat([2, 1, 0], [1, 5, 530])
    ways = sum(
        math.comb(481, a) * math.comb(20, b) * math.comb(533, 498 - a - b)
        for a in range(470, 482) for b in range(21) if 2 * a + b >= x.sum() and a + b <= 498
    )  # fmt: skip
    expected = float(Fraction(ways, math.comb(1034, 498)))
    assert 1e-300 < expected < 1e-280
    assert greater(x, y, "mean").pvalue == pytest.approx(expected, rel=1e-11, abs=0)
    for top, rest in ((495, 495), (660, 300), (300, 660), (200, 1500)):
        found = greater(np.full(top, 2), np.repeat([1, 0], [5, rest]), "mean").pvalue
        assert found == pytest.approx(1 / math.comb(top + rest + 5, top), rel=1e-11, abs=0)
    signs = rs.one_sample_test(1 + np.arange(995) % 9, statistic="rank", **exact)
    assert signs.pvalue == pytest.approx(2.0**-994, rel=1e-11, abs=0)
    pairs = greater(np.ones(990), np.zeros(990), "mean", strata=(np.arange(990),) * 2)
    assert pairs.pvalue == pytest.approx(2.0**-990, rel=1e-11, abs=0)
    assert 0 < greater(np.tile(x, 3), np.tile(y, 3), "mean").pvalue < 1e-300


@pytest.mark.parametrize(
    "urns",
    [
        Urns.of_coins(np.repeat([1, 3], [90_000, 2000])),
        Urns.of_groups(
            np.repeat([0, 1, 5], [9000, 900, 30]), np.array([0, 9930]), np.array([7000])
        ),
        Urns.of_groups(np.tile([0, 2, 3], 3000), np.arange(3001) * 3, np.full(3000, 2)),
    ],
)
def test_dropping_negligible_tails_keeps_the_moments(urns):
    sums, chances = urns.distribution(urns.checked_size())
    mean = variance = 0
    for start, stop, m in zip(urns.bounds, urns.bounds[1:], urns.chosen, strict=False):
        x = urns.values[start:stop].repeat(urns.counts[start:stop])
        mean += x.sum() / 2 if m < 0 else m * x.mean()
        variance += x @ x / 4 if m < 0 else m * (1 - m / len(x)) * x.var(ddof=1)
    assert (chances.sum(), sums @ chances) == pytest.approx((1, mean), rel=1e-11)
    assert (sums - mean) ** 2 @ chances == pytest.approx(variance, rel=1e-10)


def test_units_offsets_and_containers_change_nothing():
    x, y = np.random.default_rng(0).poisson([[[3]], [[2]]], (2, 30, 3))
    expected = rs.two_sample_test(x, y, "mean", **exact).pvalue
    for change in (
        lambda v: v + 2**62, lambda v: v * 1e-200, lambda v: 1e6 + v / 100, sparse.csr_array,
        lambda v: (50 + v / 10).astype(np.float32), lambda v: v.astype(np.uint8), lambda v: v / 7,
    ):  # fmt: skip
        found = rs.two_sample_test(change(x), change(y), "mean", **exact).pvalue
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_it_is_counted_only_when_an_exact_test_is_asked_for():
    x, y = np.random.default_rng(0).poisson(3, (2, 40, 2))
    test, count = partial(rs.two_sample_test, statistic="rank"), math.comb(80, 40)
    assert test(x, y, n_resamples=count).exact
    assert not test(x, y).exact
    with pytest.raises(ValueError, match="past the limit"):
        test(x, y, n_resamples=count - 1)
    # Several features' distribution pairs them by arrangement, which no count does.
    assert test(x[:10], y[:10], **exact).null_distribution.shape == (184_756, 2)
    assert test(x[:10], y[:10], keep_distribution=False, **exact).about.counted
    for adjust in ("max-t", "pooled-fdr"):
        assert not test(x[:10], y[:10], adjust=adjust, **exact).about.counted
    assert (test(x, y, stop_after=5, **exact).pvalue == test(x, y, **exact).pvalue).all()
    assert not rs.two_sample_test(x[:10, 0] ** 0.3, y[:10, 0] ** 0.3, **exact).about.counted


def test_it_prints_plots_and_pickles(plt):
    x, y = np.random.default_rng(0).poisson([[4], [3]], (2, 40))
    result = pickle.loads(pickle.dumps(rs.two_sample_test(x, y, "rank", **exact)))
    assert "(two-sided, exact)" in repr(result)
    assert "1.08e+23 (every arrangement, counted)" in repr(result)
    assert result.to_frame()["pvalue"].item() == result.pvalue
    (values, chances), (heights, edges, _) = (
        result.exact_distribution,
        result.plot().patches[0].get_data(),
    )
    assert chances[values >= result.statistic].sum() == pytest.approx(result.pvalue / 2)
    assert (edges[1:] + edges[:-1]) @ heights / heights.sum() / 2 == pytest.approx(800, abs=2)
    with pytest.raises(AttributeError, match="exact_distribution"):
        _ = result.null_distribution


COUNTS, REAL = np.arange(3000) % 7, np.random.default_rng(0).normal(size=3000)
WIDE = np.c_[COUNTS, COUNTS[::-1]]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ((COUNTS[:30], COUNTS[:40]), {}, "skew-corrected z can't .*'t' or 'mean' or 'rank' can be"),
        ((COUNTS[:70] - 3,), {}, "skew-corrected z can't .*'t' or 'mean' or 'rank' can be"),
        ((REAL[:30], REAL[30:70]), {"statistic": "welch"}, "one sum. statistic='rank' can be"),
        (
            (REAL[:30], REAL[30:70]),
            {"statistic": "mean"},
            "no even grid.*statistic='rank' can",
        ),
        (
            (REAL[:1500], REAL[1500:]),
            {"statistic": "rank"},
            r"take 1.7e\+09 .*limit.*\. Pass a small",
        ),
        ((WIDE[:30], WIDE[:30]), {"adjust": "max-t"}, "adjust='holm'"),
        ((WIDE[:30], WIDE[:30]), {"adjust": "pooled-fdr"}, "adjust='holm'"),
        ((WIDE[:30], WIDE[:30]), {"keep_distribution": True}, "Leave out `keep_distribution`"),
        ((COUNTS[:900], COUNTS[:900]), {"confidence_level": 0.9}, "counting would take"),
    ],
)
def test_what_cannot_be_counted_is_refused_with_a_remedy(samples, options, message):
    call = rs.two_sample_test if len(samples) == 2 else rs.one_sample_test
    with pytest.raises(ValueError, match=message):
        call(*samples, **options, **exact)
