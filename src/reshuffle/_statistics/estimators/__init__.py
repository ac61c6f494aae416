"""Statistics for the bootstrap and the jackknife."""
