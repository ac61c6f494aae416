"""Statistics of association between two samples."""
