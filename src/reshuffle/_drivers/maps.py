"""Inference on maps, for any test.

A resample must rearrange all the features alike. Otherwise its map is rougher than the data's, its
clusters are smaller, and p-values come out far too small.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reshuffle._arrays import Array
from reshuffle._design.codes import per_unit
from reshuffle._drivers.checks import guarding, seconded
from reshuffle._drivers.outputs import Outputs
from reshuffle._drivers.parts import Part, Run, side_by_side
from reshuffle._engine.loop import accumulate
from reshuffle._inference.maps.largest import LargestInMap, MapInference
from reshuffle._inputs.adjacency import neighbours_of, refuse_reordered
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans.flips import SignFlips
from reshuffle._plans.shared_flips import SharedFlips
from reshuffle._statistics.protocol import BoundTest, Tail, TestStatistic

# The p-value that a default threshold stands for.
LEVEL = 0.05
ONE_SIDED: list[Tail] = ["greater", "less"]


def _default_threshold(part: Part, tail: Tail) -> float:
    data, statistic = part.data, part.statistic
    value = statistic.critical(data, LEVEL if tail in ONE_SIDED else LEVEL / 2)
    if value is None:
        raise ValueError(
            f"Clusters need a `threshold`, since {statistic.labels(data.design)[0]} has no known "
            "scale to set one by. Pass how far from its null value it must be, as a number in its "
            "own units, or use adjust='tfce', which needs none."
        )
    return value


def _with_shared_signs(run: Run, data: CompleteCases, statistic: TestStatistic) -> Part:
    """A unit has one sign for all the features that have it. No shuffle can be shared so."""
    everything = data.samples.design
    whole, own = (statistic.units(run.null, x, data.backend) for x in (everything, data.design))
    if not (isinstance(whole.plan, SignFlips) and isinstance(own.plan, SignFlips)):
        raise ValueError(
            f"adjust={run.options.adjust!r} must rearrange all features alike, so here they "
            "need the same missing values. Leave out the incomplete rows, fill their gaps, or "
            "make the incomplete features all NaN, which masks them."
        )
    units = data.rows
    assert units is not None
    if everything.clusters is not None and data.design.clusters is not None:
        units = per_unit(everything.clusters[units], data.design.clusters)
    return run.bind(data, statistic, units=own._replace(plan=SharedFlips(whole.plan, units)))


def _alike(run: Run, parts: Sequence[Part]) -> list[Sequence[Part]]:
    """The parts, bound to the same rearrangements, for each test that the map must pass.

    Where some features are too skewed to flip clusters, rows are shuffled. That loses the spatial
    pattern of the clusters' own effects, which flips keep. So the map must then pass both.
    """
    rows = {None if x.data.rows is None else x.data.rows.tobytes() for x in parts}

    def bound(part: Part, shuffles_rows: bool) -> Part:
        statistic = replace(part.statistic, shuffles_rows=shuffles_rows)
        if len(rows) > 1:
            return _with_shared_signs(run, part.data, statistic)
        same = shuffles_rows == part.statistic.shuffles_rows
        return part if same else run.bind(part.data, statistic)

    kinds = {False} | {x.statistic.shuffles_rows for x in parts}
    return [[bound(x, kind) for x in parts] for kind in sorted(kinds, reverse=True)]


class Maps:
    def __init__(self, run: Run, parts: Sequence[Part], tail: Tail, outputs: Outputs) -> None:
        options, samples, statistic = run.options, parts[0].data.samples, parts[0].statistic
        if tail == "less" and statistic.upper_tail and statistic.portable:
            raise ValueError(
                f"{statistic.label} is never below 0, so alternative='less' has no clusters. "
                "Leave `alternative` out."
            )
        self._run, self._tail, self._outputs = run, tail, outputs
        places = np.arange(outputs.size)
        each = [
            places if (own := x.data.positions) is None
            else places.reshape(-1, samples.features)[:, own].ravel()
            for x in parts
        ]  # fmt: skip
        self._places, self._thresholds, self.thresholds = np.concatenate(each), None, None
        if options.adjust != "tfce":
            given = options.threshold
            values = [_default_threshold(x, tail) if given is None else given for x in parts]
            self._thresholds = np.repeat(values, [len(x) for x in each])
            self.thresholds = min(values), max(values)
        # A callable may turn the features, or a lone sample, into a map of its own.
        shape, axes = outputs.shape, len(samples.shape)
        keeps_features = shape[-axes:] == samples.shape if axes else statistic.portable
        refuse_reordered(options.adjacency, samples.feature_names)
        self._neighbours = neighbours_of(
            options.adjacency, shape, len(shape) - axes if keeps_features else 0,
            earlier=options.adjust != "tfce" and len(parts) == 1,
        )  # fmt: skip
        self._tests, guards = _alike(run, parts), guarding(run, parts)
        self.guard = guards[0].statistic.label if guards else None
        flips = seconded(run, parts) if any(x.statistic.leveraged for x in parts) else []
        # A guard's null distribution is skewed, so each sign has its own.
        apart = [x for x in ONE_SIDED if x == tail] or ONE_SIDED
        self._checks = [x for x in ((guards, apart), (flips, [tail])) if x[0]]
        # The usual map has one part, whose own pass over the resamples can serve.
        alone = len(parts) == len(self._tests) == 1
        self.riders = self._accumulators(self._tests.pop(), [tail])[1] if alone else []

    def _accumulators(
        self, parts: Sequence[Part], tails: Sequence[Tail]
    ) -> tuple[BoundTest, list[LargestInMap]]:
        bound = parts[0].bound if len(parts) == 1 else side_by_side(parts)
        layout = self._run.options, self._neighbours, self._places, self._thresholds
        each = [LargestInMap(bound, tail, parts[0].resampler, *layout) for tail in tails]
        for largest in each:
            bound.cost = largest.with_cost(bound.cost)
        return bound, each

    def _tested(self, parts: Sequence[Part], tails: Sequence[Tail]) -> list[MapInference]:
        bound, each = self._accumulators(parts, tails)
        return accumulate(bound, parts[0].resampler.resamples, each, self._run.engine)

    def _checked(self, parts: Sequence[Part], tails: Sequence[Tail], labels: Array | None) -> Array:
        """The p-values of another statistic's map."""
        least = np.min([x.adjusted for x in self._tested(parts, tails)], axis=0)
        p = np.minimum(len(tails) * least, 1)
        if labels is None:
            return p
        # Its clusters differ a little, so each of the test's takes the best one that it meets.
        of_clusters = np.ones(labels.max() + 1)
        np.minimum.at(of_clusters, labels, p)
        return of_clusters[labels]

    def _sent(self, values: Array) -> Array:
        placement = self._outputs.placement
        return placement.depart(placement.backend.asarray(values.reshape(self._outputs.shape)))

    def fields(self, ridden: Sequence[MapInference]) -> dict[str, Array]:
        """Of the result. `ridden` is what the `riders` found."""
        found = [*ridden, *(self._tested(x, [self._tail])[0] for x in self._tests)]
        p, (_, measures, labels) = np.max([x.adjusted for x in found], axis=0), found[-1]
        p = np.max([p, *(self._checked(*x, labels) for x in self._checks)], axis=0)
        untested = np.full(len(p), math.nan)
        untested[self._places] = 0
        fields = {"adjusted_pvalue": self._sent(p + untested)}
        if labels is None:
            return fields | {"enhanced": self._sent(measures + untested)}
        members, keys = np.flatnonzero(labels), np.zeros((2, labels.max() + 1))
        keys[:, labels[members]] = -measures[members], p[members]
        ranks = np.r_[0, np.argsort(np.lexsort(keys[:, 1:])) + 1]
        return fields | {"cluster_labels": self._sent(ranks[labels])}
