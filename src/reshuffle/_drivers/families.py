"""P-values, and adjustments across all the outputs of one or several bootstraps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array
from reshuffle._drivers.estimates import Bootstrapped
from reshuffle._engine import Engine
from reshuffle._inference.adjust import ADJUSTMENTS, cut_like, from_pvalues, least_pvalue
from reshuffle._inference.agreement import agreeing_jointly
from reshuffle._inference.bootstrap import Confidence, Summary
from reshuffle._inference.intervals import critical_value
from reshuffle._inference.margins import knots, normal_scores, pvalue_of, scores_of
from reshuffle._inference.pvalues import at_most_one
from reshuffle._inference.simultaneous import Family, Joint
from reshuffle._inputs.options import Options
from reshuffle._plans import Plan, Resampler, Units
from reshuffle._results import ConfidenceInterval

# A p-value from fewer hits than this says only that it is small.
FEW_HITS = 3


class Tested(NamedTuple):
    """A permutation test of the same outputs, as (outputs, 1) arrays."""

    pvalue: Array
    # The p-value that one hit stands for, or 0 for an enumeration.
    resolution: Array
    # If the test has already allowed for the whole family.
    adjusted: Array | None = None
    # Whether it compares quotients, so that the effect's sign depends on their divisors'.
    of_quotients: bool = False


def by_maxima(options: Options) -> bool:
    return options.adjust is not None and not ADJUSTMENTS[options.adjust].of_pvalues


def _family(
    runs: Sequence[Bootstrapped], whole: Summary, confidence: Confidence, options: Options
) -> Family:
    assert whole.margins
    backend, parts = runs[0].outputs.placement.backend, [x for run in runs for x in run.resampled]
    # Values that are held here are not worth sending to an executor.
    held = all(run.held for run in runs)
    engine = Engine(backend, workers=options.workers) if held else Engine.of(backend, options)
    resampler = Resampler(Units(Plan()), engine, resamples=runs[0].result.n_resamples)
    step_down = ADJUSTMENTS[options.adjust or ""].step_down
    return Family(parts, whole.margins, resampler, confidence, step_down)


def _by_test(family: Family, scores: Array, tested: Tested, *, relative: bool) -> Joint:
    """The test's p-values take the place of the intervals', as far out as they reach."""
    backend, asked, estimate = family.resampler.backend, family.confidence, family.margins.estimate
    xp, own = backend.xp, scores_of(tested.pvalue, estimate, asked.alternative, backend)
    further = (tested.pvalue <= FEW_HITS * tested.resolution) & (scores / own > 1)
    joint = family.jointly(xp.where(further, scores, own), tested.pvalue, tested=True)
    if tested.adjusted is not None:
        joint = joint._replace(adjusted=tested.adjusted, guarded=False)
    if asked.method is None and tested.of_quotients:
        # Where a divisor's sign is in doubt, so is the effect's, whatever the test says.
        least = at_most_one(scores.shape[0] * pvalue_of(scores, asked.alternative, backend))
        doubt = xp.isinf(joint.low) & xp.isinf(joint.high) & (least > joint.adjusted)
        doubt = doubt & (family.margins.sparse == 0) & (family.margins.scale > 0)
        joint = joint._replace(adjusted=xp.where(doubt, least, joint.adjusted))
    if asked.method is None:
        low, high = agreeing_jointly(
            [estimate, joint.low, joint.high, joint.adjusted], asked.level, asked.alternative,
            backend, relative=relative, step_down=family.step_down,
        )  # fmt: skip
        return joint._replace(low=low, high=high)
    return joint


def adjusted_fields(
    runs: Sequence[Bootstrapped], confidence: Confidence, options: Options,
    tested: Tested | None = None, *, relative: bool = False,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:  # fmt: skip
    """Each run's p-values and adjusted interval, and what to add to the result's `About`."""
    placement, total = runs[0].outputs.placement, runs[0].result.n_resamples
    backend, xp, side = placement.backend, placement.backend.xp, confidence.alternative
    null = float(runs[0].result.about.null_value)
    sides = 2 if side == "two-sided" else 1

    def of_runs(values: Array) -> list[Array]:
        shares = iter(cut_like(values, [x.estimate for run in runs for x in run.summaries]))
        return [run.outputs.values([next(shares) for _ in run.summaries]) for run in runs]

    with placement.active(), np.errstate(all="ignore"):
        whole = Summary.join([x for run in runs for x in run.summaries])
        p, about = tested.pvalue if tested else whole.pvalue, {"adjust": options.adjust}
        if whole.margins:
            whole = whole._replace(margins=(margins := whole.margins.less(null)))
            z = knots(critical_value(confidence.level, side))
            scores = normal_scores(margins, z, side, backend)
            if not (tested or confidence.inverted):
                p = xp.clip(pvalue_of(scores, side, backend), sides / (total + 1), 1.0)
        fields = {"pvalue": of_runs(p)}
        if not options.adjust:
            return [{"pvalue": x} for x in fields["pvalue"]], about
        varies = ((whole.error > 0) | (whole.estimate != null)) & (p > 0)
        if not tested or tested.adjusted is None:
            least = least_pvalue(options.adjust, [varies], total, sides, exact=False)
            about |= {"least_pvalue": least}  # type: ignore[dict-item]
        if by_maxima(options):
            family = _family(runs, whole, confidence, options)
            with family.resampler.engine.progress.showing(total):
                joint = (
                    _by_test(family, scores, tested, relative=relative)
                    if tested
                    else family.jointly(scores, p)
                )
            ends = (
                of_runs(xp.minimum(joint.low + null, whole.low)),
                of_runs(xp.maximum(joint.high + null, whole.high)),
            )
            fields["adjusted_pvalue"] = of_runs(joint.adjusted)
            fields["adjusted_interval"] = [*map(ConfidenceInterval, *ends)]
            about |= {"guard": "bootstrap t"} if joint.guarded else {}
        else:
            method = ADJUSTMENTS[options.adjust]
            fields["adjusted_pvalue"] = of_runs(from_pvalues(method, [p], [varies])[0])
    return [dict(zip(fields, x, strict=True)) for x in zip(*fields.values(), strict=True)], about
