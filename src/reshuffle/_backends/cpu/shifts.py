"""Sums of products with a partner whose strata are rotated."""

from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import reordering_kernel


@reordering_kernel
def shifted_products(shifts: Array, bounds: Array, fixed: Array, moving: Array, out: Array) -> None:
    for column in range(len(out)):
        left, right = fixed[column], moving[column]
        for row in range(len(shifts)):
            added = 0.0
            for stratum in range(len(bounds) - 1):
                start, end, shift = bounds[stratum], bounds[stratum + 1], shifts[row, stratum]
                for at in range(start, end - shift):
                    added += left[u64(at)] * right[u64(at + shift)]
                for at in range(start, start + shift):
                    added += left[u64(at + end - shift - start)] * right[u64(at)]
            out[column, row] = added
