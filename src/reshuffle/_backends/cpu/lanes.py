"""Eight float64 values that kernels add and multiply as one.

numba vectorises only loops whose steps are independent. With these, a loop whose steps depend on
each other can work on eight things at once. LLVM uses whatever vectors the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel

Lanes: TypeAlias = Any

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
        lower_builtin(operation, _LANES, _LANES)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, args[2].type.as_pointer()), [args[1]])


def _load_as(_: Any, array: Any, at: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return like(array, numba.int64, like), generate


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return numba.void(array, numba.int64, value), generate


def _spread(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, args[0], cgutils.int32_t(lane))
        return vector

    return _LANES(numba.float64), generate


def _zero_if_nan(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("ord", args[0], args[0]), args[0], _VECTOR(None))

    return _LANES(_LANES), generate


def _lane(_: Any, value: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return numba.float64(_LANES, numba.int64), generate


# The first two see a contiguous float64 array as one of lanes, or of floats, as their last
# argument is. They check no bounds.
load_as: Callable[[Array, Any, Lanes], Lanes] = intrinsic(_load_as)
store: Callable[[Any, Any, Lanes], None] = intrinsic(_store)
spread: Callable[[float], Lanes] = intrinsic(_spread)
zero_if_nan: Callable[[Lanes], Lanes] = intrinsic(_zero_if_nan)
lane: Callable[[Lanes, int], float] = intrinsic(_lane)


@helper
def load(array: Array, at: int) -> Lanes:
    return load_as(array, at, spread(0.0))


@helper
def add_lanes(values: Lanes) -> float:
    added = 0.0
    for at in range(WIDTH):
        added += lane(values, at)
    return added


@kernel
def aligned_empty(runs: int) -> Array:
    """An array whose runs of eight each lie in one cache line."""
    spare = np.empty((runs + 1) * WIDTH)
    first = np.int64(spare.ctypes.data) // -8 % WIDTH
    return spare[first : first + runs * WIDTH]
