"""Bias, standard error and BCa's acceleration, from leave-one-out values."""

from collections.abc import Sequence
from typing import NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    largest,
    namespace,
    nonzero_or_one,
    norm,
    total,
)
from reshuffle._backends.segments import Segments


def _centred(values: Array, strata: Segments | None) -> Array:
    """A unit without which the statistic is undefined gets the average."""
    xp = namespace(values)
    if not xp.all(finite := xp.isfinite(values)):
        typical = total(xp.where(finite, values, 0.0)) / total(as_float(finite))
        values = xp.where(finite, values, typical)
    shifted = values - values[:, :1]  # So that a constant jackknife gives exact zeros.
    return shifted - (strata.means(shifted) if strata else average(shifted))


class Deleted(NamedTuple):
    """The statistic without each unit, when the rest of its stratum is weighted to replace it."""

    values: Array
    strata: Segments | None = None

    @staticmethod
    def of_unweighted(
        values: Array, estimate: Array, strata: Segments | None, bias: Array = 0.0
    ) -> "Deleted":
        """From plain deletions, which also shift the mix of strata, and so can't show the bias."""
        if strata is None:
            return Deleted(values)
        n, kept = values.shape[-1], Deleted(values, strata).kept
        moves = _centred(values, strata) * ((n - 1) / n) / kept
        return Deleted(estimate + moves + bias / (n - strata.count), strata)

    @property
    def kept(self) -> Array:
        """The share of each unit's stratum that is left without it."""
        return 1 - 1 / (
            self.strata.spread(self.strata.lengths) if self.strata else self.values.shape[-1]
        )

    def influence(self) -> Array:
        """Each unit's pull on the estimate."""
        return _centred(self.values, self.strata) * -self.kept


def bias(parts: Sequence[Deleted], estimate: Array) -> Array:
    return sum(total((part.values - estimate) * part.kept) for part in parts)


def standard_error(parts: Sequence[Deleted]) -> Array:
    xp = namespace(parts[0].values)
    return norm(xp.concat([part.influence() / part.kept**0.5 for part in parts], axis=-1))


def acceleration(parts: Sequence[Deleted], noise: Array) -> Array:
    """BCa's a. It is 0 if the values differ only by `noise`."""
    xp = namespace(parts[0].values)
    pulls = xp.concat([part.influence() for part in parts], axis=-1)
    reach = largest(xp.abs(pulls))
    pulls /= nonzero_or_one(reach)
    squares = pulls * pulls
    return xp.where(reach > noise, total(squares * pulls) / (6 * total(squares) ** 1.5), 0.0)
