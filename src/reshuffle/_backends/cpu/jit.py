"""How CPU kernels are compiled, and the two machine instructions that numba has no name for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """A serial function that releases the GIL: the engine's threads run it side by side."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder for the cache is writable.
        return cast(Function, numba.njit(**options)(function))


def reordering_kernel(function: Function) -> Function:
    """A kernel whose sums may be regrouped, so that they vectorise."""
    return kernel(function, fastmath={"reassoc", "contract"})


def helper(function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    # It allocates nothing, and counting references to its arrays would cost more than its work.
    options["_nrt"] = False
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def _high_product(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return numba.uint64(numba.uint64, numba.uint64), generate


def _count_ones(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return numba.int64(numba.uint64), generate


high_product: Callable[[Any, Any], Any] = intrinsic(_high_product)
count_ones: Callable[[Any], int] = intrinsic(_count_ones)
