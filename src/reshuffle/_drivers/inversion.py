"""A test's confidence intervals: for its parts, and under any adjustment."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, cut, nonzero_or_one, ranges_of
from reshuffle._drivers.checks import seconded
from reshuffle._drivers.counting import counted_limits
from reshuffle._drivers.limits import MOST_BOOTSTRAP_RESAMPLES
from reshuffle._drivers.parts import Part, Run
from reshuffle._engine import Engine
from reshuffle._errors import refuse_past, warn
from reshuffle._inference.adjust import ADJUSTMENTS
from reshuffle._inference.inversion import Rule, Search, kth_largest
from reshuffle._inputs.options import ON_MAPS, confidence_level_of
from reshuffle._statistics.protocol import Choice, Tail
from reshuffle._statistics.shifts import Shift

# Past both, a studentized feature's own resamples barely change the largest of the family's.
SMALL_FAMILY, MANY_UNITS = 20, 30
RATES = (
    "Data with only two values, such as 0 and 1, can't be shifted, so inverting its test gives no "
    "interval. Use `compare` for a difference of rates, or `bootstrap` for one rate."
)


class _Shifted(NamedTuple):
    part: Part
    # One for each output.
    shifts: Sequence[Shift]
    # Its outputs · features, among those of all the parts.
    own: slice
    # Its estimates' standard errors, if it reports them.
    errors: Array | None

    def units(self, shift: Shift) -> float:
        """In effect, the rows or clusters that carry the effect."""
        design = self.part.data.design
        return min(design.freedom(0), *design.sizes, shift.rows)

    def needs_own_resamples(self) -> bool:
        """Whether, as its limit nears, a feature's resamples can outrun a large family's."""
        data, statistic, _, _ = self.part
        clustered = data.design.clusters is not None
        few = any((x.refits or clustered) and self.units(x) < MANY_UNITS for x in self.shifts)
        return few or statistic.critical(data, 0.025) is None


def _is_rate(part: Part, shift: Shift, engine: Engine) -> Array:
    """Clusters' totals can be shifted, and a regression is linear by its own assumption."""
    data, backend = part.data, part.data.backend
    if data.design.clusters is not None or part.bound.standard_error is not None:
        return np.zeros(part.bound.observed.low.shape[0], bool)
    flags = [shift.is_rate(data.tile(x)) for x in engine.tiles(data.features, data.length)]
    return backend.to_host(backend.xp.concat(flags))[:, 0] | shift.two_valued


def _hull(first: Array, second: Array) -> Array:
    return np.stack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _agreeing(limits: Array, rejects: Array, centre: Array, tail: Tail, *, exactly: bool) -> Array:
    """An effect of 0 is in the interval if it is accepted, and `exactly` then.

    They differ where a limit is 0 itself, which ties put on either side, and where p is not
    monotone in the effect.
    """
    low, high = np.where(rejects, limits, _hull(limits, np.zeros(2)))
    inside = rejects & (low <= 0) & (high >= 0) & (exactly | (low == 0) | (high == 0))
    side = {"greater": 1, "less": -1}.get(tail, np.where(high == 0, -1, centre + (low == 0)))
    above, tiny = np.greater(side, 0), np.finfo(float).tiny
    return np.stack([np.where(inside & above, tiny, low), np.where(inside & ~above, -tiny, high)])


class Inversion(NamedTuple):
    run: Run
    tail: Tail
    level: float
    # What the estimate becomes, if it is not the test's own.
    estimate_label: str | None

    @staticmethod
    def of(run: Run, tail: Tail, level: Any, choices: list[Choice]) -> "Inversion | None":
        """It refuses what it can before the test is run."""
        if level is None:
            return None
        if run.options.adjust in ON_MAPS:
            raise ValueError(
                f"adjust={run.options.adjust!r} tests a map as a whole, and gives no feature an "
                "interval. Use adjust='max-t' for simultaneous ones."
            )
        for data, statistic in choices * (run.options.n_resamples > MOST_BOOTSTRAP_RESAMPLES):
            units = statistic.units(run.null, data.design, data.backend)
            if statistic.counter(data, units, run.demand(data)):
                continue
            count = min(run.options.n_resamples, units.plan.count or math.inf)
            remedy = "Use fewer, or leave out `confidence_level`."
            refuse_past(count, MOST_BOOTSTRAP_RESAMPLES, "The number of resamples", remedy)
        data, statistic = choices[0]
        label = "Hodges-Lehmann shift" if any(x.of_ranks for x in statistic.shifts(data)) else None
        return Inversion(run, tail, confidence_level_of(level), label)

    def _searches(self, shifted: _Shifted, centres: Array) -> Iterator[Search]:
        """For each output in turn, and each tile."""
        (data, _, bound, resampler), engine = shifted.part, self.run.engine
        backend, known = data.backend, shifted.errors
        held = min(4 * backend.tile_values, int(engine.memory_bytes()) // 128)
        widest = engine.tiles(data.features, 2 * data.length)[0].stop
        tiles = cut(data.features, min(widest, max(held // resampler.resamples, 1)))
        several = len(tiles) * len(shifted.shifts) > 1 and engine.executor is None
        inner = Engine(backend, engine.batch, 1 if several else engine.workers, engine.executor)
        errors = None if known is None else backend.to_host(known).reshape(-1, data.features)
        centres = centres[shifted.own].reshape(-1, data.features)
        assert bound.binder
        for at, shift in enumerate(shifted.shifts):
            units = shifted.units(shift)
            search = partial(Search, resampler, inner, shift, bound.binder(at), units=units)
            for tile in tiles:
                samples, centre = data.tile(tile), centres[at, tile]
                if errors is None:
                    rough = backend.to_host(shift.error(samples))[:, 0]
                else:
                    rough = errors[at, tile]
                constant = rough <= 1e-14 * abs(centre)
                if shift.of_ranks:  # With strata it starts from means, which can be far off.
                    rough = np.maximum(rough, 1e-5 * abs(centre))
                error = np.where(constant, nonzero_or_one(abs(centre)), rough)
                yield search(samples, centre, error, constant)

    def _each(
        self, work: Callable[[Search], Array], family: Sequence[_Shifted], centres: Array
    ) -> Iterator[Array]:
        """A few at a time, since each predictor's model is as large as its data."""
        engine, quietly = self.run.engine, np.errstate(all="ignore")(work)
        searches = (x for own in family for x in self._searches(own, centres))
        while some := [*islice(searches, 32 * engine.threads)]:
            yield from map(quietly, some) if engine.executor else engine.each(quietly, some)

    def _limits(self, family: Sequence[_Shifted], centres: Array, rule: Rule) -> Array:
        if len(family) > 1 and any(x.part.bound.counter for x in family):
            return np.hstack([self._limits([x], centres, rule) for x in family])
        if family[0].part.bound.counter:
            return counted_limits(self.run, family[0].part, rule)
        work = partial(Search.limits, rule=rule, family=1 if rule.maxima is None else len(centres))
        return np.hstack([*self._each(work, family, centres)])

    def _simultaneous(self, family: Sequence[_Shifted], centres: Array, rule: Rule) -> Array:
        """Single-step max-t, with the other features' estimates taken out of them."""
        each = self._each(partial(Search.maxima, rule=rule), family, centres)
        maxima = reduce(self.run.engine.backend.xp.maximum, each)
        if not rule.own:
            maxima = kth_largest(maxima, max(rule.least_hits(family[0].part.resampler), 1))
        return self._limits(family, centres, rule._replace(maxima=maxima))

    def _adjusted(
        self, family: list[_Shifted], guards: Sequence[Part], centres: Array, size: int, found: int
    ) -> Array:
        """The limits, if `size` features vary and the test rejects `found` of them."""
        run, rule = self.run, Rule(self.tail, 1 - self.level)
        method, parts = ADJUSTMENTS.get(run.options.adjust or ""), [x.part for x in family]

        def rebound(others: Sequence[Part]) -> list[_Shifted]:
            return [x._replace(part=y) for x, y in zip(family, others, strict=True)]

        alone = rule
        if method and method.of_pvalues:  # For FDR, as Benjamini and Yekutieli (2005) do.
            alone = rule._replace(alpha=rule.alpha * (1 if method.familywise else found) / size)

        def of(parts: Sequence[Part]) -> Array:
            if not method or method.of_pvalues or size == 1:
                return self._limits(rebound(parts), centres, alone)
            own = size <= SMALL_FAMILY or any(x.needs_own_resamples() for x in family)
            joined = rebound(run.joinable(parts) if len(parts) > 1 else parts)
            return self._simultaneous(joined, centres, rule._replace(own=own))

        limits = reduce(_hull, map(of, filter(None, (parts, seconded(run, parts)))))
        if guards and method and method.familywise:
            guarded = self._simultaneous(rebound(guards), centres, rule._replace(own=False))
            limits = _hull(limits, guarded)
        return limits

    def intervals(
        self, parts: Sequence[Part], guards: Sequence[Part], pvalues: Sequence[Array]
    ) -> list[list[Array]]:
        """For each part: the estimates and the limits. `pvalues` are after any adjustment."""
        engine, backend, adjust = self.run.engine, self.run.engine.backend, self.run.options.adjust
        ranges = ranges_of(x.shape[0] for x in pvalues)
        family = [
            _Shifted(x, x.statistic.shifts(x.data), own, x.bound.standard_error)
            for x, own in zip(parts, ranges, strict=True)
        ]
        rates = np.concatenate([_is_rate(x.part, x.shifts[0], engine) for x in family])
        if rates.all():
            raise ValueError(RATES)
        if rates.any():
            warn(f"{rates.sum():,} feature(s) have NaN limits. {RATES}")
        _, estimates, _, _, varying = zip(*(x.bound.observed for x in parts), strict=True)
        p, varies, centres = (
            backend.to_host(backend.xp.concat([*x]))[:, 0] for x in (pvalues, varying, estimates)
        )
        rejects = p <= (1 - self.level) * (1 + 1e-9)
        with engine.preparing(uses_blas=True), np.errstate(all="ignore"):
            if family[0].shifts[0].of_ranks:
                centres = np.hstack([*self._each(Search.hodges_lehmann, family, centres)])
            counts = (max(int(x.sum()), 1) for x in (varies, rejects))
            limits = self._adjusted(family, guards, centres, *counts)
        limits = _agreeing(limits, rejects, centres, self.tail, exactly=adjust is None)
        columns = centres, *np.where(rates, np.nan, limits)
        return [[backend.asarray(x[own, None]) for x in columns] for own in ranges]
