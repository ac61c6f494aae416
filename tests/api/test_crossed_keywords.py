"""A seeded sample of calls whose keywords are crossed, on awkward data."""

import crossed
import crossed_rows
import pytest
from crossed_cases import STATISTICS, case_of


@pytest.mark.parametrize("call", STATISTICS)
def test_what_must_hold_of_any_call(call):
    cases = [crossed.check(seed, call, longest=130) for seed in range(4)]
    assert any(x.result is not None for x in cases)


@pytest.mark.parametrize("call", crossed_rows.CALLS)
def test_rows_tables_and_models_follow_their_formulas(call):
    results = [crossed_rows.check(seed, call) for seed in range(6)]
    assert any(x is not None for x in results)


@pytest.mark.parametrize("call", crossed_rows.CALLS)
def test_so_they_do_on_a_gpu(call, cupy):
    results = [crossed_rows.check(seed, call, cupy.asarray) for seed in range(6)]
    assert any(x is not None for x in results)


@pytest.mark.parametrize("call", ["permutation_test", "regression_test", "anova_test"])
def test_a_gpu_agrees(call, cupy):
    for seed in range(3):
        crossed.another_device_agrees(case_of(seed, call, 66), cupy.asarray)
