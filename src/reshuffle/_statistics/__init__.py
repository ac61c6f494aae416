"""Formulas, on the Array API. They get resamples through a `Resampler`, and know no device."""
