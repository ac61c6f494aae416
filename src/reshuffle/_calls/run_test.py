"""Runs any test of a hypothesis: clean input, plan, engine, inference, result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, as_float, stretches
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._calls.designs import Design
from reshuffle._calls.limits import MOST_TEST_RESAMPLES, keeps_distribution, refuse_past
from reshuffle._calls.outputs import Outputs
from reshuffle._calls.scoring import callable_scorer, named_scorer
from reshuffle._engine import Engine
from reshuffle._inference.pvalues import Thresholds, pvalue, pvalue_interval, tail_of
from reshuffle._inputs.missing import Piece, split
from reshuffle._inputs.options import TestOptions, seed_from
from reshuffle._inputs.samples import Samples, clean_samples
from reshuffle._plans import Arrangements, draws_for_test
from reshuffle._results import ConfidenceInterval, Deferred, PermutationTestResult
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.scorer import Scorer, TestStatistic


@dataclass(frozen=True)
class Hypothesis:
    """What a call asks. It has a statistic with a fast path, or else a callable."""

    design: Design
    named: TestStatistic | None = None
    function: Callable[..., Any] | None = None
    # Whether "two-sided" means the upper tail.
    one_tail: bool = False
    # Turns the samples into what the design and the statistic take.
    adapt: Callable[[Sequence[Array]], Sequence[Array]] = list


class Ready(NamedTuple):
    """One piece of the data, ready to be resampled."""

    scorer: Scorer
    resamples: int
    exact: bool


class Tallied(NamedTuple):
    pvalue: Array
    low: Array
    high: Array
    distribution: Array | None


def _resample_count(plan: Arrangements, asked: float) -> int:
    if plan.count == 1:
        raise ValueError("This design has only one arrangement, so there is nothing to shuffle.")
    remedy = "Pass a smaller `n_resamples`: a million gives p to three decimals."
    if plan.count is None and asked == math.inf:
        raise ValueError(
            f"There are about 10^{plan.log10_count:.0f} arrangements to enumerate, past the limit "
            f"of {MOST_TEST_RESAMPLES:,}. {remedy}"
        )
    count = int(min(asked, plan.count or asked))
    refuse_past(count, MOST_TEST_RESAMPLES, "The number of resamples", remedy)
    return count


def _prepare(
    test: Hypothesis,
    piece: Piece,
    samples: Samples,
    options: TestOptions,
    seed: int,
    engine: Engine,
) -> Ready:
    plan = test.design.plan(piece.arrays)
    resamples = _resample_count(plan, options.n_resamples)
    source = Resampler(engine.backend, draws_for_test(plan, resamples, seed), options.dtype)
    if named := test.named:
        scorer = named_scorer(lambda x, source: named(test.adapt(x), source), piece, source, engine)
    else:
        assert test.function is not None
        make_plain = partial(
            Plain, test.function, options.vectorized,
            features=piece.shape, placement=samples.placement, resamples_first=True,
        )  # fmt: skip
        arranged = test.design.arrange(test.adapt(piece.arrays), source)
        scorer = callable_scorer(make_plain, arranged, resamples, engine)
    return Ready(scorer, resamples, source.draws.sampling == "all")


def _tally(ready: Ready, thresholds: Thresholds, engine: Engine, *, keep: bool) -> Tallied:
    backend, (scorer, resamples, exact) = engine.backend, ready
    shape = scorer.low.shape[0], resamples
    distribution = backend.empty(shape, backend.xp.float64) if keep else None

    def count(rows: range, scores: Array) -> Array:
        if distribution is not None:
            distribution[:, rows.start : rows.stop] = as_float(scores)
        return thresholds.tally(scores, backend)

    if finish := scorer.finish:
        done = range(scorer.head.shape[-1])
        counts = count(done, scorer.head)
        batches = engine.batches(
            lambda rows: (rows, scorer.score(Batch(rows))),
            range(done.stop, resamples),
            scorer.cost,
            lambda gathered: count(gathered[0], finish(gathered[1])),
        )
    else:

        def work(rows: range) -> Array:
            with np.errstate(all="ignore"):
                return count(rows, scorer.score(Batch(rows)))

        counts, batches = 0, engine.batches(work, range(resamples), scorer.cost)
    for _, more in batches:
        counts = counts + more
    hits = thresholds.hits(counts)
    p = pvalue(hits, resamples, thresholds.sides, exact=exact)
    low, high = (p, p) if exact else pvalue_interval(hits, resamples, thresholds.sides)
    return Tallied(p, low, high, distribution)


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


def run_test(
    given: Mapping[str, Any], test: Hypothesis, options: TestOptions
) -> PermutationTestResult:
    samples = clean_samples(
        given, options, paired=test.design.paired, resamples=options.n_resamples,
        named=test.named is not None,
    )  # fmt: skip
    seed, backend = seed_from(options.rng), samples.placement.backend
    engine = Engine(backend, options.batch, options.workers)
    with samples.placement.active():
        pieces = split(samples)
        readies = [_prepare(test, piece, samples, options, seed, engine) for piece in pieces]
        scorers = [ready.scorer for ready in readies]
        first = scorers[0]
        outputs = Outputs(samples, pieces, pieces[0].shape if first.shape is None else first.shape)
        resamples = max(ready.resamples for ready in readies)
        keep = keeps_distribution(options.keep_distribution, resamples * outputs.size)
        tail = tail_of(options.alternative, options.two_sided)
        if first.one_tail or (test.one_tail and options.alternative == "two-sided"):
            tail = "greater"
        tallies = [
            _tally(ready, Thresholds.of(tail, scorer.low, scorer.high), engine, keep=keep)
            for ready, scorer in zip(readies, scorers, strict=True)
        ]
        p, low, high, distributions = zip(*tallies, strict=True)
        return PermutationTestResult(
            statistic=outputs.values([scorer.statistic for scorer in scorers]),
            estimate=outputs.values([scorer.estimate for scorer in scorers]),
            pvalue=outputs.values(p),
            adjusted_pvalue=None,
            pvalue_interval=ConfidenceInterval(outputs.values(low), outputs.values(high)),
            exact=all(ready.exact for ready in readies),
            n_resamples=resamples,
            seed=seed,
            backend=backend.name,
            _distribution=_null_distribution(scorers, distributions, outputs) if keep else None,
        )
