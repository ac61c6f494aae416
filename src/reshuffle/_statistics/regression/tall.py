"""The QR decomposition of a tall matrix, given transposed: (columns, n).

R is also the Cholesky factor of the columns' products, which BLAS finds several times faster than
Householder's method. That squares the condition number, so it serves only where that is modest, and
a second round mends what the first lost (Yamamoto, Nakatsukasa, Yanagisawa and Fukaya 2015).
"""

import numpy as np

from reshuffle._arrays import Array

# Of the squared condition number: past the first a second round is needed, and past the other,
# Householder's method.
SLIGHT, MODEST = 8, 1e6


def _by_products(z: Array) -> tuple[Array | None, bool]:
    """R, if the products can give it, and whether it is as accurate as Householder's."""
    if not z.size:
        return None, False
    products = z @ z.T
    least, most = np.linalg.eigvalsh(products)[[0, -1]]
    usable = most < MODEST * least
    return np.linalg.cholesky(products).T if usable else None, most < SLIGHT * least


def triangle_of(z: Array) -> Array:
    """R, to at least nine digits."""
    triangle, _ = _by_products(z)
    return np.linalg.qr(z.T, mode="r") if triangle is None else triangle


def orthonormal(z: Array, short: Array = None) -> tuple[Array, Array]:
    """Q', whose rows span z's, and R. `short` rows with the same products spare a pass over z."""
    triangle, accurate = _by_products(z if short is None else short)
    if triangle is None:
        basis, triangle = np.linalg.qr(z.T)
        return np.ascontiguousarray(basis.T), triangle
    basis = np.linalg.inv(triangle).T @ z
    if accurate:
        return basis, triangle
    basis, again = orthonormal(basis)
    return basis, again @ triangle
