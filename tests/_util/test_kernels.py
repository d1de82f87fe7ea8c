"""The cache of compiled kernels, and compiling on a Numba that is not known."""

import os
import runpy
import subprocess
import sys

import pytest

from threatsift._util.compiler import compile_notices, kernel_cache

STEPS = """
import numpy as np
from threatsift._util.kernels import step
FACTOR, TABLE, UNUSED = 2, np.array([0, 0]), 7
@step
def scale(x):
    return FACTOR * x + TABLE[1]
"""
KERNELS = """
import some_steps
from threatsift._util.kernels import kernel
@kernel
def double(x):
    return some_steps.scale(x)
@kernel
def first(pair):
    return pair.a
"""


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Calls a kernel as a new process in a new checkout would. Returns its result and what was compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def call(steps=STEPS, name="double", argument=2):
        checkout = tmp_path / str(len(list(tmp_path.iterdir())))
        checkout.mkdir()
        (checkout / "some_steps.py").write_text(steps)
        (checkout / "some_kernels.py").write_text(KERNELS)
        monkeypatch.syspath_prepend(checkout)
        sys.modules.pop("some_steps", None)
        compiled = []
        with compile_notices.listen(compiled.append):
            return runpy.run_path(str(checkout / "some_kernels.py"), run_name=__name__)[name](argument), compiled

    return call


def test_checkouts_share_the_cache_until_something_that_the_kernel_uses_changes(call):
    assert call() == (4, ["double"])
    assert call() == (4, [])
    assert call("\n\n" + STEPS.replace("7", "8")) == (4, [])
    assert call(STEPS.replace("= 2,", "= 3,")) == (6, ["double"])
    assert call(STEPS.replace("[0, 0]", "[0, 5]")) == (9, ["double"])
    assert call(STEPS.replace("* x", "* x * x")) == (8, ["double"])
    assert call() == (4, [])


def test_named_tuples_that_differ_in_their_fields_get_their_own_code(call):
    from collections import namedtuple

    assert call(name="first", argument=namedtuple("Pair", "a b")(1, 2))[0] == 1
    assert call(name="first", argument=namedtuple("Pair", "b a")(1, 2))[0] == 2


def test_a_damaged_cache_mends_itself(call, tmp_path):
    call()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:40])
    assert [call(), call()] == [(4, ["double"]), (4, [])]


def test_kernels_run_where_nothing_can_be_written(call, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [call(), call()] == [(4, ["double"])] * 2


def test_the_cache_is_never_below_the_working_directory(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("HOME", "/home/someone")
    assert str(kernel_cache.find_folder()) == "/home/someone/.cache/threatsift/kernels"
    monkeypatch.setenv("HOME", "relative")
    assert kernel_cache.find_folder() is None


@pytest.mark.slow
def test_an_unknown_numba_compiles_without_its_internals(tmp_path):
    code = """
import sys, numba, numpy as np
numba.__version__ = "0.99.0"
from threatsift._util import kernels, prefetching
from threatsift._util.compiler import compile_notices
@kernels.kernel
def find(table, key):
    prefetching.prefetch(table, 0)
    return kernels.find_slot(table, np.uint64(key))
compiled = []
with compile_notices.listen(compiled.append):
    slot = find(kernels.make_hash_table(4, np.dtype([("key", "u8")])), 3 << 8)
print(slot, "find" in compiled, "threatsift._util.compiler.tuned" in sys.modules)
"""
    (script := tmp_path / "script.py").write_text(code)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = [subprocess.check_output([sys.executable, script], env=environment, text=True) for _ in range(2)]
    assert outputs == ["3 True False\n", "3 False False\n"]
