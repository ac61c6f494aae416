"""The kernel behind `Backend.lagged_sums`, which says what it computes.

Array operations would need some twenty passes over each permutation.
"""

import numpy as np
from numpy import uint64 as u64

from reshuffle._arrays import Array
from reshuffle._backends.cpu.jit import helper, reordering_kernel

ONE = u64(1)


@helper
def padded_running_total(x: Array, bandwidth: Array, out: Array) -> None:
    """Makes out[i + 2·bandwidth + 1] − out[i] the sum of x within `bandwidth` of i."""
    n, lead, reached = u64(len(x)), bandwidth + ONE, 0.0
    # Four at a time, so that only every fourth addition waits for the one before.
    for step in range(n >> u64(2)):
        i = step << u64(2)
        two = x[i] + x[i + ONE]
        three = two + x[i + u64(2)]
        four = three + x[i + u64(3)]
        out[lead + i] = reached + x[i]
        out[lead + i + ONE] = reached + two
        out[lead + i + u64(2)] = reached + three
        reached += four
        out[lead + i + u64(3)] = reached
    for rest in range(n & ~u64(3), n):
        reached += x[rest]
        out[lead + rest] = reached
    for past in range(bandwidth):
        out[lead + n + past] = reached


@reordering_kernel
def lagged_sums(values: Array, indices: Array, lags: Array, bandwidth: int, out: Array) -> None:
    size = indices.shape[1]
    d, y, z = np.empty(size), np.empty(size), np.empty(size)
    y_total, z_total = np.zeros(size + 2 * bandwidth + 1), np.zeros(size + 2 * bandwidth + 1)
    n, window, studentized = u64(size), u64(2 * bandwidth + 1), len(out) > 1
    for feature in range(len(values)):
        for row in range(len(indices)):
            for i in range(n):
                d[i] = values[feature, indices[row, i]]
            zz = 0.0
            if studentized:
                for i in range(n):
                    z[i] = d[i] * d[i] - 1
                padded_running_total(z, u64(bandwidth), z_total)
                for i in range(n):
                    zz += z[i] * (z_total[i + window] - z_total[i])
            for at in range(len(lags)):
                lag = u64(lags[at])
                mean = 0.0
                for i in range(n - lag):
                    mean += d[i] * d[i + lag]
                mean /= n - lag
                out[0, at, feature, row] = mean
                if not studentized:
                    continue
                for i in range(n - lag):
                    y[i] = d[i] * d[i + lag] - mean
                for i in range(n - lag, n):
                    y[i] = 0
                padded_running_total(y, u64(bandwidth), y_total)
                squares = yy = yz = 0.0
                for i in range(n - lag):
                    squares += y[i] * y[i]
                    yy += y[i] * (y_total[i + window] - y_total[i])
                    yz += y[i] * (z_total[i + window] - z_total[i])
                out[1, at, feature, row] = squares / n
                out[2, at, feature, row] = yy / n
                out[3, at, feature, row] = yz / n
                out[4, at, feature, row] = zz / n
