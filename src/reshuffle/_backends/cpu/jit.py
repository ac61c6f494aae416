"""How CPU kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from reshuffle import _plans

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: dict[str, Callable[..., None]] = {}
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(_plans.__file__)]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which doubles a new process's time.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # numba watches a kernel's own file, but not those of its helpers and constants.
        return *super()._index_key(signature, codegen), _CHECKSUM


def launched(function: Function) -> Function:
    """Let the backend run it by name. Python may pick the one form of a kernel to compile."""
    KERNELS[function.__name__] = function
    return function


def kernel(function: Function, **options: Any) -> Function:
    """A serial function that releases the GIL: the engine's threads run it side by side."""
    # Without `_nrt`, one that a helper calls would inherit the helper's ban on allocating.
    options |= {"nogil": True, "_nrt": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder for the cache is writable.
        compiled._cache = _KernelCache(function)
    return launched(cast(Function, compiled))


def reordering_kernel(function: Function) -> Function:
    """A kernel whose sums may be regrouped, so that they vectorise."""
    return kernel(function, fastmath={"reassoc", "contract"})


def helper(function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    # It allocates nothing, and counting references to its arrays would cost more than its work.
    options["_nrt"] = False
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def pasted(function: Function) -> Function:
    """A long helper. numba pastes it into its caller, and so does not also compile it alone."""
    return cast(Function, numba.njit(inline="always")(function))
