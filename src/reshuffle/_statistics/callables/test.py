"""The user's function as a test statistic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from reshuffle._arrays import Array, as_float, largest, namespace
from reshuffle._engine.loop import BoundStatistic, distribution_of
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._statistics.callables.function import UserFunction
from reshuffle._statistics.callables.rearrange import Rearrange
from reshuffle._statistics.protocol import BoundTest, Observed, TestStatistic, require_defined
from reshuffle._statistics.rounding import cancellation_noise, relative_noise, typical_deviation
from reshuffle._statistics.ties import ties

# The resamples that show the function's scale.
PILOT = 64


def _tolerance(function: UserFunction, origins: Sequence[Array], pilot: Array) -> Array:
    """What a mean of the same data would need, scaled to the spread of the pilot's values."""
    xp, observed, epsilon = namespace(pilot), function.observed, function.epsilon
    size = function.per_output(reduce(xp.maximum, [largest(xp.abs(as_float(x))) for x in origins]))
    spread = typical_deviation(pilot, 64 * epsilon * size)[1]
    noise = function.per_output(relative_noise(origins, epsilon))
    tolerance = spread * noise * (1.0 if epsilon else 0.0) + 4 * epsilon * xp.abs(observed)
    tolerance = xp.where(xp.isfinite(tolerance), tolerance, 0.0)
    return tolerance + 4 * cancellation_noise(xp.concat([observed, pilot], axis=-1), size, epsilon)


@dataclass(frozen=True, kw_only=True)
class CallableTest(TestStatistic):
    function: Callable[..., Any]
    rearrange: Rearrange
    vectorized: bool | None
    portable = False

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        arranged, engine = self.rearrange(data.arrays, data.design, resampler), resampler.engine
        function = UserFunction(
            self.function, self.vectorized, arranged.observed, data.shape, data.samples.placement,
            resamples_first=True,
        )  # fmt: skip
        observed, count = function.observed, min(PILOT, resampler.resamples)
        require_defined(observed, function.shape)
        pilot = BoundStatistic(function.in_turn, function.cost, gather=arranged.gather)
        if count * function.cost.nanoseconds < 2e8:  # Not worth sending the data for.
            engine = replace(engine, executor=None)
        first = distribution_of(pilot, observed.shape[0], count, engine)
        with np.errstate(all="ignore"):
            tolerance = _tolerance(function, arranged.origins, first)
            varies = function.per_output(as_float(arranged.varies)) + 0 * tolerance > 0
            own = Observed(observed, observed, *ties(observed, tolerance), varies)
        return BoundTest(
            pilot.values, pilot.cost, own, shape=function.shape, gather=pilot.gather, first=first
        )
