"""A fused formula gives what NumPy gives, in one launch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reshuffle._arrays import (
    as_float,
    count,
    fused,
    largest,
    namespace,
    norm,
    pick,
    power_of_two,
    running_maximum,
    running_total,
    runs,
    sign,
    total,
)

ODD = np.array([0.0, -0.0, 0.5, 1.5, -2.5, 3, 1e-310, 1e300, np.inf, -np.inf, np.nan])


@pytest.fixture
def gpu(request):
    """The CUDA backend, active."""
    if request.config.getoption("--gpu"):
        backend = request.getfixturevalue("pretend_gpu")
    else:
        backend = request.getfixturevalue("shim")
    with backend.active():
        yield backend


def both(formula, gpu, *arrays):
    results = fused(formula)(*map(gpu.asarray, arrays))
    with np.errstate(all="ignore"):
        # A subclass is never fused.
        expected = formula(*(x.view(np.recarray) for x in arrays))
    for result, own in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (own.shape, own.dtype)
        yield gpu.to_host(result), np.asarray(own)


def elementwise(a, b):
    xp = namespace(a)
    unary = xp.sqrt, xp.floor, xp.ceil, xp.round, xp.isnan, xp.isinf, xp.isfinite, abs, sign
    return [
        a + b, 1 - a, a * b - b * a, a / b, 1 / abs(a), -a, a**2, a < b, a >= b, a == b, ~(a != b),
        xp.maximum(a, b), xp.minimum(a, b), xp.where((a > 1) | (b < 0), a, 2.0),
        *(function(a) for function in unary),
    ]  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_arithmetic_rounds_as_numpy_does(dtype, gpu):
    with np.errstate(over="ignore"):
        values = ODD.astype(dtype)
    for result, expected in both(elementwise, gpu, values[:, None], values[None, :]):
        assert_array_equal(result, expected)


def whole_numbers(a, b):
    xp = namespace(a)
    return [
        a >> 3,
        a & 7,
        a // 3,
        a + b,
        a / 2,
        largest(a),
        total(b),
        as_float(a),
        xp.maximum(a, b),
    ]


@pytest.mark.parametrize("dtypes", [("i8", "?"), ("i1", "i4"), ("u2", "i2")])
def test_whole_numbers_are_promoted_as_in_numpy(dtypes, gpu):
    a, b = np.random.default_rng(0).integers(-50, 50, (2, 3, 200))
    for result, expected in both(whole_numbers, gpu, a.astype(dtypes[0]), b.astype(dtypes[1])):
        assert_array_equal(result, expected)


def along_rows(a, b, positions):
    xp = namespace(a)
    return [
        norm(a), largest(a * b), count(a > b), xp.any(a > 3, axis=-1, keepdims=True),
        running_total(a, from_zero=True), running_maximum(xp.flip(a, axis=-1)), total(b),
        xp.concat([a[:, 1::2], total(a), a[:, :0], a[:, -2:]], axis=-1),
        pick(running_total(a) - total(a), positions), *runs(a[:, 1:] > a[:, :-1]),
    ]  # fmt: skip


@pytest.mark.parametrize("n", [1, 2, 128, 129, 5000, 2**18 + 1])
def test_rows_of_any_length_and_layout(n, gpu):
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(n, 9))[::-1, ::3].T, rng.normal(size=(1, n))
    for result, expected in both(along_rows, gpu, a, b, rng.integers(0, n, (2, 3, 4))):
        assert_allclose(result, expected, atol=1e-8)


def test_one_kernel_serves_every_size_and_constant(shim):
    scaled = fused(lambda x, factor: [x * factor / norm(x)])
    with shim.active():
        for shape, factor in [((1, 9), 2.0), ((40, 5000), 0.1)]:
            assert_allclose(scaled(np.ones(shape), factor)[0], factor / shape[1] ** 0.5)
    assert (len(shim.launches), len(shim.kernels)) == (2, 1)


def test_a_formula_may_not_branch_on_its_data(gpu):
    with pytest.raises(TypeError, match="can't branch"):
        fused(lambda x: x if total(x) > 0 else -x)(gpu.ones((1, 3), np.float64))


def test_powers_of_two_are_exact(gpu):
    """CUDA's pow can be off by a bit, and a scale that is not exact would break ties."""
    exponents = np.arange(-1070, 1023)[None, :]
    found = power_of_two(gpu.asarray(np.ldexp(1.5, exponents)))
    assert_array_equal(gpu.to_host(found), np.ldexp(1.0, exponents))
