"""Chooses where a call runs, and moves arrays there and back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import array_api_compat as compat
import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU
from reshuffle._backends.cuda import CudaBackend, on_gpu
from reshuffle._backends.portable import DLPACK_CPU, DLPACK_CUDA, PortableBackend
from reshuffle._errors import BackendUnavailableError

NAMES = ("numpy", "cupy", "auto")
# Values × resamples from which "auto" goes to the GPU: about 50 ms of work on two cores.
# It is an estimate, not a measurement on a card.
LEAST_GPU_WORK = 2e8

_chosen: ContextVar[str | None] = ContextVar("reshuffle_backend", default=None)


@dataclass(frozen=True)
class BackendStatus:
    """Whether a backend can run, and on what or why not. It is true if it can."""

    available: bool
    reason: str

    def __bool__(self) -> bool:
        return self.available


@cache
def _cupy_status() -> BackendStatus:
    try:
        import cupy
    except ImportError as error:
        return BackendStatus(
            False,
            f"CuPy could not be imported ({str(error).strip()}). Install cupy-cuda12x or "
            "cupy-cuda13x, to match your CUDA version.",
        )
    try:
        devices = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return BackendStatus(
            False,
            f"CuPy is installed but found no GPU ({error}). Use a machine with an NVIDIA card and "
            "its driver; in Colab, choose a GPU runtime.",
        )
    return BackendStatus(devices > 0, f"CuPy {cupy.__version__} found {devices} GPU(s).")


def available_backends() -> dict[str, BackendStatus]:
    """Say which backends can run here, and why any other can't.

    Returns
    -------
    dict
        From "numpy" and "cupy" to a status with `available` and `reason`.
    """
    cpu = BackendStatus(True, f"NumPy {np.__version__} with numba kernels.")
    return {"numpy": cpu, "cupy": _cupy_status()}


def _checked(name: str, source: str) -> str:
    if not isinstance(name, str) or name.lower() not in NAMES:
        raise ValueError(f"{source} must be one of {', '.join(map(repr, NAMES))}; got {name!r}.")
    if name.lower() == "cupy" and not _cupy_status():
        raise BackendUnavailableError(
            f"{source} asks for 'cupy', which can't run. {_cupy_status().reason} "
            "To use the CPU when there is no GPU, choose 'auto'."
        )
    return name.lower()


def use_backend(name: str | None) -> AbstractContextManager[None]:
    """Set the backend for later calls in this thread, or for a `with` block.

    Parameters
    ----------
    name : {"numpy", "cupy", "auto", None}
        None undoes the choice. A call's own `backend=` wins over this, and this wins over the
        environment variable RESHUFFLE_BACKEND.
    """
    token = _chosen.set(None if name is None else _checked(name, "use_backend"))

    @contextmanager
    def until_exit() -> Iterator[None]:
        try:
            yield
        finally:
            _chosen.reset(token)

    return until_exit()


def requested(name: str | None) -> str | None:
    if name is not None:
        return _checked(name, "`backend`")
    if chosen := _chosen.get():
        return chosen
    from_environment = os.environ.get("RESHUFFLE_BACKEND")
    return _checked(from_environment, "RESHUFFLE_BACKEND") if from_environment else None


def is_device_array(x: Any) -> bool:
    """Whether x is an array of a library other than NumPy."""
    return hasattr(x, "__dlpack__") and hasattr(x, "device") and not isinstance(x, np.ndarray)


def _home(x: Array) -> Backend:
    """The backend that can use x where it is."""
    if x is None or isinstance(x, np.ndarray):
        return CPU
    if compat.is_cupy_array(x):
        return on_gpu(x.device.id)
    if compat.is_torch_array(x) or compat.is_jax_array(x):
        kind, device_id = x.__dlpack_device__()
        if kind in (DLPACK_CPU, DLPACK_CUDA):
            return CPU if kind == DLPACK_CPU else on_gpu(device_id)
    return PortableBackend(compat.array_namespace(x), compat.device(x))


def on_host(x: Any) -> Any:
    """Labels or a design matrix, which plans are made from, off whatever device they are on."""
    if not is_device_array(x):
        return x
    home = _home(x)
    return home.to_host(Placement(home, home, "").arrive(x))


def _moved(x: Array, source: Backend, target: Backend) -> Array:
    return x if source == target else target.asarray(source.to_host(x))


@dataclass(frozen=True)
class Placement:
    """Where a call runs, and where its caller's arrays are."""

    backend: Backend
    home: Backend
    reason: str
    # The caller's array library, if it is one that reaches the backend through DLPack.
    guest: Any = None

    def active(self) -> AbstractContextManager[Any]:
        return self.backend.active()

    def arrive(self, x: Array) -> Array:
        source = _home(x)
        if (
            not isinstance(x, np.ndarray)
            and (library := compat.array_namespace(x)) is not source.xp
        ):
            x = x.detach() if compat.is_torch_array(x) else x
            # NumPy has no bfloat16, and float32 holds each one exactly.
            x = library.astype(x, library.float32) if x.dtype == library.bfloat16 else x
            x = source.xp.from_dlpack(x)
        return _moved(x, source, self.backend)

    def for_callable(self, x: Array) -> Array:
        if not self.guest or self.home != self.backend:
            return x
        return self.guest.from_dlpack(self.backend.xp.ascontiguousarray(x))

    def receive(self, value: Any) -> Array:
        """What a callable returned: an array, a number, or a sequence of either."""
        if isinstance(value, tuple | list) and (self.backend is not CPU or self.guest):
            return self.backend.xp.stack([self.receive(item) for item in value])
        if not is_device_array(value):
            return self.backend.asarray(value)
        return self.arrive(value)

    def depart(self, x: Array) -> Array:
        x = _moved(x, self.backend, self.home)
        if self.guest:
            return self.guest.from_dlpack(x.copy())
        return x[()] if type(x) is np.ndarray else x


def place(arrays: Sequence[Array], name: str | None, work: float) -> Placement:
    """Choose a backend. `work` is values × resamples, or 0 for a job that must not be moved."""
    # Lists and NumPy arrays join whatever device the other arrays are on.
    foreign = [x for x in arrays if not isinstance(x, np.ndarray)]
    lead = foreign[0] if foreign else None
    home = _home(lead)
    for other in foreign[1:]:
        if _home(other) != home:
            raise ValueError(
                f"The arrays are in different places: a {type(lead).__name__} on "
                f"{compat.device(lead)} and a {type(other).__name__} on {compat.device(other)}. "
                "Move them to one device."
            )
    library = None if lead is None else compat.array_namespace(lead)
    guest = None if library is home.xp else library
    match requested(name):
        case "numpy":
            return Placement(CPU, home, "it was asked for", guest)
        case "cupy":
            gpu = home if isinstance(home, CudaBackend) else on_gpu()
            return Placement(gpu, home, "it was asked for", guest)
        case "auto" if home is CPU:
            if work < LEAST_GPU_WORK:
                return Placement(CPU, home, "a job this small is quickest on the CPU", guest)
            status = _cupy_status()
            return Placement(on_gpu() if status else CPU, home, status.reason, guest)
    return Placement(home, home, "the data is there", guest)
