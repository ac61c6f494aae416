"""Standard errors and confidence intervals, from (features, resamples) distributions."""

from collections.abc import Callable
from dataclasses import dataclass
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

# From standard normal quantiles, as (features or 1, k), to the limits at those levels.
Limits = Callable[[Array], Array]


class Moments(NamedTuple):
    """The bias and standard error use the finite resamples."""

    bias: Array
    error: Array
    # Each feature's number of resamples that are not NaN.
    defined: Array
    undefined: int
    infinite: int


def moments(distribution: Array, estimate: Array) -> Moments:
    xp = namespace(distribution)
    first = second = unit = xp.zeros_like(estimate)
    count = defined = first + distribution.shape[-1]
    undefined = infinite = 0
    for at, stretch in enumerate(stretches(distribution)):
        values = distribution[:, stretch]
        deviations = values - estimate
        reach = largest(xp.abs(deviations))
        if not xp.all(xp.isfinite(reach)):
            undefined += int(xp.count_nonzero(xp.isnan(values)))
            infinite += int(xp.count_nonzero(xp.isinf(values) & (values != estimate)))
            finite = xp.isfinite(deviations)
            count = count - total(as_float(~finite))
            defined = defined - total(as_float(xp.isnan(values)))
            deviations = xp.where(finite, deviations, 0.0)
            reach = largest(xp.abs(deviations))
        if at == 0:
            unit = nonzero_or_one(reach)  # Keeps the squares in range.
        deviations /= unit
        first, second = first + total(deviations), second + total(deviations * deviations)
    if undefined and xp.any(defined == 0):
        raise ValueError("The statistic is NaN on every resample, so there is no interval.")
    mean = first / nonzero_or_one(count)
    variance = (second - first * mean) / (count - 1)
    error = xp.sqrt(xp.where((variance > 0) & (count > 1), variance, 0.0))
    return Moments(mean * unit, error * unit, defined, undefined, infinite)


@dataclass(frozen=True)
class Distribution:
    """Each method gives one kind of interval's `Limits`."""

    values: Array
    estimate: Array
    moments: Moments
    backend: Backend

    def percentile(self, values: Array = None) -> Limits:
        """Linear quantiles. NaN sorts last, and is left out."""
        xp = self.backend.xp
        ordered = xp.sort(self.values if values is None else values, axis=-1)

        def limits(z: Array) -> Array:
            position = self.backend.normal_cdf(z) * (self.moments.defined - 1)
            below = xp.floor(position)
            pair = pick(ordered, xp.astype(xp.stack([below, xp.ceil(position)]), xp.int64))
            return interpolate(pair[0, ...], pair[1, ...], position - below)

        return limits

    def basic(self) -> Limits:
        xp, estimate, percentile = self.backend.xp, self.estimate, self.percentile()
        return lambda z: xp.where(xp.isinf(estimate), estimate, 2 * estimate - percentile(-z))

    def normal(self) -> Limits:
        return lambda z: self.estimate + z * self.moments.error

    def bca(self, tolerance: Array, acceleration: Array) -> Limits:
        """Resamples within `tolerance` of the estimate count half."""
        backend, xp, defined = self.backend, self.backend.xp, self.moments.defined
        counts = backend.tail_counts(
            self.values, self.estimate - tolerance, self.estimate + tolerance
        )
        lead = as_float(counts[1, :] - counts[0, :])[:, None]
        # If every resample is on one side, half a resample on the other keeps the bias finite.
        lead = xp.where(xp.abs(lead) == defined, lead - xp.sign(lead), lead)
        bias, percentile = backend.normal_quantile(0.5 + lead / (2 * defined)), self.percentile()

        def limits(z: Array) -> Array:
            stretch = 1 - acceleration * (bias + z)
            # Past the pole, the level has already reached 0 or 1.
            return percentile(bias + (bias + z) / xp.where(stretch > 0, stretch, 0.0))

        return limits

    def studentized(self, tolerance: Array, error: Array, errors: Array) -> Limits:
        """A resample with no spread has an infinite t, or 0 if it ties. `errors` is used up."""
        xp, estimate = self.backend.xp, self.estimate
        for stretch in stretches(errors):
            values = self.values[:, stretch]
            tied = (xp.abs(values - estimate) <= tolerance) | (values == estimate)
            t = xp.where(xp.isinf(values), values, (values - estimate) / errors[:, stretch])
            errors[:, stretch] = xp.where(tied, 0.0, t)
        percentile = self.percentile(errors)

        def limits(z: Array) -> Array:
            t = percentile(-z)
            return xp.where(xp.isinf(t), -t, estimate - t * error)

        return limits

    def pvalue(self, limits: Limits, alternative: str) -> Array:
        """One less the confidence level at which the interval just holds 0."""
        xp, p = self.backend.xp, self._inverted(limits, alternative)
        # On a few tied values, only the quantiles themselves say where 0 lies.
        lumpy = average(as_float(self.values == self.estimate)) > 0.25
        return (
            xp.where(lumpy, xp.maximum(p, self._inverted(self.percentile(), alternative)), p)
            if xp.any(lumpy)
            else p
        )

    def _inverted(self, limits: Limits, alternative: str) -> Array:
        xp, sides = self.backend.xp, self.backend.asarray([[-1.0, 1.0]])
        # Find how far out each limit must go to pass 0, by bisection.
        reach = 0 * sides
        for step in range(30):
            reach = reach + (4 - 8 * as_float(limits(sides * reach) * sides >= 0)) * 0.5**step
        tails = self.backend.normal_cdf(-reach)
        greater, less = tails[:, :1], tails[:, 1:]
        p = {"greater": greater, "less": less}.get(alternative, xp.minimum(greater, less))
        count = 2 if alternative == "two-sided" else 1
        return xp.clip(count * p, count / (self.values.shape[-1] + 1), 1.0)


def critical_value(confidence_level: float, alternative: str) -> float:
    return -NormalDist().inv_cdf((1 - confidence_level) / (2 if alternative == "two-sided" else 1))
