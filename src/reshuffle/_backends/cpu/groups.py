"""Kernels that draw sign flips and relabellings, as bit masks."""

from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import ONE, ZERO, Word, below, word
from reshuffle._backends.cpu.instructions import count_ones
from reshuffle._backends.cpu.jit import helper, kernel

ALL_ONES = u64(2**64 - 1)


@kernel
def sign_masks(key: Word, start: int, out: Array) -> None:
    for row in range(out.shape[0]):
        stream = word(key, start + row)
        for at in range(out.shape[2]):
            out[row, 0, at] = word(stream, at)


@helper
def bits_between(at: Word, low: Word, high: Word) -> Word:
    """The bits of word `at` of a mask that stand for rows `low` to `high`."""
    bits = ALL_ONES
    if at == low >> u64(6):
        bits <<= low & u64(63)
    if at == (high - ONE) >> u64(6):
        bits &= ALL_ONES >> ((ZERO - high) & u64(63))
    return bits


@kernel
def group_masks(key: Word, start: int, bounds: Array, sizes: Array, out: Array) -> None:
    """Deal rows into groups. `out` starts as zeros; its last mask holds the rows still free.

    A group takes each free row with about the right chance, 64 rows at a time, and then takes
    or gives back random rows until it has its size. No step favours a row, so every subset of
    that size is equally likely.
    """
    last = sizes.shape[1] - 1
    for row in range(out.shape[0]):
        for stratum in range(len(sizes)):
            stream = word(word(key, start + row), stratum)
            counter = ZERO
            low, high = u64(bounds[stratum]), u64(bounds[stratum + 1])
            words = range(low >> u64(6), (high + u64(63)) >> u64(6))
            for at in words:
                out[row, last, at] |= bits_between(at, low, high)
            free = bounds[stratum + 1] - bounds[stratum]
            for group in range(last):
                size = sizes[stratum, group]
                if size == 0:
                    continue
                # In 64ths, rounded away from a half: the cheap correction is toward it.
                chance = 65 * size // free
                excess = -size
                if chance:
                    lowest = count_ones(u64((chance & -chance) - 1))
                    for at in words:
                        bits = ALL_ONES if chance >= 64 else ZERO
                        for digit in range(lowest, 6 if chance < 64 else 0):
                            w = word(stream, counter)
                            counter += ONE
                            bits = bits | w if (chance >> digit) & 1 else bits & w
                        bits &= out[row, last, at] & bits_between(at, low, high)
                        out[row, group, at] |= bits
                        out[row, last, at] ^= bits
                        excess += count_ones(bits)
                giver, taker = (u64(group), u64(last)) if excess > 0 else (u64(last), u64(group))
                excess = abs(excess)
                while excess:
                    position = low + below(stream, counter, high - low)
                    counter += ONE
                    at = position >> u64(6)
                    bits = out[row, giver, at] & (ONE << (position & u64(63)))
                    out[row, giver, at] ^= bits
                    out[row, taker, at] |= bits
                    excess -= bits != ZERO
                free -= size


@kernel
def ranked_group_masks(
    ranks: Array, bounds: Array, sizes: Array, binomials: Array, out: Array
) -> None:
    """As `group_masks`, for given ranks: each group's digit names a subset of the free rows."""
    last = sizes.shape[1] - 1
    for row in range(out.shape[0]):
        rank = ranks[row]
        for stratum in range(len(sizes)):
            low, high = u64(bounds[stratum]), u64(bounds[stratum + 1])
            words = range(low >> u64(6), (high + u64(63)) >> u64(6))
            for at in words:
                out[row, last, at] |= bits_between(at, low, high)
            free = high - low
            for group in range(last):
                size = u64(sizes[stratum, group])
                subsets = binomials[min(size, free - size), free]
                digit, rank = rank % subsets, rank // subsets
                wanted, left = size, free
                for at in words:
                    candidates = out[row, last, at] & bits_between(at, low, high)
                    bits = ZERO
                    while candidates and wanted:
                        bit = candidates & (ZERO - candidates)
                        candidates ^= bit
                        left -= ONE
                        # The subsets that hold this row come first. No branch: it is a coin toss.
                        holding = binomials[min(wanted - ONE, left + ONE - wanted), left]
                        skip = ZERO - u64(digit >= holding)
                        digit -= holding & skip
                        bits |= bit & ~skip
                        wanted -= ONE & ~skip
                    out[row, group, at] |= bits
                    out[row, last, at] ^= bits
                free -= size
