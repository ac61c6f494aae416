"""The tests of whole rows, against plain formulas, enumeration and R."""

import json
import pickle
import threading
import time
import tracemalloc
from concurrent.futures import Executor, Future
from functools import partial
from itertools import combinations, permutations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform

import reshuffle as rs
from reshuffle import _engine
from reshuffle._backends import CPU
from reshuffle._engine.threads import in_order
from reshuffle._statistics.distances import dispersion
from reshuffle._statistics.distances.pairs import Pairs

DUNE = json.loads((Path(__file__).parent / "data" / "dune.json").read_text())
METRICS = ["euclidean", "cityblock", "cosine", "correlation", "braycurtis"]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def square(rows, metric="euclidean"):
    return squareform(pdist(np.reshape(rows, (len(rows), -1)), metric))


def indicators(labels):
    return (np.asarray(labels)[:, None] == np.unique(labels)).astype(float)


def hat(*columns):
    x = np.column_stack(columns)
    return x @ np.linalg.pinv(x, rcond=1e-10)


def orders(n, strata=None):
    """Every order that keeps rows in their strata. The data's own is first."""
    every = np.array([*permutations(range(n))])
    return every if strata is None else every[(np.take(strata, every) == strata).all(axis=1)]


def upper_tail(values):
    values = np.asarray(values)
    return np.mean(values >= values[0] - 1e-9 * abs(values[0]))


def pseudo_f(d, x, z, every):
    """Freedman and Lane's, as McArdle and Anderson write it."""
    n, small, full = len(d), hat(z), hat(z, x)
    g = (np.eye(n) - small) @ (-(d**2) / 2) @ (np.eye(n) - small)
    g = g[every[:, :, None], every[:, None, :]]
    top, bottom = ((g * h).sum(axis=(1, 2)) / h.trace() for h in (full - small, np.eye(n) - full))
    return top / bottom


def robust_score(d, x, z, every, groups=None):
    """docs/distances.md's, from whole hat matrices."""
    n, small, full = len(d), hat(z), hat(z, x)
    h, rest, apart = full - small, np.eye(n) - full, 1 - np.eye(n)
    gower = (np.eye(n) - small) @ (-(d**2) / 2) @ (np.eye(n) - small)
    weights = apart * (np.outer(h.diagonal(), h.diagonal()) if groups is None else h**2)
    scores, w = [], h.diagonal() / rest.diagonal()
    levene = hat(np.ones(n), h, h.diagonal()) - 1 / n
    for _ in range(6 if groups is None else 0):
        w = w + (h.diagonal() - rest**2 @ w) / rest.diagonal()
    w = w * rest.diagonal()
    for g in gower[every[:, :, None], every[:, None, :]]:
        v = (rest @ g @ rest).diagonal() / rest.diagonal()
        v = v.clip(min=0) if groups is None else hat(indicators(groups)) @ v
        lengths, mean = np.outer(g.diagonal(), g.diagonal()), max(w @ v, 1e-14)
        dimension = max(min((w * lengths).sum() / (w * g * g).sum() for w in (weights, apart)), 1)
        own, distinct = g.diagonal(), 1
        if groups is not None:
            alike = hat(indicators(groups)) @ own
            distinct = (own @ weights @ own) / (alike @ weights @ alike)
        variances = v @ h**2 @ v, 2 * ((w * v) ** 2 / rest.diagonal()).sum()
        a, b = (2 / 9 / max(dimension * mean**2 / (distinct * x), 1) for x in variances)
        root, explained = np.cbrt(max((h * g).sum(), 0) / mean), own @ levene @ own
        residual = n * own.var() + 0.01 * n * own.mean() ** 2 - explained
        f = explained / levene.trace() / (residual / (n - 1 - levene.trace()))
        shrinkage = 0.9 + 0.1 / max(f, 1)
        scores.append(shrinkage * ((1 - b) * root - (1 - a)) / np.sqrt(b * root**2 + a))
    return scores


def energy(d, groups):
    found = 0
    for one, other in combinations(indicators(groups).T, 2):
        contrast = one / one.sum() - other / other.sum()
        found -= contrast @ d @ contrast / (1 / one.sum() + 1 / other.sum())
    return found


def kernel(rows, bandwidth=None):
    d = square(rows)
    return np.exp(-((d / (bandwidth or np.median(d[d > 0]))) ** 2) / 2)


def centred(matrix, strata=None):
    rest = np.eye(len(matrix)) - hat(
        indicators(np.zeros(len(matrix)) if strata is None else strata)
    )
    return rest @ matrix @ rest


def cosine(a, b):
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def test_permanova_equals_vegan():
    case = DUNE["permanova_dune_one_factor"]
    call = partial(rs.permanova_test, case["data"]["Y"], case["data"]["Management"], rng=1)
    classical = call(metric="braycurtis", statistic="f", n_resamples=99_999)
    for result in (classical, call(metric="braycurtis")):
        assert_allclose(result.statistic, case["values"]["F"][0])
        assert_allclose(result.estimate, case["values"]["R2"][0])
    assert abs(classical.pvalue - case["values"]["p"][0]) < 1.7e-4


def test_mantel_equals_vegan():
    case = DUNE["mantel_dune_8_sites_exact"]
    pair = pdist(case["data"]["Y"], "braycurtis"), square(case["data"]["A1"])
    for name in ("pearson", "spearman"):
        result = rs.mantel_test(*pair, name, n_resamples=np.inf)
        assert result.n_resamples == case["values"]["n_arrangements"]
        assert_allclose(result.statistic, case["values"][f"{name}_r"])
        assert_allclose(result.pvalue, case["values"][f"{name}_p_greater"])


GROUPS, BLOCKS = np.array([*"abcabcb"]), np.array([0, 1, 0, 1, 0, 1, 0])
MODELS = {
    "factor": (GROUPS, None, None),
    "two values": (GROUPS == "a", None, None),
    "number": (normal(7), None, None),
    "two numbers": (normal(7, 2), None, None),
    "covariate": (GROUPS, normal(7), None),
    "strata": (np.array([*"abbabaa"]), None, BLOCKS),
    "everything": (normal(7), normal(7, seed=1), BLOCKS),
}


@pytest.mark.parametrize(("x", "covariates", "strata"), MODELS.values(), ids=MODELS)
def test_permanova_equals_enumeration(x, covariates, strata):
    d, every = square(np.exp(normal(7, 6)), "braycurtis"), orders(7, strata)
    z = indicators(np.zeros(7) if strata is None else strata)
    z = z if covariates is None else np.c_[z, covariates]
    columns = x if x.dtype == float else indicators(x)
    groups = x if x.dtype != float and covariates is None and strata is None else None
    call = partial(rs.permanova_test, d, x, covariates, strata=strata)
    classical, default, f = call(statistic="f"), call(), pseudo_f(d, columns, z, every)
    assert classical.exact
    assert_allclose([classical.statistic, default.statistic], f[0])
    assert_allclose(classical.pvalue, upper_tail(f))
    assert_allclose(classical.null_distribution.mean(), f.mean())
    assert_allclose(default.pvalue, upper_tail(robust_score(d, columns, z, every, groups)))
    beyond = default.null_distribution >= default.statistic * (1 - 1e-9)
    assert_allclose(beyond.mean(), default.pvalue)


@pytest.mark.parametrize("metric", METRICS)
def test_metrics_equal_scipys(metric, place):
    rows, groups = np.exp(normal(21, 11)), np.arange(21) % 4
    x = groups.astype(str)
    result = rs.permanova_test(place.put(rows), x, metric=metric, n_resamples=9)
    expected = pseudo_f(square(rows, metric), indicators(x), np.ones(21), np.arange(21)[None])
    assert_allclose(place.get(result.statistic), expected)


def test_one_column_is_the_analysis_of_variance():
    y, groups = normal(230), np.arange(230) % 37
    result = rs.permanova_test(y, groups.astype(str), metric="euclidean", statistic="f", rng=1)
    samples = [y[groups == at] for at in range(37)]
    assert_allclose(result.statistic, stats.f_oneway(*samples).statistic)
    same = rs.k_sample_test(*samples, statistic="f", rng=1)
    assert_allclose(result.null_distribution, same.null_distribution)


@pytest.mark.parametrize("count", [2, 5, 9])
def test_the_default_is_its_formula_with_any_number_of_groups(count):
    d, groups = square(normal(75, 4), "cityblock"), np.minimum(np.arange(75) // 7, count - 1)
    result = rs.permanova_test(d, groups.astype(str), n_resamples=39, rng=1)

    def score(*rows):
        return robust_score(d, indicators(groups), np.ones(75), np.hstack(rows)[None], groups)[0]

    samples = [np.flatnonzero(groups == at) for at in range(count)]
    plain = rs.permutation_test(samples, score, n_resamples=39, rng=1, alternative="greater")
    assert (result.null_distribution.argsort() == plain.null_distribution.argsort()).all()
    assert result.pvalue == plain.pvalue


N = 258
EVEN, RARE = np.arange(N) % 2, np.arange(N) < 2
ROUGH_CASES = {
    "strata": (normal(N, 5), (np.arange(N) % 3).astype(str), {"strata": np.arange(N) % 5}),
    "one column": (normal(N), normal(N, seed=1), {}),
    "ties": (1.0 * (normal(N, 2) > 0), RARE, {"covariates": EVEN}),
    "clumps": (normal(N, 3) + 300 * EVEN[:, None], RARE, {"covariates": normal(N)}),
    "an outlier": (normal(N, 3) + 1e4 * RARE[:, None], EVEN, {"covariates": normal(N)}),
}


@pytest.mark.parametrize("case", ROUGH_CASES)
def test_float32_products_leave_the_defaults_pvalue(case, monkeypatch):
    (rows, x, design), original, ranges = ROUGH_CASES[case], dispersion.rough_range, []
    call = partial(rs.permanova_test, square(rows), x, n_resamples=299, rng=1, workers=1, **design)
    monkeypatch.setattr(dispersion, "equivalent", lambda moments, scale, z: z)
    monkeypatch.setattr(
        dispersion, "rough_range", lambda *args: ranges.append(original(*args)) or ranges[-1]
    )
    rough = call()
    monkeypatch.setattr(dispersion, "ROUGH_ROWS", range(0))
    exact = call()
    assert rough.pvalue == exact.pvalue
    assert bool(ranges) == (case != "an outlier")
    if ranges:
        (low, high), z = np.hstack(ranges)[..., 0], exact.null_distribution
        assert not ((z < low + 5e-4) | (z > high - 5e-4)).any()


def test_many_rows_give_one_pvalue_on_every_device(place):
    rows, x, design = ROUGH_CASES["strata"]
    call = partial(rs.permanova_test, x=x, n_resamples=49, rng=1, **design)
    ours, expected = call(place.put(square(rows))), call(square(rows))
    assert place.get(ours.pvalue) == expected.pvalue
    assert_allclose(place.get(ours.null_distribution), expected.null_distribution, atol=2e-5)


@pytest.mark.parametrize("covariate", [False, True])
def test_the_default_holds_when_a_small_group_is_dispersed(covariate):
    rng, small = np.random.default_rng(0), np.arange(30) < 6
    options = {"metric": "euclidean", "n_resamples": 59, "rng": rng}
    p = [
        [
            rs.permanova_test(
                y, small, normal(30) if covariate else None, statistic=name, **options
            ).pvalue
            for name in ("auto", "f")
        ]
        for y in rng.normal(size=(200, 30, 10)) * np.where(small, 3, 1)[:, None]
    ]
    default, classical = (np.array(p) <= 0.05).mean(axis=0)
    assert default < 0.09
    assert classical > 0.4


def test_a_group_of_one_row_gets_the_pooled_variance():
    rows, groups = normal(13, 3), ["a"] + ["b"] * 6 + ["c"] * 6
    rows[0] += 20
    for covariates in (None, normal(13)):
        result = rs.permanova_test(rows, groups, covariates, metric="euclidean", rng=1)
        assert 0.005 < result.pvalue < 0.2


def test_clusters_are_tested_as_their_centroids():
    clusters = np.random.default_rng(0).permutation(np.arange(90) % 11)
    rows, x, age = normal(90, 3), np.array([*"aabbbabcccc"]), normal(11)
    centroids = np.array([rows[clusters == at].mean(axis=0) for at in range(11)])
    call = partial(rs.permanova_test, metric="euclidean", n_resamples=20_000, rng=1)
    ours, plain = call(rows, x[clusters], clusters=clusters), call(centroids, x)
    assert_allclose([ours.statistic, ours.pvalue], [plain.statistic, plain.pvalue])
    assert "centroids" in repr(ours)
    ours = call(rows, x[clusters], age[clusters], clusters=clusters)
    assert_allclose(ours.statistic, call(centroids, x, age).statistic)
    for arguments in ([normal(90) > 0], [normal(90)], [x[clusters], normal(90)]):
        with pytest.raises(ValueError, match="pass the labels as `strata`"):
            call(rows, *arguments, clusters=clusters)


@pytest.mark.parametrize("sizes", [(3, 4), (2, 2, 2), (2, 3, 2)])
@pytest.mark.parametrize("name", ["energy", "mmd"])
def test_energy_and_mmd_equal_enumeration(sizes, name):
    rows, groups = normal(sum(sizes), 3), np.repeat(np.arange(len(sizes)), sizes)
    d = square(rows) if name == "energy" else -kernel(rows)
    labellings = [groups, *np.unique(groups[orders(len(rows))], axis=0)[1:]]
    expected = [energy(d, x) for x in labellings]
    result = rs.multivariate_test(*np.split(rows, np.cumsum(sizes)[:-1]), statistic=name)
    assert_allclose([result.statistic, result.pvalue], [expected[0], upper_tail(expected)])
    assert_allclose(np.sort(result.null_distribution), np.sort(expected))


def test_energy_distance_equals_scipys():
    x, y = normal(40), np.exp(normal(25))
    assert_allclose(rs.multivariate_test(x, y).estimate, stats.energy_distance(x, y) ** 2)


def test_energy_compares_within_strata():
    rows, first = normal(7, 2) + 3 * BLOCKS[:, None], np.arange(7) < 3
    d, expected = square(rows), []
    for labels in first[orders(7, BLOCKS)]:
        contrast = labels - hat(indicators(BLOCKS)) @ labels
        expected.append(-contrast @ d @ contrast / (contrast @ contrast))
    result = rs.multivariate_test(rows[:3], rows[3:], strata=(BLOCKS[:3], BLOCKS[3:]))
    assert_allclose([result.statistic, result.pvalue], [expected[0], upper_tail(expected)])
    with pytest.raises(ValueError, match="can't be compared within strata"):
        rs.multivariate_test(rows[:3], rows[3:], strata=([0] * 3, [1] * 4))


def test_energy_counts_each_cluster_once():
    x, y, of_x, of_y = normal(4, 2), normal(5, 2) + 1, [0, 0, 0, 1, 2, 2, 3], np.arange(10) // 2
    result = rs.multivariate_test(x[of_x], y[of_y], clusters=(of_x, of_y + 10))
    plain = rs.multivariate_test(x, y)
    assert_allclose([result.statistic, result.estimate], [plain.statistic, plain.estimate])
    assert result.n_resamples == 126
    assert result.pvalue == np.mean(result.null_distribution >= result.statistic * (1 - 1e-9))
    with pytest.raises(ValueError, match="pass the labels as `strata`"):
        rs.multivariate_test(x[of_x], y[of_y], clusters=(of_x, of_y))


@pytest.mark.parametrize("name", ["energy", "mmd"])
def test_stripes_give_the_answer_of_the_whole_matrix(name, monkeypatch):
    samples = [normal(n, 3) for n in (203, 290, 170)]
    samples += np.split(normal(7 * 75, 3), 7)
    some = samples[:2], samples[:3], samples[3:]
    call = partial(rs.multivariate_test, statistic=name, n_resamples=21, rng=1)
    whole = [call(*own) for own in some]
    monkeypatch.setattr(_engine, "MEMORY_BYTES", 2**20)
    for own, expected in zip(some, whole, strict=True):
        assert_allclose(call(*own).null_distribution, expected.null_distribution)


def test_large_samples_hold_no_matrix():
    x, y = normal(2, 3000, 2)
    rs.multivariate_test(x[:9], y[:9])
    tracemalloc.start()
    result = rs.multivariate_test(x, y, n_resamples=8, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2
    assert_allclose(
        result.estimate, 2 * cdist(x, y).mean() - (pdist(x).sum() + pdist(y).sum()) / 4.5e6
    )


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_permanova_holds_one_matrix(metric):
    rows, groups = np.exp(normal(1500, 2)), np.arange(1500) % 2
    call = partial(rs.permanova_test, metric=metric, n_resamples=8, workers=1)
    call(rows[:99], groups[:99])
    tracemalloc.start()
    call(rows, groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * 1500**2


def test_the_bandwidth_ignores_duplicates_and_the_order_of_rows():
    x, y = np.zeros(30), np.r_[np.zeros(22), np.full(8, 3.0)]
    result = rs.multivariate_test(x, y, statistic="mmd", rng=1)
    assert "bandwidth: 3" in repr(result)
    assert result.pvalue < 0.01
    rows = normal(2100, 2)
    notes = {
        rs.multivariate_test(*np.split(own, 2), statistic="mmd", n_resamples=1).about.data
        for own in (rows, rows[::-1])
    }
    assert len(notes) == 1
    assert_allclose(float(notes.pop().split()[-1]), np.median(pdist(rows)), rtol=0.02)


@pytest.mark.parametrize("strata", [None, BLOCKS])
def test_joint_permutations_equal_enumeration(strata):
    x, y, every = normal(7, 2), normal(7, 3).round(), orders(7, strata)
    a, b = square(x), square(y)

    def check(result, a, b, link):
        expected = [cosine(a, b[np.ix_(order, order)]) for order in every]
        assert_allclose([result.estimate, result.pvalue], [link(expected[0]), upper_tail(expected)])

    call = partial(rs.independence_test, x, y, strata=strata)
    check(call(), centred(a, strata), centred(b, strata), np.sqrt)
    grams = centred(kernel(x), strata), centred(kernel(y, 2), strata)
    check(hsic := call("hsic", bandwidth=(None, 2)), *grams, float)
    assert_allclose(hsic.statistic, (grams[0] * grams[1]).mean())
    for name, scores in (("pearson", np.asarray), ("spearman", stats.rankdata)):
        pairs = [scores(pdist(own)) for own in (x, y)]
        matrices = (squareform(own - own.mean()) for own in pairs)
        check(rs.mantel_test(a, b, name, strata=strata), *matrices, float)


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
@pytest.mark.parametrize("n", [64, 75])
def test_float32_sums_keep_ties(n, alternative):
    """Between matrices of same and different, a fifth of the resamples tie with the data."""
    u, v = normal(n) > 0.3, normal(n, seed=1) > 0
    a, b = 0.1 * square(u), 0.7 * square(v)
    options = {"n_resamples": 400, "rng": 1, "alternative": alternative, "two_sided": "absolute"}
    ours = rs.mantel_test(a, b, **options)

    def r(order):
        return np.corrcoef(pdist(u[order, None]), pdist(v[:, None]))[0, 1]

    plain = rs.permutation_test((np.arange(n),), r, permutation_type="pairings", **options)
    assert_allclose(ours.null_distribution, plain.null_distribution, atol=1e-7)
    assert ours.pvalue == plain.pvalue


@pytest.mark.parametrize("shape", [(3,), (5, 4)])
def test_mantels_features_are_separate_tests(shape, place):
    a, points = square(normal(9, 2)), normal(9, *shape)
    b = abs(points[:, None] - points)
    call = partial(rs.mantel_test, n_resamples=99, rng=1)
    result = call(place.put(a), place.put(b), adjust="max-t")
    alone = [call(a, b[:, :, *at]) for at in np.ndindex(shape)]
    assert_allclose(place.get(result.pvalue), np.reshape([x.pvalue for x in alone], shape))
    largest = np.max([x.null_distribution for x in alone], axis=0)
    hits = (largest >= max(x.statistic for x in alone)).sum()
    assert_allclose(place.get(result.adjusted_pvalue).min(), (hits + 1) / 100)
    condensed = call(squareform(a), b[np.triu_indices(9, 1)])
    assert_allclose(condensed.statistic, place.get(result.statistic))


def test_mantel_finds_a_cluster_of_times():
    model, noise = normal(20), normal(20, 30)
    points = noise + 3 * model[:, None] * (abs(np.arange(30) - 15) < 4)
    result = rs.mantel_test(
        square(model), abs(points[:, None] - points), adjust="cluster-mass", threshold=0.3, rng=1
    )
    assert np.flatnonzero(result.adjusted_pvalue < 0.01).tolist() == [*range(12, 19)]


X, Y, LABELS = normal(40, 3), normal(40, 2, seed=1), np.array([*"abcab"] * 8)
SITES, UNITS = np.arange(40) // 20, np.arange(40) // 10 * 5 + np.arange(40) % 5
# Each takes rows, or their distances, and a function that puts them on a device.
CALLS = {
    "factor": lambda x, put, **o: rs.permanova_test(put(square(x)), LABELS, **o),
    "condensed": lambda x, put, **o: rs.permanova_test(put(pdist(x)), LABELS, statistic="f", **o),
    "model": lambda x, put, **o: rs.permanova_test(
        put(x), LABELS, Y, strata=SITES, metric="euclidean", **o
    ),
    "f": lambda x, put, **o: rs.permanova_test(put(x), Y, metric="cityblock", statistic="f", **o),
    "clusters": lambda x, put, **o: rs.permanova_test(put(square(x)), LABELS, clusters=UNITS, **o),
    "mantel": lambda x, put, **o: rs.mantel_test(put(square(x)), put(pdist(Y)), **o),
    "spearman": lambda x, put, **o: rs.mantel_test(put(pdist(Y)), put(pdist(x)), "spearman", **o),
    "energy": lambda x, put, **o: rs.multivariate_test(put(x[:15]), put(x[15:]), **o),
    "mmd": lambda x, put, **o: rs.multivariate_test(
        put(x[::2]), put(x[1::2]), statistic="mmd", strata=(SITES[::2], SITES[::2]), **o
    ),
    "energy of clusters": lambda x, put, **o: rs.multivariate_test(
        put(x[:10]), put(x[10:]), clusters=(UNITS[:10], UNITS[10:]), **o
    ),
    "dcor": lambda x, put, **o: rs.independence_test(put(x), put(Y), strata=SITES, **o),
    "hsic": lambda x, put, **o: rs.independence_test(put(Y), put(x), "hsic", **o),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def on_the_cpu(call):
    return call(X, np.asarray, n_resamples=30, rng=1)


@each_call
def test_every_device_gives_one_answer(call, on_the_cpu, place):
    result = call(X, place.put, n_resamples=30, rng=1, batch=11)
    for name in ("statistic", "estimate", "pvalue", "null_distribution"):
        assert_allclose(place.get(getattr(result, name)), getattr(on_the_cpu, name), atol=1e-12)


@each_call
def test_identical_rows_give_no_evidence(call):
    rows = np.full((40, 3), 0.3)
    result = call(rows, np.asarray, n_resamples=99)
    assert (result.statistic, result.pvalue) == (0, 1)


@each_call
def test_units_and_offsets_change_nothing(call):
    rows = (X * 8).round()
    expected = call(rows, np.asarray, n_resamples=199, rng=1).pvalue
    for other in (rows * 2.0**-500, rows * 2.0**490, rows + 1e15, rows.astype(np.int8)):
        assert call(other, np.asarray, n_resamples=199, rng=1).pvalue == expected


@pytest.mark.parametrize("call", [x for name, x in CALLS.items() if name != "spearman"])
@pytest.mark.parametrize("ones", [1, 2, 13])
def test_rounding_does_not_break_ties(call, ones):
    rows = np.zeros((40, 2))
    rows[: 3 * ones : 3] = 1, 2
    rows[1 : 3 * ones - 3 : 6] = 2, 4
    expected = call(rows, np.asarray, n_resamples=499, rng=1)
    beyond = expected.null_distribution >= expected.statistic - 1e-7
    assert expected.pvalue == (beyond.sum() + 1) / 500
    for other in (0.1 * rows + 1000.7, (0.1 * rows + 0.3).astype(np.float32)):
        put = partial(np.asarray, dtype=other.dtype)
        found = call(other, put, n_resamples=499, rng=1).pvalue
        assert found == pytest.approx(expected.pvalue, abs=0.003)


def test_rows_that_differ_only_by_rounding_are_identical():
    rows = np.exp(normal(12, 1)) * np.exp(normal(5))
    for metric in ("cosine", "correlation"):
        assert rs.permanova_test(rows, np.arange(12) < 5, metric=metric).pvalue == 1
    explained = rs.permanova_test(rows, np.arange(12) < 5, rows[:, 0], metric="euclidean")
    assert (explained.statistic, explained.pvalue) == (0, 1)
    equal = 0.1 - 0.1 * np.eye(12)
    assert rs.mantel_test(equal, square(rows)).pvalue == 1
    for name in ("auto", "f"):
        assert rs.permanova_test(equal, np.arange(12) < 5, statistic=name).pvalue == 1


@pytest.mark.parametrize("name", ["auto", "f"])
def test_perfect_separation_is_infinite(name):
    rows = np.repeat([[0.1, 0.7], [0.3, 0.2]], 4, axis=0)
    result = rs.permanova_test(rows, np.arange(8) < 4, metric="euclidean", statistic=name)
    assert (result.statistic, result.pvalue) == (np.inf, 2 / 70)


@each_call
def test_results_travel_and_show_themselves(call, on_the_cpu, plt):
    class Pickling(Executor):
        """It is not a pool of threads, so its jobs come pickled."""

        def submit(self, work, *arguments):
            (future := Future()).set_result(work(*arguments))
            return future

    rows = X.copy()
    rows.flags.writeable = False
    with Pickling() as executor:
        result = call(rows, np.asarray, n_resamples=30, rng=1, executor=executor)
    stored = pickle.loads(pickle.dumps(result))
    assert repr(stored) == repr(on_the_cpu)
    assert stored.to_frame()["pvalue"].item() == result.pvalue
    assert stored.plot().patches or stored.plot().collections


@each_call
def test_stopping_early_keeps_the_first_resamples(call):
    whole = call(X, np.asarray, n_resamples=999, rng=1)
    result = call(X, np.asarray, n_resamples=999, rng=1, stop_after=3)
    hits = np.flatnonzero(whole.null_distribution >= whole.statistic - 1e-9)
    assert result.pvalue == (3 / (hits[2] + 1) if len(hits) > 2 else whole.pvalue)


def test_inputs_are_left_as_they_were():
    a, b = square(X), square(Y)
    rs.permanova_test(a, LABELS, n_resamples=9), rs.mantel_test(a, b, n_resamples=9)
    assert (a == square(X)).all()
    assert (b == square(Y)).all()


def test_labelled_matrices_are_matched_by_label():
    ids, order = np.array([f"s{at}" for at in range(40)]), np.random.default_rng(0).permutation(40)
    a, b = (pd.DataFrame(square(own), ids, ids) for own in (X, Y))
    table = pd.DataFrame({"group": LABELS, "age": Y[:, 0], "site": SITES}, ids).iloc[order]
    table.loc["unused"] = "a", 0.0, 0
    expected = rs.permanova_test(square(X), LABELS, Y[:, 0], strata=SITES, rng=1)
    # scikit-bio's class has these two attributes.
    for matrix in (a, a.iloc[:, order], SimpleNamespace(ids=tuple(ids), data=pdist(X))):
        result = rs.permanova_test(matrix, table.group, table[["age"]], strata=table.site, rng=1)
        assert_allclose([result.statistic, result.pvalue], [expected.statistic, expected.pvalue])
        listed = rs.permanova_test(matrix, table.group, table.age, strata=(table.site,), rng=1)
        assert_allclose(listed.statistic, expected.statistic)
        r = rs.mantel_test(matrix, b.iloc[order, order[::-1]], n_resamples=9).statistic
        assert_allclose(r, stats.pearsonr(pdist(X), pdist(Y)).statistic)
    for match, call in [
        ("'s0' is in them 1 and 0", lambda: rs.permanova_test(a, table.group.drop("s0"))),
        ("matched by label", lambda: rs.mantel_test(a, b.rename(str.upper).T.rename(str.upper))),
        ("different labels", lambda: rs.mantel_test(a.rename(str.upper), b)),
        ("only positions", lambda: rs.permanova_test(a, pd.Series(LABELS))),
        ("only positions", lambda: rs.permanova_test(pd.DataFrame(D), pd.Series(LABELS, order))),
        ("indexes differ", lambda: rs.permanova_test(a + 1, table.group[:40], metric="cosine")),
        ("indexes differ", lambda: rs.independence_test(pd.DataFrame(X, ids), table.age[:40])),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=match):
            call()


def changed(matrix, value, *places):
    matrix = matrix.copy()
    for at in places:
        matrix[at] = value
    return matrix


D = square(X)
FAULTS = {
    "not square.*metric=": X,
    "nor condensed.*metric=": pdist(X)[1:],
    "not symmetric, first at row 2, column 5.*metric=": changed(D, 9, (5, 2)),
    "negative entry, first at row 2, column 5.*metric=": changed(D, -1, (5, 2), (2, 5)),
    "nonzero diagonal.*metric=": np.corrcoef(X),
    r"missing value \(NaN\), first at row 5, column 2": changed(D, np.nan, (5, 2)),
    "infinite value": changed(D, np.inf, (5, 2), (2, 5)),
    "limit of 20,000": np.broadcast_to(0.0, (20_001, 20_001)),
}


@pytest.mark.parametrize(("match", "matrix"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_bad_matrix_is_named(match, matrix):
    with pytest.raises(ValueError, match=match):
        rs.permanova_test(matrix, LABELS)
    with pytest.raises(ValueError, match=match):
        rs.mantel_test(matrix, D)


def test_rounding_is_not_a_fault():
    blurred = D + 1e-8 * normal(40, 40)
    for matrix in (blurred, blurred.astype(np.float32)):
        assert_allclose(
            rs.permanova_test(matrix, LABELS).statistic,
            rs.permanova_test(D, LABELS).statistic,
            1e-5,
        )


COUNTS, MANY = changed(np.exp(X), 0, 3), np.broadcast_to(0.0, 100_001)
REFUSALS = {
    "all zeros, first row 3": lambda: rs.permanova_test(COUNTS, LABELS, metric="braycurtis"),
    "all zeros.*cosine": lambda: rs.permanova_test(changed(X, 0, 3), LABELS, metric="cosine"),
    "are constant": lambda: rs.permanova_test(changed(X, 0.1, 3), LABELS, metric="correlation"),
    "negative values": lambda: rs.permanova_test(X, LABELS, metric="braycurtis"),
    "`metric` must be one of": lambda: rs.permanova_test(X, LABELS, metric="unifrac"),
    "like a matrix of distances": lambda: rs.permanova_test(D, LABELS, metric="euclidean"),
    "`y` is symmetric": lambda: rs.independence_test(X, D),
    "only one level": lambda: rs.permanova_test(D, ["a"] * 40),
    "collinear": lambda: rs.permanova_test(D, LABELS, strata=LABELS),
    "one row for each": lambda: rs.permanova_test(D, LABELS[1:]),
    "too far from Euclidean": lambda: rs.permanova_test(square(Y[:, 0]) ** 2, Y[:, 0]),
    "must match the other": lambda: rs.mantel_test(D, D[1:, 1:]),
    r"of feature \(1,\)": lambda: rs.mantel_test(D, np.dstack([D, D + 1])),
    "same columns": lambda: rs.multivariate_test(X, Y),
    "at least two samples": lambda: rs.multivariate_test(X),
    "at least 2 rows": lambda: rs.multivariate_test(X, X[:1]),
    "limit of 200,000": lambda: rs.multivariate_test(MANY, MANY),
    "limit of 20,000": lambda: rs.independence_test(MANY, MANY),
    "is for statistic='mmd'": lambda: rs.multivariate_test(X, X, bandwidth=1),
    "positive number": lambda: rs.independence_test(X, Y, "hsic", bandwidth=0),
    "same number of rows": lambda: rs.independence_test(X, Y[1:]),
    "nan_policy='omit'": lambda: rs.independence_test(X, changed(Y, np.nan, (3, 1))),
}  # fmt: skip


@pytest.mark.parametrize(("match", "call"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_refusals(match, call):
    with pytest.raises(ValueError, match=match):
        call()


def test_rows_are_not_mistaken_for_distances():
    masked, frame = np.ma.masked_greater(X, 2), pd.DataFrame(X, columns=["ids", "u", "v"])
    call = partial(rs.independence_test, y=Y, nan_policy="omit", n_resamples=9)
    assert call(masked).statistic == call(masked.filled(np.nan)).statistic
    assert_allclose(call(frame).statistic, call(X).statistic)
    assert_allclose(rs.mantel_test(np.ma.array(D), D, n_resamples=9).statistic, 1)


def test_condensed_frames_keep_their_labels():
    a, b = pd.Series(pdist(X)), pd.DataFrame({"same": pdist(X), "other": pdist(Y)})
    assert [*rs.mantel_test(a, b, n_resamples=9).to_frame().index] == ["same", "other"]
    with pytest.raises(ValueError, match="indexes differ"):
        rs.mantel_test(a, b.sort_values("same"))


@pytest.mark.parametrize("clusters", [None, UNITS])
def test_strata_and_covariates_may_dwarf_the_rest(clusters):
    rows, age = (64 * X).round(), UNITS % 3 + UNITS // 7
    call = partial(
        rs.permanova_test, x=UNITS % 2, covariates=age, strata=SITES, clusters=clusters,
        metric="euclidean", n_resamples=199, rng=1,
    )  # fmt: skip
    far, near = call(rows + 1e10 * (SITES + age)[:, None]), call(rows)
    assert_allclose([far.statistic, far.pvalue], [near.statistic, near.pvalue], 1e-5)


@pytest.mark.parametrize(("n", "size"), [(60, 20), (2400, 2)])
def test_the_bandwidth_is_within_strata(n, size):
    strata = np.arange(n) // size
    x, y = normal(2, n) + 1e6 * strata
    result = rs.multivariate_test(x, y + 2, statistic="mmd", strata=(strata,) * 2, n_resamples=19)
    assert 1 < float(result.about.data.split()[-1]) < 2
    assert result.pvalue == 0.05


@pytest.mark.parametrize(("at", "dtype"), [(0, np.float64), (3, np.float32)])
def test_a_fill_value_leaves_the_other_rows_their_digits(at, dtype):
    rows = X + (np.arange(40) < 20)[:, None]
    near, far = (changed(rows, x, (at, 0)).astype(dtype) for x in (1e3, 1e30))
    for call in [
        lambda x, **o: rs.multivariate_test(x[:20], x[20:], statistic="mmd", **o),
        lambda x, **o: rs.independence_test(x, Y, "hsic", **o),
    ]:
        ours, expected = (call(x, n_resamples=199, rng=1) for x in (far, near))
        assert_allclose([ours.statistic, ours.pvalue], [expected.statistic, expected.pvalue])


def test_an_interrupted_batch_ends_between_stripes():
    begun, made = threading.Event(), []

    def block(rows, start):
        made.append(start)
        begun.set()
        time.sleep(0.001)

    def batch(at):
        if at == 0:
            begun.wait()
            raise KeyboardInterrupt
        return list(pairs.stripes())

    pairs = Pairs(CPU, 200_000, block, float)
    with pytest.raises(KeyboardInterrupt):
        list(in_order(batch, [0, 1], 2))
    assert len(made) < len(pairs.ranges())


def test_omit_leaves_out_whole_rows():
    gappy, kept = changed(X, np.nan, (3, 1)), ~np.isin(np.arange(40), [3, 8])
    other = changed(Y, np.nan, (8, 0))
    for call in [
        lambda x, y, g, **o: rs.permanova_test(x, g, y, metric="euclidean", **o),
        lambda x, y, g, **o: rs.permanova_test(square(x), g, y, **o),
        lambda x, y, g, **o: rs.mantel_test(square(x), pdist(y), strata=g, **o),
        lambda x, y, g, **o: rs.independence_test(x, y, strata=g, **o),
        lambda x, y, g, **o: rs.multivariate_test(*(np.c_[x, y][g == own] for own in "abc"), **o),
    ]:
        result = call(gappy, other, LABELS, nan_policy="omit", n_resamples=99, rng=1)
        expected = call(X[kept], Y[kept], LABELS[kept], n_resamples=99, rng=1)
        assert_allclose(result.null_distribution, expected.null_distribution)
