"""The kernel behind `Backend.lagged_sums`, which says what it computes.

A window sum that slides along a series waits on itself at every step. So the series is cut into
stretches, which lie side by side, one in each lane, and slide together. Each stretch also holds
the values around it that its windows and lags reach, with NaN past the series' ends.
"""

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.vectors import (
    Vector,
    add_up,
    aligned_empty,
    load,
    spread,
    store,
    zero_if_nan,
)


@helper
def lay_out(values: Array, order: Array, length: int, lead: int, out: Array) -> None:
    n = len(order)
    for step in range(len(out) // WIDTH):
        at, first = u64(step * WIDTH), step - lead
        if 0 <= first < n - (WIDTH - 1) * length:
            for lane in range(WIDTH):
                out[at + u64(lane)] = values[order[u64(first + lane * length)]]
        else:
            for lane in range(WIDTH):
                if 0 <= first + lane * length < n:
                    out[at + u64(lane)] = values[order[u64(first + lane * length)]]


@helper
def centred(d: Array, step: int, lag: int, mean: Vector) -> Vector:
    return zero_if_nan(load(d, step, mean) * load(d, step + lag, mean) - mean)


@helper
def centred_sum(d: Array, first: int, end: int, lag: int, mean: Vector) -> Vector:
    added = spread(0.0)
    for step in range(first, end):
        added += centred(d, step, lag, mean)
    return added


@helper
def square_windows(d: Array, bandwidth: int, near: Array) -> float:
    """Fill `near` with the sums of z within the bandwidth, and return L(z, z)."""
    width, one, products = 2 * bandwidth + 1, spread(1.0), spread(0.0)
    window = centred_sum(d, 0, width, 0, one)
    for step in range(len(near) // WIDTH):
        window += centred(d, step + width, 0, one) - centred(d, step, 0, one)
        store(near, step, window)
        products += window * centred(d, step + bandwidth + 1, 0, one)
    return add_up(products)


@helper
def product_windows(
    d: Array, lead: int, lag: int, mean: Vector, near: Array
) -> tuple[float, float, float]:
    """Σy², L(y, y) and L(y, z). The window looks back only, and so meets each pair once."""
    squares = pairs = cross = spread(0.0)
    window = centred_sum(d, 0, lead, lag, mean)
    for step in range(len(near) // WIDTH):
        y = centred(d, step + lead, lag, mean)
        window += y - centred(d, step, lag, mean)
        squares += y * y
        pairs += y * window
        cross += y * load(near, step, y)
    return add_up(squares), add_up(pairs + pairs - squares), add_up(cross)


@kernel
def lagged_sums(values: Array, indices: Array, lags: Array, bandwidth: int, out: Array) -> None:
    n, studentized = indices.shape[1], len(out) > 1
    length, lead, trail = -(-n // WIDTH), bandwidth + 1, bandwidth
    for lag in lags:
        trail = max(trail, lag)
    d, near = aligned_empty(lead + length + trail), aligned_empty(length)
    for at in range(len(d)):
        d[at] = np.nan
    for feature in range(len(values)):
        for row in range(len(indices)):
            lay_out(values[feature], indices[row], length, lead, d)
            of_squares = square_windows(d, bandwidth, near) if studentized else 0.0
            for at, lag in enumerate(lags):
                mean = add_up(centred_sum(d, lead, lead + length, lag, spread(0.0))) / (n - lag)
                out[0, at, feature, row] = mean
                if studentized:
                    sums = product_windows(d, lead, lag, spread(mean), near)
                    for which in range(3):
                        out[1 + which, at, feature, row] = sums[which] / n
                    out[4, at, feature, row] = of_squares / n
