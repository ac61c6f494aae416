"""How the work runs never changes what it answers."""

import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import reshuffle as rs
from reshuffle._engine.threads import serial_blas

X, Y = np.random.default_rng(0).normal(size=(2, 200))
CALLS = [
    lambda **o: rs.one_sample_test(X, rng=1, **o).null_distribution,
    lambda **o: rs.two_sample_test(X[:9], Y[:12], rng=1, **o).null_distribution,
    lambda **o: rs.two_sample_test(X, Y, "median", rng=1, **o).null_distribution,
    lambda **o: rs.correlation_test(X, Y, rng=1, **o).null_distribution,
    lambda **o: rs.paired_test(X, Y, np.ptp, rng=1, **o).null_distribution,
    lambda **o: rs.bootstrap((X, Y), "slope", rng=1, **o).bootstrap_distribution,
    lambda **o: rs.bootstrap(X, "median", rng=1, **o).bootstrap_distribution,
    lambda **o: rs.bootstrap(X, np.ptp, rng=1, **o).confidence_interval,
]


@pytest.mark.parametrize("call", CALLS)
def test_batches_and_threads_change_nothing(call):
    for options in ({"batch": 37}, {"workers": 1}, {"workers": 3, "batch": 500}):
        assert_array_equal(call(**options), call())


def test_calls_from_many_threads_give_the_serial_answers():
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda call: call(), CALLS * 3))
    for call, answer in zip(CALLS * 3, together, strict=True):
        assert_array_equal(answer, call())


@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap])
def test_a_callable_stays_on_the_callers_thread_unless_workers_is_set(call):
    def threads(**options):
        seen = set()
        call((X, Y), lambda x, y: seen.add(threading.get_ident()) or x[0], **options)
        return seen

    assert threads() == {threading.get_ident()}
    assert len(threads(workers=2)) == 2


def test_a_callable_may_call_the_library_and_its_exception_arrives_whole():
    def nested(x):
        return rs.bootstrap(x, workers=2, rng=1).standard_error

    assert rs.jackknife(X[:50], nested, workers=2).estimate == nested(X[:50])

    def fussy(x):
        if x[0] == X.max():
            raise KeyError("mine")
        return x[0]

    with pytest.raises(KeyError, match="mine"):
        rs.bootstrap(X, fussy, workers=2, rng=1)


WIDE = np.random.default_rng(1).normal(size=(20, 10_000))


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda: rs.one_sample_test(X[:70], n_resamples=10**8), "null_distribution"),
        (lambda: rs.one_sample_test(WIDE), "null_distribution"),
        (lambda: rs.bootstrap((WIDE,), n_resamples=4000), "bootstrap_distribution"),
    ],
)
def test_a_distribution_too_large_to_keep_is_never_held(call, field):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 2**20
    with pytest.raises(AttributeError, match=f"keep_distribution=True and rng={result.seed}"):
        getattr(result, field)


@pytest.mark.parametrize("meanwhile", ["nullcontext()", "serial_blas.held()"])
def test_a_blas_that_loads_late_is_held_and_then_restored(meanwhile):
    code = f"""
        from contextlib import nullcontext
        from threadpoolctl import ThreadpoolController
        from reshuffle._engine.threads import serial_blas

        def blas():
            return ThreadpoolController().select(user_api="blas")

        def show():
            print(*sorted({{each["num_threads"] for each in blas().info()}}))

        blas().limit(limits=2)
        with serial_blas.held():
            early = [each["filepath"] for each in blas().info()]
        with {meanwhile}:
            import scipy.linalg
            late = [each["filepath"] for each in blas().info() if each["filepath"] not in early]
            print(len(late))
            blas().select(filepath=late).limit(limits=3)
            with serial_blas.held():
                show()
        show()
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    late, *threads = printed.splitlines()
    if late == "0":
        pytest.skip("SciPy has no BLAS of its own here")
    assert threads == ["1", "2 3"]


def test_blas_is_sought_only_after_an_import_and_never_during_one(monkeypatch, tmp_path):
    def hold():
        with serial_blas.held():
            return len(searches)

    searches, search = [], threadpoolctl.ThreadpoolController.__init__
    monkeypatch.setattr(
        threadpoolctl.ThreadpoolController, "__init__", lambda self: searches.append(search(self))
    )
    gate = SimpleNamespace(reached=threading.Event(), opened=threading.Event())
    monkeypatch.setitem(sys.modules, "gate", gate)
    (tmp_path / "gated.py").write_text("import gate; gate.reached.set(); gate.opened.wait()")
    monkeypatch.syspath_prepend(tmp_path)
    before = hold()
    assert hold() == before
    importer = threading.Thread(target=__import__, args=["gated"])
    importer.start()
    try:
        gate.reached.wait()
        assert hold() == before
    finally:
        gate.opened.set()
        importer.join()
    assert hold() == hold() == before + 1
    del sys.modules["gated"]
