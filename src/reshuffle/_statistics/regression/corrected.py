"""A regression's robust t under shuffles, corrected for skew and its degrees of freedom."""

from collections.abc import Sequence

import numpy as np

from reshuffle._arrays import Array, as_float, fused, largest, total
from reshuffle._backends import skew
from reshuffle._engine.loop import Batch
from reshuffle._plans import Resampler
from reshuffle._statistics.corrected import signed_root, tie_range, with_formula
from reshuffle._statistics.protocol import BoundTest, Observed
from reshuffle._statistics.regression.linear import Linear, Residuals, Scaling
from reshuffle._statistics.regression.model import Model


def _constants(model: Model) -> tuple[float, ...]:
    """What `skew.coefficient` needs of the design. Rows' variances are typical + gain·centred."""
    (t,), (g,) = model.tested, model.sandwich
    squares = g * g
    centred = squares - squares.mean()
    spread = centred @ centred
    slope = 1 / spread if spread > 1e-12 * (squares @ squares) else 0.0
    fourths = squares * squares
    return tuple(map(float, (
        skew.PRIOR_ROWS * np.sum(t**4), g**3 @ t**3, 1 / model.freedom, slope,
        fourths.sum(), fourths @ centred, fourths @ centred**2,
    )))  # fmt: skip


@fused
def _observed(
    given: Residuals, part: Array, variance: Array, cubic: Sequence[Array], peak: float,
    design: tuple[float, ...],
) -> list[Array]:  # fmt: skip
    """The statistic and its ties. `peak` is the largest weight."""
    r, error = given.values, given.error
    first, reach = total(cubic[0] * r * r * r), largest(abs(r))
    sums = [part, variance, 1 - part * part, first, total(cubic[1] * r * r), total(cubic[2] * r)]
    errors = [
        given.part_error,
        4 * error * peak * variance**0.5 + 2 * given.noise,
        (4 * error * reach * reach + given.noise / peak**2) * peak**3,
        4 * error * abs(sums[2]) ** 0.5 + 2 * given.noise / peak**2,
    ]

    def formula(own: Sequence[Array]) -> Array:
        return skew.corrected_coefficient([own[0], own[1], own[3], own[2], *sums[4:]], design)

    near = tie_range(formula, [part, variance, first, sums[2]], errors)
    return [signed_root(skew.corrected_coefficient(sums, design)), *near]


class CorrectedLinear(Linear):
    """For one tested column, and no clusters."""

    def __init__(self, model: Model, resampler: Resampler) -> None:
        super().__init__(model, Scaling.ROBUST, resampler)
        cubes, self._design = self._sandwich**3, _constants(model)
        self._cubic = [cubes, cubes * self._tested, cubes * self._tested**2]

    def _test(self, given: Residuals, estimate: Array) -> BoundTest:
        r, size, backend = given.values, self._basis.shape[0], self._backend
        sums = self._resampler.products([
            (r, [*self._partners, self._cubic[2]]),
            (r * r, [*self._squares, self._cubic[1]]),
            (r * r * r, self._cubic[:1]),
        ])  # fmt: skip

        def score(batch: Batch) -> Array:
            firsts, squares, cubes = sums.read(batch)
            parts, slopes = firsts[:, :size, :], firsts[:, size:-1, :]
            variance = squares[:, 0, :] - backend.inner(parts, slopes)
            left = 1 - as_float(backend.inner(parts, parts))
            cubic = cubes[:, 0, :], squares[:, 1, :], firsts[:, -1, :]
            return backend.corrected_coefficient(
                [parts[:, -1, :], variance, left, *cubic], self._design
            )

        (part,), (variance,) = self._observed(r)
        peak = self._unit_variance**0.5
        z, low, high = _observed(given, part, variance, self._cubic, peak, self._design)
        observed = Observed(z, estimate, low, high, given.varies)
        return BoundTest(score, with_formula(sums.cost, 2 * r.shape[0]), observed, signed_root)
