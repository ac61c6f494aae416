"""Finds the fast path, if there is one, for what the user passed as `statistic`."""

import sys
from functools import partial
from numbers import Real
from typing import Any

from reshuffle._statistics import means
from reshuffle._statistics.auc import Auc
from reshuffle._statistics.estimator import Named
from reshuffle._statistics.quantiles import Quantile
from reshuffle._statistics.spearman import Spearman

ESTIMATORS: dict[str, Named] = means.STATISTICS | {
    "median": Quantile(0.5),
    "spearman": Spearman(),
    "auc": Auc(),
}
# Libraries whose functions of these names all mean what NumPy's do. PyTorch's do not.
LIKE_NUMPY = ("numpy", "cupy", "jax.numpy", "array_api_strict")


def _library_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    modules = (sys.modules.get(library) for library in LIKE_NUMPY)
    known = ("mean", "average", "sum", "median", "var", "std", "quantile", "percentile")
    found = name in known and any(getattr(module, name, None) is function for module in modules)
    return name if found else ""


def recognise(function: Any) -> Named | None:
    """np.mean and its like, alone or in a `functools.partial`, with their own meaning."""
    if isinstance(function, Named):
        return function
    keywords: dict[str, Any] = {}
    if isinstance(function, partial) and not function.args:
        function, keywords = function.func, function.keywords
    match _library_name(function), list(keywords.items()):
        case ("mean" | "sum" | "median") as name, []:
            return ESTIMATORS[name]
        case "average", []:
            return ESTIMATORS["mean"]
        case ("var" | "std") as name, [] | [("ddof", 0 | 1)]:
            return (means.variance if name == "var" else means.deviation)(keywords.get("ddof", 0))
        case ("quantile" | "percentile") as name, [("q", q)] if isinstance(q, Real):
            fraction = float(q) / (100 if name == "percentile" else 1)
            return Quantile(fraction) if 0 <= fraction <= 1 else None
    return None
