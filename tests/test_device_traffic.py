"""What each call asks of a GPU: its launches, its copies to the host, and its waits."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from conftest import peer
from sklearn.linear_model import Ridge, RidgeClassifier

import reshuffle as rs
from reshuffle._backends.cpu import CPU

X, Y = np.random.default_rng(0).normal(size=(2, 80))
WIDE, USER = np.random.default_rng(1).normal(size=(80, 50)), np.arange(80) // 2
# Each call, the launches that a batch takes, and the call's copies to the host.
CALLS = {
    "one sample": (lambda put, **o: rs.one_sample_test(put(X), **o), "sign_masks mask_sums", 0),
    "two samples": (
        lambda put, **o: rs.two_sample_test(put(X), put(Y), **o),
        "group_masks mask_sums",
        0,
    ),
    "ks": (
        lambda put, **o: rs.two_sample_test(put(X), put(Y), "ks", **o),
        "group_masks mask_weights excursions",
        0,
    ),
    "correlation": (
        lambda put, **o: rs.correlation_test(put(X), put(Y), **o),
        "shuffles indexed_products",
        0,
    ),
    "max-t": (
        lambda put, **o: rs.one_sample_test(put(WIDE), adjust="max-t", **o),
        "sign_masks mask_weights" + " stretch_maxima maximum_hits" * 2,
        0,
    ),
    "regression": (lambda put, **o: rs.regression_test(put(WIDE), X, Y, **o), "shuffles", 0),
    "autocorrelation": (lambda put, **o: rs.autocorrelation_test(put(X), 3, **o), "shuffles", 0),
    "bootstrap": (lambda put, **o: rs.bootstrap(put(X), **o), "replacement_sums", 0),
    "clustered median": (
        lambda put, **o: rs.bootstrap(put(X), "median", clusters=USER, method="percentile", **o),
        "replacements positions",
        0,
    ),
    "blocks": (lambda put, **o: rs.bootstrap(put(X), blocks="stationary", **o), "block_sums", 0),
    "decoder": (
        lambda put, **o: rs.cross_validation_test(
            RidgeClassifier(), put(WIDE), Y > 0, scoring="roc_auc", **o
        ),
        "group_masks mask_indices",
        1,
    ),
    # The classes, which the plan is made from.
    "auc": (lambda put, **o: rs.bootstrap((X > 0, put(Y)), "auc", **o), "replacements", 1),
    # A number for each row, to find those that repeat.
    "ridge": (
        lambda put, **o: rs.cross_validation_test(Ridge(), put(WIDE), Y, **o),
        "shuffles" + " segment_sums" * 3,
        1,
    ),
}


@pytest.mark.parametrize(("call", "launches", "copies"), CALLS.values(), ids=CALLS)
def test_launches_per_batch_and_copies_per_call(call, launches, copies, shim, monkeypatch):
    copied, counts = [], []
    monkeypatch.setattr(type(shim), "to_host", lambda _, x: copied.append(x) or x)
    # BCa's few numbers stay on a real card, which has its own normal distribution.
    for name in ("normal_cdf", "normal_quantile"):
        monkeypatch.setattr(type(shim), name, getattr(CPU, name))
    for batch in (400, 200):
        shim.launches.clear()
        call(np.asarray, n_resamples=400, batch=batch, rng=1)
        counts.append(Counter(shim.launches))
    assert counts[1] - counts[0] == Counter(launches.split())
    assert len(copied) == 2 * copies


@pytest.mark.parametrize("call", [call for call, *_ in CALLS.values()], ids=CALLS)
def test_no_batch_waits_for_the_device(call, monkeypatch):
    xp, waits = peer("array_api_strict"), []
    array = type(xp.asarray(0))

    def counting(method):
        return lambda *args, **kwargs: waits.append(method) or method(*args, **kwargs)

    for name in ("__bool__", "__int__", "__float__", "__index__", "__dlpack__"):
        monkeypatch.setattr(array, name, counting(getattr(array, name)))
    counts = []
    for batch in (400, 20):
        waits.clear()
        call(partial(xp.asarray, device=xp.Device("device1")), n_resamples=400, batch=batch, rng=1)
        counts.append(len(waits))
    assert counts[0] == counts[1]
