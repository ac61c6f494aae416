"""Kernels that read bit masks, shaped (resamples, groups, words), with row i at bit i."""

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import ONE
from reshuffle._backends.cpu.instructions import count_ones
from reshuffle._backends.cpu.jit import kernel


@kernel
def mask_sums(masks: Array, on: float, off: float, terms: Array, out: Array) -> None:
    """Add each term, times `on` where its bit is set and `off` elsewhere, into zeros.

    Eight rows cost one look-up, in a table of their 256 possible sums.
    """
    n = terms.shape[1]
    table = np.empty((8, 256), terms.dtype)
    for term in range(len(terms)):
        for at in range(masks.shape[2]):
            for byte in range(8):
                table[byte, 0] = 0
                for bit in range(8):
                    position = 64 * at + 8 * byte + bit
                    value = terms[term, position] if position < n else terms.dtype.type(0)
                    half, if_on, if_off = ONE << u64(bit), value * on, value * off
                    for entry in range(half):
                        table[byte, half + entry] = table[byte, entry] + if_on
                    for entry in range(half):
                        table[byte, entry] += if_off
            for group in range(out.shape[1]):
                for row in range(len(masks)):
                    w = masks[row, group, at]
                    a = table[0, w & u64(255)] + table[1, (w >> u64(8)) & u64(255)]
                    b = table[2, (w >> u64(16)) & u64(255)] + table[3, (w >> u64(24)) & u64(255)]
                    c = table[4, (w >> u64(32)) & u64(255)] + table[5, (w >> u64(40)) & u64(255)]
                    d = table[6, (w >> u64(48)) & u64(255)] + table[7, w >> u64(56)]
                    out[term, group, row] += (a + b) + (c + d)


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
