"""Runs any test of a hypothesis: clean input, plan, engine, inference, result."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, fused, stretches
from reshuffle._backends.resampler import Resampler
from reshuffle._calls.limits import MOST_TEST_RESAMPLES, keeps_distribution, refuse_past
from reshuffle._calls.outputs import Outputs, each_usable
from reshuffle._calls.scoring import Scoring, Tiles, joint, of_callable, of_named
from reshuffle._calls.setups import Hypothesis
from reshuffle._engine import Engine
from reshuffle._errors import DesignError
from reshuffle._inference import adjust
from reshuffle._inference.pvalues import Tail, Thresholds, pvalue_and_interval, tail_of
from reshuffle._inputs.missing import Piece, split
from reshuffle._inputs.options import TestOptions, seed_from
from reshuffle._inputs.samples import Samples, clean_samples
from reshuffle._plans import Arrangements, Draws, draws_for_test, key_of
from reshuffle._results import About, ConfidenceInterval, Deferred, PermutationTestResult
from reshuffle._statistics.callables import Plain


class Ready(NamedTuple):
    """One piece of the data, ready to be resampled."""

    scoring: Scoring
    resamples: int
    exact: bool


@fused
def _added(a: Sequence[Array], b: Sequence[Array]) -> Sequence[Array]:
    return [x + y for x, y in zip(a, b, strict=True)]


class Counted(NamedTuple):
    """Some resamples' hits, by feature and then for each side of max-t; and any scores to keep."""

    hits: Sequence[Array]
    scores: list[tuple[slice, Array]]

    def plus(self, other: "Counted") -> "Counted":
        return Counted(_added(self.hits, other.hits), [])


class Tallied(NamedTuple):
    pvalue: Array
    low: Array
    high: Array
    by_maxima: Array | None
    scores: Array | None


def _resample_count(plan: Arrangements, asked: float) -> int:
    if plan.count == 1:
        raise DesignError(
            "Every stratum has one observation, so there is nothing to shuffle. Use coarser strata."
        )
    remedy = "Pass a smaller `n_resamples`: a million gives p to three decimals."
    if plan.count is None and asked == math.inf:
        raise ValueError(
            f"There are about 10^{plan.log10_count:.0f} arrangements to enumerate, past the limit "
            f"of {MOST_TEST_RESAMPLES:,}. {remedy}"
        )
    count = int(min(asked, plan.count or asked))
    refuse_past(count, MOST_TEST_RESAMPLES, "The number of resamples", remedy)
    return count


def _stream(
    ready: Ready, count: Callable[[range, Tiles], Counted], engine: Engine, *, send: bool
) -> Iterator[tuple[range, Counted]]:
    """What `count` makes of each batch's scores."""
    scoring = ready.scoring
    resamples = range(ready.resamples)
    merge = None if send else Counted.plus

    def finish(begun: tuple[range, Any]) -> Counted:
        return count(begun[0], scoring.finish(begun[1]))

    def quietly(rows: range) -> Counted:
        with np.errstate(all="ignore"):
            return finish((rows, scoring.begin(rows)))

    if (head := scoring.head) is not None:
        first, resamples = resamples[: head.shape[1]], resamples[head.shape[1] :]
        yield first, count(first, [(slice(0, head.shape[0]), head)])
    if scoring.shape is None:
        yield from engine.batches(quietly, resamples, scoring.cost, merge=merge)
    else:
        yield from engine.batches(
            lambda x: (x, scoring.begin(x)), resamples, scoring.cost, finish, merge
        )


def _tally(
    ready: Ready, tail: Tail, by_maxima: str | None, engine: Engine, *, keep: bool
) -> Tallied:
    backend, (scoring, resamples, exact) = engine.backend, ready
    thresholds, size = Thresholds.of(tail, scoring.low, scoring.high), scoring.low.shape[0]
    maxima = adjust.Maxima(by_maxima, thresholds, scoring.varies, backend) if by_maxima else None

    kept = backend.empty((size, resamples), backend.xp.float64) if keep else None
    # An executor's workers can't reach `kept`, and so send their scores back.
    send = keep and engine.executor is not None
    store = None if send else kept

    def count(rows: range, tiles: Tiles) -> Counted:
        counter, held = maxima.counter(len(rows)) if maxima else thresholds.counter(backend), []
        for features, scores in tiles:
            counter.add(features, scores)
            if send:
                held.append((features, scores))
            elif store is not None:
                store[features, rows.start : rows.stop] = as_float(scores)
        return Counted(counter.counts(), held)

    if send:
        cost = scoring.cost._replace(bytes=scoring.cost.bytes + 8 * size)
        ready = ready._replace(scoring=replace(scoring, cost=cost))
    counted = None
    for rows, more in _stream(ready, count, engine, send=send):
        counted = more if counted is None else counted.plus(more)
        for features, scores in more.scores:
            kept[features, rows.start : rows.stop] = as_float(scores)  # type: ignore[index]
    assert counted is not None
    own, steps = counted.hits[: len(thresholds.signs)], counted.hits[len(thresholds.signs) :]
    adjusted = maxima and maxima.pvalues(steps, resamples, exact=exact)
    return Tallied(*pvalue_and_interval(own, resamples, exact=exact), adjusted, kept)


def _null_distribution(
    scorings: Sequence[Scoring], scores: Sequence[Array], outputs: Outputs
) -> Deferred:
    """Turning scores into statistics can cost more than the test, and few callers look."""
    pending = [
        (kept, stretch, scoring.link, scoring.null_value)
        for scoring, kept in zip(scorings, scores, strict=True)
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


@dataclass(frozen=True)
class _Run:
    test: Hypothesis
    samples: Samples
    options: TestOptions
    seed: int
    engine: Engine

    def prepare(self, piece: Piece, resamples: int | None = None) -> Ready:
        """Given `resamples`, draw that many independently, however few arrangements there are."""
        backend, options = self.engine.backend, self.options
        with np.errstate(all="ignore"):
            setup = self.test.setup(piece, backend)
        draws = Draws(setup.plan, key_of(self.seed))
        if resamples is None:
            resamples = _resample_count(setup.plan, options.n_resamples)
            draws = draws_for_test(setup.plan, resamples, self.seed)
        source = Resampler(backend, draws, options.dtype)
        if setup.named:
            scoring = of_named(setup, piece, source, self.engine, math.prod(self.test.outputs))
        else:
            assert self.test.function is not None
            assert setup.arrange is not None
            make_plain = partial(
                Plain, self.test.function, options.vectorized,
                features=piece.shape, placement=self.samples.placement, resamples_first=True,
            )  # fmt: skip
            scoring = of_callable(
                make_plain, setup.arrange(piece.arrays, source), resamples, self.engine
            )
        return Ready(scoring, resamples, draws.sampling == "all")

    def _together(
        self, pieces: Sequence[Piece], readies: Sequence[Ready], tail: Tail
    ) -> list[Tallied]:
        """Max-t across pieces, which needs the same number of resamples of each."""
        resamples = max(ready.resamples for ready in readies)
        scorings = [
            (self.prepare(piece, resamples) if ready.exact else ready).scoring
            for piece, ready in zip(pieces, readies, strict=True)
        ]
        together = Ready(joint(scorings, self.engine.backend.held_bytes), resamples, exact=False)
        tallied = _tally(together, tail, self.options.adjust, self.engine, keep=False)
        each = (adjust.cut_like(x, [scoring.low for scoring in scorings]) for x in tallied[:4])
        return [Tallied._make([*own, None]) for own in zip(*each, strict=True)]

    def tally(
        self, pieces: Sequence[Piece], readies: Sequence[Ready], tail: Tail, *, keep: bool
    ) -> list[Tallied]:
        by_maxima = self.options.adjust if self.options.adjust in adjust.BY_MAXIMA else None
        together = self._together(pieces, readies, tail) if by_maxima and len(pieces) > 1 else None
        if together and not keep and not any(ready.exact for ready in readies):
            return together
        self.engine.progress.begin(sum(ready.resamples for ready in readies))
        own = [
            _tally(x, tail, None if together else by_maxima, self.engine, keep=keep)
            for x in readies
        ]
        return [
            x._replace(by_maxima=y.by_maxima) for x, y in zip(own, together or own, strict=True)
        ]


def run_test(
    given: Mapping[str, Any], test: Hypothesis, options: TestOptions, about: About
) -> PermutationTestResult:
    samples = clean_samples(
        given,
        options,
        paired=test.paired,
        resamples=options.n_resamples,
        named=test.function is None,
    )
    return run_on(samples, test, options, about)


def run_on(
    samples: Samples,
    test: Hypothesis,
    options: TestOptions,
    about: About,
    pieces: list[Piece] | None = None,
) -> PermutationTestResult:
    backend, method = samples.placement.backend, options.adjust
    run = _Run(
        test,
        samples,
        options,
        seed_from(options.rng),
        Engine.of(backend, options),
    )
    with samples.placement.active(), run.engine.progress.showing(0):
        pieces = pieces or split(samples, series=test.series, same_rows=test.same_rows)
        modelled = test.function is None and (test.modelled or samples.labels.given)
        with run.engine.preparing(uses_blas=modelled):
            pieces, readies = each_usable(pieces, run.prepare)
        scorings = [ready.scoring for ready in readies]
        shape = scorings[0].shape
        outputs = Outputs(
            samples, pieces, (*test.outputs, *pieces[0].shape) if shape is None else shape
        )
        resamples, exact = max(x.resamples for x in readies), all(x.exact for x in readies)
        keep = keeps_distribution(
            options.keep_distribution, resamples * outputs.size, adjusted=bool(method)
        )
        tail = tail_of(options.alternative, options.two_sided)
        if scorings[0].one_tail or (test.one_tail and options.alternative == "two-sided"):
            tail = "greater"
        p, low, high, adjusted, scores = zip(
            *run.tally(pieces, readies, tail, keep=keep), strict=True
        )
        if method:
            varies = [scoring.varies for scoring in scorings]
            if not exact:
                adjust.warn_if_out_of_reach(method, varies, resamples, 2 if tail == "double" else 1)
            if method not in adjust.BY_MAXIMA:
                adjusted = adjust.across_pieces(method, p, varies, backend)
            adjusted = tuple(map(backend.xp.maximum, adjusted, p))
        null_value = scorings[0].null_value
        if len(pieces) > 1 or not isinstance(null_value, float):
            null_value = outputs.values(
                [x.null_value + 0 * own for x, own in zip(scorings, p, strict=True)]
            )
        estimates = [scoring.estimate for scoring in scorings]
        return PermutationTestResult(
            statistic=outputs.values([scoring.statistic for scoring in scorings]),
            estimate=outputs.distribution(estimates, resamples_first=True)
            if test.several_estimates
            else outputs.values(estimates),
            pvalue=outputs.values(p),
            adjusted_pvalue=outputs.values(adjusted) if method else None,
            pvalue_interval=ConfidenceInterval(outputs.values(low), outputs.values(high)),
            exact=exact,
            n_resamples=resamples,
            seed=run.seed,
            backend=backend.name,
            about=replace(
                about,
                features=samples.feature_names,
                tail=tail,
                null_value=null_value,
                adjust=method,
            ),
            null_distribution=_null_distribution(scorings, scores, outputs) if keep else None,
        )
