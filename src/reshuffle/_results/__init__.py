"""What calls return."""

import copy
import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from reshuffle._arrays import Array
from reshuffle._display.clusters import cluster_columns
from reshuffle._display.frame import as_cluster_frame, as_frame
from reshuffle._display.html import as_html
from reshuffle._display.plot import draw
from reshuffle._display.summary import summarise
from reshuffle._display.table import Table
from reshuffle._display.text import as_text
from reshuffle._results.format_1 import from_format_1

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval."""

    low: Array
    high: Array


class ExactDistribution(NamedTuple):
    """A statistic's distinct values under the null hypothesis, ascending, and their chances."""

    values: Array
    probabilities: Array


@dataclass(frozen=True, kw_only=True)
class About:
    """What a result needs to describe itself."""

    # Such as "Two-sample test".
    title: str
    # What the statistic is and, if that is something else, the estimate.
    label: str
    estimate_label: str | None = None
    # A data frame's names for the features.
    features: tuple[Any, ...] | None = None
    # A callable's own labels for the axes of its outputs, which come before the features'.
    outputs: tuple[tuple[Any, ...], ...] = ()
    # For a test: "greater", "less", "double" or "absolute", and what that measures from.
    tail: str | None = None
    null_value: Array = 0.0
    adjust: str | None = None
    # For an autocorrelation test: the lags, along the leading axis.
    lags: Sequence[int] | None = None
    # For a bootstrap or a jackknife: the kind of blocks.
    blocks: str | None = None
    # The same: a checksum of the samples' sizes and labels. Older stored results have none.
    design: str | None = None
    # The rows, groups, strata and clusters that it ran on. Older stored results don't say.
    data: str | None = None
    # For a test: the least p-value, after any adjustment, that its resamples could have given.
    least_pvalue: float | None = None
    # For a map's clusters: the least and the most threshold. Missing values can make them differ.
    thresholds: tuple[float, float] | None = None
    # For skewed features: the test that the adjusted p-values had to pass as well.
    guard: str | None = None
    # For a pooled FDR: whether it had to hold under flips of the residuals too.
    flipped: bool = False
    # For an exact test that was counted, not enumerated: "arrangement" or "table".
    counted: str | None = None
    # For a test whose features stop early: at how many hits.
    stop_after: int | None = None
    # For a model: whether it was refitted, and if so why. With `over`, the score that is chance.
    fits: str | None = None
    chance: str | None = None
    # What a leading axis of separate tests holds, such as "predictor", and its labels.
    leading: tuple[str, Sequence[Any]] | None = None
    # For a joint test: the names of its several estimates.
    coefficients: Sequence[Any] | None = None
    # Whether the seed played a part. In an exact test, only a check on it may have used one.
    seeded: bool = True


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


class _Distribution:
    """A field that may be `Deferred`, or may not have been kept."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, result: Any, value: Array) -> None:
        vars(result)[self._name] = value

    def __get__(self, result: Any, owner: type | None = None) -> Array:
        if result is None:
            return self
        value = vars(result)[self._name]
        if value is None and getattr(result, "exact_distribution", None):
            raise AttributeError(
                f"`{self._name}` was not kept, since the test was counted and drew no resamples. "
                "`exact_distribution` has the statistic's values and their probabilities."
            )
        if value is None and result.about.counted == "table":
            raise AttributeError(
                f"`{self._name}` was not kept. A smaller `n_resamples` draws tables."
            )
        if value is None:
            raise AttributeError(
                f"`{self._name}` was not kept: it was too large, or keep_distribution was False. "
                f"To get it, repeat the call with keep_distribution=True and rng={result.seed}."
            )
        return value.get() if isinstance(value, Deferred) else value


class _Result:
    """How every result shows itself."""

    about: About

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "statistic" in vars(self.about):
            vars(self)["about"] = About(**from_format_1(self))

    def _described(self, **changes: Any) -> Self:
        """A copy with some of `about` changed."""
        other = copy.copy(self)
        vars(other)["about"] = replace(self.about, **changes)
        return other

    def __repr__(self) -> str:
        return as_text(summarise(self))

    def _repr_html_(self) -> str:
        return as_html(summarise(self))

    def to_frame(self) -> "DataFrame":
        """Make a pandas DataFrame with a row for each feature and lag, or for each fold.

        Returns
        -------
        pandas.DataFrame
            Its index has the data's column names, or else the features' positions.
        """
        return cast("DataFrame", as_frame(Table.of(self)))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the result with matplotlib: its distribution, or its features, lags or folds.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return cast("Axes", draw(self, ax))


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTestResult(_Result):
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
        A 95% Wilson interval for the p-value that full enumeration would give. If the test was
        counted, the bounds on that p-value.
    null_distribution
        The statistic on each resample, with resamples on the first axis.
    exact
        Whether every arrangement was enumerated or counted.
    exact_distribution
        For one feature whose test was counted: the statistic's `values` and their `probabilities`.
    n_resamples
        How many arrangements, or tables, were used. A count past 10³⁰⁸ is infinity.
    resamples_used
        With `stop_after`: how many of those each feature used. In `null_distribution`, NaN follows.
    seed
        Pass it as `rng` to repeat the result.
    backend
        Where the work ran.
    cluster_labels
        For "cluster-mass" and "cluster-size": each feature's cluster, from 1 for the most
        significant, or 0 for none. Its `adjusted_pvalue` is that cluster's, or 1.
    enhanced
        For "tfce": each feature's TFCE, with the sign of its effect.
    standard_error
        For a regression: the estimate's, as the statistic uses it.
    confidence_interval, confidence_level
        If a level was given: the `low` and `high` ends of the effects that the test accepts, on
        the scale of `estimate`. With `adjust`, they allow for the number of features.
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
    about: About
    null_distribution: Array
    cluster_labels: Array | None = None
    enhanced: Array | None = None
    standard_error: Array | None = None
    confidence_interval: ConfidenceInterval | None = None
    confidence_level: float | None = None
    exact_distribution: ExactDistribution | None = None
    resamples_used: Array | None = None

    def cluster_table(self) -> "DataFrame":
        """Make a pandas DataFrame with a row for each cluster, the most significant first.

        A small p-value says that the map has an effect somewhere, not where its edges lie.

        Returns
        -------
        pandas.DataFrame
            Its index is the label. `mass` adds the statistic's distances from its null value, and
            `peak` is the furthest statistic. Each axis has the peak's position, and the cluster's
            first and last.
        """
        return cast("DataFrame", as_cluster_frame(cluster_columns(self, Table.of(self))))


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult(_Result):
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
        How the interval was made. If "auto" chose differently for some features, `method` names
        each choice, as in "Wilson or expanded BCa".
    block_length
        The length, or mean length, of the blocks. None without `blocks`.
    n_resamples
        How many resamples were used, with those of any `bootstrap_result`.
    seed
        Pass it as `rng` to repeat the result.
    backend
        Where the work ran.
    pvalue, adjusted_pvalue
        With `adjust`: for the hypothesis that the statistic is 0, alone and among all the outputs.
    adjusted_interval
        With "max-t" or "single-step": intervals that hold for all the outputs at once.
    """

    estimate: Array
    confidence_interval: ConfidenceInterval
    standard_error: Array
    bias: Array
    method: str
    confidence_level: float
    block_length: float | None
    n_resamples: int
    seed: int
    backend: str
    about: About
    bootstrap_distribution: Array
    _: KW_ONLY
    pvalue: Array | None = None
    adjusted_pvalue: Array | None = None
    adjusted_interval: ConfidenceInterval | None = None


@dataclass(frozen=True, eq=False, repr=False)
class JackknifeResult(_Result):
    """The result of a jackknife. Each array has one entry for each feature.

    Attributes
    ----------
    estimate
        The statistic on the data. Subtract `bias` to correct it.
    bias, standard_error
        Quenouille's and Tukey's estimates.
    jackknife_distribution
        The statistic without each row, cluster or block in turn, on the last axis.
    block_length
        The length of the blocks. None without `blocks`.
    backend
        Where the work ran.
    """

    estimate: Array
    bias: Array
    standard_error: Array
    block_length: float | None
    backend: str
    about: About
    jackknife_distribution: Array


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResult(BootstrapResult):
    """The result of `compare`: a bootstrap of the difference, and a test of it.

    Attributes
    ----------
    group, baseline
        The labels of the two groups. The estimate is `group` minus `baseline`. Past two groups they
        are tuples, and every array has a leading axis with an entry for each contrast.
    group_estimate, baseline_estimate
        The statistic in each of the two, after any adjustment for strata and covariates. For an
        effect size, their means or rates.
    group_size, baseline_size
        Their numbers of rows that are not missing.
    relative
        Whether that difference is divided by the baseline's value.
    pvalue, adjusted_pvalue
        For the hypothesis of no difference. The second is None without `adjust`.
    pvalue_interval, exact
        As for a test. They are None and False where the p-value inverts the interval.
    """

    group: Any
    baseline: Any
    relative: bool
    pvalue_interval: ConfidenceInterval | None
    exact: bool
    _: KW_ONLY
    pvalue: Array = None
    # Older stored results have none of these.
    group_estimate: Array = None
    baseline_estimate: Array = None
    group_size: Array = None
    baseline_size: Array = None


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidationResult(_Result):
    """The result of `cross_validate`. Folds are not independent, so it has no standard error.

    Attributes
    ----------
    estimate
        The mean of the scores, or the pooled score.
    scores
        Each fold's score. If pooled, the one score. With `over`, the points' axes follow.
    seed
        Pass it as `rng` to repeat the folds of a splitter that has no seed of its own.
    backend
        Where the work ran.
    """

    estimate: Array
    scores: Array
    seed: int
    backend: str
    about: About


# Set after the classes are made, or each would become its field's default.
PermutationTestResult.null_distribution = _Distribution("null_distribution")
BootstrapResult.bootstrap_distribution = _Distribution("bootstrap_distribution")
