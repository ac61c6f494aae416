"""Statistics of association. The first sample stays put and the second moves."""

from collections.abc import Sequence

from reshuffle._arrays import Array, fused, largest, namespace, sign, total
from reshuffle._plans import Resampler
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.rounding import Standardised, adding_error, standardise
from reshuffle._statistics.ties import quotient_range, ties


def _product_error(a: Standardised, b: Standardised, epsilon: float) -> Array:
    """The error in Σ a·b. As both have length 1, the sum of the products' sizes is at most 1."""
    data_error = a.error * largest(abs(b.z)) + b.error * largest(abs(a.z))
    return 4 * data_error + 2 * adding_error(a.z.shape[-1], epsilon)


def _within_one(r: Array) -> Array:
    return namespace(r).where(abs(r) > 1, sign(r), r)


@fused
def _observed_pearson(a: Standardised, b: Standardised, epsilon: float) -> Observed:
    r, varies = total(a.z * b.z), (a.length > 0) & (b.length > 0)
    return Observed(_within_one(r), _within_one(r), *ties(r, _product_error(a, b, epsilon)), varies)


def pearson(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    a, b = (standardise(x, strata=resampler.units.strata) for x in samples)
    sums = resampler.products([(a.z, [b.z])])
    observed = _observed_pearson(a, b, resampler.epsilon(a.z))
    return BoundTest(lambda batch: sums.read(batch)[0][:, 0, :], sums.cost, observed)


@fused
def _studentized(sums: Sequence[Array], noise: Array) -> Array:
    """If every product is only noise, then so is their ratio."""
    xp, (products, squares) = namespace(noise), sums
    return xp.where(squares > noise, products / xp.sqrt(squares), 0.0)


@fused
def _observed_studentized(
    a: Standardised, b: Standardised, epsilon: float
) -> tuple[Observed, Array]:
    xp, error, each = namespace(a.z), _product_error(a, b, epsilon), a.z * b.z
    r, squares, noise = total(each), total(each * each), error * error
    low, high = quotient_range(r, error, xp.sqrt(squares), error)
    low, high = (
        xp.where(squares > noise, x, side * error**0.5) for x, side in ((low, -1), (high, 1))
    )
    varies = (a.length > 0) & (b.length > 0)
    return Observed(_studentized([r, squares], noise), _within_one(r), low, high, varies), noise


def studentized(resampler: Resampler, samples: Sequence[Array]) -> BoundTest:
    """Σ ab / √Σ a²b², of DiCiccio and Romano (2017)."""
    a, b = (standardise(x, strata=resampler.units.strata) for x in samples)
    sums = resampler.products([(a.z, [b.z]), (a.z * a.z, [b.z * b.z])])
    observed, noise = _observed_studentized(a, b, resampler.epsilon(a.z))
    return BoundTest(
        lambda batch: _studentized([x[:, 0, :] for x in sums.read(batch)], noise),
        sums.cost,
        observed,
    )
