"""Makes one `Scorer` for all the features of a piece, from a named statistic or a callable."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from reshuffle._arrays import Array, as_float, largest, namespace
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._calls.arrange import Arranged
from reshuffle._calls.setups import Setup
from reshuffle._engine import Engine
from reshuffle._inputs.missing import Piece
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.rounding import cancellation_noise, relative_noise, typical_deviation
from reshuffle._statistics.scorer import Scorer

# The resamples that show a callable's scale.
PILOT = 64
PER_FEATURE = ("low", "high", "statistic", "estimate", "varies")


def named_scorer(
    setup: Setup, piece: Piece, source: Resampler, engine: Engine, outputs: int
) -> Scorer:
    """`outputs` is how many scores the statistic has for each feature."""
    backend, xp = source.backend, source.backend.xp
    tiles = engine.tiles(piece.features, sum(x.shape[-1] for x in piece.arrays))
    if setup.one_by_one:
        tiles = [slice(at, at + 1) for at in range(piece.features)]

    def prepare(tile: slice) -> Scorer:
        assert setup.named is not None
        with np.errstate(all="ignore"):
            return setup.named(piece.tile(tile), source)

    scorers = engine.each(prepare, tiles)

    def score(batch: Batch) -> Array:
        scores = None
        for tile, scorer in zip(tiles, scorers, strict=True):
            part = xp.reshape(scorer.score(batch), (outputs, -1, batch.rows))
            if scores is None:
                scores = backend.empty((outputs, piece.features, batch.rows), part.dtype)
            scores[:, tile, :] = part
        return xp.reshape(scores, (-1, batch.rows))

    def joined(field: str) -> Array:
        parts = [getattr(scorer, field) for scorer in scorers]
        if isinstance(parts[0], float):
            return parts[0]
        width = parts[0].shape[-1]
        return xp.reshape(
            xp.concat([xp.reshape(x, (outputs, -1, width)) for x in parts], axis=1), (-1, width)
        )

    whole = scorers[0]
    if len(scorers) > 1:
        cost = Cost.in_turn([scorer.cost for scorer in scorers], 8 * outputs * piece.features)
        fields = {field: joined(field) for field in (*PER_FEATURE, "null_value")}
        whole = replace(whole, score=score, cost=cost, **fields)
    require_defined(whole.statistic, piece.shape if outputs == 1 else (outputs, *piece.shape), xp)
    return whole


def joint_scorer(scorers: Sequence[Scorer]) -> Scorer:
    """Several pieces' scorers as one, on the scale of the statistic, which they share."""
    xp = namespace(scorers[0].low)

    def begin(batch: Batch) -> list[Any]:
        rows = range(batch.start, batch.start + batch.rows)
        return [scorer.score(Batch(rows)) for scorer in scorers]

    def finish(begun: Sequence[Any]) -> Array:
        each = zip(scorers, begun, strict=True)
        return xp.concat([x.finish(own) if x.finish else x.link(as_float(own)) for x, own in each])

    with np.errstate(all="ignore"):
        low, high = (
            xp.concat([x.link(getattr(x, end)) for x in scorers]) for end in ("low", "high")
        )
    kept = sum(x.cost.bytes if x.finish else 24 * x.low.shape[0] for x in scorers)
    return Scorer(
        score=begin if scorers[0].finish else lambda batch: finish(begin(batch)),
        finish=finish if scorers[0].finish else None,
        cost=Cost.in_turn([x.cost for x in scorers], kept),
        low=low,
        high=high,
        statistic=None,
        estimate=None,
        varies=xp.concat([x.varies for x in scorers]),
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
        lambda rows: arranged.gather(Batch(rows)),
        range(min(PILOT, resamples)),
        plain.cost,
        plain.in_turn,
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
        tolerance += 4 * cancellation_noise(
            xp.concat([observed, head], axis=-1), size, plain.epsilon
        )
    return Scorer(
        score=arranged.gather,
        finish=plain.in_turn,
        head=head,
        shape=plain.shape,
        cost=plain.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=plain.per_output(as_float(arranged.varies)) + 0 * tolerance > 0,
    )
