"""The child process for native parsers: each failure costs one call."""

import os
import re

import pytest

from threatsift._util.sandbox import SandboxError, run_sandboxed


def test_calls_share_one_child_and_printing_does_not_disturb_it():
    child = run_sandboxed(os.getpid)
    assert run_sandboxed(os.write, 1, b"noise") == 5
    assert run_sandboxed(os.getpid) == child != os.getpid()


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ((os.abort,), "crashed the parser"),
        ((re.match, "(a+)+$", "a" * 60 + "b"), "takes too long"),
        ((bytearray, 1 << 30), "too much memory"),
        ((int, "one"), "cannot be parsed .invalid literal"),
    ],
)
def test_a_failure_is_named_and_the_next_call_works(call, problem):
    with pytest.raises(SandboxError, match=problem):
        run_sandboxed(*call, cpu_seconds=0.3, memory_bytes=200 << 20)
    assert run_sandboxed(len, b"abc") == 3


def test_modules_in_the_scanned_folder_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SandboxError):
        run_sandboxed(os.abort)
    assert run_sandboxed(os.getcwd) == str(tmp_path)
