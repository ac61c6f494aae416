"""Statistics of association. The first sample stays put and the second is shuffled."""

from collections.abc import Callable, Sequence

from reshuffle._arrays import Array, fused, largest, namespace, sign, total
from reshuffle._backends.products import products_of
from reshuffle._backends.resampler import Resampler
from reshuffle._backends.segments import Segments
from reshuffle._statistics.ranks import rank_scores
from reshuffle._statistics.rounding import Standardised, adding_error, standardise
from reshuffle._statistics.scorer import Scorer, quotient_range, ties


def _product_error(a: Standardised, b: Standardised, epsilon: float) -> Array:
    """The error in Σ a·b. As both have length 1, the sum of the products' sizes is at most 1."""
    data_error = a.error * largest(abs(b.z)) + b.error * largest(abs(a.z))
    return 4 * data_error + 2 * adding_error(a.z.shape[-1], epsilon)


def _within_one(r: Array) -> Array:
    return namespace(r).where(abs(r) > 1, sign(r), r)


@fused
def _observed_pearson(a: Standardised, b: Standardised, epsilon: float) -> tuple[Array, ...]:
    r = total(a.z * b.z)
    return *ties(r, _product_error(a, b, epsilon)), _within_one(r), (a.length > 0) & (b.length > 0)


def pearson(samples: Sequence[Array], source: Resampler, strata: Segments | None = None) -> Scorer:
    a, b = (standardise(x, strata=strata) for x in samples)
    sums = products_of(source, [(a.z, [b.z])])
    low, high, r, varies = _observed_pearson(a, b, source.epsilon(a.z))
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=low,
        high=high,
        statistic=r,
        estimate=r,
        varies=varies,
    )


def spearman(samples: Sequence[Array], source: Resampler, strata: Segments | None = None) -> Scorer:
    return pearson([rank_scores(x, strata) for x in samples], source, strata)


@fused
def _studentized(sums: Sequence[Array], noise: Array) -> Array:
    """If every product is only noise, then so is their ratio."""
    xp, (products, squares) = namespace(noise), sums
    return xp.where(squares > noise, products / xp.sqrt(squares), 0.0)


@fused
def _observed_studentized(a: Standardised, b: Standardised, epsilon: float) -> tuple[Array, ...]:
    xp, error, each = namespace(a.z), _product_error(a, b, epsilon), a.z * b.z
    r, squares, noise = total(each), total(each * each), error * error
    low, high = quotient_range(r, error, xp.sqrt(squares), error)
    return (
        xp.where(squares > noise, low, -(error**0.5)),
        xp.where(squares > noise, high, error**0.5),
        _studentized([r, squares], noise),
        _within_one(r),
        (a.length > 0) & (b.length > 0),
        noise,
    )


def studentized(
    samples: Sequence[Array], source: Resampler, strata: Segments | None = None
) -> Scorer:
    """Σ ab / √Σ a²b², of DiCiccio and Romano (2017)."""
    a, b = (standardise(x, strata=strata) for x in samples)
    sums = products_of(source, [(a.z, [b.z]), (a.z * a.z, [b.z * b.z])])
    low, high, statistic, r, varies, noise = _observed_studentized(a, b, source.epsilon(a.z))
    return Scorer(
        score=lambda batch: _studentized([x[:, 0, :] for x in sums.read(batch)], noise),
        cost=sums.cost,
        low=low,
        high=high,
        statistic=statistic,
        estimate=r,
        varies=varies,
    )


STATISTICS: dict[str, Callable[..., Scorer]] = {
    "studentized": studentized,
    "pearson": pearson,
    "spearman": spearman,
}
