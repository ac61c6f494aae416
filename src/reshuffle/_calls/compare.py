"""Two groups in long-format data: their difference, its interval and its p-value."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from reshuffle._calls import compare_designs
from reshuffle._calls.estimation import Estimation, estimator_of
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_bootstrap import Request, run_bootstrap
from reshuffle._calls.run_test import run_on
from reshuffle._calls.setups import Hypothesis
from reshuffle._inference import adjust
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.labels import (
    complete_labels,
    ordered_levels,
)
from reshuffle._inputs.options import TestKeywords, TestOptions, flag, seed_from
from reshuffle._inputs.samples import named_samples
from reshuffle._plans import Integers
from reshuffle._results import ComparisonResult
from reshuffle._statistics.means import Means


def _two_groups(groups: Any, n: int) -> tuple[Any, Any, Integers]:
    levels, numbers = ordered_levels(groups, complete_labels(groups, "`groups`", n))
    if len(levels) != 2:
        shown = ", ".join(map(repr, levels[:5])) + (", …" if len(levels) > 5 else "")
        raise ValueError(
            f"`groups` must have exactly two labels; it has {len(levels)}: {shown}. Select the "
            "rows of two groups, or use k_sample_test."
        )
    return levels[1], levels[0], 1 - numbers


@takes(TestOptions)
def compare(
    data: Any,
    statistic: str | Callable[..., Any] = "mean",
    *,
    groups: Any,
    relative: bool = False,
    confidence_level: float = 0.95,
    method: str = "BCa",
    **keywords: Unpack[TestKeywords],
) -> ComparisonResult:
    """Compare two groups in long-format data: the difference, its interval and its p-value.

    The baseline is the label that sorts first, such as "control", "A", 0 or False, or a
    categorical's first category. With `strata`, the groups are compared within each.

    Parameters
    ----------
    data : array_like, or a tuple of them
        One column or several features, or paired columns, with every group's rows.
    statistic : str or callable, default "mean"
        As for `bootstrap`. A callable gets one group's columns.
    groups : array_like
        One of two labels for each row.
    relative : bool, default False
        Whether to divide the difference by the size of the baseline's value, for the lift.
    confidence_level : float, default 0.95
        Between 0 and 1.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}
        The kind of interval.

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
    options, given = parse(TestOptions, keywords), named_samples(data)
    request = Request.of(method, confidence_level, options)
    job = Estimation.of(
        given, statistic, options, paired=True, resamples=request.resamples, same_rows=True
    )
    if len(given) > 1 and (known := estimator_of(statistic)) and known.columns == 1:
        raise ValueError("This statistic takes one column, with the rows of both groups in it.")
    group, baseline, sides = _two_groups(groups, job.samples.arrays[0].shape[-1])
    check_same_index(
        [(*next(iter(given.items())), options.axis), ("`groups`", groups, 0), *options.labels]
    )
    # Relabelling keeps the groups' sizes, so it can't ask whether their totals are equal.
    permuted = job.named if isinstance(job.named, Means) and not job.named.is_total else None
    if options.adjust in adjust.BY_MAXIMA and not permuted:
        raise ValueError(
            f"adjust={options.adjust!r} needs permutations, which only functions of means have "
            "here. Use 'holm' or 'fdr'."
        )
    seed, about = seed_from(options.rng), replace(job.about("Comparison"), adjust=options.adjust)
    builder = partial(compare_designs.builder, job, sides, seed, bool(flag(relative, "relative")))
    fields, outputs, summaries = run_bootstrap(
        job, replace(request, inverted=not permuted), builder, seed
    )
    if permuted:
        hypothesis = Hypothesis(
            partial(compare_designs.test_setup, permuted, job, sides), paired=True
        )
        test = run_on(
            job.samples,
            hypothesis,
            replace(options, rng=seed, keep_distribution=False),
            about,
            job.pieces,
        )
        pvalue = test.pvalue
        adjusted = test.adjusted_pvalue
        error = test.pvalue_interval
        exact = test.exact
    else:
        with job.samples.placement.active():
            p = [x.pvalue for x in summaries]
            varies = [(x.error > 0) | (x.estimate != 0) for x in summaries]
            pvalue, adjusted, error, exact = outputs.values(p), None, None, False
            if options.adjust:
                sides_tested = 2 if options.alternative == "two-sided" else 1
                adjust.warn_if_out_of_reach(options.adjust, varies, request.resamples, sides_tested)
                adjusted = outputs.values(
                    adjust.across_pieces(options.adjust, p, varies, job.engine.backend)
                )
    return ComparisonResult(
        **fields,
        about=about,
        group=group,
        baseline=baseline,
        relative=bool(relative),
        pvalue=pvalue,
        adjusted_pvalue=adjusted,
        pvalue_interval=error,
        exact=exact,
    )
