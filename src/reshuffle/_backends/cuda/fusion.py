"""Runs a `fused` formula as one kernel.

As separate CuPy operations, each of its steps would be a launch, a pass over memory, and at first
use a module to compile. `cupy.fuse` can't slice, or reduce twice without a grid-wide barrier.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, DType
from reshuffle._backends.cuda import grids
from reshuffle._backends.cuda.program import C_TYPES, Program
from reshuffle._backends.cuda.tracing import Traced

if TYPE_CHECKING:
    from reshuffle._backends.cuda import CudaBackend

# A kernel has 4 KiB for its parameters, and a formula of many groups would be slow to compile.
MOST_PARAMETERS, MOST_INPUTS = 500, 24
# A team is at most one block. CuPy's own operations spread a longer row over the whole card.
LONGEST_TEAM_ROW = 2**18


@dataclass(frozen=True)
class _Slot:
    """Stands for an array among a formula's arguments or results."""

    number: int
    shape: tuple[int, ...] = ()
    dtype: DType = None


class _Kernel(NamedTuple):
    program: Program
    name: str
    source: str
    lanes: int
    result: Any


def _replaced(value: Any, kind: Any, replace: Callable[[Any], Any]) -> Any:
    """Nested tuples and lists, with each value of this kind replaced. Lists become tuples."""
    if isinstance(value, tuple | list):
        items = [_replaced(x, kind, replace) for x in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return replace(value) if isinstance(value, kind) else value


@lru_cache(4096)
def _traced(formula: Callable[..., Any], call: Any, slots: tuple[_Slot, ...]) -> _Kernel:
    program = Program(np.broadcast_shapes((1,), *(x.shape[:-1] for x in slots)))
    inputs = [Traced(program, x.shape, x.dtype, program.array(x.shape, x.dtype)) for x in slots]
    # An input that is returned needs no copy.
    numbers = {id(x): at for at, x in enumerate(inputs)}
    args, keywords = _replaced(call, _Slot, lambda slot: inputs[slot.number])
    result = _replaced(
        formula(*args, **dict(keywords)),
        Traced,
        lambda x: _Slot(numbers[id(x)] if id(x) in numbers else x.store()),
    )
    lanes = (grids.team if program.needs_team else grids.spread)(program.longest_loop)
    name = f"fused_{formula.__name__.strip('_<>')}"
    return _Kernel(program, name, program.source(name), lanes, result)


def _strides(x: Array, axes: int) -> list[np.int64]:
    """In values, and 0 along an axis that it is broadcast on."""
    own = [0 if n == 1 else step // x.itemsize for n, step in zip(x.shape, x.strides, strict=True)]
    return [np.int64(step) for step in [0] * (axes - len(own)) + own]


def run_fused(
    backend: "CudaBackend", formula: Callable[..., Any], args: Any, keywords: dict[str, Any]
) -> Any:
    arrays: list[Array] = []
    slots: list[_Slot] = []

    def slot(x: Array) -> _Slot:
        slots.append(_Slot(len(arrays), x.shape, x.dtype))
        arrays.append(x)
        return slots[-1]

    call = _replaced((args, [*keywords.items()]), backend.xp.ndarray, slot)
    if len(arrays) > MOST_INPUTS or not all(x.size and x.dtype in C_TYPES for x in arrays):
        return formula(*args, **keywords)
    program, name, source, lanes, result = _traced(formula, call, tuple(slots))
    axes = len(program.leading) + 1
    too_long = program.needs_team and program.longest_loop > LONGEST_TEAM_ROW
    if too_long or len(program.arrays) * (axes + 1) + len(program.numbers) > MOST_PARAMETERS:
        return formula(*args, **keywords)
    arrays += [backend.empty(*each) for each in program.arrays[len(arrays) :]]
    flat = [part for x in arrays for part in (x, *_strides(x, axes))]
    function = backend.function(name, source)
    backend.launch(function, math.prod(program.leading), lanes, [*flat, *program.numbers])
    return _replaced(result, _Slot, lambda slot: arrays[slot.number])
