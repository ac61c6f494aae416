"""The statistics of `correlation_test`, on each design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reshuffle._arrays import Array, cut, total
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._statistics.association import correlations
from reshuffle._statistics.callables.rearrange import lone_first
from reshuffle._statistics.protocol import BoundTest, TestStatistic
from reshuffle._statistics.ranks import RANKS, VALUES, Scores
from reshuffle._statistics.regression.linear import Linear, Scaling
from reshuffle._statistics.regression.model import linear_model
from reshuffle._statistics.rounding import standardise
from reshuffle._statistics.tiles import Binder, FastTest, PlainBinder


@dataclass(frozen=True, kw_only=True)
class Correlation(FastTest):
    """With clusters, it is a regression of y on x, or of the wide sample on the lone one."""

    # For rows that are shuffled or shifted.
    plain: PlainBinder
    scaling: Scaling
    scores: Scores = VALUES

    def labels(self, design: Design) -> tuple[str, str | None]:
        robust = design.clusters is not None and self.scaling is Scaling.ROBUST
        name = "cluster-robust t" if robust else self.label
        return name + " within strata" * (design.strata is not None), self.estimate_label

    def tiles(self, data: CompleteCases, engine: Engine) -> list[slice]:
        own_models = data.design.clusters is not None and min(x.shape[0] for x in data.arrays) > 1
        return cut(data.features, 1) if own_models else super().tiles(data, engine)

    def _regressed_on(self, x: Array, design: Design, resampler: Resampler) -> Binder:
        backend, strata = resampler.backend, design.by_stratum(resampler.backend)
        constant = not standardise(x, strata=strata).length[0, 0] > 0
        # A constant x is related to nothing: any column will do, with y taken as constant too.
        column = np.arange(design.n) if constant else backend.to_host(self.scores.of(x, strata))[0]
        model = linear_model(
            [column], [], design.strata, design.clusters, flips=True,
            collinear="Each stratum has only one observation.",
        )  # fmt: skip
        linear, direction = Linear(model, self.scaling, resampler), backend.asarray(model.tested)

        def bind(y: Sequence[Array]) -> BoundTest:
            data = standardise(self.scores.of(y[0], strata), strata=strata)
            data = data._replace(z=0 * data.z) if constant else data
            return linear(data).estimating(total(data.z * direction))

        return bind

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        design, (x, y), strata = data.design, data.arrays, resampler.units.strata
        if design.clusters is None:
            step = -1 if lone_first(data.arrays) else 1
            return lambda pair: self.plain(
                resampler, [self.scores.of(resampler.in_order(own), strata) for own in pair[::step]]
            )
        if min(x.shape[0], y.shape[0]) > 1:
            return lambda pair: self._regressed_on(pair[0], design, resampler)(pair[1:])
        step = -1 if x.shape[0] > y.shape[0] else 1
        shared = self._regressed_on(data.arrays[::step][0], design, resampler)
        return lambda pair: shared(pair[::step][1:])


STATISTICS: dict[str, TestStatistic] = {
    "studentized": Correlation(
        label="studentized correlation",
        estimate_label="Pearson's r",
        plain=correlations.studentized,
        scaling=Scaling.ROBUST,
    ),
    "pearson": Correlation(
        label="Pearson's r", plain=correlations.pearson, scaling=Scaling.CORRELATION
    ),
    "spearman": Correlation(
        label="Spearman's rho",
        plain=correlations.pearson,
        scaling=Scaling.CORRELATION,
        scores=RANKS,
    ),
}
