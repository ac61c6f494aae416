"""Regression by the textbook."""

import numpy as np


def refit(y, x, nuisance, robust=True, clusters=None):
    """The coefficients of x, and their t, F or Wald statistic with HC2 or CR2."""
    design = np.column_stack([x, nuisance])
    count, bread = np.shape(x)[1] if np.ndim(x) > 1 else 1, np.linalg.inv(design.T @ design)
    beta = bread @ design.T @ y
    residuals, hat = y - design @ beta, design @ bread @ design.T
    covariance = bread * (residuals @ residuals) / (len(y) - len(bread))
    if robust:
        covariance, clusters = 0, np.arange(len(y)) if clusters is None else clusters
        for rows in (clusters == cluster for cluster in set(clusters)):
            values, vectors = np.linalg.eigh(np.eye(rows.sum()) - hat[np.ix_(rows, rows)])
            roots = np.where(values > 1e-9, abs(values) + 1e-300, np.inf) ** -0.5
            pull = bread @ design[rows].T @ (vectors * roots) @ vectors.T @ residuals[rows]
            covariance = covariance + np.outer(pull, pull)
    beta, covariance = beta[:count], covariance[:count, :count]
    if count == 1:
        return beta[0], beta[0] / np.sqrt(covariance[0, 0])
    return beta, beta @ np.linalg.solve(covariance, beta) / (1 if robust else count)


def null_residuals(y, nuisance):
    return y - nuisance @ np.linalg.lstsq(nuisance, y)[0]
