"""The area under the ROC curve, from counts, with each model's scores sorted once."""

from collections.abc import Sequence
from functools import reduce
from operator import sub

from reshuffle._arrays import (
    Array,
    as_float,
    dot,
    total,
)
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.resampler import Batch
from reshuffle._errors import DesignError
from reshuffle._statistics.estimator import Estimator, Named, Scheme, Studentized
from reshuffle._statistics.ranks import midranks, sort_order


def area(positive: Array, scores: Array) -> Array:
    """Mann and Whitney's U over n₁n₀, for (k, n) arrays. It is NaN without both classes."""
    positive, n = as_float(positive), scores.shape[-1]
    count = total(positive)
    return (total(midranks(scores) * positive) - count * (count + 1) / 2) / (count * (n - count))


class _Places:
    """Where each of some cases falls among their rivals of the other class."""

    def __init__(self, scores: Array, own: Array, rivals: Array, backend: Backend) -> None:
        xp, self._backend = backend.xp, backend
        order = xp.take(rivals, sort_order(xp.take(scores, rivals)[None, :])[0, :])
        ordered, values = xp.take(scores, order), xp.take(scores, own)
        self._order = backend.as_indices(order[None, :])
        ends = [xp.searchsorted(ordered, values, side=side) for side in ("left", "right")]
        tied = xp.any(ends[0] != ends[1])
        self._ends = backend.as_indices(xp.stack(ends if tied else ends[:1]))

    def below(self, counts: Array) -> tuple[Array, Array]:
        """For each case, the counted rivals below it, with ties as half; and all those counted."""
        backend, sides = self._backend, self._ends.shape[0]
        reached = backend.running_totals(counts, self._order)
        ends = backend.take(reached, self._ends)
        below = ends[:, 0, :] if sides == 1 else (ends[:, 0, :] + ends[:, 1, :]) / 2
        return below, reached[:, -1:]


class _Feature:
    """One model's scores, or two models' to subtract. `counts` are (resamples, n)."""

    def __init__(self, positive: Array, models: Sequence[Array], backend: Backend) -> None:
        xp, self._backend = backend.xp, backend
        self._rows = rows = xp.nonzero(positive)[0], xp.nonzero(~positive)[0]
        self._indices = [backend.as_indices(x[None, :]) for x in rows]
        models = [xp.astype(x, xp.uint8) if x.dtype == xp.bool else x for x in models]
        self._places = [
            [_Places(x, *sides, backend) for x in models] for sides in (rows, rows[::-1])
        ]

    def _own(self, counts: Array, side: int) -> Array:
        return as_float(self._backend.take(counts, self._indices[side])[:, 0, :])

    def _placements(self, counts: Array, side: int) -> tuple[Array, Array]:
        """One class's counts, and DeLong's placement values, whose mean is the statistic."""
        each = (places.below(counts) for places in self._places[side])
        shares = (below / rivals for below, rivals in each)
        return self._own(counts, side), reduce(sub, (1 - x if side else x for x in shares))

    def value(self, counts: Array) -> Array:
        own, each = self._own(counts, 0), (places.below(counts) for places in self._places[0])
        wins = (dot(own, below) / rivals for below, rivals in each)
        return (reduce(sub, wins) / total(own)).T

    def error(self, counts: Array) -> Array:
        variance = 0.0
        for side in (0, 1):
            weights, placements = self._placements(counts, side)
            size = total(weights)
            deviations = placements - dot(weights, placements) / size
            variance = variance + dot(weights * deviations, deviations) / (size * (size - 1))
        xp = self._backend.xp
        return xp.sqrt(xp.where(variance > 1e-28, variance, 0.0)).T

    def leave_one_out(self, ones: Array) -> Array:
        xp, each = self._backend.xp, [self._placements(ones, side)[1] for side in (0, 1)]
        by_class = xp.concat([(total(x) - x) / float(x.shape[-1] - 1) for x in each], axis=-1)
        return xp.take(by_class, xp.argsort(xp.concat(list(self._rows))), axis=-1)


class Auc(Named):
    """Of (labels, scores), or first minus second of (labels, scores, other scores)."""

    def __init__(self, columns: int = 2) -> None:
        self.columns = columns

    def formula(self, *columns: Array) -> Array:
        labels, *models = columns
        return reduce(sub, (area(labels, scores) for scores in models))

    def prepare(self, columns: Sequence[Array], scheme: Scheme) -> Estimator:
        backend, xp, (labels, *models) = scheme.source.backend, scheme.source.backend.xp, columns
        count, n = max(x.shape[0] for x in models), labels.shape[-1]
        positive = labels[0, :] > 0
        if min(int(xp.count_nonzero(x)) for x in (positive, ~positive)) < 2:
            raise DesignError("The AUC needs at least two cases of each class.")
        features = [
            _Feature(positive, [x[min(at, x.shape[0] - 1), :] for x in models], backend)
            for at in range(count)
        ]
        ones = backend.as_indices(xp.ones_like(labels[:1, :]))

        def values(counts: Array) -> Array:
            return xp.concat([feature.value(counts) for feature in features])

        def errors(counts: Array) -> Array:
            return xp.concat([feature.error(counts) for feature in features])

        def leave_one_out() -> Array:
            return xp.concat([feature.leave_one_out(ones) for feature in features])

        def with_errors(batch: Batch) -> tuple[Array, Array]:
            return values(scheme.row_counts(batch)), errors(scheme.row_counts(batch))

        cost = Cost(24.0 * n + 16 * count, 3.0 * n * count * len(models))
        by_class = scheme.strata and scheme.strata.count == 2 and not scheme.clusters
        return Estimator(
            estimate=values(ones),
            replicate=lambda batch: values(scheme.row_counts(batch)),
            cost=cost,
            leave_one_out=leave_one_out,
            # Weighting a whole class up does not change the AUC.
            leave_unit_out=leave_one_out if by_class else None,
            studentize=lambda: Studentized(errors(ones), with_errors, cost),
        )
