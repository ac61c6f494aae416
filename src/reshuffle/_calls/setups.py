"""What a design and a statistic come to on one piece of the data, and what setups share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from reshuffle._arrays import Array
from reshuffle._backends.base import Backend
from reshuffle._backends.segments import Segments
from reshuffle._calls.arrange import Arrange
from reshuffle._errors import DesignError
from reshuffle._inputs.labels import compact
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import choice
from reshuffle._plans import Arrangements, Integers
from reshuffle._statistics.catalogue import ESTIMATORS, recognise
from reshuffle._statistics.estimator import Named
from reshuffle._statistics.quantiles import Quantile
from reshuffle._statistics.scorer import TestStatistic

Statistic: TypeAlias = str | Callable[..., Any]
ONE_CLUSTER = (
    "All the observations are in one cluster, so there is nothing to shuffle. Leave out "
    "`clusters` if they are independent."
)


class Chosen(NamedTuple):
    """A test's statistic: a name, with a level if it is "median"; or else a callable."""

    name: str | None = None
    q: float = 0.5
    function: Any = None
    # What the callable is known to be.
    known: Named | None = None

    @staticmethod
    def of(statistic: Statistic, names: Collection[str]) -> "Chosen":
        """Callables that mean the same as a name get its fast path."""
        if not callable(statistic):
            return Chosen(choice(statistic, "statistic", names))
        known = recognise(statistic)
        if known is ESTIMATORS["mean"] and "mean" in names:
            return Chosen("mean")
        if isinstance(known, Quantile) and "median" in names:
            return Chosen("median", known.q)
        return Chosen(function=statistic, known=known)


@dataclass(frozen=True)
class Setup:
    """A plan, with a statistic that has a fast path, or with the way to feed a callable."""

    plan: Arrangements
    named: TestStatistic | None = None
    arrange: Arrange | None = None
    # Whether each feature needs a scorer of its own.
    one_by_one: bool = False


@dataclass(frozen=True)
class Hypothesis:
    """What a call asks."""

    setup: Callable[[Piece, Backend], Setup]
    paired: bool
    # The user's callable, unless every setup has a fast path.
    function: Callable[..., Any] | None = None
    # Whether "two-sided" means the upper tail.
    one_tail: bool = False
    # The axes that a named statistic has before the features'.
    outputs: tuple[int, ...] = ()
    several_estimates: bool = False
    # Whether it fits a linear model even without strata or clusters.
    modelled: bool = False
    # How missing values are left out: see `split`.
    series: bool = False
    same_rows: bool = False


def segments(backend: Backend, codes: Integers | None) -> Segments | None:
    return None if codes is None else Segments(backend, codes)


def paired_labels(piece: Piece) -> list[Integers | None]:
    """The strata and clusters of samples whose rows go together."""
    strata, clusters = (compact(codes[0]) if codes else None for codes in piece.labels)
    if clusters is not None and not clusters.any():
        raise DesignError(ONE_CLUSTER)
    return [strata, clusters]


def reordering(order: Integers | None, backend: Backend) -> Callable[[Array], Array]:
    if order is None:
        return lambda x: x
    on_device = backend.asarray(order)
    return lambda x: backend.xp.take(x, on_device, axis=-1)
