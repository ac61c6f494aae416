"""The analysis of variance."""

from typing import Any, Literal

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._drivers.anova import run_anova
from reshuffle._inputs.convert import check_same_index
from reshuffle._inputs.formulas import column, columns_of, read_formula
from reshuffle._inputs.labels import coded
from reshuffle._inputs.missing import complete_cases, without_rows
from reshuffle._inputs.options import Options, choice
from reshuffle._inputs.samples import clean_samples
from reshuffle._results.anova import AnovaResult
from reshuffle._statistics.anova.layout import Layout
from reshuffle._statistics.anova.statistics import STATISTICS


@entry
def anova_test(
    y: Any,
    formula: str,
    data: Any,
    *,
    subject: Any = None, statistic: Literal["auto", "f"] = "auto",
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    adjust: kw.Adjust = None, strata: None = None, clusters: None = None,
    adjacency: Any = None, threshold: float | None = None, tfce: kw.Exponents = (0.5, 2),
    axis: int = 0, nan_policy: kw.NanPolicy = "raise",
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> AnovaResult:  # fmt: skip
    """Test each term of a factorial, repeated-measures or mixed design against all the others.

    The tests are of type III, by Freedman and Lane's method. `adjust` corrects across the features
    within each term, and not across the terms.

    Parameters
    ----------
    y : array_like or str
        The response, or its column's name. Each feature is a separate analysis of the same design.
    formula : str
        A right-hand side, such as "dose * sex + age". Text, categories and columns with two values
        are factors. Other numbers get one slope, about their mean: write "C(dose)" for a factor.
        It is run as Python code, so never take it from someone that you don't trust.
    data : data frame or dict
        The formula's columns, with a row for each observation.
    subject : str or array_like, optional
        Each row's subject, or that column's name. A term that varies within subjects is tested
        against its own interaction with them. nan_policy="omit" leaves out those that lack a cell.
    statistic : {"auto", "f"}
        "f" is the classical F. "auto" allows for unequal variances between cells or groups of
        subjects, and gives the classical F that would be as extreme.
    strata, clusters : None
        They are refused: blocks belong in the formula, and clusters are subjects.

    Returns
    -------
    AnovaResult
        Its arrays have a leading axis of `terms`, and its `estimate` is partial η².

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> data = {"dose": np.repeat(["low", "mid", "high"], 8), "sex": np.tile(["f", "m"], 12)}
    >>> y = np.random.default_rng(0).normal(size=24) + 4 * (data["dose"] == "high")
    >>> result = rs.anova_test(y, "dose * sex", data, rng=1)
    >>> result.terms, (result.pvalue < 0.01).tolist()
    (('dose', 'sex', 'dose:sex'), [True, False, False])
    """
    if strata is not None or clusters is not None:
        raise ValueError(
            "anova_test takes neither `strata` nor `clusters`. Add fixed blocks to the formula, as "
            "in 'dose + C(block)', and pass clusters or random blocks as `subject`."
        )
    options = Options.of(locals())
    chosen, columns = STATISTICS[choice(statistic, "statistic", STATISTICS)], columns_of(data)
    if isinstance(y, str) and "~" in y:
        raise ValueError("`y` and `formula` are apart, as in anova_test('score', 'a * b', data).")
    y = column(columns, y, "`y`") if isinstance(y, str) else y
    samples = clean_samples({"`y`": y}, options, paired=True, portable=True)
    n, omit = samples.design.n, options.nan_policy == "omit"
    terms = read_formula(formula, columns, n, omit=omit)
    subject = column(columns, subject, "`subject`") if isinstance(subject, str) else subject
    if any(subject is x for x in terms.columns.values()):
        raise ValueError("The `subject` column can't be in `formula` too. Drop it from there.")
    given = {**terms.columns, "`subject`": subject}
    check_same_index([("`y`", y, options.axis), *((*own, 0) for own in given.items())])
    subjects, labels = None, []
    if subject is not None:
        each = coded(subject, "`subject`", n, omit=omit)
        subjects, labels, terms.gaps[each.gaps] = each.codes, each.distinct.tolist(), True
    samples = without_rows(samples.with_design(clusters=subjects), terms.gaps)
    cases = complete_cases(samples, same_rows=True)
    used = np.zeros(n, bool)
    for x in cases:
        used[slice(None) if x.rows is None else x.rows] = True
    layout = Layout(terms, np.flatnonzero(used), subjects, labels, omit=omit)
    return run_anova(cases, layout, chosen, options)
