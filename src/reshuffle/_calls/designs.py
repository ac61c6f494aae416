"""The ways a test rearranges its samples: each one's plan, and what a callable sees of it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, pooled, row_major
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._plans import Arrangements, Relabelling, Shuffles, SignFlips, bounds_of
from reshuffle._statistics.callables import repeated
from reshuffle._statistics.rounding import subtract

# A batch's rearranged samples, each as (features or 1, resamples, n).
Gather: TypeAlias = Callable[[Batch], list[Array]]


class Arranged(NamedTuple):
    observed: Sequence[Array]
    gather: Gather
    # The arrays whose rounding errors the statistic inherits.
    origins: Sequence[Array]


class Design(NamedTuple):
    paired: bool
    plan: Callable[[Sequence[Array]], Arrangements]
    arrange: Callable[[Sequence[Array], Resampler], Arranged]


def _flip(samples: Sequence[Array], source: Resampler) -> Arranged:
    x, y = samples
    values = as_float(x) if y is None else subtract(x, y)

    def gather(batch: Batch) -> list[Array]:
        signs = as_float(2 * source.counts(batch) - 1)
        return [values[:, None, :] * signs]

    return Arranged([values], gather, [x] if y is None or y.shape[-1] == 1 else [x, y])


def _slices(values: Array, samples: Sequence[Array]) -> list[Array]:
    cuts = bounds_of([x.shape[-1] for x in samples]).tolist()
    return [values[..., start:stop] for start, stop in pairwise(cuts)]


def _relabel(samples: Sequence[Array], source: Resampler) -> Arranged:
    values = row_major(pooled(samples))

    def gather(batch: Batch) -> list[Array]:
        return _slices(source.backend.take(values, source.indices(batch)), samples)

    return Arranged(_slices(values, samples), gather, [values])


def _swap_pairs(samples: Sequence[Array], source: Resampler) -> Arranged:
    backend, n = source.backend, samples[0].shape[-1]
    values = row_major(pooled(samples))
    own = backend.as_indices(backend.arange(0, n))

    def gather(batch: Batch) -> list[Array]:
        kept = source.counts(batch) * n
        return [backend.take(values, (own + n) - kept), backend.take(values, own + kept)]

    return Arranged(_slices(values, samples), gather, [values])


def _shuffle_within_rows(samples: Sequence[Array], source: Resampler) -> Arranged:
    backend, xp, count = source.backend, source.backend.xp, len(samples)
    values = pooled(samples)
    by_sample = xp.reshape(values, (values.shape[0], count, -1))
    by_row = row_major(xp.reshape(xp.permute_dims(by_sample, (0, 2, 1)), values.shape))

    def gather(batch: Batch) -> list[Array]:
        indices = source.indices(batch)
        return [backend.take(by_row, indices[:, at::count]) for at in range(count)]

    return Arranged(_slices(values, samples), gather, [values])


def _shuffle_each(samples: Sequence[Array], source: Resampler) -> Arranged:
    backend, n = source.backend, samples[0].shape[-1]
    samples = [row_major(x) for x in samples]

    def gather(batch: Batch) -> list[Array]:
        orders = _slices(source.indices(batch), samples)
        return [backend.take(x, orders[at] - at * n) for at, x in enumerate(samples)]

    return Arranged(samples, gather, samples)


def shuffles_first(samples: Sequence[Array]) -> bool:
    """A lone column beside many is the one to shuffle: all then share one matrix product."""
    return bool(samples[0].shape[0] < samples[1].shape[0])


def _shuffle_one(samples: Sequence[Array], source: Resampler) -> Arranged:
    backend, step = source.backend, -1 if shuffles_first(samples) else 1
    fixed, moving = samples[::step]
    moving = row_major(moving)

    def gather(batch: Batch) -> list[Array]:
        return [repeated(fixed, batch.rows), backend.take(moving, source.indices(batch))][::step]

    return Arranged(samples, gather, samples)


def _length(samples: Sequence[Array]) -> int:
    return int(samples[0].shape[-1])


def _group_sizes(samples: Sequence[Array]) -> Relabelling:
    return Relabelling(np.array([[x.shape[-1] for x in samples]], np.int64))


# The signs of x − y are flipped. y may be None.
SIGN_FLIPS = Design(True, lambda samples: SignFlips(_length(samples)), _flip)
RELABELLING = Design(False, _group_sizes, _relabel)
PAIRINGS = Design(True, lambda samples: Shuffles(bounds_of([_length(samples)])), _shuffle_one)
# The next three are SciPy's "samples" for two samples and for more, and its "pairings".
PAIR_SWAPS = Design(True, SIGN_FLIPS.plan, _swap_pairs)
ROW_SHUFFLES = Design(
    True,
    lambda samples: Shuffles(np.arange(_length(samples) + 1) * len(samples)),
    _shuffle_within_rows,
)
SAMPLE_SHUFFLES = Design(
    True, lambda samples: Shuffles(np.arange(len(samples) + 1) * _length(samples)), _shuffle_each
)
