"""A seeded call gives the answer that it gave in the release."""

import pytest
from peers import peer
from released_cases import CASES, answer, differences, stored

STORED = stored()


def test_every_case_has_an_answer_and_every_answer_a_case():
    assert CASES.keys() == STORED.keys()


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_unchanged(name):
    if name.startswith("cross_valid"):
        peer("sklearn")
    changed = differences(answer(name), STORED[name])
    assert not changed, f"(now, stored): {changed}"
