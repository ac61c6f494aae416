"""Kernels that read bit masks, shaped (resamples, groups, words), with row i at bit i."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import ONE, Word
from reshuffle._backends.cpu.instructions import count_ones
from reshuffle._backends.cpu.jit import HAS_AVX_512, helper, kernel, launched, pasted
from reshuffle._backends.cpu.narrow_sums import MOST_TERMS, narrow_sums
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import (
    Vector,
    aligned_empty,
    load,
    store,
    transposed,
    vector_of,
)


@helper
def tabulate(values: Array, rows: int, on: Vector, off: Vector, bits: int, table: Array) -> None:
    """For each run of `bits` rows, the sum that each pattern of their bits stands for."""
    for run in range(rows // bits):
        first = run << bits
        store(table, first, off - off)
        for bit in range(bits):
            value = load(values, run * bits + bit, on)
            for entry in range(first, first + (1 << bit)):
                before = load(table, entry, on)
                store(table, entry + (1 << bit), before + value * on)
                store(table, entry, before + value * off)


@helper
def byte_sum(w: Word, byte: int, bits: int, table: Array, like: Vector) -> Vector:
    pattern = np.int64(w >> u64(8 * byte)) & 255
    if bits == 8:
        return load(table, 256 * byte + pattern, like)
    low, high = 32 * byte + (pattern & 15), 32 * byte + 16 + (pattern >> 4)
    return load(table, low, like) + load(table, high, like)


@helper
def word_sum(w: Word, quarters: int, bits: int, table: Array, like: Vector) -> Vector:
    added = byte_sum(w, 0, bits, table, like) + byte_sum(w, 1, bits, table, like)
    if quarters > 1:
        added += byte_sum(w, 2, bits, table, like) + byte_sum(w, 3, bits, table, like)
    if quarters > 2:
        added += byte_sum(w, 4, bits, table, like) + byte_sum(w, 5, bits, table, like)
    if quarters > 3:
        added += byte_sum(w, 6, bits, table, like) + byte_sum(w, 7, bits, table, like)
    return added


@pasted
def add_rows(
    masks: Array,
    on: Vector,
    off: Vector,
    terms: Array,
    low: int,
    high: int,
    width: int,
    scratch: Any,
) -> None:
    values, table, added, groups = scratch
    rows = len(masks)
    # Either table fills half of a small first-level cache.
    bits = 8 if width == 1 else 4
    zero, first = off - off, low
    for slot in range(groups * rows if low == high else 0):
        store(added, slot, zero)
    while first < high:
        at, skipped = first >> 6, first & 63
        count = min(high - first, 64 - skipped)
        quarters = (count + 15) // 16
        for row in range(16 * quarters):
            store(values, row, zero)
        for term in range(len(terms)):
            for row in range(count):
                values[u64(row * width + term)] = terms[term, u64(first + row)]
        tabulate(values, 16 * quarters, on, off, bits, table)
        for group in range(groups):
            for row in range(rows):
                slot = group * rows + row
                more = word_sum(masks[row, group, at] >> u64(skipped), quarters, bits, table, zero)
                store(added, slot, load(added, slot, zero) + more if first > low else more)
        first += count


@helper
def copy_out(added: Array, width: int, stratum: int, strata: int, out: Array) -> None:
    rows = out.shape[2]
    for group in range(out.shape[1] // strata):
        cell, own = u64(group * strata + stratum), added[group * rows * width :]
        whole = rows // WIDTH if len(out) == WIDTH else 0
        for block in range(whole):
            columns = transposed(own, block * WIDTH)
            for term in range(WIDTH):
                store(out[term, cell], block, columns[term])
        for first in range(whole * WIDTH, rows, 128):
            for term in range(len(out)):
                for row in range(u64(first), u64(min(first + 128, rows))):
                    out[term, cell, row] = own[row * u64(width) + u64(term)]


@kernel
def tabled_sums(masks: Array, ons: Any, offs: Any, bounds: Array, terms: Array, out: Array) -> None:
    strata, width = len(bounds) - 1, len(ons)
    groups = out.shape[1] // strata
    added = aligned_empty(groups * len(masks))
    scratch = aligned_empty(64), aligned_empty(256), added, groups
    on, off = vector_of(ons), vector_of(offs)
    for first in range(0, len(terms), width):
        some, sums = terms[first : first + width], out[first : first + width]
        for stratum in range(strata):
            add_rows(masks, on, off, some, bounds[stratum], bounds[stratum + 1], width, scratch)
            copy_out(added, width, stratum, strata, sums)


@launched
def mask_sums(masks: Array, on: float, off: float, bounds: Array, terms: Array, out: Array) -> None:
    """Add each term, times `on` where its bit is set and `off` elsewhere, between the bounds.

    `out` is (terms, groups · strata, resamples). One look-up in a table of partial sums serves
    eight rows of one term, or four rows of eight.
    """
    if HAS_AVX_512 and len(terms) <= MOST_TERMS and len(bounds) == 2 and masks.shape[2] > 1:
        narrow_sums(masks, on, off, terms, out)
    else:
        width = WIDTH if len(terms) > 2 else 1
        tabled_sums(masks, (on,) * width, (off,) * width, bounds, terms, out)


@kernel
def mask_weights(masks: Array, on: int, off: int, out: Array) -> None:
    n = u64(out.shape[2])
    for group in range(len(out)):
        for row in range(len(masks)):
            for at in range(u64(masks.shape[2])):
                w, first = masks[row, group, at], at << u64(6)
                for bit in range(min(u64(64), n - first)):
                    out[group, row, first + bit] = on if (w >> bit) & ONE else off


@kernel
def mask_indices(masks: Array, out: Array) -> None:
    """List each group's rows, in ascending order."""
    for row in range(len(masks)):
        slot = u64(0)
        for group in range(masks.shape[1]):
            for at in range(masks.shape[2]):
                w = masks[row, group, at]
                while w:
                    out[row, slot] = 64 * at + count_ones(~w & (w - ONE))
                    slot += ONE
                    w &= w - ONE
