"""Kernels that shuffle, and that add terms or products over shuffles."""

import math
from typing import Any

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.constants import LONGEST_SWAPPED
from reshuffle._backends.cpu.generator import (
    ONE,
    RUN,
    ZERO,
    Word,
    fair_word,
    four_digits,
    make_words,
    word,
)
from reshuffle._backends.cpu.instructions import high_product
from reshuffle._backends.cpu.jit import helper, kernel, launched
from reshuffle._backends.cpu.ordered import ordered_sum
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import (
    Vector,
    aligned_empty,
    load,
    spread,
    store,
    vector_of,
)

# Cells are checked this many at a time for the rare one that lands past the end.
STRIDE = u64(32)
# With fewer rows, moving their terms is no quicker than moving their numbers.
FEWEST_MOVED = 256


@helper
def put(values: Array | None, row: Word, order: Array, place: Word) -> None:
    """A shuffle moves the rows' numbers, or any `values` that they have."""
    if values is None:
        order[place] = row
    else:
        order[place] = values[row]


@helper
def insert(values: Array | None, order: Array, low: Word, i: Word, j: Word) -> None:
    """One step of the inside-out Fisher-Yates shuffle of a stratum that starts at row `low`."""
    order[i] = order[j]
    put(values, low + i, order, j)


@helper
def swap_shuffle(stream: Word, low: Word, values: Array | None, order: Array, words: Array) -> None:
    n = u64(len(order))
    for first in range(ZERO, n >> u64(2), RUN):
        count = min(RUN, (n >> u64(2)) - first)
        make_words(stream, first, count, words)
        for at in range(count):
            i = (first + at) << u64(2)
            a, b, c, d = i + ONE, i + u64(2), i + u64(3), i + u64(4)
            j, k, m, p, rest = four_digits(words[at], a, b, c, d)
            if rest < (n * n) * (n * n):  # Only then can `fair_word` reject it.
                j, k, m, p, _ = four_digits(
                    fair_word(stream, first + at, a * b * c * d), a, b, c, d
                )
            insert(values, order, low, i, j)
            insert(values, order, low, a, k)
            insert(values, order, low, b, m)
            insert(values, order, low, c, p)
    if n & u64(3):
        i = n & ~u64(3)
        w = fair_word(stream, n >> u64(2), (i + ONE) * (i + u64(2)) * (i + u64(3)) * (i + u64(4)))
        for last in range(i, n):
            insert(values, order, low, last, high_product(w, last + ONE))
            w *= last + ONE


@helper
def feistel_step(moving: Word, fixed: Word, key: Word, size: Word) -> Word:
    h = u32(u32(fixed + key) * u32(0x21F0AAAD))
    h = u32(u32(h ^ (h >> u32(15)) ^ (key >> u32(32))) * u32(0x735A2D97))
    moved = u32(moving + (u32((h >> u32(16)) * size) >> u32(16)))
    return min(moved, u32(moved - size))


@helper
def feistel_line(stream: Word, line: Word, lines: Word, scratch: Array, cells: Array) -> None:
    """Where a keyed bijection of a grid sends each cell of one line.

    The cells take each round together: one cell's eight rounds would leave the processor waiting.
    """
    columns = u32(len(cells))
    for at in range(len(cells)):
        scratch[at], cells[at] = line, at
    for step in range(0, 8, 2):
        first, second = word(stream, step), word(stream, step + 1)
        for at in range(len(cells)):
            scratch[at] = feistel_step(scratch[at], cells[at], first, lines)
        for at in range(len(cells)):
            cells[at] = feistel_step(cells[at], scratch[at], second, columns)
    for at in range(len(cells)):
        cells[at] += scratch[at] * columns


@kernel
def keyed_shuffle(stream: Word, low: Word, n: Word, values: Array | None, order: Array) -> None:
    """A long shuffle whose entries don't depend on each other, so a GPU can share one row.

    The grid's last line runs past n. A cell that lands there goes through the bijection again.
    """
    columns = u64((int(math.sqrt(n)) // 64 + 1) * 64)
    last = (n - ONE) // columns
    scratch, cells = np.empty(columns, np.uint32), np.empty(columns, np.uint32)
    onward = np.empty(columns, np.uint32)
    feistel_line(stream, last, u32(last + ONE), scratch, onward)
    for line in range(last + ONE):
        feistel_line(stream, line, u32(last + ONE), scratch, cells)
        width = min(columns, n - line * columns)
        for first in range(ZERO, width, STRIDE):
            largest = u32(0)
            for at in range(STRIDE):
                largest = max(largest, cells[first + at])
            if largest >= n:
                for at in range(first, min(first + STRIDE, width)):
                    while cells[at] >= n:
                        cells[at] = onward[cells[at] - last * columns]
        for at in range(width):
            put(values, low + cells[at], order, low + line * columns + at)


@helper
def shuffle_row(
    stream: Word, bounds: Array, values: Array | None, order: Array, words: Array
) -> None:
    for stratum in range(len(bounds) - 1):
        low, n = u64(bounds[stratum]), u64(bounds[stratum + 1] - bounds[stratum])
        if n <= LONGEST_SWAPPED:
            swap_shuffle(word(stream, stratum), low, values, order[low : low + n], words)
        else:
            keyed_shuffle(word(stream, stratum), low, n, values, order)


@kernel
def shuffles(key: Word, start: int, bounds: Array, out: Array) -> None:
    words = np.empty(RUN, np.uint64)
    for row in range(len(out)):
        shuffle_row(word(key, start + row), bounds, None, out[row], words)


@kernel
def ranked_shuffles(ranks: Array, bounds: Array, out: Array) -> None:
    for row in range(len(out)):
        rank = ranks[row]
        for stratum in range(len(bounds) - 1):
            order = out[row, bounds[stratum] : bounds[stratum + 1]]
            for i in range(u64(len(order))):
                insert(None, order, u64(bounds[stratum]), i, i - rank % (i + ONE))
                rank //= i + ONE


@kernel
def shuffled_sums(
    key: Word,
    start: int,
    bounds: Array,
    firsts: Array,
    counts: Array,
    terms: Array,
    zeros: Any,
    out: Array,
) -> None:
    """As `indexed_sums`, with no index matrix."""
    order, words = np.empty(terms.shape[1], np.uint32), np.empty(RUN, np.uint64)
    for row in range(out.shape[2]):
        shuffle_row(word(key, start + row), bounds, None, order, words)
        for pack in range(len(terms)):
            values, sums = terms[pack], out[pack]
            for cell in range(out.shape[1]):
                added = ordered_sum(values, order, firsts[cell], counts[cell], vector_of(zeros))
                store(sums, cell * out.shape[2] + row, added)


@helper
def four_products(
    fixed: Array, moving: Array, orders: Array, zero: Vector, first: int, out: Array
) -> None:
    """Of up to four orders, for the rows of `out` from `first` on. They share a term's loads."""
    last = min(len(out) - first, 4) - 1
    p, q, s, t = orders[0], orders[min(1, last)], orders[min(2, last)], orders[last]
    a = b = c = d = e = f = g = h = zero
    for at in range(u64(len(p))):  # Two sets of sums take turns, so that none waits.
        x = load(fixed, at, zero)
        a, e = e, a + x * load(moving, p[at], zero)
        b, f = f, b + x * load(moving, q[at], zero)
        c, g = g, c + x * load(moving, s[at], zero)
        d, h = h, d + x * load(moving, t[at], zero)
    for row, added in enumerate((a + e, b + f, c + g, d + h)):
        store(out, first + min(row, last), added)


@kernel
def looked_up_products(
    key: Word, start: int, bounds: Array, fixed: Array, moving: Array, zeros: Any, out: Array
) -> None:
    orders, words = np.empty((4, fixed.shape[1]), np.uint32), np.empty(RUN, np.uint64)
    for first in range(0, out.shape[1], 4):
        for row in range(first, min(first + 4, out.shape[1])):
            shuffle_row(word(key, start + row), bounds, None, orders[row - first], words)
        for pack in range(len(fixed)):
            four_products(fixed[pack], moving[pack], orders, vector_of(zeros), first, out[pack])


@kernel
def moved_products(
    key: Word, start: int, bounds: Array, fixed: Array, moving: Array, out: Array
) -> None:
    """Shuffle the terms themselves, which spares looking each up. An item of `moving` is a row."""
    runs, lanes = 2 * (fixed.size // (2 * WIDTH) + 1), u64(out.shape[1])
    left, right, sums = aligned_empty(runs), aligned_empty(runs), aligned_empty(1)
    for at in range(len(left)):
        left[at], right[at] = fixed[at] if at < len(fixed) else 0.0, 0.0
    moved, words = right.view(moving.dtype), np.empty(RUN, np.uint64)
    for row in range(len(out)):
        shuffle_row(word(key, start + row), bounds, moving, moved, words)
        even = odd = spread(0.0)
        for at in range(0, runs, 2):
            even += load(left, at, even) * load(right, at, even)
            odd += load(left, at + 1, odd) * load(right, at + 1, odd)
        store(sums, 0, even + odd)
        for lane in range(lanes):
            added = 0.0
            for at in range(lane, u64(WIDTH), lanes):
                added += sums[at]
            out[row, lane] = added


@launched
def shuffled_products(
    key: Word, start: int, bounds: Array, fixed: Array, moving: Array, zeros: Any, out: Array
) -> None:
    """As `indexed_products`, with no index matrix."""
    if len(zeros) > 2 or not FEWEST_MOVED <= fixed.shape[1] <= LONGEST_SWAPPED:
        looked_up_products(key, start, bounds, fixed, moving, zeros, out)
    else:
        rows = moving.ravel().view(np.complex128 if len(zeros) == 2 else np.uint64)
        moved_products(key, start, bounds, fixed.ravel(), rows, out[0])


@kernel
def indexed_products(indices: Array, fixed: Array, moving: Array, zeros: Any, out: Array) -> None:
    for pack in range(len(fixed)):
        left, right, sums = fixed[pack], moving[pack], out[pack]
        for first in range(0, len(indices), 4):
            four_products(left, right, indices[first:], vector_of(zeros), first, sums)
