"""The accumulator that turns a bootstrap distribution into an interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, fused, namespace, widened
from reshuffle._engine import Engine
from reshuffle._engine.loop import BoundStatistic, Distribution
from reshuffle._inference.intervals import METHODS, BootstrapSample, Method, critical_value, moments
from reshuffle._inputs.options import choice
from reshuffle._statistics.estimators.jackknife import acceleration
from reshuffle._statistics.estimators.protocol import BoundEstimator, from_zero


class Summary(NamedTuple):
    """Each array is (features, 1). The last two count the resamples that are NaN and infinite."""

    estimate: Array
    low: Array
    high: Array
    error: Array
    bias: Array
    # Where it was asked for, from inverting the interval.
    pvalue: Array
    undefined: int
    infinite: int

    @staticmethod
    def join(parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        *arrays, undefined, infinite = zip(*parts, strict=True)
        return Summary._make(
            [*map(namespace(arrays[0][0]).concat, arrays), sum(undefined), sum(infinite)]
        )


@dataclass(frozen=True)
class Confidence:
    """The interval that was asked for."""

    method: Method
    level: float
    alternative: str
    # Whether to invert it for a p-value too.
    inverted: bool = False

    @staticmethod
    def of(method: str, level: Any, alternative: str) -> "Confidence":
        if isinstance(level, str) or np.ndim(level) or not 0 < level < 1:
            raise ValueError(
                f"`confidence_level` must be between 0 and 1, such as 0.95; got {level!r}."
            )
        return Confidence(METHODS[choice(method, "method", METHODS)], float(level), alternative)


@fused
def _rounding(estimate: Array, epsilon: float) -> Array:
    return 4 * epsilon * namespace(estimate).where(abs(estimate) == math.inf, 0.0, abs(estimate))


@fused
def _tolerance(error: Array, noise: Array, rounding: Array) -> Array:
    return error * noise + rounding


class Interval(Distribution):
    """It keeps the values in `out`. Run it on its `statistic`, which may add standard errors."""

    def __init__(
        self, bound: BoundEstimator, confidence: Confidence, out: Array, engine: Engine
    ) -> None:
        self._bound, self._confidence, self._engine = bound, confidence, engine
        self.statistic: BoundStatistic = bound
        self._errors = []
        if confidence.method.studentized:
            with np.errstate(all="ignore"):
                self.statistic = studentized = bound.studentized()
            self._errors = [studentized.error, engine.backend.xp.empty_like(out)]
        super().__init__(out, *self._errors[1:])

    def _reduce(self, values: Array, estimate: Array, *needs: Array) -> Summary:
        backend, xp, asked = self._engine.backend, self._engine.backend.xp, self._confidence
        spread, side = moments(values, estimate), asked.alternative
        sample = BootstrapSample(values, estimate, spread, backend)
        if needs:
            needs = (_tolerance(spread.error, *needs[:2]), *needs[2:])
        limits, z = asked.method.limits(sample, *needs), critical_value(asked.level, side)
        ends = limits(backend.asarray([[-z, z]]))
        return Summary(
            estimate,
            xp.full_like(estimate, -xp.inf) if side == "less" else ends[:, :1],
            xp.full_like(estimate, xp.inf) if side == "greater" else ends[:, 1:],
            spread.error,
            spread.bias,
            sample.pvalue(limits, side) if asked.inverted else estimate[:0, :],
            spread.undefined,
            spread.infinite,
        )

    def finish(self, summary: list[Any]) -> Summary:
        values, bound, needs = super().finish(summary), self._bound, self._errors
        with np.errstate(all="ignore"):
            rounding = _rounding(bound.estimate, bound.epsilon)
            if self._confidence.method.accelerated:
                needs = [acceleration(bound.jackknife(exact=False), rounding)]
            if needs:
                needs = [widened(bound.noise(), values.shape[0]), rounding, *needs]

        def of_tile(tile: slice) -> Summary:
            with np.errstate(all="ignore"):
                return self._reduce(*(x[tile, :] for x in (values, bound.estimate, *needs)))

        whole = Summary.join(self._engine.each(of_tile, self._engine.tiles(*values.shape)))
        estimate, low, high = (from_zero(bound.origin, x) for x in whole[:3])
        return whole._replace(estimate=estimate, low=low, high=high)
