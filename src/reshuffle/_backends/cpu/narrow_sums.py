"""`mask_sums` for a few terms, in half the time. It needs AVX-512.

A table of 16 partial sums fits two vectors, so one instruction looks up eight resamples' bits.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.instructions import in_each_lane
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import Vector, aligned_empty, load, spread, store

# With more, a table whose entries hold eight terms is as quick.
MOST_TERMS = 4
# The words of a mask, and the resamples, that are taken together.
WORDS, ROWS = 8, 4 * WIDTH


def _looked_up(_: Any, low: Any, high: Any, words: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, bits = args[0].type, ir.VectorType(ir.IntType(64), WIDTH)
        places = builder.lshr(builder.bitcast(args[2], bits), in_each_lane(builder, args[3], WIDTH))
        kind, name = ir.FunctionType(floats, [floats, bits, floats]), "vpermi2var.pd.512"
        function = get_or_insert_function(builder.module, kind, f"llvm.x86.avx512.{name}")
        return builder.call(function, [args[0], places, args[1]])

    return low(low, high, words, numba.int64), generate


# In each lane, the entry of two vectors that four bits of a word name, from a shift on.
looked_up: Callable[[Vector, Vector, Vector, int], Vector] = intrinsic(_looked_up)


@helper
def tabulate(values: Array, patterns: Array, tables: Array) -> None:
    """For each four values, the sums with the weights of all 16 `patterns`."""
    for run in range(16 * -(-len(values) // 64)):
        low = high = spread(0.0)
        for bit in range(min(4, len(values) - 4 * run)):
            value = spread(values[u64(4 * run + bit)])
            low += value * load(patterns, 2 * bit, low)
            high += value * load(patterns, 2 * bit + 1, low)
        store(tables, 2 * run, low)
        store(tables, 2 * run + 1, high)


@helper
def add_words(words: Array, count: int, tables: Array, sums: Array, first: int) -> None:
    """Add to four vectors of `sums`, from the `first` on."""
    a = b = c = d = spread(0.0)
    for at in range(count):
        p, q = load(words, 4 * at, a), load(words, 4 * at + 1, a)
        r, s = load(words, 4 * at + 2, a), load(words, 4 * at + 3, a)
        for run in range(16):
            low, high = load(tables, 32 * at + 2 * run, a), load(tables, 32 * at + 2 * run + 1, a)
            a, b = a + looked_up(low, high, p, 4 * run), b + looked_up(low, high, q, 4 * run)
            c, d = c + looked_up(low, high, r, 4 * run), d + looked_up(low, high, s, 4 * run)
    for part, added in enumerate((a, b, c, d)):
        store(sums, first + part, load(sums, first + part, a) + added)


@helper
def side_by_side(masks: Array, group: int, first: int, count: int, bits: Array) -> None:
    for row in range(u64(len(masks))):
        for at in range(WORDS):  # A fixed count, so that the loop unrolls.
            if at < count:
                bits[u64(at * ROWS) + row] = masks[row, group, u64(first + at)]


@kernel
def narrow_sums(masks: Array, on: float, off: float, terms: Array, out: Array) -> None:
    (rows, _, length), groups, blocks = masks.shape, out.shape[1], -(-len(masks) // ROWS)
    words, patterns = aligned_empty(4 * WORDS), aligned_empty(64 // WIDTH)
    tables = aligned_empty(len(terms) * WORDS * 32).reshape(len(terms), -1)
    sums, bits = aligned_empty(4 * len(terms) * groups * blocks), words.view(np.uint64)
    for at in range(len(sums)):
        sums[at] = 0
    for at in range(64):
        patterns[at] = on if ((at % 16) >> (at // 16)) & 1 else off
    for first in range(0, length, WORDS):
        count = min(WORDS, length - first)
        for term in range(len(terms)):
            tabulate(terms[term, 64 * first : 64 * (first + count)], patterns, tables[term])
        for block in range(blocks):
            for group in range(groups):
                side_by_side(masks[block * ROWS : (block + 1) * ROWS], group, first, count, bits)
                for term in range(len(terms)):
                    place = (term * groups + group) * blocks + block
                    add_words(words, count, tables[term], sums, 4 * place)
    for cell, own in enumerate(out.reshape(-1, rows)):
        for row in range(u64(rows)):
            own[row] = sums[u64(cell * blocks * ROWS) + row]
