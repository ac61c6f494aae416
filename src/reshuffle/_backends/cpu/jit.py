"""How CPU kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import cpu_target

from reshuffle._backends.cpu.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

HAS_AVX_512 = "+avx512dq" in cpu_target.target_context.codegen().magic_tuple()[2]
KERNELS: dict[str, Callable[..., None]] = {}


def launched(function: Function) -> Function:
    """Let the backend run it by name. Python may pick the one form of a kernel to compile."""
    KERNELS[function.__name__] = function
    return function


def kernel(function: Function, **options: Any) -> Function:
    """A serial function that releases the GIL: the engine's threads run it side by side."""
    # Without `_nrt`, one that a helper calls would inherit the helper's ban on allocating.
    options |= {"nogil": True, "_nrt": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", **options)(function)
    compiled._cache = KernelCache(function.__module__, function.__name__)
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
