"""Choosing a backend, falling back from one, and compiling for the GPU without a card."""

import os
import re
import subprocess
import sys
import threading
from importlib.util import find_spec

import numpy as np
import pytest
from peers import lacking

import reshuffle as rs
from reshuffle._backends import cuda, selection

X = np.arange(30.0)


@pytest.fixture(params=["missing", "no driver"])
def no_gpu(request, monkeypatch, unprobed):
    """The reason that CuPy should give for not running."""
    if request.param == "missing":
        monkeypatch.setitem(sys.modules, "cupy", None)
    elif not find_spec("cupy"):
        lacking("CuPy is not installed")
    if rs.available_backends()["cupy"]:
        pytest.skip("this machine has a GPU")
    return "Install cupy-cuda12x" if request.param == "missing" else r"found no GPU \(cudaError"


def test_auto_falls_back_to_the_cpu(no_gpu, monkeypatch):
    monkeypatch.setattr(selection, "LEAST_GPU_WORK", 1)
    assert rs.bootstrap(X, backend="auto").backend == "numpy"
    assert isinstance(rs.permutation_indices(5, 5, backend="auto"), np.ndarray)
    assert rs.available_backends()["numpy"].available


def test_a_named_backend_that_cannot_run_says_why(no_gpu, monkeypatch):
    with pytest.raises(rs.BackendUnavailableError, match=f"(?s){no_gpu}.*'auto'"):
        rs.one_sample_test(X, backend="cupy")
    with pytest.raises(rs.BackendUnavailableError, match=no_gpu):
        rs.use_backend("cupy")
    monkeypatch.setenv("RESHUFFLE_BACKEND", "cupy")
    with pytest.raises(rs.BackendUnavailableError, match="RESHUFFLE_BACKEND"):
        rs.bootstrap_indices(5, 5)


def test_the_call_wins_over_use_backend_which_wins_over_the_environment(pretend_gpu, monkeypatch):
    def used(**options):
        return rs.jackknife(X, **options).backend

    assert used() == "numpy"
    monkeypatch.setenv("RESHUFFLE_BACKEND", "cupy")
    assert used() == "cupy"
    with rs.use_backend("numpy"):
        assert (used(), used(backend="cupy")) == ("numpy", "cupy")
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(used()))
        thread.start()
        thread.join()
    assert [used(), *elsewhere] == ["cupy", "cupy"]
    with pytest.raises(ValueError, match="'numpy', 'cupy', 'auto'"):
        used(backend="gpu")


def test_auto_moves_only_large_jobs_with_named_statistics(pretend_gpu, monkeypatch):
    small = rs.bootstrap(X, backend="auto", rng=1)
    monkeypatch.setattr(selection, "LEAST_GPU_WORK", 1000)
    large = rs.bootstrap(X, backend="auto", rng=1)
    assert (small.backend, large.backend) == ("numpy", "cupy")
    assert isinstance(large.bootstrap_distribution, np.ndarray)
    np.testing.assert_allclose(large.confidence_interval, small.confidence_interval)
    assert rs.bootstrap(X, np.ptp, backend="auto").backend == "numpy"


def test_one_launch_makes_a_whole_index_matrix(shim):
    rs.permutation_indices(100, 5000)
    rs.permutation_indices(20_000, 10)
    rs.bootstrap_indices(100, 5000)
    assert shim.launches == ["shuffles", "shuffles", "replacements"]


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_the_source(architecture):
    if not find_spec("cupy"):
        lacking("CuPy is not installed")
    from cuda_shim import nvrtc_compiled

    assert b"group_masks" in nvrtc_compiled(cuda.source(), f"-arch={architecture}")


def test_arrays_on_two_devices_are_refused():
    xp = pytest.importorskip("array_api_strict")
    with pytest.raises(ValueError, match="different places"):
        rs.two_sample_test(xp.asarray(X), xp.asarray(X, device=xp.Device("device1")))


@pytest.mark.parametrize("vectorized", [True, False])
def test_callables_run_on_the_arrays_device(vectorized, place):
    xp, x = place.backend.xp, place.put(X)

    def gap(a, b, axis=-1):
        return xp.mean(a, axis=axis) - xp.mean(b * b, axis=axis)

    def numpy_gap(a, b):
        return a.mean() - (b * b).mean()

    options = {"n_resamples": 80, "rng": 1}
    for kind in ("independent", "samples", "pairings"):
        ours = rs.permutation_test(
            (x, x / 9), gap, permutation_type=kind, vectorized=vectorized, **options
        )
        plain = rs.permutation_test((X, X / 9), numpy_gap, permutation_type=kind, **options)
        np.testing.assert_allclose(place.get(ours.null_distribution), plain.null_distribution)
    ours = rs.bootstrap((x, x), gap, vectorized=vectorized, **options)
    plain = rs.bootstrap((X, X), numpy_gap, **options)
    np.testing.assert_allclose(place.get(ours.confidence_interval), plain.confidence_interval)


def test_importing_loads_nothing_heavy():
    code = "import sys, reshuffle; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ
    ).split()
    assert not {"numba", "cupy", "scipy", "pandas", "matplotlib"} & set(loaded)


def test_shuffles_leave_all_the_shared_memory_to_their_rows():
    """The longest shuffle needs 64 KiB, which is all that a T4 has."""
    if not find_spec("cupy"):
        lacking("CuPy is not installed")
    from cuda_shim import nvrtc_compiled

    ptx = nvrtc_compiled(cuda.source(), "-arch=compute_75").decode()
    fixed = re.findall(r"^\s*\.shared .* (\w+)\[\d+\];", ptx, re.MULTILINE)
    body = ptx.split(".entry shuffles(")[1].split(".entry")[0]
    assert fixed
    assert not [name for name in fixed if name in body]


def test_auto_takes_any_number_of_samples():
    samples = np.random.default_rng(0).normal(size=(9, 5))
    results = [rs.k_sample_test(*samples, backend=x, rng=1).pvalue for x in ("auto", "numpy")]
    assert results[0] == results[1]
