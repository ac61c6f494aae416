"""What a result's method, statistic and estimate are called."""

import numpy as np

from reshuffle._display.digits import counted, percent
from reshuffle._display.table import Table, floats
from reshuffle._results import BootstrapResult, ComparisonResult, PermutationTestResult, Result

_SIGN_FLIPS = {"t": "Student's t", "rank": "Wilcoxon's W+"}
# By the result's title. A name that is in neither table shows as it is.
STATISTICS_OF_CALL = {
    "One-sample test": _SIGN_FLIPS,
    "Paired test": _SIGN_FLIPS,
    "Two-sample test": {
        "welch": "Welch's t",
        "t": "Student's t",
        "mean": "difference in means",
        "median": "difference in medians",
        "rank": "Mann-Whitney U",
    },
    "K-sample test": {"welch": "Welch's F", "rank": "Kruskal-Wallis H"},
    "Regression test": {"robust": "robust t"},
    "Autocorrelation test": {
        "autocorrelation": "studentized autocorrelation",
        "autocovariance": "studentized autocovariance",
        "plain": "unstudentized autocorrelation",
    },
}
STATISTICS = {
    "<lambda>": "custom statistic",
    "auc": "AUC",
    "f": "ANOVA F",
    "ks": "Kolmogorov-Smirnov D",
    "pearson": "Pearson's r",
    "rank": "rank statistic",
    "ratio": "ratio of means",
    "sharpe": "Sharpe ratio",
    "spearman": "Spearman's rho",
    "std": "standard deviation",
    "studentized": "studentized correlation",
    "var": "variance",
    "welch": "Welch's statistic",
}
JOINT_STATISTICS = {"robust": "robust Wald statistic", "t": "F"}
# What a test's estimate is, where the statistic is something else.
ESTIMATES = {
    ("One-sample test", "t"): "mean of x - popmean",
    ("One-sample test", "rank"): "median of x - popmean",
    ("Paired test", "t"): "mean of x - y",
    ("Paired test", "rank"): "median of x - y",
    ("Two-sample test", "welch"): "difference in means, x - y",
    ("Two-sample test", "t"): "difference in means, x - y",
    ("Two-sample test", "ks"): "difference in medians, x - y",
    ("K-sample test", "welch"): "largest mean - smallest",
    ("K-sample test", "f"): "largest mean - smallest",
    ("Correlation test", "studentized"): "Pearson's r",
}
ESTIMATES_OF_CALL = {"Regression test": "coefficient", "Autocorrelation test": "autocorrelation"}
TAILS = {
    "greater": "upper tail",
    "less": "lower tail",
    "double": "two-sided",
    "absolute": "two-sided by distance",
}
ADJUSTMENTS = {
    "max-t": "step-down max-t",
    "single-step": "single-step max-t",
    "holm": "Holm",
    "bonferroni": "Bonferroni",
    "fdr": "Benjamini-Hochberg FDR",
}


def statistic(result: Result) -> str:
    about = result.about
    names = STATISTICS | STATISTICS_OF_CALL.get(about.title, {})
    if isinstance(result, PermutationTestResult):
        if np.ndim(result.estimate) > np.ndim(result.pvalue):
            names |= JOINT_STATISTICS
        # With strata or clusters, ranks go into a statistic that is centred on 0, unlike U or W+.
        if about.title != "K-sample test" and not floats(about.null_value).any():
            names["rank"] = STATISTICS["rank"]
    return names.get(about.statistic, about.statistic)


def heading(result: Result) -> str:
    return f"{result.about.title}: {statistic(result)}"


def estimate(result: Result) -> str | None:
    """What the estimate is, if the heading does not say."""
    about = result.about
    if isinstance(result, ComparisonResult):
        difference = f"{result.group} minus {result.baseline}"
        return f"{difference}, relative to {result.baseline}" if result.relative else difference
    return ESTIMATES.get((about.title, about.statistic), ESTIMATES_OF_CALL.get(about.title))


def measure(result: Result) -> str:
    """The label of an axis of estimates."""
    return ": ".join(filter(None, [statistic(result), estimate(result)]))


def interval(result: BootstrapResult) -> str:
    return f"{percent(result.confidence_level)} {result.method} interval"


def rows(table: Table) -> str:
    """Such as "10 lags x 3 features"."""
    first, *others = table.axes
    if first.name not in ("lag", "output"):
        return counted(table.size, "feature")
    count = len(first.labels)
    features = f" x {counted(table.size // count, 'feature')}" if others else ""
    return counted(count, first.name) + features


def top_rows(table: Table, shown: int) -> str:
    order = "|estimate| / standard error" if table.deciding_pvalue is None else "p-value"
    return f"Top {shown} of {rows(table)}, by {order}"
