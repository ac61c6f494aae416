"""The jackknife of a statistic that must be evaluated anew for each deletion."""

import math
from collections.abc import Callable

import numpy as np

from reshuffle._arrays import Array, Integers, bounds_of, total
from reshuffle._backends import CPU, Segments
from reshuffle._engine import Engine
from reshuffle._engine.loop import Batch
from reshuffle._errors import refuse_past
from reshuffle._plans import Resampler, Units
from reshuffle._plans.deletion import LeaveOut, Substitution
from reshuffle._plans.shuffles import Shuffles
from reshuffle._statistics.estimators.jackknife import JackknifeValues

# Past this many units, BCa's jackknife deletes groups.
MOST_DELETIONS = 2000
# Evaluating each deletion anew takes time in proportion to n².
MOST_JACKKNIFE_EVALUATIONS = 200_000


def shuffled(n: int, strata: Segments | None) -> Integers:
    """A fixed random order within strata. In sorted data, neighbours would be alike."""
    plan = Shuffles(strata.bounds if strata else bounds_of([n]))
    return Resampler(Units(plan), Engine(CPU)).indices(Batch(range(1)))[0].astype(np.int64)  # type: ignore[no-any-return]


def dealt(units: int, size: int) -> Integers:
    """An order in which each run of `size` is spread evenly over the units, and so the strata."""
    used = units // size * size
    return np.r_[np.arange(used).reshape(size, -1).T.ravel(), used:units]  # type: ignore[no-any-return]


def _check_evaluations(count: int) -> None:
    remedy = "A function of means has no such limit. For anything else, use `bootstrap`."
    refuse_past(count, MOST_JACKKNIFE_EVALUATIONS, "The number of deletions", remedy)


def deletions(units: Units, *, exact: bool) -> tuple[LeaveOut, Integers]:
    """A plan that deletes runs of units, and the order of the units that it runs over."""
    n = units.blocks.count if units.blocks else units.plan.n
    plan = LeaveOut(n, 1 if exact else math.ceil(n / MOST_DELETIONS))
    _check_evaluations(plan.count)
    return plan, shuffled(n, units.strata)[dealt(n, plan.size)] if plan.size > 1 else np.arange(n)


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
) -> JackknifeValues:
    """From the statistic without each unit. Only an `exact` jackknife needs the bias."""
    bias = _stratified_bias(evaluate, strata, estimate) if exact and strata else 0.0
    return JackknifeValues.of_unweighted(values, estimate, strata, bias)
