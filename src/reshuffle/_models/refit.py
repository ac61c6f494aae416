"""Scores any scikit-learn-style model by fitting it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from reshuffle._arrays import Array
from reshuffle._plans import Integers


@dataclass(frozen=True)
class Refit:
    model: Any
    scorer: Any
    X: Any

    def _rows(self, rows: Integers, train: Integers) -> Any:
        X = _safe_indexing(self.X, rows)
        # A precomputed kernel has a column for each training row.
        return _safe_indexing(X, train, axis=1) if get_tags(self.model).input_tags.pairwise else X

    def score(self, y: Array, train: Integers, test: Integers) -> float:
        fitted = clone(self.model)
        fitted.fit(self._rows(train, train), y[train])
        return float(self.scorer(fitted, self._rows(test, train), y[test]))


def require_scored(scores: Array) -> None:
    """`scores` are on the host, with folds on the last axis."""
    if (unscored := np.isnan(scores).reshape(-1, scores.shape[-1]).any(axis=0)).any():
        raise ValueError(
            f"Fold {unscored.argmax()} can't be scored: its score is NaN. R² needs two test rows, "
            "and the AUC both classes. Use fewer or stratified folds, or another `scoring`."
        )
