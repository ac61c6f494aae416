"""A result's fields as JSON."""

import numpy as np

# Listed, not discovered, so that a result may gain fields without a rewrite.
FIELDS = (
    "statistic", "estimate", "pvalue", "adjusted_pvalue", "pvalue_interval", "exact",
    "confidence_interval", "standard_error", "bias", "method", "confidence_level", "block_length",
    "group", "baseline", "relative", "scores", "n_resamples", "seed", "backend",
    "null_distribution", "bootstrap_distribution", "jackknife_distribution",
)  # fmt: skip


def fields_of(result):
    """A distribution that was not kept is absent."""
    present = (name for name in FIELDS if hasattr(result, name))
    return {name: np.asarray(getattr(result, name)).tolist() for name in present}
