"""What a statistic offers to the drivers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from reshuffle._arrays import Array, Integers, has_any, namespace
from reshuffle._backends import Backend
from reshuffle._design import Design
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch, BoundStatistic, Tile
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics.counting.protocol import Counter, Demand
from reshuffle._statistics.shifts import Shift

Tail: TypeAlias = Literal["greater", "less", "double", "absolute"]
# A call's samples, by the names that errors use.
Given: TypeAlias = Mapping[str, Any]
# From each sample's (features or 1, n) array for a tile.
Binder: TypeAlias = Callable[[Sequence[Array]], "BoundTest"]


class Observed(NamedTuple):
    """A test's view of the data. Each array is (outputs · features, 1)."""

    statistic: Array
    estimate: Array
    # Scores in this range tie with the data's.
    low: Array
    high: Array
    # False for a feature that no resample can change.
    varies: Array

    def of_rows(self, rows: Array) -> "Observed":
        return Observed._make(namespace(x).take(x, rows, axis=0) for x in self)


def unchanged(scores: Array) -> Array:
    return scores


class Rough(NamedTuple):
    """A tile's scores in float32. Those of a feature that no resample can change are exact."""

    scores: Array
    # No score is further than this from its value in float64.
    error: float
    # Those values, at some (feature, resample) rows.
    at: Callable[[Array], Array]


@dataclass
class BoundTest(BoundStatistic):
    """Its values are scores, which rise with the statistic and are 0 at no effect."""

    observed: Observed
    # The statistic is link(score) + null_value. All features share the link.
    link: Callable[[Array], Array] = unchanged
    null_value: Array = 0.0
    # The estimate's, in its shape, if the test reports one.
    standard_error: Array = None
    # From an output's number to what binds it to other data, on the same design and resamples.
    binder: Callable[[int], Binder] | None = None
    # What gives its exact distribution, if that is counted in place of any resamples.
    counter: Counter | None = None
    # On a CPU, quicker `values` for a reader that takes `Rough` tiles too. It gives an iterator.
    rough: Callable[[Batch], Iterator[Tile]] | None = None

    def estimating(self, estimate: Array) -> "BoundTest":
        return replace(self, observed=self.observed._replace(estimate=estimate))


# From some features' numbers and the (rows, 1) effects to take out of them: a test of those rows,
# and the scores of all its resamples.
Line: TypeAlias = Callable[[Array, Array], tuple[Observed, Array]]


class PolynomialBinder(ABC):
    """A `Binder` whose resamples are read once for every effect, as polynomials in it."""

    @abstractmethod
    def __call__(self, samples: Sequence[Array]) -> BoundTest: ...

    @abstractmethod
    def line(self, samples: Sequence[Array], engine: Engine) -> Line | None:
        """None if these samples must be bound at each effect after all."""


class Statistic(ABC):
    # What results call it.
    label: str
    # Whether it treats each feature alone, on any backend. The user's own function may not.
    portable = True


@dataclass(frozen=True, kw_only=True)
class TestStatistic(Statistic):
    label: str
    # What the estimate is, if it is not the statistic.
    estimate_label: str | None = None
    # Whether every departure makes it large, so that "two-sided" means the upper tail.
    upper_tail: bool = False
    # Whether rows are shuffled where their clusters' signs would be flipped.
    shuffles_rows: bool = False
    # Whether a few rows decide the estimate, so that its `flipped` test must agree.
    leveraged: bool = False

    def accept(self, given: Given, axis: int) -> "tuple[TestStatistic, Given]":
        """The form of the statistic that suits these samples, and the samples that it reads."""
        return self, given

    @abstractmethod
    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        """It raises if the data's design has no valid test of it."""

    def of_family(self, cases: Sequence[CompleteCases], engine: Engine) -> "TestStatistic":
        """With whatever it learns from all the features, which resampling must leave unchanged."""
        return self

    def choices(self, data: CompleteCases) -> "list[Choice]":
        """The statistic to bind to each share of the features."""
        return [(data, self)]

    def counter(self, data: CompleteCases, units: Units, demand: Demand) -> Counter | None:
        """What counts its exact distribution, if the call wants that and it is the way to go."""
        return None

    def narrowed(
        self, data: CompleteCases, resampler: Resampler, bound: BoundTest, wanted: Array
    ) -> "Narrowed | None":
        """`bound`, for at least the (outputs · features) that these host flags mark, if it can."""
        return None

    def guard(self, cases: Sequence[CompleteCases]) -> "TestStatistic | None":
        """A second test that must agree before this family's adjusted p-values are small."""
        return None

    def flipped(self, design: Design) -> "TestStatistic | None":
        """For a default that shuffles: a robust test of the same features, by flipping residuals.

        Where variances differ, shuffles miss the far tail that a pooled null distribution rests on.
        """
        return None

    def second_test(self, design: Design) -> "TestStatistic | None":
        """Another test of the same features. Each reports the larger of its two p-values."""
        return self.flipped(design) if self.leveraged else None

    def shifts(self, data: CompleteCases) -> list[Shift]:
        """For each output, how to take an effect out of the data, which inverts the test."""
        raise ValueError(
            f"`confidence_level` needs a statistic that measures one shift, and {self.label!r} is "
            "not known to. Use a test of means, medians, ranks or one coefficient, or get an "
            "interval from `bootstrap`."
        )

    def units(self, null: "Null", design: Design, backend: Backend) -> Units:
        return (Design.shuffles_of_rows if self.shuffles_rows else null)(design, backend)

    def labels(self, design: Design) -> tuple[str, str | None]:
        """What the statistic and the estimate are on this design."""
        return self.label + ", checked by flips" * self.leveraged, self.estimate_label

    def critical(self, data: CompleteCases, tail: float) -> float | None:
        """Roughly how far above its null value it is with this probability, if it has a scale."""
        return None

    def sided(self, alternative: str, two_sided: str) -> "tuple[TestStatistic, Tail]":
        """The form of the statistic that tests this alternative, and its tail."""
        if alternative == "less":
            return self, "less"
        if alternative == "greater" or self.upper_tail:
            return self, "greater"
        return self, "double" if two_sided == "double" else "absolute"


# A test of some of another's (outputs · features), and their numbers among those.
Narrowed: TypeAlias = tuple[BoundTest, Integers]
Choice: TypeAlias = tuple[CompleteCases, TestStatistic]
# A null hypothesis: what may be rearranged on a design, and how.
Null: TypeAlias = Callable[[Design, Backend], Units]


def features_with(wanted: Array, data: CompleteCases) -> tuple[Array, Integers]:
    """Flags for the features that have any `wanted` output, and the numbers of all theirs."""
    features = wanted.reshape(-1, data.features).any(axis=0)
    return features, np.flatnonzero(np.resize(features, len(wanted)))


def outputs_and_features_with(wanted: Array, data: CompleteCases) -> tuple[Array, Array, Integers]:
    """The same, for a statistic that can leave out outputs too."""
    outputs, features = (wanted.reshape(-1, data.features).any(axis=x) for x in (1, 0))
    return outputs, features, np.flatnonzero(np.outer(outputs, features))


def first_flagged(flags: Array) -> int | None:
    xp = namespace(flags)
    return int(xp.argmax(xp.astype(flags[:, 0], xp.int8))) if has_any(flags) else None


def require_defined(
    values: Array, data: CompleteCases, shape: Sequence[int], start: int = 0,
    cause: str | None = None,
) -> None:  # fmt: skip
    """`values` are those of the features from `start` on."""
    if (first := first_flagged(namespace(values).isnan(values))) is not None:
        where = data.place(start + first, shape)
        cause = cause or (
            "A constant sample or a mean of zero often leaves one undefined; leave such features "
            "out, or choose another statistic."
        )
        raise ValueError(f"The statistic is NaN on the data{where}. {cause}")
