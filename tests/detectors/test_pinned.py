"""`page` and `patch` give the stored features and scores. The two are apart, so a failure shows which moved."""

import pytest

from tests.pinning import PINS, current, stored

ADVICE = "If the change is meant, see tests/fixtures/pinned/README.md."


@pytest.mark.parametrize("pin", PINS)
def test_the_examples_give_the_stored_values(pin):
    old, new = stored(pin), current(pin)
    assert old and new.keys() == old.keys(), ADVICE
    for example, values in old.items():
        # Scores have four decimals, and another processor may round the last one the other way.
        assert new[example] == pytest.approx(values, abs=1.5e-4), f"{example} moved. {ADVICE}"
