"""Functions of means. One set of sums gives their resamples, jackknife and standard errors."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    fused,
    largest,
    namespace,
    running_total,
    total,
    widened,
)
from reshuffle._backends import Segments
from reshuffle._plans import Resampler
from reshuffle._statistics.estimators.advice import (
    Advice,
    Events,
    Pole,
    Rate,
    Rates,
    Skew,
    is_binary,
)
from reshuffle._statistics.estimators.contrast import paired_rates
from reshuffle._statistics.estimators.delta import SmoothFunction
from reshuffle._statistics.estimators.formula import BoundFormula, Formula
from reshuffle._statistics.estimators.jackknife import skewness
from reshuffle._statistics.estimators.pivots import quickly_studentized, studentized_spread
from reshuffle._statistics.estimators.poles import pole_of
from reshuffle._statistics.estimators.protocol import (
    Estimator,
    Given,
    Part,
    Studentized,
    from_zero,
    origin_gap,
)
from reshuffle._statistics.estimators.rates import Amounts, as_spread, binary, events_of, rates_of
from reshuffle._statistics.estimators.studentized import studentized, studentized_blocks
from reshuffle._statistics.rounding import about_pivot

# Past this many units, for a mean and for a ratio, studentizing would take over twice BCa's time,
# and cover little better than BCa at t's levels.
MOST_STUDENTIZED_UNITS = 2000, 200
# With few clusters, the skew of this many evenly spaced rows bounds the clusters' own.
FEW_CLUSTERS, ROWS_FOR_SKEW = 100, 2**13


@fused
def _mean_without_each(term: Array) -> Array:
    """The mean of the others. Subtracting an outlier from the total would leave only noise."""
    xp = namespace(term)
    before = running_total(term[:, :-1], from_zero=True)
    after = running_total(xp.flip(term[:, 1:], axis=-1), from_zero=True)
    return (before + xp.flip(after, axis=-1)) / (term.shape[-1] - 1)


@fused
def _largest_and_rest(term: Array) -> tuple[Array, Array]:
    """Added apart, so that an outlier can be subtracted from its own sum exactly."""
    top = namespace(term).where(abs(term) == largest(abs(term)), term, 0.0)
    return top, term - top


@fused
def _mean_with_each_replaced(
    parts: Sequence[Array], within: Sequence[Array], sizes: Array
) -> Array:
    """By the mean of the rest of its stratum, where each part's sum is `within`."""
    top, rest = (
        total(x) - x + (own - x) / (sizes - 1) for x, own in zip(parts, within, strict=True)
    )
    return (top + rest) / top.shape[-1]


def _jackknife(form: SmoothFunction, strata: Segments | None = None) -> Array:
    n = form.terms[0].shape[-1]
    if strata is None:
        return form.combine(n - 1, *map(_mean_without_each, form.terms))
    sizes = strata.spread(strata.lengths)

    def replaced(term: Array) -> Array:
        parts = _largest_and_rest(term)
        return _mean_with_each_replaced(
            parts, [strata.spread(strata.sums(x)) for x in parts], sizes
        )

    return form.combine(n, *map(replaced, form.terms))


def _row_skewness(form: SmoothFunction) -> Array:
    step = math.ceil(form.terms[0].shape[-1] / ROWS_FOR_SKEW)
    return skewness(_jackknife(form._replace(terms=[x[:, ::step] for x in form.terms])))


def _jackknife_of_total(
    form: SmoothFunction, rows: SmoothFunction, blocks: Segments | None
) -> Array:
    """Its size stays fixed, as in a resample. A sum of one unit fewer would look biased."""
    n = form.terms[0].shape[-1]
    if blocks is None:
        return form.combine(n, *map(_mean_without_each, form.terms))
    *means, size = map(_mean_without_each, rows.over(blocks).terms)
    return rows.combine(n, *(mean / size for mean in means))


class Share(NamedTuple):
    """A share of hits among the rows that count, where a hit is `worth` as many misses."""

    # From the columns, those hits and those rows, as zeros and ones.
    counting: Callable[..., tuple[Array, Array]]
    worth: int = 1

    def of_plain(self, share: Array) -> Array:
        """From the plain share. F1 is 2J / (1 + J) of Jaccard's index."""
        return self.worth * share / (1 + (self.worth - 1) * share)


class Kind(NamedTuple):
    """What is known of a function of means, for its default interval."""

    # Whether it is a mean or a total, which of zeros and ones is a rate.
    linear: bool = False
    # Whether it is quick to studentize; the term that it divides by; and whether it is a variance,
    # or the root of one.
    pivots: bool = False
    divisor: int | None = None
    is_spread: bool = False
    is_root: bool = False
    # From the columns, the features on which it can't be negative; and whether to take their logs.
    positive: Callable[..., Array] | None = None
    logged: bool = False
    range: tuple[float, float] = Formula.range
    share: Share | None = None


UNKNOWN = Kind()


class Means(Formula):
    """A function of means. `from_means` makes one."""

    def __init__(
        self, label: str, form: Callable[..., SmoothFunction], columns: int = 1,
        *, is_total: bool = False, kind: Kind = UNKNOWN,
    ) -> None:  # fmt: skip
        self.label, self._form, self.columns, self.is_total = label, form, columns, is_total
        self.kind, self.range = kind, kind.range

    def rates(self, bound: BoundFormula) -> Rates | None:
        if share := self.kind.share:
            return self._rates_of_share(share, bound)
        if not self.kind.is_spread:
            return rates_of(amounts) if (amounts := self._amounts(bound)) else None
        if binary(bound.part.columns[0]) is None:
            return None
        mean, power = self._alike(MEAN), 0.5 if self.kind.is_root else 1.0
        return as_spread(mean.rates(mean.prepare(bound.part)), bound.estimate, power)

    def _rates_of_share(self, share: Share, bound: BoundFormula) -> Rates | None:
        (labels, predictions, *weights), resampler = bound.part
        (hits, counted), units = share.counting(labels, predictions), resampler.units
        if weights or units.strata or units.clusters or units.blocks:
            ratio = self._alike(RATIO_OF_MEANS)
            rates = ratio.rates(ratio.prepare(Part([hits, counted, *weights], resampler)))
            assert rates
            (rate,) = rates.sides
        else:
            rows = total(counted)
            rate = Rate(total(hits) / rows, rows, rows, in_units=False)
        return Rates(always(bound.estimate), [rate._replace(link=share.of_plain, poisson=True)])

    def _alike(self, other: "Means") -> "Means":
        """Another statistic, with any weights that this has."""
        return other

    def _amounts(self, bound: BoundFormula) -> Amounts | None:
        at = self.kind.divisor
        if self.kind.share or (at is None and not self.kind.linear):
            return None
        divisor = None if at is None else bound.part.columns[at]
        return Amounts(bound, self._weights(bound), divisor, self.is_total)

    def hides_variation(self, columns: Sequence[Array]) -> Array:
        return not self.kind.pivots and reduce(or_, map(is_binary, columns))

    def _skew(self, rows: SmoothFunction, clusters: Segments | None) -> Skew:
        # The skew of a total's clusters is real, even if it comes from their sizes.
        few = clusters is not None and clusters.count <= FEW_CLUSTERS and not self.is_total
        return Skew(self.kind.is_spread, partial(_row_skewness, rows) if few else None)

    def _weights(self, bound: BoundFormula) -> Array | None:
        return None

    def _events(self, bound: BoundFormula) -> Events | None:
        return events_of(amounts) if (amounts := self._amounts(bound)) else None

    def _divisor(self, clusters: Segments | None) -> int | None:
        """Unequal clusters make a mean a ratio, of their totals to their sizes."""
        uneven = clusters is not None and clusters.sizes.min() < clusters.sizes.max()
        return (
            -1 if uneven and self.kind.divisor is None and not self.is_total else self.kind.divisor
        )

    def _poles(self, bound: BoundFormula) -> list[Pole]:
        (columns, resampler), at = bound.part, self.kind.divisor
        if at is None or self.kind.share:
            return []
        if not resampler.backend.xp.any(signed := ~_none_negative(columns[at])):
            return []
        weights = [] if (own := self._weights(bound)) is None else [own]
        top, mean = (
            self._alike(MEAN).prepare(Part([x, *weights], resampler))
            for x in (columns[0], columns[at])
        )
        divisor, serial = from_zero(mean.origin, mean.estimate), bool(resampler.units.blocks)
        parts = top.jackknife(exact=False), mean.jackknife(exact=False)
        return [pole_of(*parts, bound.estimate, divisor, signed, serial=serial)]

    def _pivot(self, form: SmoothFunction, resampler: Resampler) -> Studentized:
        kind, units = self.kind, resampler.units
        if kind.is_spread and not (units.strata or units.clusters):
            return studentized_spread(form, resampler, is_root=kind.is_root)
        divisor = self._divisor(units.clusters)
        return quickly_studentized(form, resampler, divisor, is_root=kind.is_root)

    def _advice(self, rows: SmoothFunction, bound: BoundFormula) -> Advice:
        (columns, resampler), kind = bound.part, self.kind
        units, features = resampler.units, bound.estimate.shape[0]
        most = MOST_STUDENTIZED_UNITS[self._divisor(units.clusters) is not None]
        positive = kind.positive
        return Advice(
            # A resample of blocks needs its rows for an error, at many times the cost of its sums.
            studentize=kind.pivots and not units.blocks and resampler.plan.n <= most,
            positive=(lambda: widened(positive(*columns), features)) if positive else None,
            floor=0.0 if kind.logged else None,
            rates=self.rates(bound),
            events=partial(self._events, bound),
            poles=self._poles(bound),
            skew=self._skew(rows, units.clusters) if kind.pivots and not units.blocks else None,
        )

    def form(self, *columns: Array) -> SmoothFunction:
        form = self._form(*columns)
        features = max(x.shape[0] for x in (*columns, *form.terms))
        return form._replace(terms=[widened(term, features) for term in form.terms])

    def formula(self, *columns: Array) -> Array:
        form, n = self.form(*columns), columns[0].shape[-1]
        return from_zero(form.origin, form.combine(n, *map(average, form.terms)))

    def prepare(self, part: Part) -> BoundFormula:
        of_rows, resampler, units = self.form(*part.columns), part.resampler, part.resampler.units
        form, n = of_rows.over(units.clusters), resampler.plan.n
        sums = resampler.sums(form.terms)
        replaced = partial(_jackknife_of_total, form, of_rows, units.blocks)
        return BoundFormula(
            advise=partial(self._advice, of_rows),
            quickly_studentize=partial(self._pivot, form, resampler),
            replace_unit=replaced if self.is_total and not units.strata else None,
            formula=self,
            part=part,
            origin=form.origin,
            estimate=form.combine(n, *map(average, form.terms)),
            values=lambda batch: form.combine(n, *(x[:, 0, :] / n for x in sums.read(batch))),
            cost=sums.cost,
            leave_one_out=lambda: _jackknife(of_rows),
            leave_unit_out=lambda: _jackknife(form.over(units.blocks), units.strata),
            studentize=partial(
                studentized_blocks if units.blocks else studentized, form, resampler
            ),
        )

    def accept(self, given: Given, axis: int, *, paired: bool) -> tuple[Estimator, Given]:
        """Paired samples' difference is one statistic, so that its error has their covariance."""
        super().accept(given, axis, paired=paired)
        return Difference(self) if paired and len(given) > self.columns else self, given

    def weighted(self, strata: Segments | None = None) -> "Means":
        """The same of weighted means, with the weights as a last column.

        With `strata`, a resample that holds more rows of one is not pulled toward its mean.
        """
        return _Weighted(self, strata)


class Difference(Means):
    """First minus second, of the last two paired columns. Both share any before those."""

    def __init__(self, each: Means) -> None:
        self._each, (least, most) = each, each.range
        kind = Kind(each.kind.linear, each.kind.linear, range=(least - most, most - least))
        form = partial(_difference, each)
        super().__init__(each.label, form, each.columns + 1, is_total=each.is_total, kind=kind)
        self.undefined = each.undefined

    def rates(self, bound: BoundFormula) -> Rates | None:
        (*shared, first, second), resampler = bound.part
        if not self._each.kind.share and any(binary(x) is None for x in (first, second)):
            return None
        each = [self._each.prepare(Part([*shared, x], resampler)) for x in (first, second)]
        return paired_rates([*map(self._each.rates, each)], each)

    def _events(self, bound: BoundFormula) -> Events | None:
        return None


class _Weighted(Means):
    def __init__(self, plain: Means, strata: Segments | None) -> None:
        kind, positive = plain.kind, plain.kind.positive
        unweighted = (lambda *columns: positive(*columns[:-1])) if positive else None
        kind = kind._replace(positive=unweighted)
        form, self._strata = partial(_weighted, plain, strata), strata
        super().__init__(plain.label, form, plain.columns + 1, kind=kind)

    def _weights(self, bound: BoundFormula) -> Array | None:
        return bound.part.columns[-1]

    def _alike(self, other: Means) -> Means:
        return other.weighted(self._strata)

    def _divisor(self, clusters: Segments | None) -> int | None:
        """The weights come last, before any clusters' sizes."""
        return (-2 if clusters else -1) if self.kind.divisor is None else self.kind.divisor


def _weighted(statistic: Means, strata: Segments | None, *columns: Array) -> SmoothFunction:
    form, weights = statistic.form(*columns[:-1]), columns[-1]
    terms = form.terms
    if strata:
        terms = [x - strata.means(x) + total(x * weights) / total(weights) for x in terms]

    def combine(n: Any, *means: Array) -> Array:
        return form.combine(n, *(mean / means[-1] for mean in means[:-1]))

    return SmoothFunction([*(term * weights for term in terms), weights], combine, form.origin)


def _difference(statistic: Means, *columns: Array) -> SmoothFunction:
    a, b = (statistic.form(*columns[:-2], x) for x in columns[-2:])

    def combine(n: Any, *means: Array) -> Array:
        return a.combine(n, *means[: len(a.terms)]) - b.combine(n, *means[len(a.terms) :])

    return SmoothFunction([*a.terms, *b.terms], combine, origin_gap(a.origin, b.origin))


def _mean(x: Array) -> SmoothFunction:
    values, pivot = about_pivot(x)
    return SmoothFunction([values], lambda n, mean: mean, pivot)


def _ratio(x: Array, y: Array) -> SmoothFunction:
    return SmoothFunction([as_float(x), as_float(y)], lambda n, top, bottom: top / bottom)


@fused
def _none_negative(*columns: Array) -> Array:
    flags = [largest(-as_float(x)) <= 0 for x in columns]
    return flags[0] & flags[-1]


def always(x: Array, *others: Array) -> Array:
    return x[:, :1] == x[:, :1]


LINEAR = Kind(linear=True, pivots=True, positive=_none_negative)
RATIO = Kind(pivots=True, divisor=1, positive=_none_negative, logged=True)


MEAN = Means("mean", _mean, kind=LINEAR)
RATIO_OF_MEANS = Means("ratio of means", _ratio, columns=2, kind=RATIO)
