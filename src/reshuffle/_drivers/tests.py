"""Runs any test of a hypothesis: binds its parts, tests them, adjusts, and builds the result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from reshuffle._arrays import Array
from reshuffle._drivers.adjustments import Adjusted, adjusted
from reshuffle._drivers.counting import counted_fields, counted_kind
from reshuffle._drivers.inversion import Inversion
from reshuffle._drivers.limits import keeps_distribution
from reshuffle._drivers.maps import Maps
from reshuffle._drivers.outputs import Outputs, described, each_usable, null_distribution
from reshuffle._drivers.parts import Part, Run
from reshuffle._drivers.tallies import Tested, tested
from reshuffle._engine import Engine
from reshuffle._inference.adjust import least_pvalue
from reshuffle._inference.pvalues import SIGNS
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import ON_MAPS, Options, seed_from
from reshuffle._results import About, ConfidenceInterval, PermutationTestResult
from reshuffle._statistics.protocol import Null, TestStatistic, unchanged


def _parts(
    run: Run, cases: Sequence[CompleteCases], statistic: TestStatistic, level: float | None
) -> tuple[list[Part], Inversion | None]:
    """Each share of the features, bound to the statistic that suits it."""
    statistic = statistic.of_family(cases, run.engine)
    shares = [*chain(*each_usable(cases, statistic.choices)[1])]
    choices = {id(data): own for data, own in shares}
    inversion = Inversion.of(run, run.tail, level, shares)
    parts = each_usable([x for x, _ in shares], lambda x: run.bind(x, choices[id(x)]))[1]
    if inversion and len(parts) == 1 and run.options.executor is None:
        parts[0].resampler.plan.keep_draws(parts[0].resampler)
    return parts, inversion


def _resamples(parts: Sequence[Part]) -> tuple[int, bool]:
    """The most that any part has, and whether all are enumerated."""
    return max(x.resamples for x in parts), all(x.exact for x in parts)


def _pvalue_fields(
    parts: Sequence[Part], each: Sequence[Tested], outputs: Outputs
) -> dict[str, Any]:
    p, low, high, _ = zip(*(x.pvalues for x in each), strict=True)
    pairs, scores = zip(parts, each, strict=True), [x.scores for x in each]
    bounds = [x.bound if y.used is None else replace(x.bound, link=unchanged) for x, y in pairs]
    kept = None if any(x is None for x in scores) else null_distribution(bounds, scores, outputs)
    return {
        "pvalue": outputs.values(p),
        "pvalue_interval": ConfidenceInterval(outputs.values(low), outputs.values(high)),
        "null_distribution": kept,
    }


def _resamples_used(each: Sequence[Tested], outputs: Outputs) -> Array:
    """A test that was counted drew none."""
    used = [0 * x.pvalues.pvalue if x.used is None else x.used for x in each]
    return outputs.values(used, counts=True)


def _estimate_fields(
    parts: Sequence[Part], each: Sequence[Tested], family: Adjusted, inversion: Inversion | None,
    outputs: Outputs,
) -> dict[str, Any]:  # fmt: skip
    estimates: Sequence[Array] = [x.bound.observed.estimate for x in parts]
    errors, fields = [x.bound.standard_error for x in parts], dict[str, Any]()
    if inversion:
        p = family.pvalues or [x.pvalues.pvalue for x in each]
        estimates, *limits = zip(*inversion.intervals(parts, family.guards, p), strict=True)
        fields["confidence_interval"] = ConfidenceInterval(*map(outputs.values, limits))
        fields["confidence_level"] = inversion.level
    return fields | {
        "statistic": outputs.values([x.bound.observed.statistic for x in parts]),
        "estimate": outputs.estimates(estimates),
        "standard_error": None if errors[0] is None else outputs.estimates(errors),
    }


def _null_value(parts: Sequence[Part], each: Sequence[Tested], outputs: Outputs) -> Array:
    if len(parts) == 1 and isinstance(parts[0].bound.null_value, float):
        return parts[0].bound.null_value
    pairs = zip(parts, each, strict=True)
    return outputs.values([x.bound.null_value + 0 * y.pvalues.pvalue for x, y in pairs])


def _labels(parts: Sequence[Part], inversion: Inversion | None) -> dict[str, Any]:
    named = zip(*(x.statistic.labels(x.data.design) for x in parts), strict=True)
    label, estimate_label = (" or ".join(dict.fromkeys(filter(None, x))) for x in named)
    return {
        "label": label,
        "counted": counted_kind(parts),
        "estimate_label": (inversion and inversion.estimate_label) or estimate_label or None,
        "data": described([x.data.design for x in parts]),
    }


def _adjustment_labels(
    run: Run, parts: Sequence[Part], family: Adjusted, maps: Maps | None
) -> dict[str, Any]:
    (resamples, exact), adjust = _resamples(parts), run.options.adjust
    varies, sides = [x.bound.observed.varies for x in parts], 1 if maps else len(SIGNS[run.tail])
    if run.options.stop_after and not exact and all(x.resampler.exhaustive for x in parts):
        resamples, exact = resamples + 1, True
    guard = family.guards[0].statistic.label if family.guards else None
    return {
        "adjust": adjust,
        "stop_after": run.options.stop_after,
        "least_pvalue": least_pvalue(adjust, varies, resamples, sides, exact=exact),
        "guard": maps.guard if maps else guard,
        "flipped": family.flipped,
        "thresholds": maps.thresholds if maps else None,
    }


def run_test(
    cases: Sequence[CompleteCases], null: Null, chosen: TestStatistic, options: Options, title: str,
    confidence_level: float | None = None,
) -> PermutationTestResult:  # fmt: skip
    seed, engine = seed_from(options.rng), Engine.of(cases[0].backend, options)
    statistic, tail = chosen.sided(options.alternative, options.two_sided)
    run = Run(null, engine, seed, options, tail, [], inverted=confidence_level is not None)
    with cases[0].samples.placement.active(), engine.progress.showing(0):
        parts, inversion = _parts(run, cases, statistic, confidence_level)
        outputs = Outputs([x.data for x in parts], parts[0].bound.shape)
        resamples, exact = _resamples(parts)
        size = max(x.resampler.resamples for x in parts) * outputs.size
        keep = keeps_distribution(options.keep_distribution, size, adjusted=options.is_for_pvalues)
        maps = Maps(run, parts, tail, outputs) if options.adjust in ON_MAPS else None

        each = tested(run, parts, maps.riders if maps else [], keep=keep)
        family = adjusted(run, parts, [x.pvalues for x in each])
        if maps:
            fields = maps.fields(each[0].ridden)
        else:
            fields = {"adjusted_pvalue": run.method and outputs.values(family.pvalues)}

        counted = counted_fields(run, parts[0], each[0].counted, outputs)
        fields |= _estimate_fields(parts, each, family, inversion, outputs)
        about = About(
            title=title, tail=tail, null_value=_null_value(parts, each, outputs),
            **_labels(parts, inversion), **outputs.labels(parts[0].bound.names),
            **_adjustment_labels(run, parts, family, maps), seeded=bool(run.sampled),
        )  # fmt: skip
        return PermutationTestResult(
            **fields,
            **_pvalue_fields(parts, each, outputs) | counted,
            resamples_used=options.stop_after and _resamples_used(each, outputs),
            exact=exact, n_resamples=resamples, seed=seed, backend=engine.backend.name, about=about,
        )  # fmt: skip
