"""A bootstrap t that checks the default's adjusted p-values, where skew would make them too small.

Among many skewed features, some small sample will miss its long tail, and look far from the null.
Flips can't show that, and nor can shuffles if the variances differ. Resampling the other features'
rows does. The larger of the two p-values is valid whenever either is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from reshuffle._arrays import (
    Array,
    as_float,
    average,
    cut,
    fused,
    namespace,
    nonzero_or_one,
    sign,
    total,
)
from reshuffle._backends import CPU, Backend, Segments
from reshuffle._design import Design
from reshuffle._engine.loop import Batch
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics.protocol import BoundTest, Null, Observed, unchanged
from reshuffle._statistics.ties import ties
from reshuffle._statistics.tiles import Binder, FastTest

# Below this skewness of the estimates, Hall's correction kept max-t under 7.5% in simulations.
MOST_SKEWNESS = 0.25
# So many features, evenly spaced, stand for the family. If their gaps differ, fewer do.
SAMPLED_FEATURES, SAMPLED_PATTERNS = 256, 32
# Long features each say more, and take more memory.
SAMPLED_VALUES = 2**20
# Fewer features than this can't tell a noisy row from a long tail.
LEAST_FOR_NOISE = 8


class Effect(NamedTuple):
    """Estimates Σ direction·r, for the null model's residuals r. Both have length 1."""

    # (columns, n). They are orthogonal, unless each is an output with a model of its own.
    directions: Array
    # The rows' leverages in the full model.
    leverages: Array
    residuals: Callable[[Sequence[Array]], Array]


@fused
def _moments(e: Array) -> tuple[Array, Array]:
    """The full model's squared residuals. Then if it has any, their skewness², and its sign."""
    xp, varies, squares = namespace(e), total(e * e) > 1e-12, e * e
    skewness = xp.where(varies, e.shape[-1] * total(squares * e) ** 2 / total(squares) ** 3, 0.0)
    side = xp.where(varies, sign(total(squares * e)), 0.0)
    return squares, xp.concat([as_float(varies), skewness, side], axis=-1)


@fused
def _summary(
    squares: Array, sums: Array, evened: Array, above: Array, t: Array, room: Array, spread: Array
) -> Array:
    """For each direction: the features, their sides, and their squared skewness beyond normal.

    Then how the rows' variances rise with t, and how their shapes do: each slope, its variance
    under shuffles, and what it would be if one end held everything.
    """
    n, features, variances = t.shape[-1], sums[:, :1], squares / room
    normal = 6 * (n - 2) / ((n + 1) * (n + 3)) * (features + 3 * (2 * features) ** 0.5)
    shuffled = as_float(abs(total(t)) < 1e-6)  # There is an intercept, and it is not tested.
    slopes = [
        y
        for x in (variances, above)
        for y in (
            total(t * x),
            average((x - average(x)) ** 2) * shuffled,
            total(abs(t)) * average(x),
        )
    ]
    # Noisy rows make a symmetric family look skewed, but flips are exact for it.
    symmetric = (evened[:, 1:2] <= normal) & (features >= LEAST_FOR_NOISE) & (shuffled == 0)
    skewness = (sums[:, 1:2] - normal) * spread * as_float(~symmetric)
    return namespace(t).concat(
        [features + 0 * spread, sums[:, 2:] + 0 * spread, skewness, *slopes], axis=-1
    )


@fused
def _is_needed(summary: Array, z: float, *, paired: bool) -> Array:
    features, sides, skewness, *slopes = (summary[:, at : at + 1] for at in range(9))
    spreads, shapes = (
        (abs(slope) > z * noise**0.5) & (abs(slope) > 0.05 * most)
        for slope, noise, most in (slopes[:3], slopes[3:])
    )
    needed = (skewness > MOST_SKEWNESS**2 * features) & (spreads | shapes)
    # Exchangeable pairs of skewed values have differences that lean either way, by chance.
    leaning = (abs(sides) > 2 * features**0.5) & (abs(sides) > 0.3 * features)
    return needed & leaning if paired else needed


@fused
def _in_tail(r: Array) -> Array:
    """Which rows lie on the long side, beyond what their values predict.

    If one group has fewer and larger events, this shows it long before the variances do.
    """
    side = as_float(r * total(r * r * r) > 1e-13)  # A cell with no events has only rounding.
    return side - total(side * r) * r


@fused
def _evened(r: Array, noise: Array, features: int) -> Array:
    """Over each row's noise, to which two features of the average level are added."""
    return r / nonzero_or_one(noise + 2 * average(noise) / features) * average(noise)


def _evidence(data: CompleteCases, effect: Effect, count: int, *, apart: bool) -> Array:
    """The `_summary` of about `count` features. Directions tested `apart` stay in the residuals."""
    backend, clusters, shares = data.backend, data.design.clusters, effect.directions**2
    shares = shares if clusters is None else Segments(CPU, clusters).sums(shares)
    room = np.maximum(1 - effect.leverages[None, :], 0.25)
    t, room, spread = map(backend.asarray, (effect.directions, room, total(shares**1.5) ** 2))
    count = min(count, max(SAMPLED_VALUES // data.design.n, 2 * LEAST_FOR_NOISE))
    r = effect.residuals(data.tile(slice(0, data.features, max(data.features // count, 1))))
    add_up = partial(backend.xp.sum, axis=0, keepdims=True)
    evened = _evened(r, add_up(abs(r)), r.shape[0])
    own, evened = (_moments(x if apart else x - (x @ t.T) @ t) for x in (r, evened))
    squares, sums, evened, above = map(add_up, (*own, evened[1], _in_tail(r)))
    return _summary(squares, sums, evened, above, t, room, spread)


@fused
def _t(sums: Sequence[Array], shares: Sequence[Array]) -> Array:
    """Each unit has a total T and a share h. The estimate is ΣT / Σh, and a unit pulls it by
    (T − h·estimate) / (1 − h). With no variance, it is infinite.
    """
    first, squares, products = map(as_float, sums)
    xp, estimate = namespace(first), first / shares[0]
    variance = squares - estimate * (2 * products - estimate * shares[1])
    t = first / xp.where(variance > 1e-6 * squares + 1e-20, variance, 0.0) ** 0.5
    return xp.where(abs(first) > 1e-10, t, 0.0)


@dataclass(frozen=True, kw_only=True)
class BootstrapT(FastTest):
    """Rows or clusters are drawn from the full model's residuals, with their tested values.

    With `upper_tail`, it stands beside an F, and is the largest |t| of the directions.
    """

    label: str = "bootstrap t"
    effect: Callable[[CompleteCases], Effect]
    paired: bool = False

    def if_needed(self, cases: Sequence[CompleteCases]) -> "BootstrapT | None":
        """If the family is skewed and, where rows are shuffled, their distributions differ."""
        some = sorted(cases, key=lambda x: -x.features)[:SAMPLED_PATTERNS]
        count, apart = SAMPLED_FEATURES // len(some), math.prod(self.outputs) > 1
        with np.errstate(all="ignore"):
            summary = reduce(add, (_evidence(x, self.effect(x), count, apart=apart) for x in some))
        # Equal variances then pass for unequal about 1% of the time, in any of the directions.
        z = math.sqrt(2.5**2 + 2 * math.log(summary.shape[0]))
        return self if namespace(summary).any(_is_needed(summary, z, paired=self.paired)) else None

    def units(self, null: Null, design: Design, backend: Backend) -> Units:
        return replace(design, strata=None).replacement(backend)

    def bind(self, data: CompleteCases, resampler: Resampler) -> BoundTest:
        bound, effect = super().bind(data, resampler), cache(partial(self.effect, data))

        def of_output(at: int) -> Binder:
            own = effect()._replace(directions=effect().directions[at : at + 1])
            return replace(self, outputs=(), effect=lambda _: own).binder(data, resampler)

        return replace(bound, binder=of_output) if self.outputs else bound

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        backend, clusters, effect = data.backend, resampler.units.clusters, self.effect(data)
        xp, directions = backend.xp, backend.asarray(effect.directions)
        per_unit, count = clusters.sums if clusters else unchanged, directions.shape[0]
        hs = per_unit(directions * directions)
        weights = 1 / (1 - hs + 1e-9) ** 2
        shares = [hs, weights * hs * hs]
        drawn_shares, own_shares = resampler.sums(shares), [*map(total, shares)]

        def joined(each: list[Array]) -> Array:
            return reduce(xp.maximum, map(abs, each)) if self.upper_tail else xp.concat(each)

        def bind(samples: Sequence[Array]) -> BoundTest:
            r = effect.residuals(samples)
            parts = r @ directions.T
            e = r - parts @ directions if self.upper_tail else None

            def terms(at: slice, *, centred: bool) -> list[Array]:
                t, h, w, part = directions[at, :], hs[at, :], weights[at, :], parts[:, at]
                totals = per_unit(t * (r if e is None else e + part * t))
                totals = totals - h * part if centred else totals
                return [totals, w * totals * totals, w * h * totals]

            first = resampler.sums(terms(slice(1), centred=True))

            def resampled(at: slice, batch: Batch) -> Array:
                # Holding every direction's terms would take many times the data's memory.
                sums = resampler.sums(terms(at, centred=True)) if at.start else first
                drawn = batch.once("shares", lambda: drawn_shares.read(batch))
                return _t([x[:, 0, :] for x in sums.read(batch)], [x[at, 0, :] for x in drawn])

            own = joined([
                _t([*map(total, terms(at, centred=False))], [x[at, :] for x in own_shares])
                for at in cut(count, 1)
            ])  # fmt: skip
            varies = xp.concat([total(r * r) > 0] * math.prod(self.outputs))
            cost = first.cost._replace(
                bytes=first.cost.bytes + 16 * count * (r.shape[0] + 1),
                nanoseconds=first.cost.nanoseconds * count,
            )
            return BoundTest(
                lambda batch: joined([resampled(at, batch) for at in cut(count, 1)]),
                cost,
                Observed(own, own, *ties(own, 1e-9), varies),
            )

        return bind
