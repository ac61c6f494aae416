"""The autocorrelation test and the block bootstraps."""

import itertools

import formulas
import numpy as np
import pytest
from agreement import assert_same_bootstrap, assert_same_jackknife
from drawing import Draws
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer
from scipy import signal, stats

import reshuffle as rs
from reshuffle._backends.cpu import CPU
from reshuffle._engine.loop import Batch
from reshuffle._plans.blocks import Blocks
from reshuffle._statistics.series.autocorrelation import default_bandwidth
from reshuffle._statistics.series.stationarity import looks_nonstationary
from simulations import replication

KINDS = ["stationary", "circular", "moving"]


def autoregression(phi, *shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(shape[0] + 200, *shape[1:]))
    return signal.lfilter([1], [1, -phi], noise, axis=0)[200:]


def by_double_sums(x, lag, name, bandwidth, floor=None):
    n, d = len(x), x - x.mean()
    products, variance = d[:-lag] * d[lag:], d.var()
    y, z = np.r_[products - products.mean(), np.zeros(lag)], d * d - variance
    near = abs(np.subtract.outer(range(n), range(n))) <= bandwidth
    rho, (t2, nu, k2) = (
        products.mean() / variance,
        (u @ near @ v / n for u, v in ((y, y), (y, z), (z, z))),
    )
    if name == "plain":
        return np.sqrt(n) * rho
    gamma = (t2 if name == "autocovariance" else t2 - rho * nu + rho**2 * k2) / variance**2
    return (
        np.sqrt(n)
        * rho
        / np.sqrt(max(gamma, y @ y / (4 * n * variance**2) if floor is None else floor))
    )


@pytest.mark.parametrize(("bandwidth", "floor"), [(None, None), (0, 1e-6), (9, 0.5), (500, None)])
@pytest.mark.parametrize("name", ["autocorrelation", "autocovariance", "plain"])
def test_every_permutation_gets_the_papers_statistic(name, bandwidth, floor, place):
    x, lags = autoregression(0.3, 43, 2) + 1000, [4, 1, 40]
    result = rs.autocorrelation_test(
        place.put(x), lags, bandwidth, floor, statistic=name, n_resamples=20, rng=1
    )
    orders = np.vstack([range(43), rs.permutation_indices(43, 20, rng=1)])
    reach = 4 if bandwidth is None else bandwidth
    expected = [
        [[by_double_sums(own[at], lag, name, reach, floor) for own in x.T] for lag in lags]
        for at in orders
    ]
    assert_allclose(place.get(result.statistic), expected[0], rtol=1e-7)
    assert_allclose(place.get(result.null_distribution), expected[1:], rtol=1e-7)


@pytest.mark.filterwarnings("ignore:.*like a random walk")
@pytest.mark.parametrize("n", [4, 7, 8, 9, 15, 17, 57, 64, 65, 250])
def test_any_length_lag_and_bandwidth(n):
    x, lags = autoregression(0.3, n), sorted({1, n // 2 - 1, n - 3})
    for reach in (0, 1, n // 8, n - 1):
        expected = [by_double_sums(x, lag, "autocorrelation", reach) for lag in lags]
        result = rs.autocorrelation_test(x, lags, reach, n_resamples=1)
        assert_allclose(result.statistic, expected, rtol=1e-7)


@pytest.mark.parametrize("name", ["autocorrelation", "autocovariance", "plain"])
@pytest.mark.parametrize("counts", [[3, 1, 4, 1, 5, 9], [0, 1, 1, 0, 2, 2], [1, 0, 0, 1, 0, 1]])
def test_exact_pvalues_count_ties(counts, name):
    null = np.round(
        [by_double_sums(np.array(x), 2, name, 2, 0.1) for x in itertools.permutations(counts)], 9
    )
    for alternative, hits in (("greater", null >= null[0]), ("less", null <= null[0])):
        x = np.array(counts) / 10 + 1013.3
        result = rs.autocorrelation_test(x, [2], None, 0.1, statistic=name, alternative=alternative)
        assert result.pvalue == pytest.approx([hits.mean()])


def test_the_default_bandwidth_takes_a_whole_cube_root():
    assert [default_bandwidth(n) for n in (7, 8, 999, 1000, 10**6)] == [2, 3, 10, 11, 101]


def test_many_series_match_their_own_calls():
    x = autoregression(0.2, 60, 1200)
    wide = rs.autocorrelation_test(x, 3, n_resamples=99, rng=1)
    for at in (0, 600, 1199):
        alone = rs.autocorrelation_test(x[:, at], 3, n_resamples=99, rng=1)
        assert_array_equal(wide.pvalue[:, at], alone.pvalue)
        assert_allclose(wide.estimate[:, at], alone.estimate)


def test_constant_and_alternating_series():
    assert rs.autocorrelation_test([0.1] * 30, 2).pvalue.tolist() == [1, 1]
    result = rs.autocorrelation_test([0.1, 0.3] * 20, 2, rng=1)
    assert_array_equal([result.statistic, result.pvalue], [[-np.inf, np.inf], [2e-4, 2e-4]])


def test_the_replication_shows_the_papers_rates():
    for series in ("m = 0", "m = 2"):
        x = replication.simulate(series, 100, 600)
        options = {"alternative": "greater", "n_resamples": 199}
        for row, published in replication.PAPER[series].items():
            rate = replication.rejection_rate(
                rs.autocorrelation_test, x, **options, **replication.TESTS[row]
            )
            assert abs(rate - published[1]) < 3.5 * np.sqrt(published[1] / 600)


def test_drift_is_warned_of_and_stationary_series_seldom_are():
    def share(x):
        return looks_nonstationary(x.T).mean()

    for n in (30, 100, 1000):
        assert max(share(autoregression(phi, n, 1000)) for phi in (-0.5, 0, 0.5)) < 0.015
    assert share(autoregression(1, 200, 1000)) > 0.95
    assert share(autoregression(0, 200, 1000) + np.linspace(0, 3, 200)[:, None]) > 0.95
    with pytest.warns(rs.ResamplingWarning, match="differencing"):
        rs.autocorrelation_test(autoregression(1, 300))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **o: rs.autocorrelation_test(x, 2, rng=1, **o).pvalue,
        lambda x, **o: rs.bootstrap((x,), blocks="moving", block_length=4, rng=1, **o).bias,
    ],
)
def test_omitting_trims_the_ends_and_refuses_gaps_inside(call):
    x = autoregression(0.3, 50, 2)
    x[:2, 0] = x[-1, 1] = np.nan
    assert_allclose(call(x, nan_policy="omit").T, [call(x[2:, 0]), call(x[:-1, 1])])
    x[20, 1] = np.nan
    with pytest.raises(ValueError, match="inside the series"):
        call(x, nan_policy="omit")


X = autoregression(0.5, 20)
REFUSALS = {
    "Use lags up to 17": lambda: rs.autocorrelation_test(X, 18),
    "Lag 10000000000 leaves": lambda: rs.autocorrelation_test(X, 10**10),
    "`lags` must be an integer of at least 1": lambda: rs.autocorrelation_test(X, [0, 1]),
    "none twice": lambda: rs.autocorrelation_test(X, [1, 1]),
    "`bandwidth` must be an integer of at least 0": lambda: rs.autocorrelation_test(X, 1, -1),
    "`variance_floor`": lambda: rs.autocorrelation_test(X, variance_floor=-1),
    "20 observations.*such as 3": lambda: rs.bootstrap(X, blocks="circular", block_length=20),
    "whole number": lambda: rs.bootstrap(X, blocks="moving", block_length=2.5),
    "needs `blocks`": lambda: rs.bootstrap(X, block_length=5),
    "can't go with": lambda: rs.bootstrap(X, blocks="moving", clusters=X > 0),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_bad_input(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def block_rows(plan, rows):
    return Draws(plan, 1).on(CPU).indices(Batch(range(rows)))


@pytest.mark.parametrize("length", [1.5, 20, 700])
def test_stationary_blocks_have_geometric_lengths(length):
    n = 100_000
    rows = block_rows(Blocks(n, "stationary", length), 20 if length < 100 else 200)
    starts = np.flatnonzero((np.diff(rows.ravel()) - 1) % n)
    edges = np.unique(stats.geom.ppf(np.linspace(0.05, 0.95, 10), 1 / length))
    counts = np.bincount(np.searchsorted(edges, np.diff(starts)))
    chances = np.diff(np.r_[0, stats.geom.cdf(edges, 1 / length), 1])
    assert stats.chisquare(counts, chances * counts.sum()).pvalue > 1e-4


@pytest.mark.parametrize(("kind", "starts"), [("moving", 7), ("circular", 10)])
def test_fixed_blocks_start_anywhere_they_may(kind, starts):
    rows = block_rows(Blocks(10, kind, 4), 20_000)
    assert_array_equal(rows, (np.repeat(rows[:, ::4], 4, axis=1)[:, :10] + np.arange(10) % 4) % 10)
    counts = np.bincount(rows[:, ::4] @ starts ** np.arange(3))
    assert len(counts) == starts**3
    assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("features", "length"), [((), 5), ((8,), 3), ((8,), 12)])
@pytest.mark.parametrize("name", ["mean", "std", "median", "slope", "spearman"])
def test_named_statistics_match_their_formulas(name, features, length, kind, place):
    paired = name in formulas.PAIRED_ESTIMATORS
    samples = [autoregression(0.5, 47, *features, seed=seed) + 9 for seed in range(1 + paired)]
    formula = (formulas.ESTIMATORS | formulas.PAIRED_ESTIMATORS)[name]
    options = {"blocks": kind, "block_length": length, "paired": paired}
    assert_same_bootstrap(samples, name, formula, place, **options)
    assert_same_jackknife(samples, name, formula, place, **options)


@pytest.mark.parametrize("phi", [0, 0.3, 0.8, -0.6, 0.97])
@pytest.mark.parametrize("n", [40, 300, 5000])
def test_the_automatic_length_is_archs(n, phi, place):
    x = autoregression(phi, n, 3, seed=n)
    theirs = np.maximum(peer("arch.bootstrap").optimal_block_length(x).max(), 1)
    stationary, circular = (
        rs.bootstrap((place.put(x),), blocks=kind, n_resamples=9).block_length for kind in KINDS[:2]
    )
    assert (stationary, circular) == pytest.approx(
        (theirs["stationary"], np.ceil(theirs["circular"]))
    )


def test_the_automatic_length_follows_the_statistic():
    volatility = np.exp(autoregression(0.95, 3000) * 0.2)
    returns = volatility * np.random.default_rng(1).normal(size=3000)
    mean, variance, plain = (
        rs.bootstrap(returns, statistic, blocks="stationary", n_resamples=9).block_length
        for statistic in ("mean", "var", np.ptp)
    )
    assert variance > 5 * mean
    assert plain == pytest.approx(variance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal", "studentized"])
def test_intervals_cover_the_mean_of_a_dependent_series(method, kind):
    x = autoregression(0.5, 400, 500)
    options = {"method": method, "n_resamples": 300, "rng": 1}
    low, high = rs.bootstrap((x,), blocks=kind, block_length=12, **options).confidence_interval
    assert 0.89 < np.mean((low < 0) & (high > 0)) < 0.98


def test_studentized_blocks_agree_with_a_jackknife_of_each_resample(place):
    options = {"blocks": "circular", "block_length": 6, "method": "studentized"}
    assert_same_bootstrap(
        [autoregression(0.5, 90, 2)], "mean", formulas.SIGNS["mean"], place, **options
    )


def test_the_block_jackknife_of_a_mean_is_the_error_of_its_block_means():
    x = autoregression(0.5, 120)
    result = rs.jackknife(x, blocks="moving", block_length=10)
    assert result.standard_error == pytest.approx(stats.sem(x.reshape(12, 10).mean(axis=1)))


@pytest.mark.parametrize("name", ["autocorrelation", "autocovariance", "plain"])
def test_the_joint_test_adds_the_squares_of_the_lags(name, place):
    x, lags = np.round(np.exp(autoregression(0.2, 43, 3)), 1), [4, 1, 9]
    result = rs.autocorrelation_test(
        place.put(x), lags, 4, statistic=name, joint=True, adjust="single-step", n_resamples=40,
        rng=1,
    )  # fmt: skip
    orders = np.vstack([range(43), rs.permutation_indices(43, 40, rng=1)])
    sums = np.array([
        [sum(by_double_sums(own[at], lag, name, 4) ** 2 for lag in lags) for own in x.T]
        for at in orders
    ])  # fmt: skip
    assert_allclose(place.get(result.statistic), sums[0])
    assert_allclose(place.get(result.null_distribution), sums[1:])
    assert_allclose(place.get(result.pvalue), (sums >= sums[0]).mean(axis=0))
    largest = sums.max(axis=1, keepdims=True)
    assert_allclose(place.get(result.adjusted_pvalue), (largest >= sums[0]).mean(axis=0))
    each = np.array([[by_double_sums(own, lag, "plain", 0) for own in x.T] for lag in lags])
    assert_allclose(place.get(result.estimate), np.sqrt((each**2).mean(axis=0) / 43))


def test_the_joint_test_counts_ties():
    x = np.array([0, 0, 0.3, 0.3, 0, 0.1, 0])
    null = np.array([
        sum(by_double_sums(np.array(own), lag, "plain", 0) ** 2 for lag in (1, 2))
        for own in itertools.permutations(x)
    ])  # fmt: skip
    result = rs.autocorrelation_test(x, 2, statistic="plain", joint=True)
    assert result.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-9))
    assert rs.autocorrelation_test(np.ones(30), 3, joint=True).pvalue == 1


def test_the_joint_test_holds_where_ljung_box_does_not():
    x = replication.simulate("m = 2", 300, 500)
    rate = replication.rejection_rate(
        rs.autocorrelation_test, x, lags=10, joint=True, n_resamples=99
    )
    assert rate < 0.07 < 0.2 < np.mean(replication.ljung_box(x, 10) <= 0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("outlier", [1e9, -1e13])
def test_an_outlier_spoils_no_resample_that_leaves_it_out(kind, outlier, place):
    x = np.random.default_rng(0).normal(size=200)
    x[5] = outlier
    design = {"blocks": kind, "block_length": 10, "n_resamples": 50, "rng": 1}
    result = rs.bootstrap(place.put(x), "std", method="percentile", **design)
    expected = x[rs.bootstrap_indices(200, **design)].std(axis=1, ddof=1)
    assert (expected < 2).any()
    assert_allclose(place.get(result.bootstrap_distribution), expected, rtol=1e-8)
