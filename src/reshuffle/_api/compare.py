"""Groups in long-format data: their differences, with intervals and p-values."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._api.estimators import read
from reshuffle._drivers.comparisons import Experiment
from reshuffle._drivers.estimates import bootstrap_count
from reshuffle._errors import refuse_past
from reshuffle._inference.bootstrap import Confidence
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.labels import coded
from reshuffle._inputs.missing import complete_cases, without_rows
from reshuffle._inputs.options import Options, choice, flag, seed_from
from reshuffle._inputs.samples import named_samples
from reshuffle._inputs.variables import Variables, variables
from reshuffle._results import ComparisonResult
from reshuffle._statistics import registry
from reshuffle._statistics.estimators.comparison import comparison
from reshuffle._statistics.estimators.protocol import Estimator

MOST_CONTRASTS = 5000
# Categories become dense columns: at most so many, or in long data so many values.
MOST_INDICATORS, MOST_INDICATOR_VALUES = 1000, 2**26


def _listed(levels: Sequence[Any]) -> str:
    return ", ".join(map(repr, levels[:20])) + (", …" if len(levels) > 20 else "")


def _place_of(baseline: Any, levels: Sequence[Any]) -> int:
    if baseline is None:
        return 0
    for at, level in enumerate(levels):
        if isinstance(same := level == baseline, bool | np.bool_) and same:
            return at
    raise ValueError(f"`baseline` is {baseline!r}, but the groups are {_listed(levels)}.")


def _contrasts(count: int, pairs: str) -> list[tuple[int, int]]:
    """Each one's group and baseline, with the groups numbered from the first baseline."""
    every = choice(pairs, "pairs", ("baseline", "all")) == "all"
    size = count * (count - 1) // 2 if every else count - 1
    remedy = "`groups` should name each row's arm; a user's or subject's id goes in `clusters`."
    refuse_past(size, MOST_CONTRASTS, "The number of contrasts", remedy)
    return (
        [x[::-1] for x in combinations(range(count), 2)]
        if every
        else [(x, 0) for x in range(1, count)]
    )


def _covariates(given: Any, estimator: Estimator, n: int, options: Options) -> Variables | None:
    if given is None:
        return None
    if not any(estimator is registry.ESTIMATORS[x] for x in ("mean", "ratio")):
        raise ValueError(
            f"`covariates` adjust a 'mean' or a 'ratio' of means, and this is {estimator.label!r}. "
            "For any other statistic, pass a category or a binned covariate as `strata`."
        )
    found = variables(given, "`covariates`", n, omit=options.nan_policy == "omit")
    if not found.values:
        raise ValueError("`covariates` has no columns.")
    refuse_past(
        sum(len(x) - 1 for x in found.levels if x),
        min(MOST_INDICATORS, max(MOST_INDICATOR_VALUES // n, 20)),
        "The number of indicator columns for `covariates`",
        "Merge rare categories, or pass the category as `strata`.",
    )
    return found


@entry
def compare(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    groups: Any,
    baseline: Any = None,
    pairs: Literal["baseline", "all"] = "baseline",
    covariates: Any = None,
    relative: bool = False,
    confidence_level: float = 0.95,
    method: str = "auto",
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    alternative: kw.Alternative = "two-sided", two_sided: kw.TwoSided = "double",
    adjust: kw.Adjust = None, strata: Any = None, clusters: Any = None,
    axis: int = 0, nan_policy: kw.NanPolicy = "raise", vectorized: bool | None = None,
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> ComparisonResult:  # fmt: skip
    """Compare groups in long-format data: their differences, with intervals and p-values.

    With `strata`, the groups are compared within each. Past two groups, a leading axis holds the
    contrasts.

    Parameters
    ----------
    data : array_like, or a tuple of them
        One column or several features, or paired columns, with every group's rows.
    statistic : str or callable, default "mean"
        As for `bootstrap`. A callable gets one group's columns.
    groups : array_like
        A label for each row.
    baseline : optional
        The group that is subtracted. By default, the label that sorts first, such as "control",
        "A", 0 or False, or a categorical's first category.
    pairs : {"baseline", "all"}
        Whether to compare each group with the baseline, or with every other.
    covariates : array_like or data frame, optional
        What was known of each row before assignment, to cut the variance of a "mean" or a "ratio"
        by Lin's regression adjustment. Text and categorical columns become indicators.
    relative : bool, default False
        Whether to divide the difference by the size of the baseline's value, for the lift.
    confidence_level : float, default 0.95
        Between 0 and 1.
    method : {"auto", "BCa", "percentile", "basic", "normal", "studentized"}
        The kind of interval. "auto" chooses by the statistic, the data and the design, and the
        result's `method` names its choice.
    adjust : {"max-t", "single-step", "holm", "bonferroni", "fdr"}, optional
        How to allow for all the contrasts and features together. The first two also give an
        `adjusted_interval` that holds for all of them at once.

    Returns
    -------
    ComparisonResult
        For a function of means, the p-value permutes the studentized difference. For anything
        else, it is 1 less the confidence level at which the interval just holds 0.

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.compare([3, 5, 4, 4, 6, 7, 9, 10], groups=list("AAAABBBB"), rng=1)
    >>> result.group, result.baseline, float(result.estimate), round(float(result.pvalue), 3)
    ('B', 'A', 4.0, 0.029)
    """
    options, given = Options.of(locals()), named_samples(data)
    confidence = Confidence.of(method, confidence_level, options.alternative)
    options.n_resamples = bootstrap_count(n_resamples)
    if len(given) > 1 and registry.estimator(statistic, None).columns == 1:
        raise ValueError("This statistic takes one column, with the rows of every group in it.")
    samples, each, of_what = read(data, statistic, options, paired=True)
    n, relative = samples.design.n, bool(flag(relative, "relative"))
    levels, labels = coded(groups, "`groups`", n).levels(groups)
    if len(levels) < 2:
        raise ValueError(f"`groups` needs at least two labels; it has 1: {_listed(levels)}.")
    first = _place_of(baseline, levels)
    order = [first, *(at for at in range(len(levels)) if at != first)]
    contrasts = [(order[a], order[b]) for a, b in _contrasts(len(levels), pairs)]
    if len(levels) == 2 and first == 0:  # A table of two groups has its baseline second.
        levels, labels, contrasts = levels[::-1], 1 - labels, [(0, 1)]
    known = _covariates(covariates, each, n, options)
    check_same_index([
        *((*x, options.axis) for x in given.items()), ("`groups`", groups, 0),
        ("`covariates`", covariates, 0), *options.labels,
    ])  # fmt: skip
    samples = samples.with_design(sizes=tuple(np.bincount(labels).tolist()), labels=labels)
    cases = complete_cases(without_rows(samples, known.gaps) if known else samples)
    options.rng, estimator = seed_from(rng), comparison(each, samples.design, relative=relative)
    title = f"Comparison{of_what}"
    experiment = Experiment(estimator, confidence, options, title, levels, contrasts, relative)
    return experiment.run(cases, known)
