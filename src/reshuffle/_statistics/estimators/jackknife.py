"""Bias, standard error and BCa's acceleration, from leave-one-out values."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    fused,
    largest,
    maybe_any,
    namespace,
    nonzero_or_one,
    norm,
    total,
)
from reshuffle._backends import Segments


@fused
def _shifted(values: Array) -> Array:
    """A unit without which the statistic is undefined gets the average."""
    xp = namespace(values)
    if maybe_any(~(finite := xp.isfinite(values))):
        typical = total(xp.where(finite, values, 0.0)) / total(as_float(finite))
        values = xp.where(finite, values, typical)
    return values - values[:, :1]  # So that a constant jackknife gives exact zeros.


@fused
def _scaled_deviations(shifted: Array, means: Array | None, factor: Array) -> Array:
    return (shifted - (average(shifted) if means is None else means)) * factor


def _centred(values: Array, strata: Segments | None, factor: Array) -> Array:
    shifted = _shifted(values)
    return _scaled_deviations(shifted, strata.means(shifted) if strata else None, factor)


class JackknifeValues(NamedTuple):
    """The statistic without each unit, when the rest of its stratum is weighted to replace it."""

    values: Array
    strata: Segments | None = None

    @staticmethod
    def of_unweighted(
        values: Array, estimate: Array, strata: Segments | None, bias: Array = 0.0
    ) -> "JackknifeValues":
        """From plain deletions, which also shift the mix of strata, and so can't show the bias."""
        if strata is None:
            return JackknifeValues(values)
        n, kept = values.shape[-1], JackknifeValues(values, strata).kept
        moves = _centred(values, strata, (n - 1) / n) / kept
        return JackknifeValues(estimate + moves + bias / (n - strata.count), strata)

    @property
    def kept(self) -> Array:
        """The share of each unit's stratum that is left without it."""
        return 1 - 1 / (
            self.strata.spread(self.strata.lengths) if self.strata else self.values.shape[-1]
        )

    def influence(self) -> Array:
        """Each unit's influence on the estimate: (n − 1) / n times the mean less its value."""
        return _centred(self.values, self.strata, -self.kept)


@fused
def _bias(values: Array, estimate: Array, kept: Array) -> Array:
    return total((values - estimate) * kept)


def bias(parts: Sequence[JackknifeValues], estimate: Array) -> Array:
    return reduce(add, (_bias(part.values, estimate, part.kept) for part in parts))


@fused
def _error(influence: Sequence[Array], kept: Sequence[Array]) -> Array:
    scaled = [x / share**0.5 for x, share in zip(influence, kept, strict=True)]
    return norm(namespace(influence[0]).concat(scaled, axis=-1))


def standard_error(parts: Sequence[JackknifeValues]) -> Array:
    return _error([part.influence() for part in parts], [part.kept for part in parts])


@fused
def acceleration_of(each: Sequence[Array], noise: Array) -> Array:
    """BCa's a = ΣU³ / 6(ΣU²)^1.5 of the influence values (Efron 1987). It is 0 within `noise`."""
    xp = namespace(noise)
    influence = xp.concat(list(each), axis=-1)
    reach = largest(xp.abs(influence))
    influence /= nonzero_or_one(reach)
    squares = influence * influence
    return xp.where(reach > noise, total(squares * influence) / (6 * total(squares) ** 1.5), 0.0)


@fused
def skewness(values: Array) -> Array:
    """Its size, for the statistic's values without each row."""
    u = _scaled_deviations(_shifted(values), None, 1.0)
    u = u / nonzero_or_one(norm(u))
    return abs(total(u * u * u)) * float(u.shape[-1]) ** 0.5


def influence_correlation(first: JackknifeValues, second: JackknifeValues) -> Array:
    """Of two statistics of the same units. It is 0 if either is constant."""
    a, b = first.influence(), second.influence()
    return total(a * b) / nonzero_or_one(norm(a) * norm(b))


class Spread(NamedTuple):
    """How well the jackknife knows the variance. Each array is (features, 1)."""

    # The standard error, and its ratio to the bootstrap's, which is too small.
    error: Array
    stretch: Array
    # Welch and Satterthwaite's degrees of freedom, over the samples and strata...
    of_units: Array
    # ...and the same, or fewer if a few units carry the variance.
    freedom: Array


@fused
def _serial_factor(u: Array) -> Array:
    """1 + 2ρ of neighbouring blocks, from 1 to 2: the covariance that their joins lose."""
    xp = namespace(u)
    factor = 1 + 2 * total(u[:, 1:] * u[:, :-1]) / nonzero_or_one(total(u * u))
    return xp.where(factor < 1, 1.0, xp.where(factor > 2, 2.0, factor))


@fused
def _part_sums(u: Array, unit: Array, kept: Array) -> tuple[Array, Array, Array]:
    """The variances, their sum, and the variance of that sum, Σv² − (Σv)² / n."""
    scaled = u / unit
    v = scaled * scaled / kept
    whole = total(v)
    return v, whole, total(v * v) - whole * whole / u.shape[-1]


@fused
def _spread(unit: Array, sums: Sequence[Array], units: float) -> Spread:
    xp, (variance, drawn, normal, observed) = namespace(unit), sums
    varies, square = variance > 0, variance * variance
    of_units = xp.where(varies, square / normal, units)
    stretch = xp.sqrt(xp.where(varies, variance / drawn, 1 + 1 / units))
    freedom = xp.where(varies, square / xp.maximum(normal, observed / 2), units)
    return Spread(unit * xp.sqrt(variance), stretch, of_units, freedom)


def spread(parts: Sequence[JackknifeValues], influence: Sequence[Array], *, serial: bool) -> Spread:
    """From each part's influence values. If `serial`, the units are blocks in time order."""
    unit = nonzero_or_one(reduce(namespace(influence[0]).maximum, map(norm, influence)))
    sums, units = [0.0] * 4, 0.0
    for part, u in zip(parts, influence, strict=True):
        (each, variance, observed), n = _part_sums(u, unit, part.kept), u.shape[-1]
        if part.strata:  # Its resamples omit a unit, and so have the whole variance.
            drawn, degrees = variance, float(n - part.strata.count)
            normal = total(part.strata.sums(each) ** 2 / nonzero_or_one(part.strata.lengths - 1))
        else:
            # The covariance of neighbouring blocks is estimated too, which costs half of them.
            drawn, degrees = variance * part.kept, max((n - 1) / (2 if serial else 1), 1.0)
            variance = variance * _serial_factor(u / unit) if serial else variance
            normal = variance * variance / degrees
        sums = [x + y for x, y in zip(sums, (variance, drawn, normal, observed), strict=True)]
        units += degrees
    return _spread(unit, sums, max(units, 1.0))
