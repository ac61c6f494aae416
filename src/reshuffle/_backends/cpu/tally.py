"""Kernels that read a tile of scores or sums in one pass. Their callers say what for."""

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel

STRIDE = u64(32)


@kernel
def tail_counts(scores: Array, low: Array, high: Array, out: Array) -> None:
    rows = scores.shape[1]
    for feature in range(len(scores)):
        under = over = 0
        least, most = low[feature, 0], high[feature, 0]
        for row in range(rows):
            under += scores[feature, row] < least
            over += scores[feature, row] > most
        out[0, feature], out[1, feature] = rows - under, rows - over


@helper
def signed(score: float, sign: int) -> float:
    return abs(score) if sign == 0 else score * sign


@helper
def escapes(value: float, start: float, low: float, high: float) -> bool:
    """Written so that NaN is larger than everything."""
    return (not value < start) & ((start < low) | (not value <= high))


@helper
def escaping(
    scores: Array, feature: int, rows: range, sign: int, start: float, widest: Array
) -> int:
    count = 0
    for row in rows:
        count += escapes(signed(scores[feature, row], sign), start, widest[0, row], widest[1, row])
    return count


@helper
def merge(row: int, low: float, high: float, widest: Array, apart: Array, progress: Array) -> None:
    least, most = widest[0, row], widest[1, row]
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
    scores: Array, sign: int, starts: Array, widest: Array, apart: Array, progress: Array
) -> None:
    """Merge each range [start, score] into its resample's widest, or else set the narrower apart.

    `progress` holds the features done and the ranges set apart. It stops when `apart` is full.
    """
    rows = u64(scores.shape[1])
    while progress[0] < len(scores) and progress[1] + scores.shape[1] <= len(apart):
        feature, start = progress[0], starts[progress[0]]
        progress[0] += 1
        if start != start or not escaping(scores, feature, range(rows), sign, start, widest):
            continue
        for first in range(u64(0), rows, STRIDE):
            some = range(first, min(first + STRIDE, rows))
            if escaping(scores, feature, some, sign, start, widest):
                for row in some:
                    value = signed(scores[feature, row], sign)
                    if escapes(value, start, widest[0, row], widest[1, row]):
                        merge(
                            row, start, value if value == value else np.inf, widest, apart, progress
                        )


@kernel
def over_remainder(parts: Array, fitted: int, scale: float, noise: float, out: Array) -> None:
    left = np.empty(parts.shape[2])
    for feature in range(len(parts)):
        for row in range(len(left)):
            left[row] = 1
        for part in range(fitted):
            for row in range(len(left)):
                left[row] -= parts[feature, part, row] ** 2
        last = parts.shape[1] - 1
        for row in range(len(left)):
            top, variance = parts[feature, last, row], left[row] * scale
            value = top / np.sqrt(variance if variance > noise else 0.0)
            out[feature, row] = value if variance > noise or top * top > noise else 0.0
