"""Max-t's hits, from one pass over a tile of scores. `_inference/maxima.py` has the method."""

from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import ONE, Word
from reshuffle._backends.cpu.instructions import below, count_ones
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import COMPARED
from reshuffle._backends.cpu.tally import signed

WHOLE_RUN = u64(2**COMPARED - 1)


@helper
def screen(
    scores: Array, rows: int, first: int, sign: int, error: float, critical: float, start: float,
    lows: Array, highs: Array,
) -> tuple[Word, Word]:  # fmt: skip
    """Bits for a run of one feature's scores: the sure hits, and those that need a closer look.

    `scores` go on into the next features', which a run reads past a short batch, and ignores.
    """
    own = WHOLE_RUN >> u64(max(COMPARED - rows, 0))
    if len(scores) < COMPARED:
        return u64(0), own
    at = max(min(first, rows - COMPARED), 0)  # The last run overlaps the one before.
    misses = below(scores, at, sign, error, critical)
    hits = ~below(scores, at, sign, -error, critical)
    # A range [start, score] escapes if it may pass either end of its resample's widest. Step-down
    # gives a miss no range, and a feature outside the family has none.
    escapes = below(lows, at, -1, 0.0, -start) | ~below(scores, at, sign, error, highs)
    escapes &= ~misses if start == critical else WHOLE_RUN if start == start else u64(0)
    unsettled, overlap = (escapes | ~(hits | misses)) & own, u64(first - at)
    return (hits & ~unsettled & own) >> overlap, unsettled >> overlap


@helper
def join(row: int, low: float, high: float, widest: Array, apart: Array, progress: Array) -> None:
    """Merge a range into its resample's widest, or else set the narrower apart."""
    least, most = widest[0, row], widest[1, row]
    if not low <= high:
        return
    if low <= most and high >= least:
        widest[0, row], widest[1, row] = min(low, least), max(high, most)
        return
    if high - low > most - least:
        widest[0, row], widest[1, row], low, high = low, high, least, most
    if low <= high:
        apart[progress[1], 0], apart[progress[1], 1], apart[progress[1], 2] = row, low, high
        progress[1] += 1


@kernel
def cover(
    scores: Array, error: float, doubted: Array, sign: int, critical: Array, starts: Array,
    widest: Array, hits: Array, apart: Array, progress: Array,
) -> None:  # fmt: skip
    """Count each feature's hits, and `join` each range [start, score].

    Scores with an `error` are taken at their least. Those for which it could matter are listed as
    `doubted`, and left out of the hits. `progress` holds the features done, and the lengths of
    `apart` and `doubted`. It stops before either passes the size of `doubted`.
    """
    rows, flat, lows, highs = scores.shape[1], scores.ravel(), widest[0], widest[1]
    while progress[0] < len(scores) and max(progress[1], progress[2]) + rows <= len(doubted):
        feature, count = progress[0], 0
        own, least_hit, start = flat[feature * rows :], critical[feature], starts[feature]
        slack = error if start == start else 0.0
        for first in range(0, rows, COMPARED):
            sure, left = screen(own, rows, first, sign, slack, least_hit, start, lows, highs)
            count += count_ones(sure)
            while left:
                row = first + count_ones(~left & (left - ONE))
                left &= left - ONE
                value = signed(own[row], sign)
                low, high = value - slack, value + slack
                if slack and not (max(least_hit, lows[row]) <= low and high < highs[row]):
                    doubted[progress[2], 0], doubted[progress[2], 1] = feature, row
                    progress[2] += 1
                else:
                    count += not low < least_hit
                join(row, start, low, widest, apart, progress)
        hits[feature] = count
        progress[0] += 1


@kernel
def settle(
    scores: Array, doubted: Array, sign: int, critical: Array, starts: Array, widest: Array,
    hits: Array, apart: Array, progress: Array,
) -> None:  # fmt: skip
    """Add the exact scores of what `cover` doubted. `apart` must have room for as many more."""
    for at in range(len(scores)):
        feature, value = doubted[at, 0], signed(scores[at], sign)
        hits[feature] += not value < critical[feature]
        join(doubted[at, 1], starts[feature], value, widest, apart, progress)
