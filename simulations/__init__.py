"""Measures error rates, coverage and power. Run by `ci/validate` and `ci/replicate`."""
