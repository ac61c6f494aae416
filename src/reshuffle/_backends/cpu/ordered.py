"""Kernels that visit rows in a given order. `Backend` describes those that it names."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.vectors import Vector, load, store, vector_of

# A walk adds this many weights between checks, unless its target is NEAR.
STRIDE, NEAR = u64(16), 4


@kernel
def gather(values: Array, indices: Array, out: Array) -> None:
    for feature in range(len(values)):
        for row in range(len(indices)):
            for at in range(indices.shape[1]):
                out[feature, row, at] = values[feature, indices[row, at]]


@kernel
def as_rows(rows: Array, out: Array) -> None:
    """Turn an index matrix's entries and columns from places in `rows` into those rows."""
    drawn = np.empty(len(rows), out.dtype)
    for row in range(len(out)):
        for at in range(len(rows)):
            drawn[at] = out[row, at]
        for at in range(len(rows)):
            out[row, rows[at]] = rows[drawn[at]]


@kernel
def segment_sums(values: Array, codes: Array, out: Array) -> None:
    """Add each value to its segment, into zeros."""
    for feature in range(len(values)):
        for at in range(len(codes)):
            out[feature, u64(codes[at])] += values[feature, at]


@kernel
def segment_products(values: Array, others: Array, codes: Array, out: Array) -> None:
    """Into zeros. Four of the `others` share each value and code, and fill each other's waits."""
    whole = len(others) & -4
    for feature in range(len(values)):
        x, sums = values[feature], out[feature]
        for k in range(0, whole, 4):
            a, b, c, d = others[k], others[k + 1], others[k + 2], others[k + 3]
            p, q, s, t = sums[k], sums[k + 1], sums[k + 2], sums[k + 3]
            for at in range(u64(len(codes))):
                code, value = u64(codes[at]), x[at]
                p[code] += value * a[at]
                q[code] += value * b[at]
                s[code] += value * c[at]
                t[code] += value * d[at]
        for at in range(u64(len(codes) if whole < len(others) else 0)):
            for k in range(u64(whole), u64(len(others))):
                sums[k, u64(codes[at])] += x[at] * others[k, at]


@helper
def ordered_sum(values: Array, order: Array, first: int, count: int, zero: Vector) -> Vector:
    even = odd = zero
    for at in range(u64(first), u64(first + (count & -2)), u64(2)):
        even += load(values, order[at], zero)
        odd += load(values, order[at + u64(1)], zero)
    if count & 1:
        even += load(values, order[u64(first + count - 1)], zero)
    return even + odd


@kernel
def indexed_sums(indices: Array, cuts: Array, terms: Array, zeros: Any, out: Array) -> None:
    """Add each pack of terms over each stretch of a row of indices."""
    for pack in range(len(terms)):
        values, sums = terms[pack], out[pack]
        for row in range(len(indices)):
            order = indices[row]
            for cell in range(out.shape[1]):
                count = cuts[cell + 1] - cuts[cell]
                added = ordered_sum(values, order, cuts[cell], count, vector_of(zeros))
                store(sums, cell * len(indices) + row, added)


@kernel
def signed_totals(weights: Array, order: Array, first: Array, end: Array, out: Array) -> None:
    reached = np.empty(order.shape[1] + 1)
    for feature in range(len(order)):
        for row in range(out.shape[1]):
            own = weights[min(feature, len(weights) - 1), row]
            reached[0] = whole = np.int64(0)
            for at in range(order.shape[1]):
                whole += np.int32(own[order[feature, at]])
                reached[at + 1] = whole
            for at in range(out.shape[2]):
                ends = reached[first[feature, at]] + reached[end[feature, at]]
                out[feature, row, at] = ends - whole


@kernel
def weighted_totals(weights: Array, table: Array, out: Array) -> None:
    for row in range(len(weights)):
        for k in range(len(table)):
            added = u64(0)
            for at in range(table.shape[1]):
                added += u64(weights[row, at]) * u64(table[k, at])
            out[k, row] = added


@kernel
def positions(
    weights: Array, order: Array, targets: Array, before: Array, place: int, out: Array
) -> None:
    n = u64(order.shape[1])
    for row in range(len(weights)):
        for feature in range(len(order)):
            at = u64(place)
            reached = int(before[min(feature, len(before) - 1), min(row, before.shape[1] - 1)])
            for k in range(len(targets)):
                target = targets[k, min(row, targets.shape[1] - 1)]
                while at and reached > target:
                    at -= u64(1)
                    reached -= weights[row, order[feature, at]]
                while at + STRIDE < n and reached + NEAR <= target:
                    ahead = reached
                    for step in range(STRIDE):
                        ahead += weights[row, order[feature, at + step]]
                    if ahead > target:
                        break
                    at, reached = at + STRIDE, ahead
                while at + u64(1) < n and reached + weights[row, order[feature, at]] <= target:
                    reached += weights[row, order[feature, at]]
                    at += u64(1)
                out[k, feature, row] = at


@helper
def quantile_of(ordered: Array, size: Any, q: float) -> Any:
    place = (size - 1) * q
    below = np.int64(place)
    lower, upper = ordered[u64(below)], ordered[u64(below + (place > below))]
    return lower + (upper - lower) * (place - below)


@kernel
def quantile_gaps(
    members: Array, order: Array, ordered: Array, bounds: Array, q: float, out: Array
) -> None:
    """The members' quantile less the others', averaged over strata with weights n₁n₂ / n."""
    first, second = np.empty(order.shape[1]), np.empty(order.shape[1])
    for feature in range(len(order)):
        units, values = order[feature], ordered[feature]
        for row in range(len(members)):
            own, added, weights = members[row], 0.0, 0.0
            for stratum in range(len(bounds) - 1):
                low, n, taken = u64(bounds[stratum]), bounds[stratum + 1] - bounds[stratum], u64(0)
                for at in range(u64(n)):  # Both lists get each value, and only one keeps it.
                    first[taken] = second[at - taken] = values[low + at]
                    taken += own[units[low + at]]
                n1 = np.int64(taken)
                if 0 < n1 < n:
                    weight = n1 * (n - n1) / n
                    added += weight * (quantile_of(first, n1, q) - quantile_of(second, n - n1, q))
                    weights += weight
            out[feature, row] = added / weights


@kernel
def excursions(members: Array, order: Array, ends: Array, up: int, down: int, out: Array) -> None:
    for row in range(len(members)):
        for feature in range(len(order)):
            height = highest = lowest = np.int64(0)
            for at in range(order.shape[1]):
                height += members[row, order[feature, at]] * (up + down) - down
                seen = height * ends[feature, at]
                highest, lowest = max(highest, seen), min(lowest, seen)
            out[0, feature, row], out[1, feature, row] = highest, lowest
