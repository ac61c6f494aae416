"""The area under the ROC curve, from counts, with each model's scores sorted once."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import or_, sub

import numpy as np

from reshuffle._arrays import (
    Array,
    Integers,
    as_float,
    differs,
    dot,
    fused,
    namespace,
    pick,
    pooled,
    running_total,
    total,
    widened,
)
from reshuffle._backends import Backend, Cost
from reshuffle._design import Design
from reshuffle._design.codes import compact
from reshuffle._engine.loop import Batch
from reshuffle._errors import DesignError
from reshuffle._inputs.convert import check_same_index, shape_of
from reshuffle._inputs.labels import coded
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Units
from reshuffle._statistics.estimators.advice import Advice, Rate, Rates
from reshuffle._statistics.estimators.contrast import either_rare
from reshuffle._statistics.estimators.formula import BoundFormula, Formula
from reshuffle._statistics.estimators.protocol import Estimator, Given, Part, Studentized
from reshuffle._statistics.estimators.rates import effective_count
from reshuffle._statistics.ranks import midranks, sort_order, tie_runs

# With fewer of its effective trials out of order, resamples understate an AUC's error.
FEW_DISCORDANT = 2


@fused
def _area(ranks: Array, positive: Array) -> Array:
    positive, n = as_float(positive), ranks.shape[-1]
    count = total(positive)
    return (total(ranks * positive) - count * (count + 1) / 2) / (count * (n - count))


def area(positive: Array, scores: Array) -> Array:
    """Mann and Whitney's U over n₁n₀, for (k, n) arrays. It is NaN without both classes."""
    return _area(midranks(scores), positive)


@fused
def among_references(
    order: Array, ends: Sequence[Array], is_reference: Array, own: Array
) -> list[Array]:
    """From positions among all the sorted rows, to positions among the references alone.

    It adds a last case above every reference, whose signed total is their whole weight.
    """
    xp, before = (
        namespace(order),
        running_total(as_float(pick(is_reference, order)), from_zero=True),
    )
    each = (xp.concat([pick(before, pick(x, own)), before[:, -1:]], axis=-1) for x in ends)
    return [xp.astype(x, xp.int32) for x in each]


@fused
def _wins(own: Array, signed: Sequence[Array]) -> Array:
    """The weighted share of pairs won, with ties as half; or one model's less the other's."""
    own, references = as_float(own), signed[0][..., -1:]
    size = total(own)
    return (
        reduce(sub, ((dot(own, x[..., :-1]) + size * references) / 2 / references for x in signed))
        / size
    )


def _placements(signed: Sequence[Array], side: int) -> Array:
    """DeLong's placement values, whose mean is the statistic."""
    references = signed[0][..., -1:]
    shares = ((x[..., :-1] + references) / (2 * references) for x in signed)
    return reduce(sub, (1 - x if side else x for x in shares))


@fused
def _error(classes: Sequence[Array], signed: Sequence[Sequence[Array]]) -> Array:
    """DeLong, DeLong and Clarke-Pearson's (1988) standard error."""
    xp, variance = namespace(classes[0]), 0.0
    for side in (0, 1):
        weights, placements = as_float(classes[side]), _placements(signed[side], side)
        size = total(weights)
        deviations = placements - dot(weights, placements) / size
        variance = variance + dot(weights * deviations, deviations) / (size * (size - 1))
    return xp.sqrt(xp.where(variance > 1e-28, variance, 0.0))


@fused
def _without_each(signed: Sequence[Sequence[Array]]) -> Array:
    each = [_placements(signed[side], side) for side in (0, 1)]
    by_class = [(total(x) - x) / float(x.shape[-1] - 1) for x in each]
    return namespace(each[0]).concat(by_class, axis=-1)


@fused
def _trials(m: Array, n: Array) -> Array:
    """The rows whose share varies as the AUC of m + n cases does (Newcombe 2006, method 5).

    Its variance is θ(1 − θ)(1 + c·((m + n) / 2 − 1)) / mn, where c is from ½ to the ⅔ taken here.
    """
    return m * n / (1 + (m + n - 2) / 3)


@fused
def _few_discordant(area: Array, rows: Array, units: Array) -> tuple[Array, Array]:
    variance = area * (1 - area)
    return variance * rows < FEW_DISCORDANT, namespace(area).where(variance > 0, rows, units)


def nearly_perfect(
    area: Array, trials: Sequence[Array], link: Callable[[Array], Array] | None = None
) -> Rates:
    """The AUC as a rate, of its rows' trials or, at 0 or 1, of its clusters' or blocks'."""
    where, rows = _few_discordant(area, *trials)
    return Rates(where, [Rate(area, rows, trials[1], in_units=False, link=link)])


def class_sizes(flags: Array, units: Units) -> tuple[Array, Array]:
    """The rows that are flagged, and the effective number of units that hold them."""
    whole = units.clusters or units.blocks
    return total(flags), effective_count(whole.sums(flags)) if whole else total(flags)


def _trials_of(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    return [*map(_trials, first, second)]


class _Cases:
    """One model's scores, or two models' to subtract. Side 0 is the positive class.

    `counts` are (resamples, n).
    """

    def __init__(self, positive: Array, models: Sequence[Array], backend: Backend) -> None:
        xp, self._backend = backend.xp, backend
        features, flags = max(x.shape[0] for x in models), (positive, ~positive)
        self._rows = [backend.as_indices(xp.nonzero(x[0, :])[0][None, :]) for x in flags]
        if min(rows.shape[1] for rows in self._rows) < 2:
            raise DesignError("The AUC needs at least two cases of each class.")
        # For each side and model, what `signed_totals` takes.
        self._places: list[list[list[Array]]] = [[], []]
        for scores in (widened(x, features) for x in models):
            order = sort_order(scores)
            first, last = tie_runs(scores, order)
            for side, (own, references) in enumerate((self._rows, self._rows[::-1])):
                ends = among_references(order, (first, last + 1), flags[1 - side], own)
                self._places[side].append(
                    [pick(references, sort_order(pick(scores, references))), *ends]
                )

    def _own(self, counts: Array, side: int) -> Array:
        return self._backend.take(counts, self._rows[side])[None, :, 0, :]

    def _signed(self, counts: Array, side: int) -> list[Array]:
        return [self._backend.signed_totals(counts[None, ...], *x) for x in self._places[side]]

    def value(self, counts: Array) -> Array:
        return _wins(self._own(counts, 0), self._signed(counts, 0))[..., 0]

    def areas(self, counts: Array) -> list[Array]:
        """Each model's own."""
        return [_wins(self._own(counts, 0), [x])[..., 0] for x in self._signed(counts, 0)]

    def value_and_error(self, counts: Array) -> tuple[Array, Array]:
        classes, signed = ([f(counts, side) for side in (0, 1)] for f in (self._own, self._signed))
        return _wins(classes[0], signed[0])[..., 0], _error(classes, signed)[..., 0]

    def placements(self, ones: Array, side: int) -> Array:
        return _placements(self._signed(ones, side), side)[:, 0, :]

    def leave_one_out(self, ones: Array) -> Array:
        values = _without_each([self._signed(ones, side) for side in (0, 1)])
        return pick(values[:, 0, :], sort_order(self._backend.xp.concat(self._rows, axis=-1)))


def counting_cost(n: int, features: int, models: int) -> Cost:
    columns = features * models
    return Cost((16.0 + 12 * columns) * n, 3.0 * n * columns, 2**17 // (n * features))


class TwoSamples:
    """The AUC of one sample over another, each with its own resampler."""

    def __init__(self, first: Part, second: Part) -> None:
        self._parts, self._backend = (first, second), first.resampler.backend
        values = pooled([first.columns[0], second.columns[0]])
        (features, n), backend = values.shape, self._backend
        is_first = backend.arange(0, n)[None, :] < first.columns[0].shape[-1]
        self._cases = _Cases(is_first, [values], backend)
        self._ones = backend.ones((1, n), backend.xp.int32)
        self.estimate, self.cost = self._cases.value(self._ones), counting_cost(n, features, 2)

    def _counts(self, batch: Batch) -> Array:
        each = [x.resampler.row_counts(Batch(batch.resamples)) for x in self._parts]
        return self._backend.xp.concat(each, axis=-1)

    def value(self, batch: Batch) -> Array:
        return self._cases.value(self._counts(batch))

    def value_and_error(self, batch: Batch | None) -> tuple[Array, Array]:
        """With no batch, the data's."""
        return self._cases.value_and_error(self._counts(batch) if batch else self._ones)

    def placements(self) -> list[Part]:
        """Each sample, with the AUC of each row against the other sample in place of its value."""
        each = enumerate(self._parts)
        return [x._replace(columns=[self._cases.placements(self._ones, at)]) for at, x in each]

    def trials(self) -> list[Array]:
        ones = [as_float(self._ones[:, : x.columns[0].shape[-1]]) for x in self._parts]
        return _trials_of(*map(class_sizes, ones, (x.resampler.units for x in self._parts)))


class OfScores(Formula):
    """Of (labels, scores), or first minus second of (labels, scores, other scores)."""

    same_rows = True

    def __init__(self, columns: int = 2) -> None:
        self.columns, self.range = columns, (0.0 if columns == 2 else -1.0, 1.0)

    def accept(self, given: Given, axis: int, *, paired: bool) -> tuple[Estimator, Given]:
        """Labels become 1 for the class that sorts last, 0 for the other, and NaN if missing."""
        check_same_index([(name, data, axis) for name, data in given.items()])
        name, labels = next(iter(given.items()))
        if len(shape := shape_of(labels, name)) != 1:
            raise ValueError(
                f"The {self.label} takes (labels, scores), and its labels must be 1-D; {name} "
                "is not."
            )
        classes, numbers = coded(labels, name, shape[0], omit=True).levels(labels)
        if len(classes) != 2:
            raise ValueError(
                f"The {self.label} takes (labels, scores) with two classes; {name} has "
                f"{len(classes)}."
            )
        given = {**given, name: np.where(numbers < 0, np.nan, numbers)}
        return Formula.accept(type(self)(2 + (len(given) == 3)), given, axis, paired=paired)

    def hides_variation(self, columns: Sequence[Array]) -> Array:
        """Constant scores have an AUC of exactly ½."""
        return reduce(or_, (differs(x) for x in columns[1:]))

    @abstractmethod
    def _as_rate(self, area: Array, labels: Array, units: Units) -> Rates:
        """One model's, for the features whose resamples understate its error."""

    def _advice(self, areas: Callable[[], list[Array]], bound: BoundFormula) -> Advice:
        (labels, *models), resampler = bound.part
        labels = as_float(labels[:1, :])
        if len(models) == 1:
            return Advice(rare=self._as_rate(bound.estimate, labels, resampler.units))
        each = [self._as_rate(x, labels, resampler.units) for x in areas()]
        if not resampler.backend.xp.any(each[0].where | each[1].where):
            return Advice()
        features, one = bound.estimate.shape[0], type(self)()
        alone = [one.prepare(Part([labels, widened(x, features)], resampler)) for x in models]
        return Advice(rare=either_rare(each, alone))


class Auc(OfScores):
    label = "AUC"

    def formula(self, *columns: Array) -> Array:
        labels, *models = columns
        return reduce(sub, (area(labels, scores) for scores in models))

    def replacement(self, data: CompleteCases, design: Design, rows: Integers | slice) -> Units:
        """Independent rows keep each class's size, within any strata."""
        if design.clusters is not None or design.blocking:
            return super().replacement(data, design, rows)
        classes = (data.backend.to_host(data.arrays[0])[0, rows] > 0).astype(np.int64)
        cells = compact(classes if design.strata is None else 2 * design.strata + classes)
        omit_one = design.strata is not None and bool(design.strata.any())
        return replace(design, strata=cells).replacement(data.backend, omit_one=omit_one)

    def _as_rate(self, area: Array, labels: Array, units: Units) -> Rates:
        trials = _trials_of(class_sizes(labels, units), class_sizes(1 - labels, units))
        return nearly_perfect(area, trials)

    def prepare(self, part: Part) -> BoundFormula:
        (labels, *models), resampler, units = part.columns, part.resampler, part.resampler.units
        backend, xp = resampler.backend, resampler.backend.xp
        count, n = max(x.shape[0] for x in models), labels.shape[-1]
        cases = _Cases(labels[:1, :] > 0, models, backend)
        ones = backend.ones((1, n), xp.int32)
        cost = counting_cost(n, count, len(models))
        by_class = units.strata and units.strata.count == 2 and not units.clusters

        def studentize() -> Studentized:
            return Studentized(
                error=cases.value_and_error(ones)[1],
                values=lambda batch: cases.value_and_error(resampler.row_counts(batch)),
                cost=cost._replace(bytes=3 * cost.bytes),
            )

        return BoundFormula(
            formula=self,
            part=part,
            estimate=cases.value(ones),
            values=lambda batch: cases.value(resampler.row_counts(batch)),
            cost=cost,
            leave_one_out=partial(cases.leave_one_out, ones),
            # Weighting a whole class up does not change the AUC.
            leave_unit_out=partial(cases.leave_one_out, ones) if by_class else None,
            studentize=studentize,
            advise=partial(self._advice, partial(cases.areas, ones)),
        )
