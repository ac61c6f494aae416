"""Makes one `Scorer` for all the features of a piece, from a named statistic or a callable."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from reshuffle._arrays import Array, as_float, largest
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._calls.designs import Arranged
from reshuffle._engine import Engine
from reshuffle._inputs.missing import Piece
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.rounding import relative_noise, typical_deviation
from reshuffle._statistics.scorer import Scorer, TestStatistic

# The resamples that show a callable's scale.
PILOT = 64
PER_FEATURE = ("low", "high", "statistic", "estimate", "varies")


def named_scorer(
    statistic: TestStatistic, piece: Piece, source: Resampler, engine: Engine
) -> Scorer:
    backend = source.backend
    tiles = engine.tiles(piece.features, source.plan.n)

    def prepare(tile: slice) -> Scorer:
        with np.errstate(all="ignore"):
            return statistic(piece.tile(tile), source)

    scorers = engine.each(prepare, tiles)
    if len(scorers) == 1:
        return scorers[0]

    def score(batch: Batch) -> Array:
        scores = None
        for tile, scorer in zip(tiles, scorers, strict=True):
            part = scorer.score(batch)
            if scores is None:
                scores = backend.empty((piece.features, batch.rows), part.dtype)
            scores[tile, :] = part
        return scores

    def joined(field: str) -> Array:
        parts = [getattr(scorer, field) for scorer in scorers]
        return parts[0] if isinstance(parts[0], float) else backend.xp.concat(parts)

    return Scorer(
        score=score,
        cost=Cost.in_turn([scorer.cost for scorer in scorers], 8 * piece.features),
        link=scorers[0].link,
        one_tail=scorers[0].one_tail,
        **{field: joined(field) for field in (*PER_FEATURE, "null_value")},
    )


def require_defined(values: Array, shape: Sequence[int], xp: Any, start: int = 0) -> None:
    """`values` are those of the features from `start` on."""
    if xp.any(xp.isnan(values)):
        first = start + int(xp.argmax(xp.astype(xp.isnan(values[:, 0]), xp.int8)))
        where = f" at {tuple(map(int, np.unravel_index(first, shape)))}" if shape else ""
        raise ValueError(
            f"The statistic is NaN on the data{where}. A constant sample or a mean of zero often "
            "leaves one undefined; leave such features out, or choose another statistic."
        )


def callable_scorer(
    make_plain: Callable[[Sequence[Array]], Plain],
    arranged: Arranged,
    resamples: int,
    engine: Engine,
) -> Scorer:
    xp, plain = engine.backend.xp, make_plain(arranged.observed)
    observed = plain.observed
    require_defined(observed, plain.shape, xp)
    pilot = engine.batches(
        lambda rows: arranged.gather(Batch(rows)), range(min(PILOT, resamples)), plain.cost, plain
    )
    head = xp.concat([scores for _, scores in pilot], axis=-1)
    with np.errstate(all="ignore"):
        sizes = [largest(xp.abs(as_float(x))) for x in arranged.origins]
        size = plain.per_output(reduce(xp.maximum, sizes))
        spread = typical_deviation(head, 64 * plain.epsilon * size)[1]
        noise = plain.per_output(relative_noise(arranged.origins, plain.epsilon))
        tolerance = spread * noise * (1.0 if plain.epsilon else 0.0) + 4 * plain.epsilon * xp.abs(
            observed
        )
        tolerance = xp.where(xp.isfinite(tolerance), tolerance, 0.0)
    return Scorer(
        score=arranged.gather,
        finish=plain,
        head=head,
        shape=plain.shape,
        cost=plain.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=xp.ones_like(observed, dtype=xp.bool),
    )
