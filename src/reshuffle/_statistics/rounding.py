"""How far rounding can move a number. This is what decides which resamples tie with the data."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    count,
    largest,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    pooled,
    total,
)
from reshuffle._backends.segments import Segments
from reshuffle._statistics.ranks import sort_order

EPSILON = 2.0**-52
# Relative to the squares that it comes from, a smaller variance is the rounding of a constant.
LEAST_VARIANCE = 1e-24


def _fills_its_dtype(x: Array, epsilon: float) -> Array:
    """Whether a feature has values as close as the dtype allows, so no coarser grid to tie on."""
    xp, values = namespace(x), as_float(x)
    most, least = largest(values), -largest(-values)
    # Elsewhere the error is too slight to be worth a sort.
    coarse = epsilon * xp.maximum(most, -least) > 1e-5 * (most - least)
    if not xp.any(coarse):
        return coarse
    ordered = xp.sort(values, axis=-1)
    gaps = ordered[:, 1:] - ordered[:, :-1]
    close = (gaps > 0) & (gaps <= 1.5 * epsilon * xp.abs(ordered[:, 1:]))
    return coarse & xp.any(close, axis=-1, keepdims=True)


def resolution(*samples: Array) -> Array:
    """Each feature's relative error, from being stored in its dtype and a little arithmetic.

    Whole numbers that the dtype holds have none, and nor has data that uses all its precision.
    """
    xp = namespace(samples[0])

    def of_one(x: Array) -> Array:
        none = xp.zeros_like(x[:, :1], dtype=xp.float64)
        if not xp.isdtype(x.dtype, "real floating"):
            return none
        epsilon = float(xp.finfo(x.dtype).eps)
        error = none + (epsilon + EPSILON) / 2
        if epsilon > EPSILON:
            error = xp.where(_fills_its_dtype(x, epsilon), none, error)
        if not xp.any(xp.round(x[:, :1]) == x[:, :1]):
            return error
        exact = (xp.round(x) == x) & (xp.abs(x) <= 2 / epsilon)
        return xp.where(xp.all(exact, axis=-1, keepdims=True), none, error)

    return reduce(xp.maximum, map(of_one, samples))


def capped(error: Array) -> Array:
    """A relative error past this would call distinct resamples ties more often than true ones."""
    return namespace(error).where(error < 0.02, error, 0.02)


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

    def measured(self) -> tuple[Array, Array, Array]:
        """The values, their length, and its relative error. Values that are all error are 0."""
        xp, length = namespace(self.values), norm(self.values)
        repeats = self.values.shape[-1] / self.absolute.shape[-1]
        error = self.relative + norm(self.absolute) * math.sqrt(repeats) / nonzero_or_one(length)
        if not xp.any(noise := error >= 1):
            return self.values, length, capped(error)
        return xp.where(noise, 0.0, self.values), xp.where(noise, 0.0, length), capped(error)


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


def standardise(*samples: Array, strata: Segments | None = None) -> Standardised:
    """With `strata`, each is shifted and centred by itself."""
    values = pooled(samples) if len(samples) > 1 else samples[0]
    first = strata.firsts(values) if strata else values[:, :1]
    shifted = subtract(values, first)
    centre = strata.means(shifted) if strata else average(shifted)
    centred = shifted - centre
    length = norm(centred)
    divisor = nonzero_or_one(length)
    means = as_float(first) + centre
    offset = norm(means) if strata else abs(means) * math.sqrt(values.shape[-1])
    error = capped(resolution(*samples) * (length + offset) / divisor)
    return Standardised(centred / divisor, length, error, shifted)


def squared_deviations(x: Array) -> Array:
    shifted = x - x[:, :1]  # So that a constant gets exactly 0.
    shifted -= average(shifted)
    shifted *= shifted
    return total(shifted)


def about_pivot(x: Array) -> tuple[Array, Array]:
    """The values less a typical one, and that one. Unlike the mean, no outlier drags it off."""
    few = x[:, :: x.shape[-1] // 9 + 1]
    middle = few.shape[-1] // 2
    pivot = pick(few, sort_order(few)[:, middle : middle + 1])
    return subtract(x, pivot), pivot


def scaled_about_pivot(x: Array) -> tuple[Array, Array, Array]:
    """As `about_pivot`, in a unit that keeps squares in range. A power of two rounds nothing."""
    xp, (values, pivot) = namespace(x), about_pivot(x)
    unit = 2.0 ** xp.floor(xp.log2(nonzero_or_one(largest(xp.abs(values)))))
    return values / unit, as_float(pivot), unit


def typical_deviation(values: Array, noise: Array | float = 0.0) -> tuple[Array, Array]:
    """The median of finite values, and their median distance from it, leaving out ties.

    Distances within `noise` are ties too, unless there are no others.
    """
    xp = namespace(values)
    finite = xp.isfinite(values)
    centre = pick(xp.sort(xp.where(finite, values, xp.inf), axis=-1), count(finite) // 2)
    distances = xp.sort(xp.where(finite, xp.abs(values - centre), 0.0), axis=-1)
    apart = count(distances > noise)
    apart = xp.where(apart > 0, apart, count(distances > 0))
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


def cancellation_noise(values: Array, size: Array, epsilon: float) -> Array:
    """The largest of some values if they are all that rounding left of 0, and otherwise 0.

    Such values are tiny beside data of this `size` or its square, and have few significant bits.
    """
    xp = namespace(values)
    reach = largest(xp.abs(values))
    tiny = (reach <= 64 * epsilon * xp.maximum(size, size * size)) & (reach < 1e-6)
    grains = values / 2.0 ** (xp.floor(xp.log2(nonzero_or_one(reach))) - 10)
    return xp.where(tiny & xp.all(grains == xp.round(grains), axis=-1, keepdims=True), reach, 0.0)
