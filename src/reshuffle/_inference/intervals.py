"""Standard errors and confidence intervals, from (features, resamples) distributions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    count,
    fused,
    interpolate,
    largest,
    maybe_any,
    namespace,
    nonzero_or_one,
    pick,
    sign,
    stretches,
    total,
)
from reshuffle._backends import Backend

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


@fused
def _added_moments(
    values: Array, estimate: Array, unit: Array | None, sums: Sequence[Array]
) -> tuple[Array, list[Array]]:
    """`sums` so far, plus these resamples': Σd, Σd², and counts of non-finite d, NaN and ±∞."""
    xp, deviations = namespace(values), values - estimate
    reach, odd = largest(abs(deviations)), [0.0] * 3
    if maybe_any(~xp.isfinite(reach)):
        finite = xp.isfinite(deviations)
        flags = ~finite, xp.isnan(values), xp.isinf(values) & (values != estimate)
        odd, deviations = [as_float(count(x)) for x in flags], xp.where(finite, deviations, 0.0)
        reach = largest(abs(deviations))
    unit = nonzero_or_one(reach) if unit is None else unit  # It keeps the squares in range.
    deviations /= unit
    more = [total(deviations), total(deviations * deviations), *odd]
    return unit, [old + new for old, new in zip(sums, more, strict=True)]


@fused
def _bias_and_error(unit: Array, sums: Sequence[Array], size: int) -> tuple[Array, Array, Array]:
    xp, (first, second, unusable, undefined, _) = namespace(unit), sums
    none = xp.zeros_like(unit)
    finite = none + size - unusable
    mean = first / nonzero_or_one(finite)
    variance = (second - first * mean) / (finite - 1)
    error = xp.sqrt(xp.where((variance > 0) & (finite > 1), variance, 0.0))
    return mean * unit, error * unit, none + size - undefined


def moments(distribution: Array, estimate: Array) -> Moments:
    xp, unit, sums = namespace(distribution), None, [0.0] * 5
    for stretch in stretches(distribution):
        unit, sums = _added_moments(distribution[:, stretch], estimate, unit, sums)
    bias, error, defined = _bias_and_error(unit, sums, distribution.shape[-1])
    undefined, infinite = (int(x if isinstance(x, float) else xp.sum(x)) for x in sums[3:])
    if undefined and xp.any(defined == 0):
        raise ValueError("The statistic is NaN on every resample, so there is no interval.")
    return Moments(bias, error, defined, undefined, infinite)


@fused
def _quantiles(z: Array, ordered: Array, defined: Array, backend: Backend) -> Array:
    """Linear quantiles of each row's first `defined` values, at the levels Φ(z)."""
    xp, position = namespace(z), backend.normal_cdf(z) * (defined - 1)
    below = xp.floor(position)
    lower, upper = (pick(ordered, xp.astype(x, xp.int64)) for x in (below, xp.ceil(position)))
    return interpolate(lower, upper, position - below)


@fused
def median_bias(
    values: Array, estimate: Array, tolerance: Array, defined: Array, backend: Backend
) -> Array:
    """BCa's z₀. Resamples within `tolerance` of the estimate count half."""
    upper, lower = backend.tail_counts(values, estimate - tolerance, estimate + tolerance)
    lead = as_float(lower - upper)
    # If every resample is on one side, half a resample on the other keeps the bias finite.
    lead = namespace(lead).where(abs(lead) == defined, lead - sign(lead), lead)
    return backend.normal_quantile(0.5 + lead / (2 * defined))


@fused
def bca_levels(z: Array, bias: Array, acceleration: Array) -> Array:
    stretch = 1 - acceleration * (bias + z)
    # Past the pole, the level has already reached 0 or 1.
    return bias + (bias + z) / namespace(z).where(stretch > 0, stretch, 0.0)


@fused
def _t_values(values: Array, errors: Array, estimate: Array, tolerance: Array) -> Array:
    xp = namespace(values)
    tied = (xp.abs(values - estimate) <= tolerance) | (values == estimate)
    return xp.where(tied, 0.0, xp.where(xp.isinf(values), values, (values - estimate) / errors))


@fused
def _bisected(reach: Array, limits: Array, sides: Array, step: float) -> tuple[Array, Array]:
    reach = reach + (4 - 8 * as_float(limits * sides >= 0)) * step
    return reach, sides * reach


@dataclass(frozen=True)
class BootstrapSample:
    """Each method gives one kind of interval's `Limits` (Efron and Tibshirani 1993)."""

    values: Array
    estimate: Array
    moments: Moments
    backend: Backend

    def percentile(self, values: Array = None) -> Limits:
        """Linear quantiles. NaN sorts last, and is left out."""
        xp = self.backend.xp
        ordered = xp.sort(self.values if values is None else values, axis=-1)
        return lambda z: _quantiles(z, ordered, self.moments.defined, self.backend)

    def basic(self) -> Limits:
        xp, estimate, percentile = self.backend.xp, self.estimate, self.percentile()
        return lambda z: xp.where(xp.isinf(estimate), estimate, 2 * estimate - percentile(-z))

    def normal(self) -> Limits:
        return lambda z: self.estimate + z * self.moments.error

    def bca(self, tolerance: Array, acceleration: Array) -> Limits:
        observed = self.values, self.estimate, tolerance, self.moments.defined
        bias, percentile = median_bias(*observed, self.backend), self.percentile()
        return lambda z: percentile(bca_levels(z, bias, acceleration))

    def studentized(self, tolerance: Array, error: Array, errors: Array) -> Limits:
        """A resample with no spread has an infinite t, or 0 if it ties. `errors` is used up."""
        xp, estimate = self.backend.xp, self.estimate
        for stretch in stretches(errors):
            own = self.values[:, stretch], errors[:, stretch]
            errors[:, stretch] = _t_values(*own, estimate, tolerance)
        percentile = self.percentile(errors)

        def limits(z: Array) -> Array:
            t = percentile(-z)
            return xp.where(xp.isinf(t), -t, estimate - t * error)

        return limits

    def pvalue(self, limits: Limits, alternative: str) -> Array:
        """One less the confidence level at which the interval just holds 0."""
        xp, p = self.backend.xp, self.inverted(limits, alternative)
        # On a few tied values, only the quantiles themselves say where 0 lies.
        lumpy = average(as_float(self.values == self.estimate)) > 0.25
        return (
            xp.where(lumpy, xp.maximum(p, self.inverted(self.percentile(), alternative)), p)
            if xp.any(lumpy)
            else p
        )

    def inverted(self, limits: Limits, alternative: str) -> Array:
        """The same, of these limits alone."""
        xp, sides = self.backend.xp, self.backend.asarray([[-1.0, 1.0]])
        # Find how far out each limit must go to pass 0, by bisection.
        reach = z = self.backend.zeros((self.values.shape[0], 2), xp.float64)
        for step in range(30):
            reach, z = _bisected(reach, limits(z), sides, 0.5**step)
        tails = self.backend.normal_cdf(-reach)
        greater, less = tails[:, :1], tails[:, 1:]
        p = {"greater": greater, "less": less}.get(alternative, xp.minimum(greater, less))
        tested = 2 if alternative == "two-sided" else 1
        return xp.clip(tested * p, tested / (self.values.shape[-1] + 1), 1.0)


class Method(NamedTuple):
    label: str
    limits: Callable[..., Limits]
    # Whether `limits` takes a tolerance for ties, and then the acceleration...
    accelerated: bool = False
    # ...or then the standard errors of the data and of each resample.
    studentized: bool = False


METHODS = {
    "bca": Method("BCa", BootstrapSample.bca, accelerated=True),
    "percentile": Method("percentile", BootstrapSample.percentile),
    "basic": Method("basic", BootstrapSample.basic),
    "normal": Method("normal", BootstrapSample.normal),
    "studentized": Method("studentized", BootstrapSample.studentized, studentized=True),
}


def critical_value(confidence_level: float, alternative: str) -> float:
    return -NormalDist().inv_cdf((1 - confidence_level) / (2 if alternative == "two-sided" else 1))
