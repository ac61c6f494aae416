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
    fused,
    holds_floats,
    largest,
    maybe_any,
    namespace,
    nonzero_or_one,
    norm,
    pick,
    pooled,
    power_of_two,
    total,
)
from reshuffle._backends import Segments
from reshuffle._statistics.ranks import sort_order

EPSILON = 2.0**-52
# Relative to the squares that it comes from, a smaller variance is the rounding of a constant.
LEAST_VARIANCE = 1e-24


def _fills_its_dtype(x: Array) -> Array | None:
    """Whether a feature has values as close as the dtype allows, so no coarser grid to tie on."""
    xp = namespace(x)
    if x.dtype == xp.float64 or not holds_floats(x):
        return None
    values, epsilon = as_float(x), float(xp.finfo(x.dtype).eps)
    coarse = _is_coarse(values, epsilon)
    return _has_neighbours(xp.sort(values, axis=-1), coarse, epsilon) if xp.any(coarse) else None


@fused
def _is_coarse(values: Array, epsilon: float) -> Array:
    """Elsewhere the error is too slight to be worth a sort."""
    most, least = largest(values), -largest(-values)
    return epsilon * namespace(values).maximum(most, -least) > 1e-5 * (most - least)


@fused
def _has_neighbours(ordered: Array, coarse: Array, epsilon: float) -> Array:
    gaps = ordered[:, 1:] - ordered[:, :-1]
    close = (gaps > 0) & (gaps <= 1.5 * epsilon * abs(ordered[:, 1:]))
    return coarse & namespace(close).any(close, axis=-1, keepdims=True)


@fused
def _storage_error(samples: Sequence[Array], filled: Sequence[Array | None]) -> Array:
    xp = namespace(samples[0])

    def of_one(x: Array, full: Array | None) -> Array:
        first = x[:, :1]
        if not holds_floats(x):
            return xp.zeros_like(first, dtype=xp.float64)
        epsilon = float(xp.finfo(x.dtype).eps)
        error = xp.full_like(first, (epsilon + EPSILON) / 2, dtype=xp.float64)
        error = error if full is None else xp.where(full, 0.0, error)
        if not maybe_any(xp.floor(first) == first):
            return error
        exact = (xp.round(x) == x) & (xp.abs(x) <= 2 / epsilon)
        return xp.where(xp.all(exact, axis=-1, keepdims=True), 0.0, error)

    return reduce(xp.maximum, map(of_one, samples, filled))


def resolution(*samples: Array) -> Array:
    """Each feature's relative error, from being stored in its dtype and a little arithmetic.

    Whole numbers that the dtype holds have none, and nor has data that uses all its precision.
    """
    return _storage_error(samples, [_fills_its_dtype(x) for x in samples])


@fused
def capped(error: Array) -> Array:
    """A relative error past this would call distinct resamples ties more often than true ones."""
    return namespace(error).where(error < 0.02, error, 0.02)


@fused
def _without_outliers(bound: Array, values: Array, errors: Array, relative: Array) -> Array:
    """A `bound` on the length of the errors, lowered to leave out those that decide no tie.

    One or two values that dwarf the rest, and differ, have the same places in any two arrangements
    that tie. So their errors are in both. Equal values round alike, and count as one.
    """
    xp, sizes = namespace(values), abs(values)
    for _ in range(2):
        smaller = xp.where(sizes < (top := largest(sizes)), sizes, 0.0)
        rest = total(smaller) - (second := largest(smaller))
        apart = (top > 1.01 * second + 100 * rest) & (rest > 0) & (relative > 2 * EPSILON)
        if not maybe_any(apart):
            break
        errors = xp.where(apart & (sizes == top), 0.0, errors)
        sizes, bound = xp.where(apart, smaller, sizes), xp.where(apart, norm(errors), bound)
    return bound


@fused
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

    @fused
    def errors(self) -> Array:
        return self.relative * abs(self.values) + self.absolute

    @fused
    def measured(self) -> tuple[Array, Array, Array]:
        """The values, their length, and its relative error. Values that are all error are 0."""
        xp, length = namespace(self.values), norm(self.values)
        repeats, scale = self.values.shape[-1] / self.absolute.shape[-1], nonzero_or_one(length)
        error = self.relative + norm(self.absolute) * math.sqrt(repeats) / scale
        noise = error >= 1
        if maybe_any(coarse := error > 1e-12):
            # Equal values round alike, so a huge pair of them can't blur the other differences.
            errors = xp.where(self.values == 0, 0.0, self.errors()) / scale
            clear = coarse & ((own := norm(errors)) < 1e-3)
            noise, error = noise & ~clear, xp.where(clear, own, error)
            error = _without_outliers(error, self.values, errors, self.relative)
        if not maybe_any(noise):
            return self.values, length, capped(error)
        return xp.where(noise, 0.0, self.values), xp.where(noise, 0.0, length), capped(error)


@fused
def _differences(x: Array, y: Array | None, relative: Array, of_y: Array) -> Differences:
    if y is None:
        return Differences(as_float(x), relative, 0 * relative)
    return Differences(subtract(x, y), relative, (relative + of_y) * abs(as_float(y)))


def differences(x: Array, y: Array | None = None) -> Differences:
    return _differences(x, y, resolution(x), None if y is None else resolution(y))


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


@fused
def _scaled(shifted: Array, first: Array, centre: Array, relative: Array) -> Standardised:
    centred, means = shifted - centre, as_float(first) + centre
    length = norm(centred)
    divisor = nonzero_or_one(length)
    offset = norm(means) * math.sqrt(shifted.shape[-1] / means.shape[-1])
    error = relative * (length + offset)
    if first.dtype != shifted.dtype and maybe_any(relative > 0):
        values = shifted + as_float(first)
        error = _without_outliers(error, values, relative * values, relative)
    return Standardised(centred / divisor, length, capped(error / divisor), shifted)


@fused
def _standardised(samples: Sequence[Array], relative: Array) -> Standardised:
    values = pooled(samples) if len(samples) > 1 else samples[0]
    shifted = subtract(values, values[:, :1])
    return _scaled(shifted, values[:, :1], average(shifted), relative)


def standardise(*samples: Array, strata: Segments | None = None) -> Standardised:
    """With `strata`, each is shifted and centred by itself."""
    if strata is None:
        return _standardised(samples, resolution(*samples))
    values = pooled(samples) if len(samples) > 1 else samples[0]
    first = strata.firsts(values)
    shifted = subtract(values, first)
    return _scaled(shifted, first, strata.means(shifted), resolution(*samples))


@fused
def squared_deviations(x: Array) -> Array:
    shifted = x - x[:, :1]  # So that a constant gets exactly 0.
    shifted -= average(shifted)
    shifted *= shifted
    return total(shifted)


def _pivot_order(x: Array) -> tuple[Array, Array]:
    few = x[:, :: x.shape[-1] // 9 + 1]
    return few, sort_order(few)


@fused
def _middle(few: Array, order: Array) -> Array:
    middle = few.shape[-1] // 2
    return pick(few, order[:, middle : middle + 1])


def pivot_of(x: Array) -> Array:
    """A typical value: the median of a few."""
    return _middle(*_pivot_order(x))


@fused
def _about_middle(x: Array, few: Array, order: Array) -> tuple[Array, Array]:
    pivot = _middle(few, order)
    return subtract(x, pivot), pivot


@fused
def _scaled_about_middle(x: Array, few: Array, order: Array) -> tuple[Array, Array, Array]:
    xp, (values, pivot) = namespace(x), _about_middle(x, few, order)
    unit = power_of_two(largest(xp.abs(values)))
    return values / unit, as_float(pivot), unit


def about_pivot(x: Array) -> tuple[Array, Array]:
    """The values less a typical one, and that one. Unlike the mean, no outlier drags it off."""
    return _about_middle(x, *_pivot_order(x))


def scaled_about_pivot(x: Array) -> tuple[Array, Array, Array]:
    """As `about_pivot`, in a unit that keeps squares in range. A power of two rounds nothing."""
    return _scaled_about_middle(x, *_pivot_order(x))


@fused
def _finite_first(values: Array) -> Array:
    xp = namespace(values)
    return xp.where(xp.isfinite(values), values, xp.inf)


@fused
def _distances_from_median(ordered: Array) -> tuple[Array, Array]:
    xp = namespace(ordered)
    finite = xp.isfinite(ordered)
    centre = pick(ordered, count(finite) // 2)
    return centre, xp.where(finite, xp.abs(ordered - centre), 0.0)


@fused
def _median_beyond(ordered: Array, noise: Array | float) -> Array:
    apart = count(ordered > noise)
    apart = namespace(apart).where(apart > 0, apart, count(ordered > 0))
    return pick(ordered, ordered.shape[-1] - 1 - apart // 2)


def typical_deviation(values: Array, noise: Array | float = 0.0) -> tuple[Array, Array]:
    """The median of finite values, and their median distance from it, leaving out ties.

    Distances within `noise` are ties too, unless there are no others.
    """
    xp = namespace(values)
    centre, distances = _distances_from_median(xp.sort(_finite_first(values), axis=-1))
    return centre, _median_beyond(xp.sort(distances, axis=-1), noise)


@fused
def _noise_of_mean(
    centre: Array, spread: Array, relative: Array, adding: float, *, centres: bool
) -> Array:
    xp = namespace(centre)
    offset = 1 + xp.where(spread > 0, xp.abs(centre) / nonzero_or_one(spread), 0.0)
    noise = 4 * relative * offset + adding * (1 if centres else offset)
    # The bounds hold whether or not the statistic is as sensitive as a mean.
    noise = noise + 512 * EPSILON
    return xp.where(noise < 0.05, noise, 0.05)


def relative_noise(samples: Sequence[Array], epsilon: float, *, centres: bool = False) -> Array:
    """A statistic's rounding error as a share of its spread, when its formula is unknown.

    It is what a mean would suffer, computed with precision `epsilon`. If the statistic
    `centres` the data first, an offset costs its arithmetic nothing.
    """

    def of_one(x: Array) -> Array:
        n = x.shape[-1]
        typical = typical_deviation(as_float(x[:, :: n // 64 + 1]))
        return _noise_of_mean(*typical, resolution(x), 2 * epsilon * math.sqrt(n), centres=centres)

    return reduce(namespace(samples[0]).maximum, map(of_one, samples))


@fused
def cancellation_noise(values: Array, size: Array, epsilon: float) -> Array:
    """The largest of some values if they are all that rounding left of 0, and otherwise 0.

    Such values are tiny beside data of this `size` or its square, and have few significant bits.
    """
    xp = namespace(values)
    reach = largest(xp.abs(values))
    tiny = (reach <= 64 * epsilon * xp.maximum(size, size * size)) & (reach < 1e-6)
    grains = values / power_of_two(reach) * 2**10
    return xp.where(tiny & xp.all(grains == xp.round(grains), axis=-1, keepdims=True), reach, 0.0)
