"""False positives of `cross_validation_test`, for one model and for a model at each time."""

from math import ceil

import numpy as np
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import reshuffle as rs
from simulations.records import ANY_FALSE, Row, Study, record

N, RESAMPLES, CHUNK, TIMES = 60, 99, 10, 12
ROWS = np.arange(N)
SUBJECT, SITE = ROWS // 3, ROWS // 30
MODELS = {
    "LogisticRegression": make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced")
    ),
    "LDA": LinearDiscriminantAnalysis(),
    "LinearSVC": make_pipeline(StandardScaler(), LinearSVC(C=0.1)),
    "RidgeClassifierCV": RidgeClassifierCV(),
}
METHODS = "max-t", "cluster-mass", "tfce"
AUC = {"scoring": "roc_auc"}
# The labels, the number of columns, and the call's keywords.
DESIGNS = {
    "30 + 30, accuracy": (ROWS % 2, 8, {}),
    "30 + 30, 80 columns, AUC": (ROWS % 2, 80, AUC),
    "12 + 48, AUC": (ROWS % 5 == 0, 8, AUC),
    "three classes, balanced accuracy": (ROWS % 3, 8, {"scoring": "balanced_accuracy"}),
    "20 clusters of one class, AUC": (SUBJECT % 2, 8, AUC | {"clusters": SUBJECT}),
    "2 strata that predict the class, pooled AUC": (
        (ROWS % 3 == 0) ^ (SITE == 1), 8, AUC | {"strata": SITE, "pooled": True}
    ),
}  # fmt: skip


def noise(rng, columns, points, options):
    """Skewed, with an effect for each cluster or stratum."""
    X = rng.exponential(size=(N, columns, points))
    for name in {"clusters", "strata"} & options.keys():
        X += rng.normal(size=X.shape)[options[name]]
    return X


def pvalues(model, X, y, options, seed, **more):
    result = rs.cross_validation_test(
        model, X, y, 3, over=2, n_resamples=RESAMPLES, rng=seed, workers=1, **options, **more
    )
    return result.adjusted_pvalue if more else result.pvalue


def alone(design, simulations):
    """Each point is a data set."""
    y, columns, options = design
    for name, model in MODELS.items():
        p = [
            pvalues(model, noise(np.random.default_rng(x), columns, CHUNK, options), y, options, x)
            for x in range(ceil(simulations / CHUNK))
        ]
        yield record(Row("cross_validation_test"), np.ravel(p) <= 0.05, target=name)


def over_time(design, simulations):
    """LDA is fitted at each of TIMES smooth points."""
    y, columns, options = design
    for method in METHODS:
        errors = []
        for seed in range(simulations):
            X = noise(np.random.default_rng(seed), columns, TIMES, options)
            X = ndimage.gaussian_filter1d(X, 1.5)
            errors.append(pvalues(MODELS["LDA"], X, y, options, seed, adjust=method).min() <= 0.05)
        row = Row("cross_validation_test", "over=, adjusted", ANY_FALSE)
        yield record(row, errors, target=f'"{method}"')


STUDIES = {
    "classifiers": Study(alone, DESIGNS, 1000),
    "decoding": Study(
        over_time, {x: DESIGNS[x] for x in ("30 + 30, accuracy", "12 + 48, AUC")}, 1000
    ),
}
