"""Statistics and their null distributions from the definitions, with no regard for speed.

Labels are integer codes from 0, or None. Every enumeration starts with the observed data.
A test of a new score-based group statistic needs only `group_null`, or `group_statistic`.
"""

import itertools

import numpy as np
from scipy import stats


def or_zeros(labels, n):
    return np.zeros(n, int) if labels is None else labels


def or_rows(clusters, n):
    return np.arange(n) if clusters is None else clusters


def indicators(labels):
    return 1.0 * (labels[:, None] == np.unique(labels))


def of_units(labels, units):
    """The label of each unit's first row."""
    return labels[np.unique(units, return_index=True)[1]]


def residuals(y, design):
    return y - design @ np.linalg.lstsq(design, y)[0]


def centred(y, strata):
    return residuals(y, indicators(or_zeros(strata, len(y))))


# Arrangements.


def relabellings(groups, strata=None, clusters=None):
    """Every distinct way to move labels between rows, or whole clusters, within strata."""
    units = or_rows(clusters, len(groups))
    labels, cells = of_units(groups, units), of_units(or_zeros(strata, len(groups)), units)

    def orders(left):
        if not left:
            yield ()
        for label in dict.fromkeys(left):
            at = left.index(label)
            yield from ((label, *rest) for rest in orders(left[:at] + left[at + 1 :]))

    places = [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
    for choice in itertools.product(*(orders(labels[at].tolist()) for at in places)):
        moved = labels.copy()
        moved[np.concatenate(places)] = np.concatenate(choice)
        yield moved[units]


def shuffles(y, strata=None):
    return (y[order] for order in relabellings(np.arange(len(y)), strata))


def flips(y, clusters=None):
    units = or_rows(clusters, len(y))
    for signs in itertools.product([1, -1], repeat=units.max() + 1):
        yield y * np.array(signs)[units]


def pvalue(null, alternative):
    """Of an enumeration. Values that differ only by rounding tie."""
    tied = np.isclose(null, null[0], rtol=1e-9, atol=1e-9)
    tails = {"greater": np.mean(tied | (null > null[0])), "less": np.mean(tied | (null < null[0]))}
    return (tails | {"two-sided": min(1, 2 * min(tails.values()))})[alternative]


# Linear models.


def fit(y, tested, nuisance, variance, clusters=None):
    """The tested columns' coefficients, and their covariance.

    `variance` is "pooled", from the full model's residuals; "permutation", from the null model's;
    or "sandwich", which is HC2, or with clusters CR2.
    """
    design = np.column_stack([tested, nuisance])
    (n, columns), bread = design.shape, np.linalg.inv(design.T @ design)
    count, beta = columns - nuisance.shape[1], np.linalg.lstsq(design, y)[0]
    left = y - design @ beta
    if variance == "pooled":
        covariance = bread * (left @ left) / (n - columns)
    elif variance == "permutation":
        covariance = bread * (residuals(y, nuisance) ** 2).sum() / (n - nuisance.shape[1])
    else:
        assert variance == "sandwich", variance
        units = indicators(or_rows(clusters, n))
        hat = design @ bread @ design.T
        values, vectors = np.linalg.eigh((np.eye(n) - hat) * (units @ units.T))
        roots = np.where(values > 1e-9, values, np.inf) ** -0.5
        adjusted = (vectors * roots) @ vectors.T @ left
        pulls = bread @ (design.T * adjusted) @ units
        covariance = pulls @ pulls.T
    return beta[:count], covariance[:count, :count]


def t_or_wald(beta, covariance):
    if len(beta) == 1:
        return beta[0] / np.sqrt(covariance[0, 0])
    return beta @ np.linalg.solve(covariance, beta)


# Groups.


def rank_scores(y, strata=None):
    """Van Elteren's: the rank within the stratum, over its size plus 1."""
    scores, strata = np.empty(len(y)), or_zeros(strata, len(y))
    for rows in indicators(strata).T > 0:
        scores[rows] = stats.rankdata(y[rows]) / (rows.sum() + 1)
    return scores


def signed_ranks(d):
    return np.sign(d) * (stats.rankdata(abs(d)) - (d == 0).sum())


def contrast(summaries):
    return summaries[0] - summaries[1] if len(summaries) == 2 else np.ptp(summaries)


def each_against_last(groups, strata):
    return indicators(groups)[:, :-1], indicators(or_zeros(strata, len(groups)))


def mean_contrast(y, groups, strata=None):
    """First minus second, or the widest gap, with an intercept for each stratum."""
    design = np.column_stack(each_against_last(groups, strata))
    return contrast([*np.linalg.lstsq(design, y)[0][: groups.max()], 0])


def stratum_weights(groups, strata):
    """n₁n₂ / (n₁ + n₂)."""
    sizes = indicators(or_zeros(strata, len(groups))).T @ indicators(groups)
    return sizes.prod(axis=1) / sizes.sum(axis=1)


def median_contrast(y, groups, strata=None):
    def within(rows):
        return contrast([np.median(y[rows & (groups == at)]) for at in range(groups.max() + 1)])

    each = [within(rows) for rows in indicators(or_zeros(strata, len(y))).T > 0]
    return np.average(each, weights=stratum_weights(groups, strata))


def welch(means, variances, counts):
    """Welch's t or F, from the groups' means, the variances of those, and their counts of units."""
    k = len(means)
    if k == 2:
        return (means[0] - means[1]) / np.sqrt(variances.sum())
    weights = 1 / np.maximum(variances, 1e-14)  # A constant group gives F its limit.
    shares = weights / weights.sum()
    imbalance = ((1 - shares) ** 2 / (counts - 1)).sum()
    between = weights @ (means - shares @ means) ** 2 / (k - 1)
    return between / (1 + 2 * (k - 2) / (k * k - 1) * imbalance)


def group_statistic(scores, groups, strata, clusters, variance):
    """The groups' difference in mean score: signed for two, and a quadratic form for more.

    `variance` is what it is divided by:

    - "none": nothing.
    - "pooled": Student's t, or F.
    - "permutation": the scores' variance within strata, pooled over them and blind to the groups,
      for z or a χ² like Kruskal and Wallis's. Without strata it is the variance over relabellings.
    - "separate": each group's variance between rows or clusters, for Welch's t or F. No strata.
    - "sandwich": HC2 or CR2, for t or Wald's statistic over its degrees of freedom.
    - "totals": HC2, with each cluster's total of within-stratum residuals as one observation.
    """
    n, k = len(scores), groups.max() + 1
    if variance == "none":
        return mean_contrast(scores, groups, strata)
    if variance == "separate":
        assert strata is None
        each = []
        for rows in indicators(groups).T > 0:
            own = scores[rows]
            totals = (own - own.mean()) @ indicators(or_rows(clusters, n)[rows])
            each.append([own.mean(), totals.var(ddof=1) * len(totals) / len(own) ** 2, len(totals)])
        return welch(*np.transpose(each))
    if variance == "totals":
        totals = centred(scores, strata) @ indicators(clusters)
        labels = (of_units(x, clusters) for x in (groups, or_zeros(strata, n)))
        return group_statistic(totals, *labels, None, "sandwich")
    beta, covariance = fit(scores, *each_against_last(groups, strata), variance, clusters)
    if variance == "permutation" and strata is not None:
        # Unlike the textbook, the library also takes the groups from the degrees of freedom.
        freedom = n - len(np.unique(strata))
        covariance = covariance * freedom / (freedom - (k - 1))
    value = t_or_wald(beta, covariance)
    return value if variance == "permutation" else value / (k - 1)


def group_arrangements(scores, groups, strata, clusters):
    """(scores, groups) relabelled; or if a cluster holds several groups, with residuals flipped."""
    if clusters is not None and (of_units(groups, clusters)[clusters] != groups).any():
        return ((x, groups) for x in flips(centred(scores, strata), clusters))
    return ((scores, x) for x in relabellings(groups, strata, clusters))


def group_null(scores, groups, strata, clusters, variance):
    each = group_arrangements(scores, groups, strata, clusters)
    return np.array([group_statistic(*x, strata, clusters, variance) for x in each])


# Series.


def autocorrelation(x, lag):
    d = (x - x.mean()) / x.std()
    return (d[:-lag] * d[lag:]).mean()


def romano_tirlea(x, lag, bandwidth, kind):
    """√n · ρ / γ, as docs/series.md defines it."""
    n, d, rho = len(x), (x - x.mean()) / x.std(), autocorrelation(x, lag)
    y, z = d[:-lag] * d[lag:] - rho, d * d - 1

    def lagged(u, v):
        return u @ (abs(np.arange(len(u))[:, None] - np.arange(len(v))) <= bandwidth) @ v / n

    variance = lagged(y, y)
    if kind == "autocorrelation":
        variance += rho * rho * lagged(z, z) - rho * lagged(y, z)
    return np.sqrt(n) * rho / np.sqrt(1 if kind == "plain" else max(variance, y @ y / (4 * n)))


# Estimators. Each takes first how many times every row counts.


def mean(w, x):
    return w @ x / w.sum()


def covariance(w, x, y):
    return w @ ((x - mean(w, x)) * (y - mean(w, y))) / (w.sum() - 1)


def pearson(w, x, y):
    return covariance(w, x, y) / np.sqrt(covariance(w, x, x) * covariance(w, y, y))


def auc(positive, scores):
    return wins(positive, scores).mean()


def wins(positive, scores):
    """For each positive and each negative: 1, 0, or a half for a tie."""
    return (np.sign(scores[positive > 0, None] - scores[positive == 0]) + 1) / 2


def of_repeated_rows(formula):
    """For a statistic that takes only whole counts."""
    return lambda w, *columns: formula(*(np.repeat(x, np.rint(w).astype(int)) for x in columns))


def delta_variance(formula, columns, units):
    """The delta method's, over rows or clusters. A complex step gives exact derivatives."""
    members = indicators(units).T
    count = len(members)
    slopes = np.array([formula(1 + 1e-20j * (x - 1 / count), *columns).imag for x in members])
    return ((slopes * 1e20) ** 2).sum() * count / (count - 1)


def standardising_weights(groups, strata):
    """Row weights that give both groups the same mix of strata, and add up to each one's size."""
    strata = or_zeros(strata, len(groups))
    shares, cells = stratum_weights(groups, strata), 2 * strata + groups
    return shares[strata] / shares.sum() / np.bincount(cells)[cells] * np.bincount(groups)[groups]


def pseudo_values(formula, columns, w):
    """Tukey's, for weighted rows, moved so that their weighted mean is the estimate."""
    n, estimate = len(w), formula(w, *columns)
    rest = w * (1 - np.eye(n))
    without = np.array([formula(x * (n - 1) / x.sum(), *columns) for x in rest])
    pulls = (estimate - without) * (n / w - 1)
    return estimate + pulls - mean(w, pulls)
