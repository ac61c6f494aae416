"""Strata and clusters, against enumeration and the textbook formulas."""

import itertools

import formulas
import numpy as np
import pandas as pd
import pytest
from agreement import assert_same_bootstrap, assert_same_jackknife, run_both
from drawing import cluster_signs
from least_squares import null_residuals, refit
from numpy.testing import assert_allclose, assert_array_equal
from peers import peer
from scipy import stats
from sites import SITE, USER, N, V, Y, apart, weighted_gap

import reshuffle as rs


def polars(x, **options):
    return peer("polars").Series(x, **options)


def indicators(labels):
    return 1.0 * (labels[:, None] == np.unique(labels))


def relabellings(group, strata):
    """Every distinct way to reorder the labels within strata, the observed one first."""
    rows = [np.flatnonzero(strata == h) for h in set(strata)]
    for choice in itertools.product(
        *(dict.fromkeys(itertools.permutations(group[at])) for at in rows)
    ):
        labels = group.copy()
        labels[np.concatenate(rows)] = np.concatenate(choice)
        yield labels


def assert_enumerates(result, null, place):
    null = np.round(null, 9)
    assert (result.exact, result.n_resamples) == (True, len(null))
    assert_allclose(place.get(result.statistic), null[0], atol=1e-7)
    assert_allclose(
        np.sort(place.get(result.null_distribution)), np.sort(null), rtol=1e-6, atol=1e-7
    )
    assert place.get(result.pvalue) == pytest.approx(np.mean(null >= null[0]))


def elteren(y, group, strata):
    scores = pd.Series(y).groupby(strata).rank() / (np.bincount(strata)[strata] + 1)
    a, b = (null_residuals(np.array(x, float), indicators(strata)) for x in (scores, group == 0))
    each = (strata == at for at in range(strata.max() + 1))
    variance = sum(a[s] @ a[s] * (b[s] @ b[s]) / max(s.sum() - 1, 1) for s in each)
    return a @ b / np.sqrt(variance)


STRATIFIED = {
    "mean": lambda *design: weighted_gap(np.mean, *design),
    "median": lambda *design: weighted_gap(np.median, *design),
    "t": lambda y, group, strata: refit(y, group == 0, indicators(strata), robust=False)[1],
    "welch": lambda y, group, strata: refit(y, group == 0, indicators(strata))[1],
    "rank": elteren,
}


@pytest.mark.parametrize("name", STRATIFIED)
def test_two_samples_within_strata(name, place):
    strata = np.array([0, 1, 0, 2, 1, 1, 0, 3, 2, 1, 0, 1, 3])
    group = np.array([0, 0, 1, 1, 1, 0, 0, 1, 0, 1, 0, 1, 1])
    y = np.array([3, 12, 1, 20, 11, 15, 3, 7, 24, 12, 4, 10, 9]) / 10 + 1013
    result = rs.two_sample_test(
        *map(place.put, apart(y, group)), name, strata=apart(strata, group), alternative="greater"
    )
    assert_enumerates(
        result, [STRATIFIED[name](y - 1013, x, strata) for x in relabellings(group, strata)], place
    )
    assert_allclose(
        place.get(result.estimate),
        STRATIFIED["median" if name == "median" else "mean"](y, group, strata),
    )


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", ["welch", "f"])
def test_k_samples_within_strata(name, k, place):
    strata, y = np.repeat([0, 1], [5, 4]), np.array([3, 1, 4, 1, 5.5, 19, 12, 16, 15])
    group = np.array([0, 1, 2, 0, 1, 2, 2, 1, 0]) % k

    def statistic(labels):
        value = refit(y, indicators(labels)[:, 1:], indicators(strata), name == "welch")[1]
        return value**2 if k == 2 else value / (k - 1 if name == "welch" else 1)

    result = rs.k_sample_test(
        *map(place.put, apart(y, group)), statistic=name, strata=apart(strata, group)
    )
    assert_enumerates(result, [statistic(x) for x in relabellings(group, strata)], place)


@pytest.mark.parametrize("name", ["t", "mean", "rank"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("n", [10_000, 100_000])
def test_a_tiny_group_keeps_its_ties_within_strata(n, step, name, place):
    # Sorted and repeated values make rounding errors add up in one direction.
    samples = np.repeat([0.0, 1.0], [n * 3 // 5, n * 2 // 5]), np.array([0.0, 0, 1, 1])
    strata = [np.arange(len(x)) % 2 for x in samples[::step]]
    ones = rs.two_sample_test(
        *samples[::step],
        lambda x, y, axis: (x if step < 0 else y).sum(axis),
        strata=strata,
        n_resamples=40,
        rng=1,
    ).null_distribution
    assert (ones == 2).sum() > 5
    for alternative, hits in zip(("less", "greater")[::step], (ones >= 2, ones <= 2), strict=True):
        result = rs.two_sample_test(
            *map(place.put, samples[::step]),
            name,
            strata=strata,
            alternative=alternative,
            n_resamples=40,
            rng=1,
        )
        assert place.get(result.pvalue) == pytest.approx((hits.sum() + 1) / 41)


@pytest.mark.parametrize("name", ["f", "rank"])
def test_two_tiny_groups_keep_their_ties_within_strata(name):
    samples = np.repeat([0.0, 1.0], [90_000, 10_000]), np.zeros(4), np.zeros(4)
    strata = [np.arange(len(x)) % 2 for x in samples]
    # No relabelling has the groups any closer than the data has.
    assert (
        rs.k_sample_test(*samples, statistic=name, strata=strata, n_resamples=99, rng=1).pvalue == 1
    )


def cluster_variance(y, users):
    totals = np.bincount(pd.factorize(users)[0], y - y.mean())
    return totals.var(ddof=1) * len(totals) / len(y) ** 2


def cluster_welch(y, group, users):
    variance = sum(map(cluster_variance, apart(y, group), apart(users, group)))
    return formulas.TWO_SAMPLE["mean"](*apart(y, group)) / np.sqrt(variance)


CLUSTERED = {
    "welch": cluster_welch,
    "t": cluster_welch,
    "rank": lambda y, *design: cluster_welch(stats.rankdata(y), *design),
    "mean": lambda y, group, _: formulas.TWO_SAMPLE["mean"](*apart(y, group)),
    "median": lambda y, group, _: formulas.TWO_SAMPLE["median"](*apart(y, group)),
}


@pytest.mark.parametrize("name", CLUSTERED)
def test_whole_clusters_change_groups(name, place):
    users, of_user = USER % 7, np.array([0, 1, 1, 0, 1, 0, 1])
    group, y = of_user[users], Y[:, 0]
    result = rs.two_sample_test(
        *map(place.put, apart(y, group)), name, clusters=apart(users, group), alternative="greater"
    )
    null = [CLUSTERED[name](y, x[users], users) for x in relabellings(of_user, 0 * of_user)]
    assert_enumerates(result, null, place)


@pytest.mark.parametrize(("stratified", "k"), [(False, 2), (False, 3), (True, 2)])
def test_equal_clusters_are_their_means(stratified, k, place):
    group, site = np.arange(N) % k, np.arange(N) // 15
    rows = [np.repeat(x, 8) for x in (group, site, np.arange(N))]
    call = rs.two_sample_test if k == 2 else rs.k_sample_test
    # With strata, "welch" divides by the variance between clusters, and of rows by HC2.
    for name in ("welch", "mean")[stratified : 4 - k]:
        options = {"statistic": name, "rng": 1, "n_resamples": 300}
        ours = call(
            *map(place.put, apart(Y.ravel(), rows[0])),
            strata=apart(rows[1], rows[0]) if stratified else None,
            clusters=apart(rows[2], rows[0]),
            **options,
        )
        means = call(
            *apart(Y.mean(axis=1), group),
            strata=apart(site, group) if stratified else None,
            **options,
        )
        for field in ("estimate", "statistic", "null_distribution", "pvalue"):
            assert_allclose(place.get(getattr(ours, field)), getattr(means, field), 1e-6, 1e-9)


@pytest.mark.parametrize("stratified", [False, True])
def test_clusters_that_hold_both_groups_flip_their_residuals(stratified, place):
    group, y = (np.arange(N) >= 17).astype(int), Y[:, 0]
    labels = {"clusters": apart(USER, group), "strata": apart(SITE, group) if stratified else None}
    nuisance = indicators(SITE * stratified)
    resamples = null_residuals(y, nuisance) * cluster_signs(USER, 50)
    for at, name in enumerate(["mean", "welch"]):
        result = rs.two_sample_test(
            *map(place.put, apart(y, group)), name, n_resamples=50, rng=1, **labels
        )
        expected = [refit(x, group == 0, nuisance, clusters=USER)[at] for x in resamples]
        assert_allclose(place.get(result.null_distribution), expected)


def test_one_sample_flips_whole_clusters(place):
    y = Y[:, 0] - 2
    result = rs.one_sample_test(place.put(y), statistic="t", clusters=USER, n_resamples=50, rng=1)
    expected = [
        refit(x, np.ones(N), np.ones((N, 0)), clusters=USER)[1] for x in y * cluster_signs(USER, 50)
    ]
    assert_allclose(place.get(result.null_distribution), expected)
    for name in ("mean", "median"):
        run_both(rs.paired_test, (Y, V), name, formulas.SIGNS[name], place, clusters=USER)
    swapped = rs.paired_test(Y, V, formulas.TWO_SAMPLE["mean"], clusters=USER)
    assert_array_equal(swapped.pvalue, rs.paired_test(Y, V, "mean", clusters=USER).pvalue)


@pytest.mark.parametrize("name", ["studentized", "pearson"])
def test_correlations_centre_within_strata(name, place):
    def formula(x, y, axis):
        centred = (
            v - v @ indicators(SITE) / np.bincount(SITE) @ indicators(SITE).T for v in (x, y)
        )
        return formulas.CORRELATION[name](*centred)

    run_both(rs.correlation_test, (Y, V), name, formula, place, strata=SITE)


def test_clustered_correlation_is_a_regression(place):
    options = {"clusters": USER, "rng": 1, "n_resamples": 300}
    for x, y in ((V, Y), (Y, V), (np.tile(V[:, None], 8), Y)):
        result = rs.correlation_test(place.put(x), place.put(y), **options)
        assert_allclose(place.get(result.pvalue), rs.regression_test(Y, V, **options).pvalue)
        assert_allclose(place.get(result.estimate), formulas.pearson(Y.T, V))
    slopes = np.array([np.polyfit(V, y, 1)[0] for y in Y.T])
    result = rs.correlation_test(place.put(V), place.put(Y), "pearson", **options)
    assert_allclose(place.get(result.statistic), slopes * V.std() / Y.std(axis=0))
    assert rs.correlation_test(np.ones(N), V, clusters=USER).pvalue == 1


def test_callables_see_rows_in_the_users_order_and_whole_clusters(place):
    group = (np.arange(N) % 3 == 0).astype(int)
    sites = np.concatenate(apart(SITE, group))

    def gap(x, y, axis):
        labels = np.sort(group)
        return np.apply_along_axis(
            lambda v: weighted_gap(np.mean, v, labels, sites), -1, np.concatenate([x, y], -1)
        )

    run_both(
        rs.two_sample_test, apart(Y[:, 0], group), "mean", gap, place, strata=apart(SITE, group)
    )
    group = (USER % 3 == 0).astype(int)
    for name in ("mean", "median"):
        run_both(
            rs.two_sample_test,
            apart(Y, group),
            name,
            formulas.TWO_SAMPLE[name],
            place,
            clusters=apart(USER, group),
        )
    pairings = rs.permutation_test(
        (SITE, SITE),
        lambda a, b: (a != SITE).sum() + (b != SITE).sum(),
        permutation_type="pairings",
        strata=SITE,
        n_resamples=99,
    )
    assert not pairings.null_distribution.any()


LABELS = {
    "strata": {"strata": SITE},
    "clusters": {"clusters": USER},
    "equal clusters": {"clusters": np.arange(N) % 8},
    "both": {"strata": SITE, "clusters": USER},
}


@pytest.mark.filterwarnings("ignore:A quantile's jackknife")
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("name", ["mean", "sum", "std", "median", "ratio", "spearman"])
def test_estimators_match_their_formulas(name, labels, place):
    paired = name in formulas.PAIRED_ESTIMATORS
    samples, formula = (
        [Y, V][: 1 + paired],
        (formulas.ESTIMATORS | formulas.PAIRED_ESTIMATORS)[name],
    )
    # Within strata, a callable's jackknife can't reweight, so its BCa differs. See the next test.
    same_jackknife = "strata" not in labels or name in ("median", "spearman")
    method = "BCa" if same_jackknife else "percentile"
    assert_same_bootstrap(samples, name, formula, place, paired=paired, method=method, **labels)
    if same_jackknife:
        assert_same_jackknife(samples, name, formula, place, paired=paired, **labels)


def weighted_std(w):
    return np.sqrt(w @ (Y - w @ Y / w.sum()) ** 2 / (w.sum() - 1))


WEIGHTED = {
    "mean": lambda w: w @ Y / w.sum(),
    "sum": lambda w: w @ Y,
    "std": weighted_std,
    "ratio": lambda w: w @ Y / (w @ V),
}


def stratified_acceleration(statistic, units, reweight):
    """BCa's a, from deleting each unit. With `reweight`, the rest of its stratum replaces it."""
    pulls = []
    for site in (SITE == 0, SITE == 1):
        members = np.unique(units[site])
        kept = 1 - 1 / len(members)
        weights = np.where(site & reweight, 1 / kept, 1.0)
        values = np.array([statistic(weights * (units != unit)) for unit in members])
        pulls.extend((values.mean(axis=0) - values) * (kept if reweight else 1))
    return np.power(pulls, 3).sum(axis=0) / (6 * np.square(pulls).sum(axis=0) ** 1.5)


@pytest.mark.parametrize("named", [True, False], ids=["named", "callable"])
@pytest.mark.parametrize("design", ["strata", "both"])
@pytest.mark.parametrize("name", WEIGHTED)
def test_stratified_bca_matches_its_formula(name, design, named, place):
    paired, put = name == "ratio", place.put if named else np.asarray
    result = rs.bootstrap(
        tuple(map(put, [Y, V][: 1 + paired])),
        name if named else (formulas.ESTIMATORS | formulas.PAIRED_ESTIMATORS)[name],
        paired=paired, method="BCa", n_resamples=2000, rng=3, **LABELS[design],
    )  # fmt: skip
    get = place.get if named else np.asarray
    drawn, estimate = get(result.bootstrap_distribution), WEIGHTED[name](np.ones(N))
    gaps = np.round(drawn - estimate[:, None], 9)
    bias = stats.norm.ppf(np.mean(gaps < 0, axis=1) + np.mean(gaps == 0, axis=1) / 2)
    a = stratified_acceleration(WEIGHTED[name], LABELS[design].get("clusters", np.arange(N)), named)
    z = bias + stats.norm.ppf([[0.025], [0.975]])
    levels = stats.norm.cdf(bias + z / (1 - a * z))
    expected = [np.quantile(row, at) for row, at in zip(drawn, levels.T, strict=True)]
    assert_allclose(get(result.confidence_interval).T, expected, rtol=1e-7)


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("q", [0, 0.5, 0.97])
def test_bca_deletes_the_same_groups_of_clusters_as_for_a_callable(
    q, stratified, place, monkeypatch
):
    monkeypatch.setattr("reshuffle._statistics.estimators.deletions.MOST_DELETIONS", 10)
    rng = np.random.default_rng(1)
    x, user = rng.lognormal(size=(300, 2)), rng.integers(47, size=300)

    def formula(x, axis):
        return np.quantile(x, q, axis=axis)

    labels = {"clusters": user, "strata": user % 3 if stratified else None}
    assert_same_bootstrap([x], rs.quantile(q), formula, place, **labels)


@pytest.mark.parametrize("size", [2, 3, 20])
def test_stratified_errors_are_unbiased_however_small_the_strata(size):
    x = (
        np.random.default_rng(size).normal(size=(60 // size, size))
        + 9 * np.arange(60 // size)[:, None]
    )
    strata, expected = np.arange(60) // size, np.sqrt(x.var(axis=1, ddof=1).sum() * size) / 60
    for statistic in ("mean", formulas.SIGNS["mean"]):
        assert rs.bootstrap(
            x.ravel(), statistic, strata=strata, rng=1
        ).standard_error == pytest.approx(expected, 0.03)
        jackknife = rs.jackknife(x.ravel(), statistic, strata=strata)
        assert (jackknife.standard_error, jackknife.bias) == pytest.approx((expected, 0), abs=1e-9)


def test_a_stratified_bias_ignores_the_spread_between_strata():
    strata = np.arange(600) // 2
    x = np.random.default_rng(0).normal(size=600) + 5 * (strata % 2)
    expected = -x.reshape(-1, 2).var(axis=1, ddof=1).mean() / 600
    for statistic in (np.var, lambda x, axis: x.var(axis)):
        assert rs.jackknife(x, statistic, strata=strata).bias == pytest.approx(expected, 0.01)


@pytest.mark.parametrize("method", ["BCa", "studentized"])
def test_a_bootstrap_of_equal_clusters_is_one_of_their_means(method, place):
    ours = rs.bootstrap(place.put(Y.ravel()), clusters=np.arange(Y.size) // 8, method=method, rng=1)
    means = rs.bootstrap(Y.mean(axis=1), method=method, rng=1)
    assert_allclose(place.get(ours.confidence_interval), means.confidence_interval)


FORMS = [
    lambda x: [f"user {v}" for v in x],
    lambda x: x * 10**15 - 7,
    lambda x: (100 - 19 * x).astype(np.int8),
    lambda x: x / 7,
    lambda x: pd.Series(x).astype("category"),
    lambda x: pd.Series(x).astype("string"),
    lambda x: pd.MultiIndex.from_arrays([x // 3, x % 3]),
    lambda x: pd.Series([(v // 3, v % 3) if v % 2 else (v,) for v in x]),
    lambda x: polars(x.astype(str)),
    lambda x: np.datetime64("2020") + x,
    lambda x: [v if v % 2 else str(v + 1) for v in x.tolist()],
    lambda x: pd.DataFrame({"a": x // 3, "b": x % 3}),
    lambda x: [(v // 3, "abc"[v % 3]) for v in x],
    lambda x: (x,),
    lambda x: x.astype(">i8"),
    lambda x: pd.DataFrame({"id": 2**60 + x, "other": 0.5}),
]


@pytest.mark.parametrize("form", FORMS)
def test_labels_of_any_type(form):
    def interval(labels):
        return rs.bootstrap(V, clusters=labels, n_resamples=99, rng=1).confidence_interval

    assert interval(form(USER)) == interval(USER)


COLUMNS = [
    lambda x: pd.Series(x, dtype=object),
    lambda x: pd.Series(x, dtype="string"),
    lambda x: pd.Series(x, dtype="category"),
    lambda x: pd.Series(x, dtype="string[pyarrow]").convert_dtypes(dtype_backend="pyarrow"),
    polars,
    lambda x: polars(x, dtype=peer("polars").Categorical),
    lambda x: polars(x, dtype=peer("polars").Enum(sorted(set(x) - {None}))),
]


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_of_text_is_coded_as_its_list_is(column):
    sites, halves = np.array([*"zyxwvuts"])[SITE], ["b", "a"] * (N // 2)
    labels = sites[:25].tolist(), sites[:24:-1].tolist()  # Their labels come in different orders.
    ours, listed = (
        rs.two_sample_test(V[:25], V[25:], strata=x, n_resamples=99, rng=1)
        for x in ([*map(column, labels)], labels)
    )
    assert_array_equal(ours.null_distribution, listed.null_distribution)
    gapped = [*halves[:3], None, *halves[4:]]
    with pytest.raises(ValueError, match=r"1 missing label.*position 3"):
        rs.bootstrap(V, strata=column(gapped))
    table = rs.contingency_test(column(gapped), np.median(V) < V, nan_policy="omit")
    counts = pd.crosstab(np.delete(halves, 3), np.delete(np.median(V) < V, 3))
    assert table.estimate == pytest.approx(stats.fisher_exact(counts).statistic)


@pytest.mark.parametrize("column", [lambda x: pd.Series(x, dtype="Int64"), polars])
def test_a_null_does_not_merge_long_ids(column):
    ids = [None, *(2**60 + at % 2 for at in range(1, 12))]
    table = rs.contingency_test(column(ids), np.arange(12) % 2, nan_policy="omit")
    assert table.pvalue == pytest.approx(stats.fisher_exact([[5, 0], [0, 6]]).pvalue)


def test_long_ids_of_two_dtypes_stay_apart():
    def interval(*clusters):
        return rs.bootstrap((V, V), clusters=clusters, rng=1).confidence_interval

    ids = 2**60 + USER.astype(np.int64)
    assert interval(ids, (ids + 100).astype(np.uint64)) == interval(USER, USER + 100)


def test_omitted_rows_take_their_labels_with_them():
    y = Y[:, :2].copy()
    y[USER == 3, 0] = y[0, 1] = np.nan
    wide = rs.one_sample_test(y, 2, clusters=USER, nan_policy="omit")
    for at, kept in enumerate(~np.isnan(y.T)):
        assert wide.pvalue[at] == rs.one_sample_test(y[kept, at], 2, clusters=USER[kept]).pvalue


HALVES = apart(V, SITE)
REFUSALS = {
    "`strata` must have one label for each of 40": lambda: rs.bootstrap(V, strata=SITE[1:]),
    "`clusters` has 1 missing label": lambda: rs.bootstrap(V, clusters=[*USER[1:], None]),
    "missing label.*position 0": lambda: rs.bootstrap(V, strata=np.r_[np.nan, SITE[1:]]),
    "takes 2 label arrays": lambda: rs.two_sample_test(*HALVES, strata=SITE),
    "spans several strata": lambda: rs.bootstrap(V, strata=USER, clusters=SITE),
    "constant within every stratum": lambda: rs.two_sample_test(*HALVES, strata=apart(SITE, SITE)),
    "stratum has only one observation": lambda: rs.bootstrap(V, strata=np.arange(N) > 0),
    "stratum has only one cluster": lambda: rs.jackknife(V, strata=SITE, clusters=SITE),
    "group has only one cluster": lambda: rs.two_sample_test(*HALVES, clusters=apart(SITE, SITE)),
    "nothing to shuffle": lambda: rs.correlation_test(V, V, strata=range(N)),
    "in one cluster": lambda: rs.paired_test(V, Y, clusters=[0] * N),
    "indexes differ": lambda: rs.bootstrap(pd.Series(V), clusters=pd.Series(USER)[::-1]),
    "no valid permutation test": lambda: rs.two_sample_test(V, V, "median", clusters=(USER, USER)),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_bad_input(message, call):
    with pytest.raises(ValueError, match=message):
        call()
