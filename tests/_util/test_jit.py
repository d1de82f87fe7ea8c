"""Kernels as Python: the same results as machine code, and a first run that needs no compiler."""

import os
import runpy
import subprocess
from itertools import product

import numpy as np
import pytest

from tests._util.twice import compare_calls
from tests.support import COMMAND, ROOT, scanned
from threatsift._util.jit.dispatch import Kernel
from threatsift._util.jit.interpreting import DeclinedError, interpret
from threatsift._util.jit.waiting import policy

KERNELS = """
import numpy as np
from threatsift._util.kernels import int64, kernel

@kernel
def integers(a, b, out):
    out[0], out[1], out[2], out[3], out[4] = a + b, a * b, a & b, a ^ ~int64(b), a << 7 >> 3
    out[5], out[6], out[7] = (a | b) >> 60, int64(a) - b, np.uint32(a)
    return a < b

@kernel
def floats(a, b, out):
    out[0], out[1], out[2], out[3] = a + b, a * b, a / b, max(a, b)
    return a < b

@kernel
def count(totals, rounds, divisor):
    for at in range(rounds):
        totals[at % len(totals)] += 1
    return rounds // divisor
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads the kernels as a new process would, beside a cache that starts empty."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (module := tmp_path / "some.py").write_text(KERNELS)
    return lambda name: runpy.run_path(str(module), run_name=__name__)[name]


@pytest.mark.parametrize(
    ("name", "values", "dtype"),
    [
        ("integers", [np.uint8(200), np.uint64(2**64 - 3), -(2**62) - 5], np.int64),
        ("floats", [np.float32(0.1), 0.1, 3], np.float64),
    ],
)
def test_arithmetic_is_numbas(load, name, values, dtype):
    kernel = load(name)
    for pair in product(values, repeat=2):
        compiled, interpreted = np.zeros(8, dtype), np.zeros(8, dtype)
        assert kernel(*pair, compiled) == interpret(kernel.python_function, (*pair, interpreted), 10), pair
        assert compiled.tolist() == interpreted.tolist(), pair


@pytest.mark.parametrize(("rounds", "divisor"), [(10**12, 1), (10, 0)])
def test_a_declined_call_changes_nothing(load, rounds, divisor):
    totals = np.arange(3)
    with pytest.raises(DeclinedError):
        interpret(load("count").python_function, (totals, rounds, divisor), 0.01)
    assert totals.tolist() == [0, 1, 2]


def test_a_call_that_would_end_too_late_is_declined_early(load):
    with pytest.raises(DeclinedError):
        interpret(load("count").python_function, (np.arange(3), 10**12, 1), most_s=10**5)


def test_a_kernel_is_compiled_once_that_pays(load, monkeypatch):
    waits, totals, kernel = [], np.zeros(1, np.int64), load("count")
    monkeypatch.setattr(policy, "may_interpret", True)
    monkeypatch.setattr(policy, "on_compiling", lambda: waits.append("compiler"))
    assert (kernel(totals, 5, 1), totals[0], waits) == (5, 5, [])
    assert (kernel(totals, 10**8, 1), totals[0], waits) == (10**8, 10**8 + 5, ["compiler"])
    assert (load("count")(totals, 5, 1), waits) == (5, ["compiler"])


def test_time_as_python_adds_up_over_runs(load, monkeypatch):
    at_exit, waits = [], []
    monkeypatch.setattr("atexit.register", lambda *call: at_exit.append(call))
    monkeypatch.setattr(policy, "may_interpret", True)
    monkeypatch.setattr(policy, "on_compiling", lambda: waits.append("compiler"))
    monkeypatch.setattr(Kernel, "_catching_up_s", 0.0)
    runs = 0
    while not waits and runs < 500:
        load("count")(np.zeros(1, np.int64), 10_000, 1)
        save, *arguments = at_exit.pop(0)
        save(*arguments)
        runs += 1
    assert 2 < runs < 500


def test_the_examples_and_real_payloads_give_the_same_either_way(data, monkeypatch):
    outcomes = compare_calls(monkeypatch, most_s=0.3)
    scanned(ROOT / "examples", data / "traffic/malware/dreambot_2017-06-16.pcap.gz")
    scanned(data / "traffic/flow-export/akvorado_sflow_1140.pcap.gz", exports=True)
    assert len({name for name, outcome in outcomes if outcome == "same"}) > 30
    # Anything else would cost a first scan the kernel's compiling.
    assert [key for key in outcomes if key[1] not in ("same", "TimeoutError")] == []


def test_a_first_scan_of_a_small_file_compiles_nothing(tmp_path):
    command = [*COMMAND, "scan", ROOT / "examples/phishing.html"]
    result = subprocess.run(
        command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, check=False
    )
    assert result.returncode == 1 and b"1 alert" in result.stdout
    assert list(tmp_path.rglob("*.seconds")) and not list(tmp_path.rglob("*.nbc"))
