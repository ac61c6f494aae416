"""Kernels that draw rows with replacement."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import (
    MOST_ROWS_FOR_FOUR_DRAWS,
    ONE,
    RUN,
    ZERO,
    Word,
    below,
    fair_word,
    fair_words,
    four_digits,
    make_words,
    next_digits,
    word,
)
from reshuffle._backends.cpu.instructions import high_product
from reshuffle._backends.cpu.jit import helper, kernel, reordering_kernel
from reshuffle._backends.cpu.vectors import Vector, aligned_empty, load, store, vector_of
from reshuffle._backends.cpu.wide_draws import (
    FEWEST_ROWS,
    STEPS,
    first_groups,
    next_group,
    slot_row,
    step_rows,
)

# Up to this many rows, a stratum is drawn for many resamples at once.
LONGEST_SHORT = 32


@kernel
def run_of_words() -> Array:
    return aligned_empty(int(RUN) // 8).view(np.uint64)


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
def draw_short_stratum(
    resamples: Array, stratum: int, n: Word, omit_one: bool, scratch: Any
) -> None:
    """The same draws as `four_rows`, as (n, resamples). Setting up for so few would cost more."""
    rows, bound = len(resamples), n - u64(omit_one)
    streams, words, omitted, drawn = scratch[0][:rows], scratch[1][:rows], scratch[2], scratch[3]
    for row in range(rows):
        streams[row], omitted[row] = word(resamples[row], stratum), n
    if omit_one:
        fair_words(streams, n + u64(4), n, words)
        next_digits(words, n, omitted)
    for slot in range(n):
        if slot & u64(3) == ZERO:
            fair_words(streams, slot >> u64(2), (bound * bound) * (bound * bound), words)
        next_digits(words, bound, drawn[slot])
        for row in range(rows if omit_one else 0):
            drawn[slot, row] += u64(drawn[slot, row] >= omitted[row])


@helper
def record(out: Array, counted: bool, slot: Word, drawn: Word) -> None:
    if counted:
        out[drawn] += 1
    else:
        out[slot] = drawn


@helper
def record_four(out: Array, counted: bool, low: Word, step: Word, rows: Any) -> None:
    slot = low + (step << u64(2))
    record(out, counted, slot, low + rows[0])
    record(out, counted, slot + ONE, low + rows[1])
    record(out, counted, slot + u64(2), low + rows[2])
    record(out, counted, slot + u64(3), low + rows[3])


@helper
def record_draws(
    stream: Word, low: Word, n: Word, omitted: Word, counted: bool, out: Array, words: Array
) -> None:
    for first in range(ZERO, n >> u64(2), RUN >> ONE):
        for step in range(make_steps(stream, first, n >> u64(2), n - u64(omitted < n), words)):
            rows = four_rows(stream, first, step, n, omitted, words)
            record_four(out, counted, low, first + step, rows)
    if n & u64(3):
        rest = last_rows(stream, n, omitted, words)
        for at in range(n & u64(3)):
            record(out, counted, low + (n & ~u64(3)) + at, low + rest[at])


@helper
def record_wide_draws(
    stream: Word, low: Word, n: Word, omitted: Word, counted: bool, out: Array, words: Array
) -> None:
    ahead, groups = first_groups(stream, n, omitted, words), n >> u64(5)
    for group in range(groups + ONE):
        at, ahead = next_group(stream, group, n, omitted, ahead, words)
        if group == groups:
            break
        for step in range(STEPS):
            record_four(out, counted, low, group * STEPS + step, step_rows(words, at + step))
    for slot in range(groups << u64(5), n):
        record(out, counted, low + slot, low + slot_row(words, at, slot))


@helper
def record_resample(
    resample: Word, bounds: Array, omit_one: bool, counted: bool, out: Array, words: Array
) -> None:
    for stratum in range(len(bounds) - 1):
        stream = word(resample, stratum)
        low, n = u64(bounds[stratum]), u64(bounds[stratum + 1] - bounds[stratum])
        if n >= FEWEST_ROWS:
            record_wide_draws(stream, low, n, omitted_row(stream, n, omit_one), counted, out, words)
        # The usual case gets a copy of the loop with no branches left in it.
        elif not omit_one and n <= MOST_ROWS_FOR_FOUR_DRAWS and low == ZERO:
            record_draws(stream, ZERO, n, n, counted, out, words)
        else:
            record_draws(stream, low, n, omitted_row(stream, n, omit_one), counted, out, words)


@kernel
def replacements(
    key: Word, start: int, bounds: Array, omit_one: bool, counted: bool, out: Array
) -> None:
    """The rows drawn or, if `counted` into zeros, how often each was drawn."""
    words = run_of_words()
    for row in range(len(out)):
        if counted:
            record_resample(word(key, start + row), bounds, omit_one, True, out[row], words)
        else:
            record_resample(word(key, start + row), bounds, omit_one, False, out[row], words)


@reordering_kernel
def counted_sums(
    key: Word, start: int, bounds: Array, omit_one: bool, terms: Array, out: Array
) -> None:
    """As `replacement_sums`, for many rows: count the draws, then read in order."""
    # No row is ever drawn 256 times: the chance is below one in 256 factorial.
    counts, words = np.empty(terms.shape[1], np.uint8), run_of_words()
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
def drawn_sum(
    stream: Word, n: Word, omitted: Word, values: Array, zero: Vector, words: Array
) -> Vector:
    a = b = c = d = zero
    for first in range(ZERO, n >> u64(2), RUN >> ONE):
        for step in range(make_steps(stream, first, n >> u64(2), n - u64(omitted < n), words)):
            i, j, k, m = four_rows(stream, first, step, n, omitted, words)
            a, b = a + load(values, i, zero), b + load(values, j, zero)
            c, d = c + load(values, k, zero), d + load(values, m, zero)
    if n & u64(3):
        rest = last_rows(stream, n, omitted, words)
        for at in range(n & u64(3)):
            a += load(values, rest[at], zero)
    return (a + b) + (c + d)


@helper
def wide_sum(
    stream: Word, n: Word, omitted: Word, values: Array, zero: Vector, words: Array
) -> Vector:
    ahead, groups = first_groups(stream, n, omitted, words), n >> u64(5)
    a = b = c = d = zero
    for group in range(groups + ONE):
        at, ahead = next_group(stream, group, n, omitted, ahead, words)
        if group == groups:
            break
        for step in range(STEPS):
            i, j, k, m = step_rows(words, at + step)
            a, b = a + load(values, i, zero), b + load(values, j, zero)
            c, d = c + load(values, k, zero), d + load(values, m, zero)
    for slot in range(groups << u64(5), n):
        a += load(values, slot_row(words, at, slot), zero)
    return (a + b) + (c + d)


@helper
def add_short_stratum(values: Array, drawn: Array, rows: int, zero: Vector, sums: Array) -> None:
    """Two slots at a time, which halves the loads and stores of the sums."""
    n = u64(len(values))
    for slot in range(ZERO, n - ONE, u64(2)):
        for row in range(rows):
            more = load(sums, row, zero) + load(values, drawn[slot, row], zero)
            store(sums, row, more + load(values, drawn[slot + ONE, row], zero))
    for row in range(rows if n & ONE else 0):
        store(sums, row, load(sums, row, zero) + load(values, drawn[n - ONE, row], zero))


@kernel
def replacement_sums(
    key: Word, start: int, bounds: Array, omit_one: bool, terms: Array, zeros: Any, out: Array
) -> None:
    """Add each pack of terms over the rows drawn, into zeros."""
    words = run_of_words()
    resamples = np.empty(out.shape[1], np.uint64)
    zero = vector_of(zeros)
    make_words(key, u64(start), u64(len(resamples)), resamples)
    drawn = np.empty((LONGEST_SHORT, 64), np.uint64)
    scratch = np.empty(64, np.uint64), np.empty(64, np.uint64), np.empty(64, np.uint64), drawn
    for pack in range(len(terms)):
        for stratum in range(len(bounds) - 1):
            values, sums = terms[pack][bounds[stratum] : bounds[stratum + 1]], out[pack]
            n = u64(len(values))
            if n <= LONGEST_SHORT:
                for first in range(0, len(resamples), 64):
                    some = resamples[first : first + 64]
                    draw_short_stratum(some, stratum, n, omit_one, scratch)
                    add_short_stratum(values, drawn, len(some), zero, sums[first:])
                continue
            for row in range(len(resamples)):
                stream = word(resamples[row], stratum)
                omitted = omitted_row(stream, n, omit_one)
                if n >= FEWEST_ROWS:
                    more = wide_sum(stream, n, omitted, values, zero, words)
                # Each usual case gets a copy of the loop with no branches left in it.
                elif omit_one:
                    more = drawn_sum(stream, n, omitted, values, zero, words)
                elif n <= MOST_ROWS_FOR_FOUR_DRAWS:
                    more = drawn_sum(stream, n, n, values, zero, words)
                else:
                    more = drawn_sum(stream, n, n, values, zero, words)
                store(sums, row, load(sums, row, zero) + more)
