"""PyTorch and JAX arrays go in, and come back out."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from peers import peer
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
    params=[
        "torch", "torch, with gradients", "torch, bfloat16", "torch, last device",
        "jax", "jax, bfloat16", "jax, last device",
    ]
)  # fmt: skip
def put(request, pytestconfig):
    name, _, variant = request.param.partition(", ")
    last = variant == "last device"
    library = peer("torch" if name == "torch" else "jax.numpy")
    options = {"dtype": library.bfloat16 if variant == "bfloat16" else library.float32}
    if name == "torch":
        options["requires_grad"] = "gradients" in variant
        if pytestconfig.getoption("--gpu") and library.cuda.is_available():
            options["device"] = f"cuda:{library.cuda.device_count() - 1 if last else 0}"
    elif last:
        options["device"] = peer("jax").devices()[-1]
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
        assert a.device == x.device
        return a.sum(axis) - b.sum(axis)

    options = {"vectorized": vectorized, **SEEDED}
    expected = rs.two_sample_test(X[:, 0], Y[:, 0], "mean", **SEEDED).pvalue
    assert float(rs.two_sample_test(x, y, gap, **options).pvalue) == pytest.approx(expected)
    assert float(rs.bootstrap((x, y), gap, **options).estimate) == 8 * (X - Y)[:, 0].sum()


def test_scalars_and_lists_of_rows(put):
    ours = rs.autocorrelation_test(list(put(X)), put([1, 3]), rng=put(1), n_resamples=put(99))
    assert_allclose(ours.pvalue, rs.autocorrelation_test(X, [1, 3], **SEEDED).pvalue)


@pytest.mark.parametrize("axes", [("rows",), ()], ids=["sharded", "replicated"])
def test_an_array_on_several_devices_is_refused(axes):
    jax = peer("jax")
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("rows",))
    spread = jax.device_put(GROUP, jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)))
    for data, strata in ((spread, None), (X[:, 0], spread)):
        with pytest.raises(ValueError, match=r"(?s)whole on one.*device_put"):
            rs.bootstrap(data, strata=strata)


def test_a_callable_on_jax_arrays_runs_in_another_process():
    jax = peer("jax")
    x = jax.device_put(X[:, 0], jax.devices("cpu")[1])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = rs.bootstrap(x, lambda x, axis: x.max(axis), executor=pool, **SEEDED)
    assert result.bias.device == x.device


def test_torchs_own_meanings_are_kept():
    torch = peer("torch")
    x = torch.asarray(X[:, 0])
    for function in (torch.var, torch.median):
        assert rs.bootstrap(x, function, **SEEDED).estimate == function(x)
