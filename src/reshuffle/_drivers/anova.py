"""Tests each term of a formula by itself, and puts the results on a leading axis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from reshuffle._arrays import Array, namespace
from reshuffle._backends.selection import Placement, on_host
from reshuffle._design import Design
from reshuffle._drivers.limits import keeps_distribution
from reshuffle._drivers.outputs import each_usable
from reshuffle._drivers.tests import run_test
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import Options, seed_from
from reshuffle._results import About, ConfidenceInterval, Deferred, PermutationTestResult
from reshuffle._results.anova import AnovaResult
from reshuffle._statistics.anova.layout import Layout, ModelledCases
from reshuffle._statistics.anova.statistics import STATISTICS, TermTest
from reshuffle._statistics.regression.leverage import is_measured

STACKED = ("statistic", "estimate", "pvalue", "adjusted_pvalue", "enhanced", "resamples_used")


def _stacked(each: Sequence[PermutationTestResult], field: str) -> Array:
    arrays = [*map(attrgetter(field), each)]
    return None if arrays[0] is None else namespace(arrays[0]).stack(arrays)


def _null_distribution(each: Sequence[PermutationTestResult], placement: Placement) -> Array:
    def filled(x: Array, count: int) -> Array:
        xp, shape = namespace(x), (count - x.shape[0], *x.shape[1:])
        return xp.concat([x, xp.broadcast_to(x[:1, ...] * math.nan, shape)]) if shape[0] else x

    with placement.active():
        count = max(x.null_distribution.shape[0] for x in each)
        arrays = [filled(x.null_distribution, count) for x in each]
        return namespace(arrays[0]).stack(arrays, axis=1)


def _sent(values: Array, placement: Placement) -> Array:
    return placement.depart(placement.backend.asarray(values))


def _cluster_labels(each: Sequence[PermutationTestResult], placement: Placement) -> Array:
    """Numbered through all the terms, from the most significant."""
    if each[0].cluster_labels is None:
        return None
    labels, p = (
        np.asarray(on_host(_stacked(each, x))) for x in ("cluster_labels", "adjusted_pvalue")
    )
    found, terms = labels > 0, np.arange(len(each)).reshape(-1, *[1] * (labels.ndim - 1))
    keys = np.stack([x[found] for x in np.broadcast_arrays(p, labels, terms)])
    numbers = np.zeros(labels.shape, np.int64)
    numbers[found] = np.unique(keys, axis=1, return_inverse=True)[1].ravel() + 1
    return _sent(numbers, placement)


def _freedoms(cases: Sequence[ModelledCases], layout: Layout) -> dict[str, Array]:
    """0 for a feature that was lost."""
    samples = cases[0].samples
    found = np.zeros((2, len(layout.terms), samples.features), np.int64)
    for x in cases:
        own = np.array([x.models[term].freedom for term in layout.terms]).T[..., None]
        found[..., slice(None) if x.positions is None else x.positions] = own
    df, error_df = (_sent(x.reshape(-1, *samples.shape), samples.placement) for x in found)
    return {"df": df, "error_df": error_df}


def _about(
    each: Sequence[PermutationTestResult], tests: Sequence[TermTest], layout: Layout,
    options: Options,
) -> About:  # fmt: skip
    about, names = each[0].about, tuple(":".join(x) for x in layout.terms)
    numeric = [name for name, x in layout.variables.items() if not x.levels]
    lists = {"within": layout.within, "numeric": numeric}
    data = (about.data or "").replace("clusters", "subjects")
    data += "".join(f"; {kind}: {', '.join(own)}" for kind, own in lists.items() if own)
    ends = [end for x in each for end in x.about.thresholds or ()]
    # Flipping every sign leaves F as it is, so enumerated flips come in pairs.
    # `stop_after` takes them all too, unless it stops at the first hit.
    asked = 0 if options.stop_after == 1 else options.n_resamples
    whole = (x.exact or x.n_resamples < asked for x in each)
    least = max(
        min((x.about.least_pvalue or 0) * (1 + (test.flips and paired)), 1.0)
        for x, test, paired in zip(each, tests, whole, strict=True)
    )
    return replace(
        about, leading=("term", names), data=data, null_value=0.0, least_pvalue=least,
        label=" or ".join(dict.fromkeys(x.about.label for x in each)),
        guard=next(filter(None, (x.about.guard for x in each)), None),
        thresholds=(min(ends), max(ends)) if ends else None,
        seeded=any(x.about.seeded for x in each),
    )  # fmt: skip


def run_anova(
    given: Sequence[CompleteCases], layout: Layout, chosen: TermTest, options: Options
) -> AnovaResult:
    samples, terms, within = given[0].samples, layout.terms, set(layout.within)
    if within == set(layout.variables):  # One group of subjects has no variances to compare.
        chosen = STATISTICS["f"]
    measured = {k for k, x in layout.variables.items() if not x.levels and is_measured(x.values)}
    tests = [
        replace(chosen, term=x, flips=within.issuperset(x), measured=not measured.isdisjoint(x))
        for x in terms
    ]
    with samples.placement.active():
        cases = each_usable(given, layout.modelled)[1]
        units = (x.units(Design.shuffles, samples.design, given[0].backend) for x in tests)
        count = min(options.n_resamples, max(x.plan.count or math.inf for x in units))
        size = int(count) * samples.features * len(terms) if count < math.inf else 0
        keep = keeps_distribution(options.keep_distribution, size, adjusted=options.is_for_pvalues)
        options = replace(options, rng=seed_from(options.rng), keep_distribution=keep)
        each = [run_test(cases, Design.shuffles, x, options, "ANOVA") for x in tests]
        resamples, about = max(x.n_resamples for x in each), _about(each, tests, layout, options)
        return AnovaResult(
            **{field: _stacked(each, field) for field in STACKED},
            pvalue_interval=ConfidenceInterval(
                _stacked(each, "pvalue_interval.low"), _stacked(each, "pvalue_interval.high")
            ),
            cluster_labels=_cluster_labels(each, samples.placement),
            **_freedoms(cases, layout),
            terms=tuple(":".join(x) for x in terms),
            exact=all(x.exact for x in each),
            n_resamples=resamples,
            seed=options.rng,
            backend=each[0].backend,
            about=about,
            null_distribution=Deferred(partial(_null_distribution, each, samples.placement))
            if keep
            else None,
        )
