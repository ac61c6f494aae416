"""Small inputs whose answers were computed elsewhere. Each case credits its data."""

import json
from pathlib import Path

import numpy as np
import pytest

import reshuffle as rs

CASES = json.loads((Path(__file__).parent / "data" / "cases.json").read_text())


@pytest.mark.filterwarnings("ignore:`x` looks like a random walk")
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_known_answer(case, place):
    def array(values):
        return place.put(np.asarray(values, case["dtype"]))

    if case["call"] in ("bootstrap", "jackknife"):
        args = [tuple(map(array, case["args"][0]))]
    else:
        args = map(array, case["args"])
    seed = {} if case["call"] == "jackknife" else {"rng": 1}
    method = {"method": "BCa"} if case["id"].startswith("bca_") else {}
    result = getattr(rs, case["call"])(*args, **method | case["kwargs"], **seed)
    for field, expected in case["expect"].items():
        error = np.abs(place.get(getattr(result, field)) - np.asarray(expected))
        assert np.all(error <= case["tolerance"][field]), field
