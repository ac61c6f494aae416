"""The draws of `replacement.four_rows`, eight steps at a time. That pays only with AVX-512.

A group of eight steps is made some turns before it is read, so that the processor overlaps the two.
"""

from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import (
    GAMMA,
    MOST_ROWS_FOR_FOUR_DRAWS,
    ONE,
    ZERO,
    Word,
    fair_word,
    mixed,
    state,
)
from reshuffle._backends.cpu.instructions import count_ones, high_product
from reshuffle._backends.cpu.jit import HAS_AVX_512, helper
from reshuffle._backends.cpu.word_vectors import (
    Words,
    counting,
    lanes_below,
    load_words,
    store_words,
)

FEWEST_ROWS = 256 if HAS_AVX_512 else 2**62
STEPS, AHEAD = u64(8), u64(3)
HALF, LOW = u64(32), u64(2**32 - 1)
# The scratch has room for four groups. Each has its steps' first pairs of draws, their second
# pairs, and a mask of the steps whose words may be rejected. Then comes the bound.
GROUP, MASK, BOUND = u64(24), u64(16), u64(96)


@helper
def _two_draws(high: Words, low: Words, bound: Words) -> tuple[Words, Words, Words]:
    """From a word's halves: two draws as the halves of one, and the halves of what is left."""
    low = (low & LOW) * bound
    first = (high & LOW) * bound + (low >> HALF)
    low = (low & LOW) * bound
    second = (first & LOW) * bound + (low >> HALF)
    return (first >> HALF) ^ (second & ~LOW), second & LOW, low


@helper
def _past(pair: Words, omitted: Word) -> Words:
    """Add 1 to each half that has reached `omitted`."""
    both = (ONE << HALF) + ONE
    return pair + (((pair + (u64(2**31) - omitted) * both) >> u64(31)) & both)


@helper
def _make_group(z: Words, group: Word, n: Word, omitted: Word, least: Word, room: Array) -> Words:
    """From its steps' states, which it returns for the next group."""
    # Only if it is loaded here does LLVM see that the bound has 32 bits, and use quick products.
    bound, at, w = load_words(room, BOUND) & LOW, (group & AHEAD) * GROUP, mixed(z)
    x, high, low = _two_draws(w >> HALF, w, bound)
    if n - u64(omitted < n) <= MOST_ROWS_FOR_FOUR_DRAWS:
        doubtful, z = ZERO, z + GAMMA * STEPS
    else:
        doubtful, low, z = lanes_below(high, least), mixed(z + GAMMA), z + GAMMA * (STEPS << ONE)
        high = low >> HALF
    y, high, _ = _two_draws(high, low, bound)
    if omitted < n:
        x, y = _past(x, omitted), _past(y, omitted)
    store_words(room, at, x)
    store_words(room, at + STEPS, y)
    room[at + MASK] = doubtful | lanes_below(high, least)
    return z


@helper
def _pair(w: Word, bound: Word, omitted: Word) -> Word:
    return _past(high_product(w, bound) | high_product(w * bound, bound) << HALF, omitted)


@helper
def first_groups(stream: Word, n: Word, omitted: Word, room: Array) -> tuple[Words, Word]:
    """It returns what `next_group` carries on from."""
    bound = n - u64(omitted < n)
    for at in range(STEPS):
        room[BOUND + at] = bound
    span, stride = bound * bound, GAMMA + GAMMA
    if bound <= MOST_ROWS_FOR_FOUR_DRAWS:
        span, stride = span * span, GAMMA
    # Only a word that leaves a high half below `least` can be rejected.
    z, least = counting() * stride + state(stream, 0), ((ZERO - span) % span >> HALF) + ONE
    for group in range(AHEAD):
        z = _make_group(z, group, n, omitted, least, room)
    return z, least


@helper
def next_group(
    stream: Word, group: Word, n: Word, omitted: Word, ahead: tuple[Words, Word], room: Array
) -> tuple[Word, tuple[Words, Word]]:
    """Where the group's first step is, for `step_rows`; and `ahead` for the next."""
    ahead = _make_group(ahead[0], group + AHEAD, n, omitted, ahead[1], room), ahead[1]
    at, bound = (group & AHEAD) * GROUP, n - u64(omitted < n)
    doubtful, square = room[at + MASK], bound * bound
    while doubtful:
        lane = u64(count_ones(~doubtful & (doubtful - ONE)))
        doubtful, step = doubtful & (doubtful - ONE), group * STEPS + lane
        if bound <= MOST_ROWS_FOR_FOUR_DRAWS:
            w = fair_word(stream, step, square * square)
            v = w * square
        else:
            w = fair_word(stream, step << ONE, square)
            v = fair_word(stream, (step << ONE) + ONE, square)
        room[at + lane], room[at + STEPS + lane] = (
            _pair(w, bound, omitted),
            _pair(v, bound, omitted),
        )
    return at, ahead


@helper
def step_rows(room: Array, at: Word) -> tuple[Word, Word, Word, Word]:
    x, y = room[at], room[at + STEPS]
    return x & LOW, x >> HALF, y & LOW, y >> HALF


@helper
def slot_row(room: Array, at: Word, slot: Word) -> Word:
    """One of a group's 32 draws."""
    pair = room[at + (slot >> u64(2)) % STEPS + (slot >> ONE & ONE) * STEPS]
    return pair >> (slot & ONE) * HALF & LOW
