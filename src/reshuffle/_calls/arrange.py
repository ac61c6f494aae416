"""What a callable sees of each design: the samples, rearranged."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import pairwise
from operator import and_
from typing import NamedTuple, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, differs, pooled, ranges_of, row_major
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._plans import Integers, Relabelling
from reshuffle._statistics.callables import repeated, rows_of_units
from reshuffle._statistics.rounding import standardise, subtract


class Arranged(NamedTuple):
    observed: Sequence[Array]
    # A batch's samples, each as (features or 1, resamples, n): at once, or resample by resample.
    gather: Callable[[Batch], Iterable[Sequence[Array]]]
    # The arrays whose rounding errors the statistic inherits.
    origins: Sequence[Array]
    varies: Array


Arrange: TypeAlias = Callable[[Sequence[Array], Resampler], Arranged]


def slices(values: Array, samples: Sequence[Array]) -> list[Array]:
    return [values[..., own] for own in ranges_of(x.shape[-1] for x in samples)]


def _indices(source: Resampler, order: Integers | None) -> Callable[[Batch], Array]:
    """The index matrix in the user's own order of rows, where the plan's is `order`."""
    if order is None:
        return source.indices
    backend, plan = source.backend, source.plan
    slots = order[plan.observed] if isinstance(plan, Relabelling) else order
    rows = backend.as_indices(order[None, :])
    back = backend.asarray(np.argsort(slots))
    return lambda batch: backend.xp.take(
        backend.take(rows, source.indices(batch))[0, ...], back, axis=1
    )


def _signs(source: Resampler, clusters: Segments | None, batch: Batch) -> Array:
    return as_float(2 * source.counts(batch, clusters) - 1)


def flip(samples: Sequence[Array], source: Resampler, clusters: Segments | None = None) -> Arranged:
    """The signs of x − y. y may be None."""
    x, y = samples
    values = as_float(x) if y is None else subtract(x, y)
    return Arranged(
        [values],
        lambda batch: [[values[:, None, :] * _signs(source, clusters, batch)]],
        [x] if y is None or y.shape[-1] == 1 else [x, y],
        differs(values, 0.0),
    )


def flip_residuals(
    values: Array, source: Resampler, strata: Segments | None, clusters: Segments
) -> Arranged:
    """The signs of whole clusters' distances from their strata's means."""
    data = standardise(values, strata=strata)
    residuals = (data.z * data.length)[:, None, :]
    floats = as_float(values)

    def gather(batch: Batch) -> list[list[Array]]:
        return [[floats[:, None, :] + residuals * (_signs(source, clusters, batch) - 1)]]

    return Arranged([floats], gather, [values], data.length > 0)


def relabel(samples: Sequence[Array], source: Resampler, order: Integers | None = None) -> Arranged:
    values, indices = row_major(pooled(samples)), _indices(source, order)
    return Arranged(
        slices(values, samples),
        lambda batch: [slices(source.backend.take(values, indices(batch)), samples)],
        [values],
        differs(values),
    )


def relabel_clusters(samples: Sequence[Array], source: Resampler, clusters: Segments) -> Arranged:
    backend, plan, values = source.backend, source.plan, row_major(pooled(samples))
    assert isinstance(plan, Relabelling)

    def gather(batch: Batch) -> list[list[Array]]:
        picks = [source.indices(batch)[:, a:b] for a, b in pairwise(plan.cuts.tolist())]
        each = rows_of_units(picks, [clusters] * len(picks), backend)
        return [[backend.take(values, rows) for rows in groups] for groups in each]

    return Arranged(slices(values, samples), gather, [values], differs(values))


def swap_pairs(
    samples: Sequence[Array], source: Resampler, clusters: Segments | None = None
) -> Arranged:
    backend, n = source.backend, samples[0].shape[-1]
    values = row_major(pooled(samples))
    own, observed = backend.as_indices(backend.arange(0, n)), slices(values, samples)

    def gather(batch: Batch) -> list[list[Array]]:
        kept = source.counts(batch, clusters) * n
        return [[backend.take(values, (own + n) - kept), backend.take(values, own + kept)]]

    return Arranged(observed, gather, [values], differs(*observed))


def shuffle_within_rows(samples: Sequence[Array], source: Resampler) -> Arranged:
    backend, xp, count = source.backend, source.backend.xp, len(samples)
    values = pooled(samples)
    by_sample = xp.reshape(values, (values.shape[0], count, -1))
    by_row = row_major(xp.reshape(xp.permute_dims(by_sample, (0, 2, 1)), values.shape))

    def gather(batch: Batch) -> list[list[Array]]:
        indices = source.indices(batch)
        return [[backend.take(by_row, indices[:, at::count]) for at in range(count)]]

    return Arranged(slices(values, samples), gather, [values], differs(values))


def shuffle_each(
    samples: Sequence[Array], source: Resampler, order: Integers | None = None
) -> Arranged:
    backend, n, indices = source.backend, samples[0].shape[-1], _indices(source, order)
    samples = [row_major(x) for x in samples]

    def gather(batch: Batch) -> list[list[Array]]:
        orders = slices(indices(batch), samples)
        return [[backend.take(x, orders[at] - at * n) for at, x in enumerate(samples)]]

    return Arranged(samples, gather, samples, reduce(and_, map(differs, samples[:2])))


def lone_first(samples: Sequence[Array]) -> bool:
    """A lone column beside many is the one to shuffle: all then share one matrix product."""
    return bool(samples[0].shape[0] < samples[1].shape[0])


def shuffle_one(
    samples: Sequence[Array], source: Resampler, order: Integers | None = None
) -> Arranged:
    backend = source.backend
    step = -1 if lone_first(samples) else 1
    indices = _indices(source, order)
    fixed, moving = samples[::step]
    moving = row_major(moving)

    def gather(batch: Batch) -> list[Sequence[Array]]:
        return [[repeated(fixed, batch.rows), backend.take(moving, indices(batch))][::step]]

    return Arranged(samples, gather, samples, differs(fixed) & differs(moving))
