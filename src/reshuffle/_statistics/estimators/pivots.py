"""Each resample's standard error from at most three more sums, for the default interval."""

import math
from collections.abc import Sequence

from reshuffle._arrays import Array, average, fused, namespace, nonzero_or_one, norm, widened
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics.estimators.delta import SmoothFunction
from reshuffle._statistics.estimators.protocol import Studentized

# How far the means move toward each unit, to find its influence.
STEP = 1e-4


@fused
def _toward(terms: Sequence[Array], means: Sequence[Array]) -> list[Array]:
    return [mean + STEP * (x - mean) for x, mean in zip(terms, means, strict=True)]


@fused
def _influence(moved: Array, estimate: Array, sizes: Array | None) -> Array:
    """For a ratio of means, this is (x − Ry) / ȳ exactly."""
    slope = (moved - estimate) / STEP
    return slope if sizes is None else slope * (1 + STEP * (sizes - 1))


@fused
def _second_order(u: Array, sizes: Array | None) -> tuple[Array, Array, list[Array]]:
    """The length of the u, a unit that keeps their squares in range, and the terms."""
    length = norm(u)
    unit = nonzero_or_one(length) / math.sqrt(u.shape[-1])
    u = u / unit
    return length, unit, [u * u] if sizes is None else [u * u, u * sizes, sizes * sizes]


@fused
def _error(
    value: Array, estimate: Array, unit: Array, sums: Sequence[Array], size: Array | None,
    n: int, is_root: bool,
) -> Array:  # fmt: skip
    """√(Σ(u − δy)² / n(n − 1)) / ȳ, where δ is the resample's shift and the data's ȳ is 1."""
    xp, shift = namespace(value), (value - estimate) / unit
    if is_root:  # The influence is that of the square, which is the one that is nearly a mean.
        shift = shift * (value / estimate + 1) / 2
    if size is None:
        squares = sums[0] - n * (shift * shift)
    else:
        squares = (sums[0] + shift * (shift * sums[2] - 2 * sums[1])) / (size * size)
    error = xp.sqrt(abs(squares)) * (unit / math.sqrt(n * (n - 1)))
    return error * estimate / value if is_root else error


def quickly_studentized(
    form: SmoothFunction, resampler: Resampler, divisor: int | None, *, is_root: bool
) -> Studentized:
    """For a mean, or its root, or a mean over that of term number `divisor`."""
    n, own, strata = resampler.plan.n, len(form.terms), resampler.units.strata
    means = [average(term) for term in form.terms]
    estimate = form.combine(n, *means)
    sizes = None if divisor is None else form.terms[divisor] / nonzero_or_one(means[divisor])
    u = _influence(form.combine(n, *_toward(form.terms, means)), estimate, sizes)
    if strata:
        rows = strata.spread(strata.lengths)
        u = (u - strata.means(u)) * (rows / (rows - 1) * ((n - 1) / n)) ** 0.5
    length, unit, more = _second_order(u, sizes)
    sums = resampler.sums([*form.terms, *(widened(x, u.shape[0]) for x in more)])

    def values(batch: Batch) -> tuple[Array, Array]:
        added = [x[:, 0, :] for x in sums.read(batch)]
        drawn = [x / n for x in added[:own]]
        value = form.combine(n, *drawn)
        size = None if divisor is None else drawn[divisor] / means[divisor]
        return value, _error(value, estimate, unit, added[own:], size, n, is_root)

    return Studentized(error=length / math.sqrt(n * (n - 1)), values=values, cost=sums.cost)


@fused
def _spread_error(value: Array, means: Sequence[Array], factor: float) -> Array:
    """A variance's relative error is √((kurtosis − 1) / (n − 1)), and its root's is half that."""
    xp, (m, second, third, fourth) = namespace(value), means
    square = m * m
    variance = second - square
    fourth = fourth - 4 * m * third + square * (6 * second - 3 * square)
    return xp.where(
        value > 0, xp.sqrt(abs(fourth / (variance * variance) - 1)) * factor * value, 0.0
    )


def studentized_spread(form: SmoothFunction, resampler: Resampler, *, is_root: bool) -> Studentized:
    """For plain rows, whose terms are x and x². It allows for each resample's own centre."""
    n, (x, square) = resampler.plan.n, form.terms
    terms, factor = [x, square, x * square, square * square], (1 - is_root / 2) / math.sqrt(n - 1)
    sums = resampler.sums(terms)

    def of_means(means: Sequence[Array]) -> tuple[Array, Array]:
        value = form.combine(n, *means[:2])
        return value, _spread_error(value, means, factor)

    return Studentized(
        error=of_means([average(term) for term in terms])[1],
        values=lambda batch: of_means([x[:, 0, :] / n for x in sums.read(batch)]),
        cost=sums.cost,
    )
