"""Linear models, which also serve other statistics on designs with strata or clusters."""
