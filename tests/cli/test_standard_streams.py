"""A standard error that is full or closed costs only the messages."""

import subprocess

import pytest

from tests.support import COMMAND, ROOT
from tests.synthetic.beacons import beacon, write_log


def run_redirected(redirection, *arguments, **options):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *COMMAND, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_results_and_exit_statuses_stay(tmp_path, redirection):
    write_log(log := tmp_path / "conn.json", beacon(2))  # c2 notes that it has no names to go by
    clean = run_redirected(redirection, "scan", log)
    assert clean.returncode == 0 and clean.stdout.startswith("No alerts")
    watched = run_redirected(redirection, "watch", "-", input=(ROOT / "examples/beacon.conn.json").read_text())
    assert watched.returncode == 1 and "10.1.2.3" in watched.stdout and "threatsift:" not in watched.stdout
    assert run_redirected(redirection, "scan", "--no-such-option").returncode == 2


def test_a_closed_standard_output_is_named():
    result = run_redirected(">&-", "models")
    assert result.returncode == 2 and "standard output is closed" in result.stderr
