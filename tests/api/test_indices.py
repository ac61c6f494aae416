"""Index matrices with strata and blocks."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

STRATA = np.array(list("babbcaac"))
DESIGNS = [{"strata": np.arange(300) * 7 % 11 // 3}] + [
    {"blocks": kind, "block_length": 7} for kind in ("stationary", "circular", "moving")
]


def test_permutations_in_strata_are_all_equally_likely():
    rows = rs.permutation_indices(8, 7200, strata=STRATA, rng=1)
    found, counts = np.unique(rows, axis=0, return_counts=True)
    allowed = [x for x in itertools.permutations(range(8)) if (STRATA[list(x)] == STRATA).all()]
    assert_array_equal(found, allowed)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_draws_in_strata_give_a_mean_its_unbiased_variance():
    x = np.random.default_rng(0).lognormal(size=8)
    rows = rs.bootstrap_indices(8, 100_000, strata=STRATA, rng=1)
    assert (STRATA[rows] == STRATA).all()
    each = [x[label == STRATA] for label in "abc"]
    variance = sum(len(own) * own.var(ddof=1) for own in each) / 64
    assert x[rows].mean(axis=1).var() == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_rows_are_those_of_bootstrap(design):
    x = np.random.default_rng(0).lognormal(size=300)
    result = rs.bootstrap(x, n_resamples=50, method="percentile", rng=3, **design)
    rows = rs.bootstrap_indices(300, 50, rng=3, **design)
    assert_allclose(x[rows].mean(axis=1), result.bootstrap_distribution)


@pytest.mark.parametrize(
    ("make", "design"),
    [(rs.permutation_indices, DESIGNS[0]), *((rs.bootstrap_indices, x) for x in DESIGNS)],
)
def test_a_gpu_makes_the_same_rows_in_one_launch(make, design, request):
    expected = make(300, 40, rng=3, **design)
    assert_array_equal(make(300, 40, rng=3, batch=7, **design), expected)
    shim = request.getfixturevalue("shim")
    assert_array_equal(make(300, 40, rng=3, **design), expected)
    assert len(shim.launches) == 1


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"blocks": "moving"}, "needs a number as `block_length`"),
        ({"blocks": "moving", "block_length": 2, "strata": STRATA}, "can't go with `strata`"),
        ({"block_length": 2}, "blocks"),
        ({"strata": STRATA[1:]}, "strata"),
        ({"strata": list("aaaabbbc")}, "only one observation"),
    ],
)
def test_refusals(design, message):
    with pytest.raises(ValueError, match=message):
        rs.bootstrap_indices(8, 10, **design)
