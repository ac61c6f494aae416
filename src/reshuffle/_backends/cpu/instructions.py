"""Machine instructions that numba has no name for."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from reshuffle._backends.cpu.packing import COMPARED


def in_each_lane(builder: Any, x: Any, lanes: int) -> Any:
    """For an intrinsic's code: a vector of copies of a scalar."""
    first = builder.insert_element(ir.VectorType(x.type, lanes)(None), x, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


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


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(x) for x in (0, 3, 1)]  # To read, into every cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return numba.void(array, numba.int64), generate


def _below(_: Any, array: Any, at: Any, sign: Any, shift: Any, bar: Any) -> Any:
    floats, words = (ir.VectorType(x, COMPARED) for x in (ir.DoubleType(), ir.IntType(64)))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def run_of(kind: Any, x: Any) -> Any:
            if not isinstance(kind, numba.types.Array):
                return in_each_lane(builder, x, COMPARED)
            first = builder.gep(context.make_array(kind)(context, builder, x).data, [args[1]])
            address = builder.bitcast(
                first, ir.VectorType(first.type.pointee, COMPARED).as_pointer()
            )
            run = builder.load(address, align=4)
            return run if run.type == floats else builder.fpext(run, floats)

        values, _, _, shifts, bars = map(run_of, signature.args, args)
        word, sign = words.element, args[2]
        kept = builder.select(builder.icmp_signed("==", sign, word(0)), word(2**63 - 1), word(-1))
        # A sign of 0 clears each value's sign bit, and one of −1 flips it.
        bits = builder.and_(builder.bitcast(values, words), run_of(None, kept))
        bits = builder.xor(bits, run_of(None, builder.and_(sign, word(2**63))))
        less = builder.fcmp_ordered("<", builder.fadd(builder.bitcast(bits, floats), shifts), bars)
        return builder.zext(builder.bitcast(less, ir.IntType(COMPARED)), word)

    return numba.uint64(array, numba.int64, numba.int64, numba.float64, bar), generate


# For a run of a contiguous array from some place on, a bit for each x: whether sign·x + shift, or
# for a sign of 0 |x| + shift, is below a bar, or an array of bars. It checks no bounds.
below: Callable[[Any, Any, int, float, Any], Any] = intrinsic(_below)
# Start to load an entry of a contiguous array, by its flat position.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
high_product: Callable[[Any, Any], Any] = intrinsic(_high_product)
count_ones: Callable[[Any], int] = intrinsic(_count_ones)
