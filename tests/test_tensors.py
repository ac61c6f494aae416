"""PyTorch and JAX arrays go in, and come back out."""

import numpy as np
import pytest
from conftest import peer
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import reshuffle as rs
from reshuffle._backends.selection import on_host

# Whole eighths, so that every dtype holds the same numbers.
X, Y = np.random.default_rng(0).integers(-40, 40, size=(2, 30, 8)) / 8
GROUP = np.arange(30) % 2
SEEDED = {"rng": 1, "n_resamples": 99}
CALLS = [
    lambda put: rs.one_sample_test(put(X), put(Y[0]), adjust="max-t", **SEEDED).adjusted_pvalue,
    lambda put: rs.two_sample_test(put(X), Y.tolist(), "rank", **SEEDED).null_distribution,
    lambda put: rs.paired_test(put(X[:, 0]), put(Y[:, 0]), **SEEDED).statistic,
    lambda put: (
        rs.regression_test(
            put(Y), put(X[:, 0]), put(X[:, 1:3]), strata=put(GROUP), **SEEDED
        ).estimate
    ),
    lambda put: rs.autocorrelation_test(put(X), 2, **SEEDED).pvalue,
    lambda put: rs.bootstrap((put(X).T,), "median", axis=1, **SEEDED).bootstrap_distribution,
    lambda put: rs.bootstrap((put(GROUP), put(X)), "auc", **SEEDED).standard_error,
    lambda put: rs.jackknife((put(X),), "std").bias,
    lambda put: rs.compare((put(X),), groups=put(GROUP), **SEEDED).confidence_interval.low,
    lambda put: rs.cross_validate(Ridge(), put(X), put(Y[:, 0])).scores,
]


@pytest.fixture(
    params=["torch", "torch, with gradients", "torch, bfloat16", "jax", "jax, bfloat16"]
)
def put(request, pytestconfig):
    name, _, variant = request.param.partition(", ")
    library = peer("torch" if name == "torch" else "jax.numpy")
    options = {"dtype": library.bfloat16 if variant == "bfloat16" else library.float32}
    if name == "torch":
        options |= {
            "device": "cuda" if pytestconfig.getoption("--gpu") else "cpu",
            "requires_grad": "gradients" in variant,
        }
    return lambda x: library.asarray(x, **options)


@pytest.mark.parametrize("call", CALLS)
def test_results_are_in_the_callers_type_and_on_its_device(call, put):
    result, example = call(put), put(X)
    assert (type(result), result.device) == (type(example), example.device)
    assert_allclose(on_host(result), call(np.asarray), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("vectorized", [True, False])
def test_callables_get_the_callers_type(vectorized, put):
    x, y = put(X[:, 0] * 8), put(Y[:, 0] * 8)

    def gap(a, b, axis=-1):
        assert type(a) is type(b) is type(x)
        return a.sum(axis) - b.sum(axis)

    options = {"vectorized": vectorized, **SEEDED}
    expected = rs.two_sample_test(X[:, 0], Y[:, 0], "mean", **SEEDED).pvalue
    assert float(rs.two_sample_test(x, y, gap, **options).pvalue) == pytest.approx(expected)
    assert float(rs.bootstrap((x, y), gap, **options).estimate) == 8 * (X - Y)[:, 0].sum()


def test_torchs_own_meanings_are_kept():
    torch = peer("torch")
    x = torch.asarray(X[:, 0])
    for function in (torch.var, torch.median):
        assert rs.bootstrap(x, function, **SEEDED).estimate == function(x)
