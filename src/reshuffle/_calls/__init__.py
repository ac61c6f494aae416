"""The public calls, and the two drivers that take them from clean input to a result."""
