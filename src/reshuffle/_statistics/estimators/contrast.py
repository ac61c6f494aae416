"""A difference between two sides, each a weighted mean of some cells."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_, or_

import numpy as np

from reshuffle._arrays import Array, fused, namespace, nonzero_or_one
from reshuffle._engine.loop import in_turn
from reshuffle._statistics.estimators.advice import Advice, Pole, Rate, Rates, Skew
from reshuffle._statistics.estimators.combined import Cell, Combined
from reshuffle._statistics.estimators.jackknife import influence_correlation
from reshuffle._statistics.estimators.poles import Lift
from reshuffle._statistics.estimators.protocol import (
    BoundEstimator,
    Studentized,
    from_zero,
    origin_gap,
)


@fused
def _length(parts: Sequence[Array], unit: Array) -> Array:
    """Many times quicker than `hypot`. The unit keeps the squares in range."""
    first, second = parts[0] / unit, parts[1] / unit
    return namespace(unit).sqrt(first * first + second * second) * unit


def paired_rates(
    each: Sequence[Rates | None], sharing: Sequence[BoundEstimator] | None
) -> Rates | None:
    """First minus second. `sharing` has their statistics if those are of the same units."""
    a, b = each
    if a is None or b is None:
        return None
    parts = [x.jackknife(exact=False)[0] for x in sharing or ()]
    correlation = influence_correlation(*parts) if parts else 0.0
    nested = (a, b) if a.sides[1:] else ()
    return Rates(a.where & b.where, [*a.sides, *b.sides], correlation, differences=nested)


def either_rare(each: Sequence[Rates], sharing: Sequence[BoundEstimator] | None) -> Rates | None:
    """The same, wherever either side has few events."""
    where = each[0].where | each[1].where
    return paired_rates([x._replace(where=where) for x in each], sharing)


def _skew(first: Skew | None, second: Skew | None) -> Skew | None:
    if not (first and second):
        return None
    if not ((a := first.of_rows) and (b := second.of_rows)):
        return first._replace(of_rows=None)
    return first._replace(of_rows=lambda: namespace(x := a()).maximum(x, b()))


def _rare(first: Advice, second: Advice) -> list[Rates | None]:
    """Both groups' amounts as rates of events of one size, the Σx² / Σx that keeps their variance.

    A group that happened to have no large event, or none at all, can't draw one in a resample.
    """
    if not (first.events and second.events and (a := first.events()) and (b := second.events())):
        return [None, None]
    xp, amount = namespace(a.total), a.total + b.total
    where, length = a.where & b.where & (a.few | b.few) & (amount > 0), xp.hypot(a.length, b.length)
    if not xp.any(where):
        return [None, None]
    size = xp.where(where, length / amount * length, 1.0)
    return [Rates(where & (x.share < 1), [x]) for x in (a.rate(size), b.rate(size))]


def _without_events(cells: Sequence[Cell], each: Sequence[Advice]) -> Rates | None:
    """Each side's strata as one rate, where a side has no event in any, so no resample has one."""
    found = [x.rates for x in each if x.rates and len(x.rates.sides) == 1]
    if len(found) < len(cells):
        return None

    def pooled(side: int) -> Rate:
        own = [(c.weight, x.sides[0]) for c, x in zip(cells, found, strict=True) if c.side == side]
        share, units = sum(w * x.share for w, x in own), 1 / sum(w * w / x.units for w, x in own)
        return own[0][1]._replace(share=share, rows=units, units=units, spread=None)

    a, b = pooled(0), pooled(1)
    return Rates(reduce(and_, (x.where for x in found)) & ((a.share == 0) | (b.share == 0)), [a, b])


def _contrast(base: Array | None, first: Array, second: Array) -> Array:
    """For a relative difference, `base` is what both sides are measured from."""
    return first - second if base is None else (first - second) / abs(base + second)


class Contrast(Combined):
    """For a `relative` difference, `baseline_pole` gets the features that may have either sign."""

    def __init__(
        self, cells: Sequence[Cell], *, relative: bool = False,
        baseline_pole: Callable[[Lift, Array | None], Pole | None] | None = None,
    ) -> None:  # fmt: skip
        self._baseline_pole = baseline_pole
        # Every cell is measured from the first one's origin, which cancels in the difference.
        origin, offsets = cells[0].bound.origin, [0.0, 0.0]
        self._base, self._relative = from_zero(origin, 0.0), relative
        for bound, side, _, weight in cells:
            gap = from_zero(origin_gap(bound.origin, origin), 0.0)
            offsets[side] = offsets[side] + weight * gap
        super().__init__(cells, offsets, partial(_contrast, self._base if relative else None))

    def sides(self) -> Array:
        """The two sides' own values, as (features, 2)."""
        return self._xp.concat([self._base + x for x in self._observed], axis=-1)

    def _scaled(self, sides: Sequence[Array], errors: Sequence[Array]) -> list[Array]:
        """Each cell's share of the standard error."""
        scales: list[Array] = [1.0, 1.0]
        if self._relative:
            top, bottom = self._base + sides[0], self._base + sides[1]
            scales = [1 / bottom, top / bottom / bottom]
        each = zip(self._cells, errors, strict=True)
        return [x * (cell.weight * scales[cell.side]) for cell, x in each]

    def _error(self, sides: Sequence[Array], errors: Sequence[Array]) -> Array:
        """It ignores any covariance between cells. Resamples and data agree in that."""
        return reduce(self._xp.hypot, self._scaled(sides, errors))

    @np.errstate(all="ignore")
    def _with_error(self, each: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        values, errors = zip(*each, strict=True)
        sides = self._totals(values)
        return self._function(*sides), self._error(sides, errors)

    def pivot(self) -> Studentized:
        each = [cell.bound.pivot() for cell in self._cells]
        error = self._error(self._observed, [x.error for x in each])
        unit = nonzero_or_one(error)

        def with_error(drawn: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
            values, errors = zip(*drawn, strict=True)
            sides = self._totals(values)
            return self._function(*sides), _length(self._scaled(sides, errors), unit)

        return Studentized(**vars(in_turn(each, with_error, self._kept_bytes)), error=error)

    def _poles_of_cells(self, each: Sequence[Advice]) -> Iterator[Pole]:
        """A cell's own error is at most the whole one, unless the cells share their units."""
        apart = len({x.stream for x in self._cells}) == len(self._cells)
        # A lift does not grow with its baseline.
        slopes = (1 / abs(self._base + self._observed[1]), math.nan) if self._relative else (1, -1)
        for cell, advice in zip(self._cells, each, strict=True):
            slope = cell.weight * slopes[cell.side] if apart else math.nan
            for x in advice.poles:
                correlation = -x.correlation if cell.side else x.correlation
                yield x._replace(error=x.error * abs(slope), correlation=correlation)

    def _poles(self, each: Sequence[Advice]) -> list[Pole]:
        poles = [*self._poles_of_cells(each)]
        if not (self._relative and self._baseline_pole and each[0].least < 0):
            return poles
        own = (x for cell, x in zip(self._cells, each, strict=True) if cell.side == 1)
        flags = [x.positive() for x in own if x.positive]
        signed = ~reduce(and_, flags) if flags else None
        pole = self._baseline_pole(
            Lift(self._cells, *(self._base + x for x in self._observed)), signed
        )
        return [*poles, pole] if pole else poles

    def _range(self, each: Sequence[Advice]) -> Advice:
        """Every cell has the same statistic, and so the same range."""
        least, most = each[0].least, each[0].most
        if not self._relative:
            return Advice(least=least - most, most=most - least, poles=self._poles(each))
        flags = [x.positive for x in each if x.positive]
        return Advice(
            least=-1.0 if least >= 0 else -math.inf,
            positive=(lambda: reduce(and_, (x() for x in flags))) if flags else None,
            floor=-1.0,
            poles=self._poles(each),
        )

    def advice(self) -> Advice:
        bounds, apart = [x.bound for x in self._cells], len({x.stream for x in self._cells}) > 1
        each = [x.advice() for x in bounds]
        if len(each) > 2:
            rare = _without_events(self._cells, each)
            return replace(self._range(each), rare=rare and rare._replace(relative=self._relative))
        (a, b), sharing = each, None if apart else bounds
        rates, rare = (paired_rates(x, sharing) for x in ([a.rates, b.rates], _rare(a, b)))
        if a.rare and b.rare:
            rare = either_rare([a.rare, b.rare], sharing)
        if self._relative:  # A difference may be negative, so its ratios have no score interval.
            rates, rare = (None if x and x.differences else x for x in (rates, rare))
        return replace(
            self._range(each),
            # Where the cells share their units, `_error` lacks their covariance.
            studentize=apart and a.studentize and b.studentize,
            rates=rates and rates._replace(relative=self._relative),
            rare=rare and rare._replace(relative=self._relative),
            skew=_skew(a.skew, b.skew),
        )

    def hides_variation(self) -> Array:
        return reduce(or_, (cell.bound.hides_variation() for cell in self._cells))
