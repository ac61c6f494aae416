"""What calls return."""

import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reshuffle._arrays import Array


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval."""

    low: Array
    high: Array


class Deferred:
    """An array that is made when it is first read, or pickled."""

    def __init__(self, make: Callable[[], Array]) -> None:
        self._make: Callable[[], Array] | None = make
        self._lock = threading.Lock()

    def get(self) -> Array:
        with self._lock:
            if self._make:
                self._array, self._make = self._make(), None
        return self._array

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.get(),), 0)


def _kept(distribution: Array | None, name: str, seed: int) -> Array:
    if distribution is None:
        raise AttributeError(
            f"`{name}` was not kept: it was too large, or keep_distribution was False. To get "
            f"it, repeat the call with keep_distribution=True and rng={seed}."
        )
    return distribution.get() if isinstance(distribution, Deferred) else distribution


@dataclass(frozen=True, eq=False)
class PermutationTestResult:
    """The result of a test. Each array has one entry for each feature.

    Attributes
    ----------
    statistic
        The statistic on the data.
    estimate
        The effect, in the data's units. For a callable, it is the statistic.
    pvalue
        Never 0. A resample that ties with the data counts as being as extreme.
    adjusted_pvalue
        The p-value corrected across features, or None without `adjust`.
    pvalue_interval
        A 95% Wilson interval for the p-value that full enumeration would give.
    null_distribution
        The statistic on each resample, with resamples on the first axis.
    exact
        Whether every arrangement was enumerated.
    n_resamples
        How many arrangements were used.
    seed
        Pass it as `rng` to repeat the result.
    backend
        Where the work ran.
    """

    statistic: Array
    estimate: Array
    pvalue: Array
    adjusted_pvalue: Array | None
    pvalue_interval: ConfidenceInterval
    exact: bool
    n_resamples: int
    seed: int
    backend: str
    _distribution: Array | None = field(repr=False)

    @property
    def null_distribution(self) -> Array:
        return _kept(self._distribution, "null_distribution", self.seed)


@dataclass(frozen=True, eq=False)
class BootstrapResult:
    """The result of a bootstrap. Each array has one entry for each feature.

    Attributes
    ----------
    estimate
        The statistic on the data.
    confidence_interval
        Its `low` and `high` ends.
    standard_error, bias
        The bootstrap distribution's standard deviation, and its mean less the estimate.
    bootstrap_distribution
        The statistic on each resample, with resamples on the last axis.
    method, confidence_level
        How the interval was made.
    n_resamples
        How many resamples were used, with those of any `bootstrap_result`.
    seed
        Pass it as `rng` to repeat the result.
    backend
        Where the work ran.
    """

    estimate: Array
    confidence_interval: ConfidenceInterval
    standard_error: Array
    bias: Array
    method: str
    confidence_level: float
    n_resamples: int
    seed: int
    backend: str
    _distribution: Array | None = field(repr=False)

    @property
    def bootstrap_distribution(self) -> Array:
        return _kept(self._distribution, "bootstrap_distribution", self.seed)


@dataclass(frozen=True, eq=False)
class JackknifeResult:
    """The result of a jackknife. Each array has one entry for each feature.

    Attributes
    ----------
    estimate
        The statistic on the data. Subtract `bias` to correct it.
    bias, standard_error
        Quenouille's and Tukey's estimates.
    jackknife_distribution
        The statistic without each observation in turn, on the last axis, sample after sample.
    backend
        Where the work ran.
    """

    estimate: Array
    bias: Array
    standard_error: Array
    backend: str
    jackknife_distribution: Array = field(repr=False)
