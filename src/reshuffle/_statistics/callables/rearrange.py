"""What a callable sees of each design: the samples, rearranged."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple, TypeAlias

from reshuffle._arrays import Array, as_float, differs, pooled, ranges_of, row_major
from reshuffle._design import Design
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics.callables.function import repeated, rows_of_units
from reshuffle._statistics.rounding import subtract


class Arranged(NamedTuple):
    observed: Sequence[Array]
    # A batch's samples, each as (features or 1, resamples, n): at once, or resample by resample.
    gather: Callable[[Batch], Iterable[Sequence[Array]]]
    # The arrays whose rounding errors the statistic inherits.
    origins: Sequence[Array]
    varies: Array


Rearrange: TypeAlias = Callable[[Sequence[Array], Design, Resampler], Arranged]


def slices(values: Array, samples: Sequence[Array]) -> list[Array]:
    return [values[..., own] for own in ranges_of(x.shape[-1] for x in samples)]


def _signs(resampler: Resampler, batch: Batch) -> Array:
    return as_float(2 * resampler.row_counts(batch) - 1)


def flip(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    """The signs of x, or of x − y."""
    values = subtract(*samples) if len(samples) > 1 else as_float(samples[0])
    return Arranged(
        [values],
        lambda batch: [[values[:, None, :] * _signs(resampler, batch)]],
        [x for x in samples if x.shape[-1] > 1],
        differs(values, 0.0),
    )


def _reordered(values: Array, resampler: Resampler) -> Arranged:
    take, values = resampler.backend.take, row_major(values)
    return Arranged(
        [values],
        lambda batch: [[take(values, resampler.row_indices(batch))]],
        [values],
        differs(values),
    )


def relabel(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    if design.clusters_span_groups:
        raise ValueError(
            "A cluster holds several groups, so it has no label to move, and flipping its "
            "residuals is a valid test of means only. Use statistic='mean' or 'rank', or "
            "`compare`, which bootstraps any statistic. If the groups were assigned within each "
            "cluster, pass its labels as `strata` in place of `clusters`."
        )
    backend, clusters = resampler.backend, resampler.units.clusters
    whole = _reordered(pooled(samples), resampler)

    def gather(batch: Batch) -> list[list[Array]]:
        if clusters is None:
            return [slices(x, samples) for (x,) in whole.gather(batch)]
        picks = [resampler.indices(batch)[:, own] for own in ranges_of(resampler.plan.group_sizes)]
        each = rows_of_units(picks, [clusters] * len(picks), backend)
        return [[backend.take(whole.observed[0], rows) for rows in groups] for groups in each]

    return whole._replace(observed=slices(whole.observed[0], samples), gather=gather)


def swap_pairs(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    backend, n = resampler.backend, samples[0].shape[-1]
    values = row_major(pooled(samples))
    own, observed = backend.as_indices(backend.arange(0, n)), slices(values, samples)

    def gather(batch: Batch) -> list[list[Array]]:
        kept = resampler.row_counts(batch) * n
        return [[backend.take(values, (own + n) - kept), backend.take(values, own + kept)]]

    return Arranged(observed, gather, [values], differs(*observed))


def shuffle_within_rows(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    backend, xp, count = resampler.backend, resampler.backend.xp, len(samples)
    values = pooled(samples)
    by_sample = xp.reshape(values, (values.shape[0], count, -1))
    by_row = row_major(xp.reshape(xp.permute_dims(by_sample, (0, 2, 1)), values.shape))

    def gather(batch: Batch) -> list[list[Array]]:
        indices = resampler.indices(batch)
        return [[backend.take(by_row, indices[:, at::count]) for at in range(count)]]

    return Arranged(slices(values, samples), gather, [values], differs(values))


def shuffle_each(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    backend, n = resampler.backend, samples[0].shape[-1]
    samples = [row_major(x) for x in samples]

    def gather(batch: Batch) -> list[list[Array]]:
        orders = slices(resampler.row_indices(batch), samples)
        return [[backend.take(x, orders[at] - at * n) for at, x in enumerate(samples)]]

    return Arranged(samples, gather, samples, reduce(and_, map(differs, samples[:2])))


def lone_first(samples: Sequence[Array]) -> bool:
    """A lone column beside many is the one to shuffle: all then share one matrix product."""
    return bool(samples[0].shape[0] < samples[1].shape[0])


def move_one(samples: Sequence[Array], design: Design, resampler: Resampler) -> Arranged:
    """One of two samples moves against the other."""
    if design.clusters is not None:
        raise ValueError(
            "With `clusters`, residuals are flipped, which is no valid test of a callable. Use "
            "statistic='studentized' or 'spearman', or for an interval, "
            "bootstrap((x, y), function, paired=True, clusters=clusters)."
        )
    step = -1 if lone_first(samples) else 1
    fixed, moving = samples[::step]
    moved = _reordered(moving, resampler)

    def gather(batch: Batch) -> list[list[Array]]:
        return [[repeated(fixed, batch.rows), *each][::step] for each in moved.gather(batch)]

    varies = moved.varies & differs(fixed)
    return Arranged([fixed, *moved.observed][::step], gather, samples, varies)
