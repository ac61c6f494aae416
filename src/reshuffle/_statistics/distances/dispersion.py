"""A score for the distance between centroids that holds when rows differ in dispersion.

It starts from F₂ of Anderson, Walsh, Clarke, Gorley and Guerra-Castro (2017): the tested sum of
squares over an estimate of its mean that pools no variances. F₂'s null distribution still depends
on those variances, and on how many directions they are spread over. So each resample's F₂ becomes
a normal score, on degrees of freedom from its own variances (Satterthwaite) and dimension.

Rearranging rows of unequal dispersions gives a heavy-tailed mixture, whose scores vary less than
the data's would. So a score is also shrunk, where its arrangement shows such dispersions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from reshuffle._arrays import Array, as_float, dot, fused, namespace, nonzero_or_one, total
from reshuffle._backends import CPU, Backend, Segments
from reshuffle._statistics.distances.forms import GroupForms, weighted_forms
from reshuffle._statistics.distances.pairs import Gram, Pairs, diagonal
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.rounding import EPSILON, adding_error

# More would only add noise, where rows are too few to tell their variances apart.
UNBIASING_STEPS = 6
# These two were set by simulation. Any values keep the test exact for exchangeable rows.
# A variance is taken to be this many times as uncertain as that of normal rows.
KURTOSIS_ALLOWANCE = 2
MOST_SHRINKAGE = 0.1
# Past this cube root of F₂, Paulson's score levels off: at 1.65, for one degree of freedom.
FAR = 4.0
# Unbiased weights can be negative, so their sum is kept above this share of HC2's.
LEAST_SHARE = 0.25
# Fewer rows gain little from float32, and more would need over 300 MB for the copies.
ROUGH_ROWS = range(256, 6000)
# Of the largest row's variance over the median, and of what HC2 multiplies a residual by.
MOST_UNEVEN = 100


class Moments(NamedTuple):
    """Each is (resamples, 1). h is the hat matrix of the tested columns, and G is Gower's."""

    tested: Array
    residual: Array
    # The mean of `tested` under the null hypothesis, as estimated.
    expected: Array
    # Half the variances of `tested` and of `expected`, if rows had one dimension.
    of_tested: Array
    of_expected: Array
    # Σ h[i, j]²·G[i, i]·G[j, j] / Σ h[i, j]²·G[i, j]², over i ≠ j, estimates (tr Σ)² / tr Σ².
    # Few rows can show that they have fewer dimensions than the rest, but not more.
    dimension: Array
    # What the score is multiplied by.
    shrinkage: Array


# From (columns, resamples, n).
Reading: TypeAlias = Callable[[Array], Moments]


@fused
def _at_least(x: Array, least: float) -> Array:
    return namespace(x).where(x > least, x, least)


@fused
def _capped_ratio(top: Array, bottom: Array, most: float) -> Array:
    return namespace(top).where(top < most * bottom, top / _at_least(bottom, 1e-300), most)


@fused
def _shrinkage(explained: Array, variation: float, odds: float) -> Array:
    """It falls with 1 − 1/F, for Levene's F: that of G's diagonal, regressed on the design.

    `odds` is the ratio of its degrees of freedom, and the others are its sums of squares.
    """
    by_chance = (variation - explained) * odds
    return 1 - MOST_SHRINKAGE * _at_least(1 - by_chance / _at_least(explained, 1e-300), 0.0)


@fused
def _ninths(moments: Moments) -> tuple[Array, Array]:
    """2 / 9ν, for the numerator's and the denominator's degrees of freedom ν."""
    mean = _at_least(moments.dimension, 1.0) * moments.expected**2
    variances = moments.of_tested, KURTOSIS_ALLOWANCE * moments.of_expected
    top, bottom = (_at_least(mean / _at_least(x, 1e-300), 1.0) for x in variances)
    return 2 / (9 * top), 2 / (9 * bottom)


@fused
def _paulson(root: Array, a: Array, b: Array) -> Array:
    return ((1 - b) * root - (1 - a)) / namespace(a).sqrt(b * root * root + a)


@fused
def score(moments: Moments) -> Array:
    """Paulson's normal approximation to F. Far out, p falls as F^(−ν₂/2), so z² gains ν₂·log F."""
    (a, b), root = _ninths(moments), _at_least(moments.tested / moments.expected, 0.0) ** (1 / 3)
    xp = namespace(a)
    z = _paulson(xp.where(root < FAR, root, FAR), a, b)
    further = xp.log(_at_least(root / FAR, 1.0)) * 2 / (3 * b)
    return moments.shrinkage * xp.where(root < FAR, z, xp.sqrt(z * z + further))


@fused
def score_range(moments: Moments, noise: float, n: int) -> tuple[Array, Array]:
    """The scores that tie with these moments, whose sums of squares have this error."""
    xp, (tested, residual, expected, *rest) = namespace(moments.tested), moments
    share = xp.where(noise < 1e-3 * expected, noise / expected, 1e-3)
    low, high = (
        score(Moments(tested + side * (noise + share * abs(tested)), residual, expected, *rest))
        for side in (-1, 1)
    )
    # The degrees of freedom have errors too. One outlier among n rows cancels n² times its own.
    margin = (share + 64 * n * n * EPSILON) * (1 + abs(low))
    return low - margin, high + margin


def rough_range(moments: Moments, gram: Gram) -> tuple[Array, Array]:
    """Where the scores lie, if these moments were added up in float32. NaN if they are too blurred.

    The margin is for the degrees of freedom.
    """
    own = diagonal(gram.matrix)
    noise = 8 * adding_error(own.size, 2.0**-23) * float(np.mean(own * own)) ** 0.5
    low, high = score_range(moments, noise, own.size)
    share = noise / moments.expected
    margin = np.where(share < 1e-3, 1e-3 + 20 * share, np.nan)
    return low - margin, high + margin


def equivalent(moments: Moments, scale: Array, z: Array) -> Array:
    """`scale` times the tested sum of squares that would earn this score at these dispersions."""
    # The score is R·sin(φ − φ₀), where tan φ is √(b / a) times the cube root of F₂.
    xp, (a, b), z = namespace(z), _ninths(moments), z / moments.shrinkage
    rise, run = (1 - a) / xp.sqrt(a), (1 - b) / xp.sqrt(b)
    angle = xp.atan2(rise, run) + xp.asin(xp.clip(z / xp.hypot(rise, run), -1.0, 1.0))
    root, far = xp.tan(angle) * xp.sqrt(a / b), _paulson(FAR, a, b)
    root = xp.where(z < far, root, FAR * xp.exp((z * z - far * far) * 1.5 * b))
    return scale * moments.expected * root**3


class Totals(NamedTuple):
    """Of G, so the same for every resample."""

    trace: float
    # Σ G[i, i]·G[j, j] and Σ G[i, j]² over i ≠ j, and the dimension that they give.
    lengths: float
    products: float
    dimension: float
    # The diagonal's sum of squares about its mean.
    variation: float


def _totals(gram: Gram) -> Totals:
    own = diagonal(gram.matrix)
    trace, squares = gram.trace, float(dot(own, own)[0, 0])
    lengths, products = trace**2 - squares, gram.squares - squares
    # A little more, so that the rounding errors of a constant diagonal don't pass for dispersions.
    variation = squares - 0.99 * trace**2 / own.shape[1]
    dimension = max(lengths / products, 1.0) if products > 0 else 1.0
    return Totals(trace, lengths, products, dimension, variation)


@fused
def _of_groups(sums: GroupForms, sizes: Array, totals: Totals, n: int, noise: float) -> Moments:
    xp, trace, k, share = namespace(sizes), totals.trace, sizes.shape[-1], sizes / n
    between = sums.entries / sizes
    tested = total(between)
    # A group of one shows no variance, and is given the pooled one.
    usual, freedom = (trace - tested) / (n - k), _at_least(sizes - 1, 1.0)
    v = _at_least(xp.where(sizes > 1, (sums.diagonal - between) / freedom, usual), noise)
    of_tested = total((1 - 2 * share) * v * v) + total(share * v) ** 2
    # n²·h² is 1 between groups, and this much more within one.
    more = (1 - 2 * share) / (share * share)
    lengths = totals.lengths + total(more * (sums.diagonal**2 - sums.diagonal_squares))
    products = totals.products + total(more * (sums.squares - sums.diagonal_squares))
    # Only distinct rows' products vary F₂. They add up to less than if a group's rows were alike.
    by_group = sums.diagonal**2 / sizes
    alike = trace**2 + total((more * (sizes - 1) - 1) * by_group)
    distinct, parts = _at_least(_capped_ratio(lengths, alike, 1.0), 0.01), (1 - share) * v
    return Moments(
        tested, trace - tested, total(parts),
        distinct * of_tested, distinct * total(parts * parts / freedom),
        _capped_ratio(lengths, products, totals.dimension),
        _shrinkage(total(by_group) - trace**2 / n, totals.variation, (k - 1) / (n - k)),
    )  # fmt: skip


def of_groups(gram: Gram, sizes: Array, noise: float) -> Callable[[GroupForms], Moments]:
    """For one factor, whose (1, groups) sizes are given. Each group has a variance of its own."""
    totals, n = _totals(gram), gram.matrix.shape[0]
    return lambda sums: _of_groups(sums, sizes, totals, n, noise)


@fused
def _row_variances(
    fitted: Array, own: Array, inflation: Array, freedom: int, noise: float
) -> tuple[Array, Array]:
    """HC2's, and the residual sum of squares. A row that is fitted exactly gets the pooled one."""
    residuals = own - fitted
    residual = total(residuals)
    variances = namespace(own).where(inflation > 0, residuals * inflation, residual / freedom)
    return _at_least(variances, noise), residual


@fused
def _of_rows(
    design: Sequence[Array], variances: Array, own: Array, products: Array, pooled: float,
    noise: float, *, with_diagonal: bool,
) -> tuple[Array, Array, Array]:  # fmt: skip
    weights, leverage, inflation = design
    parts, lengths = weights * variances, leverage * own
    squares = dot(lengths, lengths)
    products = products - squares if with_diagonal else products
    dimension = _capped_ratio(total(lengths) ** 2 - squares, products, pooled)
    expected = namespace(own).maximum(total(parts), LEAST_SHARE * dot(leverage, variances))
    return _at_least(expected, noise), dot(parts * parts, inflation), dimension


def _unbiased(model: Model, leverage: Array, inflation: Array) -> Array:
    """Weights for HC2's variances, whose sum then has the mean Σ leverage·variance.

    A residual holds some of the other rows' variances too. With R = I − H, the squared residuals'
    weights must solve (R∘R)·w = leverage. HC2 is Richardson's first step toward that.
    """
    assert model.strata is not None
    q, strata = model.basis, Segments(CPU, model.strata)
    share, w = 1 / strata.sizes[model.strata], leverage * inflation
    for _ in range(UNBIASING_STEPS):
        weighted = w * q
        means = strata.means(np.vstack([w, weighted]))
        fitted = (q * (2 * (weighted - means[1:]) - weighted @ q.T @ q)).sum(axis=0)
        w = w + (leverage - (w * (1 - 2 * share) + means[0] * share - fitted)) * inflation
    return np.where(inflation > 0, w / nonzero_or_one(inflation), leverage)


def _levene_columns(tested: Array, leverage: Array) -> Array:
    """What the leverage adds to the tested columns: a row of length 1, or none."""
    rest = leverage - leverage.mean()
    rest -= tested @ rest @ tested
    length = np.linalg.norm(rest)
    return rest[None, :] / length if length > 1e-3 * np.linalg.norm(leverage) else tested[:0]


def _in_float32(gram: Gram, inflation: Array, backend: Backend) -> tuple[Array, Pairs] | None:
    """G, and its squares off the diagonal, if that is quicker and no row's variance cancels."""
    if not (backend.has_scratch and len(inflation) in ROUGH_ROWS):
        return None
    own = diagonal(gram.matrix)
    typical = float(np.median(own))
    if not 1e-9 < typical < 1e9 or max(abs(own).max() / typical, inflation.max()) > MOST_UNEVEN:
        return None
    matrix = gram.matrix.astype(np.float32)
    squares = matrix * matrix
    np.fill_diagonal(squares, 0)
    return matrix, Pairs.of(backend, squares, float)


def of_model(
    gram: Gram, model: Model, noise: float, backend: Backend
) -> tuple[Array, Reading, Reading | None]:
    """For any model, where each row has a variance of its own.

    It gives the columns to rearrange, and what reads them in float64, and perhaps in float32. For
    the dimension, h[i, j]² is taken as h[i, i]·h[j, j], which it is for one tested column.
    """
    xp, first, width = backend.xp, len(model.nuisance), len(model.basis)
    rest, own, totals = 1 - model.leverages(), diagonal(gram.matrix), _totals(gram)
    inflation = (rest > 1e-8) / np.maximum(rest, 1e-8)
    leverage = (model.tested**2).sum(axis=0)
    weights, more = _unbiased(model, leverage, inflation), _levene_columns(model.tested, leverage)
    columns = np.vstack([model.basis, more, weights, leverage, inflation])
    predictors = len(model.tested) + len(more)
    n = len(rest)
    odds = predictors / max(n - 1 - predictors, 1)

    def moments(matrix: Array, squares: Pairs, moved: Array) -> Moments:
        lengths = xp.astype(own, moved.dtype, copy=False)
        basis, design = moved[:width, ...], [moved[at, ...] for at in (-3, -2, -1)]
        products = xp.reshape(xp.reshape(basis, (-1, n)) @ matrix, basis.shape)
        q, gq = (xp.moveaxis(x, 0, 1) for x in (basis, products))
        # The diagonal of (I − Q′Q)·G·(I − Q′Q) is G's, less that of Q′·(2·Q·G − Q·G·Q′·Q).
        small = q @ gq.mT
        gq *= 2
        gq -= small @ q
        variances, residual = _row_variances(
            backend.inner(q, gq), lengths, design[2], model.freedom, noise
        )
        x = q[:, first:, :]
        covariances = xp.reshape(x * variances[:, None, :] @ x.mT, (x.shape[0], -1))
        expected, of_expected, dimension = _of_rows(
            design, variances, own, weighted_forms(squares, design[1]), totals.dimension, noise,
            with_diagonal=matrix is gram.matrix,
        )  # fmt: skip
        tested = total(xp.reshape(small, (x.shape[0], -1))[:, first * (width + 1) :: width + 1])
        of_tested = dot(covariances, covariances)
        levene = as_float(moved[first:-3, ...] @ lengths.T)[..., 0].T
        shrinkage = _shrinkage(dot(levene, levene), totals.variation, odds)
        found = tested, residual, expected, of_tested, of_expected, dimension, shrinkage
        return Moments._make(map(as_float, found))

    exact = partial(moments, gram.matrix, gram.pairs(backend).mapped(xp.square))
    singles = _in_float32(gram, inflation, backend)
    return backend.asarray(columns), exact, partial(moments, *singles) if singles else None
