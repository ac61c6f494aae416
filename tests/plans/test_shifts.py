"""`correlation_test(null="shift")`, against np.roll."""

import itertools
from functools import partial

import formulas
import numpy as np
import pytest
from drawing import Draws, drawn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs
from reshuffle._arrays import bounds_of
from reshuffle._engine.loop import Batch
from reshuffle._plans.shifts import Shifts
from simulations import replication

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like a random walk")
FORMULAS = {
    "pearson": formulas.pearson,
    "spearman": formulas.spearman,
    "studentized": formulas.studentized_r,
}
RNG = np.random.default_rng(0)
PAIRS = {
    "skewed": RNG.lognormal(size=(2, 41)),
    "tied": RNG.integers(0, 3, (2, 41)) / 10,
    "rare": np.array([np.arange(41) % 17 == 3, np.arange(41) % 20 == 0]) * 1.0,
}


def assert_enumerates(result, null, place, feature=()):
    assert (result.exact, result.n_resamples) == (True, len(null))
    assert_allclose(place.get(result.statistic)[feature], null[0], atol=1e-9)
    assert_allclose(np.sort(place.get(result.null_distribution).T[feature]), np.sort(null), 0, 1e-9)
    tail = min(np.mean(sign * (null - null[0]) >= -1e-9) for sign in (1, -1))
    assert place.get(result.pvalue)[feature] == pytest.approx(min(2 * tail, 1))


@pytest.mark.parametrize("kind", PAIRS)
@pytest.mark.parametrize("name", FORMULAS)
def test_every_rotation_is_tried(name, kind, place):
    x, y = PAIRS[kind]
    null = np.array([FORMULAS[name](x, np.roll(y, by)) for by in range(len(y))])
    for statistic in (name, FORMULAS[name])[: 1 + (place.name == "numpy")]:
        result = rs.correlation_test(place.put(x), place.put(y), statistic, null="shift")
        assert_enumerates(result, null, place)


@pytest.mark.filterwarnings("ignore:With 30 arrangements")
@pytest.mark.parametrize("shapes", [((), (9,)), ((9,), ()), ((9,), (9,)), ((), (2,))], ids=str)
def test_features_share_the_rotations(shapes, place):
    x, y = (np.random.default_rng(at).normal(size=(30, *own)) for at, own in enumerate(shapes))
    result = rs.correlation_test(place.put(x), place.put(y), null="shift", adjust="single-step")
    columns = np.broadcast_arrays(x.reshape(30, -1).T, y.reshape(30, -1).T)
    null = np.array([
        [formulas.studentized_r(a, np.roll(b, by)) for by in range(30)]
        for a, b in zip(*columns, strict=True)
    ])  # fmt: skip
    for feature, own in enumerate(null):
        assert_enumerates(result, own, place, feature)
    tails = [(np.max(s * null, axis=0) >= s * null[:, :1] - 1e-9).mean(axis=1) for s in (1, -1)]
    assert_allclose(place.get(result.adjusted_pvalue), np.minimum(2 * np.minimum(*tails), 1))


def test_interleaved_strata_rotate_by_themselves(place):
    (x, y), strata = PAIRS["skewed"][:, :13], np.array(list("abacbabbaadcb"))
    members = [np.flatnonzero(strata == label) for label in "abcd"]
    dx, dy, null = x.copy(), y.copy(), []
    for rows in members:
        dx[rows], dy[rows] = x[rows] - x[rows].mean(), y[rows] - y[rows].mean()
    for amounts in itertools.product(*(range(len(rows)) for rows in members)):
        moved = dy.copy()
        for rows, by in zip(members, amounts, strict=True):
            moved[rows] = np.roll(dy[rows], by)
        null.append(formulas.pearson(dx, moved))
    result = rs.correlation_test(place.put(x), place.put(y), "pearson", null="shift", strata=strata)
    assert_enumerates(result, np.array(null), place)


@pytest.mark.parametrize("sizes", [[5000], [700, 1, 300], [3, 5] * 40])
def test_draws_are_uniform_rotations_and_are_added_up(sizes, place):
    plan = Shifts(bounds_of(sizes))
    draws, terms = Draws(plan, 1, 600), np.random.default_rng(0).normal(size=(2, 2, plan.n))
    rows = drawn(draws, 600)
    assert_array_equal(drawn(draws, 20, place.backend), rows[:20])
    for start, size in zip(plan.bounds, sizes, strict=False):
        own = rows[:, start : start + size] - start
        assert_array_equal(own, (own[:, :1] + np.arange(size)) % size)
    thirds = np.bincount(rows[:, 0] * 3 // sizes[0])
    assert stats.chisquare(thirds).pvalue > 1e-4
    sums = draws.on(place.backend).products([(place.put(terms[0]), [place.put(terms[1])])])
    expected = (terms[0][:, None] * terms[1][:, rows[:20]]).sum(axis=-1)
    assert_allclose(place.get(sums.read(Batch(range(20)))[0])[:, 0], expected, atol=1e-9)


def test_gaps_are_trimmed_from_the_ends_and_refused_inside():
    x, y = PAIRS["skewed"]
    ragged = np.r_[np.nan, x, 1.0], np.r_[2.0, y, np.nan]
    trimmed = rs.correlation_test(*ragged, null="shift", nan_policy="omit")
    whole = rs.correlation_test(x, y, null="shift")
    assert_array_equal(trimmed.null_distribution, whole.null_distribution)
    with pytest.raises(ValueError, match="inside"):
        rs.correlation_test(np.where(x == x[9], np.nan, x), y, null="shift", nan_policy="omit")


def test_clusters_are_refused():
    with pytest.raises(ValueError, match="pass their labels as `strata`"):
        rs.correlation_test(*PAIRS["skewed"], null="shift", clusters=np.arange(41) // 4)


@pytest.mark.filterwarnings("error")
def test_it_warns_of_two_random_walks_but_not_of_one():
    steps = np.random.default_rng(0).normal(size=(2, 500))
    rs.correlation_test(steps[0], steps[1].cumsum(), null="shift")
    with pytest.warns(rs.ResamplingWarning, match="each of `x` and `y` looks like a random walk"):
        rs.correlation_test(*steps.cumsum(axis=1), null="shift")


def test_independent_slow_series_are_seldom_called_related():
    pair = np.split(replication.simulate("AR(1), 0.9", 300, 4000), 2)
    rates = [
        replication.rejection_rate(rs.correlation_test, *pair, null=null, n_resamples=299)
        for null in ("shift", "shuffle")
    ]
    assert 0.03 < rates[0] < 0.07 < 0.4 < rates[1]


def test_max_t_over_series_of_different_lengths_has_little_noise():
    x, *y = np.random.default_rng(0).normal(size=(7, 40))
    y = np.c_[y[0] + 2 * x, np.transpose(y[1:])]
    y[0, 5] = np.nan
    options = {"adjust": "max-t", "alternative": "greater", "nan_policy": "omit"}
    p = [rs.correlation_test(x, y, null="shift", rng=seed, **options) for seed in range(5)]
    assert np.ptp([own.adjusted_pvalue[0] for own in p]) < 0.01


def test_each_stratum_is_trimmed_at_its_own_ends(place):
    (x, y), strata = PAIRS["skewed"][:, :12], np.arange(12) % 2
    gappy = place.put(np.r_[np.nan, x[1:10], np.nan, x[11]] * np.r_[1, np.nan, [1] * 10])
    test = partial(rs.correlation_test, null="shift", nan_policy="omit")
    kept = np.r_[2:10, 11]
    expected = test(x[kept], y[kept], strata=strata[kept]).pvalue
    assert place.get(test(gappy, place.put(y), strata=strata).pvalue) == pytest.approx(expected)
    with pytest.raises(ValueError, match="`x` or `y` has missing values inside"):
        test(gappy, place.put(y))
