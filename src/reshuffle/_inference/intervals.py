"""Standard errors and confidence intervals, from (features, resamples) distributions."""

from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    interpolate,
    largest,
    namespace,
    nonzero_or_one,
    pick,
    stretches,
    total,
)
from reshuffle._backends.base import Backend

METHODS = {name.lower(): name for name in ("BCa", "percentile", "basic", "normal", "studentized")}


def _count(flags: Array) -> Array:
    xp = namespace(flags)
    return xp.sum(xp.astype(flags, xp.float64), axis=-1, keepdims=True)


class Moments(NamedTuple):
    """The bias and standard error use the finite resamples."""

    bias: Array
    error: Array
    undefined: int
    infinite: int


def moments(distribution: Array, estimate: Array) -> Moments:
    xp = namespace(distribution)
    count = first = second = unit = xp.zeros_like(estimate)
    undefined = infinite = 0
    for at, stretch in enumerate(stretches(distribution)):
        values = distribution[:, stretch]
        deviations = values - estimate
        reach = largest(xp.abs(deviations))
        count = count + values.shape[-1]
        if not xp.all(xp.isfinite(reach)):
            undefined += int(xp.count_nonzero(xp.isnan(values)))
            infinite += int(xp.count_nonzero(xp.isinf(values) & (values != estimate)))
            finite = xp.isfinite(deviations)
            deviations, count = xp.where(finite, deviations, 0.0), count - _count(~finite)
            reach = largest(xp.abs(deviations))
        if at == 0:
            unit = nonzero_or_one(reach)  # Keeps the squares in range.
        deviations /= unit
        first, second = first + total(deviations), second + total(deviations * deviations)
    mean = first / nonzero_or_one(count)
    variance = (second - first * mean) / (count - 1)
    error = xp.sqrt(xp.where((variance > 0) & (count > 1), variance, 0.0))
    return Moments(mean * unit, error * unit, undefined, infinite)


def influence(jackknife: Array) -> Array:
    """Each unit's pull on the estimate. It has none if the statistic is undefined without it."""
    xp, units = namespace(jackknife), jackknife.shape[-1]
    if xp.all(xp.isfinite(jackknife)):
        shifted = jackknife[:, :1] - jackknife  # So that a constant jackknife gives exact zeros.
        return (shifted - average(shifted)) * ((units - 1) / units)
    finite = xp.isfinite(jackknife)
    centre = total(xp.where(finite, jackknife, 0.0)) / _count(finite)
    return xp.where(finite, centre - jackknife, 0.0) * ((units - 1) / units)


def acceleration(jackknives: Sequence[Array], noise: Array) -> Array:
    """BCa's a, from each sample's jackknife. It is 0 if they differ only by `noise`."""
    xp = namespace(jackknives[0])
    pulls = xp.concat([influence(jackknife) for jackknife in jackknives], axis=-1)
    reach = largest(xp.abs(pulls))
    pulls /= nonzero_or_one(reach)
    squares = pulls * pulls
    return xp.where(reach > noise, total(squares * pulls) / (6 * total(squares) ** 1.5), 0.0)


@cache
def normal_quantiles(levels: tuple[float, float]) -> tuple[float, ...]:
    return tuple(map(NormalDist().inv_cdf, levels))


def _defined(distribution: Array, undefined: int) -> Array | float:
    """How many resamples are not NaN."""
    xp, rows = namespace(distribution), distribution.shape[-1]
    if not undefined:
        return float(rows)
    return rows - sum(_count(xp.isnan(distribution[:, at])) for at in stretches(distribution))


def quantiles(distribution: Array, levels: Array, undefined: int) -> Array:
    """Linear quantiles at (features or 1, 2) levels. NaN sorts last, and is left out."""
    xp = namespace(distribution)
    last = _defined(distribution, undefined) - 1
    position = xp.broadcast_to(levels * last, (distribution.shape[0], 2))
    below = xp.floor(position)
    sides = xp.astype(xp.stack([below, xp.ceil(position)]), xp.int64)
    pair = pick(xp.sort(distribution, axis=-1), sides)
    return interpolate(pair[0, ...], pair[1, ...], position - below)


def bca_levels(
    distribution: Array,
    estimate: Array,
    tolerance: Array,
    acceleration: Array,
    z: Array,
    undefined: int,
    backend: Backend,
) -> Array:
    """Efron's adjusted levels. Resamples within `tolerance` of the estimate count half."""
    xp, rows = backend.xp, distribution.shape[-1]
    counts = as_float(backend.tail_counts(distribution, estimate - tolerance, estimate + tolerance))
    below, above = rows - counts[0, :][:, None], rows - counts[1, :][:, None]
    defined = _defined(distribution, undefined)
    # If every resample is on one side, half a resample on the other keeps the bias finite.
    lead = below - above
    lead = xp.where(xp.abs(lead) == defined, lead - xp.sign(lead), lead)
    bias = backend.normal_quantile(0.5 + lead / (2 * defined))
    shifted = bias + z
    stretch = 1 - acceleration * shifted
    # Past the pole, the level has already reached 0 or 1.
    return backend.normal_cdf(bias + shifted / xp.where(stretch > 0, stretch, 0.0))


def pivots(values: Array, errors: Array, estimate: Array, tolerance: Array) -> Array:
    """Each resample's t. With no spread it is infinite, or 0 if it ties with the estimate."""
    xp, deviations = namespace(values), values - estimate
    tied = (xp.abs(deviations) <= tolerance) | (values == estimate)
    return xp.where(tied, 0.0, deviations / errors)


def studentized_limits(t: Array, estimate: Array, error: Array) -> Array:
    """From the low and high quantiles of t."""
    xp = namespace(t)
    t = xp.flip(t, axis=-1)
    return xp.where(xp.isinf(t), -t, estimate - t * error)
