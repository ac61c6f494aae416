"""The kernels behind `Backend.lagged_sums`, which says what it computes.

A window sum that slides along a series waits on itself at every step. So the series is cut into
stretches, which lie side by side, one in each lane, and slide together. Each stretch also holds
the values around it that its windows and lags reach, with NaN past the series' ends.
"""

from typing import Any

import numpy as np

from reshuffle._arrays import Array
from reshuffle._backends.cpu.generator import RUN, Word, word
from reshuffle._backends.cpu.jit import helper, kernel
from reshuffle._backends.cpu.packing import WIDTH
from reshuffle._backends.cpu.shuffles import shuffle_row
from reshuffle._backends.cpu.vectors import (
    Vector,
    add_up,
    aligned_empty,
    load,
    spread,
    store,
    transposed,
    zero_if_nan,
)


@kernel
def scratch_for(n: int, lags: Array, bandwidth: int) -> tuple[Array, Array, Array]:
    """A series that starts after `bandwidth` + 1 NaNs, its stretches, and a value for each step."""
    length, trail = -(-n // WIDTH**2) * WIDTH, bandwidth
    for lag in lags:
        trail = max(trail, lag)
    blocks = (bandwidth + length + trail) // WIDTH + 1
    series = aligned_empty(length - length // WIDTH + blocks)
    for at in range(len(series)):
        series[at] = np.nan
    return series, aligned_empty(blocks * WIDTH), aligned_empty(length)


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
def sums_of_series(scratch: Any, n: int, lags: Array, bandwidth: int, out: Array) -> None:
    series, d, near = scratch
    length, lead, studentized = len(near) // WIDTH, bandwidth + 1, len(out) > 1
    for block in range(len(d) // WIDTH**2):
        steps = transposed(series, block, length // WIDTH)
        for step in range(WIDTH):
            store(d, block * WIDTH + step, steps[step])
    of_squares = square_windows(d, bandwidth, near) if studentized else 0.0
    for at, lag in enumerate(lags):
        added = add_up(centred_sum(d, lead, lead + length, lag, spread(0.0)))
        out[0, at] = mean = added / (n - lag)
        if studentized:
            sums = product_windows(d, lead, lag, spread(mean), near)
            for which in range(3):
                out[1 + which, at] = sums[which] / n
            out[4, at] = of_squares / n


@kernel
def lagged_sums(values: Array, indices: Array, lags: Array, bandwidth: int, out: Array) -> None:
    n = indices.shape[1]
    scratch = scratch_for(n, lags, bandwidth)
    series = scratch[0][bandwidth + 1 :]
    for feature in range(len(values)):
        for row in range(len(indices)):
            for at in range(n):
                series[at] = values[feature, indices[row, at]]
            sums_of_series(scratch, n, lags, bandwidth, out[:, :, feature, row])


@kernel
def shuffled_lagged_sums(
    key: Word, start: int, bounds: Array, values: Array, lags: Array, bandwidth: int, out: Array
) -> None:
    """For one feature. It shuffles the values themselves, and so needs no index matrix."""
    scratch, words = scratch_for(len(values), lags, bandwidth), np.empty(RUN, np.uint64)
    bits, series = values.view(np.uint64), scratch[0][bandwidth + 1 :].view(np.uint64)
    for row in range(out.shape[3]):
        shuffle_row(word(key, start + row), bounds, bits, series, words)
        sums_of_series(scratch, len(values), lags, bandwidth, out[:, :, 0, row])
