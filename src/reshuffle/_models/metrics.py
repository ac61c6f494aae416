"""Each fold's score from its held-out predictions, as scikit-learn's scorers define it."""

from collections.abc import Callable

import numpy as np

from reshuffle._arrays import Array, as_float, fused, nonzero_or_one, ranges_of, total
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._models.folds import Splits
from reshuffle._models.smoothers import Smoother
from reshuffle._statistics.ranks import midranks

REGRESSION = ("r2", "neg_mean_squared_error")
CLASSIFICATION = ("accuracy", "balanced_accuracy", "roc_auc")


@fused
def _area(ranks: Array, positive: Array) -> Array:
    count = total(positive)
    return (total(ranks * positive) - count * (count + 1) / 2) / (count * (ranks.shape[-1] - count))


class ClosedForm:
    """Scores (k, n) labels, giving (k, folds), with NaN for a fold that is too small.

    Pooled predictions are one fold. A class is its number in sorted order.
    """

    def __init__(
        self, smoother: Smoother, scoring: str, classes: int, splits: Splits, backend: Backend,
        *, pooled: bool,
    ) -> None:  # fmt: skip
        self._predict, self._classes, self._xp = smoother.predict, classes, backend.xp
        self._errors = smoother.errors
        tests = [split.test for split in splits]
        tests = [np.concatenate(tests)] if pooled else tests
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
        return xp.where(squares > 0, 1 - errors / squares, xp.nan)

    def _decision(self, y: Array, label: int) -> Array:
        return self._predict(2 * as_float(y == label) - 1)

    def _correct(self, y: Array) -> Array:
        xp = self._xp
        # Classes that tie to within rounding go to the first.
        if self._classes == 2:
            predicted = self._decision(y, 1) > self._errors
        else:
            decisions = xp.stack([self._decision(y, k) for k in range(self._classes)])
            best = decisions >= xp.max(decisions, axis=0) - 2 * self._errors
            predicted = xp.argmax(xp.astype(best, xp.uint8), axis=0)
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
        return self._xp.where(present > 1, recalls / present, self._xp.nan)

    def _roc_auc(self, y: Array) -> Array:
        decision, truth = self._decision(y, 1), self._held_out(y)
        folds = ranges_of(self._folds.sizes.tolist())
        areas = [_area(midranks(decision[:, x], self._errors[:, x]), truth[:, x]) for x in folds]
        return self._xp.concat(areas, axis=1)
