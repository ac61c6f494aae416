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
def _acceleration(each: Sequence[Array], noise: Array) -> Array:
    xp = namespace(noise)
    influence = xp.concat(list(each), axis=-1)
    reach = largest(xp.abs(influence))
    influence /= nonzero_or_one(reach)
    squares = influence * influence
    return xp.where(reach > noise, total(squares * influence) / (6 * total(squares) ** 1.5), 0.0)


def acceleration(parts: Sequence[JackknifeValues], noise: Array) -> Array:
    """BCa's a = ΣU³ / 6(ΣU²)^1.5 of the influence values (Efron 1987). It is 0 within `noise`."""
    return _acceleration([part.influence() for part in parts], noise)
