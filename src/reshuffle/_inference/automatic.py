"""The intervals that method="auto" chooses among."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import sub

import numpy as np

from reshuffle._arrays import Array, as_float, average, fused, maybe_any, namespace, sign, stretches
from reshuffle._backends import Backend
from reshuffle._design import Design
from reshuffle._inference.intervals import BootstrapSample, Limits, bca_levels, median_bias
from reshuffle._statistics.estimators.advice import Order, Rate, Rates
from reshuffle._statistics.estimators.jackknife import Spread

# A resample's standard error counts as at least the data's over this. Without a floor, those of
# tied or tiny samples that have no spread would make the limits infinite.
MOST_SHRINKAGE = 5.0
# With fewer degrees of freedom, t's levels lie past the last resample.
FEW_DEGREES = 6.0


@fused
def student(z: Array, freedom: Array) -> Array:
    """Student's t at the level Φ(z), by inverting Wallace's (1959) approximation.

    At 95% it is too large by 4% for 2 degrees of freedom, and by under 1% from 4.
    """
    xp, scaled = namespace(z), z * (8 * freedom + 3) / (8 * freedom + 1)
    return sign(z) * xp.sqrt(freedom * xp.expm1(scaled * scaled / freedom))


@fused
def outer(z: Array, limit: Array, other: Array, applies: Array) -> Array:
    """The limit, or where it `applies` the other one, if that is further out."""
    return namespace(z).where(applies & ((other - limit) * z > 0), other, limit)


def expanded(
    sample: BootstrapSample, tolerance: Array, acceleration: Array,
    spread: Spread, *, uneven: bool,
) -> Limits:  # fmt: skip
    """BCa, with z replaced by √(n / (n − 1)) · t (Hesterberg 2015, arXiv:1411.5279).

    With few or `uneven` units, it also holds the estimate ± t standard errors.
    """
    error, stretch, of_units, freedom = spread
    observed = sample.values, sample.estimate, tolerance, sample.moments.defined
    bias, percentile = median_bias(*observed, sample.backend), sample.percentile()
    # On a few tied values, the bias and the acceleration mean little.
    lumpy, few = average(as_float(sample.values == sample.estimate)) > 0.25, of_units < FEW_DEGREES
    xp = sample.backend.xp
    # The jackknife sees how much rests on a large cluster (CR3), which resamples understate.
    error = xp.maximum(error if uneven else 0 * error, stretch * sample.moments.error)
    few = few | uneven
    any_lumpy, any_few = bool(xp.any(lumpy)), bool(xp.any(few))

    def limits(z: Array) -> Array:
        t = stretch * student(z, freedom)
        limit = percentile(bca_levels(t, bias, acceleration))
        if any_lumpy:
            limit = outer(z, limit, percentile(t), lumpy)
        if any_few:
            reach = student(z, of_units) * error
            limit = outer(z, limit, sample.estimate + reach, few)
        return limit

    return limits


@fused
def _t_values(values: Array, errors: Array, estimate: Array, least: Array) -> Array:
    return (values - estimate) / namespace(values).where(errors > least, errors, least)


@fused
def _log_t_values(
    values: Array, errors: Array, estimate: Array, least: Array, zero: Array
) -> Array:
    """A resample at 0 has no logarithm, and gets the t `zero`."""
    xp = namespace(values)
    ratio = values / estimate
    errors = errors / ratio
    t = xp.log2(ratio) * (math.log(2) * estimate) / xp.where(errors > least, errors, least)
    return xp.where(values <= 0, zero, t) if maybe_any(values <= 0) else t


def studentized(
    sample: BootstrapSample, error: Array, errors: Array, shrinkage: float,
    positive: Array | None, floor: float,
) -> Limits:  # fmt: skip
    """The bootstrap t, of log(value − floor) where `positive`. `errors` is used up."""
    xp, estimate, values = sample.backend.xp, sample.estimate, sample.values
    least, height = xp.where(error > 0, error, 1.0) / shrinkage, estimate - floor
    logged = None if positive is None else positive & (height > 0)
    zero = -math.log1p(shrinkage) * height / error  # It gives the limit that its plain t would.
    every = logged is not None and bool(xp.all(logged))
    for at in stretches(errors):
        t = None if every else _t_values(values[:, at], errors[:, at], estimate, least)
        if logged is not None:
            of_logs = _log_t_values(values[:, at] - floor, errors[:, at], height, least, zero)
            t = of_logs if every else xp.where(logged, of_logs, t)
        errors[:, at] = t
    percentile = sample.percentile(errors)

    def limits(z: Array) -> Array:
        step = percentile(-z) * error
        if logged is None:
            return estimate - step
        return xp.where(logged, floor + height * xp.exp(-step / height), estimate - step)

    return limits


def has_large_cluster(design: Design) -> bool:
    """Whether a cluster holds over a twentieth of its group, and is over twice the average."""
    if design.clusters is None:
        return False
    each = (np.bincount(design.clusters[design.groups == at]) for at in range(len(design.sizes)))
    return any(x.max() * min(np.count_nonzero(x) / 2, 20) > x.sum() for x in each)


def _effective_rows(rate: Rate) -> Array:
    """The independent rows whose share would vary as much (Korn and Graubard 1998)."""
    if rate.spread is None:
        return rate.rows
    xp, rows = namespace(rate.share), rate.rows
    binomial, observed = rate.share * (1 - rate.share) * rows, rate.spread[0] * rows * rows
    if not rate.in_units:
        # Two more events keep strata that happen to be pure from claiming no variance.
        return rows * (binomial + 2) / (observed + 2)
    # With no events, nothing shows how alike a cluster's rows are, so it counts as one.
    return xp.where(binomial > 0, rows * binomial / xp.maximum(observed, binomial), rate.units)


def _wilson(rate: Rate, exact_past: float | None = None) -> Limits:
    """Beyond a score of `exact_past`, it also holds Clopper and Pearson's."""
    p, n = rate.share, _effective_rows(rate)

    def limits(z: Array) -> Array:
        t = z if rate.spread is None else student(z, rate.spread[1])
        limit = _score_limit(t, p, n)
        if rate.poisson:
            limit = _with_poisson_limit(t, p, n, limit)
        if exact_past is not None:
            limit = outer(z, limit, _exact_limit(t, p, n), abs(z) > exact_past)
        return rate.statistic(limit)

    return limits


@fused
def _score_limit(z: Array, p: Array, n: Array) -> Array:
    """The root of (p − limit)² = z² · limit · (1 − limit) / n on z's side (Wilson 1927)."""
    xp = namespace(z)
    k = xp.where(abs(z) > 1e6, 1e12, z * z) / n
    limit = (p + k / 2 + sign(z) * xp.sqrt(k * (p * (1 - p) + k / 4))) / (1 + k)
    return xp.where(((p == 0) & (z < 0)) | ((p == 1) & (z > 0)), p, limit)


@fused
def _with_poisson_limit(z: Array, p: Array, n: Array, limit: Array) -> Array:
    """Wilson's is too near for a count of one to three (Brown, Cai and DasGupta 2001).

    Theirs is near the quantile of a gamma of shape count + 0.2, in Wilson and Hilferty's form.
    """
    xp = namespace(z)
    count = xp.where(z > 0, 1 - p, p) * n
    root = 1 - 1 / (9 * (count + 0.2)) - abs(z) / (3 * xp.sqrt(count + 0.2))
    share = (count + 0.2) * xp.where(root > 0, root * root * root, 0.0) / n
    own = xp.where(z > 0, 1 - share, share)
    return xp.where((count < 3.5) & ((own - limit) * z > 0), own, limit)


@fused
def _exact_limit(z: Array, p: Array, n: Array) -> Array:
    """Clopper and Pearson's is a beta quantile, here from Paulson's (1942) cube root of F."""
    xp = namespace(z)
    count = xp.where(z > 0, 1 - p, p) * n
    others = n - count + 1
    a, b = 1 / (9 * count), 1 / (9 * others)
    gap = (1 - a) * (1 - a) - z * z * a
    root = gap / ((1 - a) * (1 - b) + abs(z) * xp.sqrt(abs(a * (1 - b) * (1 - b) + b * gap)))
    odds = xp.where((gap > 0) & (a < 1), root * root * root * count / others, 0.0)
    return xp.where(z > 0, 1 / (1 + odds), odds / (1 + odds))


def _of_differences(rates: Rates) -> Limits:
    """Newcombe's combination again, of two intervals that came from it."""
    (first, second), r = map(score, rates.differences), rates.correlation
    p, q = (sub(*(x.statistic(x.share) for x in own.sides)) for own in rates.differences)

    def limits(z: Array) -> Array:
        a, b = first(z) - p, q - second(-z)
        return p - q + sign(z) * abs(a * a + b * b - 2 * r * a * b) ** 0.5

    return limits


def _ratio_limit(
    z: Array, shares: Sequence[Array], each: Sequence[Limits], r: Array,
    scale: Callable[[Array], Array],
) -> Array:  # fmt: skip
    """Two rates' limits, combined as logarithms (Donner and Zou 2012).

    An empty cell has no logarithm, so its rate is centred on its own limit at z / 3, which at 95%
    is about half an event.
    """
    xp, centres, ends = namespace(z), [], []
    for share, limits, side in zip(shares, each, (z, -z), strict=True):
        own, near, far = (xp.log(scale(x)) for x in (share, limits(side / 3), limits(side)))
        centres.append(xp.where(xp.isinf(own), near, own))
        ends.append(far)
    a, b, widest = ends[0] - centres[0], centres[1] - ends[1], ends[0] - ends[1]
    limit = centres[0] - centres[1] + sign(z) * xp.sqrt(abs(a * a + b * b - 2 * r * a * b))
    return xp.exp(xp.where(xp.isinf(widest), widest, limit))


def score(rates: Rates, exact_past: float | None = None) -> Limits:
    """Wilson's limits, combined for a difference (Newcombe 1998) or ratio (Donner and Zou 2012)."""
    if rates.differences:
        return _of_differences(rates)
    if len(rates.sides) == 1:
        return _wilson(rates.sides[0], exact_past)
    each = [_wilson(x._replace(poisson=False)) for x in rates.sides]
    xp, r = namespace(rates.where), rates.correlation
    p, q = (x.statistic(x.share) for x in rates.sides)
    # Newcombe's continuity correction, without which columns that agree would give a point.
    one, two = (x.share * (1 - x.share) * _effective_rows(x) for x in rates.sides)
    slack = 0.5 / xp.sqrt(one * two)
    r = xp.where(slack < r, r - slack, xp.minimum(r + xp.zeros_like(slack), xp.zeros_like(slack)))

    def limits(z: Array) -> Array:
        if rates.ratio_of:
            return _ratio_limit(z, (p, q), each, r, rates.ratio_of)
        a, b = each[0](z) - p, q - each[1](-z)
        if not rates.relative:
            return p - q + sign(z) * xp.sqrt(abs(a * a + b * b - 2 * r * a * b))
        # The roots R of (p − Rq)² = a² + R²b² − 2Rrab, each in a form that does not cancel.
        first, middle, last = p * p - a * a, p * q - r * a * b, q * q - b * b
        far = middle + xp.sqrt(abs(middle * middle - first * last))
        return xp.where(z > 0, far / last, xp.where(p > 0, first / far, 0.0)) - 1

    return limits


def _rank(n: int, q: float, tail: float) -> int:
    """The largest r for which the r-th smallest value exceeds the quantile with chance ≤ `tail`."""
    from scipy.special import betaincc

    return bisect_right(range(1, n + 1), tail, key=lambda r: betaincc(r, n - r + 1, q))


def order_statistics(order: Order, tail: float) -> Array:
    """Limits that hold for any distribution. A sample too short for one gives infinity."""
    ordered, q, _ = order
    xp, n = namespace(ordered), ordered.shape[-1]
    below, above = _rank(n, q, tail), _rank(n, 1 - q, tail)
    none = xp.full_like(ordered[:, :1], math.inf)
    low = ordered[:, below - 1 : below] if below else -none
    return xp.concat([low, ordered[:, n - above : n - above + 1] if above else none], axis=-1)


def ranked(order: Order, backend: Backend, z: Array) -> Array:
    """The same limits, at the levels Φ(z) of one row of z."""
    (ordered, q, _), xp, scores = order, backend.xp, backend.to_host(z)[0].tolist()
    n, tails = ordered.shape[-1], [math.erfc(abs(x) / math.sqrt(2)) / 2 for x in scores]
    each = zip(scores, tails, strict=True)
    ranks = [
        _rank(n, q, p) if math.copysign(1, x) < 0 else n + 1 - _rank(n, 1 - q, p) for x, p in each
    ]
    none = xp.full_like(ordered[:, :1], math.inf)
    return xp.take(xp.concat([-none, ordered, none], axis=-1), backend.asarray(ranks), axis=-1)
