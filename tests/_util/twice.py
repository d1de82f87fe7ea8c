"""Runs each call of a kernel as Python and as machine code, and compares all that they return and write.

`pytest -p tests._util.twice` does so in any test that calls kernels in its own process.
"""

from collections import Counter
from copy import deepcopy

import numpy as np
import pytest

from threatsift._util.jit.dispatch import Kernel
from threatsift._util.jit.interpreting import DeclinedError, interpret


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for each in value for array in arrays_in(each)]
    return [value] if isinstance(value, np.ndarray) and value.flags.writeable else []


def is_same(left, right):
    if left.tobytes() == right.tobytes():
        return True
    if left.dtype.names:  # the padding may differ
        return all(is_same(left[name], right[name]) for name in left.dtype.names)
    return np.array_equal(left, right, equal_nan=True)


def compare_calls(monkeypatch, most_s):
    """Returns the count of calls by kernel and outcome, which fills as they are made."""
    outcomes = Counter()

    def call(kernel, *arguments):
        name = f"{kernel.python_function.__module__}.{kernel.python_function.__name__}"
        arrays = arrays_in(arguments)
        before = deepcopy(arrays)
        try:
            interpreted = interpret(kernel.python_function, arguments, most_s)
        except DeclinedError as error:
            outcomes[name, type(error.__cause__).__name__] += 1
            assert all(map(is_same, arrays, before)), f"{name} left changes behind"
            return kernel._entry(*arguments)
        after = deepcopy(arrays)
        for array, original in zip(arrays, before, strict=True):
            array[...] = original
        compiled = kernel._entry(*arguments)
        outcomes[name, "same" if interpreted == compiled and all(map(is_same, arrays, after)) else "different"] += 1
        return compiled

    monkeypatch.setattr(Kernel, "__call__", call)
    return outcomes


@pytest.fixture(autouse=True)
def _twice(monkeypatch):
    outcomes = compare_calls(monkeypatch, most_s=0.2)
    yield
    assert not [name for name, outcome in outcomes if outcome == "different"]
