"""Stand-ins for a fitted model, through which any scorer can be given predictions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from reshuffle._arrays import Array

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
ONLY_PREDICTIONS = (
    "With `pooled=True` there is no one fitted model, so `scoring` can only call its predict, "
    "predict_proba, predict_log_proba or decision_function on the whole X that it is given"
)


class UntrainedClassError(ValueError):
    """A fold's model has no decision value for a class that it never saw."""


def _same(given: Any, X: Any) -> bool:
    if given is X:
        return True
    given, X = np.asarray(given), np.asarray(X)
    return given.shape == X.shape and bool(((given == X) | ((given != given) & (X != X))).all())


class StandIn:
    """Answers for the rows `X` with `respond(method)`, and is otherwise of the model's kind."""

    def __init__(self, model: Any, X: Any, y: Array, respond: Callable[[str], Any]) -> None:
        self._model, self._X, self._y, self._respond = model, X, y, cache(respond)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)

    def __getattr__(self, name: str) -> Any:
        if name == "classes_" and is_classifier(self._model):
            y = self._y
            return np.unique(y) if y.ndim == 1 else [np.unique(column) for column in y.T]
        if name not in METHODS:
            raise AttributeError(f"{ONLY_PREDICTIONS}; it asked for `{name}`.")
        getattr(self._model, name)

        def method(X: Any) -> Any:
            if not _same(X, self._X):
                raise ValueError(f"{ONLY_PREDICTIONS}. Select from the predictions instead.")
            return self._respond(name).copy()

        method.__name__ = name  # scikit-learn goes by it.
        return method


def with_every_class(values: Any, method: str, seen: Any, y: Array) -> Any:
    """A classifier's output, with a column for each class of `y`, seen in training or not."""
    if method == "predict":
        return values
    if isinstance(values, list):  # An array for each target.
        each = zip(values, seen, y.T, strict=True)
        return [with_every_class(own, method, classes, column) for own, classes, column in each]
    if y.ndim > 1 or np.array_equal(seen, classes := np.unique(y)):
        return values
    if method == "decision_function":
        raise UntrainedClassError(
            "A fold's training rows lack a class, so its decision values can't be pooled with "
            "the others'. Use stratified folds, or drop the rare class."
        )
    full = np.full((len(values), len(classes)), 0.0 if method == "predict_proba" else -np.inf)
    full[:, np.searchsorted(classes, seen)] = values[:, : len(seen)]
    return full


def joined(folds: Sequence[Any], order: Array) -> Any:
    """The folds' outputs as one."""
    if isinstance(folds[0], list):
        return [joined(target, order) for target in zip(*folds, strict=True)]
    return np.concatenate(folds)[order]


def ideal(values: Array, y: Array, method: str) -> Array:
    """What a model that is sure of `values` would give."""
    if method == "predict":
        return values
    sure = (values[:, None] == np.unique(y)).astype(np.float64)
    if method == "decision_function":
        return 2 * (sure[:, 1] if sure.shape[1] == 2 else sure) - 1
    return sure if method == "predict_proba" else np.where(sure, 0.0, -np.inf)
