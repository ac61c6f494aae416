"""The delta method for functions of means, with a numerical gradient."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from reshuffle._arrays import Array, average, namespace, nonzero_or_one, norm
from reshuffle._backends.segments import Segments
from reshuffle._statistics.rounding import adding_error


class Form(NamedTuple):
    """A statistic on some data: origin + combine(n, *the means of the terms)."""

    terms: Sequence[Array]
    combine: Callable[..., Array]
    origin: Array | None = None

    def over(self, units: Segments | None) -> "Form":
        """The same statistic, with one value of each term for each cluster or block."""
        if units is None:
            return self
        terms = [units.sums(term) for term in self.terms]
        combine, sizes = self.combine, units.lengths + 0 * terms[0][:, :1]

        def of_units(count: int, *means: Array) -> Array:
            return combine(count * means[-1], *(mean / means[-1] for mean in means[:-1]))

        return Form([*terms, sizes], of_units, self.origin)


class Delta:
    """A form's value and standard error on any resample, from the means of some more terms."""

    def __init__(self, form: Form, epsilon: float, strata: Segments | None = None) -> None:
        self._form, n = form, form.terms[0].shape[-1]
        self._centres, self._within = [average(term) for term in form.terms], []
        if strata:
            sizes = strata.spread(strata.lengths)
            unbiased = (sizes / (sizes - 1) * ((n - 1) / n)) ** 0.5
            self._within = [(term - strata.means(term)) * unbiased for term in form.terms]
        self._spreads = [norm(x) / math.sqrt(n) for x in self._deviations(slice(None))]
        self._pairs = list(combinations_with_replacement(range(len(form.terms)), 2))
        self.term_count = len(form.terms) + len(self._pairs) + len(self._within)
        self._step, self._noise = 1e-4 / math.sqrt(n), 8 * adding_error(n, epsilon)

    def _deviations(self, units: slice) -> Iterator[Array]:
        if self._within:
            return (x[..., units] for x in self._within)
        return (
            x[..., units] - mean for x, mean in zip(self._form.terms, self._centres, strict=True)
        )

    def terms(self, units: slice = slice(None)) -> list[Array]:
        scaled = [
            x / nonzero_or_one(spread)
            for x, spread in zip(self._deviations(units), self._spreads, strict=True)
        ]
        products = [scaled[i] * scaled[j] for i, j in self._pairs]
        # Without strata, the deviations' means follow from the terms' own.
        return [
            *(x[..., units] for x in self._form.terms),
            *products,
            *(scaled if self._within else ()),
        ]

    def _slope(self, n: int, means: Sequence[Array], at: int) -> Array:
        up, down, spread = list(means), list(means), self._spreads[at]
        up[at], down[at] = means[at] + self._step * spread, means[at] - self._step * spread
        rise = self._form.combine(n, *up) - self._form.combine(n, *down)
        return rise * (spread / nonzero_or_one(up[at] - down[at]))

    def __call__(self, n: int, every_mean: Sequence[Array]) -> tuple[Array, Array]:
        """From the means of `terms` over n units."""
        xp, count = namespace(every_mean[0]), len(self._form.terms)
        means, products = every_mean[:count], every_mean[count : count + len(self._pairs)]
        shifts = every_mean[count + len(self._pairs) :] or [
            (mean - centre) / nonzero_or_one(spread)
            for mean, centre, spread in zip(means, self._centres, self._spreads, strict=True)
        ]
        slopes = [self._slope(n, means, at) for at in range(count)]
        unit = nonzero_or_one(sum(map(xp.abs, slopes)))
        slopes = [x / unit for x in slopes]
        parts = [
            (1 if i == j else 2) * slopes[i] * slopes[j] * product
            for (i, j), product in zip(self._pairs, products, strict=True)
        ]
        variance = sum(parts) - sum(x * shift for x, shift in zip(slopes, shifts, strict=True)) ** 2
        # A degenerate resample, on which the slopes may be NaN, has no spread.
        spread = variance > self._noise * sum(map(xp.abs, parts))
        error = xp.where(spread, unit * xp.sqrt(variance / (n - 1)), 0.0)
        return self._form.combine(n, *means), error
