"""The statistics of `regression_test`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from reshuffle._arrays import Array, cut
from reshuffle._backends import Backend
from reshuffle._design import Design
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases, complete_cases
from reshuffle._inputs.samples import Samples
from reshuffle._inputs.variables import NO_VARIABLES, Variables
from reshuffle._plans import Resampler, Units
from reshuffle._statistics import critical
from reshuffle._statistics.automatic import by_feature
from reshuffle._statistics.corrected import LABEL
from reshuffle._statistics.events import few_events_at_intercept, refusal
from reshuffle._statistics.guard import SAMPLED_PATTERNS, BootstrapT, Effect
from reshuffle._statistics.protocol import (
    BoundTest,
    Choice,
    Narrowed,
    Null,
    TestStatistic,
    outputs_and_features_with,
)
from reshuffle._statistics.regression.bases import Bases
from reshuffle._statistics.regression.corrected import CorrectedClusters, CorrectedLinear
from reshuffle._statistics.regression.effects import effects_of
from reshuffle._statistics.regression.gaps import can_share, own_models
from reshuffle._statistics.regression.leverage import checked_by_flips, has_far_rows, is_measured
from reshuffle._statistics.regression.linear import Linear, Scaling, unit_residuals
from reshuffle._statistics.regression.model import Model, linear_model
from reshuffle._statistics.regression.polynomials import RobustBinder
from reshuffle._statistics.regression.scan import FEW_PREDICTORS, Scan, one_by_one
from reshuffle._statistics.regression.skewness import too_skewed
from reshuffle._statistics.shifts import OfCoefficient, Shift
from reshuffle._statistics.tiles import Binder, FastTest, joined


def _has_own_rows(data: CompleteCases) -> bool:
    return data.rows is not None and data.rows.ndim == 2


@dataclass(frozen=True, kw_only=True)
class Regression(FastTest):
    scaling: Scaling
    # Its name for several tested columns.
    joint_label: str
    estimate_label: str | None = "coefficient"
    tested: Variables = NO_VARIABLES
    covariates: Variables = NO_VARIABLES
    # The rows in which no variable is missing.
    complete: Array = None
    # Whether the errors are taken as symmetric, and not as exchangeable.
    symmetric: bool = False
    # Whether the tested column is constant, and so takes the place of the intercept.
    of_intercept: bool = False
    # Whether it picks its own form, by CR3, `shuffles_rows` and `corrects_skew`.
    automatic: bool = False
    corrects_skew: bool = False

    def of(
        self, tested: Variables, covariates: Variables, complete: Array, *,
        symmetric: bool, each: bool,
    ) -> "Regression":  # fmt: skip
        """With `each`, the columns' separate tests are its outputs."""
        columns, contrasts = tested.columns(complete), tested.contrasts(complete)
        several, lone = len(columns) > 1 and not each, len(columns) == 1 and not each
        # A level or a flag that every row happens to have is more likely a mistake.
        numeric = lone and not tested.levels[0] and columns[0].dtype != bool and complete.any()
        intercept = bool(numeric and columns[0][0] and (columns[0] == columns[0][0]).all())
        estimate = "intercept" if intercept and columns[0][0] == 1 else "coefficient"
        return replace(
            self, tested=tested, covariates=covariates, complete=complete, symmetric=symmetric,
            of_intercept=intercept, label=self.joint_label if several else self.label,
            estimate_label=", ".join([estimate, *contrasts[0] * lone]), upper_tail=several,
            outputs=(len(columns),) * each,
        )  # fmt: skip

    def labels(self, design: Design) -> tuple[str, str | None]:
        if design.clusters is None:
            return super().labels(design)
        if self.corrects_skew:
            return f"{self.label} of clusters", self.estimate_label
        kind = "Wald statistic" if self.upper_tail else "t"
        name = self.scaling.clustered_name(kind, shuffled=self.shuffles_rows)
        if self.second_test(design):
            name += " and flipped clusters"
        webb = self.symmetric and design.has_few_clusters
        return name + " with Webb's weights" * webb, self.estimate_label

    def cases(self, samples: Samples, *, adjusted: bool) -> list[CompleteCases]:
        """Features with scattered gaps go together if they can, unless they need a `guard`."""
        simple = samples.design.is_plain and not (samples.design.absorbed or samples.is_map)
        if not simple or self.symmetric or self.of_intercept or self.upper_tail or self.outputs:
            return complete_cases(samples, same_rows=True)

        def loose(gaps: Array) -> Array:
            try:
                whole = self._whole(samples)
                flips = self.automatic and self._is_leveraged(whole)
                return can_share(self._model(whole), gaps[:, self.complete]) & (not flips)
            except DesignError:  # Each feature will say so.
                return np.zeros(len(gaps), bool)

        cases = complete_cases(samples, same_rows=True, loose=loose)
        if adjusted and self.automatic and (own := [*filter(_has_own_rows, cases)]):
            each = ((x, at) for x in own for at in range(x.features))
            step = sum(x.features for x in own) // SAMPLED_PATTERNS + 1
            some = [
                replace(x.subset(np.arange(x.features) == at), rows=np.asarray(x.rows)[at])
                for x, at in islice(each, 0, None, step)
            ]
            with samples.placement.active(), np.errstate(all="ignore"):
                if BootstrapT(effect=self._effect).if_needed(some):
                    return complete_cases(samples, same_rows=True)
        return cases

    def _whole(self, samples: Samples) -> CompleteCases:
        """All the rows that have their variables."""
        rows = np.flatnonzero(self.complete)
        return CompleteCases(samples, [], (), samples.design.select(rows), None, rows)

    def _is_leveraged(self, data: CompleteCases) -> bool:
        rows = slice(None) if data.rows is None else data.rows
        if not any(measured := [*map(is_measured, self.tested.columns(rows))]):
            return False
        try:
            tested = self._model(data).tested
        except DesignError:  # Binding says why, and may know better.
            return False
        return has_far_rows(tested[measured] if self.outputs else tested, jointly=self.upper_tail)

    def choices(self, data: CompleteCases) -> list[Choice]:
        if not self.automatic:
            return [(data, self)]
        corrected = replace(self, label=LABEL, corrects_skew=True)
        if self.of_intercept and not self.symmetric:
            bases = Bases(self._model(data), data.backend)
            refused = refusal("`y` looks like 0s and 1s less a rate, which")
            return by_feature(data, partial(few_events_at_intercept, bases), refused, corrected)
        if data.design.clusters is None:
            leveraged = not (self.symmetric or _has_own_rows(data)) and self._is_leveraged(data)
            chosen = self if self.symmetric or self.upper_tail else corrected
            return checked_by_flips(data, chosen) if leveraged else [(data, chosen)]
        flipped = replace(self, scaling=Scaling.JACKKNIFE)
        if self.symmetric:
            return [(data, flipped)]
        flags = too_skewed(self._model(data), data.design, data.backend)
        return by_feature(data, flags, replace(flipped, shuffles_rows=True), flipped)

    def second_test(self, design: Design) -> TestStatistic | None:
        """Shuffles lose a dominant cluster's own effect, and flips lose the skew."""
        if self.shuffles_rows and design.has_dominant_cluster:
            return replace(self, shuffles_rows=False)
        return super().second_test(design)

    def flipped(self, design: Design) -> TestStatistic | None:
        shuffles = design.clusters is None and not (self.symmetric or self.of_intercept)
        robust = replace(self, symmetric=True, corrects_skew=False, leveraged=False)
        return robust if self.automatic and shuffles else None

    def guard(self, cases: Sequence[CompleteCases]) -> TestStatistic | None:
        if not self.automatic or self.symmetric or any(map(_has_own_rows, cases)):
            return None
        return BootstrapT(
            effect=self._effect, outputs=self.outputs, upper_tail=self.upper_tail
        ).if_needed(cases)

    def shifts(self, data: CompleteCases) -> list[Shift]:
        if self.upper_tail:
            raise ValueError(
                "`confidence_level` is for one coefficient, and `x` has several columns or levels "
                "to test together. Test one, with the others among the `covariates`."
            )
        rows = slice(None) if data.rows is None else data.rows
        columns, centred = self.tested.columns(rows), not self.of_intercept
        return [OfCoefficient.of(x[None, :], data.backend, centred=centred) for x in columns]

    def _effect(self, data: CompleteCases) -> Effect:
        bases = Bases(self._model(data), data.backend)

        def residuals(samples: Sequence[Array]) -> Array:
            z, _, error, _ = bases.standardised(samples[0])
            return unit_residuals(bases.null_residuals(z), error, error, 0.0, 1.0, 0.0)[0]

        model, apart = bases.model, len(bases.model.tested) > 1 and not self.upper_tail
        return Effect(
            model.tested, (model.only(slice(0)) if apart else model).leverages(), residuals
        )

    def critical(self, data: CompleteCases, tail: float) -> float:
        if self.corrects_skew:
            return critical.normal(tail)
        model, clustered = self._model(data), data.design.clusters is not None
        model = model.only(slice(1)) if self.outputs else model
        count, freedom = len(model.tested), data.design.freedom(0) if clustered else model.freedom
        if count == 1:
            return critical.student(tail, freedom)
        is_f = self.scaling is Scaling.CLASSICAL and not clustered
        return critical.fisher(tail, count, freedom) * (1 if is_f else count)

    def units(self, null: Null, design: Design, backend: Backend) -> Units:
        """No shuffle changes a mean, so the intercept's test flips signs."""
        null = Design.wild if self.symmetric else Design.flips if self.of_intercept else null
        return super().units(null, design, backend)

    def uses_blas(self, design: Design) -> bool:
        return True

    def _model(self, data: CompleteCases, units: Units | None = None) -> Model:
        """With the rows in the order that the `units` draw them."""
        design, order = (data.design.as_drawn(units), units.rows) if units else (data.design, None)
        tested, rows = self.tested, slice(None) if data.rows is None else data.rows
        if order is not None:
            rows = order if data.rows is None else data.rows[order]
        columns = tested.columns(rows)
        if any(tested.levels) and len(columns) < len(tested.columns(self.complete)):
            raise DesignError("A level of `x` has no observations.")
        clustered = design.clusters is not None and not self.shuffles_rows
        flips = self.symmetric or self.of_intercept or clustered
        effects, indicators = effects_of(design, flips=flips)
        names = tested.column_names(self.complete) if self.outputs else []
        return linear_model(
            columns, [*self.covariates.columns(rows), *indicators],
            None if design.absorbed else design.strata, design.clusters,
            flips=flips, collinear=self._collinear(design), effects=effects,
            intercept=not (self.of_intercept and design.strata is None and not design.absorbed),
            each=[f"Column {name!r} of `x`" for name in names],
        )  # fmt: skip

    def _collinear(self, design: Design) -> str:
        stratified, absorbed = design.strata is not None, bool(design.absorbed)
        if self.of_intercept and not (stratified or absorbed):
            return (
                "`x` is constant, which tests the intercept, but the covariates hold one too. Drop "
                "the covariate that is constant, or one of those that add up to a constant."
            )
        return (
            f"`x` is constant{' within every stratum' * stratified}, or collinear with the "
            f"covariates{', the fixed effects' * absorbed} or itself, so its effect can't be told "
            f"from theirs. Drop the column{', or the `strata`,' * stratified} that it repeats."
        )

    def _binder(self, model: Model, resampler: Resampler) -> Binder:
        scaling = self.scaling if model.clusters is None else self.scaling.with_clusters
        corrected = CorrectedLinear if model.clusters is None else CorrectedClusters
        linear = (
            corrected(model, resampler)
            if self.corrects_skew
            else Linear(model, scaling, resampler, per_column=scaling is Scaling.CLASSICAL)
        )
        if scaling in (Scaling.ROBUST, Scaling.JACKKNIFE) and not self.corrects_skew:
            return RobustBinder(linear, resampler)
        standardised = linear.bases.standardised
        return lambda y: linear(standardised(resampler.in_order(*y)), standard_errors=True)

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        return self._binder(self._model(data, resampler.units), resampler)

    def _each(self, data: CompleteCases, resampler: Resampler, columns: Array = ...) -> BoundTest:
        model = self._model(data, resampler.units).only(columns)

        def binder(at: int) -> Binder:
            try:
                return self._binder(model.only(slice(at, at + 1)), resampler)
            except DesignError as error:
                name = self.tested.column_names(self.complete)[at]
                raise DesignError(f"{error} This was in testing column {name!r} of `x`.") from None

        if model.clusters is None and len(model.tested) > FEW_PREDICTORS:
            bound = Scan(model, self.scaling, resampler, corrected=self.corrects_skew)(*data.arrays)
        else:
            bound = one_by_one(map(binder, range(len(model.tested))), data, resampler)
        return replace(bound, binder=binder)

    def _with_own_rows(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        model = self._model(self._whole(data.samples))
        rows = (np.cumsum(self.complete) - 1)[data.rows]
        tiles = cut(data.features, max(resampler.backend.tile_values // (32 * data.length), 1) * 8)
        own = partial(
            own_models, scaling=self.scaling, resampler=resampler, corrected=self.corrects_skew
        )
        return joined(
            resampler.engine.each(lambda x: own(model, rows[x], *data.tile(x)), tiles), tiles, 1
        )

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        if not (self.outputs or _has_own_rows(data)):
            return super().bind(data, resampler)
        with resampler.engine.preparing(uses_blas=True), np.errstate(all="ignore"):
            bound = (self._each if self.outputs else self._with_own_rows)(data, resampler)
        bound.shape = (*self.outputs, *data.shape)
        return bound

    def narrowed(
        self, data: CompleteCases, resampler: Resampler, bound: BoundTest, wanted: Array
    ) -> Narrowed | None:
        if _has_own_rows(data):
            own = replace(data.subset(wanted), rows=np.asarray(data.rows)[wanted])
            return self.bind(own, resampler), np.flatnonzero(wanted)
        if not self.outputs:
            return super().narrowed(data, resampler, bound, wanted)
        columns, features, rows = outputs_and_features_with(wanted, data)
        with resampler.engine.preparing(uses_blas=True), np.errstate(all="ignore"):
            return self._each(data.subset(features), resampler, columns), rows


ROBUST = Regression(label="robust t", joint_label="robust Wald statistic", scaling=Scaling.ROBUST)
STATISTICS = {
    "auto": replace(ROBUST, automatic=True),
    "robust": ROBUST,
    "t": Regression(label="t", joint_label="F", scaling=Scaling.CLASSICAL),
}
