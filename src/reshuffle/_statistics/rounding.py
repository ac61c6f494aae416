"""How far rounding can move a number. This is what decides which resamples tie with the data."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    pooled,
)

EPSILON = 2.0**-52


def resolution(*samples: Array) -> Array:
    """Each feature's relative error, from being stored in its dtype and a little arithmetic.

    Whole numbers that the dtype holds exactly have none.
    """
    xp = namespace(samples[0])

    def of_one(x: Array) -> Array:
        none = xp.zeros_like(x[:, :1], dtype=xp.float64)
        if not xp.isdtype(x.dtype, "real floating"):
            return none
        epsilon = float(xp.finfo(x.dtype).eps)
        error = none + (epsilon / 2 + EPSILON)
        if not xp.any(xp.round(x[:, :1]) == x[:, :1]):
            return error
        exact = (xp.round(x) == x) & (xp.abs(x) <= 2 / epsilon)
        return xp.where(xp.all(exact, axis=-1, keepdims=True), none, error)

    return reduce(xp.maximum, map(of_one, samples))


def subtract(x: Array, y: Array) -> Array:
    """x − y in float64, without first rounding 64-bit integers such as timestamps."""
    xp = namespace(x)
    if x.dtype in (xp.int64, xp.uint64) and y.dtype in (xp.int64, xp.uint64):
        high = as_float(x >> 32) - as_float(y >> 32)
        return high * 2.0**32 + (as_float(x & 0xFFFFFFFF) - as_float(y & 0xFFFFFFFF))
    return as_float(x) - as_float(y)


class Differences(NamedTuple):
    """Each value is within relative · |value| + absolute of the difference as written."""

    values: Array
    relative: Array
    absolute: Array

    def errors(self) -> Array:
        return self.relative * abs(self.values) + self.absolute

    def error_norm(self, length: Array) -> Array:
        repeats = self.values.shape[-1] / self.absolute.shape[-1]
        return self.relative * length + norm(self.absolute) * math.sqrt(repeats)


def differences(x: Array, y: Array | None) -> Differences:
    relative = resolution(x)
    if y is None:
        return Differences(as_float(x), relative, 0 * relative)
    return Differences(subtract(x, y), relative, (relative + resolution(y)) * abs(as_float(y)))


def adding_error(n: int, epsilon: float) -> float:
    """The error of adding n numbers, relative to the sum of their sizes."""
    return epsilon * (4 + math.sqrt(n) / 2)


def sum_error(data_error: Array, n: int, epsilon: float) -> Array:
    """The error of a sum over some of n values, if all n have length 1.

    `data_error` is the length of their own errors. These add like noise, not in step: the
    worst case would call distinct resamples of float32 data ties.
    """
    return 2 * data_error + adding_error(n, epsilon) * math.sqrt(n)


class Standardised(NamedTuple):
    """Samples end to end, centred and scaled to length 1. A constant feature is all zeros."""

    z: Array
    length: Array
    # The length of the rounding errors in z.
    error: Array
    # The values less the first, in the data's units.
    shifted: Array


def standardise(*samples: Array) -> Standardised:
    values = pooled(samples) if len(samples) > 1 else samples[0]
    shifted = subtract(values, values[:, :1])
    centre = average(shifted)
    centred = shifted - centre
    length = norm(centred)
    divisor = nonzero_or_one(length)
    offset = abs(as_float(values[:, :1]) + centre) * math.sqrt(values.shape[-1])
    error = resolution(*samples) * (length + offset) / divisor
    return Standardised(centred / divisor, length, error, shifted)


def typical_deviation(values: Array, noise: Array | float = 0.0) -> tuple[Array, Array]:
    """The median of finite values, and their median distance from it, leaving out ties.

    Distances within `noise` are ties too, unless there are no others.
    """
    xp = namespace(values)
    finite = xp.isfinite(values)
    count = xp.count_nonzero(finite, axis=-1, keepdims=True)
    centre = pick(xp.sort(xp.where(finite, values, xp.inf), axis=-1), count // 2)
    distances = xp.sort(xp.where(finite, xp.abs(values - centre), 0.0), axis=-1)
    apart = xp.count_nonzero(distances > noise, axis=-1, keepdims=True)
    apart = xp.where(apart > 0, apart, xp.count_nonzero(distances, axis=-1, keepdims=True))
    return centre, pick(distances, values.shape[-1] - 1 - apart // 2)


def relative_noise(samples: Sequence[Array], epsilon: float, *, centres: bool = False) -> Array:
    """A statistic's rounding error as a share of its spread, when its formula is unknown.

    It is what a mean would suffer, computed with precision `epsilon`. If the statistic
    `centres` the data first, an offset costs its arithmetic nothing.
    """
    xp = namespace(samples[0])

    def of_one(x: Array) -> Array:
        n = x.shape[-1]
        centre, spread = typical_deviation(as_float(x[:, :: n // 64 + 1]))
        offset = 1 + xp.where(spread > 0, xp.abs(centre) / nonzero_or_one(spread), 0.0)
        return 4 * resolution(x) * offset + 2 * epsilon * math.sqrt(n) * (1 if centres else offset)

    # The bounds hold whether or not the statistic is as sensitive as a mean.
    noise = reduce(xp.maximum, map(of_one, samples)) + 512 * EPSILON
    return xp.where(noise < 0.05, noise, 0.05)
