"""Runs any test of a hypothesis: clean input, plan, engine, inference, result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, stretches
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._calls.limits import MOST_TEST_RESAMPLES, keeps_distribution, refuse_past
from reshuffle._calls.outputs import Outputs, each_usable
from reshuffle._calls.scoring import callable_scorer, joint_scorer, named_scorer
from reshuffle._calls.setups import Hypothesis
from reshuffle._engine import Engine
from reshuffle._errors import DesignError
from reshuffle._inference import adjust
from reshuffle._inference.pvalues import Tail, Thresholds, pvalue, pvalue_interval, tail_of
from reshuffle._inputs.missing import Piece, split
from reshuffle._inputs.options import TestOptions, seed_from
from reshuffle._inputs.samples import Samples, clean_samples
from reshuffle._plans import Arrangements, Draws, draws_for_test, key_of
from reshuffle._results import ConfidenceInterval, Deferred, PermutationTestResult
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.scorer import Scorer


class Ready(NamedTuple):
    """One piece of the data, ready to be resampled."""

    scorer: Scorer
    resamples: int
    exact: bool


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
    ready: Ready, count: Callable[[range, Array], list[Array]], engine: Engine
) -> list[Array]:
    """Add up what `count` makes of each batch's scores."""
    scorer, resamples = ready.scorer, range(ready.resamples)
    totals = None
    if finish := scorer.finish:
        if scorer.head is not None:
            totals, resamples = (
                count(resamples[: scorer.head.shape[-1]], scorer.head),
                resamples[scorer.head.shape[-1] :],
            )
        batches = engine.batches(
            lambda rows: (rows, scorer.score(Batch(rows))),
            resamples,
            scorer.cost,
            lambda gathered: count(gathered[0], finish(gathered[1])),
        )
    else:

        def work(rows: range) -> list[Array]:
            with np.errstate(all="ignore"):
                return count(rows, scorer.score(Batch(rows)))

        batches = engine.batches(work, resamples, scorer.cost)
    for _, more in batches:
        totals = more if totals is None else [a + b for a, b in zip(totals, more, strict=True)]
    assert totals is not None
    return totals


def _tally(
    ready: Ready, tail: Tail, by_maxima: str | None, engine: Engine, *, keep: bool
) -> Tallied:
    backend, (scorer, resamples, exact) = engine.backend, ready
    thresholds = Thresholds.of(tail, scorer.low, scorer.high)
    maxima = adjust.Maxima(by_maxima, thresholds, scorer.varies, backend) if by_maxima else None
    kept = backend.empty((scorer.low.shape[0], resamples), backend.xp.float64) if keep else None

    def count(rows: range, scores: Array) -> list[Array]:
        if kept is not None:
            kept[:, rows.start : rows.stop] = as_float(scores)
        return [thresholds.tally(scores, backend), *([maxima.tally(scores)] if maxima else [])]

    counts = _stream(ready, count, engine)
    hits = thresholds.hits(counts[0])
    p = pvalue(hits, resamples, thresholds.sides, exact=exact)
    low, high = (p, p) if exact else pvalue_interval(hits, resamples, thresholds.sides)
    return Tallied(p, low, high, maxima and maxima.pvalues(counts[1], resamples, exact=exact), kept)


def _null_distribution(
    scorers: Sequence[Scorer], scores: Sequence[Array], outputs: Outputs
) -> Deferred:
    """Turning scores into statistics can cost more than the test, and few callers look."""
    links = [(scorer.link, scorer.null_value) for scorer in scorers]

    def make() -> Array:
        with outputs.placement.active(), np.errstate(all="ignore"):
            for (link, null_value), kept in zip(links, scores, strict=True):
                for stretch in stretches(kept):
                    kept[:, stretch] = link(kept[:, stretch]) + null_value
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
            scorer = named_scorer(setup, piece, source, self.engine, math.prod(self.test.outputs))
        else:
            assert self.test.function is not None
            assert setup.arrange is not None
            make_plain = partial(
                Plain, self.test.function, options.vectorized,
                features=piece.shape, placement=self.samples.placement, resamples_first=True,
            )  # fmt: skip
            scorer = callable_scorer(
                make_plain, setup.arrange(piece.arrays, source), resamples, self.engine
            )
        return Ready(scorer, resamples, draws.sampling == "all")

    def joint_maxima(
        self, pieces: Sequence[Piece], readies: Sequence[Ready], tail: Tail
    ) -> tuple[Array, ...]:
        """Max-t across pieces, which needs the same number of resamples of each."""
        resamples = max(ready.resamples for ready in readies)
        scorers = [
            (self.prepare(piece, resamples) if ready.exact else ready).scorer
            for piece, ready in zip(pieces, readies, strict=True)
        ]
        joint = Ready(joint_scorer(scorers), resamples, exact=False)
        p = _tally(joint, tail, self.options.adjust, self.engine, keep=False).by_maxima
        return adjust.cut_like(p, [scorer.low for scorer in scorers])


def run_test(
    given: Mapping[str, Any], test: Hypothesis, options: TestOptions
) -> PermutationTestResult:
    samples = clean_samples(
        given,
        options,
        paired=test.paired,
        resamples=options.n_resamples,
        named=test.function is None,
    )
    return run_on(samples, test, options)


def run_on(
    samples: Samples, test: Hypothesis, options: TestOptions, pieces: list[Piece] | None = None
) -> PermutationTestResult:
    backend, method = samples.placement.backend, options.adjust
    run = _Run(
        test,
        samples,
        options,
        seed_from(options.rng),
        Engine(backend, options.batch, options.workers),
    )
    with samples.placement.active():
        pieces = pieces or split(samples, series=test.series, same_rows=test.same_rows)
        pieces, readies = each_usable(pieces, run.prepare)
        scorers = [ready.scorer for ready in readies]
        shape = scorers[0].shape
        outputs = Outputs(
            samples, pieces, (*test.outputs, *pieces[0].shape) if shape is None else shape
        )
        resamples, exact = max(x.resamples for x in readies), all(x.exact for x in readies)
        keep = keeps_distribution(
            options.keep_distribution, resamples * outputs.size, adjusted=bool(method)
        )
        tail = tail_of(options.alternative, options.two_sided)
        if scorers[0].one_tail or (test.one_tail and options.alternative == "two-sided"):
            tail = "greater"
        in_one_pass = method if method in adjust.BY_MAXIMA and len(pieces) == 1 else None
        tallies = [_tally(ready, tail, in_one_pass, run.engine, keep=keep) for ready in readies]
        p, low, high, adjusted, scores = zip(*tallies, strict=True)
        if method:
            varies = [scorer.varies for scorer in scorers]
            if not exact:
                adjust.warn_if_out_of_reach(method, varies, resamples, 2 if tail == "double" else 1)
            if method not in adjust.BY_MAXIMA:
                adjusted = adjust.across_pieces(method, p, varies, backend)
            elif not in_one_pass:
                adjusted = run.joint_maxima(pieces, readies, tail)
            adjusted = tuple(map(backend.xp.maximum, adjusted, p))
        estimates = [scorer.estimate for scorer in scorers]
        return PermutationTestResult(
            statistic=outputs.values([scorer.statistic for scorer in scorers]),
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
            null_distribution=_null_distribution(scorers, scores, outputs) if keep else None,
        )
