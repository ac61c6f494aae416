"""Statistics of association. The first sample stays put and the second is shuffled."""

from collections.abc import Callable, Sequence

from reshuffle._arrays import Array, largest, namespace, total
from reshuffle._backends.products import products_of
from reshuffle._backends.resampler import Batch, Resampler
from reshuffle._backends.segments import Segments
from reshuffle._statistics.ranks import rank_scores
from reshuffle._statistics.rounding import Standardised, adding_error, standardise
from reshuffle._statistics.scorer import Scorer, quotient_range


def _product_error(a: Standardised, b: Standardised, epsilon: float) -> Array:
    """The error in Σ a·b. As both have length 1, the sum of the products' sizes is at most 1."""
    data_error = a.error * largest(abs(b.z)) + b.error * largest(abs(a.z))
    return 4 * data_error + 2 * adding_error(a.z.shape[-1], epsilon)


def _within_one(r: Array) -> Array:
    xp = namespace(r)
    return xp.where(xp.abs(r) > 1, xp.sign(r), r)


def pearson(samples: Sequence[Array], source: Resampler, strata: Segments | None = None) -> Scorer:
    a, b = (standardise(x, strata=strata) for x in samples)
    sums = products_of(source, [(a.z, [b.z])])
    r, tolerance = total(a.z * b.z), _product_error(a, b, source.epsilon(a.z))
    reported = _within_one(r)
    return Scorer(
        score=lambda batch: sums.read(batch)[0][:, 0, :],
        cost=sums.cost,
        low=r - tolerance,
        high=r + tolerance,
        statistic=reported,
        estimate=reported,
        varies=(a.length > 0) & (b.length > 0),
    )


def spearman(samples: Sequence[Array], source: Resampler, strata: Segments | None = None) -> Scorer:
    return pearson([rank_scores(x, strata) for x in samples], source, strata)


def studentized(
    samples: Sequence[Array], source: Resampler, strata: Segments | None = None
) -> Scorer:
    """Σ ab / √Σ a²b², of DiCiccio and Romano (2017)."""
    a, b = (standardise(x, strata=strata) for x in samples)
    sums = products_of(source, [(a.z, [b.z]), (a.z * a.z, [b.z * b.z])])
    xp, error = namespace(a.z), _product_error(a, b, source.epsilon(a.z))
    noise = error * error

    def formula(products: Array, squares: Array) -> Array:
        # If every product is only noise, then so is their ratio.
        return xp.where(squares > noise, products / xp.sqrt(squares), 0.0)

    def score(batch: Batch) -> Array:
        return formula(*(x[:, 0, :] for x in sums.read(batch)))

    each = a.z * b.z
    r, squares = total(each), total(each * each)
    low, high = quotient_range(r, error, xp.sqrt(squares), error)
    return Scorer(
        score=score,
        cost=sums.cost,
        low=xp.where(squares > noise, low, -(error**0.5)),
        high=xp.where(squares > noise, high, error**0.5),
        statistic=formula(r, squares),
        estimate=_within_one(r),
        varies=(a.length > 0) & (b.length > 0),
    )


STATISTICS: dict[str, Callable[..., Scorer]] = {
    "studentized": studentized,
    "pearson": pearson,
    "spearman": spearman,
}
