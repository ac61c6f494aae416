"""The test for regression."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

from reshuffle._arrays import as_float
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_test import run_on
from reshuffle._calls.setups import Hypothesis
from reshuffle._calls.setups_paired import regression
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.design import variables
from reshuffle._inputs.options import TestKeywords, TestOptions, choice
from reshuffle._inputs.samples import clean_samples
from reshuffle._results import About, PermutationTestResult
from reshuffle._statistics.signatures import name_of


@takes(TestOptions, without=("vectorized",))
def regression_test(
    y: Any,
    x: Any,
    covariates: Any = None,
    errors: Literal["exchangeable", "symmetric"] = "exchangeable",
    *,
    statistic: Literal["robust", "t"] = "robust",
    **keywords: Unpack[TestKeywords],
) -> PermutationTestResult:
    """Test whether x explains y beyond the covariates, by Freedman and Lane's method.

    The model has an intercept, or with `strata` one for each. The residuals of the model
    without x are rearranged, and the full model is refitted to them.

    Parameters
    ----------
    y : array_like
        The response. Each feature is a separate regression on the same design.
    x : array_like or data frame
        The tested column, or several to test together, with a row for each observation.
    covariates : array_like or data frame, optional
        Columns to allow for. Here and in x, text and categorical columns become indicators for
        each level but the first.
    errors : {"exchangeable", "symmetric"}
        Whether to shuffle the residuals, or flip their signs. With `clusters`, whole clusters'
        signs are flipped.
    statistic : {"robust", "t"}
        The coefficient over its HC2 standard error, or over the classical one. For several
        columns, they are Wald's statistic and F. With `clusters`, both use CR2.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the coefficient; for several columns, they are on a leading axis.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> age, dose, noise = np.random.default_rng(0).normal(size=(3, 80))
    >>> result = rs.regression_test(dose + 2 * age + noise, dose, covariates=age, rng=1)
    >>> round(float(result.estimate)), float(result.pvalue)
    (1, 0.0002)
    """
    options = parse(TestOptions, keywords, ("vectorized",))
    symmetric = choice(errors, "errors", ("exchangeable", "symmetric")) == "symmetric"
    robust = choice(statistic, "statistic", ("robust", "t")) == "robust"
    samples = clean_samples(
        {"`y`": y}, options, paired=True, resamples=options.n_resamples, named=True
    )
    n, omit = samples.arrays[0].shape[-1], options.nan_policy == "omit"
    tested, others = (
        variables(*each, n, omit=omit) for each in ((x, "`x`"), (covariates, "`covariates`"))
    )
    if not tested.values:
        raise ValueError("`x` has no columns to test.")
    check_same_index(
        [("`y`", y, options.axis), ("`x`", x, 0), ("`covariates`", covariates, 0), *options.labels]
    )
    if (gaps := tested.gaps | others.gaps).any():
        backend = samples.placement.backend
        with samples.placement.active():
            values = backend.xp.where(
                backend.asarray(gaps), backend.xp.nan, as_float(samples.arrays[0])
            )
        samples = replace(samples, arrays=[values], has_missing=True)
    setup = partial(regression, tested, others, "robust" if robust else "classical", symmetric)
    several = len(tested.columns(~gaps)) > 1
    test = Hypothesis(
        setup,
        paired=True,
        one_tail=several,
        several_estimates=several,
        modelled=True,
        same_rows=True,
    )
    return run_on(
        samples, test, options, About(title="Regression test", statistic=name_of(statistic))
    )
