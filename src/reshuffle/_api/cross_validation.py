"""Cross-validation, and its permutation test."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._arrays import Array, namespace
from reshuffle._backends import Cost
from reshuffle._backends.selection import active_for, on_host
from reshuffle._drivers.outputs import described
from reshuffle._drivers.tests import run_test
from reshuffle._engine import Engine
from reshuffle._errors import require, warn
from reshuffle._inputs.options import Options, flag, seed_from
from reshuffle._results import About, CrossValidationResult, PermutationTestResult
from reshuffle._statistics.callables.signatures import name_of

if TYPE_CHECKING:
    from reshuffle._models.problem import Problem


def _problem(
    model: Any, X: Any, y: Any, cv: Any, scoring: Any, pooled: Any, over: Any,
    options: Options, seed: int, resamples: float,
) -> "Problem":  # fmt: skip
    require("sklearn", "Cross-validation")
    from reshuffle._models.problem import Problem

    pooled = bool(flag(pooled, "pooled"))
    return Problem.of(model, X, y, cv, scoring, over, options, seed, resamples, pooled=pooled)


@cache
def _processes(count: int) -> Any:
    # Not joblib's shared pool, which it expects to have made itself.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(count, timeout=60)


@contextmanager
def _on_processes(problem: "Problem", options: Options) -> Iterator[None]:
    """Fitting holds the GIL, so `workers` means processes, as `n_jobs` does in scikit-learn."""
    if not problem.refits or options.executor is not None or (options.workers or 1) == 1:
        yield
        return
    options.executor, options.workers = _processes(options.workers), None
    try:
        yield
    except (BrokenExecutor, KeyboardInterrupt):
        _processes.cache_clear()
        options.executor.shutdown(wait=False, kill_workers=True)
        raise


def _label(problem: "Problem") -> str:
    scoring = problem.scoring
    name = "score" if scoring is None else name_of(scoring) if callable(scoring) else scoring
    return f"pooled {name}" if problem.pooled else name


def _pooled_over(problem: "Problem") -> str | None:
    count = len(problem.folds.splits)
    return f"pooled over {count:,} fold{'s' * (count != 1)}" if problem.pooled else None


def _each_fold(engine: Engine, work: Callable[[Any], Any], splits: Sequence[Any]) -> list[Any]:
    """Each fold stands where a resample would."""
    batches = engine.batches(
        lambda folds: folds,
        range(len(splits)),
        Cost(1, 1e9),
        lambda folds: [work(splits[at]) for at in folds],
        add,
    )
    return [result for _, results in batches for result in results]


def _fold_scores(problem: "Problem", y: Array, engine: Engine) -> Array:
    """(targets or points, folds), or (1, folds) by refitting one model on y as it is.

    Pooled predictions are one fold.
    """
    refit, splits, each = problem.refitted.refit, problem.folds.splits, partial(_each_fold, engine)
    if not problem.refits:
        scores = problem.fitting.observed
    elif problem.fitting.sliding:
        scores = problem.fitting.sliding.observed(problem.fitting.y, engine)
    elif problem.pooled:
        scores = np.array([[refit.pooled_score(y, splits, each)]])
    else:
        scores = np.array([each(partial(refit.score, y), splits)])
    problem.require_scored(np.isnan(on_host(scores)))
    return scores


@entry
def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    scoring: Any = None, pooled: bool = False, over: int | tuple[int, ...] | None = None,
    rng: kw.Seed = None,
    strata: Any = None, clusters: Any = None,
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> CrossValidationResult:  # fmt: skip
    """Score a model on rows that it was not fitted to. It needs scikit-learn.

    Parameters
    ----------
    model : estimator
        Any scikit-learn-style estimator or pipeline. It is cloned, and never changed.
    X, y : array_like
        The predictors and the target, with a row for each observation.
    cv : int, splitter or list of (train, test), default 5
        A number of folds keeps `clusters` whole, and balances `strata` or else the classes.
    scoring : str or callable, optional
        As in scikit-learn. By default, the model's own `score`.
    pooled : bool, default False
        Score all the held-out predictions together, in place of each fold's. Use it where a
        fold is too small to score. A row counts once for each time that it is held out.
    over : int or tuple of int, optional
        An axis of `X`, such as time, along which a separate model is fitted at each point.
    rng : int or numpy.random.Generator, optional
        For a splitter that shuffles and has no seed of its own.

    Returns
    -------
    CrossValidationResult
        Its `scores` are those of scikit-learn's `cross_val_score` on the same folds.
        If pooled, they hold the one score. With `over`, the points follow the folds' axis.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> round(float(rs.cross_validate(Ridge(), X, X @ [1, 2, 3]).estimate), 2)
    1.0
    """
    options, seed = Options.of(locals()), seed_from(rng)
    problem = _problem(model, X, y, cv, scoring, pooled, over, options, seed, 1)
    placement = problem.fitting.placement
    with placement.active(), _on_processes(problem, options):
        xp, engine = placement.backend.xp, Engine.of(placement.backend, options)
        with engine.progress.showing(0):
            scores = _fold_scores(problem, None if y is None else problem.folds.y, engine)
        sliding = problem.fitting.sliding
        scores = xp.reshape(scores.T, (-1, *problem.shape)) if sliding else xp.mean(scores, axis=0)
        return CrossValidationResult(
            estimate=placement.depart(xp.mean(scores, axis=0, keepdims=True)[0, ...]),
            scores=placement.depart(scores),
            seed=seed,
            backend=placement.backend.name,
            about=About(
                title="Cross-validation",
                label=_label(problem),
                estimate_label=_pooled_over(problem),
                data=described([problem.design]),
                features=problem.names if sliding else None,
                fits=problem.how(),
            ),
        )


def _tested(problem: "Problem", options: Options) -> PermutationTestResult:
    from reshuffle._models.statistics import SlidingScore, permutation_test_of

    placement, values, options = problem.fitting.placement, problem.folds.y, copy(options)
    with placement.active(), _on_processes(problem, options):
        engine, sliding = Engine.of(placement.backend, options), problem.fitting.sliding
        if values.ndim > 1 and problem.refits:
            problem.require_each_target_scored()
        # Fail on the data first, where the fold can be named.
        first = values.reshape(len(values), -1)[:, 0]
        observed = _fold_scores(problem, first, engine if sliding else Engine(placement.backend))
        units, statistic = permutation_test_of(
            problem, _label(problem), observed, engine, stops=bool(options.stop_after)
        )
        if sliding:  # Its own engine shares the points among the workers.
            options = replace(options, workers=1, executor=None, progress=False)
        with engine.progress.showing(0):
            title = "Cross-validation test"
            result = run_test([problem.targets()], lambda *_: units, statistic, options, title)
    # A splitter takes the seed too.
    chance = statistic.chance() if isinstance(statistic, SlidingScore) else result.about.chance
    return result._described(chance=chance, seeded=True)


@entry
def cross_validation_test(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    scoring: Any = None, pooled: bool = False, over: int | tuple[int, ...] | None = None,
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    alternative: kw.Alternative = "greater",
    adjust: kw.Adjust = None, adjacency: Any = None, threshold: float | None = None,
    tfce: kw.Exponents = (0.5, 2),
    strata: Any = None, clusters: Any = None,
    backend: kw.BackendName = None, dtype: Any = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether a model predicts better than chance, by permuting y. It needs scikit-learn.

    Logistic regression, LDA, LinearSVC, ridge and least squares need no refitting for R², mean
    squared error, accuracy, balanced accuracy or AUC, alone or after steps that ignore y. Any other
    model is refitted on every fold of every permutation: set `n_resamples` and `workers` to suit.
    The result's `about.fits` says which, and why.

    Parameters
    ----------
    model, X, cv, scoring, pooled, over
        As for `cross_validate`.
    y : array_like
        The target. Several columns are separate targets, which share the permutations.
    threshold : float, optional
        With `over`, how far past chance a score must be to join a cluster. By default, as far as
        5% of the permuted scores are.

    Returns
    -------
    PermutationTestResult
        Its `statistic` and `estimate` are the mean score over the folds, or the pooled score.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> float(rs.cross_validation_test(RidgeClassifier(), X, X[:, 0] > 0, rng=1).pvalue)
    0.0001
    """
    options = Options.of(locals())
    options.rng = seed = seed_from(options.rng)
    problem = _problem(
        model, X, y, cv, scoring, pooled, over, options, seed, max(options.n_resamples, 2)
    )
    result = _tested(problem, options)
    if (pace := problem.fitting.pace) and pace.missed:  # Some fits that ran unseen are in doubt.
        pace.may_run_unseen = pace.unseen = False
        result = _tested(problem, options)
    result = result._described(fits=problem.how())
    if (null := getattr(result, "null_distribution", None)) is not None:
        xp = namespace(null)
        with active_for(null):
            unscored = int(xp.count_nonzero(xp.isnan(null)))
            if result.resamples_used is not None:  # NaN also follows each one's last resample.
                unscored -= math.prod(null.shape) - int(xp.sum(result.resamples_used))
        if unscored:
            remedy = (
                "Stratified folds avoid"
                if problem.pooled
                else "`pooled=True`, or stratified folds, avoid"
            )
            warn(
                f"{unscored} permutations left a fold that can't be scored. They count as hits, "
                f"which raises p. {remedy} that."
            )
    return result
