"""Scores all the features of a piece, a tile at a time, by a named statistic or a callable."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, cut, largest, namespace
from reshuffle._backends.base import Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._calls.arrange import Arranged
from reshuffle._calls.outputs import require_defined
from reshuffle._calls.setups import Setup
from reshuffle._engine import Engine
from reshuffle._inputs.missing import Piece
from reshuffle._statistics.callables import Plain
from reshuffle._statistics.rounding import cancellation_noise, relative_noise, typical_deviation
from reshuffle._statistics.scorer import Observed, Scorer

# The resamples that show a callable's scale.
PILOT = 64
PER_FEATURE = ("low", "high", "statistic", "estimate", "varies", "null_value")

# Ranges of (outputs · features), each with its scores.
Tiles: TypeAlias = Iterable[tuple[slice, Array]]


@dataclass(kw_only=True)
class Scoring(Observed):
    """As a `Scorer`, for a whole piece. `finish(begin(resamples))` gives a batch's tiles."""

    begin: Callable[[range], Any]
    finish: Callable[[Any], Tiles]
    cost: Cost
    # For a callable, which `finish` runs: the shape of its result, and the first scores.
    shape: tuple[int, ...] | None = None
    head: Array = None


def of_named(
    setup: Setup, piece: Piece, source: Resampler, engine: Engine, outputs: int
) -> Scoring:
    """`outputs` is how many scores the statistic has for each feature."""
    xp = source.backend.xp
    tiles = engine.tiles(piece.features, sum(x.shape[-1] for x in piece.arrays))
    if setup.one_by_one:
        tiles = cut(piece.features, 1)

    def prepare(tile: slice) -> Scorer:
        assert setup.named is not None
        with np.errstate(all="ignore"):
            return setup.named(piece.tile(tile), source)

    scorers = engine.each(prepare, tiles)

    def finish(batch: Batch) -> Iterator[tuple[slice, Array]]:
        for tile, scorer in zip(tiles, scorers, strict=True):
            scores, width = scorer.score(batch), tile.stop - tile.start
            if len(tiles) == 1:
                yield slice(0, scores.shape[0]), scores
                continue
            for at in range(outputs):
                start = at * piece.features + tile.start
                yield slice(start, start + width), scores[at * width : (at + 1) * width, :]

    def joined(field: str) -> Array:
        parts = [getattr(scorer, field) for scorer in scorers]
        if len(parts) == 1 or isinstance(parts[0], float):
            return parts[0]
        by_output = [xp.reshape(x, (outputs, -1, x.shape[-1])) for x in parts]
        return xp.reshape(xp.concat(by_output, axis=1), (-1, parts[0].shape[-1]))

    scoring = Scoring(
        begin=Batch,
        finish=finish,
        cost=Cost.in_turn(
            [x.cost for x in scorers], source.backend.held_bytes * outputs * piece.features
        ),
        link=scorers[0].link,
        one_tail=scorers[0].one_tail,
        **{field: joined(field) for field in PER_FEATURE},
    )
    require_defined(scoring.statistic, piece.shape if outputs == 1 else (outputs, *piece.shape), xp)
    return scoring


def of_callable(
    make_plain: Callable[[Sequence[Array]], Plain],
    arranged: Arranged,
    resamples: int,
    engine: Engine,
) -> Scoring:
    xp, plain = engine.backend.xp, make_plain(arranged.observed)
    observed = plain.observed
    require_defined(observed, plain.shape, xp)

    def begin(rows: range) -> Any:
        return arranged.gather(Batch(rows))

    if min(PILOT, resamples) * plain.cost.nanoseconds < 2e8:  # Not worth sending the data for.
        engine = replace(engine, executor=None)
    pilot = engine.batches(begin, range(min(PILOT, resamples)), plain.cost, plain.in_turn)
    head = xp.concat([scores for _, scores in pilot], axis=-1)
    with np.errstate(all="ignore"):
        sizes = [largest(xp.abs(as_float(x))) for x in arranged.origins]
        size = plain.per_output(reduce(xp.maximum, sizes))
        spread = typical_deviation(head, 64 * plain.epsilon * size)[1]
        noise = plain.per_output(relative_noise(arranged.origins, plain.epsilon))
        tolerance = spread * noise * (1.0 if plain.epsilon else 0.0)
        tolerance += 4 * plain.epsilon * xp.abs(observed)
        tolerance = xp.where(xp.isfinite(tolerance), tolerance, 0.0)
        tolerance += 4 * cancellation_noise(
            xp.concat([observed, head], axis=-1), size, plain.epsilon
        )
    return Scoring(
        begin=begin,
        finish=lambda gathered: [(slice(0, observed.shape[0]), plain.in_turn(gathered))],
        head=head,
        shape=plain.shape,
        cost=plain.cost,
        low=observed - tolerance,
        high=observed + tolerance,
        statistic=observed,
        estimate=observed,
        varies=plain.per_output(as_float(arranged.varies)) + 0 * tolerance > 0,
    )


def joint(each: Sequence[Scoring], held_bytes: float) -> Scoring:
    """Several pieces as one, on the scale of the statistic, which they share."""
    xp, starts = namespace(each[0].low), list(accumulate((x.low.shape[0] for x in each), initial=0))

    def finish(begun: list[Any]) -> Iterator[tuple[slice, Array]]:
        for scoring, start in zip(each, starts, strict=False):
            # Let go of each piece's draws once they are used.
            for tile, scores in scoring.finish(begun.pop(0)):
                yield slice(start + tile.start, start + tile.stop), scoring.link(as_float(scores))

    with np.errstate(all="ignore"):
        low, high = (xp.concat([x.link(getattr(x, end)) for x in each]) for end in ("low", "high"))
    held = held_bytes * starts[-1] + sum(x.cost.bytes for x in each if x.shape is not None)
    return Scoring(
        begin=lambda rows: [scoring.begin(rows) for scoring in each],
        finish=finish,
        cost=Cost.in_turn([x.cost for x in each], held),
        shape=each[0].shape,
        low=low,
        high=high,
        statistic=None,
        estimate=None,
        varies=xp.concat([x.varies for x in each]),
    )
