"""A test's p-values before they are adjusted: each part's own, or all the parts' together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from reshuffle._arrays import Array
from reshuffle._drivers.checks import seconded
from reshuffle._drivers.counting import counted_pvalues
from reshuffle._drivers.parts import Part, Run, side_by_side
from reshuffle._drivers.stopping import stopped
from reshuffle._engine.loop import Accumulator, Distribution, accumulate
from reshuffle._inference.adjust import cut_like
from reshuffle._inference.maxima import MaxT
from reshuffle._inference.pooled import Pool, PooledCounts
from reshuffle._inference.pvalues import PValues, TailCounts
from reshuffle._plans import Resampler
from reshuffle._statistics.counting.protocol import Counted
from reshuffle._statistics.protocol import BoundTest

# From the data's view, the tail and the resampler.
Counting: TypeAlias = Callable[..., TailCounts]


class Tested(NamedTuple):
    """What the resamples of one part gave."""

    pvalues: PValues
    # (outputs · features, resamples), if they are kept.
    scores: Array | None = None
    # The results of any other accumulators on the same pass.
    ridden: Sequence[Any] = ()
    # The exact distribution of a call's only feature, if it was counted.
    counted: Counted | None = None
    # With `stop_after`: each feature's number of resamples.
    used: Array | None = None

    def with_adjusted(self, adjusted: Array) -> "Tested":
        return self._replace(pvalues=self.pvalues._replace(adjusted=adjusted))


def _tally(
    run: Run, bound: BoundTest, resampler: Resampler, count: Counting,
    riders: Sequence[Accumulator] = (), *, keep: bool = False,
) -> Tested:  # fmt: skip
    backend, shape = resampler.backend, (bound.observed.low.shape[0], resampler.resamples)
    scores = backend.empty(shape, backend.xp.float64) if keep else None
    counts = count(bound.observed, run.tail, resampler)
    each = [counts, *riders, *[Distribution(scores)] * keep]
    if bound.rough and counts.reads_rough and len(each) == 1:
        bound = replace(bound, values=bound.rough)
    pvalues, *others = accumulate(bound, resampler.resamples, each, resampler.engine)
    return Tested(pvalues, scores, others[: len(riders)])


def _alone(
    run: Run, part: Part, riders: Sequence[Accumulator] = (), *, keep: bool = False
) -> Tested:
    """Each feature against its own null distribution. Only `riders` need the resamples."""
    if part.bound.counter:
        pvalues, counted = counted_pvalues(run, part)
        return Tested(pvalues, counted=counted)
    if wanted := run.options.stop_after:
        pvalues, used, scores = stopped(run, part, wanted, keep=keep)
        return Tested(pvalues, scores, used=used)
    return _tally(run, part.bound, part.resampler, TailCounts, riders, keep=keep)


def jointly(run: Run, parts: Sequence[Part], count: Counting) -> list[PValues]:
    parts = run.joinable(parts)
    joint = _tally(run, side_by_side(parts), parts[0].resampler, count).pvalues
    return [*map(PValues, *(cut_like(x, [y.bound.observed.low for y in parts]) for x in joint))]


def _by_family(run: Run, parts: Sequence[Part], count: Counting, *, keep: bool) -> list[Tested]:
    """For an adjustment that reads all the features' resamples."""
    if len(parts) == 1:
        return [_tally(run, parts[0].bound, parts[0].resampler, count, keep=keep)]
    joint = jointly(run, parts, count)
    if not keep and not any(x.resampler.exact for x in parts):
        return [*map(Tested, joint)]
    alone = _each_alone(run, parts, keep=keep)
    return [*map(Tested.with_adjusted, alone, (x.adjusted for x in joint))]


def pooled_pvalues(run: Run, parts: Sequence[Part]) -> list[Array]:
    """Each feature against the resamples of them all, as a check on another test."""
    pool = Pool([x.bound for x in parts], run.tail, run.engine.backend)
    run.engine.progress.begin(sum(x.resampler.resamples for x in parts))
    for _, _, bound, resampler in parts:
        counts = PooledCounts(pool, bound, resampler.resamples, with_data=False)
        accumulate(bound, resampler.resamples, [counts], run.engine)
    return pool.pvalues(one_more_hit=True)


def _pooling(run: Run, parts: Sequence[Part], *, keep: bool) -> list[Tested]:
    """One pass gives each feature's own p-value, and as `adjusted`, its pooled one."""
    pool = Pool([x.bound for x in parts], run.tail, run.engine.backend)
    run.engine.progress.begin(sum(x.resampler.resamples for x in parts))

    def alone(part: Part) -> Tested:
        # With the data in it, the pool is exchangeable however the features depend on each other.
        draws = part.resampler
        counts = PooledCounts(pool, part.bound, draws.resamples, with_data=not draws.exact)
        return _alone(run, part, [counts], keep=keep)

    each = [*map(alone, parts)]
    return [*map(Tested.with_adjusted, each, pool.pvalues())]


def _each_alone(
    run: Run, parts: Sequence[Part], riders: Sequence[Accumulator] = (), *, keep: bool
) -> list[Tested]:
    run.engine.progress.begin(sum(x.resampler.resamples for x in parts))
    return [_alone(run, x, riders, keep=keep) for x in parts]


def _larger(run: Run, first: Tested, second: Tested) -> Tested:
    def larger(x: Array, y: Array) -> Array:
        return None if x is None else run.engine.backend.xp.maximum(x, y)

    pvalues = PValues(*map(larger, first.pvalues, second.pvalues))
    return first._replace(pvalues=pvalues, used=larger(first.used, second.used))


def _tested(
    run: Run, parts: Sequence[Part], riders: Sequence[Accumulator] = (), *, keep: bool = False
) -> list[Tested]:
    if (method := run.method) and not method.of_pvalues:
        return _by_family(run, parts, partial(MaxT, step_down=method.step_down), keep=keep)
    if method and method.pooled:
        return _pooling(run, parts, keep=keep)
    return _each_alone(run, parts, riders, keep=keep)


def tested(
    run: Run, parts: Sequence[Part], riders: Sequence[Accumulator], *, keep: bool
) -> list[Tested]:
    seconds, first = seconded(run, parts), _tested(run, parts, riders, keep=keep)
    return [*map(partial(_larger, run), first, _tested(run, seconds))] if seconds else first
