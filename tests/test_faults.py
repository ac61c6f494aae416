"""Interrupts, forks, locked-down installs, full cards and huge offsets."""

import io
import mmap
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import peer
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import reshuffle as rs
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._engine import progress, threads
from reshuffle._plans import Draws, Replacement, Shuffles, bounds_of, key_of

X = np.random.default_rng(0).normal(size=2000)
WIDE = np.random.default_rng(1).normal(size=(60, 3000))
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and fork")


def script(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        stdout=subprocess.PIPE, text=True, env=os.environ | environment,
    )  # fmt: skip


def output(process):
    try:
        printed = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return printed


def slow(x):
    time.sleep(0.002)
    return x[0]


@posix
@pytest.mark.parametrize(
    "call",
    [
        lambda count: rs.correlation_test(X, X, n_resamples=count * 1000),
        lambda count: rs.one_sample_test(WIDE, adjust="max-t", n_resamples=count * 1000),
        lambda count: rs.bootstrap(X, "std", n_resamples=count * 30),
        lambda count: rs.bootstrap(X[:9], slow, n_resamples=count, workers=2),
    ],
)
def test_an_interrupt_leaves_no_work_running(call):
    call(2)  # An interrupt must not land in the compiler.
    blas = threadpool_info()
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call(10**6)
    working = [
        frame
        for frame in sys._current_frames().values()
        if "reshuffle" in Path(frame.f_code.co_filename).parts or frame.f_code is slow.__code__
    ]
    assert working in ([], [sys._getframe()])
    assert threadpool_info() == blas
    assert call(2).n_resamples >= 2


@posix
def test_forked_spawned_and_joblib_workers_give_the_serial_answer():
    code = """
        import functools, multiprocessing, joblib, numpy as np, reshuffle as rs
        x = np.random.default_rng(0).normal(size=(200, 50))
        call = functools.partial(rs.one_sample_test, rng=1)
        expected = call(x).pvalue  # The parent's threads exist before it forks.
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                print(all((each.pvalue == expected).all() for each in pool.map(call, [x, x])))
        results = joblib.Parallel(2)(joblib.delayed(call)(x) for _ in range(2))
        print(all((each.pvalue == expected).all() for each in results))
    """
    assert output(script(code)).split() == ["True"] * 3


@posix
def test_a_forked_child_starts_threads_of_its_own():
    code = """
        import os, threading, numpy as np, reshuffle as rs
        x = np.random.default_rng(0).normal(size=5000)
        rs.bootstrap(x, workers=2)
        if os.fork() == 0:
            rs.bootstrap(x, workers=2)
            print(sum(each.name.startswith("reshuffle") for each in threading.enumerate()))
        else:
            os.wait()
    """
    assert output(script(code)).split() == ["1"]


def test_omp_num_threads_and_affinity_are_respected(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1, 3, 5}, raising=False)
    assert threads.available_cores() == 3
    for limit, cores in (("2", 2), ("1,4", 1), ("64", 3), ("", 3)):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        assert threads.available_cores() == cores


def test_many_callers_share_one_set_of_threads():
    before, most = threading.active_count(), []

    def call():
        rs.bootstrap(X)
        most.append(threading.active_count())

    callers = [threading.Thread(target=call) for _ in range(6)]
    for step in ("start", "join"):
        for caller in callers:
            getattr(caller, step)()
    assert max(most) < before + len(callers) + threads.available_cores()


SMALL_TEST = "import reshuffle as rs; print(rs.one_sample_test(range(1, 9)).pvalue)"


@posix
def test_an_install_with_nowhere_to_write(tmp_path):
    # Files in place of folders stop even root from writing.
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(rs.__file__).parent, tmp_path / "reshuffle", ignore=ignore)
    (package / "_backends" / "cpu" / "__pycache__").touch()
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    assert float(output(script(SMALL_TEST, PYTHONPATH=str(tmp_path), **nowhere))) == 2 / 256
    assert not list(tmp_path.rglob("*.nbc"))


def test_cached_kernels_load_without_the_compiler_until_any_of_their_files_changes(tmp_path):
    package = shutil.copytree(Path(rs.__file__).parent, tmp_path / "reshuffle")
    code = SMALL_TEST + "; import sys; print('numba.np.arraymath' in sys.modules)"

    def run():
        return output(script(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="")).split()

    run()
    assert run() == [str(2 / 256), "False"]
    with (package / "_backends" / "cpu" / "vectors.py").open("a") as helpers:
        helpers.write("# A change.\n")
    assert run() == [str(2 / 256), "True"]


def test_several_processes_compile_at_once(tmp_path):
    together = [script(SMALL_TEST, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    answers = [*map(output, together), output(script(SMALL_TEST, NUMBA_CACHE_DIR=str(tmp_path)))]
    assert list(map(float, answers)) == [2 / 256] * 4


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


@posix
@pytest.mark.parametrize("kind", [Shuffles, Replacement])
def test_offsets_past_two_to_the_31(kind, place):
    if place.name == "strict":
        pytest.skip("its draws are the CPU's")
    # Rows this far apart are mostly pages that are never touched.
    n, rows, pitch, backend = 300, 33, 2**26 + 5, place.backend
    size = 4 * rows * pitch
    if place.name == "cupy":
        if backend.free_bytes() < 2 * size:  # pytest's other workers need room too.
            pytest.skip(f"it needs {2 * size / 2**30:.1f} GiB free on the card")
        # Outside CuPy's pool, which would keep it.
        with peer("cupy.cuda").using_allocator(None):
            out = backend.empty((rows, pitch), np.int32)
    else:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000))
        out = np.frombuffer(pages, np.int32).reshape(rows, pitch)
    source = Resampler(backend, Draws(kind(bounds_of([7, n - 7])), key_of(1)))
    source.fill(Batch(range(rows)), out)
    assert_array_equal(place.get(out[:, :n]), place.get(source.indices(Batch(range(rows)))))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "mode", "long", "shown"),
    [
        (Terminal, "auto", True, True),
        (Notebook, "auto", True, True),
        (Terminal, "auto", False, False),
        (io.StringIO, "auto", True, False),
        (Terminal, False, True, False),
        (io.StringIO, True, False, True),
    ],
)
@pytest.mark.parametrize("call", [rs.one_sample_test, rs.bootstrap])
def test_the_progress_bar_is_for_long_work_that_is_watched(
    call, stream, mode, long, shown, monkeypatch
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1000)
    monkeypatch.setattr(sys, "stderr", stream())
    call(X, progress=mode, batch=1000)
    assert ("/10.0k" in sys.stderr.getvalue()) == shown
    assert shown or not sys.stderr.getvalue()


def test_an_interrupted_read_of_the_distribution_can_be_repeated(monkeypatch):
    result, expected = (rs.one_sample_test(X, rng=1) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr("reshuffle._calls.outputs.Outputs.distribution", None)
        with pytest.raises(TypeError):
            result.null_distribution  # noqa: B018
    assert_array_equal(result.null_distribution, expected.null_distribution)


@pytest.mark.parametrize("keep", [None, True, False])
def test_a_callables_distribution_is_limited_kept_or_not(keep):
    wide = np.arange(4000.0).reshape(20, 200)
    with pytest.raises(ValueError, match="size of the distribution is 6,710,886,400"):
        rs.bootstrap(
            (wide,), lambda x, axis: x.max(axis), n_resamples=2**25, keep_distribution=keep
        )
