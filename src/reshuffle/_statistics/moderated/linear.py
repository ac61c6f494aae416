"""The moderated t or F of a linear model."""

from reshuffle._plans import Resampler
from reshuffle._statistics.moderated.prior import Prior, with_prior
from reshuffle._statistics.protocol import BoundTest
from reshuffle._statistics.regression.linear import Linear, Residuals, Scaling
from reshuffle._statistics.regression.model import Model
from reshuffle._statistics.regression.refits import Fit
from reshuffle._statistics.rounding import Standardised


class ModeratedLinear(Linear):
    """The classical statistic, with the prior's residuals added to those that each refit leaves.

    Both together are scaled to length 1, so 1 − Σ parts² is still what is left.
    """

    def __init__(self, model: Model, resampler: Resampler, prior: Prior) -> None:
        super().__init__(model, Scaling.CLASSICAL, resampler)
        self._prior, self._unit_variance = prior, 1 / (model.freedom + prior.freedom)

    def __call__(self, data: Standardised, *, standard_errors: bool = False) -> BoundTest:
        (r, varies, error, part_error, noise), length = self.residuals(data)
        estimate = (r @ self.bases.tested.T @ self._to_coefficients.T) * length
        whole, own, rest = with_prior(length, self._prior.length)
        given = Residuals(r * own, varies, error * own, part_error * own, noise)
        parts, covariances = self.fit(given.values)
        covariances = [
            x + rest * self._unit_variance if j == k else x
            for x, (j, k) in zip(covariances, self._model.pairs, strict=True)
        ]
        observed = self.with_ties(given, Fit(parts, covariances), estimate)
        bound = BoundTest(*self._scorer(given.values, noise, rest), observed)
        if standard_errors:
            bound.standard_error = self._standard_errors(covariances) * whole
        return bound
