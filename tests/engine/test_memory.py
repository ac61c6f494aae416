"""Full cards, and distributions too large to hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reshuffle as rs

X = np.random.default_rng(0).normal(size=2000)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rs.two_sample_test(X[:50], X[50:90], rng=1).null_distribution,
        lambda: rs.bootstrap(X[:50], "median", blocks="moving", rng=1).bootstrap_distribution,
    ],
)
def test_a_gpu_out_of_memory_halves_the_batch(call, shim, monkeypatch):
    expected, launch, refused = call(), type(shim).launch, []

    def cramped(self, kernel, rows, *args):
        if rows > room:
            refused.append(rows)
            raise MemoryError
        launch(self, kernel, rows, *args)

    monkeypatch.setattr(type(shim), "launch", cramped)
    room = 1500
    assert_array_equal(call(), expected)
    assert refused == [9999, 4999, 2499]
    room = 0
    with pytest.raises(MemoryError):
        call()


@pytest.mark.parametrize("keep", [None, True, False])
def test_a_callables_distribution_is_limited_kept_or_not(keep):
    wide = np.arange(4000.0).reshape(20, 200)
    with pytest.raises(ValueError, match="size of the distribution is 6,710,886,400"):
        rs.bootstrap(
            (wide,), lambda x, axis: x.max(axis), n_resamples=2**25, keep_distribution=keep
        )
