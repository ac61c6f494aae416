"""Functions of means. One set of sums gives their resamples, jackknife and standard errors."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from reshuffle._arrays import (
    Array,
    as_float,
    as_result,
    average,
    largest,
    namespace,
    nonzero_or_one,
    norm,
    running_total,
    total,
    widened,
)
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.sums import sums_of
from reshuffle._statistics.estimator import Estimator, Named, Studentized, from_zero, origin_gap
from reshuffle._statistics.ranks import sort_order
from reshuffle._statistics.rounding import EPSILON, adding_error, subtract
from reshuffle._statistics.signatures import positional_count


class Form(NamedTuple):
    """A statistic on some data: origin + combine(n, *the means of the terms)."""

    terms: Sequence[Array]
    combine: Callable[..., Array]
    origin: Array | None = None


def _without_each(term: Array) -> Array:
    """The sum of the others. Subtracting an outlier from the total would leave only noise."""
    xp = namespace(term)
    before = running_total(term[:, :-1], from_zero=True)
    after = running_total(xp.flip(term[:, 1:], axis=-1), from_zero=True)
    return before + xp.flip(after, axis=-1)


def _studentize(form: Form, source: Resampler) -> Studentized:
    """The delta method, with a numerical gradient and each resample's own covariances."""
    xp, n, count = namespace(form.terms[0]), form.terms[0].shape[-1], len(form.terms)
    centres = [average(term) for term in form.terms]
    spreads = [
        norm(x - centre) / math.sqrt(n) for x, centre in zip(form.terms, centres, strict=True)
    ]
    scaled = [
        (x - centre) / nonzero_or_one(spread)
        for x, centre, spread in zip(form.terms, centres, spreads, strict=True)
    ]
    pairs = list(combinations_with_replacement(range(count), 2))
    terms = [*form.terms, *scaled, *(scaled[i] * scaled[j] for i, j in pairs)]
    sums = sums_of(source, terms)
    step, noise = 1e-4 / math.sqrt(n), 8 * adding_error(n, source.epsilon(terms[0]))

    def slope(means: list[Array], at: int) -> Array:
        up, down = list(means), list(means)
        up[at], down[at] = means[at] + step * spreads[at], means[at] - step * spreads[at]
        moved = nonzero_or_one(up[at] - down[at])
        return (form.combine(n, *up) - form.combine(n, *down)) * (spreads[at] / moved)

    def with_error(every_mean: list[Array]) -> tuple[Array, Array]:
        means, shifts, products = every_mean[:count], every_mean[count:], every_mean[2 * count :]
        slopes = [slope(means, at) for at in range(count)]
        unit = nonzero_or_one(sum(map(xp.abs, slopes)))
        slopes = [x / unit for x in slopes]
        square = sum(
            (1 if i == j else 2) * slopes[i] * slopes[j] * product
            for (i, j), product in zip(pairs, products, strict=True)
        )
        variance = square - sum(x * shift for x, shift in zip(slopes, shifts, strict=False)) ** 2
        error = unit * xp.sqrt(variance / (n - 1))
        # A degenerate resample, on which the slopes may be NaN, has no spread.
        return form.combine(n, *means), xp.where(variance > noise * abs(square), error, 0.0)

    def replicate(batch: Batch) -> tuple[Array, Array]:
        return with_error([x[:, 0, :] / n for x in sums.read(batch)])

    return Studentized(with_error([average(term) for term in terms])[1], replicate, sums.cost)


class Means(Named):
    """A function of means. `from_means` makes one."""

    def __init__(self, form: Callable[..., Form], columns: int = 1) -> None:
        self._form, self.columns = form, columns

    def form(self, *columns: Array) -> Form:
        form = self._form(*columns)
        features = max(x.shape[0] for x in (*columns, *form.terms))
        return form._replace(terms=[widened(term, features) for term in form.terms])

    def __call__(self, *samples: Array, axis: int = -1) -> Array:
        xp = namespace(samples[0])
        moved = xp.broadcast_arrays(*(xp.moveaxis(x, axis, -1) for x in samples))
        n = moved[0].shape[-1]
        form = self.form(*(xp.reshape(x, (-1, n)) for x in moved))
        value = from_zero(form.origin, form.combine(n, *map(average, form.terms)))
        return as_result(xp.reshape(value, moved[0].shape[:-1]))

    def prepare(self, columns: Sequence[Array], source: Resampler) -> Estimator:
        form, n = self.form(*columns), columns[0].shape[-1]
        sums = sums_of(source, form.terms)

        def from_sums(count: int, each: Sequence[Array]) -> Array:
            return form.combine(count, *(x / count for x in each))

        return Estimator(
            origin=form.origin,
            estimate=from_sums(n, [total(term) for term in form.terms]),
            replicate=lambda batch: from_sums(n, [x[:, 0, :] for x in sums.read(batch)]),
            cost=sums.cost,
            leave_one_out=lambda: from_sums(n - 1, [_without_each(term) for term in form.terms]),
            studentize=lambda: _studentize(form, source),
        )

    def difference(self) -> Named:
        return Means(partial(_difference, self), columns=2)


def _difference(statistic: Means, x: Array, y: Array) -> Form:
    a, b = statistic.form(x), statistic.form(y)

    def combine(n: Any, *means: Array) -> Array:
        return a.combine(n, *means[: len(a.terms)]) - b.combine(n, *means[len(a.terms) :])

    return Form([*a.terms, *b.terms], combine, origin_gap(a.origin, b.origin))


def _users_form(terms: Callable[..., Any], combine: Callable[..., Any], *columns: Array) -> Form:
    xp = namespace(columns[0])
    # Copies, because the user's function may write to them.
    made = terms(*(xp.astype(x, xp.float64, copy=True) for x in columns))
    made = made if isinstance(made, tuple | list) else (made,)
    shapes = [getattr(term, "shape", ()) for term in made]
    if not made or any(tuple(shape[1:]) != (columns[0].shape[1],) for shape in shapes):
        raise ValueError(
            "`terms` must return arrays with one value for each observation, as "
            f"`lambda x: (x, x * x)` does; it returned shapes {shapes}."
        )
    return Form([as_float(term) for term in made], lambda n, *means: combine(*means))


def from_means(terms: Callable[..., Any], combine: Callable[..., Any]) -> Means:
    """Make a statistic that runs on the fast path, from a function of means.

    Parameters
    ----------
    terms : callable
        Takes a sample, or several paired columns, as float64 arrays. Returns a tuple of arrays
        of the same shape. Each value must depend on its own observation alone.
    combine : callable
        Takes the terms' means, as arrays, and returns the statistic, element by element. It may
        be called from several threads.

    Returns
    -------
    callable
        A `statistic` for `bootstrap`, `jackknife` and the tests.

    Examples
    --------
    >>> import reshuffle as rs
    >>> variation = rs.from_means(lambda x: (x, x * x), lambda m, m2: (m2 - m * m) ** 0.5 / m)
    >>> float(rs.jackknife([1, 3, 1, 3], variation).estimate)
    0.5
    """
    if not (callable(terms) and callable(combine)):
        raise TypeError("`terms` and `combine` must both be functions.")
    return Means(partial(_users_form, terms, combine), positional_count(terms) or 1)


def _about_pivot(x: Array) -> tuple[Array, Array]:
    """The values less a typical one, and that one. Unlike the mean, no outlier drags it off."""
    xp, few = namespace(x), x[:, :: x.shape[-1] // 9 + 1]
    middle = few.shape[-1] // 2
    pivot = xp.take_along_axis(few, sort_order(few)[:, middle : middle + 1], axis=-1)
    return subtract(x, pivot), pivot


def _scaled(x: Array) -> tuple[Array, Array, Array]:
    """As `_about_pivot`, in a unit that keeps squares in range. A power of two rounds nothing."""
    xp, (values, pivot) = namespace(x), _about_pivot(x)
    unit = 2.0 ** xp.floor(xp.log2(nonzero_or_one(largest(xp.abs(values)))))
    return values / unit, as_float(pivot), unit


def _variance(mean: Array, square: Array) -> Array:
    """With divisor n. It is exactly 0 for a resample that repeats one value."""
    xp, variance = namespace(mean), square - mean * mean
    return xp.where(variance > 64 * float(xp.finfo(mean.dtype).eps) * square, variance, 0.0)


def _mean(x: Array) -> Form:
    values, pivot = _about_pivot(x)
    return Form([values], lambda n, mean: mean, pivot)


def _sum(x: Array) -> Form:
    values, pivot = _about_pivot(x)
    size, pivot = x.shape[-1], as_float(pivot)
    return Form([values], lambda n, mean: n * mean + (n - size) * pivot, size * pivot)


def _spread(x: Array, *, ddof: float, power: float) -> Form:
    values, _, unit = _scaled(x)

    def combine(n: Any, mean: Array, square: Array) -> Array:
        return (_variance(mean, square) * n / (n - ddof)) ** (power / 2) * unit**power

    return Form([values, values * values], combine)


def _sharpe(x: Array) -> Form:
    values, pivot, unit = _scaled(x)

    def combine(n: Any, mean: Array, square: Array) -> Array:
        return (pivot / unit + mean) / (_variance(mean, square) * n / (n - 1)) ** 0.5

    return Form([values, values * values], combine)


def _ratio(x: Array, y: Array) -> Form:
    return Form([as_float(x), as_float(y)], lambda n, top, bottom: top / bottom)


def correlation(covariance: Array, variances: Array) -> Array:
    """From the product of the variances. It is NaN if either is 0, and never rounds past ±1."""
    xp = namespace(covariance)
    r = xp.where(variances > 0, covariance / xp.sqrt(variances), xp.nan)
    return xp.where(xp.abs(r) > 1 - 8 * EPSILON, xp.sign(r), r)


def _pearson(x: Array, y: Array) -> Form:
    a, b = _scaled(x)[0], _scaled(y)[0]

    def combine(n: Any, a: Array, b: Array, aa: Array, bb: Array, ab: Array) -> Array:
        return correlation(ab - a * b, _variance(a, aa) * _variance(b, bb))

    return Form([a, b, a * a, b * b, a * b], combine)


def _slope(x: Array, y: Array) -> Form:
    xp, (a, _, x_unit), (b, _, y_unit) = namespace(x), _scaled(x), _scaled(y)

    def combine(n: Any, a: Array, b: Array, aa: Array, ab: Array) -> Array:
        variance = _variance(a, aa)
        return xp.where(variance > 0, (ab - a * b) / variance * (y_unit / x_unit), xp.nan)

    return Form([a, b, a * a, a * b], combine)


def variance(ddof: float) -> Means:
    return Means(partial(_spread, ddof=ddof, power=2))


def deviation(ddof: float) -> Means:
    return Means(partial(_spread, ddof=ddof, power=1))


STATISTICS: dict[str, Named] = {
    "mean": Means(_mean),
    "sum": Means(_sum),
    "var": variance(1),
    "std": deviation(1),
    "sharpe": Means(_sharpe),
    "ratio": Means(_ratio, columns=2),
    "pearson": Means(_pearson, columns=2),
    "slope": Means(_slope, columns=2),
}
