"""Other tests of the same features, which a default must pass where no one test is valid.

The larger of two p-values is valid whenever either is.

    second_test   checks every p-value, beside a dominant cluster or far-out rows
    guard         checks a skewed family's adjusted p-values, by a bootstrap t
    flipped       checks the pooled FDR's far tail, by flipping residuals
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from operator import is_not

from reshuffle._arrays import Array, namespace
from reshuffle._design import Design
from reshuffle._drivers.parts import Part, Run
from reshuffle._inference.pvalues import SIGNS

LEAST_GUARD_RESAMPLES, LEAST_FLIPS = 9999, 199


def seconded(run: Run, parts: Sequence[Part]) -> list[Part]:
    """The parts, bound to their `second_test` where they have one. Empty if none has."""
    tests = [x.statistic.second_test(x.data.design) for x in parts]
    each = zip(parts, tests, strict=True)
    return [run.bind(x.data, y) if y else x for x, y in each] if any(tests) else []


def _resolving(run: Run, parts: Sequence[Part], pvalues: Sequence[Array]) -> float:
    """The resamples with which a guard can reach the least p-value times the family's size.

    It reads every feature, so it can't stop early. These cost what one feature's longest run did.
    """
    xp = namespace(pvalues[0])
    family = int(xp.count_nonzero(xp.concat([x.bound.observed.varies for x in parts])))
    adjusted = float(xp.min(xp.concat(pvalues))) * max(family, 1)
    return max(len(SIGNS[run.tail]) / adjusted if adjusted else math.inf, LEAST_GUARD_RESAMPLES)


def guarding(run: Run, parts: Sequence[Part], pvalues: Sequence[Array] = ()) -> list[Part]:
    """The parts, bound to their statistic's guard. Empty if the family needs none."""
    cases, kinds = [x.data for x in parts], {id(x.statistic): x.statistic for x in parts}
    guards = (x.guard(cases) for x in kinds.values() if cases[0].samples.features > 1)
    if (guard := next(filter(None, guards), None)) is None:
        return []
    count = run.joint_resamples(parts[:1])
    if run.options.stop_after:
        count = int(min(count, _resolving(run, parts, pvalues)))
    return [run.bind(x, guard, independent=count) for x in cases]


def flipping(run: Run, parts: Sequence[Part]) -> list[Part]:
    """The parts, bound to their `flipped` tests where they have one. Empty if none has."""
    run = run._replace(null=Design.flips)

    def bound(part: Part) -> Part:
        # The features share these draws, so a few give a finer tail than each one's own do.
        count = max(part.resampler.resamples // 5, LEAST_FLIPS)
        if statistic := part.statistic.flipped(part.data.design):
            with suppress(ValueError):  # One cluster decides, or there are too many strata.
                return run.bind(part.data, statistic, independent=count)
        return part

    each = [*map(bound, parts)]
    return each if any(map(is_not, each, parts)) else []
