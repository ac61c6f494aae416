"""Each fold's score from its held-out predictions, as scikit-learn's scorers define it."""

from collections.abc import Callable

import numpy as np

from reshuffle._arrays import Array, as_float, nonzero_or_one, ranges_of
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._models.folds import Splits
from reshuffle._models.smoothers import Smoother
from reshuffle._statistics.estimators.auc import area

REGRESSION = ("r2", "neg_mean_squared_error")
CLASSIFICATION = ("accuracy", "balanced_accuracy", "roc_auc")


class ClosedForm:
    """Scores (k, n) labels, giving (k, folds). A class is its number in sorted order."""

    def __init__(
        self, smoother: Smoother, scoring: str, classes: int, splits: Splits, backend: Backend
    ) -> None:
        self._predict, self._classes, self._xp = smoother.predict, classes, backend.xp
        tests = [split.test for split in splits]
        self._rows = backend.asarray(np.concatenate(tests))
        self._folds = Segments(backend, np.repeat(np.arange(len(tests)), [len(x) for x in tests]))
        self.scores: Callable[[Array], Array] = getattr(self, f"_{scoring}")
        size = max(splits[0].n, self._rows.shape[0])
        fits = classes if classes > 2 else 1
        self.cost = Cost(
            56.0 * size * fits,
            fits * (0.04 * smoother.multiplications + 10 * size),
            64,
            uses_blas=True,
        )

    def _held_out(self, y: Array) -> Array:
        return self._xp.take(y, self._rows, axis=1)

    def _squared_errors(self, y: Array) -> Array:
        return self._folds.sums((self._predict(y) - self._held_out(y)) ** 2)

    def _neg_mean_squared_error(self, y: Array) -> Array:
        return -self._squared_errors(y) / self._folds.lengths

    def _r2(self, y: Array) -> Array:
        xp, folds, errors = self._xp, self._folds, self._squared_errors(y)
        truth = self._held_out(y)
        truth -= folds.firsts(truth)  # So that a constant fold has exactly no variance.
        squares = folds.sums(truth * truth) - folds.sums(truth) ** 2 / folds.lengths
        r2 = xp.where(squares > 0, 1 - errors / squares, as_float(errors == 0))
        return xp.where(folds.lengths > 1, r2, xp.nan)

    def _decision(self, y: Array, label: int) -> Array:
        return self._predict(2 * as_float(y == label) - 1)

    def _correct(self, y: Array) -> Array:
        xp = self._xp
        if self._classes == 2:
            predicted = self._decision(y, 1) > 1e-14  # An even split goes to the first class.
        else:
            predicted = xp.argmax(
                xp.stack([self._decision(y, k) for k in range(self._classes)]), axis=0
            )
        return as_float(as_float(predicted) == self._held_out(y))

    def _accuracy(self, y: Array) -> Array:
        return self._folds.sums(self._correct(y)) / self._folds.lengths

    def _balanced_accuracy(self, y: Array) -> Array:
        correct, truth, recalls, present = self._correct(y), self._held_out(y), 0.0, 0.0
        for label in range(self._classes):
            members = as_float(truth == label)
            size = self._folds.sums(members)
            recalls = recalls + self._folds.sums(members * correct) / nonzero_or_one(size)
            present = present + as_float(size > 0)
        return recalls / present

    def _roc_auc(self, y: Array) -> Array:
        decision, truth = self._decision(y, 1), self._held_out(y)
        folds = ranges_of(self._folds.sizes.tolist())
        return self._xp.concat([area(truth[:, own], decision[:, own]) for own in folds], axis=1)
