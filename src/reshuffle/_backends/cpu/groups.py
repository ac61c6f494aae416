"""Kernels that draw sign flips and relabellings, as bit masks."""

from typing import Any

import numpy as np
from numpy import uint8 as u8
from numpy import uint32 as u32
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import (
    MOST_ROWS_FOR_FOUR_DRAWS,
    ONE,
    ZERO,
    Word,
    fair_words,
    make_words,
    word,
)
from reshuffle._backends.cpu.instructions import count_ones, high_product
from reshuffle._backends.cpu.jit import helper, kernel, launched, pasted
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import store, transposed

ALL_ONES, HALF = u64(2**64 - 1), u64(32)
# The resamples that are dealt together.
MOST_ROWS = 256


@kernel
def sign_masks(key: Word, start: int, out: Array) -> None:
    streams = np.empty(len(out), np.uint64)
    make_words(key, u64(start), u64(len(out)), streams)
    if out.shape[2] < 8:  # Too few words to fill a vector.
        for at in range(out.shape[2]):
            for row in range(len(out)):
                out[row, 0, at] = word(streams[row], at)
    else:
        for row in range(len(out)):
            for at in range(out.shape[2]):
                out[row, 0, at] = word(streams[row], at)


@helper
def bits_between(at: Word, low: Word, high: Word) -> Word:
    """The bits of word `at` of a mask that stand for rows `low` to `high`."""
    bits = ALL_ONES
    if at == low >> u64(6):
        bits <<= low & u64(63)
    if at == (high - ONE) >> u64(6):
        bits &= ALL_ONES >> ((ZERO - high) & u64(63))
    return bits


@helper
def take_by_chance(streams: Array, chance: int, free: Array, taken: Array, counts: Array) -> Word:
    """Take each free row with a chance given in 64ths. Returns how many words that used."""
    counter, lowest = ZERO, count_ones(u64((chance & -chance) - 1))
    for at in range(len(free)):
        for row in range(len(streams)):
            taken[at, row] = ALL_ONES if chance >= 64 else ZERO
        for digit in range(lowest, 6 if chance < 64 else 0):
            for row in range(len(streams)):
                w = word(streams[row], counter)
                taken[at, row] = taken[at, row] | w if (chance >> digit) & 1 else taken[at, row] & w
            counter += ONE
        for row in range(len(streams)):
            taken[at, row] &= free[at, row]
            counts[row] += count_ones(taken[at, row])
    return counter


@helper
def complement_if_too_few(free: Array, taken: Array, excess: Array) -> None:
    for at in range(len(free)):
        for row in range(len(excess)):
            taken[at, row] ^= free[at, row] if excess[row] < 0 else ZERO


@helper
def drop_at_random(
    streams: Array, counter: Word, low: Word, n: Word, masks: Array, surplus: Array, scratch: Array
) -> None:
    """Clear `surplus` random bits of each mask, by trying any of n positions until enough hit."""
    tries = 4 if n <= MOST_ROWS_FOR_FOUR_DRAWS else 2
    span, left = n * n * (n * n if tries == 4 else ONE), u64(len(streams))
    waiting, words = scratch[0], scratch[1]
    for row in range(left):
        waiting[row] = row
    while left:
        passed, left = left, ZERO
        for turn in range(passed):
            row = waiting[turn]
            waiting[left], streams[left] = row, streams[turn]
            left += u64(surplus[row] > 0)
        fair_words(streams[:left], counter, span, words)
        for _ in range(tries):  # Outermost, so that no try waits for the one before.
            for turn in range(left):
                row, w = waiting[turn], words[turn]
                position, words[turn] = low + high_product(w, n), w * n
                at, bit = position >> u64(6), position & u64(63)
                hit = (masks[at, row] >> bit) & u64(surplus[row] > 0)
                masks[at, row] ^= hit << bit
                surplus[row] -= np.int64(hit)
        counter += ONE


@pasted
def deal_long_stratum(
    resamples: Array, stratum: int, low: Word, n: Word, sizes: Array, scratch: Any, out: Array
) -> None:
    """A group takes free rows by chance, then takes or gives back random ones to reach its size.

    No step favours a row, so every subset of that size is equally likely.
    """
    first, last, rows = low >> u64(6), len(sizes) - 1, len(resamples)
    words = ((low + n + u64(63)) >> u64(6)) - first
    streams, spare, excess, surplus, free, taken = scratch
    streams, excess, free, left = streams[:rows], excess[:rows], free[:words], np.int64(n)
    for at in range(words):
        for row in range(rows):
            free[at, row] = bits_between(first + at, low, low + n)
    for group in range(last):
        if sizes[group] == 0:
            continue
        for row in range(rows):
            streams[row] = word(resamples[row], stratum * len(sizes) + group)
            excess[row] = -sizes[group]
        # Rounded away from a half, because the cheap correction is toward it.
        used = take_by_chance(streams, 65 * sizes[group] // left, free, taken, excess)
        for row in range(rows):
            surplus[row] = abs(excess[row])
        complement_if_too_few(free, taken, excess)
        drop_at_random(streams, used, low & u64(63), n, taken, surplus, spare)
        complement_if_too_few(free, taken, excess)
        for at in range(words):
            for row in range(rows):
                free[at, row] ^= taken[at, row]
                out[group, first + at, row] |= taken[at, row]
        left -= sizes[group]
    for at in range(words):
        for row in range(rows):
            out[last, first + at, row] |= free[at, row]


@helper
def eight_digits(words: Array, bound: Any, digits: Array) -> None:
    """From each word, draws below `bound` and the next seven down, `MOST_ROWS` apart."""
    for row in range(len(words)):
        high, low = words[row] >> HALF, words[row]
        for at in range(8):  # Vectors have no `high_product`, so it goes by halves.
            size = u64(u32(max(bound - at, 0)))
            low = u64(u32(low)) * size
            high = u64(u32(high)) * size + (low >> HALF)
            digits[at * MOST_ROWS + row] = high >> HALF


@helper
def take_places(digits: Array, places: Array, taken: Array) -> None:
    """Mark which of eight rows draw one of the `places`, and count those off."""
    for row in range(len(taken)):
        left, bits = places[row], u8(0)  # In bytes, a vector serves eight times as many.
        for at in range(8):
            if digits[at * MOST_ROWS + row] < left:
                left, bits = u8(left - 1), u8(bits | 1 << at)
        places[row], taken[row] = left, bits


@pasted
def deal_short_stratum(
    resamples: Array, stratum: int, low: Word, n: Word, sizes: Array, scratch: Any, out: Array
) -> None:
    """Each row in turn draws one of the places left. Those are counted off group by group."""
    rows, groups = len(resamples), len(sizes)
    streams, words, digits, ends, taken, among = scratch
    streams, words, taken = streams[:rows], words[:rows], taken[:rows]
    for row in range(rows):
        streams[row] = word(resamples[row], stratum * groups)
        among[groups, row] = ALL_ONES >> (u64(64) - n)
    places = ZERO
    for group in range(groups):
        places += u64(sizes[group])
        for row in range(rows):
            ends[group, row], among[group, row] = places, ZERO
    for at in range(ZERO, n, u64(8)):
        span = ONE
        for ahead in range(at, min(at + u64(8), n)):
            span *= n - ahead
        fair_words(streams, at >> u64(3), span, words)
        eight_digits(words, np.int64(n - at), digits)
        for group in range(groups - 1):
            take_places(digits, ends[group], taken)
            for row in range(rows):
                among[group + 1, row] |= u64(taken[row]) << at
    first, shift = low >> u64(6), low & u64(63)
    for group in range(groups):
        # `among` holds the rows of all the groups before one.
        for row in range(rows):
            out[group, first, row] |= (among[group, row] ^ among[group + 1, row]) << shift
        for row in range(rows if shift + n > u64(64) else 0):
            members = among[group, row] ^ among[group + 1, row]
            out[group, first + ONE, row] |= members >> (u64(64) - shift)


@helper
def by_resample(dealt: Array, rows: int, out: Array) -> None:
    """Transpose words that lie `rows` apart, a block at a time."""
    blocks, runs = len(out) // WIDTH, out.shape[1] // WIDTH
    for block in range(blocks):
        for run in range(runs):
            words = transposed(dealt, run * rows + block, rows // WIDTH)
            for row in range(WIDTH):
                store(out[block * WIDTH + row], run, words[row])
    for row in range(len(out)):
        for at in range(u64(runs * WIDTH if row < blocks * WIDTH else 0), u64(out.shape[1])):
            out[row, at] = dealt[at * u64(rows) + u64(row)]


@kernel
def deal(
    key: Word, start: int, bounds: Array, sizes: Array, any_short: Any, any_long: Any, out: Array
) -> None:
    """Several resamples take each step together.

    That fills the processor's vectors, and hides how unpredictable the number of steps is.
    """
    _, groups, words = out.shape
    rows = min(max(2**15 // words, WIDTH), MOST_ROWS, len(out) + WIDTH - 1) // WIDTH * WIDTH
    resamples, vectors = np.empty(rows, np.uint64), np.empty((3, rows), np.uint64)
    masks = np.empty((2, max(words, groups + 1), rows), np.uint64)
    counts = np.empty((2, rows), np.int64)
    digits, ends = np.empty(8 * MOST_ROWS, np.uint8), np.empty((groups + 1, rows), np.uint8)
    short = vectors[0], vectors[1], digits, ends, ends[groups], masks[0]
    long = vectors[0], vectors[1:], counts[0], counts[1], masks[0], masks[1]
    flat = out.reshape(len(out), -1).view(np.float64)  # Vectors move any bits as floats.
    for first in range(0, len(out), rows):
        some, dealt = resamples[: len(out) - first], np.zeros((groups, words, rows), np.uint64)
        make_words(key, u64(start + first), u64(len(some)), some)
        for stratum in range(len(sizes)):
            low, n = u64(bounds[stratum]), u64(bounds[stratum + 1] - bounds[stratum])
            if any_long is not None and n > 64:
                deal_long_stratum(some, stratum, low, n, sizes[stratum], long, dealt)
            if any_short is not None and 0 < n <= 64:
                deal_short_stratum(some, stratum, low, n, sizes[stratum], short, dealt)
        by_resample(dealt.ravel().view(np.float64), rows, flat[first : first + rows])


@launched
def group_masks(key: Word, start: int, bounds: Array, sizes: Array, out: Array) -> None:
    """Deal rows into groups. numba leaves out the branch of a kind of stratum that is None."""
    lengths = bounds[1:] - bounds[:-1]
    deal(key, start, bounds, sizes, lengths.min() <= 64 or None, lengths.max() > 64 or None, out)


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
