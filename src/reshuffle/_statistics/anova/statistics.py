"""The statistics of `anova_test`: Freedman and Lane's test of one term, with its responses' sums of
squares added up.

Units are shuffled. No shuffle changes a mean, so an effect within subjects alone flips their signs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from reshuffle._arrays import (
    Array,
    Integers,
    as_float,
    average,
    fused,
    namespace,
    nonzero_or_one,
    norm,
    total,
)
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._design import Design
from reshuffle._engine.loop import Batch
from reshuffle._inputs.formulas import Term
from reshuffle._inputs.missing import CompleteCases
from reshuffle._plans import Resampler, Units
from reshuffle._statistics import critical
from reshuffle._statistics.anova.box import Box
from reshuffle._statistics.anova.layout import ModelledCases, TermModel
from reshuffle._statistics.guard import BootstrapT, Effect
from reshuffle._statistics.protocol import BoundTest, Choice, Null, Observed
from reshuffle._statistics.regression.bases import Bases, rows_of
from reshuffle._statistics.regression.leverage import checked_by_flips, has_far_rows
from reshuffle._statistics.regression.linear import Residuals, unit_residuals
from reshuffle._statistics.regression.refits import fitted
from reshuffle._statistics.rounding import EPSILON, LEAST_VARIANCE, adding_error, standardise
from reshuffle._statistics.ties import quotient_range
from reshuffle._statistics.tiles import Binder, FastTest


@fused
def _ratio(effect: Array, variance: Array, noise: float) -> Array:
    """An effect with no variance is infinite."""
    xp = namespace(effect)
    flat = xp.where(effect > noise, xp.inf, xp.zeros_like(effect))
    return xp.where(variance > noise, effect / variance, flat)


@fused
def _ratio_range(
    effect: Array, variance: Array, part_error: Array, slack: Array, noise: float
) -> tuple[Array, Array, Array]:
    """The ratios that tie with the data's, and the relative error of the variance's root."""
    xp, spread = namespace(effect), variance**0.5
    slack = slack + xp.sqrt(variance + 2 * noise) - spread
    low, high = quotient_range(xp.sqrt(effect), part_error, spread, slack)
    low = xp.where((low > 0) & (effect > noise), low, 0.0)
    return low * low, high * high, xp.where(slack < 0.01 * spread, slack / spread, 0.0)


class _Responses:
    """From y to the null model's residuals, as (features · responses, units)."""

    def __init__(self, term: TermModel, backend: Backend) -> None:
        self.term, self.bases = term, Bases(term.model, backend)
        self._subjects = None if term.subjects is None else Segments(backend, term.subjects)
        self._contrasts = rows_of(backend.asarray(term.contrasts)) if self._subjects else []

    def __call__(self, y: Array, resampler: Resampler | None = None) -> Residuals:
        """Each feature's have length 1 together."""
        xp, model, subjects = self.bases.backend.xp, self.term.model, self._subjects
        z, length, error, _ = standardise(y, strata=subjects if self.term.within else None)
        if subjects:
            z = xp.stack([subjects.sums(z * x) for x in self._contrasts], axis=1)
            z = xp.reshape(z, (-1, subjects.count))
            z = z if model.strata is None else z - average(z)
        r, n = self.bases.null_residuals(z), z.shape[1]
        epsilon = resampler.epsilon(r) if resampler else EPSILON
        r, _, varies, error, part_error = unit_residuals(
            xp.reshape(r, (y.shape[0], -1)), length, error, model.error, 1.0, epsilon
        )
        noise = 8 * adding_error(n, epsilon) * math.sqrt(len(model.basis))
        return Residuals(xp.reshape(r, (-1, n)), varies, error, part_error, noise)

    def errors(self, samples: Sequence[Array]) -> Array:
        """The full model's residuals, each response's of length 1."""
        e = fitted(self.bases, self(samples[0]).values)[1]
        return e / nonzero_or_one(norm(e))


class _TermTest:
    def __init__(self, test: "TermTest", responses: _Responses, resampler: Resampler) -> None:
        self._responses, self._term, self._bases = responses, responses.term, responses.bases
        self._resampler, self._xp, self._bootstraps = resampler, resampler.backend.xp, test.groups
        self._box = Box(self._term, self._bases, resampler) if test.robust else None

    def _classical(
        self, r: Array, features: int, noise: float
    ) -> tuple[Callable[[Batch], Array], Cost]:
        xp, basis, count = self._xp, rows_of(self._bases.basis), self._bases.count
        if self._term.model.flips and len(basis) == 1:
            sums = self._resampler.sums([r * basis[0]])
        else:
            sums = self._resampler.products([(r, basis)])
        shape, unit = (
            (features, self._term.responses, len(basis), -1),
            count / self._term.model.freedom,
        )

        def added(x: Array, axis: int) -> Array:
            return xp.squeeze(x, axis=axis) if x.shape[axis] == 1 else xp.sum(x, axis=axis)

        def score(batch: Batch) -> Array:
            squares = added(xp.reshape(as_float(sums.read(batch)[0]) ** 2, shape), 1)
            effect, left = added(squares[:, -count:, :], 1), 1 - added(squares, 1)
            return _ratio(effect, left * unit, noise * unit)

        return score, sums.cost._replace(bytes=sums.cost.bytes + 32 * r.shape[0] * len(basis))

    def __call__(self, samples: Sequence[Array]) -> BoundTest:
        xp, features, tested = self._xp, samples[0].shape[0], self._bases.tested
        r, varies, error, part_error, noise = self._responses(samples[0], self._resampler)
        parts = r @ tested.T
        effect, left = (
            total(xp.reshape(x * x, (features, -1))) for x in (parts, r - parts @ tested)
        )
        box, top = self._box, self._term.freedom[0]
        unit = box.unit_variance if box else self._bases.count / self._term.model.freedom
        spread = box.observed(r, features) if box else None
        variance = spread.variance if spread else left * unit
        ratio = _ratio(effect, variance, LEAST_VARIANCE * unit)
        low, high, blur = _ratio_range(
            effect, variance, part_error * top**0.5, 2 * error * unit**0.5, noise * unit
        )
        if not (box and spread):
            observed = Observed(ratio, effect, low, high, varies)
            return BoundTest(*self._classical(r, features, noise), observed)
        root = box.scorer(r, features, noise * unit)
        read, cost = (box.bootstrapped if self._bootstraps else box.rearranged)(r, features)

        def score(batch: Batch) -> Array:
            own = read(batch)
            return root(_ratio(own.effect, own.variance, noise * unit), own)

        # The degrees of freedom are rounded too. An effect of 0 scores least, whatever they are.
        ratio, pad = xp.where(low > 0, ratio, 0.0), 8 * top**0.5 * blur
        low, high = root(low, spread) * (1 - pad) - pad, root(high, spread) * (1 + pad) + pad
        observed = Observed(box.link(root(ratio, spread)), effect, low, high, varies)
        return BoundTest(score, cost, observed, box.link)


@dataclass(frozen=True, kw_only=True)
class TermTest(FastTest):
    robust: bool
    term: Term = ()
    # Whether every variable of the term varies within subjects.
    flips: bool = False
    # Whether it has a number that does more than mark groups.
    measured: bool = False
    # For a guard, which draws units with replacement: their groups on each design.
    groups: Mapping[Design, Integers] | None = None
    estimate_label: str | None = "partial η²"
    upper_tail: bool = True

    def _model(self, data: CompleteCases) -> TermModel:
        assert isinstance(data, ModelledCases)
        term = data.models[self.term]
        newly = self.flips and not term.model.flips
        return term._replace(model=replace(term.model, flips=True)) if newly else term

    def flipped(self, design: Design) -> "TermTest | None":
        shuffles = self.robust and not self.flips
        return replace(self, flips=True, leveraged=False) if shuffles else None

    def choices(self, data: CompleteCases) -> list[Choice]:
        tested = self._model(data).model.tested
        far = self.measured and self.flipped(data.design) and has_far_rows(tested, jointly=True)
        return checked_by_flips(data, self) if far else [(data, self)]

    def units(self, null: Null, design: Design, backend: Backend) -> Units:
        if self.groups:
            own = self.groups[design]
            return Design((len(own),), own).replacement(backend, omit_one=False)
        units = design if design.clusters is None else Design((int(design.clusters.max()) + 1,))
        return units.flips(backend) if self.flips else units.shuffles(backend)

    def _effect(self, data: CompleteCases) -> Effect:
        responses = _Responses(term := self._model(data), data.backend)
        return Effect(term.model.tested, term.model.leverages(), responses.errors)

    def guard(self, cases: Sequence[CompleteCases]) -> "TermTest | None":
        """A bootstrap of the same statistic, for a skewed family with unequal variances."""
        if not self.robust:
            return None
        # Their rows are the units, which are independent.
        some = [replace(x, design=replace(x.design, clusters=None)) for x in cases]
        if not BootstrapT(effect=self._effect).if_needed(some):
            return None
        groups = {x.design: self._model(x).groups for x in cases}
        return replace(self, label="bootstrap of residuals", groups=groups, leveraged=False)

    def critical(self, data: CompleteCases, tail: float) -> float:
        return critical.fisher(tail, *self._model(data).freedom)

    def uses_blas(self, design: Design) -> bool:
        return True

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        return _TermTest(self, _Responses(self._model(data), data.backend), resampler)


STATISTICS = {
    "auto": TermTest(label="robust F", robust=True),
    "f": TermTest(label="F", robust=False),
}
