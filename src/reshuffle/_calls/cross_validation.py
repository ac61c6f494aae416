"""Cross-validation, and its permutation test."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from reshuffle._arrays import Array, average, differs, largest, namespace, row_major
from reshuffle._backends.base import Backend, Cost
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.selection import active_for, on_host
from reshuffle._calls.arrange import Arranged
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_test import run_on
from reshuffle._calls.setups import Hypothesis, Setup
from reshuffle._engine import Engine
from reshuffle._errors import DesignError, require, warn
from reshuffle._inputs.labels import Labels, by_first_appearance, per_unit
from reshuffle._inputs.missing import Piece
from reshuffle._inputs.options import Keywords, Options, Seed, TestKeywords, TestOptions, seed_from
from reshuffle._inputs.samples import Samples
from reshuffle._plans import Relabelling, Shuffles, bounds_of
from reshuffle._results import About, CrossValidationResult, PermutationTestResult
from reshuffle._statistics.scorer import Scorer
from reshuffle._statistics.signatures import name_of

if TYPE_CHECKING:
    from reshuffle._models.problem import Problem

UNUSED = ("axis", "nan_policy", "vectorized", "two_sided")
# Up to this many distinct labels, arrangements that only swap equal ones are not counted.
MOST_RELABELLED = 10


def _problem(
    model: Any, X: Any, y: Any, cv: Any, scoring: Any, options: Options, seed: int, resamples: float
) -> "Problem":
    require("sklearn", "Cross-validation")
    from reshuffle._models.problem import Problem

    return Problem.of(model, X, y, cv, scoring, options, seed, resamples)


@cache
def _processes(count: int) -> Any:
    # Not joblib's shared pool, which it expects to have made itself.
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(count, timeout=60)


@contextmanager
def _on_processes(problem: "Problem", options: Options) -> Iterator[None]:
    """Fitting holds the GIL, so `workers` means processes, as `n_jobs` does in scikit-learn."""
    if problem.closed_form or options.executor is not None or (options.workers or 1) == 1:
        yield
        return
    options.executor, options.workers = _processes(options.workers), None
    try:
        yield
    except (BrokenExecutor, KeyboardInterrupt):
        _processes.cache_clear()
        options.executor.shutdown(wait=False, kill_workers=True)
        raise


def _about(title: str, scoring: Any) -> About:
    return About(title=title, statistic="score" if scoring is None else name_of(scoring))


def _fold_scores(problem: "Problem", y: Array, engine: Engine) -> Array:
    """(targets, folds) in closed form, or (1, folds) by refitting on y as it is."""
    from reshuffle._models.refit import require_scored

    if problem.closed_form:
        with np.errstate(all="ignore"):
            scores = problem.closed_form.scores(problem.y)
    else:
        refit, splits = problem.refit, problem.folds.splits

        def fit(folds: range) -> list[float]:
            return [refit.score(y, splits[at]) for at in folds]

        done = engine.batches(lambda folds: folds, range(len(splits)), Cost(1, 1e9), fit)
        scores = np.array([[score for _, each in done for score in each]])
    require_scored(on_host(scores))
    return scores


@takes(Options, without=UNUSED)
def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    scoring: Any = None,
    rng: Seed = None,
    **keywords: Unpack[Keywords],
) -> CrossValidationResult:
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
    rng : int or numpy.random.Generator, optional
        For a splitter that shuffles and has no seed of its own.

    Returns
    -------
    CrossValidationResult
        Its `scores` are those of scikit-learn's `cross_val_score` on the same folds.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> round(float(rs.cross_validate(Ridge(), X, X @ [1, 2, 3]).estimate), 2)
    1.0
    """
    options, seed = parse(Options, keywords, UNUSED), seed_from(rng)
    problem = _problem(model, X, y, cv, scoring, options, seed, 1)
    placement, xp = problem.placement, problem.placement.backend.xp
    with placement.active(), _on_processes(problem, options):
        engine = Engine.of(placement.backend, options)
        with engine.progress.showing(0):
            scores = xp.mean(
                _fold_scores(problem, None if y is None else problem.folds.y, engine), axis=0
            )
        return CrossValidationResult(
            estimate=placement.depart(xp.reshape(average(scores), ())),
            scores=placement.depart(scores),
            seed=seed,
            backend=placement.backend.name,
            about=_about("Cross-validation", scoring),
        )


def _label_moves(
    problem: "Problem",
) -> tuple[Relabelling | Shuffles, Callable[[Resampler, Batch], Array]]:
    """The plan, and for a batch of it, the row whose label each row gets."""
    folds, backend, y = problem.folds, problem.placement.backend, on_host(problem.y)
    n, (strata, clusters) = y.shape[1], (codes[0] if codes else None for codes in problem.labels)
    first = np.arange(n) if clusters is None else per_unit(np.arange(n), clusters)
    by_cluster = clusters is not None and bool((y[:, first[clusters]] == y).all())
    cells = folds.fixed_cells(by_cluster=by_cluster)
    for codes in (strata, None if by_cluster else clusters):
        cells = cells if codes is None else by_first_appearance(cells * n + codes)
    # One row stands for each unit: a row itself, or a cluster that has a single label.
    units, rows = (clusters, first) if by_cluster else (np.arange(n), np.arange(n))
    cells, kinds = cells[rows], by_first_appearance(y[0, rows])
    plan: Relabelling | Shuffles = Shuffles(bounds_of(np.bincount(cells)))
    if len(y) == 1 and 1 < (count := int(kinds.max()) + 1) <= MOST_RELABELLED:
        cells = cells * count + kinds
        plan = Relabelling(
            np.bincount(cells, minlength=(cells.max() // count + 1) * count).reshape(-1, count)
        )
    if plan.count == 1:
        raise DesignError(
            "No labels can be exchanged: each test fold, stratum or cluster that they must stay "
            "in has only one. Use fewer folds, or coarser strata."
        )
    order = np.argsort(cells, kind="stable")
    sources = backend.as_indices(rows[None, order])
    places = backend.asarray(np.argsort(order)[units])

    def moves(source: Resampler, batch: Batch) -> Array:
        return backend.xp.take(
            backend.take(sources, source.destinations(batch))[0, ...], places, axis=1
        )

    return plan, moves


def _setup(problem: "Problem", piece: Piece, backend: Backend) -> Setup:
    xp, closed_form, (plan, moves) = backend.xp, problem.closed_form, _label_moves(problem)

    def permuted(y: Array, source: Resampler, batch: Batch) -> Array:
        return backend.take(y, batch.once("moves", partial(moves, source, batch)))

    def gathered(samples: Sequence[Array], source: Resampler) -> Arranged:
        (y,) = samples
        varies = differs(y)
        return Arranged(samples, lambda batch: [[permuted(y, source, batch)]], samples, varies)

    def named(samples: Sequence[Array], source: Resampler) -> Scorer:
        assert closed_form is not None
        y = row_major(samples[0])

        def score(batch: Batch) -> Array:
            labels = xp.reshape(permuted(y, source, batch), (-1, y.shape[1]))
            return xp.reshape(average(closed_form.scores(labels)), (y.shape[0], -1))

        scores = closed_form.scores(y)
        observed = average(scores)
        tolerance = 1e-11 * largest(xp.abs(scores))
        cost = closed_form.cost
        return Scorer(
            score=score,
            cost=cost._replace(
                bytes=cost.bytes * y.shape[0],
                nanoseconds=cost.nanoseconds * y.shape[0],
                least_rows=cost.least_rows // y.shape[0],
            ),
            low=observed - tolerance,
            high=observed + tolerance,
            statistic=observed,
            estimate=observed,
            varies=differs(y),
        )

    return Setup(plan, named if closed_form else None, gathered)


@dataclass(kw_only=True)
class _ScoreOptions(TestOptions):
    # Higher scores are better, as in scikit-learn.
    alternative: str = "greater"
    vectorized: bool | None = False


@takes(_ScoreOptions, without=UNUSED)
def cross_validation_test(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    scoring: Any = None,
    **keywords: Unpack[TestKeywords],
) -> PermutationTestResult:
    """Test whether a model predicts better than chance, by permuting y. It needs scikit-learn.

    Ridge, RidgeClassifier and LinearRegression, alone or after a StandardScaler, need no
    refitting for R², mean squared error, accuracy, balanced accuracy or AUC. Any other model
    is refitted on every fold of every permutation: set `n_resamples` and `workers` to suit.

    Parameters
    ----------
    model, X, cv, scoring
        As for `cross_validate`.
    y : array_like
        The target. Several columns are separate targets, which share the permutations.

    Returns
    -------
    PermutationTestResult
        Its `statistic` and `estimate` are the mean score over the folds.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> float(rs.cross_validation_test(RidgeClassifier(), X, X[:, 0] > 0, rng=1).pvalue)
    0.0001
    """
    options = parse(_ScoreOptions, keywords, UNUSED)
    options.rng = seed = seed_from(options.rng)
    problem = _problem(model, X, y, cv, scoring, options, seed, max(options.n_resamples, 2))
    placement, values = problem.placement, problem.folds.y
    with placement.active():  # Fail on the data first, where the fold can be named.
        _fold_scores(problem, values.reshape(len(values), -1)[:, 0], Engine(placement.backend))
    samples = Samples(
        [problem.y],
        ["`y`"],
        values.shape[1:],
        True,
        placement,
        False,
        Labels(),
        problem.target_names,
    )
    test = Hypothesis(
        partial(_setup, problem), True, None if problem.closed_form else problem.refitted_mean
    )
    with _on_processes(problem, options):
        result = run_on(samples, test, options, _about("Cross-validation test", scoring))
    if (null := getattr(result, "null_distribution", None)) is not None:
        xp = namespace(null)
        with active_for(null):
            unscored = int(xp.count_nonzero(xp.isnan(null)))
        if unscored:
            warn(
                f"{unscored} permutations left a fold that can't be scored. They count as hits, "
                "which raises p. Stratified folds, or fewer, avoid that."
            )
    return result
