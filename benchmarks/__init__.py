"""Measures speed and memory. Run by `ci/bench`, `ci/grow` and `ci/gpu`."""
