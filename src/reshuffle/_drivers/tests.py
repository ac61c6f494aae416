"""Runs any test of a hypothesis."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, ranges_of, stretches
from reshuffle._backends import Backend
from reshuffle._drivers.limits import MOST_TEST_RESAMPLES, keeps_distribution
from reshuffle._drivers.outputs import Outputs, described, each_usable
from reshuffle._engine import Engine
from reshuffle._engine.loop import Distribution, Tile, accumulate, in_turn, tiles_of
from reshuffle._errors import refuse_past
from reshuffle._inference.adjust import (
    ADJUSTMENTS,
    Adjustment,
    cut_like,
    from_pvalues,
    least_pvalue,
)
from reshuffle._inference.maxima import MaxT
from reshuffle._inference.pvalues import SIGNS, PValues, TailCounts
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import Options, seed_from
from reshuffle._plans import Plan, Resampler
from reshuffle._results import About, ConfidenceInterval, Deferred, PermutationTestResult
from reshuffle._statistics.protocol import BoundTest, Null, Observed, TestStatistic

# Enumerations of different sizes can't be joined, so max-t draws up to this many resamples of each.
JOINT_RESAMPLES = 99_999
Counting: TypeAlias = Callable[..., TailCounts]


def _resample_count(plan: Plan, asked: float) -> int:
    if asked < 1:
        raise ValueError(f"`n_resamples` must be an integer of at least 1; got {asked!r}.")
    remedy = "Pass a smaller `n_resamples`: a million gives p to three decimals."
    if plan.count is None and asked == math.inf:
        raise ValueError(
            f"There are about 10^{plan.log10_count():.0f} arrangements to enumerate, past the "
            f"limit of {MOST_TEST_RESAMPLES:,}. {remedy}"
        )
    count = int(min(asked, plan.count or asked))
    refuse_past(count, MOST_TEST_RESAMPLES, "The number of resamples", remedy)
    return count


def _side_by_side(each: Sequence[BoundTest], backend: Backend) -> BoundTest:
    """As one, on the scale of the statistic, which they share."""
    ranges = ranges_of(x.observed.low.shape[0] for x in each)

    def tiles(values: Iterator[Any]) -> Iterator[Tile]:
        for bound, own, scores in zip(each, ranges, values, strict=True):
            for tile, x in tiles_of(scores):
                yield slice(own.start + tile.start, own.start + tile.stop), bound.link(as_float(x))

    def linked(bound: BoundTest) -> Observed:
        own = bound.observed
        return own._replace(low=bound.link(own.low), high=bound.link(own.high))

    with np.errstate(all="ignore"):
        observed = Observed._make(map(backend.xp.concat, zip(*map(linked, each), strict=True)))
    resampled = in_turn(each, tiles, backend.held_bytes * ranges[-1].stop)
    return BoundTest(**vars(resampled), observed=observed)


def _null_distribution(
    each: Sequence[BoundTest], scores: Sequence[Array], outputs: Outputs
) -> Deferred:
    """Turning scores into statistics can cost more than the test, and few callers look."""
    pending = [
        (kept, stretch, bound.link, bound.null_value)
        for bound, kept in zip(each, scores, strict=True)
        for stretch in stretches(kept)
    ]

    def make() -> Array:
        with outputs.placement.active(), np.errstate(all="ignore"):
            while pending:  # In place, so a read that was interrupted must carry on, not restart.
                kept, stretch, link, null_value = pending[-1]
                kept[:, stretch] = link(kept[:, stretch]) + null_value
                pending.pop()
            return outputs.distribution(scores, resamples_first=True)

    return Deferred(make)


def _tally(
    bound: BoundTest, resampler: Resampler, count: Counting, *, keep: bool
) -> tuple[PValues, Array | None]:
    """The p-values, and the scores if they are kept."""
    backend, shape = resampler.backend, (bound.observed.low.shape[0], resampler.resamples)
    scores = backend.empty(shape, backend.xp.float64) if keep else None
    accumulators = [count(bound.observed, resampler=resampler), *[Distribution(scores)] * keep]
    return accumulate(bound, resampler.resamples, accumulators, resampler.engine)[0], scores


def _adjusted(
    method: Adjustment, results: Sequence[PValues], varies: Sequence[Array], backend: Backend
) -> list[Array]:
    p = [x.pvalue for x in results]
    own = from_pvalues(method, p, varies) if method.of_pvalues else [x.adjusted for x in results]
    return [*map(backend.xp.maximum, own, p)]


def run_test(
    cases: Sequence[CompleteCases], null: Null, chosen: TestStatistic, options: Options, title: str
) -> PermutationTestResult:
    samples, backend, seed = cases[0].samples, cases[0].backend, seed_from(options.rng)
    engine, method = Engine.of(backend, options), ADJUSTMENTS.get(options.adjust or "")
    statistic, tail = chosen.sided(options.alternative, options.two_sided)
    tails: Counting = partial(TailCounts, tail=tail)
    by_maxima = None if method is None or method.of_pvalues else method
    max_t = by_maxima and partial(MaxT, tail=tail, step_down=by_maxima.step_down)

    def bind(data: CompleteCases, independent: int = 0) -> tuple[BoundTest, Resampler]:
        units = choices[id(data)].units(null, data.design, backend)
        count = independent or _resample_count(units.plan, options.n_resamples)
        draws = Resampler(units, engine, seed, count, ranked=not independent, dtype=options.dtype)
        return choices[id(data)].bind(data, draws), draws

    with samples.placement.active(), engine.progress.showing(0):
        parts = [*chain(*each_usable(cases, statistic.choices)[1])]
        choices = {id(data): own for data, own in parts}
        cases, runs = each_usable([data for data, _ in parts], bind)
        bounds, resamplers = zip(*runs, strict=True)
        statistics, estimates, _, _, varies = zip(*(x.observed for x in bounds), strict=True)
        resamples, exact = max(x.resamples for x in resamplers), all(x.exact for x in resamplers)
        outputs = Outputs(cases, bounds[0].shape)
        size = resamples * outputs.size
        keep = keeps_distribution(options.keep_distribution, size, adjusted=bool(method))
        results: Sequence[PValues] = []
        if max_t and len(cases) > 1:  # Each share of the features needs as many resamples.
            each, asked = zip(cases, runs, strict=True), min(options.n_resamples, JOINT_RESAMPLES)
            own = [
                bind(data, max(resamples, int(asked))) if run[1].exact else run
                for data, run in each
            ]
            whole = _side_by_side([bound for bound, _ in own], backend)
            joint, _ = _tally(whole, own[0][1], max_t, keep=False)
            results = [*map(PValues, *(cut_like(x, varies) for x in joint))]
        if not results or keep or any(x.exact for x in resamplers):
            engine.progress.begin(sum(x.resamples for x in resamplers))
            count = tails if results else max_t or tails
            alone, scores = zip(*(_tally(*run, count, keep=keep) for run in runs), strict=True)
            pairs = zip(alone, results or alone, strict=True)
            results = [x._replace(adjusted=y.adjusted) for x, y in pairs]
        least = least_pvalue(options.adjust, varies, resamples, len(SIGNS[tail]), exact=exact)
        p, low, high, _ = zip(*results, strict=True)
        centre = bounds[0].null_value
        if len(cases) > 1 or not isinstance(centre, float):
            centre = outputs.values([x.null_value + 0 * y for x, y in zip(bounds, p, strict=True)])
        named = zip(*(choices[id(x)].labels(x.design) for x in cases), strict=True)
        label, estimate_label = (" or ".join(dict.fromkeys(filter(None, x))) for x in named)
        return PermutationTestResult(
            statistic=outputs.values(statistics),
            # Several estimates for a feature, such as coefficients, go on a leading axis.
            estimate=outputs.distribution(estimates, resamples_first=True)
            if estimates[0].shape[-1] > 1
            else outputs.values(estimates),
            pvalue=outputs.values(p),
            adjusted_pvalue=method and outputs.values(_adjusted(method, results, varies, backend)),
            pvalue_interval=ConfidenceInterval(outputs.values(low), outputs.values(high)),
            exact=exact,
            n_resamples=resamples,
            seed=seed,
            backend=backend.name,
            about=About(
                title=title, label=label, estimate_label=estimate_label or None, tail=tail,
                features=bounds[0].names or samples.feature_names, null_value=centre,
                adjust=options.adjust, least_pvalue=least,
                data=described([x.design for x in cases]),
            ),
            null_distribution=_null_distribution(bounds, scores, outputs) if keep else None,
        )  # fmt: skip
