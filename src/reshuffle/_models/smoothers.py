"""Linear smoothers, whose held-out predictions are a fixed matrix times the labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from reshuffle._arrays import Array, as_float, total
from reshuffle._backends.base import Backend
from reshuffle._models.folds import Splits
from reshuffle._statistics.rounding import EPSILON

# The others stop at a tolerance, so their answer is not quite the closed form.
EXACT_SOLVERS = ("auto", "cholesky", "svd")


class IllConditionedError(ArithmeticError):
    """Rounding would decide the fit, so only the model's own solver can give its answer."""


@dataclass(frozen=True)
class Recipe:
    """A model that is a linear smoother. A penalty of None is least squares."""

    penalty: float | None
    intercept: bool
    centres: bool
    scales: bool

    @staticmethod
    def of(model: Any) -> "Recipe | None":
        """None for anything else, a subclass included."""
        *before, last = [step for _, step in model.steps] if type(model) is Pipeline else [model]
        if len(before) > 1 or any(type(step) is not StandardScaler for step in before):
            return None
        if type(last) not in (LinearRegression, Ridge, RidgeClassifier) or last.positive:
            return None
        scaler = (before[0].with_mean, before[0].with_std) if before else (False, False)
        if type(last) is LinearRegression:
            usual = getattr(last, "tol", 1e-6) == 1e-6
            return Recipe(None, last.fit_intercept, *scaler) if usual else None
        plain = last.solver in EXACT_SOLVERS and getattr(last, "class_weight", None) is None
        if plain and isinstance(last.alpha, int | float) and 0 < last.alpha < np.inf:
            return Recipe(float(last.alpha), last.fit_intercept, *scaler)
        return None


class _Fold(NamedTuple):
    """Predictions are ((X − shift)·scale) @ coefficients @ y, plus y's mean for an intercept."""

    shift: Array
    scale: Array
    # (columns, training rows)
    coefficients: Array


def _fit(recipe: Recipe, train: Array, xp: Any) -> _Fold:
    n, columns = train.shape
    mean = xp.mean(train, axis=0)
    shift, scale = mean if recipe.intercept or recipe.centres else 0 * mean, xp.ones_like(mean)
    if recipe.scales:
        variance = xp.var(train, axis=0)
        # The scaler leaves alone a column that is constant to within rounding.
        scale = 1 / xp.sqrt(xp.where(variance > (n * EPSILON * mean) ** 2, variance, 1.0))
    z = (train - shift) * scale
    if recipe.penalty is None:
        u, sizes, v = xp.linalg.svd(z, full_matrices=False)
        if xp.any((sizes > 4 * EPSILON * n * sizes[0]) & (sizes < 1e-5 * sizes[0])):
            raise IllConditionedError
        coefficients = (v.T * xp.where(sizes > 1e-9 * sizes[0], 1 / sizes, 0.0)) @ u.T
    else:
        gram = z @ z.T if columns > n else z.T @ z
        least = 1e-9 * float(xp.sum(z * z)) - recipe.penalty
        if least > 0 and float(xp.linalg.eigvalsh(gram)[0]) < least:
            raise IllConditionedError
        gram += recipe.penalty * xp.eye(gram.shape[0], dtype=xp.float64, device=gram.device)
        coefficients = xp.linalg.solve(gram, z).T if columns > n else xp.linalg.solve(gram, z.T)
    if recipe.intercept:  # Zero already, but for rounding that a small penalty magnifies.
        coefficients = coefficients - xp.mean(coefficients, axis=1, keepdims=True)
    return _Fold(shift, scale, coefficients)


class Smoother(NamedTuple):
    # From (k, n) labels to their (k, test rows) predictions, fold after fold.
    predict: Callable[[Array], Array]
    multiplications: float


def _leaves_one_out(splits: Splits, n: int) -> bool:
    return len(splits) == n and all(
        len(train) == n - 1 and test.tolist() == [at] and at not in train
        for at, (train, test) in enumerate(splits)
    )


def _closed_form(recipe: Recipe, X: Array, backend: Backend) -> Smoother | None:
    """Without row i, its prediction is (fitted − leverage·y) / (1 − leverage)."""
    xp, (n, columns) = backend.xp, X.shape
    fold = _fit(recipe, X, xp)
    z, share = X - fold.shift, recipe.intercept / n
    leverage = xp.sum(z * fold.coefficients.T, axis=1) + share
    if xp.any(leverage > 1 - 1e-6):
        return None
    factors = [(z @ fold.coefficients).T] if n < 2 * columns else [fold.coefficients.T, z.T]

    def predict(y: Array) -> Array:
        fitted = reduce(matmul, factors, y) + share * total(y)
        return (fitted - leverage * y) / (1 - leverage)

    return Smoother(predict, n * min(n, 2 * columns))


def smoother(recipe: Recipe, X: Array, splits: Splits, backend: Backend) -> Smoother:
    xp, X = backend.xp, as_float(X)
    n, columns = X.shape
    refits_scaler = recipe.scales or (recipe.centres and not recipe.intercept)
    if (
        not refits_scaler
        and _leaves_one_out(splits, n)
        and (closed := _closed_form(recipe, X, backend))
    ):
        return closed
    tested = sum(len(test) for _, test in splits)
    # With few columns, go through the coefficients, and never form rows × rows.
    dense, spread, held_out = tested <= len(splits) * (columns + 1), [], []
    for train, test in splits:
        fold = _fit(recipe, xp.take(X, backend.asarray(train), axis=0), xp)
        z = (xp.take(X, backend.asarray(test), axis=0) - fold.shift) * fold.scale
        left = xp.concat([z, xp.ones_like(z[:, :1])], axis=1)
        right = xp.concat(
            [
                fold.coefficients,
                xp.full_like(fold.coefficients[:1, :], recipe.intercept / len(train)),
            ]
        )
        right = left @ right if dense else right
        # A column of zeros stands in for each row that the fold does not train on.
        source = np.full(n, len(train))
        source[train] = np.arange(len(train))
        spread.append(
            xp.take(xp.concat([right, 0 * right[:, :1]], axis=1), backend.asarray(source), axis=1)
        )
        held_out.append(None if dense else left.T)
    weights, width = xp.concat(spread).T, columns + 1
    if dense:
        return Smoother(lambda y: y @ weights, n * tested)

    def predict(y: Array) -> Array:
        fitted = y @ weights
        return xp.concat(
            [fitted[:, at * width : (at + 1) * width] @ z for at, z in enumerate(held_out)], axis=1
        )

    return Smoother(predict, width * (n * len(splits) + tested))
