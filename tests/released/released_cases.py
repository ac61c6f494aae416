"""Seeded calls, by id. `snapshots.json` holds their answers, and `rewrite.py` writes it."""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from released_data import (
    ACROSS,
    CLUSTER,
    COVARIATES,
    EQUAL_CLUSTER,
    GAPPY,
    POSITIVE,
    SERIES,
    STRATUM,
    WIDE,
    WITHIN,
    N,
    X,
    Y,
    apart,
    skewed,
)
from released_fields import fields_of

import reshuffle as rs

SNAPSHOTS = Path(__file__).with_name("snapshots.json")
CASES = {}
SEEDED = {"n_resamples": 59, "rng": 7}
# The release's defaults, which the changelog gives as the way to its answers.
STATISTICS = {
    rs.one_sample_test: "t",
    rs.paired_test: "t",
    rs.two_sample_test: "welch",
    rs.k_sample_test: "welch",
    rs.regression_test: "robust",
}


def add(name, call, /, *arguments, **keywords):
    assert name not in CASES, name
    defaults = {} if call is rs.jackknife else SEEDED
    if call in STATISTICS and not any(isinstance(x, str) or callable(x) for x in arguments[:3]):
        defaults = defaults | {"statistic": STATISTICS[call]}
    if call in (rs.bootstrap, rs.compare):  # The release's default.
        defaults = defaults | {"method": "BCa"}
    CASES[name] = partial(call, *arguments, **defaults | keywords)


def digest(values):
    """Enough to notice a value that changed or moved."""
    values = np.asarray(values, float)
    flat = values.ravel()
    weights = 1 + np.arange(flat.size) * 0.6180339887 % 1
    summary = {
        "shape": list(values.shape),
        "first": flat[:3].tolist(),
        "sum": float(weights @ np.where(np.isfinite(flat), flat, 0)),
    }
    odd = {"nan": np.isnan(flat), "inf": flat == np.inf, "-inf": flat == -np.inf}
    return summary | {name: float(weights @ at) for name, at in odd.items() if at.any()}


def answer(name):
    """What the case returns or refuses, in the form that is stored."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = CASES[name]()
        except (ValueError, TypeError) as error:
            public = (x for x in type(error).__mro__ if x.__module__ == "builtins")
            return {"raises": next(public).__name__}
    if isinstance(result, np.ndarray):
        return {"dtype": str(result.dtype), "indices": digest(result)}
    fields = {
        field: digest(value) if field.endswith("_distribution") else value
        for field, value in fields_of(result).items()
        if value is not None and field != "backend"
    }
    warned = any(issubclass(x.category, rs.ResamplingWarning) for x in caught)
    return fields | ({"warns": True} if warned else {})


def differences(now, then):
    """By field, the pairs of values that differ by more than rounding."""

    def same(a, b):
        if isinstance(a, dict) and isinstance(b, dict):
            return not differences(a, b)
        if np.asarray(a).dtype.kind == np.asarray(b).dtype.kind == "f":
            return np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-8, 1e-8, equal_nan=True)
        return a == b

    pairs = {field: (now.get(field), then.get(field)) for field in now | then}
    return {field: pair for field, pair in pairs.items() if not same(*pair)}


def stored():
    return json.loads(SNAPSHOTS.read_text(encoding="utf-8"))


# Callables. Those with `axis` get many resamples at once.


def midrange(x):
    return (x.max() + x.min()) / 2 + x.mean()


def cubes(x, axis):
    return np.cbrt((x**3).mean(axis))


def moments(x, axis):
    return np.stack([x.mean(axis), (x * x).mean(axis)])


def gap(*samples):
    return midrange(samples[0]) - midrange(samples[-1])


def gap_along(*samples, axis):
    return cubes(samples[0], axis) - cubes(samples[-1], axis)


def product(x, y):
    return (x * y).mean()


def product_along(x, y, axis):
    return (x * y).mean(axis)


WEIGHTED_MEAN = rs.from_means(lambda x, w: (x * w, w), lambda xw, w: xw / w)
MEAN_SQUARE = rs.from_means(lambda x: (x * x,), lambda xx: xx)


def named(*names):
    return {name: name for name in names}


KNOWN = {"np.mean": np.mean, "quantile": rs.quantile(0.7), "np.std": np.std}
OF_ONE = {"plain_callable": midrange, "vectorized": cubes}
OF_GROUPS = {"plain_callable": gap, "vectorized": gap_along}
OF_PAIRS = {"plain_callable": product, "vectorized": product_along}
NUMPY = {
    "np.average": np.average,
    "np.sum": np.sum,
    "np.median": np.median,
    "np.var": np.var,
    "np.std_ddof1": partial(np.std, ddof=1),
    "np.quantile": partial(np.quantile, q=0.3),
    "np.percentile": partial(np.percentile, q=80),
    "from_means_of_one": MEAN_SQUARE,
}
SIGNS = named("t", "mean", "median", "rank")
TWO_SAMPLE = named("welch", "t", "mean", "median", "rank", "ks")
K_SAMPLE = named("welch", "f", "rank")
CORRELATION = named("studentized", "pearson", "spearman")
ONE_COLUMN = named("mean", "sum", "var", "std", "median", "sharpe")
TWO_COLUMNS = named("ratio", "pearson", "spearman", "slope") | {"from_means": WEIGHTED_MEAN}
ADJUSTMENTS = ("max-t", "single-step", "holm", "bonferroni", "fdr")
METHODS = ("percentile", "basic", "normal", "studentized")
SIDES = {
    "less": {"alternative": "less"},
    "greater": {"alternative": "greater"},
    "absolute": {"two_sided": "absolute"},
}

# Designs of rows that go together, and of series.
ROWS = {
    "plain": {},
    "strata": {"strata": STRATUM},
    "clusters": {"clusters": CLUSTER},
    "equal_clusters": {"clusters": EQUAL_CLUSTER},
    "strata+clusters": {"strata": STRATUM, "clusters": CLUSTER},
}
BLOCKS = {
    f"{kind}_{length}": {"blocks": kind, "block_length": length}
    for kind in ("stationary", "circular", "moving")
    for length in (4, "auto")
}
MAIN = ("plain", "strata", "clusters")


def grouped(k):
    """Designs of k groups: each row's group, and its labels."""
    within = WITHIN[k][CLUSTER]
    return {
        "plain": (ACROSS[k], {}),
        "strata": (ACROSS[k], ROWS["strata"]),
        "clusters_within": (within, ROWS["clusters"]),
        "equal_clusters_within": (WITHIN[k][EQUAL_CLUSTER], ROWS["equal_clusters"]),
        "clusters_across": (ACROSS[k], ROWS["clusters"]),
        "strata+clusters_within": (within, ROWS["strata+clusters"]),
        "strata+clusters_across": (ACROSS[k], ROWS["strata+clusters"]),
    }


def add_groups(name, call, values, design, rows=slice(None), **keywords):
    group, labels = design[0][rows], design[1]
    labels = {kind: apart(codes[rows], group) for kind, codes in labels.items()}
    add(name, call, *apart(values[rows], group), **labels, **keywords)


def first(count, labels):
    return {kind: codes[:count] for kind, codes in labels.items()}


def sign_tests():
    one, paired = rs.one_sample_test, rs.paired_test
    for design, labels in ROWS.items():
        for name, statistic in (SIGNS | KNOWN | OF_ONE).items():
            add(f"one_sample/{design}/{name}", one, X, 1.9, statistic=statistic, **labels)
        for name, statistic in (SIGNS | {"of_one": cubes, "of_two": gap_along}).items():
            add(f"paired/{design}/{name}", paired, X, Y - 0.5, statistic, **labels)
    for design in ("plain", "clusters"):
        labels = ROWS[design]
        for name in SIGNS:
            at, options = f"one_sample/{design}/{name}", {"statistic": name, **labels}
            add(f"{at}/wide", one, WIDE, 2.5, **options)
            add(f"{at}/omit", one, GAPPY, 2.2, nan_policy="omit", **options)
            small = options | first(8, labels) | {"n_resamples": 999}
            add(f"{at}/enumerated", one, X[:8], 1.9, **small)
            for side in SIDES if design == "plain" else ["absolute"]:
                add(f"{at}/{side}", one, X, 1.9, **options, **SIDES[side])
        add(f"paired/{design}/default/omit", paired, GAPPY, X, nan_policy="omit", **labels)
    for adjust in ADJUSTMENTS:
        add(f"one_sample/plain/default/{adjust}", one, WIDE, 2.3, adjust=adjust, n_resamples=399)
    add("one_sample/plain/default/popmeans", one, WIDE[:, :3], [2, 2.5, 3])
    add("one_sample/plain/rank/zeros", one, np.round(X), 2, statistic="rank")
    add("one_sample/plain/default/constant", one, np.ones(9), 1)
    add("one_sample/plain/default/long", one, skewed(20, 300), 2.1)
    add("one_sample/plain/default/gaps_refused", one, GAPPY)
    add("one_sample/plain/several_outputs", one, X, 1.9, statistic=moments)
    add("one_sample/plain/default/not_kept", one, X, 1.9, keep_distribution=False)
    add("paired/plain/default/wide", paired, WIDE, Y)
    add("paired/plain/plain_callable_of_two", paired, X, Y, gap)
    add("paired/plain/from_means", paired, X, Y, WEIGHTED_MEAN)


def group_tests():
    two, many = rs.two_sample_test, rs.k_sample_test
    for design, labels in grouped(2).items():
        for name, statistic in (TWO_SAMPLE | KNOWN | OF_GROUPS).items():
            add_groups(f"two_sample/{design}/{name}", two, X, labels, statistic=statistic)
        at = f"two_sample/{design}/default"
        add_groups(f"{at}/wide", two, WIDE, labels, adjust="max-t")
        add_groups(f"{at}/omit", two, GAPPY, labels, nan_policy="omit")
        rows = CLUSTER < 9 if "clusters" in labels[1] else slice(11)
        if not design.startswith("equal"):
            add_groups(f"{at}/enumerated", two, X, labels, rows, n_resamples=999)
        for name in ("median", "rank"):
            at = f"two_sample/{design}/{name}/absolute"
            add_groups(at, two, X, labels, statistic=name, two_sided="absolute")
    plain = grouped(2)["plain"]
    for name in TWO_SAMPLE:
        at, case = f"two_sample/plain/{name}", partial(add_groups, statistic=name)
        case(f"{at}/wide", two, WIDE, plain)
        case(f"{at}/enumerated", two, np.round(X), plain, slice(10), n_resamples=999)
        for side in ("less", "greater"):
            case(f"{at}/{side}", two, X, plain, **SIDES[side])
    for name, statistic in NUMPY.items():
        add_groups(f"two_sample/plain/{name}", two, X, plain, statistic=statistic)
    for side, options in SIDES.items():
        for adjust in ("max-t", "single-step"):
            at = f"two_sample/plain/default/{adjust}/{side}"
            add_groups(at, two, WIDE[:, :4], plain, adjust=adjust, **options)
    add("two_sample/plain/default/long", two, skewed(21, 130), skewed(22, 190))
    add("two_sample/plain/default/axis", two, WIDE[:20, :3].T, WIDE[20:, :3].T, axis=1)
    add("two_sample/plain/default/two_feature_axes", two, WIDE.reshape(N, 2, 4), X)
    add("two_sample/confounded", two, X[:9], X[9:18], strata=([0] * 9, [1] * 9))
    for k in (2, 3, 7):
        for design, labels in grouped(k).items():
            for name, statistic in (K_SAMPLE | (OF_GROUPS if k == 3 else {})).items():
                add_groups(f"k_sample/{k}/{design}/{name}", many, X, labels, statistic=statistic)
            if k == 3:
                add_groups(f"k_sample/3/{design}/default/wide", many, WIDE, labels)
    plain = grouped(3)["plain"]
    for name in K_SAMPLE:
        at, options = f"k_sample/3/plain/{name}", {"statistic": name}
        add_groups(f"{at}/omit", many, GAPPY, plain, nan_policy="omit", **options)
        add(f"{at}/enumerated", many, X[:2], X[2:5], X[5:8], n_resamples=999, **options)
        add_groups(f"k_sample/7/plain/{name}/wide", many, WIDE, grouped(7)["plain"], **options)


def correlation_tests():
    call = rs.correlation_test
    for design, labels in ROWS.items():
        for name, statistic in (CORRELATION | OF_PAIRS).items():
            add(f"correlation/{design}/{name}", call, X, Y, statistic, **labels)
    for design in MAIN:
        at, labels = f"correlation/{design}", ROWS[design]
        for name in CORRELATION:
            add(f"{at}/{name}/wide", call, WIDE, Y, name, **labels)
            small = first(6, labels) | {"n_resamples": 999}
            add(f"{at}/{name}/enumerated", call, X[:6], Y[:6], name, **small)
        add(f"{at}/default/lone_first", call, Y, WIDE[:, :3], **labels)
        add(f"{at}/default/both_wide", call, WIDE[:, :3], WIDE[:, 3:6], **labels)
        add(f"{at}/default/omit", call, GAPPY, Y, nan_policy="omit", **labels)
        add(f"{at}/default/absolute", call, X, Y, two_sided="absolute", **labels)


def permutation_tests():
    def chained(*samples, axis):
        return (np.arange(N) * np.prod(samples, axis=0) * samples[0]).mean(axis)

    call, samples = rs.permutation_test, (X, Y, SERIES)
    for count in (1, 2, 3):
        for kind in ("independent", "samples", "pairings"):
            for design in MAIN:
                labels = ROWS[design]
                if kind == "independent":
                    labels = {name: (codes,) * count for name, codes in labels.items()}
                at = f"permutation/{kind}/{count}/{design}/vectorized"
                add(at, call, samples[:count], chained, permutation_type=kind, **labels)
            at, data = f"permutation/{kind}/{count}/plain", samples[:count]
            name = "spearman" if kind == "pairings" else "rank"
            add(f"{at}/{name}", call, data, name, permutation_type=kind)
            add(
                f"{at}/enumerated", call, [x[:3] for x in data], lambda *x: x[0] @ x[-1][[1, 1, 2]],
                permutation_type=kind, n_resamples=2000,
            )  # fmt: skip


def regression_tests():
    call, levels = rs.regression_test, np.array(["b", "c", "a"])[ACROSS[3]]
    tested = {"one": X, "two_columns": np.c_[X, SERIES], "categories": levels}
    for design, labels in ROWS.items():
        for errors in ("exchangeable", "symmetric")[: 1 if "clusters" in labels else 2]:
            at = f"regression/{design}/{errors}"
            for name in ("robust", "t"):
                for columns, x in tested.items():
                    options = {"statistic": name, **labels}
                    add(f"{at}/{name}/{columns}", call, Y, x, COVARIATES, errors, **options)
            add(f"{at}/default/wide", call, WIDE, X, COVARIATES, errors, adjust="max-t", **labels)
            add(f"{at}/default/omit", call, GAPPY, X, None, errors, nan_policy="omit", **labels)
    for errors in ("exchangeable", "symmetric"):
        at = f"regression/plain/{errors}/default"
        add(f"{at}/enumerated", call, Y[:6], X[:6], None, errors, n_resamples=999)
        add(f"{at}/categorical_covariate", call, Y, X, levels, errors)
        add(f"{at}/two_columns/wide", call, WIDE, tested["two_columns"], None, errors)
    for side, options in SIDES.items():
        add(f"regression/plain/default/{side}", call, Y, X, COVARIATES, **options)
    add("regression/clusters/symmetric/default", call, Y, X, None, "symmetric", clusters=CLUSTER)
    add("regression/plain/default/gaps_in_x", call, Y, GAPPY[:, 0], nan_policy="omit")
    add("regression/collinear", call, Y, X, 2 * X)


def autocorrelation_tests():
    call = rs.autocorrelation_test
    for name in ("autocorrelation", "autocovariance", "plain"):
        at, case = f"autocorrelation/{name}", partial(add, statistic=name)
        case(at, call, SERIES)
        case(f"{at}/lags", call, SERIES, 3, adjust="max-t")
        case(f"{at}/wide", call, WIDE, [2, 5])
        case(f"{at}/bandwidth_and_floor", call, SERIES, 2, 2, 0.3)
        case(f"{at}/enumerated", call, SERIES[:6], n_resamples=999)
    for side, options in SIDES.items():
        add(f"autocorrelation/default/{side}", call, X, 2, **options)
    add("autocorrelation/default/omit", call, np.r_[np.nan, SERIES], nan_policy="omit")
    add("autocorrelation/default/inner_gap", call, GAPPY, nan_policy="omit")
    add("autocorrelation/default/trend", call, np.cumsum(X))


def estimators(x=X):
    """By name: the data, and the statistic."""
    of_one = ONE_COLUMN | {"quantile": rs.quantile(0.7)} | OF_ONE
    return (
        {name: ((x,), statistic) for name, statistic in of_one.items()}
        | {name: ((x, Y), statistic) for name, statistic in TWO_COLUMNS.items()}
        | {"auc": ((POSITIVE, x), "auc")}
    )


def estimates(kind, call):
    few = ("mean", "median", "spearman", "auc", "vectorized")
    for design, labels in (ROWS | BLOCKS).items():
        every = design in ROWS or design == "stationary_auto"
        for name, given in estimators(SERIES if design in BLOCKS else X).items():
            if every or name in (few if call is rs.bootstrap else few[:1]):
                add(f"{kind}/{design}/{name}", call, *given, **labels)
    for design in (*MAIN, "circular_4"):
        at, labels = f"{kind}/{design}", (ROWS | BLOCKS)[design]
        both = {key: x if design in BLOCKS else (x, x) for key, x in labels.items()}
        for name, statistic in (named("mean", "median") | {"vectorized": gap_along}).items():
            add(f"{at}/{name}/two_samples", call, (X, Y), statistic, **both)
            add(f"{at}/{name}/paired", call, (X, Y), statistic, paired=True, **labels)
        for name in ("std", "median"):
            add(f"{at}/{name}/wide", call, (WIDE,), name, **labels)
        add(f"{at}/default/omit", call, (GAPPY,), nan_policy="omit", **labels)
        add(f"{at}/auc/two_models", call, (POSITIVE, X, Y), "auc", **labels)
    for name, statistic in (NUMPY | {"np.mean": np.mean, "np.std": np.std}).items():
        add(f"{kind}/plain/{name}", call, X, statistic)
    for name in ("ratio", "spearman", "auc"):
        add(f"{kind}/plain/{name}/wide", call, *estimators(WIDE)[name])
    add(f"{kind}/plain/several_outputs", call, X, moments)
    add(f"{kind}/plain/default/constant", call, np.ones(9))
    add(f"{kind}/lone_stratum", call, X, strata=np.arange(N) > 0)
    add(f"{kind}/blocks_with_strata", call, X, strata=STRATUM, blocks="moving")


def intervals():
    def continued(*arguments, n_resamples, rng, **keywords):
        earlier = rs.bootstrap(*arguments, n_resamples=40, rng=rng)
        return rs.bootstrap(
            *arguments, n_resamples=n_resamples, bootstrap_result=earlier, **keywords
        )

    call, each = rs.bootstrap, estimators()
    for design in (*MAIN, "strata+clusters", "moving_4"):
        for name in ("mean", "std", "median", "ratio", "spearman", "auc", "vectorized"):
            at, labels = f"bootstrap/{design}/{name}/studentized", (ROWS | BLOCKS)[design]
            add(at, call, *each[name], method="studentized", **labels)
    for name in ("mean", "median", "vectorized"):
        at = f"bootstrap/plain/{name}"
        for method in METHODS[:3]:
            add(f"{at}/{method}", call, *each[name], method=method, confidence_level=0.8)
        add(f"{at}/continued", continued, *each[name], method="BCa")
        add(f"{at}/reused", continued, *each[name], n_resamples=0, method="studentized")
    for method in ("BCa", *METHODS):
        for side in ("less", "greater"):
            add(f"bootstrap/plain/default/{method}/{side}", call, X, method=method, **SIDES[side])
    # Past 2,000 units, BCa's jackknife deletes groups of them.
    add("bootstrap/plain/vectorized/long", call, skewed(23, 2100), cubes)
    add("bootstrap/plain/default/long", call, skewed(23, 2100))
    add("bootstrap/plain/default/not_kept", call, X, keep_distribution=False)
    add("bootstrap/plain/nanmean/propagate", call, GAPPY[:, 0], np.nanmean, nan_policy="propagate")


def comparisons():
    call, each = rs.compare, estimators()
    for design, (group, labels) in grouped(2).items():
        at, case = f"compare/{design}", partial(add, groups=group, **labels)
        for name, given in each.items():
            case(f"{at}/{name}", call, *given)
        for name in ("mean", "median"):
            case(f"{at}/{name}/relative", call, X, name, relative=True)
        case(f"{at}/default/studentized", call, X, method="studentized")
        case(f"{at}/default/omit", call, (GAPPY[:, 1:],), nan_policy="omit")
    case = partial(add, groups=np.array(["new", "control"])[ACROSS[2]])
    for name in ("mean", "median"):
        at = f"compare/plain/{name}"
        for method in METHODS:
            case(f"{at}/{method}", call, X, name, method=method)
        for side, options in SIDES.items():
            case(f"{at}/{side}", call, X, name, **options)
        for adjust in ("max-t", "holm", "fdr"):
            case(f"{at}/{adjust}", call, (WIDE,), name, adjust=adjust)
    case("compare/plain/np.var", call, X, np.var)
    case("compare/plain/default/enumerated", call, X[:10], groups=ACROSS[2][:10], n_resamples=299)
    case("compare/three_groups", call, X, groups=ACROSS[3])


def with_model(call, model, *arguments, splitter=None, **keywords):
    """Builds the model late, so that the other cases run without scikit-learn."""
    from sklearn import linear_model, model_selection, naive_bayes, pipeline, preprocessing

    models = {
        "ridge": linear_model.Ridge,
        "ols": linear_model.LinearRegression,
        "classifier": linear_model.RidgeClassifier,
        "scaled": lambda: pipeline.make_pipeline(
            preprocessing.StandardScaler(), linear_model.RidgeClassifier()
        ),
        "refitted": naive_bayes.GaussianNB,
    }
    splitters = {
        None: lambda: 3,
        "shuffled": lambda: model_selection.KFold(3, shuffle=True),
        "overlapping": lambda: model_selection.StratifiedShuffleSplit(2, test_size=0.3),
        "leave_one_out": model_selection.LeaveOneOut,
        "listed": lambda: list(model_selection.KFold(3).split(X)),
    }
    return call(models[model](), *arguments, splitters[splitter](), **keywords)


def models():
    def case(name, model, y, **keywords):
        given = (model, WIDE[:, 4:], y)
        add(f"cross_validate/{name}", validate, *given, **keywords)
        add(f"cross_validation_test/{name}", test, *given, **keywords)

    def validate(*arguments, n_resamples, **keywords):
        return with_model(rs.cross_validate, *arguments, **keywords)

    def test(*arguments, n_resamples, **keywords):
        return with_model(rs.cross_validation_test, *arguments, n_resamples=9, **keywords)

    for design in (*MAIN, "strata+clusters"):
        labels = ROWS[design]
        case(f"{design}/ridge", "ridge", X, **labels)
        for model in ("classifier", "refitted"):
            case(f"{design}/{model}", model, POSITIVE, **labels)
    for model in ("classifier", "refitted"):
        case(f"labelled_clusters/{model}", model, WITHIN[2][CLUSTER], clusters=CLUSTER)
    for scoring in ("accuracy", "balanced_accuracy", "roc_auc"):
        case(f"plain/scaled/{scoring}", "scaled", POSITIVE, scoring=scoring)
    for splitter in ("shuffled", "overlapping", "listed"):
        case(f"plain/classifier/{splitter}", "classifier", POSITIVE, splitter=splitter)
    error = {"scoring": "neg_mean_squared_error"}
    case("plain/ols/leave_one_out", "ols", X, splitter="leave_one_out", **error)
    case("plain/ridge/refitted_scoring", "ridge", X, scoring="neg_mean_absolute_error")
    case("plain/classifier/three_classes", "classifier", ACROSS[3])
    # GroupKFold's order for clusters of one size differs between versions of scikit-learn.
    del CASES["cross_validate/clusters/ridge"], CASES["cross_validation_test/clusters/ridge"]
    case("plain/ridge/two_targets", "ridge", np.c_[X, Y])
    at = "cross_validation_test/plain/ridge/max-t"
    add(at, test, "ridge", WIDE[:, 4:], np.c_[X, Y], adjust="max-t")


def index_matrices():
    for call in (rs.permutation_indices, rs.bootstrap_indices):
        for n in (1, 2, 7, 20, 21, 64, 65, 300, 5000, 70_000):
            add(f"{call.__name__}/{n}", call, n, n_resamples=3 if n > 300 else 20)
        add(f"{call.__name__}/large_seed", call, 30, rng=2**62 + 5)


sign_tests()
group_tests()
correlation_tests()
permutation_tests()
regression_tests()
autocorrelation_tests()
estimates("bootstrap", rs.bootstrap)
estimates("jackknife", rs.jackknife)
intervals()
comparisons()
models()
index_matrices()
