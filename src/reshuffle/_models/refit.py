"""Scores any scikit-learn-style model by fitting it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from reshuffle._arrays import Array, Integers
from reshuffle._backends.selection import active_for
from reshuffle._models.folds import Split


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
    X: Any

    def _rows(self, rows: Integers, train: Integers) -> Any:
        X = _safe_indexing(self.X, rows)
        # A precomputed kernel has a column for each training row.
        return _safe_indexing(X, train, axis=1) if get_tags(self.model).input_tags.pairwise else X

    def score(self, y: Array | None, split: Split) -> float:
        fitted, train, test = clone(self.model), split.train, split.test
        trained, tested = (None, None) if y is None else (y[train], y[test])
        with active_for(self.X):
            fitted.fit(self._rows(train, train), trained)
            return float(self.scorer(fitted, self._rows(test, train), tested))


def require_scored(scores: Array) -> None:
    """`scores` are on the host, with folds on the last axis."""
    if (unscored := np.isnan(scores).reshape(-1, scores.shape[-1]).any(axis=0)).any():
        raise ValueError(
            f"Fold {unscored.argmax()} can't be scored: its score is NaN. R² needs two test rows, "
            "and the AUC both classes. Use fewer or stratified folds, or another `scoring`."
        )
