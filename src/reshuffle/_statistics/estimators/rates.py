"""Means of zeros and ones, whose default is a score interval."""

from functools import partial

from reshuffle._arrays import (
    Array,
    as_float,
    count,
    fused,
    maybe_any,
    namespace,
    norm,
    total,
    widened,
)
from reshuffle._statistics.estimators.advice import Events, Rate, Rates
from reshuffle._statistics.estimators.formula import BoundFormula
from reshuffle._statistics.estimators.jackknife import spread

# With fewer, a group's own events say too little of how large its mean might be.
FEW_EVENTS = 20


@fused
def is_binary(x: Array) -> Array:
    x = as_float(x)
    return namespace(x).all((x == 0) | (x == 1), axis=-1, keepdims=True)


def binary(x: Array) -> Array | None:
    """Which features hold only zeros and ones, unless none does."""
    if maybe_any(is_binary(x[:, : min(8, x.shape[-1])])) and namespace(x).any(
        where := is_binary(x)
    ):
        return where
    return None


@fused
def _effective_count(weights: Array) -> Array:
    return total(weights) ** 2 / total(weights * weights)


def _rate(bound: BoundFormula, weights: Array | None, is_total: bool, size: Array) -> Rate:
    """The first column as a rate of events, each of this size."""
    (x, *_), resampler = bound.part
    xp, units, n = resampler.backend.xp, resampler.units, x.shape[-1]
    weights = resampler.backend.ones((1, n), xp.float64) if weights is None else weights
    whole, rows = units.clusters or units.blocks, _effective_count(weights)
    effective = _effective_count(whole.sums(weights)) if whole else rows
    factor, known = size * (n if is_total else 1), None
    if whole or units.strata:
        (part,) = bound.jackknife(exact=True)
        found = spread([part], [part.influence()], serial=bool(units.blocks))
        known = (found.error / factor) ** 2, found.freedom if whole else found.of_units
    return Rate(_share(x, weights, size), rows, effective, bool(whole), known, factor)


@fused
def _share(x: Array, weights: Array, size: Array) -> Array:
    """Counting both kinds makes it exactly 0 or 1 where one is absent."""
    x = as_float(x) / size
    ones, zeros = total(x * weights), total((1 - x) * weights)
    return ones / (ones + zeros)


def rates_of(bound: BoundFormula, weights: Array | None, *, is_total: bool) -> Rates | None:
    """For a mean or a total of the first column."""
    (x, *_), resampler = bound.part
    # A total of clusters is no fixed multiple of a rate.
    if (is_total and resampler.units.clusters) or (where := binary(x)) is None:
        return None
    return Rates(widened(where, bound.estimate.shape[0]), [_rate(bound, weights, is_total, 1.0)])


@fused
def _sparse(x: Array) -> tuple[Array, Array]:
    x = as_float(x)
    events = count(x > 0)
    return (count(x < 0) == 0) & (2 * events <= x.shape[-1]), events < FEW_EVENTS


def events_of(bound: BoundFormula, weights: Array | None, *, is_total: bool) -> Events | None:
    """For the same, unless no feature is mostly 0 and otherwise positive."""
    (x, *_), resampler = bound.part
    where, few = _sparse(x)
    if (is_total and resampler.units.clusters) or not namespace(x).any(where):
        return None
    rate = partial(_rate, bound, weights, is_total)
    return Events(where, few, total(as_float(x)), norm(as_float(x)), rate)
