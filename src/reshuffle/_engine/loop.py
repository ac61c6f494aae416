"""The one loop: each batch's values of a statistic go to some accumulators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from itertools import chain
from typing import Any, Protocol, TypeAlias

import numpy as np

from reshuffle._arrays import Array, namespace, ranges_of
from reshuffle._backends import Cost
from reshuffle._engine import Engine
from reshuffle._engine.threads import end_if_abandoned

# Some features, and their (features, resamples) values.
Tile: TypeAlias = tuple[slice, Array]


class Batch:
    """Some consecutive resamples. It keeps what was drawn, for every tile of features to use."""

    def __init__(self, resamples: range) -> None:
        self.resamples, self.start, self.rows = resamples, resamples.start, len(resamples)
        self._kept: dict[Any, Any] = {}

    def once(self, key: Any, make: Callable[[], Array]) -> Array:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


@dataclass
class BoundStatistic:
    """A statistic made ready for one data set: how to compute it on any batch."""

    # From a batch to a (features, resamples) array, a tuple of them, or an iterator of tiles.
    values: Callable[[Any], Any]
    cost: Cost
    _: KW_ONLY
    # The axes of its outputs, and then of the features.
    shape: tuple[int, ...] = ()
    # The labels of its first axes, if it has its own.
    names: tuple[tuple[Any, ...], ...] = ()
    # If given, it prepares the argument of `values`, which is then the user's code.
    gather: Callable[[Batch], Any] | None = None
    # The values of the first resamples, if they are already known.
    first: Array = None


def tiles_of(values: Any) -> Iterable[Tile]:
    if isinstance(values, Iterator):
        return values
    if isinstance(values, tuple):
        return zip(ranges_of(x.shape[0] for x in values), values, strict=True)
    return [(slice(0, values.shape[0]), values)]


def in_turn(
    each: Sequence[BoundStatistic], combine: Callable[[Iterator[Any]], Any], kept_bytes: float
) -> BoundStatistic:
    """Several statistics, each with draws of its own. `combine` gets their values one by one."""
    cost, gathers = Cost.in_turn([x.cost for x in each], kept_bytes), [x.gather for x in each]

    def values(batch: Batch) -> Any:
        return combine(x.values(Batch(batch.resamples)) for x in each)

    if not any(gathers):
        return BoundStatistic(values, cost, shape=each[0].shape, names=each[0].names)
    return BoundStatistic(
        lambda data: combine(iter([x.values(data.pop(0)) for x in each])),
        cost._replace(bytes=kept_bytes + sum(x.cost.bytes for x in each)),
        shape=each[0].shape,
        names=each[0].names,
        gather=lambda batch: [gather(Batch(batch.resamples)) for gather in filter(None, gathers)],
    )


class Tally(Protocol):
    """An accumulator's work on one batch. Tiles come in any order."""

    def update(self, features: slice, values: Array) -> None: ...

    def summary(self) -> Any: ...


class Accumulator(ABC):
    """Reduces a statistic's resampled values. Batches are tallied on any thread or machine."""

    @abstractmethod
    def start(self, resamples: range) -> Tally: ...

    @abstractmethod
    def merge(self, earlier: Any, later: Any) -> Any:
        """Two neighbouring batches' summaries as one."""

    @abstractmethod
    def finish(self, summary: Any) -> Any: ...


def joined(tiles: dict[int, Array]) -> Array:
    """Tiles, by their first feature, as one array."""
    parts = [tiles[start] for start in sorted(tiles)]
    return namespace(parts[0]).concat(parts) if len(parts) > 1 else parts[0]


class WholeMaps:
    """A tally for a summary that needs all of each resample's features at once."""

    def __init__(self, summarise: Callable[[Array], Any]) -> None:
        self._summarise, self._tiles = summarise, dict[int, Array]()

    def update(self, features: slice, values: Array) -> None:
        self._tiles[features.start] = values

    def summary(self) -> Any:
        return self._summarise(joined(self._tiles))


class _Written:
    def __init__(self, distribution: "Distribution", resamples: range) -> None:
        start = resamples.start - distribution.first
        self._distribution, self._columns = distribution, slice(start, start + len(resamples))
        self._unwritten: list[Any] = []

    def update(self, features: slice, values: Array) -> None:
        tile = features, self._columns, values
        self._unwritten = self._distribution.merge(self._unwritten, [tile])

    def summary(self) -> list[Any]:
        return self._unwritten


class Distribution(Accumulator):
    """Writes the values into some (features, resamples) arrays of one shape, end to end."""

    def __init__(self, *arrays: Array, first: int = 0) -> None:
        self.arrays, self.first = arrays, first

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker can't reach the arrays, so it sends its values back.
        return Distribution, (), {"first": self.first}

    def start(self, resamples: range) -> Tally:
        return _Written(self, resamples)

    def merge(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        if not self.arrays:
            return earlier + later
        for features, columns, values in earlier + later:
            which, start = divmod(features.start, self.arrays[0].shape[0])
            out = self.arrays[which]
            out[start : start + values.shape[0], columns] = values
        return []

    def finish(self, summary: list[Any]) -> Any:
        self.merge(summary, [])
        return self.arrays[0]


def accumulate(
    statistic: BoundStatistic, resamples: int | range, accumulators: Sequence[Accumulator],
    engine: Engine,
) -> list[Any]:  # fmt: skip
    """Each accumulator's result over some resamples, or over that many from the first."""
    resamples = resamples if isinstance(resamples, range) else range(resamples)
    compute, gather = statistic.values, statistic.gather

    def tallied(rows: range, values: Any) -> list[Any]:
        tallies = [x.start(rows) for x in accumulators]
        for tile in tiles_of(values):
            end_if_abandoned()
            for tally in tallies:
                tally.update(*tile)
        return [tally.summary() for tally in tallies]

    def merged(earlier: Sequence[Any], later: Sequence[Any]) -> list[Any]:
        return [x.merge(a, b) for x, a, b in zip(accumulators, earlier, later, strict=True)]

    def begin(rows: range) -> Any:
        with np.errstate(all="ignore"):  # Degenerate resamples divide by 0. The result says so.
            return (rows, gather(Batch(rows))) if gather else tallied(rows, compute(Batch(rows)))

    def call(begun: tuple[range, Any]) -> list[Any]:
        return tallied(begun[0], compute(begun[1]))

    known = 0 if statistic.first is None or resamples.start else statistic.first.shape[1]
    batches = engine.batches(
        begin, resamples[known:], statistic.cost, call if gather else None, merged
    )
    first = [tallied(range(known), statistic.first)] if known else []
    summaries = reduce(merged, chain(first, (summary for _, summary in batches)))
    return [x.finish(summary) for x, summary in zip(accumulators, summaries, strict=True)]


def distribution_of(
    statistic: BoundStatistic, features: int, resamples: int, engine: Engine
) -> Array:
    out = engine.backend.empty((features, resamples), engine.backend.xp.float64)
    return accumulate(statistic, resamples, [Distribution(out)], engine)[0]
