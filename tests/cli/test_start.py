"""What a scan spares itself at the start."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import COMMAND, ROOT
from threatsift._util.threads import cache_once


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "libraries"),
    [(["https://example.com/", "--detector", "url"], 0, {"polars"}), ([ROOT / "examples/fix.patch"], 1, set())],
)
def test_a_scan_imports_only_the_large_libraries_that_its_input_needs(arguments, status, libraries):
    command = [*COMMAND, "scan", *arguments, "--format", "jsonl"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert imported & {"polars", "requests"} == libraries


def test_threads_share_one_result():
    made = cache_once(lambda: time.sleep(0.05) or object())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: made(), range(2))
    assert first is second
