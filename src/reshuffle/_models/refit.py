"""Scores any scikit-learn-style model by fitting it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags

from reshuffle._arrays import Array, Integers
from reshuffle._backends.selection import active_for, on_host
from reshuffle._models.folds import Split, Splits
from reshuffle._models.predictions import StandIn, ideal, joined, with_every_class
from reshuffle._models.scorers import Needs

# As `map`, on any workers.
EachFold: TypeAlias = Callable[[Callable[[Split], Any], Splits], Iterable[Any]]


def seeded(model: Any, seed: int) -> Any:
    """A clone that does not draw on the global random state."""
    unset = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return clone(model).set_params(**dict.fromkeys(unset, seed % 2**32)) if unset else model


def needs_host(model: Any) -> bool:
    """Whether it is, extends or holds one of scikit-learn's models. Others may want a GPU's X."""
    return any(
        kind.__module__.startswith("sklearn.") and "fit" in vars(kind)
        for part in (model, *model.get_params().values())
        for kind in type(part).__mro__
    )


@dataclass(frozen=True)
class Refit:
    model: Any
    scorer: Any
    needs: Needs
    X: Any

    def _rows(self, rows: Integers, train: Integers) -> Any:
        X = _safe_indexing(self.X, rows)
        # A precomputed kernel has a column for each training row.
        return _safe_indexing(X, train, axis=1) if get_tags(self.model).input_tags.pairwise else X

    def _fit(self, y: Array | None, split: Split) -> tuple[Any, Any]:
        """The fitted model, and the rows of X to test it on."""
        fitted, train = clone(self.model), split.train
        fitted.fit(self._rows(train, train), None if y is None else y[train])
        return fitted, self._rows(split.test, train)

    def score(self, y: Array | None, split: Split) -> float:
        """NaN if the fold is too small to give it."""
        truth = None if y is None else y[split.test]
        if truth is not None and not self.needs.met_by(truth, y):
            return np.nan
        with active_for(self.X):
            fitted, X = self._fit(y, split)
            score = float(self.scorer(fitted, X, truth))
            suspect = score == 0 and self.needs.unknown and truth is not None
            return np.nan if suspect and self._always_zero(X, truth, y) else score

    def _always_zero(self, X: Any, truth: Array, y: Array) -> bool:
        """Whether a fold of one value gives the user's scorer 0 for good and bad answers alike."""
        others = y[y != truth[0]]
        if y.ndim > 1 or (truth != truth[0]).any() or not len(others):
            return False
        # Not quite right, since R² makes an exception of no error at all.
        near = is_regressor(self.model)
        good = truth + 1e-6 * (others[0] - truth) if near else truth
        try:
            return not any(
                abs(self.scorer(StandIn(self.model, X, y, partial(ideal, each, y)), X, truth)) > 0
                for each in (good, np.repeat(others[:1], len(truth)))
            )
        except (AttributeError, TypeError, ValueError):  # It needs the model itself.
            return False

    def _response(self, y: Array, method: str, split: Split) -> Any:
        with active_for(self.X):
            fitted, X = self._fit(y, split)
            values = getattr(fitted, method)(X)
            each = isinstance(values, list) and y.ndim > 1 and method != "predict"
            values = list(map(_host_array, values)) if each else _host_array(values)
            if method == "predict" or not is_classifier(fitted):
                return values
            return with_every_class(values, method, on_host(fitted.classes_), y)

    def pooled_score(self, y: Array, splits: Splits, each: EachFold = map) -> float:
        """One score for all the held-out predictions, in the order of their rows."""
        rows = np.concatenate([split.test for split in splits])
        order = np.argsort(rows, kind="stable")
        if not self.needs.met_by(truth := y[rows[order]], y):
            return np.nan

        # Fitting waits until the scorer says what it wants, so that no model need be kept.
        def respond(method: str) -> Any:
            return joined(list(each(partial(self._response, y, method), splits)), order)

        with active_for(self.X):
            X = _safe_indexing(self.X, rows[order])
            return float(self.scorer(StandIn(self.model, X, y, respond), X, truth))


def _host_array(values: Any) -> Array:
    return values.toarray() if hasattr(values, "toarray") else np.asarray(on_host(values))


def unscored(fold: int, target: Any, *, pooled: bool) -> ValueError:
    whose = "" if target is None else f" for target {target!r}"
    if pooled:
        return ValueError(
            f"The pooled predictions can't be scored{whose}: the score is NaN, or needs classes "
            "or a variation in `y` that the held-out rows lack. Use other folds or `scoring`."
        )
    return ValueError(
        f"Fold {fold} can't be scored{whose}: its score is NaN, or its test rows lack the classes "
        "or the variation in `y` that the score needs. Pass `pooled=True` to score all the "
        "held-out predictions together, or use fewer or stratified folds."
    )
