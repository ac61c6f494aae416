"""A model with its data and folds, checked, and ready to be scored on any labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags

from reshuffle._arrays import Array
from reshuffle._backends.selection import is_device_array, on_host
from reshuffle._design import Design
from reshuffle._inputs.adjacency import neighbours_of
from reshuffle._inputs.convert import as_array, as_numbers, check_same_index, is_frame
from reshuffle._inputs.labels import coded, design_of, missing_labels
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import ON_MAPS, Options
from reshuffle._inputs.samples import Samples
from reshuffle._models.fitting import Fitting, Task
from reshuffle._models.folds import Folds
from reshuffle._models.refit import Refit, Refitted, seeded, unscored
from reshuffle._models.scorers import Needs, default_scorer
from reshuffle._models.sliding import by_point, unwrapped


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


@dataclass(frozen=True)
class Problem:
    folds: Folds
    design: Design
    fitting: Fitting
    # It has X only if a single model is refitted.
    refitted: Refitted
    scoring: Any
    # That of the points, or else of y's columns.
    shape: tuple[int, ...]
    names: tuple[Any, ...] | None

    @staticmethod
    def of(
        model: Any, X: Any, y: Any, cv: Any, scoring: Any, over: Any,
        options: Options, seed: int, resamples: float, *, pooled: bool,
    ) -> "Problem":  # fmt: skip
        model, scoring, over = unwrapped(model, scoring, over)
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
            None if given is None else coded(given, name, rows).values
            for given, name in ((options.strata, "`strata`"), (options.clusters, "`clusters`"))
        )
        to_split = np.empty((rows, 0)) if is_device_array(X) else X
        folds = Folds.of(
            cv, to_split, values, strata, clusters, seed,
            classifier=classifier, permuted=resamples > 1,
        )  # fmt: skip
        labelled = classifier or values.dtype.kind not in "biuf"
        classes, numbers = np.unique(values, return_inverse=True) if labelled else (None, values)
        shape, names = values.shape[1:], tuple(y.columns) if is_frame(y) else None
        if over is not None:
            if shape or y is None:
                raise ValueError("With `over`, `y` must be one column. Make a call for each.")
            names = tuple(X.columns) if is_frame(X) else None
            X, shape = by_point(X, over)
        if options.adjust in ON_MAPS:  # A fault here must not wait for the fits.
            if over is None:
                raise ValueError(
                    f"adjust={options.adjust!r} needs a map of scores: pass `over`, the axis of "
                    "`X` to fit a model along. For several targets, use 'max-t'."
                )
            neighbours_of(options.adjacency, shape, 0, earlier=False)
        refit = Refit(seeded(model, seed), scorer, Needs(model, scoring), None)
        refitted, numbers = Refitted(refit, folds, classes, pooled), numbers.reshape(rows, -1).T
        task = Task(refitted, X, numbers, scoring, options, resamples, over is not None)
        fitting = task.fitting(supervised=y is not None and (classifier or not labelled))
        if not (fitting.scorer or fitting.sliding):
            refitted = task.refitted_on(X)
        return Problem(folds, design, fitting, refitted, scoring, shape, names)

    @property
    def pooled(self) -> bool:
        return self.refitted.pooled

    @property
    def refits(self) -> bool:
        return self.fitting.observed is None

    def how(self) -> str:
        """What the fits have been, so far."""
        how, pace = self.fitting.how, self.fitting.pace
        if not (pace and pace.refits):
            return how
        return (
            f"{how}, but {sum(pace.refits):,} refitted that were singular, lacked a class or did "
            "not converge"
        )

    def targets(self) -> CompleteCases:
        """What a test permutes. Each target, or each point, is a feature."""
        samples = Samples(
            arrays=[self.fitting.y], names=["`y`"], shape=self.shape, paired=True,
            placement=self.fitting.placement, has_missing=False, design=self.design,
            feature_names=self.names,
        )  # fmt: skip
        return CompleteCases(samples, samples.arrays, self.shape, self.design)

    def require_scored(self, unscorable: Array) -> None:
        """`unscorable` is (targets or points, folds), on the host."""
        if unscorable.any():
            fold, at = np.argwhere(unscorable.T)[0].tolist()
            several = len(unscorable) > 1 and not self.fitting.sliding
            target = (at if self.names is None else self.names[at]) if several else None
            raise unscored(fold, target, pooled=self.pooled)

    def require_each_target_scored(self) -> None:
        """Without fitting, as far as the true values tell."""
        tests, y = [split.test for split in self.folds.splits], self.folds.y
        tests = [np.concatenate(tests)] if self.pooled else tests
        met = [[self.refitted.refit.needs.met_by(own[test], own) for test in tests] for own in y.T]
        self.require_scored(~np.array(met))
