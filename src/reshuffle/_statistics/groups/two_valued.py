"""Groups whose data has two values.

Its variance follows from its mean, so equal means are equal distributions, and pooling is exact.
"""

from collections.abc import Sequence

from reshuffle._arrays import (
    Array,
    array_like,
    as_float,
    fused,
    largest,
    namespace,
    pooled,
    sign,
    total,
)
from reshuffle._plans import Resampler
from reshuffle._statistics.corrected import signed_root
from reshuffle._statistics.groups.summaries import each_group, mean_contrast, sizes_of
from reshuffle._statistics.protocol import BoundTest, Observed, unchanged
from reshuffle._statistics.rounding import EPSILON, standardise, subtract
from reshuffle._statistics.ties import ties


@fused
def _is_larger(samples: Sequence[Array]) -> tuple[Array, Array]:
    """Which values are the largest, and whether all the others are equal."""
    x = pooled(samples)
    x = subtract(x, x[:, :1])
    most, least = largest(x), -largest(-x)
    two = namespace(x).all((x == most) | (x == least), axis=-1, keepdims=True) & (most > least)
    return as_float(x == most), two


def has_two_values(samples: Sequence[Array]) -> Array:
    return _is_larger(samples)[1]


@fused
def _deviance(but_last: Array, events: Array, n: Array, *, signed: bool) -> Array:
    """G = 2·Σ O·log(O / E), from the groups' counts of events on the last axis.

    Unlike t's, its scale suits rare events, so max-t can set it beside other features.
    """
    xp, rate = namespace(n), events / total(n)
    counts = xp.concat([as_float(but_last), events - total(as_float(but_last))], axis=-1)
    cells = (counts, n * rate), (n - counts, n * (1 - rate))
    deviance = abs(2 * total(sum(x * xp.log(xp.where(x > 0, x / e, 1.0)) for x, e in cells)))
    return deviance * sign((counts - n * rate)[..., :1]) if signed else deviance


def likelihood_ratio(resampler: Resampler, samples: Sequence[Array], *, signed: bool) -> BoundTest:
    """G or, for two groups, its signed root, which orders tables as Fisher's exact test does."""
    hits, two = _is_larger(samples)
    n, events = array_like(hits, sizes_of(samples), hits.dtype), total(hits)
    sums = resampler.sums([hits])
    own = _deviance(each_group(total, hits, samples)[:, :-1], events, n, signed=signed)
    near = ties(own, 16 * EPSILON * (hits.shape[-1] + abs(own)))
    estimate = mean_contrast(standardise(*samples), samples)
    return BoundTest(
        lambda x: _deviance(sums.read(x)[0].mT, events[..., None], n, signed=signed)[..., 0],
        sums.cost._replace(
            bytes=4 * sums.cost.bytes,
            nanoseconds=sums.cost.nanoseconds + 40 * len(samples) * hits.shape[0],
        ),
        Observed(signed_root(own) if signed else own, estimate, *near, two),
        signed_root if signed else unchanged,
    )
