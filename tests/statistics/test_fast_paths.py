"""A named statistic gives what its plain formula gives as a callable, on the same seed."""

from functools import partial

import formulas
import numpy as np
import pytest
from agreement import assert_same_bootstrap, assert_same_jackknife, run_both
from numpy.testing import assert_allclose

import reshuffle as rs

# Sizes that are ranked, and sizes that are drawn freely; features that are added, and multiplied.
SHAPES = [(13, ()), (75, (2,)), (40, (3, 3))]


def sample(n, features, seed, offset=50):
    values = np.random.default_rng(seed).lognormal(size=(n, *features))
    return np.round(values, 1) + offset


@pytest.mark.parametrize(("n", "features"), SHAPES)
class TestTests:
    @pytest.mark.parametrize("name", formulas.SIGNS)
    def test_one_sample(self, name, n, features, place):
        x = np.round(sample(n, features, 0) * 10)
        run_both(rs.one_sample_test, [x], name, formulas.SIGNS[name], place, popmean=512)

    @pytest.mark.parametrize("name", formulas.TWO_SAMPLE)
    def test_two_samples(self, name, n, features, place):
        samples = sample(n, features, 0), sample(n // 2 + 1, features, 1)
        formula = formulas.TWO_SAMPLE[name]
        formula = partial(formula, alternative="greater") if name == "ks" else formula
        run_both(rs.two_sample_test, samples, name, formula, place, alternative="greater")

    @pytest.mark.parametrize("k", [3, 8])
    @pytest.mark.parametrize("name", formulas.K_SAMPLE)
    def test_k_samples(self, name, k, n, features, place):
        samples = [sample(n // 2 + seed, features, seed) for seed in range(k)]
        run_both(rs.k_sample_test, samples, name, formulas.K_SAMPLE[name], place)

    @pytest.mark.parametrize("lone", [None, 0, 1])
    @pytest.mark.parametrize("name", formulas.CORRELATION)
    def test_correlation(self, name, lone, n, features, place):
        samples = [sample(n, () if at == lone else features, at) for at in (0, 1)]
        run_both(rs.correlation_test, samples, name, formulas.CORRELATION[name], place)

    def test_functions_of_means(self, n, features, place):
        samples = sample(n, features, 0), sample(n + 3, features, 1)
        run_both(
            rs.two_sample_test, samples, np.std, lambda x, y, axis: x.std(axis) - y.std(axis), place
        )

    def test_quantiles(self, n, features, place):
        def upper(x, axis):
            return np.quantile(x, 0.8, axis=axis)

        samples = sample(n, features, 0), sample(n, features, 1)
        run_both(rs.paired_test, samples, rs.quantile(0.8), upper, place)
        gap = lambda x, y, axis: upper(x, axis) - upper(y, axis)  # noqa: E731
        run_both(rs.two_sample_test, samples, rs.quantile(0.8), gap, place)


def test_features_in_many_tiles():
    x, y = sample(9, (1500,), 0), sample(14, (1500,), 1)
    for name in ("welch", "mean", "rank", "median"):
        wide = rs.two_sample_test(x, y, name, n_resamples=200, rng=1)
        for at in (0, 700, 1499):
            alone = rs.two_sample_test(x[:, at], y[:, at], name, n_resamples=200, rng=1)
            assert wide.pvalue[at] == alone.pvalue
            assert_allclose(wide.null_distribution[:, at], alone.null_distribution, atol=1e-10)


@pytest.mark.filterwarnings("ignore:A quantile's jackknife")
@pytest.mark.parametrize(("n", "features"), SHAPES)
class TestEstimators:
    @pytest.mark.parametrize("name", formulas.ESTIMATORS)
    @pytest.mark.parametrize("layout", ["one", "two", "paired"])
    def test_of_samples(self, name, layout, n, features, place):
        formula, paired = formulas.ESTIMATORS[name], layout == "paired"
        samples = [sample(n, features, 0), sample(n if paired else n + 6, features, 1)]

        def plain(*each, axis):
            return formula(each[0], axis) - sum(formula(x, axis) for x in each[1:])

        samples = samples[:1] if layout == "one" else samples
        assert_same_jackknife(samples, name, plain, place, paired=paired)
        if name != "median" or features or paired:  # Otherwise no rows are drawn.
            assert_same_bootstrap(samples, name, plain, place, paired=paired)

    @pytest.mark.parametrize("name", formulas.PAIRED_ESTIMATORS)
    def test_of_pairs(self, name, n, features, place):
        samples, formula = (
            [sample(n, (), 0), sample(n, features, 1)],
            formulas.PAIRED_ESTIMATORS[name],
        )
        assert_same_jackknife(samples, name, formula, place, paired=True)
        assert_same_bootstrap(samples, name, formula, place, paired=True)

    def test_from_means(self, n, features, place):
        sharpe = rs.from_means(lambda x: (x, x * x), lambda m, m2: m / (m2 - m * m) ** 0.5)
        samples = [sample(n, features, 0, offset=0)]
        assert_same_bootstrap(samples, sharpe, lambda x, axis: x.mean(axis) / x.std(axis), place)


@pytest.mark.parametrize("method", ["percentile", "basic", "normal", "studentized"])
def test_every_interval(method, place):
    samples = sample(30, (2,), 0), sample(41, (2,), 1)
    assert_same_bootstrap(samples, "mean", formulas.TWO_SAMPLE["mean"], place, method=method)


@pytest.mark.parametrize(
    "function",
    [np.mean, np.sum, np.var, np.std, np.average, np.median, partial(np.std, ddof=1),
     partial(np.percentile, q=90), partial(np.quantile, q=0.1)],
)  # fmt: skip
def test_numpy_functions_keep_their_meaning_on_the_fast_path(function, shim):
    x = sample(25, (2,), 0)
    fast = rs.bootstrap((x,), function, n_resamples=100, rng=1)
    assert {"replacement_sums", "positions"} & set(shim.launches)
    plain = rs.bootstrap((x,), lambda x, axis: function(x, axis=axis), n_resamples=100, rng=1)
    assert_allclose(fast.bootstrap_distribution, plain.bootstrap_distribution)


def test_an_outlier_costs_other_resamples_no_digits():
    x = np.r_[1e12, np.random.default_rng(0).normal(size=30)]
    fast, plain = (rs.bootstrap(x, f, rng=1) for f in ("std", formulas.ESTIMATORS["std"]))
    assert_allclose(fast.bootstrap_distribution, plain.bootstrap_distribution, rtol=1e-9)
    assert_allclose(rs.jackknife(x, "std").jackknife_distribution[0], x[1:].std(ddof=1))


def test_float32_products_stay_close(place):
    x = place.put(sample(60, (20,), 0, offset=-1.6))
    single, double = (rs.one_sample_test(x, dtype=dtype, rng=1) for dtype in (np.float32, None))
    assert_allclose(place.get(single.statistic), place.get(double.statistic))
    assert_allclose(
        place.get(single.null_distribution), place.get(double.null_distribution), atol=1e-4
    )
    assert_allclose(place.get(single.pvalue), place.get(double.pvalue), atol=1e-3)


def test_tiles_of_one_feature_keep_their_own_partners(place, monkeypatch):
    x, y = sample(30, (3,), 0), sample(30, (3,), 1)
    monkeypatch.setattr("reshuffle._engine.MEMORY_BYTES", 128 * 60)
    run_both(rs.correlation_test, (x, y), "pearson", formulas.pearson, place)


def test_float32_changes_nothing_where_sums_are_float64_anyway():
    x = np.random.default_rng(0).normal(size=(60, 50))
    single, double = (rs.one_sample_test(x, dtype=dtype, rng=1) for dtype in (np.float32, None))
    assert_allclose(single.pvalue, double.pvalue, rtol=0)
