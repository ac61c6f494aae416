"""Predictive models: their folds, and their scores by refitting or in closed form."""
