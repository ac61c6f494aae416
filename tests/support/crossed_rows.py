"""Seeded calls on whole rows, tables and models, with crossed keywords, beside plain formulas.

`python tests/support/crossed_rows.py START STOP CALL` checks any range of seeds.
"""

import itertools
import sys
import warnings

import numpy as np
import pandas as pd
from crossed import host, maxima_bound
from crossed_cases import COLUMNS, picker, refusable
from numpy.testing import assert_allclose
from peers import peer
from refitting import refitted
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

import reshuffle as rs

indicators = lambda x: 1.0 * (x[:, None] == np.unique(x))  # noqa: E731


def _hat(x):
    return x @ np.linalg.pinv(x, 1e-10)


class Rows:
    """A design, with rows to go on it, and the orders that its strata allow."""

    def __init__(self, seed, put, longest):
        self.g, self.put = np.random.default_rng(seed), put
        self.pick = pick = picker(self.g)
        self.n = n = min(pick(6, 7, 7, 7, 12, 17, 33, 63, 65, 130), longest)
        self.strata = pick(0, 0, self.g.permutation(n) % pick(2, n // 3)) + np.zeros(n, int)
        self.exact, self.stops = n < 8, pick(None, None, None, 10)
        self.keywords = {
            "n_resamples": 5040 if self.exact else 999, "rng": seed, "batch": pick(None, 37),
            "stop_after": self.stops, "keep_distribution": True, "nan_policy": "omit",
        }  # fmt: skip
        # A row that misses its values comes first, and is given to the call alone.
        self.gap = pick(0, 0, 1)

    def draw(self, width=None):
        width = width or self.pick(1, 2, 5, 9)
        kinds = self.pick(self.g.choice([*COLUMNS], width), [self.pick(*COLUMNS)] * width)
        return np.stack([COLUMNS[x](self.g, self.n) for x in kinds], axis=1)

    def given(self, x):
        x = np.r_[np.full((self.gap, x.shape[1]), np.nan), x]
        narrow = np.array_equal(x, x.round(), equal_nan=True) and np.nanmax(abs(x)) < 100
        frames = [pd.DataFrame, lambda x: peer("polars").DataFrame(x), sparse.csr_array]
        forms = [self.put, lambda x: self.put(x.astype("f4" if narrow else "f8", order="F"))]
        return self.pick(*forms, *frames * (self.put is np.asarray))(x)

    def matrix(self, d):
        d = np.pad(d, [(self.gap, 0)] * 2 + [(0, 0)] * (d.ndim - 2), constant_values=np.nan)
        d[range(len(d)), range(len(d))] = 0
        return self.put(self.pick(d, d[np.triu_indices(len(d), 1)]) if d.ndim == 2 else d)

    def labels(self, x):
        return np.r_[x[: self.gap], x] if np.ptp(x) else None

    def orders(self, strata):
        if len(strata) < 8:
            every = np.array([*itertools.permutations(range(len(strata)))])
            return every[(strata[every] == strata).all(axis=1)]
        orders = np.argsort(strata + self.g.random((300, len(strata))), axis=1)
        return np.r_[[range(len(strata))], orders[:, np.argsort(np.argsort(strata, kind="stable"))]]

    def holds(self, result, null, size=0.0, tail="greater", at=..., by_null=True):
        """`null` is the formula in each order, from the data's. Its error is 1e-9 of `size`."""
        slack = 1e-9 * (size + abs(null[0])) + 1e-300
        assert_allclose(host(result.statistic)[at], null[0], 1e-6, 100 * slack)
        p, own = host(result.pvalue)[at], host(result.null_distribution)[:, at]
        if not by_null:
            null = np.r_[null[0], own[~np.isnan(own)]][int(result.exact) :]
        seen, signs = host(result.statistic)[at], {"greater": [1], "less": [-1]}.get(tail, [1, -1])
        low, high = (
            min(len(signs) * min(np.mean(s * null >= s * seen + x) for s in signs), 1)
            for x in (100 * slack, -100 * slack)
        )
        fewest = min(len(null), 1e9 if not self.stops else host(result.resamples_used)[at])
        noise = 0 if result.exact and (self.exact or not by_null) else 4 * len(signs) / fewest**0.5
        assert low - noise * (low + 0.02) ** 0.5 - 1e-9 <= p, (low, p, high)
        assert p <= high + noise * (high + 0.02) ** 0.5 + 1e-9, (low, p, high)
        if result.exact and self.exact and by_null:
            assert_allclose(
                np.percentile(own, [0, 100]), np.percentile(null, [0, 100]), 1e-6, 1e3 * slack
            )
        return low, high


def permanova_test(case):
    g, pick, n, rows = case.g, case.pick, case.n, case.draw()
    metric = pick("euclidean", "euclidean", "cityblock", "braycurtis", "cosine")
    rows = abs(rows) + 1 if metric in ("braycurtis", "cosine") else rows
    units = np.arange(n) if n < 12 or pick(1, 1, 0) else np.minimum(g.permutation(n), pick(6, 9))
    count, first = units.max() + 1, np.unique(units, return_index=True)[1]
    strata, groups = case.strata[first] % 2, g.permutation(count) % min(pick(2, 3, 7), count // 2)
    x, z = pick(groups, groups, g.lognormal(size=count)), g.normal(size=(count, pick(0, 0, 1)))
    name, d = pick("auto", "f"), squareform(pdist(rows, metric))
    given = pick({"distances": case.matrix(d)}, {"distances": case.given(rows), "metric": metric})
    labels = lambda x: np.r_[x[units][: case.gap], x[units]]  # noqa: E731
    result = refusable(
        rs.permanova_test, x=labels(x).astype(str if x is groups else float), statistic=name,
        covariates=labels(z) if z.size else None, strata=case.labels(strata[units]),
        clusters=case.labels(units) if count < n else None, **given, **case.keywords,
    )  # fmt: skip
    if result is None or d.max() < 1e-9:
        return result
    means, nuisance = np.linalg.pinv(indicators(units)), np.c_[indicators(strata), z]
    small, full = _hat(nuisance), _hat(np.c_[nuisance, indicators(x) if x is groups else x])
    rest = np.eye(count) - small
    gower = -rest @ means @ d**2 @ means.T @ rest / 2
    moved = [gower[np.ix_(order, order)] for order in case.orders(strata)]
    tested, left = (np.sum(moved * h, axis=(1, 2)) for h in (full - small, np.eye(count) - full))
    if left.min() > 1e-5 * (d**2).max() and (name == "f" or tested[0] > 0):
        f = tested / np.trace(full - small) / (left / (count - np.trace(full)))
        case.exact = count < 8
        case.holds(result, f, (d**2).max() / left.min() * 1e-3, by_null=name == "f")
        assert_allclose(host(result.estimate), tested[0] / np.trace(gower), 1e-6, 1e-8)
    return result


def _gram(rows, strata, kernel):
    d = squareform(pdist(rows))
    apart = d[(d > 0) & (strata[:, None] == strata)]
    width = np.median(apart if apart.size else d[d > 0] if d.any() else 1)
    return -np.expm1(-((d / width) ** 2) / 2) if kernel else d


def multivariate_test(case):
    name, rows, strata = case.pick("energy", "mmd"), case.draw(), case.strata
    groups = np.arange(case.n) % min(case.pick(2, 3, 5, 7), case.n // 2) % case.pick(2, 3, 7)
    samples = [rows[groups == at] for at in range(groups.max() + 1)]
    labels = [np.r_[[0] * case.gap, strata[groups == at]] for at in range(len(samples))]
    state = case.g.bit_generator.state
    given = [(setattr(case.g.bit_generator, "state", state), case.given(x))[1] for x in samples]
    result = refusable(
        rs.multivariate_test, *given, statistic=name, strata=labels if strata.any() else None,
        **case.keywords,
    )  # fmt: skip
    if result is not None:
        d, x = _gram(rows, strata, name == "mmd"), indicators(groups)
        fit = np.linalg.pinv(np.c_[x, indicators(strata)], 1e-10)[: len(samples)]
        contrasts = np.array([a - b for a, b in itertools.combinations(fit, 2)])
        weights = (contrasts / (contrasts**2).sum(axis=1, keepdims=True)).T @ contrasts
        null = [-np.sum(weights * d[np.ix_(order, order)]) for order in case.orders(strata)]
        case.holds(result, np.array(null), 1e-3 * d.max())
    return result


def independence_test(case):
    name, x, y, strata = case.pick("dcor", "hsic"), case.draw(), case.draw(), case.strata
    result = refusable(
        rs.independence_test, case.given(x), case.given(y), name, strata=case.labels(strata),
        **case.keywords,
    )  # fmt: skip
    if result is not None:
        rest = np.eye(case.n) - _hat(indicators(strata))
        a, b = (rest @ _gram(own, strata, name == "hsic") @ rest for own in (x, y))
        null = np.array([np.sum(a * b[np.ix_(order, order)]) for order in case.orders(strata)])
        size = np.linalg.norm(a) * np.linalg.norm(b)
        if size > 1e-9:
            null = null / case.n**2 if name == "hsic" else (null / size).clip(0) ** 0.5
            case.holds(result, null, size / case.n**2 if name == "hsic" else 1)
    return result


def mantel_test(case):
    pick, width = case.pick, case.pick(1, 2, 12, 13)
    name, tail = pick("pearson", "spearman"), pick("greater", "less", "two-sided")
    adjust = None if case.stops else pick(None, "single-step", "max-t")
    a, *b = (squareform(pdist(case.draw(), "cityblock").round(9)) for _ in range(width + 1))
    result = refusable(
        rs.mantel_test, case.matrix(a), case.matrix(np.stack(b, axis=-1)), name, adjust=adjust,
        alternative=tail, strata=case.labels(case.strata), **case.keywords,
    )  # fmt: skip
    if result is None:
        return None
    scores = np.array([squareform(x) for x in (a, *b)])
    scores = stats.rankdata(scores, axis=1) if name == "spearman" else scores
    varies, scores = np.ptp(scores, axis=1) > 0, np.nan_to_num(stats.zscore(scores, axis=1))
    a, pairs = squareform(scores[0] * varies[0]), np.triu_indices(case.n, 1)
    moved = np.array([a[np.ix_(order, order)][pairs] for order in case.orders(case.strata)])
    null = moved @ scores[1:].T * varies[1:] / len(pairs[0])
    for at in {0, width - 1}:
        case.holds(result, null[:, at], 1, tail, at)
    if adjust and varies.all():
        maxima_bound(result, adjust, tail)
    return result


def contingency_test(case):
    g, pick = case.g, case.pick
    name, tail = pick("chi2", "g", "fisher"), pick("two-sided", "two-sided", "less", "greater")
    shape = (2, 2) if tail != "two-sided" else pick((2, 2), (2, 3), (3, 3), (4, 2), (6, 7))
    n = case.n if case.n < 20 else case.n * pick(1, 30)
    strata = g.integers(0, pick(1, 1, 2, min(n // 3, 40)), n)
    a, b = (g.choice(k, n, p=g.dirichlet(np.full(k, pick(0.5, 5)))) for k in shape)
    b = np.where(g.random(n) < pick(0, 0.3), a % shape[1], b)
    counts = stats.contingency.crosstab(strata, a, b).count
    keywords = case.keywords | {"statistic": name, "alternative": tail, "keep_distribution": None}
    keywords["n_resamples"] = pick(999, np.inf if n < 20 else 999)
    frames = [pd.Series, pd.Categorical, lambda x: peer("polars").Series(x)]
    column = pick(case.put, *frames * (case.put is np.asarray))
    if pick(0, 1) and min(counts.shape[1:]) > 1:
        tables = counts if len(counts) > 1 else counts[0]
        result = refusable(
            rs.contingency_test,
            case.put(tables.astype(pick("i2", "f4"))),
            axis=0 if len(counts) > 1 else None,
            **keywords,
        )
    else:
        given = {"strata": strata if len(counts) > 1 else None}
        result = refusable(rs.contingency_test, column(a), column(b), **given, **keywords)
    if result is None or min(counts.shape[1:]) < 2:
        return result
    a, b = indicators(a), indicators(b)
    rest = [x - indicators(strata) @ (np.linalg.pinv(indicators(strata)) @ x) for x in (a, b)]
    null = np.einsum("ni,bnj->bij", a, b[case.orders(strata)], optimize=True)
    excess = null - a.T @ (b - rest[1])
    if tail != "two-sided":
        scores = excess[:, 0, 0] * (1 if tail == "greater" else -1)
    elif len(counts) > 1 and name == "fisher":
        chances = np.ones(1)
        for own in counts:
            first = stats.hypergeom(own.sum(), own[0].sum(), own[:, 0].sum())
            chances = np.convolve(chances, first.pmf(range(own[0].sum() + 1)))
        scores = -np.log(chances[null[:, 0, 0].round().astype(int)])
    elif len(counts) > 1:
        parts = ([x[strata == at] for x in rest] for at in set(strata))
        variance = sum(np.kron(x.T @ x, y.T @ y) / max(len(x) - 1, 1) for x, y in parts)
        excess = excess.reshape(len(null), -1)
        scores = np.sum(excess @ np.linalg.pinv(variance, 1e-10) * excess, axis=1)
    elif name == "fisher":
        scores = -stats.random_table(a.sum(axis=0), b.sum(axis=0)).logpmf(null)
    else:
        cells = (x.reshape(len(null), -1) for x in (null, null - excess))
        scores = stats.power_divergence(*cells, axis=1, lambda_=int(name == "chi2")).statistic
    if tail == "two-sided":
        assert_allclose(host(result.statistic), scores[0], 1e-7, 1e-7)
    p, fewest = np.mean(scores >= scores[0] - 1e-7), min(len(scores), 1e9 if result.exact else 999)
    if result.resamples_used is not None and not result.exact:
        fewest = min(fewest, host(result.resamples_used))
    noise = 1e-9 if result.exact and n < 8 else 4 * ((p + 0.02) / fewest) ** 0.5
    assert abs(host(result.pvalue) - p) <= noise, (result.pvalue, p)
    return result


def cross_validation_test(case):
    """Against scikit-learn's scores on the same folds, and against refitting each permutation."""
    selection, linear = peer("sklearn.model_selection"), peer("sklearn.linear_model")
    g, pick = case.g, case.pick
    case.n = n = pick(18, 24, 40, 66)
    model, scoring = pick(
        (linear.Ridge(), pick("r2", "neg_mean_squared_error")), (linear.RidgeCV(), "r2"),
        *((x, pick("accuracy", "balanced_accuracy", "roc_auc")) for x in (
            linear.RidgeClassifier(), linear.LogisticRegression(tol=1e-10, solver="newton-cg"),
            peer("sklearn.discriminant_analysis").LinearDiscriminantAnalysis("lsqr", 0.3),
        )),
    )  # fmt: skip
    X = np.c_[g.normal(size=n), case.draw(pick(1, 4, 70))]
    model = peer("sklearn.pipeline").make_pipeline(
        peer("sklearn.preprocessing").StandardScaler(), model
    )
    clusters = pick(None, None, np.minimum(g.permutation(n), n // 2), g.permutation(n) // 2)
    units = np.arange(n) if clusters is None or pick(0, 1) else clusters
    classes = np.array([0, 1, 1] if scoring == "roc_auc" else pick([0, 1], [0, 1, 1], [0, 1, 2]))
    y = g.permutation(classes[np.arange(n) % len(classes)])[units]
    y = (
        COLUMNS[pick("normal", "counts", "offset", "outlier")](g, n)[units]
        if scoring[:2] in ("r2", "ne")
        else y
    )
    cv = pick(
        3, 2, selection.GroupKFold(3) if clusters is not None else selection.KFold(3, shuffle=True)
    )
    design = {
        "scoring": scoring,
        "clusters": clusters,
        "pooled": pick(False, True),
        "rng": case.keywords["rng"],
    }
    design["strata"] = pick(None, None, (np.arange(n) if clusters is None else clusters) % 2)
    keywords = design | {
        "n_resamples": 12,
        "stop_after": pick(None, 3),
        "alternative": pick("greater", "less"),
        "batch": pick(None, 5),
    }
    fast = refusable(
        rs.cross_validation_test, model, pick(case.put, pd.DataFrame)(X), y, cv, **keywords
    )
    slow = refusable(rs.cross_validation_test, refitted(model), X, y, cv, **keywords)
    assert (fast is None) == (slow is None)
    if fast is not None:
        # Scores that differ by 1e-12 of their size tie only in closed form.
        outliers = max(np.ptp(y), *np.ptp(X, axis=0)) > 1e9
        for name in ("statistic", "null_distribution", "pvalue")[: 1 if outliers else 3]:
            assert_allclose(
                host(getattr(fast, name)), getattr(slow, name), 1e-5, 1e-7, err_msg=name
            )
    if fast is not None and isinstance(cv, selection.GroupKFold) and not design["pooled"]:
        scores = selection.cross_val_score(model, X, y, groups=clusters, cv=cv, scoring=scoring)
        assert_allclose(host(fast.statistic), scores.mean(), 1e-5, 1e-7)
        assert_allclose(
            host(rs.cross_validate(model, case.put(X), y, cv, **design).scores), scores, 1e-5, 1e-7
        )
    return fast


CALLS = {
    x.__name__: x
    for x in (
        permanova_test, multivariate_test, independence_test, mantel_test, contingency_test,
        cross_validation_test,
    )
}  # fmt: skip


def check(seed, call, put=np.asarray, longest=130):
    with warnings.catch_warnings(action="ignore"):
        return CALLS[call](Rows(seed, put, longest))


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:3])):
        try:
            check(number, sys.argv[3])
        except AssertionError as failure:
            print(number, failure)
