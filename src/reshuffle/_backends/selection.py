"""Chooses where a call runs, and moves arrays there and back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from typing import Any

import array_api_compat as compat
import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.availability import cupy_status, require_cupy
from reshuffle._backends.base import Backend
from reshuffle._backends.cpu import CPU
from reshuffle._backends.cuda import CudaBackend, on_gpu
from reshuffle._backends.portable import DLPACK_CPU, DLPACK_CUDA, PortableBackend

NAMES = ("numpy", "cupy", "auto")
VARIABLE = "RESHUFFLE_BACKEND"
# Values × resamples from which "auto" goes to the GPU: about 50 ms of work on two cores.
# It is an estimate, not a measurement on a card.
LEAST_GPU_WORK = 2e8

OR_AUTO = "To use the CPU when there is no GPU, choose 'auto'."

_chosen: ContextVar[str | None] = ContextVar("reshuffle_backend", default=None)
# Where "auto" notes each GPU that it gives a job which the CPU could do instead.
optional_gpus: ContextVar[list[Backend]] = ContextVar("reshuffle_optional_gpus")


def _checked(name: str, source: str) -> str:
    if not isinstance(name, str) or name.lower() not in NAMES:
        raise ValueError(f"{source} must be one of {', '.join(map(repr, NAMES))}; got {name!r}.")
    return name.lower()


def use_backend(name: str | None) -> AbstractContextManager[None]:
    """Set the backend for later calls in this thread, or for a `with` block.

    Parameters
    ----------
    name : {"numpy", "cupy", "auto", None}
        None undoes the choice. A call's own `backend=` wins over this, and this wins over the
        environment variable RESHUFFLE_BACKEND.
    """
    name = None if name is None else _checked(name, "use_backend")
    if name == "cupy":
        require_cupy("use_backend asks for 'cupy'", OR_AUTO)
    token = _chosen.set(name)

    @contextmanager
    def until_exit() -> Iterator[None]:
        try:
            yield
        finally:
            _chosen.reset(token)

    return until_exit()


def _source(name: str | None) -> str:
    return "`backend`" if name is not None else "use_backend" if _chosen.get() else VARIABLE


def requested(name: str | None) -> str | None:
    found = name if name is not None else _chosen.get() or os.environ.get(VARIABLE) or None
    return None if found is None else _checked(found, _source(name))


def is_device_array(x: Any) -> bool:
    """Whether x is an array of a library other than NumPy."""
    return hasattr(x, "__dlpack__") and hasattr(x, "device") and not isinstance(x, np.ndarray)


def _described(x: Array) -> str:
    return f"{type(x).__name__} on {compat.device(x)}"


def _home(x: Array) -> Backend:
    """The backend that can use x where it is."""
    if x is None or isinstance(x, np.ndarray):
        return CPU
    if compat.is_cupy_array(x):
        return on_gpu(x.device.id)
    if compat.is_torch_array(x) or compat.is_jax_array(x):
        try:
            kind, device_id = x.__dlpack_device__()
        except BufferError as error:
            raise ValueError(
                f"An array must be whole on one CPU or GPU; got {_described(x)}. Gather it with "
                "jax.device_put(x, device), or np.asarray(x)."
            ) from error
        if kind == DLPACK_CPU:
            return CPU
        if kind == DLPACK_CUDA:
            try:
                return on_gpu(device_id)
            except ImportError:
                require_cupy(f"The {_described(x)} needs CuPy", "Or move it to the CPU.")
                raise
    return PortableBackend(compat.array_namespace(x), compat.device(x))


def active_for(x: Any) -> AbstractContextManager[Any]:
    """Makes current whatever device x is on."""
    return _home(x if is_device_array(x) else None).active()


def _holds_arrays(items: Sequence[Any]) -> bool:
    """It goes by their types, so that a long list costs little."""
    kinds = set(map(type, items))
    if kinds and kinds <= {list, tuple}:
        return _holds_arrays(list(chain.from_iterable(items)))
    return any(hasattr(kind, "__dlpack__") for kind in kinds)


def on_host(x: Any) -> Any:
    """An array, or the arrays and scalars in nested lists, off whatever device they are on."""
    if isinstance(x, list | tuple) and _holds_arrays(x):
        items = [on_host(as_scalar(item)) for item in x]
        return items if isinstance(x, list) else tuple(items)
    if not is_device_array(x):
        return x
    home = _home(x)
    return home.to_host(Placement(home, home, "").arrive(x))


def as_scalar(x: Any) -> Any:
    """A 0-d array of any library as a NumPy scalar, and anything else as it is."""
    return on_host(x)[()] if hasattr(x, "__dlpack__") and getattr(x, "ndim", 1) == 0 else x


def _moved(x: Array, source: Backend, target: Backend) -> Array:
    return x if source is target or source == target else target.asarray(source.to_host(x))


@dataclass(frozen=True)
class Placement:
    """Where a call runs, and where its caller's arrays are."""

    backend: Backend
    home: Backend
    reason: str
    # The caller's array library, if it is one that reaches the backend through DLPack.
    guest: Any = None
    # That library's own name for the device, since DLPack takes all of JAX's CPUs for one.
    guest_device: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has devices of its own, and JAX's can't be pickled.
        return Placement, (self.backend, self.home, self.reason, self.guest)

    def active(self) -> AbstractContextManager[Any]:
        return self.backend.active()

    def arrive(self, x: Array) -> Array:
        source = _home(x)
        if (
            not isinstance(x, np.ndarray)
            and (library := compat.array_namespace(x)) is not source.xp
        ):
            with source.active():  # PyTorch exports only from the current device.
                x = x.detach() if compat.is_torch_array(x) else x
                # NumPy has no bfloat16, and float32 holds each one exactly.
                x = library.astype(x, library.float32) if x.dtype == library.bfloat16 else x
                x = source.xp.from_dlpack(x)
        return _moved(x, source, self.backend)

    def _as_guest(self, x: Array) -> Array:
        x = self.guest.from_dlpack(x)
        return (
            x if self.guest_device in (None, x.device) else compat.to_device(x, self.guest_device)
        )

    def for_callable(self, x: Array) -> Array:
        if not self.guest or self.home != self.backend:
            return x
        return self._as_guest(self.backend.xp.ascontiguousarray(x))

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
            with self.home.active():
                return self._as_guest(x.copy())
        return x[()] if type(x) is np.ndarray else x


def _choose(home: Backend, name: str | None, work: float) -> tuple[Backend, str]:
    """The backend, and why."""
    asked, there = requested(name), home is not CPU and isinstance(home, CudaBackend)
    device_id = home.device.id if there else None
    if asked == "numpy":
        return CPU, "it was asked for"
    if asked == "cupy":
        require_cupy(f"{_source(name)} asks for 'cupy'", OR_AUTO, device_id)
        return home if there else on_gpu(), "it was asked for"
    if asked == "auto" and home is CPU and work < LEAST_GPU_WORK:
        return CPU, "a job this small is quickest on the CPU"
    if asked == "auto" and work and (there or home is CPU):
        if not (status := cupy_status(device_id)):
            return CPU, status.reason
        gpu = home if there else on_gpu()
        optional_gpus.get([]).append(gpu)
        return gpu, status.reason
    if there:
        require_cupy("Data on a GPU needs CuPy", "Or pass backend='numpy'.", device_id)
    return home, "the data is there"


def place(
    arrays: Sequence[Array], name: str | None, work: float, executor: Any = None
) -> Placement:
    """Choose a backend. `work` is values × resamples, or 0 for a job that must not be moved."""
    # Lists and NumPy arrays join whatever device the other arrays are on.
    foreign = [x for x in arrays if not isinstance(x, np.ndarray)]
    lead = foreign[0] if foreign else None
    home = _home(lead)
    for other in foreign[1:]:
        if _home(other) != home:
            raise ValueError(
                f"The arrays are in different places: a {_described(lead)} and a "
                f"{_described(other)}. Move them to one device."
            )
    # A GPU here says nothing of an executor's workers, and looking for one would spoil forked ones.
    backend, reason = _choose(home, name, 0 if executor is not None and home is CPU else work)
    if lead is None or (library := compat.array_namespace(lead)) is home.xp:
        return Placement(backend, home, reason)
    return Placement(backend, home, reason, library, compat.device(lead))
