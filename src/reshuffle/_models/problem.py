"""A model with its data and folds, checked, and ready to be scored on any labels."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags, indexable
from sklearn.utils.multiclass import type_of_target

from reshuffle._arrays import Array, as_float, average
from reshuffle._backends.selection import Placement, is_device_array, on_host, place, requested
from reshuffle._design import Design
from reshuffle._inputs.convert import as_array, as_numbers, check_same_index, is_frame
from reshuffle._inputs.labels import complete_labels, design_of, missing_labels
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import Options
from reshuffle._inputs.samples import Samples
from reshuffle._models.folds import Folds
from reshuffle._models.metrics import CLASSIFICATION, REGRESSION, ClosedForm
from reshuffle._models.predictions import UntrainedClassError
from reshuffle._models.refit import Refit, needs_host, seeded, unscored
from reshuffle._models.scorers import Needs, default_scorer
from reshuffle._models.smoothers import IllConditionedError, Recipe, smoother


def _targets(model: Any, y: Any, rows: int) -> Array:
    values = as_array(y, "`y`")
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise ValueError(
            f"`y` must have one row for each of the {rows} in `X`; it has shape {values.shape}."
        )
    if is_regressor(model):
        values = as_numbers(on_host(y), "`y`")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if (missing := missing_labels(values.ravel())).any() or (
        values.dtype.kind == "f" and np.isinf(values).any()
    ):
        raise ValueError(
            f"`y` has {'missing' if missing.any() else 'infinite'} values. Drop those rows first."
        )
    if values.dtype.kind == "O":  # Nullable columns arrive as objects.
        values = np.array(values.tolist())
    if is_classifier(model) and (values == values[0]).all(axis=0).any():
        raise ValueError("`y` has only one class, so there is nothing to predict.")
    return values


def _pooled_scorer(model: Any, y: Any, scorer: Any) -> Any:
    if y is None or get_tags(model).estimator_type in ("clusterer", "density_estimator"):
        raise ValueError(
            "`pooled=True` needs a model that predicts `y`: an unsupervised one's outputs, such "
            "as cluster numbers, mean something else in each fold."
        )
    if (scorer := default_scorer(model) if scorer is None else scorer) is None:
        raise ValueError(
            f"`pooled=True` needs `scoring`: {type(model).__name__} has a `score` of its own, "
            "which can't be given predictions."
        )
    return scorer


def _closed_form(
    model: Any, X: Any, classes: int, scoring: Any, folds: Folds, options: Options, work: float,
    *, pooled: bool,
) -> tuple[ClosedForm, Placement, Recipe] | None:  # fmt: skip
    """None unless it gives what refitting would. The model then reports any fault in its input."""
    recipe, allowed = Recipe.of(model), CLASSIFICATION if classes else REGRESSION
    scoring = allowed[0] if scoring is None else scoring
    if recipe is None or not isinstance(scoring, str) or scoring not in allowed:
        return None
    if any(not x.trains_on_rest and np.bincount(x.train).max() > 1 for x in folds.splits):
        return None
    if classes > 2 and (scoring == "roc_auc" or not recipe.intercept or folds.y.ndim > 1):
        return None
    if pooled and scoring == "roc_auc" and not folds.train_on_both_classes:
        return None
    with suppress(TypeError, IllConditionedError), np.errstate(all="ignore"):
        numbers = as_numbers(X, "`X`")
        placement = place([numbers], options.backend, work, options.executor)
        with placement.active():
            backend, numbers = placement.backend, as_float(placement.arrive(numbers))
            xp, splits = backend.xp, folds.splits
            if numbers.ndim == 2 and numbers.shape[1] and xp.all(xp.isfinite(numbers)):
                fitted = smoother(recipe, numbers, splits, backend)
                closed = ClosedForm(fitted, scoring, classes, splits, backend, pooled=pooled)
                return closed, placement, recipe
    return None


@dataclass(frozen=True)
class Problem:
    folds: Folds
    design: Design
    # The targets as (targets, n) numbers on the backend: for a classifier, indices into `classes`.
    y: Array
    classes: Array | None
    placement: Placement
    closed_form: ClosedForm | None
    refit: Refit
    target_names: tuple[Any, ...] | None
    pooled: bool

    @staticmethod
    def of(
        model: Any, X: Any, y: Any, cv: Any, scoring: Any,
        options: Options, seed: int, resamples: float, *, pooled: bool,
    ) -> "Problem":  # fmt: skip
        if isinstance(scoring, list | tuple | set | dict):
            raise TypeError("`scoring` must be one name or callable. Make a call for each.")
        scorer, classifier = check_scoring(model, scoring), is_classifier(model)
        if pooled:
            scorer = _pooled_scorer(model, y, None if scoring is None else scorer)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        unsupervised = y is None and resamples == 1 and not classifier
        values = np.zeros(rows) if unsupervised else _targets(model, y, rows)
        check_same_index([("`X`", X, 0), ("`y`", y, 0)])
        design = design_of({"`X`": X, "`y`": y}, [rows], options)
        strata, clusters = (
            None if given is None else complete_labels(given, name, rows)
            for given, name in ((options.strata, "`strata`"), (options.clusters, "`clusters`"))
        )
        to_split = np.empty((rows, 0)) if is_device_array(X) else X
        folds = Folds.of(cv, to_split, values, strata, clusters, seed, classifier=classifier)
        labelled = classifier or values.dtype.kind not in "biuf"
        classes, numbers = np.unique(values, return_inverse=True) if labelled else (None, values)
        numbers, count = numbers.reshape(rows, -1).T, 0 if classes is None else len(classes)
        usable = y is not None and not (resamples > 1 and folds.splits_afresh)
        if classifier:
            usable &= type_of_target(values) in ("binary", "multiclass", "multilabel-indicator")
            usable &= values.ndim == 1 or resamples != 1
        work = rows * rows * len(numbers) * min(resamples, 2.0 ** min(rows, 60))
        closed = None
        if usable:
            closed = _closed_form(model, X, count, scoring, folds, options, work, pooled=pooled)
        if closed is None:
            if requested(options.backend) == "cupy":
                raise ValueError("This model has to be refitted, which backend 'cupy' can't do.")
            closed_form, placement = None, place([X] if is_device_array(X) else [], "numpy", 0)
            X = X if is_device_array(X) and not needs_host(model) else on_host(X)
            if not is_device_array(X):
                (X,) = indexable(X)
        else:
            closed_form, placement, recipe = closed
            numbers = as_float(numbers)
            if recipe.intercept and not classifier:  # An offset would only cost digits.
                numbers = numbers - average(numbers)
        names = tuple(y.columns) if is_frame(y) else None
        with placement.active():
            on_backend = placement.backend.asarray(np.ascontiguousarray(numbers))
        refit = Refit(
            seeded(model, seed), scorer, Needs(model, scoring), None if closed_form else X
        )
        return Problem(
            folds, design, on_backend, classes, placement, closed_form, refit, names, pooled
        )

    def targets(self) -> CompleteCases:
        """What a test permutes. Each target is a feature."""
        shape = self.folds.y.shape[1:]
        samples = Samples(
            arrays=[self.y], names=["`y`"], shape=shape, paired=True, placement=self.placement,
            has_missing=False, design=self.design, feature_names=self.target_names,
        )  # fmt: skip
        return CompleteCases(samples, samples.arrays, shape, self.design)

    def refitted_score(self, numbers: Array) -> float:
        """The mean or pooled score on one target's permuted labels."""
        y = on_host(numbers) if self.classes is None else self.classes[on_host(numbers)]
        splits = self.folds.split(y) if self.folds.splits_afresh else self.folds.splits
        with config_context(skip_parameter_validation=True):  # The first fit has checked them.
            if not self.pooled:
                return float(np.mean([self.refit.score(y, split) for split in splits]))
            try:
                return self.refit.pooled_score(y, splits)
            except UntrainedClassError:
                return np.nan

    def require_scored(self, unscorable: Array) -> None:
        """`unscorable` is (targets, folds), on the host."""
        if unscorable.any():
            fold, at = np.argwhere(unscorable.T)[0].tolist()
            target = at if self.target_names is None else self.target_names[at]
            raise unscored(fold, target if len(unscorable) > 1 else None, pooled=self.pooled)

    def require_each_target_scored(self) -> None:
        """Without fitting, as far as the true values tell."""
        tests, y = [split.test for split in self.folds.splits], self.folds.y
        tests = [np.concatenate(tests)] if self.pooled else tests
        met = [[self.refit.needs.met_by(own[test], own) for test in tests] for own in y.T]
        self.require_scored(~np.array(met))
