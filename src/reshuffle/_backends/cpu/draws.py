"""Kernels that draw resamples. cuda/draws.cu makes the same bits.

Everything that uses the generator is in this file, because numba's cache does not notice a
change to a helper in another one. After editing jit.py or the constants imported here, delete it.

The generator is SplitMix64 (Steele, Lea and Flood 2014), used by counter. Word b of the key's
stream starts resample b's stream, whose word s starts stratum s's.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import count_ones, helper, high_product, kernel, reordering_kernel
from reshuffle._plans import GUIDE_BITS, LONGEST_SWAPPED

# numba turns uint64 mixed with int64 into float64, and checks signed indices for wraparound:
# hence all the casts.
Word: TypeAlias = Any

ZERO, ONE, ALL_ONES = u64(0), u64(1), u64(2**64 - 1)
# Added to a counter for the word that replaces a rejected one.
RETRY = u64(2**40)
MOST_ROWS_FOR_FOUR_DRAWS = 2**15
# Words are made a run at a time into a scratch array, in a loop that vectorises.
RUN = u64(128)


@helper
def word(stream: Word, counter: Word) -> Word:
    z = stream + (u64(counter) + ONE) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@helper
def make_words(stream: Word, first: Word, count: Word, words: Array) -> None:
    for at in range(count):
        words[at] = word(stream, first + at)


@helper
def fair_word(stream: Word, counter: Word, span: Word) -> Word:
    """A word whose high product with `span` is exactly uniform (Lemire 2019).

    If `span` is a product of bounds, multiplying by each in turn gives a fair draw below each
    (Brackett-Rozinsky and Lemire 2024).
    """
    w = word(stream, counter)
    if w * span < span:
        rejected = (ZERO - span) % span
        while w * span < rejected:
            counter += RETRY
            w = word(stream, counter)
    return w


@helper
def below(stream: Word, counter: Word, bound: Word) -> Word:
    return high_product(fair_word(stream, u64(counter), u64(bound)), u64(bound))


@kernel
def distinct_ranks(key: Word, count: int, start: int, out: Array) -> None:
    """Entries from `start` of a keyed permutation of the ranks 1 to count − 1.

    A Feistel network permutes a power of two; a value past the end goes through it again.
    """
    size = u64(count - 1)
    bits = u64(10)  # Narrower halves mix too slowly.
    while (size - ONE) >> bits:
        bits += ONE
    low_bits = bits >> ONE
    low_mask, high_mask = (ONE << low_bits) - ONE, (ONE << (bits - low_bits)) - ONE
    for row in range(len(out)):
        out[row] = u64(start + row)
    # Rows go through together, so that the processor overlaps their long chains of multiplies.
    waiting = np.empty(len(out), np.int64)
    for row in range(len(out)):
        waiting[row] = row
    left = len(out)
    while left:
        for step in range(0, 8, 2):
            first, second = word(key, step), word(key, step + 1)
            for at in range(left):
                row = waiting[at]
                high, low = out[row] >> low_bits, out[row] & low_mask
                high = (high + word(first, low)) & high_mask
                low = (low + word(second, high)) & low_mask
                out[row] = (high << low_bits) | low
        passed, left = left, 0
        for at in range(passed):
            waiting[left] = waiting[at]
            left += out[waiting[at]] >= size
    for row in range(len(out)):
        out[row] += ONE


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


@helper
def insert(order: Array, low: Word, i: Word, j: Word) -> None:
    """One step of the inside-out Fisher-Yates shuffle of a stratum that starts at row `low`."""
    order[i] = order[j]
    order[j] = low + i


@helper
def four_digits(w: Word, a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word, Word]:
    """A draw below each bound, and what is left of the word."""
    x = w * a
    y = x * b
    z = y * c
    return high_product(w, a), high_product(x, b), high_product(y, c), high_product(z, d), z * d


@helper
def swap_shuffle(stream: Word, low: Word, order: Array, words: Array) -> None:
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
            insert(order, low, i, j)
            insert(order, low, a, k)
            insert(order, low, b, m)
            insert(order, low, c, p)
    if n & u64(3):
        i = n & ~u64(3)
        w = fair_word(stream, n >> u64(2), (i + ONE) * (i + u64(2)) * (i + u64(3)) * (i + u64(4)))
        for last in range(i, n):
            insert(order, low, last, high_product(w, last + ONE))
            w *= last + ONE


@helper
def feistel_step(moving: Word, fixed: Word, key: Word, size: Word) -> Word:
    h = u32(u32(fixed + key) * u32(0x21F0AAAD))
    h = u32(u32(h ^ (h >> u32(15)) ^ (key >> u32(32))) * u32(0x735A2D97))
    moved = u32(moving + (u32((h >> u32(16)) * size) >> u32(16)))
    return min(moved, u32(moved - size))


@helper
def feistel(keys: Any, line: Word, column: Word, lines: Word, columns: Word) -> Word:
    """A keyed bijection of the cells of a grid, in 32-bit steps that vectorise."""
    line = feistel_step(line, column, keys[0], lines)
    column = feistel_step(column, line, keys[1], columns)
    line = feistel_step(line, column, keys[2], lines)
    column = feistel_step(column, line, keys[3], columns)
    line = feistel_step(line, column, keys[4], lines)
    column = feistel_step(column, line, keys[5], columns)
    line = feistel_step(line, column, keys[6], lines)
    column = feistel_step(column, line, keys[7], columns)
    return u32(line * columns + column)


@kernel
def keyed_shuffle(stream: Word, low: Word, n: Word, order: Array) -> None:
    """A long shuffle whose entries don't depend on each other, so a GPU can share one row."""
    columns = u32((int(math.sqrt(n)) // 64 + 1) * 64)
    lines = u32((n + columns - ONE) // columns)
    s = stream
    keys = (
        word(s, 0), word(s, 1), word(s, 2), word(s, 3),
        word(s, 4), word(s, 5), word(s, 6), word(s, 7),
    )  # fmt: skip
    for line in range(u64(lines)):
        first = low + line * columns
        width = min(u64(columns), low + n - first)
        largest = u32(0)
        for column in range(width):
            cell = feistel(keys, u32(line), u32(column), lines, columns)
            order[first + column] = low + cell
            largest = max(largest, cell)
        if largest >= n:
            for at in range(first, first + width):
                cell = u32(u32(order[at]) - low)
                while cell >= n:
                    cell = feistel(keys, u32(cell // columns), u32(cell % columns), lines, columns)
                order[at] = low + cell


@helper
def shuffle_row(stream: Word, bounds: Array, order: Array, words: Array) -> None:
    for stratum in range(len(bounds) - 1):
        low, n = u64(bounds[stratum]), u64(bounds[stratum + 1] - bounds[stratum])
        if n <= LONGEST_SWAPPED:
            swap_shuffle(word(stream, stratum), low, order[low : low + n], words)
        else:
            keyed_shuffle(word(stream, stratum), low, n, order)


@kernel
def shuffles(key: Word, start: int, bounds: Array, out: Array) -> None:
    words = np.empty(RUN, np.uint64)
    for row in range(len(out)):
        shuffle_row(word(key, start + row), bounds, out[row], words)


@kernel
def ranked_shuffles(ranks: Array, bounds: Array, out: Array) -> None:
    for row in range(len(out)):
        rank = ranks[row]
        for stratum in range(len(bounds) - 1):
            order = out[row, bounds[stratum] : bounds[stratum + 1]]
            for i in range(u64(len(order))):
                insert(order, u64(bounds[stratum]), i, i - rank % (i + ONE))
                rank //= i + ONE


@helper
def make_steps(stream: Word, first: Word, end: Word, bound: Word, words: Array) -> Word:
    """Make the words for a run of steps from `first`, each of four draws. Returns how many."""
    count, shift = min(RUN >> ONE, end - first), u64(bound > MOST_ROWS_FOR_FOUR_DRAWS)
    make_words(stream, first << shift, count << shift, words)
    return count


@helper
def four_draws(
    stream: Word, first: Word, at: Word, n: Word, words: Array
) -> tuple[Word, Word, Word, Word]:
    square = n * n
    if n <= MOST_ROWS_FOR_FOUR_DRAWS:
        a, b, c, d, rest = four_digits(words[at], n, n, n, n)
        if rest < square * square:
            a, b, c, d, _ = four_digits(fair_word(stream, first + at, square * square), n, n, n, n)
        return a, b, c, d
    w, v = words[at << ONE], words[(at << ONE) + ONE]
    if w * square < square or v * square < square:
        w = fair_word(stream, (first + at) << ONE, square)
        v = fair_word(stream, ((first + at) << ONE) + ONE, square)
    return high_product(w, n), high_product(w * n, n), high_product(v, n), high_product(v * n, n)


@helper
def four_rows(
    stream: Word, first: Word, at: Word, n: Word, omitted: Word, words: Array
) -> tuple[Word, Word, Word, Word]:
    """Step `at` of a run, from n rows. If none is omitted, `omitted` is n."""
    if omitted == n:
        return four_draws(stream, first, at, n, words)
    a, b, c, d = four_draws(stream, first, at, n - ONE, words)
    return (
        a + u64(a >= omitted),
        b + u64(b >= omitted),
        c + u64(c >= omitted),
        d + u64(d >= omitted),
    )


@helper
def last_rows(stream: Word, n: Word, omitted: Word, words: Array) -> tuple[Word, Word, Word, Word]:
    """The step that holds the last n % 4 draws."""
    make_steps(stream, n >> u64(2), (n >> u64(2)) + ONE, n - u64(omitted < n), words)
    return four_rows(stream, n >> u64(2), ZERO, n, omitted, words)


@helper
def omitted_row(stream: Word, n: Word, omit_one: bool) -> Word:
    # The draws themselves never reach this counter.
    return below(stream, n + u64(4), n) if omit_one else n


@helper
def record(out: Array, counted: bool, slot: Word, drawn: Word) -> None:
    if counted:
        out[drawn] += 1
    else:
        out[slot] = drawn


@helper
def record_draws(
    stream: Word, low: Word, n: Word, omitted: Word, counted: bool, out: Array, words: Array
) -> None:
    for first in range(ZERO, n >> u64(2), RUN >> ONE):
        for step in range(make_steps(stream, first, n >> u64(2), n - u64(omitted < n), words)):
            i, j, k, m = four_rows(stream, first, step, n, omitted, words)
            slot = low + ((first + step) << u64(2))
            record(out, counted, slot, low + i)
            record(out, counted, slot + ONE, low + j)
            record(out, counted, slot + u64(2), low + k)
            record(out, counted, slot + u64(3), low + m)
    if n & u64(3):
        rest = last_rows(stream, n, omitted, words)
        for at in range(n & u64(3)):
            record(out, counted, low + (n & ~u64(3)) + at, low + rest[at])


@helper
def record_resample(
    resample: Word, bounds: Array, omit_one: bool, counted: bool, out: Array, words: Array
) -> None:
    for stratum in range(len(bounds) - 1):
        stream = word(resample, stratum)
        low, n = u64(bounds[stratum]), u64(bounds[stratum + 1] - bounds[stratum])
        # The usual case gets a copy of the loop with no branches left in it.
        if not omit_one and n <= MOST_ROWS_FOR_FOUR_DRAWS and low == ZERO:
            record_draws(stream, ZERO, n, n, counted, out, words)
        else:
            record_draws(stream, low, n, omitted_row(stream, n, omit_one), counted, out, words)


@kernel
def replacements(
    key: Word, start: int, bounds: Array, omit_one: bool, counted: bool, out: Array
) -> None:
    """The rows drawn or, if `counted` into zeros, how often each was drawn."""
    words = np.empty(RUN, np.uint64)
    for row in range(len(out)):
        if counted:
            record_resample(word(key, start + row), bounds, omit_one, True, out[row], words)
        else:
            record_resample(word(key, start + row), bounds, omit_one, False, out[row], words)


@reordering_kernel
def counted_sums(
    key: Word, start: int, bounds: Array, omit_one: bool, terms: Array, out: Array
) -> None:
    """As `replacement_sums`, for many terms or rows: count the draws, then read in order."""
    # No row is ever drawn 256 times: the chance is below one in 256 factorial.
    counts, words = np.empty(terms.shape[1], np.uint8), np.empty(RUN, np.uint64)
    for row in range(out.shape[1]):
        for at in range(len(counts)):
            counts[at] = 0
        record_resample(word(key, start + row), bounds, omit_one, True, counts, words)
        for term in range(len(terms)):
            added = 0.0
            for at in range(len(counts)):
                added += counts[at] * terms[term, at]
            out[term, row] = added


@helper
def drawn_sum(stream: Word, n: Word, omitted: Word, values: Array, words: Array) -> Any:
    a = b = c = d = values.dtype.type(0)
    for first in range(ZERO, n >> u64(2), RUN >> ONE):
        for step in range(make_steps(stream, first, n >> u64(2), n - u64(omitted < n), words)):
            i, j, k, m = four_rows(stream, first, step, n, omitted, words)
            a, b, c, d = a + values[i], b + values[j], c + values[k], d + values[m]
    if n & u64(3):
        rest = last_rows(stream, n, omitted, words)
        for at in range(n & u64(3)):
            a += values[rest[at]]
    return (a + b) + (c + d)


@kernel
def replacement_sums(
    key: Word, start: int, bounds: Array, omit_one: bool, terms: Array, out: Array
) -> None:
    """Add each term over the rows drawn, into zeros."""
    words = np.empty(RUN, np.uint64)
    for term in range(len(terms)):
        for stratum in range(len(bounds) - 1):
            values = terms[term, bounds[stratum] : bounds[stratum + 1]]
            n = u64(len(values))
            for row in range(out.shape[1]):
                stream = word(word(key, start + row), stratum)
                if not omit_one and n <= MOST_ROWS_FOR_FOUR_DRAWS:
                    out[term, row] += drawn_sum(stream, n, n, values, words)
                else:
                    out[term, row] += drawn_sum(
                        stream, n, omitted_row(stream, n, omit_one), values, words
                    )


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
    out: Array,
) -> None:
    """`totals` are each term's running totals from 0, over the series twice."""
    n = u64(totals.shape[1] // 2)
    for term in range(len(totals)):
        for row in range(out.shape[1]):
            stream, added = word(key, start + row), totals.dtype.type(0)
            filled = counter = ZERO
            while filled < n:
                first = below(stream, counter, starts)
                length = block_length(stream, counter + ONE, fixed, survival, guide)
                added += totals[term, first + min(length, n - filled)] - totals[term, first]
                filled, counter = filled + length, counter + u64(2)
            out[term, row] = added


@helper
def reordered_product(fixed: Array, moving: Array, term: int, order: Array) -> Any:
    n = u64(len(order))
    a = b = c = d = 0.0
    for step in range(n >> u64(2)):
        at = step << u64(2)
        a += fixed[term, at] * moving[term, order[at]]
        b += fixed[term, at + ONE] * moving[term, order[at + ONE]]
        c += fixed[term, at + u64(2)] * moving[term, order[at + u64(2)]]
        d += fixed[term, at + u64(3)] * moving[term, order[at + u64(3)]]
    for rest in range(n & ~u64(3), n):
        a += fixed[term, rest] * moving[term, order[rest]]
    return (a + b) + (c + d)


@kernel
def shuffled_products(
    key: Word, start: int, bounds: Array, fixed: Array, moving: Array, out: Array
) -> None:
    order, words = np.empty(fixed.shape[1], np.uint32), np.empty(RUN, np.uint64)
    for row in range(out.shape[1]):
        shuffle_row(word(key, start + row), bounds, order, words)
        for term in range(len(fixed)):
            out[term, row] = reordered_product(fixed, moving, term, order)


@kernel
def indexed_products(indices: Array, fixed: Array, moving: Array, out: Array) -> None:
    for term in range(len(fixed)):
        for row in range(len(indices)):
            out[term, row] = reordered_product(fixed, moving, term, indices[row])


@helper
def uniform(stream: Word, counter: Word) -> Any:
    return (np.int64(word(stream, counter) >> u64(12)) + 0.5) * 2.0**-52


@helper
def gamma(shape: int, z: float, u: float) -> Any:
    """Marsaglia and Tsang's (2000) proposal from a normal and a uniform, or 0 if it is rejected."""
    d = shape - 1 / 3
    v = (1 + z / math.sqrt(9 * d)) ** 3
    fits = v > 0 and (u < 1 - 0.0331 * z**4 or math.log(u) < z * z / 2 + d * (1 - v + math.log(v)))
    return d * v if fits else 0.0


@helper
def beta(stream: Word, a: int, b: int) -> Any:
    """From two gammas, which use the two normals that the polar method gives."""
    counter = 0
    while True:
        x, y = 2 * uniform(stream, counter) - 1, 2 * uniform(stream, counter + 1) - 1
        radius = x * x + y * y
        if radius < 1:
            scale = math.sqrt(-2 * math.log(radius) / radius)
            lower = gamma(a, x * scale, uniform(stream, counter + 2))
            upper = gamma(b, y * scale, uniform(stream, counter + 3))
            if lower and upper:
                return lower / (lower + upper)
        counter += 4


@kernel
def neighbouring_order_statistics(key: Word, start: int, n: int, j: int, out: Array) -> None:
    """The j-th smallest (from 0) of n draws below n, and the next, without making the draws."""
    above = n - j - 1
    for row in range(out.shape[1]):
        stream = word(key, start + row)
        u = beta(word(stream, 0), j + 1, above + 1)
        out[0, row] = min(int(u * n), n - 1)
        if above:
            u += (1 - u) * (1 - math.exp(math.log(uniform(stream, 2)) / above))
        out[1, row] = min(int(u * n), n - 1)
