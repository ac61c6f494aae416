"""Kernels that draw runs of consecutive rows."""

from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.constants import GUIDE_BITS
from reshuffle._backends.cpu.generator import ONE, ZERO, Word, below, word
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.replacement import record
from reshuffle._backends.cpu.vectors import load, store, vector_of


@helper
def block_length(stream: Word, counter: Word, fixed: int, survival: Array, guide: Array) -> Word:
    if fixed:
        return u64(fixed)
    w = word(stream, counter)
    length = u64(guide[w >> u64(64 - GUIDE_BITS)])
    while w < survival[length]:
        length += ONE
    return length


@kernel
def blocks(
    key: Word,
    start: int,
    starts: int,
    fixed: int,
    survival: Array,
    guide: Array,
    counted: bool,
    out: Array,
) -> None:
    """The rows drawn or, if `counted` into zeros, how often each was drawn."""
    n = u64(out.shape[1])
    for row in range(len(out)):
        stream, target = word(key, start + row), out[row]
        filled = counter = ZERO
        while filled < n:
            first = below(stream, counter, starts)
            length = min(block_length(stream, counter + ONE, fixed, survival, guide), n - filled)
            inside = min(length, n - first)
            for at in range(inside):
                record(target, counted, filled + at, first + at)
            for at in range(length - inside):
                record(target, counted, filled + inside + at, at)
            filled, counter = filled + length, counter + u64(2)


@kernel
def block_sums(
    key: Word,
    start: int,
    starts: int,
    fixed: int,
    survival: Array,
    guide: Array,
    totals: Array,
    zeros: tuple[float, ...],
    out: Array,
) -> None:
    """`totals` are packs of running totals from 0, over the series twice."""
    n, zero = u64(totals.shape[1] // 2), vector_of(zeros)
    for pack in range(len(totals)):
        reached, sums = totals[pack], out[pack]
        for row in range(len(sums)):
            stream, added = word(key, start + row), zero
            filled = counter = ZERO
            while filled < n:
                first = below(stream, counter, starts)
                length = block_length(stream, counter + ONE, fixed, survival, guide)
                end = first + min(length, n - filled)
                added += load(reached, end, zero) - load(reached, first, zero)
                filled, counter = filled + length, counter + u64(2)
            store(sums, row, added)
