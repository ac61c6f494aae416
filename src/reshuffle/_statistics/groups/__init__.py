"""Statistics that compare independent groups."""
