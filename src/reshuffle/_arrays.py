"""What the Array API standard lacks, with shortcuts for NumPy. It works along the last axis."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import accumulate, pairwise
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from array_api_compat import array_namespace, device
from numpy.typing import NDArray

# The standard has no protocol types yet.
Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any
# On the host.
Integers: TypeAlias = NDArray[np.int64]
Formula = TypeVar("Formula", bound=Callable[..., Any])

# For a type of array, what runs a formula on it as one kernel. A backend adds its own.
FUSERS: dict[type, Callable[..., Any]] = {}


def fused(formula: Formula) -> Formula:
    """On a GPU, run this function as one kernel. Elsewhere it is unchanged.

    It must be pure, with all its arrays among its arguments, and one of them first; tuples and
    lists of them are fine. It may work element by element, and slice, join, `pick`, reduce or
    accumulate along the last axis. It can't sort, reshape, or branch on the data.
    """

    @wraps(formula)
    def call(*args: Any, **keywords: Any) -> Any:
        if FUSERS:
            first = args[0]
            while isinstance(first, tuple | list):
                first = first[0]
            if run := FUSERS.get(type(first)):
                return run(first.device, formula, args, keywords)
        return formula(*args, **keywords)

    return cast(Formula, call)


def namespace(x: Array) -> Namespace:
    # NumPy 2 follows the standard itself, and its wrappers cost microseconds a call.
    return np if type(x) is np.ndarray else array_namespace(x)


def array_like(x: Array, values: Any, dtype: DType = None) -> Array:
    """Host values as an array on the device of x."""
    return namespace(x).asarray(values, dtype=dtype, device=device(x))


def as_float(x: Array) -> Array:
    if type(x) is np.ndarray:
        return x.astype(np.float64, copy=False)
    xp = namespace(x)
    return x if x.dtype == xp.float64 else xp.astype(x, xp.float64)


def holds_floats(x: Array) -> bool:
    if type(x) is np.ndarray:
        return bool(x.dtype.kind == "f")
    return bool(namespace(x).isdtype(x.dtype, "real floating"))


def reshaped(x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape) if type(x) is np.ndarray else namespace(x).reshape(x, shape)


def total(x: Array) -> Array:
    if type(x) is np.ndarray:  # Small calls make dozens of reductions, and np.sum doubles each.
        return np.add.reduce(x, -1, keepdims=True)
    return namespace(x).sum(x, axis=-1, keepdims=True)


@fused
def dot(a: Array, b: Array) -> Array:
    if type(a) is np.ndarray:
        return np.einsum("...i,...i->...", a, b)[..., None]
    return total(a * b)


def count(flags: Array) -> Array:
    if type(flags) is np.ndarray:
        return total(flags)
    return namespace(flags).count_nonzero(flags, axis=-1, keepdims=True)


@fused
def average(x: Array) -> Array:
    return total(x) / x.shape[-1]


def largest(x: Array) -> Array:
    if type(x) is np.ndarray:
        return np.maximum.reduce(x, -1, keepdims=True)
    return namespace(x).max(x, axis=-1, keepdims=True)


def maybe_any(flags: Array) -> bool:
    """For shortcuts. Only NumPy looks: a device would lose more by waiting than it could save."""
    return type(flags) is not np.ndarray or bool(np.count_nonzero(flags))


def has_only_finite(x: Array) -> bool:
    """It waits for a device."""
    xp = namespace(x)
    return bool(np.count_nonzero(np.isfinite(x)) == x.size if xp is np else xp.all(xp.isfinite(x)))


def has_any(flags: Array) -> bool:
    """It waits for a device."""
    return bool(
        np.count_nonzero(flags) if type(flags) is np.ndarray else namespace(flags).any(flags)
    )


@fused
def sign(x: Array) -> Array:
    """NaN gives 0. array-api-compat's version waits for the device."""
    return as_float(x > 0) - as_float(x < 0)


@fused
def nonzero_or_one(x: Array) -> Array:
    """A divisor that leaves zeros as zeros."""
    return namespace(x).where(x == 0, 1.0, x)


@fused
def power_of_two(x: Array) -> Array:
    """The largest that is at most x, or 1 for 0. Dividing by it rounds nothing."""
    xp = namespace(x)
    return 2.0 ** xp.floor(xp.log2(nonzero_or_one(x)))


@fused
def norm(x: Array) -> Array:
    """The Euclidean length, with no overflow or underflow in the squares."""
    xp = namespace(x)
    if x.shape[-1] == 1:
        return xp.abs(x)
    if type(x) is np.ndarray:  # One pass serves, unless the squares left float64's range.
        squares = dot(x, x)
        if np.count_nonzero((squares > 1e-250) & (squares < np.inf)) == squares.size:
            return np.sqrt(squares)
    scale = nonzero_or_one(largest(xp.abs(x)))
    scaled = x / scale
    return xp.sqrt(total(scaled * scaled)) * scale


@fused
def running_total(x: Array, *, from_zero: bool = False) -> Array:
    if type(x) is not np.ndarray:
        return namespace(x).cumulative_sum(x, axis=-1, include_initial=from_zero)
    # NumPy 2.0 has no cumulative_sum, and later versions copy the result to put the zero first.
    totals = np.empty((*x.shape[:-1], x.shape[-1] + from_zero), np.promote_types(x.dtype, np.int64))
    totals[..., :from_zero] = 0
    np.add.accumulate(x, -1, totals.dtype, totals[..., from_zero:])
    return totals


@fused
def running_maximum(x: Array) -> Array:
    if type(x) is np.ndarray:
        return np.maximum.accumulate(x, -1)
    if hasattr(x, "running_maximum"):  # In a fused formula.
        return x.running_maximum()
    xp, reach = namespace(x), 1
    while reach < x.shape[-1]:
        x = xp.concat([x[..., :reach], xp.maximum(x[..., reach:], x[..., :-reach])], axis=-1)
        reach *= 2
    return x


@fused
def signed(x: Array, sign: int) -> Array:
    """x times `sign`, or its size if that is 0, with NaN as the largest value."""
    xp = namespace(x)
    return xp.where(xp.isnan(x), xp.inf, as_float(x) * sign if sign else as_float(xp.abs(x)))


@fused
def pick(x: Array, positions: Array) -> Array:
    """x[f, positions[..., f, :]] for each row f of a matrix."""
    xp = namespace(x)
    if xp is np and len(x) == 1:
        return x[0].take(positions)
    if hasattr(x, "pick"):  # In a fused formula.
        return x.pick(positions)
    if x.shape[0] > 1:
        starts = xp.arange(x.shape[0], dtype=xp.int64, device=device(x)) * x.shape[1]
        positions = positions + starts[:, None]
    flat = xp.take(xp.reshape(x, (-1,)), xp.reshape(positions, (-1,)), axis=0)
    return xp.reshape(flat, positions.shape)


def places(x: Array, count: int) -> Array:
    """0, 1, … up to `count`, as a (1, count) array on the device of x."""
    if hasattr(x, "places"):  # In a fused formula.
        return x.places(count)
    xp = namespace(x)
    return xp.arange(count, dtype=xp.int64, device=device(x))[None, :]


def each_row(x: Array) -> Iterable[Array]:
    return x if type(x) is np.ndarray else [x[at, :] for at in range(x.shape[0])]


def end_to_end(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=-1)


def each_output(x: Array, count: int) -> list[Array]:
    """The parts of one width that are `end_to_end` in x."""
    width = x.shape[-1] // count
    return [x[..., at * width : (at + 1) * width] for at in range(count)]


def cut(length: int, width: int) -> list[slice]:
    """Consecutive ranges of `width`, or of one if that is less, that cover `length`."""
    width = max(width, 1)
    return [slice(at, min(at + width, length)) for at in range(0, length, width)]


def bounds_of(sizes: Sequence[int] | Integers) -> Integers:
    """Where each of some consecutive ranges starts, and where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=bounds[1:])
    return bounds


def ranges_of(sizes: Iterable[int]) -> list[slice]:
    """Consecutive ranges of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def stretches(x: Array) -> list[slice]:
    """Ranges of a large matrix's columns, to work through with small temporaries."""
    return cut(x.shape[1], 2**20 // x.shape[0])


def differs(x: Array, other: Array | None = None) -> Array:
    """Whether any of a row's values is unlike its first, or unlike `other`."""
    return namespace(x).any(x != (x[:, :1] if other is None else other), axis=-1, keepdims=True)


def row_major(x: Array) -> Array:
    return reshaped(reshaped(x, (-1,)), x.shape)


def widened(x: Array, features: int) -> Array:
    """A (1, n) sample repeated for every feature."""
    return x if x.shape[0] == features else namespace(x).broadcast_to(x, (features, x.shape[1]))


def pooled(samples: Sequence[Array]) -> Array:
    """Samples end to end, in a dtype that holds them all."""
    xp = namespace(samples[0])
    dtypes = {x.dtype for x in samples}
    if len(dtypes) > 1 and not all(xp.isdtype(x, "integral") and x != xp.uint64 for x in dtypes):
        samples = [as_float(x) for x in samples]
    features = max(x.shape[0] for x in samples)
    return xp.concat([widened(x, features) for x in samples], axis=-1)


def as_result(x: Array) -> Array:
    """A 0-d NumPy array as the scalar that NumPy's own functions would return."""
    return x[()] if x.ndim == 0 else x


@fused
def runs(starts_run: Array) -> tuple[Array, Array]:
    """The first and last position of the run that each entry is in.

    `starts_run` says, for every entry of a matrix but the first of each row, whether it does.
    """
    xp = namespace(starts_run)
    features, n = starts_run.shape[0], starts_run.shape[1] + 1
    at = places(starts_run, n)
    zeros = xp.broadcast_to(at[:, :1], (features, 1))

    def since_start(starts: Array) -> Array:
        marks = xp.astype(starts, xp.int64) * at[:, 1:]
        return running_maximum(xp.concat([zeros, marks], axis=-1))

    to_end = xp.flip(since_start(xp.flip(starts_run, axis=-1)), axis=-1)
    return since_start(starts_run), n - 1 - to_end


@fused
def interpolate(lower: Array, upper: Array, fraction: Array) -> Array:
    """The point between two neighbours, which may be infinite."""
    xp = namespace(lower)
    between = lower + (upper - lower) * fraction
    return xp.where(xp.isinf(lower) | (fraction == 0), lower, between)


def straddle(size: int, q: float) -> tuple[int, int, float]:
    """The order statistics on each side of a quantile, and how far between them it lies."""
    position = (size - 1) * q
    return int(position), min(int(position) + 1, size - 1), position - int(position)


@fused
def quantile_of_sorted(ordered: Array, q: float) -> Array:
    """NumPy's default, linear, quantile."""
    below, above, fraction = straddle(ordered.shape[-1], q)
    lower = ordered[..., below : below + 1]
    return lower + (ordered[..., above : above + 1] - lower) * fraction if fraction else lower
