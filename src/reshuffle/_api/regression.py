"""The test for regression."""

from numbers import Real
from typing import Any, Literal

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._arrays import Array
from reshuffle._design import Design
from reshuffle._drivers.tests import run_test
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.missing import complete_cases, without_rows
from reshuffle._inputs.options import Options, choice, flag
from reshuffle._inputs.samples import clean_samples
from reshuffle._inputs.variables import Variables, factors, variables
from reshuffle._results import PermutationTestResult
from reshuffle._statistics import registry


def _check_separable(tested: Variables, rows: Array) -> None:
    """Each column's test must be the one that it would get alone."""
    names = tested.names or range(len(tested.values))
    for name, contrasts in zip(names, tested.contrasts(rows), strict=True):
        if len(contrasts) > 1:
            raise ValueError(
                f"Column {name!r} of `x` has {len(contrasts) + 1} levels, and each=True tests one "
                "coefficient at a time. Test it by itself, or pass its indicators."
            )
    if tested.gaps.any():
        raise ValueError(
            f"`x` has a missing value in row {tested.gaps.argmax()}, and with each=True all its "
            "columns share their rows. Fill the gaps, or drop those rows."
        )


@entry
def regression_test(
    y: Any,
    x: Any,
    covariates: Any = None,
    errors: Literal["exchangeable", "symmetric"] = "exchangeable",
    *,
    absorb: Any = None, each: bool = False,
    statistic: Literal["auto", "robust", "t", "moderated"] = "auto",
    confidence_level: float | None = None,
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    alternative: kw.Alternative = "two-sided", two_sided: kw.TwoSided = "double",
    adjust: kw.Adjust = None, strata: Any = None, clusters: Any = None,
    adjacency: Any = None, threshold: float | None = None, tfce: kw.Exponents = (0.5, 2),
    axis: int = 0, nan_policy: kw.NanPolicy = "raise",
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether x explains y beyond the covariates, by Freedman and Lane's method.

    The model has an intercept, or with `strata` one for each. The residuals of the model
    without x are rearranged, and the full model is refitted to them.

    Parameters
    ----------
    y : array_like
        The response. Each feature is a separate regression on the same design.
    x : array_like or data frame
        The tested column, or several to test together, with a row for each observation. A constant,
        such as 1, tests the intercept by flipping signs: the mean of y where the covariates are 0.
    covariates : array_like or data frame, optional
        Columns to allow for. Here and in x, text and categorical columns become indicators for
        each level but the first.
    errors : {"exchangeable", "symmetric"}
        Whether to shuffle the residuals, or flip their signs. With `clusters`, whole clusters'
        signs are flipped; but "auto" shuffles the rows of a skewed y unless this is "symmetric".
        It is then the wild cluster bootstrap, with Webb's six weights below 12 clusters. If x has
        far-out values, "auto" checks its shuffles by flips.
    absorb : array_like or data frame, optional
        One or more columns of labels. Each level of each gets a fixed effect, which is not
        reported. Without `strata`, shuffles stay within the column that has the most levels.
    each : bool
        Whether to test x's columns one at a time, on a leading axis. `adjust` covers all the pairs.
    statistic : {"auto", "robust", "t", "moderated"}
        The coefficient over its HC2 standard error or, for "t", the classical one. For several
        columns, they are Wald's statistic and F. "auto" corrects one column's shuffled t for
        skew. With `clusters`, it uses CR3, which holds with a dominant cluster, and the others CR2.
        "moderated" is "t" with each feature's variance shrunk toward the others', for few rows.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the coefficient, and `standard_error` the one that the statistic uses.
        For several columns, they are on a leading axis.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> age, dose, noise = np.random.default_rng(0).normal(size=(3, 80))
    >>> result = rs.regression_test(dose + 2 * age + noise, dose, covariates=age, rng=1)
    >>> round(float(result.estimate)), float(result.pvalue)
    (1, 0.0002)
    """
    options = Options.of(locals())
    symmetric = choice(errors, "errors", ("exchangeable", "symmetric")) == "symmetric"
    chosen = registry.named(statistic, registry.REGRESSION)
    samples = clean_samples(
        {"`y`": y}, options, paired=True, portable=True, sparse=not flag(each, "each")
    )
    n, omit = samples.arrays[0].shape[-1], options.nan_policy == "omit"
    x = np.full(n, x) if isinstance(x, Real) else x
    tested, others = (
        variables(*own, n, omit=omit) for own in ((x, "`x`"), (covariates, "`covariates`"))
    )
    absorbed, gaps = factors(absorb, "`absorb`", n, omit=omit)
    if not tested.values:
        raise ValueError("`x` has no columns to test.")
    listed = absorb if isinstance(absorb, list | tuple) and len(absorb) != n else [absorb]
    given = [("`x`", x), ("`covariates`", covariates), *(("`absorb`", own) for own in listed)]
    check_same_index([("`y`", y, options.axis), *((*own, 0) for own in given), *options.labels])
    samples, gaps = samples.with_design(absorbed=absorbed), gaps | tested.gaps | others.gaps
    samples = without_rows(samples, gaps)
    if each := bool(flag(each, "each")):
        _check_separable(tested, ~gaps)
    chosen = chosen.of(tested, others, ~gaps, symmetric=symmetric, each=each)
    cases = (
        chosen.cases(samples, adjusted=bool(options.adjust))
        if confidence_level is None and not (chosen.automatic and options.adjust == "pooled-fdr")
        else complete_cases(samples, same_rows=True)
    )
    result = run_test(cases, Design.shuffles, chosen, options, "Regression test", confidence_level)
    if each:
        return result._described(leading=("predictor", tested.predictor_names(~gaps)))
    names = tested.column_names(~gaps)
    distinct = len(set(map(str, names))) == len(names) > 1
    return result._described(coefficients=tuple(names) if distinct else None)
