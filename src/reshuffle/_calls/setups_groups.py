"""Setups for independent samples: relabelling rows, relabelling clusters, or flipping clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reshuffle._arrays import Array, namespace, pooled
from reshuffle._backends.base import Backend
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls import arrange
from reshuffle._calls.setups import ONE_CLUSTER, Chosen, Setup, reordering, segments
from reshuffle._errors import DesignError
from reshuffle._inputs.labels import compact, per_unit, renumbered_by, straddles
from reshuffle._inputs.missing import Piece
from reshuffle._plans import Integers, Relabelling, SignFlips
from reshuffle._statistics import k_samples, two_samples, units
from reshuffle._statistics.catalogue import ESTIMATORS
from reshuffle._statistics.groups import contrast, quantile_contrast
from reshuffle._statistics.linear import Flavour, Linear
from reshuffle._statistics.means import Means
from reshuffle._statistics.model import Model, linear_model
from reshuffle._statistics.ranks import rank_scores
from reshuffle._statistics.rounding import Standardised, capped, standardise
from reshuffle._statistics.scorer import Scorer, TestStatistic

CONFOUNDED = (
    "The groups can't be compared within strata: the group is constant within every stratum, or "
    "some groups share no stratum with the rest. If each stratum is a unit that was assigned "
    "as a whole, pass it as `clusters`; otherwise leave out `strata`."
)
FLAVOURS: dict[str | None, Flavour] = {
    "welch": "robust", "t": "classical", "f": "classical", "mean": "coefficient", "rank": "score",
}  # fmt: skip


def _group_model(groups: Integers, strata: Integers | None, clusters: Integers | None) -> Model:
    """Each group against the last."""
    dummies = [groups == at for at in range(groups.max())]
    return linear_model(
        dummies, [], strata, clusters, flips=clusters is not None, collinear=CONFOUNDED
    )


@dataclass(frozen=True)
class _Labelled:
    """Samples with strata or clusters. Codes are for their rows, end to end."""

    chosen: Chosen
    # Whether this is k_sample_test, whose statistics are squares even for two groups.
    squared: bool
    backend: Backend
    groups: Integers
    strata: Integers | None
    clusters: Integers | None

    @cached_property
    def _within(self) -> Segments | None:
        return segments(self.backend, self.strata)

    @cached_property
    def _row_model(self) -> tuple[Array, Array]:
        model = _group_model(self.groups, self.strata, None)
        return self.backend.asarray(model.tested), self.backend.asarray(model.to_coefficients)

    def _estimate(self, samples: Sequence[Array]) -> Array:
        """Within-stratum differences, weighted by n₁n₂ / (n₁ + n₂)."""
        if self.chosen.name == "rank" and self.strata is None:
            return quantile_contrast(samples)
        data = standardise(*samples, strata=self._within)
        tested, to_coefficients = self._row_model
        over_last = data.z @ tested.T @ to_coefficients.T * data.length
        return contrast(self.backend.xp.concat([over_last, 0 * data.length], axis=-1))

    def _values(self, samples: Sequence[Array]) -> Array:
        values = pooled(samples)
        return rank_scores(values, self._within) if self.chosen.name == "rank" else values

    def _finished(self, statistic: TestStatistic) -> TestStatistic:
        def named(samples: Sequence[Array], source: Resampler) -> Scorer:
            scorer = replace(statistic(samples, source), estimate=self._estimate(samples))
            return _squared(scorer) if self.squared and self.groups.max() == 1 else scorer

        return named

    def _refuse(self, design: str) -> ValueError:
        name = "A quantile" if self.chosen.name == "median" else f"statistic={self.chosen.name!r}"
        return ValueError(
            f"{name} has no valid permutation test {design}. Use 'rank', or for a difference in "
            "quantiles, `compare`."
        )

    def flipped(self, clusters: Integers) -> Setup:
        """Some cluster holds several groups."""
        by_cluster = Segments(self.backend, clusters)
        plan = SignFlips(by_cluster.count)
        model = _group_model(self.groups, self.strata, clusters)

        def gathered(samples: Sequence[Array], source: Resampler) -> arrange.Arranged:
            whole = arrange.flip_residuals(pooled(samples), source, self._within, by_cluster)
            return whole._replace(
                observed=arrange.slices(whole.observed[0], samples),
                gather=lambda batch: [arrange.slices(x, samples) for (x,) in whole.gather(batch)],
            )

        if self.chosen.name is None:
            return Setup(plan, arrange=gathered)
        if self.chosen.name not in FLAVOURS:
            raise self._refuse("when a cluster holds both groups")
        linear = Linear(
            model, "coefficient" if self.chosen.name == "mean" else "robust", self.backend
        )

        def statistic(samples: Sequence[Array], source: Resampler) -> Scorer:
            return linear(standardise(self._values(samples), strata=self._within), source)

        return Setup(plan, self._finished(statistic))

    def relabelled(self) -> Setup:
        """Rows, or clusters that each lie in one group, change groups within their strata."""
        backend, name, k = self.backend, self.chosen.name, int(self.groups.max()) + 1
        strata = np.zeros_like(self.groups) if self.strata is None else self.strata
        cells, order, clusters = strata * k + self.groups, None, None
        if self.clusters is None:
            order = np.argsort(cells, kind="stable")
            cells = cells[order]
        else:
            codes, cells = renumbered_by(self.clusters, per_unit(cells, self.clusters))
            clusters = Segments(backend, codes)
        plan = Relabelling(np.bincount(cells, minlength=(strata.max() + 1) * k).reshape(-1, k))
        if plan.count == 1:
            raise DesignError(CONFOUNDED)
        if clusters and plan.sizes.sum(axis=0).min() < 2:
            raise DesignError(
                "A group has only one cluster, so it shows no variance. It needs two."
            )
        if name is None:
            if clusters:
                return Setup(plan, arrange=partial(arrange.relabel_clusters, clusters=clusters))
            return Setup(plan, arrange=partial(arrange.relabel, order=order))
        if name == "ks":
            raise self._refuse("built in for strata or clusters")
        in_order = reordering(order, backend)
        if name == "median":
            rows = slice(None) if order is None else order
            first = backend.asarray(self.groups[None, rows] == 0)
            within = Segments(backend, strata[rows])
            return Setup(
                plan,
                lambda x, source: units.of_quantiles(
                    in_order(pooled(x)), source, self.chosen.q, first, within, clusters
                ),
            )
        if clusters and self.strata is None:
            mean = ESTIMATORS["mean"]
            assert isinstance(mean, Means)
            return Setup(
                plan,
                self._finished(
                    lambda x, source: units.of_means(
                        [self._values(x)], source, mean, clusters, studentized=name != "mean"
                    )
                ),
            )
        model, of_units = _group_model(cells % k, cells // k, None), Segments(backend, cells // k)
        if clusters and name == "mean":  # A cluster's total stands for its rows.
            model = replace(
                model, to_coefficients=float(self._row_model[1][0, 0]) ** 2 / model.to_coefficients
            )
        linear = Linear(model, "robust" if clusters and name != "mean" else FLAVOURS[name], backend)

        def statistic(samples: Sequence[Array], source: Resampler) -> Scorer:
            if clusters is None:
                return linear(standardise(in_order(self._values(samples)), strata=of_units), source)
            rows = standardise(self._values(samples), strata=self._within)
            totals = standardise(clusters.sums(rows.z), strata=of_units)
            # If the totals are only rounding, every cluster sits at its stratum's mean.
            real = totals.length > 2 * rows.error + 1e-12
            error = capped(rows.error * float(clusters.sizes.max()) ** 0.5 / totals.length)
            return linear(
                Standardised(
                    backend.xp.where(real, totals.z, 0.0), totals.length * rows.length, error, None
                ),
                source,
            )

        return Setup(plan, self._finished(statistic))


def _squared(scorer: Scorer) -> Scorer:
    xp = namespace(scorer.low)
    least = xp.maximum(xp.maximum(scorer.low, -scorer.high), xp.zeros_like(scorer.low))

    def score(batch: Batch) -> Array:
        return scorer.score(batch) ** 2

    most = xp.maximum(scorer.high, -scorer.low)
    return replace(scorer, score=score, low=least**2, high=most**2, statistic=scorer.statistic**2)


def _unlabelled(chosen: Chosen, squared: bool, alternative: str) -> TestStatistic | None:
    if chosen.name is None:
        if squared or not isinstance(known := chosen.known, Means):
            return None
        return lambda x, source: units.of_means([pooled(x)], source, known, None, studentized=False)
    if squared:
        return k_samples.STATISTICS[chosen.name]
    if chosen.name == "median":
        return partial(two_samples.quantile, q=chosen.q)
    if chosen.name == "ks":
        return partial(two_samples.ks, alternative=alternative)
    return two_samples.STATISTICS[chosen.name]


def independent(
    chosen: Chosen, squared: bool, alternative: str, piece: Piece, backend: Backend
) -> Setup:
    sizes = [x.shape[-1] for x in piece.arrays]
    if not piece.labels.given:
        plan = Relabelling(np.array([sizes], np.int64))
        return Setup(plan, _unlabelled(chosen, squared, alternative), arrange.relabel)
    strata, clusters = (compact(np.concatenate(codes)) if codes else None for codes in piece.labels)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labelled = _Labelled(chosen, squared, backend, groups, strata, clusters)
    if clusters is None or not straddles(groups, clusters).any():
        return labelled.relabelled()
    if not clusters.any():
        raise DesignError(ONE_CLUSTER)
    return labelled.flipped(clusters)
