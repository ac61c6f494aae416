"""Eight 64-bit words that kernels compute with as one. An integer may be the second operand."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reshuffle._arrays import Array
from reshuffle._backends.cpu.instructions import in_each_lane

Words: TypeAlias = Any

LANES = 8
_KIND = ir.VectorType(ir.IntType(64), LANES)


class _WordsType(numba.types.Type):  # type: ignore[misc]
    pass


_WORDS = _WordsType("words")


@register_model(_WordsType)
class _WordsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _WordsType) -> None:
        super().__init__(manager, kind, _KIND)


def _each_lane(builder: Any, x: Any) -> Any:
    return x if x.type == _KIND else in_each_lane(builder, x, LANES)


def _define(instruction: str, operation: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], _each_lane(builder, args[1]))

    type_callable(operation)(lambda _: lambda a, b: a if a == _WORDS else None)
    for other in (_WordsType, numba.types.Integer):
        lower_builtin(operation, _WordsType, other)(generate)


_define("add", operator.add)
_define("mul", operator.mul)
_define("and_", operator.and_)
_define("xor", operator.xor)
_define("lshr", operator.rshift)


def _counting(_: Any) -> Any:
    return _WORDS(), lambda *_: _KIND([*range(LANES)])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _KIND.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _WORDS(array, numba.int64), generate


def _store(_: Any, array: Any, at: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return numba.void(array, numba.int64, _WORDS), generate


def _lanes_below(_: Any, words: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.icmp_signed("<", args[0], _each_lane(builder, args[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return numba.uint64(_WORDS, numba.uint64), generate


# The words 0 to 7.
counting: Callable[[], Words] = intrinsic(_counting)
# These two start at a place in a contiguous array of words. They check no bounds.
load_words: Callable[[Array, Any], Words] = intrinsic(_load)
store_words: Callable[[Array, Any, Words], None] = intrinsic(_store)
# A bit for each word that is less than a bound. Both must be under 2⁶³.
lanes_below: Callable[[Words, Any], Any] = intrinsic(_lanes_below)
