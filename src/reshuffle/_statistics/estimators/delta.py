"""The delta method for functions of means, with a numerical gradient."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from reshuffle._arrays import Array, average, fused, namespace, nonzero_or_one, norm
from reshuffle._backends import Segments
from reshuffle._statistics.rounding import adding_error


class SmoothFunction(NamedTuple):
    """A statistic on some data: origin + combine(n, *the means of the terms)."""

    terms: Sequence[Array]
    combine: Callable[..., Array]
    origin: Array | None = None

    def over(self, units: Segments | None) -> "SmoothFunction":
        """The same statistic, with one value of each term for each cluster or block."""
        if units is None:
            return self
        terms = [units.sums(term) for term in self.terms]
        combine, sizes = self.combine, units.lengths + 0 * terms[0][:, :1]

        def of_units(count: int, *means: Array) -> Array:
            return combine(count * means[-1], *(mean / means[-1] for mean in means[:-1]))

        return SmoothFunction([*terms, sizes], of_units, self.origin)


def _pairs(count: int) -> Iterable[tuple[int, int]]:
    return combinations_with_replacement(range(count), 2)


def _deviations(
    terms: Sequence[Array], centres: Sequence[Array], within: Sequence[Array]
) -> Iterable[Array]:
    return within or (x - mean for x, mean in zip(terms, centres, strict=True))


@fused
def _centres_and_spreads(
    terms: Sequence[Array], within: Sequence[Array]
) -> tuple[Sequence[Array], Sequence[Array]]:
    centres, root = [average(term) for term in terms], math.sqrt(terms[0].shape[-1])
    return centres, [norm(x) / root for x in _deviations(terms, centres, within)]


@fused
def _second_order_terms(
    terms: Sequence[Array],
    centres: Sequence[Array],
    within: Sequence[Array],
    spreads: Sequence[Array],
) -> list[Array]:
    each = zip(_deviations(terms, centres, within), spreads, strict=True)
    scaled = [x / nonzero_or_one(spread) for x, spread in each]
    # Without strata, the deviations' means follow from the terms' own.
    return [*(scaled[i] * scaled[j] for i, j in _pairs(len(terms))), *(scaled if within else ())]


@fused
def _nudged(mean: Array, spread: Array, step: float) -> tuple[Array, Array]:
    return mean + step * spread, mean - step * spread


@fused
def _slope(high: Array, low: Array, up: Array, down: Array, spread: Array) -> Array:
    return (high - low) * (spread / nonzero_or_one(up - down))


@fused
def _error(
    slopes: Sequence[Array], every_mean: Sequence[Array], centres: Sequence[Array],
    spreads: Sequence[Array], n: int, noise: float,
) -> Array:  # fmt: skip
    """√(slopes' · covariance · slopes / (n − 1)), with each term in units of its spread."""
    xp, count, pairs = namespace(slopes[0]), len(slopes), list(_pairs(len(slopes)))
    shifts = every_mean[count + len(pairs) :] or [
        (mean - centre) / nonzero_or_one(spread)
        for mean, centre, spread in zip(every_mean[:count], centres, spreads, strict=True)
    ]
    unit = nonzero_or_one(sum(map(xp.abs, slopes)))
    slopes = [x / unit for x in slopes]
    parts = [
        (1 if i == j else 2) * slopes[i] * slopes[j] * product
        for (i, j), product in zip(pairs, every_mean[count:], strict=False)
    ]
    variance = sum(parts) - sum(x * shift for x, shift in zip(slopes, shifts, strict=True)) ** 2
    # A degenerate resample, on which the slopes may be NaN, has no spread.
    spread = variance > noise * sum(map(xp.abs, parts))
    return xp.where(spread, unit * xp.sqrt(variance / (n - 1)), 0.0)


class Delta:
    """A form's value and standard error on any resample, from the means of some more terms."""

    def __init__(
        self, form: SmoothFunction, epsilon: float, strata: Segments | None = None
    ) -> None:
        self._form, n, count = form, form.terms[0].shape[-1], len(form.terms)
        self._within = []
        if strata:
            sizes = strata.spread(strata.lengths)
            unbiased = (sizes / (sizes - 1) * ((n - 1) / n)) ** 0.5
            self._within = [(term - strata.means(term)) * unbiased for term in form.terms]
        self._centres, self._spreads = _centres_and_spreads(form.terms, self._within)
        self.term_count = count + count * (count + 1) // 2 + len(self._within)
        self._step, self._noise = 1e-4 / math.sqrt(n), 8 * adding_error(n, epsilon)

    def terms(self, units: slice = slice(None)) -> list[Array]:
        own, within = ([x[..., units] for x in each] for each in (self._form.terms, self._within))
        return [*own, *_second_order_terms(own, self._centres, within, self._spreads)]

    def _slope(self, n: int, means: Sequence[Array], at: int) -> Array:
        ends = _nudged(means[at], self._spreads[at], self._step)
        high, low = (self._form.combine(n, *means[:at], x, *means[at + 1 :]) for x in ends)
        return _slope(high, low, *ends, self._spreads[at])

    def __call__(self, n: int, every_mean: Sequence[Array]) -> tuple[Array, Array]:
        """From the means of `terms` over n units."""
        means = every_mean[: len(self._form.terms)]
        slopes = [self._slope(n, means, at) for at in range(len(means))]
        error = _error(slopes, every_mean, self._centres, self._spreads, n, self._noise)
        return self._form.combine(n, *means), error
