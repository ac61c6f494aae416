"""`stop_after`, against Besag and Clifford's rule applied to the whole null distribution."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import reshuffle as rs
from reshuffle._drivers import stopping

RNG = np.random.default_rng(0)
N, WIDTH = 40, 12
GROUP, AGE, SITE, USER = np.arange(N) < 16, RNG.normal(size=N), np.arange(N) % 2, np.arange(N) // 2
NOISE = RNG.normal(size=(N, WIDTH))
# From no effect to one that never stops.
BOTH = NOISE + np.outer(GROUP, np.linspace(0, 1.4, WIDTH) ** 2 * np.resize([1, 1, -1], WIDTH))
BOTH[:, 3] = 2
X, Y = BOTH[GROUP], BOTH[~GROUP]
GAPS = np.where(RNG.random(BOTH.shape) < 0.03, np.nan, BOTH)
GAPS[1:, 0] = np.nan
COUNTS = np.rint(abs(BOTH) - 0.3)
ALONG = NOISE + np.outer(AGE, np.arange(WIDTH) / 8)
two = rs.two_sample_test


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    """Or so little work would be one round."""
    monkeypatch.setattr(stopping, "LEAST_ROUND_NANOSECONDS", 0)
    monkeypatch.setattr(stopping, "EFFICIENT_ROUND", 1)


def by_the_rule(whole, hits):
    """The p-values and the resamples used, from a result that has every resample."""
    null, own = (x - whole.about.null_value for x in (whole.null_distribution, whole.statistic))
    slack = np.where(np.isinf(own), 0, 1e-9 * abs(own) + 1e-12)
    upper, lower, far = ~(null < own - slack), ~(null > own + slack), abs(null) >= abs(own) - slack
    tails = {"greater": [upper], "less": [lower], "absolute": [far], "double": [upper, lower]}
    reached = np.min(np.cumsum(tails[whole.about.tail], axis=1), axis=0)
    stopped = reached[-1] >= hits
    used = np.where(stopped, (reached < hits).sum(0) + 1, len(null))
    p = np.where(stopped, hits / used, (reached[-1] + 1) / (len(null) + 1))
    p = np.minimum(len(tails[whole.about.tail]) * p, 1)
    return np.where(np.isnan(own), np.nan, p), np.where(np.isnan(own), 0, used)


def gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def from_the_rest(x, y, axis):
    return gap(x, y, axis) - 0.01 * gap(x, y, axis).mean(-1, keepdims=True)


def split(labels):
    return labels[GROUP], labels[~GROUP]


def decode(model, *data, **options):
    return partial(rs.cross_validation_test, model, *data, cv=2, **options)


CALLS = {
    "one sample": partial(rs.one_sample_test, X),
    "one feature": partial(rs.one_sample_test, X[:, 6]),
    "signed ranks": partial(rs.paired_test, X, Y[:16], "rank", alternative="less"),
    "two samples": partial(two, X, Y),
    "two feature axes": partial(two, *split(BOTH.reshape(N, 3, 4)), "t", two_sided="absolute"),
    "moderated": partial(two, X, Y, "moderated"),
    "median": partial(two, X, Y, "median"),
    "ks": partial(two, X, Y, "ks"),
    "ties": partial(two, *split(COUNTS), "welch"),
    "sparse": partial(two, *map(sparse.csr_array, split(COUNTS))),
    "gaps": partial(two, *split(GAPS), nan_policy="omit"),
    "strata": partial(two, X, Y, strata=split(SITE)),
    "spreads in strata": partial(two, X, Y, np.std, strata=split(SITE)),
    "clusters": partial(two, X, Y, clusters=split(USER)),
    "three samples": partial(rs.k_sample_test, X, Y[:10], Y[10:]),
    "correlation": partial(rs.correlation_test, BOTH[:, 4:], GROUP + 0.1 * AGE),
    "lone x": partial(rs.correlation_test, GROUP + 0.1 * AGE, NOISE, "pearson"),
    "lone callable": partial(rs.correlation_test, AGE, NOISE, lambda x, y, axis: np.vecdot(x, y)),
    "wide x and y": partial(rs.correlation_test, NOISE, BOTH[::-1], "spearman"),
    "lags": partial(rs.autocorrelation_test, BOTH[:, 8:], 4),
    "joint lags": partial(rs.autocorrelation_test, BOTH[:, 8:], 4, joint=True),
    "regression": partial(rs.regression_test, BOTH, GROUP, AGE),
    "own gaps": partial(rs.regression_test, GAPS, GROUP, AGE, nan_policy="omit"),
    "each": partial(rs.regression_test, np.c_[GROUP + AGE, AGE], BOTH[:, ::-1] + NOISE, each=True),
    "anova": partial(rs.anova_test, BOTH, "g + age", {"g": GROUP, "age": AGE}),
    "table": partial(rs.contingency_test, [[9, 4, 7, 5], [4, 8, 6, 9], [5, 5, 9, 3]]),
    "mantel": partial(rs.mantel_test, abs(AGE - AGE[:, None]), abs(ALONG - ALONG[:, None])),
    "energy": partial(rs.multivariate_test, X[:, :3], Y[:, :3]),
    "callable": partial(rs.permutation_test, (X, Y), gap),
    "looped": partial(two, X[:, 5:9], Y[:, 5:9], lambda x, y: {"a": x.min(), "b": y.max()}),
    "mixes features": partial(rs.permutation_test, (X, Y), from_the_rest),
    "counts features": partial(two, X, Y, lambda x, y, axis: gap(x, y, axis) * NOISE[0]),
    "one output of many": partial(two, X, Y, lambda x, y, axis: gap(x, y, axis)[..., 6]),
    "targets": decode(Ridge(), np.c_[SITE, AGE], NOISE + np.outer(SITE, np.arange(WIDTH) / 6)),
    "batched": decode(LogisticRegression(), NOISE[:, :3], GROUP),
    "over points": decode(LogisticRegression(), BOTH[:, None, 4:], GROUP, over=2),
    "estimated chance": decode(Ridge(), BOTH[:, None, 4:], GROUP + 0.1 * AGE, over=2),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:1 feature", "ignore:.*drift", "ignore:.*stationary")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_feature_stops_at_its_own_last_hit(call):
    whole, result = (call(n_resamples=600, rng=1, stop_after=x) for x in (None, 7))
    p, used = by_the_rule(whole, 7)
    assert_array_equal(result.resamples_used, used)
    assert_allclose(result.pvalue, p)
    assert whole.resamples_used is None
    assert used[used > 0].min() < result.n_resamples == 600
    kept = whole.null_distribution[: used.max()].T
    kept = np.where(np.arange(used.max()) < used.T[..., None], kept, np.nan).T
    assert_allclose(result.null_distribution, kept, atol=1e-7)


@pytest.mark.parametrize("name", ["auto", gap])
def test_batches_threads_and_devices_change_nothing(name, place):
    if name is gap:
        name = lambda x, y, axis: place.backend.xp.max(x, axis=axis)  # noqa: E731
    call = partial(two, place.put(X), place.put(Y), name, n_resamples=900, rng=1)
    on_host = (lambda x, y, axis: x.max(axis)) if callable(name) else name
    p, used = by_the_rule(two(X, Y, on_host, n_resamples=900, rng=1), 20)
    for options in ({}, {"batch": 37, "workers": 3}):
        result = call(stop_after=20, **options)
        assert_array_equal(place.get(result.resamples_used), used)
        assert_allclose(place.get(result.pvalue), p)


def test_a_long_batch_on_a_gpu(shim, monkeypatch):
    monkeypatch.setattr(stopping, "LEAST_ROUND", 5000)
    call = partial(two, X[:, 5:8], Y[:, 5:8], "t", n_resamples=5000, rng=1)
    assert_array_equal(call(stop_after=300).resamples_used, by_the_rule(call(), 300)[1])


def test_finished_features_are_no_longer_computed():
    sizes = []

    def counting(x, y, axis):
        sizes.append(x[..., 0].size)
        return gap(x, y, axis)

    wide = np.c_[RNG.normal(size=(N, 300)), BOTH[:, -2:]]
    result = two(*split(wide), counting, n_resamples=20_000, stop_after=20, rng=1)
    assert result.resamples_used.max() == 20_000
    assert sum(sizes) < 2 * result.resamples_used.sum() < 302 * 20_000 / 20


@pytest.mark.parametrize("over", [None, 2])
def test_a_model_that_has_stopped_is_not_refitted(over):
    fits = []

    class Counting(GaussianNB):
        def fit(self, X, y):
            fits.append(1)
            return super().fit(X, y)

    data = NOISE[:, None, :2] if over else NOISE[:, :2]
    result = decode(Counting(), data, GROUP, over=over)(stop_after=3, rng=1)
    assert result.resamples_used.max() < 64
    assert len(fits) < 600


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_an_enumeration_is_taken_in_a_random_order(alternative):
    """In rank order, neighbouring arrangements are alike, and p-values would be far too small."""
    x = np.random.default_rng(1).normal(size=(8, 4000))
    call = partial(rs.one_sample_test, x, statistic="t", alternative=alternative)
    exact, each = call(), [call(stop_after=4, rng=seed) for seed in range(8)]
    p, used = (np.array([getattr(x, name) for x in each]) for name in ("pvalue", "resamples_used"))
    for level in (1 / 16, 1 / 4, 1 / 2):  # Its p-values can take these, so the size is the level.
        assert (p <= level).mean() == pytest.approx(level, abs=3 * (level / 4000) ** 0.5)
    outlasted = exact.pvalue <= 4 / 256
    assert (used[:, outlasted] == 255).all()
    for values in (each[0].pvalue, *each[0].pvalue_interval):
        assert_allclose(values[outlasted], exact.pvalue[outlasted])


@pytest.mark.parametrize("hits", [1, 10])
def test_the_interval_holds_the_pvalue_of_a_full_run(hits):
    x = np.random.default_rng(2).normal(0.2, size=(30, 100))
    call = partial(rs.one_sample_test, x, statistic="t")
    p = call(alternative="greater", n_resamples=10**5, rng=0, keep_distribution=False).pvalue
    each = (call(alternative="greater", stop_after=hits, rng=seed) for seed in range(1, 31))
    held = [(x.pvalue_interval.low <= p) & (p <= x.pvalue_interval.high) for x in each]
    assert 0.92 < np.mean(held) < 0.99


def test_adjustments_read_the_stopped_pvalues():
    call = partial(two, X[:, 4:], Y[:, 4:], stop_after=10, rng=1)
    p = call().pvalue
    assert_allclose(call(adjust="fdr").adjusted_pvalue, stats.false_discovery_control(p))
    assert_allclose(call(adjust="bonferroni").adjusted_pvalue, np.minimum(8 * p, 1))
    holm = np.maximum.accumulate(np.sort(p) * np.arange(8, 0, -1))
    assert_allclose(np.sort(call(adjust="holm").adjusted_pvalue), np.minimum(holm, 1))


@pytest.mark.parametrize("adjust", ["holm", "fdr"])
def test_a_skewed_family_still_passes_its_guard_on_few_resamples(adjust):
    x = np.exp(np.random.default_rng(3).normal(size=(20, 300))) - np.exp(0.5)
    call = partial(rs.one_sample_test, x, adjust=adjust, stop_after=10, rng=1)
    result = call(n_resamples=10**6)
    assert result.about.guard == "bootstrap t"
    assert (
        result.adjusted_pvalue.min()
        > 0.05
        > call(statistic="t", n_resamples=10**6).adjusted_pvalue.min()
    )


@pytest.mark.parametrize("adjust", ["holm", "fdr"])
def test_the_guard_puts_no_floor_under_adjusted_pvalues(adjust):
    x = np.exp(np.random.default_rng(3).normal(size=(40, 10))) - np.exp(0.5)
    x[:, 0] += 50
    x[:, 7:] = 0
    result = rs.one_sample_test(x, adjust=adjust, n_resamples=299_999, stop_after=10, rng=1)
    assert result.about.guard == "bootstrap t"
    assert result.adjusted_pvalue[0] == pytest.approx(7 * 2 / 300_000, rel=1e-3)


def test_five_subjects_are_still_too_few_for_an_anova():
    table = {"time": SITE[:10].astype(str), "subject": USER[:10]}
    result = rs.anova_test(AGE[:10] + 9 * SITE[:10], "time", table, subject="subject", stop_after=5)
    assert result.about.least_pvalue == result.pvalue == 2 / 32


def test_both_of_two_tests_must_stop():
    rng = np.random.default_rng(4)
    clusters = np.r_[np.zeros(200, int), 1 + np.arange(200) // 5]
    y, x = np.exp(2 * rng.normal(size=(400, 30))), np.arange(400) % 20 == 0
    call = partial(rs.regression_test, y, x, clusters=clusters, n_resamples=999, rng=1)
    result, (first, used) = call(stop_after=5), by_the_rule(call(), 5)
    assert "and flipped clusters" in result.about.label
    assert (result.pvalue >= first).all()
    assert (result.pvalue > first).any()
    assert (result.resamples_used >= used).all()


def test_a_counted_test_has_nothing_to_stop():
    call = partial(rs.contingency_test, [[9, 4], [3, 8]])
    result = call(stop_after=5)
    assert (result.exact, result.resamples_used, result.pvalue) == (True, 0, call().pvalue)
    assert "counted" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"adjust": x}, "none can stop") for x in ("max-t", "single-step", "pooled-fdr", "tfce")),
        ({"confidence_level": 0.95}, "a second call"),
        *(({"stop_after": x}, "integer of at least 1") for x in (0, -1, 2.5, True, "10")),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        two(X, Y, **{"stop_after": 10} | options)


def test_the_result_shows_how_far_it_ran(plt):
    peer("pandas")
    one, many = (two(x, y, stop_after=10, rng=1) for x, y in [(X[:, 0], Y[:, 0]), (X, Y)])
    assert f"{one.resamples_used} of at most 9,999, stopping at 10 hits" in repr(one)
    assert "10 to 9,999 of at most 9,999" in repr(pickle.loads(pickle.dumps(many)))
    assert_array_equal(many.to_frame()["resamples_used"], many.resamples_used)
    assert one.plot().patches or one.plot().collections
    # The largest of the features that are still going says nothing of the whole family's.
    assert "Bonferroni" in str([x.get_text() for x in many.plot().figure.findobj(plt.Text)])
    assert rs.autocorrelation_test(AGE, 5, stop_after=10).plot().containers


@pytest.mark.parametrize("statistic", ["t", "robust", "auto"])
def test_a_scan_keeps_its_scale_as_its_predictors_stop(statistic):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(500, 12))
    y = rng.normal(size=(500, 9)) + x[:, :1]
    scan = partial(rs.regression_test, y, x, statistic=statistic, each=True, n_resamples=999, rng=1)
    early = scan(stop_after=20, keep_distribution=True).null_distribution
    assert np.allclose(early[:, 0, 0], scan().null_distribution[:, 0, 0])
