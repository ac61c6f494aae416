"""A few float64 values that kernels load, add and multiply as one.

numba vectorises only loops whose steps are independent and read memory in order. With these, any
loop can work on several things at once. LLVM uses whatever vectors the processor has.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reshuffle._arrays import Array
from reshuffle._backends.cpu.instructions import in_each_lane
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import WIDTH

Vector: TypeAlias = Any


class _VectorType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"vector({width})")
        self.width = width


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _define(instruction: str, *operations: Any) -> None:
    def result(a: Any, b: Any) -> Any:
        return a if isinstance(a, _VectorType) and a == b else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda _: result)
        lower_builtin(operation, _VectorType, _VectorType)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)


def _vector_of(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for at in range(len(values)):
            value = builder.extract_value(args[0], at)
            vector = builder.insert_element(vector, value, ir.IntType(32)(at))
        return vector

    return _VectorType(len(values))(numba.types.UniTuple(numba.float64, len(values))), generate


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, args[2].type.as_pointer()), [args[1]])


def _load(_: Any, array: Any, at: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return like(array, numba.int64, like), generate


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return numba.void(array, numba.int64, value), generate


def _zero_if_nan(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        return builder.select(builder.fcmp_ordered("ord", x, x), x, x.type(None))

    return values(values), generate


def _magnitude(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, bits = args[0].type, ir.VectorType(ir.IntType(64), values.width)
        unsigned = builder.and_(builder.bitcast(args[0], bits), bits([2**63 - 1] * values.width))
        return builder.bitcast(unsigned, kind)

    return values(values), generate


def _add_if_same(_: Any, labels: Any, one: Any, other: Any, sums: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        runs = builder.bitcast(data, ir.VectorType(data.type.pointee, sums.width).as_pointer())
        pair = (builder.load(builder.gep(runs, [at]), align=1) for at in args[1:3])
        added = builder.fadd(args[3], in_each_lane(builder, args[4], sums.width))
        return builder.select(builder.icmp_unsigned("==", *pair), added, args[3])

    return sums(labels, numba.int64, numba.int64, sums, numba.float64), generate


def _add_up(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        each = (builder.extract_element(args[0], ir.IntType(32)(at)) for at in range(values.width))
        return reduce(builder.fadd, each)

    return numba.float64(values), generate


def _unzipped(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = ir.VectorType(ir.IntType(32), a.width)
        halves = [
            builder.shuffle_vector(*args, places([*range(x, 2 * a.width, 2)])) for x in (0, 1)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return numba.types.UniTuple(a, 2)(a, b), generate


vector_of: Callable[[tuple[float, ...]], Vector] = intrinsic(_vector_of)
# These two see a contiguous float64 array as one of vectors as wide as their last argument.
# They check no bounds.
load: Callable[[Array, Any, Vector], Vector] = intrinsic(_load)
store: Callable[[Array, Any, Vector], None] = intrinsic(_store)
zero_if_nan: Callable[[Vector], Vector] = intrinsic(_zero_if_nan)
magnitude: Callable[[Vector], Vector] = intrinsic(_magnitude)
# Adds a value in the lanes where two runs of a contiguous array of labels agree.
add_if_same: Callable[[Array, Any, Any, Vector, float], Vector] = intrinsic(_add_if_same)
add_up: Callable[[Vector], float] = intrinsic(_add_up)
# The even lanes of two vectors end to end, and the odd.
unzipped: Callable[[Vector, Vector], tuple[Vector, Vector]] = intrinsic(_unzipped)


@helper
def spread(x: float) -> Vector:
    """One value in all `WIDTH` lanes. numba needs a tuple written out."""
    return vector_of((x, x, x, x, x, x, x, x))


@helper
def _unzipped_all(x: tuple[Vector, ...]) -> tuple[Vector, ...]:
    (a, e), (b, f) = unzipped(x[0], x[1]), unzipped(x[2], x[3])
    (c, g), (d, h) = unzipped(x[4], x[5]), unzipped(x[6], x[7])
    return a, b, c, d, e, f, g, h


@helper
def transposed(values: Array, at: int, step: int = 1) -> tuple[Vector, ...]:
    """The columns of the `WIDTH` vectors that lie `step` apart from `at` on."""
    x = spread(0.0)
    rows = (
        load(values, at, x), load(values, at + step, x),
        load(values, at + 2 * step, x), load(values, at + 3 * step, x),
        load(values, at + 4 * step, x), load(values, at + 5 * step, x),
        load(values, at + 6 * step, x), load(values, at + 7 * step, x),
    )  # fmt: skip
    return _unzipped_all(_unzipped_all(_unzipped_all(rows)))


@kernel
def aligned_empty(runs: int) -> Array:
    """Room for runs of `WIDTH` values, each in one cache line."""
    spare = np.empty((runs + 1) * WIDTH)
    first = np.int64(spare.ctypes.data) // -8 % WIDTH
    return spare[first : first + runs * WIDTH]
