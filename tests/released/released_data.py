"""The inputs of the snapshots. Changing any of them invalidates stored answers.

NumPy's generators may change between versions, but Python promises that `random()` will not.
"""

import math
import random

import numpy as np

N = 48


def uniform(seed, *shape):
    source = random.Random(seed)
    return np.array([source.random() for _ in range(math.prod(shape))]).reshape(shape)


def skewed(seed, *shape):
    """Positive, with a long right tail and some ties."""
    return np.round(1 / (1.15 - uniform(seed, *shape)), 2)


def scrambled(seed, sizes):
    """Label i, sizes[i] times, in no order."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return labels[np.argsort(uniform(seed, len(labels)), kind="stable")]


def with_gaps(wide):
    """Two features share their gaps, one has its own, and the rest have none."""
    wide = wide.copy()
    wide[[2, 17], :2] = wide[[5, 30, 31], 2] = np.nan
    return wide


def apart(values, group):
    return tuple(values[group == at] for at in range(group.max() + 1))


CLUSTER = scrambled(1, [2, 4, 3, 1, 5, 3, 2, 4, 3, 3, 2, 5, 4, 2, 3, 2])
EQUAL_CLUSTER = scrambled(2, [3] * 16)
STRATUM = np.array([1, 0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 1, 0])[CLUSTER]
# Groups by their number: of whole clusters, or of rows wherever they lie.
WITHIN = {
    2: np.array([0, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1, 0, 1]),
    3: np.array([0, 1, 0, 1, 2, 2, 0, 1, 2, 1, 0, 2, 2, 1, 0, 2]),
    7: np.arange(16) % 7,
}
ACROSS = {
    2: scrambled(3, [20, 28]),
    3: scrambled(4, [13, 16, 19]),
    7: scrambled(5, [6, 7, 8, 6, 7, 8, 6]),
}

X = skewed(6, N)
Y = np.round(skewed(7, N) + X / 4, 2)
WIDE = np.round(skewed(8, N, 8) + np.outer(X, np.arange(8)) / 16, 2)
GAPPY = with_gaps(WIDE[:, :4])
COVARIATES = np.round(uniform(9, N, 2), 3)
POSITIVE = uniform(10, N) < 0.3 + X / 20
SERIES = np.round(np.convolve(skewed(11, N + 3), [1, 0.8, 0.5, 0.3], "valid"), 2)
