"""What a result's method, statistic and estimate are called."""

from reshuffle._display.digits import counted, percent
from reshuffle._display.table import Result, Table, floats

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
    "pooled-fdr": "FDR from the pooled null",
    "cluster-mass": "cluster mass",
    "cluster-size": "cluster size",
    "tfce": "TFCE",
}


def heading(result: Result) -> str:
    return f"{result.about.title}: {result.about.label}"


def measure(result: Result) -> str:
    """The label of an axis of estimates."""
    return ": ".join(filter(None, [result.about.label, result.about.estimate_label]))


def interval(result: Result) -> str:
    """A test's has no `method`, and allows for any adjustment."""
    of_test = {None: "confidence", "fdr": "FCR-adjusted"}.get(result.about.adjust, "simultaneous")
    return f"{percent(result.confidence_level)} {getattr(result, 'method', of_test)} interval"


def adjusted_interval(result: Result) -> str:
    return f"{percent(result.confidence_level)} simultaneous interval"


def rows(table: Table) -> str:
    """Such as "10 lags x 3 features"."""
    first, *others = table.axes
    if first.name not in ("lag", "output", "predictor", "contrast"):
        return counted(table.size, "feature")
    count = len(first.labels)
    features = f" x {counted(table.size // count, 'feature')}" if others else ""
    return counted(count, first.name) + features


def top_rows(table: Table, shown: int) -> str:
    order = "|estimate| / standard error" if table.deciding_pvalue is None else "p-value"
    order = order if len(table.columns) > 1 else "estimate"
    return f"Top {shown} of {rows(table)}, by {order}"


def exactness(result: Result) -> str:
    """A count of rounded scores gives only bounds on the exact p-value."""
    if not getattr(result, "exact", False):
        return ""
    low, high = map(floats, result.pvalue_interval)
    return "upper bound on the exact value" if (low < high).any() else "exact"
