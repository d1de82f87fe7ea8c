"""Numbering keys, against a dictionary."""

import numpy as np
import pytest

from threatsift.tables.factorize import Numbering


@pytest.mark.parametrize(("count", "distinct"), [(0, 1), (1, 1), (1000, 30), (200_000, 40_000), (100_000, 1 << 62)])
@pytest.mark.parametrize("starts_dull", [False, True])
def test_numbers_go_by_first_arrival(count, distinct, starts_dull):
    keys = np.random.default_rng(0).integers(0, distinct, count)
    keys[: count // 2 * starts_dull] = 0  # then the index has to grow more than once
    known = {}
    numbers = [known.setdefault(key, len(known)) for key in keys.tolist()]
    numbering = Numbering(keys)
    assert numbering.numbers.tolist() == numbers
    assert numbering.firsts.tolist() == np.unique(numbers, return_index=True)[1].tolist()
    assert numbering.find(keys + 1).tolist() == [known.get(key + 1, -1) for key in keys.tolist()]
