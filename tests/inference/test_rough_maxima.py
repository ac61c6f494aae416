"""Max-t on a CPU: its one pass over each tile, and a regression's scores in float32."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reshuffle as rs
from reshuffle._backends.cpu import CpuBackend
from reshuffle._inference import maxima
from reshuffle._statistics.protocol import Rough
from reshuffle._statistics.regression import linear

RNG = np.random.default_rng(5)
N, FEATURES, RESAMPLES = 40, 300, 150
X, COVARIATES = RNG.normal(size=N), RNG.normal(size=(N, 2))
Y = RNG.normal(size=(N, FEATURES)) + X[:, None] * np.linspace(0.4, -0.4, FEATURES)
TAILS = [{"alternative": "greater"}, {"alternative": "less"}, {}, {"two_sided": "absolute"}]
SPIKE = 1e4 * (np.arange(N) == 3)
CASES = {
    "normal": (Y, X, COVARIATES, {}),
    "flipped": (Y, X, COVARIATES, {"errors": "symmetric"}),
    "strata": (Y, X, COVARIATES, {"strata": np.arange(N) % 4}),
    "no covariates": (Y, X, None, {}),
    "constant features": (Y * (np.arange(FEATURES) % 3 > 0), X, COVARIATES, {}),
    "features that float32 can't tell apart": (Y[:, :1] + 1e-7 * Y, X, COVARIATES, {}),
    "tied": (Y > 1.8, X > 0, COVARIATES > 0, {}),
    "outliers that meet": (Y + SPIKE[:, None], X, COVARIATES + np.roll(SPIKE, 1)[:, None], {}),
}


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(CpuBackend, "tile_values", 128 * 49)


def by_definition(t, null, options, step_down):
    signs = {"greater": [1], "less": [-1]}.get(options.get("alternative"), [1, -1])
    sides = [(abs(t), abs(null))] if "two_sided" in options else [(x * t, x * null) for x in signs]
    found = []
    for own, scores in sides:
        order = np.argsort(own)
        running = np.maximum.accumulate(scores[:, order], axis=1)
        hits = ((running if step_down else running[:, -1:]) >= own[order]).sum(axis=0)
        found.append(np.maximum.accumulate(hits[::-1])[::-1][np.argsort(order)])
    return np.minimum(len(sides) * (np.min(found, axis=0) + 1) / (len(null) + 1), 1)


@pytest.mark.parametrize("batch", [7, 32, 75])
@pytest.mark.parametrize("adjust", ["max-t", "single-step"])
@pytest.mark.parametrize("tail", TAILS)
def test_counts_follow_the_definition_in_runs_of_any_length(tail, adjust, batch):
    options = {"statistic": "t", "n_resamples": RESAMPLES, "rng": 2, **tail}
    alone = rs.regression_test(Y, X, COVARIATES, **options)
    expected = by_definition(alone.statistic, alone.null_distribution, tail, adjust == "max-t")
    for keep in (False, True):
        result = rs.regression_test(
            Y, X, COVARIATES, adjust=adjust, batch=batch, keep_distribution=keep, **options
        )
        assert_array_equal(result.pvalue, alone.pvalue)
        assert_allclose(result.adjusted_pvalue, expected)


def assert_same_without_the_distribution(case, put=np.asarray, get=np.asarray, **options):
    y, x, covariates, design = CASES[case]
    options |= {"statistic": "t", "adjust": "max-t", "n_resamples": RESAMPLES, "rng": 3, **design}
    kept = rs.regression_test(y, x, covariates, keep_distribution=True, **options)
    result = rs.regression_test(put(y), x, covariates, keep_distribution=False, **options)
    assert_array_equal(get(result.pvalue), kept.pvalue)
    assert_array_equal(get(result.adjusted_pvalue), kept.adjusted_pvalue)


@pytest.mark.parametrize("case", CASES)
def test_float32_changes_no_pvalue_and_keeps_within_its_bound(case, monkeypatch):
    update, kinds = maxima._Cover.update, set()

    def checked(self, features, values):
        update(self, features, values)
        if isinstance(values, Rough):
            kinds.add(values.scores.dtype)
            if features.start > 200:  # Asking for them all ends the use of float32.
                exact = values.at(np.argwhere(np.ones_like(values.scores)))
                assert abs(exact - values.scores.ravel()).max() <= values.error < 0.02

    monkeypatch.setattr(maxima._Cover, "update", checked)
    assert_same_without_the_distribution(case)
    assert bool(kinds) == (case != "outliers that meet")


@pytest.mark.parametrize("tail", TAILS)
def test_scores_may_be_off_by_all_their_error(tail, monkeypatch):
    def blurred(resampler, r, basis, unit, noise, exact):
        def tiles(batch):
            scores = exact(batch)
            rough = scores + np.random.default_rng(0).choice([-0.299, 0.299], scores.shape)
            yield slice(0, len(r)), Rough(np.float32(rough), 0.3, lambda at: scores[*at.T])

        return tiles

    monkeypatch.setattr(linear, "rough_t", blurred)
    assert_same_without_the_distribution("normal", **tail)


def test_other_devices_agree(place):
    assert_same_without_the_distribution("normal", place.put, place.get)
