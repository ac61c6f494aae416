"""Many features, each with a few gaps of its own, and so a model of its own.

Those that keep as many rows share their shuffles, and their models are reduced together.
"""

import math

import numpy as np

from reshuffle._arrays import Array, cut, largest, total
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._plans.sums import added_products
from reshuffle._statistics.corrected import signed_root, with_formula
from reshuffle._statistics.protocol import BoundTest, Observed, unchanged
from reshuffle._statistics.regression.corrected import corrected_sums, design_constants
from reshuffle._statistics.regression.linear import Residuals, Scaling, unit_residuals
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.regression.sandwich import inverse_root
from reshuffle._statistics.regression.scan import observed_column
from reshuffle._statistics.rounding import EPSILON, adding_error, standardise

# This many features with the same gaps are quicker as one matrix product.
MOST_ALIKE = 32
# Each model takes columns × rows, and its sums several times that.
MOST_COLUMNS, MOST_VALUES = 12, 2**23


def _columns(model: Model) -> Array:
    """An orthonormal basis of the whole model, with the intercept first."""
    n = model.tested.shape[1]
    return np.vstack([np.full(n, n**-0.5), model.nuisance, model.tested])


def can_share(model: Model, gaps: Array) -> Array:
    """For (features, the model's rows): whether a feature's gaps are rare, and harm no column."""
    q, keys = _columns(model), np.ascontiguousarray(np.packbits(gaps, axis=1))
    _, pattern, counts = np.unique(
        keys.view(f"V{keys.shape[1]}")[:, 0], return_inverse=True, return_counts=True
    )
    rare = (counts[pattern] < MOST_ALIKE) & (gaps.sum(axis=1) < model.freedom)
    if len(q) > MOST_COLUMNS or len(counts) < 8:
        return np.zeros(len(gaps), bool)
    rare &= np.cumsum(rare) * q.size <= MOST_VALUES
    # The lost rows' leverages add up to the trace, which bounds the largest eigenvalue.
    unsure = np.flatnonzero(rare)[gaps[rare] @ (q * q).sum(axis=0) >= 0.9]
    lost = gaps[unsure] @ (q[:, None, :] * q).reshape(-1, q.shape[1]).T
    rare[unsure] = np.linalg.eigvalsh(lost.reshape(-1, len(q), len(q)))[:, -1] < 0.9
    return rare


def own_models(
    model: Model, rows: Array, y: Array, scaling: Scaling, resampler: Resampler, *, corrected: bool
) -> BoundTest:
    """Of (features, n) data on (features, n) of the model's rows, which `can_share` allowed."""
    backend, (features, n), robust = resampler.backend, rows.shape, scaling is not Scaling.CLASSICAL
    q = _columns(model).T[rows].mT
    inverse = np.linalg.inv(np.linalg.cholesky(q @ q.mT))  # Gram and Schmidt's, for every feature.
    q, send = inverse @ q, backend.asarray
    basis, t, (size, freedom) = q[:, 1:], q[:, -1], (q.shape[1] - 1, n - q.shape[1])
    g = (
        t * inverse_root(1 - (q * q).sum(axis=1))
        if robust
        else np.full((features, 1), freedom**-0.5)
    )
    unit = largest(g * g)
    noise = 8 * adding_error(n, EPSILON) * math.sqrt(size) * float(unit.max())

    data, nuisance, tested = standardise(y), send(basis[:, :-1]), send(t)
    r = data.z[:, None, :]
    for _ in range(2 if size > 1 else 0):  # Once more, for what rounding left.
        r = r - r @ nuisance.mT @ nuisance
    r, length, varies, error, part_error = unit_residuals(
        r[:, 0, :], data.length, data.error, 4 * model.error, float(abs(t).max()), EPSILON
    )

    def each(x: Array) -> list[Array]:
        return [send(x[:, at]) for at in range(size)]

    squares, part = send(g * g), total(r * tested)
    products, cubic, design = [(r, each(basis))], list[Array](), tuple[Array, ...]()
    if robust:
        loadings = g[:, None] * basis
        products[0][1].extend(each(2 * g[:, None] * loadings - loadings @ loadings.mT @ basis))
        products.append((r * r, [squares]))
    if corrected:
        cubes, second, first = (send(g * g * g * t**power) for power in range(3))
        products[0][1].append(first)
        products[1][1].append(second)
        products.append((r * r * r, [cubes]))
        cubic = [total(term * partners[-1]) for term, partners in reversed(products)]
        design = tuple(send(x[:, None]) for x in design_constants(t, g, freedom))
    sums = added_products(resampler, products)

    def score(batch: Batch) -> Array:
        found = sums.read(batch)
        if corrected:
            return backend.corrected_coefficient(corrected_sums(found, size, backend), design)
        if not robust:
            return backend.over_remainder(found[0], size, 1 / freedom, noise)
        parts, slopes = (found[0][:, own, :] for own in cut(2 * size, size))
        variance = found[1][:, 0, :] - backend.inner(parts, slopes)
        return backend.over_root(parts[:, -1, :], variance, noise)

    given = Residuals(r, varies, error, part_error, noise)
    variance = total(squares * (r - part * tested) ** 2)
    statistic, low, high = observed_column(
        given, part, variance, cubic, send(unit), design, backend
    )
    scale = length * send(inverse[:, -1, -1:] * model.to_coefficients)
    cost = with_formula(sums.cost, features)._replace(least_rows=256)
    observed = Observed(statistic, part * scale, low, high, varies)
    link = signed_root if corrected else unchanged
    return BoundTest(score, cost, observed, link, standard_error=variance**0.5 * scale)
