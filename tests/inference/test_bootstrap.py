"""The bootstrap and the jackknife against theory."""

import itertools
from functools import partial

import formulas
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

X, Y = np.random.default_rng(0).lognormal(size=(2, 40))


def test_the_distribution_is_of_the_public_index_matrix():
    result = rs.bootstrap(X, n_resamples=500, rng=4)
    assert_allclose(result.bootstrap_distribution, X[rs.bootstrap_indices(40, 500, rng=4)].mean(1))


@pytest.mark.parametrize(
    ("n", "q"), [(5, 0.5), (4, 0.5), (5, 0.1), (5, 0.95), (4, 0), (4, 1), (2, 0.3)]
)
def test_quantiles_drawn_without_rows_have_the_exact_distribution(n, q, place):
    x = 3.0 ** np.arange(n)
    every = np.quantile(list(itertools.product(x, repeat=n)), q, axis=1).round(9)
    values, weights = np.unique(every, return_counts=True)
    result = rs.bootstrap(place.put(x), rs.quantile(q), n_resamples=100_000, rng=n)
    drawn = place.get(result.bootstrap_distribution).round(9)
    counts = (drawn[:, None] == values).sum(axis=0)
    assert stats.chisquare(counts, weights * 100_000 / n**n).pvalue > 1e-4


def test_a_large_samples_median_follows_the_binomial_law():
    drawn = rs.bootstrap(
        np.arange(10_001), "median", n_resamples=50_000, rng=1
    ).bootstrap_distribution
    points = np.arange(4850, 5150)
    exact = stats.binom.sf(5000, 10_001, (points + 1) / 10_001)
    assert_allclose((drawn[:, None] <= points).mean(axis=0), exact, atol=0.008)


def stratum_resamples(x):
    """Each way to omit a row, and to refill the stratum from the rest."""
    return [y for at in range(len(x)) for y in itertools.product(np.delete(x, at), repeat=len(x))]


@pytest.mark.parametrize("q", [0, 0.3, 0.5, 0.9, 1])
@pytest.mark.parametrize("strata", ["aabb", "abcabcb", "abbaaab", "aaaa", "abcdedcbae"])
def test_stratified_quantiles_have_the_exact_distribution(strata, q, place):
    x, strata = 3.0 ** np.arange(len(strata)), np.array(list(strata))
    x[1] = x[2]
    each = itertools.product(*(stratum_resamples(x[strata == s]) for s in set(strata)))
    every = np.quantile([sum(y, ()) for y in each], q, axis=1).round(6)
    values, weights = np.unique(every, return_counts=True)
    result = rs.bootstrap(
        place.put(x[::-1].copy()), rs.quantile(q), strata=strata[::-1], n_resamples=50_000, rng=3,
        method="percentile",
    )  # fmt: skip
    drawn = place.get(result.bootstrap_distribution).round(6)
    counts = (drawn[:, None] == values).sum(axis=0)
    assert stats.chisquare(counts, weights * 50_000 / len(every)).pvalue > 1e-4


@pytest.mark.parametrize("q", [0.01, 0.5])
@pytest.mark.parametrize(("size", "apart"), [(2, 0), (2, 0.1), (5, 0), (400, 0), (150, 9)])
def test_long_stratified_quantiles_are_like_those_of_drawn_rows(size, apart, q):
    """Only rows near the quantile are swept. A square shows the pair's law, not only its sum's."""
    strata = np.arange(1200) // size
    x = stats.rankdata(np.random.default_rng(size).normal(strata * apart)) ** 2
    call = partial(rs.bootstrap, statistic=rs.quantile(q), strata=strata, method="percentile")
    drawn = call(x, n_resamples=20_000, rng=1).bootstrap_distribution
    rows = call((np.c_[x, x],), n_resamples=10_000, rng=2).bootstrap_distribution[0]
    values, codes = np.unique(np.r_[drawn, rows].round(6), return_inverse=True)
    table = np.array([np.bincount(y, minlength=len(values)) for y in np.split(codes, [20_000])])
    rare = table.sum(axis=0) < 20
    assert stats.chi2_contingency(np.c_[table[:, ~rare], table[:, rare].sum(1) + 1])[1] > 1e-4
    assert_array_equal(call(x, n_resamples=30, batch=7, rng=1).bootstrap_distribution, drawn[:30])


def test_medians_of_several_features_keep_their_joint_distribution():
    both = rs.bootstrap((np.c_[X, -X],), "median", rng=1).bootstrap_distribution
    assert_allclose(both[0], -both[1])


@pytest.mark.parametrize("method", ["BCa", "studentized"])
@pytest.mark.parametrize("statistic", ["mean", "median", lambda x, axis: x.var(axis)])
def test_continuing_equals_one_longer_run(statistic, method):
    first = rs.bootstrap(X, statistic, n_resamples=500, method=method, rng=np.random.default_rng(1))
    more = rs.bootstrap(X, statistic, n_resamples=500, method=method, bootstrap_result=first, rng=5)
    whole = rs.bootstrap(X, statistic, n_resamples=1000, method=method, rng=first.seed)
    assert_array_equal(more.bootstrap_distribution, whole.bootstrap_distribution)
    assert (more.confidence_interval, more.n_resamples) == (whole.confidence_interval, 1000)


def test_studentized_ratio_uses_the_delta_method():
    def ratio_and_error(x, y):
        ratio = x.mean(-1, keepdims=True) / y.mean(-1, keepdims=True)
        return ratio[..., 0], (x - ratio * y).std(-1) / y.mean(-1)

    rows = rs.bootstrap_indices(40, 999, rng=1)
    (estimate, error), (values, errors) = ratio_and_error(X, Y), ratio_and_error(X[rows], Y[rows])
    expected = estimate - error * np.quantile((values - estimate) / errors, [0.975, 0.025])
    result = rs.bootstrap((X, Y), "ratio", method="studentized", n_resamples=999, rng=1)
    assert_allclose(result.confidence_interval, expected, rtol=1e-7)


@pytest.mark.parametrize("name", [*formulas.ESTIMATORS, *formulas.PAIRED_ESTIMATORS])
def test_studentized_intervals_approach_the_others_in_large_samples(name):
    x, y = np.random.default_rng(1).normal(3, 1, size=(2, 150 if name == "spearman" else 3000))
    t, plain = (
        rs.bootstrap(
            (x, y + x), name, method=method, n_resamples=1000 if name == "spearman" else 2000, rng=1
        )
        for method in ("studentized", "percentile")
    )
    assert_allclose(t.confidence_interval, plain.confidence_interval, atol=0.6 * t.standard_error)


def test_a_studentized_limit_may_be_infinite_but_not_nan():
    low, high = rs.bootstrap([0, 0, 0, 0, 1], method="studentized", rng=1).confidence_interval
    assert np.isfinite(low)
    assert high == np.inf


@pytest.mark.parametrize(
    ("statistic", "varies"),
    # Hardly any resample has all six distinct values, so that count's limits both reach the top.
    [(np.min, True), (np.max, True), ("median", True), (lambda x: len(set(x)), False)],
)
def test_bca_is_finite_where_scipys_is_nan(statistic, varies):
    result = rs.bootstrap([1, 2, 3, 3, 3, 3, 4, 5, 7], statistic, rng=1)
    (low, high), drawn = result.confidence_interval, result.bootstrap_distribution
    assert drawn.min() <= low <= result.estimate <= high <= drawn.max()
    assert low < high or not varies


def test_bca_for_a_callable_on_many_rows_deletes_groups():
    x, sizes = np.sort(np.random.default_rng(0).lognormal(size=10_000)), []

    def mean(x, axis):
        sizes.append(x.size)
        return x.mean(axis)

    plain, named = (
        rs.bootstrap(x, f, method="BCa", n_resamples=1000, rng=1) for f in (mean, "mean")
    )
    assert sum(sizes) < 3100 * x.size
    assert_allclose(
        plain.confidence_interval, named.confidence_interval, atol=0.02 * named.standard_error
    )


def test_the_jackknife_matches_its_closed_forms():
    assert rs.jackknife(X).standard_error == pytest.approx(stats.sem(X))
    assert rs.jackknife((X, Y[:9])).standard_error == pytest.approx(
        np.hypot(stats.sem(X), stats.sem(Y[:9]))
    )
    biased = rs.jackknife(X, np.var)
    assert biased.estimate - biased.bias == pytest.approx(X.var(ddof=1))
    with pytest.warns(rs.ResamplingWarning, match="unreliable"):
        rs.jackknife(X, "median")
    with pytest.raises(ValueError, match="once an observation is left out"):
        rs.jackknife([1, 2], "std")


@pytest.mark.parametrize("strata", [None, np.arange(40) % 3])
def test_long_data_gets_the_same_standard_errors_a_stretch_at_a_time(strata, place, monkeypatch):
    def interval():
        options = {"method": "studentized", "strata": strata, "n_resamples": 99, "rng": 1}
        return place.get(
            rs.bootstrap((place.put(X), place.put(Y)), "slope", **options).confidence_interval
        )

    whole = interval()
    monkeypatch.setattr("reshuffle._statistics.estimators.studentized.MOST_HELD_TERMS", 500)
    assert_allclose(interval(), whole)


def test_a_stratified_jackknife_can_delete_an_outlier(place):
    y, cluster = np.r_[1e12, Y[1:]], np.arange(40) // 2
    stratum, expected = cluster // 5, []
    for at in range(20):
        weights = np.where(stratum == at // 5, 5 / 4, 1)[cluster != at]
        cov = np.cov(X[cluster != at], y[cluster != at], aweights=weights)
        expected.append(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))
    result = rs.jackknife(
        (place.put(X), place.put(y)), "pearson", paired=True, strata=stratum, clusters=cluster
    )
    assert_allclose(place.get(result.jackknife_distribution), expected, atol=1e-9)
