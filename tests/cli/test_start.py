"""What a scan spares itself at the start."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import COMMAND
from threatsift._util.threads import cache_once


@pytest.mark.slow
def test_a_scan_of_a_url_imports_no_http_client():
    command = [*COMMAND, "scan", "https://example.com/", "--format", "jsonl", "--detector", "url"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert imported & {"polars", "requests"} == {"polars"}


def test_threads_share_one_result():
    made = cache_once(lambda: time.sleep(0.05) or object())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: made(), range(2))
    assert first is second
