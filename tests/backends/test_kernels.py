"""Each backend's primitives against plain NumPy, at sizes that get a thread, a warp and a block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reshuffle._backends.base import Side, Start
from reshuffle._backends.cpu import CPU
from reshuffle._backends.segments import Segments

SIZES = [2, 97, 700, 17_001]


def orders(rng, features, n):
    return np.argsort(rng.random((features, n))).astype(np.int32)


@pytest.mark.parametrize("n", SIZES)
def test_positions_from_any_start(n, place):
    rng = np.random.default_rng(n)
    weights = (rng.poisson(1, (5, n)) * (rng.random((5, n)) < 0.6)).astype(np.int32)
    weights[:, 0] += 1
    order, sizes = orders(rng, 3, n), weights.sum(axis=1)
    reached = weights[:, order].cumsum(axis=-1)
    targets = np.array([sizes // 2, 0 * sizes, sizes - 1, sizes - 1, sizes // 3])
    expected = (reached <= targets[:, :, None, None]).sum(axis=-1).transpose(0, 2, 1)
    for at in (1, n // 2, n - 1):
        start = Start(at, place.put(reached[..., at - 1].T.astype(float, order="C")))
        found = place.backend.positions(*map(place.put, (weights, order, targets)), start)
        assert_array_equal(place.get(found), expected)


@pytest.mark.parametrize("n", SIZES)
def test_excursions_and_totals(n, place):
    rng, backend = np.random.default_rng(n), place.backend
    members, ends = (rng.random((2, 5, n)) < [[[0.3]], [[0.05]]]).astype(np.int32)
    order, ends = orders(rng, 5, n), ends * np.int32([[1], [1], [1], [1], [0]])
    ends[:, -1] = 0
    seen = (members[:, order] * 10 - 3).cumsum(axis=-1) * ends
    found = backend.excursions(*map(place.put, (members, order, ends)), 7, 3)
    assert_array_equal(place.get(found), [seen.max(axis=-1).T, seen.min(axis=-1).T])
    totals = backend.weighted_totals(place.put(members), place.put(order))
    assert_array_equal(place.get(totals), order.astype(float) @ members.T)
    codes, values = rng.integers(0, 2, n) * 2, rng.normal(size=(2, n))
    sums = Segments(backend, codes, 3).sums(place.put(values))
    assert_allclose(place.get(sums), values @ (codes[:, None] == range(3)), atol=1e-10)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("own_weights", [False, True])
def test_signed_totals(n, own_weights, place):
    rng = np.random.default_rng(n)
    rivals, cases = rng.integers(0, n, (3, n)), rng.integers(-1, n + 1, (3, 40))
    weights = rng.integers(-9, 9, (3 if own_weights else 1, 4, n), np.int32)
    first, end = (
        (beats(cases[..., None], rivals[:, None]).sum(axis=-1))
        for beats in (np.greater, np.greater_equal)
    )
    indices = (place.put(x.astype(np.int32)) for x in (np.argsort(rivals), first, end))
    found = place.backend.signed_totals(place.put(weights), *indices)
    assert_array_equal(place.get(found), weights @ np.sign(cases[:, None] - rivals[..., None]))


@pytest.mark.parametrize(("n", "bandwidth"), [(9, 0), (9, 9), (700, 4), (2600, 14), (2600, 300)])
def test_lagged_sums_are_their_definition(n, bandwidth, place):
    rng, lags = np.random.default_rng(n), [1, 5, n - 3]
    values, indices = rng.normal(size=(2, n)), orders(rng, 3, n)
    d, near = values[:, indices], abs(np.arange(n) - np.arange(n)[:, None]) <= bandwidth
    found = place.get(
        tuple(place.backend.lagged_sums(place.put(values), place.put(indices), lags, bandwidth))
    )
    for at, lag in enumerate(lags):
        products, z = d[..., :-lag] * d[..., lag:], d * d - 1
        y = np.pad(products - products.mean(axis=-1, keepdims=True), [(0, 0), (0, 0), (0, lag)])
        expected = [
            (a * b).mean(axis=-1) for a, b in [(y, y), (y @ near, y), (y @ near, z), (z @ near, z)]
        ]
        assert_allclose(found[:, at], [products.mean(axis=-1), *expected], atol=1e-10)


@pytest.mark.parametrize(("features", "family", "rows"), [(1, 1, 1), (5, 0, 33), (900, 811, 70)])
@pytest.mark.parametrize("sign", [1, -1, 0])
@pytest.mark.parametrize("step_down", [True, False])
def test_maximum_counts(features, family, rows, sign, step_down, place):
    rng = np.random.default_rng(features)
    scores = rng.normal(size=(features, rows)).round(1)
    scores[rng.random(scores.shape) < 0.0003] = np.nan
    order, bars = orders(rng, 1, features)[0], rng.normal(1, 1.5, features).round(1)
    bars[:family].sort()
    side = Side(sign, step_down, place.put(order), family, place.put(bars))
    own, steps = map(place.get, place.backend.maximum_counts(place.put(scores), side))
    signed = np.nan_to_num(scores * sign if sign else abs(scores), nan=np.inf)[order]
    assert_array_equal(own[order, 0], (signed >= bars[:, None]).sum(axis=1))
    for at, hits in enumerate(steps[:family, 0].cumsum()):
        assert hits == (signed[: at + 1 if step_down else family].max(axis=0) >= bars[at]).sum()


def test_a_card_with_little_shared_memory_shuffles_alike(shim, monkeypatch):
    monkeypatch.setattr(type(shim), "most_shared_bytes", lambda _: 48 * 1024)
    bounds, drawn = np.array([0, 13_000, 13_005, 29_000]), np.empty((2, 3, 29_000), np.int32)
    for backend, out in zip((shim, CPU), drawn, strict=True):
        backend.draw("shuffles", (np.uint64(5), 0, bounds), out)
    assert shim.grids["shuffles"].shared_bytes == 0
    assert_array_equal(*drawn)


@pytest.mark.parametrize("barrier", ["team.sync();", ""])
def test_the_shim_notices_a_missing_barrier(barrier, shim):
    text = f"""KERNEL(mirror, ARRAY1(int, out)) {{
        __shared__ int seen[BLOCK];
        TEAMS;
        seen[lane] = lane + 1;
        {barrier}
        out[lane] = seen[BLOCK - 1 - lane];
    }}"""
    out = np.zeros(256, np.int32)
    shim.launch(shim.function("mirror", text), 1, 256, [out, np.int64(256)])
    assert (out == np.arange(256, 0, -1)).all() == bool(barrier)
