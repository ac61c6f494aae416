"""statistic="moderated": Student's t, with each variance shrunk toward the family's.

With d residuals of variance s², and a prior of d₀ and s₀², it uses (d·s² + d₀·s₀²) / (d + d₀).
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from reshuffle._arrays import Array, average, fused, nonzero_or_one, pooled, total
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases, complete_cases
from reshuffle._inputs.samples import Samples
from reshuffle._plans import Resampler
from reshuffle._statistics import critical
from reshuffle._statistics.groups.statistics import MEANS, group_model
from reshuffle._statistics.groups.summaries import each_group, mean_contrast
from reshuffle._statistics.moderated.linear import ModeratedLinear
from reshuffle._statistics.moderated.prior import Prior, with_prior
from reshuffle._statistics.protocol import BoundTest, Observed, TestStatistic
from reshuffle._statistics.regression.bases import Bases
from reshuffle._statistics.regression.linear import Scaling, unit_residuals
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.regression.statistics import Regression
from reshuffle._statistics.rounding import (
    adding_error,
    differences,
    squared_deviations,
    standardise,
)
from reshuffle._statistics.shifts import Shift
from reshuffle._statistics.ties import of_sum, ratio, sum_ties, t_link
from reshuffle._statistics.tiles import Binder, FastTest

# From a tile's samples to the length of each feature's residuals; and their degrees of freedom.
NullFit: TypeAlias = tuple[Callable[[Sequence[Array]], Array], int]


@dataclass(frozen=True, kw_only=True)
class _Moderated(FastTest):
    label: str = "moderated t"
    prior: Prior = Prior(math.nan, math.nan)  # noqa: RUF009

    @abstractmethod
    def null_fit(self, data: CompleteCases) -> NullFit: ...

    def of_family(self, cases: Sequence[CompleteCases], engine: Engine) -> TestStatistic:
        if cases[0].design.clusters is not None:
            raise ValueError(
                "statistic='moderated' counts rows as independent, so it can't take `clusters`. "
                "Average each cluster's rows first, or use the default statistic."
            )
        lengths, freedoms = list[Array](), list[Array]()

        def add(data: CompleteCases) -> None:
            measure, freedom = self.null_fit(data)
            of_tile = np.errstate(all="ignore")(lambda tile: measure(data.tile(tile)))
            lengths.extend(engine.each(of_tile, self.tiles(data, engine)))
            freedoms.append(np.full(data.features, freedom))

        with engine.preparing(uses_blas=self.uses_blas(cases[0].design)):
            for data in cases:
                with suppress(DesignError):  # Binding these features will say so.
                    add(data)
        if not lengths:
            return self
        on_host = engine.backend.to_host(engine.backend.xp.concat(lengths))[:, 0]
        return replace(self, prior=Prior.fitted(on_host, np.concatenate(freedoms)))

    def labels(self, design: Design) -> tuple[str, str | None]:
        prior = f"prior SD {self.prior.deviation:.3g} on {self.prior.freedom:,.1f} df"
        return f"{self.label} ({prior})", self.estimate_label

    def critical(self, data: CompleteCases, tail: float) -> float:
        return critical.student(tail, self.null_fit(data)[1] - 1 + self.prior.freedom)

    def shifts(self, data: CompleteCases) -> list[Shift]:
        raise ValueError(
            "statistic='moderated' fits its prior where there is no effect, so it can't test "
            "other effects for `confidence_level`. Use statistic='t' for intervals."
        )


@fused
def _observed(
    z: Array, length: Array, error: Array, within: Array, estimate: Array,
    of_prior: float, scale: float, epsilon: float, n1: int | None,
) -> tuple[Array, Observed]:  # fmt: skip
    _, own, rest = with_prior(length, of_prior)
    terms = z * own
    statistic = ratio(total(terms[:, :n1]) * scale, (within * own * own + rest) ** 0.5)
    return terms, Observed(statistic, estimate, *sum_ties(terms, own, error, epsilon, n1))


def _of_one_sum(
    resampler: Resampler, prior: Prior, measured: Sequence[Array], n1: int | None = None
) -> BoundTest:
    """As Student's t does, it rises with the signed sum, or with that of the first `n1` rows."""
    n, epsilon = measured[0].shape[-1], resampler.epsilon(measured[0])
    spread = math.sqrt(1 / n1 + 1 / (n - n1) if n1 else 1 / n)
    freedom = n - (2 if n1 else 1) + prior.freedom
    z, length, error, within, estimate = measured
    scale = spread * math.sqrt(freedom)
    found = _observed(z, length, error, within, estimate, prior.length, scale, epsilon, n1)
    link = t_link(spread, freedom, 4 * adding_error(n, epsilon), resampler.backend)
    return of_sum(resampler, *found, link=link)


@dataclass(frozen=True, kw_only=True)
class ModeratedLocation(_Moderated):
    estimate_label: str | None = "mean"

    def null_fit(self, data: CompleteCases) -> NullFit:
        return lambda samples: differences(*samples).measured()[1], data.design.n

    def sums_scores(self, design: Design) -> bool:
        return True

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        def bind(samples: Sequence[Array]) -> BoundTest:
            d, length, error = differences(*samples).measured()
            z = d / nonzero_or_one(length)
            measured = z, length, error, squared_deviations(z), average(d)
            return _of_one_sum(resampler, self.prior, measured)

        return bind


@dataclass(frozen=True, kw_only=True)
class ModeratedDifference(_Moderated):
    estimate_label: str | None = MEANS

    def null_fit(self, data: CompleteCases) -> NullFit:
        strata = data.design.by_stratum(data.backend)
        return lambda samples: standardise(*samples, strata=strata).length, data.design.freedom(0)

    def labels(self, design: Design) -> tuple[str, str | None]:
        label, estimate = super().labels(design)
        return label + " within strata" * (design.strata is not None), estimate

    def sums_scores(self, design: Design) -> bool:
        return design.is_plain

    def _plain(self, resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
        data = standardise(*samples)
        within = total(each_group(squared_deviations, data.z, samples))
        measured = data.z, data.length, data.error, within, mean_contrast(data, samples)
        return _of_one_sum(resampler, self.prior, measured, samples[0].shape[-1])

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        if data.design.is_plain:
            return partial(self._plain, resampler)
        own, strata = data.design.as_drawn(resampler.units), resampler.units.strata
        linear = ModeratedLinear(group_model(own.groups, own.strata), resampler, self.prior)
        return lambda x: linear(standardise(resampler.in_order(pooled(x)), strata=strata))


@dataclass(frozen=True, kw_only=True)
class ModeratedRegression(_Moderated, Regression):
    joint_label: str = "moderated F"
    scaling: Scaling = Scaling.CLASSICAL
    estimate_label: str | None = "coefficient"

    def of(self, *variables: Any, symmetric: bool, each: bool) -> Regression:
        if each:
            raise ValueError(
                "statistic='moderated' can't take each=True. Test one column of `x` in each call, "
                "or use statistic='t'."
            )
        return super().of(*variables, symmetric=symmetric, each=each)

    def cases(self, samples: Samples, *, adjusted: bool) -> list[CompleteCases]:
        return complete_cases(samples, same_rows=True)

    def null_fit(self, data: CompleteCases) -> NullFit:
        model = self._model(data)
        bases = Bases(model, data.backend)

        def measure(samples: Sequence[Array]) -> Array:
            z, length, error, _ = bases.standardised(samples[0])
            return unit_residuals(bases.null_residuals(z), length, error, 0.0, 1.0, 0.0)[1]

        return measure, model.freedom + len(model.tested)

    def critical(self, data: CompleteCases, tail: float) -> float:
        if not self.upper_tail:
            return super().critical(data, tail)
        model = self._model(data)
        return critical.fisher(tail, len(model.tested), model.freedom + self.prior.freedom)

    def _binder(self, model: Model, resampler: Resampler) -> Binder:
        linear = ModeratedLinear(model, resampler, self.prior)
        standardised = linear.bases.standardised
        return lambda y: linear(standardised(resampler.in_order(*y)), standard_errors=True)
