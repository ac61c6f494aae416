"""Kernels that read a tile of scores or sums in one pass. Their callers say what for."""

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel, reordering_kernel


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
    """NaN is larger than everything."""
    return np.inf if score != score else abs(score) if sign == 0 else score * sign


@kernel
def first_hits(
    scores: Array, sign: int, critical: Array, most: Array, start: int, out: Array
) -> None:
    rows = scores.shape[1]
    for feature in range(len(scores)):
        least, misses = critical[feature], 0
        for row in range(rows if most[feature] else 0):  # Late batches seldom have any to list.
            misses += signed(scores[feature, row], sign) < least
        wanted, found, row = min(rows - misses, most[feature]), 0, 0
        while found < wanted:
            out[feature, 1 + found] = start + row
            found += not signed(scores[feature, row], sign) < least
            row += 1
        out[feature, 0] = wanted


@helper
def quotient(top: float, variance: float, noise: float) -> float:
    value: float = top / np.sqrt(variance if variance > noise else 0.0)
    return value if variance > noise or top * top > noise else 0.0


@kernel
def over_root(top: Array, variance: Array, noise: float, out: Array) -> None:
    for at in range(len(out)):
        out[at] = quotient(top[at], variance[at], noise)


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
            out[feature, row] = quotient(parts[feature, last, row], left[row] * scale, noise)


@kernel
def rough_over_remainder(parts: Array, scale: float, least: Array, out: Array) -> None:
    """The same in float32, of all the parts. `least` gets each resample's least remainder."""
    left = np.empty(len(least), np.float32)
    for feature in range(len(parts)):
        for row in range(len(left)):
            left[row] = 1
        for part in range(parts.shape[1]):
            for row in range(len(left)):
                left[row] -= parts[feature, part, row] * parts[feature, part, row]
        last = parts.shape[1] - 1
        for row in range(len(left)):
            least[row] = left[row] if left[row] < least[row] else least[row]
            out[feature, row] = parts[feature, last, row] / np.sqrt(left[row] * scale)


@reordering_kernel
def listed_products(terms: Array, moved: Array, places: Array, out: Array) -> None:
    """Of (features, n) and (k, resamples, n), at some (feature, resample) rows, as (k, places)."""
    term, last = np.empty(terms.shape[1]), -1
    for at in range(len(places)):
        feature, row = places[at, 0], places[at, 1]
        for i in range(len(term) if feature != last else 0):
            term[i] = terms[feature, i]
        last = feature
        for part in range(len(moved)):
            added = 0.0
            for i in range(len(term)):
                added += term[i] * moved[part, row, i]
            out[part, at] = added
