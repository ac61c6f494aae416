"""The accumulator that turns a bootstrap distribution into an interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, fused, namespace, widened
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._engine.loop import BoundStatistic, Distribution
from reshuffle._inference import automatic, margins, poles, tails
from reshuffle._inference.intervals import (
    METHODS,
    BootstrapSample,
    Limits,
    Method,
    critical_value,
    moments,
)
from reshuffle._inference.margins import Margins
from reshuffle._inputs.options import choice, confidence_level_of
from reshuffle._statistics.estimators.advice import Pole
from reshuffle._statistics.estimators.jackknife import (
    JackknifeValues,
    Spread,
    acceleration_of,
    spread,
)
from reshuffle._statistics.estimators.protocol import BoundEstimator, Studentized, from_zero

# The method's name for features whose limits are NaN.
NO_INTERVAL = "undefined"


class Summary(NamedTuple):
    """Each array is (features, 1)."""

    estimate: Array
    low: Array
    high: Array
    error: Array
    bias: Array
    # Where it was asked for, from inverting the interval.
    pvalue: Array
    # How many resamples are NaN, and infinite.
    undefined: int
    infinite: int
    # The kinds of interval that its features have.
    methods: frozenset[str]
    margins: Margins | None = None

    @staticmethod
    def join(parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        *arrays, undefined, infinite, methods, each = zip(*parts, strict=True)
        concat = namespace(arrays[0][0]).concat
        counts = sum(undefined), sum(infinite), frozenset().union(*methods)
        whole = each[0] and Margins._make(map(concat, zip(*each, strict=True)))
        return Summary._make([*map(concat, arrays), *counts, whole])


@dataclass(frozen=True)
class Confidence:
    """The interval that was asked for."""

    # None leaves the choice to the estimator.
    method: Method | None
    level: float
    alternative: str
    # Whether to invert it for a p-value too.
    inverted: bool = False
    # Whether to keep its limits at every level, for a family.
    margins: bool = False

    @staticmethod
    def of(method: str, level: Any, alternative: str) -> "Confidence":
        level = confidence_level_of(level)
        chosen = METHODS.get(choice(method, "method", {"auto": None} | METHODS))
        return Confidence(chosen, level, alternative)


@fused
def _rounding(estimate: Array, epsilon: float) -> Array:
    return 4 * epsilon * namespace(estimate).where(abs(estimate) == math.inf, 0.0, abs(estimate))


@fused
def _tolerance(error: Array, noise: Array, rounding: Array) -> Array:
    return error * noise + rounding


@fused
def _has_no_width(ends: Array) -> Array:
    width = ends[:, 1:] - ends[:, :1]
    return (width <= 1e-13 * abs(ends[:, :1])) & (width < math.inf)


@fused
def _zero_if_tied(limits: Array, error: Array) -> Array:
    return namespace(limits).where(abs(limits) < 1e-12 * error, 0.0, limits)


class Found(NamedTuple):
    """Some features' (features, 2) limits, their p-values if wanted, and the methods' names."""

    ends: Array
    pvalue: Array | None
    methods: frozenset[str]
    # At any level. They come from a formula, and not from the resamples, where `exact`.
    limits: Limits
    exact: Array = False
    of_rates: Array = False


class Interval(Distribution, ABC):
    """It keeps the values in `out`. Run it on its `statistic`, which may add standard errors."""

    def __init__(
        self, bound: BoundEstimator, confidence: Confidence, out: Array, engine: Engine,
        design: Design, studentize: Callable[[], Studentized] | None,
    ) -> None:  # fmt: skip
        self._serial = design.blocking is not None
        # Each resample's standard error, if the default interval finds that cheap and sound.
        self.pivot = None if confidence.method else studentize
        self._bound, self._confidence, self._engine = bound, confidence, engine
        self.statistic: BoundStatistic = bound
        self._errors = []
        if studentize:
            with np.errstate(all="ignore"):
                self.statistic = studentized = studentize()
            self._errors = [studentized.error, engine.backend.xp.empty_like(out)]
        super().__init__(out, *self._errors[1:])

    @abstractmethod
    def _needs(self) -> list[Array]:
        """Arrays with a row for each feature, of which `_find` gets its tile's."""

    @abstractmethod
    def _find(self, sample: BootstrapSample, tile: slice, *needs: Array) -> Found: ...

    def _ends(self, limits: Limits) -> Array:
        z = critical_value(self._confidence.level, self._confidence.alternative)
        return limits(self._engine.backend.asarray([[-z, z]]))

    def _testable(self, limits: Limits, sample: BootstrapSample) -> Limits:
        """Tied data has resamples with no difference, which rounding must not move off 0."""
        if not self._confidence.inverted:
            return limits
        return lambda z: _zero_if_tied(limits(z), sample.moments.error)

    @cached_property
    def _jackknife(self) -> tuple[list[JackknifeValues], list[Array]]:
        """Each part's values, and their influence."""
        parts = self._bound.jackknife(exact=False)
        return parts, [part.influence() for part in parts]

    def _range(self, tile: slice) -> tuple[Array, Array]:
        return -math.inf, math.inf

    def _sparse_side(self, sample: BootstrapSample, estimate: Array) -> Array:
        return namespace(estimate).zeros_like(estimate)

    def _margins(
        self, sample: BootstrapSample, found: Found, tile: slice, *known: Array
    ) -> Margins:
        asked, backend, xp = self._confidence, sample.backend, sample.backend.xp
        (skewness, error, _, freedom, _), none = known, xp.zeros_like(sample.estimate)
        pointwise, resampled = (
            critical_value(asked.level, asked.alternative),
            ~((none == 0) & found.exact),
        )
        limits = margins.extended(found.limits, sample.estimate, freedom, resampled, pointwise)
        z, origin = margins.knots(pointwise), _of_tile(self._bound.origin, tile)
        both = from_zero(origin, limits(backend.asarray(np.r_[-z, z][None, :])))
        least, most = (none + x for x in self._range(tile))
        both = xp.where(xp.isnan(found.ends[:, :1]), xp.nan, xp.clip(both, least, most))
        estimate = from_zero(origin, sample.estimate)
        sparse = xp.where(resampled, self._sparse_side(sample, estimate), none)
        return Margins(
            margins.nested(both[:, : len(z)], -1), margins.nested(both[:, len(z) :], 1),
            estimate, sample.moments.error, error, freedom,
            skewness, resampled, (none == 0) & found.of_rates, sparse, least, most,
        )  # fmt: skip

    def _noise(self) -> list[Array]:
        bound = self._bound
        noise = widened(bound.noise(), bound.estimate.shape[0])
        return [noise, _rounding(bound.estimate, bound.epsilon)]

    def finish(self, summary: list[Any]) -> Summary:
        values, bound, side = super().finish(summary), self._bound, self._confidence.alternative
        backend, xp = self._engine.backend, self._engine.backend.xp
        with np.errstate(all="ignore"):
            needs, known = self._needs(), []
            if self._confidence.margins:
                parts, influence = self._jackknife
                known = [tails.skewness(parts, influence, self._noise()[1])]
                known += spread(parts, influence, serial=self._serial)

        @np.errstate(all="ignore")
        def of_tile(tile: slice) -> Summary:
            own, estimate = values[tile, :], bound.estimate[tile, :]
            sample = BootstrapSample(own, estimate, seen := moments(own, estimate), backend)
            found = self._find(sample, tile, *(x[tile, :] for x in needs))
            ends, pvalue, methods, *_ = found
            return Summary(
                estimate,
                xp.full_like(estimate, -xp.inf) if side == "less" else ends[:, :1],
                xp.full_like(estimate, xp.inf) if side == "greater" else ends[:, 1:],
                seen.error,
                seen.bias,
                estimate[:0, :] if pvalue is None else pvalue,
                seen.undefined,
                seen.infinite,
                methods,
                self._margins(sample, found, tile, *(x[tile, :] for x in known)) if known else None,
            )

        whole = Summary.join(self._engine.each(of_tile, self._engine.tiles(*values.shape)))
        estimate, low, high = (from_zero(bound.origin, x) for x in whole[:3])
        return whole._replace(estimate=estimate, low=low, high=high)


class NamedInterval(Interval):
    def __init__(
        self, bound: BoundEstimator, confidence: Confidence, out: Array, engine: Engine,
        design: Design,
    ) -> None:  # fmt: skip
        assert confidence.method
        self._method = method = confidence.method
        studentize = bound.studentized if method.studentized else None
        super().__init__(bound, confidence, out, engine, design, studentize)

    def _needs(self) -> list[Array]:
        if not self._method.accelerated:
            return self._errors and [*self._noise(), *self._errors]
        noise, rounding = self._noise()
        return [noise, rounding, acceleration_of(self._jackknife[1], rounding)]

    def _find(self, sample: BootstrapSample, tile: slice, *needs: Array) -> Found:
        if needs:
            needs = (_tolerance(sample.moments.error, *needs[:2]), *needs[2:])
        limits = self._testable(self._method.limits(sample, *needs), sample)
        asked = self._confidence
        pvalue = sample.pvalue(limits, asked.alternative) if asked.inverted else None
        return Found(self._ends(limits), pvalue, frozenset([self._method.label]), limits)


def _of_tile(x: Any, tile: slice) -> Any:
    """Some features' share of arrays, which may be in tuples, or serve every feature."""
    if isinstance(x, tuple | list):
        return getattr(x, "_make", tuple)(_of_tile(item, tile) for item in x)
    return x[tile, :] if getattr(x, "shape", (1,))[0] > 1 else x


class Choice(NamedTuple):
    """A method for the features that are flagged, or for all."""

    name: str
    limits: Limits
    flags: Array = None
    # Whether it only widens the limits that it would otherwise replace.
    widens: bool = False
    # The features that it changes at the level that was asked for, if those are fewer.
    named: Array = None

    def holding(self, other: Limits) -> "Choice":
        return self._replace(limits=lambda z: automatic.outer(z, self.limits(z), other(z), True))


def _combined(choices: Sequence[Choice], z: Array) -> Array:
    """Each choice overrules those before it, and the first has the rest."""
    limit = choices[0].limits(z)
    for _, limits, flags, widens, _ in choices[1:]:
        own = limits(z)
        limit = (
            automatic.outer(z, limit, own, flags)
            if widens
            else namespace(z).where(flags, own, limit)
        )
    return limit


def _names(choices: Sequence[Choice]) -> frozenset[str]:
    """Of those that some feature is left with."""
    names, left = set(), None
    for name, _, applied, _, named in reversed(choices[1:]):
        flags = applied if named is None else named
        if namespace(flags).any(flags if left is None else flags & left):
            names.add(name)
        left = ~flags if left is None else left & ~flags
    if left is None or namespace(left).any(left):
        names.add(choices[0].name)
    return frozenset(names)


class AutomaticInterval(Interval):
    """Each feature gets the interval that the estimator's `Advice` calls for."""

    def __init__(
        self, bound: BoundEstimator, confidence: Confidence, out: Array, engine: Engine,
        design: Design,
    ) -> None:  # fmt: skip
        with np.errstate(all="ignore"):
            self._advice = advice = bound.advice()
        self._only_two = design.n == 2
        only_rates = advice.rates is not None and bool(engine.backend.xp.all(advice.rates.where))
        self._exact = advice.order is not None and advice.order.independent
        self._resampled = not (only_rates or self._exact)
        self._uneven = automatic.has_large_cluster(design)
        # Another library's resamples come without their standard errors.
        studentize = advice.studentize and bound.first is None
        studentize &= self._resampled and not self._uneven
        self._logged = None
        self._reach: tails.Reach | None = None
        if advice.positive and advice.floor is not None:
            self._logged = advice.positive()
        super().__init__(
            bound, confidence, out, engine, design, bound.pivot if studentize else None
        )
        # In strata, or for a spread, a resample's own error hides the events that it lacks.
        of_squares = advice.skew is not None and advice.skew.of_squares
        if len(design.sizes) == 1 and (design.strata is not None or of_squares):
            self.pivot = None

    def _needs(self) -> list[Array]:
        if not self._resampled:
            return []
        parts, influence = self._jackknife
        if self._advice.skew:
            self._reach = tails.reach(parts, influence, self._advice.skew)
        if self._errors:
            return self._errors
        noise, rounding = self._noise()
        known = spread(parts, influence, serial=self._serial)
        return [noise, rounding, acceleration_of(influence, rounding), *known]

    def _range(self, tile: slice) -> tuple[Array, Array]:
        advice, xp = self._advice, self._engine.backend.xp
        if self._logged is None:
            return advice.least, advice.most
        least = xp.full_like(self._bound.estimate[tile, :], advice.least)
        return xp.where(_of_tile(self._logged, tile), advice.floor, least), advice.most

    def _sparse_side(self, sample: BootstrapSample, estimate: Array) -> Array:
        # A quantile of tied data may be 0 as often, but is seldom over twice its estimate.
        reach = 1.0 if self._advice.skew else 2.01
        return margins.sparse_side(sample.values, sample.estimate, estimate, reach)

    def _studentized(
        self, sample: BootstrapSample, tile: slice, error: Array, errors: Array
    ) -> list[Choice]:
        advice, xp = self._advice, sample.backend.xp
        # Two rows give only t = 0 and the floor's, which this makes Student's at 95%.
        shrinkage = 12.706 if self._only_two else automatic.MOST_SHRINKAGE
        logged, floor = _of_tile(self._logged, tile), advice.floor or 0.0
        limits = automatic.studentized(sample, error, errors, shrinkage, logged, floor)
        choices = [Choice("expanded studentized", limits)]
        # The delta method fails where the statistic is flat, or has a pole nearby.
        fails = ~(xp.isfinite(error) & (3 * error >= sample.moments.error))
        if sample.moments.infinite:
            fails = fails | xp.any(xp.isinf(sample.values), axis=-1, keepdims=True)
        if xp.any(fails):
            choices.append(Choice("percentile", sample.percentile(), fails))
        return choices

    def _near_pole(
        self, choices: Sequence[Choice], pole: Pole, sample: BootstrapSample
    ) -> list[Choice]:
        asked, backend = self._confidence, sample.backend
        z, one_sided = critical_value(asked.level, "two-sided"), asked.alternative != "two-sided"
        before, last = poles.before_pole(pole, sample.estimate), max(z, margins.RESOLVED)
        past = poles.past_pole(pole, choices[0].limits, sample, last, one_sided=one_sided)
        reached = automatic.student(backend.asarray([[z]]), pole.freedom) >= pole.t
        if self._errors and pole.numerator and backend.xp.any(reached):
            # There the delta method's error is so large that any lift's interval would hold 0.
            choices = [choices[0], Choice("percentile", sample.percentile(), reached), *choices[1:]]
        return [
            *(x.holding(before) for x in choices),
            Choice("unbounded", past, backend.xp.isfinite(pole.t), widens=True, named=reached),
        ]

    def _choices(self, sample: BootstrapSample, tile: slice, *needs: Array) -> list[Choice]:
        advice, choices = self._advice, []
        if self._errors:
            choices = self._studentized(sample, tile, *needs)
        elif needs:
            tolerance = _tolerance(sample.moments.error, *needs[:2])
            known = needs[2], Spread(*needs[3:])
            expanded = automatic.expanded(sample, tolerance, *known, uneven=self._uneven)
            choices = [Choice("expanded BCa", expanded)]
        if self._reach:
            far, logged = _of_tile((self._reach, self._logged), tile)
            wide = tails.long_tailed(sample.estimate, far, logged, advice.floor or 0.0)
            choices[0] = choices[0].holding(wide)
        if choices and (rare := _of_tile(advice.rare, tile)):
            choices.append(Choice("rare-event", automatic.score(rare), rare.where, widens=True))
        for pole in _of_tile(advice.poles, tile) if choices else ():
            choices = self._near_pole(choices, pole, sample)
        if rates := _of_tile(advice.rates, tile):
            # At a family's level, Wilson's limit on the short side is far too near.
            asked, origin = self._confidence, from_zero(_of_tile(self._bound.origin, tile), 0.0)
            pointwise = abs(critical_value(asked.level, asked.alternative))
            score = automatic.score(rates, pointwise if asked.margins else None)
            name = "Newcombe" if rates.sides[1:] else "Wilson"
            choices.append(Choice(name, lambda z: score(z) - origin, rates.where))
        return choices

    def _find(self, sample: BootstrapSample, tile: slice, *needs: Array) -> Found:
        advice, asked, xp = self._advice, self._confidence, sample.backend.xp
        if advice.order:
            tail = (1 - asked.level) / (2 if asked.alternative == "two-sided" else 1)
            exact = automatic.order_statistics(_of_tile(advice.order, tile), tail)
            if self._exact:
                ranked = partial(automatic.ranked, _of_tile(advice.order, tile), sample.backend)
                return Found(exact, None, frozenset(["order-statistic"]), ranked, exact=True)
        choices = self._choices(sample, tile, *needs)
        limits = self._testable(partial(_combined, choices), sample)
        pvalue = sample.inverted(limits, asked.alternative) if asked.inverted else None
        ends = self._ends(limits)
        if advice.order:  # Too few rows for a limit are too few on any design.
            ends = xp.where(xp.isinf(exact), exact, ends)
        if math.isfinite(advice.least):
            ends = xp.clip(ends, advice.least, advice.most)
        if self._logged is not None:
            ends = xp.where(
                _of_tile(self._logged, tile) & (ends < advice.floor), advice.floor, ends
            )
        rates = _of_tile(advice.rates, tile)
        where = rates.where if rates else False
        of_two = where if rates and rates.sides[1:] else False
        found = Found(ends, pvalue, _names(choices), limits, exact=where, of_rates=of_two)
        return found if advice.skew else self._unless_pointlike(found, sample.estimate, tile)

    def _unless_pointlike(self, found: Found, estimate: Array, tile: slice) -> Found:
        """An interval of no width becomes NaN, unless the value may really be certain."""
        xp, (ends, pvalue, methods, *_) = namespace(estimate), found
        point = _has_no_width(ends)
        if not (
            xp.any(point) and xp.any(point := point & _of_tile(self._bound.hides_variation(), tile))
        ):
            return found
        return found._replace(
            ends=xp.where(point, xp.nan, ends),
            pvalue=None if pvalue is None else xp.where(point & (estimate != 0), xp.nan, pvalue),
            methods=frozenset([NO_INTERVAL, *(() if xp.all(point) else methods)]),
        )


def interval(
    bound: BoundEstimator, confidence: Confidence, out: Array, engine: Engine, design: Design
) -> Interval:
    kind = NamedInterval if confidence.method else AutomaticInterval
    return kind(bound, confidence, out, engine, design)
