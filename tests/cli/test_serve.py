"""`threatsift serve` as a process: its token, an empty folder, and its end."""

import os
import signal
import subprocess
import sys

import httpx
import pytest

from threatsift import UsageError, serve


@pytest.mark.slow
def test_a_made_token_is_printed_once_and_an_empty_folder_says_what_to_run(tmp_path):
    command = [
        sys.executable,
        "-m",
        "threatsift",
        "serve",
        "--state",
        tmp_path / "new",
        "--listen",
        "0",
        "--workers",
        "1",
    ]
    environment = {**os.environ, "THREATSIFT_TOKEN": "", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            url, token = server.stdout.readline().split()[-1].split("#token=")
            assert url.startswith("http://127.0.0.1:") and len(token) >= 32
            options = {"headers": {"Authorization": f"Bearer {token}"}, "trust_env": False, "timeout": 300}
            for path in ("", "inputs"):
                assert f"--state {tmp_path / 'new'}" in httpx.get(url + path, **options).text
            assert httpx.get(f"{url}api/cases?token={token}", trust_env=False).status_code == 401
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.communicate() == ("", "") and server.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["new"]


def test_a_token_is_never_printed_into_the_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("JOURNAL_STREAM", f"{os.fstat(1).st_dev}:{os.fstat(1).st_ino}")
    monkeypatch.delenv("THREATSIFT_TOKEN", raising=False)
    with pytest.raises(UsageError, match="journal"):
        serve(state=tmp_path)
