"""The statistics of `one_sample_test` and `paired_test`, on each design."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from reshuffle._arrays import Array, cut, nonzero_or_one, quantile_of_sorted
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics import corrected, critical
from reshuffle._statistics.automatic import by_feature
from reshuffle._statistics.counting.choice import counter_of
from reshuffle._statistics.counting.links import Form
from reshuffle._statistics.counting.protocol import Counter, Demand
from reshuffle._statistics.events import few_events, refusal
from reshuffle._statistics.guard import BootstrapT, Effect
from reshuffle._statistics.location import signs
from reshuffle._statistics.location.clusters import corrected_mean
from reshuffle._statistics.protocol import BoundTest, Choice, TestStatistic
from reshuffle._statistics.regression.linear import Linear, Scaling
from reshuffle._statistics.regression.model import mean_model
from reshuffle._statistics.rounding import Differences, Standardised, differences
from reshuffle._statistics.shifts import OfDifferences, Shift
from reshuffle._statistics.tiles import Binder, FastTest, PlainBinder


@dataclass(frozen=True, kw_only=True)
class Location(FastTest):
    """With clusters, it is the intercept of a linear model of the differences, or their ranks."""

    # For independent rows.
    plain: PlainBinder
    scaling: Scaling
    # The differences' signed scores, if it has them. Its estimate is then the median.
    scores: Callable[[Differences], Array] | None = None

    def labels(self, design: Design) -> tuple[str, str | None]:
        if design.clusters is None or self.scaling is Scaling.COEFFICIENT:
            return super().labels(design)
        kind = "t" + " of signed ranks" * bool(self.scores)
        return self.scaling.clustered_name(kind), self.estimate_label

    def critical(self, data: CompleteCases, tail: float) -> float | None:
        design, n = data.design, data.design.n
        if self.scaling is Scaling.COEFFICIENT:
            return None
        if design.clusters is not None:
            return critical.student(tail, design.freedom(0))
        if self.scores:
            return critical.normal(tail) * math.sqrt(n * (n + 1) * (2 * n + 1) / 24)
        return critical.student(tail, n - 1)

    def shifts(self, data: CompleteCases) -> list[Shift]:
        linear = data.design.clusters is None and self.plain in (signs.t, signs.mean)
        return [OfDifferences(of_ranks=bool(self.scores), linear=linear)]

    def counter(self, data: CompleteCases, units: Units, demand: Demand) -> Counter | None:
        form = Form(self.scaling, bool(self.scores), corrected=self.label == corrected.LABEL)
        return counter_of(self, form, data, units.plan, demand)

    def sums_scores(self, design: Design) -> bool:
        return design.clusters is None

    def tiles(self, data: CompleteCases, engine: Engine) -> list[slice]:
        """Its sums are so quick that, in the usual tiles, Python's share would be a third."""
        usual = super().tiles(data, engine)
        width = usual[0].stop
        if (
            width * data.length > 2**17
            or data.design.clusters is not None
            or data.samples.is_sparse
        ):
            return usual
        return cut(data.features, width * min(max(len(usual) // 4, 1), 4))

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        if data.design.clusters is None:
            return partial(self.plain, resampler)
        xp, model = data.backend.xp, mean_model(data.design.n, data.design.clusters)
        linear = Linear(model, self.scaling.with_clusters, resampler)

        def bind(samples: Sequence[Array]) -> BoundTest:
            d = differences(*samples)
            # Doubled ranks are whole numbers, and so known to be exact.
            x, length, error = (differences(2 * self.scores(d)) if self.scores else d).measured()
            bound = linear(Standardised(x / nonzero_or_one(length), length, error, x))
            if not self.scores:
                return bound
            return bound.estimating(quantile_of_sorted(xp.sort(d.values, axis=-1), 0.5))

        return bind


@dataclass(frozen=True, kw_only=True)
class LocationQuantile(FastTest):
    q: float

    def shifts(self, data: CompleteCases) -> list[Shift]:
        """Flips are about the centre, whichever quantile scores them."""
        return [OfDifferences(smooth=False)] if self.q == 0.5 else super().shifts(data)

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        return partial(signs.quantile, resampler, q=self.q)


def _mean_effect(data: CompleteCases) -> Effect:
    def residuals(samples: Sequence[Array]) -> Array:
        d, length, _ = differences(*samples).measured()
        return d / nonzero_or_one(length)

    n = data.design.n
    return Effect(np.full((1, n), n**-0.5), np.full(n, 1 / n), residuals)


@dataclass(frozen=True, kw_only=True)
class _CorrectedLocation(Location):
    def choices(self, data: CompleteCases) -> list[Choice]:
        """A sample with no events looks like proof that the rate is below any `popmean`."""
        if len(data.arrays) == 1:
            return [(data, self)]
        flags = partial(few_events, units=data.design.n)
        return by_feature(data, flags, refusal("The data is 0s and 1s, and `popmean`"), self)

    def labels(self, design: Design) -> tuple[str, str | None]:
        return self.label + " of clusters" * (design.clusters is not None), self.estimate_label

    def critical(self, data: CompleteCases, tail: float) -> float:
        return critical.normal(tail)

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        return partial(self.plain if data.design.clusters is None else corrected_mean, resampler)

    def guard(self, cases: Sequence[CompleteCases]) -> TestStatistic | None:
        return BootstrapT(effect=_mean_effect).if_needed(cases)


@dataclass(frozen=True, kw_only=True)
class _PairedLocation(Location):
    def guard(self, cases: Sequence[CompleteCases]) -> TestStatistic | None:
        return BootstrapT(effect=_mean_effect, paired=True).if_needed(cases)


# Without clusters, pairs keep Student's t: under the usual null hypothesis, they are symmetric.
PAIRED_AUTO = _PairedLocation(
    label="Student's t", estimate_label="mean", plain=signs.t, scaling=Scaling.JACKKNIFE
)
STATISTICS: dict[str, TestStatistic] = {
    "auto": _CorrectedLocation(
        label=corrected.LABEL, estimate_label="mean", plain=corrected.one_sample,
        scaling=Scaling.JACKKNIFE,
    ),
    "t": Location(
        label="Student's t", estimate_label="mean", plain=signs.t, scaling=Scaling.CLASSICAL
    ),
    "mean": Location(label="mean", plain=signs.mean, scaling=Scaling.COEFFICIENT),
    "median": LocationQuantile(label="median", q=0.5),
    "rank": Location(
        label="Wilcoxon's W+", estimate_label="median", plain=signs.rank, scaling=Scaling.SCORE,
        scores=signs.signed_ranks,
    ),
}  # fmt: skip
