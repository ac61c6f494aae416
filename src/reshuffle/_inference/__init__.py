"""P-values, adjustments and intervals, from arrays of resampled statistics."""
