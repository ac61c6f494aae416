"""The statistics of `one_sample_test` and `paired_test`, on each design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from reshuffle._arrays import Array, nonzero_or_one, quantile_of_sorted
from reshuffle._design import Design
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._statistics.location import signs
from reshuffle._statistics.protocol import BoundTest, TestStatistic
from reshuffle._statistics.regression.linear import Linear, Scaling
from reshuffle._statistics.regression.model import mean_model
from reshuffle._statistics.rounding import Differences, Standardised, differences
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
        return "cluster-robust t" + " of signed ranks" * bool(self.scores), self.estimate_label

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

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        return partial(signs.quantile, resampler, q=self.q)


STATISTICS: dict[str, TestStatistic] = {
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
