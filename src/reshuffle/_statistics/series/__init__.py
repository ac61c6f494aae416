"""Statistics of time series."""
