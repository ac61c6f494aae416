"""Scripts written for SciPy give SciPy's answers."""

import dataclasses
import inspect

import formulas
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reshuffle as rs

RNG = np.random.default_rng(0)
A, B, C = RNG.lognormal(size=(3, 4))
WIDE, LONG = RNG.lognormal(size=(2, 1, 15)), RNG.lognormal(size=(3, 15))


@pytest.mark.parametrize("name", ["bootstrap", "permutation_test"])
def test_every_argument_is_there_with_its_default(name):
    ours = inspect.signature(getattr(rs, name)).parameters
    for parameter in inspect.signature(getattr(stats, name)).parameters.values():
        default = ours[parameter.name].default
        assert parameter.default in (parameter.empty, default) or default == {
            "method": "auto", "paired": None
        }[parameter.name]  # fmt: skip
        assert parameter.name in getattr(rs, name).__doc__


def weighted(*samples, axis=-1):
    return sum((x**power).mean(axis) for power, x in enumerate(samples, 1)) + 0


def product(*samples, axis=-1):
    return (np.prod(samples, axis=0) * np.arange(1, 5)[: samples[0].shape[-1]]).sum(axis)


@pytest.mark.parametrize("vectorized", [None, False])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "GREATER"])
@pytest.mark.parametrize(
    ("kind", "data", "statistic"),
    [
        ("independent", (A, B[:3]), weighted),
        ("independent", [A[:2], B[:3], C[:2]], weighted),
        ("independent", (WIDE[..., :4], LONG[..., :3]), formulas.welch_t),
        ("samples", (A - 1,), np.mean),
        ("samples", (A, B), weighted),
        ("samples", (A, B, C), weighted),
        ("samples", (WIDE[..., :4], LONG[..., :4]), weighted),
        ("pairings", (A,), product),
        ("Pairings", (A, B), product),
    ],
)
def test_exact_tests_agree(kind, data, statistic, alternative, vectorized):
    options = {"permutation_type": kind, "alternative": alternative, "vectorized": vectorized}
    ours = rs.permutation_test(data, statistic, axis=-1, batch=7, **options)
    theirs = stats.permutation_test(data, statistic, axis=-1, **options)
    assert_allclose(ours.statistic, theirs.statistic, strict=True)
    assert_allclose(ours.pvalue, theirs.pvalue, strict=True)
    assert_allclose(np.sort(ours.null_distribution, 0), np.sort(theirs.null_distribution, 0))


def test_sampled_tests_agree_within_their_error():
    data = RNG.normal(size=40) + 0.4, RNG.normal(size=50)
    ours = rs.permutation_test(data, formulas.welch_t, random_state=1)
    theirs = stats.permutation_test(data, formulas.welch_t, n_resamples=99_999, rng=1)
    assert ours.pvalue_interval.low < theirs.pvalue < ours.pvalue_interval.high
    assert ours.pvalue == rs.permutation_test(data, "welch", rng=1).pvalue


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, y: (x.mean() - y.mean(), x.max() - y.max()),
        lambda x, y, axis: np.stack([x.mean(axis) - y.mean(axis), x.max(axis) - y.max(axis)]),
        lambda x, y, axis: np.stack([x.mean(axis) - y.mean(axis), x.max(axis) - y.max(axis)], -1),
    ],
)
def test_a_test_may_have_several_outputs(statistic):
    each = [rs.two_sample_test(A, B, f) for f in ("mean", lambda x, y: x.max() - y.max())]
    both = rs.permutation_test((A, B), statistic, batch=2)
    assert_array_equal(both.pvalue, [result.pvalue for result in each])
    assert both.null_distribution.shape == (70, 2)


def quartiles(x, axis=-1):
    return np.quantile(x, [0.3, 0.7], axis=axis)


@pytest.mark.parametrize("method", ["BCa", "percentile", "Basic"])
@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((LONG[0],), np.std, {"confidence_level": 0.8}),
        ((LONG[0],), np.mean, {"alternative": "less"}),
        ((LONG.T,), stats.skew, {"alternative": "greater"}),
        ((LONG[0], LONG[1, :9]), lambda x, y: x.mean() / y.mean(), {}),
        ((WIDE, LONG), formulas.welch_t, {"axis": -1}),
        ((WIDE, LONG), formulas.pearson, {"axis": -1, "paired": True}),
        ((LONG,), lambda x, axis: x[0].mean(axis) / x[1].mean(axis), {"axis": 1}),
        ((LONG,), lambda x, axis: (x.mean(axis), x.std(axis)), {"axis": 1, "method": "percentile"}),
        ((LONG,), lambda x: np.array([x.mean(), x.std()]), {"axis": 1}),
        ((LONG[0],), quartiles, {"method": "percentile"}),
    ],
)
def test_intervals_agree_on_the_same_resamples(data, statistic, options, method):
    options = {"method": method} | options
    ours = rs.bootstrap(data, statistic, n_resamples=300, random_state=2, **options)
    theirs = stats.bootstrap(data, statistic, n_resamples=0, bootstrap_result=ours, **options)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-9, strict=True)
    assert_allclose(ours.standard_error, theirs.standard_error, strict=True)


def test_a_scipy_result_can_be_continued():
    theirs = stats.bootstrap((LONG[0],), np.mean, rng=1)
    more = {"n_resamples": 0, "bootstrap_result": theirs}
    ours = rs.bootstrap((LONG[0],), np.mean, method="BCa", **more)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)
    # Its resamples have no standard errors to studentize by.
    assert rs.bootstrap((LONG[0],), np.mean, **more).method == "expanded BCa"


def test_unusual_spellings_that_scipy_accepts():
    expected = rs.permutation_test((A, B[:3]), weighted).pvalue
    for data in ({"a": A, "b": B[:3]}.values(), np.array([A, B[:3]], object)):
        assert rs.permutation_test(data, weighted, random_state=np.random).pvalue == expected
    kept = rs.permutation_test((A, B[:3]), lambda *x, axis: weighted(*x, axis=axis)[..., None])
    assert kept.pvalue == [expected]
    rows = np.uint8([0, 1]), np.uint16([2, 3])
    assert rs.permutation_test(rows, lambda i, j: A[i].sum()).statistic == A[:2].sum()
    result = rs.bootstrap((A,), np.mean, confidence_level=np.array(0.9))
    assert dataclasses.asdict(result)["bootstrap_distribution"].shape == (9999,)
