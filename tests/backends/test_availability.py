"""A CuPy that is there but can't be trusted: no toolkit, a full card, a fork, an old sort."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import array_api_compat
import numpy as np
import pytest
from processes import output, posix, script

import reshuffle as rs
from reshuffle._backends import availability, selection
from reshuffle._engine import executors

X = np.arange(30.0)


def failing(error):
    def fail(*args, **keywords):
        raise error

    return fail


@pytest.fixture
def fake(monkeypatch, unprobed):
    """As much of CuPy as the probe uses."""
    cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1), Device=nullcontext)
    cupy = SimpleNamespace(
        __version__="14.1.0",
        cuda=cuda,
        ndarray=type("ndarray", (), {}),
        arange=lambda n, dtype: SimpleNamespace(get=list),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(availability, "_guard_sorts", availability._guard_sorts.__wrapped__)
    monkeypatch.setattr(selection, "LEAST_GPU_WORK", 1)
    return cupy


def assert_no_gpu(reason):
    assert not rs.available_backends()["cupy"]
    assert rs.bootstrap(X, backend="auto").backend == "numpy"
    with pytest.raises(rs.BackendUnavailableError, match=reason):
        rs.bootstrap(X, backend="cupy")


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("Failed to find CUDA headers."),
        Exception('catastrophic error: cannot open source file "cuda_fp16.h"'),
        OSError("libnvrtc.so.12: cannot open shared object file"),
    ],
)
def test_a_driver_without_the_toolkit_is_no_gpu(error, fake):
    fake.arange = failing(error)
    assert_no_gpu(r"can't run a kernel.*cupy-cuda12x\[ctk\]")


def test_the_probe_needs_the_headers(cupy):
    code = """
        import cupy, reshuffle as rs
        usual = cupy.cuda.compiler._compile_module_with_cache
        def without_headers(source, *args, **keywords):
            assert "float16.cuh" not in source, "cannot open cuda_fp16.h"
            return usual(source, *args, **keywords)
        cupy.cuda.compiler._compile_module_with_cache = without_headers
        print(rs.available_backends()["cupy"].available)
    """
    assert output(script(code)).split() == ["False"]


def test_a_card_too_full_to_probe_is_tried_again(fake):
    working = fake.arange
    fake.arange = failing(RuntimeError("cudaErrorMemoryAllocation: out of memory"))
    assert_no_gpu("GPU is full")
    fake.arange = working
    assert rs.available_backends()["cupy"]


def test_a_cuda_tensor_without_cupy_says_what_to_install(monkeypatch, unprobed):
    class Tensor:
        device, shape, ndim, dtype, __dlpack__ = "cuda:0", (30,), 1, np.dtype(float), None

        def __dlpack_device__(self):
            return 2, 0

        def __array_namespace__(self, api_version=None):
            return np

    monkeypatch.setattr(array_api_compat, "is_torch_array", lambda x: isinstance(x, Tensor))
    array_api_compat.array_namespace(Tensor())  # This can't look at a blocked module, but caches.
    array_api_compat.is_cupy_array(Tensor())
    for name in ("cupy", "array_api_compat.cupy"):
        monkeypatch.setitem(sys.modules, name, None)
    for data, strata in ((Tensor(), None), (X, Tensor())):
        with pytest.raises(rs.BackendUnavailableError, match=r"cuda:0.*Install cupy.*the CPU"):
            rs.bootstrap(data, strata=strata)


def test_a_forked_child_does_not_trust_its_parents_probe(fake, monkeypatch):
    assert rs.available_backends()["cupy"]
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert_no_gpu("forked.*'spawn'")
    job = executors.Job(None, None, SimpleNamespace(name="cupy"))
    with pytest.raises(rs.BackendUnavailableError, match=r"worker.*forked.*'spawn'"):
        executors._run_task("new", executors._packed(job, multiprocessing), range(1))


def test_a_child_forked_after_another_library_started_cuda(fake):
    error = RuntimeError("cudaErrorInitializationError: initialization error")
    fake.cuda.runtime.getDeviceCount = failing(error)
    assert_no_gpu("forked.*'spawn'")


def test_auto_with_an_executor_does_not_start_cuda(fake):
    with ThreadPoolExecutor(1) as pool:
        assert rs.bootstrap(X, backend="auto", executor=pool).backend == "numpy"
        rs.bootstrap_indices(5, 5, backend="auto", executor=pool)
    assert availability._started_in is None


@posix
def test_forks_after_real_work_on_the_gpu(cupy):
    code = """
        import concurrent.futures, functools, multiprocessing, cupy, numpy as np, reshuffle as rs
        x = np.arange(30_000.0)
        rs.bootstrap(cupy.asarray(x[:30]), n_resamples=9)
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(pool.submit(rs.bootstrap, x, backend="auto").result().backend)
            try:
                rs.bootstrap(cupy.asarray(x[:30]), executor=pool)
            except rs.BackendUnavailableError as error:
                print("'spawn'" in str(error))
    """
    assert output(script(code)).split() == ["numpy", "True"]


def careless_sort(allocator, workspaces):
    """As CuPy 14.0's: a failed allocation becomes a null pointer, and the sort goes on."""

    def sort(*args):
        try:
            workspaces.append(allocator()(1024))
        except MemoryError:
            workspaces.append(None)

    return sort


@pytest.mark.parametrize("name", ["sort", "argsort", "lexsort"])
def test_an_old_cupys_sorts_raise_when_they_have_no_room(name, fake):
    allocators, workspaces = [lambda size: "pooled"], []

    @contextmanager
    def using_allocator(allocator):
        allocators.append(allocator)
        yield
        allocators.pop()

    fake.__version__, cuda = "14.0.1", fake.cuda
    cuda.get_allocator, cuda.using_allocator = lambda: allocators[-1], using_allocator
    cuda.malloc_managed = lambda size: "managed"
    sort = careless_sort(cuda.get_allocator, workspaces)
    cuda.thrust = SimpleNamespace(sort=sort, argsort=sort, lexsort=sort)
    assert rs.available_backends()["cupy"]
    getattr(cuda.thrust, name)()
    allocators[0] = failing(MemoryError())
    with pytest.raises(MemoryError):
        getattr(cuda.thrust, name)()
    assert workspaces == ["pooled", "managed"]


def test_cupys_sorts_go_through_the_guard(cupy, monkeypatch):
    guarded = []
    for name in ("sort", "argsort", "lexsort"):  # So that they are put back.
        monkeypatch.setattr(cupy.cuda.thrust, name, getattr(cupy.cuda.thrust, name))
    monkeypatch.setattr(cupy, "__version__", "14.0.1")
    guard = availability._sort_or_raise
    monkeypatch.setattr(availability, "_sort_or_raise", lambda *args: guarded.append(guard(*args)))
    availability._guard_sorts.__wrapped__()
    x = cupy.asarray([2.0, 0, 1])
    assert cupy.sort(x).tolist() == [0, 1, 2]
    assert x.argsort().tolist() == cupy.lexsort(x[None]).tolist() == [1, 2, 0]
    assert len(guarded) == 3
