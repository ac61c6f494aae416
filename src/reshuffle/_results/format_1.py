"""Opens results that were pickled in stored format 1, which named a statistic and had no labels."""

from typing import Any

import numpy as np

from reshuffle._display.table import floats

# By the statistic's name, and then by the title's first word too. Any other shows as it is.
LABELS = {
    "<lambda>": "custom statistic", "auc": "AUC", "f": "ANOVA F", "ks": "Kolmogorov-Smirnov D",
    "pearson": "Pearson's r", "rank": "rank statistic", "ratio": "ratio of means",
    "sharpe": "Sharpe ratio", "spearman": "Spearman's rho", "std": "standard deviation",
    "studentized": "studentized correlation", "var": "variance", "welch": "Welch's statistic",
    "One-sample t": "Student's t", "One-sample rank": "Wilcoxon's W+",
    "Paired t": "Student's t", "Paired rank": "Wilcoxon's W+",
    "Two-sample welch": "Welch's t", "Two-sample t": "Student's t",
    "Two-sample mean": "difference in means", "Two-sample median": "difference in medians",
    "Two-sample rank": "Mann-Whitney U",
    "K-sample welch": "Welch's F", "K-sample rank": "Kruskal-Wallis H",
    "Regression robust": "robust t",
    "Autocorrelation autocorrelation": "studentized autocorrelation",
    "Autocorrelation autocovariance": "studentized autocovariance",
    "Autocorrelation plain": "unstudentized autocorrelation",
}  # fmt: skip
ESTIMATES = {
    "One-sample t": "mean of x - popmean", "One-sample rank": "median of x - popmean",
    "Paired t": "mean of x - y", "Paired rank": "median of x - y",
    "Two-sample welch": "difference in means, x - y", "Two-sample t": "difference in means, x - y",
    "Two-sample ks": "difference in medians, x - y", "Correlation studentized": "Pearson's r",
    "K-sample welch": "largest mean - smallest", "K-sample f": "largest mean - smallest",
    "Regression": "coefficient", "Autocorrelation": "autocorrelation",
}  # fmt: skip


def from_format_1(result: Any) -> dict[str, Any]:
    """The fields of today's `About`."""
    fields = dict(vars(result.about))
    call, name = fields["title"].split()[0], fields.pop("statistic")
    label = LABELS.get(f"{call} {name}", LABELS.get(name, name))
    if call == "Regression" and np.ndim(result.estimate) > np.ndim(result.pvalue):
        label = "F" if name == "t" else "robust Wald statistic"
    # With strata or clusters, ranks went into a statistic that is centred on 0.
    if name == "rank" and call != "K-sample" and not floats(fields["null_value"]).any():
        label = LABELS["rank"]
    estimate = ESTIMATES.get(f"{call} {name}", ESTIMATES.get(call))
    if hasattr(result, "baseline"):
        relative = f", relative to {result.baseline}" * result.relative
        estimate = f"{result.group} minus {result.baseline}{relative}"
    return fields | {"label": label, "estimate_label": estimate}
