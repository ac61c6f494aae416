"""A test's features in parts, each with a statistic and resamples of its own."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import as_float, ranges_of
from reshuffle._drivers.limits import MOST_BOOTSTRAP_RESAMPLES, MOST_TEST_RESAMPLES, kept_values
from reshuffle._engine import Engine
from reshuffle._engine.loop import Tile, in_turn, tiles_of
from reshuffle._errors import refuse_past
from reshuffle._inference.adjust import ADJUSTMENTS, Adjustment
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import Options
from reshuffle._plans import Plan, Resampler, Units
from reshuffle._statistics.counting.protocol import SAMPLE, Demand
from reshuffle._statistics.protocol import BoundTest, Null, Observed, Tail, TestStatistic

# Enumerations of different sizes can't be joined, so max-t draws up to this many resamples of each.
JOINT_RESAMPLES = 99_999


class Part(NamedTuple):
    data: CompleteCases
    statistic: TestStatistic
    bound: BoundTest
    resampler: Resampler

    @property
    def resamples(self) -> Any:
        return self.bound.counter.arrangements if self.bound.counter else self.resampler.resamples

    @property
    def exact(self) -> bool:
        return self.resampler.exact or self.bound.counter is not None


def _resample_count(plan: Plan, asked: float) -> int:
    if asked < 1:
        raise ValueError(f"`n_resamples` must be an integer of at least 1; got {asked!r}.")
    if plan.count is None and asked == math.inf:
        raise ValueError(
            f"There are about 10^{plan.log10_count():.0f} arrangements to enumerate, past the "
            f"limit of {MOST_TEST_RESAMPLES:,}. {SAMPLE}"
        )
    count = int(min(asked, plan.count or asked))
    refuse_past(count, MOST_TEST_RESAMPLES, "The number of resamples", SAMPLE)
    return count


class Run(NamedTuple):
    """What the parts of one call share."""

    null: Null
    engine: Engine
    seed: int
    options: Options
    tail: Tail
    # The plans that were sampled. If there are none, the seed played no part.
    sampled: list[Plan]
    inverted: bool = False

    @property
    def method(self) -> Adjustment | None:
        """The adjustment, unless it is for maps."""
        return ADJUSTMENTS.get(self.options.adjust or "")

    def bind(
        self, data: CompleteCases, statistic: TestStatistic,
        *, units: Units | None = None, independent: int = 0,
    ) -> Part:  # fmt: skip
        """`independent` asks for that many draws, which may repeat."""
        units = units or statistic.units(self.null, data.design, data.backend)
        asked = self.options.n_resamples
        counter = None if independent else statistic.counter(data, units, self.demand(data))
        count = independent or _resample_count(units.plan, min(asked, 1) if counter else asked)
        if self.options.stop_after and not independent and count == units.plan.count:
            count = max(count - 1, 1)  # Stopping needs a random order, which an enumeration lacks.
        draws = Resampler(
            units, self.engine, self.seed, count, ranked=not independent, dtype=self.options.dtype
        )
        if not (counter or draws.exact):
            self.sampled.append(units.plan)
        bound = statistic.bind(data, draws)
        bound.counter = counter
        return Part(data, statistic, bound, draws)

    def demand(self, data: CompleteCases) -> Demand:
        method, features = self.method, data.samples.features
        reads_only_pvalues = method and method.of_pvalues and not method.pooled
        return Demand(
            resamples=self.options.n_resamples,
            enumerable=MOST_BOOTSTRAP_RESAMPLES if self.inverted else MOST_TEST_RESAMPLES,
            joint=None if reads_only_pvalues else self.options.adjust,
            # One feature's count is itself a distribution.
            kept=self._most_kept() / features if features > 1 else 0,
            inverted=self.inverted,
        )

    def _most_kept(self) -> float:
        """The size of the largest null distribution that the call would keep."""
        if self.options.keep_distribution is None:
            return kept_values(adjusted=self.options.is_for_pvalues)
        return math.inf if self.options.keep_distribution else 0

    def joint_resamples(self, parts: Sequence[Part]) -> int:
        """How many independent draws stand in for these parts' own, where all need as many."""
        asked = int(min(self.options.n_resamples, JOINT_RESAMPLES))
        return max(asked, *(x.resampler.resamples for x in parts))

    def joinable(self, parts: Sequence[Part]) -> list[Part]:
        """With as many resamples each, as max-t over several parts needs."""
        count = self.joint_resamples(parts)
        return [
            self.bind(x.data, x.statistic, independent=count) if x.resampler.exact else x
            for x in parts
        ]


def side_by_side(parts: Sequence[Part]) -> BoundTest:
    """As one, on the scale that they share: the statistic less its null value."""
    each, backend = [x.bound for x in parts], parts[0].data.backend
    ranges = ranges_of(x.observed.low.shape[0] for x in each)

    def tiles(values: Iterator[Any]) -> Iterator[Tile]:
        for bound, own, scores in zip(each, ranges, values, strict=True):
            for tile, x in tiles_of(scores):
                yield slice(own.start + tile.start, own.start + tile.stop), bound.link(as_float(x))

    def linked(bound: BoundTest) -> Observed:
        statistic, estimate, low, high, varies = bound.observed
        return Observed(
            statistic - bound.null_value, estimate, bound.link(low), bound.link(high), varies
        )

    with np.errstate(all="ignore"):
        observed = Observed._make(map(backend.xp.concat, zip(*map(linked, each), strict=True)))
    resampled = in_turn(each, tiles, backend.held_bytes * ranges[-1].stop)
    return BoundTest(**vars(resampled), observed=observed)
