"""The jackknife of a statistic that must be evaluated anew for each deletion."""

import math
from collections.abc import Callable

import numpy as np

from reshuffle._arrays import Array, total
from reshuffle._backends.cpu import CPU
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._calls.limits import MOST_JACKKNIFE_EVALUATIONS, refuse_past
from reshuffle._inference.jackknife import Deleted
from reshuffle._plans import Draws, Integers, LeaveOut, Shuffles, Substitution, bounds_of
from reshuffle._statistics.estimator import Scheme

# Past this many units, BCa's jackknife deletes groups.
MOST_DELETIONS = 2000


def shuffled(units: int, strata: Segments | None) -> Integers:
    """A fixed random order within strata. In sorted data, neighbours would be alike."""
    plan = Shuffles(strata.bounds if strata else bounds_of([units]))
    return Resampler(CPU, Draws(plan)).indices(Batch(range(1)))[0].astype(np.int64)  # type: ignore[no-any-return]


def dealt(units: int, size: int) -> Integers:
    """An order in which each run of `size` is spread evenly over the units, and so the strata."""
    used = units // size * size
    return np.r_[np.arange(used).reshape(size, -1).T.ravel(), used:units]  # type: ignore[no-any-return]


def _check_evaluations(count: int) -> None:
    remedy = "A function of means has no such limit. For anything else, use `bootstrap`."
    refuse_past(count, MOST_JACKKNIFE_EVALUATIONS, "The number of deletions", remedy)


def deletions(scheme: Scheme, *, exact: bool) -> tuple[LeaveOut, Integers]:
    """A plan that deletes runs of units, and the order of the units that it runs over."""
    n = scheme.blocks.count if scheme.blocks else scheme.source.plan.n
    plan = LeaveOut(n, 1 if exact else math.ceil(n / MOST_DELETIONS))
    _check_evaluations(plan.count)
    return plan, shuffled(n, scheme.strata)[dealt(n, plan.size)] if plan.size > 1 else np.arange(n)


def _stratified_bias(
    evaluate: Callable[[Substitution], Array], strata: Segments, estimate: Array
) -> Array:
    """Deleting a unit changes the mix of strata, so replace each by another of its stratum."""
    n = len(strata.codes)
    order, following = shuffled(n, strata), np.arange(1, n + 1)
    following[strata.bounds[1:] - 1] = strata.bounds[:-1]
    plan = Substitution(order[following][np.argsort(order)])
    _check_evaluations(plan.count)
    return total(evaluate(plan) - estimate) / 2


def of_single_deletions(
    values: Array,
    estimate: Array,
    strata: Segments | None,
    evaluate: Callable[[Substitution], Array],
    *,
    exact: bool,
) -> Deleted:
    """From the statistic without each unit. Only an `exact` jackknife needs the bias."""
    bias = _stratified_bias(evaluate, strata, estimate) if exact and strata else 0.0
    return Deleted.of_unweighted(values, estimate, strata, bias)
