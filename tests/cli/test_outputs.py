"""A full disk, a closed pipe or a signal never costs a good file."""

import resource
import shutil
import signal
import subprocess
import time

import pytest

from tests.support import COMMAND, ROOT, run, without_waits
from tests.synthetic import scenarios
from tests.synthetic.captures import PCAP_HEADER, pcap_records
from tests.synthetic.tables import cic_table, clean_table

FLOOD = ROOT / "examples/flood.pcap.gz"


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [("flows", "-o", "good.parquet"), ("flows", "-o", "good.csv"), ("scan", "--format", "html", "-o", "good")],
)
def test_a_full_disk_keeps_the_earlier_output(tmp_path, arguments):
    run(*arguments, FLOOD, cwd=tmp_path)
    good = (tmp_path / arguments[-1]).read_bytes()
    result = run(*arguments, FLOOD, cwd=tmp_path, preexec_fn=small_disk)
    assert result.returncode == 2 and f"{arguments[-1]}: File too large" in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [good]


@pytest.mark.slow
def test_a_full_disk_keeps_the_earlier_model(tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/released-9efbffc/models/intrusion-columns", tmp_path / "models/mine")
    before = {path: path.read_bytes() for path in model.iterdir()}
    clean_table(200).write_csv(tmp_path / "table.csv")
    assert run("train", "intrusion", tmp_path / "table.csv", "-o", model, preexec_fn=small_disk).returncode == 2
    assert {path: path.read_bytes() for path in model.parent.rglob("*") if path != model} == before


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_earlier_output(tmp_path, stop):
    (tmp_path / "good.csv").write_text("good")
    command = [*COMMAND, "flows", "-", "-o", tmp_path / "good.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(PCAP_HEADER + pcap_records(scenarios.flood(50_000)))
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait(60) and b"Traceback" not in process.stderr.read()
    assert (tmp_path / "good.csv").read_text() == "good"
    assert stop == signal.SIGKILL or len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly(tmp_path):
    cic_table(5000).write_csv(tmp_path / "table.csv")
    command = [*COMMAND, "scan", tmp_path / "table.csv", "--all", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(100)
        process.stdout.close()
        assert (without_waits(process.stderr.read().decode()), process.wait()) == ("", 141)


@pytest.mark.slow
def test_hostile_text_in_a_table_or_a_commit_stays_text(tmp_path):
    cic_table().write_csv(tmp_path / "=1+1\x1b[2J.csv")
    patch = (ROOT / "examples/fix.patch").read_text().replace("parser: check", "@SUM(1) \x1b]0;x\x07\u202e check")
    (tmp_path / "fix.patch").write_text(patch)
    for format in ("csv", "table"):
        printed = run("scan", "=1+1\x1b[2J.csv", "fix.patch", "--format", format, cwd=tmp_path).stdout
        assert printed.replace("\n", "").isprintable() and "SUM(1)" in printed
        assert ",=1" not in printed and ",@SUM" not in printed
