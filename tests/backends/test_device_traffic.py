"""What each call asks of a GPU: its launches, its copies to the host, and its waits."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from peers import peer
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge, RidgeClassifier

import reshuffle as rs
from reshuffle._arrays import FUSERS
from reshuffle._backends import selection
from reshuffle._backends.base import Backend, Cost
from reshuffle._engine import Engine

GIB = 2**30
X, Y = np.random.default_rng(0).normal(size=(2, 80))
WIDE, USER = np.random.default_rng(1).normal(size=(80, 50)), np.arange(80) // 2
LONG = np.random.default_rng(2).normal(size=(2, 500))
# Each call, and its most launches in a batch and in all, and its copies to the host.
CALLS = {
    "one sample": (lambda put, **o: rs.one_sample_test(put(X), **o), 5, 15, 0),
    "two samples": (lambda put, **o: rs.two_sample_test(put(X), put(Y), **o), 6, 20, 0),
    "k samples": (lambda put, **o: rs.k_sample_test(put(X), put(Y), put(-X), **o), 6, 30, 0),
    "ks": (lambda put, **o: rs.two_sample_test(put(X), put(Y), "ks", **o), 9, 45, 0),
    "median": (lambda put, **o: rs.two_sample_test(put(X), put(Y), "median", **o), 17, 45, 0),
    "correlation": (lambda put, **o: rs.correlation_test(put(X), put(Y), **o), 6, 30, 0),
    "shift": (lambda put, **o: rs.correlation_test(*map(put, LONG), null="shift", **o), 9, 40, 0),
    "joint": (lambda put, **o: rs.autocorrelation_test(put(X), 20, joint=True, **o), 12, 50, 0),
    "max-t": (lambda put, **o: rs.one_sample_test(put(WIDE), adjust="max-t", **o), 10, 55, 0),
    # The lengths of the residuals, which the prior is fitted to.
    "moderated": (
        lambda put, **o: rs.one_sample_test(put(WIDE), statistic="moderated", **o), 5, 25, 1
    ),
    # A sample of the residuals, to see whether the family is skewed.
    "regression": (
        lambda put, **o: rs.regression_test(put(WIDE), X, Y, adjust="max-t", **o), 18, 105, 0
    ),
    "scan": (
        lambda put, **o: rs.regression_test(put(WIDE), WIDE % 1, Y, each=True, **o), 30, 80, 0
    ),
    "far-out rows": (lambda put, **o: rs.regression_test(put(WIDE), X**3, Y, **o), 25, 120, 0),
    "skewed clusters": (
        lambda put, **o: rs.regression_test(put(np.exp(WIDE)), X > 1, clusters=USER, **o), 8, 100, 0
    ),
    "autocorrelation": (lambda put, **o: rs.autocorrelation_test(put(X), 20, **o), 7, 30, 0),
    "permanova": (
        lambda put, **o: rs.permanova_test(put(WIDE), X > 1, metric="cosine", **o), 24, 75, 0
    ),
    "permanova with covariates": (
        lambda put, **o: rs.permanova_test(put(WIDE), X, Y, metric="euclidean", **o), 24, 100, 0
    ),
    "mantel": (
        lambda put, **o: rs.mantel_test(*(put(abs(x - x[:, None])) for x in (X, Y)), **o), 5, 125, 0
    ),
    "mmd": (lambda put, **o: rs.multivariate_test(put(X), put(Y), statistic="mmd", **o), 11, 55, 0),
    "dcor": (lambda put, **o: rs.independence_test(put(WIDE), put(Y), **o), 5, 90, 0),
    "table": (lambda put, **o: rs.contingency_test(put(np.eye(4) + 20), **o), 6, 12, 0),
    "bootstrap": (lambda put, **o: rs.bootstrap(put(X), **o), 3, 55, 0),
    "pearson": (lambda put, **o: rs.bootstrap((put(X), put(Y)), "pearson", **o), 13, 115, 0),
    "spearman": (
        lambda put, **o: rs.bootstrap((put(WIDE), put(-WIDE[::-1])), "spearman", **o), 5, 150, 0
    ),
    "clustered median": (
        lambda put, **o: rs.bootstrap(put(X), "median", clusters=USER, method="percentile", **o),
        10, 50, 0,
    ),
    "blocks": (lambda put, **o: rs.bootstrap(put(X), blocks="stationary", **o), 3, 135, 0),
    "compare": (lambda put, **o: rs.compare(put(X), groups=USER % 2, **o), 27, 180, 0),
    # The classes, which the plan is made from.
    "auc": (lambda put, **o: rs.bootstrap((X > 0, put(WIDE)), "auc", **o), 6, 135, 1),
    # A number for each row, to find those that repeat.
    "ridge": (
        lambda put, **o: rs.cross_validation_test(Ridge(), put(WIDE), Y, **o), 30, 250, 1
    ),
    "decoder": (
        lambda put, **o: rs.cross_validation_test(
            RidgeClassifier(), put(WIDE), Y > 0, scoring="roc_auc", **o
        ),
        45, 280, 1,
    ),
}  # fmt: skip


class Counted(np.ndarray):
    """Notes each operation that would be a launch in CuPy. It misses copies and casts."""

    VIEWS = "reshape moveaxis transpose broadcast_to flip expand_dims result_type shape ndim"

    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return self._launch(getattr(ufunc, method), ufunc.__name__, args, keywords)

    def __array_function__(self, function, types, args, keywords):
        return self._launch(function, function.__name__, args, keywords)

    def _launch(self, function, name, args, keywords):
        def recast(x, source, target):
            if isinstance(x, tuple | list):
                items = [recast(item, source, target) for item in x]
                return x._make(items) if hasattr(x, "_make") else type(x)(items)
            return x.view(target) if isinstance(x, source) else x

        self.launches.extend([name] * (name not in self.VIEWS.split()))
        keywords = {key: recast(x, Counted, np.ndarray) for key, x in keywords.items()}
        return recast(function(*recast(args, Counted, np.ndarray), **keywords), np.ndarray, Counted)


@pytest.fixture
def counted_gpu(shim, monkeypatch):
    kind = type(shim)

    def marking(method):
        return lambda *args, **keywords: method(*args, **keywords).view(Counted)

    for name in ("asarray", "empty", "zeros", "ones", "arange", "as_indices"):
        monkeypatch.setattr(kind, name, marking(getattr(kind, name)))
    monkeypatch.setattr(
        kind, "to_host", lambda _, x: shim.launches.append("to host") or np.array(x)
    )
    monkeypatch.setattr(selection.Placement, "arrive", lambda _, x: x.view(Counted))
    monkeypatch.setattr(Counted, "launches", shim.launches, raising=False)
    monkeypatch.setattr(kind, "active", Backend.active)  # Plain arrays are now the host's.
    monkeypatch.setitem(FUSERS, Counted, shim.fuse)
    return shim


def _on_a_map(method, put, **options):
    return rs.paired_test(put(WIDE), put(WIDE[::-1]), adjust=method, **options)


# They copy the data's own map, its ties and its flat features; and then the counts. Only a GPU can
# label the other maps where they are.
ON_GPU = CALLS | {x: (partial(_on_a_map, x), 16, 55, 5) for x in ("cluster-mass", "tfce")}


@pytest.mark.parametrize(("call", "in_a_batch", "in_all", "copies"), ON_GPU.values(), ids=ON_GPU)
def test_launches_and_copies(call, in_a_batch, in_all, copies, counted_gpu):
    counts = []
    for batch in (400, 200):
        counted_gpu.launches.clear()
        call(counted_gpu.asarray, n_resamples=400, batch=batch, rng=1)
        counts.append(Counter(counted_gpu.launches))
    assert 0 < (counts[1] - counts[0]).total() <= in_a_batch
    assert counts[0].total() <= in_all
    assert counts[0]["to host"] == counts[1]["to host"] == copies


@pytest.mark.parametrize(("strata", "in_a_batch"), [(None, 10), ((USER % 2,) * 2, 60)])
def test_sparse_batches_copy_nothing(strata, in_a_batch, counted_gpu, monkeypatch):
    monkeypatch.setattr("reshuffle._inputs.samples.fits_dense", lambda *_: False)
    x, counts = csr_array(WIDE * (WIDE > 1)), []
    for batch in (400, 200):
        counted_gpu.launches.clear()
        rs.two_sample_test(x, -x, "t", strata=strata, n_resamples=400, batch=batch, rng=1)
        counts.append(Counter(counted_gpu.launches))
    assert 0 < (counts[1] - counts[0]).total() <= in_a_batch
    assert counts[1]["to host"] == 0


def test_a_counted_test_copies_each_sample_once(counted_gpu):
    x, y = (counted_gpu.asarray(own.round()) for own in (WIDE[:30], WIDE[30:]))
    rs.two_sample_test(x, y, "t", n_resamples=np.inf)
    assert counted_gpu.launches.count("to host") == 2
    assert len(counted_gpu.launches) <= 15


def test_a_pool_stays_on_the_device(counted_gpu):
    def pooled(put, **options):
        return rs.paired_test(put(WIDE), put(WIDE[::-1]), "t", adjust="pooled-fdr", **options)

    test_launches_and_copies(pooled, 14, 75, 0, counted_gpu)


def test_stopping_reads_the_device_once_in_each_doubling_round(counted_gpu):
    x = counted_gpu.asarray(WIDE + 2 * (np.arange(50) < 3))
    counts = []
    for resamples, batch in (2**14, None), (2**16, None), (2**16, 2**13):
        counted_gpu.launches.clear()
        rs.one_sample_test(
            x, n_resamples=resamples, stop_after=20, batch=batch, keep_distribution=False, rng=1
        )
        counts.append(Counter(counted_gpu.launches))
    assert counts[2]["to host"] == counts[1]["to host"] <= min(counts[0]["to host"] + 2, 6)
    assert counts[1].total() <= 25 * counts[1]["to host"]


def test_a_long_resample_gets_a_block_with_work_for_every_thread(shim):
    x, y = np.random.default_rng(0).normal(size=(2, 10_000))
    for statistic in ("ks", "median"):
        rs.two_sample_test(x, y, statistic, n_resamples=3)
    rs.bootstrap(np.r_[x, y, x, y], blocks="stationary", block_length=20, n_resamples=3)
    for kernel in ("excursions", "positions", "block_sums"):
        assert shim.grids[kernel][:2] == (3, 256)
    assert shim.grids["group_masks"][:2] == (3, 32)
    rs.permutation_indices(10_000, 3)
    assert shim.grids["shuffles"] == (3, 256, 40_000)


@pytest.mark.parametrize(
    ("free", "budget"), [(72 * GIB, 9 * GIB), (12 * GIB, 1.5 * GIB), (GIB, 0.375 * GIB), (8e6, 4e6)]
)
def test_batches_take_a_share_of_the_cards_free_memory(free, budget, shim, monkeypatch):
    monkeypatch.setattr(type(shim), "free_bytes", lambda _: free)
    batches = Engine(shim).batches(len, range(10**5), Cost(bytes=2**20, nanoseconds=1))
    assert 0.7 * budget < max(rows for _, rows in batches) * 2**20 <= budget


def test_only_long_work_waits_for_the_queue(shim, monkeypatch):
    monkeypatch.setattr(type(shim), "wait", lambda self: self.launches.append("wait"))
    list(Engine(shim, batch=10).batches(len, range(1000), Cost(bytes=1, nanoseconds=1e6)))
    assert not shim.launches
    list(Engine(shim, batch=10).batches(len, range(1000), Cost(bytes=1, nanoseconds=1e9)))
    assert 10 < len(shim.launches) < 50


@pytest.mark.parametrize("call", [call for call, *_ in CALLS.values()], ids=CALLS)
def test_no_batch_waits_for_the_device(call, monkeypatch):
    xp, waits = peer("array_api_strict"), []
    array = type(xp.asarray(0))

    def counting(method):
        return lambda *args, **kwargs: waits.append(method) or method(*args, **kwargs)

    for name in ("__bool__", "__int__", "__float__", "__index__", "__dlpack__"):
        monkeypatch.setattr(array, name, counting(getattr(array, name)))
    # array-api-compat's `sign` waits for a CuPy array.
    monkeypatch.delattr(xp, "sign")
    counts = []
    for batch in (400, 100):
        waits.clear()
        call(partial(xp.asarray, device=xp.Device("device1")), n_resamples=400, batch=batch, rng=1)
        counts.append(len(waits))
    assert counts[0] == counts[1]
