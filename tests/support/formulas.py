"""Each named statistic as a plain formula that owes nothing to the library."""

import numpy as np
from scipy import stats


def one_sample_t(d, axis=-1):
    return d.mean(axis) / np.sqrt(d.var(axis, ddof=1) / d.shape[axis])


def signed_rank(d, axis=-1):
    zeros = (d == 0).sum(axis, keepdims=True)
    return ((stats.rankdata(abs(d), axis=axis) - zeros) * (d > 0)).sum(axis)


def welch_t(x, y, axis=-1):
    variance = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return (x.mean(axis) - y.mean(axis)) / np.sqrt(variance)


def studentized_r(x, y, axis=-1):
    products = (x - x.mean(axis, keepdims=True)) * (y - y.mean(axis, keepdims=True))
    return products.sum(axis) / np.sqrt((products**2).sum(axis))


def pearson(x, y, axis=-1):
    a, b = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (a * b).sum(axis) / np.sqrt((a * a).sum(axis) * (b * b).sum(axis))


def spearman(x, y, axis=-1):
    return pearson(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis)


def ks(x, y, axis=-1, alternative="two-sided"):
    points = np.concatenate([x, y], axis=axis)[..., None]
    gap = (x[..., None, :] <= points).mean(-1) - (y[..., None, :] <= points).mean(-1)
    return {"two-sided": abs(gap), "greater": gap, "less": -gap}[alternative].max(-1)


SIGNS = {
    "t": one_sample_t,
    "mean": lambda d, axis=-1: d.mean(axis),
    "median": lambda d, axis=-1: np.median(d, axis),
    "rank": signed_rank,
}
TWO_SAMPLE = {
    "welch": welch_t,
    "t": lambda x, y, axis=-1: stats.ttest_ind(x, y, axis=axis).statistic,
    "mean": lambda x, y, axis=-1: x.mean(axis) - y.mean(axis),
    "median": lambda x, y, axis=-1: np.median(x, axis) - np.median(y, axis),
    "rank": lambda x, y, axis=-1: stats.mannwhitneyu(x, y, axis=axis, method="asymptotic")[0],
    "ks": ks,
}
K_SAMPLE = {
    "welch": lambda *x, axis=-1: stats.f_oneway(*x, axis=axis, equal_var=False).statistic,
    "f": lambda *x, axis=-1: stats.f_oneway(*x, axis=axis).statistic,
    "rank": lambda *x, axis=-1: stats.kruskal(*x, axis=axis).statistic,
}
CORRELATION = {"studentized": studentized_r, "pearson": pearson, "spearman": spearman}
ESTIMATORS = {
    "mean": SIGNS["mean"],
    "sum": lambda x, axis=-1: x.sum(axis),
    "var": lambda x, axis=-1: x.var(axis, ddof=1),
    "std": lambda x, axis=-1: x.std(axis, ddof=1),
    "median": SIGNS["median"],
    "sharpe": lambda x, axis=-1: x.mean(axis) / x.std(axis, ddof=1),
}
PAIRED_ESTIMATORS = {
    "ratio": lambda x, y, axis=-1: x.mean(axis) / y.mean(axis),
    "pearson": pearson,
    "spearman": spearman,
    "slope": lambda x, y, axis=-1: pearson(x, y, axis) * y.std(axis) / x.std(axis),
}
