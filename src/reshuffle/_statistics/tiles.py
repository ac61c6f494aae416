"""Test statistics with a fast path, which are bound to a tile of features at a time."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from reshuffle._arrays import Array, namespace
from reshuffle._backends import Cost
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch, Tile, tiles_of
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler
from reshuffle._statistics import protocol
from reshuffle._statistics.protocol import (
    BoundTest,
    Narrowed,
    Observed,
    TestStatistic,
    features_with,
    require_defined,
)
from reshuffle._statistics.sparse import SparseResampler, detached, rebound

Binder: TypeAlias = protocol.Binder
PlainBinder: TypeAlias = Callable[[Resampler, Sequence[Array]], BoundTest]


@dataclass(frozen=True, kw_only=True)
class FastTest(TestStatistic):
    # The axes that it has before the features'. A tile's scores run through those first.
    outputs: tuple[int, ...] = ()

    @abstractmethod
    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        """Do once whatever all the features share, such as reducing a model."""

    def tiles(self, data: CompleteCases, engine: Engine) -> list[slice]:
        return engine.tiles(data.features, data.length)

    def uses_blas(self, design: Design) -> bool:
        """Strata and clusters bring a linear model."""
        return not design.is_plain

    def sums_scores(self, design: Design) -> bool:
        """Whether it holds only `Resampler.sums` of terms in which equal values stay equal."""
        return False

    def _tile_binder(
        self, data: CompleteCases, resampler: Resampler, binder: Binder
    ) -> Callable[[slice], BoundTest]:
        if not data.samples.is_sparse:
            return lambda tile: binder(data.tile(tile))
        # A sample that serves every feature would be stored again for each.
        shared = any(x.shape[0] == 1 for x in data.samples.arrays)
        if resampler.plan.masked and self.sums_scores(data.design) and not shared:
            compressing = self.binder(data, SparseResampler(resampler))
            return lambda tile: detached(compressing(data.tile(tile)))
        return lambda tile: rebound(
            lambda: binder(data.tile(tile)), (tile.stop - tile.start) / data.samples.features
        )

    def _by_tiles(
        self, data: CompleteCases, resampler: Resampler, known: Binder | None = None
    ) -> BoundTest:
        engine, shape = resampler.engine, (*self.outputs, *data.shape)
        with engine.preparing(uses_blas=self.uses_blas(data.design)), np.errstate(all="ignore"):
            binder, tiles = known or self.binder(data, resampler), self.tiles(data, engine)
            bind_tile = self._tile_binder(data, resampler, binder)
            if len(tiles) == 1:
                bound = bind_tile(tiles[0])
            else:  # Each thread has an `errstate` of its own.
                each = engine.each(np.errstate(all="ignore")(bind_tile), tiles)
                bound = joined(each, tiles, math.prod(self.outputs))
        bound.cost = Cost.in_turn([bound.cost], engine.backend.held_bytes * math.prod(shape))
        bound.shape, bound.binder = shape, lambda _: binder
        return bound

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        bound = self._by_tiles(data, resampler)
        require_defined(bound.observed.statistic, data, bound.shape)
        return bound

    def narrowed(
        self, data: CompleteCases, resampler: Resampler, bound: BoundTest, wanted: Array
    ) -> Narrowed | None:
        features, rows = features_with(wanted, data)
        binder = bound.binder(0) if bound.binder else None
        return (self._by_tiles(data.subset(features), resampler, binder), rows) if binder else None


def joined(each: Sequence[BoundTest], tiles: Sequence[slice], outputs: int) -> BoundTest:
    xp, features = namespace(each[0].observed.low), tiles[-1].stop

    def values(batch: Batch) -> Iterator[Tile]:
        for tile, bound in zip(tiles, each, strict=True):
            scores, width = bound.values(batch), tile.stop - tile.start
            for at in range(outputs):
                start = at * features + tile.start
                yield slice(start, start + width), scores[at * width : (at + 1) * width, :]

    def rough(batch: Batch) -> Iterator[Tile]:
        for tile, bound in zip(tiles, each, strict=True):
            ((_, scores),) = tiles_of((bound.rough or bound.values)(batch))
            yield tile, scores

    def whole(*parts: Array) -> Array:
        if isinstance(parts[0], float | None):
            return parts[0]
        by_output = [xp.reshape(x, (outputs, -1, x.shape[-1])) for x in parts]
        return xp.reshape(xp.concat(by_output, axis=1), (-1, parts[0].shape[-1]))

    observed = Observed._make(map(whole, *(x.observed for x in each)))
    cost, null_value = Cost.in_turn([x.cost for x in each], 0), whole(*(x.null_value for x in each))
    errors = whole(*(x.standard_error for x in each))
    bound = BoundTest(values, cost, observed, each[0].link, null_value, errors)
    return replace(bound, rough=rough) if each[0].rough and outputs == 1 else bound
