"""Whether CuPy can run in this process, and what to do when it can't."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from reshuffle._errors import BackendUnavailableError

# Only CuPy's own allocations raise MemoryError. The driver's and the libraries' raise RuntimeError,
# and the last two of these are how cuBLAS and cuSOLVER fail to start on a full card.
NO_ROOM = re.compile(
    "out of memory|_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED|CUSOLVER_STATUS_INTERNAL_ERROR"
)
FORKED = (
    "CUDA does not work in a process that was forked after CUDA had started. Start processes with "
    "multiprocessing.get_context('spawn'), which a ProcessPoolExecutor takes as `mp_context`."
)

# The process in which the probe started CUDA.
_started_in: int | None = None


@dataclass(frozen=True)
class BackendStatus:
    """Whether a backend can run, and on what or why not. It is true if it can."""

    available: bool
    reason: str

    def __bool__(self) -> bool:
        return self.available


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(NO_ROOM.search(str(error)))


def release_memory(device: Any) -> None:
    """Hand CuPy's unused blocks back to whatever shares the card."""
    import cupy

    with device:
        cupy.get_default_memory_pool().free_all_blocks()


def _sort_or_raise(sort: Callable[..., None], *args: Any) -> None:
    from cupy import cuda

    usual, refused = cuda.get_allocator(), []

    def allocate(size: int) -> Any:
        try:
            return usual(size)
        except MemoryError as error:
            refused.append(str(error))
            return cuda.malloc_managed(size)  # Thrust would write through a null pointer.

    with cuda.using_allocator(allocate):
        sort(*args)
    if refused:
        raise MemoryError(refused[0])


@cache
def _guard_sorts() -> None:
    """Before 14.1, a sort with no room for its workspace returns wrong values, and no error.

    See https://github.com/cupy/cupy/pull/9899. Every sort, a callable's too, goes through these.
    """
    import cupy

    if np.lib.NumpyVersion(cupy.__version__) < "14.1.0":
        thrust = cupy.cuda.thrust
        for name in ("sort", "argsort", "lexsort"):
            setattr(thrust, name, partial(_sort_or_raise, getattr(thrust, name)))


@cache
def _probe(device_id: int | None) -> BackendStatus:
    """It raises if the card is full, which may pass, so that is not remembered."""
    global _started_in
    try:
        import cupy
    except ImportError as error:
        return BackendStatus(
            False,
            f"CuPy could not be imported ({str(error).strip()}). Install cupy-cuda12x[ctk] or "
            "cupy-cuda13x[ctk], to match your CUDA version.",
        )
    problem = "is installed but found no GPU"
    remedy = "Use a machine with an NVIDIA card and its driver; in Colab, choose a GPU runtime."
    try:
        devices = cupy.cuda.runtime.getDeviceCount()
        _started_in = os.getpid()
        problem = "found a GPU but can't run a kernel on it"
        remedy = (
            "It needs the CUDA toolkit's compiler and headers, in a version that the driver "
            "supports. Install cupy-cuda12x[ctk] or cupy-cuda13x[ctk], which bring them."
        )
        with cupy.cuda.Device(device_id):
            # Kernels for wider types can compile without the toolkit's headers.
            cupy.arange(2, dtype=np.float16).get()
    except Exception as error:  # A missing toolkit raises many kinds, by version and by part.
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        if re.search("cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED", str(error)):
            problem, remedy = "can't start CUDA", FORKED
        return BackendStatus(False, f"CuPy {problem} ({str(error).strip():.400}). {remedy}")
    _guard_sorts()
    return BackendStatus(True, f"CuPy {cupy.__version__} found {devices} GPU(s).")


def cupy_status(device_id: int | None = None) -> BackendStatus:
    """Of a device, by default the current one. Asking starts CUDA."""
    if _started_in not in (None, os.getpid()):
        return BackendStatus(False, FORKED)
    try:
        return _probe(device_id)
    except MemoryError as error:
        return BackendStatus(False, f"The GPU is full ({error}). Free some of its memory.")


def require_cupy(wanted: str, otherwise: str, device_id: int | None = None) -> None:
    if not (status := cupy_status(device_id)):
        raise BackendUnavailableError(f"{wanted}, which can't run. {status.reason} {otherwise}")


def available_backends() -> dict[str, BackendStatus]:
    """Say which backends can run here, and why any other can't.

    It tries a kernel on the GPU, which starts CUDA. Processes forked afterwards can't use the GPU.

    Returns
    -------
    dict
        From "numpy" and "cupy" to a status with `available` and `reason`.
    """
    cpu = BackendStatus(True, f"NumPy {np.__version__} with numba kernels.")
    return {"numpy": cpu, "cupy": cupy_status()}
