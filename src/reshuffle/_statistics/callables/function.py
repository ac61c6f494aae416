"""Calls the user's function on a batch of resamples, in the layout that SciPy would."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from reshuffle._arrays import Array, as_float, each_row, namespace
from reshuffle._backends import Backend, Cost, Segments
from reshuffle._backends.selection import Placement
from reshuffle._statistics.callables.signatures import takes_axis
from reshuffle._statistics.rounding import EPSILON


def _precision(value: Array, samples: Sequence[Array]) -> float:
    """The precision that a function works in. Whole numbers have no rounding error."""
    xp = namespace(samples[0])
    if not xp.isdtype(value.dtype, "real floating"):
        return 0.0
    # A result such as float(x.mean()) was rounded to the data's dtype before it was widened.
    narrow = [x.dtype for x in samples if xp.isdtype(x.dtype, "real floating")]
    with np.errstate(over="ignore"):
        fits = [dtype for dtype in narrow if xp.all(xp.astype(value, dtype) == value)]
    return max(EPSILON, *(float(xp.finfo(dtype).eps) for dtype in (value.dtype, *fits)))


class UserFunction:
    """The user's function, once it has been tried on the data.

    With `resamples_first`, a vectorised function gets (resamples, *features, n), as in a test;
    otherwise (*features, resamples, n), as in a bootstrap.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        vectorized: bool | None,
        samples: Sequence[Array],
        features: tuple[int, ...],
        placement: Placement,
        *,
        resamples_first: bool,
    ) -> None:
        self._function, self._features, self._placement = function, features, placement
        self._vectorized = takes_axis(function) if vectorized is None else vectorized
        self._axis = 0 if resamples_first else len(features)
        self._xp = xp = placement.backend.xp
        once, start = [repeated(x, 1) for x in samples], time.perf_counter_ns()
        if self._vectorized:
            value = self._call([self._shaped(x)[..., 0, :] for x in once], axis=-1)
        else:
            value = self._looped(once)[..., 0]
        # A vectorised call's overhead is shared by a batch, so only a slow one tells its cost.
        took = time.perf_counter_ns() - start - (2e5 if self._vectorized else 0)
        self.shape: tuple[int, ...] = tuple(value.shape)
        self.observed = xp.reshape(as_float(xp.reshape(value, (-1,))), (-1, 1))
        self.epsilon = _precision(value, samples)
        self._result_axis = 0
        if self._vectorized and self.shape:
            self._result_axis = self._find_result_axis(samples)
        values = math.prod(features) * sum(x.shape[-1] for x in samples)
        self.cost = Cost(16.0 * values + 16 * self.observed.shape[0], max(2.0 * values + 50, took))

    def _shaped(self, x: Array) -> Array:
        """(features or 1, resamples, n) as (*features, resamples, n)."""
        xp, count = self._xp, math.prod(self._features)
        if x.shape[0] != count:
            x = xp.asarray(xp.broadcast_to(x, (count, *x.shape[1:])), copy=True)
        return xp.reshape(x, (*self._features, *x.shape[1:]))

    def _checked(self, value: Any) -> Array:
        xp = self._xp
        try:
            array = self._placement.receive(value)
            valid = xp.isdtype(array.dtype, ("real floating", "integral", "bool"))
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise TypeError(
                "`statistic` must return a real number, or an array of them with the same shape "
                f"every time; it returned {value!r:.200}."
            )
        return array

    def _call(self, samples: Sequence[Array], **keywords: int) -> Array:
        return self._checked(
            self._function(*map(self._placement.for_callable, samples), **keywords)
        )

    def _looped(self, samples: Sequence[Array]) -> Array:
        """One call for each feature and resample, giving (*outputs, *features, resamples)."""
        xp, rows = self._xp, samples[0].shape[1]
        lend = self._placement.for_callable
        flat = [lend(xp.reshape(self._shaped(x), (-1, x.shape[-1]))) for x in samples]
        values = self._checked([self._function(*x) for x in zip(*map(each_row, flat), strict=True)])
        return xp.reshape(xp.moveaxis(values, 0, -1), (*values.shape[1:], *self._features, rows))

    def _batched(self, samples: Sequence[Array]) -> Array:
        moved = [self._xp.moveaxis(self._shaped(x), -2, self._axis) for x in samples]
        return self._call(moved, axis=-1)

    def _find_result_axis(self, samples: Sequence[Array]) -> int:
        """Several outputs may be stacked before the resamples' axis or after it."""
        rows = next(rows for rows in range(1, len(self.shape) + 2) if rows not in self.shape)
        shape = tuple(self._batched([repeated(x, rows) for x in samples]).shape)
        axis = shape.index(rows) if rows in shape else 0
        if shape != (*self.shape[:axis], rows, *self.shape[axis:]):
            raise self._wrong_shape(shape, rows)
        return axis

    def _wrong_shape(self, shape: Sequence[int], rows: int) -> ValueError:
        return ValueError(
            f"`statistic` returned shape {tuple(shape)} for {rows} resample(s), and {self.shape} "
            "for the data. If it does not work along `axis`, pass vectorized=False."
        )

    def __call__(self, samples: Sequence[Array]) -> Array:
        """From each sample's (features or 1, resamples, n), to (outputs · features, resamples)."""
        xp, rows = self._xp, samples[0].shape[1]
        if any(x.shape[-1] == 0 for x in samples):  # None of a group's clusters was drawn.
            return xp.tile(self.observed * xp.nan, (1, rows))
        if self._vectorized:
            values, axis = self._batched(samples), self._result_axis
        else:
            values, axis = self._looped(samples), len(self.shape)
        if tuple(values.shape) != (*self.shape[:axis], rows, *self.shape[axis:]):
            raise self._wrong_shape(values.shape, rows)
        return as_float(xp.reshape(xp.moveaxis(values, axis, -1), (-1, rows)))

    def in_turn(self, batches: Iterable[Sequence[Array]]) -> Array:
        """The same, for batches that differ in their samples' lengths."""
        return self._xp.concat([self(samples) for samples in batches], axis=-1)

    def per_output(self, per_feature: Array) -> Array:
        """A (features, 1) bound for each output: its feature's, or else the largest."""
        xp, trailing = self._xp, self.shape[len(self.shape) - len(self._features) :]
        if per_feature.shape[0] == 1 or trailing != self._features:
            return xp.max(per_feature, axis=0, keepdims=True)
        return xp.tile(per_feature, (self.observed.shape[0] // per_feature.shape[0], 1))


def repeated(x: Array, rows: int) -> Array:
    """Copies of a sample, as (features, resamples, n). The user's function may write to them."""
    xp = namespace(x)
    return xp.asarray(xp.broadcast_to(x[:, None, :], (x.shape[0], rows, x.shape[1])), copy=True)


def rows_of_units(
    picks: Sequence[Array | None], units: Sequence[Segments | None], backend: Backend
) -> Iterator[list[Array | None]]:
    """Matrices of clusters or blocks as matrices of rows: whole, or one resample at a time."""
    pairs = list(zip(picks, units, strict=True))
    if all(x is None or of is None or of.sizes.min() == of.sizes.max() for x, of in pairs):
        yield [x if x is None or of is None else of.rows_of_equal(x) for x, of in pairs]
        return
    on_host = [(None if x is None else backend.to_host(x), of) for x, of in pairs]
    for row in range(next(len(x) for x, _ in on_host if x is not None)):
        rows = [x if x is None else of.rows_of(x[row]) if of else x[row] for x, of in on_host]
        yield [x if x is None else backend.as_indices(x[None, :]) for x in rows]
