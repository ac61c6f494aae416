"""`stop_after`: rounds of resamples, each for the features that have not yet had enough hits.

A feature's stopping point is a property of its own stream of scores, so rounds shape only the time.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers, as_float
from reshuffle._backends import Backend
from reshuffle._drivers.parts import Part, Run
from reshuffle._engine.loop import Distribution, accumulate
from reshuffle._inference.pvalues import PValues
from reshuffle._inference.stopping import Hits, LastHits
from reshuffle._statistics.protocol import BoundTest

# A shorter round would not repay its set-up.
LEAST_ROUND_NANOSECONDS, LEAST_ROUND, EFFICIENT_ROUND = 1e6, 16, 128
# Each round adds this share of the resamples so far. The user's code is dear, so less is risked.
GROWTH, CALLABLE_GROWTH = 1, 1 / 4
# The statistic is bound afresh once no more than this share of its features are still going.
# Sparse data takes far longer to bind than to score, and both sets of terms are then held.
NARROWED_SHARE, SPARSE_NARROWED_SHARE = 0.75, 0.125


class Stopped(NamedTuple):
    pvalues: PValues
    # (outputs · features, 1).
    used: Array
    # If they are kept, after their link, which narrowing can change. NaN follows a feature's last.
    scores: Array | None


def _length(bound: BoundTest, done: int, lacking: Array) -> int:
    """Of the next round."""
    cost, growth = bound.cost, CALLABLE_GROWTH if bound.gather else GROWTH
    if not done and bound.first is not None:
        return int(bound.first.shape[1])
    least = max(LEAST_ROUND_NANOSECONDS / cost.nanoseconds, min(cost.least_rows, EFFICIENT_ROUND))
    soonest = lacking[:, lacking.any(axis=0)].sum(axis=0).min()  # No feature can stop before this.
    return math.ceil(max(growth * done, least, soonest, LEAST_ROUND))


def _with_room(bound: BoundTest, lacking: Array) -> BoundTest:
    """Each tail's list of hits may be as long as the batch."""
    return replace(bound, cost=bound.cost._replace(bytes=bound.cost.bytes + 8 * lacking.size))


def _spread(scores: Array, rows: Integers, size: int, backend: Backend) -> Array:
    """Some features' scores, in a row for each of them all. The other rows are never read."""
    source = np.zeros(size, np.int64)
    source[rows] = np.arange(len(rows))
    return backend.xp.take(scores, backend.asarray(source), axis=0)


def stopped(run: Run, part: Part, wanted: int, *, keep: bool) -> Stopped:
    (data, statistic, bound, resampler), engine = part, run.engine
    backend, size, total = engine.backend, bound.observed.low.shape[0], resampler.resamples
    hits, rows, narrows = Hits(min(wanted, total + 1), run.tail, size), np.arange(size), True
    done, blocks = 0, []
    share = SPARSE_NARROWED_SHARE if data.samples.is_sparse else NARROWED_SHARE
    while done < total and (going := hits.going).any():
        if narrows and going.sum() <= share * len(rows):
            fewer = statistic.narrowed(data, resampler, part.bound, going)
            narrows, (bound, rows) = fewer is not None, fewer or (bound, rows)
        lacking = hits.lacking[:, rows]
        own = range(done, min(done + _length(bound, done, lacking), total))
        scores = backend.empty((len(rows), len(own)), backend.xp.float64) if keep else None
        each = [LastHits(bound.observed, run.tail, lacking, done, backend)]
        found, *_ = accumulate(
            _with_room(bound, lacking), own,
            [*each, *[Distribution(scores, first=done)] * keep], engine,
        )  # fmt: skip
        hits.add(rows, found)
        if keep:
            with np.errstate(all="ignore"):
                linked = backend.xp.where(backend.xp.isnan(scores), scores, bound.link(scores))
            blocks.append(_spread(linked, rows, size, backend))
        done = own.stop
    engine.progress.advance(total - done)
    pvalues, used = hits.pvalues(total, exhaustive=resampler.exhaustive), hits.used(total)
    longest, used, scores = int(used.max()), backend.asarray(used), None
    if keep:
        xp, in_time = backend.xp, as_float(backend.arange(0, longest)) < used
        scores = xp.where(in_time, xp.concat(blocks, axis=1)[:, :longest], xp.nan)
    return Stopped(PValues(*map(backend.asarray, pvalues[:3])), used, scores)
